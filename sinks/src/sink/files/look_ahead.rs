//! Shows schema inference the events that are still to come, since a final column cannot widen.

use logweir_wal::{Batch, Consumer, Event, Position, Positions};

use super::context::RunContext;
use super::drafts::Drafts;
use crate::Result;

/// How far inference has seen.
#[derive(Default)]
pub(super) struct LookAhead {
    /// The batch that is being written. It is taken, but may not all be decoded yet.
    batch: Positions,
    seen_below: Position,
    has_seen_preview: bool,
}

impl LookAhead {
    pub(super) fn begin_batch(&mut self, batch: &Batch) {
        self.batch = batch.positions();
    }

    pub(super) fn note_seen(&mut self, event: &Event<'_>) {
        self.seen_below = self.seen_below.max(event.position() + 1);
    }

    /// Makes the next [`read`](Self::read) show everything again.
    pub(super) fn rewind(&mut self) {
        self.seen_below = 0;
        self.has_seen_preview = false;
    }

    pub(super) fn read(
        &mut self,
        drafts: &mut Drafts,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        // The preview goes first, so that an event that leaves it meanwhile is found in the log.
        if !self.has_seen_preview
            && let Some(preview) = cx.settings.options.preview.clone()
        {
            let mut result = Ok(0);
            preview.preview(&mut |events| {
                if result.is_ok() {
                    result = drafts.survey(events, cx, log, |_| {});
                }
            });
            result?;
            self.has_seen_preview = true;
        }
        let mut ahead = log.untaken()?;
        ahead.add(&self.batch);
        let mut bytes = 0;
        while bytes < cx.settings.options.look_ahead_bytes
            && let Some(batch) = log.read(&ahead, self.seen_below, 1 << 16)?
        {
            bytes += drafts.survey(&Vec::from_iter(batch.iter()), cx, log, |_| {})? as u64;
            self.seen_below = batch.end_position();
        }
        Ok(())
    }
}
