//! A table's definitions as numbered records in its own folder. The highest number is in force.
//!
//! A record is created atomically, and only if its number is free, which is the compare-and-swap.
//! No record is ever removed, since a slow writer could then take its number again.

use std::io::{self, ErrorKind};
use std::iter;

use serde::{Deserialize, Serialize};

use super::{SchemaStore, StoredDefinition};
use crate::common::error::Context;
use crate::store::folder_of;
use crate::table::{Definition, fixed_words_path};
use crate::{Error, Result, Store};

const FOLDER: &str = ".logweir-schema";
const VERSION: u32 = 1;
/// How many earlier records are tried if the latest is damaged. Power loss damages only the latest
/// few, and during an outage all of them look damaged.
const EARLIER_READS_MAX: usize = 8;

#[derive(Serialize, Deserialize)]
struct SchemaRecord<T> {
    version: u32,
    table: T,
}

pub(crate) struct FolderSchemas<'a> {
    store: &'a dyn Store,
    /// The folder of the records, relative to the table.
    below_table: String,
    mark: u64,
}

impl<'a> FolderSchemas<'a> {
    /// `mark` goes into the names of temporary files, so its high half must differ between writers,
    /// and its low half between tries.
    pub(crate) fn new(store: &'a dyn Store, partitioning: &[String], mark: u64) -> Self {
        Self { store, below_table: format!("{FOLDER}{}", fixed_words_path(partitioning)), mark }
    }

    /// For a reader that knows no template. It finds no record if several tables share the folder.
    pub(crate) fn of_only_table(store: &'a dyn Store, table: &str) -> Result<Self> {
        let mut schemas = Self::new(store, &[], 0);
        while let [only] = &schemas.names(table)?[..]
            && !only.ends_with(".json")
            && !only.starts_with('.')
        {
            schemas.below_table += &format!("/{only}");
        }
        Ok(schemas)
    }

    fn folder(&self, table: &str) -> String {
        format!("{table}/{}", self.below_table)
    }

    fn record_path(&self, table: &str, number: u64) -> String {
        format!("{}/{number:08}.json", self.folder(table))
    }

    fn names(&self, table: &str) -> Result<Vec<String>> {
        let folder = self.folder(table);
        Ok(self.store.list(&folder).or_store("list", &folder)?.unwrap_or_default())
    }

    /// `None` if the record is damaged.
    fn read(&self, table: &str, number: u64) -> Result<Option<Definition>> {
        let path = self.record_path(table, number);
        let json = match self.store.read_tail(&path, usize::MAX) {
            // A lifecycle rule has archived it.
            Err(error) if error.kind() == ErrorKind::InvalidData => return Ok(None),
            Err(error)
                if error.kind() != ErrorKind::PermissionDenied
                    && self.store.reads_back(&path).is_ok_and(|is_whole| !is_whole) =>
            {
                return Ok(None);
            }
            json => json.or_store("read", &path)?.unwrap_or_default(),
        };
        match serde_json::from_slice::<SchemaRecord<serde::de::IgnoredAny>>(&json) {
            Ok(SchemaRecord { version, .. }) if version > VERSION => Err(Error::Contradiction {
                table: table.into(),
                problem: format!("{path} was written by a newer release; upgrade this writer"),
            }),
            _ => Ok(serde_json::from_slice(&json).ok().map(|record: SchemaRecord<_>| record.table)),
        }
    }

    /// Whether a record still looks damaged after a probe file was written successfully. If it
    /// reads now, or the probe fails, its DataNodes were only down.
    fn is_damaged_for_good(&self, table: &str, number: u64, probe: &str) -> Result<bool> {
        let write = || {
            let mut file = self.store.create(probe)?;
            file.append(b"\n")?;
            file.stage()
        };
        let (written, removed) = (write(), self.store.remove(probe));
        written.and(removed).or_store("write a schema in", &self.folder(table))?;
        Ok(self.read(table, number)?.is_none())
    }
}

impl SchemaStore for FolderSchemas<'_> {
    fn load(&self, table: &str) -> Result<StoredDefinition> {
        let mut names = self.names(table)?;
        let number_of = |name: &String| name.strip_suffix(".json")?.parse().ok();
        let mut numbers: Vec<u64> = names.iter().filter_map(number_of).collect();
        numbers.sort_unstable();
        names.retain(|name| name.starts_with('.'));
        let mut stored = StoredDefinition { temporaries: names, ..StoredDefinition::default() };
        let Some(version) = numbers.pop() else { return Ok(stored) };
        stored.version = version;
        stored.definition = self.read(table, version)?;
        for number in numbers.into_iter().rev().take(EARLIER_READS_MAX) {
            if stored.definition.is_some() || stored.earlier.is_some() {
                break;
            }
            stored.earlier = self.read(table, number)?;
        }
        Ok(stored)
    }

    fn swap(&self, table: &str, base: &StoredDefinition, definition: &Definition) -> Result<bool> {
        let (folder, number) = (self.folder(table), base.version.saturating_add(1));
        let temporary = |kind| format!("{folder}/.{number:08}-{:016x}{kind}.tmp", self.mark);
        // Our earlier attempts' temporary files must go first, or else each retry would leave one
        // more on a store that refuses to remove files. Another writer's file may still be in use.
        let ours = format!("-{:08x}", self.mark >> 32);
        for name in base.temporaries.iter().filter(|name| name.contains(&ours)) {
            let path = format!("{folder}/{name}");
            self.store.remove(&path).or_store("remove", &path)?;
        }
        let is_repair = base.version > 0 && base.definition.is_none();
        if is_repair && !self.is_damaged_for_good(table, base.version, &temporary("-probe"))? {
            return Ok(false);
        }
        let mut json = serde_json::to_vec(&SchemaRecord { version: VERSION, table: definition })
            .expect("a definition is plain data");
        json.push(b'\n');
        if serde_json::from_slice::<SchemaRecord<Definition>>(&json).is_err() {
            let problem = "its structs are nested more than 40 levels deep; declare the inner ones as `string`";
            return Err(io::Error::other(problem)).or_store("write a schema in", &folder);
        }
        if let Err(error) =
            self.store.put_new(&temporary(""), &self.record_path(table, number), &json)
        {
            return match error.kind() {
                // Another writer was first, and may also have removed our temporary file.
                ErrorKind::AlreadyExists | ErrorKind::NotFound => Ok(false),
                _ => Err(error).or_store("write a schema in", &folder),
            };
        }
        if is_repair {
            let path = self.record_path(table, base.version);
            tracing::warn!("{path} is damaged, so the schema is rebuilt from the table's files");
        }
        Ok(true)
    }

    fn make_durable(&self, table: &str, base: &StoredDefinition, version: u64) -> Result<()> {
        let folder = self.folder(table);
        // A killed writer leaves a temporary file, which is of no use once its number is taken.
        let number_of = |name: &str| name.strip_prefix('.')?.split_once('-')?.0.parse::<u64>().ok();
        for name in &base.temporaries {
            if number_of(name).is_some_and(|number| number <= version) {
                // It is hidden and small, so one that we may not remove does no harm.
                let _ = self.store.remove(&format!("{folder}/{name}"));
            }
        }
        // The folders above the table are synced with each of its files.
        iter::successors(Some(&*folder), |folder| Some(folder_of(folder)))
            .take(self.below_table.split('/').count() + 1)
            .try_for_each(|folder| self.store.sync_folder(folder).or_store("sync", folder))
    }
}
