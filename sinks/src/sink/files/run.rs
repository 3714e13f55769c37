//! One run of the sink, from a start to a stop or a failure. It sets the order of the parts' work.

use std::path::Path;
use std::sync::Arc;

use logweir_wal::{Batch, Consumer};

use super::agreement::SchemaAgreement;
use super::context::RunContext;
use super::drafts::{Draft, Drafts};
use super::look_ahead::LookAhead;
use super::markers::Markers;
use super::rounds::PendingEvents;
use super::settings::FileSettings;
use super::watch::DestinationWatch;
use crate::event::template::FilePlacement;
use crate::publish::{FileContent, IntendedFile, Retry};
use crate::{Due, Error, Outlook, PublishedFile, Result};

/// With this many files waiting for a retry or to settle, the sink takes no more events.
const WAITING_FILES_MAX: usize = 4096;

pub(super) struct FileRun {
    cx: RunContext,
    drafts: Drafts,
    agreement: SchemaAgreement,
    look_ahead: LookAhead,
    markers: Markers,
    watch: DestinationWatch,
}

impl FileRun {
    pub(super) fn recover(settings: Arc<FileSettings>, log: &Consumer) -> Result<Self> {
        Ok(Self {
            cx: RunContext::recover(settings, log)?,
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
        }
        self.drafts.seal_due(due, &mut self.cx);
        self.publish(due, log)?;
        let marker_timer = self.markers.write_due(due, &self.drafts, &mut self.cx, log)?;
        let watch_timer = self.watch.probe_if_due(&self.drafts, &mut self.cx);

        let outbox = &mut self.cx.outbox;
        let mut outlook = outbox.end_flush(due);
        let roll_timer = self.drafts.next_deadline().map(|at| at.saturating_sub(outbox.now()));
        let timers = [outlook.flush_in, marker_timer, watch_timer, roll_timer];
        outlook.flush_in = timers.into_iter().flatten().min();
        outlook.saturated = outbox.publisher.settling_files() >= WAITING_FILES_MAX
            || (outbox.retry.is_waiting()
                && self.drafts.failed_count() + log.intents().len() >= WAITING_FILES_MAX);
        Ok(outlook)
    }

    /// Publishes the sealed drafts, and the dead letters if they are due.
    fn publish(&mut self, due: Due, log: &mut Consumer) -> Result<()> {
        let Self { cx, drafts, agreement, look_ahead, markers, .. } = self;
        let mut prepared_count = 0;
        while !drafts.sealed().is_empty() {
            // Making room to reread the last group may have sealed more drafts.
            if drafts.sealed().len() > prepared_count {
                agreement.agree(look_ahead, drafts, cx, log)?;
                drafts.order_sealed(cx);
            }
            let group = drafts.take_sealed_group(cx);
            prepared_count = drafts.sealed().len();
            let mut files = Vec::new();
            for (file, positions, draft) in drafts.stage(group, cx, log)? {
                markers.expect(&draft, cx, log);
                let (place, layout) = (FilePlacement::clone(&draft.place), cx.settings.layout());
                files.push((file, positions, FileContent::Events { place, layout }));
            }
            cx.outbox.publish_files(files, log, &mut |file, retry, log| {
                conclude(file, &cx.settings, drafts, retry, log)
            })?;
            cx.outbox.retry.clear_probe();
        }
        cx.outbox.publish(due, log, &mut |file, retry, log| {
            conclude(file, &cx.settings, drafts, retry, log)
        })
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
