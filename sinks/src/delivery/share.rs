//! Narrows what a sink takes to its share: by its filter, by its group, and for replayed dead letters.

use std::time::Duration;

use logweir_wal::{Batch, Consumer, Event, Positions, Result};

use super::gauges::Totals;
use super::group::Membership;
use super::{Filter, ONLY_FOR_HEADER};
use crate::json::Parser;

const BATCH_EVENTS_MAX: usize = 1 << 16;
/// Small enough for a backlog to be spread over a group.
const GROUP_BATCH_EVENTS_MAX: usize = 1 << 13;
/// How often a member of a group looks at what the others have done.
pub(super) const GROUP_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Share {
    pub filter: Option<Filter>,
    /// The filters of all the channel's other sinks.
    pub other_filters: Option<Vec<Filter>>,
    pub group: Option<Membership>,
    pub totals: Totals,
    parser: Parser,
    caught_up_at: Duration,
}

/// What came of one try to take.
pub(super) enum Taken {
    Nothing,
    /// Events, though none for this sink.
    NotOurs,
    Batch(Batch),
    /// It is another member's turn.
    NotNow(Duration),
}

impl Share {
    pub(super) fn take(&mut self, log: &mut Consumer) -> Result<Taken> {
        let batch = match &mut self.group {
            None => log.try_take(BATCH_EVENTS_MAX)?,
            Some(group) => match group.is_active() {
                false => return Ok(Taken::NotNow(GROUP_POLL_INTERVAL)),
                true if !log.untaken()?.is_empty() && group.gives_way() => {
                    return Ok(Taken::NotNow(Duration::from_millis(2)));
                }
                true => match group.take_released(log, GROUP_BATCH_EVENTS_MAX)? {
                    None => log.try_take(GROUP_BATCH_EVENTS_MAX)?,
                    released => released,
                },
            },
        };
        let Some(mut batch) = batch else { return Ok(Taken::Nothing) };
        if let Some(group) = &self.group {
            let mut ours = batch.positions();
            group.claim(&mut ours, log);
            let Some(claimed) = narrow(batch, &ours, log)? else { return Ok(Taken::NotOurs) };
            batch = claimed;
        }
        let (refused, totals) = self.refused(&batch, log);
        if refused.is_empty() {
            return Ok(Taken::Batch(batch));
        }
        let mut ours = batch.positions();
        ours.subtract(&refused);
        log.acknowledge(&refused)?;
        if self.totals.unwanted == 0 && totals.unwanted > 0 {
            let channel = log.channel().dir().file_name().unwrap_or_default().display();
            tracing::warn!(
                "channel {channel}: some events pass no sink's filter; they are counted, and dropped"
            );
        }
        self.totals = totals;
        Ok(narrow(batch, &ours, log)?.map_or(Taken::NotOurs, Taken::Batch))
    }

    /// Also returns the totals with those in them.
    fn refused(&mut self, batch: &Batch, log: &Consumer) -> (Positions, Totals) {
        let (mut filtered, mut totals) = (0, self.totals);
        let is_refused = |event: &Event<'_>| match (event.headers().next(), &self.filter) {
            (Some((ONLY_FOR_HEADER, sink)), _) => {
                sink != log.name() && !self.group.as_ref().is_some_and(|group| group.includes(sink))
            }
            (_, Some(filter)) if !filter.passes(event, &mut self.parser) => {
                let refuses = |other: &Filter| !other.passes(event, &mut self.parser);
                totals.unwanted += u64::from(
                    self.other_filters.as_ref().is_some_and(|all| all.iter().all(refuses)),
                );
                filtered += 1;
                true
            }
            _ => false,
        };
        let refused: Positions =
            batch.iter().filter(is_refused).map(|event| event.position()).collect();
        totals.filtered += filtered;
        totals.for_others += refused.len() - filtered;
        (refused, totals)
    }

    /// Acknowledges what the rest of the group has delivered, if `is_urgent` or it is time to.
    pub(super) fn catch_up(&mut self, is_urgent: bool, log: &mut Consumer) -> Result<()> {
        let Some(group) = &mut self.group else { return Ok(()) };
        let now = log.channel().clock().elapsed();
        if is_urgent || now >= self.caught_up_at + GROUP_POLL_INTERVAL {
            group.is_active();
            let delivered = group.delivered_by_others(log);
            if !delivered.is_empty() {
                log.acknowledge(&delivered)?;
                self.totals.for_others += delivered.len();
            }
            self.caught_up_at = now;
        }
        Ok(())
    }

    /// How many events the sink itself has acknowledged, give or take a constant.
    pub(super) fn delivered_count(&self, log: &Consumer) -> u64 {
        let passed_over = self.totals.filtered + self.totals.for_others;
        log.acknowledged_count().wrapping_sub(passed_over)
    }
}

fn narrow(batch: Batch, to: &Positions, log: &mut Consumer) -> Result<Option<Batch>> {
    // A batch lies in one segment, so one read gives all of its part.
    if to.len() == batch.len() as u64 { Ok(Some(batch)) } else { log.read(to, 0, batch.len()) }
}
