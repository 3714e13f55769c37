//! Checkpoints: the log's state, stored in two preallocated files that are written in turn.
//!
//! Each file holds a snapshot of the state, followed by records of changes. An update appends to
//! one file the changes that it lacks. Once they outgrow the snapshot, a new snapshot replaces all.
//!
//! - An update writes about what it changed, however large the state is.
//! - One copy is always whole and synced, so a torn write costs only the update that made it.
//! - Each copy is complete by itself, and at most one update behind the other.
//! - An update needs no new disk space, so a consumer can acknowledge on a full disk.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::disk::File;
use crate::error::Context;
use crate::state::{Change, LogState, version_1};
use crate::wire::{Get, Put};
use crate::{Disk, Error, Result};

pub(crate) const FILE_NAMES: [&str; 2] = ["checkpoint-a", "checkpoint-b"];
const MAGIC: [u8; 8] = *b"LWCHECKP";
const VERSION: u32 = 2;
/// The most that a record takes besides its changes.
const HEADER_BYTES: usize = 28;
const RESERVED_BYTES: u64 = 256 << 10;
/// Even after the smallest snapshot, this many bytes of changes may be appended.
const APPENDED_BYTES_MIN: u64 = 32 << 10;
const STATE_BYTES_MAX: u64 = 1 << 30;

/// Which file holds the newest intact copy of the state.
pub(crate) struct NewestCopy {
    generation: u64,
    slot: usize,
    /// The bytes of the file's intact records.
    bytes: Vec<u8>,
}

pub(crate) fn read(disk: &dyn Disk, dir: &Path) -> Result<Option<(LogState, NewestCopy)>> {
    let mut files = Vec::new();
    for (slot, path) in FILE_NAMES.iter().map(|name| dir.join(name)).enumerate() {
        match disk.read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            bytes => files.push((slot, bytes.or_io("read", &path)?, path)),
        }
    }
    let mut copies = Vec::new();
    for (slot, bytes, path) in &files {
        match IntactRecords::find(bytes) {
            Some(IntactRecords { version, .. }) if !(1..=VERSION).contains(&version) => {
                return Err(Error::UnknownFormat { path: path.clone(), version });
            }
            found => copies.extend(found.map(|records| (*slot, records))),
        }
    }
    copies.sort_by_key(|(_, records)| Reverse(records.generation));
    Ok(copies.into_iter().find_map(
        |(slot, IntactRecords { version, generation, payloads, bytes })| {
            let state = if version == 1 {
                version_1::decode(payloads[0])
            } else {
                LogState::decode(payloads)
            };
            Some((state?, NewestCopy { generation, slot, bytes: bytes.into() }))
        },
    ))
}

/// The intact records at the start of a file.
struct IntactRecords<'a> {
    version: u32,
    /// The generation of the last record.
    generation: u64,
    payloads: Vec<&'a [u8]>,
    bytes: &'a [u8],
}

impl<'a> IntactRecords<'a> {
    fn find(file: &'a [u8]) -> Option<Self> {
        let mut rest = file.strip_prefix(&MAGIC)?;
        let (mut checksum, version) = (rest.get_u32()?, rest.get_u32()?);
        let (generation, payload) = (rest.get_u64()?, rest.get_bytes()?);
        let bytes = &file[..file.len() - rest.len()];
        if checksum != crc32fast::hash(&bytes[12..]) {
            return None;
        }
        let mut records = Self { version, generation, payloads: vec![payload], bytes };
        while version == VERSION
            && let Some(next_checksum) = rest.get_u32()
            && let Some(generation) = rest.get_u64().filter(|next| *next > records.generation)
            && let Some(payload) = rest.get_bytes()
            && let bytes = &file[..file.len() - rest.len()]
            && next_checksum == chained(checksum, &bytes[records.bytes.len() + 4..])
        {
            checksum = next_checksum;
            records.generation = generation;
            records.bytes = bytes;
            records.payloads.push(payload);
        }
        Some(records)
    }
}

/// Each record's checksum is seeded with the previous record's, so a stale record from before the
/// file's latest snapshot is not valid.
fn chained(previous: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(previous);
    hasher.update(bytes);
    hasher.finalize()
}

/// Where a file's records end.
#[derive(Clone, Copy)]
struct RecordsEnd {
    offset: u64,
    checksum: u32,
    /// No record is appended that would end beyond this offset.
    offset_max: u64,
}

struct CheckpointFile {
    path: PathBuf,
    file: Box<dyn File>,
    len: u64,
    /// `None` if the next write must be a snapshot.
    end: Option<RecordsEnd>,
    /// Changes that the state has and this file lacks.
    unwritten: Vec<u8>,
}

impl CheckpointFile {
    fn open(disk: &dyn Disk, path: PathBuf) -> Result<Self> {
        let file = match disk.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => disk.create(&path),
            opened => opened,
        };
        let mut slot = Self {
            file: file.or_io("open", &path)?,
            len: disk.len(&path).or_io("inspect", &path)?,
            path,
            end: None,
            unwritten: Vec::new(),
        };
        slot.reserve(RESERVED_BYTES)?;
        Ok(slot)
    }

    fn reserve(&mut self, len: u64) -> Result<()> {
        if self.len < len {
            self.file.allocate(len).or_io("reserve space for", &self.path)?;
            self.len = len;
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(offset, bytes).or_failed("write", &self.path)?;
        self.file.sync().or_failed("sync", &self.path)
    }
}

/// An update that is ready to be written.
pub(crate) struct PreparedRecord {
    record: Vec<u8>,
    end: RecordsEnd,
    /// The encoded changes, which the other file will then lack.
    changes: Vec<u8>,
}

pub(crate) struct Checkpoints {
    slots: [CheckpointFile; 2],
    newest_slot: usize,
    generation: u64,
}

impl Checkpoints {
    /// The caller syncs the directory, since the files may be new.
    pub(crate) fn open(disk: &dyn Disk, dir: &Path, stored: Option<NewestCopy>) -> Result<Self> {
        let [a, b] = FILE_NAMES.map(|name| CheckpointFile::open(disk, dir.join(name)));
        let mut checkpoints = Self { slots: [a?, b?], newest_slot: 0, generation: 0 };
        if let Some(stored) = stored {
            // A killed process may have left this copy in the page cache only, and we are about to
            // overwrite the other. After a failed fsync, only a new write marks the pages dirty.
            checkpoints.slots[stored.slot].write(0, &stored.bytes)?;
            checkpoints.newest_slot = stored.slot;
            checkpoints.generation = stored.generation;
        }
        Ok(checkpoints)
    }

    /// Remembers a change that was already applied to the state, so that each file's next write has
    /// it.
    pub(crate) fn note(&mut self, change: &Change) {
        for slot in &mut self.slots {
            change.encode(&mut slot.unwritten);
        }
    }

    /// Whether the newest copy lacks a change that was noted.
    pub(crate) fn is_behind(&self) -> bool {
        !self.slots[self.newest_slot].unwritten.is_empty()
    }

    /// Makes the next write to each file a snapshot.
    pub(crate) fn start_over(&mut self) {
        for slot in &mut self.slots {
            slot.end = None;
        }
    }

    /// Encodes the record that brings the older file up to `state` plus `changes`. It does no I/O.
    pub(crate) fn prepare(&self, state: &mut LogState, changes: &[Change]) -> PreparedRecord {
        let slot = &self.slots[1 - self.newest_slot];
        let mut encoded = Vec::new();
        for change in changes {
            change.encode(&mut encoded);
        }
        let appended_bytes = (HEADER_BYTES + slot.unwritten.len() + encoded.len()) as u64;
        let follows =
            slot.end.filter(|end| end.offset + appended_bytes <= end.offset_max.min(slot.len));

        let mut record = if follows.is_some() { Vec::new() } else { MAGIC.to_vec() };
        let checksum_at = record.len();
        record.put_u32(0);
        if follows.is_none() {
            record.put_u32(VERSION);
        }
        record.put_u64(self.generation.saturating_add(1));
        record.put_u32(0);
        let payload_at = record.len();
        match follows {
            Some(_) => record.extend_from_slice(&slot.unwritten),
            None => state.encode(&mut record),
        }
        record.extend_from_slice(&encoded);
        let payload_bytes = (record.len() - payload_at) as u32;
        record[payload_at - 4..payload_at].copy_from_slice(&payload_bytes.to_le_bytes());

        let len = record.len() as u64;
        let offset_max = len + len.max(APPENDED_BYTES_MIN);
        let start = follows.unwrap_or(RecordsEnd { offset: 0, checksum: 0, offset_max });
        let checksum = chained(start.checksum, &record[checksum_at + 4..]);
        record[checksum_at..checksum_at + 4].copy_from_slice(&checksum.to_le_bytes());
        let end = RecordsEnd { offset: start.offset + len, checksum, ..start };
        PreparedRecord { record, end, changes: encoded }
    }

    pub(crate) fn write(
        &mut self,
        PreparedRecord { record, end, changes }: PreparedRecord,
    ) -> Result<()> {
        let bytes = record.len() as u64;
        if bytes > STATE_BYTES_MAX {
            let (what, bytes_max) = ("the consumers' state", STATE_BYTES_MAX);
            return Err(Error::TooLarge { what, bytes, bytes_max });
        }
        for slot in &mut self.slots {
            // Grow early, since the disk may be full by the time the room is needed.
            if slot.len < 2 * end.offset && slot.reserve(3 * end.offset).is_err() {
                slot.reserve(end.offset)?;
            }
        }
        let slot = &mut self.slots[1 - self.newest_slot];
        slot.write(end.offset - bytes, &record)?;
        slot.end = Some(end);
        slot.unwritten = Vec::new();
        self.slots[self.newest_slot].unwritten.extend(changes);
        self.newest_slot = 1 - self.newest_slot;
        self.generation = self.generation.saturating_add(1);
        Ok(())
    }

    /// One of the two files that someone has removed or replaced.
    pub(crate) fn vanished(&self) -> Option<PathBuf> {
        let slot = self.slots.iter().find(|slot| slot.file.has_vanished())?;
        Some(slot.path.clone())
    }
}
