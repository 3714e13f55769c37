//! ORC, through our own writer.

use std::io::Write;

use logweir_orc::{Annotations, Options, Type, Values, Writer};
use logweir_wal::Event;

use super::{Column, Encoder, Field, Format, Rows, columns_bytes};
use super::{ColumnTag, LogicalType};
use crate::BoxError;
use logweir_orc::Attributes;

/// About the most that a column's dictionary takes, with its table, before it is given up.
const DICTIONARY_BYTES_MAX: usize = 32 << 20;

/// ORC files, written with these options. By default they use zstd, and stripes of 64 MiB.
#[derive(Debug, Clone, Default)]
pub struct Orc(pub Options);

impl Format for Orc {
    fn extension(&self) -> &str {
        ".orc"
    }

    fn is_columnar(&self) -> bool {
        true
    }

    fn encoder(&self, fields: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        self.tagged_encoder(fields, &[])
    }

    fn tagged_encoder(
        &self,
        fields: &[Field],
        tags: &[ColumnTag],
    ) -> Result<Box<dyn Encoder>, BoxError> {
        Ok(Box::new(OrcEncoder { writer: Writer::new(fields, &self.0)?, tags: tags.into() }))
    }

    fn peak_bytes(&self, fields: &[Field], columns: &[Column], events: &[Event<'_>]) -> usize {
        // Encoded values are no larger than their text, and nulls take next to nothing.
        let stream_bytes: usize = events.iter().map(Event::len_bytes).sum();
        let dictionary_bytes = (2 * stream_bytes).min(DICTIONARY_BYTES_MAX);
        let extra_bytes = extra_bytes_of_all(fields, columns);
        columns_bytes(columns) + stream_bytes + dictionary_bytes + extra_bytes
    }

    fn read_fields(&self, tail: &[u8]) -> Result<Vec<Field>, BoxError> {
        Ok(logweir_orc::read_fields(tail)?)
    }
}

fn extra_bytes_of_all(fields: &[Field], columns: &[Column]) -> usize {
    fields.iter().zip(columns).map(|(field, column)| extra_bytes(&field.ty, column)).sum()
}

/// The memory that the writer needs besides the values: two indexes for each item of a list or a
/// map, and the padding of each `char` value.
fn extra_bytes(ty: &Type, column: &Column) -> usize {
    match (ty, &column.values) {
        (Type::List(ty), Values::List { items, .. })
        | (Type::Map(_, ty), Values::Map { values: items, .. }) => {
            2 * size_of::<u32>() * items.len() + extra_bytes(ty, items)
        }
        (Type::Struct(fields), Values::Struct(columns)) => extra_bytes_of_all(fields, columns),
        (Type::Char(length), _) => {
            *length as usize * column.present.iter().filter(|is_present| **is_present).count()
        }
        _ => 0,
    }
}

/// The attributes by which Iceberg's readers know a column.
fn attributes(tag: &ColumnTag) -> Attributes {
    let mut pairs =
        vec![("id", tag.field_id.to_string()), ("required", tag.is_required.to_string())];
    match tag.logical_type {
        Some(LogicalType::Time) => pairs.push(("long-type", "TIME".into())),
        Some(LogicalType::Uuid) => pairs.push(("binary-type", "UUID".into())),
        Some(LogicalType::Fixed(length)) => {
            pairs.extend([("binary-type", "FIXED".into()), ("length", length.to_string())]);
        }
        Some(LogicalType::LocalTimestamp) | None => {}
    }
    pairs.into_iter().map(|(key, value)| (format!("iceberg.{key}"), value)).collect()
}

struct OrcEncoder {
    writer: Writer,
    tags: Vec<ColumnTag>,
}

impl Encoder for OrcEncoder {
    fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), BoxError> {
        let rows = parts
            .iter()
            .map(|part| logweir_orc::Rows { columns: part.columns, selected: part.selected });
        Ok(self.writer.append(&rows.collect::<Vec<_>>())?)
    }

    fn is_block_full(&self) -> bool {
        self.writer.is_stripe_full()
    }

    fn memory_bytes(&self) -> usize {
        self.writer.memory_bytes()
    }

    fn file_bytes(&self) -> u64 {
        self.writer.file_bytes()
    }

    fn flush_block(&mut self, out: &mut dyn Write) -> Result<(), BoxError> {
        Ok(self.writer.flush_stripe(out)?)
    }

    fn finish(self: Box<Self>, out: &mut dyn Write) -> Result<(), BoxError> {
        let annotations = Annotations {
            attributes: self.tags.iter().map(attributes).collect(),
            // Iceberg's Java library takes the days that ORC's reader gives it for Gregorian ones.
            omits_calendar: !self.tags.is_empty(),
        };
        Ok(self.writer.finish_with(&annotations, out)?)
    }
}
