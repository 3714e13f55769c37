//! The real disk, with calls that a test can count, fail or block.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Call;
use crate::disk::{Access, Disk, File, LocalDisk, Lock, Mapping};

/// The longest that a call is held or waited for, so that a broken test fails and does not hang.
const HOLD_TIMEOUT: Duration = Duration::from_secs(60);
const FREE_BYTES: u64 = 1 << 40;

/// The [`LocalDisk`], with calls that a test can count, fail or block. Clones share their state.
///
/// Use it where a test also looks at the files by other means. It skips every fsync, which makes
/// it quick, so use a [`SimDisk`](super::SimDisk) to test crashes.
///
/// Calls are chosen by their kind, and by a `part` that their path contains. A rename goes by its
/// new path.
///
/// ```
/// use logweir_wal::sim::{Call, FaultyDisk};
/// use logweir_wal::Disk;
/// # let dir = tempfile::tempdir()?;
/// let disk = FaultyDisk::default();
/// disk.fail(&[Call::Create], "/note");
/// assert!(disk.create(&dir.path().join("note")).is_err());
/// disk.heal();
/// disk.create(&dir.path().join("note"))?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct FaultyDisk {
    state: Arc<Mutex<DiskState>>,
    hold_changed: Arc<Condvar>,
    /// A path prefix, and the real folder that it stands for.
    mount: Option<Arc<(PathBuf, PathBuf)>>,
}

#[derive(Default)]
struct DiskState {
    failing: Vec<(Call, String, io::Error)>,
    to_hold: Option<(Call, String)>,
    held_count: usize,
    released_count: usize,
    free_bytes: Option<Box<dyn Fn() -> u64 + Send>>,
    calls: Vec<(Call, PathBuf)>,
    writes: Vec<(PathBuf, usize)>,
    /// In order, each opening of a file as 1 and each closing as -1.
    openings: Vec<(PathBuf, isize)>,
}

impl FaultyDisk {
    /// A disk on which the paths under `prefix` lead into the real folder `dir`.
    pub fn mounting(dir: &Path, prefix: &str) -> Self {
        Self { mount: Some(Arc::new((prefix.into(), dir.into()))), ..Self::default() }
    }

    /// Fails these calls until [`heal`](Self::heal), with an error that says "injected".
    /// [`Call::Create`] covers folders as well as files.
    pub fn fail(&self, calls: &[Call], part: &str) {
        self.fail_with(ErrorKind::Other, calls, part);
    }

    /// Like [`fail`](Self::fail), with an error of this kind or OS error number.
    pub fn fail_with(&self, error: impl Into<io::Error> + Copy, calls: &[Call], part: &str) {
        let failing = calls.iter().map(|call| (*call, part.into(), error.into()));
        self.state.lock().failing.extend(failing);
    }

    /// Lets every call succeed again.
    pub fn heal(&self) {
        self.state.lock().failing.clear();
    }

    /// Sets the function that [`Disk::free_bytes`] asks. Until then, 1 TiB is free.
    pub fn set_free_bytes(&self, free_bytes: impl Fn() -> u64 + Send + 'static) {
        self.state.lock().free_bytes = Some(Box::new(free_bytes));
    }

    /// Blocks the next such call until [`release`](Self::release).
    pub fn hold_next(&self, call: Call, part: &str) {
        self.state.lock().to_hold = Some((call, part.into()));
    }

    /// Waits until a call is blocked. Panics after a minute.
    pub fn wait_until_held(&self) {
        self.wait_while(|state| state.held_count == state.released_count);
    }

    /// Lets the call that was blocked first go on.
    pub fn release(&self) {
        self.state.lock().released_count += 1;
        self.hold_changed.notify_all();
    }

    /// How many such calls were made, failed ones included.
    pub fn count(&self, call: Call, part: &str) -> usize {
        let calls = &self.state.lock().calls;
        calls.iter().filter(|(made, path)| *made == call && contains(path, part)).count()
    }

    /// How many bytes were written to the files whose paths contain `part`.
    pub fn written_bytes(&self, part: &str) -> usize {
        let writes = &self.state.lock().writes;
        writes.iter().filter(|(path, _)| contains(path, part)).map(|(_, bytes)| bytes).sum()
    }

    /// The most files that were open at once, of those whose paths contain `part`.
    pub fn open_max(&self, part: &str) -> usize {
        let (mut open, mut open_max) = (0, 0);
        for (path, change) in &self.state.lock().openings {
            if contains(path, part) {
                open += change;
                open_max = open_max.max(open);
            }
        }
        open_max as usize
    }

    fn wait_while(&self, condition: impl FnMut(&mut DiskState) -> bool) {
        let wait =
            self.hold_changed.wait_while_for(&mut self.state.lock(), condition, HOLD_TIMEOUT);
        assert!(!wait.timed_out(), "a call was never held, or never released");
    }

    /// Records a call, blocks or fails it if the test said so, and returns its real path.
    fn enter(&self, call: Call, path: &Path) -> io::Result<PathBuf> {
        let is_chosen = |chosen: Call, part: &str| chosen == call && contains(path, part);
        let mut state = self.state.lock();
        state.calls.push((call, path.into()));
        if state.to_hold.take_if(|(held, part)| is_chosen(*held, part)).is_some() {
            state.held_count += 1;
            let turn = state.held_count;
            drop(state);
            self.hold_changed.notify_all();
            self.wait_while(|state| state.released_count < turn);
            state = self.state.lock();
        }
        let fault = state.failing.iter().find(|(failing, part, _)| is_chosen(*failing, part));
        let Some((.., error)) = fault else { return Ok(self.real_path(path)) };
        Err(match error.raw_os_error() {
            Some(number) => io::Error::from_raw_os_error(number),
            None => io::Error::new(error.kind(), "injected"),
        })
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        if let Some((prefix, dir)) = self.mount.as_deref()
            && let Ok(inside) = path.strip_prefix(prefix)
        {
            return dir.join(inside);
        }
        path.into()
    }

    fn wrap(&self, path: &Path, file: Box<dyn File>) -> Box<dyn File> {
        self.state.lock().openings.push((path.into(), 1));
        Box::new(FaultyFile { disk: self.clone(), path: path.into(), file })
    }
}

fn contains(path: &Path, part: &str) -> bool {
    path.to_string_lossy().contains(part)
}

impl Disk for FaultyDisk {
    fn create_dirs(&self, dir: &Path, access: Access) -> io::Result<()> {
        self.enter(Call::Create, dir)?;
        LocalDisk.create_dirs(&self.enter(Call::CreateDirs, dir)?, access)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.wrap(path, LocalDisk.create(&self.enter(Call::Create, path)?)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.wrap(path, LocalDisk.open(&self.enter(Call::Open, path)?)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        LocalDisk.read(&self.enter(Call::Read, path)?)
    }

    fn map(&self, path: &Path, len: usize) -> io::Result<Mapping> {
        LocalDisk.map(&self.enter(Call::Map, path)?, len)
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        LocalDisk.len(&self.enter(Call::Len, path)?)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        LocalDisk.list(&self.enter(Call::List, dir)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        LocalDisk.rename(&self.real_path(from), &self.enter(Call::Rename, to)?)?;
        self.enter(Call::RenameReply, to).map(drop)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        LocalDisk.remove(&self.enter(Call::Remove, path)?)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.enter(Call::SyncDir, dir).map(drop)
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        self.enter(Call::FreeBytes, dir)?;
        Ok(self.state.lock().free_bytes.as_ref().map_or(FREE_BYTES, |free_bytes| free_bytes()))
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        LocalDisk.lock(&self.enter(Call::Lock, path)?)
    }
}

impl fmt::Debug for FaultyDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyDisk").field("mount", &self.mount).finish_non_exhaustive()
    }
}

struct FaultyFile {
    disk: FaultyDisk,
    path: PathBuf,
    file: Box<dyn File>,
}

impl File for FaultyFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.enter(Call::Write, &self.path)?;
        self.disk.state.lock().writes.push((self.path.clone(), bytes.len()));
        self.file.write_at(offset, bytes)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.disk.enter(Call::Allocate, &self.path)?;
        self.file.allocate(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.enter(Call::Truncate, &self.path)?;
        self.file.truncate(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.enter(Call::Sync, &self.path).map(drop)
    }

    fn has_vanished(&self) -> bool {
        self.file.has_vanished()
    }
}

impl Drop for FaultyFile {
    fn drop(&mut self) {
        self.disk.state.lock().openings.push((self.path.clone(), -1));
    }
}
