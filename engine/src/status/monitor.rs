//! Keeps a list of a running pipeline's parts, and takes snapshots without blocking them.

use std::ffi::OsStr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use logweir_sinks::{DeliveryTallyHandle, Silence};
use logweir_wal::Channel;
use parking_lot::Mutex;

use super::inventory::LetterInventory;
use super::snapshot::{self, LoggedCauses, WatchedParts, WatchedSink, WatchedSource};
use super::{SinkInfo, Status, words};
use crate::source::SourceTallyHandle;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// How many bytes of each sink's dead letters the monitor's thread reads in one round.
const WATCH_READ_BYTES: u64 = 32 << 20;

/// Reads a running pipeline's [`Status`]. It stays valid across reloads.
#[derive(Debug, Clone)]
pub struct Monitor(Arc<MonitorState>);

#[derive(Debug)]
struct MonitorState {
    /// Held throughout a snapshot, so that snapshots see the counts in order. Lock it first.
    logged: Mutex<LoggedCauses>,
    parts: Mutex<WatchedParts>,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        let parts = WatchedParts { started: Status::new().time, ..WatchedParts::default() };
        let shared = Arc::new(MonitorState { logged: Mutex::default(), parts: parts.into() });
        let (weak, thread) = (Arc::downgrade(&shared), std::thread::Builder::new());
        if let Err(error) = thread.name("logweir-health".into()).spawn(move || watch(&weak)) {
            tracing::warn!("health is checked only when someone asks for the status: {error}");
        }
        Self(shared)
    }

    pub(crate) fn add_channel(&self, name: &str, channel: Channel) {
        self.0.parts.lock().channels.insert(name.into(), channel);
    }

    /// A source that replaces one of the same name continues its tally.
    pub(crate) fn add_source(
        &self,
        name: &str,
        channel: &str,
        origin: &str,
    ) -> Arc<SourceTallyHandle> {
        let sources = &mut self.0.parts.lock().sources;
        let (tally, drops) = match sources.extract_if(.., |(other, _), _| other == name).last() {
            Some((_, earlier)) => (earlier.tally, earlier.drops),
            None => (SourceTallyHandle::new(name).into(), Arc::default()),
        };
        *tally.trouble.lock() = None;
        let source = WatchedSource { origin: origin.into(), tally: tally.clone(), drops };
        sources.insert((name.into(), channel.into()), source);
        tally
    }

    /// A sink that replaces one of the same name and consumer continues its tally. The sink's
    /// channel must have been added.
    pub(crate) fn add_sink(
        &self,
        info: &SinkInfo,
        consumer: &str,
        silence: Option<Silence>,
    ) -> DeliveryTallyHandle {
        let (parts, key) = (&mut *self.0.parts.lock(), (info.name.clone(), info.channel.clone()));
        let Some(dir) = parts.channels.get(&info.channel).map(Channel::dir) else {
            return DeliveryTallyHandle::default();
        };
        let (tally, inventory, trends) = match parts.sinks.remove(&key) {
            Some(old) if old.consumer == consumer => (old.tally, old.inventory, old.trends),
            _ => (Default::default(), LetterInventory::new(dir, consumer).into(), Arc::default()),
        };
        // The new settings may have fixed the cause of the dead letters.
        trends.lock().dead_streak.end();
        let (info, consumer) = (info.clone(), consumer.into());
        let sink = WatchedSink { info, consumer, tally: tally.clone(), silence, inventory, trends };
        parts.sinks.insert(key, sink);
        tally
    }

    pub(crate) fn forget_sources(&self, is_gone: impl Fn(&str) -> bool) {
        self.0.parts.lock().sources.retain(|(name, _), _| !is_gone(name));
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

    /// Records the arguments that name the configuration to other commands, such as the absolute
    /// path of its file. The status then shows commands that run as they are written.
    pub fn report_config_arguments(&self, arguments: &[impl AsRef<OsStr>]) {
        self.0.parts.lock().config_arguments = Some(words::quote_arguments(arguments));
    }

    pub(crate) fn note_stopping(&self) {
        self.0.parts.lock().is_stopping = true;
    }

    /// Drops the channels. Otherwise a monitor that outlives its pipeline would keep the logs locked.
    pub(crate) fn forget_channels(&self) {
        // A snapshot under way holds the channels too, so wait for it, unless its disk hangs.
        let _no_snapshot = self.0.logged.try_lock_for(WATCH_INTERVAL);
        let mut parts = self.0.parts.lock();
        parts.channels.clear();
        parts.is_stopping = true;
    }

    /// Takes a snapshot. It reads a little of each log, so it can block for a moment.
    pub fn status(&self) -> Status {
        let mut logged = self.0.logged.lock();
        let parts = self.0.parts.lock().clone();
        snapshot::take(parts, &mut logged)
    }
}

/// Takes snapshots until the pipeline is gone, so that a cause is logged even if nobody asks.
fn watch(shared: &Weak<MonitorState>) {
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
            inventory.read_at_least_one(WATCH_READ_BYTES);
        }
        monitor.status();
    }
}
