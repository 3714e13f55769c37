//! Places events anew whose files cannot be used, because their table in a catalog has changed.

use std::mem;

use logweir_wal::{Consumer, Positions};

use super::{Draft, Drafts};
use crate::sink::files::context::RunContext;
use crate::sink::files::rounds::PendingEvents;
use crate::{Result, RollReason};

impl Drafts {
    /// Takes events that are in no draft and no intent.
    pub(crate) fn add_misplaced(&mut self, positions: &Positions) {
        self.misplaced.add(positions);
    }

    /// Dissolves the sealed drafts whose partitions were not worked out as their table now does it,
    /// and returns whether there were any.
    pub(crate) fn dissolve_misplaced(&mut self, cx: &RunContext) -> bool {
        let count = self.sealed.len();
        let is_misplaced = |draft: &mut Draft| {
            let (table, partition) = (&draft.place.table, &draft.place.partition);
            cx.decoder.plan(table).zip(partition.as_ref()).is_some_and(|(plan, partition)| {
                plan.partitioning_id() != partition.partitioning_id
            })
        };
        for draft in self.sealed.extract_if(.., is_misplaced) {
            self.misplaced.add(&draft.positions.to_set());
        }
        self.sealed.len() < count
    }

    /// Puts the misplaced events into drafts, and seals those, since the events were due already.
    pub(crate) fn place_again(&mut self, cx: &mut RunContext, log: &mut Consumer) -> Result<()> {
        let (positions, mut from) = (mem::take(&mut self.misplaced), 0);
        let Some(last) = positions.last() else { return Ok(()) };
        while let Some(batch) = log.read(&positions, from, 1 << 16)? {
            let events = Vec::from_iter(batch.iter());
            let mut pending = PendingEvents::new(&events).again();
            while pending.first().is_some() {
                for place in self.add_round(&mut pending, cx, log)? {
                    self.spill(&place, cx, log)?;
                }
                self.keep_to_budget(cx, log)?;
            }
            from = batch.end_position();
        }
        self.seal_where(cx, |it| {
            (it.positions.first() <= Some(last)).then_some(RollReason::Failure)
        });
        Ok(())
    }
}
