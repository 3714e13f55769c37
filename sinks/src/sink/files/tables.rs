//! Reads tables' definitions from the destination.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::options::Settings;
use super::rounds::Intake;
use super::{FileSink, existing, sample};
use crate::table::{Definition, FolderSchemas, SchemaStore, Stored};
use crate::{Error, Result};

/// What a sink keeps on tables beside their columns.
#[derive(Default)]
pub(super) struct TableNotes {
    /// The schemas in a log of the first version, by their tables' folders.
    pub memos: BTreeMap<String, Arc<[u8]>>,
    /// Tables that could not be adopted, and why. They go by their events alone until their first
    /// file is due, which then waits for the table.
    pub unadopted: BTreeMap<String, Error>,
}

/// A table whose definition the settings do not contradict.
pub(super) struct Found {
    pub stored: Stored,
    /// If none is stored, what the table's files amount to.
    reconstructed: Option<Definition>,
    /// Names the files that were passed over for that.
    warning: Option<String>,
}

impl Found {
    /// `None` for a new table.
    pub(super) fn definition(&self) -> Option<&Definition> {
        self.stored.definition.as_ref().or(self.reconstructed.as_ref())
    }
}

pub(super) fn contradiction(table: &str) -> impl Fn(String) -> Error {
    move |problem| Error::Contradiction { table: table.into(), problem }
}

impl Intake {
    /// `mark` is as for [`FolderSchemas::new`], and matters only for a swap.
    pub(super) fn schema_store(&self, mark: u64) -> impl SchemaStore {
        FolderSchemas::new(&*self.store, &self.catalog.blank().partitioning, mark)
    }

    /// Reads what the table is now. It changes nothing.
    pub(super) fn look_up(&self, table: &str, settings: &Settings) -> Result<Found> {
        let mut stored = self.schema_store(0).load(table)?;
        let (mut reconstructed, mut warning) = (None, None);
        if stored.definition.is_none() && !settings.options.format.is_columnar() {
            sample::check_has_no_columns(&*self.store, settings, table)?;
        } else if stored.definition.is_none() {
            let recalled = || self.catalog.recall(table, self.tables.memos.get(table)?);
            let known = stored.earlier.take().or_else(recalled);
            let files;
            (files, warning) = existing::schemas(&*self.store, settings, table)?;
            reconstructed = self.catalog.reconstruct(table, known, files);
        }
        let found = Found { stored, reconstructed, warning };
        if let Some(definition) = found.definition() {
            self.catalog.check(table, definition).map_err(contradiction(table))?;
        }
        Ok(found)
    }

    /// Starts a table that is new to us from its definition, and says whether it was new.
    pub(super) fn adopt(&mut self, table: &str, settings: &Settings) -> Result<bool> {
        let is_new = self.catalog.is_new(table) && self.catalog.refusal(table).is_none();
        if is_new {
            // One table that is refused or cannot be read must not hold up the others.
            let found = self.look_up(table, settings).inspect_err(|error| {
                self.tables.unadopted.insert(table.into(), error.clone());
            });
            if let Ok(Found { warning: Some(warning), .. }) = &found {
                tracing::warn!("{warning}");
            }
            let definition = found.as_ref().ok().and_then(Found::definition);
            self.catalog.adopt(table, definition).map_err(contradiction(table))?;
        }
        Ok(is_new)
    }
}

impl FileSink {
    /// Fails if the settings contradict the types, the partitioning or the format of the table at the
    /// destination. It changes nothing. If the path makes many tables, others' may lie beside them,
    /// so there each contradiction is only a warning.
    pub fn check_tables(&self) -> Result<()> {
        let intake = self.intake();
        for table in existing::tables(&*intake.store, &self.settings)? {
            match intake.look_up(&table, &self.settings) {
                Err(error @ Error::Contradiction { .. }) => self.refuse_table(error)?,
                // Files without columns need only be written, which may be all that is allowed.
                Err(_) if !self.settings.options.format.is_columnar() => {}
                found => drop(found?),
            }
        }
        Ok(())
    }

    /// Fails with `error` if it is about the sink's only table, and otherwise logs it.
    pub(super) fn refuse_table(&self, error: Error) -> Result<()> {
        if !self.settings.template.table_names().1.contains(&None) {
            return Err(error);
        }
        tracing::warn!("{error}");
        Ok(())
    }
}
