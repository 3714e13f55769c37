//! Turns a configuration into the parts of a pipeline: all of them, or those that have changed.

use std::collections::BTreeSet;

use crate::config::{Config, Named, NamedSink, NamedSource};
use crate::pipeline::builder::{Part, SinkPart};
use crate::pipeline::reconcile::{ChannelEntry, Roster, SinkEntry, SourceEntry};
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
        builder.roster = self.roster();
        builder.sinks = self.build_sinks(|_| true)?;
        Ok(builder)
    }

    pub(crate) fn roster(&self) -> Roster {
        let sources = self.sources.iter().map(|source| SourceEntry {
            name: source.name.clone(),
            channel: source.channel.clone(),
            kind: Some(source.kind),
            renamed_from: source.shared.renamed_from.clone(),
            origin: source.settings.origin(),
        });
        let sinks = self.sinks.iter().map(|sink| SinkEntry {
            name: sink.name.clone(),
            channel: sink.channel.clone(),
            destination: sink.settings.destination_key(),
            route: sink.shared.clone(),
        });
        let (channels, retired) = (self.channels.clone(), self.retired.clone());
        Roster { channels, sources: sources.collect(), sinks: sinks.collect(), retired }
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
                let source = AnySource::new(Intercepted::new(
                    settings.open()?,
                    shared.interceptors.0.clone(),
                ));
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

    /// The names of the sinks that `other` lacks, or has in another form.
    pub(crate) fn sinks_unlike(&self, other: &Self) -> BTreeSet<String> {
        let is_new =
            |sink: &&NamedSink| other.sinks.iter().all(|it| it.identity() != sink.identity());
        self.sinks.iter().filter(is_new).map(|sink| sink.name.clone()).collect()
    }

    /// Refuses what would need a log to be closed.
    pub(crate) fn check_can_become(&self, new: &Self) -> Result<()> {
        let limits = |ChannelEntry { options, .. }: &ChannelEntry| {
            (options.bytes_max, options.segment_bytes, options.free_bytes_min, options.on_damage)
        };
        let changed_channel = self
            .channels
            .iter()
            .find(|(name, channel)| new.channels.get(*name).map(limits) != Some(limits(channel)));
        let key = match changed_channel {
            _ if self.data_dir != new.data_dir => "data_dir".into(),
            Some((name, _)) => format!("channels.{name}"),
            None => return Ok(()),
        };
        Err(Error::NeedsRestart { key })
    }
}
