//! Starts and stops sinks, each on a thread of its own.

use std::sync::Arc;

use logweir_sinks::{Delivery, Goal, Router};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::blocking;
use crate::error::Context;
use crate::pipeline::builder::SinkPart;
use crate::pipeline::reconcile::{Consumers, Routers};
use crate::source::shared::idempotency::IdempotencyKeys;
use crate::{CancellationToken, Error, Monitor, Result};

pub(super) struct Sinks {
    pub tasks: JoinSet<Result<()>>,
    /// Also those that were replaced or removed, until they have ended.
    running: Vec<Running>,
    indexers_goal: watch::Sender<Option<Goal>>,
    monitor: Monitor,
}

struct Running {
    name: String,
    channel: String,
    consumer: String,
    /// `None` abandons the sink, as a crash would.
    goal: watch::Sender<Option<Goal>>,
    ended: CancellationToken,
}

impl Sinks {
    pub(super) fn new(monitor: Monitor) -> Self {
        let indexers_goal = watch::Sender::new(Some(Goal::KeepUp));
        Self { tasks: JoinSet::new(), running: Vec::new(), indexers_goal, monitor }
    }

    /// Starts sinks whose routes are applied. One that has the consumer of a running sink takes
    /// over once that has delivered what it holds. Running sinks that the routes lack leave.
    pub(super) fn switch(
        &mut self,
        parts: Vec<SinkPart>,
        routers: &Routers,
        consumers: &Consumers,
    ) {
        self.running.retain(|sink| !sink.ended.is_cancelled());
        for sink in &self.running {
            let heir = consumers[&sink.channel].iter().find(|(_, it)| **it == sink.consumer);
            let is_new =
                |name| parts.iter().any(|it| it.name == name && it.channel == sink.channel);
            match heir.map(|(name, _)| name.as_str()) {
                Some(name) if is_new(name) => drop(sink.goal.send_replace(Some(Goal::Finish))),
                None if *sink.goal.borrow() == Some(Goal::KeepUp) => {
                    sink.goal.send_replace(Some(Goal::Leave));
                }
                _ => {}
            }
            if heir.is_some_and(|(name, _)| *name != sink.name) {
                self.monitor.forget_sink(&sink.name, &sink.channel, &sink.consumer);
            }
        }
        wake_all(routers);
        for part in parts {
            let consumer = consumers[&part.channel][&part.name].clone();
            let router = routers[&part.channel].clone();
            self.start(part, router, consumer);
        }
    }

    fn start(&mut self, part: SinkPart, router: Router, consumer: String) {
        let (tally, monitor) = (self.monitor.add_sink(&part, &consumer), self.monitor.clone());
        let SinkPart { name, channel, inner: (sink, _), .. } = part;
        let same_consumer = |old: &&Running| old.channel == channel && old.consumer == consumer;
        let predecessors = self.running.iter().filter(same_consumer).map(|old| old.ended.clone());
        let predecessors: Vec<_> = predecessors.collect();
        let ((sender, goal), ended) =
            (watch::channel(Some(Goal::KeepUp)), CancellationToken::new());
        let guard = ended.clone().drop_guard();
        self.running.push(Running {
            name: name.clone(),
            channel: channel.clone(),
            consumer: consumer.clone(),
            goal: sender,
            ended,
        });
        self.tasks.spawn(async move {
            let _guard = guard;
            for ended in predecessors {
                ended.cancelled().await;
            }
            let exists = |router: &Router, consumer: &str| {
                router.channel().status().consumers.contains_key(consumer)
            };
            // It may have been removed, and released by its predecessor, before it could start.
            if exists(&router, &consumer) {
                let log = router.channel().consumer(&consumer)?.labelled(&name);
                let delivery = Delivery::new(log, sink).routed_by(&router).with_tally(tally);
                on_own_thread(delivery, goal.clone()).await?;
            }
            if *goal.borrow() != Some(Goal::Leave) {
                return Ok(());
            }
            blocking(move || {
                router.release(&consumer)?;
                if !exists(&router, &consumer) {
                    monitor.forget_sink(&name, &channel, &consumer);
                }
                Ok(())
            })
            .await
        });
    }

    /// The name of the latest sink that had this consumer.
    pub(super) fn name_of<'a>(&'a self, channel: &str, consumer: &'a str) -> &'a str {
        let sink = self.running.iter().rfind(|it| it.channel == channel && it.consumer == consumer);
        sink.map_or(consumer, |sink| &sink.name)
    }

    pub(super) fn aim_at(&self, goal: Option<Goal>, routers: &Routers) {
        // A sink that is finishing for its successor has nothing to drain.
        let is_aimed = |sink: &&Running| {
            goal != Some(Goal::Drain) || *sink.goal.borrow() != Some(Goal::Finish)
        };
        for sender in self.running.iter().filter(is_aimed).map(|sink| &sink.goal) {
            sender.send_replace(goal);
        }
        self.indexers_goal.send_replace(goal);
        wake_all(routers);
    }

    /// Keeps a channel's index of idempotency keys up to date, from the first key on.
    pub(super) fn index_keys(&mut self, keys: Arc<IdempotencyKeys>) {
        let mut goal = self.indexers_goal.subscribe();
        self.tasks.spawn(async move {
            if !keys.are_in_use() {
                tokio::select! {
                    () = keys.wanted() => {}
                    _ = goal.changed() => return Ok(()),
                }
            }
            on_own_thread(blocking(move || Ok(keys.indexer()?)).await?, goal).await
        });
    }
}

fn wake_all(routers: &Routers) {
    for router in routers.values() {
        router.channel().wake_consumers();
    }
}

/// Not in the runtime's blocking pool, where a stuck sink would keep the runtime from shutting down.
async fn on_own_thread(delivery: Delivery, goal: watch::Receiver<Option<Goal>>) -> Result<()> {
    let ((sender, ended), dir) =
        (oneshot::channel(), delivery.consumer().channel().dir().to_owned());
    let thread = std::thread::Builder::new().name("logweir-sink".into());
    thread
        .spawn(move || sender.send(deliver(delivery, &goal)))
        .or_io("start a thread to read", dir)?;
    ended.await.map_err(|_| Error::Panicked("a sink's thread panicked".into()))?
}

fn deliver(mut delivery: Delivery, goal: &watch::Receiver<Option<Goal>>) -> Result<()> {
    // Neither a stop nor a successor waits for a failing destination.
    let waits = |goal: &Goal| matches!(goal, Goal::KeepUp | Goal::Leave);
    delivery
        .run(|delivery| goal.borrow().filter(|goal| waits(goal) || delivery.trouble().is_none()))?;
    if delivery.trouble().is_some() && goal.borrow().is_some_and(|goal| !waits(&goal)) {
        delivery.step(Goal::Finish)?;
    }
    Ok(())
}
