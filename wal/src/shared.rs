//! What all handles of a channel share: its files, its space, and whether it still works.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use event_listener::Event;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::checkpoint::Checkpoints;
use crate::commit::CommitQueue;
use crate::disk::Lock;
use crate::error::Context;
use crate::log::{KeptSegment, Log};
use crate::segment::{self, SegmentName, SegmentView};
use crate::state::LogState;
use crate::writer::Writer;
use crate::{Error, Options, Position, Positions, Result};

/// Released segments kept for reuse. While consumers keep up, two let the log write only into
/// blocks that were written before, which syncs faster.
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
    /// `None` once the channel is closed, as `checkpoints` is.
    pub writer: Mutex<Option<Writer>>,
    /// Held while damage is handled, so that two consumers never keep the same bytes aside at once.
    pub damage: Mutex<()>,
    pub checkpoints: Mutex<Option<Checkpoints>>,
    /// By consumer, the skipped positions that are in the state and not yet in any checkpoint.
    pub skipped: Mutex<BTreeMap<String, Positions>>,
    /// The state of the last checkpoint, plus `skipped`.
    pub state: Mutex<LogState>,
    pub log: Mutex<Log>,
    pub queue: Mutex<CommitQueue>,
    /// Wakes the writer once the queue holds as many frames as it waits for.
    pub group_complete: Condvar,
    /// The open consumers, each with the first position of the segment that it last took from.
    pub consumers_in_use: Mutex<BTreeMap<String, Position>>,
    pub consumer_wake_up: Event,
    /// Wakes commits that found the log full.
    pub room: Event,
    pub polling_for_room: AtomicBool,
}

impl Shared {
    pub(crate) fn state(&self) -> MutexGuard<'_, LogState> {
        self.state.lock()
    }

    /// If `result` is a failed write or fsync, makes every later call fail too.
    pub(crate) fn record_failure<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(failure @ Error::Failed { .. }) = &result {
            self.set_fatal_error(failure.clone());
        }
        result
    }

    pub(crate) fn set_fatal_error(&self, fatal_error: Error) {
        self.log.lock().fatal_error.get_or_insert(fatal_error);
        self.consumer_wake_up.notify(usize::MAX);
        self.room.notify(usize::MAX);
    }

    /// Makes all later commits and takes fail, and returns their error.
    pub(crate) fn note_vanished(&self, path: &Path) -> Error {
        let path = self.log.lock().vanished.get_or_insert_with(|| path.into()).clone();
        self.consumer_wake_up.notify(usize::MAX);
        self.room.notify(usize::MAX);
        Error::Vanished { path }
    }

    /// Fails if a checkpoint or a kept segment is gone. A folder that cannot be listed passes.
    pub(crate) fn check_files(&self) -> Result<()> {
        // While this is held, no segment is released.
        let checkpoints = self.checkpoints.lock();
        if let Some(path) = checkpoints.as_ref().ok_or(Error::Closed)?.vanished() {
            return Err(self.note_vanished(&path));
        }
        let kept = Vec::from_iter(self.log.lock().segments.iter().map(|kept| kept.segment.name));
        let Ok(file_names) = self.options.disk.list(&self.dir) else { return Ok(()) };
        let present: HashSet<_> =
            file_names.iter().filter_map(|name| SegmentName::parse(name)).collect();
        match kept.iter().find(|name| !present.contains(name)) {
            Some(name) => Err(self.note_vanished(&name.path(&self.dir))),
            None => Ok(()),
        }
    }

    pub(crate) fn release_before(&self, floor: SegmentName) {
        let released: Vec<KeptSegment> = {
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
        for KeptSegment { segment, file_bytes, is_cold, .. } in released {
            // Reuse would change the bytes under a reader's mapping. Removal does not.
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

    /// Drops segments that every consumer has taken from the page cache. They are seldom reread,
    /// and a sink that holds minutes of events would otherwise evict gigabytes of other data.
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
        let mut paths = Vec::new();
        for kept in cold.take_while(|kept| !kept.is_cold) {
            kept.is_cold = true;
            paths.push(kept.segment.path.clone());
        }
        drop(log);
        for path in paths {
            self.options.disk.drop_from_cache(&path);
        }
    }

    pub(crate) fn discard_spares(&self) {
        let spares = std::mem::take(&mut self.log.lock().spares);
        for path in spares {
            self.discard(path);
        }
    }

    /// Removes a released segment. That needs no sync and may fail, since the next start removes
    /// any file below the floor.
    pub(crate) fn discard(&self, path: PathBuf) {
        if let Err(error) = self.options.disk.remove_if_present(&path) {
            tracing::warn!("cannot remove the released segment {}: {error}", path.display());
        }
    }

    /// Asks consumers to acknowledge the oldest quarter of the log, or `bytes_min` if that is more.
    pub(crate) fn request_release(&self, bytes_min: u64) {
        let mut log = self.log.lock();
        let bytes = (log.kept_bytes() / 4).max(bytes_min);
        if log.request_release(bytes) {
            drop(log);
            self.consumer_wake_up.notify(usize::MAX);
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
    pub(crate) fn view(&self, position: Position) -> Result<Arc<SegmentView>> {
        let found = self
            .log
            .lock()
            .find(position)
            .map(|(kept, end)| (kept.segment.clone(), kept.readable_bytes, end));
        let (segment, readable_bytes, end_position) = found
            .ok_or_else(|| Error::Invalid(format!("position {position} is not in the log")))?;
        let mapping = match self.options.disk.map(&segment.path, readable_bytes) {
            // A missing file that the log no longer keeps was just released, and has not vanished.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && self.log.lock().find(position).is_some() =>
            {
                return Err(self.note_vanished(&segment.path));
            }
            mapping => mapping.or_io("map", &segment.path)?,
        };
        let view = SegmentView { mapping, segment, end_position };
        segment::decode_header(view.bytes(), &view.segment.path)?;
        Ok(Arc::new(view))
    }
}
