//! Starts and stops sources, one by one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Channel, Transaction};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout_at};

use crate::pipeline::builder::Part;
use crate::source::shared::idempotency::IdempotencyKeys;
use crate::source::{AnySource, SourceTallyHandle};
use crate::{CancellationToken, Error, Monitor, Result, Source, SourceContext};

pub(super) struct Sources {
    pub tasks: JoinSet<Result<()>>,
    running: Vec<Running>,
    channels: BTreeMap<String, (Channel, Arc<IdempotencyKeys>)>,
    monitor: Monitor,
}

pub(super) struct Running {
    pub name: String,
    pub is_helper: bool,
    stop: CancellationToken,
    ended: CancellationToken,
    task: AbortHandle,
    gauges: Arc<SourceTallyHandle>,
}

impl Sources {
    pub(super) fn new(monitor: Monitor) -> Self {
        Self { tasks: JoinSet::new(), running: Vec::new(), channels: BTreeMap::new(), monitor }
    }

    pub(super) fn add_channel(&mut self, name: &str, channel: Channel, keys: Arc<IdempotencyKeys>) {
        self.channels.insert(name.into(), (channel, keys));
    }

    pub(super) fn start(&mut self, part: Part<AnySource>) {
        let (channel, keys) = self.channels[&part.channel].clone();
        let (stop, ended) = (CancellationToken::new(), CancellationToken::new());
        let gauges =
            self.monitor.add_source(&part.name, &part.channel, &part.description, part.is_helper);
        let run = part.inner.run(SourceContext {
            channel,
            stop: stop.clone(),
            idempotency_keys: keys,
            interceptors: Arc::new([]),
            tally: gauges.clone(),
            monitor: self.monitor.clone(),
        });
        let (name, guard) = (part.name.clone(), ended.clone().drop_guard());
        let task = self.tasks.spawn(async move {
            let _guard = guard;
            run.await.map_err(|cause| Error::Source { name, cause })
        });
        self.running.push(Running {
            name: part.name,
            is_helper: part.is_helper,
            stop,
            ended,
            task,
            gauges,
        });
    }

    /// Whether there are sources besides the pipeline's own helpers, and all have been joined.
    pub(super) fn have_all_ended(&self) -> bool {
        let helpers = self.running.iter().filter(|source| source.is_helper);
        let live_helpers = helpers.filter(|helper| !helper.ended.is_cancelled()).count();
        self.running.iter().any(|source| !source.is_helper)
            && self.running.iter().all(|source| source.is_helper || source.ended.is_cancelled())
            && self.tasks.len() <= live_helpers
    }

    /// Any that take longer than `patience` are cut off, which is as safe as a crash. One that
    /// holds events which nobody can send again is hurried instead, and gets to store them.
    pub(super) async fn stop(&mut self, which: impl Fn(&Running) -> bool, patience: Duration) {
        let stopping: Vec<_> = self.running.extract_if(.., |source| which(source)).collect();
        stopping.iter().for_each(|source| source.stop.cancel());
        let deadline = Instant::now() + patience;
        let mut hurried = Vec::new();
        for source in &stopping {
            if timeout_at(deadline, source.ended.cancelled()).await.is_ok() {
                continue;
            }
            if source.gauges.signal_overdue() {
                hurried.push(source);
            } else {
                source.task.abort();
            }
        }
        for source in hurried {
            source.ended.cancelled().await;
        }
        for source in &stopping {
            source.gauges.note_stopped();
        }
    }

    /// Waits for any commit that a stopped source has left under way, so that its successor reads
    /// the progress of that too.
    pub(super) async fn await_commits(&self) {
        for (channel, _) in self.channels.values() {
            let mut behind_them = Transaction::new();
            behind_them.set_progress("", &[]);
            let _ = channel.commit_timeout_async(&mut behind_them, Duration::ZERO).await;
        }
    }
}
