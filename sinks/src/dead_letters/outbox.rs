//! Takes a sink's dead letters, and any files of its own, from their intents to their end.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Clock, Consumer, Event, Position, Positions};

use super::pending::PendingLetters;
use crate::publish::{FileContent, IntendedFile, Publisher, Retry, StagedFile};
use crate::{Due, Outlook, Result, TallyHandle};

/// Is given each file of events whose intent was resolved. An error restarts the sink.
pub(crate) type OnResolved<'a> = dyn FnMut(IntendedFile, &mut Retry, &Consumer) -> Result<()> + 'a;

/// What a sink has yet to publish. A flush goes from [`begin_flush`](Self::begin_flush) through
/// [`publish`](Self::publish) to [`end_flush`](Self::end_flush).
pub(crate) struct Outbox {
    pub publisher: Publisher,
    pub retry: Retry,
    letters: PendingLetters,
    tally: TallyHandle,
    clock: Arc<dyn Clock>,
    /// Whether a file of dead letters has failed, so that the next one waits for the retry.
    have_letters_failed: bool,
    /// Whether an intent may be due.
    must_resolve: bool,
}

impl Outbox {
    pub(crate) fn new(publisher: Publisher, tally: TallyHandle, log: &Consumer) -> Self {
        let clock = log.channel().clock().clone();
        Self {
            publisher,
            retry: Retry::new(clock.clone()),
            letters: PendingLetters::default(),
            tally,
            clock,
            have_letters_failed: false,
            must_resolve: true,
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.clock.elapsed()
    }

    /// Makes an event a dead letter.
    pub(crate) fn reject(&mut self, event: &Event<'_>, reason: &str) {
        self.tally.edit().sample_dead_letter(event.position(), reason);
        self.letters.add(event, reason, self.now());
    }

    pub(super) fn first_letter(&self) -> Option<Position> {
        self.letters.first()
    }

    /// Returns whether a retry begins, in which the caller should repeat its own failed work.
    pub(crate) fn begin_flush(&mut self) -> bool {
        let is_retry = self.retry.begin_if_due();
        if is_retry {
            self.have_letters_failed = false;
        }
        self.must_resolve |= is_retry || self.confirmation_in() == Some(Duration::ZERO);
        is_retry
    }

    pub(crate) fn end_flush(&mut self, due: Due) -> Outlook {
        self.retry.end();
        let timers = [self.confirmation_in(), self.letters_due_in(due), self.retry.due_in()];
        Outlook {
            flush_in: timers.into_iter().flatten().min(),
            stalled: self.retry.cause().cloned().map(Into::into).or_else(|| self.letters.no_room()),
            ..Outlook::default()
        }
    }

    fn confirmation_in(&self) -> Option<Duration> {
        let at = self.publisher.next_confirmation().filter(|_| !self.retry.is_waiting())?;
        Some(at.saturating_sub(self.now()))
    }

    fn letters_due_in(&self, due: Due) -> Option<Duration> {
        self.letters.due_in(due, self.now()).filter(|_| !self.have_letters_failed)
    }

    /// Records the intents of staged files, and resolves them.
    pub(crate) fn publish_files(
        &mut self,
        files: Vec<(StagedFile, Positions, FileContent)>,
        log: &mut Consumer,
        on_resolved: &mut OnResolved<'_>,
    ) -> Result<()> {
        self.must_resolve |= !files.is_empty();
        self.publisher.intend(files, log)?;
        self.resolve(log, on_resolved)
    }

    /// Publishes the dead letters and resolves the intents, as far as either are due.
    pub(crate) fn publish(
        &mut self,
        due: Due,
        log: &mut Consumer,
        on_resolved: &mut OnResolved<'_>,
    ) -> Result<()> {
        while self.letters_due_in(due) == Some(Duration::ZERO) {
            match self.letters.intend_file(&mut self.publisher, log)? {
                Ok(()) => self.must_resolve = true,
                Err(error) => {
                    self.have_letters_failed = true;
                    self.retry.fail(error);
                }
            }
            self.resolve(log, on_resolved)?;
        }
        self.resolve(log, on_resolved)
    }

    /// Removes abandoned files and resolves intents. What has failed before waits for the retry.
    fn resolve(&mut self, log: &mut Consumer, on_resolved: &mut OnResolved<'_>) -> Result<()> {
        // Resolving can itself abandon a file, and no timer would come back for that.
        while mem::take(&mut self.must_resolve)
            || (!self.retry.is_waiting() && self.publisher.has_abandoned())
        {
            let unswept = self.publisher.sweep();
            let resolution = self.publisher.resolve(log.intents(), log)?;
            if let Some(error) = resolution.failure.or(unswept) {
                self.retry.fail(error);
            }
            // Every file is counted, even if an earlier one restarts the sink.
            let mut result = Ok(());
            for file in resolution.files {
                result = result.and(match &file.note.content {
                    FileContent::Events { .. } | FileContent::DataFile { .. } => {
                        on_resolved(file, &mut self.retry, log)
                    }
                    FileContent::DeadLetters { first_reason } => {
                        self.count_letters(&file, first_reason, log)
                    }
                });
            }
            result?;
        }
        Ok(())
    }

    /// If the file was lost, the error restarts the sink, which then rejects its events again.
    fn count_letters(&self, file: &IntendedFile, reason: &str, log: &Consumer) -> Result<()> {
        if let Some(loss) = &file.loss {
            return Err(loss.clone());
        }
        let (sink, path, count) = (log.label(), &file.path, file.intent.positions.len());
        let events = if count == 1 { "1 event".into() } else { format!("{count} events") };
        let which = if count == 1 { "because" } else { "the first because" };
        // Not a warning, since a steady trickle makes a file every few seconds. A pipeline warns
        // once, when dead letters begin to wait.
        tracing::info!(
            "sink {sink}: {events} went to the dead letters in {path}, {which} {reason}"
        );
        self.tally.edit().dead_letters += count;
        Ok(())
    }
}
