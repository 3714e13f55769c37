//! Opens a log: reads the files without changing any, decides where it ends, makes that durable.
//!
//! | The newest segment has                               | So it is            | And we           |
//! |------------------------------------------------------|---------------------|------------------|
//! | a bad frame below an offset that a later frame or the checkpoint calls synced | damaged | keep what follows; the reader reports the loss |
//! | any other bad frame                                  | torn, or at its end | cut it there     |
//! | no frame                                             | new                 | leave it empty   |
//!
//! A recovered segment is never appended to, so remnants of a torn write cannot come back. A crash
//! during recovery is harmless: running it again keeps the same events.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::checkpoint::{self, Checkpoints, NewestCopy};
use crate::disk::Access;
use crate::error::Context;
use crate::frame::{Binding, Frame};
use crate::log::{KeptSegment, Log};
use crate::progress::Progress;
use crate::segment::{self, Segment, SegmentName};
use crate::shared::Shared;
use crate::state::{LogState, Tip};
use crate::writer::Writer;
use crate::{Disk, Error, OnDamage, Options, Result};

/// Recording positions as lost takes memory. More than this would have filled terabytes, so such a
/// gap means that a segment's name or a checkpoint is wrong.
const MISSING_POSITIONS_MAX: u64 = 1 << 34;

/// What opening a log finds, and what it will cut or remove.
pub(crate) struct RecoveryPlan {
    pub stored: Option<NewestCopy>,
    /// The state, with its tip and progress brought up to the end of the log.
    pub state: LogState,
    /// The segments to keep, oldest first, with the lengths that they keep.
    pub segments: Vec<(SegmentName, u64)>,
    released: Vec<SegmentName>,
    tail: Option<LogTail>,
}

/// The end of the segment that was being written.
struct LogTail {
    path: PathBuf,
    /// The offset and the bytes of intact frames that are not known to be synced.
    maybe_unsynced: (usize, Vec<u8>),
    keep_bytes: u64,
    /// Whether what is cut holds at least a part of a frame.
    is_torn: bool,
}

impl RecoveryPlan {
    pub(crate) fn read(dir: &Path, options: &Options) -> Result<Self> {
        let disk = &*options.disk;
        let (state, stored) = checkpoint::read(disk, dir)?.unzip();
        let file_names = disk.list(dir).or_io("list", dir)?;
        let mut names: Vec<SegmentName> =
            file_names.iter().filter_map(|name| SegmentName::parse(name)).collect();
        names.sort();
        let mut state = match state {
            Some(state) => state,
            None => first_state(dir, options, &names)?,
        };
        let kept = names.split_off(names.partition_point(|name| name.number < state.floor.number));
        if let Some(pair) = kept.windows(2).find(|pair| {
            pair[0].number == pair[1].number || pair[0].first_position > pair[1].first_position
        }) {
            let [a, b] = [pair[0], pair[1]].map(|name| name.path(dir).display().to_string());
            return Err(Error::Invalid(format!(
                "{a} and {b} cannot be parts of one log; move the stranger away"
            )));
        }
        if let Some(name) =
            kept.iter().find(|name| stored.is_some() && !agrees_with_state(name, &state))
        {
            return Err(Error::Invalid(format!(
                "the name of {} contradicts the checkpoints beside it; nothing was changed, so restore its name or move it away",
                name.path(dir).display()
            )));
        }

        // Opening may remove or cut these files, so make sure that they belong to this log.
        let unseen = kept.iter().filter(|name| name.number >= state.tip.segment_number);
        for path in names.iter().chain(unseen).map(|name| name.path(dir)) {
            if read_identity(disk, &path)?.is_some_and(|identity| identity != state.identity) {
                return Err(Error::Invalid(format!(
                    "{} and the checkpoints beside it belong to different logs; nothing was changed, so move the stranger away",
                    path.display()
                )));
            }
        }

        let (mut segments, mut tail) = (Vec::new(), None);
        for name in &kept {
            let path = name.path(dir);
            let mut len = disk.len(&path).or_io("inspect", &path)?;
            if name.number >= state.tip.segment_number {
                let is_newest = Some(name) == kept.last();
                let scanned = scan_segment(disk, path, *name, is_newest, &mut state)?;
                if is_newest {
                    len = scanned.keep_bytes;
                    tail = Some(scanned);
                }
            }
            segments.push((*name, len));
        }
        if state.tip.offset > 0 {
            // The segment that was being written is missing, and its number stays used.
            state.tip =
                Tip { segment_number: state.tip.segment_number + 1, offset: 0, ..state.tip };
        }
        let (first, end) = (state.floor.first_position, state.tip.position);
        // Each event takes more than a byte, so the segments' size bounds the number of positions.
        if end - first > segments.iter().map(|(_, len)| len).sum::<u64>() + MISSING_POSITIONS_MAX {
            return Err(Error::Invalid(format!(
                "the log in {} claims the positions {first} to {end}, far more than its segments can hold; nothing was changed, so check their names or restore it from a copy",
                dir.display()
            )));
        }
        Ok(Self { stored, state, segments, released: names, tail })
    }

    /// Where an unfinished write will be cut off.
    pub(crate) fn torn_write(&self) -> Option<(&Path, u64)> {
        self.tail.as_ref().filter(|tail| tail.is_torn).map(|tail| (&*tail.path, tail.keep_bytes))
    }

    /// The positions of missing segments before the oldest one: first those that every consumer has
    /// acknowledged, then the rest. Consumers find any later gap when they reach it.
    pub(crate) fn missing_at_start(&self) -> [std::ops::Range<u64>; 2] {
        let oldest =
            self.segments.first().map_or(self.state.tip.position, |(name, _)| name.first_position);
        let low_mark = self.state.low_mark().min(oldest);
        [self.state.floor.first_position..low_mark, low_mark..oldest]
    }
}

/// Whether a segment's first position is on the same side of the floor and the tip as its number.
fn agrees_with_state(name: &SegmentName, LogState { floor, tip, .. }: &LogState) -> bool {
    if name.number <= tip.segment_number {
        (floor.first_position..=tip.position).contains(&name.first_position)
    } else {
        name.first_position >= tip.position
    }
}

/// The state of a new log, or of one that has lost both checkpoints.
fn first_state(dir: &Path, options: &Options, names: &[SegmentName]) -> Result<LogState> {
    let Some(oldest) = names.first() else {
        let identity = options.identity.unwrap_or(u128::from_le_bytes(random_bytes(dir)?));
        return Ok(LogState { identity, ..LogState::default() });
    };
    if options.on_damage == OnDamage::Skip {
        for path in names.iter().map(|name| name.path(dir)) {
            if let Some(identity) = read_identity(&*options.disk, &path)? {
                return Ok(LogState { identity, floor: *oldest, ..LogState::default() });
            }
        }
    }
    Err(Error::CheckpointDamaged { dir: dir.into() })
}

fn random_bytes<const N: usize>(dir: &Path) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = getrandom::fill(&mut bytes);
    filled.map_err(|error| std::io::Error::other(error.to_string())).or_io("name", dir)?;
    Ok(bytes)
}

fn read_identity(disk: &dyn Disk, path: &Path) -> Result<Option<u128>> {
    let header = disk.map(path, segment::HEADER_BYTES).or_io("read", path)?;
    segment::decode_header((*header).as_ref(), path)
}

/// Applies the frames that the checkpoint has not seen, and moves the tip past their segment.
fn scan_segment(
    disk: &dyn Disk,
    path: PathBuf,
    name: SegmentName,
    is_newest: bool,
    state: &mut LogState,
) -> Result<LogTail> {
    let bytes = disk.read(&path).or_io("read", &path)?;
    let binding = Binding::new(state.identity, name.number);
    let first = Frame::find(&bytes, binding, segment::HEADER_BYTES, name.first_position);
    let frames: Vec<Frame> = std::iter::successors(first, |frame| {
        Frame::find(&bytes, binding, frame.end_offset(), frame.end_position())
    })
    .collect();

    let seen_offset = if name.number == state.tip.segment_number { state.tip.offset } else { 0 };
    let stamps = frames.iter().map(|frame| frame.header.synced_offset as usize);
    let synced_offset = if is_newest { stamps.fold(seen_offset, usize::max) } else { bytes.len() };
    let whole = &frames[..count_before_tear(&frames, synced_offset)];

    let mut changes = Progress::default();
    for frame in whole.iter().filter(|frame| frame.offset >= seen_offset) {
        changes.add_pairs(frame.progress(&bytes));
    }
    state.progress.apply(changes);
    let position =
        whole.last().map_or(name.first_position, Frame::end_position).max(state.tip.position);
    state.tip = Tip { segment_number: name.number + 1, offset: 0, position };

    let keep_bytes = whole.last().map_or(0, Frame::end_offset).max(synced_offset).min(bytes.len());
    let maybe_unsynced = bytes.get(synced_offset..keep_bytes).unwrap_or_default().to_vec();
    let is_torn = whole.len() < frames.len()
        || Frame::at(&bytes, keep_bytes.max(segment::HEADER_BYTES))
            .is_some_and(|frame| frame.belongs(&bytes, binding));
    Ok(LogTail {
        path,
        maybe_unsynced: (synced_offset, maybe_unsynced),
        keep_bytes: keep_bytes as u64,
        is_torn,
    })
}

/// Counts the frames before a torn write. An intact frame after it is dropped too, since its
/// source's progress may count the torn events.
fn count_before_tear(frames: &[Frame], synced_offset: usize) -> usize {
    let mut expected = segment::HEADER_BYTES;
    let follows_on = |frame: &&Frame| {
        let gap_start = std::mem::replace(&mut expected, frame.end_offset());
        frame.offset == gap_start || gap_start < synced_offset
    };
    frames.iter().take_while(follows_on).count()
}

impl LogTail {
    fn make_durable(&self, disk: &dyn Disk) -> Result<()> {
        if self.is_torn {
            // Damage to the very last group commit looks the same, so log a warning.
            tracing::warn!(
                "cutting an unfinished write from {} at byte {}, which is normal after a crash",
                self.path.display(),
                self.keep_bytes
            );
        }
        let file = disk.open(&self.path).or_io("open", &self.path)?;
        // After a failed fsync, the page cache holds bytes that no later fsync would write.
        file.write_at(self.maybe_unsynced.0 as u64, &self.maybe_unsynced.1)
            .or_io("write", &self.path)?;
        file.truncate(self.keep_bytes).or_io("trim", &self.path)?;
        file.sync().or_io("sync", &self.path)
    }
}

pub(crate) fn open(dir: &Path, options: Options) -> Result<Shared> {
    let (options, dir) = (options.clamped()?, std::path::absolute(dir).or_io("find", dir)?);
    let disk = options.disk.clone();
    disk.create_dirs(&dir, Access::Owner).or_io("create", &dir)?;
    let lock = match disk.lock(&dir.join("lock")) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(Error::Locked { dir }),
        locked => Arc::new(locked.or_io("lock", &dir)?),
    };
    let plan = RecoveryPlan::read(&dir, &options)?;
    let [_no_loss, missing] = plan.missing_at_start();
    let RecoveryPlan { stored, state, segments, released, tail } = plan;
    if stored.is_none() && !segments.is_empty() {
        tracing::error!(
            "both checkpoints in {} are damaged, so every event that is kept will be delivered again",
            dir.display()
        );
    }

    // A killed process leaves bytes and names that are visible but not durable. Sync them first.
    let checkpoints = Checkpoints::open(&*disk, &dir, stored)?;
    if let Some(tail) = tail {
        tail.make_durable(&*disk)?;
    }
    disk.sync_dir(&dir).or_io("sync", &dir)?;
    for ancestor in dir.ancestors().skip(1) {
        disk.sync_ancestor(ancestor).or_io("sync", ancestor)?;
    }

    let keep = |(name, file_bytes): (SegmentName, u64)| KeptSegment {
        segment: Segment::new(&dir, state.identity, name),
        file_bytes,
        readable_bytes: file_bytes as usize,
        is_cold: false,
    };
    let segments = segments.into_iter().map(keep).collect();
    let shared = Shared {
        identity: state.identity,
        lock: Arc::downgrade(&lock),
        opening_salt: options.opening_salt.unwrap_or(u64::from_le_bytes(random_bytes(&dir)?)),
        log: Log { segments, tip: state.tip, ..Log::default() }.into(),
        state: state.into(),
        skipped: Default::default(),
        damage: Default::default(),
        writer: Some(Writer::new(lock)).into(),
        checkpoints: Some(checkpoints).into(),
        queue: Default::default(),
        group_complete: Default::default(),
        consumers_in_use: Default::default(),
        consumer_wake_up: Default::default(),
        room: Default::default(),
        polling_for_room: Default::default(),
        dir,
        options,
    };
    shared.mark_lost(missing, &shared.dir, &[])?;
    shared.update(|_| Vec::new())?;
    for name in released {
        shared.discard(name.path(&shared.dir));
    }
    Ok(shared)
}
