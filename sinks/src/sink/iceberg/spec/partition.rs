//! Partition specs, and the transforms that give a row its partition values.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Leaf, Literal, Primitive, Schema};

const MICROS_PER_HOUR: i64 = 3_600_000_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionSpec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    pub source_id: i32,
    pub field_id: i32,
    pub name: String,
    /// It is text, since only the specs that we write with need to be understood.
    pub transform: String,
}

/// A partition field, with what a schema says of its source column.
#[derive(Debug, Clone)]
pub(crate) struct BoundField {
    pub field_id: i32,
    pub name: String,
    pub transform: Transform,
    pub source_name: String,
    /// As in [`Leaf`]. It is empty for a `void` field whose column was dropped.
    pub source_path: Vec<usize>,
    pub source_type: Primitive,
    pub result_type: Primitive,
}

impl PartitionSpec {
    pub(crate) fn bind(&self, schema: &Schema) -> Result<Vec<BoundField>, String> {
        let leaves = schema.leaves();
        let dropped = Leaf { id: 0, name: String::new(), path: Vec::new(), ty: Primitive::Int };
        let bind = |PartitionField { source_id, field_id, name, transform }: &PartitionField| {
            let transform: Transform = transform.parse()?;
            let source = leaves
                .iter()
                .find(|leaf| leaf.id == *source_id)
                .or((transform == Transform::Void).then_some(&dropped));
            let source = source
                .ok_or_else(|| format!("the column of its partition field `{name}` is gone"))?;
            let result_type = transform.result_type(source.ty).ok_or_else(|| {
                format!("`{transform}` cannot partition the column `{}`, which is {}; correct `partition`, or give the column another type with `types`", source.name, source.ty)
            })?;
            Ok(BoundField {
                field_id: *field_id,
                name: name.clone(),
                transform,
                source_name: source.name.clone(),
                source_path: source.path.clone(),
                source_type: source.ty,
                result_type,
            })
        };
        self.fields.iter().map(bind).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
}

const NAMED: [(&str, Transform); 6] = [
    ("identity", Transform::Identity),
    ("year", Transform::Year),
    ("month", Transform::Month),
    ("day", Transform::Day),
    ("hour", Transform::Hour),
    ("void", Transform::Void),
];

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            _ => f.write_str(NAMED.iter().find(|it| it.1 == *self).map_or("", |it| it.0)),
        }
    }
}

impl FromStr for Transform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lowercase = text.to_lowercase();
        let number_after = |start: &str| {
            let number: i32 = lowercase.strip_prefix(start)?.strip_suffix(']')?.parse().ok()?;
            (number > 0).then_some(number as u32)
        };
        let named = NAMED.iter().find(|it| it.0 == lowercase).map(|it| it.1);
        named
            .or_else(|| number_after("bucket[").map(Self::Bucket))
            .or_else(|| number_after("truncate[").map(Self::Truncate))
            .ok_or_else(|| format!("the partition transform `{text}` is unknown"))
    }
}

impl Transform {
    /// `None` if the transform does not apply to that type.
    fn result_type(self, source: Primitive) -> Option<Primitive> {
        use Primitive::*;
        match (self, source) {
            (Self::Identity | Self::Void, _) => Some(source),
            (Self::Bucket(_), Boolean | Float | Double) => None,
            (Self::Bucket(_), _) => Some(Int),
            (Self::Truncate(_), Int | Long | Decimal { .. } | String | Binary) => Some(source),
            (Self::Year | Self::Month, Date | Timestamp | Timestamptz) => Some(Int),
            (Self::Day, Date | Timestamp | Timestamptz) => Some(Date),
            (Self::Hour, Timestamp | Timestamptz) => Some(Int),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn apply<'a>(self, ty: Primitive, value: Literal<'a>) -> Option<Literal<'a>> {
        Some(match (self, value) {
            (Self::Void, _) => return None,
            (Self::Bucket(count), value) => {
                // An `int` hashes as a `long`, so that widening a column moves no row.
                let bytes = match &value {
                    Literal::Bytes(bytes) => Cow::Borrowed(&bytes[..]),
                    _ if matches!(ty, Primitive::Decimal { .. }) => value.to_bytes(ty).into(),
                    _ => value.to_bytes(Primitive::Long).into(),
                };
                Literal::Integer(
                    ((murmur3::murmur3_32_of_slice(&bytes, 0) & i32::MAX as u32) % count).into(),
                )
            }
            (Self::Truncate(width), Literal::Integer(value)) => {
                Literal::Integer(value - value.rem_euclid(width.into()))
            }
            (Self::Truncate(width), Literal::Bytes(Cow::Borrowed(bytes))) => {
                Literal::Bytes(truncated(ty, bytes, width as usize).into())
            }
            (Self::Hour, Literal::Integer(micros)) => {
                Literal::Integer((micros as i64).div_euclid(MICROS_PER_HOUR).into())
            }
            (Self::Year | Self::Month | Self::Day, Literal::Integer(time)) => {
                let days = if ty == Primitive::Date {
                    time as i64
                } else {
                    (time as i64).div_euclid(24 * MICROS_PER_HOUR)
                };
                Literal::Integer(
                    match self {
                        Self::Year => months_since_1970(days).div_euclid(12),
                        Self::Month => months_since_1970(days),
                        _ => days,
                    }
                    .into(),
                )
            }
            (_, value) => value,
        })
    }
}

/// The first `width` characters of a string, or bytes of any other type.
pub(crate) fn truncated(ty: Primitive, bytes: &[u8], width: usize) -> &[u8] {
    let starts_unit = |byte: &u8| ty != Primitive::String || byte & 0xc0 != 0x80;
    let end = bytes.iter().enumerate().filter(|(_, byte)| starts_unit(byte)).nth(width);
    end.map_or(bytes, |(end, _)| &bytes[..end])
}

fn months_since_1970(days: i64) -> i64 {
    // The calendar repeats every 400 years, which brings any day within the range of a `Date`.
    const DAYS_PER_CYCLE: i64 = 146_097;
    let date = date_of(days.rem_euclid(DAYS_PER_CYCLE));
    (days.div_euclid(DAYS_PER_CYCLE) * 400 + i64::from(date.year()) - 1970) * 12
        + i64::from(date.month())
        - 1
}

fn date_of(days: i64) -> Date {
    let hours = days.clamp(i32::MIN.into(), i32::MAX.into()) * 24;
    jiff::civil::date(1970, 1, 1).saturating_add(jiff::SignedDuration::from_hours(hours))
}

impl BoundField {
    /// A partition value as people write it, for the name of a folder.
    pub(crate) fn describe(&self, value: Option<&Literal<'_>>) -> String {
        match (value, self.transform) {
            (None, _) => "null".into(),
            (Some(&Literal::Integer(value)), transform) => match transform {
                Transform::Year => (1970 + value).to_string(),
                Transform::Month => {
                    format!("{}-{:02}", 1970 + value.div_euclid(12), 1 + value.rem_euclid(12))
                }
                Transform::Hour => {
                    format!("{}-{:02}", date_of(value.div_euclid(24) as i64), value.rem_euclid(24))
                }
                _ if self.result_type == Primitive::Date => date_of(value as i64).to_string(),
                _ if self.result_type == Primitive::Boolean => (value != 0).to_string(),
                _ => value.to_string(),
            },
            (Some(Literal::Float(value)), _) => value.to_string(),
            (Some(Literal::Bytes(bytes)), _) if self.result_type == Primitive::String => {
                String::from_utf8_lossy(bytes).into()
            }
            (Some(Literal::Bytes(bytes)), _) => {
                bytes.iter().map(|byte| format!("{byte:02x}")).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hashes are those in appendix B of Iceberg's specification.
    #[test]
    fn buckets_use_the_specifications_hashes() {
        let uuid = 0xf79c3e09_677c_4bbd_a479_3f349cb785e7_u128.to_be_bytes();
        for (ty, value, hash) in [
            (Primitive::Int, Literal::Integer(34), 2017239379),
            (Primitive::Long, Literal::Integer(34), 2017239379),
            (Primitive::Decimal { precision: 4, scale: 2 }, Literal::Integer(1420), -500754589),
            (Primitive::Date, Literal::Integer(17486), -653330422),
            (Primitive::Time, Literal::Integer(81_068_000_000), -662762989),
            (Primitive::Timestamp, Literal::Integer(1_510_871_468_000_000), -2047944441),
            (Primitive::String, Literal::Bytes(b"iceberg".into()), 1210000089),
            (Primitive::Uuid, Literal::Bytes(uuid[..].into()), 1488055340),
            (Primitive::Binary, Literal::Bytes(b"\0\x01\x02\x03".into()), -188683207),
        ] {
            let bucket = Transform::Bucket(1_000_003).apply(ty, value);
            assert_eq!(
                bucket,
                Some(Literal::Integer(((hash & i32::MAX) % 1_000_003).into())),
                "{ty}"
            );
        }
    }

    #[test]
    fn times_and_numbers_round_down_below_zero_too() {
        for (transform, ty, value, expected) in [
            (Transform::Hour, Primitive::Timestamptz, -1, -1),
            (Transform::Day, Primitive::Timestamptz, -1, -1),
            (Transform::Month, Primitive::Timestamptz, -1, -1),
            (Transform::Year, Primitive::Date, -366, -2),
            (Transform::Month, Primitive::Date, 17486, 47 * 12 + 10),
            (Transform::Year, Primitive::Date, 2_932_896, 9999 - 1970),
            (Transform::Truncate(10), Primitive::Int, -1, -10),
        ] {
            assert_eq!(
                transform.apply(ty, Literal::Integer(value)),
                Some(Literal::Integer(expected)),
                "{transform} of {value}"
            );
        }
        assert_eq!(truncated(Primitive::String, "größe".as_bytes(), 3), "grö".as_bytes());
    }
}
