//! A file in the making. A warm draft encodes events as they come. A cold one keeps only their
//! positions, and is encoded from the log later. Freezing makes a draft cold, and thawing or
//! rereading makes it warm.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Cause, Positions};

use super::position_list::PositionList;
use crate::common::error::contain;
use crate::event::template::FilePlacement;
use crate::format::{Encoder, Field, Format, Rows, TimeUnit};
use crate::publish::TemporaryFile;
use crate::sink::files::catalog::{FileMetrics, FilePlan};
use crate::sink::files::context::RunContext;
use crate::{BoxError, Error, Roll, RollReason};

/// A table's columns as they stand.
pub(super) struct DraftSchema {
    fields: Arc<[Field]>,
    time_unit: TimeUnit,
    revision: u64,
    plan: Option<Arc<dyn FilePlan>>,
}

impl DraftSchema {
    pub(super) fn of(place: &FilePlacement, cx: &RunContext) -> Self {
        let registry = &cx.decoder.registry;
        let (table, revision) = (registry.table(&place.table), registry.revision(&place.table));
        let plan = cx.decoder.plan(&place.table);
        Self { fields: table.fields.clone(), time_unit: table.time_unit, revision, plan }
    }

    fn encoder(&self, format: &dyn Format) -> Result<Box<dyn Encoder>, BoxError> {
        contain(|| match &self.plan {
            Some(plan) => plan.encoder(),
            None => format.encoder_in(&self.fields, self.time_unit),
        })
    }
}

struct WarmEncoder {
    encoder: Box<dyn Encoder>,
    /// For a table in a catalog.
    metrics: Option<Box<dyn FileMetrics>>,
    revision: u64,
}

/// There can be a hundred thousand cold drafts, so the fields that they do not use are boxed.
pub(in crate::sink::files) struct Draft {
    pub place: Arc<FilePlacement>,
    pub(super) positions: PositionList,
    pub(super) event_count: u64,
    pub(super) input_bytes: u64,
    body_bytes: u64,
    opened_at: Duration,
    pub written_at: Duration,
    warm: Option<Box<WarmEncoder>>,
    /// A cold draft is encoded again once it has this much input, to see whether it is full.
    pub(super) thaw_at_bytes: u64,
    /// Made when the first block is written.
    pub(super) file: Option<Box<TemporaryFile>>,
    /// Whether the encoder has written a block.
    pub(super) has_blocks: bool,
    /// The final path of a lost file. Its new copy gets the same name where that is safe, so that
    /// whoever moved the first copy can recognize it.
    pub(super) path: Option<Box<str>>,
    /// Why the draft went cold and has to wait for a retry.
    pub(super) failure: Option<Box<Error>>,
    /// Whether its encoder has failed, so that each event must be tried alone first.
    pub(super) has_encoder_failed: bool,
    /// Whether it may need all the memory that rereading has.
    pub(super) is_reread_alone: bool,
}

impl Draft {
    /// A cold draft.
    pub(super) fn new(place: Arc<FilePlacement>, roll: &Roll, now: Duration) -> Self {
        Self {
            place,
            positions: PositionList::default(),
            event_count: 0,
            input_bytes: 0,
            body_bytes: 0,
            opened_at: now,
            written_at: now,
            warm: None,
            thaw_at_bytes: roll.size_bytes.unwrap_or(u64::MAX),
            file: None,
            has_blocks: false,
            path: None,
            failure: None,
            has_encoder_failed: false,
            is_reread_alone: false,
        }
    }

    /// A cold draft for the events of a file that was lost after its intent.
    pub(crate) fn rewriting(
        path: String,
        positions: &Positions,
        place: FilePlacement,
        roll: &Roll,
        now: Duration,
    ) -> Self {
        Self {
            positions: positions.into(),
            path: Some(path.into()),
            // Its size is unknown.
            is_reread_alone: true,
            ..Self::new(place.into(), roll, now)
        }
    }

    pub(crate) fn awaits_rewrite(&self) -> bool {
        self.path.is_some() && !self.is_warm()
    }

    pub(super) fn is_warm(&self) -> bool {
        self.warm.is_some()
    }

    pub(super) fn is_block_full(&self) -> bool {
        self.warm.as_ref().is_some_and(|warm| warm.encoder.is_block_full())
    }

    pub(super) fn encoder_bytes(&self) -> usize {
        self.warm.as_ref().map_or(0, |warm| {
            warm.encoder.memory_bytes() + warm.metrics.as_ref().map_or(0, |it| it.memory_bytes())
        })
    }

    /// What the draft takes even when cold. The nodes of the map that holds it are half full.
    pub(super) fn bookkeeping_bytes(&self) -> usize {
        2 * size_of::<Self>() + self.place.memory_bytes() + self.positions.memory_bytes()
    }

    /// Starts encoding from nothing.
    pub(super) fn warm_up(&mut self, format: &dyn Format, schema: &DraftSchema) {
        self.event_count = 0;
        self.input_bytes = 0;
        self.body_bytes = 0;
        self.has_blocks = false;
        let (metrics, revision) = (schema.plan.clone().map(FilePlan::new_metrics), schema.revision);
        match schema.encoder(format) {
            Ok(encoder) => self.warm = Some(WarmEncoder { encoder, metrics, revision }.into()),
            Err(error) => self.fail_in_encoder(error),
        }
    }

    /// Drops the encoded rows and abandons the file.
    pub(super) fn freeze(&mut self, roll: &Roll) {
        if let Some(warm) = &self.warm {
            let input_per_byte = self.input_bytes as f64 / warm.encoder.file_bytes().max(1) as f64;
            self.thaw_at_bytes =
                roll.size_bytes.map_or(u64::MAX, |size| (size as f64 * input_per_byte) as u64);
        }
        self.warm = None;
        self.file = None;
    }

    /// Freezes the draft if its table's schema has changed.
    pub(super) fn follow_schema(&mut self, cx: &RunContext) {
        let revision = cx.decoder.registry.revision(&self.place.table);
        if self.warm.as_ref().is_some_and(|warm| warm.revision != revision) {
            self.freeze(&cx.settings.options.roll);
            // Waiting for twice the input keeps the work linear, however often the schema changes.
            self.thaw_at_bytes = self.thaw_at_bytes.min(2 * self.input_bytes);
        }
    }

    /// Makes the draft cold until it is published, and abandons its file.
    pub(super) fn discard_output(&mut self) {
        self.warm = None;
        self.file = None;
        self.thaw_at_bytes = u64::MAX;
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.discard_output();
        self.failure = Some(error.into());
    }

    fn fail_in_encoder(&mut self, cause: BoxError) {
        let store_error = self.file.as_ref().and_then(|file| file.check().err());
        self.has_encoder_failed |= store_error.is_none();
        self.fail(store_error.unwrap_or_else(|| Error::Encoder {
            path: self.place.stem.clone(),
            cause: Cause::new(cause),
        }));
    }

    /// How many more rows and bytes the file may take, or why it is full.
    pub(super) fn room_left(&self, roll: &Roll) -> Result<(u64, u64), RollReason> {
        let rows_left = roll.count.map_or(u64::MAX, |count| count.saturating_sub(self.event_count));
        let file_bytes = self.warm.as_ref().map(|warm| warm.encoder.file_bytes());
        let bytes_left = roll
            .size_bytes
            .zip(file_bytes)
            .map_or(u64::MAX, |(size, bytes)| size.saturating_sub(bytes))
            .min(roll.body_bytes.map_or(u64::MAX, |size| size.saturating_sub(self.body_bytes)));
        match (rows_left, bytes_left) {
            (0, _) => Err(RollReason::Count),
            (_, 0) if self.event_count > 0 => Err(RollReason::Size),
            left => Ok(left),
        }
    }

    /// Takes rows from the front of `parts` until they run out or the file is full.
    pub(super) fn take_from(
        &mut self,
        parts: &mut VecDeque<Rows<'_>>,
        roll: &Roll,
        now: Duration,
    ) -> Option<RollReason> {
        self.written_at = now;
        loop {
            let (rows_left, bytes_left) = match self.room_left(roll) {
                Err(reason) => return Some(reason),
                Ok(_) if parts.is_empty() => return None,
                Ok(left) => left,
            };
            // Rows seldom grow when encoded, so this much input does not overfill the file.
            let taken = split_off(parts, rows_left, bytes_left.max(1));
            self.positions
                .extend(taken.iter().flat_map(Rows::selected_events).map(|event| event.position()));
            self.encode(&taken);
        }
    }

    /// Counts rows whose positions the draft holds, and encodes them unless it is cold.
    pub(super) fn encode(&mut self, parts: &[Rows<'_>]) {
        for event in parts.iter().flat_map(Rows::selected_events) {
            self.event_count += 1;
            self.input_bytes += event.len_bytes() as u64 + 1;
            self.body_bytes += event.body().len() as u64;
        }
        let Some(warm) = &mut self.warm else { return };
        match (contain(|| warm.encoder.append(parts)), &mut warm.metrics) {
            (Err(error), _) => self.fail_in_encoder(error),
            (Ok(()), Some(metrics)) => metrics.add_rows(parts),
            (Ok(()), None) => {}
        }
    }

    /// Writes the current block, if the draft has a file.
    pub(super) fn flush_block(&mut self) {
        self.has_blocks = true;
        let (Some(warm), Some(file)) = (&mut self.warm, &mut self.file) else { return };
        let offset = file.bytes();
        match (contain(|| warm.encoder.flush_block(file)), &mut warm.metrics) {
            (Err(error), _) => self.fail_in_encoder(error),
            (Ok(()), Some(metrics)) if file.bytes() > offset => metrics.add_block(offset),
            (Ok(()), _) => {}
        }
    }

    /// Writes the end of the file, and returns the file. `None` if that failed.
    pub(super) fn finish(&mut self) -> Option<(TemporaryFile, Option<Box<dyn FileMetrics>>)> {
        if self.warm.as_ref()?.metrics.is_some() {
            self.flush_block();
        }
        let (WarmEncoder { encoder, metrics, .. }, file) =
            (*self.warm.take()?, self.file.as_mut()?);
        if let Err(error) = contain(|| encoder.finish(file)) {
            self.fail_in_encoder(error);
        }
        self.file.take().map(|file| (*file, metrics))
    }

    /// When the first of the timers rolls the draft, and which timer that is.
    pub(crate) fn deadline(&self, roll: &Roll) -> Option<(Duration, RollReason)> {
        let by_interval = roll
            .interval
            .map(|interval| (self.opened_at.saturating_add(interval), RollReason::Interval));
        let by_idleness =
            roll.idle.map(|idle| (self.written_at.saturating_add(idle), RollReason::Idle));
        by_interval.into_iter().chain(by_idleness).min()
    }
}

/// The first rows of `parts`: at most `rows_left`, and none past the one that reaches `bytes_left`.
fn split_off<'a>(
    parts: &mut VecDeque<Rows<'a>>,
    mut rows_left: u64,
    mut bytes_left: u64,
) -> Vec<Rows<'a>> {
    let mut taken = Vec::new();
    while let Some(part) = parts.pop_front() {
        let mut count = 0;
        for event in part.selected_events() {
            if rows_left == 0 || bytes_left == 0 {
                break;
            }
            rows_left -= 1;
            bytes_left = bytes_left.saturating_sub(event.len_bytes() as u64 + 1);
            count += 1;
        }
        let (selected, rest) = part.selected.split_at(count);
        if count > 0 {
            taken.push(Rows { selected, ..part });
        }
        if !rest.is_empty() {
            parts.push_front(Rows { selected: rest, ..part });
            break;
        }
    }
    taken
}

/// Fails if a file of just these rows cannot be encoded.
pub(super) fn try_alone(
    format: &dyn Format,
    schema: &DraftSchema,
    rows: Rows<'_>,
) -> Result<(), BoxError> {
    let Ok(mut encoder) = schema.encoder(format) else {
        // The rows are not to blame if no encoder can be made.
        return Ok(());
    };
    contain(|| {
        encoder.append(&[rows])?;
        encoder.finish(&mut io::sink() as &mut dyn Write)
    })
}
