//! Gathers the parts of a pipeline, checks that they fit, and opens its logs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use logweir_sinks::Sink;
use logweir_wal::disk::Access;
use logweir_wal::{Channel, ConsumerStatus, Inspection, LocalDisk, Options};

use crate::admin::Serving;
use crate::error::Context;
use crate::source::AnySource;
use crate::{AdminServer, Config, Error, Pipeline, Result, Route, Source, keys, route};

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
        self.channel = resolved
            .map_err(|problem| Error::Pipeline(format!("{}: {problem}", self.name)))?
            .into();
        Ok(())
    }
}

/// Describes a [`Pipeline`].
#[must_use]
pub struct Builder {
    data_dir: PathBuf,
    channels: BTreeMap<String, Options>,
    pub(crate) sources: Vec<Part<AnySource>>,
    pub(crate) sinks: Vec<SinkPart>,
    routes: BTreeMap<String, Route>,
    retired_sinks: BTreeSet<String>,
    stop_timeout: Duration,
    pub(crate) config: Option<Config>,
}

/// A pipeline whose logs are open, and of which nothing runs yet.
pub(crate) struct Opened {
    pub channels: BTreeMap<String, Channel>,
    pub sources: Vec<Part<AnySource>>,
    pub sinks: Vec<SinkPart>,
    pub stop_timeout: Duration,
    pub config: Option<Config>,
}

impl Builder {
    pub(crate) fn new(data_dir: PathBuf) -> Self {
        let (channels, sources, sinks, routes, retired_sinks, config) = Default::default();
        Self {
            data_dir,
            channels,
            sources,
            sinks,
            routes,
            retired_sinks,
            stop_timeout: STOP_TIMEOUT,
            config,
        }
    }

    /// Adds a channel, whose log is the folder of this name in the data folder.
    pub fn channel(mut self, name: &str, options: Options) -> Self {
        self.channels.insert(name.into(), options);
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
        self.retired_sinks.insert(name.into());
        self
    }

    /// How long [`Pipeline::stop`] may take. Default: 30 seconds.
    pub fn stop_timeout(self, stop_timeout: Duration) -> Self {
        Self { stop_timeout, ..self }
    }

    /// Opens the logs, recovering from any crash, and starts the sinks and the sources.
    pub async fn start(self) -> Result<Pipeline> {
        let opened = tokio::task::spawn_blocking(|| self.open()).await;
        Ok(Pipeline::start(opened.map_err(|error| Error::Pipeline(error.to_string()))??))
    }

    fn open(mut self) -> Result<Opened> {
        if self.channels.is_empty() {
            self.channels.insert(DEFAULT_CHANNEL.into(), Options::default());
        }
        let names: Vec<&str> = self.channels.keys().map(String::as_str).collect();
        self.sources.iter_mut().try_for_each(|part| part.resolve_channel(&names))?;
        self.sinks.iter_mut().try_for_each(|part| part.resolve_channel(&names))?;
        if let Some(name) =
            self.routes.keys().find(|name| self.sinks.iter().all(|sink| sink.name != **name))
        {
            return Err(Error::Pipeline(format!(
                "there is a route for `{name}`, but no such sink"
            )));
        }
        for Part { name, inner: (_, route), .. } in &mut self.sinks {
            *route = self.routes.get(name).unwrap_or(route).clone();
        }
        route::check(self.sinks.iter().map(|part| (&*part.name, &*part.channel, &part.inner.1)))
            .map_err(|(name, problem)| Error::Pipeline(format!("sink {name}: {problem}")))?;

        let (mut channels, mut unwanted) = (BTreeMap::new(), Vec::new());
        let consumers_of = |channel: &str| {
            let sinks = self.sinks.iter().filter(|part| part.channel == channel);
            Vec::from_iter(sinks.map(|part| part.inner.1.consumer(&part.name).to_owned()))
        };
        for (name, options) in &self.channels {
            let channel = open_channel(&self.data_dir, name, options)?;
            unwanted.push(orphans(
                &channel,
                &consumers_of(name).into_iter().collect(),
                &self.retired_sinks,
            )?);
            channels.insert(name.clone(), channel);
        }
        warn_of_other_logs(&self.data_dir, &names);

        // Every consumer exists before any is removed or runs, or the log could release too much.
        for ((name, channel), orphans) in channels.iter().zip(unwanted) {
            consumers_of(name).iter().try_for_each(|name| channel.consumer(name).map(drop))?;
            orphans.iter().try_for_each(|name| retire(channel, name))?;
        }
        let Self { sources, sinks, stop_timeout, config, .. } = self;
        Ok(Opened { channels, sources, sinks, stop_timeout, config })
    }
}

pub(crate) fn open_channel(data_dir: &Path, name: &str, options: &Options) -> Result<Channel> {
    check_channel_name(name).map_err(Error::Pipeline)?;
    options.disk.create_dirs(data_dir, Access::Owner).or_io("create", data_dir)?;
    Ok(Channel::open(data_dir.join(name), options.clone())?)
}

/// The consumers that no sink has. Any with a backlog must be among the `retired`.
pub(crate) fn orphans(
    channel: &Channel,
    wanted: &BTreeSet<String>,
    retired: &BTreeSet<String>,
) -> Result<Vec<String>> {
    let consumers = channel.status().consumers.into_iter();
    let check = |(name, ConsumerStatus { backlog, .. }): (String, _)| match backlog == 0
        || retired.contains(&name)
    {
        true => Ok(name),
        false => Err(Error::Pipeline(format!(
            "the log in {} holds {backlog} events for a sink named `{name}`, and there is no such sink now; give it that name again, hand them to another with `renamed_from = \"{name}\"`, or discard them with `retired_sinks = [\"{name}\"]`",
            channel.dir().display(),
        ))),
    };
    consumers
        .filter(|(name, _)| name != keys::CONSUMER && !wanted.contains(name))
        .map(check)
        .collect()
}

pub(crate) fn retire(channel: &Channel, consumer: &str) -> Result<()> {
    channel.remove_consumer(consumer)?;
    tracing::info!("the log no longer keeps events for the sink {consumer}");
    Ok(())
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
            crate::config::suggest(asked.unwrap_or_default(), names)
        )
    })
}

pub(crate) fn check_channel_name(name: &str) -> Result<(), String> {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    is_plain.then_some(()).ok_or_else(|| {
        format!("`{name}` becomes a folder's name; use only letters, digits, `-` and `_`")
    })
}

/// Renaming a channel would otherwise leave its backlog behind unnoticed.
fn warn_of_other_logs(data_dir: &Path, names: &[&str]) {
    let entries = walkdir::WalkDir::new(data_dir).min_depth(2).max_depth(2).into_iter().flatten();
    let segments = entries
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "log"));
    let folders: BTreeSet<_> =
        segments.filter_map(|entry| entry.path().parent().map(Path::to_owned)).collect();
    for folder in folders.iter().filter(|folder| {
        Inspection::is_log(&LocalDisk, folder) && !names.iter().any(|name| folder.ends_with(name))
    }) {
        tracing::warn!(
            "{} holds events of a channel that is not configured; configure it again to deliver them",
            folder.display()
        );
    }
}
