//! Appends groups of frames and rotates segments.
//!
//! - A segment is synced, and a checkpoint taken, before the next one is made. So only the newest
//!   can be torn, and a start has only that one to read.
//! - A full disk shows when a segment is allocated, where it can be turned into backpressure.

use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;

use crate::Result;
use crate::disk::{File, Lock};
use crate::error::Context;
use crate::log::KeptSegment;
use crate::segment::{self, Segment, SegmentName};
use crate::shared::Shared;
use crate::state::Tip;
use crate::transaction::PendingFrame;

/// Frames below this size are copied into one write. Groups below it also write zeros ahead.
const SMALL_BYTES: usize = 64 << 10;
/// An fsync of blocks that were never written also syncs metadata, which takes two to three times
/// as long. Small groups avoid that by writing this many zeros ahead now and then.
const ZERO_AHEAD_BYTES: usize = 512 << 10;
const OVERDRAFT_BYTES_MAX: u64 = 1 << 30;

struct ActiveSegment {
    segment: Arc<Segment>,
    file: Box<dyn File>,
    file_bytes: usize,
    /// Blocks below this offset have been written at some time.
    initialized_bytes: usize,
}

pub(crate) struct Writer {
    active: Option<ActiveSegment>,
    scratch: Vec<u8>,
    _lock: Arc<Lock>,
}

impl Writer {
    pub(crate) fn new(lock: Arc<Lock>) -> Self {
        Self { active: None, scratch: Vec::new(), _lock: lock }
    }

    /// Makes the first of `frames` durable, with as many more as fit into its segment, and
    /// returns how many that is.
    pub(crate) fn append(&mut self, shared: &Shared, frames: &mut [PendingFrame]) -> Result<usize> {
        shared.log.lock().check_usable()?;
        if self.fitting(shared, frames) == 0 {
            self.rotate(shared, &frames[0]).map_err(|error| {
                if !error.is_out_of_space() {
                    return error;
                }
                // A quota or a lack of inodes does not show in the free space.
                shared.request_release(0);
                shared.full()
            })?;
        }
        let count = self.fitting(shared, frames);
        let frames = &mut frames[..count];
        let tip = shared.record_failure(self.write_and_sync(shared, frames))?;

        let mut log = shared.log.lock();
        log.tip = tip;
        log.statistics.is_full = false;
        let now = Instant::now();
        for frame in frames.iter() {
            log.statistics.count(
                frame.header.event_count.into(),
                frame.len_bytes(),
                now - frame.queued_at,
            );
            log.new_progress.add_pairs(frame.progress());
        }
        log.segments.back_mut().expect("the active segment is kept").readable_bytes = tip.offset;
        drop(log);
        shared.consumer_wake_up.notify(usize::MAX);
        Ok(count)
    }

    fn fitting(&self, shared: &Shared, frames: &[PendingFrame]) -> usize {
        let Some(active) = &self.active else { return 0 };
        let mut end = shared.log.lock().tip.offset.max(segment::HEADER_BYTES);
        let fits = |frame: &&PendingFrame| {
            end += frame.len_bytes();
            end <= active.file_bytes
        };
        frames.iter().take_while(fits).count()
    }

    fn write_and_sync(&mut self, shared: &Shared, frames: &mut [PendingFrame]) -> Result<Tip> {
        let active = self.active.as_mut().expect("frames fit only into an active segment");
        let (file, path) = (&active.file, &active.segment.path);
        let synced = shared.log.lock().tip;
        let (mut written, mut position) = (synced.offset, synced.position);
        let mut write = |bytes: &[u8]| {
            written += bytes.len();
            if bytes.is_empty() {
                return Ok(());
            }
            file.write_at((written - bytes.len()) as u64, bytes).or_failed("write", path)
        };

        let scratch = &mut self.scratch;
        scratch.clear();
        if synced.offset == 0 {
            scratch.extend(segment::encode_header(shared.identity));
        }
        let mut offset = synced.offset + scratch.len();
        for frame in frames {
            frame.header.first_position = position;
            frame.header.synced_offset = synced.offset as u32;
            position += u64::from(frame.header.event_count);
            let bytes = frame.place(active.segment.binding, offset);
            offset += bytes.len();
            if bytes.len() < SMALL_BYTES {
                scratch.extend_from_slice(bytes);
            } else {
                write(scratch)?;
                scratch.clear();
                write(bytes)?;
            }
        }
        if offset > active.initialized_bytes && offset - synced.offset < SMALL_BYTES {
            active.initialized_bytes = (offset + ZERO_AHEAD_BYTES).min(active.file_bytes);
            scratch.resize(scratch.len() + active.initialized_bytes - offset, 0);
        }
        write(scratch)?;
        file.sync().or_failed("sync", path)?;
        // Writes to a file that has lost its name succeed, but no restart would find them.
        if file.has_vanished() {
            return Err(shared.note_vanished(path));
        }
        Ok(Tip { offset, position, ..synced })
    }

    fn rotate(&mut self, shared: &Shared, frame: &PendingFrame) -> Result<()> {
        if let Some(active) = self.active.as_ref().filter(|active| active.file.has_vanished()) {
            return Err(shared.note_vanished(&active.segment.path));
        }
        shared.check_files()?;
        // Large transactions between small ones would otherwise fill the log with empty space.
        let used_bytes = shared.log.lock().tip.offset;
        if self.active.as_ref().is_some_and(|active| used_bytes < active.file_bytes / 2) {
            self.trim(shared)?;
        }
        self.seal(shared);
        shared.store_pending()?;
        self.active = Some(shared.record_failure(next_segment(shared, frame))?);
        Ok(())
    }

    /// Truncates the active segment to its used size. Do so before it is sealed and can become a
    /// spare.
    fn trim(&mut self, shared: &Shared) -> Result<()> {
        let Some(active) = &mut self.active else { return Ok(()) };
        let mut log = shared.log.lock();
        active.file_bytes = log.tip.offset;
        let file_bytes = active.file_bytes as u64;
        log.segments.back_mut().expect("the active segment is kept").file_bytes = file_bytes;
        drop(log);
        active.file.truncate(file_bytes).or_io("trim", &active.segment.path)
    }

    /// Ends the active segment, so that the next checkpoint can release it.
    fn seal(&mut self, shared: &Shared) {
        if self.active.take().is_some() {
            let tip = &mut shared.log.lock().tip;
            *tip = Tip { segment_number: tip.segment_number + 1, offset: 0, ..*tip };
        }
    }

    /// Ends the active segment, checkpoints, and frees unused disk space.
    pub(crate) fn close(&mut self, shared: &Shared) -> Result<()> {
        shared.log.lock().check()?;
        self.trim(shared)?;
        self.seal(shared);
        shared.store_snapshots()?;
        shared.discard_spares();
        Ok(())
    }
}

fn next_segment(shared: &Shared, frame: &PendingFrame) -> Result<ActiveSegment> {
    let (disk, options) = (&shared.options.disk, &shared.options);
    let file_bytes = options.file_bytes_for(frame.len_bytes());
    if file_bytes > options.segment_bytes {
        shared.discard_spares();
    }
    claim_room(shared, file_bytes, frame.may_overdraw())?;

    let (tip, spare) = {
        let mut log = shared.log.lock();
        (log.tip, if file_bytes == options.segment_bytes { log.spares.pop() } else { None })
    };
    let name = SegmentName { number: tip.segment_number, first_position: tip.position };
    let segment = Segment::new(&shared.dir, shared.identity, name);
    let path = &segment.path;
    // An earlier attempt may have failed halfway.
    let made = disk.remove_if_present(path).and_then(|()| match &spare {
        Some(spare) => disk.rename(spare, path).and_then(|()| disk.open(path)),
        None => disk.create(path).and_then(|file| file.allocate(file_bytes).map(|()| file)),
    });
    let file = made.or_io("allocate", path).inspect_err(|_| {
        for path in spare.iter().chain([path]) {
            shared.discard(path.clone());
        }
    })?;
    // Without this, power loss could drop a segment that holds acknowledged events.
    match disk.sync_dir(&shared.dir) {
        // The folder could not be opened, so no fsync has failed and a retry is safe.
        Err(error) if is_out_of_descriptors(&error) => {
            shared.discard(path.clone());
            return Err(error).or_io("sync", &shared.dir);
        }
        synced => synced.or_failed("sync", &shared.dir)?,
    }

    shared.log.lock().segments.push_back(KeptSegment {
        segment: segment.clone(),
        file_bytes,
        readable_bytes: 0,
        is_cold: false,
    });
    let file_bytes = file_bytes as usize;
    Ok(ActiveSegment {
        segment,
        file,
        file_bytes,
        initialized_bytes: if spare.is_some() { file_bytes } else { 0 },
    })
}

fn is_out_of_descriptors(error: &std::io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Checks that the log may grow by `bytes`. Once it is three quarters full, asks consumers to
/// acknowledge its oldest quarter.
fn claim_room(shared: &Shared, bytes: u64, may_overdraw: bool) -> Result<()> {
    let (options, free_bytes) = (&shared.options, shared.free_bytes()?);
    let (kept, spares) = {
        let log = shared.log.lock();
        (log.kept_bytes(), log.spares.len() as u64)
    };
    let available = free_bytes.saturating_add(kept + spares * options.segment_bytes);
    let left_free = options.free_bytes_min.min(available / 2);
    let limit = options.bytes_max.min(available - left_free);
    let needed = kept + bytes;
    if needed > limit - limit / 4 {
        shared.request_release(needed.saturating_sub(limit));
    }
    let overdraft_limit =
        options.bytes_max.saturating_add(OVERDRAFT_BYTES_MAX).min(available - left_free / 2);
    let allowed = if may_overdraw { overdraft_limit } else { limit };
    if needed > allowed {
        // The log may not fill its spares now, and sinks may need that space for their output.
        shared.discard_spares();
        return Err(shared.full());
    }
    Ok(())
}
