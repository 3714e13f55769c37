//! Matches the configured sinks with the sinks that the log knows.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::KnownSink;
use super::{Route, Routes};

/// Says whether a configured sink, by its name, its route and its destination, is a known one.
type Match = fn(&str, &Route, Option<&String>, &KnownSink) -> bool;

/// In order of precedence.
const MATCHES: [Match; 8] = [
    // A renaming that is done.
    |name, route, _, known| {
        route.renamed_from.is_some()
            && known.renamed_from == route.renamed_from
            && known.name == name
    },
    // An unchanged sink, even if a leftover `renamed_from` of another sink still names it.
    |name, route, destination, known| {
        route.renamed_from.is_none()
            && known.name == name
            && destination == Some(&known.destination)
    },
    |_, route, _, known| route.renamed_from.as_ref() == Some(&known.name),
    // A second renaming that still gives the first name.
    |_, route, _, known| route.renamed_from.as_ref() == Some(&known.consumer),
    // A renaming that is undone. Where two sinks had swapped names, only the destination tells.
    |name, _, destination, known| {
        known.renamed_from.as_deref() == Some(name) && destination == Some(&known.destination)
    },
    |name, _, _, known| known.name == name,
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
