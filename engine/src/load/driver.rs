//! Drives the delivery from a load's log, including that of events which an earlier run left there.

use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::dead_letters::DeadLetterWriter;
use logweir_sinks::{BoxError, Delivery, Due, Goal, Outlook, Sink, TallyHandle};
use logweir_wal::{Batch, Channel, Consumer, Transaction, Update};

use super::destination::OpenDestination;
use super::history::{KEYS, LoadState};
use super::job::Job;
use super::{CONSUMER, Load, LoadProgress, letters, rename_durably};
use crate::{Error, Result};

/// The memos of files that have their final names, and whose events the log still keeps.
const SETTLING_KEYS: &str = "publish/settling/";

pub(super) struct Driver<'a> {
    pub load: &'a Load,
    pub destination: &'a OpenDestination<'a>,
    /// As in [`LoadState::decoding`].
    pub decoding: String,
    pub on_progress: &'a mut dyn FnMut(LoadProgress),
}

impl Driver<'_> {
    /// Works towards `goal` until it is reached and the published files have settled, or the load
    /// is stopped.
    pub(super) fn deliver(
        &mut self,
        delivery: &mut Delivery,
        job: Option<&Job>,
        goal: impl Fn() -> Goal,
    ) -> Result<()> {
        let (stop, trouble_max) = (&self.load.stop, self.destination.trouble_max());
        let must_give_up = |delivery: &Delivery| {
            delivery.trouble().is_some_and(|trouble| {
                trouble.is_final || trouble.lasted > trouble_max || stop.is_cancelled()
            })
        };
        let mut show_progress = |log: &Consumer, is_settling| {
            if let Some(job) = job {
                (self.on_progress)(LoadProgress { is_settling, ..job.progress(log) });
            }
        };
        delivery.run(|delivery| {
            show_progress(delivery.consumer(), false);
            if must_give_up(delivery) { None } else { Some(goal()) }
        })?;
        let is_left = |log: &Consumer| match goal() {
            Goal::Finish => !log.intents().is_empty(),
            _ => log.backlog() > 0,
        };
        // Whatever is left has been published, and waits out the store's `settle` time.
        while is_left(delivery.consumer()) && !(must_give_up(delivery) || stop.is_cancelled()) {
            show_progress(delivery.consumer(), true);
            std::thread::sleep(Duration::from_millis(50));
            delivery.step(goal())?;
        }
        let Some(trouble) = delivery.trouble() else { return Ok(()) };
        Err(Error::Stalled(trouble.message.clone().into()))
    }

    /// Works on what an earlier run left in the log. Unlike in `deliver`, a stop is an error.
    pub(super) fn deliver_backlog(&mut self, channel: &Channel, goal: Goal) -> Result<()> {
        self.deliver_backlog_to(self.load.destination.new_sink(None)?.1, channel, goal)
    }

    fn deliver_backlog_to(&mut self, sink: Box<dyn Sink>, log: &Channel, goal: Goal) -> Result<()> {
        self.deliver(&mut Delivery::new(log.consumer(CONSUMER)?, sink), None, || goal)?;
        if self.load.stop.is_cancelled() {
            return Err(Error::Stalled("the load was stopped".into()));
        }
        Ok(())
    }

    /// Events that a killed load left in the log must not be decoded with another file's settings.
    /// If the decoding has changed, they become dead letters, which a load of their file retries.
    pub(super) fn set_aside_other_decoding(&mut self, channel: &Channel) -> Result<()> {
        let mut state = LoadState::read(channel)?;
        if state.decoding == self.decoding {
            return Ok(());
        }
        if channel.consumer(CONSUMER)?.backlog() > 0 {
            self.deliver_backlog(channel, Goal::Finish)?;
            self.deliver_backlog_to(Box::new(DeadLetterSink(None)), channel, Goal::Drain)?;
        }
        state.decoding.clone_from(&self.decoding);
        state.commit(channel, Transaction::new())
    }

    /// Forgets all progress if the destination had rows and has none now, and says whether it did.
    /// The condition stays true until the last step, so after a crash the next run does it again.
    pub(super) fn start_over_if_emptied(&self, channel: &Channel) -> Result<bool> {
        let (mut state, mut log) = (LoadState::read(channel)?, channel.consumer(CONSUMER)?);
        let settling = log.memos_under(SETTLING_KEYS);
        let rows_max = log.acknowledged_count() as i64 - state.not_rows;
        // In a catalog, a file that settles has not been committed yet.
        let has_settling_rows = !settling.is_empty() && !self.destination.has_catalog();
        if (rows_max <= 0 && !has_settling_rows)
            || state.hides_rows
            || !self.destination.is_empty(&log)?
        {
            return Ok(false);
        }
        if !has_settling_rows && rows_max <= letters::count_acknowledged(&log)? as i64 {
            return Ok(false);
        }
        // Drop the backlog of a killed load, or its events would be there twice after the reload.
        let (intents, end) = (log.intents(), channel.status().kept.end);
        log.record(Update {
            acknowledge: (log.low_mark()..end).into(),
            withdraw: intents.iter().map(|intent| intent.name.clone()).collect(),
            memos: settling.into_iter().map(|(key, _)| (key, Arc::default())).collect(),
            ..Update::default()
        })?;
        for intent in &intents {
            self.destination.remove_unpublished(intent);
        }
        // The dead letters are kept, since those that came through a pipe exist nowhere else.
        let folder = letters::folder(channel);
        if folder.exists() {
            rename_durably(channel, &folder, &folder.with_file_name(format!("before-{end}")))?;
        }
        let mut transaction = Transaction::new();
        for (key, _) in channel.progress_under(KEYS) {
            transaction.set_progress(&key, &[]);
        }
        state.not_rows = log.acknowledged_count() as i64;
        state.commit(channel, transaction).map(|()| true)
    }
}

/// Makes a dead letter of every event.
struct DeadLetterSink(Option<DeadLetterWriter>);

impl Sink for DeadLetterSink {
    fn start(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        self.0 = Some(DeadLetterWriter::recover(log, TallyHandle::default())?);
        Ok(())
    }

    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let reason =
            "a load that did not finish had read it for another decoding; load its file again";
        let writer = self.0.as_mut().ok_or("the sink was not started")?;
        for event in batch.iter() {
            writer.add(&event, reason, log);
        }
        Ok(())
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        Ok(self.0.as_mut().ok_or("the sink was not started")?.flush(due, log)?)
    }
}
