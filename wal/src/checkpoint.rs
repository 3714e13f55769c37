//! Stores the state in two preallocated files, which are written in turn.
//!
//! Each file is a snapshot of the state, followed by records of changes. An update appends to one
//! file the changes that it lacks. Once those outgrow the snapshot, the file starts over.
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
use crate::state::{Change, State, version_1};
use crate::wire::{Get, Put};
use crate::{Disk, Error, Result};

pub(crate) const FILE_NAMES: [&str; 2] = ["checkpoint-a", "checkpoint-b"];
const MAGIC: [u8; 8] = *b"LWCHECKP";
const VERSION: u32 = 2;
/// The most that a record takes besides its changes.
const HEADER_BYTES: usize = 28;
const RESERVED_BYTES: u64 = 256 << 10;
/// This much may follow even the smallest snapshot.
const APPENDED_BYTES_MIN: u64 = 32 << 10;
const STATE_BYTES_MAX: u64 = 1 << 30;

/// The newest intact copy.
pub(crate) struct Stored {
    generation: u64,
    slot: usize,
    /// The intact start of its file.
    bytes: Vec<u8>,
}

pub(crate) fn read(disk: &dyn Disk, dir: &Path) -> Result<Option<(State, Stored)>> {
    let mut files = Vec::new();
    for (slot, path) in FILE_NAMES.iter().map(|name| dir.join(name)).enumerate() {
        match disk.read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            bytes => files.push((slot, bytes.or_io("read", &path)?, path)),
        }
    }
    let mut copies = Vec::new();
    for (slot, bytes, path) in &files {
        match Records::find(bytes) {
            Some(Records { version, .. }) if !(1..=VERSION).contains(&version) => {
                return Err(Error::UnknownFormat { path: path.clone(), version });
            }
            found => copies.extend(found.map(|records| (*slot, records))),
        }
    }
    copies.sort_by_key(|(_, records)| Reverse(records.generation));
    Ok(copies.into_iter().find_map(|(slot, Records { version, generation, payloads, bytes })| {
        let state =
            if version == 1 { version_1::decode(payloads[0]) } else { State::decode(payloads) };
        Some((state?, Stored { generation, slot, bytes: bytes.into() }))
    }))
}

/// The intact records at the start of a file.
struct Records<'a> {
    version: u32,
    /// That of the last record.
    generation: u64,
    payloads: Vec<&'a [u8]>,
    bytes: &'a [u8],
}

impl<'a> Records<'a> {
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
            (checksum, records.generation, records.bytes) = (next_checksum, generation, bytes);
            records.payloads.push(payload);
        }
        Some(records)
    }
}

/// A record's checksum goes on from the one before it, so that a record which is left from before
/// the file started over is not valid.
fn chained(previous: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(previous);
    hasher.update(bytes);
    hasher.finalize()
}

/// Where a file's records end.
#[derive(Clone, Copy)]
struct End {
    offset: u64,
    checksum: u32,
    /// No record is appended that would end beyond this offset.
    offset_max: u64,
}

struct Slot {
    path: PathBuf,
    file: Box<dyn File>,
    len: u64,
    /// `None` if the next write must be a snapshot.
    end: Option<End>,
    /// Changes that the state has and this file lacks.
    lacking: Vec<u8>,
}

impl Slot {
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
            lacking: Vec::new(),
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
pub(crate) struct Prepared {
    record: Vec<u8>,
    end: End,
    /// What the other copy will lack because of it.
    changes: Vec<u8>,
}

pub(crate) struct Checkpoints {
    slots: [Slot; 2],
    newest_slot: usize,
    generation: u64,
}

impl Checkpoints {
    /// The caller syncs the directory, since the files may be new.
    pub(crate) fn open(disk: &dyn Disk, dir: &Path, stored: Option<Stored>) -> Result<Self> {
        let [a, b] = FILE_NAMES.map(|name| Slot::open(disk, dir.join(name)));
        let mut checkpoints = Self { slots: [a?, b?], newest_slot: 0, generation: 0 };
        if let Some(stored) = stored {
            // A killed process may have left this copy in the cache only, and we are about to
            // overwrite the other. After a failed sync, only writing again marks it as unsynced.
            checkpoints.slots[stored.slot].write(0, &stored.bytes)?;
            (checkpoints.newest_slot, checkpoints.generation) = (stored.slot, stored.generation);
        }
        Ok(checkpoints)
    }

    /// Keeps a change that the state has already, for the next write.
    pub(crate) fn note(&mut self, change: &Change) {
        for slot in &mut self.slots {
            change.encode(&mut slot.lacking);
        }
    }

    /// Whether the newest copy lacks a change that was noted.
    pub(crate) fn is_behind(&self) -> bool {
        !self.slots[self.newest_slot].lacking.is_empty()
    }

    /// Makes the next write to each file a snapshot.
    pub(crate) fn start_over(&mut self) {
        for slot in &mut self.slots {
            slot.end = None;
        }
    }

    /// Makes the record that brings the older copy up to `state` with `changes`. It does no I/O.
    pub(crate) fn prepare(&self, state: &mut State, changes: &[Change]) -> Prepared {
        let slot = &self.slots[1 - self.newest_slot];
        let mut encoded = Vec::new();
        changes.iter().for_each(|change| change.encode(&mut encoded));
        let appended_bytes = (HEADER_BYTES + slot.lacking.len() + encoded.len()) as u64;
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
            Some(_) => record.extend_from_slice(&slot.lacking),
            None => state.encode(&mut record),
        }
        record.extend_from_slice(&encoded);
        let payload_bytes = (record.len() - payload_at) as u32;
        record[payload_at - 4..payload_at].copy_from_slice(&payload_bytes.to_le_bytes());

        let len = record.len() as u64;
        let offset_max = len + len.max(APPENDED_BYTES_MIN);
        let start = follows.unwrap_or(End { offset: 0, checksum: 0, offset_max });
        let checksum = chained(start.checksum, &record[checksum_at + 4..]);
        record[checksum_at..checksum_at + 4].copy_from_slice(&checksum.to_le_bytes());
        let end = End { offset: start.offset + len, checksum, ..start };
        Prepared { record, end, changes: encoded }
    }

    pub(crate) fn write(&mut self, Prepared { record, end, changes }: Prepared) -> Result<()> {
        let bytes = record.len() as u64;
        if bytes > STATE_BYTES_MAX {
            let (what, bytes_max) = ("the consumers' state", STATE_BYTES_MAX);
            return Err(Error::TooLarge { what, bytes, bytes_max });
        }
        for slot in &mut self.slots {
            // Grow well before the room is needed, when the disk may have none to give.
            if slot.len < 2 * end.offset && slot.reserve(3 * end.offset).is_err() {
                slot.reserve(end.offset)?;
            }
        }
        let slot = &mut self.slots[1 - self.newest_slot];
        slot.write(end.offset - bytes, &record)?;
        (slot.end, slot.lacking) = (Some(end), Vec::new());
        self.slots[self.newest_slot].lacking.extend(changes);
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
