//! Gathers the parts of a pipeline, and checks that they fit together.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use logweir_sinks::Sink;
use logweir_wal::Options;

use super::parts::{SinkPart, SourcePart};
use crate::config::roster::{Roster, SinkEntry, SourceEntry, resolve_channel};
use crate::config::{DEFAULT_CHANNEL, STOP_TIMEOUT};
use crate::source::AnySource;
use crate::status::SinkInfo;
use crate::{AdminServer, Config, Error, Pipeline, Result, Route, Source};

/// A source or a sink that the caller added, with its name and its channel, if it names one.
type Added<T> = (String, Option<String>, T);

/// Describes a [`Pipeline`]. Get one from [`Pipeline::builder`] or [`Config::builder`].
#[must_use]
pub struct Builder {
    pub(super) data_dir: PathBuf,
    pub(super) stop_timeout: Duration,
    pub(super) config: Option<Config>,
    pub(super) configured_admin: Option<AdminServer>,
    pub(super) added_admins: Vec<AdminServer>,
    // These three hold a configuration's parts. The added parts join them in `start`, when all
    // channels are known.
    pub(super) roster: Roster,
    pub(super) sources: Vec<SourcePart>,
    pub(super) sinks: Vec<SinkPart>,
    added_sources: Vec<Added<AnySource>>,
    added_sinks: Vec<Added<Box<dyn Sink>>>,
    routes: BTreeMap<String, Route>,
    /// The earlier names of sources, by their present names.
    renamed_sources: BTreeMap<String, String>,
}

impl Builder {
    pub(super) fn new(data_dir: PathBuf) -> Self {
        Self {
            data_dir,
            stop_timeout: STOP_TIMEOUT,
            config: None,
            configured_admin: None,
            added_admins: Vec::new(),
            roster: Roster::default(),
            sources: Vec::new(),
            sinks: Vec::new(),
            added_sources: Vec::new(),
            added_sinks: Vec::new(),
            routes: BTreeMap::new(),
            renamed_sources: BTreeMap::new(),
        }
    }

    /// Adds a channel, whose log is the folder of this name in the data folder.
    pub fn channel(mut self, name: &str, options: Options) -> Self {
        self.roster.channels.entry(name.into()).or_default().options = options;
        self
    }

    /// Adds a source that feeds the only channel.
    pub fn source(mut self, name: &str, source: impl Source) -> Self {
        self.added_sources.push((name.into(), None, AnySource::new(source)));
        self
    }

    /// Adds a source that feeds one of several channels.
    pub fn source_into(mut self, channel: &str, name: &str, source: impl Source) -> Self {
        self.added_sources.push((name.into(), Some(channel.into()), AnySource::new(source)));
        self
    }

    /// Adds a sink that gets every event of the only channel. The log remembers it by this name.
    pub fn sink(mut self, name: &str, sink: impl Sink + 'static) -> Self {
        self.added_sinks.push((name.into(), None, Box::new(sink)));
        self
    }

    /// Adds a sink that gets every event of one of several channels.
    pub fn sink_from(mut self, channel: &str, name: &str, sink: impl Sink + 'static) -> Self {
        self.added_sinks.push((name.into(), Some(channel.into()), Box::new(sink)));
        self
    }

    /// Serves the pipeline's health, metrics and status page until the pipeline has stopped.
    pub fn admin(mut self, server: AdminServer) -> Self {
        self.added_admins.push(server);
        self
    }

    /// Gives the sink of this name a filter, a group or an earlier name.
    pub fn route(mut self, sink: &str, route: Route) -> Self {
        self.routes.insert(sink.into(), route);
        self
    }

    /// Discards the events that still wait for a sink which the pipeline no longer has. Without
    /// this, such a backlog keeps the pipeline from starting.
    pub fn retire_sink(mut self, name: &str) -> Self {
        self.roster.retired.sinks.insert(name.into());
        self
    }

    /// Gives the source `name` the progress that was recorded under its earlier name.
    pub fn rename_source(mut self, earlier: &str, name: &str) -> Self {
        self.renamed_sources.insert(name.into(), earlier.into());
        self
    }

    /// Forgets the progress of a source which the pipeline no longer has. Without this, a new source
    /// in its place keeps the pipeline from starting, since it might read the same input again.
    pub fn retire_source(mut self, name: &str) -> Self {
        self.roster.retired.sources.insert(name.into());
        self
    }

    /// Gives the channel `name` the log that it had under its earlier name.
    pub fn rename_channel(mut self, earlier: &str, name: &str) -> Self {
        self.roster.channels.entry(name.into()).or_default().renamed_from = Some(earlier.into());
        self
    }

    /// Discards the events and the progress of a channel which the pipeline no longer has. Without
    /// this, they keep the pipeline from starting.
    pub fn retire_channel(mut self, name: &str) -> Self {
        self.roster.retired.channels.insert(name.into());
        self
    }

    /// How long [`Pipeline::stop`] may take. Default: 30 seconds.
    pub fn stop_timeout(self, stop_timeout: Duration) -> Self {
        Self { stop_timeout, ..self }
    }

    /// Opens the logs, recovering from any crash, and starts the sinks and the sources.
    pub async fn start(mut self) -> Result<Pipeline> {
        if self.roster.channels.is_empty() {
            self.roster.channels.insert(DEFAULT_CHANNEL.into(), Default::default());
        }
        self.enter_sources()?;
        self.enter_sinks()?;
        Pipeline::start(self).await
    }

    fn channel_of(&self, part: &str, named: Option<String>) -> Result<String> {
        resolve_channel(named, &self.roster.channels)
            .map_err(|problem| Error::Invalid(format!("{part}: {problem}")))
    }

    /// Enters the added sources and the renamings in the roster.
    fn enter_sources(&mut self) -> Result<()> {
        for (name, channel, source) in std::mem::take(&mut self.added_sources) {
            let channel = self.channel_of(&name, channel)?;
            if !self.roster.sources.iter().any(|it| it.name == name && it.channel == channel) {
                let (name, channel) = (name.clone(), channel.clone());
                self.roster.sources.push(SourceEntry { name, channel, ..SourceEntry::default() });
            }
            self.sources.push(SourcePart { name, channel, origin: String::new(), source });
        }
        for source in &mut self.roster.sources {
            if let Some(earlier) = self.renamed_sources.get(&source.name) {
                source.renamed_from = Some(earlier.clone());
            }
        }
        Ok(())
    }

    /// Enters the added sinks and the routes in the roster.
    fn enter_sinks(&mut self) -> Result<()> {
        for (name, channel, sink) in std::mem::take(&mut self.added_sinks) {
            let channel = self.channel_of(&name, channel)?;
            let info =
                SinkInfo { name: name.clone(), channel: channel.clone(), ..Default::default() };
            self.sinks.push(SinkPart { info, sink });
            self.roster.sinks.push(SinkEntry { name, channel, ..SinkEntry::default() });
        }
        for (name, route) in &self.routes {
            if self.sinks.iter().all(|sink| sink.info.name != *name) {
                let problem = format!("there is a route for `{name}`, but no such sink");
                return Err(Error::Invalid(problem));
            }
            for entry in self.roster.sinks.iter_mut().filter(|entry| entry.name == *name) {
                entry.route = route.clone();
            }
            for sink in self.sinks.iter_mut().filter(|sink| sink.info.name == *name) {
                sink.info.group = route.group.clone();
            }
        }
        Ok(())
    }
}
