//! Estimates the memory for writing rows as Parquet. "The crate" is the `parquet` crate.
//!
//! Every column has an entry for each item of the lists above it, null or not. And a page cannot
//! end within a row, so the crate holds a long row of a column several times over.

use logweir_orc::{Column, Values};
use logweir_wal::Event;

use crate::format::columns_bytes;

/// The size at which the crate ends a page or gives up a dictionary.
pub(super) const PAGE_BYTES: usize = 1 << 20;
/// The crate takes each text, binary or decimal value as a handle of this size.
const HANDLE_BYTES: usize = 32;

/// The memory that the crate needs for one page. It holds the values three times: encoded, joined
/// with their levels, and compressed. Its input is either a handle for each value, or a fourth
/// copy.
#[inline]
pub(super) fn page_work_bytes(entries: usize, value_bytes: usize, handles: usize) -> usize {
    let given_bytes = if handles == 0 { value_bytes } else { HANDLE_BYTES * handles };
    4 * entries + given_bytes + 3 * value_bytes
}

/// Whether these rows are one large event. A column's first value goes into its dictionary, which
/// takes one copy less than a page does, so such an event starts a row group.
pub(super) fn starts_row_group(events: &[Event<'_>]) -> bool {
    matches!(events, [event] if event.len_bytes() >= 8 << 20)
}

#[derive(Default)]
struct Leaves {
    buffered_bytes: usize,
    /// The [`page_work_bytes`] of the largest leaf, if all of that leaf were one page.
    work_bytes: usize,
    starts_row_group: bool,
}

/// The columns are freed before the leaves are written, so only the larger of those two counts.
pub(super) fn peak_bytes(columns: &[Column], events: &[Event<'_>]) -> usize {
    let mut leaves = Leaves { starts_row_group: starts_row_group(events), ..Leaves::default() };
    for column in columns {
        leaves.add(column, events.len());
    }
    leaves.buffered_bytes + columns_bytes(columns).max(leaves.work_bytes)
}

impl Leaves {
    fn add(&mut self, column: &Column, entries: usize) {
        let count = || column.present.iter().filter(|is_present| **is_present).count();
        let (value_bytes, handles) = match &column.values {
            Values::Struct(children) => {
                for child in children {
                    self.add(child, entries);
                }
                return;
            }
            Values::List { items, .. } => return self.add(items, entries + items.len()),
            Values::Map { keys, values, .. } => {
                self.add(keys, entries + keys.len());
                return self.add(values, entries + keys.len());
            }
            Values::Bytes { data, .. } => (data.len() + size_of::<u32>() * count(), count()),
            Values::Decimal(_) => (size_of::<i128>() * count(), count()),
            _ => ((column.slot_bytes() - 1) * count(), 0),
        };
        self.buffered_bytes += 2 * entries + value_bytes;
        let is_in_dictionary = self.starts_row_group && entries == 1;
        let work_bytes = if is_in_dictionary {
            2 * value_bytes
        } else {
            page_work_bytes(entries, value_bytes, handles)
        };
        self.work_bytes = self.work_bytes.max(work_bytes);
    }
}
