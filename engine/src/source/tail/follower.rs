//! The source's loop: scan the folders when that is due, and read the files that have new bytes.

use rustix::process::{Resource, getrlimit};

use super::compressed::CompressedFiles;
use super::round::read_round;
use super::scan::scan;
use super::tracked::{TrackedFile, save_changed};
use super::{PROGRESS_VERSION, TailSource, first_start};
use crate::source::shared::files::{FileReader, FileWorker, LoopExit, ScanTimer};

/// A running `tail` source.
pub(super) struct Follower {
    source: TailSource,
    reader: FileReader,
    /// In the order of their records' numbers.
    files: Vec<TrackedFile>,
    compressed: CompressedFiles,
    timer: ScanTimer,
    /// Whether the stored progress is of version 1, which the first scan upgrades.
    needs_upgrade: bool,
}

impl Follower {
    pub(super) fn open(mut source: TailSource, worker: FileWorker) -> Result<Self, LoopExit> {
        if let Some(limit) = getrlimit(Resource::Nofile).current {
            source.options.open_files_max = source.options.open_files_max.min(limit as usize / 4);
        }
        let (mut reader, records) = FileReader::open("tail", worker, source.checked.clone())?;
        let mut files = Vec::new();
        for record in records {
            let group = source.patterns.group_of(&record.path);
            files.push(TrackedFile::new(record, group, reader.worker.now()));
        }
        let version = match reader.saved_version() {
            Some(version) => version,
            None => first_start::run(&source, &mut reader, &mut files)?,
        };
        Ok(Self {
            source,
            reader,
            files,
            compressed: CompressedFiles::default(),
            timer: ScanTimer::default(),
            needs_upgrade: version < PROGRESS_VERSION,
        })
    }

    pub(super) fn run(mut self) -> Result<(), LoopExit> {
        let name = self.reader.worker.context.name();
        let note = if self.files.is_empty() { ", which no file matches so far" } else { "" };
        tracing::info!("source {name} is tailing {}{note}", self.source.patterns);
        loop {
            self.catch_up()?;
            self.reader.worker.sleep(self.source.options.read.poll_interval)?;
        }
    }

    /// Reads until no file has a further event, and commits.
    pub(super) fn catch_up(&mut self) -> Result<(), LoopExit> {
        loop {
            let interval = self.source.options.read.poll_interval;
            if self.timer.is_due(self.reader.worker.now(), interval) {
                self.scan_and_save()?;
            }
            if !read_round(&self.source, &mut self.reader, &mut self.files, &mut self.timer)? {
                return self.reader.commit();
            }
        }
    }

    fn scan_and_save(&mut self) -> Result<(), LoopExit> {
        let Self { source, reader, files, compressed, .. } = self;
        reader.worker.clear_past_trouble();
        self.timer.start(reader.worker.now());
        scan(source, reader, files, compressed, self.needs_upgrade);
        self.timer.finish(reader.worker.now());
        // A stop interrupts decompression, so the scan's conclusions may be wrong.
        reader.worker.check_stop()?;
        save_changed(files, reader)?;
        self.forget_gone_files()?;
        if std::mem::take(&mut self.needs_upgrade) {
            self.reader.save_version(PROGRESS_VERSION);
        }
        Ok(())
    }

    fn forget_gone_files(&mut self) -> Result<(), LoopExit> {
        let (options, now) = (&self.source.options, self.timer.started_at);
        for file in &mut self.files {
            // A file that is still open is closed first. Its record lasts for two more scans, which
            // look for a compressed copy.
            if file.handle.is_some() && file.is_gone(options, now) {
                file.handle = None;
                file.misses = 0;
                file.record.was_seen_rotated = true;
            }
        }
        for mut file in self.files.extract_if(.., |file| file.is_gone(options, now)) {
            self.reader.push_carry(&mut file.record, self.source.patterns.headers(file.group));
            self.reader.forget(&file.record)?;
        }
        Ok(())
    }
}
