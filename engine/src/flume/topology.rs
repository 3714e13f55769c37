//! Connects sources, channels and sinks. Flume channels that share a source become one log, and a
//! filter limits each sink to the events of its channel. A Kafka channel becomes a sink and a source.

use std::collections::BTreeMap;

use super::agent::Agent;
use super::channels::{self, ChannelType, FlumeChannel};
use super::properties::Properties;
use super::selector::{self, Route};
use super::substitute::literal;
use super::table::{Document, Item, Table};
use super::types::{Translate, Types};
use super::{groups, kafka, sinks, sources};

const CONFIG_FILTERS: Types<()> = Types {
    noun: "configuration filter",
    built_in: &[("env", "configfilter.EnvironmentVariableConfigFilter", ())],
    nearest: &[("", "`env`")],
};

struct FlumeSource {
    name: String,
    table: Table,
    routes: Vec<Route>,
    /// Whether each event goes to just one of the channels.
    balances: bool,
}

struct FlumeSink {
    name: String,
    table: Table,
    channel: String,
}

impl FlumeSource {
    fn channels(&self) -> impl Iterator<Item = &String> {
        self.routes.iter().map(|route| &route.channel)
    }

    fn route(&self, channel: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.channel == channel)
    }
}

struct Topology<'a> {
    agent: &'a Agent,
    channels: Vec<FlumeChannel<'a>>,
    sources: Vec<FlumeSource>,
    sinks: Vec<FlumeSink>,
}

pub(super) fn translate(agent: &Agent) -> Document {
    let top = Properties::of(agent);
    for (_, props) in top.components("configfilters") {
        CONFIG_FILTERS.of(&props);
    }
    let channels = top.components("channels").into_iter();
    let channels = channels.map(|(name, props)| channels::read(name, props)).collect();
    let mut topology = Topology { agent, channels, sources: Vec::new(), sinks: Vec::new() };
    for (name, props) in top.components("sources") {
        let table = checked(&props, "sources", sources::translate);
        let (kind, routes) = selector::read(&props, &topology.channels_at(&props, "channels"));
        let balances = kind == selector::SelectorType::LoadBalancing;
        topology.sources.push(FlumeSource { name, table, routes, balances });
    }
    for (name, props) in top.components("sinks") {
        let table = checked(&props, "sinks", sinks::translate);
        let mut channels = topology.channels_at(&props, "channel");
        if let Some(property) = props.get("channel").filter(|_| channels.len() > 1) {
            property.error("a sink reads one channel; add a sink for each");
        }
        topology.sinks.push(FlumeSink { name, table, channel: channels.pop().unwrap_or_default() });
    }
    let read = topology.sinks.iter().map(|sink| (sink.name.as_str(), sink.channel.as_str()));
    let groups = groups::read(&top, &read.collect());

    topology.cut_kafka_channels();
    if !agent.has_errors() {
        topology.merge_balanced_channels();
        topology.report_dead_ends();
    }
    topology.write(&groups)
}

/// Translates a component and checks it alone, since `Config::parse` stops at its first error.
fn checked(props: &Properties<'_>, kind: &str, translate: Translate) -> Table {
    let before = props.agent.problem_count();
    let mut table = translate(props);
    props.annotate(&mut table);
    if props.agent.problem_count() == before {
        let mut document = Document::new(&props.location);
        document.add(kind, "checked", &table);
        document.add("sinks", "reader", &props.table("null"));
        props.agent.check(&document);
    }
    table
}

fn unused_name(mut name: String, ending: &str, is_taken: impl Fn(&String) -> bool) -> String {
    while is_taken(&name) {
        name += ending;
    }
    name
}

impl Topology<'_> {
    fn channel(&self, name: &str) -> Option<&FlumeChannel<'_>> {
        self.channels.iter().find(|channel| channel.name == name)
    }

    fn is_fed(&self, channel: &str) -> bool {
        self.sources.iter().any(|source| source.route(channel).is_some())
    }

    fn is_read(&self, channel: &str) -> bool {
        self.readers(channel).next().is_some()
    }

    fn readers<'a>(&'a self, channel: &'a str) -> impl Iterator<Item = &'a FlumeSink> {
        self.sinks.iter().filter(move |sink| sink.channel == channel)
    }

    fn channels_at(&self, props: &Properties<'_>, key: &str) -> Vec<String> {
        let example = self.channels.first().map_or("c1", |channel| &channel.name);
        let Some(property) = props.require(key, example) else { return Vec::new() };
        let names = property.names();
        if let Some(unknown) = names.iter().find(|name| self.channel(name).is_none()) {
            let known: Vec<_> = self.channels.iter().map(|channel| &*channel.name).collect();
            property.error(if known.is_empty() {
                format!("list `{unknown}` in the agent's `channels`, and give it a type")
            } else {
                format!("there is no channel `{unknown}`; use: {}", known.join(", "))
            });
        }
        names
    }

    fn cut_kafka_channels(&mut self) {
        let of_kafka = self.channels.iter().filter(|it| it.kind == ChannelType::Kafka);
        for FlumeChannel { name, props, .. } in of_kafka {
            let (is_fed, is_read) = (self.is_fed(name), self.is_read(name));
            if !is_read {
                props.unneeded(kafka::CHANNEL_READER_KEYS);
            }
            if !is_fed {
                props.unneeded(kafka::CHANNEL_WRITER_KEYS);
            }
            if is_read {
                let is_taken = |other: &String| is_fed && self.channel(other).is_some();
                let channel = unused_name(name.clone(), "-out", is_taken);
                for sink in self.sinks.iter_mut().filter(|sink| sink.channel == *name) {
                    sink.channel.clone_from(&channel);
                }
                let is_taken = |other: &String| self.sources.iter().any(|it| it.name == *other);
                self.sources.push(FlumeSource {
                    name: unused_name(name.clone(), "-channel", is_taken),
                    table: checked(props, "sources", kafka::channel_reader),
                    routes: vec![Route { channel, condition: None }],
                    balances: false,
                });
            }
            if is_fed {
                let is_taken = |other: &String| self.sinks.iter().any(|it| it.name == *other);
                self.sinks.push(FlumeSink {
                    name: unused_name(name.clone(), "-channel", is_taken),
                    table: checked(props, "sinks", kafka::channel_writer),
                    channel: name.clone(),
                });
            }
            if !is_fed && !is_read {
                props.ignore_under("");
            }
        }
    }

    /// The channels of a load-balancing selector are equivalent to one channel with all their sinks.
    fn merge_balanced_channels(&mut self) {
        for source in self.sources.iter().filter(|it| it.balances && it.routes.len() > 1) {
            let is_shared =
                |other: &&FlumeSource| other.channels().any(|it| source.route(it).is_some());
            let is_alike =
                |other: &FlumeSource| other.balances && other.channels().eq(source.channels());
            if !self.sources.iter().filter(is_shared).all(is_alike) {
                self.agent.error(&source.table.location, "its selector balances over channels that another source uses in another way; give both the same `channels` and selector");
            }
            for sink in self.sinks.iter_mut().filter(|sink| source.route(&sink.channel).is_some()) {
                sink.channel.clone_from(&source.routes[0].channel);
            }
        }
        for source in self.sources.iter_mut().filter(|it| it.balances) {
            source.routes.truncate(1);
        }
    }

    fn report_dead_ends(&self) {
        if self.sources.is_empty() {
            self.agent.error(&self.agent.start, "the agent has no source; list one in its `sources`. To drain a file channel, run Flume itself");
        }
        for source in &self.sources {
            if !source.channels().any(|channel| self.is_read(channel)) {
                self.agent.error(&source.table.location, "no sink would get this source's events; list one in the agent's `sinks`, and give it the source's channel");
            }
            for route in source.routes.iter().filter(|route| !self.is_read(&route.channel)) {
                let Some(channel) = self.channel(&route.channel) else { continue };
                let location = &channel.props.location;
                match channel.kind {
                    ChannelType::File if route.condition.is_some() => self.agent.error(location, "no sink reads this channel, so the events that Flume keeps in it would be dropped; add a sink, of type `null` if they may go"),
                    _ => self.agent.warn(location, "no sink reads this channel, so it is left out, and events that go to no other are counted and dropped"),
                }
            }
            for sink in source.channels().flat_map(|channel| self.readers(channel)) {
                kafka::warn_of_loop(self.agent, &source.table, &sink.table);
            }
        }
        for sink in self.sinks.iter().filter(|sink| !self.is_fed(&sink.channel)) {
            self.agent.warn(&sink.table.location, "no source feeds this sink's channel");
        }
    }

    /// Maps each channel in use to its log, which is named after the first of the log's channels.
    fn logs(&self) -> BTreeMap<&str, &str> {
        let used = self.sinks.iter().map(|sink| &sink.channel);
        let used = used.chain(self.sources.iter().flat_map(FlumeSource::channels));
        let mut logs: BTreeMap<_, _> = used.map(|name| (name.as_str(), name.as_str())).collect();
        let position = |name: &&&str| self.channels.iter().position(|it| it.name == **name);
        for source in &self.sources {
            let joined: Vec<_> = source.channels().map(|name| logs[name.as_str()]).collect();
            let Some(first) = joined.iter().min_by_key(position) else { continue };
            for log in logs.values_mut().filter(|log| joined.contains(log)) {
                *log = first;
            }
        }
        logs
    }

    /// The filter that passes the events of `channel`. `log_sources` are all the sources of its log.
    fn filter(channel: &str, log_sources: &[&FlumeSource]) -> Option<Item> {
        let mut rules: Vec<(_, Vec<String>)> = Vec::new();
        for source in log_sources {
            let Some(Route { condition, .. }) = source.route(channel) else { continue };
            match rules.iter_mut().find(|(other, _)| *other == condition) {
                Some((_, names)) => names.push(literal(&source.name)),
                None => rules.push((condition, vec![literal(&source.name)])),
            }
        }
        let rule = |(condition, names): (&Option<(&'static str, Item)>, Vec<String>)| {
            let sources = (names.len() < log_sources.len()).then(|| ("source", names.into()));
            let pairs: Vec<_> = sources.into_iter().chain(condition.clone()).collect();
            (!pairs.is_empty()).then(|| Item::inline(pairs))
        };
        let mut rules: Vec<_> = rules.into_iter().filter_map(rule).collect();
        if rules.len() > 1 { Some(rules.into()) } else { rules.pop() }
    }

    fn write(&self, groups: &BTreeMap<String, groups::Membership>) -> Document {
        let mut document = Document::new(&self.agent.start);
        let mut top = Table::new(&self.agent.start);
        top.set("data_dir", channels::data_dir(self.agent, &self.channels));
        Properties::of(self.agent).within("sinkgroups").annotate(&mut top);
        document.add_rows(&top);

        let logs = self.logs();
        let log_of =
            |source: &FlumeSource| source.channels().next().map(|name| logs[name.as_str()]);
        let names: Vec<_> = logs.iter().filter(|(name, log)| name == log).map(|it| it.1).collect();
        for name in &names {
            let is_member = |it: &&FlumeChannel<'_>| {
                it.kind != ChannelType::Kafka && logs.get(it.name.as_str()) == Some(name)
            };
            let location = self.channel(name).map_or(&self.agent.start, |it| &it.props.location);
            let mut table = Table::new(location);
            let mut min_free_space = None;
            for member in self.channels.iter().filter(is_member) {
                member.props.annotate(&mut table);
                min_free_space = min_free_space.or(member.min_free_space.clone());
            }
            table.set_some("min_free_space", min_free_space);
            document.add("channels", name, &table);
        }
        for source in &self.sources {
            let mut table = source.table.clone();
            table.set_some("channel", log_of(source).filter(|_| names.len() > 1));
            document.add("sources", &source.name, &table);
        }
        for sink in &self.sinks {
            let (mut table, log) = (sink.table.clone(), logs[sink.channel.as_str()]);
            table.set_some("channel", (names.len() > 1).then_some(log));
            let log_sources = self.sources.iter().filter(|source| log_of(source) == Some(log));
            table.set_some("filter", Self::filter(&sink.channel, &Vec::from_iter(log_sources)));

            let group = |sink: &FlumeSink| groups.get(&sink.name).map(|member| &member.group);
            if let Some(other) = self.readers(&sink.channel).find(|it| it.name != sink.name) {
                table.set("group", literal(&sink.channel));
                let priority = groups.get(&sink.name).map(|member| member.priority);
                table.set_some("priority", priority.filter(|priority| *priority != 0));
                let is_mixed = other.table.get("type") != table.get("type");
                if is_mixed && (group(sink).is_none() || group(sink) != group(other)) {
                    self.agent.warn(&table.location, format!("it shares its channel with `{}`, so each event goes to just one of them, as in Flume; for a copy in each, give each a channel", other.name));
                }
            }
            document.add("sinks", &sink.name, &table);
        }
        document
    }
}
