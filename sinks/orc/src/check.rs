//! Checks a batch before any of it is encoded, so that a refused batch changes nothing and the
//! encoders cannot fail.
//!
//! The work is proportional to the rows selected, since many writers may share one batch.

use crate::column::{characters, item_rows, span};
use crate::{Column, Type, Values};

/// Readers keep the length of a value in a signed 32-bit integer.
const LENGTH_MAX: usize = i32::MAX as usize;

/// Checks the strictly ascending `rows` of `column` against `ty`.
pub(crate) fn check_column(ty: &Type, column: &Column, rows: &[u32]) -> Result<(), String> {
    check_slot_count(column)?;
    let rows = &*column.present_rows(rows);
    match (ty, &column.values) {
        (Type::Boolean, Values::Boolean(_))
        | (Type::Long, Values::Integer(_))
        | (Type::Double, Values::Float(_)) => Ok(()),
        (Type::Byte | Type::Short | Type::Int | Type::Date, Values::Integer(slots)) => {
            let range = !ty.integer_max()..=ty.integer_max();
            check_each(ty, slots, rows, |value| range.contains(&value))
        }
        (Type::Float, Values::Float(slots)) => {
            check_each(ty, slots, rows, |value| (value as f32).is_finite() || !value.is_finite())
        }
        (Type::Decimal { precision, .. }, Values::Decimal(slots)) => {
            let limit = 10u128.pow((*precision).into());
            check_each(ty, slots, rows, |value| value.unsigned_abs() < limit)
        }
        (Type::Timestamp | Type::TimestampInstant, Values::Timestamp(slots)) => {
            check_each(ty, slots, rows, |value| value.is_storable())
        }
        (Type::Binary, Values::Bytes { ends, data }) => check_spans(ends, rows, data.len()),
        (Type::String, Values::Bytes { ends, data }) => check_text(ends, data, rows),
        (Type::Char(length) | Type::Varchar(length), Values::Bytes { ends, data }) => {
            check_text(ends, data, rows)?;
            let is_too_long = |text: &[u8]| characters(text) > *length as usize;
            match rows.iter().find(|&&row| is_too_long(&data[span(ends, row)])) {
                Some(row) => Err(format!("row {row} has too many characters for {ty}")),
                None => Ok(()),
            }
        }
        (Type::List(item), Values::List { ends, items }) => {
            check_spans(ends, rows, items.len())?;
            check_column(item, items, &item_rows(ends, rows))
        }
        (Type::Map(key, value), Values::Map { ends, keys, values }) => {
            check_spans(ends, rows, keys.len().min(values.len()))?;
            let entries = item_rows(ends, rows);
            if let Some(entry) = entries.iter().find(|&&entry| !keys.present[entry as usize]) {
                return Err(format!("the key of map entry {entry} is null"));
            }
            check_column(key, keys, &entries)?;
            check_column(value, values, &entries)
        }
        (Type::Struct(fields), Values::Struct(children)) if fields.len() == children.len() => {
            fields.iter().zip(children).try_for_each(|(field, child)| {
                check_column(&field.ty, child, rows)
                    .map_err(|problem| format!("field `{}`, {problem}", field.name))
            })
        }
        _ => Err(format!("the values are not of type {ty}")),
    }
}

fn check_slot_count(column: &Column) -> Result<(), String> {
    let slots = match &column.values {
        Values::Boolean(slots) => slots.len(),
        Values::Integer(slots) => slots.len(),
        Values::Float(slots) => slots.len(),
        Values::Decimal(slots) => slots.len(),
        Values::Timestamp(slots) => slots.len(),
        Values::Bytes { ends, .. } | Values::List { ends, .. } | Values::Map { ends, .. } => {
            ends.len()
        }
        Values::Struct(_) => return Ok(()),
    };
    if slots < column.len() {
        return Err(format!("{} rows have only {slots} values", column.len()));
    }
    Ok(())
}

fn check_each<T: Copy + std::fmt::Debug>(
    ty: &Type,
    slots: &[T],
    rows: &[u32],
    fits: impl Fn(T) -> bool,
) -> Result<(), String> {
    match rows.iter().find(|&&row| !fits(slots[row as usize])) {
        Some(&row) => {
            Err(format!("row {row} holds {:?}, which does not fit {ty}", slots[row as usize]))
        }
        None => Ok(()),
    }
}

fn check_spans(ends: &[u32], rows: &[u32], available: usize) -> Result<(), String> {
    // For nearby rows, checking their whole range at once is far cheaper than checking each row.
    if let [first, .., last] = *rows
        && (last - first) as usize / 8 < rows.len()
        && ends[last as usize] as usize <= available.min(LENGTH_MAX)
        && ends[(first as usize).saturating_sub(1)..=last as usize].is_sorted()
    {
        return Ok(());
    }
    let mut previous_end = 0;
    for &row in rows {
        let span = span(ends, row);
        if span.start < previous_end || span.end < span.start || span.end > available {
            return Err(format!(
                "row {row} spans {span:?}, but offsets must ascend and stay within {available}"
            ));
        }
        if span.len() > LENGTH_MAX {
            return Err(format!("row {row} is longer than {LENGTH_MAX}"));
        }
        previous_end = span.end;
    }
    Ok(())
}

fn check_text(ends: &[u32], data: &[u8], rows: &[u32]) -> Result<(), String> {
    check_spans(ends, rows, data.len())?;
    // For nearby rows, one ASCII check of their whole range is far cheaper than a call for each
    // row.
    if let [first, .., last] = *rows
        && (last - first) as usize / 8 < rows.len()
        && data[span(ends, first).start..span(ends, last).end].is_ascii()
    {
        return Ok(());
    }
    let is_text = |bytes: &[u8]| bytes.is_ascii() || str::from_utf8(bytes).is_ok();
    match rows.iter().find(|&&row| !is_text(&data[span(ends, row)])) {
        Some(row) => Err(format!("row {row} is not UTF-8; use the type binary")),
        None => Ok(()),
    }
}
