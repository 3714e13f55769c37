//! Finds a key's record, with about six bytes of memory for each key.
//!
//! Each file has a hash table. An entry is a record's slot and some more bits of its key's hash,
//! so a new key is nearly always known to be new without reading the disk.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashTable;
use logweir_wal::Clock;
use parking_lot::RwLock;

use super::files::{IndexFolder, Manifest, RECORDS_PER_FILE, RecordLocation, SLOT_BITS};
use super::record::{Fingerprint, KeyRecord};
use super::{Digest, is_expired};
use crate::{Error, Result};

const SLOT_MASK: u32 = (1 << SLOT_BITS) - 1;

pub(super) struct KeyIndex {
    folder: IndexFolder,
    tables: RwLock<Tables>,
    clock: Arc<dyn Clock>,
    opened_at: Duration,
    uptime_seconds_before: u32,
}

#[derive(Default)]
struct Tables {
    by_file: BTreeMap<u64, HashTable<u32>>,
    /// It is seeded at random, so that a sender cannot choose keys that crowd one bucket.
    hasher: RandomState,
}

/// The bits above the slot in an entry. The table itself uses the hash's lowest and highest bits.
fn tag(hash: u64) -> u32 {
    (hash >> 16) as u32 & !SLOT_MASK
}

impl Tables {
    fn insert(&mut self, location: RecordLocation, record: &KeyRecord) {
        let hash = self.hasher.hash_one(record.fingerprint);
        let new_table = || HashTable::with_capacity(RECORDS_PER_FILE as usize);
        let table = self.by_file.entry(location.file).or_insert_with(new_table);
        let rehash = |_: &u32| unreachable!("a table has room for a whole file");
        table.insert_unique(hash, tag(hash) | location.slot, rehash);
    }
}

impl KeyIndex {
    /// Reads the files that `manifest` lists. Also says whether they still hold all that it counts.
    pub(super) fn load(
        folder: IndexFolder,
        manifest: &mut Manifest,
        clock: Arc<dyn Clock>,
    ) -> Result<(Self, bool)> {
        let mut tables = Tables::default();
        let is_whole =
            manifest.load(&folder, |location, record| tables.insert(location, record))?;
        let index = Self {
            folder,
            tables: RwLock::new(tables),
            opened_at: clock.elapsed(),
            clock,
            uptime_seconds_before: manifest.uptime_seconds,
        };
        Ok((index, is_whole))
    }

    /// How long the index has been open, over all runs. The wall clock plays no part in it.
    pub(super) fn uptime_seconds(&self) -> u32 {
        let seconds = self.clock.elapsed().saturating_sub(self.opened_at).as_secs();
        self.uptime_seconds_before.saturating_add(seconds.try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn add(&self, locations: &[RecordLocation], records: &[KeyRecord]) {
        let mut tables = self.tables.write();
        for (location, record) in locations.iter().zip(records) {
            tables.insert(*location, record);
        }
    }

    pub(super) fn forget_unlisted(&self, manifest: &Manifest) {
        self.tables.write().by_file.retain(|file, _| manifest.lists(*file));
    }

    /// The locations that may hold a key, newest first. It does not read the disk.
    pub(super) fn candidates(&self, fingerprint: Fingerprint) -> Vec<RecordLocation> {
        let tables = self.tables.read();
        let hash = tables.hasher.hash_one(fingerprint);
        let mut locations = Vec::new();
        for (file, table) in &tables.by_file {
            for entry in table.iter_hash(hash).filter(|entry| **entry & !SLOT_MASK == tag(hash)) {
                locations.push(RecordLocation { file: *file, slot: entry & SLOT_MASK });
            }
        }
        locations.sort_by(|first, second| second.cmp(first));
        locations
    }

    /// Reads the candidates from the disk, and returns the key's digest unless it has expired.
    pub(super) fn find(
        &self,
        fingerprint: Fingerprint,
        candidates: &[RecordLocation],
    ) -> Result<Option<Digest>> {
        for location in candidates {
            match self.folder.read(*location)? {
                Some(record) if record.fingerprint == fingerprint => {
                    let is_live = !is_expired(record.added_seconds, self.uptime_seconds());
                    return Ok(is_live.then_some(record.digest));
                }
                None if self.tables.read().by_file.contains_key(&location.file) => {
                    return Err(Error::Damaged("a record is damaged or missing".into()));
                }
                // The record is another key's, or its file has just expired.
                _ => {}
            }
        }
        Ok(None)
    }
}
