//! The Parquet type for each of ours. Everything is optional but a map's keys.

use std::sync::Arc;

use logweir_orc::{Field, Type};
use parquet::basic::{LogicalType as Logical, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type as Schema, TypePtr};

use crate::format::TimeUnit;

/// The Julian day of 1970-01-01. An `INT96` is a Julian day and the nanoseconds into it.
pub(super) const EPOCH_JULIAN_DAY: i64 = 2_440_588;
pub(super) const SECONDS_PER_DAY: i64 = 86_400;

pub(super) fn message(fields: &[Field], unit: TimeUnit) -> Result<Schema> {
    Schema::group_type_builder("schema").with_fields(members(fields, unit)?).build()
}

/// The fewest bytes that hold this many digits and a sign. Hive reads decimals only as bytes.
pub(super) fn decimal_bytes(precision: u8) -> usize {
    (10u128.pow(precision.into()).ilog2() as usize + 2).div_ceil(8)
}

fn members(fields: &[Field], unit: TimeUnit) -> Result<Vec<TypePtr>> {
    fields.iter().map(|field| member(&field.name, &field.ty, unit, Repetition::OPTIONAL)).collect()
}

fn member(name: &str, ty: &Type, unit: TimeUnit, repetition: Repetition) -> Result<TypePtr> {
    let leaf = |physical, logical| {
        let leaf = Schema::primitive_type_builder(name, physical);
        leaf.with_repetition(repetition).with_logical_type(logical)
    };
    let group = |name, repetition, logical, fields| {
        let group = Schema::group_type_builder(name).with_repetition(repetition);
        group.with_logical_type(logical).with_fields(fields).build().map(Arc::new)
    };
    let collection = |logical, entry_name, fields| {
        let entry = group(entry_name, Repetition::REPEATED, None, fields)?;
        group(name, repetition, Some(logical), vec![entry])
    };
    let leaf = match ty {
        Type::Boolean => leaf(Physical::BOOLEAN, None),
        Type::Byte => leaf(Physical::INT32, Some(Logical::integer(8, true))),
        Type::Short => leaf(Physical::INT32, Some(Logical::integer(16, true))),
        Type::Int => leaf(Physical::INT32, None),
        Type::Long => leaf(Physical::INT64, None),
        Type::Float => leaf(Physical::FLOAT, None),
        Type::Double => leaf(Physical::DOUBLE, None),
        &Type::Decimal { precision, scale } => {
            let logical = Logical::decimal(scale.into(), precision.into());
            leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(logical))
                .with_length(decimal_bytes(precision) as i32)
                .with_precision(precision.into())
                .with_scale(scale.into())
        }
        Type::String | Type::Char(_) | Type::Varchar(_) => {
            leaf(Physical::BYTE_ARRAY, Some(Logical::String))
        }
        Type::Binary => leaf(Physical::BYTE_ARRAY, None),
        Type::Date => leaf(Physical::INT32, Some(Logical::Date)),
        Type::Timestamp | Type::TimestampInstant => match unit {
            TimeUnit::Nanos => leaf(Physical::INT96, None),
            // Both are instants in UTC, which is also what Spark takes an `INT96` for.
            TimeUnit::Micros => leaf(Physical::INT64, Some(Logical::timestamp(true, Unit::MICROS))),
        },
        Type::List(item) => {
            let item = member("element", item, unit, Repetition::OPTIONAL)?;
            return collection(Logical::List, "list", vec![item]);
        }
        Type::Map(key, value) => {
            let key = member("key", key, unit, Repetition::REQUIRED)?;
            let value = member("value", value, unit, Repetition::OPTIONAL)?;
            return collection(Logical::Map, "key_value", vec![key, value]);
        }
        Type::Struct(fields) => return group(name, repetition, None, members(fields, unit)?),
    };
    leaf.build().map(Arc::new)
}
