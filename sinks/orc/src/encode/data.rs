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
    pub fn new(ty: &Type, compression: Compression) -> DataEncoder {
        let signed = || IntegerEncoder::signed(compression, ty.integer_max());
        let unsigned = || IntegerEncoder::unsigned(compression);
        match ty {
            Type::Boolean => {
                DataEncoder::Boolean { bits: BooleanEncoder::new(compression), trues: 0 }
            }
            Type::Byte => DataEncoder::Byte(ByteEncoder::new(compression), Integers::default()),
            Type::Short | Type::Int | Type::Long => {
                DataEncoder::Integer(signed(), Integers::default())
            }
            Type::Date => DataEncoder::Date(signed(), Integers::default()),
            Type::Float => DataEncoder::Float(Stream::new(compression), Floats::default()),
            Type::Double => DataEncoder::Double(Stream::new(compression), Floats::default()),
            Type::Decimal { scale, .. } => DataEncoder::Decimal(
                DecimalEncoder::new(compression, *scale),
                Decimals::new(*scale),
            ),
            Type::Char(length) => DataEncoder::Char(StringEncoder::new(compression, true), *length),
            Type::String | Type::Varchar(_) => {
                DataEncoder::Bytes(StringEncoder::new(compression, true))
            }
            Type::Binary => DataEncoder::Bytes(StringEncoder::new(compression, false)),
            Type::Timestamp | Type::TimestampInstant => DataEncoder::Timestamp {
                seconds: signed(),
                nanos: unsigned(),
                bounds: Instants::default(),
            },
            Type::List(_) | Type::Map(..) => DataEncoder::Lengths(unsigned(), Integers::default()),
            Type::Struct(_) => DataEncoder::Struct,
        }
    }

    /// A string column that abandons its dictionary updates the positions in its earlier `groups`.
    pub fn append(&mut self, values: &Values, rows: &[u32], groups: &mut [RowGroup]) {
        match (self, values) {
            (DataEncoder::Boolean { bits, trues }, Values::Boolean(slots)) => {
                for value in pick(slots, rows) {
                    bits.push(value);
                    *trues += u64::from(value);
                }
            }
            (DataEncoder::Byte(bytes, seen), Values::Integer(slots)) => {
                for value in pick(slots, rows) {
                    bytes.push(value as u8);
                    seen.add(value);
                }
            }
            (
                DataEncoder::Integer(integers, seen) | DataEncoder::Date(integers, seen),
                Values::Integer(slots),
            ) => {
                for value in pick(slots, rows) {
                    integers.push(value);
                    seen.add(value);
                }
            }
            (DataEncoder::Float(stream, seen), Values::Float(slots)) => {
                for value in pick(slots, rows).map(|value| value as f32) {
                    stream.write(&value.to_le_bytes());
                    seen.add(value.into());
                }
            }
            (DataEncoder::Double(stream, seen), Values::Float(slots)) => {
                for value in pick(slots, rows) {
                    stream.write(&value.to_le_bytes());
                    seen.add(value);
                }
            }
            (DataEncoder::Decimal(decimals, seen), Values::Decimal(slots)) => {
                for value in pick(slots, rows) {
                    decimals.push(value);
                    seen.add(value);
                }
            }
            (DataEncoder::Char(strings, length), Values::Bytes { ends, data }) => {
                let mut padded = Vec::new();
                for &row in rows {
                    pad_into(&mut padded, &data[span(ends, row)], *length);
                    strings.append(&[padded.len() as u32], &padded, &[0], groups);
                }
            }
            (DataEncoder::Bytes(strings), Values::Bytes { ends, data }) => {
                strings.append(ends, data, rows, groups);
            }
            (DataEncoder::Timestamp { seconds, nanos, bounds }, Values::Timestamp(slots)) => {
                for value in pick(slots, rows) {
                    seconds.push(value.stored_seconds());
                    nanos.push(value.stored_nanos());
                    bounds.add(value);
                }
            }
            (
                DataEncoder::Lengths(lengths, seen),
                Values::List { ends, .. } | Values::Map { ends, .. },
            ) => {
                for &row in rows {
                    let length = span(ends, row).len() as i64;
                    lengths.push(length);
                    seen.add(length);
                }
            }
            (DataEncoder::Struct, Values::Struct(_)) => {}
            _ => unreachable!("the batch was checked against the schema"),
        }
    }

    pub fn size(&self) -> Size {
        match self {
            DataEncoder::Boolean { bits, .. } => bits.size(),
            DataEncoder::Byte(bytes, _) => bytes.size(),
            DataEncoder::Integer(integers, _)
            | DataEncoder::Date(integers, _)
            | DataEncoder::Lengths(integers, _) => integers.size(),
            DataEncoder::Float(stream, _) | DataEncoder::Double(stream, _) => stream.size(),
            DataEncoder::Decimal(decimals, _) => decimals.size(),
            DataEncoder::Bytes(strings) | DataEncoder::Char(strings, _) => strings.size(),
            DataEncoder::Timestamp { seconds, nanos, .. } => seconds.size() + nanos.size(),
            DataEncoder::Struct => Size::default(),
        }
    }

    /// Ends a row group, and returns where the next starts.
    pub fn mark(&mut self) -> StreamPositions {
        match self {
            DataEncoder::Boolean { bits, .. } => vec![bits.mark()],
            DataEncoder::Byte(bytes, _) => vec![bytes.mark()],
            DataEncoder::Integer(integers, _)
            | DataEncoder::Date(integers, _)
            | DataEncoder::Lengths(integers, _) => {
                vec![integers.mark()]
            }
            DataEncoder::Float(stream, _) | DataEncoder::Double(stream, _) => vec![stream.mark()],
            DataEncoder::Decimal(decimals, _) => {
                vec![decimals.digits.mark(), decimals.scales.mark()]
            }
            DataEncoder::Bytes(strings) | DataEncoder::Char(strings, _) => strings.mark(),
            DataEncoder::Timestamp { seconds, nanos, .. } => vec![seconds.mark(), nanos.mark()],
            DataEncoder::Struct => StreamPositions::new(),
        }
    }

    /// The statistics since the last call.
    pub fn take_statistics(&mut self) -> TypeStatistics {
        match self {
            DataEncoder::Boolean { trues, .. } => TypeStatistics::Boolean { trues: take(trues) },
            DataEncoder::Byte(_, seen) | DataEncoder::Integer(_, seen) => {
                TypeStatistics::Integer(take(seen))
            }
            DataEncoder::Date(_, seen) => TypeStatistics::Date(take(seen)),
            DataEncoder::Float(_, seen) | DataEncoder::Double(_, seen) => {
                TypeStatistics::Float(take(seen))
            }
            DataEncoder::Decimal(_, seen) => TypeStatistics::Decimal(seen.take()),
            DataEncoder::Bytes(strings) | DataEncoder::Char(strings, _) => {
                strings.take_statistics()
            }
            DataEncoder::Timestamp { bounds, .. } => TypeStatistics::Timestamp(take(bounds)),
            DataEncoder::Lengths(_, seen) => TypeStatistics::Lengths(take(seen)),
            DataEncoder::Struct => TypeStatistics::None,
        }
    }

    /// Moves the streams into `column`. Every value must belong to one of `groups`.
    pub fn finish(&mut self, column: &mut EncodedColumn, groups: &mut [RowGroup]) {
        // "V2" names the integer encoding, so types without integer streams do not take it.
        if !matches!(
            self,
            DataEncoder::Boolean { .. }
                | DataEncoder::Byte(..)
                | DataEncoder::Float(..)
                | DataEncoder::Double(..)
                | DataEncoder::Struct
        ) {
            column.encoding.set_kind(Encoding::DirectV2);
        }
        let stream = match self {
            DataEncoder::Boolean { bits, .. } => (Kind::Data, bits.finish()),
            DataEncoder::Byte(bytes, _) => (Kind::Data, bytes.finish()),
            DataEncoder::Integer(integers, _) | DataEncoder::Date(integers, _) => {
                (Kind::Data, integers.finish())
            }
            DataEncoder::Float(stream, _) | DataEncoder::Double(stream, _) => {
                (Kind::Data, stream.finish())
            }
            DataEncoder::Decimal(decimals, _) => {
                column.streams.push((Kind::Data, decimals.digits.finish()));
                (Kind::Secondary, decimals.scales.finish())
            }
            DataEncoder::Timestamp { seconds, nanos, .. } => {
                column.streams.push((Kind::Data, seconds.finish()));
                (Kind::Secondary, nanos.finish())
            }
            DataEncoder::Lengths(lengths, _) => (Kind::Length, lengths.finish()),
            DataEncoder::Bytes(strings) | DataEncoder::Char(strings, _) => {
                return strings.finish(column, groups);
            }
            DataEncoder::Struct => return,
        };
        column.streams.push(stream);
    }
}
