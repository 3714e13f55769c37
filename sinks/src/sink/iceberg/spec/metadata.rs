//! A table's metadata, which a catalog swaps whole at each commit.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{BoundField, PartitionSpec, Schema};

/// The branch that queries read.
pub(crate) const MAIN: &str = "main";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableMetadata {
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub current_schema_id: i32,
    pub schemas: Vec<Schema>,
    pub default_spec_id: i32,
    pub partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    /// Some writers give -1 for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub refs: BTreeMap<String, SnapshotRef>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotRef {
    pub snapshot_id: i64,
    /// `branch` or `tag`.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_snapshots_to_keep: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_snapshot_age_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ref_age_ms: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    /// It is 0 in a snapshot from before the table was upgraded from version 1.
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub summary: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<i32>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Snapshot {
    pub(crate) fn is_append(&self) -> bool {
        self.summary.get("operation").is_some_and(|operation| operation == "append")
    }
}

impl TableMetadata {
    /// The error says why we cannot write to such a table.
    pub(crate) fn parse(json: &[u8]) -> Result<Self, String> {
        let parsed = serde_json::from_slice::<Self>(json);
        let rest = match &parsed {
            Ok(table) => &table.rest,
            Err(_) => &serde_json::from_slice(json).unwrap_or_default(),
        };
        match rest.get("format-version").and_then(Value::as_i64) {
            Some(1) => Err(
                "it has format version 1; upgrade it by setting its property `format-version` to 2"
                    .into(),
            ),
            Some(version @ 3..) => Err(format!(
                "it has format version {version}, and logweir writes version 2; use a table of that version"
            )),
            _ => parsed.map_err(|error| format!("its metadata cannot be read: {error}")),
        }
    }

    pub(crate) fn schema(&self) -> Result<&Schema, String> {
        let current = self.schemas.iter().find(|schema| schema.id == self.current_schema_id);
        current.ok_or_else(|| "its metadata lacks its current schema".into())
    }

    pub(crate) fn spec(&self, id: i32) -> Result<&PartitionSpec, String> {
        let spec = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        spec.ok_or_else(|| format!("its metadata lacks the partition spec {id}"))
    }

    /// A spec's fields, with the latest schema that has all of their columns.
    pub(crate) fn bind(&self, spec_id: i32) -> Result<(&Schema, Vec<BoundField>), String> {
        let (spec, current) = (self.spec(spec_id)?, self.schema()?);
        spec.bind(current).map(|fields| (current, fields)).or_else(|problem| {
            let mut earlier = self.schemas.iter().rev();
            earlier.find_map(|schema| Some((schema, spec.bind(schema).ok()?))).ok_or(problem)
        })
    }

    /// The id of the snapshot that queries read.
    pub(crate) fn main_id(&self) -> Option<i64> {
        let of_branch = self.refs.get(MAIN).map(|branch| branch.snapshot_id);
        of_branch.or(self.current_snapshot_id.filter(|id| *id != -1))
    }

    pub(crate) fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|snapshot| snapshot.snapshot_id == id)
    }

    /// The snapshot that queries read. `None` for a table that has none.
    pub(crate) fn main(&self) -> Result<Option<&Snapshot>, String> {
        let find =
            |id| self.snapshot(id).ok_or_else(|| "its metadata lacks its current snapshot".into());
        self.main_id().map(find).transpose()
    }

    /// A snapshot and those before it, latest first, as far as they have not expired.
    pub(crate) fn ancestry(&self, id: Option<i64>) -> Vec<&Snapshot> {
        let mut by_id =
            HashMap::<_, _>::from_iter(self.snapshots.iter().map(|it| (it.snapshot_id, it)));
        let first = id.and_then(|id| by_id.remove(&id));
        std::iter::successors(first, |child| by_id.remove(&child.parent_snapshot_id?)).collect()
    }

    /// The URIs of the statistics that engines have computed for some snapshots.
    pub(crate) fn statistics_files(&self, is_wanted: impl Fn(i64) -> bool) -> Vec<String> {
        let lists = ["statistics", "partition-statistics"]
            .into_iter()
            .filter_map(|key| self.rest.get(key)?.as_array());
        let wanted =
            lists.flatten().filter(|file| file["snapshot-id"].as_i64().is_some_and(&is_wanted));
        wanted.filter_map(|file| Some(file["statistics-path"].as_str()?.into())).collect()
    }

    /// Only what is needed to write data files, and to add columns.
    pub(crate) fn without_history(mut self) -> Self {
        for schema in self.schemas.iter_mut().filter(|it| it.id != self.current_schema_id) {
            schema.fields = Vec::new();
        }
        self.properties.retain(|key, _| key.starts_with("write."));
        Self { snapshots: Vec::new(), rest: Map::new(), ..self }
    }

    pub(crate) fn property<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.properties.get(key)?.trim().to_lowercase().parse().ok()
    }
}
