//! Prints Arrow arrays as JSON. Types are resolved once for each batch, not for each value.

use std::io::{self, Write};
use std::slice::Iter;

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Float16Type,
    Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, Time32MillisecondType,
    Time64MicrosecondType, Time64NanosecondType, TimeUnit, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType, UInt8Type, UInt16Type, UInt32Type,
    UInt64Type,
};

use super::batches::Meaning;
use super::scalar::{binary, date, float, int96, interval, plain, time_of_day, timestamp, uuid};

/// Appends the value in one row.
type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> io::Result<()> + 'a>;

/// Takes one of `meanings` for each leaf.
pub(super) fn object_printer<'a>(
    array: &'a StructArray,
    meanings: &mut Iter<'_, Meaning>,
) -> Printer<'a> {
    let members: Vec<_> = (array.fields().iter().zip(array.columns()))
        .map(|(field, array)| {
            let key = format!("{}:", serde_json::Value::from(field.name().as_str()));
            (key, array.logical_nulls(), printer(array, meanings))
        })
        .collect();
    Box::new(move |row, out| {
        let present = members
            .iter()
            .filter(|(_, nulls, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        enclose(out, *b"{}", present, |(key, _, print), out| {
            out.extend_from_slice(key.as_bytes());
            print(row, out)
        })
    })
}

/// A printer for the rows that are not null.
fn printer<'a>(array: &'a dyn Array, meanings: &mut Iter<'_, Meaning>) -> Printer<'a> {
    match array.data_type() {
        DataType::Struct(_) => object_printer(array.as_struct(), meanings),
        DataType::List(_) => {
            let array = array.as_list::<i32>();
            let item = nullable_printer(array.values(), meanings);
            Box::new(move |row, out| enclose(out, *b"[]", items(array.value_offsets(), row), &item))
        }
        DataType::Map(..) => {
            let array = array.as_map();
            let key = nullable_printer(array.keys(), meanings);
            let value = nullable_printer(array.values(), meanings);
            Box::new(move |row, out| {
                enclose(out, *b"{}", items(array.value_offsets(), row), |entry, out| {
                    map_key(&key, entry, out)?;
                    value(entry, out)
                })
            })
        }
        DataType::Union(variants, _) => {
            let array = array.as_union();
            let variants: Vec<_> = variants
                .iter()
                .map(|(id, _)| nullable_printer(array.child(id), meanings))
                .collect();
            Box::new(move |row, out| variants[array.type_id(row) as usize](row, out))
        }
        _ => leaf_printer(array, meanings.next().copied().unwrap_or(Meaning::Plain)),
    }
}

fn leaf_printer(array: &dyn Array, meaning: Meaning) -> Printer<'_> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond};
    match array.data_type() {
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(move |row, out| plain(array.value(row), out))
        }
        DataType::Int8 => primitive::<Int8Type>(array, plain),
        DataType::Int16 => primitive::<Int16Type>(array, plain),
        DataType::Int32 => primitive::<Int32Type>(array, plain),
        DataType::Int64 => primitive::<Int64Type>(array, plain),
        DataType::UInt8 => primitive::<UInt8Type>(array, plain),
        DataType::UInt16 => primitive::<UInt16Type>(array, plain),
        DataType::UInt32 => primitive::<UInt32Type>(array, plain),
        DataType::UInt64 => primitive::<UInt64Type>(array, plain),
        DataType::Float16 => primitive::<Float16Type>(array, |half, out| float(half.to_f32(), out)),
        DataType::Float32 => primitive::<Float32Type>(array, float),
        DataType::Float64 => primitive::<Float64Type>(array, float),
        DataType::Utf8 => {
            let array = array.as_string::<i32>();
            Box::new(move |row, out| plain(array.value(row), out))
        }
        DataType::Binary => {
            let array = array.as_binary::<i32>();
            Box::new(move |row, out| binary(array.value(row), out))
        }
        DataType::FixedSizeBinary(_) => {
            let array = array.as_fixed_size_binary();
            let print = match meaning {
                Meaning::Plain => binary,
                Meaning::Instant => int96,
                Meaning::Interval => interval,
                Meaning::Uuid => uuid,
            };
            Box::new(move |row, out| print(array.value(row), out))
        }
        DataType::Decimal128(..) if meaning == Meaning::Instant => {
            primitive::<Decimal128Type>(array, timestamp)
        }
        DataType::Decimal128(..) => {
            let array = array.as_primitive::<Decimal128Type>();
            Box::new(move |row, out| out.write_all(array.value_as_string(row).as_bytes()))
        }
        DataType::Decimal256(..) => {
            let array = array.as_primitive::<Decimal256Type>();
            Box::new(move |row, out| out.write_all(array.value_as_string(row).as_bytes()))
        }
        DataType::Date32 => primitive::<Date32Type>(array, date),
        DataType::Timestamp(Millisecond, _) => {
            in_nanos::<TimestampMillisecondType>(array, 1_000_000, timestamp)
        }
        DataType::Timestamp(Microsecond, _) => {
            in_nanos::<TimestampMicrosecondType>(array, 1000, timestamp)
        }
        DataType::Timestamp(Nanosecond, _) => {
            in_nanos::<TimestampNanosecondType>(array, 1, timestamp)
        }
        DataType::Time32(Millisecond) => {
            in_nanos::<Time32MillisecondType>(array, 1_000_000, time_of_day)
        }
        DataType::Time64(Microsecond) => {
            in_nanos::<Time64MicrosecondType>(array, 1000, time_of_day)
        }
        DataType::Time64(Nanosecond) => in_nanos::<Time64NanosecondType>(array, 1, time_of_day),
        other => Box::new(move |_, _| Err(io::Error::other(format!("{other} cannot be printed")))),
    }
}

fn nullable_printer<'a>(array: &'a dyn Array, meanings: &mut Iter<'_, Meaning>) -> Printer<'a> {
    let print = printer(array, meanings);
    let Some(nulls) = array.logical_nulls() else { return print };
    Box::new(
        move |row, out| if nulls.is_null(row) { out.write_all(b"null") } else { print(row, out) },
    )
}

fn in_nanos<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &dyn Array,
    nanos_per_unit: i128,
    print: fn(i128, &mut Vec<u8>) -> io::Result<()>,
) -> Printer<'_> {
    primitive::<T>(array, move |units, out| print(units.into() * nanos_per_unit, out))
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    print: impl Fn(T::Native, &mut Vec<u8>) -> io::Result<()> + 'a,
) -> Printer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| print(values[row], out))
}

fn items(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn enclose<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    members: impl Iterator<Item = T>,
    print: impl Fn(T, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    out.push(open);
    for (index, member) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        print(member, out)?;
    }
    out.write_all(&[close])
}

/// JSON keys are strings, so any other key becomes a string that holds its JSON.
fn map_key(print: &Printer<'_>, entry: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    print(entry, out)?;
    if out[start] != b'"' {
        let key = out.split_off(start);
        plain(String::from_utf8_lossy(&key), out)?;
    }
    out.write_all(b":")
}
