//! Works out how a log's record must change for new routes.
//!
//! | A sink that is | Gets, of the events that wait already |
//! |---|---|
//! | Known by its name or `renamed_from`, or put in place of a known one at its destination | What the rules of their time gave it |
//! | New, in a group with a known sink | A share of what waits for that sink |
//! | New, with the name or destination of one that was removed earlier | Those that came after the removal |
//! | New otherwise | All from the oldest that some sink waits for, by its own filter |

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use logweir_wal::{Channel, Position, Rerouting, Status};

use super::rules::{Branch, KnownSink, Rules};
use super::{Route, Routes};
use crate::error::Context;
use crate::{Error, Result, dead_letters};

pub(super) struct Change<'a> {
    routes: &'a Routes,
    log: Status,
    /// The earlier rules, each with its first position.
    history: Vec<(Position, Rules)>,
    /// The sinks that have a consumer.
    present: Vec<KnownSink>,
    /// Removed sinks whose consumers are gone.
    gone: Vec<KnownSink>,
    /// For each sink of the new routes.
    consumers: BTreeMap<String, String>,
}

impl<'a> Change<'a> {
    pub(super) fn new(channel: &Channel, routes: &'a Routes) -> Result<Self> {
        let log = channel.status();
        let mut history = Vec::new();
        for routing in channel.routings().iter() {
            history.push((routing.from, Rules::decode(routing)?));
        }
        let known = history.last().map(|(_, rules)| rules.sinks.clone()).unwrap_or_default();
        let (mut present, mut gone): (Vec<_>, Vec<_>) =
            known.into_iter().partition(|sink| log.consumers.contains_key(&sink.consumer));
        gone.retain(|sink| sink.left_at.is_some());
        // A log without rules knows its sinks only as consumers. A leading dot marks one that is no sink.
        for name in log.consumers.keys().filter(|name| !name.starts_with('.')) {
            if present.iter().all(|sink| sink.consumer != *name) {
                let everything = Branch { filter: None, members: [(name.clone(), 0)].into() };
                history.iter_mut().for_each(|(_, rules)| rules.branches.push(everything.clone()));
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
            let mut retired = self.routes.retired_sinks.iter();
            let is_listed = retired.any(|name| *name == sink.name || *name == sink.consumer);
            KnownSink { is_retired: sink.is_retired || is_listed, ..sink.clone() }
        })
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
            return Err(Error::SinkMissing { dir: channel.dir().into(), sink: sink.name, what });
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
        // One that is gone matters only while a successor could repeat its events.
        removed.extend(self.gone.drain(..).filter(|sink| sink.left_at > Some(oldest_waiting)));

        for (_, rules) in &mut self.history {
            (rules.sinks, rules.sources, rules.channels) = Default::default();
            for branch in &mut rules.branches {
                branch.members.retain(|member, _| self.log.consumers.contains_key(member));
            }
        }
        let (mut rules, mut consumers) = (Rules::default(), BTreeMap::new());
        for names in self.routes.sets_of_sinks() {
            let branch = self.branch_of(&names);
            let starts = names.iter().map(|name| self.end_of_predecessor(name, &removed));
            // A member that starts later than another would pass for having delivered the difference.
            let has_known_member =
                branch.members.keys().any(|it| self.log.consumers.contains_key(it));
            let start = if has_known_member { 0 } else { starts.min().unwrap_or(0) };
            self.extend_history(&branch);
            consumers.extend(
                branch.members.keys().map(|member| (member.clone(), start.max(oldest_waiting))),
            );
            rules.branches.push(branch);
        }

        removed.retain(|sink| !consumers.contains_key(&sink.consumer));
        rules.sinks.extend(self.routes.sinks.iter().map(|(name, route)| KnownSink {
            name: name.clone(),
            consumer: self.consumers[name].clone(),
            renamed_from: route.renamed_from.clone(),
            destination: self.routes.destinations.get(name).cloned().unwrap_or_default(),
            ..KnownSink::default()
        }));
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

    /// Where a removed sink of the same name or destination has stopped.
    fn end_of_predecessor(&self, name: &str, removed: &[KnownSink]) -> Position {
        let destination = self.routes.destination(name);
        let is_same =
            |sink: &&KnownSink| sink.name == name || Some(&sink.destination) == destination;
        removed.iter().filter(is_same).filter_map(|sink| sink.left_at).max().unwrap_or(0)
    }

    /// Gives the branch's new members a place in the earlier rules. Where its members shared events
    /// before, they now do so by its priorities.
    fn extend_history(&mut self, branch: &Branch) {
        let members = branch.members.clone().into_iter();
        let (known, new): (BTreeMap<_, _>, BTreeMap<_, _>) =
            members.partition(|(member, _)| self.log.consumers.contains_key(member));
        let leader = known.iter().min_by_key(|(_, priority)| Reverse(**priority));

        for (_, rules) in &mut self.history {
            let Some((leader, _)) = leader else {
                rules.branches.push(branch.clone());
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

/// Says whether a configured sink, by its name, its route and its destination, is a known one.
type Match = fn(&str, &Route, Option<&String>, &KnownSink) -> bool;

/// In order of precedence.
const MATCHES: [Match; 6] = [
    // A renaming that is done.
    |name, route, _, known| {
        route.renamed_from.is_some()
            && known.renamed_from == route.renamed_from
            && known.name == name
    },
    |_, route, _, known| route.renamed_from.as_ref() == Some(&known.name),
    // A second renaming that still gives the first name.
    |_, route, _, known| route.renamed_from.as_ref() == Some(&known.consumer),
    |name, _, _, known| known.name == name,
    // A renaming that is undone.
    |name, _, _, known| known.renamed_from.as_deref() == Some(name),
    // A new sink in the place of a removed one, which would otherwise repeat its events.
    |_, _, destination, known| destination == Some(&known.destination),
];

/// The consumer of each sink: that of the known sink which it is, or else a new one.
pub(super) fn assign_consumers(routes: &Routes, known: &[KnownSink]) -> BTreeMap<String, String> {
    let (mut consumers, mut free) = (BTreeMap::new(), Vec::from_iter(known));
    for is_match in MATCHES {
        for (name, route) in &routes.sinks {
            let found =
                free.iter().position(|it| is_match(name, route, routes.destination(name), it));
            if let Some(index) = found.filter(|_| !consumers.contains_key(name)) {
                consumers.insert(name.clone(), free.remove(index).consumer.clone());
            }
        }
    }
    let mut taken: BTreeSet<_> = known.iter().map(|sink| sink.consumer.clone()).collect();
    for (name, route) in &routes.sinks {
        if !consumers.contains_key(name) {
            let first_name = route.renamed_from.as_ref().unwrap_or(name);
            let (mut consumer, mut number) = (first_name.clone(), 1);
            while !taken.insert(consumer.clone()) {
                number += 1;
                consumer = format!("{first_name}-{number}");
            }
            consumers.insert(name.clone(), consumer);
        }
    }
    consumers
}
