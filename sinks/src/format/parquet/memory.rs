//! What it takes in memory to write rows as Parquet.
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

/// What the crate takes to make one page of so many entries, bytes of values, and handles. It has
/// the values encoded, then joined with the levels, then compressed. Before that it is given them,
/// either by handles or as one more copy.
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
    /// For the largest leaf, if all of it were one page.
    work_bytes: usize,
    starts_row_group: bool,
}

/// The columns are freed before the leaves are written.
pub(super) fn peak_bytes(columns: &[Column], events: &[Event<'_>]) -> usize {
    let mut leaves = Leaves { starts_row_group: starts_row_group(events), ..Leaves::default() };
    columns.iter().for_each(|column| leaves.add(column, events.len()));
    leaves.buffered_bytes + columns_bytes(columns).max(leaves.work_bytes)
}

impl Leaves {
    fn add(&mut self, column: &Column, entries: usize) {
        let count = || column.present.iter().filter(|is_present| **is_present).count();
        let (value_bytes, handles) = match &column.values {
            Values::Struct(children) => {
                return children.iter().for_each(|child| self.add(child, entries));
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
