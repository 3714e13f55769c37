//! Errors of pipelines, configurations and loads.

use std::io;
use std::path::{Path, PathBuf};

use logweir_sinks::{BoxError, ErrorKind};

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not start, or could not go on.
///
/// The message is complete: it includes the cause, which is also the error's
/// [`source`](std::error::Error::source).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
#[rustfmt::skip]
pub enum Error {
    /// A configuration file is wrong. `problem` starts with the key, if there is one.
    #[error("{}:{line}: {problem}", file.display())]
    Config { file: PathBuf, line: usize, problem: String },

    /// An option of a source or a sink is wrong. `key` is its name in a configuration file.
    #[error("{key}: {problem}")]
    Setting { key: String, problem: String },

    /// The call is wrong, such as a route for a sink that does not exist. Correct the arguments.
    #[error("{0}")]
    Invalid(String),

    /// A load cannot take an input as it is. `place` is the input's path, and the line if known.
    #[error("{place}: {problem}")]
    Input { place: String, problem: String },

    /// A log still holds events or progress for a source, a sink or a channel that is gone. Say
    /// whether that part was renamed or retired, as the message describes.
    #[error("{0}")]
    Stranded(String),

    /// A reload changes a key that only a restart can change. The old configuration still runs.
    #[error("{key}: a reload cannot change, rename or remove it; put it back, or restart the agent")]
    NeedsRestart { key: String },

    /// A file or a folder could not be used.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, #[source] cause: io::Error },

    /// Writing to the output failed.
    #[error("cannot write the output: {0}")]
    Output(#[source] io::Error),

    /// A source or the admin server could not bind its address.
    #[error("cannot listen on {address}: {cause}; stop whatever uses it, or change `listen`")]
    Listen { address: String, #[source] cause: io::Error },

    /// A source ended with an error.
    #[error("source {name}: {cause}")]
    Source { name: String, #[source] cause: BoxError },

    /// A sink was failing when the pipeline drained. Its events stay in the log for the next start.
    #[error("sink {sink} could not deliver everything; nothing is lost, so fix that and start again")]
    Undelivered { sink: String, #[source] cause: BoxError },

    /// A load gave up on its destination. Running the same load again continues it.
    #[error("{0}; nothing is lost, so fix that and run the same command again")]
    Stalled(#[source] BoxError),

    /// A destination or a running agent does not answer. Try again later.
    #[error("{0}")]
    Unreachable(#[source] BoxError),

    /// A file that logweir wrote is damaged.
    #[error("{0}")]
    Damaged(String),

    /// A newer release wrote the log of a load. Nothing was changed.
    #[error("{} was written by a newer release; load with that one", dir.display())]
    NewerRelease { dir: PathBuf },

    /// A task or a thread panicked. Nothing that was committed is lost.
    #[error("{0}")]
    Panicked(#[source] BoxError),

    /// A sink could not be made, or could not deliver.
    #[error(transparent)]
    Sink(logweir_sinks::Error),

    /// The log failed.
    #[error(transparent)]
    Log(#[from] logweir_wal::Error),
}

impl Error {
    /// Makes an [`Error::Setting`].
    pub fn setting(key: &str, problem: impl ToString) -> Self {
        Self::Setting { key: key.into(), problem: problem.to_string() }
    }

    /// What the caller can do about this error.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Config { .. } | Self::Setting { .. } => ErrorKind::InvalidInput,
            Self::Invalid(_) | Self::Input { .. } => ErrorKind::InvalidInput,
            Self::Stranded(_) | Self::NeedsRestart { .. } => ErrorKind::Conflict,
            Self::Io { cause, .. } | Self::Listen { cause, .. } => match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
                io::ErrorKind::InvalidData => ErrorKind::Damaged,
                io::ErrorKind::Unsupported => ErrorKind::Unsupported,
                _ => ErrorKind::Unavailable,
            },
            Self::Source { cause, .. } => {
                cause.downcast_ref().map_or(ErrorKind::Unavailable, Self::kind)
            }
            Self::Output(_) | Self::Undelivered { .. } => ErrorKind::Unavailable,
            Self::Stalled(_) | Self::Unreachable(_) => ErrorKind::Unavailable,
            Self::Damaged(_) => ErrorKind::Damaged,
            Self::NewerRelease { .. } => ErrorKind::Unsupported,
            Self::Panicked(_) => ErrorKind::Internal,
            Self::Sink(error) => error.kind(),
            Self::Log(error) => error.into(),
        }
    }

    pub(crate) fn input(path: &Path, problem: impl Into<String>) -> Self {
        Self::Input { place: path.display().to_string(), problem: problem.into() }
    }
}

impl From<logweir_sinks::Error> for Error {
    fn from(error: logweir_sinks::Error) -> Self {
        use logweir_sinks::Error::{Config, Log, Setting};
        match error {
            Config { file, line, problem } => Self::Config { file, line, problem },
            Setting { key, problem } => Self::Setting { key, problem },
            Log(error) => Self::Log(error),
            other => Self::Sink(other),
        }
    }
}

pub(crate) trait Context<T> {
    fn or_io(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn or_io(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.as_ref().into(), cause: cause.into() })
    }
}
