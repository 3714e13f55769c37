//! Actions in the form in which they are sent.

use std::ops::Deref;

use bytes::Bytes;
use logweir_wal::Position;

use super::{Flush, Operation};

#[derive(Debug, Clone, Copy)]
pub(super) struct Item {
    pub position: Position,
    /// Which of its event's actions it is.
    pub number: u32,
    /// The size of its one or two lines.
    pub len: usize,
    pub operation: Operation,
    /// A hash of its id, unless that is the default one, which no other action has.
    pub key: Option<u64>,
    /// Its event's time, if that names its index.
    pub unix_nanos: i64,
}

impl Item {
    pub(super) fn name(&self) -> (Position, u32) {
        (self.position, self.number)
    }
}

/// An action with a copy of its lines, which does not keep its request in memory.
pub(super) type Held = (Item, Box<[u8]>);

#[derive(Debug, Default)]
pub(super) struct Bulk<Lines = Vec<u8>> {
    pub lines: Lines,
    pub items: Vec<Item>,
}

/// A bulk that no longer grows, so that each try can share its bytes.
pub(super) type Request = Bulk<Bytes>;

impl<Lines: Deref<Target = [u8]>> Bulk<Lines> {
    /// Each item with its lines.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Item, &[u8])> {
        self.items.iter().scan(0, |end, item| {
            *end += item.len;
            Some((*item, &self.lines[*end - item.len..*end]))
        })
    }
}

impl Bulk {
    #[inline]
    pub(super) fn push(&mut self, item: Item, lines: &[u8]) {
        self.lines.extend_from_slice(lines);
        self.items.push(item);
    }

    #[inline]
    pub(super) fn is_full(&self, flush: &Flush) -> bool {
        self.items.len() >= flush.actions || self.lines.len() >= flush.bytes
    }

    pub(super) fn seal(self) -> Request {
        Bulk { lines: self.lines.into(), items: self.items }
    }
}

impl Request {
    /// The second half, then the first.
    pub(super) fn halves(mut self) -> [Self; 2] {
        let items = self.items.split_off(self.items.len() / 2);
        let lines = self.lines.split_off(self.items.iter().map(|item| item.len).sum());
        [Self { lines, items }, self]
    }
}
