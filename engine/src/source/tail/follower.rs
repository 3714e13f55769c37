//! The source's loop: scan now and then, and read the files that have something, in turn.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use rustix::process::{Resource, getrlimit};

use super::compressed::CompressedFile;
use super::patterns::Patterns;
use super::tracked::TrackedFile;
use super::{TailOptions, TailSource};
use crate::source::shared::files::{
    FileId, FileReader, FileWorker, LoopExit, ProgressRecord, ReadOutcome, ScanTimer,
};

/// Of the source's progress. In version 1, a record ended when its file was compressed.
pub(super) const VERSION: u8 = 2;

pub(super) struct Follower {
    pub options: TailOptions,
    pub patterns: Patterns,
    pub reader: FileReader,
    /// In the order of their records' numbers.
    pub files: Vec<TrackedFile>,
    /// The compressed files beside them that have no record.
    pub compressed: HashMap<FileId, CompressedFile>,
    /// Whether each compressed file that was read has a record.
    pub records_compressed: bool,
    /// When the last scan began. Files count as still only up to then, since a rotation after it
    /// may have brought the rest of a multiline event.
    pub scanned_at: Instant,
    pub held_max: usize,
    pub timer: ScanTimer,
}

impl Follower {
    pub(super) fn open(source: TailSource, worker: FileWorker) -> Result<Self, LoopExit> {
        let TailSource { options, patterns, reading } = source;
        let (reader, records) = FileReader::open("tail", worker, reading)?;
        let track = |record: ProgressRecord| {
            let group = patterns.group_of(&record.path);
            TrackedFile::new(record, group)
        };
        let share = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |all| all as usize / 4);
        Ok(Self {
            files: records.into_iter().map(track).collect(),
            held_max: options.open_files_max.min(share),
            compressed: HashMap::new(),
            records_compressed: reader.saved_version() >= Some(VERSION),
            scanned_at: Instant::now(),
            timer: ScanTimer::default(),
            options,
            patterns,
            reader,
        })
    }

    pub(super) fn run(mut self) -> Result<(), LoopExit> {
        if self.reader.saved_version().is_none() {
            self.start_first()?;
        }
        let name = self.reader.worker.context.name();
        let note = if self.files.is_empty() { ", which no file matches so far" } else { "" };
        tracing::info!("source {name} is tailing {}{note}", self.patterns);
        loop {
            if self.timer.is_due(self.options.read.poll_interval) {
                self.reader.worker.clear_past_trouble();
                self.scanned_at = Instant::now();
                self.scan();
                self.timer.scanned(self.scanned_at);
                self.reader.worker.check_stop()?;
                self.save()?;
                if !std::mem::replace(&mut self.records_compressed, true) {
                    self.reader.save_version(VERSION);
                }
            }
            if !self.read_round()? {
                self.reader.commit()?;
                self.reader.worker.sleep(self.options.read.poll_interval)?;
            }
        }
    }

    /// Saves changed records, and forgets those whose files are gone.
    ///
    /// Older ones go first, so a truncated file's record has let go before a new one takes it.
    pub(super) fn save(&mut self) -> Result<(), LoopExit> {
        for file in self.files.iter_mut().filter(|file| file.is_unsaved) {
            file.is_unsaved = false;
            self.reader.save(&file.record);
            self.reader.commit_if_full()?;
        }
        let (options, now) = (&self.options, self.scanned_at);
        // One scan can miss a file that is being renamed.
        let is_gone = |file: &TrackedFile| {
            let is_still = now.duration_since(file.changed_at) >= options.rotated_timeout;
            file.misses >= 2 && !file.awaits_copy && is_still && !file.is_due(options, now)
        };
        // Its record lasts two more scans, which look for its compressed copy.
        for file in self.files.iter_mut().filter(|file| file.held.is_some() && is_gone(file)) {
            (file.held, file.misses, file.record.was_seen_rotated) = (None, 0, true);
        }
        self.files.extract_if(.., |file| is_gone(file)).try_for_each(|mut file| {
            let headers = file.group.map_or(&[][..], |group| &self.patterns.headers[group]);
            self.reader.push_carry(&mut file.record, headers);
            self.reader.forget(&file.record)
        })
    }

    /// Gives each file with something to read a turn. Returns whether to go on at once.
    fn read_round(&mut self) -> Result<bool, LoopExit> {
        let (mut due, mut held, now) = (Vec::new(), 0, self.scanned_at);
        let is_crowded = self.files.len() > self.held_max;
        let is_multiline = self.options.read.multiline.is_some();
        // Only a scan finds the copy of a file that was truncated before any of it was read, and a
        // multiline event there must be read first.
        let awaits_scan = |file: &TrackedFile| {
            is_multiline && file.record.cursor.offset == 0 && file.location.is_some()
        };
        for file in self.files.iter_mut().filter(|file| !awaits_scan(file)) {
            if let Some(Ok(metadata)) = file.held.as_ref().map(|held| held.metadata()) {
                file.observe(metadata.into());
            }
        }
        if is_multiline {
            self.wake_for_heirs();
        }
        for (index, file) in self.files.iter_mut().enumerate() {
            let is_idle = now.duration_since(file.changed_at) >= self.options.rotated_timeout;
            if file.is_due(&self.options, now) {
                due.push((file.rank(), index));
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
            let outcome = self.take_turn(index, &mut held)?;
            let file = &mut self.files[index];
            match outcome {
                Ok(Some(ReadOutcome::More)) => drop(behind.insert(file.record.path.clone())),
                Ok(Some(ReadOutcome::CaughtUp | ReadOutcome::Refused)) => {}
                Ok(Some(ReadOutcome::Rewritten)) => {
                    file.detach();
                    self.timer.hurry();
                    return Ok(true);
                }
                // Either way, the next scan brings it back.
                Ok(None) => file.location = None,
                Err(error) => {
                    let path = file.location.take().unwrap_or_else(|| file.record.path.clone());
                    self.reader.worker.report_failure("read", &path, error);
                    file.held = None;
                }
            }
        }
        Ok(!behind.is_empty())
    }
}
