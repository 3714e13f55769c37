//! Taking and rereading events.

use std::sync::Arc;
use std::time::Duration;

use event_listener::{EventListener, Listener};

use super::Consumer;
use crate::commit::Deadline;
use crate::disk::Lock;
use crate::index::FrameSpan;
use crate::segment::SegmentView;
use crate::{Batch, Error, Position, Positions, Result};

impl Consumer {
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
}
