//! Puts a load's inputs into its log, and afterwards says what became of them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use logweir_sinks::{FileId, Preview, Tally, dead_letters};
use logweir_wal::{Channel, Consumer, Error as LogError, Event, Position, Transaction};

use super::input::Input;
use super::plan::{Progress, Published};
use super::{DeadLetterSample, LoadProgress, LoadReport, Skipped};
use crate::error::Context;
use crate::{CancellationToken, Error, Result};

#[derive(Debug)]
pub(super) struct Feed {
    inputs: Vec<(Input, Progress)>,
    channel: Channel,
    stop: CancellationToken,
    first_position: Position,
    bytes_read: AtomicU64,
    pub has_ended: AtomicBool,
    fed: Mutex<Fed>,
}

#[derive(Debug, Default)]
struct Fed {
    /// For each input that was begun: the positions of this run's events, and whether that is all.
    inputs: Vec<(Range<Position>, bool)>,
    errors: Vec<Error>,
}

impl Feed {
    pub(super) fn new(
        inputs: Vec<(Input, Progress)>,
        channel: Channel,
        stop: CancellationToken,
    ) -> Self {
        let first_position = channel.status().kept.end;
        Self {
            inputs,
            channel,
            stop,
            first_position,
            bytes_read: 0.into(),
            has_ended: false.into(),
            fed: Mutex::default(),
        }
    }

    fn fed(&self) -> MutexGuard<'_, Fed> {
        self.fed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An input that cannot be read does not hold up the others.
    pub(super) fn run(&self) {
        let mut position = self.first_position;
        for (input, progress) in self.inputs.iter().take_while(|_| !self.stop.is_cancelled()) {
            self.fed().inputs.push((position..position, false));
            if let Err(error) = self.put(input, *progress, &mut position) {
                self.fed().errors.push(error);
            }
        }
        self.has_ended.store(true, Ordering::SeqCst);
        self.channel.wake_consumers();
    }

    fn put(&self, input: &Input, mut progress: Progress, position: &mut Position) -> Result<()> {
        let mut events = input.open(&self.bytes_read).or_io("read", &input.path)?;
        let (mut transaction, mut seen, mut more) = (Transaction::new(), 0, true);
        while more && !self.stop.is_cancelled() {
            let emit = |event: &[u8], _: &[u8]| {
                seen += 1;
                if seen > progress.events {
                    transaction.push(event);
                }
            };
            more = events.next_chunk(emit).or_io("read all of", &input.path)?;
            if seen > progress.events {
                progress.events = seen;
                progress.record(input, &mut transaction);
                *position = self.commit(&mut transaction)?;
            }
            if let Some((positions, is_whole)) = self.fed().inputs.last_mut() {
                (positions.end, *is_whole) = (*position, !more);
            }
        }
        events.check_none_left_out().or_io("read all of", &input.path)
    }

    fn commit(&self, transaction: &mut Transaction) -> Result<Position> {
        loop {
            // With nothing left to release, waiting cannot bring room.
            let may_shrink = self.channel.status().kept_bytes > 0;
            match self.channel.commit_timeout(transaction, Duration::from_secs(1)) {
                Err(LogError::Full { .. }) if may_shrink => {}
                Err(LogError::Full { dir }) => {
                    return Err(Error::Stalled(format!(
                        "the disk that holds {} is nearly full",
                        dir.display()
                    )));
                }
                committed => return Ok(committed?.end),
            }
        }
    }

    pub(super) fn progress(&self, log: &Consumer) -> LoadProgress {
        let put = self.channel.status().kept.end - self.first_position;
        let events = put.saturating_sub(log.untaken().map_or(0, |untaken| untaken.len()));
        LoadProgress {
            is_settling: false,
            events,
            bytes: (self.bytes_read.load(Ordering::Relaxed) as f64 * events as f64
                / put.max(1) as f64) as u64,
            total_bytes: self
                .inputs
                .iter()
                .map(|(input, _)| input.content.map(|content| content.len))
                .sum(),
        }
    }

    /// Marks the inputs that were read to their end as published. The log must be drained.
    pub(super) fn conclude(
        &self,
        log: &Consumer,
        tally: Tally,
        skipped: Vec<Skipped>,
    ) -> Result<LoadReport> {
        let Fed { inputs: fed, errors } = std::mem::take(&mut *self.fed());
        let fed = || self.inputs.iter().zip(&fed);
        let status = self.channel.status();
        let published = Some(Published { end: status.kept.end, files: tally.files });
        let mut transaction = Transaction::new();
        for ((input, progress), (positions, _)) in
            fed().filter(|(_, (_, is_whole))| *is_whole && log.backlog() == 0)
        {
            let events = progress.events + (positions.end - positions.start);
            Progress { events, published, ..*progress }.record(input, &mut transaction);
        }
        self.commit(&mut transaction)?;

        let sample = |(position, reason): (&Position, &String)| {
            let origin = fed().find(|(_, (positions, _))| positions.contains(position));
            let line = origin.and_then(|((input, progress), (positions, _))| {
                input.line_of(progress.events + position - positions.start)
            });
            DeadLetterSample {
                path: origin.map(|((input, _), _)| input.path.clone()),
                line,
                reason: reason.clone(),
            }
        };
        let start =
            self.inputs.iter().map(|(_, progress)| progress.start).min().unwrap_or(Position::MAX);
        let folder = dead_letters::folder(self.channel.dir(), log.name());
        let mut dead_letter_files =
            dead_letters::files(&**self.channel.disk(), &folder).or_io("list", &folder)?;
        dead_letter_files.retain(|file| {
            let id = file.file_name().and_then(|name| FileId::published_by(log, name.to_str()?));
            id.is_some_and(|id| id.first_position >= start)
        });
        // From the files, so that those of a killed run count too.
        let lines = |file| {
            std::fs::read(file)
                .map(|bytes| memchr::memchr_iter(b'\n', &bytes).count() as u64)
                .or_io("read", file)
        };
        Ok(LoadReport {
            dead_letters: dead_letter_files
                .iter()
                .map(lines)
                .sum::<Result<u64>>()?
                .max(tally.dead_letters),
            dead_letter_files,
            dead_letter_samples: tally.dead_letter_samples.iter().map(sample).collect(),
            resumed: self
                .inputs
                .iter()
                .filter(|(_, progress)| progress.events > 0)
                .map(|(input, _)| input.path.clone())
                .collect(),
            stopped: self.stop.is_cancelled()
                && (fed().filter(|(_, (_, is_whole))| *is_whole).count() < self.inputs.len()
                    || log.backlog() > 0),
            tally,
            skipped,
            errors,
        })
    }
}

/// A file that must be published before all input is in the log still gets the whole input's schema.
impl Preview for Feed {
    fn preview(&self, show: &mut dyn FnMut(&[Event<'_>])) {
        let unread = self
            .inputs
            .iter()
            .skip(self.fed().inputs.iter().take_while(|(_, is_whole)| *is_whole).count());
        for (input, _) in unread.filter(|(input, _)| input.content.is_some()) {
            // The thread that feeds the log meets any error too, and reports it.
            let _ = input.show(show);
        }
    }

    fn is_all_in_log(&self) -> bool {
        self.fed().inputs.iter().filter(|(_, is_whole)| *is_whole).count() == self.inputs.len()
    }
}
