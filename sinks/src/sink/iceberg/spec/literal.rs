//! Single values, for partitions and for the bounds of columns.

use std::borrow::Cow;
use std::cmp::Ordering;

use logweir_orc::{Column, Timestamp, Values};

use super::Primitive;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Literal<'a> {
    /// A boolean, an integer, an unscaled decimal, or the days or microseconds of a time.
    Integer(i128),
    Float(f64),
    /// Text or bytes.
    Bytes(Cow<'a, [u8]>),
}

pub(crate) fn micros(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000).saturating_add((time.nanos / 1000).into())
}

impl<'a> Literal<'a> {
    /// A row's value. `None` is null.
    #[inline]
    pub(crate) fn in_row(column: &'a Column, row: usize) -> Option<Self> {
        column.present.get(row).filter(|is_present| **is_present)?;
        Some(match &column.values {
            Values::Boolean(values) => Self::Integer(values[row].into()),
            Values::Integer(values) => Self::Integer(values[row].into()),
            Values::Decimal(values) => Self::Integer(values[row]),
            Values::Timestamp(values) => Self::Integer(micros(values[row]).into()),
            Values::Float(values) => Self::Float(values[row]),
            Values::Bytes { ends, data } => {
                Self::Bytes(data[crate::format::span(ends, row)].into())
            }
            Values::List { .. } | Values::Map { .. } | Values::Struct(_) => return None,
        })
    }

    pub(crate) fn into_owned(self) -> Literal<'static> {
        match self {
            Self::Integer(value) => Literal::Integer(value),
            Self::Float(value) => Literal::Float(value),
            Self::Bytes(bytes) => Literal::Bytes(bytes.into_owned().into()),
        }
    }

    pub(crate) fn is_nan(&self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// The order of two values of one type, in which -0.0 comes before 0.0.
    pub(crate) fn compare(&self, other: &Literal<'_>) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Literal::Integer(b)) => a.cmp(b),
            (Self::Float(a), Literal::Float(b)) => a.total_cmp(b),
            (Self::Bytes(a), Literal::Bytes(b)) => a[..].cmp(&b[..]),
            _ => Ordering::Equal,
        }
    }

    /// Appends the specification's binary form of a single value.
    #[inline]
    pub(crate) fn write(&self, ty: Primitive, out: &mut Vec<u8>) {
        match (self, ty) {
            (Self::Integer(value), Primitive::Boolean) => out.push(*value as u8),
            (Self::Integer(value), Primitive::Int | Primitive::Date) => {
                out.extend((*value as i32).to_le_bytes())
            }
            (Self::Integer(value), Primitive::Decimal { .. }) => {
                let sign_bits = (value ^ (value >> 127)).leading_zeros() as usize;
                out.extend(&value.to_be_bytes()[(sign_bits - 1) / 8..]);
            }
            (Self::Integer(value), _) => out.extend((*value as i64).to_le_bytes()),
            (Self::Float(value), Primitive::Float) => out.extend((*value as f32).to_le_bytes()),
            (Self::Float(value), _) => out.extend(value.to_le_bytes()),
            (Self::Bytes(bytes), _) => out.extend_from_slice(bytes),
        }
    }

    pub(crate) fn to_bytes(&self, ty: Primitive) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(ty, &mut bytes);
        bytes
    }

    /// Reads the binary form. It may be that of a narrower type, from before the column was widened.
    pub(crate) fn read(ty: Primitive, bytes: &'a [u8]) -> Self {
        let extended = |bytes: &mut dyn Iterator<Item = &u8>| {
            let first = bytes.next().map_or(0, |byte| i128::from(*byte as i8));
            Self::Integer(bytes.fold(first, |value, byte| value << 8 | i128::from(*byte)))
        };
        match ty {
            Primitive::String | Primitive::Uuid | Primitive::Fixed(_) | Primitive::Binary => {
                Self::Bytes(bytes.into())
            }
            Primitive::Float | Primitive::Double => Self::Float(match bytes.try_into() {
                Ok(double) => f64::from_le_bytes(double),
                Err(_) => bytes.try_into().map_or(f32::NAN, f32::from_le_bytes).into(),
            }),
            Primitive::Decimal { .. } => extended(&mut bytes.iter()),
            _ => extended(&mut bytes.iter().rev()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_has_the_fewest_bytes_that_keep_its_sign() {
        let ty = Primitive::Decimal { precision: 38, scale: 2 };
        let cases: [(i128, &[u8]); 6] = [
            (0, &[0]),
            (127, &[0x7f]),
            (128, &[0, 0x80]),
            (-128, &[0x80]),
            (-129, &[0xff, 0x7f]),
            (1420, &[0x05, 0x8c]),
        ];
        for (value, bytes) in cases {
            assert_eq!(Literal::Integer(value).to_bytes(ty), bytes);
            assert_eq!(Literal::read(ty, bytes), Literal::Integer(value));
        }
    }

    #[test]
    fn a_value_reads_the_same_after_its_column_is_widened() {
        let (int, float) = (Literal::Integer(-7), Literal::Float(1.5));
        assert_eq!(Literal::read(Primitive::Long, &int.to_bytes(Primitive::Int)), int);
        assert_eq!(Literal::read(Primitive::Double, &float.to_bytes(Primitive::Float)), float);
    }
}
