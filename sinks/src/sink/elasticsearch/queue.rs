//! Gathers one lane's actions into requests, none of which holds an id twice.
//!
//! The server answers each action by itself, so of two on one id it could reject the first and
//! apply the second.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::Flush;
use super::bulk::{Bulk, Item, Request};

#[derive(Default)]
pub(super) struct Queue {
    /// Each with the time of its first action.
    open: VecDeque<(Bulk, Duration)>,
    /// How many requests have left, which is also the number of the first open one.
    sent: u64,
    /// The number of the last request that holds each id.
    holder_by_key: HashMap<u64, u64>,
    open_items: usize,
}

impl Queue {
    #[inline]
    pub(super) fn push(&mut self, item: Item, lines: &[u8], flush: &Flush, now: Duration) {
        let holder = item.key.and_then(|key| self.holder_by_key.get(&key));
        let mut index = holder.map_or(0, |holder| (holder + 1).saturating_sub(self.sent) as usize);
        while self.open.get(index).is_some_and(|(bulk, _)| bulk.is_full(flush)) {
            index += 1;
        }
        if index == self.open.len() {
            self.open.push_back((Bulk::default(), now));
        }
        self.open[index].0.push(item, lines);
        self.open_items += 1;
        if let Some(key) = item.key {
            self.holder_by_key.insert(key, self.sent + index as u64);
        }
    }

    /// The next request, if it is full or was begun no later than `begun_by`.
    #[inline]
    pub(super) fn pop(&mut self, flush: &Flush, begun_by: Option<Duration>) -> Option<Request> {
        let (bulk, _) = self
            .open
            .pop_front_if(|(bulk, begun)| bulk.is_full(flush) || Some(*begun) <= begun_by)?;
        self.sent += 1;
        self.open_items -= bulk.items.len();
        if self.holder_by_key.len() > 2 * self.open_items + 4096 {
            self.holder_by_key.retain(|_, holder| *holder >= self.sent);
        }
        Some(bulk.seal())
    }

    pub(super) fn oldest_begun(&self) -> Option<Duration> {
        self.open.front().map(|(_, begun)| *begun)
    }
}
