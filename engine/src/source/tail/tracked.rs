//! One followed file: its record, and what is known of it only while the source runs.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::TailOptions;
use super::listing::Found;
use crate::source::files::{End, Record, Stat};

pub(super) struct Tracked {
    pub record: Record,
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
    pub held: Option<Arc<File>>,
    pub stat: Option<Stat>,
    /// When `stat` or `is_rotated` last changed.
    pub changed_at: Instant,
    /// How it stood when it was last known to hold what was read.
    pub verified: Option<Stat>,
    /// How it stood when it last had no further event.
    pub exhausted: Option<(Stat, End)>,
}

impl Tracked {
    pub(super) fn new(record: Record, group: Option<usize>) -> Self {
        Self {
            record,
            is_unsaved: false,
            group,
            location: None,
            is_rotated: false,
            misses: 0,
            held: None,
            stat: None,
            changed_at: Instant::now(),
            verified: None,
            exhausted: None,
        }
    }

    pub(super) fn observe(&mut self, stat: Stat) {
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
    pub(super) fn attach(&mut self, found: &Found) {
        (self.record.id, self.is_unsaved) = (Some(found.stat.id), true);
        (self.location, self.held, self.misses) = (Some(found.path.clone()), None, 0);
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

    pub(super) fn end(&self, options: &TailOptions, now: Instant) -> End {
        let still = now.saturating_duration_since(self.changed_at);
        let rotated = self.is_rotated.then_some(options.rotated_timeout);
        if rotated.into_iter().chain(options.unfinished_line_timeout).any(|time| still >= time) {
            End::Final
        } else if options.read.multiline.is_some() && still >= options.read.multiline_timeout {
            End::Quiet
        } else {
            End::Open
        }
    }

    /// Whether a read could bring anything.
    pub(super) fn is_due(&self, options: &TailOptions, now: Instant) -> bool {
        let is_in_reach = self.held.is_some() || self.location.is_some();
        let Some(stat) = self.stat.filter(|_| is_in_reach && self.group.is_some()) else {
            return false;
        };
        self.exhausted.is_none_or(|(before, end)| {
            before != stat || stat.size != self.record.place.offset && end != self.end(options, now)
        })
    }
}
