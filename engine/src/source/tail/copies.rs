//! Recognizes uncompressed copies of followed files, such as logrotate's `copytruncate` makes.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::listing::{FileListing, ListedFile};
use super::names::{is_named_after, perhaps_rotated_from};
use super::tracked::TrackedFile;
use crate::source::shared::files::{FileCursor, FileWorker, ProgressRecord, SAMPLE_BYTES};

/// How far file times may lag behind our clock. Some file systems round them to whole seconds.
pub(super) const CLOCK_LAG_NANOS: u64 = 2_000_000_000;

/// How much a copy contains of what was read from the original.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CopyExtent {
    Whole,
    /// Only the start, which is weaker evidence.
    Partial,
}

/// Attaches each file that was not located to its copy, and removes that copy from the listing.
pub(super) fn find_copies(
    files: &mut [TrackedFile],
    listing: &mut FileListing,
    extent: CopyExtent,
    worker: &FileWorker,
) {
    let mut sorted = None;
    for file in files.iter_mut().filter(|file| file.location.is_none()) {
        let record = &file.record;
        let sorted = sorted.get_or_insert_with(|| sorted_by_real_path(listing));
        let stem = record.real_path.with_extension("");
        let first = sorted.partition_point(|it| folder_and_name(&it.path) < folder_and_name(&stem));
        let best = sorted[first..]
            .iter()
            .take_while(|found| is_named_after(&found.path, &record.real_path))
            .filter(|found| listing.files.contains_key(&found.stat.id))
            .filter_map(|found| Some((found, cursor_in_copy(record, found, extent)?)))
            .min_by_key(|(found, cursor)| {
                let modified = found.stat.modified_nanos;
                (*cursor != record.cursor, modified < record.since_nanos, modified)
            });
        if let Some((found, cursor)) = best {
            listing.files.remove(&found.stat.id);
            file.record.cursor = cursor;
            file.set_rotated(found.path != file.record.real_path, worker.now());
            file.attach(found, worker.now());
        }
    }
}

fn sorted_by_real_path(listing: &FileListing) -> Vec<ListedFile> {
    let mut files = Vec::from_iter(listing.files.values().cloned());
    for found in files.iter_mut().filter(|found| found.group.is_some()) {
        found.path = found.real_path();
    }
    files.sort_unstable_by(|a, b| folder_and_name(&a.path).cmp(&folder_and_name(&b.path)));
    files
}

/// A sort key that keeps a folder's files together, with none from its subfolders among them.
fn folder_and_name(path: &Path) -> (Option<&Path>, Option<&OsStr>) {
    (path.parent(), path.file_name())
}

/// Where reading continues in `found`, if that is a copy of the record's file.
fn cursor_in_copy(
    record: &ProgressRecord,
    found: &ListedFile,
    extent: CopyExtent,
) -> Option<FileCursor> {
    let has_other_name = found.path != record.real_path;
    let follows_truncation = has_other_name && record.id.is_none();
    let may_be_decompressed =
        has_other_name && record.compressed.is_some() && found.stat.size == record.size;
    if !follows_truncation && !may_be_decompressed && !record.may_continue_in(found.stat.id) {
        return None;
    }
    let copy = found.open().ok()?;
    let offset = record.cursor.offset.min(copy.metadata().ok()?.len());
    let cursor = FileCursor::at(&copy, offset).ok()?;
    // Lines written between the copy and the truncation may have been read, but are not in the copy.
    let is_partial_copy = extent == CopyExtent::Partial
        && follows_truncation
        && record.cursor.follows(&cursor)
        && perhaps_rotated_from(&found.path).contains(&record.real_path)
        && found.stat.modified_nanos + CLOCK_LAG_NANOS >= record.since_nanos;
    (cursor == record.cursor || is_partial_copy).then_some(cursor)
}

/// Whether `found` may be a copy, perhaps unfinished, of one of the `originals`. In doubt the answer
/// is yes, which leaves the decision to the next scan.
pub(super) fn may_be_copy(found: &ListedFile, originals: &[&TrackedFile]) -> bool {
    let is_copy_of = |original: &TrackedFile| -> io::Result<bool> {
        let cursor = original.record.cursor;
        if original.record.compressed.is_some() {
            let sample = cursor.offset.min(SAMPLE_BYTES as u64);
            return Ok(original.plain_location().as_ref() == Some(&found.path)
                && (found.stat.size < sample
                    || cursor.starts_with(&FileCursor::at(&found.open()?, sample)?)));
        }
        let Some(file) = original.open()? else { return Ok(true) };
        let copy = found.open()?;
        let copy_end = FileCursor::at(&copy, copy.metadata()?.len())?;
        Ok(copy_end.is_in(&*file)? || !cursor.is_in(&*file)?)
    };
    originals.iter().any(|original| {
        let is_large_enough = !original.is_rotated || original.size() >= found.stat.size;
        original.location.is_some() && is_large_enough && is_copy_of(original).unwrap_or(true)
    })
}
