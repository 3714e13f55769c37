//! The local disk, with calls that a test can count, fail or hold up.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logweir_wal::disk::{Access, File, Lock, Mapping};
use logweir_wal::{Disk, LocalDisk};
use parking_lot::{Condvar, Mutex};
use rustix::io::Errno;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Call {
    Allocate,
    Map,
    Rename,
    SyncDir,
    SyncSegment,
    SyncCheckpoint,
    WriteSegment,
    WriteCheckpoint,
}

#[derive(Debug, Default)]
struct Script {
    calls: Vec<Call>,
    failing: Option<(Call, Result<ErrorKind, Errno>)>,
    to_hold: Option<Call>,
    /// Numbers the calls that were held, and those of them that were let go.
    held: usize,
    released: usize,
    free_bytes: Option<u64>,
    written_bytes: usize,
}

/// Syncs are counted but not made, since no test here cuts the power.
#[derive(Debug, Clone, Default)]
pub struct TestDisk(Arc<(Mutex<Script>, Condvar)>);

impl TestDisk {
    pub fn count(&self, call: Call) -> usize {
        self.0.0.lock().calls.iter().filter(|made| **made == call).count()
    }

    pub fn written_bytes(&self) -> usize {
        self.0.0.lock().written_bytes
    }

    pub fn fail(&self, call: Call, kind: ErrorKind) {
        self.0.0.lock().failing = Some((call, Ok(kind)));
    }

    pub fn fail_with(&self, call: Call, number: Errno) {
        self.0.0.lock().failing = Some((call, Err(number)));
    }

    pub fn heal(&self) {
        self.0.0.lock().failing = None;
    }

    pub fn set_free_bytes(&self, bytes: u64) {
        self.0.0.lock().free_bytes = Some(bytes);
    }

    /// Makes the next such call wait for [`release`](Self::release).
    pub fn hold_next(&self, call: Call) {
        self.0.0.lock().to_hold = Some(call);
    }

    pub fn wait_until_held(&self) {
        let (script, changed) = &*self.0;
        changed.wait_while(&mut script.lock(), |script| script.held == script.released);
    }

    pub fn release(&self) {
        self.0.0.lock().released += 1;
        self.0.1.notify_all();
    }

    fn enter(&self, call: Call) -> io::Result<()> {
        let (script, changed) = &*self.0;
        let mut script = script.lock();
        script.calls.push(call);
        if script.to_hold.take_if(|held| *held == call).is_some() {
            script.held += 1;
            let turn = script.held;
            changed.notify_all();
            changed.wait_while(&mut script, |script| script.released < turn);
        }
        match script.failing {
            Some((failing, cause)) if failing == call => {
                Err(cause.map_or_else(Into::into, Into::into))
            }
            _ => Ok(()),
        }
    }

    fn wrap(&self, path: &Path, file: Box<dyn File>) -> Box<dyn File> {
        Box::new(TestFile { disk: self.clone(), path: path.into(), file })
    }
}

impl Disk for TestDisk {
    fn create_dirs(&self, dir: &Path, access: Access) -> io::Result<()> {
        LocalDisk.create_dirs(dir, access)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.wrap(path, LocalDisk.create(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.wrap(path, LocalDisk.open(path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        LocalDisk.read(path)
    }

    fn map(&self, path: &Path, len: usize) -> io::Result<Mapping> {
        self.enter(Call::Map)?;
        LocalDisk.map(path, len)
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        LocalDisk.len(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        LocalDisk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.enter(Call::Rename)?;
        LocalDisk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        LocalDisk.remove(path)
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        self.enter(Call::SyncDir)
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(self.0.0.lock().free_bytes.unwrap_or(u64::MAX))
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        LocalDisk.lock(path)
    }
}

struct TestFile {
    disk: TestDisk,
    path: PathBuf,
    file: Box<dyn File>,
}

impl TestFile {
    fn enter(&self, on_segment: Call, on_checkpoint: Call) -> io::Result<()> {
        self.disk.enter(if self.path.extension().is_some() { on_segment } else { on_checkpoint })
    }
}

impl File for TestFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.enter(Call::WriteSegment, Call::WriteCheckpoint)?;
        self.disk.0.0.lock().written_bytes += bytes.len();
        self.file.write_at(offset, bytes)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.disk.enter(Call::Allocate)?;
        self.file.allocate(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.truncate(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.enter(Call::SyncSegment, Call::SyncCheckpoint)
    }

    fn has_vanished(&self) -> bool {
        self.file.has_vanished()
    }
}
