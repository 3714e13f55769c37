//! A named reader that takes events now and acknowledges them whenever it is ready.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use event_listener::{EventListener, Listener};
use parking_lot::Mutex;

use crate::channel::under;
use crate::commit::Deadline;
use crate::disk::Lock;
use crate::index::FrameSpan;
use crate::segment::SegmentView;
use crate::shared::Shared;
use crate::state::{Change, Cursor, LogState};
use crate::{Acknowledged, Batch, Channel, Error, Intent, Position, Positions, Result, Update};

/// A named reader of a [`Channel`], which sees every event until it acknowledges it.
///
/// Taking events changes nothing on disk. Dropping the consumer [rolls back](Self::rollback).
pub struct Consumer {
    channel: Channel,
    name: String,
    label: String,
    /// Every event below this position is taken, acknowledged or intended.
    next: Position,
    /// Acknowledged or intended positions, which are not to be taken. Those below `next` are
    /// dropped.
    handled: Positions,
    view: Option<Arc<SegmentView>>,
    /// The first position of the segment from which the last batch came.
    segment_start: Position,
    wake_ups_seen: u64,
    /// The last update of `record_async`. The pool thread that stores it holds the lock meanwhile.
    async_update: Option<Arc<Mutex<Option<Update>>>>,
}

impl Consumer {
    pub(crate) fn open(channel: Channel, name: &str) -> Result<Self> {
        if channel.shared().consumers_in_use.lock().insert(name.into(), 0).is_some() {
            return Err(Error::ConsumerInUse { name: name.into() });
        }
        let mut consumer = Self {
            channel,
            name: name.into(),
            label: name.into(),
            next: 0,
            handled: Positions::new(),
            view: None,
            segment_start: 0,
            wake_ups_seen: 0,
            async_update: None,
        };
        let exists = consumer.shared().state().cursors.contains_key(name);
        if !exists {
            consumer.rewind()?;
        }
        consumer.rollback();
        Ok(consumer)
    }

    pub(crate) fn remove(self) -> Result<()> {
        self.shared().update(|_| vec![Change::Remove(self.name.clone())])
    }

    fn shared(&self) -> &Arc<Shared> {
        self.channel.shared()
    }

    fn with_cursor<T: Default>(&self, read: impl FnOnce(&Cursor) -> T) -> T {
        self.shared().state().cursors.get(&self.name).map(read).unwrap_or_default()
    }

    /// The consumer's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What to call the consumer in messages. By default that is its name.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Sets the [`label`](Self::label), such as to the present name of a sink that was renamed.
    #[must_use]
    pub fn labelled(mut self, label: &str) -> Self {
        self.label = label.into();
        self
    }

    /// The channel that the consumer reads.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Takes the next events, waiting until there is one. A batch holds at most `events_max`
    /// events, and ends where its segment does.
    pub fn take(&mut self, events_max: usize) -> Result<Batch> {
        loop {
            if let Some(batch) = self.take_timeout(events_max, Duration::MAX)? {
                return Ok(batch);
            }
        }
    }

    /// Like [`take`](Self::take), but returns `None` rather than wait.
    pub fn try_take(&mut self, events_max: usize) -> Result<Option<Batch>> {
        self.channel.check()?;
        let lock = self.lock()?;
        loop {
            // Another member of its group, or damage that another consumer found, can raise the low
            // mark and release the segments below it.
            self.next = self.next_position();
            let end = self.end_position()?;
            let Some(gap) = self.handled.gaps(self.next..end).next() else {
                self.next = end;
                return Ok(None);
            };
            let view = match self.view_of(gap.start) {
                Err(_) if gap.start < self.low_mark() => continue,
                view => view?,
            };
            let wanted = self.handled.gaps(gap.start..end);
            match Batch::gather(view.clone(), lock.clone(), wanted, events_max.max(1)) {
                Ok(batch) => {
                    self.next = batch.end_position();
                    let first = view.segment.name.first_position;
                    if std::mem::replace(&mut self.segment_start, first) != first {
                        self.shared().note_taken(&self.name, first);
                    }
                    return Ok(Some(batch));
                }
                Err(damage) => self.next = self.mark_lost(&view, damage)?,
            }
        }
    }

    /// Like [`take`](Self::take), but returns `None` after waiting `timeout`.
    pub fn take_timeout(&mut self, events_max: usize, timeout: Duration) -> Result<Option<Batch>> {
        let deadline = Deadline::after(timeout);
        loop {
            let batch = self.try_take(events_max)?;
            if batch.is_some() || deadline.remaining().is_zero() {
                return Ok(batch);
            }
            self.wait(deadline.remaining());
        }
    }

    /// Like [`take`](Self::take), without blocking the thread while it waits. Dropping the future
    /// takes nothing, so a runtime's timeout can be put around it.
    pub async fn take_async(&mut self, events_max: usize) -> Result<Batch> {
        loop {
            if let Some(batch) = self.try_take(events_max)? {
                return Ok(batch);
            }
            if let Some(wake_up) = self.listen() {
                wake_up.await;
            }
        }
    }

    /// Waits at most `timeout` for a reason to look again: new events, a
    /// [request to finish](Self::finish_wanted_below), a failure, or [`Channel::wake_consumers`].
    pub fn wait(&mut self, timeout: Duration) {
        if let Some(wake_up) = self.listen() {
            wake_up.wait_timeout(timeout.min(Duration::from_secs(86_400)));
        }
    }

    /// `None` if there is already a reason to look again.
    fn listen(&mut self) -> Option<EventListener> {
        let shared = self.channel.shared();
        let listener = shared.consumer_wake_up.listen();
        let log = shared.log.lock();
        let was_woken =
            std::mem::replace(&mut self.wake_ups_seen, log.wake_up_count) != log.wake_up_count;
        (!was_woken && log.check_usable().is_ok() && log.tip.position <= self.next)
            .then_some(listener)
    }

    /// Rereads events, or reads them early, without taking them: up to `events_max` of the
    /// `positions` at or after `from`. To read on, pass [`Batch::end_position`] as `from`.
    ///
    /// The events must not be acknowledged yet. Any that were lost to damage are left out.
    pub fn read(
        &mut self,
        positions: &Positions,
        mut from: Position,
        events_max: usize,
    ) -> Result<Option<Batch>> {
        let lock = self.lock()?;
        while let Some(run) = positions.runs_from(from).next() {
            let lost = self.shared().state().lost.runs_from(run.start).next();
            if let Some(lost) = lost.filter(|lost| lost.start == run.start) {
                from = lost.end;
                continue;
            }
            let view = match self.view_of(run.start) {
                // Another consumer has just marked the event lost, which released its segment.
                Err(_) if self.shared().state().lost.contains(run.start) => continue,
                view => view?,
            };
            let wanted = positions.runs_from(from);
            match Batch::gather(view.clone(), lock.clone(), wanted, events_max.max(1)) {
                Ok(batch) => return Ok(Some(batch)),
                Err(damage) => from = self.mark_lost(&view, damage)?,
            }
        }
        Ok(None)
    }

    /// The position from which the next batch is taken. It may be the end of the log.
    pub fn next_position(&self) -> Position {
        self.next.max(self.low_mark())
    }

    /// The positions that are still to be taken.
    pub fn untaken(&self) -> Result<Positions> {
        let mut untaken = Positions::from(self.next_position()..self.end_position()?);
        untaken.subtract(&self.handled);
        Ok(untaken)
    }

    /// The directory's lock, which must be held while mapped bytes are read.
    fn lock(&self) -> Result<Arc<Lock>> {
        self.shared().log.lock().check()?;
        self.shared().lock.upgrade().ok_or(Error::Closed)
    }

    fn end_position(&self) -> Result<Position> {
        self.shared().log.lock().checked_end()
    }

    fn view_of(&mut self, position: Position) -> Result<Arc<SegmentView>> {
        let view = match self.view.take().filter(|view| view.covers(position)) {
            Some(view) => view,
            None => self.shared().view(position)?,
        };
        Ok(self.view.insert(view).clone())
    }

    /// Returns the position after the damage.
    fn mark_lost(&mut self, view: &SegmentView, damage: FrameSpan) -> Result<Position> {
        let bytes = view.bytes().get(damage.bytes).unwrap_or_default();
        self.shared().mark_lost(damage.positions.clone(), &view.segment.path, bytes)?;
        Ok(damage.positions.end)
    }

    /// Undoes all taking: events that are neither acknowledged nor intended are delivered again.
    pub fn rollback(&mut self) {
        self.end_async_update();
        let (low_mark, handled) = self.with_cursor(|cursor| (cursor.low_mark, cursor.handled()));
        self.next = low_mark;
        self.handled = handled;
    }

    /// Durably starts over as a new consumer would: at the oldest event kept, with no intents,
    /// state or memos.
    pub fn rewind(&mut self) -> Result<()> {
        self.end_async_update();
        let start = |state: &LogState| Change::Start(self.name.clone(), state.floor.first_position);
        self.shared().update(|state| vec![start(state)])?;
        self.rollback();
        Ok(())
    }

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
    fn end_async_update(&mut self) {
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

    /// The value that was last recorded as [`Update::state`]. A new consumer's is empty.
    pub fn state(&self) -> Arc<[u8]> {
        self.with_cursor(|cursor| cursor.state.clone())
    }

    /// The value that was last recorded under a key of [`Update::memos`].
    pub fn memo(&self, key: &str) -> Option<Arc<[u8]>> {
        self.with_cursor(|cursor| cursor.memos.get(key).cloned())
    }

    /// Every memo whose key starts with `prefix`, in order of key.
    pub fn memos_under(&self, prefix: &str) -> Vec<(String, Arc<[u8]>)> {
        self.with_cursor(|cursor| under(&cursor.memos, prefix).collect())
    }

    /// The intents that are neither fulfilled nor withdrawn, in order of name.
    pub fn intents(&self) -> Vec<Arc<Intent>> {
        self.with_cursor(|cursor| cursor.intents.values().cloned().collect())
    }

    /// How many events are not acknowledged, whether taken or not.
    pub fn backlog(&self) -> u64 {
        self.with_cursor(|cursor| cursor.backlog(self.shared().log.lock().tip.position))
    }

    /// The lowest position that is not acknowledged.
    pub fn low_mark(&self) -> Position {
        self.with_cursor(|cursor| cursor.low_mark)
    }

    /// Removes from `positions` those that are acknowledged, as the consumer's groups may have done
    /// since it took them.
    pub fn remove_acknowledged(&self, positions: &mut Positions) {
        self.with_cursor(|cursor| {
            positions.remove_below(cursor.low_mark);
            positions.subtract(&cursor.acknowledged);
        });
    }

    /// The positions that the intents of a consumer of the same channel cover.
    pub fn intended_by(&self, consumer: &str) -> Positions {
        let (state, mut intended) = (self.shared().state(), Positions::new());
        for intent in state.cursors.get(consumer).iter().flat_map(|it| it.intents.values()) {
            intended.add(&intent.positions);
        }
        intended
    }

    /// How many positions of the log, from the very first, are acknowledged.
    pub fn acknowledged_count(&self) -> u64 {
        self.acknowledged().total
    }

    /// How many positions are acknowledged, and how many of them not by the consumer itself.
    pub fn acknowledged(&self) -> Acknowledged {
        self.with_cursor(|cursor| Acknowledged {
            total: cursor.acknowledged_count(),
            by_group: cursor.by_group_count,
            lost: cursor.lost_count,
        })
    }

    /// The position below which the consumer should deliver and acknowledge what it has taken, to
    /// avoid backpressure. `None` unless the log is filling up and the consumer holds its oldest
    /// part.
    ///
    /// A consumer is asked only once it has taken events up to that position, so one that lags
    /// behind can still deliver in large units.
    pub fn finish_wanted_below(&self) -> Option<Position> {
        let wanted_below = self.shared().log.lock().wanted_below;
        (wanted_below <= self.next && self.low_mark() < wanted_below).then_some(wanted_below)
    }
}

fn store(shared: &Shared, name: &str, mut update: Update) -> Result<()> {
    update.acknowledge.compact();
    shared.update(|_| vec![Change::Record(name.into(), update)])
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.end_async_update();
        self.shared().consumers_in_use.lock().remove(&self.name);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("name", &self.name)
            .field("next", &self.next)
            .finish_non_exhaustive()
    }
}
