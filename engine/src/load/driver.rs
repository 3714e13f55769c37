//! Takes the events out of a load's log, and deals with those that an earlier run left there.

use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::dead_letters::DeadLetterWriter;
use logweir_sinks::{BoxError, Delivery, Due, Goal, Outlook, Sink, TallyHandle};
use logweir_wal::{Batch, Channel, Consumer, Transaction, Update};

use super::destination::Destination;
use super::history::{KEYS, State};
use super::job::Feed;
use super::{CONSUMER, Load, LoadProgress, commit, letters};
use crate::error::Context;
use crate::{Error, Result};

/// The memos of files that have their final names, and whose events the log still keeps.
const SETTLING_KEYS: &str = "publish/settling/";

pub(super) struct Courier<'a> {
    pub load: &'a Load,
    pub destination: &'a Destination,
    /// As in [`State::decoding`].
    pub decoding: String,
    pub on_progress: &'a mut dyn FnMut(LoadProgress),
}

impl Courier<'_> {
    /// Works towards `goal` until it is reached and the published files have settled, or the load
    /// is stopped.
    pub(super) fn deliver(
        &mut self,
        delivery: &mut Delivery,
        feed: Option<&Feed>,
        goal: impl Fn() -> Goal,
    ) -> Result<()> {
        let (stop, trouble_max) = (&self.load.stop, self.destination.trouble_max());
        let is_hopeless = |delivery: &Delivery| {
            delivery.trouble().is_some_and(|trouble| {
                trouble.is_final || trouble.lasted > trouble_max || stop.is_cancelled()
            })
        };
        let mut tell = |log: &Consumer, is_settling| {
            if let Some(feed) = feed {
                (self.on_progress)(LoadProgress { is_settling, ..feed.progress(log) });
            }
        };
        delivery.run(|delivery| {
            tell(delivery.consumer(), false);
            (!is_hopeless(delivery)).then(&goal)
        })?;
        let is_left = |log: &Consumer| match goal() {
            Goal::Finish => !log.intents().is_empty(),
            _ => log.backlog() > 0,
        };
        // What is left is published, and in its store's settling time.
        while is_left(delivery.consumer()) && !(is_hopeless(delivery) || stop.is_cancelled()) {
            tell(delivery.consumer(), true);
            std::thread::sleep(Duration::from_millis(50));
            delivery.step(goal())?;
        }
        delivery
            .trouble()
            .map_or(Ok(()), |trouble| Err(Error::Stalled(trouble.message.clone().into())))
    }

    /// With the destination's sink, unless another is given.
    fn deliver_all(
        &mut self,
        channel: &Channel,
        sink: Option<Box<dyn Sink>>,
        goal: Goal,
    ) -> Result<()> {
        let sink =
            sink.map_or_else(|| Ok::<_, Error>(self.destination.sink(self.load, None)?.1), Ok)?;
        self.deliver(&mut Delivery::new(channel.consumer(CONSUMER)?, sink), None, || goal)?;
        match self.load.stop.is_cancelled() {
            true => Err(Error::Stalled("the load was stopped".into())),
            false => Ok(()),
        }
    }

    pub(super) fn drain(&mut self, channel: &Channel) -> Result<()> {
        self.deliver_all(channel, None, Goal::Drain)
    }

    /// Lines that a killed load left in the log must never be read under another file's names. So
    /// if the decoding has changed they become dead letters, which their own file tries again.
    pub(super) fn set_aside_other_decoding(&mut self, channel: &Channel) -> Result<()> {
        let (mut state, mut transaction) = (State::read(channel)?, Transaction::new());
        if state.decoding == self.decoding {
            return Ok(());
        }
        if channel.consumer(CONSUMER)?.backlog() > 0 {
            self.deliver_all(channel, None, Goal::Finish)?;
            self.deliver_all(channel, Some(Box::new(Shelf(None))), Goal::Drain)?;
        }
        state.decoding.clone_from(&self.decoding);
        state.write(&mut transaction);
        commit(channel, &mut transaction)
    }

    /// Forgets all progress if the destination had rows and has none now, and says whether there
    /// was any. Every step leaves that condition as it is until the last, so it is safe to kill.
    pub(super) fn start_over_if_emptied(&self, channel: &Channel) -> Result<bool> {
        let (mut state, mut log) = (State::read(channel)?, channel.consumer(CONSUMER)?);
        let settling = log.memos_under(SETTLING_KEYS);
        let rows_max = log.acknowledged_count() as i64 - state.not_rows;
        if (rows_max <= 0 && settling.is_empty())
            || state.hides_rows
            || !self.destination.is_empty(&log)?
        {
            return Ok(false);
        }
        if settling.is_empty() && rows_max <= letters::count_acknowledged(&log)? as i64 {
            return Ok(false);
        }
        // The rest of a killed load would stand beside the whole file.
        let (intents, end) = (log.intents(), channel.status().kept.end);
        log.record(Update {
            acknowledge: (log.low_mark()..end).into(),
            withdraw: intents.iter().map(|intent| intent.name.clone()).collect(),
            memos: settling.into_iter().map(|(key, _)| (key, Arc::default())).collect(),
            ..Update::default()
        })?;
        intents.iter().for_each(|intent| self.destination.remove_unpublished(intent));
        // They are kept, since those of a pipe are nowhere else.
        let folder = letters::folder(channel);
        if let Some(parent) = folder.parent().filter(|_| folder.exists()) {
            std::fs::rename(&folder, parent.join(format!("before-{end}")))
                .or_io("rename", &folder)?;
            channel.disk().sync_dir(parent).or_io("sync", parent)?;
        }
        let mut transaction = Transaction::new();
        channel.progress_under(KEYS).iter().for_each(|(key, _)| transaction.set_progress(key, &[]));
        state.not_rows = log.acknowledged_count() as i64;
        state.write(&mut transaction);
        commit(channel, &mut transaction).map(|()| true)
    }
}

/// Makes a dead letter of every event.
struct Shelf(Option<DeadLetterWriter>);

impl Sink for Shelf {
    fn start(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        self.0 = Some(DeadLetterWriter::recover(log, TallyHandle::default())?);
        Ok(())
    }

    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let reason =
            "a load that did not finish had read it for another decoding; load its file again";
        let writer = self.0.as_mut().ok_or("the sink was not started")?;
        batch.iter().for_each(|event| writer.add(&event, reason, log));
        Ok(())
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        Ok(self.0.as_mut().ok_or("the sink was not started")?.flush(due, log)?)
    }
}
