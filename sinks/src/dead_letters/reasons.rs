//! The events that await their dead letters, each with its reason, in little memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use logweir_wal::{Position, Positions};

/// A reason can quote an event, which may be very large.
const REASON_BYTES_MAX: usize = 2048;
/// About what an entry of the map takes besides its text.
const ENTRY_BYTES: usize = 64;

/// Consecutive events with the same reason share one entry, however many they are.
#[derive(Default)]
pub(super) struct Reasons {
    positions: Positions,
    /// Each reason holds from its position up to the next entry's.
    changes: BTreeMap<Position, Arc<str>>,
    memory_bytes: usize,
}

impl Reasons {
    pub(super) fn positions(&self) -> &Positions {
        &self.positions
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// The reason of one of the positions.
    pub(super) fn get(&self, position: Position) -> &str {
        self.covering(position).map_or("", |reason| reason)
    }

    /// Positions may come in any order.
    pub(super) fn insert(&mut self, position: Position, reason: &str) {
        let reason = &reason[..reason.floor_char_boundary(REASON_BYTES_MAX)];
        self.positions.insert(position);
        if self.covering(position).is_some_and(|covering| **covering == *reason) {
            return;
        }
        // The new entry must not change the reason of the positions after it.
        let next = self.positions.runs_from(position + 1).next().map(|run| run.start);
        if let Some(next) = next
            && let Some(its_reason) = self.covering(next).cloned()
        {
            self.set(next, its_reason);
        }
        self.set(position, reason.into());
    }

    pub(super) fn remove_below(&mut self, end: Position) {
        self.positions.remove_below(end);
        let first = self.positions.first();
        let first = first.and_then(|first| Some((first, self.covering(first)?.clone())));
        let keep_from = first.as_ref().map_or(Position::MAX, |(position, _)| *position);
        for (_, reason) in self.changes.extract_if(..keep_from, |_, _| true) {
            self.memory_bytes -= ENTRY_BYTES + reason.len();
        }
        if let Some((position, reason)) = first {
            self.set(position, reason);
        }
    }

    fn covering(&self, position: Position) -> Option<&Arc<str>> {
        self.changes.range(..=position).next_back().map(|(_, reason)| reason)
    }

    fn set(&mut self, position: Position, reason: Arc<str>) {
        self.memory_bytes += ENTRY_BYTES + reason.len();
        if let Some(replaced) = self.changes.insert(position, reason) {
            self.memory_bytes -= ENTRY_BYTES + replaced.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_position_keeps_its_own_reason(steps in vec((0..40_u64, 0..4_usize), 0..80)) {
            let (mut reasons, mut model) = (Reasons::default(), BTreeMap::new());
            for (position, choice) in steps {
                if let Some(reason) = ["a", "bb", "ccc"].get(choice) {
                    reasons.insert(position, reason);
                    model.insert(position, *reason);
                } else {
                    reasons.remove_below(position);
                    model = model.split_off(&position);
                }
                let held = reasons.positions().iter().map(|at| (at, reasons.get(at)));
                prop_assert_eq!(&BTreeMap::from_iter(held), &model);
            }
            reasons.remove_below(40);
            prop_assert_eq!(reasons.memory_bytes(), 0);
        }
    }

    #[test]
    fn one_reason_is_held_once_and_cut_short() {
        let (mut reasons, long) = (Reasons::default(), "é".repeat(5000));
        for position in (0..10_000).step_by(3) {
            reasons.insert(position, &long);
        }
        assert_eq!(reasons.memory_bytes(), ENTRY_BYTES + REASON_BYTES_MAX);
    }
}
