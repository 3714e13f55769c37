//! What a sink has done since it was made.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::DerefMut;
use std::sync::Arc;

use logweir_wal::Position;
use parking_lot::Mutex;

const SAMPLES_MAX: usize = 5;

/// Why a file was ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RollReason {
    /// The file reached [`Roll::interval`](crate::Roll::interval).
    Interval,
    /// The file reached [`Roll::size_bytes`](crate::Roll::size_bytes).
    Size,
    /// The file reached [`Roll::count`](crate::Roll::count).
    Count,
    /// The file reached [`Roll::idle`](crate::Roll::idle).
    Idle,
    /// The file held the oldest part of a log that was filling up.
    LogFull,
    /// Another file needed its place under the cap on open files.
    OpenFiles,
    /// There were too many files to keep even their positions in memory.
    Memory,
    /// Writing the file failed, so it waits to be written again.
    Failure,
    /// The sink stopped.
    Stop,
}

impl RollReason {
    /// The reason's name in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Interval => "interval",
            Self::Size => "size",
            Self::Count => "count",
            Self::Idle => "idle",
            Self::LogFull => "log_full",
            Self::OpenFiles => "open_files",
            Self::Memory => "memory",
            Self::Failure => "failure",
            Self::Stop => "stop",
        }
    }
}

/// What a sink has done since it was made. A sink leaves the counts that do not apply to it at zero.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Tally {
    /// Published files, not counting those of dead letters.
    pub files: u64,
    /// Delivered events.
    pub events: u64,
    /// The total size of the published files, in bytes.
    pub bytes: u64,
    /// The latest ten published files, newest first.
    pub recent_files: VecDeque<PublishedFile>,
    /// The commits to each table of a catalog, for the first 1,000 tables.
    pub tables: BTreeMap<String, TableTally>,
    /// How many files were ended for each reason.
    pub rolls: BTreeMap<RollReason, u64>,
    /// How often each field was rescued or ignored, for the first 1,000 names.
    pub mismatches: BTreeMap<String, u64>,
    /// Sentences that say how the mismatched fields could get columns, as far as that is known.
    pub remedies: Vec<String>,
    /// The fields and headers that the file sink's path or prefix names, and for which no event so
    /// far has had a value. It is empty until the sink has placed an event.
    pub absent_fields: BTreeSet<String>,
    pub(crate) has_placed_event: bool,
    /// Published dead letters.
    pub dead_letters: u64,
    /// The positions and reasons of the first five dead letters.
    pub dead_letter_samples: BTreeMap<Position, String>,
}

/// What a sink has committed to one table of a catalog.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableTally {
    /// How many commits have landed.
    pub commits: u64,
    /// How many commits had to be tried again, because another writer was first.
    pub conflicts: u64,
    /// The events in the commits.
    pub events: u64,
    /// The snapshot that the latest commit made.
    pub snapshot_id: Option<i64>,
    /// When the latest commit was known to have landed, in nanoseconds since 1970.
    pub committed_unix_nanos: Option<i64>,
    /// The latest time that the table was found dropped or rolled back, as a sentence. Events that
    /// were delivered are then no longer in it.
    pub notice: Option<String>,
}

/// A file whose events have left the log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishedFile {
    /// The file's absolute path or URL.
    pub path: String,
    /// How many events the file holds.
    pub events: u64,
    /// The file's size in bytes.
    pub bytes: u64,
    /// When the file was published, in nanoseconds since 1970.
    pub unix_nanos: i64,
}

impl Tally {
    pub(crate) fn sample_dead_letter(&mut self, position: Position, reason: &str) {
        if self.dead_letter_samples.len() < SAMPLES_MAX {
            self.dead_letter_samples.insert(position, reason.into());
        }
    }
}

/// Shares a sink's [`Tally`] between threads.
#[derive(Debug, Clone, Default)]
pub struct TallyHandle(Arc<Mutex<Tally>>);

impl TallyHandle {
    /// A snapshot of the tally.
    pub fn get(&self) -> Tally {
        self.0.lock().clone()
    }

    /// Locks the tally, so that a sink can add to it. Other threads wait until the guard is dropped.
    ///
    /// ```
    /// let tally = logweir_sinks::TallyHandle::default();
    /// tally.edit().events += 3;
    /// assert_eq!(tally.get().events, 3);
    /// ```
    pub fn edit(&self) -> impl DerefMut<Target = Tally> + '_ {
        self.0.lock()
    }
}
