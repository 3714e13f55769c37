//! What a sink has done since it was made.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use logweir_wal::Position;
use parking_lot::{Mutex, MutexGuard};

use crate::table::{Remedies, Sheet};

const NAMES_MAX: usize = 1000;
/// Remedies are kept for this many tables.
const TABLES_MAX: usize = 5;
const SAMPLES_MAX: usize = 5;
const RECENT_FILES_MAX: usize = 10;

/// Why a file was ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RollReason {
    /// It reached [`Roll::interval`](crate::Roll::interval).
    Interval,
    /// It reached [`Roll::size_bytes`](crate::Roll::size_bytes).
    Size,
    /// It reached [`Roll::count`](crate::Roll::count).
    Count,
    /// It reached [`Roll::idle`](crate::Roll::idle).
    Idle,
    /// It held the oldest part of a log that was filling up.
    LogFull,
    /// Another file needed its place under the cap on open files.
    OpenFiles,
    /// There were too many files to keep even their positions in memory.
    Memory,
    /// Writing it failed, so it waits to be written again.
    Failure,
    /// The sink stopped.
    Stop,
}

impl RollReason {
    /// Its name in metrics.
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

/// A sink's counts.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Tally {
    /// Published files, not counting those of dead letters.
    pub files: u64,
    /// Delivered events.
    pub events: u64,
    /// The size of the files.
    pub bytes: u64,
    /// The latest ten, newest first.
    pub recent_files: VecDeque<PublishedFile>,
    /// How many files were ended for each reason.
    pub rolls: BTreeMap<RollReason, u64>,
    /// How often each field was rescued or ignored, for the first 1,000 names.
    pub mismatches: BTreeMap<String, u64>,
    /// By the table's folder.
    remedies: BTreeMap<String, Remedies>,
    /// The fields and headers that the file sink's path or prefix names, and for which no event so
    /// far has had a value. It is empty until the sink has placed an event.
    pub absent_fields: BTreeSet<String>,
    has_placed_event: bool,
    /// Published dead letters.
    pub dead_letters: u64,
    /// The positions and reasons of the first few.
    pub dead_letter_samples: BTreeMap<Position, String>,
}

/// A file whose events have left the log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub struct PublishedFile {
    pub path: String,
    pub events: u64,
    pub bytes: u64,
    pub unix_nanos: i64,
}

impl Tally {
    /// Says how the [`mismatches`](Self::mismatches) could get columns, as far as that is known.
    pub fn remedies(&self) -> Vec<String> {
        self.remedies.iter().flat_map(|(table, remedies)| remedies.describe(table)).collect()
    }

    pub(crate) fn count_file(&mut self, file: PublishedFile) {
        self.files += 1;
        self.events += file.events;
        self.bytes += file.bytes;
        self.recent_files.push_front(file);
        self.recent_files.truncate(RECENT_FILES_MAX);
    }

    pub(crate) fn count_mismatches(&mut self, sheets: &[Sheet<'_>]) {
        for Sheet { table_path, remedies, mismatches, .. } in sheets {
            let has_room =
                self.remedies.len() < TABLES_MAX || self.remedies.contains_key(table_path);
            if has_room && !mismatches.is_empty() && !remedies.is_empty() {
                self.remedies.entry(table_path.clone()).or_default().add(remedies);
            }
        }
        for (name, count) in sheets.iter().flat_map(|sheet| &sheet.mismatches) {
            let name = String::from_utf8_lossy(name);
            if let Some(total) = self.mismatches.get_mut(&*name) {
                *total += count;
            } else if self.mismatches.len() < NAMES_MAX {
                self.mismatches.insert(name.into(), *count);
            }
        }
    }

    /// Takes each name in the templates, with whether one event has a value for it.
    pub(crate) fn note_fields(&mut self, fields: &[(&str, bool)]) {
        if !self.has_placed_event {
            self.has_placed_event = true;
            self.absent_fields = fields.iter().map(|(name, _)| name.to_string()).collect();
        }
        for (name, is_present) in fields {
            if *is_present {
                self.absent_fields.remove(*name);
            }
        }
    }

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
    /// The counts as they stand.
    pub fn get(&self) -> Tally {
        self.0.lock().clone()
    }

    pub(crate) fn edit(&self) -> MutexGuard<'_, Tally> {
        self.0.lock()
    }
}
