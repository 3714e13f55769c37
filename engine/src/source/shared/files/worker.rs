//! Runs a source's blocking loop off the runtime's threads, and lets it wait, commit and speak.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_sinks::common::throttle::Throttle;
use logweir_wal::Transaction;

use crate::SourceContext;

/// Listing folders may take about one part in this many of the time.
const SCAN_SHARE: u32 = 100;
const SCAN_PAUSE_MAX: Duration = Duration::from_secs(5);

/// Why the loop ends. What is not committed by then is read again at the next start.
pub(crate) enum LoopExit {
    Stopped,
    Failed(BoxError),
}

pub(crate) struct FileWorker {
    pub context: SourceContext,
    warned: HashMap<&'static str, Throttle<PathBuf>>,
    had_trouble: bool,
}

impl FileWorker {
    pub(crate) async fn run(
        context: SourceContext,
        work: impl FnOnce(Self) -> Result<(), LoopExit> + Send + 'static,
    ) -> Result<(), BoxError> {
        let read =
            |context| match work(Self { context, warned: HashMap::new(), had_trouble: false }) {
                Err(LoopExit::Failed(cause)) => Err(cause),
                _ => Ok(()),
            };
        context.run_blocking(read).await
    }

    pub(crate) fn check_stop(&self) -> Result<(), LoopExit> {
        if self.context.stop.is_cancelled() { Err(LoopExit::Stopped) } else { Ok(()) }
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result<(), LoopExit> {
        self.context.sleep_blocking(time);
        self.check_stop()
    }

    pub(super) fn commit(&self, transaction: &mut Transaction) -> Result<(), LoopExit> {
        let committed = self.context.commit_blocking(transaction);
        committed
            .map_err(|error| LoopExit::Failed(error.into()))?
            .map(drop)
            .ok_or(LoopExit::Stopped)
    }

    /// Warns of a file, unless that was done lately for the same `reason`.
    pub(crate) fn warn(&mut self, reason: &'static str, path: &Path, what: impl Display) {
        if self.warned.entry(reason).or_default().allows_about(path.into()) {
            tracing::warn!("source {}: {} {what}", self.context.name(), path.display());
        }
    }

    pub(crate) fn report_failure(&mut self, action: &str, path: &Path, cause: impl Display) {
        self.had_trouble = true;
        self.context.report_trouble(format_args!("cannot {action} {}: {cause}", path.display()));
    }

    /// Clears the source's trouble if nothing has failed since the last call.
    pub(crate) fn clear_past_trouble(&mut self) {
        if !std::mem::take(&mut self.had_trouble) {
            self.context.clear_trouble();
        }
    }
}

/// Spaces out the listing of folders, so that many files cost little while nothing happens.
#[derive(Default)]
pub(crate) struct ScanTimer {
    ended: Option<Instant>,
    /// Of the last two. The shorter counts, since a busy machine inflates some.
    times: [Duration; 2],
}

impl ScanTimer {
    pub(crate) fn is_due(&self, interval: Duration) -> bool {
        let pause = (self.times[0].min(self.times[1]) * SCAN_SHARE).min(SCAN_PAUSE_MAX);
        self.ended.is_none_or(|ended| ended.elapsed() >= pause.max(interval))
    }

    pub(crate) fn scanned(&mut self, started: Instant) {
        *self = Self { ended: Some(Instant::now()), times: [self.times[1], started.elapsed()] };
    }

    pub(crate) fn hurry(&mut self) {
        self.ended = None;
    }
}
