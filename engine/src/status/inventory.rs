//! Counts the dead letters that wait in one sink's folder.
//!
//! The counts come from the files, since a replay, a discard or an editor may change them from another
//! process. Each file is read once and its counts are cached, so a snapshot of a folder that has not
//! changed costs one `stat`, however many files it holds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use logweir_sinks::dead_letters;
use logweir_wal::{ConsumerStatus, LocalDisk, Position};
use parking_lot::Mutex;

use super::letters::{self, LETTERS_MAX};
use super::{DeadLetterExcerpt, DeadLetterReason, SinkStatus, WaitingDeadLetters};

/// Senders can cause any number of reasons. Past this many, letters are counted without a reason.
const REASONS_MAX: usize = 200;
const REASONS_SHOWN_MAX: usize = 10;
/// Opening a file costs about as much as reading this many bytes.
const FILE_COST_BYTES: u64 = 4096;
/// A folder that changes twice within this time may have the same time stamp after both.
const STAMP_RESOLUTION: Duration = Duration::from_millis(50);
/// Editing a file need not change its folder's time stamp, so all files are checked at an interval
/// of this long for each file, and of at least a second.
const RECHECK_TIME_PER_FILE: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct LetterInventory {
    /// An absolute path, since another process may read the status.
    folder: PathBuf,
    state: Mutex<InventoryState>,
}

#[derive(Debug, Default)]
struct InventoryState {
    /// By name, which sorts them from the oldest to the newest.
    files: BTreeMap<String, LetterFile>,
    unread: BTreeSet<String>,
    reasons: BTreeMap<Arc<str>, (u64, DeadLetterExcerpt)>,
    /// How many letters the files that were read hold.
    count: u64,
    bytes: u64,
    /// The folder's time stamp when it was listed, if that can be trusted.
    listed_stamp: Option<SystemTime>,
    rechecked_at: Option<Instant>,
}

#[derive(Debug)]
struct LetterFile {
    version: FileVersion,
    contents: Option<FileSummary>,
}

/// A file's size and the time of its last change.
type FileVersion = (u64, Option<SystemTime>);

#[derive(Debug, Default)]
struct FileSummary {
    count: u64,
    counts_by_pattern: Vec<(Arc<str>, u64)>,
    /// The letters' positions, if they have no gap.
    unbroken: Option<Range<Position>>,
}

/// What was found in one file.
#[derive(Default)]
struct FileScan {
    count: u64,
    reasons: BTreeMap<String, (u64, DeadLetterExcerpt)>,
    span: Option<Range<Position>>,
}

impl LetterInventory {
    pub(super) fn new(log_dir: &Path, consumer: &str) -> Self {
        let folder = dead_letters::folder(log_dir, consumer);
        Self { folder: std::path::absolute(&folder).unwrap_or(folder), state: Mutex::default() }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Notices the files that have come, gone or changed.
    pub(super) fn list(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        let stamp = fs::metadata(&self.folder).and_then(|folder| folder.modified()).ok();
        let interval = RECHECK_TIME_PER_FILE * state.files.len().clamp(1000, 600_000) as u32;
        let rechecks = state.rechecked_at.is_none_or(|at| at.elapsed() >= interval);
        if stamp.is_some() && stamp == state.listed_stamp && !rechecks {
            return Ok(());
        }
        let is_reliable = |stamp: &SystemTime| {
            stamp.elapsed().unwrap_or_else(|ahead| ahead.duration()) > STAMP_RESOLUTION
        };
        let listed_stamp = stamp.filter(is_reliable);

        let mut gone: BTreeSet<_> = state.files.keys().cloned().collect();
        for path in dead_letters::files(&LocalDisk, &self.folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if gone.remove(&*name) && !rechecks {
                continue;
            }
            let version = fs::metadata(&path).ok().map(|file| (file.len(), file.modified().ok()));
            if state.files.get(&*name).map(|entry| entry.version) != version {
                state.remove(&name);
                if let Some(version) = version {
                    state.add(name.into(), version);
                }
            }
        }
        for name in gone {
            state.remove(&name);
        }
        state.listed_stamp = listed_stamp;
        if rechecks {
            state.rechecked_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Reads the newest unread files, for as long as they fit into `bytes`.
    pub(super) fn read_within(&self, mut bytes: u64) {
        while let Some((name, version)) = self.newest_unread()
            && let Some(left) = bytes.checked_sub(version.0.max(FILE_COST_BYTES))
        {
            bytes = left;
            // Read without the lock, so that a large file delays no snapshot.
            let scan = read(&self.folder.join(&name));
            self.state.lock().record(&name, version, scan);
        }
    }

    /// Like [`read_within`](Self::read_within), but reads the newest file however large it is.
    pub(super) fn read_at_least_one(&self, bytes: u64) {
        let newest_bytes = self.newest_unread().map_or(0, |(_, (file_bytes, _))| file_bytes);
        self.read_within(bytes.max(newest_bytes));
    }

    fn newest_unread(&self) -> Option<(String, FileVersion)> {
        let state = self.state.lock();
        let name = state.unread.last()?;
        Some((name.clone(), state.files.get(name)?.version))
    }

    /// Fills in what a sink's status says of its dead letters.
    pub(super) fn describe(&self, consumer: Option<&ConsumerStatus>, sink: &mut SinkStatus) {
        let state = self.state.lock();
        let mut commonest = Vec::from_iter(&state.reasons);
        commonest.sort_by_key(|(_, (count, _))| Reverse(*count));
        let mut reasons = Vec::new();
        for (pattern, (count, example)) in commonest.into_iter().take(REASONS_SHOWN_MAX) {
            let example = DeadLetterExcerpt { sink: sink.name.clone(), ..example.clone() };
            reasons.push(DeadLetterReason { pattern: pattern.to_string(), count: *count, example });
        }
        let intents = consumer.into_iter().flat_map(|consumer| &consumer.intents);
        let names = intents.filter_map(|path| path.rsplit('/').next());
        sink.waiting_dead_letters = WaitingDeadLetters {
            count: state.count + state.unread.len() as u64,
            is_count_partial: !state.unread.is_empty(),
            bytes: state.bytes,
            folder: self.folder.clone(),
            reasons,
            is_out_of_room: false,
            unconfirmed_files: names
                .filter(|name| dead_letters::is_file_name(name))
                .map(Into::into)
                .collect(),
        };
        sink.dead_letter_file_count = state.files.len() as u64;
        let latest = state.files.keys().rev().take(LETTERS_MAX).rev();
        sink.dead_letter_files = latest.map(|name| self.folder.join(name)).collect();
    }

    /// The commonest reason among about the latest `count` letters.
    pub(super) fn commonest_reason(&self, mut count: u64) -> Option<String> {
        let state = self.state.lock();
        let mut totals = BTreeMap::<&str, u64>::new();
        let read = state.files.values().rev().filter_map(|entry| entry.contents.as_ref());
        // A sample of 100 files keeps a snapshot cheap.
        for contents in read.take(100) {
            for (pattern, times) in &contents.counts_by_pattern {
                *totals.entry(pattern).or_default() += times;
            }
            count = count.saturating_sub(contents.count);
            if count == 0 {
                break;
            }
        }
        let (pattern, _) = totals.into_iter().max_by_key(|(_, times)| *times)?;
        Some(state.reasons.get(pattern)?.1.reason.clone())
    }

    /// The position after the latest letter, if no other event lies among the letters of the latest
    /// file, or between them and the letters of the file before.
    pub(super) fn unbroken_end(&self) -> Option<Position> {
        let state = self.state.lock();
        let mut files = state.files.values().rev().skip_while(|entry| entry.contents.is_none());
        let unbroken = |entry: &LetterFile| entry.contents.as_ref()?.unbroken.clone();
        let latest = unbroken(files.next()?)?;
        let follows = |before| unbroken(before).is_some_and(|before| before.end == latest.start);
        files.next().is_none_or(follows).then_some(latest.end)
    }
}

impl InventoryState {
    fn add(&mut self, name: String, version: FileVersion) {
        self.bytes += version.0;
        self.unread.insert(name.clone());
        self.files.insert(name, LetterFile { version, contents: None });
    }

    fn remove(&mut self, name: &str) {
        let Some(LetterFile { version, contents }) = self.files.remove(name) else { return };
        let contents = contents.unwrap_or_default();
        self.unread.remove(name);
        self.bytes -= version.0;
        self.count -= contents.count;
        for (pattern, times) in contents.counts_by_pattern {
            if let Some((total, _)) = self.reasons.get_mut(&pattern) {
                *total -= times;
                if *total == 0 {
                    self.reasons.remove(&pattern);
                }
            }
        }
    }

    fn record(&mut self, name: &str, version: FileVersion, scan: FileScan) {
        // Another thread may have recorded the file already, or have found it changed.
        let Some(entry) = self.files.get_mut(name) else { return };
        if entry.version != version || !self.unread.remove(name) {
            return;
        }
        let mut counts_by_pattern = Vec::new();
        for (pattern, (times, example)) in scan.reasons {
            let known = self.reasons.get_key_value(&*pattern).map(|(known, _)| known.clone());
            if known.is_none() && self.reasons.len() >= REASONS_MAX {
                continue;
            }
            let pattern = known.unwrap_or_else(|| pattern.into());
            let (total, latest) =
                self.reasons.entry(pattern.clone()).or_insert((0, example.clone()));
            *total += times;
            if example.position >= latest.position {
                *latest = example;
            }
            counts_by_pattern.push((pattern, times));
        }
        self.count += scan.count;
        let unbroken = scan.span.filter(|span| span.end - span.start == scan.count);
        entry.contents = Some(FileSummary { count: scan.count, counts_by_pattern, unbroken });
    }
}

fn read(path: &Path) -> FileScan {
    let mut scan = FileScan::default();
    let outcome = File::open(path).and_then(|file| {
        letters::read_starts(BufReader::with_capacity(64 << 10, file), |start| {
            scan.count += 1;
            let Some(start) = start else { return };
            let own = start.letter.position..start.letter.position.saturating_add(1);
            let span = scan.span.get_or_insert(own.clone());
            *span = span.start.min(own.start)..span.end.max(own.end);

            let pattern = letters::pattern_of(&start.letter.reason);
            if let Some((times, _)) = scan.reasons.get_mut(&pattern) {
                *times += 1;
            } else if scan.reasons.len() < REASONS_MAX {
                scan.reasons.insert(pattern, (1, DeadLetterExcerpt::new("", &start)));
            }
        })
    });
    // A file that is there but cannot be read still needs attention.
    if outcome.is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        scan.count = scan.count.max(1);
    }
    scan
}

#[cfg(test)]
mod tests {
    use logweir_sinks::dead_letters::Letter;
    use logweir_wal::Event;

    use super::*;

    fn write(inventory: &LetterInventory, number: u64, letters: &[(Position, &str)]) -> PathBuf {
        let (path, mut lines) = (inventory.folder.join(format!("dead-{number:06}.jsonl")), vec![]);
        for (position, reason) in letters {
            let mut letter = Letter::new(&Event::detached(b"body", 0), reason);
            letter.position = *position;
            letter.write(&mut lines).unwrap();
        }
        fs::create_dir_all(&inventory.folder).unwrap();
        fs::write(&path, lines).unwrap();
        path
    }

    /// Checks every file at once, without waiting for the interval.
    fn look(inventory: &LetterInventory, bytes: u64) -> WaitingDeadLetters {
        inventory.state.lock().rechecked_at = None;
        inventory.list().unwrap();
        inventory.read_within(bytes);
        let mut sink = SinkStatus::default();
        inventory.describe(None, &mut sink);
        sink.waiting_dead_letters
    }

    fn counts(waiting: &WaitingDeadLetters) -> Vec<(&str, u64)> {
        waiting.reasons.iter().map(|reason| (&*reason.pattern, reason.count)).collect()
    }

    #[test]
    fn the_counts_follow_files_that_come_change_and_go() {
        let dir = tempfile::tempdir().unwrap();
        let inventory = LetterInventory::new(dir.path(), "lake");
        let first = write(&inventory, 0, &[(0, "bad at 1"), (1, "bad at 22"), (2, "bad at 3")]);
        write(&inventory, 1, &[(3, "late"), (4, "late")]);
        assert_eq!(counts(&look(&inventory, u64::MAX)), [("bad at #", 3), ("late", 2)]);
        assert_eq!(inventory.commonest_reason(2).unwrap(), "late");
        assert_eq!(inventory.unbroken_end(), Some(5));

        write(&inventory, 1, &[(4, "late")]);
        assert_eq!((look(&inventory, u64::MAX).count, inventory.unbroken_end()), (4, None));
        fs::remove_file(first).unwrap();
        assert_eq!(counts(&look(&inventory, u64::MAX)), [("late", 1)]);
        fs::remove_dir_all(&inventory.folder).unwrap();
        let waiting = look(&inventory, u64::MAX);
        assert_eq!((waiting.count, waiting.bytes, waiting.reasons.len()), (0, 0, 0));
    }

    #[test]
    fn many_files_are_read_a_few_at_a_time_and_only_once() {
        let dir = tempfile::tempdir().unwrap();
        let inventory = LetterInventory::new(dir.path(), "lake");
        for number in 0..300 {
            write(&inventory, number, &[(2 * number, "bad"), (2 * number + 1, "bad")]);
        }
        for expected in [(400, true), (500, true), (600, false)] {
            let waiting = look(&inventory, 100 * FILE_COST_BYTES);
            assert_eq!((waiting.count, waiting.is_count_partial), expected);
        }
        write(&inventory, 300, &[(600, "bad"), (601, "bad")]);
        assert_eq!(look(&inventory, FILE_COST_BYTES).count, 602);
    }
}
