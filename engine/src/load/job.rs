//! What the thread that fills a load's log shares with the one that empties it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use logweir_sinks::Preview;
use logweir_wal::{Channel, Consumer, Event, Position};
use parking_lot::Mutex;

use super::input::Input;
use super::{DeadLetterSample, LoadProgress, LoadReport, letters};
use crate::error::Context;
use crate::pipeline::replay::{count_letters, open_letters};
use crate::{CancellationToken, Result};

const SAMPLES_MAX: usize = 5;

#[derive(Debug)]
pub(super) struct Job {
    pub inputs: Vec<Input>,
    pub channel: Channel,
    pub stop: CancellationToken,
    pub bytes_read: AtomicU64,
    /// How many inputs, from the first on, have all their events in the log.
    pub inputs_done: AtomicUsize,
    pub has_ended: AtomicBool,
    first_position: Position,
    total_bytes: Option<u64>,
    pub report: Mutex<LoadReport>,
    /// In order of position.
    pub origins: Mutex<Vec<Origin>>,
}

/// Maps a run of positions, up to the next origin, to consecutive events of one input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Origin {
    pub position: Position,
    pub input: usize,
    pub event: u64,
}

impl Origin {
    pub(super) fn at(self, position: Position) -> Self {
        Self { position, event: self.event + (position - self.position), ..self }
    }
}

impl Job {
    pub(super) fn new(inputs: Vec<Input>, channel: Channel, stop: CancellationToken) -> Self {
        Self {
            first_position: channel.status().kept.end,
            total_bytes: inputs.iter().map(|input| input.len).sum(),
            inputs,
            channel,
            stop,
            bytes_read: 0.into(),
            inputs_done: 0.into(),
            has_ended: false.into(),
            report: Mutex::default(),
            origins: Mutex::default(),
        }
    }

    pub(super) fn progress(&self, log: &Consumer) -> LoadProgress {
        let put = self.channel.status().kept.end - self.first_position;
        let events = put.saturating_sub(log.untaken().map_or(0, |untaken| untaken.len()));
        let share = events as f64 / put.max(1) as f64;
        let bytes = (self.bytes_read.load(Ordering::Relaxed) as f64 * share) as u64;
        LoadProgress { events, bytes, total_bytes: self.total_bytes, is_settling: false }
    }

    /// Reports on the inputs, and on all events from `start` on. Compact the letters first.
    pub(super) fn finish(&self, log: &Consumer, start: Position) -> Result<LoadReport> {
        let mut report = std::mem::take(&mut *self.report.lock());
        let origins = std::mem::take(&mut *self.origins.lock());
        report.stopped = self.stop.is_cancelled() && !(self.is_all_in_log() && log.backlog() == 0);
        // Count the files: the tally also includes dead letters that this run has retried since.
        report.dead_letter_files = letters::files_from(log, start)?;
        for file in &report.dead_letter_files {
            report.dead_letters += count_letters(file)?;
            let mut reader = open_letters(file).or_io("read", file)?;
            while report.dead_letter_samples.len() < SAMPLES_MAX
                && let Some(start) = reader.next_start().or_io("read", file)?
            {
                let (position, reason) = (start.letter.position, start.letter.reason.into());
                let before = &origins[..origins.partition_point(|it| it.position <= position)];
                let origin =
                    before.last().map(|it| (&self.inputs[it.input], it.at(position).event));
                report.dead_letter_samples.push(DeadLetterSample {
                    path: origin.map(|(input, _)| input.path.clone()),
                    line: origin.and_then(|(input, event)| input.line_of(event)),
                    reason,
                });
            }
        }
        Ok(report)
    }
}

/// A file that must be published before all input is in the log still gets the whole input's schema.
impl Preview for Job {
    fn preview(&self, show: &mut dyn FnMut(&[Event<'_>])) {
        let unread = &self.inputs[self.inputs_done.load(Ordering::SeqCst)..];
        for input in unread.iter().filter(|input| !input.is_pipe()) {
            // The thread that feeds the log meets any error too, and reports it.
            let _ = input.show(show);
        }
    }

    fn is_all_in_log(&self) -> bool {
        self.inputs_done.load(Ordering::SeqCst) == self.inputs.len()
    }
}
