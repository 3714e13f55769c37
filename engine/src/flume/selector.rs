//! Which of a source's events go to each of its channels.

use std::collections::BTreeSet;

use super::properties::Properties;
use super::property::Property;
use super::substitute::literal;
use super::table::Item;
use super::types::Types;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SelectorType {
    Replicating,
    Multiplexing,
    LoadBalancing,
}

const TYPES: Types<SelectorType> = Types {
    noun: "selector",
    built_in: &[
        ("replicating", "channel.ReplicatingChannelSelector", SelectorType::Replicating),
        ("multiplexing", "channel.MultiplexingChannelSelector", SelectorType::Multiplexing),
        ("load_balancing", "channel.LoadBalancingChannelSelector", SelectorType::LoadBalancing),
    ],
    nearest: &[("", "`multiplexing`")],
};

/// The events that one channel gets.
pub(super) struct Route {
    pub channel: String,
    /// The key and value of a condition in a filter rule, or `None` if the channel gets all events.
    pub condition: Option<(&'static str, Item)>,
}

pub(super) fn read(source: &Properties<'_>, channels: &[String]) -> (SelectorType, Vec<Route>) {
    let kind = TYPES.at(source, "selector.type");
    let props = source.within("selector");
    match kind {
        SelectorType::Multiplexing => return (kind, multiplex(&props, channels)),
        SelectorType::Replicating => {
            if let Some(optional) = props.get("optional") {
                warn_of_optional(&optional);
            }
        }
        SelectorType::LoadBalancing => props.unneeded(&["policy"]),
    }
    let all = |channel: &String| Route { channel: channel.clone(), condition: None };
    (kind, channels.iter().map(all).collect())
}

fn warn_of_optional(property: &Property<'_>) {
    property.warn("no channel is optional here: its events are kept too, so its sinks hold the source up once the log is full");
}

fn multiplex(props: &Properties<'_>, channels: &[String]) -> Vec<Route> {
    let header = props.get("header").and_then(|header| header.resolved());
    let header = format!("header:{}", header.as_deref().unwrap_or("flume.selector.header"));
    let targets = |property: Property<'_>| {
        let names = property.names();
        if let Some(stray) = names.iter().find(|name| !channels.contains(name)) {
            property.error(format!("`{stray}` is not among the source's `channels`; add it there"));
        }
        names
    };
    let by_value = |prefix: &str| -> Vec<_> {
        let mapping = |value| {
            let property = props.get(&format!("{prefix}{value}"))?;
            if prefix == "optional." {
                warn_of_optional(&property);
            }
            Some((value, targets(property)))
        };
        props.names_after(prefix).into_iter().filter_map(mapping).collect()
    };
    let (required, optional) = (by_value("mapping."), by_value("optional."));
    let default = props.get("default").map(targets).unwrap_or_default();

    let route = |channel: &String| {
        let mapped = required.iter().chain(&optional).filter(|(_, to)| to.contains(channel));
        let own: BTreeSet<_> = mapped.map(|(value, _)| *value).collect();
        // A value that has only optional channels goes to the default ones too.
        let others = required.iter().map(|(value, _)| *value).filter(|value| !own.contains(value));
        let (test, values): (_, Vec<_>) = if default.contains(channel) {
            ("differs", others.map(literal).collect())
        } else if own.is_empty() {
            return None;
        } else {
            ("equals", own.iter().copied().map(literal).collect())
        };
        let condition =
            (!values.is_empty()).then(|| (test, Item::inline([(&*header, values.into())])));
        Some(Route { channel: channel.clone(), condition })
    };
    channels.iter().filter_map(route).collect()
}
