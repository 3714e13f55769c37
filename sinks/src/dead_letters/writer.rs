//! Dead letters for a sink that publishes no files of its own.

use std::time::Duration;

use logweir_wal::{Consumer, Event, Position};
use serde::{Deserialize, Serialize};

use super::DeadLetters;
use crate::common::backoff::Backoff;
use crate::publish::{InUse, Publisher};
use crate::store::{StoreOptions, Stores};
use crate::{Due, Error, Outlook, Result, TallyHandle};

/// Spelled as the file sink spells it, so that either can finish the other's intents.
#[derive(Serialize, Deserialize)]
struct Detail {
    dead_letters: Option<FirstReason>,
}

#[derive(Serialize, Deserialize)]
struct FirstReason {
    first_reason: String,
}

/// Makes events dead letters, and acknowledges each once its letter is durable. It keeps its
/// records in the consumer's intents and in memos under `publish/`. The state is the sink's own,
/// though until the first flush it may still hold a version 1 record.
pub struct DeadLetterWriter {
    publisher: Publisher,
    letters: DeadLetters,
    tally: TallyHandle,
    is_settled: bool,
    stalled: Option<Error>,
    backoff: Backoff,
}

impl DeadLetterWriter {
    /// Takes over from an earlier run. Call it in [`Sink::start`](crate::Sink::start).
    pub fn recover(log: &Consumer, tally: TallyHandle) -> Result<Self> {
        let stores = Stores::new(None, &StoreOptions::default());
        Ok(Self {
            publisher: Publisher::recover(&stores, 1, InUse::default(), log)?,
            letters: DeadLetters::default(),
            tally,
            is_settled: false,
            stalled: None,
            backoff: Backoff::default(),
        })
    }

    /// Adds an event that the sink has taken, and will not acknowledge itself. Only its position
    /// and the first 2 KiB of the reason are kept, and the rest is read from the log later.
    pub fn add(&mut self, event: &Event<'_>, reason: &str, log: &Consumer) {
        self.tally.edit().sample_dead_letter(event.position(), reason);
        self.letters.add(event, reason, log.channel().clock().elapsed());
    }

    /// The first event whose letter is not written yet, so that a crash would bring it back.
    pub fn first_waiting(&self) -> Option<Position> {
        self.letters.first()
    }

    /// Publishes the letters if they are due. Call it in [`Sink::flush`](crate::Sink::flush).
    /// While the disk has no room for them, the outlook is stalled by [`NoRoom`](super::NoRoom).
    pub fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook> {
        let now = log.channel().clock().elapsed();
        if self.backoff.left(now).is_zero() {
            let is_due = |writer: &Self| writer.letters.due_in(due, now) == Some(Duration::ZERO);
            let mut has_work = is_due(self) || !self.is_settled;
            while has_work {
                self.stalled = self.publish(is_due(self), log)?;
                self.is_settled = self.stalled.is_none() && log.intents().is_empty();
                has_work = self.stalled.is_none() && is_due(self);
            }
            match self.stalled {
                Some(_) => self.backoff.fail(now),
                None => self.backoff = Backoff::default(),
            }
        }
        let retry_in = self.stalled.as_ref().map(|_| self.backoff.left(now));
        Ok(Outlook {
            flush_in: retry_in.or(self.letters.due_in(due, now)),
            stalled: self.stalled.clone().map(Into::into).or_else(|| self.letters.no_room()),
            saturated: false,
        })
    }

    /// Returns why something is left to do. The outer error is the log's.
    fn publish(&mut self, is_due: bool, log: &mut Consumer) -> Result<Option<Error>> {
        if is_due {
            let detail = |first_reason| Detail { dead_letters: Some(FirstReason { first_reason }) };
            if let Err(error) = self.letters.intend_file(&mut self.publisher, detail, log)? {
                return Ok(Some(error));
            }
        }
        let unswept = self.publisher.sweep();
        let (outcomes, unsettled) = self.publisher.settle::<Detail>(log)?;
        let mut loss = None;
        for outcome in outcomes {
            match (outcome.loss, outcome.detail.dead_letters) {
                (None, Some(FirstReason { first_reason })) => {
                    super::announce(&outcome.intent, &first_reason, &self.tally, log)
                }
                (lost, _) => loss = loss.or(lost),
            }
        }
        // The sink starts over, and so meets those events again.
        loss.map_or(Ok(unswept.or(unsettled)), Err)
    }
}
