//! Starts and stops sinks, each on a thread of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use logweir_sinks::{Delivery, Filter, Goal, Group};
use logweir_wal::Channel;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::join_all;
use crate::builder::SinkPart;
use crate::error::Context;
use crate::keys::Keys;
use crate::{CancellationToken, Error, Monitor, Result, Route};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Sinks {
    pub tasks: JoinSet<Result<()>>,
    running: Vec<Running>,
    /// Those that were told to finish. A successor waits for them.
    finishing: Vec<Running>,
    indexers_goal: watch::Sender<Option<Goal>>,
    monitor: Monitor,
}

pub(super) struct Running {
    pub name: String,
    pub channel: String,
    pub route: Route,
    goal: watch::Sender<Option<Goal>>,
    ended: CancellationToken,
    /// Of a sink, that it leaves its group for good. Of a removal, that it is still wanted.
    is_leaving: Arc<AtomicBool>,
}

impl Running {
    pub(super) fn consumer(&self) -> &str {
        self.route.consumer(&self.name)
    }

    fn shares_consumer_with(&self, part: &SinkPart) -> bool {
        self.channel == part.channel && self.consumer() == part.inner.1.consumer(&part.name)
    }
}

impl Sinks {
    pub(super) fn new(monitor: Monitor) -> Self {
        let indexers_goal = watch::Sender::new(Some(Goal::KeepUp));
        Self {
            tasks: JoinSet::new(),
            running: Vec::new(),
            finishing: Vec::new(),
            indexers_goal,
            monitor,
        }
    }

    pub(super) fn running(&self) -> &[Running] {
        &self.running
    }

    /// Their consumers must exist. A group's members must be started together.
    pub(super) fn start(&mut self, parts: Vec<SinkPart>, channels: &BTreeMap<String, Channel>) {
        // A removal that still waits would take along what is accepted from now on.
        for old in self.finishing.iter().filter(|old| old.route.group.is_none()) {
            if parts.iter().any(|part| old.shares_consumer_with(part)) {
                old.is_leaving.store(false, Ordering::Relaxed);
            }
        }
        let first_new = self.running.len();
        self.running.extend(parts.iter().map(|part| Running {
            name: part.name.clone(),
            channel: part.channel.clone(),
            route: part.inner.1.clone(),
            goal: watch::Sender::new(Some(Goal::KeepUp)),
            ended: CancellationToken::new(),
            is_leaving: Arc::default(),
        }));
        let mut units = BTreeMap::<_, (Vec<_>, Vec<_>, Vec<_>)>::new();
        for (index, part) in (first_new..).zip(parts) {
            let sink = &self.running[index];
            let (consumer, channel) = (sink.consumer().to_owned(), channels[&part.channel].clone());
            let gauges = self.monitor.add_sink(&part, &consumer);
            let (unwanted_by, unit) =
                (self.filters_to_count_by(sink), sink.route.group.clone().ok_or(index));
            let make = move |group: &Group| {
                let (sink, route) = part.inner;
                let mut delivery =
                    Delivery::new(channel.consumer(&consumer)?, sink).with_gauges(gauges);
                delivery = route.filter.into_iter().fold(delivery, Delivery::with_filter);
                delivery = unwanted_by.into_iter().fold(delivery, Delivery::counting_unwanted);
                Ok::<_, Error>(
                    route
                        .group
                        .iter()
                        .fold(delivery, |delivery, _| delivery.in_group(group, route.priority)),
                )
            };
            let (members, guards, predecessors) = units.entry(unit).or_default();
            members.push((make, sink.goal.subscribe(), sink.is_leaving.clone()));
            guards.push(sink.ended.clone().drop_guard());
            predecessors.extend(self.predecessors(sink));
        }
        for (members, guards, predecessors) in units.into_values() {
            self.tasks.spawn(async move {
                // No member's consumer may go before the others have seen all that it delivered.
                let _guards = guards;
                for ended in predecessors {
                    ended.cancelled().await;
                }
                let (group, mut threads) = (Group::default(), JoinSet::new());
                let joined = members
                    .into_iter()
                    .map(|(make, goal, is_leaving)| Ok((make(&group)?, goal, is_leaving)));
                for (delivery, goal, is_leaving) in joined.collect::<Result<Vec<_>>>()? {
                    threads.spawn(on_own_thread(delivery, goal, is_leaving));
                }
                join_all(&mut threads).await
            });
        }
    }

    /// If all the sinks of a channel have filters, the first counts what none of them wants. Each
    /// event is seen by one member of its group, so in a group they all count.
    fn filters_to_count_by(&self, sink: &Running) -> Option<Vec<Filter>> {
        let peers = self.running.iter().filter(|other| other.channel == sink.channel);
        let first = peers.clone().min_by_key(|other| &other.name)?;
        let counts = first.name == sink.name
            || (sink.route.group.is_some() && sink.route.group == first.route.group);
        peers.map(|other| other.route.filter.clone().filter(|_| counts)).collect()
    }

    fn predecessors(&self, sink: &Running) -> Vec<CancellationToken> {
        let hands_over = |old: &&Running| {
            let are_grouped = old.route.group.is_some() && sink.route.group.is_some();
            old.channel == sink.channel && (old.consumer() == sink.consumer() || are_grouped)
        };
        self.finishing.iter().filter(hands_over).map(|old| old.ended.clone()).collect()
    }

    /// Has sinks deliver what they hold and end, without waiting for that.
    pub(super) fn finish(
        &mut self,
        which: impl Fn(&Running) -> bool,
        successors: &[SinkPart],
        channels: &BTreeMap<String, Channel>,
    ) {
        self.finishing.retain(|sink| !sink.ended.is_cancelled());
        for sink in self.running.extract_if(.., |sink| which(sink)) {
            let stays = |part: &SinkPart| {
                sink.shares_consumer_with(part) && part.inner.1.group == sink.route.group
            };
            let is_leaving = sink.route.group.is_some() && !successors.iter().any(stays);
            sink.is_leaving.store(is_leaving, Ordering::Relaxed);
            sink.goal.send_replace(Some(Goal::Finish));
            self.finishing.push(sink);
        }
        channels.values().for_each(Channel::wake_consumers);
    }

    /// Frees the log of a consumer, once any sink that has it has ended. A sink that is given its
    /// name meanwhile calls that off.
    pub(super) fn retire(&mut self, consumer: String, channel_name: &str, channel: Channel) {
        let (goal, ended) = (watch::Sender::new(None), CancellationToken::new());
        let is_wanted = Arc::new(AtomicBool::new(true));
        let removal = Running {
            name: consumer.clone(),
            channel: channel_name.into(),
            route: Route::default(),
            goal,
            ended,
            is_leaving: is_wanted.clone(),
        };
        let (predecessors, guard) =
            (self.predecessors(&removal), removal.ended.clone().drop_guard());
        self.finishing.push(removal);
        self.tasks.spawn(async move {
            let _guard = guard;
            for ended in predecessors {
                ended.cancelled().await;
            }
            if !is_wanted.load(Ordering::Relaxed) {
                return Ok(());
            }
            let removed =
                tokio::task::spawn_blocking(move || crate::builder::retire(&channel, &consumer));
            removed.await.map_err(|error| Error::Pipeline(error.to_string()))?
        });
    }

    pub(super) fn aim_at(&self, goal: Option<Goal>, channels: &BTreeMap<String, Channel>) {
        let finishing = self.finishing.iter().filter(|_| goal.is_none());
        for sender in
            self.running.iter().chain(finishing).map(|sink| &sink.goal).chain([&self.indexers_goal])
        {
            sender.send_replace(goal);
        }
        channels.values().for_each(Channel::wake_consumers);
    }

    /// Keeps a channel's index of idempotency keys up to date, from the first key on.
    pub(super) fn index_keys(&mut self, keys: Arc<Keys>) {
        let mut goal = self.indexers_goal.subscribe();
        self.tasks.spawn(async move {
            if !keys.are_in_use() {
                tokio::select! {
                    () = keys.wanted() => {}
                    _ = goal.changed() => return Ok(()),
                }
            }
            let indexer = tokio::task::spawn_blocking(move || keys.indexer()).await;
            let indexer = indexer.map_err(|error| Error::Pipeline(error.to_string()))??;
            on_own_thread(indexer, goal, Arc::default()).await
        });
    }
}

/// Not in the runtime's blocking pool, where a stuck sink would keep the runtime from shutting down.
async fn on_own_thread(
    delivery: Delivery,
    goal: watch::Receiver<Option<Goal>>,
    is_leaving: Arc<AtomicBool>,
) -> Result<()> {
    let ((sender, ended), dir) =
        (oneshot::channel(), delivery.consumer().channel().dir().to_owned());
    let thread = std::thread::Builder::new().name("logweir-sink".into());
    thread
        .spawn(move || sender.send(deliver(delivery, &goal, &is_leaving)))
        .or_io("start a thread to read", dir)?;
    ended.await.map_err(|_| Error::Pipeline("a sink's thread panicked".into()))?
}

fn deliver(
    mut delivery: Delivery,
    goal: &watch::Receiver<Option<Goal>>,
    is_leaving: &AtomicBool,
) -> Result<()> {
    // A stop does not wait for a failing destination.
    delivery.run(|delivery| {
        goal.borrow().filter(|goal| *goal == Goal::KeepUp || delivery.trouble().is_none())
    })?;
    if delivery.trouble().is_some() && goal.borrow().is_some() {
        delivery.step(Goal::Finish)?;
    }
    // The group would write again what is in the files that are still settling.
    while is_leaving.load(Ordering::Relaxed)
        && goal.borrow().is_some()
        && delivery.trouble().is_none()
        && !delivery.consumer().intents().is_empty()
    {
        std::thread::sleep(POLL_INTERVAL);
        delivery.step(Goal::Finish)?;
    }
    while goal.borrow().is_some() && !delivery.leave_group()? {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
