//! Lets a sink's blocking thread make network calls, each within a deadline.

// Each feature uses another part of this.
#![cfg_attr(not(all(feature = "hdfs", feature = "s3")), allow(dead_code))]

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::common::error::contain;

/// After a missed deadline, calls fail at once for this long. Otherwise each of a thousand waiting
/// files would wait for a deadline of its own.
pub(crate) const REST: Duration = Duration::from_secs(1);

/// A thread that drives a client's sockets and tasks. Dropping it ends them all.
#[derive(Debug)]
pub(crate) struct Reactor {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Reactor {
    pub(crate) fn new(name: &str) -> io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Runs a future on this thread. Unlike tokio's own `block_on`, it also works inside a task.
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let _context = self.handle.enter();
        futures_lite::future::block_on(tokio::task::unconstrained(future))
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup, and panic inside a task.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// The deadline of a store's calls.
#[derive(Debug)]
pub(crate) struct Deadline {
    timeout: Duration,
    missed_at: Mutex<Option<Instant>>,
}

impl Deadline {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { timeout, missed_at: Mutex::default() }
    }

    /// The error is a missed deadline or a panic of the client.
    pub(crate) fn call<T>(&self, on: &Reactor, call: impl Future<Output = T>) -> io::Result<T> {
        self.long_call(1, on, call)
    }

    /// For a call that may take several times the timeout.
    pub(crate) fn long_call<T>(
        &self,
        timeouts: u32,
        on: &Reactor,
        call: impl Future<Output = T>,
    ) -> io::Result<T> {
        let missed = || {
            let problem = format!("no answer within the `call_timeout` of {:?}", self.timeout);
            io::Error::new(ErrorKind::TimedOut, problem)
        };
        if self.missed_at.lock().is_some_and(|at| at.elapsed() < REST) {
            return Err(missed());
        }
        let timed =
            async { tokio::time::timeout(self.timeout.saturating_mul(timeouts), call).await };
        contain(|| Ok(on.block_on(timed))).map_err(io::Error::other)?.map_err(|_| {
            *self.missed_at.lock() = Some(Instant::now());
            missed()
        })
    }
}
