//! What a sink would write, worked out without a log and without writing.

use std::collections::{BTreeMap, BTreeSet};

use logweir_wal::Event;

use super::rounds::{PendingEvents, RoundDecoder};
use super::tally::TableRemedies;
use super::{FileSink, Preview, existing};
use crate::Error;
use crate::common::error::Context;
use crate::format::Field;
use crate::store::folder_of;
use crate::store::{LocalStore, Store};
use crate::table::restore::Restorer;
use crate::{Result, Tally};
use logweir_wal::{LocalDisk, SystemClock};
use std::sync::Arc;

/// A table's columns, as the sink's next file would have them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableSchema {
    /// The table's absolute folder, or its name in a catalog.
    pub folder: String,
    /// The columns in the table's files.
    pub fields: Vec<Field>,
    /// The keys of the table's `key=value` folders, outermost first.
    pub partition_keys: Vec<String>,
    /// Whether any folder below the table is not `key=value`, which hides its files from Hive.
    pub has_plain_folders: bool,
}

/// Where the events of a [`FileSink::dry_run`] would go.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DryRun {
    /// The tables of the events. There are none for a format without columns.
    pub tables: Vec<TableSchema>,
    /// How many events each folder would get.
    pub folders: BTreeMap<String, u64>,
    /// The counts of events, mismatches and dead letters. Samples are numbered from 0.
    pub tally: Tally,
}

impl FileSink {
    pub(super) fn decoder(&self) -> RoundDecoder {
        let stores = self.settings.stores.with(Arc::new(LocalStore(Arc::new(LocalDisk))));
        let catalog = self.settings.open_catalog(stores, Arc::new(SystemClock), self.store(), 0);
        RoundDecoder::new(&self.settings, self.store(), catalog)
    }

    fn describe(&self, decoder: &RoundDecoder, folders: BTreeSet<String>) -> Vec<TableSchema> {
        let template = &self.settings.template;
        let describe = |folder: String| TableSchema {
            fields: decoder.registry.table(&folder).fields.to_vec(),
            partition_keys: template.partition_keys(),
            has_plain_folders: template.has_plain_folders(),
            folder,
        };
        folders.into_iter().map(describe).filter(|table| !table.fields.is_empty()).collect()
    }

    /// The tables whose columns are known before any event comes: the declared ones, and those
    /// that have files at the destination.
    pub fn tables(&self) -> Result<Vec<TableSchema>> {
        let mut decoder = self.decoder();
        let mut folders = BTreeSet::from_iter(existing::tables(&decoder, &self.settings)?);
        if self.settings.template.names_tables() {
            folders.extend(self.settings.options.tables.schemas.keys().cloned());
        } else if self.settings.template.makes_many_tables() {
            let unseen =
                self.settings.options.tables.schemas.keys().filter(|name| {
                    !folders.iter().any(|folder| folder.ends_with(&format!("/{name}")))
                });
            folders
                .extend(unseen.map(|name| format!("{}/{name}", self.root())).collect::<Vec<_>>());
        }
        for folder in &folders {
            decoder.adopt(folder, &self.settings)?;
        }
        for (folder, error) in std::mem::take(&mut decoder.tables.unadopted) {
            self.refuse_table(error)?;
            folders.remove(&folder);
        }
        folders.retain(|folder| decoder.registry.width(folder) > 0);
        Ok(self.describe(&decoder, folders))
    }

    /// The files that hold the rows of the sink's table in a catalog, with the store of each. It fails if
    /// the table has delete files, since the data files alone would then show other rows.
    pub fn data_files(&self) -> Result<Vec<(String, Arc<dyn Store>)>> {
        let (decoder, mut files) = (self.decoder(), Vec::new());
        let catalog = decoder.catalog.as_ref().ok_or(Error::setting("catalog", "it is missing"))?;
        let stores = self.settings.stores.with(Arc::new(LocalStore(Arc::new(LocalDisk))));
        for table in existing::tables(&decoder, &self.settings)? {
            for path in catalog.data_files(&table)? {
                let store = stores.holding(&path).or_store("read", &path)?.clone();
                files.push((path, store));
            }
        }
        Ok(files)
    }

    /// What turns the rows of the sink's only table in a catalog back into events.
    #[doc(hidden)]
    pub fn restorer(&self) -> Result<Restorer> {
        let stored = self.decoder().schema_store(0).load(&self.pattern())?;
        Ok(Restorer::for_table(stored.definition))
    }

    /// Routes and decodes events as a run would. It reads the destination, and changes nothing.
    pub fn dry_run(&self, events: &dyn Preview) -> Result<DryRun> {
        let (mut decoder, mut found, mut tables) =
            (self.decoder(), DryRun::default(), BTreeSet::new());
        let remedies = TableRemedies::default();
        let mut add = |events: &[Event<'_>]| {
            let mut pending = PendingEvents::new(events);
            while pending.first().is_some() {
                let round = match decoder.scan(&pending, 0, &self.settings)? {
                    Some(round) => round,
                    None => decoder.scan_alone(&pending, &self.settings)?,
                };
                if let Some((_, error)) = decoder.tables.unadopted.pop_first() {
                    return Err(error);
                }
                pending.advance(&round);
                for scanned in round {
                    for group in &scanned.groups {
                        let count = scanned.rows(group).selected.len() as u64;
                        *found.folders.entry(folder_of(&group.place.stem).into()).or_default() +=
                            count;
                        found.tally.events += count;
                        tables.insert(group.place.table.clone());
                    }
                    for (_, reason) in &scanned.rejected {
                        found.tally.sample_dead_letter(found.tally.dead_letters, reason);
                        found.tally.dead_letters += 1;
                    }
                    found.tally.count_mismatches(&scanned.row_batches, &remedies);
                }
            }
            Ok(())
        };
        let mut outcome = Ok(());
        events.preview(&mut |events| {
            if outcome.is_ok() {
                outcome = add(events);
            }
        });
        found.tally.absent_fields = self.settings.tally.get().absent_fields;
        outcome?;
        found.tables = self.describe(&decoder, tables);
        if let Some(catalog) = &decoder.catalog {
            for TableSchema { folder, fields, .. } in &found.tables {
                catalog.check_partitioning(folder, fields)?;
            }
        }
        Ok(found)
    }
}
