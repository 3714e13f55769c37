//! What a channel's running sinks share: the decoded rules, and who is working on which events.
//!
//! - A sink **claims** the events that it is given, and the other members of its group skip them.
//! - The log acknowledges for the whole group what one member has delivered.
//! - A member that fails gives up its claims. Events that its intents name stay with it.
//!
//! Claims live in memory. After a crash, the acknowledgements and the intents say all that matters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use logweir_wal::{Consumer, Position, Positions, Routing};

use super::Filter;
use super::rules::{Branch, RoutingRules};
use crate::Result;

/// The events that were accepted under one set of rules.
#[derive(Debug)]
pub(crate) struct RulePeriod {
    pub positions: Range<Position>,
    /// Identifies the period, even once its `positions` have grown.
    pub from: Position,
    branches: Vec<Branch>,
    /// The branch that counts the events which pass no filter, if there can be any.
    unwanted_counter: Option<usize>,
}

impl RulePeriod {
    pub(crate) fn branch_of(&self, consumer: &str) -> Option<&Branch> {
        self.branches.iter().find(|branch| branch.members.contains_key(consumer))
    }

    /// The other members of a consumer's group.
    pub(crate) fn peers<'a>(&'a self, consumer: &'a str) -> impl Iterator<Item = &'a str> {
        let members = self.branch_of(consumer).into_iter().flat_map(|it| it.members.keys());
        members.map(String::as_str).filter(move |member| *member != consumer)
    }

    /// The filters of the other branches, if this consumer counts the events that pass no filter.
    pub(crate) fn filters_to_count_by(&self, consumer: &str) -> Option<Vec<&Filter>> {
        let unwanted_counter =
            self.unwanted_counter.filter(|it| self.branches[*it].members.contains_key(consumer))?;
        let others =
            self.branches.iter().enumerate().filter(|(index, _)| *index != unwanted_counter);
        others.map(|(_, branch)| branch.filter.as_ref()).collect()
    }
}

/// Whether a sink should take the next events from the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GroupTurn {
    /// The sink shares them with no other.
    Alone,
    /// The sink is in a group, and no member of equal priority has waited longer.
    First,
    /// A member of equal priority has waited longer.
    Later,
    /// A member of a higher priority gets all that is left.
    StandBy,
}

#[derive(Debug, Default)]
struct MemberState {
    claims: Positions,
    /// Whether the sink has failed or ended, so that the others must do without it.
    is_down: bool,
    /// The number of its latest claim, among all sinks' claims.
    latest_claim: u64,
}

#[derive(Debug, Default)]
pub(crate) struct LiveRouting {
    routings: Arc<[Routing]>,
    pub periods: Vec<Arc<RulePeriod>>,
    /// The consumers of leaving sinks that are retired.
    pub retired: BTreeSet<String>,
    /// By consumer. A sink that has not started yet has no entry, and counts as working.
    members: BTreeMap<String, MemberState>,
    claim_count: u64,
    /// The highest position below which the log has asked any sink to deliver.
    pub wanted_below: Position,
}

impl LiveRouting {
    pub(super) fn follow(&mut self, routings: Arc<[Routing]>) -> Result<()> {
        if Arc::ptr_eq(&self.routings, &routings) {
            return Ok(());
        }
        let all_rules = routings.iter().map(RoutingRules::decode).collect::<Result<Vec<_>>>()?;
        let sinks = all_rules.last().map(|rules| rules.sinks.clone()).unwrap_or_default();
        let stays = |member: &String| {
            sinks.iter().any(|sink| sink.consumer == *member && sink.left_at.is_none())
        };
        self.periods.clear();
        for ((rules, routing), positions) in
            all_rules.into_iter().zip(routings.iter()).zip(Routing::ranges(&routings))
        {
            let (branches, from) = (rules.branches, routing.from);
            let unwanted_counter =
                branches.iter().position(|branch| branch.members.keys().any(stays));
            self.periods.push(RulePeriod { positions, from, branches, unwanted_counter }.into());
        }
        self.retired = sinks.into_iter().filter(|it| it.is_retired).map(|it| it.consumer).collect();
        self.routings = routings;
        Ok(())
    }

    pub(super) fn forget(&mut self, consumer: &str) {
        self.members.remove(consumer);
    }

    fn member(&mut self, consumer: &str) -> &mut MemberState {
        self.members.entry(consumer.into()).or_default()
    }

    /// The working members of a consumer's group, each with its priority and its latest claim.
    fn working_peers(
        &self,
        period: &RulePeriod,
        consumer: &str,
    ) -> impl Iterator<Item = (i64, u64)> {
        let members = period.branch_of(consumer).into_iter().flat_map(|branch| &branch.members);
        let peers = members.filter(move |(it, _)| *it != consumer && !self.retired.contains(*it));
        peers.filter_map(|(peer, priority)| match self.members.get(peer) {
            Some(MemberState { is_down: true, .. }) => None,
            member => Some((*priority, member.map_or(0, |it| it.latest_claim))),
        })
    }

    pub(crate) fn is_standing_by(&self, period: &RulePeriod, consumer: &str) -> bool {
        let Some(branch) = period.branch_of(consumer) else { return false };
        self.working_peers(period, consumer)
            .any(|(priority, _)| priority > branch.members[consumer])
    }

    /// Whether the consumer shares any of the events that may still wait, or that are to come.
    pub(crate) fn is_in_group(&self, consumer: &str) -> bool {
        self.periods.iter().any(|period| period.peers(consumer).next().is_some())
    }

    pub(crate) fn turn(&self, consumer: &str, next: Position) -> GroupTurn {
        let ahead = &self.periods[self.periods.partition_point(|it| it.positions.end <= next)..];
        let Some(period) = ahead.first().filter(|it| it.peers(consumer).next().is_some()) else {
            return GroupTurn::Alone;
        };
        if ahead.iter().all(|period| self.is_standing_by(period, consumer)) {
            return GroupTurn::StandBy;
        }
        let own_priority = period.branch_of(consumer).map(|branch| branch.members[consumer]);
        let own_claim = self.members.get(consumer).map_or(0, |it| it.latest_claim);
        let has_waited_longer =
            |(priority, latest_claim)| Some(priority) == own_priority && latest_claim < own_claim;
        if self.working_peers(period, consumer).any(has_waited_longer) {
            GroupTurn::Later
        } else {
            GroupTurn::First
        }
    }

    /// Removes from `positions` those that another member has claimed, intends or has delivered.
    pub(crate) fn remove_taken_by_peers(
        &self,
        period: &RulePeriod,
        positions: &mut Positions,
        log: &Consumer,
    ) {
        for peer in period.peers(log.name()) {
            positions.subtract(&log.intended_by(peer));
            if let Some(member) = self.members.get(peer) {
                positions.subtract(&member.claims);
            }
        }
        // This comes last, since an intent may turn into an acknowledgement at any moment.
        log.remove_acknowledged(positions);
    }

    /// A sink without a group claims too, since a new member may join it and share the waiting events.
    pub(crate) fn claim(&mut self, positions: &Positions, log: &Consumer) {
        self.claim_count += 1;
        let latest_claim = self.claim_count;
        let member = self.member(log.name());
        member.claims.add(positions);
        member.claims.remove_below(log.low_mark());
        member.latest_claim = latest_claim;
    }

    /// Replaces a sink's claims, when it starts over or ends.
    pub(crate) fn set_claims(&mut self, consumer: &str, claims: Positions) {
        self.member(consumer).claims = claims;
    }

    pub(crate) fn set_down(&mut self, consumer: &str, is_down: bool) {
        self.member(consumer).is_down = is_down;
    }
}
