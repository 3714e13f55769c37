//! The files that a folder among the inputs stands for.

use std::io;
use std::path::{Path, PathBuf};

use logweir_sinks::store::is_visible;
use logweir_wal::{Inspection, LocalDisk};
use walkdir::{DirEntry, WalkDir};

use crate::error::Context;
use crate::{Error, Result};

/// Replaces each folder by the visible files under it, in order of name. The destination's `root`
/// and `data_dir` are left out, so that a load never reads its own output.
pub(super) fn expand(
    paths: &[PathBuf],
    root: Option<&Path>,
    data_dir: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    let [root, data_dir] = [root, data_dir].map(|dir| dir?.canonicalize().ok());
    let mut files = Vec::new();
    for path in paths {
        if path == "-" || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let refuse = |problem: &str| Err(Error::input(path, problem));
        let real = path.canonicalize().or_io("read", path)?;
        if root.as_ref() == Some(&real) {
            return refuse(
                "this folder is the destination too; load it into another, such as a new folder inside it",
            );
        }
        let is_in_root = root.as_ref().is_some_and(|root| real.starts_with(root));
        let is_ours = |entry: &DirEntry| {
            if !entry.file_type().is_dir() {
                return is_in_root && is_output(&entry.file_name().to_string_lossy());
            }
            let real = entry.path().canonicalize().ok();
            (real.is_some() && (real == root || real == data_dir))
                || Inspection::is_log(&LocalDisk, entry.path())
        };
        let is_input = |entry: &DirEntry| {
            entry.depth() == 0
                || (is_visible(&entry.file_name().to_string_lossy()) && !is_ours(entry))
        };
        let count_before = files.len();
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(is_input) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                // Reading a named pipe or a device might never end.
                Ok(_) => {}
                Err(error) => {
                    let place = error.path().unwrap_or(path).to_owned();
                    // A hidden entry may be unreadable: an editor's lock is a dangling link.
                    let is_hidden =
                        place.file_name().is_some_and(|name| !is_visible(&name.to_string_lossy()));
                    if !is_hidden || place == *path {
                        let circle = || io::Error::other("a link leads in a circle");
                        return Err(error.into_io_error().unwrap_or_else(circle))
                            .or_io("read", place);
                    }
                }
            }
        }
        if files.len() == count_before {
            return refuse(
                "there is no file to load in this folder; names that start with `.` or `_` are left out unless you give them",
            );
        }
    }
    Ok(files)
}

/// Whether a name is like `part-000000053615-5f0c2a91d3b7e644.orc`.
fn is_output(name: &str) -> bool {
    let pieces: Vec<_> = name.split(['-', '.']).collect();
    pieces.windows(2).any(|pair| {
        pair[0].len() >= 12
            && pair[0].parse::<u64>().is_ok()
            && pair[1].len() == 16
            && u64::from_str_radix(pair[1], 16).is_ok()
    })
}
