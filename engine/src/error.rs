//! Errors of pipelines, configurations and commands.

use std::io;
use std::path::{Path, PathBuf};

use logweir_sinks::BoxError;

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// A configuration file is wrong. `problem` starts with the key, if there is one.
    #[error("{}:{line}: {problem}", file.display())]
    Config { file: PathBuf, line: usize, problem: String },

    /// An option of a source or a sink is wrong. `key` is its name in a configuration file.
    #[error("{key}: {problem}")]
    Setting { key: String, problem: String },

    /// The parts of a pipeline do not fit together, or do not fit what its log holds.
    #[error("{0}")]
    Pipeline(String),

    /// A file or a folder could not be used.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    /// Writing to the output failed.
    #[error("cannot write the output: {0}")]
    Output(io::Error),

    /// A source could not bind its address.
    #[error("cannot listen on {address}: {cause}; stop whatever uses it, or change `listen`")]
    Listen { address: String, cause: io::Error },

    /// A source ended with an error.
    #[error("source {name}: {cause}")]
    Source { name: String, cause: BoxError },

    /// A load gave up on its destination.
    #[error("{0}; nothing is lost, so fix that and run the same command again")]
    Stalled(String),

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
