//! The distinct strings of one column in one stripe, and which of them each row holds.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Size;
use super::packing::{bits, read_varints, write_varint};
use crate::short::are_equal;

/// Bounds memory, and keeps offsets within 32 bits.
const BYTES_MAX: usize = 16 << 20;
const ENTRIES_MAX: usize = 1 << 20;
/// If this many values have hardly any repeats, the column has over about 65,000 distinct values.
const FIRST_CHECK: usize = 4096;
const CHECK_INTERVAL: usize = 32_768;

#[derive(Clone, Copy)]
struct DictionaryEntry {
    start: u32,
    end: u32,
    /// Counts up in order of first appearance.
    id: u32,
}

impl DictionaryEntry {
    #[inline]
    fn of(self, data: &[u8]) -> &[u8] {
        &data[self.start as usize..self.end as usize]
    }
}

#[derive(Default)]
pub(super) struct Dictionary {
    hasher: RandomState,
    table: HashTable<DictionaryEntry>,
    data: Vec<u8>,
    /// A varint for each value. Frequent strings tend to come early, so most take one byte.
    ids: Vec<u8>,
    count: usize,
}

impl Dictionary {
    /// Records `value`, or returns false if the column is better off without a dictionary.
    #[inline]
    pub fn push(&mut self, value: &[u8]) -> bool {
        if self.count.is_multiple_of(FIRST_CHECK) && !self.has_enough_repeats() {
            return false;
        }
        let hash = self.hasher.hash_one(value);
        let found = self.table.find(hash, |entry| are_equal(entry.of(&self.data), value));
        let Some(id) = found.map(|entry| entry.id).or_else(|| self.insert(hash, value)) else {
            return false;
        };
        write_varint(&mut self.ids, id.into());
        self.count += 1;
        true
    }

    fn insert(&mut self, hash: u64, value: &[u8]) -> Option<u32> {
        if self.data.len() + value.len() > BYTES_MAX || self.table.len() == ENTRIES_MAX {
            return None;
        }
        let start = self.data.len() as u32;
        self.data.extend_from_slice(value);
        let entry =
            DictionaryEntry { start, end: self.data.len() as u32, id: self.table.len() as u32 };
        self.table.insert_unique(hash, entry, |entry| self.hasher.hash_one(entry.of(&self.data)));
        Some(entry.id)
    }

    fn has_enough_repeats(&self) -> bool {
        match self.count {
            0 => true,
            FIRST_CHECK => self.count - self.table.len() >= FIRST_CHECK / 32,
            count => !count.is_multiple_of(CHECK_INTERVAL) || self.is_worthwhile(),
        }
    }

    /// Whether at least one value in five is a repeat.
    pub fn is_worthwhile(&self) -> bool {
        self.count > 0 && self.table.len() * 5 <= self.count * 4
    }

    /// The distinct strings, indexed by id.
    pub fn strings(&self) -> Vec<&[u8]> {
        let mut strings = vec![&[][..]; self.table.len()];
        for entry in &self.table {
            strings[entry.id as usize] = entry.of(&self.data);
        }
        strings
    }

    /// The id of each value, in row order.
    pub fn ids(&self) -> impl Iterator<Item = usize> {
        read_varints(&self.ids).map(|id| id as usize)
    }

    pub fn size(&self) -> Size {
        let id_bits = bits(self.table.len().saturating_sub(1) as u64) as usize;
        Size {
            memory: self.table.allocation_size() + self.data.capacity() + self.ids.capacity(),
            encoded: (self.count * id_bits / 8).min(self.ids.len()) + self.data.len() / 2,
        }
    }
}
