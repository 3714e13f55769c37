//! Writes a row under its event's keys, with its rescued values in place.
//!
//! Each function returns `None` if the text is not what the columns say that it is.

use std::borrow::Cow;

use foldhash::HashMap;

use super::columns::{ColumnKind, ColumnRole, FileColumn, FileColumns};
use super::text::{self, Entries, content, entries, items};
use crate::table::RESCUED;

/// The values in a row or a struct.
type Cells<'a> = Vec<(&'a FileColumn, Cow<'a, [u8]>)>;

pub(super) fn write_event(columns: &FileColumns, row: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if columns.is_empty() {
        // Avro and SequenceFile hold events whole.
        out.extend_from_slice(row);
        return Some(());
    }
    let mut stored = entries(row)?;
    let at = stored.iter().position(|(name, _)| name == RESCUED);
    let text = at.map(|at| content(stored[at].1));
    // Another writer may have a column of that name, with anything in it.
    let rescued = text.as_ref().and_then(|text| entries(text.as_bytes()));
    if rescued.is_some() {
        stored.remove(at?);
    }
    write_struct(columns, stored, rescued.unwrap_or_default(), out)
}

fn write_struct(
    columns: &FileColumns,
    stored: Entries<'_>,
    rescued: Entries<'_>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let cells = stored.into_iter().map(|(name, value)| Some((columns.named(&name)?, value.into())));
    let mut cells: Cells<'_> = cells.collect::<Option<_>>()?;
    join_nanos(&mut cells);
    let mut rescued_for = HashMap::default();
    for (at, (key, _)) in rescued.iter().enumerate().rev() {
        rescued_for.extend(columns.fed_by(key).map(|column| (&column.name, at)));
    }
    let mut rescued: Vec<_> = rescued.into_iter().map(Some).collect();
    out.push(b'{');
    for (column, value) in &cells {
        if column.role == ColumnRole::Others {
            write_entries(entries(value)?, out);
            continue;
        }
        text::write_key(&column.key, out);
        let mismatch = rescued_for.get(&column.name).map(|at| &mut rescued[*at]);
        // A rescued value belongs to this column if it has the struct's other members, or is the
        // stored value's original. Otherwise it came under a repeated key.
        let mismatch = mismatch.and_then(|mismatch| {
            mismatch.take_if(|(_, original)| match column.kind {
                ColumnKind::Struct(_) => original.starts_with(b"{"),
                _ => is_made_from(&column.kind, value, original),
            })
        });
        match (&column.kind, mismatch) {
            (ColumnKind::Struct(inner), Some((_, mismatches))) => {
                write_struct(inner, entries(value)?, entries(mismatches)?, out)?;
            }
            (_, Some((_, original))) => out.extend_from_slice(original),
            (kind, None) => write_value(kind, value, out)?,
        }
    }
    write_entries(rescued.into_iter().flatten().collect(), out);
    out.push(b'}');
    Some(())
}

fn write_entries(entries: Entries<'_>, out: &mut Vec<u8>) {
    for (key, value) in entries {
        text::write_key(&key, out);
        out.extend_from_slice(value);
    }
}

fn write_value(kind: &ColumnKind, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match kind {
        _ if value == b"null" => out.extend_from_slice(value),
        // NaN and the infinities were printed as strings.
        ColumnKind::Float => out.extend(value.iter().filter(|byte| **byte != b'"')),
        ColumnKind::Fraction => {
            let digits = str::from_utf8(value).ok()?;
            out.extend(digits.trim_end_matches('0').trim_end_matches('.').bytes());
        }
        ColumnKind::Struct(columns) => write_struct(columns, entries(value)?, Vec::new(), out)?,
        ColumnKind::List(kind) => {
            out.push(b'[');
            for (index, item) in items(value)?.into_iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_value(kind, item, out)?;
            }
            out.push(b']');
        }
        ColumnKind::Map(kind) => {
            out.push(b'{');
            for (key, item) in entries(value)? {
                text::write_key(&key, out);
                write_value(kind, item, out)?;
            }
            out.push(b'}');
        }
        ColumnKind::Time | ColumnKind::Other => out.extend_from_slice(value),
    }
    Some(())
}

/// Merges each `NAME_nanos` into its time. A number that cannot be such digits stays a field.
fn join_nanos(cells: &mut Cells<'_>) {
    let join = |cells: &mut Cells<'_>, at: usize| {
        let (FileColumn { role: ColumnRole::Nanos(time), .. }, nanos) = &cells[at] else {
            return None;
        };
        let nanos = content(nanos).parse().ok().filter(|nanos| (1..1000).contains(nanos))?;
        let time_at = cells.iter().position(|(column, _)| column.name == *time)?;
        cells[time_at].1 = with_nanos(&cells[time_at].1, nanos)?.into_bytes().into();
        Some(())
    };
    let mut at = 0;
    while at < cells.len() {
        match join(cells, at) {
            Some(()) => drop(cells.remove(at)),
            None => at += 1,
        }
    }
}

fn with_nanos(time: &[u8], nanos: u16) -> Option<String> {
    let time = str::from_utf8(time).ok()?.strip_suffix("Z\"")?;
    let (whole, micros) = time.split_once('.').unwrap_or((time, ""));
    let fraction = format!("{micros:0<6}{nanos:03}");
    (micros.len() <= 6).then(|| format!("{whole}.{}Z\"", fraction.trim_end_matches('0')))
}

/// Whether `stored` is what a column kept of `original`. An array or a map that contains a mismatch
/// is stored as far as it fits, and rescued whole.
fn is_made_from(kind: &ColumnKind, stored: &[u8], original: &[u8]) -> bool {
    let compare = || {
        Some(match kind {
            ColumnKind::List(kind) => {
                let (stored, original) = (items(stored)?, items(original)?);
                let mut pairs = stored.iter().zip(&original);
                stored.len() == original.len() && pairs.all(|(a, b)| is_part(kind, a, b))
            }
            ColumnKind::Map(kind) => {
                let first: HashMap<_, _> = entries(original)?.into_iter().rev().collect();
                let mut stored = entries(stored)?.into_iter();
                stored.all(|(key, item)| first.get(&key).is_some_and(|it| is_part(kind, item, it)))
            }
            ColumnKind::Struct(columns) => {
                let original = entries(original)?;
                entries(stored)?.iter().all(|(name, value)| {
                    let column =
                        columns.named(name).filter(|column| column.role == ColumnRole::Field);
                    let Some(column) = column else { return true };
                    let mut same =
                        original.iter().filter(|it| it.0.eq_ignore_ascii_case(&column.key));
                    same.any(|(_, original)| is_part(&column.kind, value, original))
                })
            }
            ColumnKind::Float | ColumnKind::Fraction | ColumnKind::Time | ColumnKind::Other => {
                let (stored, original) = (content(stored), content(original));
                stored == original || stored.parse::<f64>().ok()? == original.parse::<f64>().ok()?
            }
        })
    };
    compare() == Some(true)
}

/// A time has too many spellings to be compared.
fn is_part(kind: &ColumnKind, stored: &[u8], original: &[u8]) -> bool {
    stored == b"null" || matches!(kind, ColumnKind::Time) || is_made_from(kind, stored, original)
}
