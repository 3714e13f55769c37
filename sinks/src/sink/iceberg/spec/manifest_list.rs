//! A manifest list, which names the manifests of one snapshot.

use std::io;

use apache_avro::types::Value;
use serde_json::json;

use super::Snapshot;
use super::avro::{self, Record, field, invalid, optional, optional_field, record, record_type};

/// Entries are counted by their status, in this order.
const STATUSES: [&str; 3] = ["added", "existing", "deleted"];

#[derive(Debug, Clone, Default)]
pub(crate) struct ManifestFile {
    pub uri: String,
    pub bytes: i64,
    pub spec_id: i32,
    /// Whether it lists delete files, and not data files.
    pub has_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    /// The added, existing and deleted files.
    pub file_counts: [i32; 3],
    pub row_counts: [i64; 3],
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Vec<u8>>,
}

/// The values of one partition field in a manifest.
#[derive(Debug, Clone)]
pub(crate) struct FieldSummary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl ManifestFile {
    pub(crate) fn live_files(&self) -> i64 {
        i64::from(self.file_counts[0]) + i64::from(self.file_counts[1])
    }
}

/// It also reads the lists of format version 1, which an upgraded table may still have.
pub(crate) fn read_manifest_list(file: &[u8]) -> io::Result<Vec<ManifestFile>> {
    let mut manifests = Vec::new();
    avro::read(file, |mut entry| {
        let mut manifest = ManifestFile {
            uri: entry.text("manifest_path")?,
            has_deletes: entry.integer("content") > Some(0),
            sequence_number: entry.integer("sequence_number").unwrap_or(0),
            min_sequence_number: entry.integer("min_sequence_number").unwrap_or(0),
            key_metadata: entry.bytes("key_metadata"),
            ..ManifestFile::default()
        };
        if let Value::Array(summaries) = entry.take("partitions") {
            manifest.partitions =
                Some(summaries.into_iter().map(read_summary).collect::<io::Result<_>>()?);
        }
        // Older writers have `data_files` in the names of the counts.
        let mut required = |name: &str| {
            let value =
                entry.integer(name).or_else(|| entry.integer(&name.replace("files", "data_files")));
            value
                .ok_or_else(|| invalid(format!("it lacks `{name}`; rewrite the table's manifests")))
        };
        manifest.bytes = required("manifest_length")?;
        manifest.spec_id = required("partition_spec_id")? as i32;
        manifest.added_snapshot_id = required("added_snapshot_id")?;
        for (index, status) in STATUSES.iter().enumerate() {
            manifest.file_counts[index] = required(&format!("{status}_files_count"))? as i32;
            manifest.row_counts[index] = required(&format!("{status}_rows_count"))?;
        }
        manifests.push(manifest);
        Ok(())
    })?;
    Ok(manifests)
}

fn read_summary(value: Value) -> io::Result<FieldSummary> {
    let mut summary = Record::of(value)?;
    Ok(FieldSummary {
        has_null: summary.boolean("contains_null").unwrap_or(true),
        has_nan: summary.boolean("contains_nan"),
        lower: summary.bytes("lower_bound"),
        upper: summary.bytes("upper_bound"),
    })
}

pub(crate) fn write_manifest_list(
    snapshot: &Snapshot,
    manifests: Vec<ManifestFile>,
) -> io::Result<Vec<u8>> {
    let metadata = vec![
        ("format-version", "2".into()),
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", json!(snapshot.parent_snapshot_id).to_string()),
        ("sequence-number", snapshot.sequence_number.to_string()),
    ];
    avro::write(&avro_schema(), metadata, |append| {
        manifests.into_iter().map(to_avro).try_for_each(append)
    })
}

fn avro_schema() -> serde_json::Value {
    let summary = vec![
        field(509, "contains_null", "boolean"),
        optional_field(518, "contains_nan", "boolean"),
        optional_field(510, "lower_bound", "bytes"),
        optional_field(511, "upper_bound", "bytes"),
    ];
    let fields = vec![
        field(500, "manifest_path", "string"),
        field(501, "manifest_length", "long"),
        field(502, "partition_spec_id", "int"),
        field(517, "content", "int"),
        field(515, "sequence_number", "long"),
        field(516, "min_sequence_number", "long"),
        field(503, "added_snapshot_id", "long"),
        field(504, "added_files_count", "int"),
        field(505, "existing_files_count", "int"),
        field(506, "deleted_files_count", "int"),
        field(512, "added_rows_count", "long"),
        field(513, "existing_rows_count", "long"),
        field(514, "deleted_rows_count", "long"),
        optional_field(
            507,
            "partitions",
            json!({ "type": "array", "items": record_type("r508", summary), "element-id": 508 }),
        ),
        optional_field(519, "key_metadata", "bytes"),
    ];
    record_type("manifest_file", fields)
}

fn to_avro(manifest: ManifestFile) -> Value {
    let summary = |it: FieldSummary| {
        record([
            ("contains_null", it.has_null.into()),
            ("contains_nan", optional(it.has_nan)),
            ("lower_bound", optional(it.lower)),
            ("upper_bound", optional(it.upper)),
        ])
    };
    let partitions =
        manifest.partitions.map(|it| Value::Array(it.into_iter().map(summary).collect()));
    record([
        ("manifest_path", manifest.uri.into()),
        ("manifest_length", manifest.bytes.into()),
        ("partition_spec_id", manifest.spec_id.into()),
        ("content", i32::from(manifest.has_deletes).into()),
        ("sequence_number", manifest.sequence_number.into()),
        ("min_sequence_number", manifest.min_sequence_number.into()),
        ("added_snapshot_id", manifest.added_snapshot_id.into()),
        ("added_files_count", manifest.file_counts[0].into()),
        ("existing_files_count", manifest.file_counts[1].into()),
        ("deleted_files_count", manifest.file_counts[2].into()),
        ("added_rows_count", manifest.row_counts[0].into()),
        ("existing_rows_count", manifest.row_counts[1].into()),
        ("deleted_rows_count", manifest.row_counts[2].into()),
        ("partitions", optional(partitions)),
        ("key_metadata", optional(manifest.key_metadata)),
    ])
}
