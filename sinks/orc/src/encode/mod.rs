//! Turns columns into the streams of a stripe, with one encoder for each node of the type tree.
//!
//! Encoders take only batches that [`crate::check`] has passed. Finishing a stripe leaves them as
//! new, holding no buffers.

mod bloom;
mod bytes;
mod data;
mod decimals;
mod dictionary;
mod index;
mod integers;
mod packing;
mod stream;
mod strings;

use std::mem::take;

use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;

pub(crate) use self::bloom::BloomColumns;
use self::bloom::BloomEncoder;
use self::bytes::BooleanEncoder;
use self::data::DataEncoder;
use self::index::RowGroup;
pub(crate) use self::stream::Stream;
use crate::column::item_rows;
use crate::statistics::{Statistics, TypeStatistics};
use crate::{Column, Compression, Options, Type, Values};

/// The size of buffered rows, in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    /// The heap memory that they hold now.
    pub memory: usize,
    /// An estimate of their size in the file.
    pub encoded: usize,
}

impl Size {
    pub fn held_by<T>(buffer: &Vec<T>) -> Size {
        Size { memory: buffer.capacity() * size_of::<T>(), encoded: 0 }
    }
}

impl std::ops::Add for Size {
    type Output = Size;

    fn add(self, other: Size) -> Size {
        Size { memory: self.memory + other.memory, encoded: self.encoded + other.encoded }
    }
}

/// One column of a finished stripe.
pub(crate) struct EncodedColumn {
    pub encoding: ColumnEncoding,
    /// The row index and any bloom filters, each as its chunks.
    pub indexes: Vec<(Kind, Vec<Vec<u8>>)>,
    /// Each data stream as its chunks.
    pub streams: Vec<(Kind, Vec<Vec<u8>>)>,
    pub statistics: Statistics,
}

impl EncodedColumn {
    fn new(statistics: Statistics) -> EncodedColumn {
        EncodedColumn {
            encoding: ColumnEncoding { kind: Some(Encoding::Direct.into()), ..Default::default() },
            indexes: Vec::new(),
            streams: Vec::new(),
            statistics,
        }
    }

    /// The struct that holds the top-level fields. It has no nulls and no data of its own.
    pub fn root(rows: u64, stride: u32, compression: Compression) -> EncodedColumn {
        let statistics =
            |values| Statistics { values, has_null: false, by_type: TypeStatistics::None };
        let mut column = EncodedColumn::new(statistics(rows));
        if stride > 0 {
            let group = |start: u64| RowGroup::new(statistics((rows - start).min(stride.into())));
            let groups: Vec<_> = (0..rows).step_by(stride as usize).map(group).collect();
            column.indexes.push((Kind::RowIndex, index::encode(&column, &groups, compression)));
        }
        column
    }

    fn set_dictionary(&mut self, entries: u32) {
        self.encoding.set_kind(Encoding::DictionaryV2);
        self.encoding.dictionary_size = Some(entries);
    }
}

pub(crate) struct Encoder {
    compression: Compression,
    is_indexed: bool,
    /// How many values of the open row group are not null.
    values: u64,
    has_null: bool,
    /// Starts at the stripe's first null. A stripe without nulls has no such stream.
    present: Option<Box<BooleanEncoder>>,
    data: DataEncoder,
    bloom: Option<Box<BloomEncoder>>,
    /// The stripe's closed row groups. `groups_size` is the running total of their size.
    groups: Vec<RowGroup>,
    groups_size: Size,
    children: Vec<Encoder>,
}

impl Encoder {
    pub fn new(ty: &Type, options: &Options, filtered: &BloomColumns) -> Encoder {
        let child = |ty: &Type| Encoder::new(ty, options, filtered);
        let children = match ty {
            Type::List(item) => vec![child(item)],
            Type::Map(key, value) => vec![child(key), child(value)],
            Type::Struct(fields) => (fields.iter())
                .map(|field| Encoder::new(&field.ty, options, &filtered.within(&field.name)))
                .collect(),
            _ => Vec::new(),
        };
        let is_indexed = options.row_index_stride > 0;
        let bloom =
            if is_indexed && filtered.is_all() { BloomEncoder::new(ty, options) } else { None };
        Encoder {
            compression: options.compression,
            is_indexed,
            values: 0,
            has_null: false,
            present: None,
            data: DataEncoder::new(ty, options.compression),
            bloom: bloom.map(Box::new),
            groups: Vec::new(),
            groups_size: Size::default(),
            children,
        }
    }

    /// Adds rows to the open row group.
    pub fn append(&mut self, column: &Column, rows: &[u32]) {
        let present_rows = &*column.present_rows(rows);
        self.append_presence(column, rows, present_rows.len());
        self.data.append(&column.values, present_rows, &mut self.groups);
        if let Some(bloom) = &mut self.bloom {
            bloom.append(&column.values, present_rows);
        }
        match &column.values {
            Values::List { ends, items } => {
                self.children[0].append(items, &item_rows(ends, present_rows));
            }
            Values::Map { ends, keys, values } => {
                let entries = item_rows(ends, present_rows);
                self.children[0].append(keys, &entries);
                self.children[1].append(values, &entries);
            }
            Values::Struct(columns) => {
                for (child, column) in self.children.iter_mut().zip(columns) {
                    child.append(column, present_rows);
                }
            }
            _ => {}
        }
    }

    fn append_presence(&mut self, column: &Column, rows: &[u32], values: usize) {
        if self.present.is_none() && values < rows.len() {
            let present = self.present.insert(Box::new(BooleanEncoder::new(self.compression)));
            for group in &mut self.groups {
                present.push_repeated(true, group.statistics.values);
                group.present_end = vec![present.mark()];
                self.groups_size = self.groups_size + Size::held_by(&group.present_end);
            }
            present.push_repeated(true, self.values);
        }
        self.has_null |= values < rows.len();
        self.values += values as u64;
        let Some(present) = &mut self.present else { return };
        if values == 0 || values == rows.len() {
            present.push_repeated(values > 0, rows.len() as u64);
        } else {
            for &row in rows {
                present.push(column.present.get(row as usize) == Some(&true));
            }
        }
    }

    /// Closes the row group, here and in every descendant.
    pub fn end_group(&mut self) {
        let mut group = RowGroup::new(self.take_statistics());
        if let Some(present) = &self.present {
            group.present_end = vec![present.mark()];
        }
        group.data_end = self.data.mark();
        if let Some(bloom) = &mut self.bloom {
            bloom.end_group();
        }
        self.groups_size = self.groups_size + group.size();
        self.groups.push(group);
        for child in &mut self.children {
            child.end_group();
        }
    }

    fn take_statistics(&mut self) -> Statistics {
        Statistics {
            values: take(&mut self.values),
            has_null: take(&mut self.has_null),
            by_type: self.data.take_statistics(),
        }
    }

    pub fn size(&self) -> Size {
        let boxed = Size { memory: size_of::<BooleanEncoder>(), encoded: 0 };
        let present = self.present.as_ref().map(|present| present.size() + boxed);
        let bloom = self.bloom.as_ref().map(|bloom| bloom.size());
        let index = self.groups_size + Size::held_by(&self.groups) + bloom.unwrap_or_default();
        let own = self.data.size() + present.unwrap_or_default() + Size::held_by(&self.children);
        self.children.iter().fold(own + index, |size, child| size + child.size())
    }

    /// Ends the stripe, whose last row group must be closed. Returns this column and its
    /// descendants, in the order of their ids.
    pub fn finish(&mut self) -> Vec<EncodedColumn> {
        let mut groups = take(&mut self.groups);
        self.groups_size = Size::default();
        let mut column = EncodedColumn::new(self.take_statistics());
        if let Some(mut present) = self.present.take() {
            column.streams.push((Kind::Present, present.finish()));
        }
        self.data.finish(&mut column, &mut groups);
        for group in &groups {
            column.statistics.merge(&group.statistics);
        }
        if self.is_indexed {
            let index = index::encode(&column, &groups, self.compression);
            column.indexes.push((Kind::RowIndex, index));
        }
        if let Some(bloom) = &mut self.bloom {
            bloom.finish(&mut column);
        }
        let descendants = self.children.iter_mut().flat_map(Encoder::finish);
        std::iter::once(column).chain(descendants).collect()
    }
}
