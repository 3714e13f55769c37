//! The source's loop: scan now and then, and read the files that have something, in turn.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::time::Instant;

use rustix::process::{Resource, getrlimit};

use super::patterns::Patterns;
use super::tracked::Tracked;
use super::{TailOptions, TailSource};
use crate::source::files::{Halt, Intake, Pace, Place, Record, Step, Worker, read_at};

/// So that one busy file does not hold up the others.
const READS_PER_TURN: usize = 16;

pub(super) struct Follower {
    pub options: TailOptions,
    pub patterns: Patterns,
    pub intake: Intake,
    /// In the order of their records' numbers.
    pub files: Vec<Tracked>,
    pace: Pace,
    held_max: usize,
}

impl Follower {
    pub(super) fn open(source: TailSource, worker: Worker) -> Result<Self, Halt> {
        let TailSource { options, patterns, reading } = source;
        let (intake, records) = Intake::open("tail", worker, reading)?;
        let track = |record: Record| {
            let group = patterns.group_of(&record.path);
            Tracked::new(record, group)
        };
        let share = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |all| all as usize / 4);
        Ok(Self {
            files: records.into_iter().map(track).collect(),
            held_max: options.open_files_max.min(share),
            pace: Pace::default(),
            options,
            patterns,
            intake,
        })
    }

    pub(super) fn run(mut self) -> Result<(), Halt> {
        if !self.intake.has_started_before() {
            self.start_first()?;
        }
        let name = self.intake.worker.context.name();
        let note = if self.files.is_empty() { ", which no file matches so far" } else { "" };
        tracing::info!("source {name} is tailing {}{note}", self.patterns);
        loop {
            if self.pace.is_due(self.options.read.poll_interval) {
                self.intake.worker.review_trouble();
                let started = Instant::now();
                self.scan();
                self.pace.scanned(started);
                self.save()?;
            }
            if !self.read_round()? {
                self.intake.commit()?;
                self.intake.worker.sleep(self.options.read.poll_interval)?;
            }
        }
    }

    /// Saves changed records, and forgets those whose files are gone.
    ///
    /// Older ones go first, so a truncated file's record has let go before a new one takes it.
    pub(super) fn save(&mut self) -> Result<(), Halt> {
        for file in self.files.iter_mut().filter(|file| file.is_unsaved) {
            file.is_unsaved = false;
            self.intake.save(&file.record);
            self.intake.commit_if_full()?;
        }
        let (options, now) = (&self.options, Instant::now());
        // One scan can miss a file that is being renamed.
        let is_gone = |file: &mut Tracked| {
            let is_still = now.duration_since(file.changed_at) >= options.rotated_timeout;
            file.misses >= 2 && is_still && !file.is_due(options, now)
        };
        self.files.extract_if(.., is_gone).try_for_each(|file| self.intake.forget(&file.record))
    }

    /// Gives each file with something to read a turn. Returns whether to go on at once.
    fn read_round(&mut self) -> Result<bool, Halt> {
        let (mut due, mut held, now) = (Vec::new(), 0, Instant::now());
        let is_crowded = self.files.len() > self.held_max;
        for (index, file) in self.files.iter_mut().enumerate() {
            if let Some(Ok(metadata)) = file.held.as_ref().map(|held| held.metadata()) {
                file.observe(metadata.into());
            }
            let is_idle = now.duration_since(file.changed_at) >= self.options.rotated_timeout;
            if file.is_due(&self.options, now) {
                due.push((!file.is_rotated, file.stat.map(|stat| stat.modified_nanos), index));
            } else if is_idle && file.location.is_some() && (file.is_rotated || is_crowded) {
                file.held = None;
            }
            held += usize::from(file.held.is_some());
        }
        due.sort_unstable();

        // A file waits until those that had its name before it are read to their ends.
        let mut behind = HashSet::new();
        for (.., index) in due {
            if behind.contains(&self.files[index].record.path) {
                continue;
            }
            let step = self.take_turn(index, &mut held)?;
            let file = &mut self.files[index];
            match step {
                Ok(Some(Step::More)) => drop(behind.insert(file.record.path.clone())),
                Ok(Some(Step::CaughtUp | Step::Compressed)) => {}
                Ok(Some(Step::Rewritten)) => {
                    file.detach();
                    self.pace.hurry();
                    return Ok(true);
                }
                // Either way, the next scan brings it back.
                Ok(None) => file.location = None,
                Err(error) => {
                    let path = file.location.take().unwrap_or_else(|| file.record.path.clone());
                    self.intake.worker.report_failure("read", &path, error);
                    file.held = None;
                }
            }
        }
        Ok(!behind.is_empty())
    }

    /// The step is `None` if the file has moved.
    fn take_turn(
        &mut self,
        index: usize,
        held: &mut usize,
    ) -> Result<io::Result<Option<Step>>, Halt> {
        let tracked = &mut self.files[index];
        let file = match tracked.open() {
            Ok(Some(file)) => file,
            other => return Ok(other.map(|_| None)),
        };
        if tracked.held.is_none() && *held < self.held_max {
            (tracked.held, *held) = (Some(file.clone()), *held + 1);
        }
        for _ in 0..READS_PER_TURN {
            let step = self.read(index, &file);
            self.intake.commit_if_full()?;
            if !matches!(step, Ok(Step::More)) {
                return Ok(step.map(Some));
            }
        }
        Ok(Ok(Some(Step::More)))
    }

    fn read(&mut self, index: usize, file: &File) -> io::Result<Step> {
        let (tracked, stat) = (&mut self.files[index], file.metadata()?.into());
        tracked.observe(stat);
        let end = tracked.end(&self.options, Instant::now());
        if tracked.record.place.offset == 0 {
            tracked.record.place = Place::at(file, hole_bytes(file)?)?;
        }
        let headers = tracked.group.map_or(&[][..], |group| &self.patterns.headers[group]);
        let step = self.intake.read(file, &mut tracked.record, headers, (stat.size, end))?;
        tracked.verified = Some(stat);
        tracked.exhausted = (step != Step::More).then_some((stat, end));
        Ok(step)
    }
}

/// The zeros at a file's start. A writer that does not append leaves them after a truncation.
fn hole_bytes(file: &File) -> io::Result<u64> {
    let (mut offset, mut wanted) = (0, 1);
    loop {
        let bytes = read_at(file, offset, wanted)?;
        let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
        offset += zeros as u64;
        if zeros < wanted {
            return Ok(offset);
        }
        offset = rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)).unwrap_or(offset);
        wanted = 64 << 10;
    }
}
