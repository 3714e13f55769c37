//! Disables one kind of fsync in the code under test, to show that the harness then fails.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logweir::wal::disk::{Access, File, Lock, Mapping};
use logweir::wal::{Disk, Inspection, Options, Status};
use parking_lot::Mutex;

use super::SimDisk;

/// A kind of fsync on which the guarantees depend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum SyncKind {
    /// The sync of a segment's bytes.
    Segment,
    /// The sync of the log's folder, after a segment got its name.
    SegmentDirectory,
    /// The sync of a checkpoint that acknowledges more than the one before it.
    Acknowledgement,
    /// The sync of a checkpoint that holds a new intent.
    Intent,
    /// The sync of a file that a sink wrote.
    OutputFile,
    /// The sync of a folder in which a sink created or renamed a file.
    OutputDirectory,
    /// The syncs of an output folder's ancestors, except those that are also the log's.
    Ancestors,
}

/// A [`Disk`] on which one kind of sync reports success and does nothing.
#[derive(Debug)]
pub struct DroppedSync {
    disk: Arc<dyn Disk>,
    kind: SyncKind,
    log_dir: PathBuf,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Debug)]
struct Seen {
    has_new_segment: bool,
    output_folders: BTreeSet<PathBuf>,
    /// A copy of what was written to the checkpoints, and what that says.
    checkpoints: SimDisk,
    status: Option<Status>,
    /// What the latest checkpoint added to the one before it.
    checkpoint_adds: Vec<SyncKind>,
}

impl DroppedSync {
    /// Wraps `disk`, which has a log in the absolute folder `log_dir`. All else counts as output.
    pub fn new(disk: Arc<dyn Disk>, kind: SyncKind, log_dir: impl Into<PathBuf>) -> Self {
        let seen = Seen {
            has_new_segment: false,
            output_folders: BTreeSet::new(),
            checkpoints: SimDisk::new(0),
            status: None,
            checkpoint_adds: Vec::new(),
        };
        Self { disk, kind, log_dir: log_dir.into(), seen: Arc::new(seen.into()) }
    }

    fn role(&self, path: &Path) -> Role {
        match path.extension() {
            _ if path.parent() != Some(&self.log_dir) => Role::Output,
            Some(extension) if extension == "log" => Role::Segment,
            _ => Role::Checkpoint,
        }
    }

    fn note_name(&self, path: &Path) {
        let mut seen = self.seen.lock();
        match self.role(path) {
            Role::Segment => seen.has_new_segment = true,
            Role::Output => seen.output_folders.extend(path.parent().map(Into::into)),
            Role::Checkpoint => {}
        }
    }

    fn wrap(&self, path: &Path, file: Box<dyn File>) -> Box<dyn File> {
        let (role, seen) = (self.role(path), self.seen.clone());
        Box::new(Wrapped { file, path: path.into(), role, kind: self.kind, seen })
    }
}

impl Disk for DroppedSync {
    fn create_dirs(&self, dir: &Path, access: Access) -> io::Result<()> {
        self.disk.create_dirs(dir, access)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.note_name(path);
        Ok(self.wrap(path, self.disk.create(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.wrap(path, self.disk.open(path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.disk.read(path)
    }

    fn map(&self, path: &Path, len: usize) -> io::Result<Mapping> {
        self.disk.map(path, len)
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        self.disk.len(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.disk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.note_name(to);
        self.disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let kind = {
            let mut seen = self.seen.lock();
            if dir == self.log_dir {
                std::mem::take(&mut seen.has_new_segment).then_some(SyncKind::SegmentDirectory)
            } else if seen.output_folders.contains(dir) {
                Some(SyncKind::OutputDirectory)
            } else {
                (!self.log_dir.starts_with(dir)).then_some(SyncKind::Ancestors)
            }
        };
        if kind == Some(self.kind) { Ok(()) } else { self.disk.sync_dir(dir) }
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        self.disk.free_bytes(dir)
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        self.disk.lock(path)
    }
}

#[derive(PartialEq, Eq)]
enum Role {
    Segment,
    Checkpoint,
    Output,
}

struct Wrapped {
    file: Box<dyn File>,
    path: PathBuf,
    role: Role,
    kind: SyncKind,
    seen: Arc<Mutex<Seen>>,
}

impl File for Wrapped {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.role == Role::Checkpoint {
            self.seen.lock().note_checkpoint(&self.path, offset, bytes)?;
        }
        self.file.write_at(offset, bytes)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.file.allocate(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.truncate(len)
    }

    fn sync(&self) -> io::Result<()> {
        let is_dropped = match self.role {
            Role::Segment => self.kind == SyncKind::Segment,
            Role::Checkpoint => self.seen.lock().checkpoint_adds.contains(&self.kind),
            Role::Output => self.kind == SyncKind::OutputFile,
        };
        if is_dropped { Ok(()) } else { self.file.sync() }
    }
}

impl Seen {
    /// Repeats a write in the copy, and notes what it adds to the log's state.
    fn note_checkpoint(&mut self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (copy, log_dir) = (&self.checkpoints, path.parent().unwrap_or(path));
        copy.create_dirs(log_dir, Access::Owner)?;
        copy.open(path).or_else(|_| copy.create(path))?.write_at(offset, bytes)?;
        let mut options = Options::default();
        options.disk = Arc::new(copy.clone());
        let now = Inspection::new(log_dir, options).map_err(io::Error::other)?.status();

        self.checkpoint_adds.clear();
        let Some(before) = self.status.replace(now.clone()) else { return Ok(()) };
        for (name, earlier) in &before.consumers {
            let Some(consumer) = now.consumers.get(name) else { continue };
            if now.kept.end - consumer.backlog > before.kept.end - earlier.backlog {
                self.checkpoint_adds.push(SyncKind::Acknowledgement);
            }
            if consumer.intents.iter().any(|intent| !earlier.intents.contains(intent)) {
                self.checkpoint_adds.push(SyncKind::Intent);
            }
        }
        Ok(())
    }
}
