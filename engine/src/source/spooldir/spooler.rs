//! The source's loop: list the folder, read the files that have settled, and rename or delete them.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::folder::{Folder, FolderListing};
use super::{SpoolOrder, SpoolSource, WhenDone};
use crate::source::shared::files::{
    Decompressed, FileContent, FileId, FileReader, FileStat, FileWorker, LoopExit, ProgressRecord,
    ScanTimer,
};

/// A file's stat, and since when the scans have seen it unchanged.
pub(super) struct Observation {
    stat: FileStat,
    since: Duration,
    /// Whether the file needs no more reading for as long as it is unchanged.
    pub is_done: bool,
}

pub(super) struct Spooler {
    pub folder: Folder,
    pub reader: FileReader,
    pub records: HashMap<FileId, ProgressRecord>,
    pub observations: HashMap<FileId, Observation>,
    /// Records whose files the last scan did not find.
    missed: HashSet<FileId>,
    /// The files that are read to their ends. They are disposed of after the next commit.
    pub finished: Vec<(PathBuf, FileStat)>,
    timer: ScanTimer,
}

impl Spooler {
    pub(super) fn open(source: SpoolSource, worker: FileWorker) -> Result<Self, LoopExit> {
        let (reader, records) = FileReader::open("spooldir", worker, source.checked)?;
        Ok(Self {
            folder: source.folder,
            reader,
            records: records.into_iter().filter_map(|record| Some((record.id?, record))).collect(),
            observations: HashMap::new(),
            missed: HashSet::new(),
            finished: Vec::new(),
            timer: ScanTimer::default(),
        })
    }

    pub(super) fn run(mut self) -> Result<(), LoopExit> {
        let (name, options) = (self.reader.worker.context.name(), &self.folder.options);
        tracing::info!("source {name} is spooling {}", options.dir.display());
        let (interval, order) = (options.read.poll_interval, options.order);
        loop {
            let worker = &mut self.reader.worker;
            if !self.timer.is_due(worker.now(), interval) {
                worker.sleep(interval)?;
                continue;
            }
            worker.clear_past_trouble();
            self.timer.start(worker.now());
            let listing = self.folder.list(worker);
            self.timer.finish(worker.now());
            self.handle_missing_files(&listing)?;
            for (path, stat) in self.settled(listing) {
                self.read_file(path, stat)?;
                let now = self.reader.worker.now();
                if order == SpoolOrder::Youngest && self.timer.is_due(now, interval) {
                    break;
                }
            }
            self.reader.commit()?;
            self.dispose_of_finished()?;
            self.reader.commit()?;
        }
    }

    /// Moves the record of a missing file to its replacement, or deletes it after two scans.
    fn handle_missing_files(&mut self, listing: &FolderListing) -> Result<(), LoopExit> {
        let present: HashSet<_> = listing.files.iter().map(|(_, stat)| stat.id).collect();
        let is_hidden = |path: &Path| listing.unreadable.iter().any(|dir| path.starts_with(dir));
        let absent = self.records.iter().filter(|(id, _)| !present.contains(id));
        let absent: HashSet<_> =
            absent.filter(|(_, record)| !is_hidden(&record.path)).map(|(id, _)| *id).collect();
        let mut gone = Vec::new();
        for id in &absent {
            if let Some(new) = self.replacement_of(&self.records[id])
                && let Some(mut record) = self.records.remove(id)
            {
                record.id = Some(new);
                self.reader.save(&record);
                self.records.insert(new, record);
            } else if self.missed.contains(id) {
                // One scan can miss a file that is being renamed, so it takes two.
                gone.push(*id);
            }
            self.reader.commit_if_full()?;
        }
        self.missed = absent;
        self.forget(gone)
    }

    /// The file that now has the record's path, if it contains what was read.
    fn replacement_of(&self, record: &ProgressRecord) -> Option<FileId> {
        let new = FileStat::from(record.path.metadata().ok()?).id;
        // A finished file was renamed or deleted, so the same bytes under its name are a new delivery.
        let is_expected =
            record.cursor.offset < record.size || self.folder.options.when_done == WhenDone::Keep;
        if !is_expected || !record.may_continue_in(new) || self.records.contains_key(&new) {
            return None;
        }
        let file = new.open(&record.path).ok()??;
        let text = Decompressed::new(&file, &self.reader.worker.context.stop);
        let content: &dyn FileContent = if record.compressed.is_some() { &text } else { &file };
        record.cursor.is_in(content).ok()?.then_some(new)
    }

    /// The files to read now, in order. Files that already have a record come first.
    fn settled(&mut self, listing: FolderListing) -> Vec<(PathBuf, FileStat)> {
        let (mut before, now) = (std::mem::take(&mut self.observations), self.reader.worker.now());
        let mut files = listing.files;
        files.retain(|(_, stat)| {
            let observation = self.observations.entry(stat.id).or_insert_with(|| {
                let unchanged = before.remove(&stat.id).filter(|before| before.stat == *stat);
                unchanged.unwrap_or(Observation { stat: *stat, since: now, is_done: false })
            });
            let unchanged_for = now.saturating_sub(observation.since);
            !observation.is_done && unchanged_for >= self.folder.options.settle_time
        });
        let random = std::hash::RandomState::new();
        files.sort_by_cached_key(|(path, stat)| {
            let rank = match self.folder.options.order {
                SpoolOrder::Oldest => stat.modified_nanos,
                SpoolOrder::Youngest => !stat.modified_nanos,
                SpoolOrder::Random => std::hash::BuildHasher::hash_one(&random, path),
            };
            (!self.records.contains_key(&stat.id), rank, path.clone())
        });
        files
    }

    /// Renames or deletes the finished files. Call it only right after their events are committed.
    pub(super) fn dispose_of_finished(&mut self) -> Result<(), LoopExit> {
        let mut gone = Vec::new();
        for (path, stat) in std::mem::take(&mut self.finished) {
            let Ok(metadata) = path.metadata() else { continue };
            if FileStat::from(metadata) != stat {
                self.warn_of_change(&path);
            } else if let Err(error) = self.folder.dispose_of(&path, &mut self.reader.worker) {
                let cause = format_args!("{error}; allow it, or set when_done = \"keep\"");
                self.reader.worker.report_failure("rename or delete", &path, cause);
            } else {
                gone.push(stat.id);
            }
        }
        self.forget(gone)
    }

    /// Fsyncs the folders first, or a power cut could bring back a file whose record is deleted.
    fn forget(&mut self, ids: Vec<FileId>) -> Result<(), LoopExit> {
        let mut synced = HashSet::new();
        for id in ids {
            let Some(record) = self.records.get(&id) else { continue };
            let dir = record.path.parent().unwrap_or(&self.folder.options.dir);
            if !synced.contains(dir) {
                if let Err(error) = sync_dir(dir) {
                    self.reader.worker.report_failure("sync", dir, error);
                    continue;
                }
                synced.insert(dir.to_owned());
            }
            if record.cursor.offset < record.size {
                let what = format!("{} went before it was read to its end", record.path.display());
                self.reader.worker.context.count_dropped(1, what);
            }
            self.reader.forget(record)?;
            self.records.remove(&id);
            self.observations.remove(&id);
        }
        Ok(())
    }
}

fn sync_dir(dir: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, NotFound, Unsupported};
    match File::open(dir).and_then(|dir| dir.sync_all()) {
        // The folder may be gone, and some file systems cannot fsync a folder.
        Err(error) if matches!(error.kind(), NotFound | InvalidInput | Unsupported) => Ok(()),
        other => other,
    }
}
