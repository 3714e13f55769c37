//! One followed file: its stored record, and what is known of it only while the source runs.
//!
//! Times are those of [`FileWorker::now`](crate::source::shared::files::FileWorker::now).

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::TailOptions;
use super::listing::ListedFile;
use crate::source::shared::files::{FileReader, FileStat, InputEnd, LoopExit, ProgressRecord};

#[derive(Default)]
pub(super) struct TrackedFile {
    pub record: ProgressRecord,
    /// Whether a scan has changed the record. A read saves its own changes.
    pub is_unsaved: bool,
    /// `None` if the path no longer matches any pattern. The file is then remembered but not read.
    pub group: Option<usize>,
    /// Where the last scan found the file.
    pub location: Option<PathBuf>,
    /// Whether the file has left the path under which it matched.
    pub is_rotated: bool,
    /// How many scans in a row have not found the file.
    pub misses: u32,
    /// When a scan last found the file.
    pub found_at: Option<Duration>,
    /// Whether the last scan saw an unfinished compressed file that may be a copy of this file.
    pub awaits_copy: bool,
    /// The file, while it is held open.
    pub handle: Option<Arc<File>>,
    pub stat: Option<FileStat>,
    /// When `stat` or `is_rotated` last changed.
    changed_at: Duration,
    /// The file's stat when it was last known to contain what has been read.
    pub verified: Option<FileStat>,
    /// The file's stat and end when a read last found no further event.
    pub exhausted: Option<(FileStat, InputEnd)>,
}

impl TrackedFile {
    pub(super) fn new(record: ProgressRecord, group: Option<usize>, now: Duration) -> Self {
        Self { record, group, changed_at: now, ..Self::default() }
    }

    /// Starts to track a file that has no record yet. It fills in the number and size of `record`.
    pub(super) fn discover(
        found: &ListedFile,
        record: ProgressRecord,
        group: Option<usize>,
        reader: &mut FileReader,
    ) -> Self {
        let (number, now) = (reader.new_number(), reader.worker.now());
        let record = ProgressRecord { number, size: found.stat.size, ..record };
        let mut file = Self::new(record, group, now);
        file.is_rotated = found.path != file.record.path;
        file.attach(found, now);
        file
    }

    pub(super) fn observe(&mut self, stat: FileStat, now: Duration) {
        if self.stat.replace(stat) != Some(stat) {
            self.changed_at = now;
        }
    }

    pub(super) fn set_rotated(&mut self, is_rotated: bool, now: Duration) {
        if self.is_rotated != is_rotated {
            self.is_rotated = is_rotated;
            self.changed_at = now;
        }
    }

    /// Ties the record to a file, in which reading continues.
    pub(super) fn attach(&mut self, found: &ListedFile, now: Duration) {
        self.record.id = Some(found.stat.id);
        self.record.compressed = None;
        self.is_unsaved = true;
        self.location = Some(found.path.clone());
        self.handle = None;
        self.misses = 0;
        self.found_at = Some(now);
        self.observe(found.stat, now);
    }

    /// Unties the record from a file that no longer contains what was read.
    pub(super) fn detach(&mut self, now: Duration) {
        self.record.id = None;
        self.is_unsaved = true;
        self.location = None;
        self.handle = None;
        self.stat = None;
        self.is_rotated = true;
        self.changed_at = now;
    }

    /// Returns `None` if the file is neither held open nor where the last scan found it.
    pub(super) fn open(&self) -> io::Result<Option<Arc<File>>> {
        match (&self.handle, self.record.id, &self.location) {
            (None, Some(id), Some(path)) => Ok(id.open(path)?.map(Arc::new)),
            _ => Ok(self.handle.clone()),
        }
    }

    pub(super) fn is_reachable(&self) -> bool {
        self.handle.is_some() || self.location.is_some()
    }

    /// The file's location, without the extension that a compressor added.
    pub(super) fn plain_location(&self) -> Option<PathBuf> {
        let location = self.location.clone()?;
        Some(if self.record.compressed.is_some() { location.with_extension("") } else { location })
    }

    /// The size of the file's uncompressed text, as last seen.
    pub(super) fn size(&self) -> u64 {
        match self.stat {
            Some(stat) if self.record.compressed.is_none() => stat.size,
            _ => self.record.size,
        }
    }

    pub(super) fn has_unread(&self) -> bool {
        self.size() != self.record.cursor.offset || !self.record.carry.bytes.is_empty()
    }

    pub(super) fn is_at_start(&self) -> bool {
        self.record.cursor.offset == 0 && self.record.carry.bytes.is_empty() && self.is_reachable()
    }

    /// The order in which files are read. Rotated files come first, by when they were first seen,
    /// since a compressor may not keep the modification time.
    pub(super) fn rank(&self) -> (u64, Option<u64>) {
        let generation = if self.is_rotated { self.record.since_nanos } else { u64::MAX };
        (generation, self.stat.map(|stat| stat.modified_nanos))
    }

    pub(super) fn is_unchanged_for(&self, time: Duration, now: Duration) -> bool {
        now.saturating_sub(self.changed_at) >= time
    }

    /// Whether the file's last line and last multiline event may still grow.
    pub(super) fn end(&self, options: &TailOptions, now: Duration) -> InputEnd {
        let has_passed = |timeout| self.is_unchanged_for(timeout, now);
        let is_multiline = options.read.multiline.is_some();
        let may_be_joined = is_multiline && !has_passed(options.read.multiline_timeout);
        if self.is_rotated && has_passed(options.rotated_timeout)
            || options.unfinished_line_timeout.is_some_and(has_passed)
            || self.record.compressed.is_some() && !may_be_joined
        {
            InputEnd::Final
        } else if is_multiline && !may_be_joined {
            InputEnd::Quiet
        } else {
            InputEnd::Open
        }
    }

    /// Whether a read could yield an event.
    pub(super) fn is_due(&self, options: &TailOptions, now: Duration) -> bool {
        let is_finished = self.record.compressed.is_some() && !self.has_unread();
        let is_readable = self.is_reachable() && self.group.is_some() && !is_finished;
        let Some(stat) = self.stat.filter(|_| is_readable) else { return false };
        self.exhausted.is_none_or(|(before, end)| {
            before != stat || self.has_unread() && end != self.end(options, now)
        })
    }

    /// Whether the file has disappeared, and nothing more can be read from it.
    pub(super) fn is_gone(&self, options: &TailOptions, now: Duration) -> bool {
        // One scan can miss a file that is being renamed.
        let is_missing = self.misses >= 2 && !self.awaits_copy;
        is_missing
            && self.is_unchanged_for(options.rotated_timeout, now)
            && !self.is_due(options, now)
    }
}

/// Saves the records that a scan has changed. Older records go first, so the record of a truncated
/// file gives up its file ID before a new record claims that ID.
pub(super) fn save_changed(
    files: &mut [TrackedFile],
    reader: &mut FileReader,
) -> Result<(), LoopExit> {
    for file in files.iter_mut().filter(|file| file.is_unsaved) {
        file.is_unsaved = false;
        reader.save(&file.record);
        reader.commit_if_full()?;
    }
    Ok(())
}
