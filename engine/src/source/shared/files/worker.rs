//! What the blocking loop of a file source uses to tell the time, wait, commit and report problems.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use logweir_sinks::BoxError;
use logweir_sinks::common::throttle::Throttle;

use crate::SourceContext;
use logweir_wal::{Clock, SystemClock};

/// The pause after a scan is this many times as long as the scan, so scans take about 1% of the time.
const SCAN_PAUSE_FACTOR: u32 = 100;
const SCAN_PAUSE_MAX: Duration = Duration::from_secs(5);

/// Why the loop ends. Whatever is not committed by then is read again at the next start.
#[derive(Debug)]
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
    pub(crate) fn new(context: SourceContext) -> Self {
        Self { context, warned: HashMap::new(), had_trouble: false }
    }

    /// Runs `work` on a thread of its own.
    pub(crate) async fn run(
        context: SourceContext,
        work: impl FnOnce(Self) -> Result<(), LoopExit> + Send + 'static,
    ) -> Result<(), BoxError> {
        let read = |context| match work(Self::new(context)) {
            Err(LoopExit::Failed(cause)) => Err(cause),
            _ => Ok(()),
        };
        context.run_blocking(read).await
    }

    /// The monotonic time of the channel's clock, for timeouts.
    pub(crate) fn now(&self) -> Duration {
        self.context.channel.clock().elapsed()
    }

    /// For comparisons with the times of files, which the system sets whatever the channel's clock says.
    pub(crate) fn unix_nanos(&self) -> u64 {
        SystemClock.unix_nanos().try_into().unwrap_or(0)
    }

    pub(crate) fn check_stop(&self) -> Result<(), LoopExit> {
        if self.context.stop.is_cancelled() { Err(LoopExit::Stopped) } else { Ok(()) }
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result<(), LoopExit> {
        self.context.sleep_blocking(time);
        self.check_stop()
    }

    /// Logs a warning about a file, unless it recently had one for the same `reason`.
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

/// Spaces out the scans of folders, so that many idle files cost little CPU.
#[derive(Default)]
pub(crate) struct ScanTimer {
    /// When the latest scan began.
    pub started_at: Duration,
    finished_at: Option<Duration>,
    /// How long the last two scans took. The shorter counts, since a busy machine slows some down.
    durations: [Duration; 2],
}

impl ScanTimer {
    pub(crate) fn is_due(&self, now: Duration, interval: Duration) -> bool {
        let pause = self.durations[0].min(self.durations[1]) * SCAN_PAUSE_FACTOR;
        self.finished_at
            .is_none_or(|at| now.saturating_sub(at) >= pause.min(SCAN_PAUSE_MAX).max(interval))
    }

    pub(crate) fn make_due(&mut self) {
        self.finished_at = None;
    }

    pub(crate) fn start(&mut self, now: Duration) {
        self.started_at = now;
    }

    pub(crate) fn finish(&mut self, now: Duration) {
        self.finished_at = Some(now);
        self.durations = [self.durations[1], now.saturating_sub(self.started_at)];
    }
}
