//! What the publisher keeps in the log beside its intents: one memo for each fact, so that storing
//! a change costs only that change. `docs/internals/on-disk-formats.md` lists the memos.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logweir_wal::{Consumer, Update};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::home::FileHome;
use super::{decode, unknown_state};
use crate::Result;
use crate::table::TABLE_KEYS;

/// The version of the stored memos and of the notes of intents.
const VERSION: u32 = 2;
/// Keeps these memos apart from any that a sink has of its own.
const PREFIX: &str = "publish/";

const VERSION_KEY: &str = "version";
/// The number in the latest name of Flume's style.
pub(super) const NUMBER_KEY: &str = "number";
/// The mount that holds the sink's root.
pub(super) const MOUNT_KEY: &str = "mount";
/// Followed by the path of a file that may exist and that no intent names.
pub(super) const TEMPORARY_KEYS: &str = "temporary/";
/// Followed by a folder that awaits a `_SUCCESS` marker.
pub(super) const MARKER_KEYS: &str = "marker/";
/// Followed by a folder with a file that the metastore may not show yet.
pub(super) const UNREGISTERED_KEYS: &str = "unregistered/";
/// Followed by the name of an intent whose file is in its store's settling time.
pub(super) const SETTLING_KEYS: &str = "settling/";

/// Followed by the name of an intent whose file is whole, and waits for its table's commit.
pub(super) const UNCOMMITTED_KEYS: &str = "uncommitted/";

/// The memos that the log has, together with the changes that the next update will store.
#[derive(Default)]
pub(super) struct PublishMemos {
    /// The changes, by key with its prefix. An empty value forgets a key.
    changes: BTreeMap<String, Arc<[u8]>>,
    has_stored_version: bool,
    /// The consumer's state of version 1, until memos have replaced it.
    migrated_state: Option<Arc<[u8]>>,
}

/// Version 1 kept all of this as JSON in the consumer's state.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StateVersion1 {
    version: u32,
    temporaries: BTreeSet<String>,
    memos: BTreeMap<String, Box<RawValue>>,
    #[serde(default)]
    markers: BTreeMap<String, i64>,
    #[serde(default)]
    settling: BTreeMap<String, i64>,
    number: Option<i64>,
}

impl StateVersion1 {
    /// `None` for a state that a sink keeps for itself, which may be any JSON, or none.
    fn parse(state: &[u8]) -> Option<Self> {
        let parsed = serde_json::from_slice::<Self>(state).ok()?;
        // Serde would also read a struct from an array.
        (parsed.version == 1 && state.starts_with(b"{")).then_some(parsed)
    }
}

/// Turns a version 1 state into memos, so that a sink which starts next finds only its own state.
pub(crate) fn migrate_state(log: &mut Consumer) -> Result<()> {
    if StateVersion1::parse(&log.state()).is_some() {
        PublishMemos::open(log)?.store(log)
    } else {
        Ok(())
    }
}

impl PublishMemos {
    pub(super) fn open(log: &Consumer) -> Result<Self> {
        let mut memos = Self::default();
        match memos.get::<u32>(VERSION_KEY, log)? {
            Some(VERSION) => memos.has_stored_version = true,
            Some(version) => return Err(unknown_state(format!("version {version}"), log)),
            None => memos.migrate(log),
        }
        Ok(memos)
    }

    fn migrate(&mut self, log: &Consumer) {
        let state = log.state();
        let Some(old) = StateVersion1::parse(&state) else { return };
        for path in &old.temporaries {
            self.set(&format!("{TEMPORARY_KEYS}{path}"), &FileHome::guess(path));
        }
        for (folder, due) in &old.markers {
            self.set(&format!("{MARKER_KEYS}{folder}"), due);
        }
        for (path, since) in &old.settling {
            self.set(&format!("{SETTLING_KEYS}{path}"), since);
        }
        if let Some(number) = old.number {
            self.set(NUMBER_KEY, &number);
        }
        for (table, schema) in &old.memos {
            self.set(&format!("{TABLE_KEYS}{table}"), schema);
        }
        self.migrated_state = Some(state);
    }

    fn set_bytes(&mut self, key: &str, value: Arc<[u8]>) {
        self.changes.insert(format!("{PREFIX}{key}"), value);
    }

    pub(super) fn set(&mut self, key: &str, value: &impl Serialize) {
        self.set_bytes(key, serde_json::to_vec(value).expect("a memo is plain data").into());
    }

    pub(super) fn forget(&mut self, key: &str) {
        self.set_bytes(key, Arc::default());
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str, log: &Consumer) -> Result<Option<T>> {
        let key = format!("{PREFIX}{key}");
        let value = self.changes.get(&key).cloned().or_else(|| log.memo(&key));
        value.filter(|value| !value.is_empty()).map(|value| decode(&value, log)).transpose()
    }

    /// The memos whose keys start with `prefix`, by the rest of their keys.
    pub(super) fn bytes_under(&self, prefix: &str, log: &Consumer) -> BTreeMap<String, Arc<[u8]>> {
        let prefix = format!("{PREFIX}{prefix}");
        let mut memos = BTreeMap::new();
        for (key, value) in log.memos_under(&prefix).into_iter().chain(self.changes.clone()) {
            if let Some(name) = key.strip_prefix(&prefix) {
                memos.insert(name.to_owned(), value);
            }
        }
        memos.retain(|_, value| !value.is_empty());
        memos
    }

    /// Like [`bytes_under`](Self::bytes_under), for values that are JSON.
    pub(super) fn all_under<T: DeserializeOwned>(
        &self,
        prefix: &str,
        log: &Consumer,
    ) -> Result<BTreeMap<String, T>> {
        let memos = self.bytes_under(prefix, log).into_iter();
        memos.map(|(name, value)| Ok((name, decode(&value, log)?))).collect()
    }

    /// Stores the changes, if there are any.
    pub(super) fn store(&mut self, log: &mut Consumer) -> Result<()> {
        if self.changes.is_empty() && self.migrated_state.is_none() {
            return Ok(());
        }
        self.store_with(Update::default(), log)
    }

    /// Stores the changes and `update`, all or nothing.
    pub(super) fn store_with(&mut self, mut update: Update, log: &mut Consumer) -> Result<()> {
        if !self.has_stored_version {
            self.set(VERSION_KEY, &VERSION);
        }
        // The sink may have stored a state of its own since the old one was read.
        if self.migrated_state.as_ref().is_some_and(|old| *old == log.state()) {
            update.state = Some(Arc::default());
        }
        update.memos = self.changes.clone();
        log.record(update)?;
        *self = Self { has_stored_version: true, ..Self::default() };
        Ok(())
    }
}
