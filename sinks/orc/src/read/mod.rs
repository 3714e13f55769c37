//! Reads any ORC file through orc-rust.

pub mod batches;
mod json;
mod scalar;
mod tail;

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Fields, Schema, UnionMode};
use bytes::Bytes;
use orc_rust::ArrowReaderBuilder;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::{DataType as Orc, NamedColumn};

use self::batches::{Meaning, contain};
use self::tail::Tail;
use crate::{Error, Field, Type};

const BATCH_ROWS: usize = 4096;

/// A summary of an ORC file, from its footer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The root type, as an ORC type string.
    pub schema: String,
    /// The number of rows in each stripe.
    pub stripe_rows: Vec<u64>,
}

/// Reads the footer of the ORC file in `bytes`.
pub fn inspect(bytes: &[u8]) -> Result<Summary, Error> {
    let tail = contain(|| Tail::read(bytes.len() as u64, fetch_from(bytes)))?;
    let stripe_rows = tail.stripes.iter().map(|stripe| stripe.number_of_rows()).collect();
    Ok(Summary { schema: tail.schema, stripe_rows })
}

/// The top-level columns of any ORC file. `tail` is its last bytes, at least the whole footer.
///
/// Fails on a schema that [`Writer`](crate::Writer) cannot write, such as one with a union.
pub fn read_fields(tail: &[u8]) -> Result<Vec<Field>, Error> {
    fields(tail.len() as u64, fetch_from(tail))
}

/// The same as [`read_fields`], for a file on disk.
pub fn read_file_fields(file: &File) -> Result<Vec<Field>, Error> {
    fields(file.len(), |offset, length| file.get_bytes(offset, length))
}

fn fields(
    file_bytes: u64,
    fetch: impl Fn(u64, u64) -> std::io::Result<Bytes>,
) -> Result<Vec<Field>, Error> {
    let (_, footer, _) = contain(|| tail::read_footer(file_bytes, fetch))?;
    let schema = tail::type_string(&footer.types, &mut 0, 0)?;
    tail::check_types(&footer.types, &schema)?;
    match schema.parse() {
        Ok(Type::Struct(fields)) => Ok(fields),
        Ok(_) => unreachable!("the root is a struct"),
        Err(error) => Err(Error::Schema(error.to_string())),
    }
}

fn fetch_from(bytes: &[u8]) -> impl Fn(u64, u64) -> std::io::Result<Bytes> {
    |offset, length| Ok(Bytes::copy_from_slice(&bytes[offset as usize..][..length as usize]))
}

/// Writes each row of an ORC file as a line of JSON, and returns the number of rows.
///
/// Fields keep their order, and null ones are left out. Timestamps are RFC 3339 in UTC, dates are
/// `YYYY-MM-DD`, decimals are exact numbers, binary is base64 and maps are objects. Floats that
/// JSON lacks become the strings `"NaN"`, `"Infinity"` and `"-Infinity"`. One stripe is
/// held in memory at a time.
///
/// A failure of `out` is [`Error::Io`], and a damaged file is [`Error::Unreadable`].
pub fn write_json_lines(file: File, out: &mut dyn Write) -> Result<u64, Error> {
    copy_rows(file, out)
}

/// The same as [`write_json_lines`], for a file held in memory.
pub fn bytes_to_json_lines(bytes: Vec<u8>, out: &mut dyn Write) -> Result<u64, Error> {
    copy_rows(Bytes::from(bytes), out)
}

fn copy_rows(file: impl ChunkReader, out: &mut dyn Write) -> Result<u64, Error> {
    let mut meanings = Vec::new();
    let batches = contain(|| {
        let tail = Tail::read(file.len(), |offset, length| file.get_bytes(offset, length))?;
        let builder = ArrowReaderBuilder::try_new(tail.validate(file)?).map_err(unreadable)?;
        let root = builder.file_metadata().root_data_type().children();
        let schema = Arc::new(Schema::new(arrow_fields(root, &mut meanings)));
        Ok(builder.with_schema(schema).with_batch_size(BATCH_ROWS).build())
    })?;
    batches::write(batches, &meanings, out)
}

/// The Arrow types to read columns as.
fn arrow_fields(columns: &[NamedColumn], meanings: &mut Vec<Meaning>) -> Fields {
    let field = |column: &NamedColumn| {
        ArrowField::new(column.name(), arrow_type(column.data_type(), meanings), true)
    };
    columns.iter().map(field).collect()
}

fn arrow_type(ty: &Orc, meanings: &mut Vec<Meaning>) -> Arrow {
    match ty {
        Orc::Timestamp { .. } | Orc::TimestampWithLocalTimezone { .. } => {
            meanings.push(Meaning::Instant);
            Arrow::Decimal128(38, 9)
        }
        Orc::Struct { children, .. } => Arrow::Struct(arrow_fields(children, meanings)),
        Orc::List { child, .. } => Arrow::new_list(arrow_type(child, meanings), true),
        Orc::Map { key, value, .. } => {
            let keys = ArrowField::new("keys", arrow_type(key, meanings), false);
            let values = ArrowField::new("values", arrow_type(value, meanings), true);
            let entries = ArrowField::new_struct("entries", vec![keys, values], false);
            Arrow::Map(Arc::new(entries), false)
        }
        Orc::Union { variants, .. } => {
            let variants = (0..=i8::MAX).zip(variants).map(|(id, ty)| {
                (id, Arc::new(ArrowField::new(id.to_string(), arrow_type(ty, meanings), true)))
            });
            Arrow::Union(variants.collect(), UnionMode::Sparse)
        }
        _ => {
            meanings.push(Meaning::Plain);
            ty.to_arrow_data_type()
        }
    }
}

fn unreadable(cause: impl ToString) -> Error {
    Error::Unreadable(cause.to_string())
}
