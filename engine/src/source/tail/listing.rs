//! A snapshot of the files that match the patterns, and of those beside the followed files.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::patterns::Patterns;
use crate::source::shared::files::{FileId, FileStat, FileWorker, has_compressed_name};

#[derive(Debug, Clone)]
pub(super) struct ListedFile {
    pub path: PathBuf,
    pub stat: FileStat,
    /// `None` if the file matches no pattern.
    pub group: Option<usize>,
}

#[derive(Default)]
pub(super) struct FileListing {
    /// A file with several names appears once, under a name that matches if it has one.
    pub files: HashMap<FileId, ListedFile>,
    /// The files with an extension such as `.gz`. They never match a pattern.
    pub compressed: HashMap<FileId, ListedFile>,
    /// Every path that matches a pattern.
    pub matches: HashMap<PathBuf, FileId>,
    /// The folders that could not be listed, so a file that was not found may still be there.
    pub unreadable: HashSet<PathBuf>,
}

impl FileListing {
    pub(super) fn take(patterns: &Patterns, dirs: HashSet<&Path>, worker: &mut FileWorker) -> Self {
        let mut listing = Self::default();
        for entry in patterns.walk() {
            let (path, failure) = match entry {
                Ok((entry, group)) => {
                    let Err(error) = listing.add(entry.path(), Some(group)) else { continue };
                    (entry.into_path(), Some(error))
                }
                // A loop of symbolic links has no I/O error, and hides no file.
                Err(error) => (error.path().unwrap_or("".as_ref()).into(), error.into_io_error()),
            };
            if let Some(error) = failure.filter(|error| !is_absence(error)) {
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
            if !self.matches.contains_key(&path)
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Err(error) = self.add(&path, None)
                && !is_absence(&error)
            {
                return Err(error);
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
            if group.is_some() {
                self.matches.insert(path.into(), stat.id);
            }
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
