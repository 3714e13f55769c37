//! Reports what is lost when a file is gone and no copy of it is found.

use std::time::Duration;

use super::listing::FileListing;
use super::tracked::TrackedFile;
use crate::source::shared::files::{FileWorker, ProgressRecord};

/// Three scans take less time than this, unless the source had to wait.
const WATCH_GAP_MAX: Duration = Duration::from_secs(15);

/// Counts the scans in a row that have not found each file, and reports a loss at the second.
pub(super) fn count_misses(
    files: &mut [TrackedFile],
    listing: &FileListing,
    poll_interval: Duration,
    worker: &mut FileWorker,
) {
    let gap_max = WATCH_GAP_MAX.saturating_add(poll_interval * 3);
    for index in 0..files.len() {
        let file = &mut files[index];
        let dir = file.record.real_path.parent();
        let may_turn_up =
            file.awaits_copy || dir.is_some_and(|dir| listing.unreadable.contains(dir));
        if file.location.is_some() {
            file.misses = 0;
        } else if !may_turn_up {
            file.misses = file.misses.saturating_add(1);
            if file.misses == 2 && file.handle.is_none() && file.group.is_some() {
                let was_watched =
                    file.found_at.is_some_and(|at| worker.now().saturating_sub(at) < gap_max);
                let was_deleted = was_watched && !listing.matches.contains_key(&file.record.path);
                report_loss(&files[index], was_deleted, files, worker);
            }
        }
    }
}

/// `was_deleted` says that the file was seen just before it went, and no other file has its name.
fn report_loss(
    file: &TrackedFile,
    was_deleted: bool,
    all: &[TrackedFile],
    worker: &mut FileWorker,
) {
    let ProgressRecord { id, cursor, path, compressed, since_nanos, .. } = &file.record;
    let has_unread = file.size() > cursor.offset;
    // It is normal for an old file to be removed, long after its last line.
    let had_ended =
        compressed.is_some() || id.is_some() && (file.record.was_seen_rotated || was_deleted);
    if had_ended && !has_unread {
        return;
    }
    let present = all.iter().filter(|other| other.location.is_some()).map(|other| &other.record);
    let mut same_path = present.filter(|other| other.path == *path);
    let is_later_copy =
        |it: &ProgressRecord| it.compressed.is_some() && it.since_nanos > *since_nanos;
    if cursor.offset == 0 && compressed.is_none() && same_path.clone().any(is_later_copy) {
        // The oldest of the later copies is this file, unless rotation has removed it. Rotation
        // removes files oldest first, so an older file that still exists rules that out.
        if !same_path.any(|other| other.since_nanos < *since_nanos) {
            let what = "was rotated before any of it was read; its compressed copies are read, \
                        but any that rotation has already removed are lost";
            worker.warn("lost", path, what);
        }
        return;
    }
    let what = match id {
        None => "was truncated or overwritten",
        Some(_) => "was removed, compressed or moved to another folder",
    };
    let what = format_args!(
        "{what}, and no copy that can be read lies beside it, so whatever it held after byte {} is lost",
        cursor.offset
    );
    worker.warn("lost", path, what);
    if has_unread {
        // The number of lost lines is unknown, so they count as one event.
        worker.context.count_dropped(1, format_args!("{} had unread lines", path.display()));
    }
}
