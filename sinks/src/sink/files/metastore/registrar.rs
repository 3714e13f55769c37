//! Decides when the metastore is updated, and tells the log which folders are done.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use logweir_wal::Consumer;

use super::MetastoreTable;
use super::client::Failure;
use super::update::{Outcome, update};
use crate::common::backoff::Backoff;
use crate::sink::files::context::RunContext;
use crate::{Due, Error, Outlook, Result};

/// Files that are published in quick succession share an update.
const UPDATE_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// With this many folders waiting, the sink takes no more events.
const FOLDERS_MAX: usize = 1 << 16;

/// An update that runs on its own thread. If the run ends first, the next run repeats it.
struct RunningUpdate {
    /// The publisher's unregistered folders, as they were when it began.
    folders: BTreeMap<String, u64>,
    outcome: Receiver<Outcome>,
}

pub(crate) struct Registrar {
    table: Arc<MetastoreTable>,
    running: Option<RunningUpdate>,
    /// When the latest update of this run began.
    started_at: Option<Duration>,
    /// Whether the first update has ended, or was waited for.
    has_first_outcome: bool,
    failure: Option<Error>,
    backoff: Backoff,
}

impl Registrar {
    /// `None` for a sink without a metastore.
    pub(crate) fn recover(cx: &mut RunContext, log: &Consumer) -> Option<Self> {
        let table = cx.settings.metastore.clone()?;
        cx.outbox.publisher.track_unregistered(log);
        Some(Self {
            table,
            running: None,
            started_at: None,
            has_first_outcome: false,
            failure: None,
            backoff: Backoff::default(),
        })
    }

    /// The table's folder with the reason, if it must get no files because the metastore's table is
    /// not the sink's. While no server can tell, files are published.
    pub(crate) fn refusal(
        &mut self,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<BTreeMap<String, Error>> {
        if !self.has_first_outcome {
            self.start_if_due(Due::Timers, cx);
            self.collect(self.patience(), cx, log)?;
            self.has_first_outcome = true;
        }
        Ok(self
            .contradiction()
            .map(|it| (self.table.folder.clone(), it.clone()))
            .into_iter()
            .collect())
    }

    fn contradiction(&self) -> Option<&Error> {
        self.failure.as_ref().filter(|it| matches!(it, Error::Contradiction { .. }))
    }

    /// Starts and ends updates. Before a stop, it waits for them.
    pub(crate) fn advance(
        &mut self,
        due: Due,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        let must_finish = due == Due::All;
        loop {
            self.collect(if must_finish { self.patience() } else { Duration::ZERO }, cx, log)?;
            if !(self.start_if_due(due, cx) && must_finish) {
                return Ok(());
            }
        }
    }

    /// Adds what the registrar waits for to the sink's outlook.
    pub(crate) fn report(&self, due: Due, cx: &RunContext, outlook: &mut Outlook) {
        let timer = self.running.as_ref().map(|_| POLL_INTERVAL).or(self.due_in(due, cx));
        outlook.flush_in = outlook.flush_in.into_iter().chain(timer).min();
        outlook.saturated |= waiting_count(cx) >= FOLDERS_MAX;
        let slow = || self.table.error(Failure::Broken("it has not answered yet".into()));
        let is_awaited = due == Due::All && self.running.is_some();
        let trouble = self.failure.clone().or_else(|| is_awaited.then(slow));
        outlook.stalled = outlook.stalled.take().or(trouble.map(Into::into));
    }

    /// How long the sink's own thread may wait for an update.
    fn patience(&self) -> Duration {
        self.table.servers.options.connect_timeout
    }

    /// The time until the next update, if one is needed. A run starts with one, to check the table.
    fn due_in(&self, due: Due, cx: &RunContext) -> Option<Duration> {
        let now = cx.outbox.now();
        match self.started_at {
            _ if self.failure.is_some() => Some(self.backoff.left(now)),
            Some(_) if waiting_count(cx) == 0 => None,
            Some(at) if due != Due::All => Some((at + UPDATE_INTERVAL).saturating_sub(now)),
            _ => Some(Duration::ZERO),
        }
    }

    fn start_if_due(&mut self, due: Due, cx: &RunContext) -> bool {
        if self.running.is_some() || self.due_in(due, cx) != Some(Duration::ZERO) {
            return false;
        }
        let folders = cx.outbox.publisher.unregistered().clone();
        let (table, store) = (self.table.clone(), cx.decoder.store.clone());
        let (paths, (sender, outcome)) = (Vec::from_iter(folders.keys().cloned()), mpsc::channel());
        // If there is no thread, the sender is dropped, and `collect` reports that.
        let _ = thread::Builder::new()
            .name("logweir-metastore".into())
            .spawn(move || _ = sender.send(update(&table, &*store, &paths)));
        self.running = Some(RunningUpdate { folders, outcome });
        self.started_at = Some(cx.outbox.now());
        true
    }

    /// Ends the running update, if it has an outcome within `wait`. An error is the log's.
    fn collect(&mut self, wait: Duration, cx: &mut RunContext, log: &mut Consumer) -> Result<()> {
        let Some(running) = &self.running else { return Ok(()) };
        let Outcome { finished, failure, has_connected } = match running.outcome.recv_timeout(wait)
        {
            Ok(outcome) => outcome,
            Err(RecvTimeoutError::Timeout) => return Ok(()),
            Err(RecvTimeoutError::Disconnected) => {
                let failure = Failure::Broken("the thread for its calls has failed".into());
                Outcome { failure: Some(self.table.error(failure)), ..Outcome::default() }
            }
        };
        let finished = finished.iter().filter_map(|it| running.folders.get_key_value(it));
        cx.outbox.publisher.note_registered(finished, log)?;
        match failure {
            Some(_) => self.backoff.fail(cx.outbox.now()),
            None => self.backoff.reset(),
        }
        // An outage does not lift a refusal.
        if has_connected || self.contradiction().is_none() {
            self.failure = failure;
        }
        (self.running, self.has_first_outcome) = (None, true);
        Ok(())
    }
}

fn waiting_count(cx: &RunContext) -> usize {
    cx.outbox.publisher.unregistered().len()
}
