//! Keeps drafts within the memory budget and the cap on open files.
//!
//! A draft with a large buffer spills it: the rows go to its file as a block, such as an ORC stripe.
//! A small buffer would make a poor block, so its draft is frozen instead.

use std::cmp::Reverse;
use std::slice;
use std::sync::Arc;

use logweir_wal::Consumer;

use super::stage::create_files;
use super::{Draft, Drafts};
use crate::event::template::FilePlacement;
use crate::sink::files::allocator::release_free_memory;
use crate::sink::files::budget::encoder_bytes;
use crate::sink::files::context::RunContext;
use crate::{Result, RollReason};

/// What the drafts take, without adding them up each time.
#[derive(Default)]
pub(super) struct MemoryEstimate {
    /// What the drafts took when they were last added up.
    measured_bytes: usize,
    /// About how much they may have grown since then.
    growth_bytes: usize,
    /// The encoders' memory for each byte of input, in the latest rereading. `None` counts as 1.
    bytes_per_input_byte: Option<f64>,
}

impl MemoryEstimate {
    /// About the most that the drafts and the schemas take.
    pub(super) fn held_bytes(&self, cx: &RunContext) -> usize {
        self.measured_bytes + self.growth_bytes + cx.decoder.registry.memory_bytes()
    }

    pub(super) fn add_growth(&mut self, bytes: usize) {
        self.growth_bytes += bytes;
    }

    /// Learns from drafts that were just reread how much memory a cold draft will need.
    pub(super) fn calibrate(&mut self, drafts: &[Draft], cx: &RunContext) {
        let (mut memory, mut input) = (0, 0);
        // Blocks that were written are no longer in memory, so they would make the estimate too low.
        for draft in drafts.iter().filter(|draft| draft.is_warm() && !draft.has_blocks) {
            memory += encoder_growth(draft, cx);
            input += draft.input_bytes;
        }
        let ratio = (1.25 * memory as f64 / input as f64).clamp(0.05, 1.0);
        self.bytes_per_input_byte = (input > 0).then_some(ratio);
    }

    /// What a draft needs, beyond what it holds, to be encoded and written.
    pub(super) fn needed_for(&self, draft: &Draft, cx: &RunContext) -> usize {
        // Writing a file takes a few times as much for each column as its encoder does.
        let columns_bytes = 4 * new_encoder_bytes(&draft.place, cx);
        if draft.is_warm() {
            // Writing a block can take as much again as its rows do.
            columns_bytes + draft.encoder_bytes()
        } else if draft.is_reread_alone {
            usize::MAX
        } else {
            let ratio = self.bytes_per_input_byte.unwrap_or(1.0);
            columns_bytes + (draft.input_bytes as f64 * ratio) as usize
        }
    }

    /// Removes from the end of `drafts` as many as can be encoded and written together, and at least
    /// one. Each group costs a pass over the log, so groups are as large as memory allows.
    pub(super) fn take_group(&self, drafts: &mut Vec<Draft>, cx: &RunContext) -> Vec<Draft> {
        let open_files = cx.outbox.publisher.open_files();
        let files_max = cx.settings.options.open_files_max.saturating_sub(open_files);
        let (mut group, mut files, mut bytes) = (Vec::new(), 0, 0_usize);
        while let Some(draft) = drafts.last() {
            files += usize::from(draft.file.is_none());
            bytes = bytes.saturating_add(self.needed_for(draft, cx));
            if !group.is_empty() && (files > files_max || bytes > cx.settings.budget.group()) {
                break;
            }
            group.extend(drafts.pop());
        }
        group
    }
}

/// How a warm draft frees its memory, in the order in which drafts are picked.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Relief {
    /// Its buffer, of this size, is large enough for a block.
    SpillLarge(Reverse<usize>),
    /// It has a small buffer and no file.
    Freeze,
    /// It has a small buffer, but freezing would waste the blocks in its file.
    SpillSmall(Reverse<usize>),
}

impl Drafts {
    fn measure(&self) -> usize {
        self.iter().map(|draft| draft.bookkeeping_bytes() + draft.encoder_bytes()).sum()
    }

    pub(crate) fn keep_to_budget(&mut self, cx: &mut RunContext, log: &mut Consumer) -> Result<()> {
        if self.memory.growth_bytes < cx.settings.options.memory_bytes / 128 {
            return Ok(());
        }
        let measured_bytes = self.measure();
        // A buffer that grows leaves its old copy behind, which can be a few times the growth.
        cx.decoder.freed.add(2 * measured_bytes.saturating_sub(self.memory.measured_bytes));
        self.memory.measured_bytes = measured_bytes;
        self.memory.growth_bytes = 0;
        let limit = cx.settings.budget.bookkeeping(cx.decoder.registry.memory_bytes());
        let total: usize = self.growing.values().map(Draft::bookkeeping_bytes).sum();
        if total > limit {
            self.seal_stalest(total - limit / 4 * 3, cx);
        }
        self.make_room(0, cx, log)
    }

    /// Seals the drafts that were written to longest ago, until their bookkeeping adds up to `bytes`.
    fn seal_stalest(&mut self, mut bytes: usize, cx: &mut RunContext) {
        let age = |draft: &Draft| (draft.written_at, draft.positions.first());
        let mut drafts: Vec<_> =
            self.growing.values().map(|draft| (age(draft), draft.bookkeeping_bytes())).collect();
        drafts.sort_unstable();
        for (last, freed) in drafts {
            bytes = bytes.saturating_sub(freed);
            if bytes == 0 {
                return self.seal_where(cx, |it| (age(it) <= last).then_some(RollReason::Memory));
            }
        }
    }

    /// Frees a large event's share of the budget. Drafts that the caller holds take `held_bytes`.
    pub(super) fn make_room_for_event(
        &mut self,
        held_bytes: usize,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        cx.decoder.clear_caches();
        // Half, to leave a margin for what the allocator wastes on such large buffers.
        let limit = cx.settings.budget.beside_event() / 2;
        self.shrink_to(limit.saturating_sub(held_bytes), cx, log)?;
        release_free_memory();
        Ok(())
    }

    /// Shrinks the drafts until `bytes` of their share of the budget are free.
    pub(super) fn make_room(
        &mut self,
        bytes: usize,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        self.shrink_to(cx.settings.budget.drafts().saturating_sub(bytes), cx, log)
    }

    /// Shrinks the drafts until they and the schemas take at most `limit`.
    fn shrink_to(&mut self, limit: usize, cx: &mut RunContext, log: &mut Consumer) -> Result<()> {
        // Go by the estimate first. Measuring for each group of files would take quadratic time.
        if self.memory.held_bytes(cx) <= limit {
            return Ok(());
        }
        let schemas_bytes = cx.decoder.registry.memory_bytes();
        let beside_event = cx.settings.budget.beside_event();
        let [limit, for_encoders, for_files] =
            [limit, limit.max(beside_event / 2), limit.max(beside_event)]
                .map(|limit| limit.saturating_sub(schemas_bytes));
        let before = self.measure();
        self.memory.measured_bytes = before;
        if before <= limit {
            return Ok(());
        }
        let block_bytes_min = cx.settings.options.memory_bytes / 16;
        let mut victims = Vec::new();
        for draft in self.growing.values().filter(|draft| draft.is_warm()) {
            let bytes = draft.encoder_bytes();
            let relief = match draft.file {
                _ if bytes >= block_bytes_min => Relief::SpillLarge(Reverse(bytes)),
                None => Relief::Freeze,
                Some(_) => Relief::SpillSmall(Reverse(bytes)),
            };
            victims.push((relief, draft.written_at, bytes, draft.place.clone()));
        }
        victims.sort();
        let mut total = before;
        for (relief, _, bytes, place) in victims {
            if total <= limit - limit / 8 {
                break;
            }
            total -= bytes;
            if relief != Relief::Freeze {
                self.spill(&place, cx, log)?;
            }
            // Also if the cap on open files has kept it from spilling.
            if let Some(draft) = self.growing.get_mut(&place).filter(|draft| draft.file.is_none()) {
                draft.freeze(&cx.settings.options.roll);
            }
        }
        self.memory.measured_bytes = self.measure();
        self.empty_encoders(for_encoders, false, cx);
        self.empty_encoders(for_files, true, cx);
        cx.decoder.freed.add(before.saturating_sub(self.memory.measured_bytes));
        Ok(())
    }

    /// The last resort, for when the memory is held by sealed drafts, or by encoders that have just
    /// written their blocks.
    fn empty_encoders(&mut self, limit: usize, may_abandon_files: bool, cx: &RunContext) {
        for draft in self.sealed.iter_mut().chain(self.growing.values_mut()) {
            if self.memory.measured_bytes <= limit {
                return;
            }
            self.memory.measured_bytes -= draft.encoder_bytes();
            if draft.file.is_some() && !may_abandon_files {
                draft.flush_block();
            } else if draft.is_warm() {
                draft.freeze(&cx.settings.options.roll);
            }
            self.memory.measured_bytes += draft.encoder_bytes();
        }
    }

    /// Writes a growing draft's current block. At the cap on open files, it instead seals the open
    /// draft that was written to longest ago, so that a later call can succeed.
    pub(crate) fn spill(
        &mut self,
        place: &Arc<FilePlacement>,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        let Some(mut draft) = self.growing.remove(place) else { return Ok(()) };
        let may_open = cx.outbox.publisher.open_files() < cx.settings.options.open_files_max;
        if draft.file.is_some() || may_open {
            create_files(slice::from_mut(&mut draft), cx, log)?;
            draft.flush_block();
            if draft.file.is_none() || have_large_footers(slice::from_ref(&draft), cx) {
                self.seal(draft, RollReason::Memory, cx);
                return Ok(());
            }
        } else {
            let open = self.growing.values().filter(|other| other.file.is_some());
            let stalest = open.min_by_key(|it| it.written_at).map(|it| it.place.clone());
            if let Some(stalest) = stalest.and_then(|place| self.growing.remove(&place)) {
                self.seal(stalest, RollReason::OpenFiles, cx);
            }
        }
        self.keep_growing(draft, cx);
        Ok(())
    }
}

/// An encoder keeps a little of each block for the file's footer. Given drafts that have just
/// written their blocks, this says whether they keep so much that they must be sealed.
pub(super) fn have_large_footers(drafts: &[Draft], cx: &RunContext) -> bool {
    drafts.iter().map(|it| encoder_growth(it, cx)).sum::<usize>() > cx.settings.budget.encoders()
}

fn encoder_growth(draft: &Draft, cx: &RunContext) -> usize {
    draft.encoder_bytes().saturating_sub(new_encoder_bytes(&draft.place, cx))
}

pub(super) fn new_encoder_bytes(place: &FilePlacement, cx: &RunContext) -> usize {
    encoder_bytes(cx.decoder.registry.width(&place.table))
}
