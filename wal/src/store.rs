//! Every change to a channel's durable state goes through this module, which checkpoints it.
//!
//! A change is checked, then written and synced, and only then applied. So nobody acts on an
//! acknowledgement that a crash could undo, except for skipped events, which may come again.

use std::collections::BTreeMap;
use std::mem;

use crate::checkpoint::Checkpoints;
use crate::segment::SegmentName;
use crate::shared::Shared;
use crate::state::{Change, LogState};
use crate::{Error, Positions, Result, Update};

impl Shared {
    /// Stores the changes that `decide` returns, all or none, and releases what nobody needs.
    /// No change may depend on another of the same update.
    pub(crate) fn update(&self, decide: impl FnOnce(&LogState) -> Vec<Change>) -> Result<()> {
        let mut checkpoints = self.checkpoints.lock();
        let checkpoints = checkpoints.as_mut().ok_or(Error::Closed)?;
        self.store(checkpoints, decide)?;
        self.raise_floor(checkpoints)
    }

    /// Stores the log's tip and the skipped events, unless the newest checkpoint has them.
    pub(crate) fn store_pending(&self) -> Result<()> {
        let mut checkpoints = self.checkpoints.lock();
        let checkpoints = checkpoints.as_mut().ok_or(Error::Closed)?;
        self.catch_up(checkpoints, &mut self.skipped.lock(), &mut self.state())?;
        if checkpoints.is_behind() {
            self.store(checkpoints, |_| Vec::new())?;
        }
        self.raise_floor(checkpoints)
    }

    /// Rewrites each checkpoint file as one snapshot. Later damage then invalidates the whole file,
    /// and cannot pass for a torn last record.
    pub(crate) fn store_snapshots(&self) -> Result<()> {
        self.store_pending()?;
        let mut checkpoints = self.checkpoints.lock();
        let checkpoints = checkpoints.as_mut().ok_or(Error::Closed)?;
        checkpoints.start_over();
        self.store(checkpoints, |_| Vec::new())?;
        self.store(checkpoints, |_| Vec::new())
    }

    /// Acknowledges events in memory at once, and in the checkpoints with the next update.
    pub(crate) fn skip(&self, consumer: &str, positions: &Positions) -> Result<()> {
        let (mut skipped, mut state) = (self.skipped.lock(), self.state());
        let end_position = self.log.lock().checked_end()?;
        let update = Update::acknowledging(positions.clone());
        state.cursors.get(consumer).ok_or(Error::Closed)?.check(&update, end_position)?;
        state.apply(Change::Record(consumer.into(), update));
        skipped.entry(consumer.into()).or_default().add(positions);
        drop((skipped, state));
        // Store now if that frees a segment: a full log must not wait for an update that may never
        // come.
        if self.higher_floor().is_some() { self.store_pending() } else { Ok(()) }
    }

    fn store(
        &self,
        checkpoints: &mut Checkpoints,
        decide: impl FnOnce(&LogState) -> Vec<Change>,
    ) -> Result<()> {
        let (mut skipped, mut state) = (self.skipped.lock(), self.state());
        self.catch_up(checkpoints, &mut skipped, &mut state)?;
        debug_assert!(state.is_consistent(), "a start would ignore {state:?}");
        let changes = decide(&state);
        for change in &changes {
            state.check(change)?;
        }
        let prepared = checkpoints.prepare(&mut state, &changes);
        drop((skipped, state));

        self.record_failure(checkpoints.write(prepared))?;
        let mut state = self.state();
        for change in changes {
            state.apply(change);
        }
        state.forget_old_routings();
        Ok(())
    }

    /// Brings the state up to the log's tip and progress, and notes all that the checkpoints lack.
    fn catch_up(
        &self,
        checkpoints: &mut Checkpoints,
        skipped: &mut BTreeMap<String, Positions>,
        state: &mut LogState,
    ) -> Result<()> {
        let mut log = self.log.lock();
        log.check()?;
        let (tip, progress) = (log.tip, mem::take(&mut log.new_progress));
        drop(log);
        if tip != state.tip {
            for change in [Change::Tip(tip), Change::Progress(progress)] {
                checkpoints.note(&change);
                state.apply(change);
            }
        }
        for (consumer, mut positions) in mem::take(skipped) {
            if state.cursors.contains_key(&consumer) {
                positions.compact();
                checkpoints.note(&Change::Record(consumer, Update::acknowledging(positions)));
            }
        }
        Ok(())
    }

    /// The oldest segment that is still needed, if an older one is still kept.
    fn higher_floor(&self) -> Option<SegmentName> {
        let state = self.state();
        let (low_mark, log) = (state.low_mark(), self.log.lock());
        let floor = log.floor(low_mark);
        let keeps_older = log.segments.front().is_some_and(|kept| kept.segment.name != floor);
        (floor.first_position <= low_mark && (floor != state.floor || keeps_older)).then_some(floor)
    }

    fn raise_floor(&self, checkpoints: &mut Checkpoints) -> Result<()> {
        let Some(floor) = self.higher_floor() else { return Ok(()) };
        // Store the floor in both files: if the newer is damaged, the other must not name removed
        // segments.
        let stored = self
            .store(checkpoints, |_| vec![Change::Floor(floor)])
            .and_then(|()| self.store(checkpoints, |_| Vec::new()));
        match stored {
            Ok(()) => self.release_before(floor),
            // The caller's own update is stored, and these errors would tell it that it was not.
            Err(Error::Io { .. } | Error::TooLarge { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
