//! Remembers the rules under which each request was accepted, and judges all sinks by them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use logweir::wal::Positions;

use super::model::{ConfigModel, FilterModel, SinkModel};
use crate::{Findings, Verdict, workload};

/// Sinks of which exactly one gets each event that passes the filter.
#[derive(Debug, Clone)]
struct DeliveryRule {
    filter: Option<FilterModel>,
    sinks: BTreeSet<String>,
    /// Whether the sinks were added later, and so get only the events that still waited by then.
    is_optional: bool,
}

#[derive(Debug, Clone)]
struct Request {
    ids: Range<u64>,
    /// The versions of the rules that may have been in force when it was stored.
    versions: RangeInclusive<usize>,
    is_acknowledged: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct History {
    /// Every version of the rules. The last may not be in force yet.
    versions: Vec<Vec<DeliveryRule>>,
    /// For each version that is known to have come into force, the first id that was sent after that.
    first_ids: Vec<u64>,
    /// By first id.
    requests: BTreeMap<u64, Request>,
    /// Sinks that need not deliver what waited for them.
    retired: BTreeSet<String>,
    /// Retired sinks whose last files could not be finished. Their group may deliver those events
    /// again.
    abandoned: BTreeSet<String>,
}

impl History {
    /// Notes rules that may come into force at any moment from now on.
    pub(crate) fn propose(&mut self, layout: &ConfigModel) {
        let mut sets = BTreeMap::<_, Vec<&SinkModel>>::new();
        for sink in &layout.sinks {
            sets.entry(sink.group.ok_or(&sink.id)).or_default().push(sink);
        }
        let latest = self.versions.last().into_iter().flatten();
        let known: BTreeSet<_> = latest.flat_map(|share| share.sinks.clone()).collect();
        let mut version = Vec::new();
        for sinks in sets.into_values() {
            let ids: BTreeSet<_> = sinks.iter().map(|sink| sink.id.clone()).collect();
            let share =
                DeliveryRule { filter: sinks[0].filter.clone(), sinks: ids, is_optional: false };
            // New members of a group share the backlog of its existing member with the highest
            // priority.
            let old_members = sinks.iter().filter(|sink| known.contains(&sink.id));
            let helped = old_members.min_by_key(|sink| (Reverse(sink.priority), &sink.id));
            let new_members = &share.sinks - &known;
            for earlier in self.versions.iter_mut().filter(|_| !new_members.is_empty()) {
                match helped {
                    None => earlier.push(DeliveryRule { is_optional: true, ..share.clone() }),
                    Some(helped) => {
                        for share in earlier.iter_mut().filter(|it| it.sinks.contains(&helped.id)) {
                            share.sinks.extend(new_members.clone());
                        }
                    }
                }
            }
            version.push(share);
        }
        self.versions.push(version);
        self.retired.extend(layout.retired.clone());
    }

    /// Notes that the proposed rules hold for all requests from `next_id` on.
    pub(crate) fn confirm(&mut self, next_id: u64) {
        self.first_ids.resize(self.versions.len(), next_id);
    }

    /// A copy without the requests, for [`retract`](Self::retract).
    pub(crate) fn clone_rules(&self) -> Self {
        Self { versions: self.versions.clone(), retired: self.retired.clone(), ..Self::default() }
    }

    /// Takes back the proposal that was made since `earlier` was cloned.
    pub(crate) fn retract(&mut self, earlier: Self) {
        self.versions = earlier.versions;
        self.retired = earlier.retired;
        // Requests may refer to the proposal's version number, so keep that number in use.
        self.versions.extend(self.versions.last().cloned());
    }

    pub(crate) fn abandon(&mut self, sink: &str) {
        self.abandoned.insert(sink.into());
    }

    /// Notes how a request ended. One that is repeated may have been stored by any of its tries.
    pub(crate) fn note(&mut self, ids: Range<u64>, is_acknowledged: bool) {
        if let Some(newest) = self.versions.len().checked_sub(1).filter(|_| !ids.is_empty()) {
            let oldest =
                self.first_ids.partition_point(|first| *first <= ids.start).saturating_sub(1);
            self.requests
                .insert(ids.start, Request { ids, versions: oldest..=newest, is_acknowledged });
        }
    }

    /// Finds the events that are in a sink against the rules and, if `is_drained`, those that are
    /// missing from a sink. `findings` has each sink's output, by the sink's id.
    pub(crate) fn judge(&self, findings: &[(String, Findings)], is_drained: bool) -> Verdict {
        let mut copies = Vec::new();
        for (sink, found) in findings {
            copies
                .extend(found.delivered.iter().chain(&found.dead_letters).map(|id| (*id, &**sink)));
        }
        copies.sort_unstable();
        let copies_of = |ids: Range<u64>| {
            let [start, end] =
                [ids.start, ids.end].map(|id| copies.partition_point(|it| it.0 < id));
            &copies[start..end]
        };

        let mut verdict = Verdict::default();
        let mut invented: Positions = copies.iter().map(|(id, _)| *id).collect();
        for Request { ids, versions, is_acknowledged } in self.requests.values() {
            invented.subtract(&ids.clone().into());
            let copies = copies_of(ids.clone());
            let must_be_whole = is_drained && (*is_acknowledged || !copies.is_empty());
            // All sinks must go by the same version for all events of one request.
            let by_version = self.versions[versions.clone()].iter().map(|shares| {
                let (mut lost, mut surplus) = (Positions::new(), Positions::new());
                for id in ids.clone() {
                    let [start, end] =
                        [id, id + 1].map(|id| copies.partition_point(|it| it.0 < id));
                    let (is_lost, is_surplus) = self.judge_event(id, &copies[start..end], shares);
                    lost.extend((is_lost && must_be_whole).then_some(id));
                    surplus.extend(is_surplus.then_some(id));
                }
                (lost, surplus)
            });
            let best = by_version.min_by_key(|(lost, surplus)| lost.len() + surplus.len());
            let (lost, surplus) = best.unwrap_or_default();
            verdict.lost.add(&lost);
            verdict.duplicated.add(&surplus);
        }
        if is_drained && !invented.is_empty() {
            verdict
                .problems
                .push(format!("events are stored that were refused or never sent: {invented:?}"));
        }
        for (sink, found) in findings {
            let bad = found.bad_files.iter().map(|(path, it)| format!("{}: {it}", path.display()));
            let left =
                found.temporaries.iter().filter(|_| is_drained && !self.abandoned.contains(sink));
            verdict
                .problems
                .extend(bad.chain(left.map(|it| format!("{} was left behind", it.display()))));
        }
        verdict
    }

    /// Whether a copy is missing, and whether there is one too many.
    fn judge_event(
        &self,
        id: u64,
        copies: &[(u64, &str)],
        shares: &[DeliveryRule],
    ) -> (bool, bool) {
        let service = (!workload::is_broken(id)).then(|| workload::service(id));
        let (mut is_lost, mut explained) = (false, 0);
        for share in
            shares.iter().filter(|it| it.filter.as_ref().is_none_or(|it| it.passes(service)))
        {
            let here = copies.iter().filter(|(_, sink)| share.sinks.contains(*sink));
            let excused = here.clone().filter(|(_, sink)| self.abandoned.contains(*sink)).count();
            let count = here.count();
            explained += count.min(1 + excused);
            is_lost |= count == 0 && !share.is_optional && !share.sinks.is_subset(&self.retired);
        }
        (is_lost, explained < copies.len())
    }
}

#[cfg(test)]
mod tests {
    use super::super::model::FromSource;
    use super::*;

    #[test]
    fn an_event_is_judged_by_the_rules_of_its_time() {
        let sink = |id: &str, excludes| SinkModel {
            id: id.into(),
            filter: Some(FilterModel {
                source: FromSource::Any,
                services: vec![workload::service(0)],
                excludes,
            }),
            ..SinkModel::default()
        };
        let layout = |a, b| ConfigModel {
            sinks: vec![sink("a", a), sink("b", b)],
            ..ConfigModel::default()
        };
        let faults = |history: &History, [a, b]: [&[u64]; 2]| {
            let found = |ids: &[u64]| Findings { delivered: ids.into(), ..Findings::default() };
            let verdict = history.judge(&[("a".into(), found(a)), ("b".into(), found(b))], true);
            (verdict.lost.len(), verdict.duplicated.len())
        };
        let mut history = History::default();
        history.propose(&layout(false, true));
        history.confirm(0);
        let mut in_flight = history.clone();
        history.note(0..1, true);
        for history in [&mut history, &mut in_flight] {
            history.propose(&layout(true, false));
            history.confirm(1);
        }
        in_flight.note(0..1, true);

        assert_eq!(faults(&history, [&[0], &[]]), (0, 0));
        assert_eq!(faults(&history, [&[], &[0]]), (1, 1));
        assert_eq!(faults(&history, [&[0, 0], &[]]), (0, 1));
        assert_eq!(faults(&in_flight, [&[], &[0]]), (0, 0));
        assert_eq!(faults(&in_flight, [&[], &[]]), (1, 0));
        assert_eq!(faults(&in_flight, [&[0], &[0]]), (0, 1));
    }
}
