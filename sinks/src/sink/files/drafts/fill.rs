//! Decodes new events a round at a time, and adds their rows to the growing drafts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Consumer, Event};
use rayon::prelude::*;

use super::draft::DraftSchema;
use super::memory::new_encoder_bytes;
use super::{Draft, Drafts};
use crate::event::template::FilePlacement;
use crate::format::Rows;
use crate::sink::files::context::RunContext;
use crate::sink::files::rounds::{PARALLEL_BYTES_MIN, PendingEvents, total_bytes};
use crate::sink::files::scan::ScannedChunk;
use crate::sink::files::settings::FileSettings;
use crate::table::RowBatch;
use crate::{FileSinkOptions, Result, RollReason};

/// With more drafts than this, a new one starts cold: it would soon be frozen anyway.
const WARM_STARTS_MAX: usize = 1024;

type PartsByPlace<'a> = BTreeMap<&'a Arc<FilePlacement>, VecDeque<Rows<'a>>>;

/// Encodes the rows that one round has for one place.
struct EncodeJob<'a> {
    place: Arc<FilePlacement>,
    /// Set if a new draft starts warm.
    schema: Option<DraftSchema>,
    parts: VecDeque<Rows<'a>>,
    draft: Option<Draft>,
    full: Vec<(Draft, RollReason)>,
}

impl EncodeJob<'_> {
    fn run(&mut self, options: &FileSinkOptions, now: Duration) {
        while !self.parts.is_empty() {
            let mut draft = self.draft.take().unwrap_or_else(|| {
                let mut draft = Draft::new(self.place.clone(), &options.roll, now);
                if let Some(schema) = &self.schema {
                    draft.warm_up(&*options.format, schema);
                }
                draft
            });
            match draft.take_from(&mut self.parts, &options.roll, now) {
                Some(reason) => self.full.push((draft, reason)),
                None => self.draft = Some(draft),
            }
        }
    }
}

impl Drafts {
    /// Gives the first events to their drafts, and returns the places that then have a full block.
    pub(crate) fn add_round(
        &mut self,
        pending: &mut PendingEvents<'_>,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<Vec<Arc<FilePlacement>>> {
        let (settings, mut may_thaw) = (cx.settings.clone(), true);
        loop {
            let round = self.decode_round(pending, &settings, cx, log)?;
            let mut parts_by_place = PartsByPlace::new();
            for scanned in &round {
                for group in &scanned.groups {
                    parts_by_place.entry(&group.place).or_default().push_back(scanned.rows(group));
                }
            }
            let mut thawing = self.follow_schemas(&parts_by_place, may_thaw, cx);
            if thawing.is_empty() {
                pending.advance(&round);
                for scanned in &round {
                    for (event, reason) in &scanned.rejected {
                        cx.outbox.reject(event, reason);
                    }
                    if !pending.are_counted {
                        settings
                            .tally
                            .edit()
                            .count_mismatches(&scanned.row_batches, &settings.remedies);
                    }
                    self.memory.add_growth(scanned.memory_bytes);
                }
                return Ok(self.encode_parts(parts_by_place, total_bytes(&round), cx));
            }
            // Rereading decodes too, and there is memory for only one round at a time.
            drop(parts_by_place);
            drop(round);
            while !thawing.is_empty() {
                let mut group = self.memory.take_group(&mut thawing, cx);
                self.reread(&mut group, cx, log)?;
                for draft in group {
                    self.keep_thawed(draft, cx);
                }
            }
            self.make_room(0, cx, log)?;
            may_thaw = false;
        }
    }

    /// Grows the schemas to fit these events without adding them to any draft. Shows `visit` their
    /// rows, and returns their size.
    pub(crate) fn survey(
        &mut self,
        events: &[Event<'_>],
        cx: &mut RunContext,
        log: &mut Consumer,
        mut visit: impl FnMut(&mut [RowBatch<'_>]),
    ) -> Result<usize> {
        let (settings, mut pending, mut bytes) =
            (cx.settings.clone(), PendingEvents::new(events), 0);
        while pending.first().is_some() {
            let mut round = self.decode_round(&pending, &settings, cx, log)?;
            for scanned in &mut round {
                visit(&mut scanned.row_batches);
            }
            pending.advance(&round);
            bytes += total_bytes(&round);
        }
        Ok(bytes)
    }

    /// Decodes the next round of events, and first makes room if that is one large event.
    fn decode_round<'a>(
        &mut self,
        pending: &PendingEvents<'a>,
        settings: &'a FileSettings,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<Vec<ScannedChunk<'a>>> {
        let held_bytes = self.memory.held_bytes(cx);
        if let Some(round) = cx.decoder.scan(pending, held_bytes, settings)? {
            return Ok(round);
        }
        self.make_room_for_event(0, cx, log)?;
        cx.decoder.scan_alone(pending, settings)
    }

    /// Freezes the drafts whose schemas have changed. If `may_thaw`, it also removes and returns the
    /// cold drafts that the new rows might fill.
    fn follow_schemas(
        &mut self,
        parts_by_place: &PartsByPlace<'_>,
        may_thaw: bool,
        cx: &RunContext,
    ) -> Vec<Draft> {
        let mut thawing = Vec::new();
        for (place, parts) in parts_by_place {
            let Some(draft) = self.growing.get_mut(*place) else { continue };
            draft.follow_schema(cx);
            if !may_thaw || draft.is_warm() {
                continue;
            }
            let events = parts.iter().flat_map(Rows::selected_events);
            let new_bytes: u64 = events.map(|event| event.len_bytes() as u64).sum();
            if draft.input_bytes + new_bytes >= draft.thaw_at_bytes {
                thawing.extend(self.growing.remove(*place));
            }
        }
        thawing
    }

    /// Lets a draft that was just reread go on growing, or seals it.
    fn keep_thawed(&mut self, mut draft: Draft, cx: &mut RunContext) {
        let options = &cx.settings.options;
        if draft.positions.first().is_none() {
            return;
        }
        self.memory.add_growth(draft.encoder_bytes());
        // Rereading may open one file beyond the cap, which must not stay open. Its draft has a full
        // block by then, so it is worth publishing.
        if draft.file.is_some() && cx.outbox.publisher.open_files() > options.open_files_max {
            draft.freeze(&options.roll);
            self.seal(draft, RollReason::OpenFiles, cx);
        } else if !draft.is_warm() && draft.failure.is_none() {
            // It had a block to write, and its table has no folder until a draft is sealed.
            self.seal(draft, RollReason::Memory, cx);
        } else if let Err(reason) = draft.room_left(&options.roll) {
            self.seal(draft, reason, cx);
        } else {
            self.keep_growing(draft, cx);
        }
    }

    fn encode_parts(
        &mut self,
        parts_by_place: PartsByPlace<'_>,
        bytes: usize,
        cx: &mut RunContext,
    ) -> Vec<Arc<FilePlacement>> {
        let mut jobs = self.start_jobs(parts_by_place, cx);
        let (now, options) = (cx.outbox.now(), &cx.settings.options);
        if bytes >= PARALLEL_BYTES_MIN && jobs.len() > 1 {
            jobs.par_iter_mut().for_each(|job| job.run(options, now));
        } else {
            for job in &mut jobs {
                job.run(options, now);
            }
        }

        let mut with_full_block = Vec::new();
        for job in jobs {
            for (draft, reason) in job.full {
                self.seal(draft, reason, cx);
            }
            let Some(draft) = job.draft else { continue };
            if draft.is_block_full() {
                with_full_block.push(job.place);
            }
            self.keep_growing(draft, cx);
        }
        with_full_block
    }

    /// Moves each place's draft into a job, and decides where a new draft would start warm.
    fn start_jobs<'a>(
        &mut self,
        parts_by_place: PartsByPlace<'a>,
        cx: &RunContext,
    ) -> Vec<EncodeJob<'a>> {
        let budget = cx.settings.budget;
        let free_bytes = budget.drafts().saturating_sub(self.memory.held_bytes(cx));
        let mut bytes_left = free_bytes.max(budget.encoders());
        let has_small_files = cx.settings.options.roll.size_bytes.is_some_and(|it| it < 1 << 20);
        let (mut draft_count, mut jobs) = (self.growing.len(), Vec::new());
        for (place, parts) in parts_by_place {
            let draft = self.growing.remove(place);
            draft_count += usize::from(draft.is_none());
            let mut starts_warm = draft_count <= WARM_STARTS_MAX || has_small_files;
            // The successor of a warm draft needs no more memory than that draft frees.
            if starts_warm && !draft.as_ref().is_some_and(Draft::is_warm) {
                let bytes = new_encoder_bytes(place, cx);
                starts_warm = bytes <= bytes_left;
                if starts_warm {
                    bytes_left -= bytes;
                    self.memory.add_growth(bytes);
                }
            }
            let schema = starts_warm.then(|| DraftSchema::of(place, cx));
            jobs.push(EncodeJob { place: place.clone(), schema, parts, draft, full: Vec::new() });
        }
        jobs
    }
}
