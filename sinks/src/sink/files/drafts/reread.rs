//! Reads the log again, to encode the events of cold drafts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::slice;

use logweir_wal::{Batch, Consumer, Event, Position, Positions};
use rayon::prelude::*;

use super::draft::{DraftSchema, try_alone};
use super::memory::have_large_footers;
use super::stage::create_files;
use super::{Draft, Drafts};
use crate::format::Rows;
use crate::sink::files::context::RunContext;
use crate::sink::files::rounds::{PARALLEL_BYTES_MIN, PendingEvents, total_bytes};
use crate::sink::files::scan::ScannedChunk;
use crate::{Result, RollReason};

/// Each batch keeps a segment mapped.
const BATCHES_MAX: usize = 512;

/// How far one draft has been reread.
#[derive(Default)]
struct RereadCursor {
    /// The draft's positions. It is empty for a draft that is not being reread.
    positions: Positions,
    encoded_below: Position,
    /// The draft's size before rereading began to count it anew.
    input_bytes: u64,
}

impl Drafts {
    /// Warms every cold draft that has not failed, in one pass over the log.
    ///
    /// If memory runs out, a draft ends early or even empty, and a new sealed draft gets the rest
    /// of its events.
    pub(super) fn reread(
        &mut self,
        drafts: &mut [Draft],
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        let is_cold = |draft: &Draft| !draft.is_warm() && draft.failure.is_none();
        if !drafts.iter().any(is_cold) {
            return Ok(());
        }
        let needs = drafts.iter().map(|draft| self.memory.needed_for(draft, cx));
        let needed_bytes = needs.fold(0, usize::saturating_add).min(cx.settings.budget.group());
        self.make_room(needed_bytes, cx, log)?;

        // Reading the lowest position first maps each segment once for all drafts.
        let (mut queue, mut cursors) = (BinaryHeap::new(), Vec::new());
        for (index, draft) in drafts.iter_mut().enumerate() {
            let cursor = cursors.push_mut(RereadCursor::default());
            if is_cold(draft) {
                cursor.positions = draft.positions.to_set();
                cursor.input_bytes = draft.input_bytes;
                draft.warm_up(&*cx.settings.options.format, &DraftSchema::of(&draft.place, cx));
                queue.extend(draft.positions.first().map(|first| Reverse((first, index))));
            }
        }
        while !queue.is_empty() {
            let round = cx.decoder.round_size(&cx.settings);
            let (mut batches, mut events, mut bytes) = (Vec::new(), 0, 0);
            while events < round.events.max(1) && bytes < round.bytes && batches.len() < BATCHES_MAX
            {
                let Some(Reverse((from, index))) = queue.pop() else { break };
                let positions = &cursors[index].positions;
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
            self.encode_batches(&batches, drafts, &mut cursors, cx, log)?;
        }
        self.memory.calibrate(drafts, cx);
        Ok(())
    }

    /// Each batch comes with the index of its draft.
    fn encode_batches(
        &mut self,
        batches: &[(usize, Batch)],
        drafts: &mut [Draft],
        cursors: &mut [RereadCursor],
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        let settings = cx.settings.clone();
        let mut events: Vec<Vec<Event<'_>>> = vec![Vec::new(); drafts.len()];
        for (index, batch) in batches {
            events[*index].extend(batch.iter());
        }
        let places: Vec<_> = drafts.iter().map(|draft| draft.place.clone()).collect();
        let mut pending = PendingEvents::default();
        for (index, (events, place)) in events.iter().zip(&places).enumerate() {
            pending.push(events, Some((index, place)));
        }
        while let Some((index, _)) = pending.first().and_then(|chunk| chunk.draft) {
            let held_bytes =
                self.memory.held_bytes(cx) + drafts.iter().map(Draft::encoder_bytes).sum::<usize>();
            let round = match cx.decoder.scan(&pending, held_bytes, &settings)? {
                Some(round) => round,
                // The other drafts leave no room for a large event, so its draft goes later.
                None if drafts.len() > 1 => {
                    cursors[index].encoded_below = 0;
                    self.cut(&mut drafts[index], &mut cursors[index], cx);
                    Vec::new()
                }
                None => {
                    self.spill_reread(settings.budget.encoders(), drafts, cursors, cx, log)?;
                    self.make_room_for_event(drafts[index].encoder_bytes(), cx, log)?;
                    // Spilling may have ended the draft.
                    if cursors[index].positions.last() < Some(cursors[index].encoded_below) {
                        return Ok(());
                    }
                    cx.decoder.scan_alone(&pending, &settings)?
                }
            };
            pending.advance(&round);
            encode_round(&round, drafts, cursors, cx);
            drop(round);
            self.spill_reread(settings.budget.group(), drafts, cursors, cx, log)?;
            pending.retain(|chunk| {
                chunk.draft.is_some_and(|(index, _)| {
                    drafts[index].is_warm()
                        && cursors[index].positions.contains(chunk.events[0].position())
                })
            });
        }
        Ok(())
    }

    /// Writes the blocks that are full, and then the largest until the drafts take at most `limit`.
    /// It never freezes a draft, or the rereading might not end.
    fn spill_reread(
        &mut self,
        limit: usize,
        drafts: &mut [Draft],
        cursors: &mut [RereadCursor],
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        let mut total: usize = drafts.iter().map(Draft::encoder_bytes).sum();
        let mut largest_first: Vec<_> = drafts.iter_mut().filter(|draft| draft.is_warm()).collect();
        largest_first.sort_by_cached_key(|draft| Reverse(draft.encoder_bytes()));
        for draft in largest_first {
            if total > limit || draft.is_block_full() {
                total -= draft.encoder_bytes();
                create_files(slice::from_mut(draft), cx, log)?;
                if draft.file.is_none() {
                    draft.discard_output();
                }
                draft.flush_block();
                total += draft.encoder_bytes();
            }
        }
        let has_begun = cursors.iter().any(|cursor| cursor.encoded_below > 0);
        if total > limit && has_begun && have_large_footers(drafts, cx) {
            for (draft, cursor) in drafts.iter_mut().zip(cursors) {
                self.cut(draft, cursor, cx);
            }
        }
        Ok(())
    }

    /// Ends a draft with the events that it has encoded, and seals a new draft for its other events.
    fn cut(&mut self, draft: &mut Draft, cursor: &mut RereadCursor, cx: &mut RunContext) {
        let mut positions = cursor.positions.clone();
        positions.remove_below(cursor.encoded_below);
        if positions.is_empty() || !draft.is_warm() {
            return;
        }
        cursor.positions.subtract(&positions);
        let roll = &cx.settings.options.roll;
        let mut rest = Draft::new(draft.place.clone(), roll, draft.written_at);
        rest.positions = (&positions).into();
        rest.has_encoder_failed = draft.has_encoder_failed;
        rest.input_bytes = cursor.input_bytes;
        rest.is_reread_alone = true;
        draft.positions = (&cursor.positions).into();
        if cursor.positions.is_empty() {
            draft.freeze(roll);
            draft.event_count = 0;
            self.add_sealed(rest);
        } else {
            self.seal(rest, RollReason::Memory, cx);
        }
    }
}

fn encode_round(
    round: &[ScannedChunk<'_>],
    drafts: &mut [Draft],
    cursors: &mut [RereadCursor],
    cx: &mut RunContext,
) {
    let mut parts: Vec<Vec<Rows<'_>>> = vec![Vec::new(); drafts.len()];
    for scanned in round {
        let Some((index, _)) = scanned.chunk.draft else { continue };
        let Some(last) = scanned.chunk.events.last() else { continue };
        let (draft, cursor) = (&mut drafts[index], &mut cursors[index]);
        cursor.encoded_below = last.position() + 1;
        parts[index].extend(encodable_rows(scanned, draft, &mut cursor.positions, cx));
    }
    let encode = |(draft, parts): (&mut Draft, &Vec<Rows<'_>>)| {
        if !parts.is_empty() {
            draft.encode(parts);
        }
    };
    if total_bytes(round) >= PARALLEL_BYTES_MIN && drafts.len() > 1 {
        drafts.par_iter_mut().zip(&parts).for_each(encode);
    } else {
        drafts.iter_mut().zip(&parts).for_each(encode);
    }
}

/// The rows that can be encoded. The other events move from the draft to the dead letters.
fn encodable_rows<'s>(
    scanned: &'s ScannedChunk<'s>,
    draft: &mut Draft,
    positions: &mut Positions,
    cx: &mut RunContext,
) -> Vec<Rows<'s>> {
    let mut rejected = scanned.rejected.clone();
    let mut parts: Vec<_> = scanned.groups.iter().map(|group| scanned.rows(group)).collect();
    if draft.has_encoder_failed {
        let schema = DraftSchema::of(&draft.place, cx);
        for rows in std::mem::take(&mut parts) {
            for row in rows.selected.chunks(1).map(|selected| Rows { selected, ..rows }) {
                let Err(error) = try_alone(&*cx.settings.options.format, &schema, row) else {
                    parts.push(row);
                    continue;
                };
                let reason = format!("the format cannot encode it: {error}");
                rejected.extend(row.selected_events().map(|event| (*event, reason.clone())));
            }
        }
    }
    for (event, reason) in &rejected {
        positions.remove(event.position());
        cx.outbox.reject(event, reason);
    }
    if !rejected.is_empty() {
        draft.positions = (&*positions).into();
    }
    parts
}
