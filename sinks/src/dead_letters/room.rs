//! How much of the log's disk dead letters may take.
//!
//! They leave free the space by which the log may still grow, plus `min_free_space`. On a disk that
//! is too small for that, they leave as much free as they take themselves, as the log does. So a few
//! letters fit even when the log is full. That matters, because the log cannot release an event
//! until its letter is written.

use std::fmt;
use std::path::PathBuf;

use logweir_wal::Channel;

use crate::Result;
use crate::common::error::Context;
use crate::publish::DEAD_LETTERS_FOLDER;

/// Even a tiny file takes a block of the disk.
const BLOCK_BYTES: u64 = 4096;
/// Adding up the files costs a call for each, so the sum is reused until this much more is written.
const UNMEASURED_BYTES_MAX: u64 = 1 << 20;
const NO_ROOM: &str = "there is no room for more dead letters";

/// The disk has no room for more dead letters, so a sink's rejected events wait in the log. The
/// sink goes on delivering its other events.
#[derive(Debug, Clone)]
pub struct NoRoom {
    pub(super) folder: PathBuf,
}

impl NoRoom {
    /// Whether the message of a sink's [`Trouble`](crate::Trouble) comes from this error.
    pub fn is_cause_of(message: &str) -> bool {
        message.starts_with(NO_ROOM)
    }
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{NO_ROOM} in {}: they must leave disk space for the log and for `min_free_space`; replay or discard them with `logweir dead-letters`, or free some disk space",
            self.folder.display()
        )
    }
}

impl std::error::Error for NoRoom {}

/// What the dead letters of all of a log's sinks take together.
#[derive(Default)]
pub(super) struct DiskUsage {
    measured_bytes: Option<u64>,
    /// What this sink has written since that measurement.
    unmeasured_bytes: u64,
}

impl DiskUsage {
    /// The free space that the next file must leave.
    pub(super) fn free_bytes_min(&mut self, channel: &Channel) -> Result<u64> {
        let log_growth = channel.bytes_max().saturating_sub(channel.status().kept_bytes);
        let (wanted, free) =
            (channel.free_bytes_min().saturating_add(log_growth), free_bytes(channel)?);
        if free / 2 >= wanted {
            return Ok(wanted);
        }
        let measured = *self.measured_bytes.get_or_insert_with(|| measure(channel));
        Ok(wanted.min(free.saturating_add(measured + self.unmeasured_bytes) / 2))
    }

    pub(super) fn add_file(&mut self, bytes: u64) {
        self.unmeasured_bytes += bytes.next_multiple_of(BLOCK_BYTES);
        if self.unmeasured_bytes >= UNMEASURED_BYTES_MAX {
            *self = Self::default();
        }
    }
}

pub(super) fn free_bytes(channel: &Channel) -> Result<u64> {
    let dir = channel.dir();
    channel.disk().free_bytes(dir).or_store("measure the free space in", &dir.to_string_lossy())
}

/// A file that cannot be seen counts as gone, since a replay may be removing it.
fn measure(channel: &Channel) -> u64 {
    let (disk, root) = (channel.disk(), channel.dir().join(DEAD_LETTERS_FOLDER));
    let mut sinks = disk.list(&root).unwrap_or_default();
    // A simulation must be repeatable, so the calls keep one order.
    sinks.sort();
    let mut bytes = 0;
    for sink in sinks {
        for file in super::files(&**disk, &root.join(sink)).unwrap_or_default() {
            bytes += disk.len(&file).unwrap_or(0).next_multiple_of(BLOCK_BYTES);
        }
    }
    bytes
}
