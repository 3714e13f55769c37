//! Encodes the values of one column that are not null, in the streams that its type has.

use std::mem::take;

use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;

use super::bytes::{BooleanEncoder, ByteEncoder};
use super::decimals::DecimalEncoder;
use super::index::{RowGroup, StreamPositions};
use super::integers::IntegerEncoder;
use super::strings::StringEncoder;
use super::{EncodedColumn, Size, Stream};
use crate::column::{pad_into, pick, span};
use crate::statistics::{Decimals, Floats, Instants, Integers, TypeStatistics};
use crate::{Compression, Type, Values};

/// In each variant, the streams cover the whole stripe and the statistics only the open row group.
pub(super) enum DataEncoder {
    Boolean {
        bits: BooleanEncoder,
        trues: u64,
    },
    Byte(ByteEncoder, Integers),
    Integer(IntegerEncoder, Integers),
    Date(IntegerEncoder, Integers),
    Float(Stream, Floats),
    Double(Stream, Floats),
    Decimal(DecimalEncoder, Decimals),
    Bytes(StringEncoder),
    Char(StringEncoder, u32),
    Timestamp {
        seconds: IntegerEncoder,
        nanos: IntegerEncoder,
        bounds: Instants,
    },
    /// The lengths of lists or maps.
    Lengths(IntegerEncoder, Integers),
    Struct,
}

impl DataEncoder {
    pub fn new(ty: &Type, compression: Compression) -> Self {
        let signed = || IntegerEncoder::signed(compression, ty.integer_max());
        let unsigned = || IntegerEncoder::unsigned(compression);
        match ty {
            Type::Boolean => Self::Boolean { bits: BooleanEncoder::new(compression), trues: 0 },
            Type::Byte => Self::Byte(ByteEncoder::new(compression), Integers::default()),
            Type::Short | Type::Int | Type::Long => Self::Integer(signed(), Integers::default()),
            Type::Date => Self::Date(signed(), Integers::default()),
            Type::Float => Self::Float(Stream::new(compression), Floats::default()),
            Type::Double => Self::Double(Stream::new(compression), Floats::default()),
            Type::Decimal { scale, .. } => {
                Self::Decimal(DecimalEncoder::new(compression, *scale), Decimals::new(*scale))
            }
            Type::Char(length) => Self::Char(StringEncoder::new(compression, true), *length),
            Type::String | Type::Varchar(_) => Self::Bytes(StringEncoder::new(compression, true)),
            Type::Binary => Self::Bytes(StringEncoder::new(compression, false)),
            Type::Timestamp | Type::TimestampInstant => Self::Timestamp {
                seconds: signed(),
                nanos: unsigned(),
                bounds: Instants::default(),
            },
            Type::List(_) | Type::Map(..) => Self::Lengths(unsigned(), Integers::default()),
            Type::Struct(_) => Self::Struct,
        }
    }

    /// A string column that abandons its dictionary updates the positions in its earlier `groups`.
    pub fn append(&mut self, values: &Values, rows: &[u32], groups: &mut [RowGroup]) {
        match (self, values) {
            (Self::Boolean { bits, trues }, Values::Boolean(slots)) => {
                for value in pick(slots, rows) {
                    bits.push(value);
                    *trues += u64::from(value);
                }
            }
            (Self::Byte(bytes, seen), Values::Integer(slots)) => {
                for value in pick(slots, rows) {
                    bytes.push(value as u8);
                    seen.add(value);
                }
            }
            (
                Self::Integer(integers, seen) | Self::Date(integers, seen),
                Values::Integer(slots),
            ) => {
                for value in pick(slots, rows) {
                    integers.push(value);
                    seen.add(value);
                }
            }
            (Self::Float(stream, seen), Values::Float(slots)) => {
                for value in pick(slots, rows).map(|value| value as f32) {
                    stream.write(&value.to_le_bytes());
                    seen.add(value.into());
                }
            }
            (Self::Double(stream, seen), Values::Float(slots)) => {
                for value in pick(slots, rows) {
                    stream.write(&value.to_le_bytes());
                    seen.add(value);
                }
            }
            (Self::Decimal(decimals, seen), Values::Decimal(slots)) => {
                for value in pick(slots, rows) {
                    decimals.push(value);
                    seen.add(value);
                }
            }
            (Self::Char(strings, length), Values::Bytes { ends, data }) => {
                let mut padded = Vec::new();
                for &row in rows {
                    pad_into(&mut padded, &data[span(ends, row)], *length);
                    strings.append(&[padded.len() as u32], &padded, &[0], groups);
                }
            }
            (Self::Bytes(strings), Values::Bytes { ends, data }) => {
                strings.append(ends, data, rows, groups);
            }
            (Self::Timestamp { seconds, nanos, bounds }, Values::Timestamp(slots)) => {
                for value in pick(slots, rows) {
                    seconds.push(value.stored_seconds());
                    nanos.push(value.stored_nanos());
                    bounds.add(value);
                }
            }
            (
                Self::Lengths(lengths, seen),
                Values::List { ends, .. } | Values::Map { ends, .. },
            ) => {
                for &row in rows {
                    let length = span(ends, row).len() as i64;
                    lengths.push(length);
                    seen.add(length);
                }
            }
            (Self::Struct, Values::Struct(_)) => {}
            _ => unreachable!("the batch was checked against the schema"),
        }
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Boolean { bits, .. } => bits.size(),
            Self::Byte(bytes, _) => bytes.size(),
            Self::Integer(integers, _) | Self::Date(integers, _) | Self::Lengths(integers, _) => {
                integers.size()
            }
            Self::Float(stream, _) | Self::Double(stream, _) => stream.size(),
            Self::Decimal(decimals, _) => decimals.size(),
            Self::Bytes(strings) | Self::Char(strings, _) => strings.size(),
            Self::Timestamp { seconds, nanos, .. } => seconds.size() + nanos.size(),
            Self::Struct => Size::default(),
        }
    }

    /// Ends a row group, and returns where the next starts.
    pub fn mark(&mut self) -> StreamPositions {
        match self {
            Self::Boolean { bits, .. } => vec![bits.mark()],
            Self::Byte(bytes, _) => vec![bytes.mark()],
            Self::Integer(integers, _) | Self::Date(integers, _) | Self::Lengths(integers, _) => {
                vec![integers.mark()]
            }
            Self::Float(stream, _) | Self::Double(stream, _) => vec![stream.mark()],
            Self::Decimal(decimals, _) => {
                vec![decimals.digits.mark(), decimals.scales.mark()]
            }
            Self::Bytes(strings) | Self::Char(strings, _) => strings.mark(),
            Self::Timestamp { seconds, nanos, .. } => vec![seconds.mark(), nanos.mark()],
            Self::Struct => StreamPositions::new(),
        }
    }

    /// The statistics since the last call.
    pub fn take_statistics(&mut self) -> TypeStatistics {
        match self {
            Self::Boolean { trues, .. } => TypeStatistics::Boolean { trues: take(trues) },
            Self::Byte(_, seen) | Self::Integer(_, seen) => TypeStatistics::Integer(take(seen)),
            Self::Date(_, seen) => TypeStatistics::Date(take(seen)),
            Self::Float(_, seen) | Self::Double(_, seen) => TypeStatistics::Float(take(seen)),
            Self::Decimal(_, seen) => TypeStatistics::Decimal(seen.take()),
            Self::Bytes(strings) | Self::Char(strings, _) => strings.take_statistics(),
            Self::Timestamp { bounds, .. } => TypeStatistics::Timestamp(take(bounds)),
            Self::Lengths(_, seen) => TypeStatistics::Lengths(take(seen)),
            Self::Struct => TypeStatistics::None,
        }
    }

    /// Moves the streams into `column`. Every value must belong to one of `groups`.
    pub fn finish(&mut self, column: &mut EncodedColumn, groups: &mut [RowGroup]) {
        // "V2" names the integer encoding, so types without integer streams do not take it.
        if !matches!(
            self,
            Self::Boolean { .. }
                | Self::Byte(..)
                | Self::Float(..)
                | Self::Double(..)
                | Self::Struct
        ) {
            column.encoding.set_kind(Encoding::DirectV2);
        }
        let stream = match self {
            Self::Boolean { bits, .. } => (Kind::Data, bits.finish()),
            Self::Byte(bytes, _) => (Kind::Data, bytes.finish()),
            Self::Integer(integers, _) | Self::Date(integers, _) => (Kind::Data, integers.finish()),
            Self::Float(stream, _) | Self::Double(stream, _) => (Kind::Data, stream.finish()),
            Self::Decimal(decimals, _) => {
                column.streams.push((Kind::Data, decimals.digits.finish()));
                (Kind::Secondary, decimals.scales.finish())
            }
            Self::Timestamp { seconds, nanos, .. } => {
                column.streams.push((Kind::Data, seconds.finish()));
                (Kind::Secondary, nanos.finish())
            }
            Self::Lengths(lengths, _) => (Kind::Length, lengths.finish()),
            Self::Bytes(strings) | Self::Char(strings, _) => {
                return strings.finish(column, groups);
            }
            Self::Struct => return,
        };
        column.streams.push(stream);
    }
}
