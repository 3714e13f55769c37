//! Gathers the parts of a pipeline, checks that they fit, and opens its logs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use logweir_sinks::Sink;
use logweir_wal::Options;

use crate::admin::Serving;
use crate::pipeline::blocking;
use crate::pipeline::reconcile::{Consumers, Roster, Routers, SinkEntry, SourceEntry};
use crate::source::AnySource;
use crate::{AdminServer, Config, Error, Pipeline, Result, Route, Source};

/// The name of the channel that a pipeline has if it is given none.
pub const DEFAULT_CHANNEL: &str = "main";

pub(crate) const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// A source or a sink.
pub(crate) struct Part<T> {
    pub name: String,
    /// Until it is resolved, empty stands for the only channel.
    pub channel: String,
    /// Where its events come from or go, for people to read.
    pub description: String,
    /// Whether it is one of the pipeline's own tasks, which start and stop as sources do.
    pub is_helper: bool,
    pub inner: T,
}

pub(crate) type SinkPart = Part<(Box<dyn Sink>, Route)>;

impl<T> Part<T> {
    pub(crate) fn new(name: &str, channel: &str, inner: T) -> Self {
        let (name, channel) = (name.into(), channel.into());
        Self { name, channel, description: String::new(), is_helper: false, inner }
    }

    /// The brackets keep its name apart from those that users give.
    pub(crate) fn helper(name: &str, channel: &str, inner: T) -> Self {
        Self { is_helper: true, ..Self::new(&format!("[{name}]"), channel, inner) }
    }

    fn resolve_channel(&mut self, names: &[&str]) -> Result<()> {
        // A helper that names no channel can do with any.
        let names = if self.is_helper && self.channel.is_empty() { &names[..1] } else { names };
        let resolved = resolve_channel(Some(&*self.channel).filter(|name| !name.is_empty()), names);
        self.channel =
            resolved.map_err(|problem| Error::Invalid(format!("{}: {problem}", self.name)))?.into();
        Ok(())
    }
}

/// Describes a [`Pipeline`].
#[must_use]
pub struct Builder {
    data_dir: PathBuf,
    /// A configuration's part of it. The rest is added when the pipeline starts.
    pub(crate) roster: Roster,
    pub(crate) sources: Vec<Part<AnySource>>,
    pub(crate) sinks: Vec<SinkPart>,
    routes: BTreeMap<String, Route>,
    /// The earlier names of sources, by their present ones.
    renamed_sources: BTreeMap<String, String>,
    stop_timeout: Duration,
    pub(crate) config: Option<Config>,
}

/// A pipeline whose logs are open and know its parts, and of which nothing runs yet.
pub(crate) struct Opened {
    pub roster: Roster,
    pub routers: Routers,
    pub consumers: Consumers,
    pub sources: Vec<Part<AnySource>>,
    pub sinks: Vec<SinkPart>,
    pub stop_timeout: Duration,
    pub config: Option<Config>,
}

impl Builder {
    pub(crate) fn new(data_dir: PathBuf) -> Self {
        Self {
            data_dir,
            roster: Roster::default(),
            sources: Vec::new(),
            sinks: Vec::new(),
            routes: BTreeMap::new(),
            renamed_sources: BTreeMap::new(),
            stop_timeout: STOP_TIMEOUT,
            config: None,
        }
    }

    /// Adds a channel, whose log is the folder of this name in the data folder.
    pub fn channel(mut self, name: &str, options: Options) -> Self {
        self.roster.channels.entry(name.into()).or_default().options = options;
        self
    }

    /// Adds a source that feeds the only channel.
    pub fn source(self, name: &str, source: impl Source) -> Self {
        self.source_into("", name, source)
    }

    /// Adds a source that feeds one of several channels.
    pub fn source_into(mut self, channel: &str, name: &str, source: impl Source) -> Self {
        self.sources.push(Part::new(name, channel, AnySource::new(source)));
        self
    }

    /// Adds a sink that gets every event of the only channel. The log remembers it by this name.
    pub fn sink(self, name: &str, sink: impl Sink + 'static) -> Self {
        self.sink_from("", name, sink)
    }

    /// Adds a sink that gets every event of one of several channels.
    pub fn sink_from(mut self, channel: &str, name: &str, sink: impl Sink + 'static) -> Self {
        self.sinks.push(Part::new(name, channel, (Box::new(sink), Route::default())));
        self
    }

    /// Serves the pipeline's health, metrics and status page until it has stopped.
    pub fn admin(mut self, server: AdminServer) -> Self {
        self.sources.push(Part::helper("admin server", "", AnySource::new(Serving(server))));
        self
    }

    /// Narrows what the sink of this name gets.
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
    pub async fn start(self) -> Result<Pipeline> {
        Ok(Pipeline::start(blocking(|| self.open()).await?))
    }

    fn open(mut self) -> Result<Opened> {
        self.complete_roster()?;
        let Self { data_dir, roster, sources, sinks, stop_timeout, config, .. } = self;
        let mut routers = Routers::new();
        roster.open_channels(&data_dir, &mut routers)?;
        roster.check(&routers)?;
        let consumers = roster.apply(&data_dir, &mut routers)?;
        roster.empty_retired_channels(&mut routers)?;
        for router in routers.values() {
            for consumer in router.leaving()? {
                router.release(&consumer)?;
            }
        }
        Ok(Opened { roster, routers, consumers, sources, sinks, stop_timeout, config })
    }

    fn complete_roster(&mut self) -> Result<()> {
        let roster = &mut self.roster;
        if roster.channels.is_empty() {
            roster.channels.insert(DEFAULT_CHANNEL.into(), Default::default());
        }
        let names: Vec<&str> = roster.channels.keys().map(String::as_str).collect();
        self.sources.iter_mut().try_for_each(|part| part.resolve_channel(&names))?;
        self.sinks.iter_mut().try_for_each(|part| part.resolve_channel(&names))?;
        if let Some(name) =
            self.routes.keys().find(|name| self.sinks.iter().all(|sink| sink.name != **name))
        {
            return Err(Error::Invalid(format!("there is a route for `{name}`, but no such sink")));
        }

        let configured = std::mem::take(&mut roster.sinks);
        for Part { name, channel, inner: (_, route), .. } in &mut self.sinks {
            *route = self.routes.get(name).unwrap_or(route).clone();
            let entry = configured.iter().find(|it| it.name == *name && it.channel == *channel);
            roster.sinks.push(SinkEntry {
                name: name.clone(),
                channel: channel.clone(),
                destination: entry.map(|entry| entry.destination.clone()).unwrap_or_default(),
                route: route.clone(),
            });
        }
        for Part { name, channel, .. } in self.sources.iter().filter(|part| !part.is_helper) {
            if !roster.sources.iter().any(|it| it.name == *name && it.channel == *channel) {
                let (name, channel) = (name.clone(), channel.clone());
                roster.sources.push(SourceEntry { name, channel, ..SourceEntry::default() });
            }
        }
        for source in &mut roster.sources {
            if let Some(earlier) = self.renamed_sources.get(&source.name) {
                source.renamed_from = Some(earlier.clone());
            }
        }
        Ok(())
    }
}

/// The channel that a source or a sink means.
pub(crate) fn resolve_channel<'a>(
    asked: Option<&str>,
    names: &[&'a str],
) -> Result<&'a str, String> {
    let found = match (asked, names) {
        (None, [only]) => Some(only),
        (None, _) => {
            return Err(format!(
                "there are several channels, so name one of {} as its `channel`",
                names.join(", ")
            ));
        }
        (Some(asked), _) => names.iter().find(|name| **name == asked),
    };
    found.copied().ok_or_else(|| {
        format!(
            "there is no such channel; {}",
            logweir_sinks::settings::values::suggest(asked.unwrap_or_default(), names)
        )
    })
}
