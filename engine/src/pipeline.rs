//! Runs sources as tasks and sinks on threads, and stops them in the order that loses nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::{Delivery, Goal};
use logweir_wal::Channel;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use crate::builder::Opened;
use crate::error::Context;
use crate::keys::Keys;
use crate::source::SourceGauges;
use crate::{Builder, CancellationToken, Error, Result, Source, SourceContext};

/// Running sources, channels and sinks.
///
/// Dropping it is as safe as a crash: whatever is not yet published stays in the log.
pub struct Pipeline {
    channels: BTreeMap<String, Channel>,
    sources: JoinSet<Result<()>>,
    sinks: JoinSet<Result<()>>,
    stop_sources: CancellationToken,
    goal: watch::Sender<Option<Goal>>,
    stop_timeout: Duration,
}

impl Pipeline {
    /// Begins to describe a pipeline whose logs lie in `data_dir`.
    pub fn builder(data_dir: impl Into<PathBuf>) -> Builder {
        Builder::new(data_dir.into())
    }

    pub(crate) fn start(opened: Opened) -> Self {
        let mut pipeline = Self {
            channels: opened.channels,
            sources: JoinSet::new(),
            sinks: JoinSet::new(),
            stop_sources: CancellationToken::new(),
            goal: watch::Sender::new(Some(Goal::KeepUp)),
            stop_timeout: opened.stop_timeout,
        };
        for delivery in opened.deliveries {
            pipeline.sinks.spawn(on_own_thread(delivery, pipeline.goal.subscribe()));
        }
        let mut keys_by_channel = BTreeMap::new();
        for (name, channel) in &pipeline.channels {
            let keys = Keys::new(channel.clone());
            pipeline.sinks.spawn(index_keys(keys.clone(), pipeline.goal.subscribe()));
            keys_by_channel.insert(name, keys);
        }
        for (part, channel) in opened.sources {
            let run = part.inner.run(SourceContext {
                channel: pipeline.channels[&channel].clone(),
                stop: pipeline.stop_sources.clone(),
                keys: keys_by_channel[&channel].clone(),
                interceptors: Arc::new([]),
                marks_events: opened.marks_events,
                gauges: SourceGauges::new(&part.name).into(),
            });
            pipeline.sources.spawn(async {
                run.await.map_err(|cause| Error::Source { name: part.name, cause })
            });
        }
        pipeline
    }

    /// The only channel or, of several, the first by name. Events can be committed to it directly.
    pub fn channel(&self) -> &Channel {
        self.channels.values().next().expect("a pipeline has a channel")
    }

    /// All channels, in order of name.
    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.channels.values()
    }

    /// The channel of this name.
    pub fn channel_named(&self, name: &str) -> Option<&Channel> {
        self.channels.get(name)
    }

    /// Runs until `shutdown` completes, or a source or a log fails, and then stops.
    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let failed = async {
            tokio::select! {
                Err(error) = join_all(&mut self.sources) => error,
                Err(error) = join_all(&mut self.sinks) => error,
                else => std::future::pending().await,
            }
        };
        let failure = tokio::select! {
            () = shutdown => None,
            error = failed => Some(error),
        };
        let stopped = self.stop().await;
        failure.map_or(stopped, Err)
    }

    /// Stops the sources, lets the sinks catch up, publishes what is open and closes the logs.
    /// What cannot be delivered within the stop timeout stays in the log for the next start.
    pub async fn stop(mut self) -> Result<()> {
        let started = Instant::now();
        let quarter = self.stop_timeout.min(Duration::from_secs(86_400)) / 4;
        self.stop_sources.cancel();
        let mut outcome =
            timeout_at(started + quarter, join_all(&mut self.sources)).await.unwrap_or(Ok(()));
        self.sources.shutdown().await;

        // Publishing takes time too, so catching up may use only half of it.
        for (goal, quarters) in [(Goal::Drain, 2), (Goal::Finish, 4)] {
            self.aim_at(Some(goal));
            while let Ok(Err(error)) =
                timeout_at(started + quarter * quarters, join_all(&mut self.sinks)).await
            {
                outcome = outcome.and(Err(error));
            }
        }

        for channel in std::mem::take(&mut self.channels).into_values() {
            for (name, consumer) in
                channel.status().consumers.iter().filter(|(_, consumer)| consumer.backlog > 0)
            {
                tracing::warn!(
                    "sink {name}: {} events stay in the log for the next start",
                    consumer.backlog
                );
            }
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || channel.close()).await {
                outcome = outcome.and(Err(error.into()));
            }
        }
        outcome
    }

    fn aim_at(&self, goal: Option<Goal>) {
        self.goal.send_replace(goal);
        self.channels.values().for_each(Channel::wake_consumers);
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.aim_at(None);
    }
}

/// Waits for every task, or for the first that fails.
async fn join_all(tasks: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = tasks.join_next().await {
        ended.map_err(|error| Error::Pipeline(error.to_string()))??;
    }
    Ok(())
}

/// Not in the runtime's blocking pool, where a stuck sink would keep the runtime from shutting down.
async fn on_own_thread(delivery: Delivery, goal: watch::Receiver<Option<Goal>>) -> Result<()> {
    let ((sender, ended), dir) =
        (oneshot::channel(), delivery.consumer().channel().dir().to_owned());
    let thread = std::thread::Builder::new().name("logweir-sink".into());
    thread
        .spawn(move || sender.send(deliver(delivery, &goal)))
        .or_io("start a thread to read", dir)?;
    ended.await.map_err(|_| Error::Pipeline("a sink's thread panicked".into()))?
}

/// Keeps a channel's index of idempotency keys up to date, from the first key on.
async fn index_keys(keys: Arc<Keys>, mut goal: watch::Receiver<Option<Goal>>) -> Result<()> {
    if !keys.are_in_use() {
        tokio::select! {
            () = keys.wanted() => {}
            _ = goal.changed() => return Ok(()),
        }
    }
    let indexer = tokio::task::spawn_blocking(move || keys.indexer()).await;
    on_own_thread(indexer.map_err(|error| Error::Pipeline(error.to_string()))??, goal).await
}

fn deliver(mut delivery: Delivery, goal: &watch::Receiver<Option<Goal>>) -> Result<()> {
    // A stop does not wait for a failing destination.
    delivery.run(|delivery| {
        goal.borrow().filter(|goal| *goal == Goal::KeepUp || delivery.trouble().is_none())
    })?;
    if delivery.trouble().is_some() && goal.borrow().is_some() {
        delivery.step(Goal::Finish)?;
    }
    Ok(())
}
