//! Keeps a lasting problem from flooding the program's messages.

use std::time::Duration;

use logweir_wal::{Clock, SystemClock};
use parking_lot::Mutex;

/// A message about one subject is repeated this often.
const INTERVAL: Duration = Duration::from_secs(300);
/// The most subjects that get a message within one interval.
const SUBJECTS_MAX: usize = 20;

/// Allows one message in five minutes about each subject `S`, such as a file or a cause.
#[derive(Debug, Default)]
pub struct Throttle<S = ()> {
    /// The least time between any two messages.
    gap: Duration,
    /// The subjects of the last interval, oldest first, each with the time of its message.
    logged: Mutex<Vec<(S, Duration)>>,
}

impl Throttle {
    /// Whether to log the message now. If so, it counts as logged.
    pub fn allows(&self) -> bool {
        self.allows_about(())
    }
}

impl<S: PartialEq> Throttle<S> {
    /// A throttle that also leaves `gap` between messages about different subjects.
    pub(crate) fn with_gap(gap: Duration) -> Self {
        Self { gap, logged: Mutex::default() }
    }

    /// Whether to log a message about `subject` now. If so, it counts as logged.
    pub fn allows_about(&self, subject: S) -> bool {
        self.allows_at(subject, SystemClock.elapsed())
    }

    /// [`allows_about`](Self::allows_about), for a caller that has its own clock.
    pub(crate) fn allows_at(&self, subject: S, now: Duration) -> bool {
        let mut logged = self.logged.lock();
        logged.retain(|(_, at)| now < *at + INTERVAL);
        let is_allowed = logged.len() < SUBJECTS_MAX
            && logged.iter().all(|(other, at)| *other != subject && now >= *at + self.gap);
        if is_allowed {
            logged.push((subject, now));
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_waits_for_the_interval_and_a_new_one_for_the_gap() {
        let throttle = Throttle::with_gap(Duration::from_secs(60));
        let tries = [('a', 0), ('b', 59), ('b', 60), ('a', 299), ('a', 300), ('b', 360)];
        let allowed = tries.map(|(it, at)| throttle.allows_at(it, Duration::from_secs(at)));
        assert_eq!(allowed, [true, false, true, false, true, true]);

        let throttle = Throttle::default();
        assert_eq!((0..100).filter(|subject| throttle.allows_about(*subject)).count(), 20);
    }
}
