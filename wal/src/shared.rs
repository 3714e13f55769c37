//! What all handles of a channel share: its files, its space, and whether it still works.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use event_listener::Event;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::checkpoint::Checkpoints;
use crate::commit::Queue;
use crate::disk::Lock;
use crate::error::Context;
use crate::log::{Kept, Log};
use crate::segment::{self, Name, View};
use crate::state::State;
use crate::writer::Writer;
use crate::{Error, Options, Position, Positions, Result};

/// Enough to keep a prompt consumer's log in written blocks, and little enough to go unnoticed.
const SPARES_MAX: usize = 2;

/// This many segments behind the slowest consumer stay in the page cache.
const CACHED_SEGMENTS: usize = 4;

/// Lock order: `writer`, `damage`, `checkpoints`, `skipped`, `state`, then any one of the others.
/// Only the first three are held during I/O, so readers never wait for a sync.
pub(crate) struct Shared {
    pub dir: PathBuf,
    pub options: Options,
    pub identity: u128,
    /// Drawn at random each time that the log is opened.
    pub opening_salt: u64,
    /// The directory's lock, which the writer and every batch hold.
    pub lock: Weak<Lock>,
    /// `None` once the channel is closed, and likewise `checkpoints`.
    pub writer: Mutex<Option<Writer>>,
    /// Held while damage is dealt with, so that two consumers never keep the same bytes aside at once.
    pub damage: Mutex<()>,
    pub checkpoints: Mutex<Option<Checkpoints>>,
    /// By consumer, the acknowledgements that the state has and the checkpoints were not told of.
    pub skipped: Mutex<BTreeMap<String, Positions>>,
    /// As last stored, and with `skipped`.
    pub state: Mutex<State>,
    pub log: Mutex<Log>,
    pub queue: Mutex<Queue>,
    /// Wakes the writer once the queue holds what it waits for.
    pub gathered: Condvar,
    /// Each with the position at which it last moved on to another segment.
    pub consumers_in_use: Mutex<BTreeMap<String, Position>>,
    /// Wakes consumers.
    pub news: Event,
    /// Wakes commits that found the log full.
    pub room: Event,
    pub polling_for_room: AtomicBool,
}

impl Shared {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Makes a failure of the disk final.
    pub(crate) fn latch<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(failure @ Error::Failed { .. }) = &result {
            self.refuse(failure.clone());
        }
        result
    }

    pub(crate) fn refuse(&self, refusal: Error) {
        self.log.lock().refusal.get_or_insert(refusal);
        self.news.notify(usize::MAX);
        self.room.notify(usize::MAX);
    }

    /// Ends all putting and taking, and returns the error that says why.
    pub(crate) fn note_vanished(&self, path: &Path) -> Error {
        let path = self.log.lock().vanished.get_or_insert_with(|| path.into()).clone();
        self.news.notify(usize::MAX);
        self.room.notify(usize::MAX);
        Error::Vanished { path }
    }

    /// Fails if a checkpoint or a kept segment is gone. A folder that cannot be listed proves nothing.
    pub(crate) fn check_files(&self) -> Result<()> {
        // While this is held, no segment is released.
        let checkpoints = self.checkpoints.lock();
        if let Some(path) = checkpoints.as_ref().ok_or(Error::Closed)?.vanished() {
            return Err(self.note_vanished(&path));
        }
        let kept = Vec::from_iter(self.log.lock().segments.iter().map(|kept| kept.segment.name));
        let Ok(file_names) = self.options.disk.list(&self.dir) else { return Ok(()) };
        let present: HashSet<_> = file_names.iter().filter_map(|name| Name::parse(name)).collect();
        match kept.iter().find(|name| !present.contains(name)) {
            Some(name) => Err(self.note_vanished(&name.path(&self.dir))),
            None => Ok(()),
        }
    }

    pub(crate) fn release_before(&self, floor: Name) {
        let released: Vec<Kept> = {
            let mut log = self.log.lock();
            let count =
                log.segments.partition_point(|kept| kept.segment.name.number < floor.number);
            log.statistics.is_full &= count == 0;
            log.segments.drain(..count).collect()
        };
        if released.is_empty() {
            return;
        }
        let disk_is_tight =
            self.free_bytes().is_ok_and(|free| free < 4 * self.options.segment_bytes);
        for Kept { segment, file_bytes, is_cold, .. } in released {
            // Reuse would change the bytes under a reader. Removal does not.
            let reusable =
                Arc::strong_count(&segment) == 1 && file_bytes == self.options.segment_bytes;
            let mut log = self.log.lock();
            // A write into part of a page that is not cached would have to read it first.
            if reusable && !is_cold && !disk_is_tight && log.spares.len() < SPARES_MAX {
                log.spares.push(segment.path.clone());
            } else {
                drop(log);
                self.discard(segment.path.clone());
            }
        }
        self.room.notify(usize::MAX);
    }

    /// Drops what every consumer has taken from the page cache. It is seldom read again, and a
    /// sink that holds minutes of events would otherwise push gigabytes of other data out.
    pub(crate) fn note_taken(&self, consumer: &str, below: Position) {
        let slowest = {
            let mut consumers = self.consumers_in_use.lock();
            if let Some(taken) = consumers.get_mut(consumer) {
                *taken = below;
            }
            consumers.values().min().copied().unwrap_or(0)
        };
        let mut log = self.log.lock();
        let behind =
            log.segments.partition_point(|kept| kept.segment.name.first_position < slowest);
        let cold = log.segments.range_mut(..behind.saturating_sub(CACHED_SEGMENTS)).rev();
        let newly_cold = cold.map_while(|kept| {
            (!std::mem::replace(&mut kept.is_cold, true)).then(|| kept.segment.path.clone())
        });
        let paths: Vec<_> = newly_cold.collect();
        drop(log);
        paths.iter().for_each(|path| self.options.disk.drop_from_cache(path));
    }

    pub(crate) fn discard_spares(&self) {
        let spares = std::mem::take(&mut self.log.lock().spares);
        spares.into_iter().for_each(|path| self.discard(path));
    }

    /// Needs no sync and may fail: the file is below the floor, so the next start removes it.
    pub(crate) fn discard(&self, path: PathBuf) {
        if let Err(error) = self.options.disk.remove_if_present(&path) {
            tracing::warn!("cannot remove the released segment {}: {error}", path.display());
        }
    }

    /// Asks consumers for the oldest quarter of the log, or for `bytes_min` if that is more.
    pub(crate) fn want_back(&self, bytes_min: u64) {
        let mut log = self.log.lock();
        let bytes = (log.kept_bytes() / 4).max(bytes_min);
        if log.want_back(bytes) {
            drop(log);
            self.news.notify(usize::MAX);
        }
    }

    pub(crate) fn full(&self) -> Error {
        self.log.lock().statistics.is_full = true;
        Error::Full { dir: self.dir.clone() }
    }

    pub(crate) fn free_bytes(&self) -> Result<u64> {
        self.options.disk.free_bytes(&self.dir).or_io("measure the free space in", &self.dir)
    }

    /// Maps the segment that holds `position`.
    pub(crate) fn view(&self, position: Position) -> Result<Arc<View>> {
        let found = self
            .log
            .lock()
            .find(position)
            .map(|(kept, end)| (kept.segment.clone(), kept.readable_bytes, end));
        let (segment, readable_bytes, end_position) = found
            .ok_or_else(|| Error::Invalid(format!("position {position} is not in the log")))?;
        let mapping = match self.options.disk.map(&segment.path, readable_bytes) {
            // Unless it is still kept, we have just released it ourselves.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && self.log.lock().find(position).is_some() =>
            {
                return Err(self.note_vanished(&segment.path));
            }
            mapping => mapping.or_io("map", &segment.path)?,
        };
        let view = View { mapping, segment, end_position };
        segment::decode_header(view.bytes(), &view.segment.path)?;
        Ok(Arc::new(view))
    }
}
