//! Lets a sink's blocking thread make network calls, each within a deadline.

// Each feature uses another part of this.
#![cfg_attr(not(all(feature = "hdfs", feature = "s3")), allow(dead_code))]

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::common::error::contain;

/// How long a store's calls fail at once after a missed deadline or an outage.
pub(crate) const FAIL_FAST_TIME: Duration = Duration::from_secs(1);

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

/// Fails calls at once for a while after a failure that they would all share. Otherwise each of a
/// thousand waiting files would wait for its own timeout.
#[derive(Debug)]
pub(crate) struct CircuitBreaker {
    open_for: Duration,
    /// The latest failure, with its time.
    failure: Mutex<Option<(Instant, ErrorKind, String)>>,
}

impl CircuitBreaker {
    pub(crate) fn new(open_for: Duration) -> Self {
        Self { open_for, failure: Mutex::default() }
    }

    /// Repeats the latest failure, if it is recent.
    pub(crate) fn check(&self) -> io::Result<()> {
        match &*self.failure.lock() {
            Some((at, kind, problem)) if at.elapsed() < self.open_for => {
                Err(io::Error::new(*kind, problem.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Records a failure, and returns it as later calls will see it.
    pub(crate) fn trip(&self, kind: ErrorKind, problem: String) -> io::Error {
        *self.failure.lock() = Some((Instant::now(), kind, problem.clone()));
        io::Error::new(kind, problem)
    }
}

/// The timeout of a store's calls. After one call has missed it, the next ones fail fast.
#[derive(Debug)]
pub(crate) struct Deadline {
    timeout: Duration,
    breaker: CircuitBreaker,
}

impl Deadline {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { timeout, breaker: CircuitBreaker::new(FAIL_FAST_TIME) }
    }

    /// Waits for `call`, at most `timeouts` times the timeout. The error is a missed deadline or a
    /// panic of the client.
    pub(crate) fn call<T>(
        &self,
        timeouts: u32,
        on: &Reactor,
        call: impl Future<Output = T>,
    ) -> io::Result<T> {
        self.breaker.check()?;
        let timed =
            async { tokio::time::timeout(self.timeout.saturating_mul(timeouts), call).await };
        contain(|| Ok(on.block_on(timed))).map_err(io::Error::other)?.map_err(|_| {
            let problem = format!("no answer within the `call_timeout` of {:?}", self.timeout);
            self.breaker.trip(ErrorKind::TimedOut, problem)
        })
    }
}
