//! A channel's options. All of them may change between one opening and the next.

use std::sync::Arc;

use crate::{Clock, Disk, Error, LocalDisk, Result, SystemClock};

/// Offsets in a segment are 32 bits wide.
const SEGMENT_BYTES_MAX: u64 = 1 << 30;
const SEGMENT_BYTES_MIN: u64 = 512;

/// Options for [`Channel::open`](crate::Channel::open).
///
/// ```
/// let mut options = logweir_wal::Options::default();
/// options.bytes_max = 1 << 30;
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The cap on the size of all segments together, in bytes. At the cap, commits wait. Default:
    /// 10 GiB.
    pub bytes_max: u64,

    /// The size of a segment in bytes, the unit in which disk space is freed. It is limited to an
    /// eighth of `bytes_max`, and a larger transaction gets a segment of its own. Default: 16 MiB.
    pub segment_bytes: u64,

    /// The bytes of disk space that the log leaves free for output and dead letters. It leaves at
    /// most half of the space that it could use, so that small disks work. Default: 1 GiB.
    pub free_bytes_min: u64,

    /// What to do when synced events cannot be read. Default: [`OnDamage::Skip`].
    pub on_damage: OnDamage,

    /// The identity to give a new log. Default: a random one.
    pub identity: Option<u128>,

    /// A number that goes into the [ids of commits](crate::Event::commit_id), and must differ each
    /// time that the log or a copy of it is opened. Set it only in a simulation. Default: a random
    /// one.
    pub opening_salt: Option<u64>,

    /// The file system that holds the log. Default: [`LocalDisk`].
    pub disk: Arc<dyn Disk>,

    /// The source of time for events' stamps and sinks' timers. Default: [`SystemClock`].
    pub clock: Arc<dyn Clock>,
}

/// What to do when synced events cannot be read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnDamage {
    /// Keep the bytes aside, report the positions, and deliver everything that is intact.
    #[default]
    Skip,
    /// Deliver nothing past the damage, and return [`Error::Damaged`].
    Stop,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bytes_max: 10 << 30,
            segment_bytes: 16 << 20,
            free_bytes_min: 1 << 30,
            on_damage: OnDamage::default(),
            identity: None,
            opening_salt: None,
            disk: Arc::new(LocalDisk),
            clock: Arc::new(SystemClock),
        }
    }
}

impl Options {
    pub(crate) fn clamped(mut self) -> Result<Self> {
        self.segment_bytes = self.segment_bytes.min(self.bytes_max / 8).min(SEGMENT_BYTES_MAX);
        if self.segment_bytes < SEGMENT_BYTES_MIN {
            return Err(Error::Invalid(format!(
                "a log needs a cap of at least {} bytes and segments of at least {SEGMENT_BYTES_MIN}",
                8 * SEGMENT_BYTES_MIN
            )));
        }
        Ok(self)
    }

    /// The size of a new segment that starts with a frame of `frame_bytes`.
    pub(crate) fn file_bytes_for(&self, frame_bytes: usize) -> u64 {
        self.segment_bytes.max((crate::segment::HEADER_BYTES + frame_bytes) as u64)
    }

    pub(crate) fn frame_bytes_max(&self) -> u64 {
        self.bytes_max.min(SEGMENT_BYTES_MAX) - crate::segment::HEADER_BYTES as u64
    }
}
