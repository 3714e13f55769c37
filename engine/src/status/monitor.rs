//! Knows a running pipeline's parts, and watches them without holding any of them up.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use logweir_sinks::{DeliveryTallyHandle, OnMismatch};
use logweir_wal::Channel;
use parking_lot::Mutex;

use super::Status;
use super::inventory::Inventory;
use super::snapshot::{self, Logged, Parts, Sink, Source};
use crate::Config;
use crate::pipeline::builder::SinkPart;
use crate::source::SourceTallyHandle;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// How much of each sink's dead letters the watcher reads at a time.
const WATCH_READ_BYTES: u64 = 32 << 20;

/// Reads a running pipeline's [`Status`]. It outlasts reloads.
#[derive(Debug, Clone)]
pub struct Monitor(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Held throughout a snapshot, so that snapshots see the counts in order. Lock it first.
    logged: Mutex<Logged>,
    parts: Mutex<Parts>,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        let parts = Parts { started: Status::new().time, ..Parts::default() };
        let shared = Arc::new(Shared { logged: Mutex::default(), parts: parts.into() });
        let (weak, thread) = (Arc::downgrade(&shared), std::thread::Builder::new());
        if let Err(error) = thread.name("logweir-health".into()).spawn(move || watch(&weak)) {
            tracing::warn!("health is checked only when someone asks for the status: {error}");
        }
        Self(shared)
    }

    pub(crate) fn add_channel(&self, name: &str, channel: Channel) {
        self.0.parts.lock().channels.insert(name.into(), channel);
    }

    /// A source that takes another's place carries on its counts.
    pub(crate) fn add_source(
        &self,
        name: &str,
        channel: &str,
        origin: &str,
        is_hidden: bool,
    ) -> Arc<SourceTallyHandle> {
        let sources = &mut self.0.parts.lock().sources;
        let earlier = sources.extract_if(.., |(other, _), _| other == name && !is_hidden).last();
        let (gauges, drops) = match earlier {
            Some((_, earlier)) => (earlier.gauges, earlier.drops),
            None => (SourceTallyHandle::new(name).into(), Arc::default()),
        };
        *gauges.trouble.lock() = None;
        if !is_hidden {
            let source = Source { origin: origin.into(), gauges: gauges.clone(), drops };
            sources.insert((name.into(), channel.into()), source);
        }
        gauges
    }

    /// Likewise for a sink. Its channel must have been added.
    pub(crate) fn add_sink(&self, part: &SinkPart, consumer: &str) -> DeliveryTallyHandle {
        let (parts, key) = (&mut *self.0.parts.lock(), (part.name.clone(), part.channel.clone()));
        let earlier = parts.sinks.remove(&key).filter(|earlier| earlier.consumer == consumer);
        let (tally, inventory, trends) = match earlier {
            Some(earlier) => (earlier.tally, earlier.inventory, earlier.trends),
            None => {
                let Some(channel) = parts.channels.get(&part.channel) else {
                    return DeliveryTallyHandle::default();
                };
                (
                    DeliveryTallyHandle::default(),
                    Inventory::new(channel.dir(), consumer).into(),
                    Arc::default(),
                )
            }
        };
        // The change may be the correction.
        trends.lock().dead_streak.end();
        let sink = Sink {
            consumer: consumer.into(),
            destination: part.description.clone(),
            group: part.inner.1.group.clone(),
            tally: tally.clone(),
            silence: part.inner.0.silence(),
            inventory,
            trends,
        };
        parts.sinks.insert(key, sink);
        tally
    }

    pub(crate) fn forget_sources(&self, names: &BTreeSet<String>) {
        self.0.parts.lock().sources.retain(|(name, _), _| !names.contains(name));
    }

    /// Does nothing if another consumer's sink has taken the name meanwhile.
    pub(crate) fn forget_sink(&self, name: &str, channel: &str, consumer: &str) {
        let key = (name.to_owned(), channel.to_owned());
        self.0.parts.lock().sinks.retain(|other, sink| *other != key || sink.consumer != consumer);
    }

    /// Records why a reload failed, so that the status says that the old configuration still runs.
    /// `None` means that a reload succeeded, and clears that.
    pub fn report_reload(&self, failure: Option<String>) {
        self.0.parts.lock().reload_failure = failure;
    }

    /// Records the configuration that now runs. Values that it tells a sink to ignore need no
    /// attention.
    pub(crate) fn report_config(&self, config: &Config) {
        let mut ignoring = BTreeSet::new();
        for sink in config.sinks() {
            if sink
                .settings
                .downcast_ref::<logweir_sinks::FileSinkOptions>()
                .is_some_and(|it| it.on_mismatch == OnMismatch::Ignore)
            {
                ignoring.insert(sink.name.clone());
            }
        }
        self.0.parts.lock().sinks_ignoring_mismatches = ignoring;
    }

    /// Records the arguments that name the configuration to other commands, such as the absolute
    /// path of its file. The status then shows commands that run as they are written.
    pub fn report_config_arguments(&self, arguments: &[impl AsRef<OsStr>]) {
        self.0.parts.lock().config_arguments = Some(Status::quote_arguments(arguments));
    }

    pub(crate) fn note_stopping(&self) {
        self.0.parts.lock().is_stopping = true;
    }

    /// Or a monitor that someone keeps would keep the logs locked.
    pub(crate) fn forget_channels(&self) {
        // A snapshot that is under way has the channels too. One on a disk that hangs never ends.
        let _no_snapshot = self.0.logged.try_lock_for(WATCH_INTERVAL);
        let mut parts = self.0.parts.lock();
        (parts.channels, parts.is_stopping) = (BTreeMap::new(), true);
    }

    /// Takes a snapshot. It reads a little of each log, so it can block for a moment.
    pub fn status(&self) -> Status {
        let mut logged = self.0.logged.lock();
        let parts = self.0.parts.lock().clone();
        snapshot::take(parts, &mut logged)
    }
}

/// Takes snapshots until the pipeline is gone, so that a cause is logged even if nobody asks.
fn watch(shared: &Weak<Shared>) {
    loop {
        std::thread::sleep(WATCH_INTERVAL);
        let Some(monitor) = shared.upgrade().map(Monitor) else { return };
        let parts = monitor.0.parts.lock();
        if parts.is_stopping && parts.channels.is_empty() {
            return;
        }
        let inventories = Vec::from_iter(parts.sinks.values().map(|sink| sink.inventory.clone()));
        drop(parts);
        for inventory in inventories {
            // The sink itself reports a folder that cannot be used.
            let _ = inventory.list();
            inventory.read_ahead(WATCH_READ_BYTES);
        }
        monitor.status();
    }
}
