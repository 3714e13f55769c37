//! What a load tells its caller.

use std::path::PathBuf;

use logweir_sinks::Tally;

use crate::Error;

/// How far a running load has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct LoadProgress {
    /// How many events of this run the sink has taken from the log.
    pub events: u64,
    /// Roughly how many bytes of the input files have been loaded.
    pub bytes: u64,
    /// The size of all input files in bytes, or `None` if an input is a pipe.
    pub total_bytes: Option<u64>,
    /// Whether everything is published, and the load only waits out the store's `settle` time.
    pub is_settling: bool,
}

/// What a load did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LoadReport {
    /// What this run published.
    pub tally: Tally,
    /// Inputs of which an earlier run had loaded a part.
    pub resumed: Vec<PathBuf>,
    /// How many dead letters of earlier runs were tried again.
    pub retried: u64,
    /// Whether the destination had been emptied since the last run, so that progress was reset.
    pub was_emptied: bool,
    /// What has happened to tables in a catalog since earlier runs, so that they may lack events which
    /// this run skipped. Each is a sentence such as "the table logs.web was rolled back".
    pub lost_commits: Vec<String>,
    /// Other decisions about inputs, as sentences for the user.
    pub notices: Vec<String>,
    /// Inputs that were not loaded, because their events are there already.
    pub skipped: Vec<Skipped>,
    /// How many events became dead letters in this run, including those that were tried again.
    pub dead_letters: u64,
    /// The files that hold this run's dead letters.
    pub dead_letter_files: Vec<PathBuf>,
    /// The first few dead letters of this run.
    pub dead_letter_samples: Vec<DeadLetterSample>,
    /// Why inputs were refused, or not read to their end. What came before that point is loaded.
    pub errors: Vec<Error>,
    /// Whether the load was stopped before the end of its input.
    pub stopped: bool,
}

/// An input that was not loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's description explains its fields")]
pub enum Skipped {
    /// The input's `events` were loaded before. `files_missing` is 0, since a table's files may be rewritten.
    Loaded { path: PathBuf, events: u64, files_missing: u64 },
    /// The input has the same events as `twin`, another input of this load.
    SameContent { path: PathBuf, twin: PathBuf },
}

/// Where a dead letter came from, and why it is one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterSample {
    /// The event's input, or `None` if an earlier run read it.
    pub path: Option<PathBuf>,
    /// The line on which the event ends, or `None` if it came from a pipe or an earlier run.
    pub line: Option<u64>,
    /// Why the event could not be delivered.
    pub reason: String,
}
