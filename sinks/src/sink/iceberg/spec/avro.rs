//! What manifests and manifest lists share as Avro files.

use std::io;

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Reader, Schema, Writer};
use serde_json::json;

pub(super) fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

/// A field of a record in an Avro schema.
pub(super) fn field(id: i32, name: &str, ty: impl Into<serde_json::Value>) -> serde_json::Value {
    json!({ "name": name, "type": ty.into(), "field-id": id })
}

pub(super) fn optional_field(
    id: i32,
    name: &str,
    ty: impl Into<serde_json::Value>,
) -> serde_json::Value {
    json!({ "name": name, "type": ["null", ty.into()], "default": null, "field-id": id })
}

pub(super) fn record_type(name: &str, fields: Vec<serde_json::Value>) -> serde_json::Value {
    json!({ "type": "record", "name": name, "fields": fields })
}

pub(super) fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.map(|(name, value)| (name.into(), value)).into())
}

/// The value of an [`optional_field`].
pub(super) fn optional(value: Option<impl Into<Value>>) -> Value {
    value.map_or(Value::Union(0, Value::Null.into()), |value| {
        Value::Union(1, Box::new(value.into()))
    })
}

/// Makes a file of the records that `fill` passes to its argument.
pub(super) fn write(
    schema: &serde_json::Value,
    metadata: Vec<(&str, String)>,
    fill: impl FnOnce(&mut dyn FnMut(Value) -> io::Result<()>) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    const MARKER: [u8; 16] = *b"\xc1logweir\xf5\x8dsync\x9b\xfe";
    // We write the header, since the crate would leave out of the schema some attributes that
    // Iceberg's readers need.
    let own = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".into())];
    // An array of pairs has a map's bytes, and keeps its order from run to run.
    let entry = |(key, text): (&str, String)| record([("key", key.into()), ("value", text.into())]);
    let entries = Value::Array(own.into_iter().chain(metadata).map(entry).collect());
    let pair = record_type("pair", vec![field(0, "key", "string"), field(1, "value", "string")]);
    let header = Schema::parse(json!({ "type": "array", "items": pair })).map_err(invalid)?;
    let header = GenericDatumWriter::builder(&header)
        .build()
        .and_then(|it| it.write_value_to_vec(entries))
        .map_err(invalid)?;
    let schema = Schema::parse(schema.clone()).map_err(invalid)?;
    let start = [b"Obj\x01", &header[..], &MARKER].concat();
    let mut writer =
        Writer::append_to_with_codec(&schema, start, Codec::Deflate(Default::default()), MARKER)
            .map_err(invalid)?;
    fill(&mut |value| writer.unvalidated_append_value(value).map(drop).map_err(invalid))?;
    writer.into_inner().map_err(invalid)
}

pub(super) fn read(file: &[u8], mut visit: impl FnMut(Record) -> io::Result<()>) -> io::Result<()> {
    Reader::new(file)
        .map_err(invalid)?
        .try_for_each(|value| visit(Record::of(value.map_err(invalid)?)?))
}

/// A record that was read, whose fields are taken out by name.
pub(super) struct Record(pub Vec<(String, Value)>);

impl Record {
    pub(super) fn of(value: Value) -> io::Result<Self> {
        match value {
            Value::Record(fields) => Ok(Self(fields)),
            _ => Err(invalid("it lacks a record that Iceberg requires")),
        }
    }

    /// `Null` if there is no such field.
    pub(super) fn take(&mut self, name: &str) -> Value {
        let found = self.0.iter_mut().find(|(key, _)| key == name);
        found.map_or(Value::Null, |(_, value)| unwrap_union(std::mem::replace(value, Value::Null)))
    }

    pub(super) fn integer(&mut self, name: &str) -> Option<i64> {
        match self.take(name) {
            Value::Int(value) => Some(value.into()),
            Value::Long(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn boolean(&mut self, name: &str) -> Option<bool> {
        if let Value::Boolean(value) = self.take(name) { Some(value) } else { None }
    }

    pub(super) fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        if let Value::Bytes(bytes) = self.take(name) { Some(bytes) } else { None }
    }

    pub(super) fn text(&mut self, name: &str) -> io::Result<String> {
        if let Value::String(text) = self.take(name) {
            Ok(text)
        } else {
            Err(invalid(format!("it lacks `{name}`")))
        }
    }
}

pub(super) fn unwrap_union(value: Value) -> Value {
    if let Value::Union(_, inner) = value { *inner } else { value }
}
