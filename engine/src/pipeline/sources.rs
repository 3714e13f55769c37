//! Starts and stops sources, each as a task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Channel, Transaction};
use tokio::time::Instant;

use super::parts::SourcePart;
use super::tasks::{Handles, Task};
use crate::source::SourceTallyHandle;
use crate::source::shared::idempotency::IdempotencyKeys;
use crate::{CancellationToken, Error, Monitor, Source, SourceContext};

pub(super) struct Sources {
    pub handles: Handles,
    running: Vec<RunningSource>,
    channels: BTreeMap<String, (Channel, Arc<IdempotencyKeys>)>,
    monitor: Monitor,
}

struct RunningSource {
    name: String,
    task: Task,
    tally: Arc<SourceTallyHandle>,
}

impl Sources {
    pub(super) fn new(monitor: Monitor) -> Self {
        Self { handles: Handles::new(), running: Vec::new(), channels: BTreeMap::new(), monitor }
    }

    pub(super) fn add_channel(&mut self, name: &str, channel: Channel, keys: Arc<IdempotencyKeys>) {
        self.channels.insert(name.into(), (channel, keys));
    }

    pub(super) fn start(&mut self, part: SourcePart) {
        let (channel, keys) = self.channels[&part.channel].clone();
        let tally = self.monitor.add_source(&part.name, &part.channel, &part.origin);
        let (name, stop) = (part.name.clone(), CancellationToken::new());
        let run = part.source.run(SourceContext {
            channel,
            stop: stop.clone(),
            idempotency_keys: keys,
            interceptors: Arc::new([]),
            tally: tally.clone(),
        });
        let run = async move { run.await.map_err(|cause| Error::Source { name, cause }) };
        let task = Task::spawn(&mut self.handles, stop, run);
        self.running.push(RunningSource { name: part.name, task, tally });
    }

    /// Whether there is at least one source, and every source's task has been joined.
    pub(super) fn have_all_ended(&self) -> bool {
        !self.running.is_empty() && self.handles.is_empty()
    }

    /// Stops the sources whose names `is_chosen` accepts, and aborts those that take longer than
    /// `timeout`, which is as safe as a crash. A source that holds events which nobody can send again
    /// is not aborted: it is told that it is overdue, and gets to commit them.
    pub(super) async fn stop(&mut self, is_chosen: impl Fn(&str) -> bool, timeout: Duration) {
        let stopping: Vec<_> = self.running.extract_if(.., |it| is_chosen(&it.name)).collect();
        for source in &stopping {
            source.task.stop.cancel();
        }
        let deadline = Instant::now() + timeout;
        let mut overdue = Vec::new();
        for source in &stopping {
            if source.task.ends_by(deadline).await {
                continue;
            }
            if source.tally.signal_overdue() {
                overdue.push(source);
            } else {
                source.task.handle.abort();
            }
        }
        for source in overdue {
            source.task.ended.cancelled().await;
        }
        for source in &stopping {
            source.tally.note_stopped();
        }
    }

    /// Waits for the commits that stopped sources have left under way, so that the sources which
    /// replace them read the latest progress. Commits are ordered, so an empty one is a barrier.
    pub(super) async fn await_commits(&self) {
        for (channel, _) in self.channels.values() {
            let mut barrier = Transaction::new();
            barrier.set_progress("", &[]);
            let _ = channel.commit_timeout_async(&mut barrier, Duration::ZERO).await;
        }
    }
}
