//! A small log in a temporary folder, whose events say what their positions should be.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};
use std::{fs, thread};

use logweir_wal::sim::FaultyDisk;
use logweir_wal::{Channel, Consumer, Error, Intent, Options, Position, Transaction, Update};
use tempfile::TempDir;

pub const SEGMENT_HEADER_BYTES: usize = 32;
/// What [`transaction`] takes for one event.
pub const FRAME_BYTES: usize = 120;
pub const FRAMES_PER_SEGMENT: u64 = 4;
pub const SEGMENT_BYTES: u64 = 512;
pub const BYTES_MAX: u64 = 16 * SEGMENT_BYTES;
pub const CHECKPOINTS: [&str; 2] = ["checkpoint-a", "checkpoint-b"];
/// The parts of a path by which a [`FaultyDisk`] tells the two kinds of file apart.
pub const SEGMENT: &str = ".log";
pub const CHECKPOINT: &str = "/checkpoint-";
/// No wait in a test that passes comes near this.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Folder {
    dir: TempDir,
    pub disk: FaultyDisk,
    pub options: Options,
}

impl Folder {
    pub fn new() -> Self {
        let disk = FaultyDisk::default();
        let mut options = Options::default();
        options.bytes_max = BYTES_MAX;
        options.segment_bytes = SEGMENT_BYTES;
        options.disk = Arc::new(disk.clone());
        Self { dir: tempfile::tempdir().unwrap(), disk, options }
    }

    /// A log of `count` events that was closed.
    pub fn closed_with(count: u64) -> Self {
        let folder = Self::new();
        put(&folder.open(), count);
        folder
    }

    /// A log of `count` events whose process was killed.
    pub fn killed_with(count: u64) -> Self {
        let folder = Self::new();
        let channel = folder.open();
        put(&channel, count);
        folder.copy()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn try_open(&self) -> Result<Channel, Error> {
        Channel::open(&self.dir, self.options.clone())
    }

    pub fn open(&self) -> Channel {
        self.try_open().unwrap()
    }

    /// What killing the process at this moment would leave.
    pub fn copy(&self) -> Self {
        let copy = Self {
            dir: tempfile::tempdir().unwrap(),
            disk: self.disk.clone(),
            options: self.options.clone(),
        };
        for (name, bytes) in self.files() {
            fs::write(copy.path(&name), bytes).unwrap();
        }
        copy
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(&self.dir).unwrap().map(Result::unwrap);
        entries
            .filter(|entry| entry.path().is_file())
            .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
            .collect()
    }

    /// Oldest first, spares included.
    pub fn segments(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.dir).unwrap().map(|entry| entry.unwrap().path());
        let mut segments: Vec<_> = paths.filter(|path| path.extension().is_some()).collect();
        segments.sort();
        segments
    }

    pub fn newest_segment(&self) -> PathBuf {
        self.segments().pop().unwrap()
    }

    pub fn segment_bytes(&self) -> u64 {
        self.segments().iter().map(|path| path.metadata().unwrap().len()).sum()
    }
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Where the frame at `index` lies in a segment that [`put`] filled.
pub fn frame(index: usize) -> Range<usize> {
    let start = SEGMENT_HEADER_BYTES + index * FRAME_BYTES;
    start..start + FRAME_BYTES
}

pub fn body(position: Position) -> Vec<u8> {
    format!("{position:.>47}").into_bytes()
}

pub fn transaction(positions: Range<Position>) -> Transaction {
    let mut transaction = Transaction::new();
    positions.for_each(|position| transaction.push(&body(position)));
    transaction
}

/// A transaction of the next `count` events.
pub fn next(channel: &Channel, count: u64) -> Transaction {
    let first = channel.status().kept.end;
    transaction(first..first + count)
}

/// Commits events one by one.
pub fn put(channel: &Channel, count: u64) {
    for _ in 0..count {
        channel.try_commit(&mut next(channel, 1)).unwrap();
    }
}

/// Commits until the log is full, and returns its end.
pub fn fill(channel: &Channel) -> Position {
    loop {
        match channel.try_commit(&mut next(channel, 1)) {
            Err(Error::Full { .. }) => return channel.status().kept.end,
            committed => drop(committed.unwrap()),
        }
    }
}

/// Takes all there is, checking each body.
pub fn take_all(consumer: &mut Consumer) -> Vec<Position> {
    let mut taken = Vec::new();
    while let Some(batch) = consumer.try_take(usize::MAX).unwrap() {
        for event in batch.iter() {
            assert_eq!(event.body(), body(event.position()));
            taken.push(event.position());
        }
    }
    taken
}

/// Takes and acknowledges all there is.
pub fn drain(consumer: &mut Consumer) -> Vec<Position> {
    let taken = take_all(consumer);
    consumer.acknowledge(&taken.iter().copied().collect()).unwrap();
    taken
}

/// What the consumer `sink` would get now.
pub fn pending(channel: &Channel) -> Vec<Position> {
    take_all(&mut channel.consumer("sink").unwrap())
}

/// Waits for the consumer to be woken, and fails if it never is.
pub fn wait_for_wake_up(consumer: &mut Consumer) {
    let started = Instant::now();
    consumer.wait(TIMEOUT);
    assert!(started.elapsed() < TIMEOUT, "the consumer was not woken");
}

/// Runs `call` on a new thread, and returns once that thread is blocked. Fails if the call returns
/// without blocking.
#[track_caller]
pub fn spawn_until_blocked<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    call: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    let stat_path = Arc::new(OnceLock::new());
    let own_stat_path = stat_path.clone();
    let handle = scope.spawn(move || {
        own_stat_path.set(fs::canonicalize("/proc/thread-self/stat").unwrap()).unwrap();
        call()
    });
    loop {
        // The state follows the thread's name, and `S` means asleep.
        let stat = stat_path.get().and_then(|path| fs::read_to_string(path).ok());
        if stat.is_some_and(|stat| stat.contains(") S ")) {
            return handle;
        }
        assert!(!handle.is_finished(), "the call did not wait");
        thread::yield_now();
    }
}

pub fn list(positions: impl IntoIterator<Item = Position>) -> Vec<Position> {
    positions.into_iter().collect()
}

pub fn intend(name: &str, positions: impl IntoIterator<Item = Position>) -> Update {
    let positions = positions.into_iter().collect();
    let intent = Intent { name: name.into(), positions, note: b"note".into() };
    Update { intend: vec![intent.into()], ..Update::default() }
}

pub fn fulfil(name: &str) -> Update {
    Update { fulfil: vec![name.into()], ..Update::default() }
}

pub fn withdraw(name: &str) -> Update {
    Update { withdraw: vec![name.into()], ..Update::default() }
}
