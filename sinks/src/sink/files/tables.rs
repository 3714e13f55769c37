//! Reads tables' definitions from the destination.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catalog::FilePlan;
use super::rounds::RoundDecoder;
use super::settings::FileSettings;
use super::{FileSink, existing, sample};
use crate::event::template::FilePlacement;
use crate::table::{Definition, FolderSchemas, SchemaStore, StoredDefinition};
use crate::{Error, Result};

/// What a sink knows about tables besides their columns.
#[derive(Default)]
pub(super) struct TableNotes {
    /// The schemas that version 1 kept in the log, by their tables' folders.
    pub memos: BTreeMap<String, Arc<[u8]>>,
    /// Tables that could not be adopted, and why. Their columns are inferred from their events
    /// alone, and their first file then waits until the table can be adopted.
    pub unadopted: BTreeMap<String, Error>,
}

/// A table whose definition the settings do not contradict.
pub(super) struct FoundTable {
    pub stored: StoredDefinition,
    /// Whether a table in a catalog has changed so that our files do not fit it. Comparing columns
    /// cannot show that, since it sees neither their ids nor the partitioning.
    pub must_be_adopted: bool,
    /// If no definition is stored, the one that the table's files imply.
    reconstructed: Option<Definition>,
    /// Names the files that could not be read for `reconstructed`.
    warning: Option<String>,
}

impl FoundTable {
    /// `None` for a new table.
    pub(super) fn definition(&self) -> Option<&Definition> {
        self.stored.definition.as_ref().or(self.reconstructed.as_ref())
    }
}

pub(super) fn contradiction(table: &str) -> impl Fn(String) -> Error {
    move |problem| Error::Contradiction { table: table.into(), problem }
}

impl RoundDecoder {
    /// `mark` is as for [`FolderSchemas::new`], and matters only for a swap.
    pub(super) fn schema_store(&self, mark: u64) -> Arc<dyn SchemaStore + '_> {
        match &self.catalog {
            Some(catalog) => catalog.clone(),
            None => Arc::new(FolderSchemas::new(
                &*self.store,
                &self.registry.blank().partitioning,
                mark,
            )),
        }
    }

    /// How the table's files are written, if it is in a catalog.
    pub(super) fn plan(&self, table: &str) -> Option<Arc<dyn FilePlan>> {
        let (catalog, registry) = (self.catalog.as_ref()?, &self.registry);
        Some(catalog.plan(table, &registry.table(table).fields, registry.revision(table)))
    }

    /// The start of the paths of a place's files. `None` until its catalog has chosen a folder.
    pub(super) fn stem(&self, FilePlacement { stem, table, .. }: &FilePlacement) -> Option<String> {
        let Some(catalog) = &self.catalog else { return Some(stem.clone()) };
        Some(catalog.data_folder(table)? + &stem[table.len()..])
    }

    /// Reads what the table is now. It changes nothing.
    pub(super) fn look_up(&self, table: &str, settings: &FileSettings) -> Result<FoundTable> {
        let mut stored = self.schema_store(0).load(table)?;
        let (mut reconstructed, mut warning) = (None, None);
        if stored.definition.is_none() && !settings.options.format.is_columnar() {
            sample::check_has_no_columns(&*self.store, settings, table)?;
        } else if stored.definition.is_none() && self.catalog.is_none() {
            let recalled =
                || self.registry.definition_from_memo(table, self.tables.memos.get(table)?);
            let known = stored.earlier.take().or_else(recalled);
            let files;
            (files, warning) = existing::schemas(&*self.store, settings, table)?;
            reconstructed = self.registry.reconstruct(table, known, files);
        }
        let registry = &self.registry;
        let must_be_adopted = !registry.is_new(table)
            && self.catalog.as_ref().is_some_and(|catalog| {
                catalog.is_plan_stale(
                    table,
                    &registry.table(table).fields,
                    registry.revision(table),
                )
            });
        let found = FoundTable { stored, must_be_adopted, reconstructed, warning };
        if let Some(definition) = found.definition() {
            self.registry.check(table, definition).map_err(contradiction(table))?;
        }
        Ok(found)
    }

    /// Takes over a table's definition if the table is new to this run, and returns whether it was.
    pub(super) fn adopt(&mut self, table: &str, settings: &FileSettings) -> Result<bool> {
        let is_new = self.registry.is_new(table) && self.registry.refusal(table).is_none();
        if is_new {
            // One table that is refused or cannot be read must not hold up the others.
            let found = self.look_up(table, settings);
            match &found {
                Ok(FoundTable { warning: Some(warning), .. }) => tracing::warn!("{warning}"),
                Ok(_) => {}
                Err(error) => _ = self.tables.unadopted.insert(table.into(), error.clone()),
            }
            let definition = found.as_ref().ok().and_then(FoundTable::definition);
            self.registry.adopt(table, definition).map_err(contradiction(table))?;
        }
        Ok(is_new)
    }
}

impl FileSink {
    /// Fails if the settings contradict the types, the partitioning or the format of the table at the
    /// destination or in the metastore. It changes nothing. If the path makes many tables, other programs' tables may
    /// lie beside them, so each contradiction is then only a warning.
    pub fn check_tables(&self) -> Result<()> {
        let decoder = self.decoder();
        for table in existing::tables(&decoder, &self.settings)? {
            match decoder.look_up(&table, &self.settings) {
                Err(error @ Error::Contradiction { .. }) => self.refuse_table(error)?,
                // A sink without columns needs no permission to read.
                Err(_) if !self.settings.options.format.is_columnar() => {}
                found => drop(found?),
            }
        }
        self.settings.metastore.iter().try_for_each(|table| table.check())
    }

    /// Fails with `error` if it is about the sink's only table, and otherwise logs it.
    pub(super) fn refuse_table(&self, error: Error) -> Result<()> {
        if !self.settings.template.makes_many_tables() {
            return Err(error);
        }
        tracing::warn!("{error}");
        Ok(())
    }
}
