//! Which of a source's events go to each of its channels.

use std::collections::BTreeSet;

use super::properties::Keys;
use super::property::Setting;
use super::substitute::literal;
use super::table::Item;
use super::types::Types;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Replicating,
    Multiplexing,
    LoadBalancing,
}

const TYPES: Types<Kind> = Types {
    noun: "selector",
    built_in: &[
        ("replicating", "channel.ReplicatingChannelSelector", Kind::Replicating),
        ("multiplexing", "channel.MultiplexingChannelSelector", Kind::Multiplexing),
        ("load_balancing", "channel.LoadBalancingChannelSelector", Kind::LoadBalancing),
    ],
    nearest: &[("", "`multiplexing`")],
};

/// The events that one channel gets.
pub(super) struct Share {
    pub channel: String,
    /// A condition of a filter's rule, unless it gets them all.
    pub condition: Option<(&'static str, Item)>,
}

pub(super) fn read(source: &Keys<'_>, channels: &[String]) -> (Kind, Vec<Share>) {
    let kind = TYPES.at(source, "selector.type");
    let keys = source.within("selector");
    match kind {
        Kind::Multiplexing => return (kind, multiplex(&keys, channels)),
        Kind::Replicating => keys.get("optional").iter().for_each(warn_of_optional),
        Kind::LoadBalancing => keys.unneeded(&["policy"]),
    }
    let all = |channel: &String| Share { channel: channel.clone(), condition: None };
    (kind, channels.iter().map(all).collect())
}

fn warn_of_optional(setting: &Setting<'_>) {
    setting.warn("no channel is optional here: its events are kept too, so its sinks hold the source up once the log is full");
}

fn multiplex(keys: &Keys<'_>, channels: &[String]) -> Vec<Share> {
    let header = keys.get("header").and_then(|header| header.resolved());
    let header = format!("header:{}", header.as_deref().unwrap_or("flume.selector.header"));
    let targets = |setting: Setting<'_>| {
        let names = setting.names();
        if let Some(stray) = names.iter().find(|name| !channels.contains(name)) {
            setting.error(format!("`{stray}` is not among the source's `channels`; add it there"));
        }
        names
    };
    let by_value = |prefix: &str| -> Vec<_> {
        let mapping = |value| {
            let setting = keys.get(&format!("{prefix}{value}"))?;
            if prefix == "optional." {
                warn_of_optional(&setting);
            }
            Some((value, targets(setting)))
        };
        keys.names_after(prefix).into_iter().filter_map(mapping).collect()
    };
    let (required, optional) = (by_value("mapping."), by_value("optional."));
    let default = keys.get("default").map(targets).unwrap_or_default();

    let share = |channel: &String| {
        let mapped = required.iter().chain(&optional).filter(|(_, to)| to.contains(channel));
        let own: BTreeSet<_> = mapped.map(|(value, _)| *value).collect();
        // A value that has only optional channels goes to the default ones too.
        let others = required.iter().map(|(value, _)| *value).filter(|value| !own.contains(value));
        let (test, values): (_, Vec<_>) = match default.contains(channel) {
            true => ("differs", others.map(literal).collect()),
            false if own.is_empty() => return None,
            false => ("equals", own.iter().copied().map(literal).collect()),
        };
        let condition =
            (!values.is_empty()).then(|| (test, Item::inline([(&*header, values.into())])));
        Some(Share { channel: channel.clone(), condition })
    };
    channels.iter().filter_map(share).collect()
}
