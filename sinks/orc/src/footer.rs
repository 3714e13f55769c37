//! Describes stripes as they are written, and ends the file.
//!
//! ```text
//! "ORC" | stripe... | stripe statistics | footer | postscript | postscript length (1 byte)
//! stripe = indexes, column by column | data, column by column | stripe footer
//! ```

use orc_rust::proto::{self, stream::Kind as StreamKind, r#type::Kind};
use prost::Message;

use crate::compression::BLOCK_BYTES;
use crate::encode::{EncodedColumn, Stream};
use crate::statistics::Statistics;
use crate::{Compression, Field, Type};

pub(crate) const MAGIC: &str = "ORC";
const FORMAT_VERSION: [u32; 2] = [0, 12];
/// The Java reader's value for a writer it does not know. We have no registered id.
const WRITER_ID: u32 = i32::MAX as u32;
/// The Java reader's value for "has every known fix". Hive 2.1 looks any other number up in a
/// short table, and fails on the 6 that the specification asks of new writers.
const WRITER_VERSION: u32 = i32::MAX as u32;

/// The keys and values that describe one column's type.
pub type Attributes = Vec<(String, String)>;

/// What a table format needs the footer to say.
#[derive(Debug, Clone, Default)]
pub struct Annotations {
    /// Those of each column, in the order of a type string, without the root.
    pub attributes: Vec<Attributes>,
    /// Whether to leave the calendar unnamed. Java's reader then passes on the days as they are
    /// stored, where by default it would convert those before 1582 to the Julian calendar.
    pub omits_calendar: bool,
}

/// What the end of the file needs to know about the stripes before it.
pub(crate) struct Footer {
    compression: Compression,
    row_index_stride: u32,
    stripes: Vec<proto::StripeInformation>,
    /// An encoded `Metadata` message. Repeated fields concatenate, so it grows stripe by stripe.
    stripe_statistics: Vec<u8>,
    file_statistics: Vec<Statistics>,
    /// Where the next stripe starts.
    offset: u64,
}

impl Footer {
    pub fn new(compression: Compression, row_index_stride: u32) -> Footer {
        Footer {
            compression,
            row_index_stride,
            stripes: Vec::new(),
            stripe_statistics: Vec::new(),
            file_statistics: Vec::new(),
            offset: MAGIC.len() as u64,
        }
    }

    pub fn has_stripes(&self) -> bool {
        !self.stripes.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.stripes.capacity() * size_of::<proto::StripeInformation>()
            + self.stripe_statistics.capacity()
            + self.file_statistics.capacity() * size_of::<Statistics>()
            + self.file_statistics.iter().map(Statistics::memory_bytes).sum::<usize>()
    }

    /// Records a stripe and returns its bytes. With no rows, only the column types are noted.
    pub fn add_stripe(&mut self, rows: u64, mut columns: Vec<EncodedColumn>) -> Vec<Vec<u8>> {
        let mut footer =
            proto::StripeFooter { writer_timezone: Some("UTC".into()), ..Default::default() };
        let mut encoded_footer = Vec::new();
        let mut pieces = Vec::new();
        let mut add_streams = |id: usize, streams: Vec<(StreamKind, Vec<Vec<u8>>)>| {
            let mut bytes = 0;
            for (kind, chunks) in streams {
                let length = total_bytes(&chunks);
                describe_stream(&mut encoded_footer, kind, id as u32, length);
                pieces.extend(chunks);
                bytes += length;
            }
            bytes
        };
        let index_bytes: u64 = (columns.iter_mut().enumerate())
            .map(|(id, column)| add_streams(id, std::mem::take(&mut column.indexes)))
            .sum();
        let mut col_stats = Vec::with_capacity(columns.len());
        for (id, column) in columns.into_iter().enumerate() {
            add_streams(id, column.streams);
            footer.columns.push(column.encoding);
            col_stats.push(column.statistics.to_proto());
            match self.file_statistics.get_mut(id) {
                Some(merged) => merged.merge(&column.statistics),
                None => self.file_statistics.push(column.statistics),
            }
        }
        if rows == 0 {
            return Vec::new();
        }
        let metadata =
            proto::Metadata { stripe_stats: vec![proto::StripeStatistics { col_stats }] };
        self.stripe_statistics.extend(metadata.encode_to_vec());

        encoded_footer.extend(footer.encode_to_vec());
        let footer = self.compress(&encoded_footer);
        self.stripes.push(proto::StripeInformation {
            offset: Some(self.offset),
            index_length: Some(index_bytes),
            data_length: Some(total_bytes(&pieces) - index_bytes),
            footer_length: Some(total_bytes(&footer)),
            number_of_rows: Some(rows),
            ..Default::default()
        });
        pieces.extend(footer);
        self.offset += total_bytes(&pieces);
        pieces
    }

    /// The bytes that follow the last stripe.
    pub fn tail(&self, fields: &[Field], annotations: &Annotations) -> Vec<Vec<u8>> {
        let mut types = Vec::new();
        add_struct(&mut types, fields);
        for (node, attributes) in types[1..].iter_mut().zip(&annotations.attributes) {
            for (key, value) in attributes.iter().cloned() {
                node.attributes.push(proto::StringPair { key: Some(key), value: Some(value) });
            }
        }
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.offset),
            number_of_rows: Some(self.stripes.iter().map(|stripe| stripe.number_of_rows()).sum()),
            stripes: self.stripes.clone(),
            types,
            statistics: self.file_statistics.iter().map(Statistics::to_proto).collect(),
            row_index_stride: Some(self.row_index_stride),
            writer: Some(WRITER_ID),
            calendar: (!annotations.omits_calendar)
                .then_some(proto::CalendarKind::ProlepticGregorian.into()),
            software_version: Some(concat!("logweir ", env!("CARGO_PKG_VERSION")).into()),
            ..Default::default()
        };
        let mut pieces = self.compress(&self.stripe_statistics);
        let footer = self.compress(&footer.encode_to_vec());
        let mut postscript = proto::PostScript {
            footer_length: Some(total_bytes(&footer)),
            compression: Some(self.compression.kind().into()),
            compression_block_size: Some(BLOCK_BYTES as u64),
            version: FORMAT_VERSION.into(),
            metadata_length: Some(total_bytes(&pieces)),
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.into()),
            ..Default::default()
        }
        .encode_to_vec();
        postscript.push(postscript.len() as u8);
        pieces.extend(footer);
        pieces.push(postscript);
        pieces
    }

    fn compress(&self, message: &[u8]) -> Vec<Vec<u8>> {
        let mut stream = Stream::new(self.compression);
        stream.write(message);
        stream.finish()
    }
}

/// Adds a stream to an encoded `StripeFooter`.
///
/// Hive 2.1 takes an unknown kind of stream for a presence stream, and then cannot read the column.
/// So a bloom filter's kind is written twice, first as one that every reader ignores. A protobuf
/// decoder keeps the last value that it knows.
fn describe_stream(footer: &mut Vec<u8>, kind: StreamKind, column: u32, length: u64) {
    const STREAMS_FIELD: u32 = 1;
    let mut message = Vec::new();
    if kind == StreamKind::BloomFilterUtf8 {
        let unused = Some(StreamKind::DictionaryCount.into());
        message = proto::Stream { kind: unused, ..Default::default() }.encode_to_vec();
    }
    let stream =
        proto::Stream { kind: Some(kind.into()), column: Some(column), length: Some(length) };
    message.extend(stream.encode_to_vec());
    prost::encoding::bytes::encode(STREAMS_FIELD, &message, footer);
}

pub(crate) fn total_bytes(pieces: &[Vec<u8>]) -> u64 {
    pieces.iter().map(|piece| piece.len() as u64).sum()
}

fn add_struct(types: &mut Vec<proto::Type>, fields: &[Field]) -> u32 {
    let id = add_node(types, Kind::Struct, fields.iter().map(|field| &field.ty));
    types[id as usize].field_names = fields.iter().map(|field| field.name.clone()).collect();
    id
}

/// Flattens a type in pre-order, and returns its column id.
fn add_type(types: &mut Vec<proto::Type>, ty: &Type) -> u32 {
    let kind = match ty {
        Type::Boolean => Kind::Boolean,
        Type::Byte => Kind::Byte,
        Type::Short => Kind::Short,
        Type::Int => Kind::Int,
        Type::Long => Kind::Long,
        Type::Float => Kind::Float,
        Type::Double => Kind::Double,
        Type::String => Kind::String,
        Type::Binary => Kind::Binary,
        Type::Date => Kind::Date,
        Type::Timestamp => Kind::Timestamp,
        Type::TimestampInstant => Kind::TimestampInstant,
        Type::Decimal { .. } => Kind::Decimal,
        Type::Char(_) => Kind::Char,
        Type::Varchar(_) => Kind::Varchar,
        Type::List(item) => return add_node(types, Kind::List, [&**item]),
        Type::Map(key, value) => return add_node(types, Kind::Map, [&**key, &**value]),
        Type::Struct(fields) => return add_struct(types, fields),
    };
    let id = add_node(types, kind, []);
    let node = &mut types[id as usize];
    match *ty {
        Type::Decimal { precision, scale } => {
            node.precision = Some(precision.into());
            node.scale = Some(scale.into());
        }
        Type::Char(length) | Type::Varchar(length) => node.maximum_length = Some(length),
        _ => {}
    }
    id
}

fn add_node<'a>(
    types: &mut Vec<proto::Type>,
    kind: Kind,
    children: impl IntoIterator<Item = &'a Type>,
) -> u32 {
    let id = types.len();
    types.push(proto::Type { kind: Some(kind.into()), ..Default::default() });
    types[id].subtypes = children.into_iter().map(|child| add_type(types, child)).collect();
    id as u32
}
