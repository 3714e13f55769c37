//! The column buffers that callers fill and the writer reads.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Timestamp, Type};

/// The values of one column: slot `i` holds row `i`.
///
/// A null has `present[i] == false` and a filler value, which is empty for bytes, lists and maps.
/// A top-level column or a struct's child may be shorter than its parent: the missing rows are
/// null. The items of a list or map must all be there, and map keys cannot be null.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Whether each row has a value.
    pub present: Vec<bool>,
    /// One slot for each entry of `present`.
    pub values: Values,
}

/// The slots of a [`Column`].
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// For [`Type::Boolean`].
    Boolean(Vec<bool>),
    /// For the integer types, and [`Type::Date`] as days since 1970.
    Integer(Vec<i64>),
    /// For [`Type::Float`] and [`Type::Double`].
    Float(Vec<f64>),
    /// For [`Type::Decimal`], unscaled: 12.30 in a `decimal(4,2)` is 1230.
    Decimal(Vec<i128>),
    /// For [`Type::String`], [`Type::Char`], [`Type::Varchar`] and [`Type::Binary`].
    Bytes {
        /// The offset in `data` at which each row ends.
        ends: Vec<u32>,
        /// The bytes of all rows.
        data: Vec<u8>,
    },
    /// For [`Type::Timestamp`] and [`Type::TimestampInstant`].
    Timestamp(Vec<Timestamp>),
    /// For [`Type::List`].
    List {
        /// The index in `items` at which each row ends.
        ends: Vec<u32>,
        /// The items of all rows.
        items: Box<Column>,
    },
    /// For [`Type::Map`].
    Map {
        /// The index in `keys` and `values` at which each row ends.
        ends: Vec<u32>,
        /// The keys of all rows.
        keys: Box<Column>,
        /// The value for each key.
        values: Box<Column>,
    },
    /// For [`Type::Struct`]: a column for each field, with the same row numbers as the parent.
    Struct(Vec<Column>),
}

/// Some rows of the top-level columns.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// One column for each field of the root struct.
    pub columns: &'a [Column],
    /// The row numbers, strictly ascending.
    pub selected: &'a [u32],
}

impl Column {
    /// An empty column for values of `ty`.
    pub fn new(ty: &Type) -> Column {
        let values = match ty {
            Type::Boolean => Values::Boolean(Vec::new()),
            Type::Byte | Type::Short | Type::Int | Type::Long | Type::Date => {
                Values::Integer(Vec::new())
            }
            Type::Float | Type::Double => Values::Float(Vec::new()),
            Type::Decimal { .. } => Values::Decimal(Vec::new()),
            Type::String | Type::Char(_) | Type::Varchar(_) | Type::Binary => {
                Values::Bytes { ends: Vec::new(), data: Vec::new() }
            }
            Type::Timestamp | Type::TimestampInstant => Values::Timestamp(Vec::new()),
            Type::List(item) => {
                Values::List { ends: Vec::new(), items: Box::new(Column::new(item)) }
            }
            Type::Map(key, value) => Values::Map {
                ends: Vec::new(),
                keys: Box::new(Column::new(key)),
                values: Box::new(Column::new(value)),
            },
            Type::Struct(fields) => {
                Values::Struct(fields.iter().map(|field| Column::new(&field.ty)).collect())
            }
        };
        Column { present: Vec::new(), values }
    }

    /// The number of rows, nulls included.
    #[inline]
    pub fn len(&self) -> usize {
        self.present.len()
    }

    /// Whether the column has no rows.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.present.is_empty()
    }

    /// The bytes of memory that each row takes, null or not, without its text or items.
    pub fn slot_bytes(&self) -> usize {
        size_of::<bool>()
            + match self.values {
                Values::Boolean(_) => size_of::<bool>(),
                Values::Integer(_) | Values::Float(_) => size_of::<i64>(),
                Values::Decimal(_) => size_of::<i128>(),
                Values::Timestamp(_) => size_of::<Timestamp>(),
                Values::Bytes { .. } | Values::List { .. } | Values::Map { .. } => size_of::<u32>(),
                Values::Struct(_) => 0,
            }
    }

    /// The bytes of memory that all rows take, with their text, items and fields.
    pub fn len_bytes(&self) -> usize {
        let inside = match &self.values {
            Values::Bytes { data, .. } => data.len(),
            Values::List { items, .. } => items.len_bytes(),
            Values::Map { keys, values, .. } => keys.len_bytes() + values.len_bytes(),
            Values::Struct(children) => children.iter().map(Column::len_bytes).sum(),
            _ => 0,
        };
        self.len() * self.slot_bytes() + inside
    }

    /// Appends nulls until the column has at least `rows` rows.
    #[inline]
    pub fn pad(&mut self, rows: usize) {
        if self.len() < rows {
            self.grow(rows);
        }
    }

    fn grow(&mut self, rows: usize) {
        self.present.resize(rows, false);
        match &mut self.values {
            Values::Boolean(slots) => slots.resize(rows, false),
            Values::Integer(slots) => slots.resize(rows, 0),
            Values::Decimal(slots) => slots.resize(rows, 0),
            Values::Float(slots) => slots.resize(rows, 0.0),
            Values::Timestamp(slots) => slots.resize(rows, Timestamp::default()),
            Values::Bytes { ends, .. } | Values::List { ends, .. } | Values::Map { ends, .. } => {
                ends.resize(rows, ends.last().copied().unwrap_or(0));
            }
            Values::Struct(_) => {}
        }
    }

    /// Keeps the first `rows` rows and drops whatever does not belong to them, at every level.
    ///
    /// This undoes a half-written row, even one that has not yet been counted in `present`.
    pub fn truncate(&mut self, rows: usize) {
        let rows = rows.min(self.len());
        self.present.truncate(rows);
        let cut = |ends: &mut Vec<u32>| {
            ends.truncate(rows);
            ends.last().map_or(0, |&end| end as usize)
        };
        match &mut self.values {
            Values::Boolean(slots) => slots.truncate(rows),
            Values::Integer(slots) => slots.truncate(rows),
            Values::Decimal(slots) => slots.truncate(rows),
            Values::Float(slots) => slots.truncate(rows),
            Values::Timestamp(slots) => slots.truncate(rows),
            Values::Bytes { ends, data } => data.truncate(cut(ends)),
            Values::List { ends, items } => items.truncate(cut(ends)),
            Values::Map { ends, keys, values } => {
                let entries = cut(ends);
                keys.truncate(entries);
                values.truncate(entries);
            }
            Values::Struct(children) => {
                for child in children {
                    child.truncate(rows);
                }
            }
        }
    }

    /// Those of the strictly ascending `rows` that are not null.
    pub(crate) fn present_rows<'a>(&self, rows: &'a [u32]) -> Cow<'a, [u32]> {
        let rows = &rows[..rows.partition_point(|&row| (row as usize) < self.len())];
        let is_present = |row: &u32| self.present[*row as usize];
        let all_present = match *rows {
            [first, .., last] if (last - first) as usize == rows.len() - 1 => {
                let flags = &self.present[first as usize..=last as usize];
                flags.iter().fold(true, |all, &flag| all & flag)
            }
            _ => rows.iter().all(is_present),
        };
        if all_present {
            Cow::Borrowed(rows)
        } else {
            rows.iter().copied().filter(is_present).collect()
        }
    }
}

/// Where a row's bytes or items lie.
#[inline]
pub(crate) fn span(ends: &[u32], row: u32) -> Range<usize> {
    let row = row as usize;
    let start = if row == 0 { 0 } else { ends[row - 1] };
    start as usize..ends[row] as usize
}

/// The indexes of all items of some rows of a list or map.
pub(crate) fn item_rows(ends: &[u32], rows: &[u32]) -> Vec<u32> {
    let items = rows.iter().flat_map(|&row| span(ends, row));
    items.map(|item| item as u32).collect()
}

/// The number of characters in valid UTF-8.
pub(crate) fn characters(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

/// Sets `padded` to `text`, with spaces up to `length` characters.
pub(crate) fn pad_into(padded: &mut Vec<u8>, text: &[u8], length: u32) {
    text.clone_into(padded);
    padded.resize(text.len() + (length as usize).saturating_sub(characters(text)), b' ');
}

/// The slots of some rows.
pub(crate) fn pick<T: Copy>(slots: &[T], rows: &[u32]) -> impl Iterator<Item = T> {
    rows.iter().map(|&row| slots[row as usize])
}
