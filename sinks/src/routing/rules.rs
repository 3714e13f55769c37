//! One set of rules, as the log stores it. `docs/internals/on-disk-formats.md` has the fields.

use std::collections::{BTreeMap, BTreeSet};

use logweir_wal::{Position, Routing};
use serde::{Deserialize, Serialize};

use super::{Filter, KnownSource};
use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RoutingRules {
    pub branches: Vec<Branch>,
    /// Only the latest rules have the following fields.
    pub sinks: Vec<KnownSink>,
    /// Destinations that a sink has stopped using, each with the position at which it stopped.
    pub vacated: BTreeMap<String, Position>,
    pub sources: BTreeMap<String, KnownSource>,
    pub channels: BTreeSet<String>,
}

/// A sink, or a group of sinks. Each event that passes the filter goes to exactly one member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Branch {
    pub filter: Option<Filter>,
    /// Each consumer's priority.
    pub members: BTreeMap<String, i64>,
}

impl Branch {
    /// Whether this branch takes over a part of the events of `earlier`: their filters overlap, and the
    /// new filter of a member of `earlier` no longer overlaps this one.
    pub(super) fn is_split_from(&self, earlier: &Branch, latest: &[Branch]) -> bool {
        let overlaps = |other: &Branch| {
            self.filter.as_ref().zip(other.filter.as_ref()).is_none_or(|(a, b)| a.overlaps(b))
        };
        let is_its_heir =
            |now: &&Branch| earlier.members.keys().any(|member| now.members.contains_key(member));
        overlaps(earlier) && latest.iter().filter(is_its_heir).any(|now| !overlaps(now))
    }
}

/// A sink that is configured, or has been.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KnownSink {
    pub name: String,
    pub consumer: String,
    /// Records a finished renaming, so that it is not repeated while the key stays configured.
    pub renamed_from: Option<String>,
    pub destination: String,
    /// For a sink that was removed: the first position that is not routed to it.
    pub left_at: Option<Position>,
    pub is_retired: bool,
    /// `retired_sinks` listed the name before this sink took it, so the listing means another sink.
    pub has_stale_listing: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    rules: T,
}

impl RoutingRules {
    pub(super) fn decode(routing: &Routing) -> Result<Self> {
        #[derive(Deserialize)]
        struct Anything {}
        let unreadable = |error: serde_json::Error| Error::UnknownRouting(error.to_string());
        let Versioned { version, rules: Anything {} } =
            serde_json::from_slice(&routing.rules).map_err(unreadable)?;
        if version != VERSION {
            return Err(Error::UnknownRouting(format!("version {version}")));
        }
        let mut rules: Self = serde_json::from_slice(&routing.rules).map_err(unreadable)?;
        // The log takes a consumer out of its groups when it is removed.
        let is_grouped = |member: &String| routing.groups.iter().flatten().any(|it| it == member);
        for branch in rules.branches.iter_mut().filter(|branch| branch.members.len() > 1) {
            branch.members.retain(|member, _| is_grouped(member));
        }
        Ok(rules)
    }

    pub(super) fn into_routing(self, from: Position) -> Routing {
        let shared = self.branches.iter().filter(|branch| branch.members.len() > 1);
        let groups = shared.map(|branch| branch.members.keys().cloned().collect()).collect();
        let json = serde_json::to_vec(&Versioned { version: VERSION, rules: self });
        Routing { from, groups, rules: json.expect("rules are plain data").into() }
    }
}
