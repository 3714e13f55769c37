//! Inspects a log that nobody has open, with the code that recovery and consumers use.

use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use crate::disk::Lock;
use crate::error::Context;
use crate::frame::Binding;
use crate::index::Index;
use crate::recovery::RecoveryPlan;
use crate::segment::{self, SegmentName};
use crate::{
    Channel, Disk, Error, Event, OnDamage, Options, Position, Result, Routing, Status, checkpoint,
};

/// A read-only view of a closed or crashed log, as the next start will find it.
pub struct Inspection {
    dir: PathBuf,
    options: Options,
    plan: RecoveryPlan,
    _lock: Option<Lock>,
}

/// Synced events that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The positions of the damaged events.
    pub positions: Range<Position>,
    /// The segment that should hold the events, or the log's folder if segments are missing.
    pub path: PathBuf,
    /// The range of the segment's bytes that should hold the events.
    pub bytes: Range<usize>,
    /// Whether a consumer will meet the damage. If not, the events were delivered before they were
    /// damaged, or the loss is reported already.
    pub is_pending: bool,
}

impl Inspection {
    /// Whether `dir` holds any file of a log.
    pub fn is_log(disk: &dyn Disk, dir: &Path) -> bool {
        let is_ours = |name: &String| {
            checkpoint::FILE_NAMES.contains(&name.as_str()) || SegmentName::parse(name).is_some()
        };
        disk.list(dir).is_ok_and(|names| names.iter().any(is_ours))
    }

    /// The latest routing of the log in `dir`, if it has one. The log may be open elsewhere.
    pub fn latest_routing(disk: &dyn Disk, dir: &Path) -> Result<Option<Routing>> {
        Ok(checkpoint::read(disk, dir)?.and_then(|(state, _)| state.routings.last().cloned()))
    }

    /// Reads the log in `dir`, and keeps others from opening it until the inspection is dropped.
    /// Fails as opening the log would, and changes no file.
    pub fn new(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (dir, disk) = (dir.as_ref().to_owned(), &*options.disk);
        if !Self::is_log(disk, &dir) {
            return Err(Error::Invalid(format!(
                "{} holds no log; name a channel's folder",
                dir.display()
            )));
        }
        // A copy may have no lock file, and may lie where we cannot write.
        let lock_path = dir.join("lock");
        let lock = match disk.len(&lock_path).and_then(|_| disk.lock(&lock_path)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(Error::Locked { dir });
            }
            lock => lock.ok(),
        };
        Ok(Self { plan: RecoveryPlan::read(&dir, &options)?, dir, options, _lock: lock })
    }

    /// A snapshot of what the log holds, and of each consumer's backlog.
    pub fn status(&self) -> Status {
        let kept_bytes = self.plan.segments.iter().map(|(_, bytes)| bytes).sum();
        let RecoveryPlan { state, segments, .. } = &self.plan;
        let in_use = |(name, bytes): &(SegmentName, u64)| {
            let is_at_tip = name.number == state.tip.segment_number;
            (name.first_position, if is_at_tip { state.tip.offset as u64 } else { *bytes })
        };
        let segments = Vec::from_iter(segments.iter().map(in_use));
        Status::new(state, state.tip.position, kept_bytes, &segments)
    }

    /// Whether any source has recorded its progress.
    pub fn has_progress(&self) -> bool {
        !self.plan.state.progress.0.is_empty()
    }

    /// Whether the log records a routing.
    pub fn has_routing(&self) -> bool {
        !self.plan.state.routings.is_empty()
    }

    /// Whether both checkpoints are lost, so that every event will be delivered again.
    pub fn lacks_checkpoint(&self) -> bool {
        self.plan.stored.is_none() && !self.plan.segments.is_empty()
    }

    /// The file and the offset at which a start will cut off an unfinished write.
    pub fn torn_write(&self) -> Option<(&Path, u64)> {
        self.plan.torn_write()
    }

    /// Verifies the log from position `from` on. Calls `visit` with each intact event until it
    /// breaks off, and returns the damage met on the way.
    pub fn scan(
        &self,
        from: Position,
        mut visit: impl FnMut(Event<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<Damage>> {
        let (state, segments) = (&self.plan.state, &self.plan.segments);
        let identity = state.identity.to_le_bytes();
        let missing = (self.plan.missing_at_start().into_iter())
            .filter(|missing| from.max(missing.start) < missing.end);
        let mut found =
            Vec::from_iter(missing.map(|missing| self.damage(missing, &self.dir, 0..0)));
        let ends = segments
            .iter()
            .skip(1)
            .map(|(next, _)| next.first_position)
            .chain([state.tip.position]);
        for ((name, len), end) in segments.iter().zip(ends).filter(|(_, end)| from < *end) {
            let path = name.path(&self.dir);
            // Read, not mapped: on a failing disk a mapping would raise SIGBUS instead of an error.
            let mut bytes = self.options.disk.read(&path).or_io("read", &path)?;
            bytes.truncate(*len as usize);
            segment::decode_header(&bytes, &path)?;
            let (mut index, binding) =
                (Index::new(name.first_position), Binding::new(state.identity, name.number));
            let (mut position, mut previous) = (from.max(name.first_position), None);
            while position < end {
                position = match index.locate(&bytes, binding, end, position, previous) {
                    Ok(frame) => {
                        let positions = position..frame.end_position();
                        let mut events = frame.events(&bytes, &identity, positions);
                        if events.try_for_each(&mut visit).is_break() {
                            return Ok(found);
                        }
                        previous.insert(frame).end_position()
                    }
                    Err(span) => {
                        found.push(self.damage(span.positions.clone(), &path, span.bytes));
                        span.positions.end
                    }
                };
            }
        }
        Ok(found)
    }

    fn damage(&self, positions: Range<Position>, path: &Path, bytes: Range<usize>) -> Damage {
        let state = &self.plan.state;
        let mut cursors = state.cursors.values();
        let is_awaited = cursors.len() == 0
            || cursors.any(|cursor| {
                let above_mark = positions.start.max(cursor.low_mark)..positions.end;
                !above_mark.is_empty() && cursor.handled().gaps(above_mark).next().is_some()
            });
        let is_new = state.lost.gaps(positions.clone()).next().is_some();
        Damage { is_pending: is_new && is_awaited, positions, path: path.into(), bytes }
    }
}

impl Channel {
    /// Recovers the log in `dir`, and marks as lost every damaged event that a consumer would meet,
    /// whatever `options.on_damage` says. The bytes are kept aside. Returns that damage.
    pub fn repair(dir: impl AsRef<Path>, options: Options) -> Result<Vec<Damage>> {
        let options = Options { on_damage: OnDamage::Skip, ..options };
        let mut found =
            Inspection::new(&dir, options.clone())?.scan(0, |_| ControlFlow::Continue(()))?;
        found.retain(|damage| damage.is_pending);
        let channel = Channel::open(&dir, options)?;
        // Opening has already marked the events of missing segments as lost.
        for damage in found.iter().filter(|damage| damage.path != dir.as_ref()) {
            let segment = channel.disk().read(&damage.path).or_io("read", &damage.path)?;
            let bytes = segment.get(damage.bytes.clone()).unwrap_or_default();
            channel.shared().mark_lost(damage.positions.clone(), &damage.path, bytes)?;
        }
        channel.close().map(|()| found)
    }
}
