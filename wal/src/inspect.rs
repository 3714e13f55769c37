//! Looks at a log that nobody has open, with the same eyes as a start and its readers.

use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use crate::disk::Lock;
use crate::error::Context;
use crate::frame::Binding;
use crate::index::Index;
use crate::recovery::Survey;
use crate::segment::{self, Name};
use crate::{
    Channel, Disk, Error, Event, OnDamage, Options, Position, Result, Routing, Status, checkpoint,
};

/// A read-only view of a closed or crashed log, as the next start will find it.
pub struct Inspection {
    dir: PathBuf,
    options: Options,
    survey: Survey,
    _lock: Option<Lock>,
}

/// Synced events that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Their positions.
    pub positions: Range<Position>,
    /// The segment in which they should be, or the log's folder if segments are missing.
    pub path: PathBuf,
    /// What the segment holds in their place.
    pub bytes: Range<usize>,
    /// Whether a consumer will meet the damage. If not, the events were delivered before it
    /// happened, or it is reported already.
    pub is_pending: bool,
}

impl Inspection {
    /// Whether `dir` holds any file of a log.
    pub fn is_log(disk: &dyn Disk, dir: &Path) -> bool {
        let is_ours = |name: &String| {
            checkpoint::FILE_NAMES.contains(&name.as_str()) || Name::parse(name).is_some()
        };
        disk.list(dir).is_ok_and(|names| names.iter().any(is_ours))
    }

    /// The latest routing of the log in `dir`, if it has one. The log may be open elsewhere.
    pub fn latest_routing(disk: &dyn Disk, dir: &Path) -> Result<Option<Routing>> {
        Ok(checkpoint::read(disk, dir)?.and_then(|(state, _)| state.routings.last().cloned()))
    }

    /// Surveys the log in `dir`, and keeps others from opening it meanwhile. Fails as opening it
    /// would, and changes no file.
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
        Ok(Self { survey: Survey::take(&dir, &options)?, dir, options, _lock: lock })
    }

    /// What the log holds, and for whom.
    pub fn status(&self) -> Status {
        let kept_bytes = self.survey.segments.iter().map(|(_, bytes)| bytes).sum();
        let Survey { state, segments, .. } = &self.survey;
        let in_use = |(name, bytes): &(Name, u64)| match name.number == state.tip.segment_number {
            true => (name.first_position, state.tip.offset as u64),
            false => (name.first_position, *bytes),
        };
        Status::new(
            state,
            state.tip.position,
            kept_bytes,
            &Vec::from_iter(segments.iter().map(in_use)),
        )
    }

    /// Whether any source has recorded its progress.
    pub fn has_progress(&self) -> bool {
        !self.survey.state.progress.0.is_empty()
    }

    /// Whether the log records a routing.
    pub fn has_routing(&self) -> bool {
        !self.survey.state.routings.is_empty()
    }

    /// Whether both checkpoints are lost, so that every event will be delivered again.
    pub fn lacks_checkpoint(&self) -> bool {
        self.survey.stored.is_none() && !self.survey.segments.is_empty()
    }

    /// The file and the offset at which a start will cut off an unfinished write.
    pub fn torn_write(&self) -> Option<(&Path, u64)> {
        self.survey.tear()
    }

    /// Verifies the log from position `from` on. Calls `visit` with each intact event until it
    /// breaks off, and returns the damage met on the way.
    pub fn scan(
        &self,
        from: Position,
        mut visit: impl FnMut(Event<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<Damage>> {
        let (state, segments) = (&self.survey.state, &self.survey.segments);
        let identity = state.identity.to_le_bytes();
        let missing = (self.survey.missing_at_start().into_iter())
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
            // Read, not mapped: a failing disk must give an error here, and no signal.
            let mut bytes = self.options.disk.read(&path).or_io("read", &path)?;
            bytes.truncate(*len as usize);
            segment::decode_header(&bytes, &path)?;
            let (mut index, binding) =
                (Index::new(name.first_position), Binding::new(state.identity, name.number));
            let (mut position, mut previous) = (from.max(name.first_position), None);
            while position < end {
                position = match index.locate(&bytes, binding, end, position, previous) {
                    Ok(frame) => {
                        if frame
                            .events(&bytes, &identity, position..frame.end_position())
                            .try_for_each(&mut visit)
                            .is_break()
                        {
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
        let state = &self.survey.state;
        let mut cursors = state.cursors.values();
        let is_awaited = cursors.len() == 0
            || cursors.any(|cursor| {
                let above_mark = positions.start.max(cursor.low_mark)..positions.end;
                !above_mark.is_empty() && cursor.settled().gaps(above_mark).next().is_some()
            });
        let is_new = state.lost.gaps(positions.clone()).next().is_some();
        Damage { is_pending: is_new && is_awaited, positions, path: path.into(), bytes }
    }
}

impl Channel {
    /// Recovers the log in `dir`, and gives up now on all damage that its consumers would meet,
    /// whatever `options.on_damage` says. The bytes are kept aside. Returns what was given up.
    pub fn repair(dir: impl AsRef<Path>, options: Options) -> Result<Vec<Damage>> {
        let options = Options { on_damage: OnDamage::Skip, ..options };
        let mut found =
            Inspection::new(&dir, options.clone())?.scan(0, |_| ControlFlow::Continue(()))?;
        found.retain(|damage| damage.is_pending);
        let channel = Channel::open(&dir, options)?;
        // Opening gives up on missing segments by itself.
        for Damage { positions, path, bytes, .. } in
            found.iter().filter(|damage| damage.path != dir.as_ref())
        {
            let segment = channel.disk().read(path).or_io("read", path)?;
            channel.shared().write_off(
                positions.clone(),
                path,
                segment.get(bytes.clone()).unwrap_or_default(),
            )?;
        }
        channel.close().map(|()| found)
    }
}
