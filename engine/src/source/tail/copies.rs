//! Tells whether one file is a copy of another.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::listing::{Found, Listing};
use super::names::perhaps_rotated_from;
use super::tracked::Tracked;
use crate::source::shared::files::{Place, Record, SAMPLE_BYTES, is_start_of};

/// File times come from a coarser clock than ours, on some file systems by whole seconds.
pub(super) const CLOCK_LAG_NANOS: u64 = 2_000_000_000;

/// How much of what was read a copy holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    Whole,
    /// Its start only, which is weaker evidence.
    Short,
}

pub(super) fn sorted_by_real_path(listing: &Listing) -> Vec<Found> {
    let real = |found: &Found| match found.group {
        Some(_) => Found { path: found.real_path(), ..found.clone() },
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
pub(super) fn place_in_copy(record: &Record, found: &Found, fit: Fit) -> Option<Place> {
    let follows_truncation = record.id.is_none() && found.path != record.real_path;
    let may_be_unpacked = record.compressed.is_some()
        && found.path != record.real_path
        && found.stat.size == record.size;
    if !follows_truncation && !may_be_unpacked && !record.may_continue_in(found.stat.id) {
        return None;
    }
    let copy = found.open().ok()?;
    let place = Place::at(&copy, record.place.offset.min(copy.metadata().ok()?.len())).ok()?;
    // Lines that came between the copy and the truncation may have been read, and are not in it.
    let is_short_copy = fit == Fit::Short
        && follows_truncation
        && record.place.follows(&place)
        && perhaps_rotated_from(&found.path).contains(&record.real_path)
        && found.stat.modified_nanos + CLOCK_LAG_NANOS >= record.since_nanos;
    (place == record.place || is_short_copy).then_some(place)
}

/// When in doubt it is one, and the next scan decides.
pub(super) fn may_be_copy(found: &Found, originals: &[&Tracked]) -> bool {
    let is_copy_of = |original: &Tracked| -> io::Result<bool> {
        let place = original.record.place;
        if original.record.compressed.is_some() {
            let sample = place.offset.min(SAMPLE_BYTES as u64);
            return Ok(original.plain_location().as_ref() == Some(&found.path)
                && (found.stat.size < sample
                    || place.starts_with(&Place::at(&found.open()?, sample)?)));
        }
        let Some(file) = original.open()? else { return Ok(true) };
        Ok(is_start_of(&found.open()?, &file)? || !place.is_in(&*file)?)
    };
    let is_large_enough =
        |original: &Tracked| !original.is_rotated || original.size() >= found.stat.size;
    let present = originals.iter().filter(|original| original.location.is_some());
    present
        .filter(|original| is_large_enough(original))
        .any(|original| is_copy_of(original).unwrap_or(true))
}
