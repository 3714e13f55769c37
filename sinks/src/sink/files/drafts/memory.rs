//! Keeps drafts within the memory budget and the cap on open files.
//!
//! A large buffer is worth a block of its own, so it is written out. A small one would make a poor
//! block, so its draft is frozen instead.

use std::cmp::Reverse;
use std::sync::Arc;

use logweir_wal::Consumer;

use super::draft::Draft;
use crate::Result;
use crate::event::template::Place;
use crate::sink::files::RollReason;
use crate::sink::files::allocator::release_free_memory;
use crate::sink::files::budget::encoder_bytes;
use crate::sink::files::options::Settings;
use crate::sink::files::rounds::Pending;
use crate::sink::files::run::Run;
use crate::sink::files::scan::Scanned;

impl Run {
    pub(crate) fn drafts(&self) -> impl Iterator<Item = &Draft> {
        self.growing.values().chain(&self.sealed).chain(&self.failed)
    }

    /// What the drafts take.
    fn weigh(&self) -> usize {
        self.drafts().map(|draft| draft.bookkeeping_bytes() + draft.encoder_bytes()).sum()
    }

    /// About the most that the drafts and the schemas take, without a look at each draft.
    pub(crate) fn held_bytes(&self) -> usize {
        self.weighed_bytes + self.unweighed_bytes + self.intake.catalog.memory_bytes()
    }

    pub(crate) fn keep_to_budget(&mut self, log: &mut Consumer) -> Result<()> {
        if self.unweighed_bytes < self.settings.options.memory_bytes / 128 {
            return Ok(());
        }
        let weighed_bytes = self.weigh();
        // A buffer that grows leaves its old copy behind, which can be a few times the growth.
        self.intake.add_turnover(2 * weighed_bytes.saturating_sub(self.weighed_bytes));
        (self.weighed_bytes, self.unweighed_bytes) = (weighed_bytes, 0);
        let limit = self.settings.budget().bookkeeping(self.intake.catalog.memory_bytes());
        let total: usize = self.growing.values().map(Draft::bookkeeping_bytes).sum();
        if total > limit {
            self.seal_stalest(total - limit / 4 * 3);
        }
        self.make_room(0, log)
    }

    /// Ends the drafts that were written to longest ago, until their bookkeeping adds up to `bytes`.
    fn seal_stalest(&mut self, mut bytes: usize) {
        let age = |draft: &Draft| (draft.written_at, draft.positions.first());
        let mut drafts: Vec<_> =
            self.growing.values().map(|draft| (age(draft), draft.bookkeeping_bytes())).collect();
        drafts.sort_unstable();
        let last = drafts.into_iter().find(|(_, freed)| {
            bytes = bytes.saturating_sub(*freed);
            bytes == 0
        });
        if let Some((last, _)) = last {
            self.seal_where(|draft| (age(draft) <= last).then_some(RollReason::Memory));
        }
    }

    /// Decodes the next round of events, and first makes room if that is one large event.
    pub(crate) fn scan<'a>(
        &mut self,
        pending: &Pending<'a>,
        settings: &'a Settings,
        log: &mut Consumer,
    ) -> Result<Vec<Scanned<'a>>> {
        if let Some(round) = self.intake.scan(pending, self.held_bytes(), settings)? {
            return Ok(round);
        }
        self.make_room_for_event(0, log)?;
        self.intake.scan_alone(pending, settings)
    }

    /// Frees an event's share of the budget. The caller's own drafts take `held_bytes`.
    pub(crate) fn make_room_for_event(
        &mut self,
        held_bytes: usize,
        log: &mut Consumer,
    ) -> Result<()> {
        self.intake.clear_caches();
        // Aiming lower leaves a margin for what the allocator wastes on such large buffers.
        self.shrink_to(
            (self.settings.budget().beside_event() / 2).saturating_sub(held_bytes),
            log,
        )?;
        release_free_memory();
        Ok(())
    }

    /// Shrinks the drafts until `bytes` of their share are free.
    pub(crate) fn make_room(&mut self, bytes: usize, log: &mut Consumer) -> Result<()> {
        self.shrink_to(self.settings.budget().drafts().saturating_sub(bytes), log)
    }

    /// Shrinks the drafts until they and the schemas take at most `limit`.
    fn shrink_to(&mut self, limit: usize, log: &mut Consumer) -> Result<()> {
        // Weighing for each group of files would take quadratic time.
        if self.held_bytes() <= limit {
            return Ok(());
        }
        let schemas_bytes = self.intake.catalog.memory_bytes();
        let beside_event = self.settings.budget().beside_event();
        let [limit, for_encoders, for_files] =
            [limit, limit.max(beside_event / 2), limit.max(beside_event)]
                .map(|limit| limit.saturating_sub(schemas_bytes));
        self.weighed_bytes = self.weigh();
        if self.weighed_bytes <= limit {
            return Ok(());
        }
        let block_bytes_min = self.settings.options.memory_bytes / 16;
        let rank = |draft: &Draft| match draft.encoder_bytes() {
            bytes if bytes >= block_bytes_min => (0, Reverse(bytes), draft.written_at),
            _ if draft.file.is_none() => (1, Reverse(0), draft.written_at),
            bytes => (2, Reverse(bytes), draft.written_at),
        };
        let warm = self.growing.values().filter(|draft| draft.is_warm());
        let mut victims: Vec<_> =
            warm.map(|draft| (rank(draft), draft.encoder_bytes(), draft.place.clone())).collect();
        victims.sort();
        let mut total = self.weighed_bytes;
        for ((class, ..), bytes, place) in victims {
            if total <= limit - limit / 8 {
                break;
            }
            total -= bytes;
            if class != 1 {
                self.spill(&place, log)?;
            }
            // Either it is small, or the cap on open files kept it from being written.
            if let Some(draft) = self.growing.get_mut(&place).filter(|draft| draft.file.is_none()) {
                draft.freeze(&self.settings.options.roll);
            }
        }
        let before = self.weighed_bytes;
        self.weighed_bytes = self.weigh();
        self.empty_encoders(for_encoders, false);
        self.empty_encoders(for_files, true);
        self.intake.add_turnover(before.saturating_sub(self.weighed_bytes));
        Ok(())
    }

    /// The last resort, for when sealed drafts hold the memory, or encoders that have just written
    /// their blocks.
    fn empty_encoders(&mut self, limit: usize, may_abandon_files: bool) {
        for draft in self.sealed.iter_mut().chain(self.growing.values_mut()) {
            if self.weighed_bytes <= limit {
                return;
            }
            self.weighed_bytes -= draft.encoder_bytes();
            if draft.file.is_some() && !may_abandon_files {
                draft.flush_block();
            } else if draft.is_warm() {
                draft.freeze(&self.settings.options.roll);
            }
            self.weighed_bytes += draft.encoder_bytes();
        }
    }

    /// Writes a growing draft's current block. At the cap on open files, it ends the file that was
    /// written to longest ago instead, so that a later call can succeed.
    pub(crate) fn spill(&mut self, place: &Arc<Place>, log: &mut Consumer) -> Result<()> {
        let Some(mut draft) = self.growing.remove(place) else { return Ok(()) };
        if draft.file.is_some()
            || self.publisher.open_files() < self.settings.options.open_files_max
        {
            self.create_files(std::slice::from_mut(&mut draft), log)?;
            draft.flush_block();
            if self.keeps_too_much(std::slice::from_ref(&draft)) {
                self.seal(draft, RollReason::Memory);
                return Ok(());
            }
        } else {
            let open = self.growing.values().filter(|other| other.file.is_some());
            let stalest =
                open.min_by_key(|other| other.written_at).map(|other| other.place.clone());
            if let Some(stalest) = stalest.and_then(|place| self.growing.remove(&place)) {
                self.seal(stalest, RollReason::OpenFiles);
            }
        }
        self.keep_growing(draft);
        Ok(())
    }

    /// An encoder keeps a little of each block for the file's footer. Given drafts that have just
    /// written their blocks, this says whether that has added up to so much that they must end.
    pub(crate) fn keeps_too_much(&self, drafts: &[Draft]) -> bool {
        let kept = |draft| {
            Draft::encoder_bytes(draft).saturating_sub(self.new_encoder_bytes(&draft.place))
        };
        drafts.iter().map(kept).sum::<usize>() > self.settings.budget().encoders()
    }

    pub(crate) fn new_encoder_bytes(&self, place: &Place) -> usize {
        encoder_bytes(self.intake.catalog.width(&place.table))
    }

    /// A replay may open one file beyond the cap, which must not stay open. Its draft holds a full
    /// block by then, so it is worth publishing.
    pub(crate) fn keep_thawed(&mut self, mut draft: Draft) {
        let options = &self.settings.options;
        if draft.positions.first().is_none() {
            return;
        }
        self.unweighed_bytes += draft.encoder_bytes();
        if draft.file.is_some() && self.publisher.open_files() > options.open_files_max {
            draft.freeze(&options.roll);
            self.seal(draft, RollReason::OpenFiles);
        } else if let Err(reason) = draft.room_left(options) {
            self.seal(draft, reason);
        } else {
            self.keep_growing(draft);
        }
    }

    /// Removes drafts from the end of `drafts` that can be encoded and written together.
    pub(crate) fn next_group(&self, drafts: &mut Vec<Draft>) -> Vec<Draft> {
        let mut files_left =
            self.settings.options.open_files_max.saturating_sub(self.publisher.open_files());
        let mut bytes_left = self.settings.budget().group();
        let fits = |draft: &&Draft| {
            let (files, bytes) = (usize::from(draft.file.is_none()), self.memory_for(draft));
            let left = files_left.checked_sub(files).zip(bytes_left.checked_sub(bytes));
            left.map(|left| (files_left, bytes_left) = left).is_some()
        };
        let count = drafts.iter().rev().take_while(fits).count().max(1);
        drafts.drain(drafts.len().saturating_sub(count)..).rev().collect()
    }

    /// What a draft needs, beyond what it holds, to be encoded and written. For a cold one that goes
    /// by the last replay. Each group of drafts costs a pass over the log, so groups should be as
    /// large as memory allows.
    pub(crate) fn memory_for(&self, draft: &Draft) -> usize {
        // Writing a file takes a few times as much for each column as its encoder does.
        let columns_bytes = 4 * self.new_encoder_bytes(&draft.place);
        if draft.is_warm() {
            // Writing a block can take as much again as its rows do.
            columns_bytes + draft.encoder_bytes()
        } else if draft.is_replayed_alone {
            usize::MAX
        } else {
            columns_bytes + (draft.input_bytes as f64 * self.memory_per_input_byte) as usize
        }
    }
}
