//! Reads any writer's file, through the `parquet` crate's reader of Arrow arrays.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_schema::{DataType as Arrow, Fields};
use logweir_orc::batches::{self, Meaning, contain};
use logweir_orc::{DEPTH_MAX, Error, Field, Type};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, Type as Physical};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Schema, TypePtr};

use super::{SCHEMA_KEY, schema};
use crate::format::TimeUnit;

const BATCH_ROWS: usize = 256;

/// Prints each row as a line of JSON, without its null fields.
pub(in crate::format) fn print(
    file: impl ChunkReader + 'static,
    out: &mut dyn Write,
) -> io::Result<()> {
    let footer = footer(&file)?;
    let stored = footer.file_metadata().schema_descr_ptr();
    let meanings: Vec<_> = stored.columns().iter().map(meaning).collect();
    // Some writers leave the file's own count at 0, and the crate would then read nothing.
    let rows =
        footer.row_groups().iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    let batches = attempt(|| {
        let schema = SchemaDescriptor::new(lossless(&stored.root_schema_ptr(), 0)?);
        let summary = FileMetaData::new(1, rows, None, None, schema.into(), None);
        let footer = ParquetMetaData::new(summary, footer.into_builder().take_row_groups());
        let footer = ArrowReaderMetadata::try_new(footer.into(), Default::default())?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
        builder.with_batch_size(BATCH_ROWS).build()
    })?;
    match batches::write(batches, &meanings, out).map_err(to_io)? as i64 {
        printed if printed == rows => Ok(()),
        printed => Err(unreadable(format!("it has {printed} rows, and its footer says {rows}"))),
    }
}

/// The file's columns, each as the nearest of our types. It needs only the end of the file.
pub(in crate::format) fn fields(file: &impl ChunkReader) -> io::Result<Vec<Field>> {
    let footer = footer(file)?;
    let stored = attempt(|| row_type(footer.file_metadata().schema_descr().root_schema_ptr()))?;
    let mut pairs = footer.file_metadata().key_value_metadata().into_iter().flatten();
    let noted = pairs.find(|pair| pair.key == SCHEMA_KEY).and_then(|pair| pair.value.as_ref());
    // A tool that rewrites the file may keep our note and change the columns.
    let is_current = |fields: &[Field]| {
        let written = schema::message(fields, TimeUnit::Micros, &[]);
        written.and_then(|root| row_type(root.into())).is_ok_and(|ty| ty == stored)
    };
    // Parsing the schema's text checks the columns' names and precision.
    match (noted.and_then(|text| text.parse().ok()), stored.to_string().parse()) {
        (Some(Type::Struct(fields)), _) if is_current(&fields) => Ok(fields),
        (_, Ok(Type::Struct(fields))) => Ok(fields),
        (_, Ok(_)) => unreachable!("the root is a struct"),
        (_, Err(error)) => Err(io::Error::other(error)),
    }
}

pub(super) fn time_unit(file: &impl ChunkReader) -> Option<TimeUnit> {
    let footer = footer(file).ok()?;
    let columns = footer.file_metadata().schema_descr().columns();
    let is_time = |column: &ColumnDescPtr| {
        matches!(column.logical_type_ref(), Some(Logical::Timestamp(_)))
            || [Converted::TIMESTAMP_MILLIS, Converted::TIMESTAMP_MICROS]
                .contains(&column.converted_type())
    };
    if columns.iter().any(|column| column.physical_type() == Physical::INT96) {
        return Some(TimeUnit::Nanos);
    }
    columns.iter().any(is_time).then_some(TimeUnit::Micros)
}

fn footer(file: &impl ChunkReader) -> io::Result<ParquetMetaData> {
    attempt(|| ParquetMetaDataReader::new().parse_and_finish(file))
}

fn meaning(column: &ColumnDescPtr) -> Meaning {
    match (column.physical_type(), column.converted_type(), column.logical_type_ref()) {
        (Physical::INT96, ..) => Meaning::Instant,
        (_, Converted::INTERVAL, _) => Meaning::Interval,
        (.., Some(Logical::Uuid)) => Meaning::Uuid,
        _ => Meaning::Plain,
    }
}

/// Rewrites a schema so that the crate returns every value unaltered. Otherwise it would wrap an
/// `INT96` into the years 1677 to 2262, drop the months of an interval, and return an enum's names
/// as bytes. An `INT96` and an interval are stored as twelve plain bytes, so they are read as such.
fn lossless(node: &TypePtr, depth: usize) -> ParquetResult<TypePtr> {
    // A list or a map takes two levels.
    if depth > 2 * DEPTH_MAX {
        return Err(ParquetError::General("its columns nest too deep".into()));
    }
    let basic_info = node.get_basic_info().clone();
    if node.is_group() {
        let fields = node.get_fields().iter().map(|field| lossless(field, depth + 1));
        let fields = fields.collect::<ParquetResult<_>>()?;
        return Ok(Arc::new(Schema::GroupType { basic_info, fields }));
    }
    let leaf = |physical| Schema::primitive_type_builder(node.name(), physical);
    let leaf = match (node.get_physical_type(), basic_info.converted_type()) {
        (Physical::INT96, _) | (_, Converted::INTERVAL) => {
            leaf(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12)
        }
        (physical, Converted::ENUM) => leaf(physical).with_logical_type(Some(Logical::String)),
        _ => return Ok(node.clone()),
    };
    leaf.with_repetition(basic_info.repetition()).build().map(Arc::new)
}

fn row_type(root: TypePtr) -> ParquetResult<Type> {
    let read = parquet_to_arrow_schema(&SchemaDescriptor::new(lossless(&root, 0)?), None)?;
    let stored = SchemaDescriptor::new(root);
    Ok(struct_type(&read.fields, &mut stored.columns().iter()))
}

fn struct_type(fields: &Fields, leaves: &mut std::slice::Iter<'_, ColumnDescPtr>) -> Type {
    let fields = fields.iter().map(|field| Field {
        name: field.name().clone(),
        ty: nearest_type(field.data_type(), leaves),
    });
    Type::Struct(fields.collect())
}

fn nearest_type(ty: &Arrow, leaves: &mut std::slice::Iter<'_, ColumnDescPtr>) -> Type {
    match ty {
        Arrow::Struct(fields) => return struct_type(fields, leaves),
        Arrow::List(item) => return Type::List(nearest_type(item.data_type(), leaves).into()),
        Arrow::Map(entries, _) => {
            if let Arrow::Struct(pair) = entries.data_type() {
                let [key, value] = [0, 1].map(|part| nearest_type(pair[part].data_type(), leaves));
                return Type::Map(key.into(), value.into());
            }
        }
        _ => {}
    }
    let is_instant = leaves.next().map(meaning) == Some(Meaning::Instant);
    match *ty {
        _ if is_instant => Type::Timestamp,
        Arrow::Timestamp(..) => Type::Timestamp,
        Arrow::Boolean => Type::Boolean,
        Arrow::Int8 => Type::Byte,
        Arrow::Int16 | Arrow::UInt8 => Type::Short,
        Arrow::Int32 | Arrow::UInt16 | Arrow::Time32(_) | Arrow::Null => Type::Int,
        Arrow::Int64 | Arrow::UInt32 | Arrow::Time64(_) => Type::Long,
        Arrow::UInt64 => Type::Decimal { precision: 20, scale: 0 },
        Arrow::Float16 | Arrow::Float32 => Type::Float,
        Arrow::Float64 => Type::Double,
        Arrow::Decimal128(precision, scale) | Arrow::Decimal256(precision, scale) => {
            Type::Decimal { precision, scale: scale as u8 }
        }
        Arrow::Date32 => Type::Date,
        Arrow::Utf8 => Type::String,
        _ => Type::Binary,
    }
}

fn attempt<T>(read: impl FnOnce() -> ParquetResult<T>) -> io::Result<T> {
    contain(|| read().map_err(|error| Error::Unreadable(error.to_string()))).map_err(to_io)
}

fn to_io(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        Error::Unreadable(cause) => unreadable(cause),
        error => io::Error::other(error),
    }
}

fn unreadable(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("not a readable Parquet file: {cause}"))
}
