//! A load's progress: the records of the files, and indexes by which an input finds its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use logweir_wal::{Channel, Transaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::framing::Reading;
use super::record::Record;
use crate::{Error, Result};

/// Every key of a load's progress starts with this.
pub(super) const KEYS: &str = "load/";
const STATE_KEY: &str = "load/state";
const RECORD_KEYS: &str = "load/file/";
const READING_KEYS: &str = "load/reading/";
const VERSION: u32 = 2;

pub(super) type Id = u64;

/// What holds for the whole log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct State {
    version: u32,
    /// Rises whenever a run comes to its end. So the records of this round are those of a command
    /// that has not finished, and even `again` resumes them.
    pub round: u64,
    /// The settings under which the events in the log get their fields.
    pub decoding: String,
    /// Take this and the waiting dead letters from the acknowledged events, and the rows remain.
    pub not_rows: i64,
    /// Set if the destination looked empty right after it took events, as an index does whose
    /// pipeline sends them elsewhere.
    pub hides_rows: bool,
}

impl State {
    pub(super) fn read(channel: &Channel) -> Result<Self> {
        let Some(json) = channel.progress(STATE_KEY) else {
            let decoding = String::new();
            return Ok(Self {
                version: VERSION,
                round: 1,
                decoding,
                not_rows: 0,
                hides_rows: false,
            });
        };
        let state: Self = parse(&json, channel)?;
        if state.version == VERSION { Ok(state) } else { Err(unknown(channel)) }
    }

    pub(super) fn write(&self, transaction: &mut Transaction) {
        transaction.set_progress(STATE_KEY, &json(self));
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

#[derive(Default)]
pub(super) struct Ledger {
    records: HashMap<Id, Record>,
    readings: BTreeMap<u64, Reading>,
    next_id: Id,
    /// Records of earlier rounds than this are not shown.
    round_min: u64,
    /// By the chain at a record's end, and by that before its tail.
    by_chain: HashMap<u64, Vec<Id>>,
    by_marks: BTreeSet<(Vec<u64>, Id)>,
    /// The latest record of each path.
    by_path: HashMap<PathBuf, Id>,
}

impl Ledger {
    pub(super) fn read(channel: &Channel, round_min: u64) -> Result<Self> {
        let mut ledger = Self { round_min, ..Self::default() };
        for (_, json) in channel.progress_under(READING_KEYS) {
            let reading: Reading = parse(&json, channel)?;
            ledger.readings.insert(reading.id(), reading);
        }
        for (key, bytes) in channel.progress_under(RECORD_KEYS) {
            let id = Id::from_str_radix(&key[RECORD_KEYS.len()..], 16).ok();
            let (id, record) = id.zip(Record::decode(&bytes)).ok_or_else(|| unknown(channel))?;
            ledger.next_id = ledger.next_id.max(id + 1);
            ledger.show(id, record);
        }
        Ok(ledger)
    }

    pub(super) fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id - 1
    }

    pub(super) fn find(&self, id: Id) -> Option<&Record> {
        self.records.get(&id)
    }

    /// Returns the reading's id, and stores it if it is new.
    pub(super) fn note(&mut self, reading: &Reading, transaction: &mut Transaction) -> u64 {
        let id = reading.id();
        if self.readings.insert(id, reading.clone()).is_none() {
            transaction.set_progress(&format!("{READING_KEYS}{id:016x}"), &json(reading));
        }
        id
    }

    pub(super) fn reading_of(&self, record: &Record) -> Option<&Reading> {
        self.readings.get(&record.reading)
    }

    pub(super) fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.readings.values()
    }

    pub(super) fn store(&mut self, id: Id, record: Record, transaction: &mut Transaction) {
        if self.find(id) != Some(&record) {
            transaction.set_progress(&format!("{RECORD_KEYS}{id:08x}"), &record.encode());
            self.show(id, record);
        }
    }

    fn show(&mut self, id: Id, record: Record) {
        self.hide(id);
        if record.round >= self.round_min {
            chains(&record).for_each(|chain| self.by_chain.entry(chain).or_default().push(id));
            self.by_marks.insert((record.trail.marks.clone(), id));
            self.by_path.insert(record.path.clone(), id);
            self.records.insert(id, record);
        }
    }

    fn hide(&mut self, id: Id) {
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
        self.by_marks.remove(&(record.trail.marks, id));
    }

    /// The records that end with this chain, or whose tail follows it, latest first.
    pub(super) fn ending_with(&self, chain: u64) -> impl Iterator<Item = (Id, &Record)> {
        let ids = self.by_chain.get(&chain).into_iter().flatten().rev();
        ids.map(|id| (*id, &self.records[id]))
    }

    /// The records that have these marks, and perhaps more.
    pub(super) fn starting_with<'a>(
        &'a self,
        marks: &'a [u64],
    ) -> impl Iterator<Item = (Id, &'a Record)> {
        let from = self.by_marks.range((marks.to_vec(), 0)..);
        from.take_while(|(others, _)| others.starts_with(marks))
            .map(|(_, id)| (*id, &self.records[id]))
    }

    pub(super) fn last_at(&self, path: &Path) -> Option<(Id, &Record)> {
        self.by_path.get(path).map(|id| (*id, &self.records[id]))
    }
}

impl std::ops::Index<Id> for Ledger {
    type Output = Record;

    fn index(&self, id: Id) -> &Record {
        &self.records[&id]
    }
}

fn chains(record: &Record) -> impl Iterator<Item = u64> + use<> {
    let before_tail = record.trail.tail.filter(|tail| tail.count_before > 0);
    [record.trail.chain].into_iter().chain(before_tail.map(|tail| tail.chain_before))
}
