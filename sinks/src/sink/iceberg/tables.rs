//! A catalog's tables as one run of the sink knows them, and changes to their schemas.
//!
//! Files are encoded before their table has their columns, with the ids that those columns are
//! expected to get. If the table turns out otherwise, the file sink adopts it and encodes again.

use std::collections::HashMap;
use std::sync::Arc;

use logweir_wal::{Clock, Consumer};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::{Catalog, contradiction, path_of};
use super::columns::{COLUMNS_PROPERTY, ColumnNotes, definition_of};
use super::commit::Committer;
use super::data_file::DataFilePlan;
use super::settings::IcebergSettings;
use super::spec::{Commit, NewTable, Requirement, TableMetadata, Update};
use super::table_files::{TableFiles, folder_uri};
use super::target::{NewTableSettings, Target};
use crate::format::Field;
use crate::publish::{FileContent, Publisher};
use crate::sink::files::catalog::{CatalogTables, FilePlan, TableCommit, TableFate};
use crate::store::{Stores, folder_of};
use crate::table::{Definition, SchemaStore, StoredDefinition};
use crate::{Decode, FileSinkOptions, Result, TallyHandle};

pub(super) struct IcebergTables {
    catalog: Arc<dyn Catalog>,
    files: Arc<TableFiles>,
    committer: Committer,
    new_tables: NewTableSettings,
    blank: Definition,
    known: Mutex<HashMap<String, KnownTable>>,
}

#[derive(Default)]
struct KnownTable {
    /// As of the latest load or change of its schema, without its history.
    metadata: Option<Arc<TableMetadata>>,
    plan: Option<CachedPlan>,
}

struct CachedPlan {
    revision: u64,
    plan: Arc<DataFilePlan>,
    /// The data folder at the time, if there was one.
    folder: Option<String>,
}

impl IcebergTables {
    pub(super) fn new(
        settings: &IcebergSettings,
        catalog: Arc<dyn Catalog>,
        options: &FileSinkOptions,
        blank: &Definition,
        stores: Stores,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let files = Arc::new(TableFiles(stores));
        let is_text = options.decoding.decode == Decode::Text;
        let time_column = if is_text { Some("time".into()) } else { blank.time_field.clone() };
        Self {
            committer: Committer::new(settings, catalog.clone(), files.clone(), clock),
            catalog,
            files,
            new_tables: NewTableSettings {
                format: options.format.clone(),
                partition: settings.partition.clone(),
                time_column,
            },
            blank: blank.clone(),
            known: Mutex::default(),
        }
    }

    fn metadata(&self, table: &str) -> Option<Arc<TableMetadata>> {
        self.known.lock().get(table)?.metadata.clone()
    }

    fn note(&self, table: &str, metadata: Option<TableMetadata>) {
        self.known.lock().entry(table.into()).or_default().metadata =
            metadata.map(|it| it.without_history().into());
    }

    /// `None` if the table has columns that `fields` lack.
    fn target(&self, table: &str, fields: &[Field]) -> Option<Target> {
        match self.metadata(table) {
            Some(metadata) => Target::of_existing(fields, &metadata),
            None => Some(Target::of_new(fields, &self.new_tables)),
        }
    }

    /// Whether the files that were planned so far fit the table as it is known now.
    fn fits_plan(&self, table: &str, fields: &[Field]) -> bool {
        let Some(target) = self.target(table, fields) else { return false };
        let (wanted, folder) = (target.plan(&self.new_tables.format), self.data_folder(table));
        let known = self.known.lock();
        let cached = known.get(table).and_then(|it| it.plan.as_ref());
        cached.is_none_or(|it| {
            it.plan.writes_like(&wanted) && (it.folder.is_none() || it.folder == folder)
        })
    }
}

impl SchemaStore for IcebergTables {
    fn load(&self, table: &str) -> Result<StoredDefinition> {
        let (metadata, mut stored) = (self.catalog.load(table)?, StoredDefinition::default());
        if let Some(metadata) = &metadata {
            let schema = metadata.schema().map_err(contradiction(table))?;
            metadata
                .spec(metadata.default_spec_id)
                .and_then(|spec| spec.bind(schema))
                .map_err(contradiction(table))?;
            let notes = metadata
                .properties
                .get(COLUMNS_PROPERTY)
                .and_then(|json| serde_json::from_str(json).ok());
            stored.definition =
                Some(definition_of(schema, &notes.unwrap_or_default(), &self.blank));
            // Only equal versions matter, and those of a table that was made anew must differ.
            stored.version =
                xxh3_64(format!("{} {}", metadata.table_uuid, schema.id).as_bytes()) >> 1;
        }
        self.note(table, metadata);
        Ok(stored)
    }

    fn swap(&self, table: &str, _: &StoredDefinition, definition: &Definition) -> Result<bool> {
        let fields = definition.fields();
        let Some(Target { mut schema, last_column_id, spec, mut properties }) =
            self.target(table, &fields)
        else {
            return Ok(false);
        };
        let notes = ColumnNotes::of(definition, &schema).map_err(contradiction(table))?;
        let notes =
            (COLUMNS_PROPERTY.into(), serde_json::to_string(&notes).expect("notes are plain data"));
        let changed = match self.metadata(table) {
            None => {
                properties.extend([notes]);
                let partition_spec = spec.map_err(contradiction(table))?;
                self.catalog.create(table, &NewTable { schema, partition_spec, properties })?
            }
            Some(base) => {
                schema.id =
                    base.schemas.iter().map(|it| it.id).max().unwrap_or(0).saturating_add(1);
                let requirements = vec![
                    Requirement::TableUuid { uuid: base.table_uuid.clone() },
                    Requirement::SchemaId { current_schema_id: base.current_schema_id },
                    Requirement::LastFieldId { last_assigned_field_id: base.last_column_id },
                ];
                let updates = vec![
                    Update::AddSchema { schema, last_column_id },
                    Update::SetCurrentSchema { schema_id: -1 },
                    Update::SetProperties { updates: [notes].into() },
                ];
                self.catalog.commit(table, &Commit { requirements, updates })?
            }
        };
        let Some(changed) = changed else { return Ok(false) };
        self.note(table, Some(changed));
        // A catalog may number a new table's columns in its own way.
        Ok(self.fits_plan(table, &fields))
    }

    fn make_durable(&self, table: &str, _: &StoredDefinition, _: u64) -> Result<()> {
        self.catalog.make_durable(table)
    }
}

impl CatalogTables for IcebergTables {
    fn names(&self, namespace: &str) -> Result<Vec<String>> {
        self.catalog.list(namespace)
    }

    fn probe(&self) -> Result<()> {
        self.catalog.probe()
    }

    fn review(&self, publisher: &Publisher, log: &Consumer) -> Result<Vec<(String, TableFate)>> {
        self.committer.review(publisher, log)
    }

    fn data_files(&self, table: &str) -> Result<Vec<String>> {
        let Some(metadata) = self.catalog.load(table)? else { return Ok(Vec::new()) };
        let mut paths = Vec::new();
        for manifest in self.files.current_manifests(&metadata)? {
            if manifest.has_deletes && manifest.live_files() > 0 {
                return Err(contradiction(table)("it has delete files, which logweir does not apply; read it with a query engine".into()));
            }
            self.files.live_files(&manifest.uri, |path| paths.push(path.to_owned()))?;
        }
        paths.sort();
        Ok(paths)
    }

    fn table_id(&self, table: &str) -> String {
        self.metadata(table).map(|it| it.table_uuid.clone()).unwrap_or_default()
    }

    fn data_folder(&self, table: &str) -> Option<String> {
        let uri = match self.metadata(table) {
            Some(metadata) => folder_uri(&metadata, "data"),
            None => self.catalog.default_location(table)? + "/data",
        };
        Some(path_of(&uri).into())
    }

    fn plan(&self, table: &str, fields: &[Field], revision: u64) -> Arc<dyn FilePlan> {
        if let Some(cached) = self
            .known
            .lock()
            .get(table)
            .and_then(|it| it.plan.as_ref())
            .filter(|it| it.revision == revision)
        {
            return cached.plan.clone();
        }
        // Columns that do not fit the table are replaced before any of their files is published.
        let target =
            self.target(table, fields).unwrap_or_else(|| Target::of_new(fields, &self.new_tables));
        let (plan, folder) =
            (Arc::new(target.plan(&self.new_tables.format)), self.data_folder(table));
        self.known.lock().entry(table.into()).or_default().plan =
            Some(CachedPlan { revision, plan: plan.clone(), folder });
        plan
    }

    fn check_partitioning(&self, table: &str, fields: &[Field]) -> Result<()> {
        let spec = self.target(table, fields).map(|target| target.spec);
        spec.transpose().map(drop).map_err(contradiction(table))
    }

    fn is_plan_stale(&self, table: &str, fields: &[Field], revision: u64) -> bool {
        self.plan(table, fields, revision);
        !self.fits_plan(table, fields)
    }

    fn recover(&self, publisher: &Publisher, log: &Consumer) -> Result<()> {
        for file in publisher.intended_files(log)? {
            if let FileContent::DataFile { table, .. } = &file.note.content {
                self.catalog.note_location(table, folder_of(&file.path));
            }
        }
        self.committer.recover(publisher, log)
    }

    fn untidy_tables(&self, publisher: &Publisher, log: &Consumer) -> Result<Vec<String>> {
        Committer::untidy_tables(publisher, log)
    }

    fn commit(
        &self,
        commits: &mut [TableCommit],
        publisher: &mut Publisher,
        tally: &TallyHandle,
        log: &mut Consumer,
    ) -> Result<()> {
        self.committer.commit(commits, publisher, tally, log)
    }
}
