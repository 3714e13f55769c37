//! One run of the sink, from a start to a stop or a failure. It sets the order of the parts' work.

use std::path::Path;
use std::sync::Arc;

use logweir_wal::{Batch, Consumer};

use super::agreement::SchemaAgreement;
use super::commits::Commits;
use super::context::RunContext;
use super::drafts::StagedDraft;
use super::drafts::{Draft, Drafts};
use super::look_ahead::LookAhead;
use super::markers::Markers;
use super::metastore::Registrar;
use super::rounds::PendingEvents;
use super::settings::FileSettings;
use super::watch::DestinationWatch;
use crate::event::template::FilePlacement;
use crate::publish::{FileContent, IntendedFile, Retry};
use crate::{Due, Error, Outlook, PublishedFile, Result};
use std::time::Duration;

/// With this many files waiting for a retry or to settle, the sink takes no more events.
const WAITING_FILES_MAX: usize = 4096;

pub(super) struct FileRun {
    cx: RunContext,
    drafts: Drafts,
    agreement: SchemaAgreement,
    look_ahead: LookAhead,
    markers: Markers,
    commits: Commits,
    registrar: Option<Registrar>,
    watch: DestinationWatch,
}

impl FileRun {
    pub(super) fn recover(settings: Arc<FileSettings>, log: &Consumer) -> Result<Self> {
        let mut cx = RunContext::recover(settings, log)?;
        Ok(Self {
            commits: Commits::recover(&cx, log)?,
            registrar: Registrar::recover(&mut cx, log),
            cx,
            drafts: Drafts::default(),
            agreement: SchemaAgreement::default(),
            look_ahead: LookAhead::default(),
            markers: Markers::default(),
            watch: DestinationWatch::default(),
        })
    }

    pub(super) fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<()> {
        self.look_ahead.begin_batch(batch);
        let mut events = Vec::with_capacity(batch.len());
        batch.iter().for_each(|event| events.push(event));
        let mut pending = PendingEvents::new(&events);
        while pending.first().is_some() {
            let with_full_block = self.drafts.add_round(&mut pending, &mut self.cx, log)?;
            if let Some(event) = pending.last_decoded() {
                self.look_ahead.note_seen(event);
                self.markers.note_taken(event);
            }
            // The round's columns are freed by now, which leaves their memory for writing blocks.
            for place in with_full_block {
                self.drafts.spill(&place, &mut self.cx, log)?;
            }
            self.drafts.seal_unadopted(&mut self.cx);
            self.publish(Due::Timers, log)?;
            self.drafts.forget_idle_tables(&mut self.cx.decoder.registry);
            self.drafts.keep_to_budget(&mut self.cx, log)?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook> {
        if self.cx.outbox.begin_flush() {
            self.drafts.retry_failed();
            self.commits.retry_failed();
            self.drafts.place_again(&mut self.cx, log)?;
        }
        self.drafts.seal_due(due, &mut self.cx);
        self.publish(due, log)?;
        for file in self.commits.commit_due(due, &mut self.cx, log)? {
            conclude(file, &self.cx.settings, &mut self.drafts, &mut self.cx.outbox.retry, log)?;
        }
        if self.cx.outbox.publisher.has_abandoned() {
            // This removes what the commits have made obsolete.
            self.publish(due, log)?;
        }
        if let Some(registrar) = &mut self.registrar {
            registrar.advance(due, &mut self.cx, log)?;
        }
        let marker_timer = self.markers.write_due(due, &self.drafts, &mut self.cx, log)?;
        let watch_timer = self.watch.probe_if_due(&self.drafts, &mut self.cx);

        let outbox = &mut self.cx.outbox;
        let mut outlook = outbox.end_flush(due);
        let deadlines = self.drafts.next_deadline().into_iter().chain(self.commits.next_deadline());
        let roll_timer = deadlines.min().map(|at| at.saturating_sub(outbox.now()));
        let timers = [outlook.flush_in, marker_timer, watch_timer, roll_timer];
        outlook.flush_in = timers.into_iter().flatten().min();
        outlook.saturated = outbox.publisher.settling_files() >= WAITING_FILES_MAX
            || (outbox.retry.is_waiting()
                && self.drafts.failed_count() + log.intents().len() >= WAITING_FILES_MAX);
        if let Some(registrar) = &self.registrar {
            registrar.report(due, &self.cx, &mut outlook);
        }
        Ok(outlook)
    }

    /// Publishes the sealed drafts, and the dead letters if they are due.
    fn publish(&mut self, due: Due, log: &mut Consumer) -> Result<()> {
        let Self { cx, drafts, agreement, look_ahead, markers, commits, registrar, .. } = self;
        let settings = cx.settings.clone();
        let mut prepared_count = 0;
        while !drafts.sealed().is_empty() {
            // Making room to reread the last group may have sealed more drafts.
            if drafts.sealed().len() > prepared_count {
                if let Some(registrar) = registrar {
                    drafts.postpone_tables(&registrar.refusal(cx, log)?, &mut cx.outbox.retry);
                }
                agreement.agree(look_ahead, drafts, cx, log)?;
                if drafts.dissolve_misplaced(cx) {
                    drafts.place_again(cx, log)?;
                    prepared_count = 0;
                    continue;
                }
                drafts.order_sealed(cx);
            }
            let group = drafts.take_sealed_group(cx);
            prepared_count = drafts.sealed().len();
            let mut files = Vec::new();
            for StagedDraft { file, positions, metrics, draft } in drafts.stage(group, cx, log)? {
                markers.expect(&draft, cx, log);
                let (place, layout) = (FilePlacement::clone(&draft.place), cx.settings.layout());
                let content = match metrics {
                    Some(metrics) => {
                        let due_at = draft
                            .deadline(&settings.options.roll)
                            .map_or(Duration::MAX, |(at, _)| at);
                        commits.expect(positions.first().unwrap_or(0), due_at);
                        let table_id =
                            cx.decoder.catalog.iter().map(|it| it.table_id(&place.table)).collect();
                        let entry = metrics.finish(
                            table_id,
                            place.partition.as_deref(),
                            log.channel().opening_salt(),
                        );
                        FileContent::DataFile { table: place.table, layout, entry }
                    }
                    None => FileContent::Events { place, layout },
                };
                files.push((file, positions, content));
            }
            cx.outbox.publish_files(files, log, &mut |file, retry, log| {
                on_resolved(file, &settings, drafts, commits, retry, log)
            })?;
            cx.outbox.retry.clear_probe();
        }
        cx.outbox.publish(due, log, &mut |file, retry, log| {
            on_resolved(file, &settings, drafts, commits, retry, log)
        })
    }
}

/// Keeps a data file for its table's commit, and concludes any other file.
fn on_resolved(
    file: IntendedFile,
    settings: &FileSettings,
    drafts: &mut Drafts,
    commits: &mut Commits,
    retry: &mut Retry,
    log: &Consumer,
) -> Result<()> {
    match commits.add(file) {
        Some(file) => conclude(file, settings, drafts, retry, log),
        None => Ok(()),
    }
}

/// Counts a file that was published, or makes a draft for one that was lost.
fn conclude(
    IntendedFile { intent, path, note, loss }: IntendedFile,
    settings: &FileSettings,
    drafts: &mut Drafts,
    retry: &mut Retry,
    log: &Consumer,
) -> Result<()> {
    let Some(loss) = loss else {
        let (events, unix_nanos) = (intent.positions.len(), log.channel().clock().unix_nanos());
        tracing::debug!("sink {}: published {events} events in {path}", log.label());
        let file = PublishedFile { path, events, bytes: note.bytes, unix_nanos };
        settings.tally.edit().count_file(file);
        return Ok(());
    };
    if let FileContent::DataFile { table, .. } = note.content {
        drafts.add_misplaced(&intent.positions);
        retry.fail(match loss {
            // No table lists the file, so its events cannot exist twice.
            Error::Vanished { path } => Error::Rewritten {
                table,
                count: intent.positions.len(),
                reason: format!("{path} was removed before its commit"),
            },
            loss => loss,
        });
        return Ok(());
    }
    // A file made under other settings, or under an earlier root, cannot be made again as it was.
    // The error restarts the sink, which then routes those events anew.
    let FileContent::Events { place, layout } = note.content else { return Err(loss) };
    if layout != settings.layout() || !Path::new(&place.stem).starts_with(settings.template.root())
    {
        return Err(loss);
    }
    let now = log.channel().clock().elapsed();
    let draft = Draft::rewriting(path, &intent.positions, place, &settings.options.roll, now);
    if let Error::NameTaken { .. } = loss {
        tracing::debug!("sink {}: {loss}", log.label());
        drafts.add_sealed(draft);
    } else {
        drafts.postpone(draft, loss, retry);
    }
    Ok(())
}
