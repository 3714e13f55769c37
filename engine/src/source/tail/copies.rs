//! Tells whether one file is a copy of another.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::listing::{FileListing, ListedFile};
use super::names::perhaps_rotated_from;
use super::tracked::TrackedFile;
use crate::source::shared::files::{FileCursor, ProgressRecord, SAMPLE_BYTES, is_start_of};

/// File times come from a coarser clock than ours, on some file systems by whole seconds.
pub(super) const CLOCK_LAG_NANOS: u64 = 2_000_000_000;

/// How much of what was read a copy holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CopyExtent {
    Whole,
    /// Its start only, which is weaker evidence.
    Partial,
}

pub(super) fn sorted_by_real_path(listing: &FileListing) -> Vec<ListedFile> {
    let real = |found: &ListedFile| match found.group {
        Some(_) => ListedFile { path: found.real_path(), ..found.clone() },
        None => found.clone(),
    };
    let mut files: Vec<_> = listing.files.values().map(real).collect();
    files.sort_unstable_by(|a, b| folder_and_name(&a.path).cmp(&folder_and_name(&b.path)));
    files
}

/// Sorts a folder's files together, with nothing from its subfolders among them.
pub(super) fn folder_and_name(path: &Path) -> (Option<&Path>, Option<&OsStr>) {
    (path.parent(), path.file_name())
}

/// Where to go on in `found`, if that is a copy of the record's file.
pub(super) fn cursor_in_copy(
    record: &ProgressRecord,
    found: &ListedFile,
    extent: CopyExtent,
) -> Option<FileCursor> {
    let follows_truncation = record.id.is_none() && found.path != record.real_path;
    let may_be_decompressed = record.compressed.is_some()
        && found.path != record.real_path
        && found.stat.size == record.size;
    if !follows_truncation && !may_be_decompressed && !record.may_continue_in(found.stat.id) {
        return None;
    }
    let copy = found.open().ok()?;
    let cursor =
        FileCursor::at(&copy, record.cursor.offset.min(copy.metadata().ok()?.len())).ok()?;
    // Lines that came between the copy and the truncation may have been read, and are not in it.
    let is_partial_copy = extent == CopyExtent::Partial
        && follows_truncation
        && record.cursor.follows(&cursor)
        && perhaps_rotated_from(&found.path).contains(&record.real_path)
        && found.stat.modified_nanos + CLOCK_LAG_NANOS >= record.since_nanos;
    (cursor == record.cursor || is_partial_copy).then_some(cursor)
}

/// When in doubt it is one, and the next scan decides.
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
        Ok(is_start_of(&found.open()?, &file)? || !cursor.is_in(&*file)?)
    };
    let is_large_enough =
        |original: &TrackedFile| !original.is_rotated || original.size() >= found.stat.size;
    let present = originals.iter().filter(|original| original.location.is_some());
    present
        .filter(|original| is_large_enough(original))
        .any(|original| is_copy_of(original).unwrap_or(true))
}
