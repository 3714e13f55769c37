//! Starts and stops sinks, each on a thread of its own.

use std::sync::Arc;

use logweir_sinks::{Delivery, Goal, Router};
use logweir_wal::Channel;
use tokio::sync::{oneshot, watch};

use super::parts::SinkPart;
use super::reconcile::{Consumers, Routers};
use super::tasks::{Handles, blocking};
use crate::error::Context;
use crate::source::shared::idempotency::IdempotencyKeys;
use crate::status::SinkInfo;
use crate::{CancellationToken, Error, Monitor, Result};

pub(super) struct Sinks {
    pub handles: Handles,
    /// Includes the sinks that were replaced or removed, until they have ended.
    running: Vec<RunningSink>,
    indexers_goal: watch::Sender<Option<Goal>>,
    monitor: Monitor,
}

struct RunningSink {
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
        Self { handles: Handles::new(), running: Vec::new(), indexers_goal, monitor }
    }

    /// Starts new sinks, whose routes must be applied already. A new sink that has the consumer of a
    /// running sink takes over once the old sink has delivered what it holds. A running sink whose
    /// consumer is not in `consumers` was removed, and is told to leave.
    pub(super) fn switch(&mut self, new: Vec<SinkPart>, routers: &Routers, consumers: &Consumers) {
        self.running.retain(|sink| !sink.ended.is_cancelled());
        for sink in &self.running {
            let owner = consumers[&sink.channel].iter().find(|(_, it)| **it == sink.consumer);
            let Some((owner, _)) = owner else {
                if *sink.goal.borrow() == Some(Goal::KeepUp) {
                    sink.goal.send_replace(Some(Goal::Leave));
                }
                continue;
            };
            if new.iter().any(|it| it.info.name == *owner && it.info.channel == sink.channel) {
                sink.goal.send_replace(Some(Goal::Finish));
            }
            if *owner != sink.name {
                self.monitor.forget_sink(&sink.name, &sink.channel, &sink.consumer);
            }
        }
        wake_all(routers);
        for part in new {
            let consumer = consumers[&part.info.channel][&part.info.name].clone();
            let router = routers[&part.info.channel].clone();
            self.start(part, router, consumer);
        }
    }

    /// The running sinks that read through this consumer, oldest first.
    fn users_of(&self, channel: &str, consumer: &str) -> Vec<&RunningSink> {
        self.running.iter().filter(|it| it.channel == channel && it.consumer == consumer).collect()
    }

    fn start(&mut self, SinkPart { info, sink }: SinkPart, router: Router, consumer: String) {
        let tally = self.monitor.add_sink(&info, &consumer, sink.silence());
        let SinkInfo { name, channel, .. } = info;
        let predecessors = self.users_of(&channel, &consumer).into_iter();
        let predecessors: Vec<_> = predecessors.map(|old| old.ended.clone()).collect();
        let (sender, goal) = watch::channel(Some(Goal::KeepUp));
        let ended = CancellationToken::new();
        let (guard, monitor) = (ended.clone().drop_guard(), self.monitor.clone());
        self.running.push(RunningSink {
            name: name.clone(),
            channel: channel.clone(),
            consumer: consumer.clone(),
            goal: sender,
            ended,
        });
        self.handles.spawn(async move {
            let _guard = guard;
            for ended in predecessors {
                ended.cancelled().await;
            }
            // A later reload may have removed this sink, and a predecessor released its consumer.
            if has_consumer(&router, &consumer) {
                let log = router.channel().consumer(&consumer)?.labelled(&name);
                let delivery = Delivery::new(log, sink).routed_by(&router).with_tally(tally);
                on_own_thread(delivery, goal.clone()).await?;
            }
            if *goal.borrow() != Some(Goal::Leave) {
                return Ok(());
            }
            blocking(move || {
                router.release(&consumer)?;
                if !has_consumer(&router, &consumer) {
                    monitor.forget_sink(&name, &channel, &consumer);
                }
                Ok(())
            })
            .await
        });
    }

    /// Logs how many events each sink of a channel leaves for the next start.
    pub(super) fn warn_of_backlogs(&self, channel_name: &str, channel: &Channel) {
        for (name, consumer) in channel.status().consumers {
            let Some(sink) = self.users_of(channel_name, &name).pop() else { continue };
            let events = match consumer.backlog {
                0 => continue,
                1 => "1 event stays".into(),
                count => format!("{count} events stay"),
            };
            let note = if consumer.intents.is_empty() {
                ""
            } else {
                ", which confirms the files that are written already"
            };
            tracing::warn!("sink {}: {events} in the log for the next start{note}", sink.name);
        }
    }

    pub(super) fn set_goal(&self, goal: Option<Goal>, routers: &Routers) {
        for sink in &self.running {
            // A replaced sink only finishes what it holds. Its successor drains the log.
            let is_replaced = *sink.goal.borrow() == Some(Goal::Finish);
            if !(is_replaced && goal == Some(Goal::Drain)) {
                sink.goal.send_replace(goal);
            }
        }
        self.indexers_goal.send_replace(goal);
        wake_all(routers);
    }

    /// Keeps a channel's index of idempotency keys up to date. The thread starts at the first key.
    pub(super) fn index_keys(&mut self, keys: Arc<IdempotencyKeys>) {
        let mut goal = self.indexers_goal.subscribe();
        self.handles.spawn(async move {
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

fn has_consumer(router: &Router, consumer: &str) -> bool {
    router.channel().status().consumers.contains_key(consumer)
}

fn wake_all(routers: &Routers) {
    for router in routers.values() {
        router.channel().wake_consumers();
    }
}

/// Avoids the runtime's blocking pool, where a stuck sink would keep the runtime from shutting down.
async fn on_own_thread(delivery: Delivery, goal: watch::Receiver<Option<Goal>>) -> Result<()> {
    let (sender, ended) = oneshot::channel();
    let dir = delivery.consumer().channel().dir().to_owned();
    let thread = std::thread::Builder::new().name("logweir-sink".into());
    thread
        .spawn(move || sender.send(deliver(delivery, &goal)))
        .or_io("start a thread to read", dir)?;
    ended.await.map_err(|_| Error::Panicked("a sink's thread panicked".into()))?
}

fn deliver(mut delivery: Delivery, goal: &watch::Receiver<Option<Goal>>) -> Result<()> {
    // A stop or a successor must not wait for a failing destination, so it gets one last try only.
    let retries = |goal: &Goal| matches!(goal, Goal::KeepUp | Goal::Leave);
    delivery.run(|it| goal.borrow().filter(|goal| retries(goal) || it.trouble().is_none()))?;
    if delivery.trouble().is_some() && goal.borrow().is_some_and(|goal| !retries(&goal)) {
        delivery.step(Goal::Finish)?;
    }
    Ok(())
}
