//! What became of a sink's events, for other threads to read.

use std::sync::Arc;
use std::time::Duration;

use logweir_wal::Consumer;
use parking_lot::{Mutex, MutexGuard};

use super::Trouble;
use crate::TallyHandle;

/// Shares a delivery's [`Counts`] between threads. A later delivery of the same consumer can carry
/// them on.
#[derive(Debug, Clone, Default)]
pub struct Gauges(Arc<Mutex<Counts>>);

/// Each acknowledged event is in exactly one of the first five counts.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Counts {
    /// Events that the sink delivered.
    pub delivered: u64,
    /// Those that its filter refused.
    pub filtered: u64,
    /// Those that another sink of its group delivered, or that were replayed for another sink.
    pub for_others: u64,
    /// Those that became dead letters.
    pub dead_letters: u64,
    /// Those that were lost to damage of the log.
    pub lost: u64,
    /// Those that every sink of the channel refused, if this sink was asked to count them.
    pub unwanted: u64,
    /// The consumer's [`acknowledged_count`](Consumer::acknowledged_count) at the time of the rest,
    /// once there is a delivery.
    pub acknowledged: Option<u64>,
    /// Why events are waiting, if the sink is failing.
    pub trouble: Option<Trouble>,
    /// How often it has begun to fail.
    pub outages: u64,
    /// The latest error, even if it has passed, with its time in nanoseconds since 1970.
    pub last_error: Option<(String, i64)>,
    /// When the step under way began, by the channel's clock.
    pub busy_since: Option<Duration>,
    /// The sink's own counts, if it keeps any.
    pub tally: Option<TallyHandle>,
}

impl Gauges {
    /// The counts as they stood after the latest step.
    pub fn get(&self) -> Counts {
        self.0.lock().clone()
    }

    pub(super) fn edit(&self) -> MutexGuard<'_, Counts> {
        self.0.lock()
    }
}

/// Running totals, whose growth over a step goes into the gauges.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub filtered: u64,
    pub for_others: u64,
    pub unwanted: u64,
    pub dead_letters: u64,
    pub lost: u64,
    pub acknowledged: u64,
}

impl Totals {
    pub(super) fn with_log(self, log: &Consumer, tally: Option<&TallyHandle>) -> Self {
        Self {
            dead_letters: tally.map_or(0, |tally| tally.edit().dead_letters),
            lost: log.channel().lost_count(),
            acknowledged: log.acknowledged_count(),
            ..self
        }
    }
}

impl Counts {
    pub(super) fn advance(&mut self, before: Totals, now: Totals) {
        let mut left = now.acknowledged.saturating_sub(before.acknowledged);
        for (count, growth) in [
            (&mut self.filtered, now.filtered - before.filtered),
            (&mut self.for_others, now.for_others - before.for_others),
            (&mut self.dead_letters, now.dead_letters - before.dead_letters),
            // Damage can also hit events that this sink has delivered.
            (&mut self.lost, now.lost - before.lost),
            (&mut self.delivered, u64::MAX),
        ] {
            *count += growth.min(left);
            left -= growth.min(left);
        }
        self.unwanted += now.unwanted - before.unwanted;
        self.acknowledged = Some(now.acknowledged);
    }
}
