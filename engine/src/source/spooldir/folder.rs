//! The spooling folder: which files wait in it, and how a finished one is put away.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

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
    /// Under these, a file may be although it was not found.
    pub unreadable: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn new(mut options: SpoolOptions) -> Result<Self> {
        if options.suffix.is_empty() || options.suffix.contains('/') {
            return Err(Error::setting(
                "suffix",
                "give the end of a file's name, such as \".COMPLETED\"",
            ));
        }
        options.dir = std::path::absolute(&options.dir).or_io("find", &options.dir)?;
        let name = |key, text: &Option<String>| {
            text.as_ref().map(|text| NameRegex::new(key, text)).transpose()
        };
        let (include, ignore) =
            (name("include", &options.include)?, name("ignore", &options.ignore)?);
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
        while target.symlink_metadata().is_ok() {
            worker.warn("reused", path, "has the name of a finished file, so it gets a number");
            target = renamed(&format!(".{}", FileStat::nanos(SystemTime::now())));
        }
        fs::rename(path, target)
    }
}
