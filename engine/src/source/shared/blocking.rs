//! Runs a source whose calls block, on a thread of its own.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use logweir_sinks::BoxError;
use logweir_wal::{Position, Transaction};

use super::context::SourceContext;

impl SourceContext {
    /// Runs `read` on a new thread and returns its result, for a source that makes blocking calls.
    ///
    /// `read` must return soon after its context's `stop` is cancelled, which also happens if this
    /// future is dropped. A runtime that shuts down does not wait for the thread.
    ///
    /// ```
    /// # use logweir::{Source, SourceContext, sinks::BoxError, wal::Transaction};
    /// struct LoadAverage;
    ///
    /// impl Source for LoadAverage {
    ///     async fn run(self, context: SourceContext) -> Result<(), BoxError> {
    ///         context.run_blocking(|context| {
    ///             while context.sleep_blocking(std::time::Duration::from_secs(60)) {
    ///                 let mut events = Transaction::new();
    ///                 events.push(&std::fs::read("/proc/loadavg")?);
    ///                 context.commit_blocking(&mut events)?;
    ///             }
    ///             Ok(())
    ///         }).await
    ///     }
    /// }
    /// ```
    pub async fn run_blocking(
        mut self,
        read: impl FnOnce(Self) -> Result<(), BoxError> + Send + 'static,
    ) -> Result<(), BoxError> {
        self.stop = self.stop.child_token();
        let _stop_if_dropped = self.stop.clone().drop_guard();
        let runtime = tokio::runtime::Handle::current();
        let (sender, result) = tokio::sync::oneshot::channel();
        thread::Builder::new().name("logweir-source".into()).spawn(move || {
            let _entered = runtime.enter();
            let _ = sender.send(read(self));
        })?;
        result.await.map_err(|_| "its thread panicked")?
    }

    /// [`commit`](Self::commit) for use in [`run_blocking`](Self::run_blocking). Returns `None` if
    /// `stop` is cancelled first. The transaction is then stored either whole or not at all.
    pub fn commit_blocking(
        &self,
        transaction: &mut Transaction,
    ) -> logweir_wal::Result<Option<Range<Position>>> {
        block_on(self.stop.run_until_cancelled(self.commit(transaction))).transpose()
    }

    /// Sleeps in [`run_blocking`](Self::run_blocking). Returns false as soon as `stop` is cancelled,
    /// and true if the whole `time` has passed.
    pub fn sleep_blocking(&self, time: Duration) -> bool {
        let started = Instant::now();
        let waker = Waker::from(Arc::new(Unparker(thread::current())));
        let mut stopped = pin!(self.stop.cancelled());
        while stopped.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            let Some(left) = time.checked_sub(started.elapsed()) else { return true };
            thread::park_timeout(left);
        }
        false
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
