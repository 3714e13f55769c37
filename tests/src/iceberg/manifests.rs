//! Manifests and manifest lists, with only the fields that say which files a snapshot has.

use std::sync::OnceLock;

use apache_avro::types::Value;
use apache_avro::{Reader, Schema, Writer};
use serde_json::json;

const STATUSES: [Status; 3] = [Status::Added, Status::Existing, Status::Deleted];
/// The names of a manifest's counts of files and rows, in the order of [`STATUSES`].
const COUNTS: [[&str; 2]; 3] = [
    ["added_files_count", "added_rows_count"],
    ["existing_files_count", "existing_rows_count"],
    ["deleted_files_count", "deleted_rows_count"],
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// A manifest's entry for a data file.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub status: Status,
    pub uri: String,
    pub bytes: i64,
    pub rows: i64,
}

impl Entry {
    pub(crate) fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }
}

/// A manifest list's entry for a manifest.
#[derive(Debug, Clone)]
pub(crate) struct Manifest {
    pub uri: String,
    pub bytes: i64,
    pub spec_id: i64,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    /// See [`count`].
    pub counts: [[i64; 2]; 3],
}

/// The files and the rows that are added, that exist, and that are deleted.
pub(crate) fn count(entries: &[Entry]) -> [[i64; 2]; 3] {
    STATUSES.map(|status| {
        let entries = entries.iter().filter(|entry| entry.status == status);
        entries.fold([0, 0], |[files, rows], entry| [files + 1, rows + entry.rows])
    })
}

pub(super) fn read_manifest(file: &[u8]) -> Result<Vec<Entry>, String> {
    read(file, |entry| {
        let (status, file) = (integer(entry, "status")?, field(entry, "data_file")?);
        Some(Entry {
            status: STATUSES.into_iter().find(|it| *it as i64 == status)?,
            uri: text(file, "file_path")?,
            bytes: integer(file, "file_size_in_bytes")?,
            rows: integer(file, "record_count")?,
        })
    })
}

pub(super) fn read_list(file: &[u8]) -> Result<Vec<Manifest>, String> {
    read(file, |entry| {
        let count =
            |[files, rows]: [&str; 2]| Some([integer(entry, files)?, integer(entry, rows)?]);
        Some(Manifest {
            uri: text(entry, "manifest_path")?,
            bytes: integer(entry, "manifest_length")?,
            spec_id: integer(entry, "partition_spec_id")?,
            snapshot_id: integer(entry, "added_snapshot_id")?,
            sequence_number: integer(entry, "sequence_number")?,
            min_sequence_number: integer(entry, "min_sequence_number")?,
            counts: [count(COUNTS[0])?, count(COUNTS[1])?, count(COUNTS[2])?],
        })
    })
}

pub(crate) fn write_manifest(entries: &[Entry]) -> Vec<u8> {
    static SCHEMA: OnceLock<Schema> = OnceLock::new();
    let entry = |entry: &Entry| {
        let file = record([
            ("file_path", entry.uri.as_str().into()),
            ("record_count", entry.rows.into()),
            ("file_size_in_bytes", entry.bytes.into()),
        ]);
        record([("status", Value::Int(entry.status as i32)), ("data_file", file)])
    };
    write(&SCHEMA, entries.iter().map(entry))
}

pub(crate) fn write_list(manifests: &[Manifest]) -> Vec<u8> {
    static SCHEMA: OnceLock<Schema> = OnceLock::new();
    let entry = |manifest: &Manifest| {
        let counts = COUNTS.iter().zip(manifest.counts).flat_map(|(names, [files, rows])| {
            [(names[0], Value::Int(files as i32)), (names[1], rows.into())]
        });
        let fields = [
            ("manifest_path", manifest.uri.as_str().into()),
            ("manifest_length", manifest.bytes.into()),
            ("partition_spec_id", Value::Int(manifest.spec_id as i32)),
            ("content", Value::Int(0)),
            ("sequence_number", manifest.sequence_number.into()),
            ("min_sequence_number", manifest.min_sequence_number.into()),
            ("added_snapshot_id", manifest.snapshot_id.into()),
        ];
        record(fields.into_iter().chain(counts))
    };
    write(&SCHEMA, manifests.iter().map(entry))
}

fn read<T>(file: &[u8], convert: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>, String> {
    let records = Reader::new(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let records = records.map_err(|error| format!("it is not whole: {error}"))?;
    let converted = records.iter().map(convert).collect::<Option<_>>();
    converted.ok_or_else(|| "it lacks a field that Iceberg requires".into())
}

fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Record(fields) = record else { return None };
    fields.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

fn integer(record: &Value, name: &str) -> Option<i64> {
    match *field(record, name)? {
        Value::Int(value) => Some(value.into()),
        Value::Long(value) => Some(value),
        _ => None,
    }
}

fn text(record: &Value, name: &str) -> Option<String> {
    if let Value::String(text) = field(record, name)? { Some(text.clone()) } else { None }
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// There must be a record. The first that is ever written gives `schema` its value.
fn write(schema: &OnceLock<Schema>, records: impl Iterator<Item = Value>) -> Vec<u8> {
    let records = Vec::from_iter(records);
    let parse = || Schema::parse(type_of("entry", &records[0])).expect("a valid schema");
    let written = Writer::new(schema.get_or_init(parse), Vec::new()).and_then(|mut writer| {
        writer.extend(records)?;
        writer.into_inner()
    });
    written.expect("records of one type")
}

fn type_of(name: &str, value: &Value) -> serde_json::Value {
    match value {
        Value::Record(fields) => {
            let field =
                |(name, value): &(String, _)| json!({ "name": name, "type": type_of(name, value) });
            json!({ "type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(field)) })
        }
        Value::Int(_) => "int".into(),
        Value::Long(_) => "long".into(),
        _ => "string".into(),
    }
}
