//! What the targets share: files on a simulated disk, and a clock that stands still.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use logweir::wal::disk::Access;
use logweir::wal::{Clock, Disk, Options};
pub use logweir_wal::sim::SimDisk;

/// The bytes of each file.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The identity of every log that a target makes.
pub const IDENTITY: u128 = 0x0123_4567_89ab_cdef_0011_2233_4455_6677;

/// Settings under which the same input always does the same.
pub fn log_options(disk: &SimDisk, segment_bytes: u64) -> Options {
    let mut options = Options::default();
    options.segment_bytes = segment_bytes;
    options.identity = Some(IDENTITY);
    options.disk = Arc::new(disk.clone());
    options.clock = Arc::new(StoppedClock);
    options
}

/// A new disk that holds these files.
pub fn disk_with(files: &Files) -> SimDisk {
    let disk = SimDisk::new(0);
    for (path, bytes) in files {
        disk.create_dirs(path.parent().unwrap(), Access::Umask).unwrap();
        disk.create(path).unwrap().write_at(0, bytes).unwrap();
    }
    disk
}

/// A copy of the files under `dir` at any depth, without a log's lock file and schema records.
pub fn files_under(disk: &SimDisk, dir: &str) -> Files {
    let mut files = Files::new();
    let mut paths = vec![PathBuf::from(dir)];
    while let Some(path) = paths.pop() {
        if path == Path::new(dir).join("lock") || path.ends_with(".logweir-schema") {
            continue;
        }
        if let Ok(names) = disk.list(&path) {
            paths.extend(names.iter().map(|name| path.join(name)));
        } else if let Ok(bytes) = disk.read(&path) {
            files.insert(path, bytes);
        }
    }
    files
}

#[derive(Debug)]
struct StoppedClock;

impl Clock for StoppedClock {
    fn unix_nanos(&self) -> i64 {
        1_709_622_489_000_000_000
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}
