//! The Parquet type for each of ours. Everything is optional but a map's keys, unless its tag says
//! otherwise.

use std::sync::Arc;

use logweir_orc::{Field, Type};
use parquet::basic::{LogicalType as Logical, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type as Schema, TypePtr};

use crate::format::TimeUnit;
use crate::format::{ColumnTag, LogicalType};

/// The Julian day of 1970-01-01. An `INT96` is a Julian day and the nanoseconds into it.
pub(super) const EPOCH_JULIAN_DAY: i64 = 2_440_588;
pub(super) const SECONDS_PER_DAY: i64 = 86_400;

/// The tags of the columns that are still to come. A file outside a catalog has none.
pub(super) type Tags<'a> = std::slice::Iter<'a, ColumnTag>;

pub(super) fn message(fields: &[Field], unit: TimeUnit, tags: &[ColumnTag]) -> Result<Schema> {
    Schema::group_type_builder("schema")
        .with_fields(members(fields, unit, &mut tags.iter())?)
        .build()
}

/// The type whose values a leaf stores. Iceberg asks for small decimals as integers.
pub(super) fn stored_type<'a>(ty: &'a Type, tag: Option<&ColumnTag>) -> &'a Type {
    match (ty, tag) {
        (Type::Decimal { precision: ..=9, .. }, Some(_)) => &Type::Int,
        (Type::Decimal { precision: ..=18, .. }, Some(_)) => &Type::Long,
        _ => ty,
    }
}

/// The fewest bytes that hold this many digits and a sign. Hive reads decimals only as bytes.
pub(crate) fn decimal_bytes(precision: u8) -> usize {
    (10u128.pow(precision.into()).ilog2() as usize + 2).div_ceil(8)
}

fn members(fields: &[Field], unit: TimeUnit, tags: &mut Tags<'_>) -> Result<Vec<TypePtr>> {
    fields.iter().map(|field| member(&field.name, &field.ty, unit, false, tags)).collect()
}

fn member(
    name: &str,
    ty: &Type,
    unit: TimeUnit,
    is_key: bool,
    tags: &mut Tags<'_>,
) -> Result<TypePtr> {
    let tag = tags.next();
    let (id, logical_type) = (tag.map(|tag| tag.field_id), tag.and_then(|tag| tag.logical_type));
    let is_required = is_key || tag.is_some_and(|tag| tag.is_required);
    let repetition = if is_required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let leaf = |physical, logical| {
        let leaf = Schema::primitive_type_builder(name, physical);
        leaf.with_repetition(repetition).with_logical_type(logical).with_id(id)
    };
    let group = |name, repetition, id, logical, fields| {
        let group = Schema::group_type_builder(name).with_repetition(repetition).with_id(id);
        group.with_logical_type(logical).with_fields(fields).build().map(Arc::new)
    };
    let collection = |logical, entry_name, fields| {
        let entry = group(entry_name, Repetition::REPEATED, None, None, fields)?;
        group(name, repetition, id, Some(logical), vec![entry])
    };
    let leaf = match ty {
        Type::Boolean => leaf(Physical::BOOLEAN, None),
        Type::Byte => leaf(Physical::INT32, Some(Logical::integer(8, true))),
        Type::Short => leaf(Physical::INT32, Some(Logical::integer(16, true))),
        Type::Int => leaf(Physical::INT32, None),
        Type::Long if logical_type == Some(LogicalType::Time) => {
            leaf(Physical::INT64, Some(Logical::time(false, Unit::MICROS)))
        }
        Type::Long => leaf(Physical::INT64, None),
        Type::Float => leaf(Physical::FLOAT, None),
        Type::Double => leaf(Physical::DOUBLE, None),
        &Type::Decimal { precision, scale } => {
            let logical = Some(Logical::decimal(scale.into(), precision.into()));
            let leaf = match stored_type(ty, tag) {
                Type::Int => leaf(Physical::INT32, logical),
                Type::Long => leaf(Physical::INT64, logical),
                _ => leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical)
                    .with_length(decimal_bytes(precision) as i32),
            };
            leaf.with_precision(precision.into()).with_scale(scale.into())
        }
        Type::String | Type::Char(_) | Type::Varchar(_) => {
            leaf(Physical::BYTE_ARRAY, Some(Logical::String))
        }
        Type::Binary => match logical_type {
            Some(LogicalType::Uuid) => {
                leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(Logical::Uuid)).with_length(16)
            }
            Some(LogicalType::Fixed(length)) => {
                leaf(Physical::FIXED_LEN_BYTE_ARRAY, None).with_length(length as i32)
            }
            _ => leaf(Physical::BYTE_ARRAY, None),
        },
        Type::Date => leaf(Physical::INT32, Some(Logical::Date)),
        Type::Timestamp | Type::TimestampInstant => match unit {
            TimeUnit::Nanos => leaf(Physical::INT96, None),
            // Both are instants in UTC, which is also what Spark takes an `INT96` for.
            TimeUnit::Micros => {
                let is_instant = logical_type != Some(LogicalType::LocalTimestamp);
                leaf(Physical::INT64, Some(Logical::timestamp(is_instant, Unit::MICROS)))
            }
        },
        Type::List(item) => {
            let item = member("element", item, unit, false, tags)?;
            return collection(Logical::List, "list", vec![item]);
        }
        Type::Map(key, value) => {
            let key = member("key", key, unit, true, tags)?;
            let value = member("value", value, unit, false, tags)?;
            return collection(Logical::Map, "key_value", vec![key, value]);
        }
        Type::Struct(fields) => {
            return group(name, repetition, id, None, members(fields, unit, tags)?);
        }
    };
    leaf.build().map(Arc::new)
}
