//! A manifest, which lists data files of one partition spec, with their metrics.

use std::io;

use apache_avro::types::Value;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::avro::{self, Record, field, invalid, optional, optional_field, record, record_type};
use super::manifest_list::FieldSummary;
use super::{BoundField, Literal, ManifestFile, Primitive, Snapshot, TableMetadata};
use crate::format::decimal_bytes;

const EXISTING: i32 = 0;
const ADDED: i32 = 1;
const DELETED: i64 = 2;

/// A data file, without its path and size. The log stores it until its commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct DataFile {
    /// `PARQUET` or `ORC`.
    pub format: String,
    /// Like the bounds, each value is in the binary form of a [`Literal`].
    pub partition: Vec<Option<Vec<u8>>>,
    pub rows: i64,
    pub columns: Vec<ColumnMetrics>,
    pub split_offsets: Vec<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ColumnMetrics {
    pub id: i32,
    pub nulls: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nans: Option<i64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

/// Passes on the URI of each file that is in the manifest's snapshot.
pub(crate) fn read_live_files(manifest: &[u8], mut visit: impl FnMut(String)) -> io::Result<()> {
    avro::read(manifest, |mut entry| {
        if entry.integer("status") != Some(DELETED) {
            visit(Record::of(entry.take("data_file"))?.text("file_path")?);
        }
        Ok(())
    })
}

/// The range of one partition field's values.
#[derive(Clone, Default)]
struct ValueRange {
    has_null: bool,
    has_nan: bool,
    bounds: Option<(Literal<'static>, Literal<'static>)>,
}

/// Writes one manifest for a new snapshot.
pub(crate) struct ManifestWriter<'a> {
    append: &'a mut dyn FnMut(Value) -> io::Result<()>,
    fields: &'a [BoundField],
    ranges: &'a mut [ValueRange],
    manifest: &'a mut ManifestFile,
}

impl ManifestWriter<'_> {
    /// Returns the manifest with the entries that `fill` adds, and its entry for the manifest list.
    pub(crate) fn write(
        table: &TableMetadata,
        spec_id: i32,
        snapshot: &Snapshot,
        uri: String,
        fill: impl FnOnce(&mut ManifestWriter<'_>) -> io::Result<()>,
    ) -> io::Result<(Vec<u8>, ManifestFile)> {
        let (schema, fields) = table.bind(spec_id).map_err(invalid)?;
        let metadata = vec![
            ("format-version", "2".into()),
            ("content", "data".into()),
            ("schema", json!(schema).to_string()),
            ("schema-id", schema.id.to_string()),
            ("partition-spec", json!(table.spec(spec_id).map_err(invalid)?.fields).to_string()),
            ("partition-spec-id", spec_id.to_string()),
        ];
        let mut manifest = ManifestFile {
            uri,
            spec_id,
            sequence_number: snapshot.sequence_number,
            min_sequence_number: snapshot.sequence_number,
            added_snapshot_id: snapshot.snapshot_id,
            ..ManifestFile::default()
        };
        let mut ranges = vec![ValueRange::default(); fields.len()];
        let file = avro::write(&avro_schema(&fields), metadata, |append| {
            fill(&mut ManifestWriter {
                append,
                fields: &fields,
                ranges: &mut ranges,
                manifest: &mut manifest,
            })
        })?;
        let summary = |(range, field): (ValueRange, &BoundField)| {
            let bytes = |value: Literal<'_>| value.to_bytes(field.result_type);
            let (lower, upper) =
                range.bounds.map(|(lower, upper)| (bytes(lower), bytes(upper))).unzip();
            FieldSummary { has_null: range.has_null, has_nan: Some(range.has_nan), lower, upper }
        };
        // A summary without bounds would say that all values are null.
        if fields.iter().all(|field| field.result_type.has_agreed_order()) {
            manifest.partitions = Some(ranges.into_iter().zip(&fields).map(summary).collect());
        }
        manifest.bytes = file.len() as i64;
        Ok((file, manifest))
    }

    pub(crate) fn add(&mut self, uri: String, bytes: u64, file: &DataFile) -> io::Result<()> {
        let by_column = |value_of: &dyn Fn(&ColumnMetrics) -> Option<Value>| {
            let pair = |column: &ColumnMetrics| {
                Some(record([("key", column.id.into()), ("value", value_of(column)?)]))
            };
            optional(Some(Value::Array(file.columns.iter().filter_map(pair).collect())))
        };
        let values = file
            .partition
            .iter()
            .zip(self.fields)
            .map(|(bytes, field)| Some(Literal::read(field.result_type, bytes.as_ref()?)));
        let offsets =
            Value::Array(file.split_offsets.iter().map(|offset| Value::Long(*offset)).collect());
        let data_file = record([
            ("content", 0.into()),
            ("file_path", uri.into()),
            ("file_format", file.format.as_str().into()),
            ("partition", self.partition(values.collect())?),
            ("record_count", file.rows.into()),
            ("file_size_in_bytes", (bytes as i64).into()),
            ("value_counts", by_column(&|_| Some(file.rows.into()))),
            ("null_value_counts", by_column(&|column| Some(column.nulls.into()))),
            ("nan_value_counts", by_column(&|column| column.nans.map(Value::Long))),
            ("lower_bounds", by_column(&|column| column.lower.clone().map(Value::Bytes))),
            ("upper_bounds", by_column(&|column| column.upper.clone().map(Value::Bytes))),
            ("split_offsets", optional(Some(offsets))),
        ]);
        self.manifest.file_counts[0] += 1;
        self.manifest.row_counts[0] += file.rows;
        self.append(ADDED, self.manifest.added_snapshot_id, None, data_file)
    }

    /// Adds the files of a manifest that we wrote with the same spec, as existing files.
    pub(crate) fn copy(&mut self, from: &ManifestFile, file: &[u8]) -> io::Result<()> {
        avro::read(file, |mut entry| {
            let snapshot_id = entry.integer("snapshot_id").unwrap_or(from.added_snapshot_id);
            let sequence_number = entry.integer("sequence_number").unwrap_or(from.sequence_number);
            let mut data_file = Record::of(entry.take("data_file"))?;
            for (name, value) in &mut data_file.0 {
                match (name.as_str(), value) {
                    ("record_count", Value::Long(rows)) => self.manifest.row_counts[1] += *rows,
                    // The values are written anew, since their columns may have been widened.
                    ("partition", value) => {
                        let values =
                            Record::of(std::mem::replace(value, Value::Null))?.0.into_iter();
                        *value = self.partition(
                            values.map(|(_, it)| literal_of(it)).collect::<io::Result<_>>()?,
                        )?;
                    }
                    _ => {}
                }
            }
            self.manifest.file_counts[1] += 1;
            self.manifest.min_sequence_number =
                self.manifest.min_sequence_number.min(sequence_number);
            self.append(EXISTING, snapshot_id, Some(sequence_number), Value::Record(data_file.0))
        })
    }

    /// An entry without a sequence number inherits that of its manifest.
    fn append(
        &mut self,
        status: i32,
        snapshot_id: i64,
        sequence_number: Option<i64>,
        data_file: Value,
    ) -> io::Result<()> {
        (self.append)(record([
            ("status", status.into()),
            ("snapshot_id", optional(Some(snapshot_id))),
            ("sequence_number", optional(sequence_number)),
            ("file_sequence_number", optional(sequence_number)),
            ("data_file", data_file),
        ]))
    }

    /// Makes the record of a file's partition values, and adds them to the manifest's ranges.
    fn partition(&mut self, values: Vec<Option<Literal<'_>>>) -> io::Result<Value> {
        if values.len() != self.fields.len() {
            return Err(invalid("a file's partition does not fit its spec"));
        }
        let mut members = Vec::new();
        for ((value, field), range) in values.into_iter().zip(self.fields).zip(&mut *self.ranges) {
            members.push((
                avro_name(field),
                optional(value.as_ref().map(|it| avro_value(it, field.result_type))),
            ));
            match (value, &mut range.bounds) {
                (None, _) => range.has_null = true,
                (Some(value), _) if value.is_nan() => range.has_nan = true,
                (Some(value), None) => {
                    range.bounds = Some((value.clone().into_owned(), value.into_owned()))
                }
                (Some(value), Some((lower, _))) if value.compare(lower).is_lt() => {
                    *lower = value.into_owned()
                }
                (Some(value), Some((_, upper))) if value.compare(upper).is_gt() => {
                    *upper = value.into_owned()
                }
                _ => {}
            }
        }
        Ok(Value::Record(members))
    }
}

fn avro_schema(partition: &[BoundField]) -> serde_json::Value {
    let map = |id, name, key_id: i32, value_type: &str| {
        let pair = vec![field(key_id, "key", "int"), field(key_id + 1, "value", value_type)];
        let items = record_type(&format!("k{key_id}_v{}", key_id + 1), pair);
        optional_field(id, name, json!({ "type": "array", "logicalType": "map", "items": items }))
    };
    let partition =
        partition.iter().map(|it| optional_field(it.field_id, &avro_name(it), avro_type(it)));
    let data_file = vec![
        field(134, "content", "int"),
        field(100, "file_path", "string"),
        field(101, "file_format", "string"),
        field(102, "partition", record_type("r102", partition.collect())),
        field(103, "record_count", "long"),
        field(104, "file_size_in_bytes", "long"),
        map(109, "value_counts", 119, "long"),
        map(110, "null_value_counts", 121, "long"),
        map(137, "nan_value_counts", 138, "long"),
        map(125, "lower_bounds", 126, "bytes"),
        map(128, "upper_bounds", 129, "bytes"),
        optional_field(
            132,
            "split_offsets",
            json!({ "type": "array", "items": "long", "element-id": 133 }),
        ),
    ];
    let fields = vec![
        field(0, "status", "int"),
        optional_field(1, "snapshot_id", "long"),
        optional_field(3, "sequence_number", "long"),
        optional_field(4, "file_sequence_number", "long"),
        field(2, "data_file", record_type("r2", data_file)),
    ];
    record_type("manifest_entry", fields)
}

/// Avro allows few characters in a name. Readers find a field by its id.
fn avro_name(field: &BoundField) -> String {
    let is_valid = field.name.starts_with(|c: char| !c.is_ascii_digit())
        && field.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_valid { field.name.clone() } else { format!("_field_{}", field.field_id) }
}

fn avro_type(field: &BoundField) -> serde_json::Value {
    let fixed = |size: usize| json!({ "type": "fixed", "name": format!("fixed_{}", field.field_id), "size": size });
    let (mut ty, logical_type) = match field.result_type {
        // Java's library expects a length before a `fixed` partition value, whatever its Avro type.
        Primitive::Binary | Primitive::Fixed(_) => return "bytes".into(),
        Primitive::Date => (json!({ "type": "int" }), "date"),
        Primitive::Time => (json!({ "type": "long" }), "time-micros"),
        Primitive::Timestamp => {
            (json!({ "type": "long", "adjust-to-utc": false }), "timestamp-micros")
        }
        Primitive::Timestamptz => {
            (json!({ "type": "long", "adjust-to-utc": true }), "timestamp-micros")
        }
        Primitive::Uuid => (fixed(16), "uuid"),
        Primitive::Decimal { precision, scale } => {
            let mut ty = fixed(decimal_bytes(precision));
            ty["precision"] = precision.into();
            ty["scale"] = scale.into();
            (ty, "decimal")
        }
        plain => return plain.to_string().into(),
    };
    ty["logicalType"] = logical_type.into();
    ty
}

fn avro_value(value: &Literal<'_>, ty: Primitive) -> Value {
    match (value, ty) {
        (Literal::Integer(value), Primitive::Boolean) => Value::Boolean(*value != 0),
        (Literal::Integer(value), Primitive::Int | Primitive::Date) => Value::Int(*value as i32),
        (Literal::Integer(value), Primitive::Decimal { precision, .. }) => {
            let size = decimal_bytes(precision);
            Value::Fixed(size, value.to_be_bytes()[16 - size..].into())
        }
        (Literal::Integer(value), _) => Value::Long(*value as i64),
        (Literal::Float(value), Primitive::Float) => Value::Float(*value as f32),
        (Literal::Float(value), _) => Value::Double(*value),
        (Literal::Bytes(bytes), Primitive::String) => {
            Value::String(String::from_utf8_lossy(bytes).into())
        }
        (Literal::Bytes(bytes), Primitive::Binary | Primitive::Fixed(_)) => {
            Value::Bytes(bytes.to_vec())
        }
        (Literal::Bytes(bytes), _) => Value::Fixed(bytes.len(), bytes.to_vec()),
    }
}

fn literal_of(value: Value) -> io::Result<Option<Literal<'static>>> {
    Ok(Some(match avro::unwrap_union(value) {
        Value::Null => return Ok(None),
        Value::Boolean(value) => Literal::Integer(value.into()),
        Value::Int(value) | Value::Date(value) => Literal::Integer(value.into()),
        Value::Long(value) | Value::TimeMicros(value) | Value::TimestampMicros(value) => {
            Literal::Integer(value.into())
        }
        Value::Decimal(value) => {
            let bytes = Vec::try_from(value).map_err(invalid)?;
            Literal::read(Primitive::Decimal { precision: 38, scale: 0 }, &bytes).into_owned()
        }
        Value::Float(value) => Literal::Float(value.into()),
        Value::Double(value) => Literal::Float(value),
        Value::String(text) => Literal::Bytes(text.into_bytes().into()),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => Literal::Bytes(bytes.into()),
        Value::Uuid(uuid) => Literal::Bytes(uuid.as_bytes().to_vec().into()),
        other => return Err(invalid(format!("{other:?} is no partition value"))),
    }))
}
