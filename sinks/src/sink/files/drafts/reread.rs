//! Reads the log out of turn: back, to encode cold drafts, and ahead, to settle schemas.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use logweir_wal::{Batch, Consumer, Event, Position, Positions};
use rayon::prelude::*;

use super::draft::{self, Draft};
use crate::Result;
use crate::format::Rows;
use crate::sink::files::RollReason;
use crate::sink::files::rounds::{self, PARALLEL_BYTES_MIN, Pending};
use crate::sink::files::run::Run;
use crate::sink::files::scan::Scanned;
use crate::table::Sheet;

/// Each batch keeps a segment mapped.
const BATCHES_MAX: usize = 512;

/// How far the replay of one draft has come.
#[derive(Default)]
struct Progress {
    /// The draft's positions. It is empty for a draft that is not being replayed.
    positions: Positions,
    encoded_below: Position,
    /// The draft's size before the replay began to count it anew.
    input_bytes: u64,
}

impl Run {
    /// Warms every cold draft that has not failed, in one pass over the log.
    ///
    /// If memory runs out, a draft ends early or even empty, and a new sealed draft gets the rest
    /// of its events.
    pub(crate) fn replay(&mut self, drafts: &mut [Draft], log: &mut Consumer) -> Result<()> {
        let is_cold = |draft: &Draft| !draft.is_warm() && draft.failure.is_none();
        if !drafts.iter().any(is_cold) {
            return Ok(());
        }
        let needs = drafts.iter().map(|draft| self.memory_for(draft));
        self.make_room(
            needs.fold(0, usize::saturating_add).min(self.settings.budget().group()),
            log,
        )?;

        // Serving the lowest position first maps each segment once for all drafts.
        let (mut queue, mut progress) = (BinaryHeap::new(), Vec::new());
        for (index, draft) in drafts.iter_mut().enumerate() {
            let progress = progress.push_mut(Progress::default());
            if is_cold(draft) {
                (progress.positions, progress.input_bytes) =
                    (draft.positions.to_set(), draft.input_bytes);
                draft.warm_up(&*self.settings.options.format, &self.schema_of(&draft.place));
                queue.extend(draft.positions.first().map(|first| Reverse((first, index))));
            }
        }
        while !queue.is_empty() {
            let round = self.intake.round(&self.settings);
            let (mut batches, mut events, mut bytes) = (Vec::new(), 0, 0);
            while events < round.events.max(1) && bytes < round.bytes && batches.len() < BATCHES_MAX
            {
                let Some(Reverse((from, index))) = queue.pop() else { break };
                let positions = &progress[index].positions;
                if drafts[index].is_warm()
                    && let Some(batch) = log.read(positions, from, round.events.max(1) - events)?
                {
                    let next = positions.runs_from(batch.end_position()).next();
                    queue.extend(next.map(|run| Reverse((run.start, index))));
                    events += batch.len();
                    bytes += batch.iter().map(|event| event.len_bytes()).sum::<usize>();
                    batches.push((index, batch));
                }
            }
            self.encode_batches(&batches, drafts, &mut progress, log)?;
        }

        let (mut memory, mut input) = (0, 0);
        // What was written out in blocks is no longer in memory, so it would flatter the estimate.
        for draft in drafts.iter().filter(|draft| draft.is_warm() && !draft.has_blocks) {
            memory += draft.encoder_bytes().saturating_sub(self.new_encoder_bytes(&draft.place));
            input += draft.input_bytes;
        }
        self.memory_per_input_byte =
            if input == 0 { 1.0 } else { (1.25 * memory as f64 / input as f64).clamp(0.05, 1.0) };
        Ok(())
    }

    fn encode_batches(
        &mut self,
        batches: &[(usize, Batch)],
        drafts: &mut [Draft],
        progress: &mut [Progress],
        log: &mut Consumer,
    ) -> Result<()> {
        let settings = self.settings.clone();
        let mut events: Vec<Vec<Event<'_>>> = vec![Vec::new(); drafts.len()];
        batches.iter().for_each(|(index, batch)| events[*index].extend(batch.iter()));
        let places: Vec<_> = drafts.iter().map(|draft| draft.place.clone()).collect();
        let mut pending = Pending::default();
        for (index, (events, place)) in events.iter().zip(&places).enumerate() {
            pending.push(events, Some((index, place)));
        }
        while let Some((index, _)) = pending.first().and_then(|chunk| chunk.draft) {
            let held_bytes =
                self.held_bytes() + drafts.iter().map(Draft::encoder_bytes).sum::<usize>();
            let round = match self.intake.scan(&pending, held_bytes, &settings)? {
                Some(round) => round,
                // The other drafts leave no room for a large event, so its draft goes later.
                None if drafts.len() > 1 => {
                    progress[index].encoded_below = 0;
                    self.cut(&mut drafts[index], &mut progress[index]);
                    Vec::new()
                }
                None => {
                    self.spill_replayed(settings.budget().encoders(), drafts, progress, log)?;
                    self.make_room_for_event(drafts[index].encoder_bytes(), log)?;
                    // Spilling may have ended the draft.
                    if progress[index].positions.last() < Some(progress[index].encoded_below) {
                        return Ok(());
                    }
                    self.intake.scan_alone(&pending, &settings)?
                }
            };
            pending.advance(&round);
            self.encode_round(&round, drafts, progress);
            drop(round);
            self.spill_replayed(settings.budget().group(), drafts, progress, log)?;
            pending.retain(|chunk| {
                chunk.draft.is_some_and(|(index, _)| {
                    drafts[index].is_warm()
                        && progress[index].positions.contains(chunk.events[0].position())
                })
            });
        }
        Ok(())
    }

    fn encode_round(
        &mut self,
        round: &[Scanned<'_>],
        drafts: &mut [Draft],
        progress: &mut [Progress],
    ) {
        let mut parts: Vec<Vec<Rows<'_>>> = vec![Vec::new(); drafts.len()];
        for scanned in round {
            if let (Some((index, _)), Some(last)) =
                (scanned.chunk.draft, scanned.chunk.events.last())
            {
                let progress = &mut progress[index];
                progress.encoded_below = last.position() + 1;
                parts[index].extend(self.sift(
                    scanned,
                    &mut drafts[index],
                    &mut progress.positions,
                ));
            }
        }
        let encode = |(draft, parts): (&mut Draft, &Vec<Rows<'_>>)| {
            if !parts.is_empty() {
                draft.encode(parts);
            }
        };
        match rounds::total_bytes(round) >= PARALLEL_BYTES_MIN && drafts.len() > 1 {
            true => drafts.par_iter_mut().zip(&parts).for_each(encode),
            false => drafts.iter_mut().zip(&parts).for_each(encode),
        }
    }

    /// The rows that can be encoded. The others move from the draft to the dead letters.
    fn sift<'s>(
        &mut self,
        scanned: &'s Scanned<'s>,
        draft: &mut Draft,
        positions: &mut Positions,
    ) -> Vec<Rows<'s>> {
        let mut rejected = scanned.rejected.clone();
        let mut parts: Vec<_> = scanned.groups.iter().map(|group| scanned.rows(group)).collect();
        if draft.suspect {
            let schema = self.schema_of(&draft.place);
            let singles = parts.into_iter().flat_map(|rows| {
                rows.selected.chunks(1).map(move |selected| Rows { selected, ..rows })
            });
            let passes = |row: &Rows<'s>| match draft::try_alone(&self.settings, &schema, *row) {
                Ok(()) => true,
                Err(error) => {
                    rejected
                        .extend(row.selected_events().map(|event| {
                            (*event, format!("the format cannot encode it: {error}"))
                        }));
                    false
                }
            };
            parts = singles.filter(passes).collect();
        }
        for (event, reason) in &rejected {
            positions.remove(event.position());
            self.reject(event, reason);
        }
        if !rejected.is_empty() {
            draft.positions = (&*positions).into();
        }
        parts
    }

    /// Writes the blocks that are full, and then the largest until the drafts take at most `limit`.
    /// It never freezes a draft, or the replay might not end.
    fn spill_replayed(
        &mut self,
        limit: usize,
        drafts: &mut [Draft],
        progress: &mut [Progress],
        log: &mut Consumer,
    ) -> Result<()> {
        let mut total: usize = drafts.iter().map(Draft::encoder_bytes).sum();
        let mut largest_first: Vec<_> = drafts.iter_mut().filter(|draft| draft.is_warm()).collect();
        largest_first.sort_by_cached_key(|draft| Reverse(draft.encoder_bytes()));
        for draft in largest_first {
            if total > limit || draft.is_block_full() {
                total -= draft.encoder_bytes();
                self.create_files(std::slice::from_mut(draft), log)?;
                draft.flush_block();
                total += draft.encoder_bytes();
            }
        }
        let has_begun = progress.iter().any(|progress| progress.encoded_below > 0);
        if total > limit && has_begun && self.keeps_too_much(drafts) {
            drafts.iter_mut().zip(progress).for_each(|(draft, progress)| self.cut(draft, progress));
        }
        Ok(())
    }

    /// Ends a draft with the events that it has encoded, and seals a new one for the others.
    fn cut(&mut self, draft: &mut Draft, progress: &mut Progress) {
        let mut positions = progress.positions.clone();
        positions.remove_below(progress.encoded_below);
        if positions.is_empty() || !draft.is_warm() {
            return;
        }
        progress.positions.subtract(&positions);
        let roll = &self.settings.options.roll;
        let mut rest = Draft::new(draft.place.clone(), roll, draft.written_at);
        (rest.positions, rest.suspect) = ((&positions).into(), draft.suspect);
        (rest.input_bytes, rest.is_replayed_alone) = (progress.input_bytes, true);
        draft.positions = (&progress.positions).into();
        if progress.positions.is_empty() {
            draft.freeze(roll);
            draft.event_count = 0;
            self.sealed.push(rest);
        } else {
            self.seal(rest, RollReason::Memory);
        }
    }

    /// Shows inference what is still to come, since a settled column can no longer widen.
    pub(crate) fn look_ahead(&mut self, log: &mut Consumer) -> Result<()> {
        let settings = self.settings.clone();
        // First, so that an event that leaves the preview meanwhile is found in the log.
        if let Some(preview) = settings.options.preview.as_ref().filter(|_| !self.previewed) {
            let mut outcome = Ok(0);
            preview.preview(&mut |events| {
                outcome = outcome.clone().and_then(|_| self.survey(events, log, |_| {}))
            });
            outcome?;
            self.previewed = true;
        }
        let mut ahead = log.untaken()?;
        ahead.add(&self.in_hand);
        let mut bytes = 0;
        while bytes < settings.options.look_ahead_bytes
            && let Some(batch) = log.read(&ahead, self.seen_below, 1 << 16)?
        {
            bytes += self.survey(&batch.iter().collect::<Vec<_>>(), log, |_| {})? as u64;
            self.seen_below = batch.end_position();
        }
        Ok(())
    }

    /// Grows the schemas to fit these events, shows `visit` their rows, and returns their size.
    pub(crate) fn survey(
        &mut self,
        events: &[Event<'_>],
        log: &mut Consumer,
        mut visit: impl FnMut(&mut [Sheet<'_>]),
    ) -> Result<usize> {
        let settings = self.settings.clone();
        let (mut pending, mut bytes) = (Pending::new(events), 0);
        while pending.first().is_some() {
            let mut round = self.scan(&pending, &settings, log)?;
            round.iter_mut().for_each(|scanned| visit(&mut scanned.sheets));
            pending.advance(&round);
            bytes += rounds::total_bytes(&round);
        }
        Ok(bytes)
    }
}
