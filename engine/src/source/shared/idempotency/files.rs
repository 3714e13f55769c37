//! The index on disk: files of records that are only appended to, and are removed whole.
//!
//! The manifest says how many records each file has. It is the state of the indexer's consumer, so
//! it commits together with the acknowledgement of the keys' events.
//!
//! - Records are fsynced before a manifest counts them. A counted record that cannot be read is
//!   therefore lost, and is reported.
//! - Whatever lies beyond the count was never acknowledged, and is overwritten from the log. That
//!   covers torn writes, failed syncs, and a copy whose index is newer than its log.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use logweir_wal::disk::{Access, Disk, File, Mapping};
use serde::{Deserialize, Serialize};

use super::record::{KeyRecord, RECORD_BYTES};
use super::{KEYS_MAX, is_expired};
use crate::Result;
use crate::error::Context;

pub(super) const VERSION: u32 = 2;
/// The bits of a record's number within its file.
pub(super) const SLOT_BITS: u32 = 19;
/// As many as a hash table with `2^SLOT_BITS` buckets holds.
pub(super) const RECORDS_PER_FILE: u32 = (1 << SLOT_BITS) / 8 * 7;

/// Where a record is stored. Later records sort after earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RecordLocation {
    pub file: u64,
    pub slot: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    /// How long the index has been open in all. It is the clock by which keys expire.
    pub uptime_seconds: u32,
    /// Oldest first.
    files: Vec<ListedFile>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct ListedFile {
    number: u64,
    records: u32,
    /// Fewer than `records` once damage has been reported, so that it is reported only once.
    intact: u32,
    last_added_seconds: u32,
}

impl Manifest {
    pub(super) fn new() -> Self {
        Self { version: VERSION, uptime_seconds: 0, files: Vec::new() }
    }

    /// Lists the files that the folder has, for a consumer that has lost its manifest.
    pub(super) fn adopt(folder: &IndexFolder) -> Result<Self> {
        let mut manifest = Self::new();
        for number in folder.numbers()? {
            let path = folder.path(number);
            let records = folder.disk.len(&path).or_io("read", &path)? / RECORD_BYTES as u64;
            let records = records.min(RECORDS_PER_FILE.into()) as u32;
            manifest.files.push(ListedFile { number, records, ..ListedFile::default() });
        }
        Ok(manifest)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn lists(&self, file: u64) -> bool {
        self.files.iter().any(|listed| listed.number == file)
    }

    /// Visits every intact record. Returns false if any has been lost since the last time.
    pub(super) fn load(
        &mut self,
        folder: &IndexFolder,
        mut visit: impl FnMut(RecordLocation, &KeyRecord),
    ) -> Result<bool> {
        let mut is_whole = true;
        for listed in &mut self.files {
            listed.records = listed.records.min(RECORDS_PER_FILE);
            let mapping = folder.map(listed.number, listed.records)?;
            let mut intact = 0;
            for (slot, bytes) in (0..).zip((*mapping).as_ref().as_chunks().0) {
                if let Some(record) = KeyRecord::decode(bytes) {
                    visit(RecordLocation { file: listed.number, slot }, &record);
                    listed.last_added_seconds = record.added_seconds;
                    self.uptime_seconds = self.uptime_seconds.max(record.added_seconds);
                    intact += 1;
                }
            }
            is_whole &= intact >= listed.intact;
            listed.intact = intact;
        }
        self.files.retain(|listed| listed.intact > 0);
        Ok(is_whole)
    }

    /// Writes and fsyncs records, and returns their locations. After an error, drop this manifest and
    /// start again from the one in the log.
    pub(super) fn append(
        &mut self,
        folder: &IndexFolder,
        mut records: &[KeyRecord],
    ) -> Result<Vec<RecordLocation>> {
        let mut locations = Vec::with_capacity(records.len());
        while !records.is_empty() {
            let number = self.files.last().map_or(0, |last| last.number.saturating_add(1));
            let unfilled = self.files.pop_if(|last| last.records < RECORDS_PER_FILE);
            let mut listed = unfilled.unwrap_or(ListedFile { number, ..ListedFile::default() });
            let path = folder.path(listed.number);
            let file = match listed.records {
                0 => folder.create(listed.number)?,
                _ => folder.disk.open(&path).or_io("open", &path)?,
            };
            let offset = u64::from(listed.records) * RECORD_BYTES as u64;
            let room = (RECORDS_PER_FILE - listed.records) as usize;
            let (fitting, rest) = records.split_at(room.min(records.len()));
            let mut bytes = Vec::with_capacity(fitting.len() * RECORD_BYTES);
            for record in fitting {
                bytes.extend_from_slice(&record.encode());
                locations.push(RecordLocation { file: listed.number, slot: listed.records });
                listed.records += 1;
                listed.intact += 1;
                listed.last_added_seconds = record.added_seconds;
            }
            file.write_at(offset, &bytes).or_io("write", &path)?;
            file.sync().or_io("sync", &path)?;
            self.files.push(listed);
            records = rest;
        }
        Ok(locations)
    }

    /// Unlists the files whose keys are all too old, or all beyond the latest [`KEYS_MAX`].
    /// Returns whether there were any.
    pub(super) fn expire(&mut self) -> bool {
        let count_before = self.files.len();
        while let [oldest, later @ ..] = &self.files[..] {
            let later_keys: u64 = later.iter().map(|listed| u64::from(listed.intact)).sum();
            if later_keys < KEYS_MAX && !is_expired(oldest.last_added_seconds, self.uptime_seconds)
            {
                break;
            }
            self.files.remove(0);
        }
        self.files.len() < count_before
    }
}

/// The folder that holds the files.
#[derive(Clone)]
pub(super) struct IndexFolder {
    disk: Arc<dyn Disk>,
    log_dir: PathBuf,
}

impl IndexFolder {
    pub(super) fn new(disk: Arc<dyn Disk>, log_dir: PathBuf) -> Self {
        Self { disk, log_dir }
    }

    fn dir(&self) -> PathBuf {
        self.log_dir.join("idempotency-keys")
    }

    fn path(&self, number: u64) -> PathBuf {
        self.dir().join(format!("{number:012}.v{VERSION}"))
    }

    /// The numbers of the files that are there, in order.
    fn numbers(&self) -> Result<Vec<u64>> {
        let names = match self.disk.list(&self.dir()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names.or_io("list", self.dir())?,
        };
        let number_of = |name: &String| {
            let number = name.split_once('.')?.0.parse().ok()?;
            self.path(number).ends_with(name).then_some(number)
        };
        let mut numbers = Vec::from_iter(names.iter().filter_map(number_of));
        numbers.sort();
        Ok(numbers)
    }

    fn create(&self, number: u64) -> Result<Box<dyn File>> {
        let (dir, path) = (self.dir(), self.path(number));
        self.disk.create_dirs(&dir, Access::Owner).or_io("create", &dir)?;
        self.disk.remove_if_present(&path).or_io("remove", &path)?;
        let file = self.disk.create(&path).or_io("create", &path)?;
        // Otherwise power loss could take away a file that the manifest lists.
        self.disk.sync_dir(&dir).or_io("sync", &dir)?;
        self.disk.sync_dir(&self.log_dir).or_io("sync", &self.log_dir)?;
        Ok(file)
    }

    /// Maps the first records of a file. A missing file has none.
    fn map(&self, number: u64, records: u32) -> Result<Mapping> {
        let path = self.path(number);
        match self.disk.map(&path, records as usize * RECORD_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Box::new([])),
            mapped => mapped.or_io("read", &path),
        }
    }

    /// Returns `None` if the record is gone or damaged.
    pub(super) fn read(&self, location: RecordLocation) -> Result<Option<KeyRecord>> {
        let mapping = self.map(location.file, location.slot + 1)?;
        Ok((*mapping)
            .as_ref()
            .as_chunks()
            .0
            .get(location.slot as usize)
            .and_then(KeyRecord::decode))
    }

    /// It needs no fsync, since a file that comes back after a crash is still not listed.
    pub(super) fn remove_unlisted(&self, manifest: &Manifest) -> Result<()> {
        for number in self.numbers()? {
            if !manifest.lists(number) {
                let path = self.path(number);
                self.disk.remove_if_present(&path).or_io("remove", &path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_only_once_the_later_ones_hold_ten_million_keys() {
        let file = |number, records| ListedFile {
            number,
            records,
            intact: records,
            ..ListedFile::default()
        };
        let full_files = KEYS_MAX / u64::from(RECORDS_PER_FILE);
        let lacking = (KEYS_MAX % u64::from(RECORDS_PER_FILE)) as u32;
        for (last_records, is_kept) in [(lacking - 1, true), (lacking, false)] {
            let mut manifest = Manifest::new();
            manifest.files.extend((0..=full_files).map(|number| file(number, RECORDS_PER_FILE)));
            manifest.files.push(file(full_files + 1, last_records));
            manifest.expire();
            assert_eq!([manifest.lists(0), manifest.lists(1)], [is_kept, true]);
        }
    }
}
