//! Hands events to a log's writers until the run is over, and has old data released meanwhile.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Log;
use crate::report::number;
use crate::run::Run;

/// About 16 MiB.
const EVENTS_PER_RELEASE: u64 = 55_000;

/// The events that commits are cut from. There are more than any commit has.
pub type Pool = Arc<[Vec<u8>]>;

/// How many writers there are, and how many events each commits at a time.
#[derive(Clone, Copy)]
pub struct Shape {
    pub threads: u64,
    pub events: u64,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} × {}", self.threads, number(self.events as f64))
    }
}

/// One run, which ends at a count or after a time.
pub struct Pace {
    pub shape: Shape,
    pool: Pool,
    events_max: u64,
    time: Duration,
    /// Set by the first commit, so that the start of a runtime is not timed.
    started: OnceLock<Instant>,
    handed_out: AtomicU64,
    release: Option<SyncSender<()>>,
}

impl Pace {
    pub fn new(pool: &Pool, shape: Shape, events_max: u64, time: Duration) -> Self {
        let (started, handed_out) = (OnceLock::new(), AtomicU64::new(0));
        Self { shape, pool: pool.clone(), events_max, time, started, handed_out, release: None }
    }

    /// The events of the next commit.
    pub fn next(&self) -> Option<&[Vec<u8>]> {
        let elapsed = self.started.get_or_init(Instant::now).elapsed();
        if elapsed >= self.time || self.handed_out.load(Relaxed) >= self.events_max {
            return None;
        }
        let (before, count) =
            (self.handed_out.fetch_add(self.shape.events, Relaxed), self.shape.events);
        if before % EVENTS_PER_RELEASE + count >= EVENTS_PER_RELEASE {
            // If the channel is full, a release is due already.
            let _ = self.release.as_ref()?.try_send(());
        }
        let start = before % (self.pool.len() as u64 - count);
        Some(&self.pool[start as usize..][..count as usize])
    }

    /// Times `commit`, which must commit all that [`next`](Self::next) gives it.
    pub fn run<L: Log>(
        self,
        log: &L,
        commit: impl Fn(&L, &Arc<Self>) -> Result<()>,
    ) -> Result<Run> {
        let (release, due) = mpsc::sync_channel(1);
        thread::scope(|scope| {
            let releaser = scope.spawn(move || due.iter().try_for_each(|()| log.release()));
            let pace = Arc::new(Self { release: Some(release), ..self });
            commit(log, &pace)?;
            let wall = pace.started.get_or_init(Instant::now).elapsed();
            let run = Run::timed(pace.handed_out.load(Relaxed), wall);
            drop(pace);
            releaser.join().expect("the releaser panicked")?;
            Ok(run)
        })
    }
}

/// Commits from blocking threads.
pub fn commit_on_threads<L: Log>(log: &L, pace: &Arc<Pace>) -> Result<()> {
    let write = || {
        let mut buffer = L::Buffer::default();
        std::iter::from_fn(|| pace.next()).try_for_each(|events| log.commit(events, &mut buffer))
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..pace.shape.threads).map(|_| scope.spawn(write)).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
    })
}
