//! One followed file: its record, and what is known of it only while the source runs.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::TailOptions;
use super::listing::ListedFile;
use crate::source::shared::files::{FileStat, InputEnd, ProgressRecord};

pub(super) struct TrackedFile {
    pub record: ProgressRecord,
    /// Whether the record has changed other than by a read.
    pub is_unsaved: bool,
    /// `None` if its path no longer matches, so that it is remembered but not read.
    pub group: Option<usize>,
    /// Where the last scan found it.
    pub location: Option<PathBuf>,
    /// Whether it has left the path under which it matched.
    pub is_rotated: bool,
    /// How many scans in a row have not found it.
    pub misses: u32,
    /// When a scan last found it.
    pub found_at: Option<Instant>,
    /// Whether the last scan saw a compressed file in the making, which may be its copy.
    pub awaits_copy: bool,
    pub held: Option<Arc<File>>,
    pub stat: Option<FileStat>,
    /// When `stat` or `is_rotated` last changed.
    pub changed_at: Instant,
    /// How it stood when it was last known to hold what was read.
    pub verified: Option<FileStat>,
    /// How it stood when it last had no further event.
    pub exhausted: Option<(FileStat, InputEnd)>,
}

impl TrackedFile {
    pub(super) fn new(record: ProgressRecord, group: Option<usize>) -> Self {
        Self {
            record,
            is_unsaved: false,
            group,
            location: None,
            is_rotated: false,
            misses: 0,
            found_at: None,
            awaits_copy: false,
            held: None,
            stat: None,
            changed_at: Instant::now(),
            verified: None,
            exhausted: None,
        }
    }

    pub(super) fn observe(&mut self, stat: FileStat) {
        if self.stat.replace(stat) != Some(stat) {
            self.changed_at = Instant::now();
        }
    }

    pub(super) fn set_rotated(&mut self, is_rotated: bool) {
        if std::mem::replace(&mut self.is_rotated, is_rotated) != is_rotated {
            self.changed_at = Instant::now();
        }
    }

    /// Goes on in another file.
    pub(super) fn attach(&mut self, found: &ListedFile) {
        (self.record.id, self.is_unsaved) = (Some(found.stat.id), true);
        (self.location, self.held, self.misses) = (Some(found.path.clone()), None, 0);
        (self.record.compressed, self.found_at) = (None, Some(Instant::now()));
        self.observe(found.stat);
    }

    /// Lets go of a file that no longer holds what was read.
    pub(super) fn detach(&mut self) {
        (self.record.id, self.is_unsaved) = (None, true);
        (self.location, self.held, self.stat) = (None, None, None);
        (self.is_rotated, self.changed_at) = (true, Instant::now());
    }

    /// `None` if it is not where it was.
    pub(super) fn open(&self) -> io::Result<Option<Arc<File>>> {
        match (&self.held, self.record.id.zip(self.location.as_ref())) {
            (None, Some((id, path))) => Ok(id.open(path)?.map(Arc::new)),
            (held, _) => Ok(held.clone()),
        }
    }

    pub(super) fn is_reachable(&self) -> bool {
        self.held.is_some() || self.location.is_some()
    }

    /// Its location, as that was before any compression.
    pub(super) fn plain_location(&self) -> Option<PathBuf> {
        let location = self.location.clone()?;
        Some(if self.record.compressed.is_some() { location.with_extension("") } else { location })
    }

    /// The size of its text, as last seen.
    pub(super) fn size(&self) -> u64 {
        self.stat
            .filter(|_| self.record.compressed.is_none())
            .map_or(self.record.size, |it| it.size)
    }

    pub(super) fn has_unread(&self) -> bool {
        self.size() != self.record.cursor.offset || !self.record.carry.bytes.is_empty()
    }

    pub(super) fn is_at_start(&self) -> bool {
        self.record.cursor.offset == 0 && self.record.carry.bytes.is_empty() && self.is_reachable()
    }

    /// Files are read in this order. A compressor may not keep a file's time, so rotated ones go by
    /// when they were first seen.
    pub(super) fn rank(&self) -> (u64, Option<u64>) {
        let generation = if self.is_rotated { self.record.since_nanos } else { u64::MAX };
        (generation, self.stat.map(|stat| stat.modified_nanos))
    }

    pub(super) fn end(&self, options: &TailOptions, now: Instant) -> InputEnd {
        let still = now.saturating_duration_since(self.changed_at);
        let may_be_joined =
            options.read.multiline.is_some() && still < options.read.multiline_timeout;
        let rotated = self.is_rotated.then_some(options.rotated_timeout);
        if rotated.into_iter().chain(options.unfinished_line_timeout).any(|time| still >= time)
            || self.record.compressed.is_some() && !may_be_joined
        {
            InputEnd::Final
        } else if options.read.multiline.is_some() && !may_be_joined {
            InputEnd::Quiet
        } else {
            InputEnd::Open
        }
    }

    /// Whether a read could bring anything.
    pub(super) fn is_due(&self, options: &TailOptions, now: Instant) -> bool {
        let is_finished = self.record.compressed.is_some() && !self.has_unread();
        let is_readable = self.is_reachable() && self.group.is_some() && !is_finished;
        let Some(stat) = self.stat.filter(|_| is_readable) else { return false };
        self.exhausted.is_none_or(|(before, end)| {
            before != stat || self.has_unread() && end != self.end(options, now)
        })
    }
}
