//! Says what is lost when a file is gone and no copy is found.

use std::time::Duration;

use super::follower::Follower;
use super::listing::FileListing;
use crate::source::shared::files::ProgressRecord;

/// Longer than the pauses between three scans, unless the source had to wait.
const WATCH_GAP_MAX: Duration = Duration::from_secs(15);

impl Follower {
    pub(super) fn count_misses(&mut self, listing: &FileListing) {
        for index in 0..self.files.len() {
            let file = &mut self.files[index];
            let dir = file.record.real_path.parent();
            let may_turn_up =
                file.awaits_copy || dir.is_some_and(|dir| listing.unreadable.contains(dir));
            if file.location.is_some() {
                file.misses = 0;
            } else if !may_turn_up {
                file.misses = file.misses.saturating_add(1);
                if file.misses == 2 && file.held.is_none() && file.group.is_some() {
                    self.report_loss(index, listing);
                }
            }
        }
    }

    fn report_loss(&mut self, index: usize, listing: &FileListing) {
        let file = &self.files[index];
        let ProgressRecord { id, cursor, path, was_seen_rotated, compressed, since_nanos, .. } =
            &file.record;
        let has_unread = file.size() > cursor.offset;
        let gap_max = WATCH_GAP_MAX.saturating_add(self.options.read.poll_interval * 3);
        let was_watched = file.found_at.is_some_and(|at| at.elapsed() < gap_max);
        // Old files are removed all the time, long after their last line.
        let had_ended = compressed.is_some()
            || id.is_some()
                && (*was_seen_rotated || was_watched && !listing.matches.contains_key(path));
        if had_ended && !has_unread {
            return;
        }
        let worker = &mut self.reader.worker;
        let others =
            || self.files.iter().filter(|it| it.record.path == *path && it.location.is_some());
        let is_later_copy = |record: &ProgressRecord| {
            record.compressed.is_some() && record.since_nanos > *since_nanos
        };
        if cursor.offset == 0
            && compressed.is_none()
            && others().any(|other| is_later_copy(&other.record))
        {
            // The oldest of those is this file, unless rotation has removed it, and all before it.
            if !others().any(|other| other.record.since_nanos < *since_nanos) {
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
            // How many lines that was is not known.
            worker.context.count_dropped(1, format_args!("{} had unread lines", path.display()));
        }
    }
}
