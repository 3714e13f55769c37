//! One consumer's part of the state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Error, Intent, Position, Positions, Result, Update};

#[derive(Debug, Clone, Default)]
pub(crate) struct Cursor {
    /// Every position below this one is acknowledged, and this one is not.
    pub low_mark: Position,
    /// Acknowledged positions above the low mark.
    pub acknowledged: Positions,
    pub intents: BTreeMap<String, Arc<Intent>>,
    pub state: Arc<[u8]>,
    pub memos: BTreeMap<String, Arc<[u8]>>,
    /// How many of its events were lost to damage since the channel was opened.
    pub lost_count: u64,
    /// How many of its events other members of its groups acknowledged since the channel was
    /// opened.
    pub by_group_count: u64,
}

impl Cursor {
    pub(super) fn starting_at(low_mark: Position) -> Self {
        Self { low_mark, ..Self::default() }
    }

    pub(super) fn acknowledge(&mut self, positions: &Positions) {
        self.acknowledged.add(positions);
        if self.acknowledged.first().is_some_and(|first| first <= self.low_mark) {
            let first_gap = self.acknowledged.gaps(self.low_mark..Position::MAX).next();
            self.low_mark = first_gap.map_or(self.low_mark, |gap| gap.start);
            self.acknowledged.remove_below(self.low_mark);
        }
    }

    /// Returns how many of the positions were not acknowledged before.
    pub(super) fn acknowledge_and_count(&mut self, positions: &Positions) -> u64 {
        let before = self.acknowledged_count();
        self.acknowledge(positions);
        self.acknowledged_count() - before
    }

    pub(crate) fn check(&self, update: &Update, end_position: Position) -> Result<()> {
        let mut lasts = update.position_sets().filter_map(Positions::last);
        if let Some(beyond) = lasts.find(|last| *last >= end_position) {
            return Err(Error::Invalid(format!("position {beyond} is not in the log yet")));
        }
        let mut ended = BTreeSet::new();
        for name in update.fulfil.iter().chain(&update.withdraw) {
            if !self.intents.contains_key(name) || !ended.insert(name) {
                return Err(Error::Invalid(format!("there is no intent named `{name}`")));
            }
        }
        let mut begun = BTreeSet::new();
        for name in update.intend.iter().map(|intent| &intent.name) {
            if (self.intents.contains_key(name) && !ended.contains(name)) || !begun.insert(name) {
                return Err(Error::Invalid(format!("an intent named `{name}` exists already")));
            }
        }
        Ok(())
    }

    /// Returns the positions that the update acknowledges, those of fulfilled intents included.
    pub(super) fn apply(&mut self, update: Update) -> Positions {
        let mut delivered = update.acknowledge;
        for intent in update.fulfil.iter().filter_map(|name| self.intents.remove(name)) {
            delivered.add(&intent.positions);
        }
        for name in &update.withdraw {
            self.intents.remove(name);
        }
        self.intents.extend(update.intend.into_iter().map(|intent| (intent.name.clone(), intent)));
        if let Some(state) = update.state {
            self.state = state;
        }
        for (key, value) in update.memos {
            if value.is_empty() {
                self.memos.remove(&key);
            } else {
                self.memos.insert(key, value);
            }
        }
        self.acknowledge(&delivered);
        delivered
    }

    /// The acknowledged and intended positions above the low mark, which are not delivered again.
    pub(crate) fn handled(&self) -> Positions {
        let mut handled = self.acknowledged.clone();
        for intent in self.intents.values() {
            handled.add(&intent.positions);
        }
        handled
    }

    pub(crate) fn acknowledged_count(&self) -> u64 {
        self.low_mark + self.acknowledged.len()
    }

    pub(crate) fn backlog(&self, end_position: Position) -> u64 {
        end_position.saturating_sub(self.acknowledged_count())
    }
}
