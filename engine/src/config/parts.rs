//! Turns a configuration into the parts of a pipeline: all of them, or those that have changed.

use std::collections::{BTreeMap, BTreeSet};

use super::{Config, Named, NamedSink, NamedSource};
use crate::builder::{Part, SinkPart};
use crate::source::AnySource;
use crate::{Builder, Error, Intercepted, Pipeline, Result, status};

impl Config {
    /// Binds the sources' addresses, and returns the pipeline to start or to add to.
    pub fn builder(&self) -> Result<Builder> {
        let mut builder = self.sinks_only()?;
        builder.sources = self.open_sources(|_| true)?;
        let first_channel = self.channels.keys().next();
        let answering = first_channel
            .map(|name| Part::helper("status", name, AnySource::new(status::socket::Server)));
        builder.sources.extend(answering);
        builder.config = Some(self.clone());
        Ok(builder)
    }

    pub(crate) fn sinks_only(&self) -> Result<Builder> {
        let mut builder = Pipeline::builder(&self.data_dir).stop_timeout(self.stop_timeout);
        builder =
            self.retired_sinks.iter().fold(builder, |builder, name| builder.retire_sink(name));
        builder = self
            .channels
            .iter()
            .fold(builder, |builder, (name, options)| builder.channel(name, options.clone()));
        builder.sinks = self.build_sinks(|_| true)?;
        Ok(builder)
    }

    /// The admin server starts and stops as a source does.
    fn listeners_and_sources(&self) -> impl Iterator<Item = (&NamedSource, bool)> {
        let admin = self.admin.iter().map(|admin| (admin, true));
        admin.chain(self.sources.iter().map(|source| (source, false)))
    }

    pub(crate) fn open_sources(
        &self,
        which: impl Fn(&str) -> bool,
    ) -> Result<Vec<Part<AnySource>>> {
        let open =
            |(Named { name, channel, settings, shared, .. }, is_helper): (&NamedSource, _)| {
                let source = AnySource::new(Intercepted::new(settings.open()?, shared.0.clone()));
                Ok(Part {
                    description: settings.origin(),
                    is_helper,
                    ..Part::new(name, channel, source)
                })
            };
        self.listeners_and_sources().filter(|(source, _)| which(&source.name)).map(open).collect()
    }

    pub(crate) fn build_sinks(&self, which: impl Fn(&str) -> bool) -> Result<Vec<SinkPart>> {
        let build = |Named { name, channel, settings, shared, .. }: &NamedSink| {
            let part = Part::new(name, channel, (settings.build()?, shared.clone()));
            Ok(Part { description: settings.destination(), ..part })
        };
        self.sinks.iter().filter(|sink| which(&sink.name)).map(build).collect()
    }

    /// The names of the sources that `other` lacks, or has in another form.
    pub(crate) fn sources_unlike(&self, other: &Self) -> BTreeSet<String> {
        let sources = self.listeners_and_sources().map(|(source, _)| source);
        let is_new = |source: &&NamedSource| {
            !other.listeners_and_sources().any(|(twin, _)| twin.identity() == source.identity())
        };
        sources.filter(is_new).map(|source| source.name.clone()).collect()
    }

    /// Likewise for sinks, where a change to one that it works with counts too.
    pub(crate) fn sinks_unlike(&self, other: &Self) -> BTreeSet<String> {
        let is_new = |sink: &&NamedSink| self.company_of(sink) != other.company_of(sink);
        self.sinks.iter().filter(is_new).map(|sink| sink.name.clone()).collect()
    }

    /// The sinks that must start and stop with one: its group, or all of its channel if they all
    /// have filters, since they then count between them what none wants.
    fn company_of(&self, sink: &NamedSink) -> Vec<(&str, &str, u64)> {
        let peers = self.sinks.iter().filter(|peer| peer.channel == sink.channel);
        let all_filter = peers.clone().all(|peer| peer.shared.filter.is_some());
        let is_company = |peer: &&NamedSink| {
            all_filter
                || peer.name == sink.name
                || (peer.shared.group.is_some() && peer.shared.group == sink.shared.group)
        };
        peers.filter(is_company).map(Named::identity).collect()
    }

    /// What one member's filter has refused would pass for delivered among the others.
    fn check_joiners(&self, new: &Self) -> Result<()> {
        let mut first_by_group = BTreeMap::new();
        for sink in &new.sinks {
            let is_same = |old: &&NamedSink| {
                old.channel == sink.channel
                    && old.shared.consumer(&old.name) == sink.shared.consumer(&sink.name)
            };
            let (Some(group), Some(old)) = (&sink.shared.group, self.sinks.iter().find(is_same))
            else {
                continue;
            };
            let first = *first_by_group.entry(group).or_insert(old);
            if first.shared.filter != old.shared.filter {
                return Err(Error::Pipeline(format!(
                    "sinks.{}.group: its filter has differed from that of `{}`; give both the same filter, let them catch up, and then group them",
                    sink.name, first.name
                )));
            }
        }
        Ok(())
    }

    /// Refuses what would lose events, or need a log to be closed.
    pub(crate) fn check_can_become(&self, new: &Self) -> Result<()> {
        self.check_joiners(new)?;
        let limits = |options: &logweir_wal::Options| {
            (options.bytes_max, options.segment_bytes, options.free_bytes_min, options.on_damage)
        };
        let changed_channel = self
            .channels
            .iter()
            .find(|(name, options)| new.channels.get(*name).map(limits) != Some(limits(options)));
        let key = match changed_channel {
            _ if self.data_dir != new.data_dir => "data_dir".into(),
            Some((name, _)) => format!("channels.{name}"),
            None => return Ok(()),
        };
        Err(Error::Pipeline(format!(
            "{key}: a reload cannot change or remove it; put it back, or restart the agent"
        )))
    }
}
