//! Which actions the lanes have seen succeed. That tells an event's fault from the cluster's.
//!
//! A refusal is a strike against an action only if the cluster has accepted a comparable action
//! since it first refused this one. An earlier success proves nothing, since the cluster may have
//! broken in between. Nor is one later success enough, since the cluster may have been repaired in
//! between. So the refused action is tried again.

use std::ops::Range;
use std::time::Instant;

use logweir_wal::Position;

use super::Operation;
use super::bulk::{ActionInfo, OwnedAction};
use super::lanes::Lanes;

/// How far a sender's clock may be ahead.
const SKEW_NANOS: i64 = 300_000_000_000;

/// A probe writes nothing, so it can succeed while every real write fails. Probes therefore make at
/// most this many dead letters among the events after the last one that was written.
const PROBE_DEAD_LETTERS_MAX: usize = 10;

/// The actions that are comparable to one that succeeded.
///
/// If indexes are named by time, they are the actions of the same period or an earlier one. So late
/// events that succeed say nothing about the current index. An event dated in a future period is
/// an outlier: its success proves nothing about the present, and any success counts against it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Coverage {
    period_end: i64,
    future_start: i64,
    /// Updates and deletes skip ingest pipelines, so their success does not show that those work.
    ran_pipelines: bool,
}

fn runs_pipelines(action: &ActionInfo) -> bool {
    !matches!(action.operation, Operation::Update | Operation::Delete)
}

impl Coverage {
    pub(super) fn covers(&self, action: &ActionInfo) -> bool {
        (self.ran_pipelines || !runs_pipelines(action))
            && !(self.period_end..self.future_start).contains(&action.unix_nanos)
    }

    fn includes(&self, other: &Self) -> bool {
        self.ran_pipelines >= other.ran_pipelines && self.period_end >= other.period_end
    }
}

#[derive(Default)]
pub(super) struct Successes {
    /// A cache of the two periods last looked up: that of the present, and that of an action.
    periods: [Range<i64>; 2],
    /// Each coverage, with when its latest successful request was sent.
    latest: Vec<(Coverage, Instant)>,
    /// An action that succeeded, from which a probe is made when no new events come.
    example: Option<(Coverage, OwnedAction)>,
    /// When the cluster last looked broken. Successes from before then do not count.
    invalidated_at: Option<Instant>,
    /// When a refused action last succeeded on a retry. Its refusal was the cluster's fault, which
    /// may be true of the other refusals until then.
    pub retry_succeeded_at: Option<Instant>,
    /// A bit for each operation that has ever succeeded, and so is permitted.
    operations: u8,
    /// The position after the last event that was written.
    written_end: Position,
    /// If the latest success is a probe: the dead letters beyond `written_end` that probes made.
    probe_dead_letters: Option<usize>,
}

impl Successes {
    fn period_end(&mut self, slot: usize, unix_nanos: i64, lanes: &Lanes) -> i64 {
        if !self.periods[slot].contains(&unix_nanos) {
            self.periods[slot] = unix_nanos..lanes.mapping.period_end(unix_nanos);
        }
        self.periods[slot].end
    }

    /// Records the actions that succeeded in one request, and returns their widest coverage.
    pub(super) fn record<'a>(
        &mut self,
        actions: impl Iterator<Item = (ActionInfo, &'a [u8])>,
        sent_at: Instant,
        lanes: &Lanes,
    ) -> Option<Coverage> {
        let future_start =
            self.period_end(0, lanes.clock.unix_nanos().saturating_add(SKEW_NANOS), lanes);
        let time = |action: &ActionInfo| Some(action.unix_nanos).filter(|it| *it < future_start);
        let rank = |action: &ActionInfo| (runs_pipelines(action), time(action));
        let mut widest = None;
        for (action, lines) in actions {
            self.operations |= 1 << action.operation as u8;
            self.written_end = self.written_end.max(action.position + 1);
            if widest.as_ref().is_none_or(|(best, _)| rank(&action) >= rank(best)) {
                widest = Some((action, lines));
            }
        }
        let (action, lines) = widest?;
        self.probe_dead_letters = None;
        let period_end = time(&action).map_or(i64::MIN, |time| self.period_end(1, time, lanes));
        let coverage =
            Coverage { period_end, future_start, ran_pipelines: runs_pipelines(&action) };

        self.latest.retain(|(known, at)| *at > sent_at || !coverage.includes(known));
        self.latest.push((coverage, sent_at));
        if self.example.as_ref().is_none_or(|(known, _)| coverage.includes(known)) {
            self.example = Some((coverage, (action, lines.into())));
        }
        Some(coverage)
    }

    /// Records a successful probe. It counts as a success, but not as a write.
    pub(super) fn record_probe(&mut self, from: &OwnedAction, sent_at: Instant, lanes: &Lanes) {
        let (written_end, dead_letters) = (self.written_end, self.probe_dead_letters.unwrap_or(0));
        self.record([(from.0, &*from.1)].into_iter(), sent_at, lanes);
        self.written_end = written_end;
        self.probe_dead_letters = Some(dead_letters);
    }

    /// Whether all of `refused` could become dead letters within [`PROBE_DEAD_LETTERS_MAX`].
    pub(super) fn may_probe_for<'a>(&self, refused: impl Iterator<Item = &'a ActionInfo>) -> bool {
        let count = refused.filter(|action| action.position >= self.written_end).count();
        self.probe_dead_letters.unwrap_or(0) + count <= PROBE_DEAD_LETTERS_MAX
    }

    pub(super) fn count_dead_letter(&mut self, action: &ActionInfo) {
        let Some(count) = &mut self.probe_dead_letters else { return };
        *count += usize::from(action.position >= self.written_end);
        if *count >= PROBE_DEAD_LETTERS_MAX {
            self.invalidate();
        }
    }

    pub(super) fn has_operation(&self, operation: Operation) -> bool {
        self.operations & 1 << operation as u8 != 0
    }

    /// Discounts all successes so far. Call it when a new action or a probe is refused, and no
    /// comparable action succeeds with it.
    pub(super) fn invalidate(&mut self) {
        self.invalidated_at = Some(Instant::now());
    }

    pub(super) fn is_invalidated_since(&self, since: Instant) -> bool {
        self.invalidated_at > Some(since)
    }

    /// Whether a comparable action that was sent after `since` has succeeded.
    pub(super) fn has_comparable(&self, action: &ActionInfo, since: Instant) -> bool {
        let since = self.invalidated_at.map_or(since, |at| at.max(since));
        self.latest.iter().any(|(coverage, sent_at)| *sent_at > since && coverage.covers(action))
    }

    /// A comparable action that has succeeded.
    pub(super) fn example_for(&self, action: &ActionInfo) -> Option<OwnedAction> {
        let (coverage, example) = self.example.as_ref()?;
        coverage.covers(action).then(|| example.clone())
    }
}
