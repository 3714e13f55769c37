//! ORC, through our own writer.

use std::io::Write;

use logweir_orc::{Options, Type, Values, Writer};
use logweir_wal::Event;

use super::{Column, Encoder, Field, Format, Rows, columns_bytes};
use crate::BoxError;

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
        Ok(Box::new(Writer::new(fields, &self.0)?))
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

impl Encoder for Writer {
    fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), BoxError> {
        let rows = parts
            .iter()
            .map(|part| logweir_orc::Rows { columns: part.columns, selected: part.selected });
        Ok(Writer::append(self, &rows.collect::<Vec<_>>())?)
    }

    fn is_block_full(&self) -> bool {
        self.is_stripe_full()
    }

    fn memory_bytes(&self) -> usize {
        Writer::memory_bytes(self)
    }

    fn file_bytes(&self) -> u64 {
        Writer::file_bytes(self)
    }

    fn flush_block(&mut self, out: &mut dyn Write) -> Result<(), BoxError> {
        Ok(self.flush_stripe(out)?)
    }

    fn finish(self: Box<Self>, out: &mut dyn Write) -> Result<(), BoxError> {
        Ok(Writer::finish(*self, out)?)
    }
}
