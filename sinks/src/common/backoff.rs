//! When to try again after failures.

use std::time::Duration;

const DELAY_MIN: Duration = Duration::from_millis(100);
const DELAY_MAX: Duration = Duration::from_secs(10);

pub(crate) fn doubled(delay: Duration, times: u32, delay_max: Duration) -> Duration {
    delay.saturating_mul(2_u32.saturating_pow(times)).min(delay_max)
}

#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    retry_at: Duration,
}

impl Backoff {
    pub(crate) fn fail(&mut self, now: Duration) {
        self.retry_at = now + doubled(DELAY_MIN, self.failures, DELAY_MAX);
        self.failures = self.failures.saturating_add(1);
    }

    /// Zero once a try is due.
    pub(crate) fn left(&self, now: Duration) -> Duration {
        self.retry_at.saturating_sub(now)
    }
}
