//! The part of a file's name that tells it from the others.

use std::fmt;

use logweir_wal::{Consumer, Position};
use xxhash_rust::xxh3::xxh3_64;

/// What stands between a file's prefix and its suffix.
///
/// Another agent can pick the same name in Flume's styles. The later file is then written again
/// under another, except on S3, where a [`FileId`] follows from the start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileNames {
    /// A dash and a [`FileId`].
    #[default]
    Unique,
    /// As Flume's HDFS sink: a dot and a rising number, which is at least the time in milliseconds.
    Flume,
    /// As Flume's `file_roll`: the time of the sink's start in milliseconds, a dash and a count.
    FlumeRoll,
    /// The same, with that time as `YYYYMMDDhhmmss` in UTC.
    FlumeRollTime,
}

impl FileNames {
    /// The most bytes that it adds to a final or a temporary name.
    pub(crate) fn bytes_max(self) -> usize {
        const NUMBER: usize = u64::MAX.ilog10() as usize + 1;
        let id = "-".len() + NUMBER + "-".len() + 16;
        match self {
            Self::Unique => id,
            Self::Flume => ".".len() + NUMBER + id,
            Self::FlumeRoll | Self::FlumeRollTime => "YYYYMMDDhhmmss-".len() + NUMBER + id,
        }
    }
}

/// What stands between a published file's prefix and its suffix, as in
/// `part-000000053615-5f0c2a91d3b7e644.orc`. Names sort in the order of their events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    /// The position of the file's first event.
    pub first_position: Position,
    /// Differs between logs and between sinks, so that several can share a folder.
    writer: u32,
    /// Differs between tries, and between copies of one log.
    attempt: u32,
}

impl FileId {
    pub(super) fn new(log: &Consumer, first_position: Position, count: u64) -> Self {
        let (now, salt) = (log.channel().clock().unix_nanos(), log.channel().opening_salt());
        let moment = [now.to_le_bytes(), salt.to_le_bytes(), count.to_le_bytes()];
        Self {
            first_position,
            writer: Self::writer(log),
            attempt: xxh3_64(moment.as_flattened()) as u32,
        }
    }

    /// Its random-looking part alone.
    pub(super) fn mark(self) -> u64 {
        u64::from(self.writer) << 32 | u64::from(self.attempt)
    }

    fn writer(log: &Consumer) -> u32 {
        xxh3_64(&[&log.channel().identity().to_le_bytes(), log.name().as_bytes()].concat()) as u32
    }

    /// The id in a file's name, if the sink that reads `log` published that file.
    pub fn published_by(log: &Consumer, file_name: &str) -> Option<Self> {
        let writer = Self::writer(log);
        let (before, after) = file_name
            .rsplit_once(&format!("-{writer:08x}"))
            .filter(|_| !file_name.starts_with('.'))?;
        let attempt = u32::from_str_radix(after.get(..8)?, 16).ok()?;
        Some(Self { first_position: before.rsplit_once('-')?.1.parse().ok()?, writer, attempt })
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012}-{:08x}{:08x}", self.first_position, self.writer, self.attempt)
    }
}
