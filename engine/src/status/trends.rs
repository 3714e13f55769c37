//! Detects trends over a series of snapshots. Times are by the channel's clock.

use std::time::Duration;

use logweir_wal::Position;

/// A loss that leaves nothing to clean up needs attention for this long after it last happened.
/// That is long enough for a monitor to see it, and the warning still ends by itself.
const RECENT: Duration = Duration::from_secs(15 * 60);

const STREAK_TIME_MIN: Duration = Duration::from_secs(60);
/// A stray event must not make a quiet agent unhealthy.
const STREAK_LETTERS_MIN: u64 = 5;
/// A bad event becomes a dead letter within five seconds, so one that is held this long is good.
const STREAK_UNPROVEN_MAX: Duration = Duration::from_secs(15);

/// Notices when a count grows.
#[derive(Debug, Default)]
pub(super) struct Growth {
    total: u64,
    grew_at: Option<Duration>,
}

impl Growth {
    pub(super) fn is_recent(&mut self, total: u64, now: Duration) -> bool {
        // A count can also fall: it restarts from 0 when a reload changes its sink.
        if total != self.total {
            (self.total, self.grew_at) = (total, (total > 0).then_some(now));
        }
        self.grew_at.is_some_and(|at| now.saturating_sub(at) < RECENT)
    }
}

/// A sink's counts and positions at one snapshot.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SinkSample {
    pub delivered: u64,
    pub dead_letters: u64,
    pub waiting: u64,
    pub low_mark: Position,
    pub log_end: Position,
    pub has_waiting_letters: bool,
    /// The position after its latest dead letters, if their positions have no gap.
    pub unbroken_end: Option<Position>,
}

/// Notices a sink that makes dead letters of everything.
///
/// A lack of deliveries is not enough, since a file sink holds good events for minutes. A streak
/// lasts only while snapshots prove that no good event has come: either the sink holds no events, or
/// its dead letters cover every position.
#[derive(Debug, Default)]
pub(super) struct DeadLetterStreak {
    before: SinkSample,
    current: Option<Streak>,
}

#[derive(Debug)]
struct Streak {
    since: Duration,
    letters: u64,
    proven_at: Duration,
    is_established: bool,
}

impl DeadLetterStreak {
    pub(super) fn end(&mut self) {
        self.current = None;
    }

    /// Returns how long the streak has lasted and its number of letters, once it is long enough.
    pub(super) fn observe(&mut self, now: Duration, seen: SinkSample) -> Option<(Duration, u64)> {
        let before = std::mem::replace(&mut self.before, seen);
        let new_letters = seen.dead_letters.saturating_sub(before.dead_letters);
        if seen.delivered > before.delivered || !seen.has_waiting_letters {
            self.end();
        } else if new_letters > 0 && self.current.is_none() {
            let begun = Streak { since: now, letters: 0, proven_at: now, is_established: false };
            self.current = Some(begun);
        }
        let streak = self.current.as_mut()?;
        streak.letters += new_letters;

        let lasted = now.saturating_sub(streak.since);
        let holds_nothing_back = seen.waiting == 0 || seen.low_mark > before.low_mark;
        let letters_cover_all = seen
            .unbroken_end
            .is_some_and(|end| end == seen.log_end || before.unbroken_end != Some(end));
        if holds_nothing_back || letters_cover_all {
            streak.proven_at = now;
            streak.is_established =
                lasted >= STREAK_TIME_MIN && streak.letters >= STREAK_LETTERS_MIN;
        } else if now.saturating_sub(streak.proven_at) > STREAK_UNPROVEN_MAX {
            self.end();
            return None;
        }
        streak.is_established.then_some((lasted, streak.letters))
    }
}
