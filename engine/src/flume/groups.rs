//! Flume's sink groups. Sinks of one channel share its events anyway, so a group only ranks them.

use std::collections::BTreeMap;

use super::properties::Properties;
use super::types::Types;

/// Whether a processor ranks its sinks.
const PROCESSORS: Types<bool> = Types {
    noun: "sink processor",
    built_in: &[
        ("default", "sink.DefaultSinkProcessor", false),
        ("load_balance", "sink.LoadBalancingSinkProcessor", false),
        ("failover", "sink.FailoverSinkProcessor", true),
    ],
    nearest: &[("", "`load_balance`")],
};

const SELECTORS: Types<()> = Types {
    noun: "sink selector",
    built_in: &[("round_robin", "", ()), ("random", "", ())],
    nearest: &[("", "`round_robin`")],
};

pub(super) struct Membership {
    pub group: String,
    /// 0 for the group's preferred sink, and negative for its standby sinks.
    pub priority: i64,
}

/// Takes the channel of each sink, and returns the group of each sink that has one.
pub(super) fn read(
    agent: &Properties<'_>,
    channels: &BTreeMap<&str, &str>,
) -> BTreeMap<String, Membership> {
    let mut memberships = BTreeMap::new();
    for (group, props) in agent.components("sinkgroups") {
        let is_failover = PROCESSORS.at(&props, "processor.type");
        SELECTORS.at(&props, "processor.selector");
        props.unneeded(&["processor.backoff", "processor.maxpenalty", "processor.selector."]);
        let Some(list) = props.require("sinks", "k1 k2") else { continue };
        let mut names = list.names();
        names.retain(|name| {
            let is_known = channels.contains_key(name.as_str());
            if !is_known && !agent.agent.has_errors() {
                list.error(format!("`{name}` is not among the agent's `sinks`; add it there"));
            }
            is_known
        });

        let priority = |(index, name): (usize, &String)| {
            let given = || props.get(&format!("processor.priority.{name}"))?.integer();
            if is_failover { given().unwrap_or(-1 - index as i64) } else { 0 }
        };
        let priorities: Vec<_> = names.iter().enumerate().map(priority).collect();
        let highest = priorities.iter().copied().max().unwrap_or_default();
        if is_failover && names.iter().any(|name| channels[&**name] != channels[&*names[0]]) {
            list.warn("these sinks read different channels, so none stands in for another");
        }
        for (name, priority) in names.into_iter().zip(priorities) {
            let priority = priority.saturating_sub(highest);
            let membership = Membership { group: group.clone(), priority };
            if memberships.insert(name.clone(), membership).is_some() {
                list.error(format!("`{name}` is in another group too; keep it in one"));
            }
        }
    }
    memberships
}
