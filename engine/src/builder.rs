//! Gathers the parts of a pipeline, checks that they fit, and opens its logs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use logweir_sinks::{Delivery, Sink};
use logweir_wal::disk::Access;
use logweir_wal::{Channel, Inspection, LocalDisk, Options};

use crate::error::Context;
use crate::replay::Replayer;
use crate::source::AnySource;
use crate::{Error, Pipeline, Result, Route, Source, keys, route};

/// The name of the channel that a pipeline has if it is given none.
pub const DEFAULT_CHANNEL: &str = "main";

pub(crate) struct Part<T> {
    pub name: String,
    /// `None` stands for the only channel.
    channel: Option<String>,
    pub inner: T,
}

/// Describes a [`Pipeline`].
#[must_use]
pub struct Builder {
    data_dir: PathBuf,
    channels: BTreeMap<String, Options>,
    sources: Vec<Part<AnySource>>,
    sinks: Vec<Part<Box<dyn Sink>>>,
    routes: BTreeMap<String, Route>,
    retired_sinks: BTreeSet<String>,
    stop_timeout: Duration,
}

/// A pipeline whose logs are open, and of which nothing runs yet.
pub(crate) struct Opened {
    pub channels: BTreeMap<String, Channel>,
    /// Each with its channel's name.
    pub sources: Vec<(Part<AnySource>, String)>,
    pub deliveries: Vec<Delivery>,
    /// Whether any sink filters by source.
    pub marks_events: bool,
    pub stop_timeout: Duration,
}

impl Builder {
    pub(crate) fn new(data_dir: PathBuf) -> Self {
        Self {
            data_dir,
            channels: BTreeMap::new(),
            sources: Vec::new(),
            sinks: Vec::new(),
            routes: BTreeMap::new(),
            retired_sinks: BTreeSet::new(),
            stop_timeout: Duration::from_secs(30),
        }
    }

    /// Adds a channel, whose log is the folder of this name in the data folder.
    pub fn channel(mut self, name: &str, options: Options) -> Self {
        self.channels.insert(name.into(), options);
        self
    }

    /// Adds a source that feeds the only channel.
    pub fn source(self, name: &str, source: impl Source) -> Self {
        self.add_source(None, name, source)
    }

    /// Adds a source that feeds one of several channels.
    pub fn source_into(self, channel: &str, name: &str, source: impl Source) -> Self {
        self.add_source(Some(channel), name, source)
    }

    fn add_source(mut self, channel: Option<&str>, name: &str, source: impl Source) -> Self {
        let inner = AnySource::new(source);
        self.sources.push(Part { name: name.into(), channel: channel.map(Into::into), inner });
        self
    }

    /// Adds a sink that gets every event of the only channel. The log remembers it by this name.
    pub fn sink(self, name: &str, sink: impl Sink + 'static) -> Self {
        self.add_sink(None, name, sink)
    }

    /// Adds a sink that gets every event of one of several channels.
    pub fn sink_from(self, channel: &str, name: &str, sink: impl Sink + 'static) -> Self {
        self.add_sink(Some(channel), name, sink)
    }

    fn add_sink(mut self, channel: Option<&str>, name: &str, sink: impl Sink + 'static) -> Self {
        self.sinks.push(Part {
            name: name.into(),
            channel: channel.map(Into::into),
            inner: Box::new(sink),
        });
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
        for channel in Vec::from_iter(self.channels.keys().cloned()) {
            self = self.source_into(&channel, "dead-letter replay", Replayer);
        }
        if let Some(Part { name, .. }) = self.sinks.iter().find(|part| part.name.starts_with('.')) {
            return Err(Error::Pipeline(format!(
                "the sink `{name}` has a name that starts with a dot; rename it"
            )));
        }
        let names: Vec<&str> = self.channels.keys().map(String::as_str).collect();
        let resolve = |name: &str, channel: &Option<String>| {
            resolve_channel(channel.as_deref(), &names)
                .map_err(|problem| Error::Pipeline(format!("{name}: {problem}")))
        };
        let source_channels = self
            .sources
            .iter()
            .map(|part| resolve(&part.name, &part.channel))
            .collect::<Result<Vec<_>>>()?;
        let sink_channels = self
            .sinks
            .iter()
            .map(|part| resolve(&part.name, &part.channel))
            .collect::<Result<Vec<_>>>()?;

        let routes: Vec<_> = self
            .sinks
            .iter()
            .map(|part| self.routes.remove(&part.name).unwrap_or_default())
            .collect();
        let named = self.sinks.iter().zip(&sink_channels).zip(&routes);
        route::check(named.map(|((part, channel), route)| (part.name.as_str(), *channel, route)))
            .map_err(|(name, problem)| Error::Pipeline(format!("{name}: {problem}")))?;
        if let Some(name) = self.routes.keys().next() {
            return Err(Error::Pipeline(format!(
                "there is a route for `{name}`, but no such sink"
            )));
        }
        let marks_events = routes
            .iter()
            .flat_map(|route| &route.filter)
            .any(|filter| filter.sources().next().is_some());

        let mut channels = BTreeMap::new();
        for (name, options) in &self.channels {
            check_channel_name(name).map_err(Error::Pipeline)?;
            options
                .disk
                .create_dirs(&self.data_dir, Access::Owner)
                .or_io("create", &self.data_dir)?;
            let channel = Channel::open(self.data_dir.join(name), options.clone())?;
            let sinks =
                self.sinks.iter().zip(&sink_channels).filter(|(_, channel)| **channel == name);
            self.refuse_orphaned_backlog(
                &channel,
                &sinks.map(|(part, _)| part.name.as_str()).collect(),
            )?;
            channels.insert(name.clone(), channel);
        }
        warn_of_other_logs(&self.data_dir, &names);

        // Every consumer exists before any is removed or runs, or the log could release too much.
        let mut routed = BTreeMap::<_, Vec<_>>::new();
        for ((part, channel), route) in self.sinks.into_iter().zip(sink_channels).zip(routes) {
            let delivery = Delivery::new(channels[channel].consumer(&part.name)?, part.inner);
            routed.entry(channel).or_default().push((delivery, route));
        }
        let deliveries = routed.into_values().flat_map(route::apply).collect();
        for channel in channels.values() {
            for name in channel.status().consumers.keys().filter(|name| *name != keys::CONSUMER) {
                match channel.remove_consumer(name) {
                    Err(logweir_wal::Error::ConsumerInUse { .. }) => {}
                    removed => removed.map(|()| {
                        tracing::info!("the log no longer keeps events for the sink {name}")
                    })?,
                }
            }
        }
        let sources = self
            .sources
            .into_iter()
            .zip(source_channels.iter().map(|name| (*name).to_owned()))
            .collect();
        Ok(Opened { channels, sources, deliveries, marks_events, stop_timeout: self.stop_timeout })
    }

    fn refuse_orphaned_backlog(&self, channel: &Channel, sinks: &BTreeSet<&str>) -> Result<()> {
        for (name, consumer) in channel.status().consumers {
            if consumer.backlog > 0
                && name != keys::CONSUMER
                && !sinks.contains(name.as_str())
                && !self.retired_sinks.contains(&name)
            {
                return Err(Error::Pipeline(format!(
                    "the log in {} holds {} events for a sink named `{name}`, and there is no such sink now; give it that name again, or discard them with `retired_sinks = [\"{name}\"]`",
                    channel.dir().display(),
                    consumer.backlog,
                )));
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
