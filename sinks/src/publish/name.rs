//! The part of a file's name that tells it from the others.

use std::fmt;

use logweir_wal::{Consumer, Position};
use xxhash_rust::xxh3::xxh3_64;

use super::memos::{NUMBER_KEY, PublishMemos};
use crate::Result;

/// What stands between a file's prefix and its suffix.
///
/// In Flume's styles two agents can pick the same name. The later file is then written again under
/// another name. On S3 these styles always add a [`FileId`] instead.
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
    /// As [`FlumeRoll`](Self::FlumeRoll), with the time as `YYYYMMDDhhmmss` in UTC.
    FlumeRollTime,
}

impl FileNames {
    /// The most bytes that this style adds to a final or a temporary name.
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
    /// Differs between attempts, and between copies of one log.
    attempt: u32,
}

impl FileId {
    fn new(log: &Consumer, first_position: Position, count: u64) -> Self {
        let (now, salt) = (log.channel().clock().unix_nanos(), log.channel().opening_salt());
        let moment = [now.to_le_bytes(), salt.to_le_bytes(), count.to_le_bytes()];
        Self {
            first_position,
            writer: Self::writer(log),
            attempt: xxh3_64(moment.as_flattened()) as u32,
        }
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

/// The counters from which one run makes its names.
pub(super) struct NameMaker {
    started: jiff::Timestamp,
    name_count: u64,
    mark_count: u64,
    /// The number in the latest name of the style [`FileNames::Flume`].
    number: Option<i64>,
}

impl NameMaker {
    pub(super) fn recover(memos: &PublishMemos, log: &Consumer) -> Result<Self> {
        let now = log.channel().clock().unix_nanos();
        let started = jiff::Timestamp::from_nanosecond(now.into()).unwrap_or_default();
        Ok(Self { started, name_count: 0, mark_count: 0, number: memos.get(NUMBER_KEY, log)? })
    }

    /// Counts a new name, and appends to `stem` what Flume would in this style.
    pub(super) fn next_stem(
        &mut self,
        style: FileNames,
        stem: &str,
        memos: &mut PublishMemos,
        log: &Consumer,
    ) -> String {
        self.name_count += 1;
        let (started, count) = (self.started, self.name_count);
        match style {
            FileNames::Unique => stem.into(),
            FileNames::Flume => {
                let now = log.channel().clock().unix_nanos() / 1_000_000;
                let number = self.number.map_or(now, |last| now.max(last + 1));
                memos.set(NUMBER_KEY, self.number.insert(number));
                format!("{stem}.{number}")
            }
            FileNames::FlumeRoll => format!("{stem}{}-{count}", started.as_millisecond()),
            FileNames::FlumeRollTime => {
                format!("{stem}{}-{count}", started.strftime("%Y%m%d%H%M%S"))
            }
        }
    }

    pub(super) fn latest_id(&self, first_position: Position, log: &Consumer) -> FileId {
        FileId::new(log, first_position, self.name_count)
    }

    pub(super) fn new_mark(&mut self, log: &Consumer) -> u64 {
        self.mark_count += 1;
        let FileId { writer, attempt, .. } = FileId::new(log, 0, self.mark_count);
        u64::from(writer) << 32 | u64::from(attempt)
    }

    /// Skips some numbers after a name was taken, or two busy writers would collide at every name.
    pub(super) fn skip_ahead(&mut self, seed: &str, memos: &mut PublishMemos) {
        let skip = 1 + xxh3_64(seed.as_bytes()) % 1000;
        self.name_count += skip;
        if let Some(number) = &mut self.number {
            *number += skip as i64;
            memos.set(NUMBER_KEY, number);
        }
    }
}
