//! Ends drafts when they are due, and takes them through the publishing protocol.

use std::mem;
use std::path::Path;
use std::time::Duration;

use logweir_wal::Consumer;
use serde::{Deserialize, Serialize};

use super::drafts::draft::Draft;
use super::run::Run;
use super::{PublishedFile, RollReason};
use crate::common::backoff::Backoff;
use crate::event::template::Place;
use crate::publish::Outcome;
use crate::{Due, Error, Outlook, Result};

/// With this many files waiting for a retry or to settle, the sink takes no more events.
const WAITING_FILES_MAX: usize = 4096;

/// What an intent says about its file. It is stored in the log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Detail {
    Events { place: Place, layout: String },
    DeadLetters { first_reason: String },
}

impl Run {
    pub(super) fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook> {
        if self.stalled.is_some() && self.backoff.left(self.now()).is_zero() {
            (self.stalled, self.dead_letters_failed, self.has_new_intents) = (None, false, true);
            self.sealed.append(&mut self.failed);
        }
        let confirmation =
            |run: &Self| run.publisher.next_confirmation().filter(|_| run.stalled.is_none());
        self.has_new_intents |= confirmation(self).is_some_and(|at| at <= self.now());
        self.seal_due(due);
        self.publish(due, log)?;
        let marker_timer = self.write_markers(due, log)?;
        let watch_timer = self.watch_destination();
        if self.stalled.is_none() {
            self.backoff = Backoff::default();
        }

        let now = self.now();
        let timers = [
            marker_timer,
            watch_timer,
            confirmation(self).map(|at| at.saturating_sub(now)),
            self.next_deadline.map(|deadline| deadline.saturating_sub(now)),
            self.dead_letters.due_in(due, now).filter(|_| !self.dead_letters_failed),
            self.stalled.as_ref().map(|_| self.backoff.left(now)),
        ];
        let is_saturated = || self.failed.len() + log.intents().len() >= WAITING_FILES_MAX;
        Ok(Outlook {
            flush_in: timers.into_iter().flatten().min(),
            saturated: self.publisher.settling_files() >= WAITING_FILES_MAX
                || (self.stalled.is_some() && is_saturated()),
            stalled: self.stalled.clone().map(Into::into).or_else(|| self.dead_letters.no_room()),
        })
    }

    fn seal_due(&mut self, due: Due) {
        let (now, roll) = (self.now(), self.settings.options.roll);
        if due == Due::Timers && self.next_deadline.is_none_or(|deadline| now < deadline) {
            return;
        }
        self.seal_where(|draft| match draft.deadline(&roll) {
            Some((deadline, reason)) if deadline <= now => Some(reason),
            _ if due == Due::All => Some(RollReason::Stop),
            _ => due.covers(draft.positions.first().unwrap_or(0)).then_some(RollReason::LogFull),
        });
    }

    pub(super) fn seal_where(&mut self, reason_for: impl Fn(&Draft) -> Option<RollReason>) {
        self.next_deadline = None;
        for draft in mem::take(&mut self.growing).into_values() {
            match reason_for(&draft) {
                Some(reason) => self.seal(draft, reason),
                None => self.keep_growing(draft),
            }
        }
    }

    /// Publishes the sealed drafts, and the dead letters if they are due.
    pub(super) fn publish(&mut self, due: Due, log: &mut Consumer) -> Result<()> {
        let mut prepared = 0;
        while !self.sealed.is_empty() {
            // Making room for a replay can seal more.
            if self.sealed.len() > prepared {
                self.prepare_sealed(log)?;
            }
            let mut sealed = mem::take(&mut self.sealed);
            let mut group = self.next_group(&mut sealed);
            (prepared, self.sealed) = (sealed.len(), sealed);
            self.create_files(&mut group, log)?;
            self.replay(&mut group, log)?;
            let warm = group.iter().filter(|draft| draft.is_warm());
            let bytes = warm.map(|draft| self.memory_for(draft)).sum();
            // Other threads finish the files, and cannot reuse what this one has freed.
            self.intake.add_turnover(bytes);
            self.stage_and_intend(group, log)?;
            self.settle(log)?;
            // These files got through, so the destination is back.
            if self.only_watch_failed {
                self.stalled = None;
            }
        }
        while !self.dead_letters_failed
            && self.dead_letters.due_in(due, self.now()) == Some(Duration::ZERO)
        {
            self.intend_dead_letters(log)?;
        }
        self.settle(log)
    }

    /// Settles the schemas, and puts last what is to go first: whatever holds a file or memory.
    fn prepare_sealed(&mut self, log: &mut Consumer) -> Result<()> {
        self.agree_on_schemas(log)?;
        for draft in &mut self.sealed {
            let revision = self.intake.catalog.revision(&draft.place.table);
            draft.follow_schema(revision, &self.settings.options.roll);
        }
        self.sealed.sort_by_cached_key(|draft| {
            (draft.file.is_some(), draft.is_warm(), std::cmp::Reverse(draft.positions.first()))
        });
        Ok(())
    }

    /// Gives a file to each draft that has none, or else fails that draft.
    pub(super) fn create_files(&mut self, drafts: &mut [Draft], log: &mut Consumer) -> Result<()> {
        let lacking: Vec<_> = drafts
            .iter_mut()
            .filter(|draft| draft.file.is_none() && draft.failure.is_none())
            .collect();
        if lacking.is_empty() {
            return Ok(());
        }
        // The root may have been given a mount since the sink started.
        self.publisher.follow_mount(&self.settings.template.root(), log);
        let path_for = |draft: &&mut Draft| {
            draft
                .path
                .clone()
                .map(String::from)
                .filter(|path| self.publisher.may_reuse(path))
                .unwrap_or_else(|| {
                    self.publisher.new_path_in(
                        self.settings.options.file_names,
                        &draft.place.stem,
                        &self.settings.suffix,
                        draft.positions.first().unwrap_or(0),
                        log,
                    )
                })
        };
        let paths = lacking.iter().map(path_for).collect();
        for (draft, file) in lacking.into_iter().zip(self.publisher.create(paths, log)?) {
            match file {
                Ok(file) => draft.file = Some(file.into()),
                Err(error) => draft.fail(error),
            }
        }
        Ok(())
    }

    fn stage_and_intend(&mut self, drafts: Vec<Draft>, log: &mut Consumer) -> Result<()> {
        let mut staged = Vec::new();
        // A draft is empty if all of its events became dead letters, were lost to damage, or went
        // to another draft.
        let drafts =
            drafts.into_iter().filter(|draft| draft.event_count > 0 || draft.failure.is_some());
        let publisher = &self.publisher;
        let finish = |mut draft: Draft| {
            (draft.finish().map(|file| publisher.stage(file)), draft.positions.to_set(), draft)
        };
        for (file, positions, mut draft) in self.publisher.for_each(drafts.collect(), finish) {
            match file {
                Some(Ok(file)) => {
                    let detail = Detail::Events {
                        place: Place::clone(&draft.place),
                        layout: self.settings.layout(),
                    };
                    self.expect_marker(&draft, log);
                    staged.push((file, positions, detail));
                    continue;
                }
                Some(Err(error)) => draft.fail(error),
                None => {}
            }
            self.postpone(draft);
        }
        self.has_new_intents |= !staged.is_empty();
        self.publisher.intend(staged, log)
    }

    fn intend_dead_letters(&mut self, log: &mut Consumer) -> Result<()> {
        let detail = |first_reason| Detail::DeadLetters { first_reason };
        match self.dead_letters.intend_file(&mut self.publisher, detail, log)? {
            Ok(()) => self.has_new_intents = true,
            Err(error) => {
                self.dead_letters_failed = true;
                self.stall(error);
            }
        }
        self.settle(log)
    }

    /// Finishes intents and removes abandoned files. What failed before waits for the next retry.
    fn settle(&mut self, log: &mut Consumer) -> Result<()> {
        // Settling can itself abandon a file, and no timer would come back for that.
        while mem::take(&mut self.has_new_intents)
            || (self.stalled.is_none() && self.publisher.has_litter())
        {
            self.settle_once(log)?;
        }
        Ok(())
    }

    fn settle_once(&mut self, log: &mut Consumer) -> Result<()> {
        let unswept = self.publisher.sweep();
        let (outcomes, unsettled) = self.publisher.settle(log)?;
        unswept.into_iter().chain(unsettled).for_each(|error| self.stall(error));
        // Every outcome is counted, though one of them may make the run start over.
        outcomes.into_iter().map(|outcome| self.conclude(outcome, log)).fold(Ok(()), Result::and)
    }

    /// A table under an earlier root may contradict the present settings.
    fn is_under_root(&self, place: &Place) -> bool {
        Path::new(&place.stem).starts_with(self.settings.template.root())
    }

    fn conclude(&mut self, outcome: Outcome<Detail>, log: &Consumer) -> Result<()> {
        let (path, count) = (outcome.intent.name.clone(), outcome.intent.positions.len());
        match (outcome.detail, outcome.loss) {
            (Detail::Events { .. }, None) => {
                tracing::debug!("sink {}: published {count} events in {path}", log.label());
                let (bytes, unix_nanos) = (outcome.bytes, self.clock.unix_nanos());
                self.settings.tally.edit().count_file(PublishedFile {
                    path,
                    events: count,
                    bytes,
                    unix_nanos,
                });
            }
            (Detail::DeadLetters { first_reason }, None) => crate::dead_letters::announce(
                &outcome.intent,
                &first_reason,
                &self.settings.tally,
                log,
            ),
            // Under the same name, so that whoever moved the first copy can tell that this is one too.
            (Detail::Events { place, layout }, Some(loss))
                if layout == self.settings.layout() && self.is_under_root(&place) =>
            {
                let mut draft = Draft::new(place.into(), &self.settings.options.roll, self.now());
                (draft.positions, draft.path) =
                    ((&outcome.intent.positions).into(), Some(path.into()));
                // Its size is unknown.
                draft.is_replayed_alone = true;
                if let Error::NameTaken { .. } = loss {
                    tracing::debug!("sink {}: {loss}", log.label());
                    self.sealed.push(draft);
                } else {
                    draft.fail(loss);
                    self.postpone(draft);
                }
            }
            (_, Some(loss)) => return Err(loss),
        }
        Ok(())
    }
}
