//! Selects the events that one sink gets, by the rules under which each was accepted. A replayed dead
//! letter goes only to the sink that it names.

use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Batch, Consumer, Position, Positions};

use super::tally::{DeliveryTally, UndeliveredTally};
use crate::common::carried;
use crate::event::json::Parser;
use crate::routing::{AbsentFields, GroupTurn, LiveRouting, ONLY_FOR_HEADER, RulePeriod};
use crate::{Filter, Result, Router};

const BATCH_EVENTS_MAX: usize = 1 << 16;
/// Small enough for a backlog to be spread over a group.
const GROUP_BATCH_EVENTS_MAX: usize = 1 << 13;
/// How often a member of a group looks at what the others have done.
pub(super) const GROUP_POLL_INTERVAL: Duration = Duration::from_millis(100);
const GIVE_WAY_PAUSE: Duration = Duration::from_millis(2);
/// Skipped events are stored within this time, so that a restart has few to look at again.
const SKIPPED_STORE_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct EventSelector {
    /// Without a router, the sink gets every event.
    pub router: Option<Router>,
    pub takes_tombstones: bool,
    pub undelivered: UndeliveredTally,
    /// Taken from the log, and neither given to the sink nor known to be acknowledged.
    offered: Positions,
    has_given_way: bool,
    store_skipped_at: Option<Duration>,
    parser: Parser,
    fields: AbsentFields,
    /// The latest period in which it counted unwanted events, and whether any event there was wanted.
    counted: Option<(Position, bool)>,
}

/// What came of one try to take.
pub(super) enum TakeResult {
    Nothing,
    /// Events, though none for this sink.
    NotOurs,
    Batch(Batch),
    /// It is another member's turn. Try again after this long.
    NotNow(Duration),
}

impl EventSelector {
    pub(super) fn take(&mut self, log: &mut Consumer) -> Result<TakeResult> {
        let Some(router) = self.router.clone() else {
            let Some(batch) = log.try_take(BATCH_EVENTS_MAX)? else {
                return Ok(TakeResult::Nothing);
            };
            return self.skip_refused(batch, None, log);
        };
        // Older events first, such as those that a failed member has given up.
        let mut claimed = self.claim(&router, None, log)?;
        if claimed.is_none() {
            let turn = router.live()?.turn(log.name(), log.next_position());
            // Give way only once in a row, since the other member may be busy.
            self.has_given_way =
                turn == GroupTurn::Later && !self.has_given_way && !log.untaken()?.is_empty();
            let events_max = match turn {
                GroupTurn::StandBy => return Ok(TakeResult::NotNow(GROUP_POLL_INTERVAL)),
                GroupTurn::Later if self.has_given_way => {
                    return Ok(TakeResult::NotNow(GIVE_WAY_PAUSE));
                }
                GroupTurn::First | GroupTurn::Later => GROUP_BATCH_EVENTS_MAX,
                GroupTurn::Alone => BATCH_EVENTS_MAX,
            };
            let Some(batch) = log.try_take(events_max)? else { return Ok(TakeResult::Nothing) };
            self.offered.add(&batch.positions());
            claimed = self.claim(&router, Some(batch), log)?;
        }
        match claimed {
            Some((batch, period)) => self.skip_refused(batch, Some(&period), log),
            None => Ok(TakeResult::NotOurs),
        }
    }

    /// Claims the oldest of the offered events that are free, all from one period. If `at_hand` holds
    /// exactly those events, they are not read again.
    fn claim(
        &mut self,
        router: &Router,
        mut at_hand: Option<Batch>,
        log: &mut Consumer,
    ) -> Result<Option<(Batch, Arc<RulePeriod>)>> {
        log.remove_acknowledged(&mut self.offered);
        if self.offered.is_empty() {
            return Ok(None);
        }
        let mut live = router.live()?;
        for period in live.periods.clone() {
            let mut free = self.offered.within(period.positions.clone());
            if free.is_empty() || live.is_standing_by(&period, log.name()) {
                continue;
            }
            live.remove_taken_by_peers(&period, &mut free, log);
            let batch = match at_hand.take_if(|batch| batch.positions() == free) {
                None => log.read(&free, 0, GROUP_BATCH_EVENTS_MAX)?,
                batch => batch,
            };
            if let Some(batch) = batch {
                let positions = batch.positions();
                live.claim(&positions, log);
                self.offered.subtract(&positions);
                return Ok(Some((batch, period)));
            }
        }
        Ok(None)
    }

    /// Skips the events that are not for the sink, and returns the rest.
    fn skip_refused(
        &mut self,
        batch: Batch,
        period: Option<&RulePeriod>,
        log: &mut Consumer,
    ) -> Result<TakeResult> {
        let (refused, undelivered) = self.refused(&batch, period, log.name());
        if refused.is_empty() {
            return Ok(TakeResult::Batch(batch));
        }
        let (mut ours, events_max) = (batch.positions(), batch.len());
        ours.subtract(&refused);
        drop(batch);
        log.skip(&refused)?;
        self.store_skipped_at.get_or_insert(log.channel().clock().elapsed() + SKIPPED_STORE_DELAY);
        if self.undelivered.unwanted == 0 && undelivered.unwanted > 0 {
            let channel = log.channel().dir().file_name().unwrap_or_default().display();
            tracing::warn!(
                "channel {channel}: some events pass no sink's filter; they are counted, and dropped"
            );
        }
        self.undelivered = undelivered;
        // A batch lies in one segment, so one read gives all of its part.
        Ok(log.read(&ours, 0, events_max)?.map_or(TakeResult::NotOurs, TakeResult::Batch))
    }

    /// The events of `batch` that are not for the sink, and the tally with those events added.
    fn refused(
        &mut self,
        batch: &Batch,
        period: Option<&RulePeriod>,
        name: &str,
    ) -> (Positions, UndeliveredTally) {
        let mut undelivered = self.undelivered;
        let branch = period.and_then(|period| period.branch_of(name));
        if period.is_some() && branch.is_none() {
            undelivered.for_others += batch.len() as u64;
            return (batch.positions(), undelivered);
        }
        let filter = branch.and_then(|branch| branch.filter.as_ref());
        let others =
            period.filter(|_| filter.is_some()).and_then(|it| it.filters_to_count_by(name));
        let mut filters = filter.into_iter().chain(others.iter().flatten().copied());
        let reads_fields = filters.any(Filter::reads_fields);
        self.fields.follow(filter);

        let mut any_wanted = false;
        let refused = batch.iter().filter(|event| {
            if let Some((ONLY_FOR_HEADER, sink)) = event.headers().next() {
                let is_ours =
                    sink == name || branch.is_some_and(|it| it.members.contains_key(sink));
                undelivered.for_others += u64::from(!is_ours);
                return !is_ours;
            }
            if !self.takes_tombstones && carried::is_only_for_kafka(event) {
                undelivered.filtered += 1;
                return true;
            }
            let Some(filter) = filter else { return false };
            let fields = if reads_fields { self.parser.fields_of(event.body()) } else { None };
            self.fields.note(event, fields);
            let passes = filter.passes(event, fields);
            if let Some(others) = &others {
                let is_wanted = passes || others.iter().any(|other| other.passes(event, fields));
                undelivered.unwanted += u64::from(!is_wanted);
                any_wanted |= is_wanted;
            }
            undelivered.filtered += u64::from(!passes);
            !passes
        });
        let refused = refused.map(|event| event.position()).collect();
        if let Some(period) =
            period.filter(|_| any_wanted || undelivered.unwanted > self.undelivered.unwanted)
        {
            self.counted =
                Some((period.from, any_wanted || self.counted == Some((period.from, true))));
        }
        (refused, undelivered)
    }

    /// Stores the skipped events if it is time to, and says how soon to call again.
    pub(super) fn store_skipped(&mut self, log: &Consumer) -> Result<Duration> {
        let now = log.channel().clock().elapsed();
        if self.store_skipped_at.take_if(|at| *at <= now).is_some() {
            log.channel().store_skipped()?;
        }
        Ok(self.store_skipped_at.map_or(Duration::MAX, |at| at - now))
    }

    fn with_live<T: Default>(&self, act: impl FnOnce(&mut LiveRouting) -> T) -> T {
        let live = self.router.as_ref().and_then(|router| router.live().ok());
        live.map(|mut live| act(&mut live)).unwrap_or_default()
    }

    /// Call this before the sink starts. It keeps its claim on the events of its intents, since it may
    /// write them again.
    pub(super) fn start_over(&mut self, log: &mut Consumer) {
        log.rollback();
        self.offered = Positions::new();
        self.with_live(|live| live.set_claims(log.name(), log.intended_by(log.name())));
    }

    /// Call this once the sink has failed or ended, so that the others deliver what it held.
    pub(super) fn give_up_claims(&self, log: &Consumer) {
        self.with_live(|live| live.set_claims(log.name(), Positions::new()));
    }

    /// Says whether the sink's group has to do without it.
    pub(super) fn set_down(&self, log: &Consumer, is_down: bool) {
        self.with_live(|live| live.set_down(log.name(), is_down));
    }

    pub(super) fn is_in_group(&self, log: &Consumer) -> bool {
        self.with_live(|live| live.is_in_group(log.name()))
    }

    pub(super) fn is_retired(&self, log: &Consumer) -> bool {
        self.with_live(|live| live.retired.contains(log.name()))
    }

    /// Whether events wait that would fall to this sink if another member failed.
    pub(super) fn may_inherit(&self, log: &Consumer) -> Result<bool> {
        let mut waiting = log.untaken()?;
        waiting.add(&self.offered);
        self.with_live(|live| {
            for peer in live.periods.iter().flat_map(|period| period.peers(log.name())) {
                waiting.subtract(&log.intended_by(peer));
            }
        });
        log.remove_acknowledged(&mut waiting);
        Ok(!waiting.is_empty())
    }

    /// The position below which the sink must deliver, because the log is filling up. The log asks only
    /// consumers that have taken that far, and a standby never has. So a group obeys what any sink
    /// was asked.
    pub(super) fn finish_wanted_below(&self, log: &Consumer) -> Option<Position> {
        let asked = log.finish_wanted_below();
        let of_group = self.with_live(|live| {
            live.wanted_below = live.wanted_below.max(asked.unwrap_or(0));
            live.is_in_group(log.name()).then_some(live.wanted_below)
        });
        of_group.filter(|below| log.low_mark() < *below).or(asked)
    }

    /// Sets the parts of the tally that depend on the latest rules.
    pub(super) fn describe(&self, counts: &mut DeliveryTally, log: &Consumer) {
        let latest = self.with_live(|live| {
            let period = live.periods.last()?;
            Some((period.clone(), live.is_standing_by(period, log.name())))
        });
        let Some((period, is_standing_by)) = latest else { return };
        counts.is_standing_by = is_standing_by;
        counts.is_all_unwanted = self.counted == Some((period.from, false));
        let filter = period.branch_of(log.name()).and_then(|branch| branch.filter.as_ref());
        counts.absent_fields = self.fields.absent_fields(filter);
    }
}
