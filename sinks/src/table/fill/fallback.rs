//! Slow paths for a value that has no column of its own, or that its column has refused.

use logweir_orc::{Column, Timestamp, Values};
use xxhash_rust::xxh3::xxh3_64;

use super::{Filler, SLOT_BYTES_MAX, push_bytes};
use crate::event::json::Value;
use crate::table::json_keys::is_blank;
use crate::table::shape::Members;

impl Filler<'_> {
    /// Handles a value that the member at `index` did not take. Returns `false` for a mismatch.
    #[inline(never)]
    pub(super) fn fill_refused(
        &mut self,
        members: &Members,
        columns: &mut [Column],
        index: usize,
        row: usize,
        value: Value<'_>,
    ) -> bool {
        let member = &members.list[index];
        let is_free = columns[index].len() <= row && !member.inference.is_placeholder;
        let is_time = is_free && member.shape.is_time();
        if (is_time && self.fill_time(members, columns, index, row, value)) || is_blank(value) {
            return true;
        }
        if is_free && !member.is_for_nanos() {
            self.note_refusal(value);
        }
        false
    }

    /// Stores the time field in any spelling, and a time's finest digits in their own column.
    fn fill_time(
        &mut self,
        members: &Members,
        columns: &mut [Column],
        index: usize,
        row: usize,
        value: Value<'_>,
    ) -> bool {
        let member = &members.list[index];
        let time = self.rules.read_time(value, member.given).or_else(|| {
            let text = self.rules.time_text(self.event, self.fields)?;
            self.rules.read_time(value, true).filter(|_| std::ptr::eq(text, value.text()))
        });
        let Some(time) = time.filter(|_| columns[index].len() == row) else { return false };
        let finer = if self.holds_micros { time.nanos % 1000 } else { 0 };
        if finer > 0 {
            let Some(index) = members.find_nanos(&member.name, &mut self.buffers.key) else {
                self.notes.lacks_nanos = true;
                return false;
            };
            let column = &mut columns[index];
            if column.len() > row || !self.pad(column, row) || !self.reserve(SLOT_BYTES_MAX) {
                return false;
            }
            if let Values::Integer(values) = &mut column.values {
                values.push(finer.into());
                column.present.push(true);
            }
        }
        if let Values::Timestamp(values) = &mut columns[index].values {
            values.push(Timestamp { nanos: time.nanos - finer, ..time });
            columns[index].present.push(true);
        }
        true
    }

    /// Puts a value that has no member into its struct's `_other` map, if there is one. Returns
    /// `false` for a mismatch. `repeats` caches [`repeats_in`](Self::repeats_in) for `object`.
    #[inline(never)]
    pub(super) fn fill_other(
        &mut self,
        members: &Members,
        columns: &mut [Column],
        row: usize,
        object: Value<'_>,
        value: Value<'_>,
        repeats: &mut Option<Vec<u32>>,
    ) -> bool {
        let Some(column) = members.others_at.map(|index| &mut columns[index]) else {
            return is_blank(value);
        };
        let repeats = repeats.get_or_insert_with(|| self.repeats_in(object));
        if repeats.binary_search(&value.ids().start).is_ok()
            || (column.len() < row && !self.pad(column, row))
            || !self.reserve(SLOT_BYTES_MAX)
        {
            return false;
        }
        let Values::Map { ends, keys, values } = &mut column.values else { return false };
        push_bytes(keys, 0, value.key());
        push_bytes(values, 0, value.text());
        ends.truncate(row);
        ends.push(keys.len() as u32);
        column.present.resize(row + 1, true);
        true
    }

    /// The ids of the members whose keys came earlier in `object` too, in ascending order. Readers
    /// fail on a map that has a key twice.
    pub(super) fn repeats_in(&mut self, object: Value<'_>) -> Vec<u32> {
        if !self.reserve(object.children().count() * size_of::<(u64, u32)>()) {
            return Vec::new();
        }
        let hashes = &mut self.buffers.hashes;
        hashes.clear();
        hashes.extend(object.children().map(|child| (xxh3_64(child.key()), child.ids().start)));
        hashes.sort_unstable();
        let repeated = hashes.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let mut ids: Vec<_> = repeated.map(|pair| pair[1].1).collect();
        ids.sort_unstable();
        ids
    }
}
