//! One file's turn to be read, and the passing of its last multiline event to the file after it.

use std::collections::HashSet;
use std::fs::File;
use std::io;

use super::follower::Follower;
use super::tracked::TrackedFile;
use crate::source::shared::files::{
    Decompressed, FileContent, FileCursor, InputEnd, LoopExit, ProgressRecord, ReadOutcome,
};

/// So that one busy file does not hold up the others.
const READS_PER_TURN: usize = 16;

impl Follower {
    /// The step is `None` if the file has moved. `held` counts the files that are held open.
    pub(super) fn take_turn(
        &mut self,
        index: usize,
        held: &mut usize,
    ) -> Result<io::Result<Option<ReadOutcome>>, LoopExit> {
        let tracked = &mut self.files[index];
        let file = match tracked.open() {
            Ok(Some(file)) => file,
            other => return Ok(other.map(|_| None)),
        };
        let decompressed = Decompressed::new(&file, &self.reader.worker.context.stop);
        // A compressed file has one long turn, since each would decompress it from its start.
        let (content, reads): (&dyn FileContent, _) = match tracked.record.compressed {
            Some(_) => (&decompressed, usize::MAX),
            None => (&*file, READS_PER_TURN),
        };
        if tracked.record.compressed.is_none() && tracked.held.is_none() && *held < self.held_max {
            (tracked.held, *held) = (Some(file.clone()), *held + 1);
        }
        for _ in 0..reads {
            let outcome = self.read(index, &file, content);
            self.reader.commit_if_full()?;
            if !matches!(outcome, Ok(ReadOutcome::More)) {
                return Ok(outcome.map(Some));
            }
        }
        Ok(Ok(Some(ReadOutcome::More)))
    }

    fn read(
        &mut self,
        index: usize,
        file: &File,
        content: &dyn FileContent,
    ) -> io::Result<ReadOutcome> {
        let successor = self.heir_of(index);
        let (tracked, stat) = (&mut self.files[index], file.metadata()?.into());
        let was_empty = tracked.size() == 0;
        tracked.observe(stat);
        let (size, end) = (tracked.size(), tracked.end(&self.options, self.scanned_at));
        if was_empty && size > 0 && self.options.read.multiline.is_some() {
            // The next round gives the file before it a turn first.
            self.timer.hurry();
            return Ok(ReadOutcome::CaughtUp);
        }
        if tracked.record.cursor.offset == 0 && tracked.record.compressed.is_none() {
            tracked.record.cursor = FileCursor::at(file, hole_bytes(file)?)?;
            if tracked.record.cursor.offset > 0 {
                self.reader.warn_of_hole(&tracked.record.path);
            }
        }
        let headers = tracked.group.map_or(&[][..], |group| &self.patterns.headers[group]);
        let first_end = if successor.is_some() { InputEnd::Open } else { end };
        let mut outcome =
            self.reader.read(content, &mut tracked.record, headers, (size, first_end))?;
        if let Some(Ok([tracked, successor])) =
            successor.map(|it| self.files.get_disjoint_mut([index, it]))
            && outcome == ReadOutcome::CaughtUp
            && tracked.has_unread()
        {
            if self.reader.hand_over(content, size, &mut tracked.record, &mut successor.record)? {
                successor.exhausted = None;
            } else {
                outcome = self.reader.read(content, &mut tracked.record, headers, (size, end))?;
            }
        }
        let tracked = &mut self.files[index];
        tracked.verified = Some(stat);
        tracked.exhausted = (outcome != ReadOutcome::More).then_some((stat, end));
        Ok(outcome)
    }

    /// The file that took a rotated one's name, if its first lines may join that one's last event.
    fn heir_of(&self, index: usize) -> Option<usize> {
        let file = Some(&self.files[index]).filter(|file| file.is_rotated)?;
        self.options.read.multiline.as_ref()?;
        let rank = |index: &usize| (self.files[*index].rank(), *index);
        let is_later = |other: &usize| {
            let later = &self.files[*other];
            later.record.path == file.record.path
                && later.size() > 0
                && later.has_unread()
                && rank(other) > rank(&index)
        };
        let next = (0..self.files.len()).filter(is_later).min_by_key(rank);
        next.filter(|next| self.files[*next].is_at_start())
    }

    /// A file of which nothing is read yet cannot be known in a copy. What it carries goes to the
    /// first of the rotated files that have turned up, which are those from `known` on.
    pub(super) fn pass_carries_back(&mut self, known: usize) {
        let (known, new) = self.files.split_at_mut(known);
        let waits = |file: &&mut TrackedFile| {
            let ProgressRecord { cursor, carry, .. } = &file.record;
            cursor.offset == 0
                && !carry.bytes.is_empty()
                && !(file.is_rotated && file.is_reachable())
        };
        for file in known.iter_mut().filter(waits) {
            let is_copy = |copy: &&mut TrackedFile| {
                copy.record.path == file.record.path && copy.is_rotated && copy.is_at_start()
            };
            if let Some(first) = new.iter_mut().filter(is_copy).min_by_key(|copy| copy.rank()) {
                first.record.carry = std::mem::take(&mut file.record.carry);
                self.reader.save(&file.record);
                self.reader.save(&first.record);
            }
        }
    }

    /// Makes the rotated files due whose last event may go on in a file that is about to be begun.
    pub(super) fn wake_for_heirs(&mut self) {
        let is_heir = |file: &&TrackedFile| {
            file.is_at_start() && file.size() > 0 && file.is_due(&self.options, self.scanned_at)
        };
        let paths: HashSet<_> =
            self.files.iter().filter(is_heir).map(|file| file.record.path.clone()).collect();
        for file in self.files.iter_mut().filter(|file| file.is_rotated && file.has_unread()) {
            file.exhausted.take_if(|_| paths.contains(&file.record.path));
        }
    }
}

/// The zeros at a file's start. A writer that does not append leaves them after a truncation, and
/// they can be too many to read. The count is even, since UTF-16 may start with a zero.
fn hole_bytes(file: &File) -> io::Result<u64> {
    let (mut offset, mut wanted) = (0, 1);
    loop {
        let bytes = file.bytes_at(offset, wanted)?;
        let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
        offset += zeros as u64;
        if zeros < wanted {
            return Ok(offset & !1);
        }
        offset = rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)).unwrap_or(offset);
        wanted = 64 << 10;
    }
}
