//! A file in the making. A warm draft encodes events as they come. A cold one keeps only their
//! positions, and is encoded from the log later.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use super::position_list::PositionList;
use crate::common::error::contain;
use crate::event::template::Place;
use crate::format::{Encoder, Field, Format, Rows, TimeUnit};
use crate::publish::Temporary;
use crate::sink::files::options::Settings;
use crate::sink::files::{FileSinkOptions, Roll, RollReason};
use crate::{BoxError, Error};

/// A table's columns as they stand.
pub(crate) struct Schema {
    pub fields: Arc<[Field]>,
    pub time_unit: TimeUnit,
    pub revision: u64,
}

struct Warm {
    encoder: Box<dyn Encoder>,
    revision: u64,
}

/// There can be a hundred thousand cold ones, so what those lack is boxed.
pub(crate) struct Draft {
    pub place: Arc<Place>,
    pub positions: PositionList,
    pub event_count: u64,
    pub input_bytes: u64,
    body_bytes: u64,
    opened_at: Duration,
    pub written_at: Duration,
    warm: Option<Box<Warm>>,
    /// A cold draft is encoded again once it has this much input, to see whether it is full.
    pub thaw_at_bytes: u64,
    /// Made when the first block is written.
    pub file: Option<Box<Temporary>>,
    /// Whether the encoder has written a block.
    pub has_blocks: bool,
    /// Set for a file that vanished and must come back under its name.
    pub path: Option<Box<str>>,
    /// Why the draft went cold and has to wait for a retry.
    pub failure: Option<Box<Error>>,
    /// Whether its encoder has failed, so that each event must be tried alone first.
    pub suspect: bool,
    /// Whether it may need all the memory that a replay has.
    pub is_replayed_alone: bool,
}

impl Draft {
    /// A cold draft.
    pub(crate) fn new(place: Arc<Place>, roll: &Roll, now: Duration) -> Self {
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
            suspect: false,
            is_replayed_alone: false,
        }
    }

    pub(crate) fn is_warm(&self) -> bool {
        self.warm.is_some()
    }

    pub(crate) fn is_block_full(&self) -> bool {
        self.warm.as_ref().is_some_and(|warm| warm.encoder.is_block_full())
    }

    pub(crate) fn encoder_bytes(&self) -> usize {
        self.warm.as_ref().map_or(0, |warm| warm.encoder.memory_bytes())
    }

    /// What the draft takes even when cold. The nodes of the map that holds it are half full.
    pub(crate) fn bookkeeping_bytes(&self) -> usize {
        2 * size_of::<Self>() + self.place.memory_bytes() + self.positions.memory_bytes()
    }

    /// Starts encoding from nothing.
    pub(crate) fn warm_up(
        &mut self,
        format: &dyn Format,
        Schema { fields, time_unit, revision }: &Schema,
    ) {
        (self.event_count, self.input_bytes, self.body_bytes, self.has_blocks) = (0, 0, 0, false);
        match contain(|| format.encoder_in(fields, *time_unit)) {
            Ok(encoder) => self.warm = Some(Warm { encoder, revision: *revision }.into()),
            Err(error) => self.fail_in_encoder(error),
        }
    }

    /// Drops the encoded rows and abandons the file.
    pub(crate) fn freeze(&mut self, roll: &Roll) {
        if let Some(warm) = &self.warm {
            let input_per_byte = self.input_bytes as f64 / warm.encoder.file_bytes().max(1) as f64;
            self.thaw_at_bytes =
                roll.size_bytes.map_or(u64::MAX, |size| (size as f64 * input_per_byte) as u64);
        }
        (self.warm, self.file) = (None, None);
    }

    /// Freezes the draft if its table's schema has changed.
    pub(crate) fn follow_schema(&mut self, revision: u64, roll: &Roll) {
        if self.warm.as_ref().is_some_and(|warm| warm.revision != revision) {
            self.freeze(roll);
            // Waiting for twice the input keeps the work linear, however often the schema changes.
            self.thaw_at_bytes = self.thaw_at_bytes.min(2 * self.input_bytes);
        }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        (self.warm, self.file, self.failure, self.thaw_at_bytes) =
            (None, None, Some(error.into()), u64::MAX);
    }

    fn fail_in_encoder(&mut self, cause: BoxError) {
        let store_error = self.file.as_ref().and_then(|file| file.check().err());
        self.suspect |= store_error.is_none();
        self.fail(store_error.unwrap_or_else(|| Error::Encoder {
            path: self.place.stem.clone(),
            cause: cause.into(),
        }));
    }

    /// How many more rows and bytes the file may take, or why it is full.
    pub(crate) fn room_left(
        &self,
        FileSinkOptions { roll, .. }: &FileSinkOptions,
    ) -> Result<(u64, u64), RollReason> {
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
    pub(crate) fn take_from(
        &mut self,
        parts: &mut VecDeque<Rows<'_>>,
        options: &FileSinkOptions,
        now: Duration,
    ) -> Option<RollReason> {
        self.written_at = now;
        loop {
            let (rows_left, bytes_left) = match self.room_left(options) {
                Err(reason) => return Some(reason),
                Ok(_) if parts.is_empty() => return None,
                Ok(left) => left,
            };
            // Rows seldom grow when encoded, so this much input does not overshoot.
            let taken = split_off(parts, rows_left, bytes_left.max(1));
            self.positions
                .extend(taken.iter().flat_map(Rows::selected_events).map(|event| event.position()));
            self.encode(&taken);
        }
    }

    /// Counts rows whose positions the draft holds, and encodes them unless it is cold.
    pub(crate) fn encode(&mut self, parts: &[Rows<'_>]) {
        for event in parts.iter().flat_map(Rows::selected_events) {
            self.event_count += 1;
            self.input_bytes += event.len_bytes() as u64 + 1;
            self.body_bytes += event.body().len() as u64;
        }
        if let Some(Err(error)) =
            self.warm.as_mut().map(|warm| contain(|| warm.encoder.append(parts)))
        {
            self.fail_in_encoder(error);
        }
    }

    /// Writes the current block, if the draft has a file.
    pub(crate) fn flush_block(&mut self) {
        self.has_blocks = true;
        if let (Some(warm), Some(file)) = (&mut self.warm, &mut self.file)
            && let Err(error) = contain(|| warm.encoder.flush_block(file))
        {
            self.fail_in_encoder(error);
        }
    }

    /// Ends the file and gives it up. `None` if that failed.
    pub(crate) fn finish(&mut self) -> Option<Temporary> {
        let (warm, file) = (self.warm.take()?, self.file.as_mut()?);
        if let Err(error) = contain(|| warm.encoder.finish(file)) {
            self.fail_in_encoder(error);
        }
        self.file.take().map(|file| *file)
    }

    /// When a timer ends the draft, and which.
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
        let has_room = |bytes: &u64| {
            let had_room = rows_left > 0 && bytes_left > 0;
            (rows_left, bytes_left) =
                (rows_left.saturating_sub(1), bytes_left.saturating_sub(*bytes));
            had_room
        };
        let count = part
            .selected_events()
            .map(|event| event.len_bytes() as u64 + 1)
            .take_while(has_room)
            .count();
        let (selected, rest) = part.selected.split_at(count);
        taken.extend((count > 0).then_some(Rows { selected, ..part }));
        if !rest.is_empty() {
            parts.push_front(Rows { selected: rest, ..part });
            break;
        }
    }
    taken
}

/// Whether a file of just these rows can be written.
pub(crate) fn try_alone(
    settings: &Settings,
    Schema { fields, time_unit, .. }: &Schema,
    rows: Rows<'_>,
) -> Result<(), BoxError> {
    let Ok(mut encoder) = contain(|| settings.options.format.encoder_in(fields, *time_unit)) else {
        // No event is to blame for that.
        return Ok(());
    };
    contain(|| {
        encoder.append(&[rows])?;
        encoder.finish(&mut io::sink() as &mut dyn Write)
    })
}
