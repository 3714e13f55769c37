//! The dead letters that wait for their file, and how they get from the log into it.

use std::io::{BufWriter, Write};
use std::time::Duration;

use logweir_wal::{Channel, Consumer, Event, Position, Positions};

use super::reasons::Reasons;
use super::room::{self, DiskUsage, NoRoom};
use super::{PREFIX, SUFFIX, folder, letter};
use crate::common::backoff::Backoff;
use crate::event::template::absolute_text;
use crate::publish::{FileContent, Publisher};
use crate::{BoxError, Due, FileNames, Result};

/// A file ends with the letter that takes it past this size.
const FILE_BYTES: u64 = 8 << 20;
/// How long a letter waits for others, so that a steady trickle does not make a file for each.
const DELAY: Duration = Duration::from_secs(5);
/// About what a letter adds to its event and its reason.
const FRAMING_BYTES: usize = 100;
/// Other sinks write to the disk too, so its free space is measured again after this much.
const STEP_BYTES: u64 = 256 << 10;
const BATCH_EVENTS_MAX: usize = 4096;
/// While letters cannot be written, their reasons may take this much memory.
const REASONS_BYTES_MAX: usize = 8 << 20;
const REASON_NOT_KEPT: &str = "its reason was not kept, since too many dead letters were waiting to be written; a replay finds it again";

/// Holds positions and reasons. The events themselves stay in the log until their file is written.
#[derive(Default)]
pub(super) struct PendingLetters {
    reasons: Reasons,
    /// About how large the letters are, before any escaping.
    bytes: u64,
    due_at: Option<Duration>,
    usage: DiskUsage,
    /// Whether the latest attempt to write a file failed, for any cause.
    is_held_up: bool,
    no_room: Option<NoRoom>,
    /// When to look for room again.
    backoff: Backoff,
}

impl PendingLetters {
    pub(super) fn add(&mut self, event: &Event<'_>, mut reason: &str, now: Duration) {
        // The alternative is to take no more events, which would stop the good ones too.
        if self.is_held_up && self.reasons.memory_bytes() >= REASONS_BYTES_MAX {
            reason = REASON_NOT_KEPT;
        }
        self.due_at.get_or_insert(now + DELAY);
        self.bytes += (event.len_bytes() + reason.len() + FRAMING_BYTES) as u64;
        self.reasons.insert(event.position(), reason);
    }

    pub(super) fn first(&self) -> Option<Position> {
        self.reasons.positions().first()
    }

    /// The error of the latest attempt, if it found no room on the disk.
    pub(super) fn no_room(&self) -> Option<BoxError> {
        self.no_room.clone().map(Into::into)
    }

    /// How long until the next file should be written. `None` if there is nothing to write.
    pub(super) fn due_in(&self, due: Due, now: Duration) -> Option<Duration> {
        let (first, due_at) = (self.first()?, self.due_at?);
        if self.no_room.is_some() {
            Some(self.backoff.left(now))
        } else if self.bytes >= FILE_BYTES || due.covers(first) {
            Some(Duration::ZERO)
        } else {
            Some(due_at.saturating_sub(now))
        }
    }

    /// Writes the next file if there is room, and records its intent. The outer error is the log's,
    /// and the inner one the file's.
    pub(super) fn intend_file(
        &mut self,
        publisher: &mut Publisher,
        log: &mut Consumer,
    ) -> Result<Result<()>> {
        let channel = log.channel().clone();
        let folder = folder(channel.dir(), log.name());
        self.is_held_up = true;
        self.no_room = None;

        let Some(first) = log.read(self.reasons.positions(), 0, 1)? else {
            // All of the events were lost to damage in the log.
            *self = Self::default();
            return Ok(Ok(()));
        };
        let mut space = match self.usage.free_bytes_min(&channel) {
            Ok(free_bytes_min) => FileSpace { channel: &channel, free_bytes_min, step_left: 0 },
            Err(error) => return Ok(Err(error)),
        };
        // Before the file is made, so that an attempt without room writes nothing at all.
        if !space.fits(first.iter().map(|event| self.letter_bytes(&event)).sum()) {
            self.wait_for_room(NoRoom { folder }, &channel);
            return Ok(Ok(()));
        }

        let stem = absolute_text(&folder.join(PREFIX))?;
        let first = self.first().unwrap_or(0);
        let path = publisher.new_path(FileNames::Unique, &stem, SUFFIX, first, log);
        let mut file = match publisher.create(vec![path], log)?.remove(0) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        let (positions, bytes) = self.write_letters(&mut file, &mut space, log)?;
        let Some((first, last)) = positions.first().zip(positions.last()) else {
            self.wait_for_room(NoRoom { folder }, &channel);
            return Ok(Ok(()));
        };
        let file = match publisher.stage(file) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        let content = FileContent::DeadLetters { first_reason: self.reasons.get(first).into() };
        publisher.intend(vec![(file, positions, content)], log)?;

        self.usage.add_file(bytes);
        self.reasons.remove_below(last + 1);
        self.is_held_up = false;
        self.backoff = Backoff::default();
        if self.first().is_none() {
            self.bytes = 0;
            self.due_at = None;
        }
        Ok(Ok(()))
    }

    fn wait_for_room(&mut self, no_room: NoRoom, channel: &Channel) {
        // A replay or a discard may have removed files by the next attempt.
        self.usage = DiskUsage::default();
        self.no_room = Some(no_room);
        self.backoff.fail(channel.clock().elapsed());
    }

    fn letter_bytes(&self, event: &Event<'_>) -> u64 {
        letter::line_bytes(event, self.reasons.get(event.position()))
    }

    /// Streams the first letters from the log, until the file is full or the room is used up.
    /// Returns their positions and their size. `file` must remember a write that fails.
    fn write_letters(
        &self,
        file: impl Write,
        space: &mut FileSpace<'_>,
        log: &mut Consumer,
    ) -> Result<(Positions, u64)> {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        let (mut written, mut file_bytes, mut from) = (Positions::new(), 0, 0);
        'file: while let Some(batch) = log.read(self.reasons.positions(), from, BATCH_EVENTS_MAX)? {
            for event in batch.iter() {
                let bytes = self.letter_bytes(&event);
                // Flush before the free space is measured again, so that it counts these letters.
                let is_failing = bytes > space.step_left && out.flush().is_err();
                if is_failing || !space.take(bytes) {
                    break 'file;
                }
                written.insert(event.position());
                file_bytes += bytes;
                let reason = self.reasons.get(event.position());
                if letter::write_event(&event, reason, &mut out).is_err()
                    || file_bytes >= FILE_BYTES
                {
                    break 'file;
                }
            }
            from = batch.end_position();
        }
        // Staging reports a failed write.
        let _ = out.flush();
        Ok((written, file_bytes))
    }
}

/// The disk space that one file may take.
struct FileSpace<'a> {
    channel: &'a Channel,
    free_bytes_min: u64,
    /// How much can be written before the disk is asked again.
    step_left: u64,
}

impl FileSpace<'_> {
    fn fits(&mut self, bytes: u64) -> bool {
        if bytes > self.step_left {
            let free = room::free_bytes(self.channel).unwrap_or(0);
            self.step_left = free.saturating_sub(self.free_bytes_min).min(STEP_BYTES.max(bytes));
        }
        bytes <= self.step_left
    }

    fn take(&mut self, bytes: u64) -> bool {
        let fits = self.fits(bytes);
        if fits {
            self.step_left -= bytes;
        }
        fits
    }
}
