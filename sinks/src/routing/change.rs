//! Works out how a log's record must change for new routes.
//!
//! | A sink that is | Gets these of the waiting events |
//! |---|---|
//! | Known by its name or `renamed_from`, or put in place of a known one at its destination | Those that were routed to it when they were accepted |
//! | New, in a group with a known sink | A share of what waits for that sink |
//! | New, with the name or destination that another sink has given up | Those accepted after the other sink stopped |
//! | New otherwise | All that pass its filter, from the oldest that any sink waits for. Not so if its filter is split off from a sink that still gets them |

use std::cmp::Reverse;
use std::collections::BTreeMap;

use logweir_wal::{Channel, Position, Rerouting, Status};

use super::matching::assign_consumers;
use super::rules::{Branch, KnownSink, RoutingRules};
use super::{Routes, unrecorded};
use crate::common::error::Context;
use crate::{Error, Result, dead_letters};

pub(super) struct RoutingChange<'a> {
    routes: &'a Routes,
    log: Status,
    /// The earlier rules, each with its first position.
    history: Vec<(Position, RoutingRules)>,
    /// The sinks that have a consumer.
    present: Vec<KnownSink>,
    /// Removed sinks whose consumers are gone.
    gone: Vec<KnownSink>,
    /// The consumer of each sink of the new routes.
    consumers: BTreeMap<String, String>,
}

impl<'a> RoutingChange<'a> {
    pub(super) fn new(channel: &Channel, routes: &'a Routes) -> Result<Self> {
        let log = channel.status();
        let mut history = Vec::new();
        for routing in channel.routings().iter() {
            history.push((routing.from, RoutingRules::decode(routing)?));
        }
        let known = history.last().map(|(_, rules)| rules.sinks.clone()).unwrap_or_default();
        let (mut present, mut gone): (Vec<_>, Vec<_>) =
            known.into_iter().partition(|sink| log.consumers.contains_key(&sink.consumer));
        gone.retain(|sink| sink.left_at.is_some());
        // A log without rules knows its sinks only as consumers. A name with a leading dot is no sink.
        for name in log.consumers.keys().filter(|name| !name.starts_with('.')) {
            if present.iter().all(|sink| sink.consumer != *name) {
                let everything = Branch { filter: None, members: [(name.clone(), 0)].into() };
                for (_, rules) in &mut history {
                    rules.branches.push(everything.clone());
                }
                let (name, consumer) = (name.clone(), name.clone());
                present.push(KnownSink { name, consumer, ..KnownSink::default() });
            }
        }
        let consumers = assign_consumers(routes, &present);
        Ok(Self { routes, log, history, present, gone, consumers })
    }

    pub(super) fn consumers(&self) -> BTreeMap<String, String> {
        self.consumers.clone()
    }

    /// The sinks that have a consumer, and that the new routes lack.
    fn leaving(&self) -> impl Iterator<Item = KnownSink> {
        let is_kept = |sink: &KnownSink| self.consumers.values().any(|it| *it == sink.consumer);
        self.present.iter().filter(move |sink| !is_kept(sink)).map(|sink| {
            let is_listed = self.is_listed(&sink.name, &sink.consumer);
            let has_stale_listing = is_listed && sink.has_stale_listing;
            let is_retired = sink.is_retired || (is_listed && !has_stale_listing);
            KnownSink { is_retired, has_stale_listing, ..sink.clone() }
        })
    }

    fn is_listed(&self, name: &str, consumer: &str) -> bool {
        self.routes.retired_sinks.iter().any(|listed| listed == name || listed == consumer)
    }

    /// What the log is to record of a sink of the new routes.
    fn staying(&self, name: &str) -> KnownSink {
        let consumer = self.consumers[name].clone();
        let was_in_use = |known: &KnownSink| {
            (known.name == name && known.consumer == consumer)
                && (known.left_at.is_none() && !known.has_stale_listing)
        };
        let may_be_listed_anew = !self.history.is_empty() && self.present.iter().any(was_in_use);
        KnownSink {
            name: name.into(),
            has_stale_listing: self.is_listed(name, &consumer) && !may_be_listed_anew,
            consumer,
            renamed_from: self.routes.sinks[name].renamed_from.clone(),
            destination: self.routes.destination(name).cloned().unwrap_or_default(),
            ..KnownSink::default()
        }
    }

    pub(super) fn check(&self, channel: &Channel) -> Result<()> {
        for sink in self.leaving().filter(|sink| !sink.is_retired) {
            let status = &self.log.consumers[&sink.consumer];
            let folder = dead_letters::folder(channel.dir(), &sink.consumer);
            let letters = dead_letters::files(&**channel.disk(), &folder)
                .or_store("list", &folder.to_string_lossy())?;
            let has_events = status.low_mark < sink.left_at.unwrap_or(self.log.kept.end);
            let what = match status.backlog {
                1 if has_events => "1 event".into(),
                count if has_events => format!("{count} events"),
                _ if !letters.is_empty() => "dead letters".into(),
                _ => continue,
            };
            let dir = channel.dir().into();
            if sink.has_stale_listing {
                return Err(Error::StaleRetirement { dir, sink: sink.name, what });
            }
            return Err(Error::SinkMissing { dir, sink: sink.name, what });
        }
        if self.history.is_empty() {
            unrecorded::check_filters(channel, self.routes, &self.consumers)?;
        }
        Ok(())
    }

    pub(super) fn into_rerouting(mut self, end_position: Position) -> Rerouting {
        let marks = self.present.iter().map(|sink| self.log.consumers[&sink.consumer].low_mark);
        let oldest_waiting = marks.min().unwrap_or(self.log.kept.start);
        let mut removed: Vec<_> = self.leaving().collect();
        for sink in &mut removed {
            sink.left_at.get_or_insert(end_position);
        }
        // A sink that is gone stays on record only while a successor could deliver its events again.
        removed.extend(self.gone.drain(..).filter(|sink| sink.left_at > Some(oldest_waiting)));
        let mut rules = RoutingRules::default();
        rules.sinks.extend(self.routes.sinks.keys().map(|name| self.staying(name)));
        rules.vacated = self.vacated(&rules.sinks, end_position);
        rules.vacated.retain(|_, position| *position > oldest_waiting);

        for (_, rules) in &mut self.history {
            *rules = RoutingRules {
                branches: std::mem::take(&mut rules.branches),
                ..RoutingRules::default()
            };
            for branch in &mut rules.branches {
                branch.members.retain(|member, _| self.log.consumers.contains_key(member));
            }
        }
        let sets = self.routes.sets_of_sinks();
        rules.branches = sets.iter().map(|names| self.branch_of(names)).collect();
        let mut consumers = BTreeMap::new();
        for (names, branch) in sets.iter().zip(&rules.branches) {
            let starts =
                names.iter().map(|name| self.end_of_predecessor(name, &removed, &rules.vacated));
            // All members must start at one position. The events before a later start would count as
            // acknowledged, and so as delivered for the whole group.
            let has_known_member =
                branch.members.keys().any(|it| self.log.consumers.contains_key(it));
            let start = if has_known_member { 0 } else { starts.max().unwrap_or(0) };
            self.extend_history(branch, &rules.branches);
            consumers.extend(
                branch.members.keys().map(|member| (member.clone(), start.max(oldest_waiting))),
            );
        }

        removed.retain(|sink| !consumers.contains_key(&sink.consumer));
        rules.sinks.extend(removed);
        rules.sources.clone_from(&self.routes.sources);
        rules.channels.clone_from(&self.routes.channels);

        // A log's first rules also apply to the events that it has already.
        let mut from = if self.history.is_empty() { 0 } else { end_position };
        let mut history = self.history;
        history.pop_if(|(earlier_from, _)| *earlier_from == end_position);
        if let Some((earlier_from, _)) = history.pop_if(|(_, it)| it.branches == rules.branches) {
            from = earlier_from;
        }
        history.push((from, rules));
        let routings = history.into_iter().map(|(from, rules)| rules.into_routing(from)).collect();
        Rerouting { routings, consumers, progress: self.routes.progress.clone() }
    }

    fn branch_of(&self, names: &[&str]) -> Branch {
        let member =
            |name: &&str| (self.consumers[*name].clone(), self.routes.sinks[*name].priority);
        let filter = self.routes.sinks[names[0]].filter.clone();
        Branch { filter, members: names.iter().map(member).collect() }
    }

    /// The destinations that sinks have stopped using, now or earlier.
    fn vacated(&self, staying: &[KnownSink], end_position: Position) -> BTreeMap<String, Position> {
        let mut vacated = self.history.last().map(|it| it.1.vacated.clone()).unwrap_or_default();
        for known in self.present.iter().filter(|known| !known.destination.is_empty()) {
            let now = staying.iter().find(|sink| sink.consumer == known.consumer);
            if now.is_some_and(|now| now.destination != known.destination) {
                vacated.insert(known.destination.clone(), end_position);
            }
        }
        vacated
    }

    /// Where an earlier sink of the same name or destination has stopped.
    fn end_of_predecessor(
        &self,
        name: &str,
        removed: &[KnownSink],
        vacated: &BTreeMap<String, Position>,
    ) -> Position {
        let destination = self.routes.destination(name);
        let is_same =
            |sink: &&KnownSink| sink.name == name || Some(&sink.destination) == destination;
        let ends = removed.iter().filter(is_same).filter_map(|sink| sink.left_at);
        ends.chain(destination.and_then(|it| vacated.get(it).copied())).max().unwrap_or(0)
    }

    /// Adds the branch's new members to the earlier rules. Its priorities also replace those of an
    /// earlier branch whose members all belong to it.
    fn extend_history(&mut self, branch: &Branch, latest: &[Branch]) {
        let members = branch.members.clone().into_iter();
        let (known, new): (BTreeMap<_, _>, BTreeMap<_, _>) =
            members.partition(|(member, _)| self.log.consumers.contains_key(member));
        let leader = known.iter().min_by_key(|(_, priority)| Reverse(**priority));

        for (_, rules) in &mut self.history {
            let Some((leader, _)) = leader else {
                if !rules.branches.iter().any(|earlier| branch.is_split_from(earlier, latest)) {
                    rules.branches.push(branch.clone());
                }
                continue;
            };
            for earlier in &mut rules.branches {
                if earlier.members.contains_key(leader) {
                    earlier.members.extend(new.clone());
                }
                if earlier.members.keys().all(|member| branch.members.contains_key(member)) {
                    for (member, priority) in &mut earlier.members {
                        *priority = branch.members[member];
                    }
                }
            }
        }
    }
}
