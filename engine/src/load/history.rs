//! A load's stored progress: the state of the log, and the records of files with their indexes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use logweir_wal::{Channel, Transaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::framing::Framing;
use super::record::FileRecord;
use crate::{Error, Result};

/// Every key of a load's progress starts with this.
pub(super) const KEYS: &str = "load/";
const STATE_KEY: &str = "load/state";
const RECORD_KEYS: &str = "load/file/";
const FRAMING_KEYS: &str = "load/reading/";
const VERSION: u32 = 2;

pub(super) type Id = u64;

/// The state of the whole log, stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LoadState {
    version: u32,
    /// Rises whenever a run comes to its end. So the records of this round are those of a command
    /// that has not finished, and even `again` resumes them.
    pub round: u64,
    /// The settings with which the events that wait in the log must be decoded.
    pub decoding: String,
    /// The table's rows are the acknowledged events, minus this, minus the waiting dead letters.
    pub not_rows: i64,
    /// Set if the destination looked empty right after it took events, as an index does whose
    /// pipeline sends them elsewhere.
    pub hides_rows: bool,
}

impl LoadState {
    pub(super) fn read(channel: &Channel) -> Result<Self> {
        let Some(json) = channel.progress(STATE_KEY) else {
            return Ok(Self { version: VERSION, round: 1, ..Self::default() });
        };
        let state: Self = parse(&json, channel)?;
        if state.version == VERSION { Ok(state) } else { Err(unknown(channel)) }
    }

    pub(super) fn write(&self, transaction: &mut Transaction) {
        transaction.set_progress(STATE_KEY, &json(self));
    }

    /// Commits this state together with `transaction`.
    pub(super) fn commit(&self, channel: &Channel, mut transaction: Transaction) -> Result<()> {
        self.write(&mut transaction);
        super::commit(channel, &mut transaction)
    }
}

pub(super) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("progress is plain data")
}

pub(super) fn parse<T: DeserializeOwned>(json: &[u8], channel: &Channel) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| unknown(channel))
}

pub(super) fn unknown(channel: &Channel) -> Error {
    Error::NewerRelease { dir: channel.dir().into() }
}

/// The records of all files that were loaded through a log.
#[derive(Default)]
pub(super) struct History {
    records: HashMap<Id, FileRecord>,
    pub framings: BTreeMap<u64, Framing>,
    next_id: Id,
    /// Records of earlier rounds are ignored, which is how `again` forgets them.
    round_min: u64,
    /// Each record by the chain at its end, and also by the chain before its tail.
    by_chain: HashMap<u64, Vec<Id>>,
    by_marks: BTreeSet<(Vec<u64>, Id)>,
    /// The latest record of each path.
    by_path: HashMap<PathBuf, Id>,
}

impl History {
    pub(super) fn read(channel: &Channel, round_min: u64) -> Result<Self> {
        let mut history = Self { round_min, ..Self::default() };
        for (_, json) in channel.progress_under(FRAMING_KEYS) {
            let framing: Framing = parse(&json, channel)?;
            history.framings.insert(framing.id(), framing);
        }
        for (key, bytes) in channel.progress_under(RECORD_KEYS) {
            let id = Id::from_str_radix(&key[RECORD_KEYS.len()..], 16).ok();
            let (id, record) =
                id.zip(FileRecord::decode(&bytes)).ok_or_else(|| unknown(channel))?;
            history.next_id = history.next_id.max(id + 1);
            history.index(id, record);
        }
        Ok(history)
    }

    pub(super) fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id - 1
    }

    pub(super) fn find(&self, id: Id) -> Option<&FileRecord> {
        self.records.get(&id)
    }

    /// Returns the framing's id, and stores it if it is new.
    pub(super) fn note(&mut self, framing: &Framing, transaction: &mut Transaction) -> u64 {
        let id = framing.id();
        if self.framings.insert(id, framing.clone()).is_none() {
            transaction.set_progress(&format!("{FRAMING_KEYS}{id:016x}"), &json(framing));
        }
        id
    }

    pub(super) fn store(&mut self, id: Id, record: FileRecord, transaction: &mut Transaction) {
        if self.find(id) != Some(&record) {
            transaction.set_progress(&format!("{RECORD_KEYS}{id:08x}"), &record.encode());
            self.index(id, record);
        }
    }

    fn index(&mut self, id: Id, record: FileRecord) {
        self.unindex(id);
        if record.round >= self.round_min {
            for chain in chains(&record) {
                self.by_chain.entry(chain).or_default().push(id);
            }
            self.by_marks.insert((record.digest.marks.clone(), id));
            self.by_path.insert(record.path.clone(), id);
            self.records.insert(id, record);
        }
    }

    fn unindex(&mut self, id: Id) {
        let Some(record) = self.records.remove(&id) else { return };
        for chain in chains(&record) {
            let ids = self.by_chain.entry(chain).or_default();
            if let Some(index) = ids.iter().rposition(|other| *other == id) {
                ids.remove(index);
            }
        }
        if self.by_path.get(&record.path) == Some(&id) {
            self.by_path.remove(&record.path);
        }
        self.by_marks.remove(&(record.digest.marks, id));
    }

    /// The records that end with this chain, or whose tail follows it, latest first.
    pub(super) fn ending_with(&self, chain: u64) -> impl Iterator<Item = (Id, &FileRecord)> {
        let ids = self.by_chain.get(&chain).into_iter().flatten().rev();
        ids.map(|id| (*id, &self.records[id]))
    }

    /// The records that have these marks, and perhaps more.
    pub(super) fn starting_with<'a>(
        &'a self,
        marks: &'a [u64],
    ) -> impl Iterator<Item = (Id, &'a FileRecord)> {
        let from = self.by_marks.range((marks.to_vec(), 0)..);
        from.take_while(|(others, _)| others.starts_with(marks))
            .map(|(_, id)| (*id, &self.records[id]))
    }

    pub(super) fn last_at(&self, path: &Path) -> Option<(Id, &FileRecord)> {
        self.by_path.get(path).map(|id| (*id, &self.records[id]))
    }
}

impl std::ops::Index<Id> for History {
    type Output = FileRecord;

    fn index(&self, id: Id) -> &FileRecord {
        &self.records[&id]
    }
}

fn chains(record: &FileRecord) -> impl Iterator<Item = u64> + use<> {
    let before_tail = record.digest.tail.filter(|tail| tail.count_before > 0);
    [record.digest.chain].into_iter().chain(before_tail.map(|tail| tail.chain_before))
}
