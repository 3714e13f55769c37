//! Lets several sinks share a channel's events, so that each event goes to just one of them.
//!
//! Each member keeps a consumer of its own, with its own state and intents.
//! - A member **claims** what it gives to its sink, and the others pass over that.
//! - What one member has acknowledged is delivered, so the others acknowledge it too.
//! - A member that fails **releases** its claims, but never those that an intent of its names.
//!
//! Claims live in memory. After a crash the acknowledgements and the intents say all that matters.

use std::collections::BTreeMap;
use std::sync::Arc;

use logweir_wal::{Batch, Consumer, Position, Positions, Result};
use parking_lot::Mutex;

/// Sinks of one channel that share its events. Those of the highest priority that are not failing
/// take turns, and the rest stand by. Every member must [join](crate::Delivery::in_group) before
/// any of them steps.
#[derive(Debug, Clone, Default)]
pub struct Group(Arc<Mutex<Shared>>);

#[derive(Debug, Default)]
struct Shared {
    members: BTreeMap<String, Standing>,
    /// Given back by a member that failed, after others may have passed over them.
    released: Positions,
    last_to_claim: String,
    /// The furthest that the log has asked any member to finish.
    wanted_below: Position,
}

#[derive(Debug)]
struct Standing {
    priority: i64,
    claims: Positions,
    is_resting: bool,
    has_ended: bool,
    /// Whether it will acknowledge no more of its own.
    has_left: bool,
}

pub(super) struct Membership {
    group: Group,
    name: String,
    others: Vec<String>,
    has_given_way: bool,
}

fn intended(log: &Consumer) -> Positions {
    let mut positions = Positions::new();
    log.intents().iter().for_each(|intent| positions.add(&intent.positions));
    positions
}

impl Membership {
    pub(super) fn join(group: &Group, priority: i64, log: &Consumer) -> Self {
        let (claims, [is_resting, has_ended, has_left]) = (intended(log), [false; 3]);
        let standing = Standing { priority, claims, is_resting, has_ended, has_left };
        group.0.lock().members.insert(log.name().into(), standing);
        Self {
            group: group.clone(),
            name: log.name().into(),
            others: Vec::new(),
            has_given_way: false,
        }
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Standing) -> T) -> Option<T> {
        self.group.0.lock().members.get_mut(&self.name).map(edit)
    }

    pub(super) fn includes(&self, sink: &str) -> bool {
        self.others.iter().any(|other| other == sink)
    }

    /// Whether no member of a higher priority is at work.
    pub(super) fn is_active(&mut self) -> bool {
        let shared = self.group.0.lock();
        if self.others.is_empty() {
            self.others.extend(shared.members.keys().filter(|name| **name != self.name).cloned());
        }
        let priority = shared.members[&self.name].priority;
        shared.members.values().all(|other| other.is_resting || other.priority <= priority)
    }

    /// Whether to let an equal have the next batch. It is said once, in case that one is busy.
    pub(super) fn gives_way(&mut self) -> bool {
        let shared = self.group.0.lock();
        let priority = shared.members[&self.name].priority;
        let is_peer = |other: &&Standing| !other.is_resting && other.priority == priority;
        let has_peer = shared.members.values().filter(is_peer).count() > 1;
        self.has_given_way = has_peer && shared.last_to_claim == self.name && !self.has_given_way;
        self.has_given_way
    }

    /// Events that a failed member has given back.
    pub(super) fn take_released(
        &self,
        log: &mut Consumer,
        events_max: usize,
    ) -> Result<Option<Batch>> {
        let released = {
            let released = &mut self.group.0.lock().released;
            released.subtract(&log.acknowledged_by(&self.name));
            released.remove_below(log.low_mark());
            released.clone()
        };
        log.read(&released, 0, events_max)
    }

    /// Leaves in `positions` those that were free, and are now this member's.
    pub(super) fn claim(&self, positions: &mut Positions, log: &Consumer) {
        let mut shared = self.group.0.lock();
        shared.released.subtract(positions);
        // A claim is dropped only once it is acknowledged, so under the lock one of the two shows.
        for (name, member) in &shared.members {
            positions.subtract(&member.claims);
            positions.subtract(&log.acknowledged_by(name));
        }
        if !positions.is_empty() {
            shared.last_to_claim.clone_from(&self.name);
        }
        if let Some(own) = shared.members.get_mut(&self.name) {
            own.claims.add(positions);
        }
    }

    /// Call this when the sink is to start over. Until [`resume`](Self::resume), the others carry on
    /// without it.
    pub(super) fn release(&self, log: &Consumer) {
        let Shared { members, released, .. } = &mut *self.group.0.lock();
        if let Some(own) = members.get_mut(&self.name) {
            let mut given_back = std::mem::replace(&mut own.claims, intended(log));
            given_back.subtract(&own.claims);
            released.add(&given_back);
            own.is_resting = true;
        }
    }

    pub(super) fn resume(&self) {
        self.edit(|own| own.is_resting = false);
    }

    /// The log asks only those that have taken far enough, which one that stands by never has.
    pub(super) fn finish_wanted_below(&self, log: &Consumer) -> Option<Position> {
        let wanted_below = &mut self.group.0.lock().wanted_below;
        *wanted_below = log.finish_wanted_below().unwrap_or(0).max(*wanted_below);
        (log.low_mark() < *wanted_below).then_some(*wanted_below)
    }

    /// Notes that this member's sink has made its last call, and says whether that holds for all.
    pub(super) fn leave(&self) -> bool {
        self.edit(|own| (own.is_resting, own.has_left) = (true, true));
        self.group.0.lock().members.values().all(|member| member.has_left)
    }

    /// What the others have delivered, and this member has not acknowledged yet.
    pub(super) fn delivered_by_others(&self, log: &Consumer) -> Positions {
        let (own, mut delivered) = (log.acknowledged_by(&self.name), Positions::new());
        self.edit(|standing| {
            standing.claims.subtract(&own);
            standing.claims.remove_below(log.low_mark());
        });
        self.others.iter().for_each(|other| delivered.add(&log.acknowledged_by(other)));
        delivered.subtract(&own);
        delivered.remove_below(log.low_mark());
        delivered
    }

    /// Notes that this member has nothing left to deliver, and says whether that holds for all.
    pub(super) fn end(&self, has_ended: bool) -> bool {
        self.edit(|own| own.has_ended = has_ended);
        self.group.0.lock().members.values().all(|member| member.has_ended || member.is_resting)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}
