//! The record of which consumers get which events, and of the position from which that applies.
//!
//! The log acts only on groups. It stores all other rules as opaque bytes, for its caller.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::Position;

/// The rules for the events from one position up to the next routing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Routing {
    /// The first position that the routing applies to. The oldest also covers all earlier
    /// positions.
    pub from: Position,
    /// Names of consumers that share these events. What one member of a group acknowledges is
    /// acknowledged for all of them, in the same write.
    pub groups: Vec<Vec<String>>,
    /// All other rules, in a format that the caller chooses.
    pub rules: Arc<[u8]>,
}

impl Routing {
    /// The positions that each of a channel's routings applies to.
    pub fn ranges(routings: &[Self]) -> impl Iterator<Item = Range<Position>> {
        (0..routings.len()).map(|index| {
            let start = if index == 0 { 0 } else { routings[index].from };
            start..routings.get(index + 1).map_or(Position::MAX, |next| next.from)
        })
    }
}

/// Changes that [`Channel::reroute`](crate::Channel::reroute) makes durable together.
#[derive(Debug, Clone, Default)]
pub struct Rerouting {
    /// The routings that replace all others, oldest first. Within each one's range, what any member
    /// of a group has acknowledged becomes acknowledged for the whole group.
    pub routings: Vec<Routing>,
    /// New consumers, each with the first position that it gets.
    pub consumers: BTreeMap<String, Position>,
    /// New values of progress keys. An empty value forgets its key.
    pub progress: BTreeMap<String, Vec<u8>>,
}
