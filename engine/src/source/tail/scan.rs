//! Matches the records with the files in the folders, by these rules in this order:
//!
//! | Finding | Conclusion |
//! |---|---|
//! | A record's file exists, under any name, and contains what was read | Reading continues in it |
//! | Instead, a file named after it contains what was read, compressed or not | Reading continues in that copy |
//! | No file contains what was read | The unread lines are lost |
//! | A file without a record equals the start of the file that it is named after | It is an unfinished copy, and waits |
//! | A file without a record matches a pattern | It is a new file, and is read |
//! | A file without a record has a rotated name, and was written after its original was first seen | It was created and rotated between two scans, and is read |
//! | A compressed file's text would meet one of the last two rules | It is read |

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use super::compressed::CompressedFiles;
use super::copies::{CopyExtent, find_copies, may_be_copy};
use super::listing::{FileListing, ListedFile};
use super::names::{is_named_after, perhaps_rotated_from, rotated_from};
use super::patterns::Patterns;
use super::tracked::TrackedFile;
use super::{TailSource, loss, multiline};
use crate::source::shared::files::{FileReader, FileWorker, ProgressRecord};

/// `is_upgrade` says that the records are of version 1, which had none for compressed files.
pub(super) fn scan(
    source: &TailSource,
    reader: &mut FileReader,
    files: &mut Vec<TrackedFile>,
    compressed: &mut CompressedFiles,
    is_upgrade: bool,
) {
    let (now_nanos, worker) = (reader.worker.unix_nanos(), &mut reader.worker);
    let mut listing = list(&source.patterns, files, worker);
    // A copy is made before the truncation, but may have been made after the listing.
    if detach_rewritten(files, worker) {
        listing = list(&source.patterns, files, worker);
    }
    compressed.refresh(&mut listing, source.options.rotated_timeout, worker);
    for extent in [CopyExtent::Whole, CopyExtent::Partial] {
        find_copies(files, &mut listing, extent, worker);
        compressed.find_copies(files, extent, worker);
    }
    let known_count = files.len();
    track_new(source, reader, files, listing.files.drain().map(|(_, it)| it).collect(), now_nanos);
    compressed.track_unseen(&source.patterns, reader, files, now_nanos, is_upgrade);
    let (known, new) = files.split_at_mut(known_count);
    multiline::move_carries_to_copies(known, new, reader);
    loss::count_misses(files, &listing, source.options.read.poll_interval, &mut reader.worker);
}

/// Lists the folders and locates the tracked files. The result has only the files without a record.
fn list(patterns: &Patterns, files: &mut [TrackedFile], worker: &mut FileWorker) -> FileListing {
    let dirs = files.iter().filter_map(|file| file.record.real_path.parent()).collect();
    let mut listing = FileListing::take(patterns, dirs, worker);
    let now = worker.now();
    for file in files {
        locate(file, &mut listing, now);
    }
    listing
}

fn locate(file: &mut TrackedFile, listing: &mut FileListing, now: Duration) {
    let record = &mut file.record;
    // Without a creation time or any content to compare, only the name reveals a reused inode.
    let is_credible = |found: &ListedFile| {
        let is_identified = found.stat.id.has_birth || record.cursor.offset > 0;
        is_identified || found.group.is_some() || is_named_after(&found.path, &record.real_path)
    };
    let found = record.id.and_then(|id| match record.compressed {
        Some(stamp) if listing.compressed.get(&id)?.stat.stamp() != stamp => None,
        Some(_) => listing.compressed.remove(&id),
        None => listing.files.remove(&id).filter(is_credible),
    });
    let mut is_rotated = true;
    if let Some(found) = &found {
        is_rotated = listing.matches.get(&record.path) != record.id.as_ref();
        // A file that moved to another matching name, other than by rotation, goes by that name.
        if is_rotated
            && found.group.is_some()
            && (file.group.is_none() || !perhaps_rotated_from(&found.path).contains(&record.path))
        {
            record.path = found.path.clone();
            record.real_path = found.real_path();
            file.group = found.group;
            file.is_unsaved = true;
            is_rotated = false;
        }
        file.is_unsaved |= record.was_seen_rotated != is_rotated;
        record.was_seen_rotated = is_rotated;
        file.observe(found.stat, now);
        file.found_at = Some(now);
    }
    file.set_rotated(is_rotated, now);
    file.awaits_copy = false;
    file.location = found.map(|found| found.path);
}

/// Detaches the files that were truncated or overwritten. Returns whether there were any.
fn detach_rewritten(files: &mut [TrackedFile], worker: &FileWorker) -> bool {
    let mut has_detached = false;
    for file in
        files.iter_mut().filter(|it| it.record.compressed.is_none() && it.verified != it.stat)
    {
        // If the file cannot be opened, the next read reports that.
        let Ok(Some(opened)) = file.open() else { continue };
        match file.record.cursor.is_in(&*opened) {
            Ok(true) => file.verified = file.stat,
            Ok(false) => {
                file.detach(worker.now());
                has_detached = true;
            }
            Err(_) => {}
        }
    }
    has_detached
}

/// Gives a record to each of the `unknown` files that should be read.
fn track_new(
    TailSource { options, patterns, .. }: &TailSource,
    reader: &mut FileReader,
    files: &mut Vec<TrackedFile>,
    mut unknown: Vec<ListedFile>,
    now_nanos: u64,
) {
    if unknown.is_empty() {
        return;
    }
    let mut by_real_path = HashMap::<PathBuf, Vec<usize>>::new();
    for (index, file) in files.iter().enumerate() {
        by_real_path.entry(file.record.real_path.clone()).or_default().push(index);
    }
    // An original needs its record before its copy is compared with it.
    unknown.sort_by_key(|found| (found.group.is_none(), found.path.as_os_str().len()));
    for found in unknown {
        let tracked_at = |paths: Vec<PathBuf>| -> Vec<&TrackedFile> {
            let indexes = paths.iter().filter_map(|path| by_real_path.get(path));
            indexes.flatten().map(|index| &files[*index]).collect()
        };
        let modified = found.stat.modified_nanos;
        let (path, real_path, since_nanos, group) = if found.group.is_some() {
            let real_path = found.real_path();
            let is_fresh =
                Duration::from_nanos(now_nanos.saturating_sub(modified)) < options.rotated_timeout;
            if is_fresh && may_be_copy(&found, &tracked_at(perhaps_rotated_from(&real_path))) {
                continue;
            }
            (found.path.clone(), real_path, now_nanos, found.group)
        } else {
            let originals = tracked_at(rotated_from(&found.path).collect());
            let earlier = originals.iter().find(|file| file.record.since_nanos <= modified);
            let Some(TrackedFile { record, group, .. }) = earlier else { continue };
            if patterns.excludes(&found.path) || may_be_copy(&found, &originals) {
                continue;
            }
            // A file server's clock may be ahead of ours.
            (record.path.clone(), record.real_path.clone(), modified.min(now_nanos), *group)
        };
        by_real_path.entry(real_path.clone()).or_default().push(files.len());
        let record = ProgressRecord { path, real_path, since_nanos, ..Default::default() };
        files.push(TrackedFile::discover(&found, record, group, reader));
    }
}
