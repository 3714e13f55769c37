//! The source's loop: list the folder, read the files that have settled, and put them away.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::folder::{Contents, Folder};
use super::{SpoolOrder, SpoolSource, WhenDone};
use crate::source::shared::files::{
    Content, FileId, Halt, Intake, Pace, Record, Stat, Unpacked, Worker,
};

/// What the scans have shown of a file.
pub(super) struct Sighting {
    stat: Stat,
    since: Instant,
    /// Whether there is nothing to do while it stays like this.
    pub is_dealt_with: bool,
}

pub(super) struct Spooler {
    pub folder: Folder,
    pub intake: Intake,
    pub records: HashMap<FileId, Record>,
    pub sightings: HashMap<FileId, Sighting>,
    /// Records whose files the last scan did not find.
    missed: HashSet<FileId>,
    /// Files that are read to their ends, to put away once that is committed.
    pub finished: Vec<(PathBuf, Stat)>,
    pace: Pace,
}

impl Spooler {
    pub(super) fn open(source: SpoolSource, worker: Worker) -> Result<Self, Halt> {
        let (intake, records) = Intake::open("spooldir", worker, source.reading)?;
        Ok(Self {
            folder: source.folder,
            intake,
            records: records.into_iter().filter_map(|record| Some((record.id?, record))).collect(),
            sightings: HashMap::new(),
            missed: HashSet::new(),
            finished: Vec::new(),
            pace: Pace::default(),
        })
    }

    pub(super) fn run(mut self) -> Result<(), Halt> {
        let (name, options) = (self.intake.worker.context.name(), &self.folder.options);
        tracing::info!("source {name} is spooling {}", options.dir.display());
        let (interval, order) = (options.read.poll_interval, options.order);
        loop {
            if !self.pace.is_due(interval) {
                self.intake.worker.sleep(interval)?;
                continue;
            }
            self.intake.worker.review_trouble();
            let started = Instant::now();
            let contents = self.folder.list(&mut self.intake.worker);
            self.pace.scanned(started);
            self.review_records(&contents)?;
            for (path, stat) in self.settled(contents) {
                self.take(path, stat)?;
                if order == SpoolOrder::Youngest && self.pace.is_due(interval) {
                    break;
                }
            }
            self.intake.commit()?;
            self.put_away_finished()?;
            self.intake.commit()?;
        }
    }

    /// Deals with the records whose files are not there.
    fn review_records(&mut self, contents: &Contents) -> Result<(), Halt> {
        let present: HashSet<_> = contents.files.iter().map(|(_, stat)| stat.id).collect();
        let is_hidden = |path: &Path| contents.unreadable.iter().any(|dir| path.starts_with(dir));
        let absent = self.records.iter().filter(|(id, _)| !present.contains(id));
        let absent: HashSet<_> =
            absent.filter(|(_, record)| !is_hidden(&record.path)).map(|(id, _)| *id).collect();
        let mut gone = Vec::new();
        for id in &absent {
            // One scan can miss a file that is being renamed.
            if !self.pass_to_successor(*id) && self.missed.contains(id) {
                gone.push(*id);
            }
            self.intake.commit_if_full()?;
        }
        self.missed = absent;
        self.forget(gone)
    }

    /// Lets the file that now has a record's path carry on, if it holds what was read.
    fn pass_to_successor(&mut self, id: FileId) -> bool {
        let successor = self.records.get(&id).and_then(|record| {
            let new = Stat::from(record.path.metadata().ok()?).id;
            // A finished file was put away, so the same bytes under its name are a new delivery.
            let is_expected = record.place.offset < record.size
                || self.folder.options.when_done == WhenDone::Keep;
            let may =
                is_expected && record.may_continue_in(new) && !self.records.contains_key(&new);
            let file = may.then(|| new.open(&record.path))?.ok()??;
            let unpacked = Unpacked::new(&file, &self.intake.worker.context.stop);
            let content: &dyn Content = if record.compressed.is_some() { &unpacked } else { &file };
            record.place.is_in(content).ok()?.then_some(new)
        });
        let Some(new) = successor else { return false };
        let record = Record { id: Some(new), ..self.records.remove(&id).unwrap_or_default() };
        self.intake.save(&record);
        self.records.insert(new, record);
        true
    }

    /// The files to read now, in order. One that was begun comes first.
    fn settled(&mut self, contents: Contents) -> Vec<(PathBuf, Stat)> {
        let (mut before, now) = (std::mem::take(&mut self.sightings), Instant::now());
        let mut files = contents.files;
        files.retain(|(_, stat)| {
            let sighting = self.sightings.entry(stat.id).or_insert_with(|| {
                let unchanged = before.remove(&stat.id).filter(|before| before.stat == *stat);
                unchanged.unwrap_or(Sighting { stat: *stat, since: now, is_dealt_with: false })
            });
            !sighting.is_dealt_with && now - sighting.since >= self.folder.options.settle_time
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
    pub(super) fn put_away_finished(&mut self) -> Result<(), Halt> {
        let mut gone = Vec::new();
        for (path, stat) in std::mem::take(&mut self.finished) {
            match path.metadata().map(Stat::from) {
                Ok(now) if now == stat => {
                    match self.folder.put_away(&path, &mut self.intake.worker) {
                        Ok(()) => gone.push(stat.id),
                        Err(error) => {
                            let cause =
                                format_args!("{error}; allow it, or set when_done = \"keep\"");
                            self.intake.worker.report_failure("rename or delete", &path, cause);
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
    fn forget(&mut self, ids: Vec<FileId>) -> Result<(), Halt> {
        let mut synced = HashSet::new();
        for id in ids {
            let Some(record) = self.records.get(&id) else { continue };
            let dir = record.path.parent().unwrap_or(&self.folder.options.dir);
            if !synced.contains(dir) {
                if let Err(error) = sync_dir(dir) {
                    self.intake.worker.report_failure("sync", dir, error);
                    continue;
                }
                synced.insert(dir.to_owned());
            }
            if record.place.offset < record.size {
                let what = format!("{} went before it was read to its end", record.path.display());
                self.intake.worker.context.count_dropped(1, what);
            }
            self.intake.forget(record)?;
            self.records.remove(&id);
            self.sightings.remove(&id);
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
