//! Gathers one lane's actions into requests, none of which holds an id twice.
//!
//! The server answers each action by itself, so of two actions on one id it could reject the first
//! and apply the second.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::Flush;
use super::bulk::{ActionInfo, Bulk, BulkRequest};

#[derive(Default)]
pub(super) struct LaneQueue {
    /// The requests that are being filled, each with the time of its first action.
    open: VecDeque<(Bulk, Duration)>,
    /// How many requests have been sent, which is also the number of the first open one.
    sent: u64,
    /// For the hash of each id, the number of the last request that holds it.
    request_by_id: HashMap<u64, u64>,
    open_actions: usize,
}

impl LaneQueue {
    #[inline]
    pub(super) fn push(&mut self, action: ActionInfo, lines: &[u8], flush: &Flush, now: Duration) {
        let holder = action.id_hash.and_then(|id| self.request_by_id.get(&id));
        let mut index = holder.map_or(0, |holder| (holder + 1).saturating_sub(self.sent) as usize);
        while self.open.get(index).is_some_and(|(bulk, _)| bulk.is_full(flush)) {
            index += 1;
        }
        if index == self.open.len() {
            self.open.push_back((Bulk::default(), now));
        }
        self.open[index].0.push(action, lines);
        self.open_actions += 1;
        if let Some(id) = action.id_hash {
            self.request_by_id.insert(id, self.sent + index as u64);
        }
    }

    /// The next request, if it is full or was begun no later than `begun_by`.
    #[inline]
    pub(super) fn pop(&mut self, flush: &Flush, begun_by: Option<Duration>) -> Option<BulkRequest> {
        let (bulk, _) = self
            .open
            .pop_front_if(|(bulk, begun)| bulk.is_full(flush) || Some(*begun) <= begun_by)?;
        self.sent += 1;
        self.open_actions -= bulk.actions.len();
        if self.request_by_id.len() > 2 * self.open_actions + 4096 {
            self.request_by_id.retain(|_, holder| *holder >= self.sent);
        }
        Some(bulk.seal())
    }

    pub(super) fn oldest_begun(&self) -> Option<Duration> {
        self.open.front().map(|(_, begun)| *begun)
    }
}
