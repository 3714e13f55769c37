//! The source's loop: list the folder, read the files that have settled, and put them away.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::folder::{Folder, FolderListing};
use super::{SpoolOrder, SpoolSource, WhenDone};
use crate::source::shared::files::{
    Decompressed, FileContent, FileId, FileReader, FileStat, FileWorker, LoopExit, ProgressRecord,
    ScanTimer,
};

/// What the scans have shown of a file.
pub(super) struct Observation {
    stat: FileStat,
    since: Instant,
    /// Whether there is nothing to do while it stays like this.
    pub is_done: bool,
}

pub(super) struct Spooler {
    pub folder: Folder,
    pub reader: FileReader,
    pub records: HashMap<FileId, ProgressRecord>,
    pub observations: HashMap<FileId, Observation>,
    /// Records whose files the last scan did not find.
    missed: HashSet<FileId>,
    /// Files that are read to their ends, to put away once that is committed.
    pub finished: Vec<(PathBuf, FileStat)>,
    timer: ScanTimer,
}

impl Spooler {
    pub(super) fn open(source: SpoolSource, worker: FileWorker) -> Result<Self, LoopExit> {
        let (reader, records) = FileReader::open("spooldir", worker, source.reading)?;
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
            if !self.timer.is_due(interval) {
                self.reader.worker.sleep(interval)?;
                continue;
            }
            self.reader.worker.clear_past_trouble();
            let started = Instant::now();
            let listing = self.folder.list(&mut self.reader.worker);
            self.timer.scanned(started);
            self.review_records(&listing)?;
            for (path, stat) in self.settled(listing) {
                self.take(path, stat)?;
                if order == SpoolOrder::Youngest && self.timer.is_due(interval) {
                    break;
                }
            }
            self.reader.commit()?;
            self.dispose_of_finished()?;
            self.reader.commit()?;
        }
    }

    /// Deals with the records whose files are not there.
    fn review_records(&mut self, listing: &FolderListing) -> Result<(), LoopExit> {
        let present: HashSet<_> = listing.files.iter().map(|(_, stat)| stat.id).collect();
        let is_hidden = |path: &Path| listing.unreadable.iter().any(|dir| path.starts_with(dir));
        let absent = self.records.iter().filter(|(id, _)| !present.contains(id));
        let absent: HashSet<_> =
            absent.filter(|(_, record)| !is_hidden(&record.path)).map(|(id, _)| *id).collect();
        let mut gone = Vec::new();
        for id in &absent {
            // One scan can miss a file that is being renamed.
            if !self.pass_to_successor(*id) && self.missed.contains(id) {
                gone.push(*id);
            }
            self.reader.commit_if_full()?;
        }
        self.missed = absent;
        self.forget(gone)
    }

    /// Lets the file that now has a record's path carry on, if it holds what was read.
    fn pass_to_successor(&mut self, id: FileId) -> bool {
        let successor = self.records.get(&id).and_then(|record| {
            let new = FileStat::from(record.path.metadata().ok()?).id;
            // A finished file was put away, so the same bytes under its name are a new delivery.
            let is_expected = record.cursor.offset < record.size
                || self.folder.options.when_done == WhenDone::Keep;
            let may =
                is_expected && record.may_continue_in(new) && !self.records.contains_key(&new);
            let file = may.then(|| new.open(&record.path))?.ok()??;
            let decompressed = Decompressed::new(&file, &self.reader.worker.context.stop);
            let content: &dyn FileContent =
                if record.compressed.is_some() { &decompressed } else { &file };
            record.cursor.is_in(content).ok()?.then_some(new)
        });
        let Some(new) = successor else { return false };
        let record =
            ProgressRecord { id: Some(new), ..self.records.remove(&id).unwrap_or_default() };
        self.reader.save(&record);
        self.records.insert(new, record);
        true
    }

    /// The files to read now, in order. One that was begun comes first.
    fn settled(&mut self, listing: FolderListing) -> Vec<(PathBuf, FileStat)> {
        let (mut before, now) = (std::mem::take(&mut self.observations), Instant::now());
        let mut files = listing.files;
        files.retain(|(_, stat)| {
            let observation = self.observations.entry(stat.id).or_insert_with(|| {
                let unchanged = before.remove(&stat.id).filter(|before| before.stat == *stat);
                unchanged.unwrap_or(Observation { stat: *stat, since: now, is_done: false })
            });
            !observation.is_done && now - observation.since >= self.folder.options.settle_time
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

    /// Only right after a commit.
    pub(super) fn dispose_of_finished(&mut self) -> Result<(), LoopExit> {
        let mut gone = Vec::new();
        for (path, stat) in std::mem::take(&mut self.finished) {
            match path.metadata().map(FileStat::from) {
                Ok(now) if now == stat => {
                    match self.folder.dispose_of(&path, &mut self.reader.worker) {
                        Ok(()) => gone.push(stat.id),
                        Err(error) => {
                            let cause =
                                format_args!("{error}; allow it, or set when_done = \"keep\"");
                            self.reader.worker.report_failure("rename or delete", &path, cause);
                        }
                    }
                }
                Ok(_) => self.warn_of_change(&path),
                Err(_) => {}
            }
        }
        self.forget(gone)
    }

    /// Syncs their folders first, or a power cut could bring back a file that has no record.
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
    match File::open(dir).and_then(|dir| dir.sync_all()) {
        // Some file systems cannot sync a folder.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        other => other,
    }
}
