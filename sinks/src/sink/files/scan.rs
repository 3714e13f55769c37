//! Parses each event of a chunk once, to find both its place and its columns. It runs on one thread.

use std::sync::Arc;

use foldhash::HashMap;
use logweir_wal::Event;

use super::rounds::RoundDecoder;
use super::settings::FileSettings;
use crate::event::allowance::{DecodeError, MemoryAllowance};
use crate::event::decode::{Decode, DecodeBuffers};
use crate::event::json::{Folding, Value};
use crate::event::template::FilePlacement;
use crate::event::template::Partition;
use crate::format::Rows;
use crate::table::{RowBatch, TableRegistry};

/// About what one entry of the maps and lists here takes, without the text in it.
const ENTRY_BYTES: usize = 128;
/// Parsing a body up to this size takes too little memory to be worth counting.
const SMALL_BODY_BYTES: usize = 4 << 10;
/// If only a few fields are wanted of a body above this size, they are looked up in its text.
const LARGE_BODY_BYTES: usize = 256 << 10;

/// Some events to scan.
#[derive(Clone, Copy)]
pub(super) struct EventChunk<'a> {
    pub events: &'a [Event<'a>],
    /// The size of the events.
    pub bytes: usize,
    /// For events that are reread: their draft's index and its place. Inference skips such events.
    pub draft: Option<(usize, &'a Arc<FilePlacement>)>,
}

/// The rows of one row batch that go to one place.
pub(super) struct PlaceRows {
    pub place: Arc<FilePlacement>,
    row_batch: usize,
    rows: Vec<u32>,
}

pub(super) struct ScannedChunk<'a> {
    pub chunk: EventChunk<'a>,
    pub row_batches: Vec<RowBatch<'a>>,
    pub groups: Vec<PlaceRows>,
    /// Dead letters, with their reasons.
    pub rejected: Vec<(Event<'a>, String)>,
    /// The most that decoding the chunk took, or that encoding it will take.
    pub memory_bytes: usize,
    row_batch_by_table: HashMap<String, usize>,
    group_by_place: HashMap<Arc<FilePlacement>, usize>,
}

impl<'a> ScannedChunk<'a> {
    pub(super) fn new(chunk: EventChunk<'a>) -> Self {
        Self {
            chunk,
            row_batches: Vec::new(),
            groups: Vec::new(),
            rejected: Vec::new(),
            memory_bytes: 0,
            row_batch_by_table: HashMap::default(),
            group_by_place: HashMap::default(),
        }
    }

    pub(super) fn rows(&self, group: &'a PlaceRows) -> Rows<'_> {
        let row_batch = &self.row_batches[group.row_batch];
        Rows { columns: &row_batch.columns, events: &row_batch.events, selected: &group.rows }
    }

    fn group_for(
        &mut self,
        place: &Arc<FilePlacement>,
        allowance: &mut MemoryAllowance,
        settings: &'a FileSettings,
        registry: &TableRegistry,
    ) -> Result<usize, DecodeError> {
        if let Some(group) = self.group_by_place.get(place) {
            return Ok(*group);
        }
        allowance.take_overhead(2 * ENTRY_BYTES + place.memory_bytes())?;
        let (path, may_infer) = (&place.table, self.chunk.draft.is_none());
        let row_batch = match self.row_batch_by_table.get(path) {
            Some(row_batch) => *row_batch,
            None => {
                registry.refusal(path).filter(|_| may_infer).map_or(Ok(()), Err)?;
                let row_batch = RowBatch::new(path.clone(), registry, &settings.rules, may_infer);
                allowance.take_overhead(row_batch.overhead_bytes())?;
                self.row_batches.push(row_batch);
                self.row_batch_by_table.insert(path.clone(), self.row_batches.len() - 1);
                self.row_batches.len() - 1
            }
        };
        self.groups.push(PlaceRows { place: place.clone(), row_batch, rows: Vec::new() });
        self.group_by_place.insert(place.clone(), self.groups.len() - 1);
        Ok(self.groups.len() - 1)
    }

    /// For tables in a catalog: splits each table's rows by partition, and rejects those it cannot take.
    fn partition(
        &mut self,
        decoder: &RoundDecoder,
        allowance: &mut MemoryAllowance,
    ) -> Result<(), DecodeError> {
        for whole in std::mem::take(&mut self.groups) {
            let RowBatch { table_path, columns, events, events_to_infer, .. } =
                &self.row_batches[whole.row_batch];
            // Rows that change the schema are decoded again anyway.
            let Some(plan) = decoder.plan(table_path).filter(|_| events_to_infer.is_empty()) else {
                continue;
            };
            let (mut group_by_key, mut key) = (HashMap::<Vec<u8>, usize>::default(), Vec::new());
            for row in whole.rows {
                if let Some(reason) = plan.refusal(columns, row as usize) {
                    allowance.take_overhead(reason.capacity())?;
                    self.rejected.push((events[row as usize], reason));
                    continue;
                }
                key.clear();
                if self.chunk.draft.is_none() {
                    plan.write_partition_key(columns, row as usize, &mut key);
                }
                if let Some(group) = group_by_key.get(&key) {
                    self.groups[*group].rows.push(row);
                    continue;
                }
                let mut place = FilePlacement::clone(&whole.place);
                if self.chunk.draft.is_none() {
                    place.stem.insert_str(table_path.len(), &plan.partition_folders(&key));
                    place.partition = Some(
                        Partition { partitioning_id: plan.partitioning_id(), key: key.clone() }
                            .into(),
                    );
                }
                allowance.take_overhead(2 * ENTRY_BYTES + place.memory_bytes())?;
                group_by_key.insert(key.clone(), self.groups.len());
                self.groups.push(PlaceRows {
                    place: place.into(),
                    row_batch: whole.row_batch,
                    rows: vec![row],
                });
            }
        }
        Ok(())
    }

    /// Reserves the memory that encoding the rows will need.
    fn reserve_encoding(
        &self,
        allowance: &mut MemoryAllowance,
        settings: &FileSettings,
        decoder: &RoundDecoder,
    ) -> Result<(), DecodeError> {
        for row_batch in &self.row_batches {
            allowance.take_overhead(row_batch.overhead_bytes())?;
            if row_batch.events_to_infer.is_empty() {
                let plan = decoder.plan(&row_batch.table_path);
                let format = plan.as_ref().map_or(&*settings.options.format, |plan| plan.format());
                allowance.take(format.peak_bytes(
                    &row_batch.table.fields,
                    &row_batch.columns,
                    &row_batch.events,
                ))?;
            }
        }
        Ok(())
    }
}

struct CachedPlace {
    place: Arc<FilePlacement>,
    /// The number of the latest scan that had this place, and the place's group in that scan.
    group: Option<(u64, usize)>,
}

/// A cache of places, so that a folder's name is not formatted for every event.
#[derive(Default)]
struct PlaceCache {
    key: Vec<u8>,
    index_by_key: HashMap<Vec<u8>, usize>,
    places: Vec<CachedPlace>,
    bytes: usize,
    has_seen_every_field: bool,
}

impl PlaceCache {
    #[inline]
    fn look_up(
        &mut self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        allowance: &mut MemoryAllowance,
        settings: &FileSettings,
    ) -> Result<&mut CachedPlace, DecodeError> {
        let unix_nanos = settings.time.of(event, fields)?;
        self.key.clear();
        settings.template.write_key(event, fields, unix_nanos, &mut self.key);
        if let Some(index) = self.index_by_key.get(&self.key) {
            return Ok(&mut self.places[*index]);
        }
        // A missing value has a key of its own, so the first event with a value always gets here.
        if !self.has_seen_every_field {
            let presence = settings.template.presence(event, fields);
            let mut tally = settings.tally.edit();
            tally.note_fields(&presence);
            self.has_seen_every_field = tally.absent_fields.is_empty();
        }
        allowance.take_overhead(self.key.len())?;
        let place = settings.template.place(event, fields, unix_nanos);
        if place.stem.len() > settings.stem_bytes_max {
            return Err(DecodeError::Invalid(format!(
                "its values make the file's path {} bytes longer than the store allows; use fewer or shorter values in the sink's `path`",
                place.stem.len() - settings.stem_bytes_max
            )));
        }
        self.bytes += ENTRY_BYTES + self.key.len() + place.memory_bytes();
        self.index_by_key.insert(self.key.clone(), self.places.len());
        Ok(self.places.push_mut(CachedPlace { place: place.into(), group: None }))
    }
}

/// Buffers and a cache that outlast a chunk.
#[derive(Default)]
pub(super) struct Scanner {
    reader: DecodeBuffers,
    places: PlaceCache,
    scans: u64,
}

impl Scanner {
    /// If the chunk does not fit into `allowance`, the error is how many of its first events may fit.
    pub(super) fn scan<'a>(
        &mut self,
        chunk: EventChunk<'a>,
        whole_allowance: MemoryAllowance,
        folding: Folding,
        settings: &'a FileSettings,
        decoder: &RoundDecoder,
    ) -> Result<ScannedChunk<'a>, usize> {
        self.scans += 1;
        let registry = &decoder.registry;
        let has_fields = settings.options.decoding.decode != Decode::Text;
        let needs_fields = has_fields && settings.options.format.is_columnar();
        let routes_by_fields = settings.template.uses_fields() || settings.time.uses_fields();
        let parses = needs_fields || (has_fields && routes_by_fields && chunk.draft.is_none());

        let (mut scanned, mut allowance) = (ScannedChunk::new(chunk), whole_allowance);
        let fixed_group = match chunk.draft {
            Some((_, place)) => Some(
                scanned
                    .group_for(place, &mut allowance, settings, registry)
                    .map_err(|_| 0_usize)?,
            ),
            None => None,
        };
        // Each event reuses the reader's buffers, so only the largest use of them counts.
        let mut reader_bytes = 0;
        for (index, event) in chunk.events.iter().enumerate() {
            let mut add = || {
                // No byte of an event goes into more than one column, unless it is rescued too.
                allowance.take(event.len_bytes() + size_of::<Event<'_>>())?;
                let body = event.body();
                let mut fields = None;
                if parses {
                    let is_only_routed = !needs_fields && body.len() > LARGE_BODY_BYTES;
                    let folding = if is_only_routed { Folding::Everything } else { folding };
                    let bytes_max = allowance.left_bytes() + reader_bytes;
                    match settings.rules.decoder.read(&mut self.reader, event, bytes_max, folding) {
                        Ok(read) => fields = Some(read),
                        // A format that stores bodies as they are takes any body. One that
                        // does not parse is routed by its headers.
                        Err(DecodeError::Invalid(_)) if !needs_fields => {}
                        Err(refusal) => return Err(refusal),
                    }
                }
                if let Some(fields) = fields.filter(|_| body.len() > SMALL_BODY_BYTES) {
                    let more_bytes = fields.parser_bytes().saturating_sub(reader_bytes);
                    allowance.take(more_bytes)?;
                    reader_bytes += more_bytes;
                }
                let group = match fixed_group {
                    Some(group) => group,
                    None => {
                        let cached =
                            self.places.look_up(event, fields, &mut allowance, settings)?;
                        let known = cached.group.filter(|(scan, _)| *scan == self.scans);
                        let group = match known {
                            Some((_, group)) => group,
                            None => scanned.group_for(
                                &cached.place,
                                &mut allowance,
                                settings,
                                registry,
                            )?,
                        };
                        cached.group = Some((self.scans, group));
                        group
                    }
                };
                let group = &mut scanned.groups[group];
                let row_batch = &mut scanned.row_batches[group.row_batch];
                group.rows.push(row_batch.add(
                    *event,
                    fields,
                    group.place.lossy,
                    &mut allowance,
                )?);
                Ok(())
            };
            match add() {
                Ok(()) => {}
                Err(DecodeError::Invalid(reason)) => {
                    allowance.take_overhead(reason.capacity()).map_err(|_| index)?;
                    scanned.rejected.push((*event, reason));
                }
                Err(DecodeError::TooLarge) => return Err(index),
            }
        }
        for row_batch in &mut scanned.row_batches {
            row_batch.finish();
        }
        if decoder.catalog.is_some() {
            scanned.partition(decoder, &mut allowance).map_err(|_| chunk.events.len() / 2)?;
        }
        scanned.groups.retain(|group| !group.rows.is_empty());

        // The reader's large buffers are freed before encoding, so encoding has the whole room.
        let mut later = whole_allowance;
        scanned
            .reserve_encoding(&mut later, settings, decoder)
            .map_err(|_| chunk.events.len() / 2)?;
        scanned.memory_bytes =
            whole_allowance.left_bytes() - allowance.left_bytes().min(later.left_bytes());
        Ok(scanned)
    }

    /// Frees whatever has grown too large to be kept for the next chunk.
    pub(super) fn shrink_to(&mut self, bytes_max: usize) {
        if self.places.bytes + self.reader.held_bytes() > bytes_max {
            self.reader = DecodeBuffers::default();
        }
        if self.places.bytes > bytes_max {
            self.places = PlaceCache::default();
        }
    }
}
