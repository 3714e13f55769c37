//! The local disk, with failures on demand and a count of the open temporary files.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use logweir_wal::disk::{Access, File, Lock, Mapping};
use logweir_wal::{Disk, LocalDisk};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Create,
    Write,
    Sync,
    SyncDir,
    Len,
    Map,
    Rename,
    /// The answer to a rename that took effect.
    RenameReply,
    Remove,
}

#[derive(Debug, Default)]
struct State {
    faults: Mutex<Vec<(Call, String, ErrorKind)>>,
    open: AtomicUsize,
    open_max: AtomicUsize,
    log_bytes_written: AtomicUsize,
}

#[derive(Debug, Default, Clone)]
pub struct FaultyDisk(Arc<State>);

impl FaultyDisk {
    /// Fails these calls on every path that contains `part`, until [`heal`](Self::heal).
    pub fn fail(&self, calls: &[Call], part: &str) {
        self.fail_with(ErrorKind::Other, calls, part);
    }

    pub fn fail_with(&self, kind: ErrorKind, calls: &[Call], part: &str) {
        self.0.faults.lock().unwrap().extend(calls.iter().map(|call| (*call, part.into(), kind)));
    }

    pub fn heal(&self) {
        self.0.faults.lock().unwrap().clear();
    }

    /// The most temporary files that were ever open at once.
    pub fn open_max(&self) -> usize {
        self.0.open_max.load(SeqCst)
    }

    pub fn log_bytes_written(&self) -> usize {
        self.0.log_bytes_written.load(SeqCst)
    }

    fn check(&self, call: Call, path: &Path) -> io::Result<()> {
        let (faults, path) = (self.0.faults.lock().unwrap(), path.to_string_lossy());
        let fault =
            faults.iter().find(|(failing, part, _)| *failing == call && path.contains(part));
        fault.map_or(Ok(()), |(.., kind)| Err(io::Error::new(*kind, "injected")))
    }

    fn wrap(&self, file: Box<dyn File>, path: &Path) -> Box<dyn File> {
        let is_output = path.to_string_lossy().contains("/.part-");
        if is_output {
            self.0.open_max.fetch_max(self.0.open.fetch_add(1, SeqCst) + 1, SeqCst);
        }
        Box::new(FaultyFile { file, path: path.into(), disk: self.clone(), is_output })
    }
}

/// No test here loses power, so syncs only fail or succeed.
impl Disk for FaultyDisk {
    fn create_dirs(&self, dir: &Path, access: Access) -> io::Result<()> {
        self.check(Call::Create, dir)?;
        LocalDisk.create_dirs(dir, access)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.check(Call::Create, path)?;
        Ok(self.wrap(LocalDisk.create(path)?, path))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.wrap(LocalDisk.open(path)?, path))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        LocalDisk.read(path)
    }

    fn map(&self, path: &Path, len: usize) -> io::Result<Mapping> {
        self.check(Call::Map, path)?;
        LocalDisk.map(path, len)
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        self.check(Call::Len, path)?;
        LocalDisk.len(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        LocalDisk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.check(Call::Rename, to)?;
        LocalDisk.rename(from, to)?;
        self.check(Call::RenameReply, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.check(Call::Remove, path)?;
        LocalDisk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.check(Call::SyncDir, dir)
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(1 << 40)
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        LocalDisk.lock(path)
    }
}

struct FaultyFile {
    file: Box<dyn File>,
    path: Box<Path>,
    disk: FaultyDisk,
    is_output: bool,
}

impl File for FaultyFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.check(Call::Write, &self.path)?;
        if self.path.parent().is_some_and(|folder| folder.ends_with("log")) {
            self.disk.0.log_bytes_written.fetch_add(bytes.len(), SeqCst);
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
        self.disk.check(Call::Sync, &self.path)
    }
}

impl Drop for FaultyFile {
    fn drop(&mut self) {
        self.disk.0.open.fetch_sub(usize::from(self.is_output), SeqCst);
    }
}
