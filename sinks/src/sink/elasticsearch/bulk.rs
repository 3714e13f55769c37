//! Actions in the form in which they are sent.

use std::ops::Deref;

use bytes::Bytes;
use logweir_wal::Position;

use super::{Flush, Operation};

/// What the sink knows of an action, apart from its lines.
#[derive(Debug, Clone, Copy)]
pub(super) struct ActionInfo {
    /// Its event's position.
    pub position: Position,
    /// Which of its event's actions it is.
    pub number: u32,
    /// The size of its one or two lines.
    pub len: usize,
    pub operation: Operation,
    /// The hash of its id. `None` for a default id, which no other action shares.
    pub id_hash: Option<u64>,
    /// Its event's time, if the index is named by time.
    pub unix_nanos: i64,
}

impl ActionInfo {
    /// Unique among all actions.
    pub(super) fn key(&self) -> (Position, u32) {
        (self.position, self.number)
    }
}

/// An action with its own copy of its lines, so that its request's buffer can be freed.
pub(super) type OwnedAction = (ActionInfo, Box<[u8]>);

/// The body of a bulk request, and the actions in it.
#[derive(Debug, Default)]
pub(super) struct Bulk<Lines = Vec<u8>> {
    pub lines: Lines,
    pub actions: Vec<ActionInfo>,
}

/// A bulk that no longer grows, so that its retries can share its bytes.
pub(super) type BulkRequest = Bulk<Bytes>;

impl<Lines: Deref<Target = [u8]>> Bulk<Lines> {
    /// Each action with its lines.
    pub(super) fn iter(&self) -> impl Iterator<Item = (ActionInfo, &[u8])> {
        self.actions.iter().scan(0, |end, action| {
            *end += action.len;
            Some((*action, &self.lines[*end - action.len..*end]))
        })
    }
}

impl Bulk {
    #[inline]
    pub(super) fn push(&mut self, action: ActionInfo, lines: &[u8]) {
        self.lines.extend_from_slice(lines);
        self.actions.push(action);
    }

    #[inline]
    pub(super) fn is_full(&self, flush: &Flush) -> bool {
        self.actions.len() >= flush.actions || self.lines.len() >= flush.bytes
    }

    pub(super) fn seal(self) -> BulkRequest {
        Bulk { lines: self.lines.into(), actions: self.actions }
    }
}

impl BulkRequest {
    /// The second half, then the first, which is the order for a stack.
    pub(super) fn halves(mut self) -> [Self; 2] {
        let actions = self.actions.split_off(self.actions.len() / 2);
        let lines = self.lines.split_off(self.actions.iter().map(|action| action.len).sum());
        [Self { lines, actions }, self]
    }
}
