//! The files that match, and those beside the followed ones, at about one moment.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::patterns::Patterns;
use crate::source::shared::files::{FileId, FileStat, FileWorker, has_compressed_name};

#[derive(Debug, Clone)]
pub(super) struct ListedFile {
    pub path: PathBuf,
    pub stat: FileStat,
    /// `None` if it does not match.
    pub group: Option<usize>,
}

#[derive(Default)]
pub(super) struct FileListing {
    /// A file with several names is here once, under one that matches if it has any.
    pub files: HashMap<FileId, ListedFile>,
    /// Those whose names say that they are compressed. They never match.
    pub compressed: HashMap<FileId, ListedFile>,
    pub matches: HashMap<PathBuf, FileId>,
    /// Folders in which a file may be although it was not found.
    pub unreadable: HashSet<PathBuf>,
}

impl FileListing {
    pub(super) fn take(patterns: &Patterns, dirs: HashSet<&Path>, worker: &mut FileWorker) -> Self {
        let mut listing = Self::default();
        for entry in patterns.walk() {
            let (path, added) = match entry {
                Ok((entry, group)) => {
                    let Err(error) = listing.add(entry.path(), Some(group)) else { continue };
                    (entry.into_path(), Some(error))
                }
                // A loop of links has no I/O error, and hides nothing.
                Err(error) => (error.path().unwrap_or("".as_ref()).into(), error.into_io_error()),
            };
            if let Some(error) = added.filter(|error| !is_absence(error)) {
                worker.report_failure("read", &path, error);
            }
        }
        for dir in dirs {
            if listing.add_neighbours(dir).is_err_and(|error| !is_absence(&error)) {
                listing.unreadable.insert(dir.into());
            }
        }
        listing
    }

    fn add_neighbours(&mut self, dir: &Path) -> io::Result<()> {
        for entry in dir.read_dir()? {
            let entry = entry?;
            let path = entry.path();
            let is_new = !self.matches.contains_key(&path);
            if is_new && entry.file_type().is_ok_and(|kind| kind.is_file()) {
                self.add(&path, None)
                    .or_else(|error| is_absence(&error).then_some(()).ok_or(error))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, group: Option<usize>) -> io::Result<()> {
        let metadata = path.metadata()?;
        if metadata.is_file() {
            let stat = FileStat::from(metadata);
            let files =
                if has_compressed_name(path) { &mut self.compressed } else { &mut self.files };
            files.entry(stat.id).or_insert_with(|| ListedFile { path: path.into(), stat, group });
            self.matches.extend(group.map(|_| (path.into(), stat.id)));
        }
        Ok(())
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl ListedFile {
    pub(super) fn open(&self) -> io::Result<std::fs::File> {
        self.stat.id.open(&self.path)?.ok_or(ErrorKind::NotFound.into())
    }

    pub(super) fn real_path(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }
}
