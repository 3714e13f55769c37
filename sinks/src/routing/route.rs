//! The routes that a user asks for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Filter;

/// Narrows what a sink gets. The default is every event of its channel.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Route {
    /// The sink gets only the events that pass this filter. Default: all events.
    pub filter: Option<Filter>,
    /// Sinks of one group share the events, each of which goes to just one of them. They must
    /// have the same channel and the same filter. Default: no group.
    pub group: Option<String>,
    /// In a group, the working sinks of the highest priority take turns, and the rest stand by.
    /// Default: 0.
    pub priority: i64,
    /// The sink's earlier name, whose waiting events and dead letters it takes over. Default: none.
    pub renamed_from: Option<String>,
}

/// What a channel records of a source, so that the source is recognized after a renaming.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KnownSource {
    /// The source's earlier name.
    pub renamed_from: Option<String>,
    /// What the source reads or listens on. Empty if that is unknown.
    pub origin: String,
}

/// All that a channel records of its sources and sinks, for [`Router::apply`](super::Router::apply).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Routes {
    /// Each sink's route, by its name.
    pub sinks: BTreeMap<String, Route>,
    /// Where sinks deliver to, by their names. A new sink goes on where an earlier one with the same
    /// destination has stopped.
    pub destinations: BTreeMap<String, String>,
    /// Names of removed sinks whose waiting events may be discarded.
    pub retired_sinks: BTreeSet<String>,
    /// The sources, by their names.
    pub sources: BTreeMap<String, KnownSource>,
    /// The names of all channels of the pipeline, so that a later start notices a removed one.
    pub channels: BTreeSet<String>,
    /// Progress to change in the same write, for renamed sources. An empty value forgets its key.
    pub progress: BTreeMap<String, Vec<u8>>,
}

impl Routes {
    pub(super) fn destination(&self, sink: &str) -> Option<&String> {
        self.destinations.get(sink).filter(|text| !text.is_empty())
    }

    /// The names of the sinks that share their events: each group, and each other sink alone.
    pub(super) fn sets_of_sinks(&self) -> Vec<Vec<&str>> {
        let mut sets = BTreeMap::<_, Vec<&str>>::new();
        for (name, route) in &self.sinks {
            sets.entry(route.group.as_ref().ok_or(name)).or_default().push(name);
        }
        let mut sets = Vec::from_iter(sets.into_values());
        sets.sort();
        sets
    }
}
