//! The spooling folder: lists the files that wait in it, and renames or deletes finished ones.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{SpoolOptions, WhenDone};
use crate::error::Context;
use crate::source::shared::files::{FileStat, FileWorker, NameRegex, OwnFiles};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(super) struct Folder {
    pub options: SpoolOptions,
    include: Option<NameRegex>,
    ignore: Option<NameRegex>,
}

#[derive(Default)]
pub(super) struct FolderListing {
    pub files: Vec<(PathBuf, FileStat)>,
    /// The paths that could not be read, so a file that was not found may still be under them.
    pub unreadable: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn new(mut options: SpoolOptions) -> Result<Self> {
        if options.suffix.is_empty() || options.suffix.contains('/') {
            let problem = "give the end of a file's name, such as \".COMPLETED\"";
            return Err(Error::setting("suffix", problem));
        }
        options.dir = std::path::absolute(&options.dir).or_io("find", &options.dir)?;
        let regex = |key, text: Option<&str>| text.map(|it| NameRegex::new(key, it)).transpose();
        let include = regex("include", options.include.as_deref())?;
        let ignore = regex("ignore", options.ignore.as_deref())?;
        Ok(Self { options, include, ignore })
    }

    pub(super) fn list(&self, worker: &mut FileWorker) -> FolderListing {
        let depth_max = if self.options.is_recursive { usize::MAX } else { 1 };
        let walk = WalkDir::new(&self.options.dir).min_depth(1).max_depth(depth_max);
        let mut listing = FolderListing::default();
        let is_wanted =
            |entry: &DirEntry| self.is_wanted(entry.file_name(), entry.file_type().is_dir());
        for entry in walk.into_iter().filter_entry(is_wanted) {
            let (path, metadata) = match entry {
                Ok(entry) => {
                    let metadata = entry.path().metadata();
                    (entry.into_path(), metadata)
                }
                Err(error) => {
                    let path = error.path().unwrap_or(&self.options.dir).to_owned();
                    (path, Err(error.into_io_error().unwrap_or(ErrorKind::Other.into())))
                }
            };
            match metadata {
                Ok(metadata) if metadata.is_file() => listing.files.push((path, metadata.into())),
                Err(error) if error.kind() != ErrorKind::NotFound || path == self.options.dir => {
                    worker.report_failure("read", &path, error);
                    listing.unreadable.push(path);
                }
                _ => {}
            }
        }
        listing
    }

    pub(super) fn would_list(&self, files: &OwnFiles) -> bool {
        let Some(example) = files.example_under(&self.options.dir) else { return false };
        let names = Vec::from_iter(example.iter().skip(self.options.dir.iter().count()));
        let Some((file, folders)) = names.split_last() else { return false };
        let is_entered =
            |folder: &&OsStr| self.options.is_recursive && self.is_wanted(folder, true);
        folders.iter().all(is_entered) && self.is_wanted(file, false)
    }

    fn is_wanted(&self, name: &OsStr, is_folder: bool) -> bool {
        let is_hidden = name.as_bytes().starts_with(b".");
        if is_hidden || self.ignore.as_ref().is_some_and(|ignore| ignore.matches(name)) {
            return false;
        }
        is_folder
            || !name.as_bytes().ends_with(self.options.suffix.as_bytes())
                && self.include.as_ref().is_none_or(|include| include.matches(name))
    }

    pub(super) fn dispose_of(&self, path: &Path, worker: &mut FileWorker) -> io::Result<()> {
        if self.options.when_done == WhenDone::Delete {
            return fs::remove_file(path);
        }
        let renamed = |infix: &str| {
            let mut name = path.to_owned();
            name.as_mut_os_string().push(format!("{infix}{}", self.options.suffix));
            name
        };
        let mut target = renamed("");
        // The number is the time. It is counted up, so that a clock that stands still cannot hang this.
        let mut number = worker.unix_nanos();
        while target.symlink_metadata().is_ok() {
            worker.warn("reused", path, "has the name of a finished file, so it gets a number");
            target = renamed(&format!(".{number}"));
            number += 1;
        }
        fs::rename(path, target)
    }
}
