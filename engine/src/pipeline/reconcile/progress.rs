//! Lets a source's progress follow it to another name or another channel.
//!
//! A progress key belongs to a source if it is spelled `KIND/NAME` or `KIND/NAME/...`.

use std::collections::{BTreeMap, BTreeSet};

use logweir_sinks::KnownSource;

use super::Routers;
use crate::config::roster::{Roster, SourceEntry};
use crate::{Error, Result};

/// New values of progress keys, by channel. An empty value forgets its key.
type Edits = BTreeMap<String, BTreeMap<String, Vec<u8>>>;

/// The progress that one log holds under one source's name.
struct SourceProgress {
    channel: String,
    source: String,
    /// Each key's text before and after the source's name, and its value.
    entries: Vec<(String, String, Vec<u8>)>,
}

impl SourceProgress {
    fn entries_for(&self, source: &str) -> impl Iterator<Item = (String, &Vec<u8>)> {
        self.entries
            .iter()
            .map(move |(kind, rest, value)| (format!("{kind}/{source}{rest}"), value))
    }

    fn forget(&self, edits: &mut Edits) {
        let keys = self.entries_for(&self.source).map(|(key, _)| (key, Vec::new()));
        edits.entry(self.channel.clone()).or_default().extend(keys);
    }
}

/// How the logs' progress must change for a roster.
#[derive(Default)]
pub(super) struct ProgressPlan {
    pub edits: Edits,
    /// Forgets the progress that has moved to another channel. It is applied after `edits`.
    pub moved_away: Edits,
    /// The channel and the name of a source that is gone, and a new source that may be its new name.
    suspected_rename: Option<(String, String, String)>,
}

/// The sources that each channel last had, by name.
type Recorded = BTreeMap<String, BTreeMap<String, KnownSource>>;

impl ProgressPlan {
    pub(super) fn new(roster: &Roster, routers: &Routers) -> Result<Self> {
        let mut recorded = Recorded::new();
        for (channel, router) in routers {
            recorded.insert(channel.clone(), router.sources()?);
        }
        let mut unclaimed = stored_progress(roster, routers, &recorded);
        let claims = claim(roster, &recorded, &mut unclaimed);

        let mut plan = Self::default();
        let is_known = |source: &SourceEntry| {
            recorded.get(&source.channel).is_some_and(|known| known.contains_key(&source.name))
        };
        for stored in unclaimed {
            let is_configured = roster.sources.iter().any(|source| source.name == stored.source);
            if is_configured || roster.retired.sources.contains(&stored.source) {
                stored.forget(&mut plan.edits);
            } else if roster.channels.contains_key(&stored.channel) {
                let is_same_type = |source: &SourceEntry| match source.kind {
                    Some(kind) => stored.entries.iter().any(|(of_key, ..)| of_key == kind),
                    None => recorded[&stored.channel].contains_key(&stored.source),
                };
                let newcomer = roster.sources.iter().enumerate().find(|(index, source)| {
                    !claims.contains_key(index) && !is_known(source) && is_same_type(source)
                });
                if let Some((_, new)) = newcomer {
                    plan.suspected_rename = Some((stored.channel, stored.source, new.name.clone()));
                }
            }
        }
        let moves = claims.iter().map(|(index, stored)| (stored, &roster.sources[*index]));
        let moves: Vec<_> = moves
            .filter(|(from, to)| (&from.channel, &from.source) != (&to.channel, &to.name))
            .collect();
        for (from, to) in &moves {
            let stays = from.channel == to.channel;
            from.forget(if stays { &mut plan.edits } else { &mut plan.moved_away });
        }
        // New keys are set after the old ones are forgotten, since two sources may have swapped names.
        for (from, to) in moves {
            for (key, value) in from.entries_for(&to.name) {
                if let Some(forgotten) = plan.moved_away.get_mut(&to.channel) {
                    forgotten.remove(&key);
                }
                plan.edits.entry(to.channel.clone()).or_default().insert(key, value.clone());
            }
        }
        Ok(plan)
    }

    pub(super) fn check(self, routers: &Routers) -> Result<()> {
        let Some((channel, old, new)) = self.suspected_rename else { return Ok(()) };
        Err(Error::Stranded(format!(
            "the log in {} records how far a source named `{old}` has read, and there is no such source now, while `{new}` would read everything from its start; if it is the same source, give it `renamed_from = \"{old}\"`, or else forget the old one with `retired_sources = [\"{old}\"]`",
            routers[&channel].channel().dir().display()
        )))
    }
}

/// Takes each source's progress out of `unclaimed`, and returns it by the source's index. Renamed
/// sources choose first, and a source prefers the progress in its own channel.
fn claim(
    roster: &Roster,
    recorded: &Recorded,
    unclaimed: &mut Vec<SourceProgress>,
) -> BTreeMap<usize, SourceProgress> {
    let mut claims = BTreeMap::new();
    for (is_renamed, is_local) in [(true, true), (true, false), (false, true), (false, false)] {
        for (index, source) in roster.sources.iter().enumerate() {
            let name = if is_renamed {
                earlier_name(source, roster, recorded)
            } else {
                Some(&*source.name)
            };
            let found = unclaimed.iter().position(|stored| {
                Some(&*stored.source) == name && (stored.channel == source.channel) == is_local
            });
            if let Some(found) = found.filter(|_| !claims.contains_key(&index)) {
                claims.insert(index, unclaimed.remove(found));
            }
        }
    }
    claims
}

/// The name that the logs still know a source by, if it is being renamed or a renaming is undone.
fn earlier_name<'a>(
    source: &'a SourceEntry,
    roster: &Roster,
    recorded: &'a Recorded,
) -> Option<&'a str> {
    let known = || recorded.values().flatten();
    let namesake = known().find(|(name, _)| **name == source.name).map(|(_, known)| known);
    if let Some(earlier) = &source.renamed_from {
        let is_done = namesake.is_some_and(|known| known.renamed_from == source.renamed_from);
        return (!is_done).then_some(earlier);
    }
    let (name, renamed) = known().find(|(_, it)| it.renamed_from.as_ref() == Some(&source.name))?;
    let is_undone = match namesake {
        // Another source has taken the name since, so only their origins tell the two apart.
        Some(namesake) => namesake.origin != source.origin && renamed.origin == source.origin,
        None => roster.sources.iter().all(|other| other.name != *name),
    };
    is_undone.then_some(name)
}

fn stored_progress(roster: &Roster, routers: &Routers, recorded: &Recorded) -> Vec<SourceProgress> {
    let mut names: BTreeSet<&String> = recorded.values().flat_map(BTreeMap::keys).collect();
    for source in &roster.sources {
        names.extend([&source.name].into_iter().chain(&source.renamed_from));
    }
    names.extend(&roster.retired.sources);

    let mut stored = BTreeMap::<_, Vec<_>>::new();
    for (channel, router) in routers {
        for (key, value) in router.channel().progress_under("") {
            let Some((kind, rest)) = key.split_once('/') else { continue };
            let starts_rest = |name: &&str| {
                rest.strip_prefix(name)
                    .is_some_and(|after| after.is_empty() || after.starts_with('/'))
            };
            // A name may hold a slash, so the longest one wins.
            let known = names.iter().rev().map(|name| name.as_str()).find(starts_rest);
            let is_built_in = || roster.sources.iter().any(|source| source.kind == Some(kind));
            if let Some(source) = known.or(rest.split('/').next().filter(|_| is_built_in())) {
                let entry = (kind.to_owned(), rest[source.len()..].to_owned(), value);
                stored.entry((channel.clone(), source.to_owned())).or_default().push(entry);
            }
        }
    }
    let stored = stored.into_iter();
    stored.map(|((channel, source), entries)| SourceProgress { channel, source, entries }).collect()
}
