//! What a channel's running sinks share: the decoded rules, and who is working on which events.
//!
//! - A sink **claims** the events that it is given, and the other members of its group pass them over.
//! - The log acknowledges for the whole group what one member has delivered.
//! - A member that fails gives up its claims. Events that its intents name stay with it.
//!
//! Claims live in memory. After a crash, the acknowledgements and the intents say all that matters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use logweir_wal::{Consumer, Position, Positions, Routing};

use super::Filter;
use super::rules::{Branch, Rules};
use crate::Result;

/// The events that were accepted under one set of rules.
#[derive(Debug)]
pub(crate) struct Period {
    pub positions: Range<Position>,
    /// Tells it from other periods, even once its `positions` have grown.
    pub from: Position,
    branches: Vec<Branch>,
    /// The branch that counts the events which pass no filter, if there can be any.
    counter: Option<usize>,
}

impl Period {
    pub(crate) fn branch_of(&self, consumer: &str) -> Option<&Branch> {
        self.branches.iter().find(|branch| branch.members.contains_key(consumer))
    }

    /// The other members of a consumer's group.
    pub(crate) fn peers<'a>(&'a self, consumer: &'a str) -> impl Iterator<Item = &'a str> {
        let members = self.branch_of(consumer).into_iter().flat_map(|it| it.members.keys());
        members.map(String::as_str).filter(move |member| *member != consumer)
    }

    /// The filters of the other branches, if it falls to this consumer to count what passes none.
    pub(crate) fn filters_to_count_by(&self, consumer: &str) -> Option<Vec<&Filter>> {
        let counter =
            self.counter.filter(|it| self.branches[*it].members.contains_key(consumer))?;
        let others = self.branches.iter().enumerate().filter(|(index, _)| *index != counter);
        others.map(|(_, branch)| branch.filter.as_ref()).collect()
    }
}

/// Whether a sink should take the next events from the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    /// They are its alone.
    Alone,
    /// It shares them, and no equal has waited longer.
    First,
    /// An equal has waited longer.
    Later,
    /// A member of a higher priority gets all that is left.
    StandBy,
}

#[derive(Debug, Default)]
struct Standing {
    claims: Positions,
    /// Whether the others must do without it.
    is_resting: bool,
    /// The number of its latest claim, among all sinks' claims.
    latest_claim: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Board {
    routings: Arc<[Routing]>,
    pub periods: Vec<Arc<Period>>,
    /// The consumers of leaving sinks that are retired.
    pub retired: BTreeSet<String>,
    /// A sink that has not started yet has none, and counts as working.
    standings: BTreeMap<String, Standing>,
    claim_count: u64,
    /// The furthest that the log has asked any sink to finish.
    pub wanted_below: Position,
}

impl Board {
    pub(super) fn follow(&mut self, routings: Arc<[Routing]>) -> Result<()> {
        if Arc::ptr_eq(&self.routings, &routings) {
            return Ok(());
        }
        let all_rules = routings.iter().map(Rules::decode).collect::<Result<Vec<_>>>()?;
        let sinks = all_rules.last().map(|rules| rules.sinks.clone()).unwrap_or_default();
        let stays = |member: &String| {
            sinks.iter().any(|sink| sink.consumer == *member && sink.left_at.is_none())
        };
        self.periods.clear();
        for ((rules, routing), positions) in
            all_rules.into_iter().zip(routings.iter()).zip(Routing::ranges(&routings))
        {
            let (branches, from) = (rules.branches, routing.from);
            let counter = branches.iter().position(|branch| branch.members.keys().any(stays));
            self.periods.push(Period { positions, from, branches, counter }.into());
        }
        self.retired = sinks.into_iter().filter(|it| it.is_retired).map(|it| it.consumer).collect();
        self.routings = routings;
        Ok(())
    }

    pub(super) fn forget(&mut self, consumer: &str) {
        self.standings.remove(consumer);
    }

    fn standing(&mut self, consumer: &str) -> &mut Standing {
        self.standings.entry(consumer.into()).or_default()
    }

    /// The working members of a consumer's group, each with its priority and its latest claim.
    fn working_peers(&self, period: &Period, consumer: &str) -> impl Iterator<Item = (i64, u64)> {
        let members = period.branch_of(consumer).into_iter().flat_map(|branch| &branch.members);
        let peers = members.filter(move |(it, _)| *it != consumer && !self.retired.contains(*it));
        peers.filter_map(|(peer, priority)| match self.standings.get(peer) {
            Some(Standing { is_resting: true, .. }) => None,
            standing => Some((*priority, standing.map_or(0, |it| it.latest_claim))),
        })
    }

    pub(crate) fn is_standing_by(&self, period: &Period, consumer: &str) -> bool {
        let Some(branch) = period.branch_of(consumer) else { return false };
        self.working_peers(period, consumer)
            .any(|(priority, _)| priority > branch.members[consumer])
    }

    /// Whether the consumer shares any of the events that may still wait, or that are to come.
    pub(crate) fn is_in_group(&self, consumer: &str) -> bool {
        self.periods.iter().any(|period| period.peers(consumer).next().is_some())
    }

    pub(crate) fn turn(&self, consumer: &str, next: Position) -> Turn {
        let ahead = &self.periods[self.periods.partition_point(|it| it.positions.end <= next)..];
        let Some(period) = ahead.first().filter(|it| it.peers(consumer).next().is_some()) else {
            return Turn::Alone;
        };
        if ahead.iter().all(|period| self.is_standing_by(period, consumer)) {
            return Turn::StandBy;
        }
        let own_priority = period.branch_of(consumer).map(|branch| branch.members[consumer]);
        let own_claim = self.standings.get(consumer).map_or(0, |it| it.latest_claim);
        let has_waited_longer =
            |(priority, latest_claim)| Some(priority) == own_priority && latest_claim < own_claim;
        if self.working_peers(period, consumer).any(has_waited_longer) {
            Turn::Later
        } else {
            Turn::First
        }
    }

    /// Removes from `positions` those that another member has claimed, intends or has delivered.
    pub(crate) fn keep_free(&self, period: &Period, positions: &mut Positions, log: &Consumer) {
        for peer in period.peers(log.name()) {
            positions.subtract(&log.intended_by(peer));
            if let Some(standing) = self.standings.get(peer) {
                positions.subtract(&standing.claims);
            }
        }
        // Last, since an intent may be fulfilled at any moment.
        log.remove_acknowledged(positions);
    }

    /// A sink that is alone claims too, since a new member may join it for the events that wait.
    pub(crate) fn claim(&mut self, positions: &Positions, log: &Consumer) {
        self.claim_count += 1;
        let latest_claim = self.claim_count;
        let standing = self.standing(log.name());
        standing.claims.add(positions);
        standing.claims.remove_below(log.low_mark());
        standing.latest_claim = latest_claim;
    }

    /// Replaces a sink's claims, when it starts over or ends.
    pub(crate) fn set_claims(&mut self, consumer: &str, claims: Positions) {
        self.standing(consumer).claims = claims;
    }

    pub(crate) fn set_resting(&mut self, consumer: &str, is_resting: bool) {
        self.standing(consumer).is_resting = is_resting;
    }
}
