//! Spreads decoding over all cores, within the memory budget, and grows schemas between attempts.
//!
//! Events are decoded in rounds. What a round takes in memory depends on what its events hold, so
//! a round that runs out of room is retried with fewer. An event that does not fit into a round by
//! itself is decoded alone, with most of the budget. Only there does a lack of memory change how an
//! event lands, so that never depends on its neighbours or on the number of cores.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use logweir_wal::Event;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::allocator::{FreedMemory, release_free_memory};
use super::budget::encoder_bytes;
use super::catalog::CatalogTables;
use super::scan::{EventChunk, ScannedChunk, Scanner};
use super::settings::FileSettings;
use super::tables::TableNotes;
use crate::event::allowance::MemoryAllowance;
use crate::event::json::Folding;
use crate::event::template::FilePlacement;
use crate::table::TableRegistry;
use crate::{Result, Store};

/// A chunk's columns should stay in one core's cache.
const CHUNK: RoundSize = RoundSize { events: 2048, bytes: 512 << 10 };
/// Below this, waking other threads costs more than it saves.
pub(super) const PARALLEL_BYTES_MIN: usize = 512 << 10;
/// The most files that one round may fill.
const FILES_PER_ROUND_MAX: usize = 512;
/// The ways to parse a large event, in order: from all of it in columns to none of it.
const FOLDINGS: [Folding; 4] =
    [Folding::Nothing, Folding::Above(1 << 16), Folding::Above(1 << 8), Folding::Everything];

#[derive(Debug, Clone, Copy)]
pub(super) struct RoundSize {
    pub events: usize,
    pub bytes: usize,
}

impl RoundSize {
    /// How many of the first events reach the limit, and their size. It is at least one event.
    fn measure(self, events: &[Event<'_>]) -> (usize, usize) {
        let (mut count, mut bytes) = (0, 0);
        for event in events.iter().take(self.events.max(1)) {
            count += 1;
            bytes += event.len_bytes();
            if bytes >= self.bytes {
                break;
            }
        }
        (count, bytes)
    }
}

/// Events that wait to be decoded, in order.
#[derive(Default)]
pub(super) struct PendingEvents<'a> {
    chunks: VecDeque<EventChunk<'a>>,
    last_decoded: Option<&'a Event<'a>>,
    /// Whether their mismatches have been counted already.
    pub are_counted: bool,
}

impl<'a> PendingEvents<'a> {
    /// Events that have not been routed yet.
    pub(super) fn new(events: &'a [Event<'a>]) -> Self {
        let mut pending = Self::default();
        pending.push(events, None);
        pending
    }

    /// Marks the events as having been routed before.
    pub(super) fn again(self) -> Self {
        Self { are_counted: true, ..self }
    }

    /// `draft` is as in [`EventChunk`].
    pub(super) fn push(
        &mut self,
        mut events: &'a [Event<'a>],
        draft: Option<(usize, &'a Arc<FilePlacement>)>,
    ) {
        while !events.is_empty() {
            let (count, bytes) = CHUNK.measure(events);
            self.chunks.push_back(EventChunk { events: &events[..count], bytes, draft });
            events = &events[count..];
        }
    }

    pub(super) fn first(&self) -> Option<&EventChunk<'a>> {
        self.chunks.front()
    }

    pub(super) fn last_decoded(&self) -> Option<&Event<'a>> {
        self.last_decoded
    }

    pub(super) fn retain(&mut self, is_wanted: impl FnMut(&EventChunk<'a>) -> bool) {
        self.chunks.retain(is_wanted);
    }

    /// Removes the events of a round.
    pub(super) fn advance(&mut self, round: &[ScannedChunk<'_>]) {
        for ScannedChunk { chunk: done, .. } in round {
            let Some(chunk) = self.chunks.pop_front() else { return };
            let (decoded, events) = chunk.events.split_at(done.events.len());
            self.last_decoded = decoded.last();
            if !events.is_empty() {
                self.chunks.push_front(EventChunk {
                    events,
                    bytes: chunk.bytes - done.bytes,
                    ..chunk
                });
            }
        }
    }

    /// The first events, up to the event that reaches the limit `left`.
    fn front(&self, mut left: RoundSize) -> Vec<EventChunk<'a>> {
        let mut chunks = Vec::new();
        for chunk in &self.chunks {
            if chunk.events.len() < left.events && chunk.bytes < left.bytes {
                left = RoundSize {
                    events: left.events - chunk.events.len(),
                    bytes: left.bytes - chunk.bytes,
                };
                chunks.push(*chunk);
                continue;
            }
            let (count, bytes) = left.measure(chunk.events);
            chunks.push(EventChunk { events: &chunk.events[..count], bytes, ..*chunk });
            break;
        }
        chunks
    }
}

pub(super) fn total_bytes(round: &[ScannedChunk<'_>]) -> usize {
    round.iter().map(|scanned| scanned.chunk.bytes).sum()
}

/// Decodes events into rows, and keeps the schemas that it learns from them.
pub(super) struct RoundDecoder {
    pub registry: TableRegistry,
    pub store: Arc<dyn Store>,
    pub catalog: Option<Arc<dyn CatalogTables>>,
    pub tables: TableNotes,
    pub freed: FreedMemory,
    scanners: Mutex<Vec<Scanner>>,
    /// The most events in a round. It falls when a round runs out of room, and rises when it can.
    events_max: usize,
}

impl RoundDecoder {
    pub(super) fn new(
        settings: &FileSettings,
        store: Arc<dyn Store>,
        catalog: Option<Arc<dyn CatalogTables>>,
    ) -> Self {
        Self {
            registry: settings.registry.clone(),
            store,
            catalog,
            tables: TableNotes::default(),
            freed: FreedMemory::new(settings.budget),
            scanners: Mutex::default(),
            events_max: usize::MAX,
        }
    }

    /// How much to decode at once: enough for every core, yet little beside the memory budget,
    /// however wide the tables and however small the files.
    pub(super) fn round_size(&self, settings: &FileSettings) -> RoundSize {
        let (roll, budget) = (settings.options.roll, settings.budget);
        let files = (budget.encoders() / encoder_bytes(self.registry.width_max))
            .clamp(1, FILES_PER_ROUND_MAX);
        let in_files = |limit: Option<u64>| {
            limit.map_or(usize::MAX, |limit| limit.saturating_mul(files as u64) as usize)
        };
        let chunks = 4 * rayon::current_num_threads().max(2);
        RoundSize {
            events: (chunks * CHUNK.events).min(self.events_max).min(in_files(roll.count)),
            bytes: (chunks * CHUNK.bytes).min(budget.round_input()).min(in_files(roll.size_bytes)),
        }
    }

    /// Decodes a round of the first events, with the schemas as they stand after learning from all
    /// of them. `None` if the very first needs [`scan_alone`](Self::scan_alone). `held_bytes` is what
    /// the drafts take meanwhile.
    pub(super) fn scan<'a>(
        &mut self,
        pending: &PendingEvents<'a>,
        held_bytes: usize,
        settings: &'a FileSettings,
    ) -> Result<Option<Vec<ScannedChunk<'a>>>> {
        let room_bytes = settings.budget.round(held_bytes);
        loop {
            let chunks = pending.front(self.round_size(settings));
            let count: usize = chunks.iter().map(|chunk| chunk.events.len()).sum();
            let results = self.scan_each(&chunks, room_bytes, settings);
            self.count_large_chunks(&results, room_bytes);
            if let Some(Err(fitted)) = results.first() {
                self.events_max = (*fitted).max(1);
                if count == 1 {
                    return Ok(None);
                }
                continue;
            }
            // Files keep the order of the log, so no chunk after one that failed is of any use.
            let round: Vec<_> = results.into_iter().map_while(Result::ok).collect();
            let Some(round) = self.learn(round, Folding::Nothing, settings)? else { continue };
            let used_bytes: usize = round.iter().map(|scanned| scanned.memory_bytes).sum();
            if round.len() == chunks.len() && used_bytes < room_bytes / 3 {
                self.events_max = self.events_max.max(2 * count);
            }
            return Ok(Some(round));
        }
    }

    /// Ordinary chunks are small and alike, so each reuses the memory of the last on its thread. A
    /// chunk that needs much more leaves that memory unused, on a different thread each time.
    fn count_large_chunks(
        &mut self,
        results: &[Result<ScannedChunk<'_>, usize>],
        room_bytes: usize,
    ) {
        let freed_bytes = |result: &Result<ScannedChunk<'_>, usize>| match result {
            Ok(scanned) if scanned.memory_bytes < 8 * CHUNK.bytes => 0,
            Ok(scanned) => scanned.memory_bytes,
            Err(_) => room_bytes / results.len(),
        };
        self.freed.add(results.iter().map(freed_bytes).sum());
    }

    fn scan_each<'a>(
        &self,
        chunks: &[EventChunk<'a>],
        room_bytes: usize,
        settings: &'a FileSettings,
    ) -> Vec<Result<ScannedChunk<'a>, usize>> {
        let total_bytes: usize = chunks.iter().map(|chunk| chunk.bytes).sum();
        let cache_bytes = settings.budget.scanners() / rayon::current_num_threads().min(32);
        let scan = |chunk: &EventChunk<'a>| {
            // Half of the room is shared equally, and half by size.
            let by_size = (chunk.bytes + 1) as f64 / (total_bytes + chunks.len()) as f64;
            let share = (1.0 / chunks.len() as f64 + by_size) / 2.0;
            let room = MemoryAllowance::shared((room_bytes as f64 * share) as usize);
            let mut scanner = self.scanners.lock().pop().unwrap_or_default();
            let scanned = scanner.scan(*chunk, room, Folding::Nothing, settings, self);
            scanner.shrink_to(cache_bytes);
            self.scanners.lock().push(scanner);
            scanned
        };
        if total_bytes >= PARALLEL_BYTES_MIN && chunks.len() > 1 {
            chunks.par_iter().with_max_len(1).map(scan).collect()
        } else {
            chunks.iter().map(scan).collect()
        }
    }

    pub(super) fn clear_caches(&mut self) {
        self.scanners.get_mut().clear();
        self.registry.clear_cache();
    }

    /// Decodes the first event as a round of its own, with the whole of an event's share of the
    /// budget, which the caller must have made free.
    pub(super) fn scan_alone<'a>(
        &mut self,
        pending: &PendingEvents<'a>,
        settings: &'a FileSettings,
    ) -> Result<Vec<ScannedChunk<'a>>> {
        let Some(chunk) = pending.front(RoundSize { events: 1, bytes: 1 }).pop() else {
            return Ok(Vec::new());
        };
        let room_bytes = settings.budget.event();
        for folding in FOLDINGS {
            loop {
                let room = MemoryAllowance::for_one_event(room_bytes);
                let scanned = Scanner::default().scan(chunk, room, folding, settings, self);
                // The parser's buffers are free now, and after a failed attempt so are its columns.
                release_free_memory();
                let Ok(scanned) = scanned else { break };
                if let Some(round) = self.learn(vec![scanned], folding, settings)? {
                    return Ok(round);
                }
            }
        }
        let mut scanned = ScannedChunk::new(chunk);
        let reason = format!(
            "the event is too large: writing it would take more than {} MiB of memory, which is the most that the sink has for one event; raise the sink's `memory`, or send smaller events",
            room_bytes >> 20
        );
        scanned.rejected.push((chunk.events[0], reason));
        Ok(vec![scanned])
    }

    /// Updates the schemas. Returns `None` if any changed, since the round must be decoded again.
    fn learn<'a>(
        &mut self,
        round: Vec<ScannedChunk<'a>>,
        folding: Folding,
        settings: &FileSettings,
    ) -> Result<Option<Vec<ScannedChunk<'a>>>> {
        let mut has_adopted = false;
        let mut examples = BTreeMap::<String, Vec<Event<'_>>>::new();
        for row_batch in round.iter().flat_map(|scanned| &scanned.row_batches) {
            has_adopted |= self.adopt(&row_batch.table_path, settings)?;
            if !row_batch.events_to_infer.is_empty() {
                examples
                    .entry(row_batch.table_path.clone())
                    .or_default()
                    .extend(&row_batch.events_to_infer);
            }
        }
        if !has_adopted && examples.is_empty() {
            return Ok(Some(round));
        }
        drop(round);
        // The examples were picked before the adopted table had its columns, so pick them again.
        if !has_adopted {
            for (path, events) in &examples {
                self.registry.infer(path, events, folding);
            }
        }
        Ok(None)
    }
}
