//! The log's errors. Each variant tells the caller what it can do next.

use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::Position;

/// The result of a channel operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an error that can be cloned. It is no `Error` itself, unlike a bare `Arc`, so that
/// `source()` returns the inner error, which a caller can downcast.
#[derive(Debug)]
pub struct Cause<E: ?Sized = io::Error>(Arc<E>);

impl<E: ?Sized> Clone for Cause<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E: ?Sized> Deref for Cause<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.0
    }
}

impl<E: ?Sized + fmt::Display> fmt::Display for Cause<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<E: ?Sized> Cause<E> {
    /// Wraps an error, which may be boxed.
    pub fn new(cause: impl Into<Arc<E>>) -> Self {
        Self(cause.into())
    }
}

/// Why a channel operation failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// Nothing was committed. Try again once consumers have caught up.
    #[error("the log in {} is at its size cap or its disk is nearly full; try again once its consumers have caught up", dir.display())]
    Full { dir: PathBuf },

    /// Nothing was committed, and trying again cannot help.
    #[error("{what} takes {bytes} bytes, and the limit is {bytes_max}; split it into smaller ones")]
    TooLarge { what: &'static str, bytes: u64, bytes_max: u64 },

    /// The operation had no effect, and may be tried again.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        #[source]
        cause: Cause,
    },

    /// A write or a sync failed. What it covered may or may not survive, and the channel refuses
    /// all further work: drop it and open it again.
    #[error("cannot {action} {}: {cause}; the log accepts nothing more until it is opened again, so check the disk and restart", path.display())]
    Failed {
        action: &'static str,
        path: PathBuf,
        #[source]
        cause: Cause,
    },

    /// A file of the open log was removed, moved or replaced. The channel takes no more events and
    /// hands out none, but consumers can still acknowledge those that they hold.
    #[error("{} was removed or replaced while the log was open, so the log accepts nothing more; keep clean-up jobs out of its folder, and restart", path.display())]
    Vanished { path: PathBuf },

    /// Another channel, or a batch taken from one, holds the directory.
    #[error("the log in {} is in use; stop the process that has it open, or choose another folder", dir.display())]
    Locked { dir: PathBuf },

    /// A newer release wrote the log. No file was changed.
    #[error("{} has format version {version}, which this release cannot read; nothing was changed, so run the release that wrote it", path.display())]
    UnknownFormat { path: PathBuf, version: u32 },

    /// Synced events cannot be read, under [`OnDamage::Stop`](crate::OnDamage::Stop).
    #[error("the events at positions {} to {} were synced but cannot be read from {}; restore it from a copy, or run `logweir log repair` to go on without them", positions.start, positions.end - 1, path.display())]
    Damaged { path: PathBuf, positions: Range<Position> },

    /// Neither copy of the checkpoint can be read, under [`OnDamage::Stop`](crate::OnDamage::Stop).
    #[error("both checkpoint files in {} are damaged; restore them from a copy, or run `logweir log repair` to deliver the whole log again", dir.display())]
    CheckpointDamaged { dir: PathBuf },

    /// The consumer is open already. Each has one handle at a time.
    #[error("the consumer `{name}` is in use; drop its other handle first")]
    ConsumerInUse { name: String },

    /// The call contradicts the log or the options, and had no effect.
    #[error("{0}")]
    Invalid(String),

    /// The channel was closed.
    #[error("the channel is closed")]
    Closed,
}

/// Names the action and the file behind an I/O error.
pub(crate) trait Context<T> {
    /// For a step that can be retried.
    fn or_io(self, action: &'static str, path: &Path) -> Result<T>;

    /// For a step that leaves the disk in an unknown state.
    fn or_failed(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn or_io(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.into(), cause: Cause::new(cause) })
    }

    fn or_failed(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Failed { action, path: path.into(), cause: Cause::new(cause) })
    }
}

impl Error {
    pub(crate) fn is_out_of_space(&self) -> bool {
        matches!(self, Error::Io { cause, .. } if crate::disk::is_out_of_space(cause))
    }
}
