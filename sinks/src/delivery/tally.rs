//! What became of a sink's events, for other threads to read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Acknowledged, Consumer};
use parking_lot::{Mutex, MutexGuard};

use super::Trouble;
use crate::TallyHandle;

/// Shares a delivery's [`DeliveryTally`] between threads. A later delivery of the same
/// consumer can continue it.
#[derive(Debug, Clone, Default)]
pub struct DeliveryTallyHandle(Arc<Mutex<DeliveryTally>>);

/// What became of a sink's events, and how the sink is doing. Each acknowledged event is in exactly
/// one of `delivered`, `filtered`, `for_others`, `dead_letters` and `lost`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DeliveryTally {
    /// Events that the sink delivered.
    pub delivered: u64,
    /// Events that the sink's filter refused.
    pub filtered: u64,
    /// Events that another sink of its group delivered, or that were replayed for another sink.
    pub for_others: u64,
    /// Events that became dead letters.
    pub dead_letters: u64,
    /// Events that were lost to damage of the log.
    pub lost: u64,
    /// Events that every sink of the channel refused. One sink or group counts them for all.
    pub unwanted: u64,
    /// Whether this sink has counted events under the latest rules, and all of them were `unwanted`.
    pub is_all_unwanted: bool,
    /// Names in the sink's filter that no event has had so far.
    pub absent_fields: BTreeSet<String>,
    /// Whether a working member of its group has a higher priority, and so gets the events.
    pub is_standing_by: bool,
    /// The consumer's [`acknowledged_count`](Consumer::acknowledged_count) when this tally was
    /// taken. `None` before the first delivery starts.
    pub acknowledged: Option<u64>,
    /// Why events are waiting, if the sink is failing.
    pub trouble: Option<Trouble>,
    /// How often the sink has begun to fail.
    pub outages: u64,
    /// The latest error, even if the sink has recovered since.
    pub last_error: Option<TimedError>,
    /// When the step under way began, by the channel's clock.
    pub busy_since: Option<Duration>,
    /// The sink's own tally, if it keeps one.
    pub sink_tally: Option<TallyHandle>,
    /// What the log said when `acknowledged` was set.
    of_log: Acknowledged,
}

/// The message of an error, with its time.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedError {
    /// What the error said.
    pub message: String,
    /// When it happened, in nanoseconds since 1970.
    pub unix_nanos: i64,
}

impl DeliveryTallyHandle {
    /// A snapshot of the tally, as of the latest step.
    pub fn get(&self) -> DeliveryTally {
        self.0.lock().clone()
    }

    pub(super) fn edit(&self) -> MutexGuard<'_, DeliveryTally> {
        self.0.lock()
    }
}

/// The events that one delivery has acknowledged without delivering them. Its growth over a step goes
/// into the shared tally.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct UndeliveredTally {
    pub filtered: u64,
    /// Only the events that this sink skipped itself. The log counts what its group delivered.
    pub for_others: u64,
    pub unwanted: u64,
    pub dead_letters: u64,
}

impl UndeliveredTally {
    pub(super) fn with_dead_letters(self, tally: Option<&TallyHandle>) -> Self {
        Self { dead_letters: tally.map_or(0, |tally| tally.edit().dead_letters), ..self }
    }
}

impl DeliveryTally {
    /// Adds what has happened since the last call, also between two deliveries.
    pub(super) fn advance(
        &mut self,
        before: UndeliveredTally,
        now: UndeliveredTally,
        log: &Consumer,
    ) {
        let of_log = log.acknowledged();
        let earlier = std::mem::replace(&mut self.of_log, of_log);
        // The first call counts what the log found lost or delivered when it was opened.
        let start = self.acknowledged.unwrap_or(of_log.total - of_log.lost - of_log.by_group);
        let by_group = of_log.by_group.saturating_sub(earlier.by_group);
        let mut left = of_log.total.saturating_sub(start);
        for (count, growth) in [
            (&mut self.lost, of_log.lost.saturating_sub(earlier.lost)),
            (&mut self.for_others, by_group + now.for_others - before.for_others),
            (&mut self.filtered, now.filtered - before.filtered),
            (&mut self.dead_letters, now.dead_letters.saturating_sub(before.dead_letters)),
            (&mut self.delivered, u64::MAX),
        ] {
            *count += growth.min(left);
            left -= growth.min(left);
        }
        self.unwanted += now.unwanted - before.unwanted;
        self.acknowledged = Some(of_log.total);
    }
}
