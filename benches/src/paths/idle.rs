//! A new agent with an HTTP source and an ORC sink, to which nothing is sent.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::Result;
use logweir_crashtest::real::Memory;

use super::http::CONFIG;
use crate::bench::{Bench, Side};
use crate::client;
use crate::report::{Figure, Row, Target};

const PATH: &str = "An idle agent";
/// Work in this time after the agent is ready still counts as its start.
const START_UP_TIME: Duration = Duration::from_millis(500);
const IDLE_TIME: Duration = Duration::from_secs(5);

struct Idle {
    until_ready: Duration,
    share_of_core: f64,
    resident_bytes: u64,
}

const READY: Figure<Idle> =
    Figure::less("ms to ready", |idle| idle.until_ready.as_secs_f64() * 1e3);
const CORE: Figure<Idle> = Figure::less("% of a core", |idle| idle.share_of_core * 100.0);
const RESIDENT: Figure<Idle> = Figure::less("RSS, MB", |idle| idle.resident_bytes as f64 / 1e6);

impl fmt::Display for Idle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ready in {:.1?}, {:.1} MB", self.until_ready, RESIDENT.of(self))
    }
}

/// Measures an idle agent.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let ours =
        &bench.take_turns(PATH, 3, vec![Side::new("logweir", |dir| measure(bench, dir))])?[0];
    Ok(vec![
        RESIDENT.row(PATH, ours).target(Target::Value(20.0)),
        CORE.row(PATH, ours).target(Target::Value(0.1)),
        READY.row(PATH, ours).target(Target::Value(100.0)),
    ])
}

fn measure(bench: &Bench, dir: &Path) -> Result<Idle> {
    let started = Instant::now();
    let mut agent = bench.agent(dir, CONFIG)?;
    let (address, until_ready) = (agent.address()?, started.elapsed());

    thread::sleep(START_UP_TIME);
    let (since, cpu_before) = (Instant::now(), agent.cpu()?);
    thread::sleep(bench.time(IDLE_TIME));
    let share_of_core = (agent.cpu()? - cpu_before).div_duration_f64(since.elapsed());
    let resident_bytes = agent.memory(Memory::Resident)?;

    // A broken agent would be idle too.
    client::post_all(address, &[client::request(&[&logweir_bench::standard_events(1, 1)])], 1)?;
    agent.stop()?;
    bench.check_orc_rows(&dir.join("out"), 1)?;
    Ok(Idle { until_ready, share_of_core, resident_bytes })
}
