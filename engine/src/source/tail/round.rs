//! One round of reading, in which each file that has new bytes gets a turn.

use std::collections::HashSet;
use std::fs::File;
use std::io;

use super::tracked::TrackedFile;
use super::{TailSource, multiline};
use crate::source::shared::files::{
    Decompressed, FileContent, FileCursor, FileReader, InputEnd, LoopExit, ReadOutcome, ScanTimer,
};

/// Limits a turn, so that one busy file does not hold up the others.
const READS_PER_TURN: usize = 16;

struct Round<'a> {
    source: &'a TailSource,
    reader: &'a mut FileReader,
    files: &'a mut [TrackedFile],
    /// Timeouts count only up to the start of the last scan, since a later rotation may have put
    /// the rest of a multiline event into a file that is not yet known.
    timer: &'a mut ScanTimer,
    /// How many of the files are held open.
    open_count: usize,
}

/// Returns whether the next round should follow at once.
pub(super) fn read_round(
    source: &TailSource,
    reader: &mut FileReader,
    files: &mut [TrackedFile],
    timer: &mut ScanTimer,
) -> Result<bool, LoopExit> {
    let mut round = Round { source, reader, files, timer, open_count: 0 };
    // A file waits until the files that had its name before it are read to their ends.
    let mut unfinished_paths = HashSet::new();
    for index in round.due_files() {
        if unfinished_paths.contains(&round.files[index].record.path) {
            continue;
        }
        let outcome = round.take_turn(index)?;
        let file = &mut round.files[index];
        match outcome {
            Ok(Some(ReadOutcome::More)) => _ = unfinished_paths.insert(file.record.path.clone()),
            Ok(Some(ReadOutcome::CaughtUp | ReadOutcome::Refused)) => {}
            Ok(Some(ReadOutcome::Rewritten)) => {
                file.detach(round.reader.worker.now());
                round.timer.make_due();
                return Ok(true);
            }
            // In both of these cases, the next scan locates the file again.
            Ok(None) => file.location = None,
            Err(error) => {
                let path = file.location.take().unwrap_or_else(|| file.record.path.clone());
                round.reader.worker.report_failure("read", &path, error);
                file.handle = None;
            }
        }
    }
    Ok(!unfinished_paths.is_empty())
}

impl Round<'_> {
    /// Returns the indexes of the files to read, in order. It also closes idle files.
    fn due_files(&mut self) -> impl Iterator<Item = usize> + use<> {
        let (options, scanned_at) = (&self.source.options, self.timer.started_at);
        let is_multiline = options.read.multiline.is_some();
        for file in self.files.iter_mut() {
            // If a file is truncated before any of it is read, only a scan finds its copy. A
            // multiline event in that copy must be read first, so the file waits for the scan.
            let awaits_scan =
                is_multiline && file.record.cursor.offset == 0 && file.location.is_some();
            if !awaits_scan && let Some(Ok(metadata)) = file.handle.as_deref().map(File::metadata) {
                file.observe(metadata.into(), self.reader.worker.now());
            }
        }
        if is_multiline {
            multiline::wake_predecessors(self.files, options, scanned_at);
        }
        let is_crowded = self.files.len() > options.open_files_max;
        let mut due = Vec::new();
        for (index, file) in self.files.iter_mut().enumerate() {
            let is_idle = file.is_unchanged_for(options.rotated_timeout, scanned_at);
            if file.is_due(options, scanned_at) {
                due.push((file.rank(), index));
            } else if is_idle && file.location.is_some() && (file.is_rotated || is_crowded) {
                file.handle = None;
            }
            self.open_count += usize::from(file.handle.is_some());
        }
        due.sort_unstable();
        due.into_iter().map(|(_, index)| index)
    }

    /// The outcome is `None` if the file has moved since the last scan.
    fn take_turn(&mut self, index: usize) -> Result<io::Result<Option<ReadOutcome>>, LoopExit> {
        let tracked = &mut self.files[index];
        let file = match tracked.open() {
            Ok(Some(file)) => file,
            other => return Ok(other.map(|_| None)),
        };
        let decompressed = Decompressed::new(&file, &self.reader.worker.context.stop);
        // A compressed file gets one long turn, since each turn decompresses it from its start.
        let (content, reads): (&dyn FileContent, _) = match tracked.record.compressed {
            Some(_) => (&decompressed, usize::MAX),
            None => (&*file, READS_PER_TURN),
        };
        let may_hold = self.open_count < self.source.options.open_files_max;
        if may_hold && tracked.record.compressed.is_none() && tracked.handle.is_none() {
            tracked.handle = Some(file.clone());
            self.open_count += 1;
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
        text: &dyn FileContent,
    ) -> io::Result<ReadOutcome> {
        let Self { source, reader, files, timer, .. } = self;
        let is_multiline = source.options.read.multiline.is_some();
        let successor = if is_multiline { multiline::successor_of(files, index) } else { None };
        let (tracked, stat) = (&mut files[index], file.metadata()?.into());
        let was_empty = tracked.size() == 0;
        tracked.observe(stat, reader.worker.now());
        let (size, end) = (tracked.size(), tracked.end(&source.options, timer.started_at));
        if is_multiline && was_empty && size > 0 {
            // These lines may continue the last event of a rotated file, which must be read first.
            timer.make_due();
            return Ok(ReadOutcome::CaughtUp);
        }
        if tracked.record.cursor.offset == 0 && tracked.record.compressed.is_none() {
            tracked.record.cursor = FileCursor::at(file, hole_bytes(file)?)?;
            if tracked.record.cursor.offset > 0 {
                reader.warn_of_hole(&tracked.record.path);
            }
        }
        let headers = source.patterns.headers(tracked.group);
        let first_end = if successor.is_some() { InputEnd::Open } else { end };
        let mut outcome = reader.read(text, &mut tracked.record, headers, size, first_end)?;
        if let Some(successor) = successor
            && let Ok([tracked, successor]) = files.get_disjoint_mut([index, successor])
            && outcome == ReadOutcome::CaughtUp
            && tracked.has_unread()
        {
            if reader.carry_over(text, size, &mut tracked.record, &mut successor.record)? {
                successor.exhausted = None;
            } else {
                outcome = reader.read(text, &mut tracked.record, headers, size, end)?;
            }
        }
        files[index].verified = Some(stat);
        files[index].exhausted = (outcome != ReadOutcome::More).then_some((stat, end));
        Ok(outcome)
    }
}

/// Counts the NULs at a file's start. A writer without `O_APPEND` leaves them after a truncation, and
/// there can be too many to read. The count is rounded down to even, since UTF-16 may start with a NUL.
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
