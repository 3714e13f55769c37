//! Prints what a reader of Arrow batches returns. logweir's reader of Parquet shares this, so
//! that both formats print alike.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{RecordBatch, StructArray};
use arrow::error::ArrowError;

use super::{json, unreadable};
use crate::Error;

const WRITE_BYTES: usize = 128 * 1024;

thread_local!(static IS_CONTAINING: Cell<bool> = const { Cell::new(false) });

/// What a column holds, where Arrow has no type that keeps all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The value is what its Arrow type says.
    Plain,
    /// Nanoseconds since 1970 as a decimal, or the twelve bytes of Parquet's `INT96`. Arrow's own
    /// nanoseconds cover only the years 1677 to 2262.
    Instant,
    /// The twelve bytes of Parquet's `INTERVAL`.
    Interval,
    /// The sixteen bytes of a UUID.
    Uuid,
}

/// Writes each row as a line of JSON, and returns the number of rows. `meanings` has one entry for
/// each leaf column, in the order of the schema.
pub fn write(
    mut batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    meanings: &[Meaning],
    out: &mut dyn Write,
) -> Result<u64, Error> {
    let (mut rows, mut lines) = (0, Vec::new());
    while let Some(batch) = contain(|| batches.next().transpose().map_err(unreadable))? {
        let count = batch.num_rows();
        let columns = StructArray::from(batch);
        let print = contain(|| Ok(json::object_printer(&columns, &mut meanings.iter())))?;
        for row in 0..count {
            contain(|| print(row, &mut lines).map_err(unreadable))?;
            lines.push(b'\n');
            if lines.len() >= WRITE_BYTES || row + 1 == count {
                out.write_all(&lines)?;
                lines.clear();
            }
        }
        rows += count as u64;
    }
    Ok(rows)
}

/// Turns a panic into an error. orc-rust and the `parquet` crate panic on some damage, such as a
/// chunk that does not decompress.
pub fn contain<T>(read: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let was_containing = IS_CONTAINING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(read));
    IS_CONTAINING.set(was_containing);
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no cause is given");
        Err(unreadable(format!("it is damaged, or uses something that the reader lacks ({text})")))
    })
}

/// Whether a panic on this thread would come back as [`Error::Unreadable`]. A program's panic hook
/// can ask this, and print nothing.
pub fn is_panic_contained() -> bool {
    IS_CONTAINING.get()
}
