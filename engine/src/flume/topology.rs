//! Joins the components. Channels that share a source become one log, in which filters keep each
//! sink to what its channel got. A Kafka channel is cut into a sink and a source.

use std::collections::BTreeMap;

use super::agent::Agent;
use super::channels::{self, Channel, Kind};
use super::properties::Keys;
use super::selector::{self, Share};
use super::substitute::literal;
use super::table::{Document, Item, Table};
use super::types::Types;
use super::{groups, kafka, sinks, sources};

const CONFIG_FILTERS: Types<()> = Types {
    noun: "configuration filter",
    built_in: &[("env", "configfilter.EnvironmentVariableConfigFilter", ())],
    nearest: &[("", "`env`")],
};

struct Source {
    name: String,
    table: Table,
    shares: Vec<Share>,
    /// Whether each event goes to just one of the channels.
    balances: bool,
}

struct Sink {
    name: String,
    table: Table,
    channel: String,
}

impl Source {
    fn channels(&self) -> impl Iterator<Item = &String> {
        self.shares.iter().map(|share| &share.channel)
    }

    fn share(&self, channel: &str) -> Option<&Share> {
        self.shares.iter().find(|share| share.channel == channel)
    }
}

struct Topology<'a> {
    agent: &'a Agent,
    channels: Vec<Channel<'a>>,
    sources: Vec<Source>,
    sinks: Vec<Sink>,
}

pub(super) fn translate(agent: &Agent) -> Document {
    let top = Keys::of(agent);
    for (_, keys) in top.components("configfilters") {
        CONFIG_FILTERS.of(&keys);
    }
    let channels = top.components("channels").into_iter();
    let channels = channels.map(|(name, keys)| channels::read(name, keys)).collect();
    let mut topology = Topology { agent, channels, sources: Vec::new(), sinks: Vec::new() };
    for (name, keys) in top.components("sources") {
        let table = checked(&keys, "sources", sources::translate);
        let (kind, shares) = selector::read(&keys, &topology.channels_at(&keys, "channels"));
        let balances = kind == selector::Kind::LoadBalancing;
        topology.sources.push(Source { name, table, shares, balances });
    }
    for (name, keys) in top.components("sinks") {
        let table = checked(&keys, "sinks", sinks::translate);
        let mut channels = topology.channels_at(&keys, "channel");
        if let Some(setting) = keys.get("channel").filter(|_| channels.len() > 1) {
            setting.error("a sink reads one channel; add a sink for each");
        }
        topology.sinks.push(Sink { name, table, channel: channels.pop().unwrap_or_default() });
    }
    let read = topology.sinks.iter().map(|sink| (sink.name.as_str(), sink.channel.as_str()));
    let groups = groups::read(&top, &read.collect());

    topology.cut_kafka_channels();
    if !agent.has_errors() {
        topology.merge_balanced_channels();
        topology.look_for_dead_ends();
    }
    topology.write(&groups)
}

/// The engine stops at its first error, so it is shown each component alone.
fn checked(keys: &Keys<'_>, kind: &str, translate: impl Fn(&Keys<'_>) -> Table) -> Table {
    let before = keys.agent.obstacles();
    let mut table = translate(keys);
    keys.annotate(&mut table);
    if keys.agent.obstacles() == before {
        let mut document = Document::new(&keys.place);
        document.add(kind, "checked", &table);
        document.add("sinks", "reader", &keys.table("null"));
        keys.agent.check(&document);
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
    fn channel(&self, name: &str) -> Option<&Channel<'_>> {
        self.channels.iter().find(|channel| channel.name == name)
    }

    fn is_fed(&self, channel: &str) -> bool {
        self.sources.iter().any(|source| source.share(channel).is_some())
    }

    fn readers<'a>(&'a self, channel: &'a str) -> impl Iterator<Item = &'a Sink> {
        self.sinks.iter().filter(move |sink| sink.channel == channel)
    }

    fn channels_at(&self, keys: &Keys<'_>, key: &str) -> Vec<String> {
        let example = self.channels.first().map_or("c1", |channel| &channel.name);
        let Some(setting) = keys.require(key, example) else { return Vec::new() };
        let names = setting.names();
        if let Some(unknown) = names.iter().find(|name| self.channel(name).is_none()) {
            let known: Vec<_> = self.channels.iter().map(|channel| &*channel.name).collect();
            setting.error(match known.is_empty() {
                true => format!("list `{unknown}` in the agent's `channels`, and give it a type"),
                false => format!("there is no channel `{unknown}`; use: {}", known.join(", ")),
            });
        }
        names
    }

    fn cut_kafka_channels(&mut self) {
        for Channel { name, keys, .. } in self.channels.iter().filter(|it| it.kind == Kind::Kafka) {
            let (is_fed, is_read) = (self.is_fed(name), self.readers(name).next().is_some());
            if !is_read {
                keys.unneeded(kafka::CHANNEL_READER_KEYS);
            }
            if !is_fed {
                keys.unneeded(kafka::CHANNEL_WRITER_KEYS);
            }
            if is_read {
                let is_taken = |other: &String| is_fed && self.channel(other).is_some();
                let channel = unused_name(name.clone(), "-out", is_taken);
                for sink in self.sinks.iter_mut().filter(|sink| sink.channel == *name) {
                    sink.channel.clone_from(&channel);
                }
                let is_taken = |other: &String| self.sources.iter().any(|it| it.name == *other);
                self.sources.push(Source {
                    name: unused_name(name.clone(), "-channel", is_taken),
                    table: checked(keys, "sources", kafka::channel_reader),
                    shares: vec![Share { channel, condition: None }],
                    balances: false,
                });
            }
            if is_fed {
                let is_taken = |other: &String| self.sinks.iter().any(|it| it.name == *other);
                self.sinks.push(Sink {
                    name: unused_name(name.clone(), "-channel", is_taken),
                    table: checked(keys, "sinks", kafka::channel_writer),
                    channel: name.clone(),
                });
            }
            if !is_fed && !is_read {
                keys.pass_over("");
            }
        }
    }

    /// Channels that take turns are as good as one channel with all of their sinks.
    fn merge_balanced_channels(&mut self) {
        for source in self.sources.iter().filter(|it| it.balances && it.shares.len() > 1) {
            let is_shared = |other: &&Source| other.channels().any(|it| source.share(it).is_some());
            let is_alike =
                |other: &Source| other.balances && other.channels().eq(source.channels());
            if !self.sources.iter().filter(is_shared).all(is_alike) {
                self.agent.error(&source.table.place, "its selector balances over channels that another source uses in another way; give both the same `channels` and selector");
            }
            for sink in self.sinks.iter_mut().filter(|sink| source.share(&sink.channel).is_some()) {
                sink.channel.clone_from(&source.shares[0].channel);
            }
        }
        self.sources.iter_mut().filter(|it| it.balances).for_each(|it| it.shares.truncate(1));
    }

    fn look_for_dead_ends(&self) {
        let is_read = |channel: &str| self.readers(channel).next().is_some();
        if self.sources.is_empty() {
            self.agent.error(&self.agent.start, "the agent has no source; list one in its `sources`. To drain a file channel, run Flume itself");
        }
        for source in &self.sources {
            if !source.channels().any(|channel| is_read(channel)) {
                self.agent.error(&source.table.place, "no sink would get this source's events; list one in the agent's `sinks`, and give it the source's channel");
            }
            for share in source.shares.iter().filter(|share| !is_read(&share.channel)) {
                let Some(Channel { keys, kind, .. }) = self.channel(&share.channel) else {
                    continue;
                };
                match kind {
                    Kind::File if share.condition.is_some() => self.agent.error(&keys.place, "no sink reads this channel, so the events that Flume keeps in it would be dropped; add a sink, of type `null` if they may go"),
                    _ => self.agent.warn(&keys.place, "no sink reads this channel, so it is left out, and events that go to no other are counted and dropped"),
                }
            }
            for sink in source.channels().flat_map(|channel| self.readers(channel)) {
                kafka::warn_of_loop(self.agent, &source.table, &sink.table);
            }
        }
        for sink in self.sinks.iter().filter(|sink| !self.is_fed(&sink.channel)) {
            self.agent.warn(&sink.table.place, "no source feeds this sink's channel");
        }
    }

    /// The log of each channel that is in use. It is named after the first of its channels.
    fn logs(&self) -> BTreeMap<&str, &str> {
        let used = self.sinks.iter().map(|sink| &sink.channel);
        let used = used.chain(self.sources.iter().flat_map(Source::channels));
        let mut logs: BTreeMap<_, _> = used.map(|name| (name.as_str(), name.as_str())).collect();
        let position = |name: &&&str| self.channels.iter().position(|it| it.name == **name);
        for source in &self.sources {
            let joined: Vec<_> = source.channels().map(|name| logs[name.as_str()]).collect();
            if let Some(first) = joined.iter().min_by_key(position) {
                logs.values_mut().filter(|log| joined.contains(log)).for_each(|log| *log = first);
            }
        }
        logs
    }

    /// `neighbours` are all the sources of the channel's log.
    fn filter(channel: &str, neighbours: &[&Source]) -> Option<Item> {
        let mut rules: Vec<(_, Vec<String>)> = Vec::new();
        for source in neighbours {
            let Some(Share { condition, .. }) = source.share(channel) else { continue };
            match rules.iter_mut().find(|(other, _)| *other == condition) {
                Some((_, names)) => names.push(literal(&source.name)),
                None => rules.push((condition, vec![literal(&source.name)])),
            }
        }
        let rule = |(condition, names): (&Option<(&'static str, Item)>, Vec<String>)| {
            let sources = (names.len() < neighbours.len()).then(|| ("source", names.into()));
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
        Keys::of(self.agent).within("sinkgroups").annotate(&mut top);
        document.add_rows(&top);

        let logs = self.logs();
        let log_of = |source: &Source| source.channels().next().map(|name| logs[name.as_str()]);
        let names: Vec<_> = logs.iter().filter(|(name, log)| name == log).map(|it| it.1).collect();
        for name in &names {
            let is_member = |it: &&Channel<'_>| {
                it.kind != Kind::Kafka && logs.get(it.name.as_str()) == Some(name)
            };
            let members: Vec<_> = self.channels.iter().filter(is_member).collect();
            let place = self.channel(name).map_or(&self.agent.start, |it| &it.keys.place);
            let mut table = Table::new(place);
            members.iter().for_each(|channel| channel.keys.annotate(&mut table));
            table.set_some(
                "min_free_space",
                members.iter().find_map(|it| it.min_free_space.clone()),
            );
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
            let neighbours = self.sources.iter().filter(|source| log_of(source) == Some(log));
            table.set_some("filter", Self::filter(&sink.channel, &Vec::from_iter(neighbours)));

            let group = |sink: &Sink| groups.get(&sink.name).map(|member| &member.group);
            if let Some(rival) = self.readers(&sink.channel).find(|it| it.name != sink.name) {
                table.set("group", literal(&sink.channel));
                let priority = groups.get(&sink.name).map(|member| member.priority);
                table.set_some("priority", priority.filter(|priority| *priority != 0));
                let is_mixed = rival.table.get("type") != table.get("type");
                if is_mixed && (group(sink).is_none() || group(sink) != group(rival)) {
                    self.agent.warn(&table.place, format!("it shares its channel with `{}`, so each event goes to just one of them, as in Flume; for a copy in each, give each a channel", rival.name));
                }
            }
            document.add("sinks", &sink.name, &table);
        }
        document
    }
}
