//! The roster: the names of a pipeline's parts and how they connect, which is what its logs record.

use std::collections::{BTreeMap, BTreeSet};

use logweir_sinks::settings::values::suggest;
use logweir_sinks::{Route, Routes};

#[derive(Debug, Clone, Default)]
pub(crate) struct Roster {
    pub channels: Channels,
    pub sources: Vec<SourceEntry>,
    pub sinks: Vec<SinkEntry>,
    pub retired: Retired,
}

pub(crate) type Channels = BTreeMap<String, ChannelEntry>;

#[derive(Debug, Clone, Default)]
pub(crate) struct ChannelEntry {
    pub options: logweir_wal::Options,
    pub renamed_from: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SourceEntry {
    pub name: String,
    pub channel: String,
    /// Its `type`, with which its progress keys start. `None` for a source that was added in code.
    pub kind: Option<&'static str>,
    pub renamed_from: Option<String>,
    pub origin: String,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SinkEntry {
    pub name: String,
    pub channel: String,
    pub destination: String,
    pub route: Route,
}

/// The names of removed parts whose events and progress may be discarded.
#[derive(Debug, Clone, Default)]
pub(crate) struct Retired {
    pub channels: BTreeSet<String>,
    pub sources: BTreeSet<String>,
    pub sinks: BTreeSet<String>,
}

impl Roster {
    /// Checks the sinks' names and groups. The error is a sink's name, and what is wrong with it.
    pub(crate) fn check_sinks(&self) -> Result<(), (&str, String)> {
        let (mut first_by_group, mut names) = (BTreeMap::new(), BTreeSet::new());
        let mut earlier_names = BTreeSet::new();
        for SinkEntry { name, channel, route, .. } in &self.sinks {
            if route.renamed_from.as_ref().unwrap_or(name).starts_with('.') {
                return Err((name, "its name starts with a dot; rename it".into()));
            }
            if !names.insert((channel, name)) {
                return Err((name, "another sink has this name; rename one".into()));
            }
            if let Some(earlier) = &route.renamed_from
                && !earlier_names.insert((channel, earlier))
            {
                let problem =
                    format!("another sink is renamed from `{earlier}` too; keep that for one only");
                return Err((name, problem));
            }
            let Some(group) = &route.group else { continue };
            let (first, shared) =
                *first_by_group.entry(group).or_insert((name, (channel, &route.filter)));
            if shared != (channel, &route.filter) {
                let problem = format!(
                    "it shares events with `{first}`, so give both the same channel and filter"
                );
                return Err((name, problem));
            }
        }
        Ok(())
    }

    /// The routes for one channel's log. A channel that is not in the roster gets no parts.
    pub(crate) fn routes(&self, channel: &str) -> Routes {
        let mut routes = Routes::default();
        for sink in self.sinks.iter().filter(|sink| sink.channel == channel) {
            routes.sinks.insert(sink.name.clone(), sink.route.clone());
            routes.destinations.insert(sink.name.clone(), sink.destination.clone());
        }
        for source in self.sources.iter().filter(|source| source.channel == channel) {
            let known = routes.sources.entry(source.name.clone()).or_default();
            known.renamed_from = source.renamed_from.clone();
            known.origin = source.origin.clone();
        }
        routes.retired_sinks.clone_from(&self.retired.sinks);
        routes.channels.extend(self.channels.keys().cloned());
        routes
    }
}

/// The channel that a source or a sink names or, if it names none, the only channel.
pub(crate) fn resolve_channel(named: Option<String>, all: &Channels) -> Result<String, String> {
    let names: Vec<&str> = all.keys().map(String::as_str).collect();
    match named {
        Some(name) if all.contains_key(&name) => Ok(name),
        Some(name) => Err(format!("there is no such channel; {}", suggest(&name, &names))),
        None if names.len() == 1 => Ok(names[0].into()),
        None => Err(format!(
            "there are several channels, so name one of {} as its `channel`",
            names.join(", ")
        )),
    }
}

pub(crate) fn check_channel_name(name: &str) -> Result<(), String> {
    if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_')) {
        return Ok(());
    }
    Err(format!("`{name}` becomes a folder's name; use only letters, digits, `-` and `_`"))
}
