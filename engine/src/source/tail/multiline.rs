//! Joins a multiline event that a rotation has split between two files.
//!
//! The rotated file's last lines are carried over to the record of its successor, the next file that
//! had the same name. They are read there, in front of the successor's own lines.

use std::collections::HashSet;
use std::time::Duration;

use super::TailOptions;
use super::tracked::TrackedFile;
use crate::source::shared::files::FileReader;

/// The successor of a rotated file, if it has lines and none of them has been read.
pub(super) fn successor_of(files: &[TrackedFile], index: usize) -> Option<usize> {
    if !files[index].is_rotated {
        return None;
    }
    let rank = |index: &usize| (files[*index].rank(), *index);
    let is_later = |other: &usize| {
        let later = &files[*other];
        later.record.path == files[index].record.path
            && later.size() > 0
            && later.has_unread()
            && rank(other) > rank(&index)
    };
    let next = (0..files.len()).filter(is_later).min_by_key(rank);
    next.filter(|next| files[*next].is_at_start())
}

/// Makes a rotated file due if its successor is about to be read, so that it carries over its lines.
pub(super) fn wake_predecessors(files: &mut [TrackedFile], options: &TailOptions, now: Duration) {
    let starting =
        files.iter().filter(|it| it.is_at_start() && it.size() > 0 && it.is_due(options, now));
    let paths: HashSet<_> = starting.map(|file| file.record.path.clone()).collect();
    for file in files {
        if file.is_rotated && file.has_unread() && paths.contains(&file.record.path) {
            file.exhausted = None;
        }
    }
}

/// A file of which nothing has been read cannot be recognized in a copy, so the copy gets a `new`
/// record. This moves the file's carried lines to the oldest such copy.
pub(super) fn move_carries_to_copies(
    known: &mut [TrackedFile],
    new: &mut [TrackedFile],
    reader: &mut FileReader,
) {
    for file in known {
        let has_unread_carry =
            file.record.cursor.offset == 0 && !file.record.carry.bytes.is_empty();
        if !has_unread_carry || file.is_rotated && file.is_reachable() {
            continue;
        }
        let copies = new.iter_mut().filter(|copy| {
            copy.record.path == file.record.path && copy.is_rotated && copy.is_at_start()
        });
        if let Some(oldest) = copies.min_by_key(|copy| copy.rank()) {
            oldest.record.carry = std::mem::take(&mut file.record.carry);
            reader.save(&file.record);
            reader.save(&oldest.record);
        }
    }
}
