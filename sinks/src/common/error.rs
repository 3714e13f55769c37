//! Errors of sinks.

use std::io;
use std::path::PathBuf;

use logweir_wal::Cause;

/// Any error. Sinks and formats written by others return this.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a sink could not be made, or could not deliver.
///
/// The message is complete: it includes the cause that `source()` also returns.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// A setting is wrong. `key` is its name in a configuration file.
    #[error("{key}: {problem}")]
    Setting { key: String, problem: String },

    /// A configuration file is wrong. `problem` starts with the key, if there is one.
    #[error("{}:{line}: {problem}", file.display())]
    Config { file: PathBuf, line: usize, problem: String },

    /// The destination failed. The events stay in the log.
    #[error("cannot {action} {path}: {cause}")]
    Store {
        action: &'static str,
        path: String,
        #[source]
        cause: Cause,
    },

    /// The Hive Metastore failed. Files are still published, and are registered later.
    #[error("cannot update the table {table} in the metastore: {cause}")]
    Metastore {
        table: String,
        #[source]
        cause: Cause,
    },

    /// The settings contradict an existing table. The events stay in the log.
    #[error("cannot write to the table {table}: {problem}")]
    Contradiction { table: String, problem: String },

    /// Data files cannot be committed to their table as they are.
    #[error("{count} events for the table {table} are written again, because {reason}")]
    Rewritten { table: String, count: u64, reason: String },
    /// A format failed, and no single event is known to be the cause.
    #[error("cannot encode a file at {path}: {cause}")]
    Encoder {
        path: String,
        #[source]
        cause: Cause<dyn std::error::Error + Send + Sync>,
    },

    /// The sink's record in the log is from a newer release, or from another kind of sink.
    #[error(
        "the log holds a record for the sink `{sink}` that this release cannot read ({problem}); run the release that wrote it, or give this sink another name"
    )]
    UnknownState { sink: String, problem: String },

    /// The rules of routing in the log are from a newer release.
    #[error(
        "the log holds rules of routing that this release cannot read ({0}); run the release that wrote them"
    )]
    UnknownRouting(String),

    /// New routes lack a sink that the log in `dir` still holds something for.
    #[error(
        "the log in {} holds {what} for a sink named `{sink}`, and there is no such sink now; give it that name again, let another take over with `renamed_from = \"{sink}\"`, or give up with `retired_sinks = [\"{sink}\"]` on those that no other member of its group delivers",
        dir.display()
    )]
    SinkMissing { dir: PathBuf, sink: String, what: String },

    /// New routes lack a sink, and `retired_sinks` listed its name already before the sink had it.
    #[error(
        "the log in {} holds {what} for a sink named `{sink}`, which is gone; `retired_sinks` listed that name before this sink had it, so it does not count; put the sink back and take the name off the list, and to give up on the sink, list it again in a later edit",
        dir.display()
    )]
    StaleRetirement { dir: PathBuf, sink: String, what: String },

    /// A log without rules on record shows that its events were accepted under another filter.
    #[error(
        "the log in {} is from an earlier release and does not record its filters, and the filter of the sink `{sink}` would drop events that wait for it; start once with the filters and source names under which they were accepted, and then make the edit",
        dir.display()
    )]
    FilterUnrecorded { dir: PathBuf, sink: String },

    /// Someone removed a file between its rename and our record of that.
    #[error(
        "{path} was removed, or its upload expired, before its publication was recorded, so its events are written again; if it was moved elsewhere, they now exist twice"
    )]
    Vanished { path: String },

    /// The store will never accept a file as it was uploaded.
    #[error("{path} is refused for good, so it is removed and written again: {cause}")]
    Refused {
        path: String,
        #[source]
        cause: Cause,
    },

    /// Another writer was first to publish a file of this name.
    #[error("{path} exists already, so its events are written again under another name")]
    NameTaken { path: String },

    /// A published file did not read back at the end of its settling time.
    #[error(
        "{path} does not read back, perhaps after a power cut of its servers, so it is removed and written again"
    )]
    Unreadable { path: String },

    /// The sink's policy for an error is to stop.
    #[error("{reason}; the policy for that is to stop, so nothing is delivered until a restart")]
    Stopped { reason: String },

    /// The channel failed.
    #[error(transparent)]
    Log(#[from] logweir_wal::Error),
}

impl Error {
    /// Makes an [`Error::Setting`]. Say in `problem` what to write instead.
    pub fn setting(key: &str, problem: impl ToString) -> Self {
        Self::Setting { key: key.into(), problem: problem.to_string() }
    }

    /// What the caller can do about this error.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Setting { .. } | Self::Config { .. } => ErrorKind::InvalidInput,
            Self::Contradiction { .. }
            | Self::SinkMissing { .. }
            | Self::StaleRetirement { .. }
            | Self::FilterUnrecorded { .. }
            | Self::Stopped { .. } => ErrorKind::Conflict,
            // The sink writes the events again by itself.
            Self::Store { .. }
            | Self::Metastore { .. }
            | Self::Vanished { .. }
            | Self::Rewritten { .. }
            | Self::Refused { .. }
            | Self::NameTaken { .. }
            | Self::Unreadable { .. } => ErrorKind::Unavailable,
            Self::UnknownState { .. } | Self::UnknownRouting(_) => ErrorKind::Unsupported,
            Self::Encoder { .. } => ErrorKind::Internal,
            Self::Log(error) => error.into(),
        }
    }
}

/// The class of an error, by the caller's next move. `logweir` and `logweir-sinks` share it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings or the input are wrong. Correct them.
    InvalidInput,
    /// The stored state contradicts the request. Follow the error's message.
    Conflict,
    /// A destination, a disk or another resource cannot be used just now. Retry later.
    Unavailable,
    /// Stored data is damaged. Repair it, or restore it from a copy.
    Damaged,
    /// The request needs another release, or a build with another feature.
    Unsupported,
    /// Code panicked, or has a bug.
    Internal,
}

impl From<&logweir_wal::Error> for ErrorKind {
    fn from(error: &logweir_wal::Error) -> Self {
        use logweir_wal::Error as Log;
        match error {
            Log::TooLarge { .. } | Log::Invalid(_) => Self::InvalidInput,
            Log::Locked { .. } | Log::ConsumerInUse { .. } | Log::Closed => Self::Conflict,
            Log::Damaged { .. } | Log::CheckpointDamaged { .. } | Log::Vanished { .. } => {
                Self::Damaged
            }
            Log::UnknownFormat { .. } => Self::Unsupported,
            _ => Self::Unavailable,
        }
    }
}

/// The start of a value, in quotes, for a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(80)]))
}

/// The last error in the chain of `source()`.
pub(crate) fn root_cause<'a>(
    mut error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

pub(crate) trait Context<T> {
    fn or_store(self, action: &'static str, path: &str) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn or_store(self, action: &'static str, path: &str) -> Result<T> {
        self.map_err(|cause| Error::Store { action, path: path.into(), cause: Cause::new(cause) })
    }
}

/// Runs code that users can supply, turning its panic into an error.
pub(crate) fn contain<T>(call: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(format!("panic: {}", text.unwrap_or("no message")).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_of_a_store_keeps_its_cause_and_says_to_retry() {
        let error = Err::<(), _>(io::Error::other("full")).or_store("create", "/a").unwrap_err();
        assert_eq!(error.to_string(), "cannot create /a: full");
        assert_eq!(root_cause(&error).to_string(), "full");
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }
}
