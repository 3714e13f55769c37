//! What the lanes have seen succeed, which tells an event's fault from the cluster's.
//!
//! A refusal counts against an action only if the cluster has accepted a comparable one since it
//! first refused this one. A success from before proves nothing, since a fault may have begun in
//! between. Nor does one success settle it, since a fault may have ended: the action is tried again.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use logweir_wal::Position;

use super::Operation;
use super::bulk::{Held, Item};
use super::mapping::Mapping;

/// How far a sender's clock may be ahead.
const SKEW_NANOS: i64 = 300_000_000_000;

/// A rehearsal writes nothing, so it can pass while every real write fails. So rehearsals make at
/// most this many dead letters of the events after the last one that was written.
const REHEARSED_CONVICTIONS_MAX: usize = 10;

/// The actions that are comparable to one that was accepted.
///
/// Where indexes are named by time, those are the ones of its period or an earlier one. So a few
/// late events that succeed say nothing about the current index. Events from the future are strays:
/// they prove nothing about the present, and any success counts against them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reach {
    period_end: i64,
    future_start: i64,
    /// Updates and deletes skip the pipelines, so they prove nothing about those.
    passed_pipelines: bool,
}

fn passes_pipelines(item: &Item) -> bool {
    !matches!(item.operation, Operation::Update | Operation::Delete)
}

impl Reach {
    pub(super) fn covers(&self, item: &Item) -> bool {
        (self.passed_pipelines || !passes_pipelines(item))
            && !(self.period_end..self.future_start).contains(&item.unix_nanos)
    }

    fn includes(&self, other: &Self) -> bool {
        self.passed_pipelines >= other.passed_pipelines && self.period_end >= other.period_end
    }
}

pub(super) struct Evidence {
    mapping: Arc<Mapping>,
    /// The last periods that were looked up: that of the present, and that of an action.
    periods: [Range<i64>; 2],
    /// When the latest request with each reach was sent.
    accepted: Vec<(Reach, Instant)>,
    /// An accepted action, by which the cluster can be tried when no new events come.
    witness: Option<(Reach, Held)>,
    /// When the cluster last looked broken. Successes from before then are out of date.
    refuted_at: Option<Instant>,
    /// When a suspect was last accepted. The fault was not its own, which may explain the others.
    pub acquitted_at: Option<Instant>,
    /// A bit for each operation that has ever been accepted, and so is permitted.
    operations: u8,
    /// The position after the last event that was written.
    written_end: Position,
    /// The dead letters beyond that since a rehearsal was accepted, unless a real write has followed.
    rehearsed_convictions: Option<usize>,
}

impl Evidence {
    pub(super) fn new(mapping: Arc<Mapping>) -> Self {
        let (periods, accepted, witness, refuted_at, acquitted_at) = Default::default();
        let (operations, written_end, rehearsed_convictions) = (0, 0, None);
        Self {
            mapping,
            periods,
            accepted,
            witness,
            refuted_at,
            acquitted_at,
            operations,
            written_end,
            rehearsed_convictions,
        }
    }

    fn period_end(&mut self, slot: usize, unix_nanos: i64) -> i64 {
        if !self.periods[slot].contains(&unix_nanos) {
            self.periods[slot] = unix_nanos..self.mapping.period_end(unix_nanos);
        }
        self.periods[slot].end
    }

    /// Records the actions that one request got through, and returns their reach.
    pub(super) fn accept<'a>(
        &mut self,
        actions: impl Iterator<Item = (Item, &'a [u8])>,
        sent_at: Instant,
        now_unix_nanos: i64,
    ) -> Option<Reach> {
        let future_start = self.period_end(0, now_unix_nanos.saturating_add(SKEW_NANOS));
        let time = |item: &Item| Some(item.unix_nanos).filter(|time| *time < future_start);
        let actions = actions.inspect(|(item, _)| {
            self.operations |= 1 << item.operation as u8;
            self.written_end = self.written_end.max(item.position + 1);
        });
        let (item, lines) = actions.max_by_key(|(item, _)| (passes_pipelines(item), time(item)))?;
        self.rehearsed_convictions = None;
        let period_end = time(&item).map_or(i64::MIN, |time| self.period_end(1, time));
        let reach = Reach { period_end, future_start, passed_pipelines: passes_pipelines(&item) };

        self.accepted.retain(|(known, at)| *at > sent_at || !reach.includes(known));
        self.accepted.push((reach, sent_at));
        if self.witness.as_ref().is_none_or(|(known, _)| reach.includes(known)) {
            self.witness = Some((reach, (item, lines.into())));
        }
        Some(reach)
    }

    pub(super) fn accept_rehearsal(
        &mut self,
        action: &Held,
        sent_at: Instant,
        now_unix_nanos: i64,
    ) {
        let (written_end, convictions) =
            (self.written_end, self.rehearsed_convictions.unwrap_or(0));
        self.accept([(action.0, &*action.1)].into_iter(), sent_at, now_unix_nanos);
        (self.written_end, self.rehearsed_convictions) = (written_end, Some(convictions));
    }

    pub(super) fn may_rehearse_for<'a>(&self, suspects: impl Iterator<Item = &'a Item>) -> bool {
        let count = suspects.filter(|item| item.position >= self.written_end).count();
        self.rehearsed_convictions.unwrap_or(0) + count <= REHEARSED_CONVICTIONS_MAX
    }

    pub(super) fn count_conviction(&mut self, item: &Item) {
        let Some(count) = &mut self.rehearsed_convictions else { return };
        *count += usize::from(item.position >= self.written_end);
        if *count >= REHEARSED_CONVICTIONS_MAX {
            self.refute();
        }
    }

    pub(super) fn has_accepted(&self, operation: Operation) -> bool {
        self.operations & 1 << operation as u8 != 0
    }

    /// A new action or the witness was refused, and nothing comparable was accepted with it.
    pub(super) fn refute(&mut self) {
        self.refuted_at = Some(Instant::now());
    }

    pub(super) fn is_refuted_since(&self, since: Instant) -> bool {
        self.refuted_at > Some(since)
    }

    pub(super) fn has_accepted_the_like_of(&self, item: &Item, since: Instant) -> bool {
        let since = self.refuted_at.map_or(since, |at| at.max(since));
        self.accepted.iter().any(|(reach, sent_at)| *sent_at > since && reach.covers(item))
    }

    pub(super) fn witness_for(&self, item: &Item) -> Option<Held> {
        let (reach, witness) = self.witness.as_ref()?;
        reach.covers(item).then(|| witness.clone())
    }
}
