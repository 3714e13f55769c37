//! Exponential backoff.

use std::time::Duration;

const DELAY_MIN: Duration = Duration::from_millis(100);
const DELAY_MAX: Duration = Duration::from_secs(10);

pub(crate) fn doubled(delay: Duration, times: u32, delay_max: Duration) -> Duration {
    delay.saturating_mul(2_u32.saturating_pow(times)).min(delay_max)
}

#[derive(Debug)]
pub(crate) struct Backoff {
    delay: Duration,
    delay_max: Duration,
    failures: u32,
    retry_at: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::between(DELAY_MIN, DELAY_MAX)
    }
}

impl Backoff {
    pub(crate) fn between(delay: Duration, delay_max: Duration) -> Self {
        Self { delay, delay_max, failures: 0, retry_at: Duration::ZERO }
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::between(self.delay, self.delay_max);
    }

    pub(crate) fn fail(&mut self, now: Duration) {
        self.retry_at = now.saturating_add(doubled(self.delay, self.failures, self.delay_max));
        self.failures = self.failures.saturating_add(1);
    }

    /// The time until the next retry, or zero once it is due.
    pub(crate) fn left(&self, now: Duration) -> Duration {
        self.retry_at.saturating_sub(now)
    }
}
