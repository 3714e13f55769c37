//! Changes to a table, in the form that a REST catalog takes. A folder catalog applies them itself.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::metadata::SnapshotRef;
use super::{MAIN, PartitionSpec, Schema, Snapshot, TableMetadata};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct NewTable {
    pub schema: Schema,
    pub partition_spec: PartitionSpec,
    pub properties: BTreeMap<String, String>,
}

/// The updates take effect together, and only if every requirement holds.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Commit {
    pub requirements: Vec<Requirement>,
    pub updates: Vec<Update>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all_fields = "kebab-case")]
pub(crate) enum Requirement {
    #[serde(rename = "assert-table-uuid")]
    TableUuid { uuid: String },
    /// With no snapshot, the branch must not exist.
    #[serde(rename = "assert-ref-snapshot-id")]
    Branch { r#ref: &'static str, snapshot_id: Option<i64> },
    #[serde(rename = "assert-current-schema-id")]
    SchemaId { current_schema_id: i32 },
    #[serde(rename = "assert-last-assigned-field-id")]
    LastFieldId { last_assigned_field_id: i32 },
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum Update {
    AddSchema {
        schema: Schema,
        last_column_id: i32,
    },
    /// -1 stands for the schema that the commit adds.
    SetCurrentSchema {
        schema_id: i32,
    },
    AddSnapshot {
        snapshot: Snapshot,
    },
    SetSnapshotRef {
        ref_name: &'static str,
        #[serde(flatten)]
        branch: SnapshotRef,
    },
    SetProperties {
        updates: BTreeMap<String, String>,
    },
    RemoveProperties {
        removals: Vec<String>,
    },
    RemoveSnapshots {
        snapshot_ids: Vec<i64>,
    },
}

impl Commit {
    /// A commit that lands only on this very table, and only while `main` has not moved.
    pub(crate) fn on_main_of(table: &TableMetadata, updates: Vec<Update>) -> Self {
        let uuid = Requirement::TableUuid { uuid: table.table_uuid.clone() };
        Self {
            requirements: vec![
                uuid,
                Requirement::Branch { r#ref: MAIN, snapshot_id: table.main_id() },
            ],
            updates,
        }
    }
}

impl Update {
    /// Adds a snapshot, and moves `main` to it.
    pub(crate) fn advance_main(table: &TableMetadata, snapshot: Snapshot) -> Vec<Self> {
        let retention = table.refs.get(MAIN).cloned().unwrap_or_default();
        let branch =
            SnapshotRef { snapshot_id: snapshot.snapshot_id, kind: "branch".into(), ..retention };
        vec![Self::AddSnapshot { snapshot }, Self::SetSnapshotRef { ref_name: MAIN, branch }]
    }
}

impl TableMetadata {
    pub(crate) fn of_new(table: &NewTable, uuid: String, location: String, now_ms: i64) -> Self {
        let NewTable { mut schema, partition_spec, mut properties } = table.clone();
        properties.remove("format-version");
        let last_partition_id = partition_spec.fields.last().map_or(999, |field| field.field_id);
        let rest = [
            ("format-version", json!(2)),
            ("last-partition-id", json!(last_partition_id)),
            ("default-sort-order-id", json!(0)),
            ("sort-orders", json!([{ "order-id": 0, "fields": [] }])),
        ];
        fn last_id(fields: &[super::NestedField]) -> i32 {
            fields.iter().map(|field| field.id.max(last_id(field.children()))).max().unwrap_or(0)
        }
        schema.id = 0;
        Self {
            table_uuid: uuid,
            location,
            last_sequence_number: 0,
            last_updated_ms: now_ms,
            last_column_id: last_id(&schema.fields),
            current_schema_id: 0,
            schemas: vec![schema],
            default_spec_id: partition_spec.spec_id,
            partition_specs: vec![partition_spec],
            properties,
            current_snapshot_id: None,
            refs: BTreeMap::new(),
            snapshots: Vec::new(),
            rest: rest.into_iter().map(|(key, value)| (key.into(), value)).collect(),
        }
    }

    /// The metadata after a commit, or `None` if the commit conflicts with it.
    pub(crate) fn after(mut self, commit: &Commit, now_ms: i64) -> Option<Self> {
        if !commit.requirements.iter().all(|requirement| self.meets(requirement)) {
            return None;
        }
        // Readers refuse a history that runs backwards, as it would after a writer with a fast clock.
        self.last_updated_ms = self.last_updated_ms.max(now_ms);
        for update in commit.updates.iter().cloned() {
            match update {
                Update::AddSchema { schema, last_column_id } => {
                    if self.schemas.iter().any(|known| known.id == schema.id) {
                        return None;
                    }
                    self.schemas.push(schema);
                    self.last_column_id = last_column_id;
                }
                Update::SetCurrentSchema { .. } => self.current_schema_id = self.schemas.last()?.id,
                Update::AddSnapshot { snapshot } => {
                    if snapshot.sequence_number <= self.last_sequence_number {
                        return None;
                    }
                    self.last_sequence_number = snapshot.sequence_number;
                    self.last_updated_ms = self.last_updated_ms.max(snapshot.timestamp_ms);
                    self.snapshots.push(snapshot);
                }
                Update::SetSnapshotRef { ref_name, branch } => {
                    let entry = json!({ "snapshot-id": branch.snapshot_id, "timestamp-ms": self.last_updated_ms });
                    self.edit_list("snapshot-log", |log| log.push(entry));
                    self.current_snapshot_id = Some(branch.snapshot_id);
                    self.refs.insert(ref_name.into(), branch);
                }
                Update::SetProperties { updates } => self.properties.extend(updates),
                Update::RemoveProperties { removals } => {
                    self.properties.retain(|key, _| !removals.contains(key))
                }
                Update::RemoveSnapshots { snapshot_ids } => self.remove_snapshots(&snapshot_ids)?,
            }
        }
        Some(self)
    }

    fn meets(&self, requirement: &Requirement) -> bool {
        match requirement {
            Requirement::TableUuid { uuid } => *uuid == self.table_uuid,
            Requirement::Branch { snapshot_id, .. } => *snapshot_id == self.main_id(),
            Requirement::SchemaId { current_schema_id } => {
                *current_schema_id == self.current_schema_id
            }
            Requirement::LastFieldId { last_assigned_field_id } => {
                *last_assigned_field_id == self.last_column_id
            }
        }
    }

    /// `None` if one of them has just been given a tag or a branch.
    fn remove_snapshots(&mut self, ids: &[i64]) -> Option<()> {
        if self.refs.values().any(|it| ids.contains(&it.snapshot_id)) {
            return None;
        }
        self.snapshots.retain(|snapshot| !ids.contains(&snapshot.snapshot_id));
        let is_removed =
            |entry: &Value| entry["snapshot-id"].as_i64().is_some_and(|id| ids.contains(&id));
        // With a gap in the log, a query as of a time in that gap would read an older snapshot.
        self.edit_list("snapshot-log", |log| {
            log.drain(..log.iter().rposition(is_removed).map_or(0, |last| last + 1));
        });
        for key in ["statistics", "partition-statistics"] {
            self.edit_list(key, |files| files.retain(|file| !is_removed(file)));
        }
        Some(())
    }

    /// Edits one of the lists that are not modelled.
    pub(crate) fn edit_list(&mut self, key: &str, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut list = match self.rest.remove(key) {
            Some(Value::Array(list)) => list,
            _ => Vec::new(),
        };
        edit(&mut list);
        self.rest.insert(key.into(), list.into());
    }
}
