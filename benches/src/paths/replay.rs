//! A consumer's way through a backlog, in a channel that was just opened.
//!
//! The log is in the page cache. Every frame's checksum is checked, and every body is looked at.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use logweir_wal::{Channel, Options, Positions, Transaction};

use crate::bench::{Bench, Side, check_count};
use crate::input::lines;
use crate::report::{Figure, Row, Target};
use crate::run::{RATE, Run};

const PATH: &str = "Rereading a backlog";
const EVENTS_PER_COMMIT: u64 = 1000;
const EVENTS_PER_TAKE: usize = 10_000;

struct Replay {
    read: Run,
    acknowledged: Run,
}

const READ: Figure<Replay> = Figure::more("events/s", |replay| RATE.of(&replay.read));
const ACKNOWLEDGED: Figure<Replay> =
    Figure::more("events/s, acknowledged too", |replay| RATE.of(&replay.acknowledged));

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.read.fmt(f)
    }
}

/// Measures reading and acknowledging a backlog.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let commits = bench.events(5_000_000).div_ceil(EVENTS_PER_COMMIT);
    let bytes = logweir_bench::standard_events(EVENTS_PER_COMMIT, 1);
    let lines = lines(&bytes);
    let side = Side::new("logweir", |dir| {
        fill(dir, &lines, commits)?;
        replay(dir, commits * EVENTS_PER_COMMIT)
    });
    let ours = &bench.take_turns(PATH, 3, vec![side])?[0];
    Ok(vec![READ.row(PATH, ours).target(Target::Value(1e7)), ACKNOWLEDGED.row(PATH, ours)])
}

fn fill(dir: &Path, lines: &[&[u8]], commits: u64) -> Result<()> {
    let (channel, mut transaction) = (Channel::open(dir, Options::default())?, Transaction::new());
    for _ in 0..commits {
        for line in lines {
            transaction.push(line.trim_ascii_end());
        }
        channel.commit(&mut transaction)?;
    }
    Ok(channel.close()?)
}

fn replay(dir: &Path, events: u64) -> Result<Replay> {
    let started = Instant::now();
    let mut consumer = Channel::open(dir, Options::default())?.consumer("bench")?;
    let (mut whole, mut taken) = (0, Positions::new());
    while let Some(batch) = consumer.try_take(EVENTS_PER_TAKE)? {
        whole += batch.iter().filter(|event| matches!(event.body(), [b'{', .., b'}'])).count();
        taken.add(&batch.positions());
    }
    let read = Run::timed(events, started.elapsed());
    consumer.acknowledge(&taken)?;
    let acknowledged = Run::timed(events, started.elapsed());

    check_count(events, whole as u64)?;
    ensure!(consumer.backlog() == 0, "{} events are not acknowledged", consumer.backlog());
    Ok(Replay { read, acknowledged })
}
