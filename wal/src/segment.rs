//! A segment is one file of frames. Its name holds its number and its first position.
//!
//! Each frame has its own checksums, so the header matters only for its format version and the
//! log's identity. That tells another log's file from ours, and survives the loss of both
//! checkpoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::Mapping;
use crate::frame::Binding;
use crate::index::Index;
use crate::wire::{Get, Put};
use crate::{Error, Position, Result};

pub(crate) const HEADER_BYTES: usize = 32;
const MAGIC: [u8; 8] = *b"LWSEGMNT";
/// Version 1 differs only in that its frames have no origin.
const VERSION: u32 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SegmentName {
    pub number: u64,
    pub first_position: Position,
}

impl SegmentName {
    pub(crate) fn parse(file_name: &str) -> Option<Self> {
        let (number, first_position) = file_name.strip_suffix(".log")?.split_once('-')?;
        let field = |text: &str| u64::try_from(text.parse::<i64>().ok()?).ok();
        let name = Self { number: field(number)?, first_position: field(first_position)? };
        (name.file_name() == file_name).then_some(name)
    }

    fn file_name(&self) -> String {
        format!("{:012}-{:016}.log", self.number, self.first_position)
    }

    pub(crate) fn path(&self, dir: &Path) -> PathBuf {
        dir.join(self.file_name())
    }
}

pub(crate) fn encode_header(identity: u128) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    header.put_u32(VERSION);
    header.extend_from_slice(&identity.to_le_bytes());
    header.put_u32(crc32fast::hash(&header));
    header
}

/// The log's identity, or `None` if the header is damaged or was never written.
pub(crate) fn decode_header(segment: &[u8], path: &Path) -> Result<Option<u128>> {
    let fields = |mut input: &[u8]| {
        let (magic, version, identity) = (input.get_array()?, input.get_u32()?, input.get_array()?);
        let intact = input.get_u32()? == crc32fast::hash(&segment[..HEADER_BYTES - 4]);
        (intact && magic == MAGIC).then(|| (version, u128::from_le_bytes(identity)))
    };
    match fields(segment) {
        Some((1..=VERSION, identity)) => Ok(Some(identity)),
        Some((version, _)) => Err(Error::UnknownFormat { path: path.into(), version }),
        None => Ok(None),
    }
}

/// One segment. Its file is not reused while a reader holds a reference to this.
pub(crate) struct Segment {
    pub name: SegmentName,
    pub path: PathBuf,
    pub binding: Binding,
    /// The log's identity, for frames that have no origin.
    pub identity: [u8; 16],
    pub index: Mutex<Index>,
}

impl Segment {
    pub(crate) fn new(dir: &Path, identity: u128, name: SegmentName) -> Arc<Self> {
        Arc::new(Self {
            name,
            path: name.path(dir),
            binding: Binding::new(identity, name.number),
            identity: identity.to_le_bytes(),
            index: Mutex::new(Index::new(name.first_position)),
        })
    }
}

/// The durable part of a segment, mapped into memory.
pub(crate) struct SegmentView {
    pub mapping: Mapping,
    pub segment: Arc<Segment>,
    /// Where the segment ended when it was mapped.
    pub end_position: Position,
}

impl SegmentView {
    pub(crate) fn bytes(&self) -> &[u8] {
        (*self.mapping).as_ref()
    }

    pub(crate) fn covers(&self, position: Position) -> bool {
        (self.segment.name.first_position..self.end_position).contains(&position)
    }
}
