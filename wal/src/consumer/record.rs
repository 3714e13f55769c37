//! Recording acknowledgements, intents and the consumer's own state.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Consumer;
use crate::shared::Shared;
use crate::state::Change;
use crate::{Positions, Result, Update};

impl Consumer {
    /// Durably marks any set of positions as delivered.
    pub fn acknowledge(&mut self, positions: &Positions) -> Result<()> {
        self.record(Update::acknowledging(positions.clone()))
    }

    /// Acknowledges taken events that the consumer does not want, without a write of its own.
    ///
    /// The acknowledgement becomes durable with any consumer's next update, with
    /// [`Channel::store_skipped`], or when it frees a segment. Until then, a crash undoes it.
    pub fn skip(&mut self, positions: &Positions) -> Result<()> {
        self.view = None;
        self.shared().skip(&self.name, positions)
    }

    /// Like [`acknowledge`](Self::acknowledge), without blocking the thread.
    /// [`record_async`](Self::record_async) says what dropping the future means.
    pub async fn acknowledge_async(&mut self, positions: &Positions) -> Result<()> {
        self.record_async(Update::acknowledging(positions.clone())).await
    }

    /// Makes acknowledgements, intents and the consumer's own state durable, all or nothing.
    pub fn record(&mut self, update: Update) -> Result<()> {
        self.end_async_update();
        let handled = self.handled_ahead_by(&update);
        store(self.shared(), &self.name, update)?;
        self.add_handled(&handled);
        Ok(())
    }

    /// Like [`record`](Self::record), without blocking the thread. If the future is dropped, the
    /// update takes effect whole or not at all, and never after the consumer's next update,
    /// rollback or drop. Recording it again is safe if it has no intents.
    pub async fn record_async(&mut self, update: Update) -> Result<()> {
        self.end_async_update();
        let handled = self.handled_ahead_by(&update);
        let (shared, name) = (self.shared().clone(), self.name.clone());
        let slot = self.async_update.insert(Arc::new(Mutex::new(Some(update)))).clone();
        blocking::unblock(move || {
            let mut slot = slot.lock();
            slot.take().map_or(Ok(()), |update| store(&shared, &name, update))
        })
        .await?;
        self.add_handled(&handled);
        Ok(())
    }

    /// Waits for or cancels the update of a dropped future, so that it cannot land after a later
    /// one.
    pub(super) fn end_async_update(&mut self) {
        if let Some(slot) = self.async_update.take() {
            *slot.lock() = None;
        }
    }

    fn add_handled(&mut self, positions: &Positions) {
        self.handled.add(positions);
        self.handled.remove_below(self.next);
    }

    /// The positions that `update` acknowledges or intends before they are taken.
    fn handled_ahead_by(&mut self, update: &Update) -> Positions {
        // Our mapping would keep a segment that is about to be released from being reused.
        self.view = None;
        let mut handled = Positions::new();
        for set in update.position_sets().filter(|set| set.last() >= Some(self.next)) {
            handled.add(set);
        }
        handled
    }
}

fn store(shared: &Shared, name: &str, mut update: Update) -> Result<()> {
    update.acknowledge.compact();
    shared.update(|_| vec![Change::Record(name.into(), update)])
}
