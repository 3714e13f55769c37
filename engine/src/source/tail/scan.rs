//! Brings the records in line with the folders, in this order:
//!
//! | Evidence | Conclusion |
//! |---|---|
//! | A record's file is there, under any name, and holds what was read | It is read on |
//! | It does not, or is gone, and a file named after it does, compressed or not | That is its copy, and is read on |
//! | No file does | What was unread is lost |
//! | A file without a record is the start of the one that it is named after | A copy in the making, which waits |
//! | It matches | It is new |
//! | It has a rotated name, and was written after its original was first seen | It came and went unseen, and is read |
//! | It is compressed, and one of the last two would hold for its text | The same |

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use super::compressed::CompressedFile;
use super::copies::{
    CopyExtent, cursor_in_copy, folder_and_name, may_be_copy, sorted_by_real_path,
};
use super::follower::Follower;
use super::listing::{FileListing, ListedFile};
use super::names::{is_named_after, perhaps_rotated_from, rotated_from};
use super::tracked::TrackedFile;
use crate::source::shared::files::{FileStat, ProgressRecord};

impl Follower {
    pub(super) fn scan(&mut self) {
        let now_nanos = FileStat::nanos(SystemTime::now());
        let mut listing = self.list();
        // A copy is made before the truncation, but may have been made after the listing.
        if self.detach_rewritten() {
            listing = self.list();
        }
        let (mut before, stop) =
            (std::mem::take(&mut self.compressed), &self.reader.worker.context.stop);
        self.compressed.extend(listing.compressed.drain().map(|(id, found)| {
            (id, CompressedFile::new(found, before.remove(&id), self.options.rotated_timeout, stop))
        }));
        for extent in [CopyExtent::Whole, CopyExtent::Partial] {
            self.find_copies(&mut listing, extent);
            self.find_compressed_copies(extent);
        }
        let known = self.files.len();
        self.add_new(std::mem::take(&mut listing.files).into_values().collect(), now_nanos);
        self.add_compressed(now_nanos);
        self.pass_carries_back(known);
        self.count_misses(&listing);
    }

    /// Locates the files that have records, and leaves only the others in the listing.
    fn list(&mut self) -> FileListing {
        let dirs = self.files.iter().filter_map(|file| file.record.real_path.parent()).collect();
        let mut listing = FileListing::take(&self.patterns, dirs, &mut self.reader.worker);
        let now = Instant::now();
        for file in &mut self.files {
            let record = &mut file.record;
            // Without a time of birth or any content, only its name tells a reused inode.
            let is_credible = |found: &ListedFile| {
                let is_known = found.stat.id.has_birth || record.cursor.offset > 0;
                is_known || found.group.is_some() || is_named_after(&found.path, &record.real_path)
            };
            let found = record.id.and_then(|id| match record.compressed {
                Some(stamp) if listing.compressed.get(&id)?.stat.stamp() != stamp => None,
                Some(_) => listing.compressed.remove(&id),
                None => listing.files.remove(&id).filter(is_credible),
            });
            let mut is_at_own_path =
                found.is_some() && listing.matches.get(&record.path) == record.id.as_ref();
            if let Some(found) =
                found.as_ref().filter(|found| !is_at_own_path && found.group.is_some())
            {
                let origins = perhaps_rotated_from(&found.path);
                if file.group.is_none() || !origins.contains(&record.path) {
                    (record.path, record.real_path) = (found.path.clone(), found.real_path());
                    (file.group, file.is_unsaved, is_at_own_path) = (found.group, true, true);
                }
            }
            if found.is_some() && record.was_seen_rotated == is_at_own_path {
                (record.was_seen_rotated, file.is_unsaved) = (!is_at_own_path, true);
            }
            file.set_rotated(!is_at_own_path);
            found.iter().for_each(|found| file.observe(found.stat));
            file.found_at = found.as_ref().map(|_| now).or(file.found_at);
            file.awaits_copy = false;
            file.location = found.map(|found| found.path);
        }
        listing
    }

    fn detach_rewritten(&mut self) -> bool {
        let mut has_detached = false;
        let plain = self.files.iter_mut().filter(|file| file.record.compressed.is_none());
        for file in plain.filter(|file| file.verified != file.stat) {
            // The read reports a file that cannot be opened.
            let Ok(Some(opened)) = file.open() else { continue };
            match file.record.cursor.is_in(&*opened) {
                Ok(true) => file.verified = file.stat,
                Ok(false) => {
                    file.detach();
                    has_detached = true;
                }
                Err(_) => {}
            }
        }
        has_detached
    }

    fn find_copies(&mut self, listing: &mut FileListing, extent: CopyExtent) {
        let mut by_name = None;
        for file in self.files.iter_mut().filter(|file| file.location.is_none()) {
            let record = &file.record;
            let by_name = by_name.get_or_insert_with(|| sorted_by_real_path(listing));
            let start = record.real_path.with_extension("");
            let first = by_name
                .partition_point(|found| folder_and_name(&found.path) < folder_and_name(&start));
            let named = by_name[first..]
                .iter()
                .take_while(|found| is_named_after(&found.path, &record.real_path));
            let unclaimed = named.filter(|found| listing.files.contains_key(&found.stat.id));
            let copies =
                unclaimed.filter_map(|found| Some((found, cursor_in_copy(record, found, extent)?)));
            let best = copies.min_by_key(|(found, cursor)| {
                let modified = found.stat.modified_nanos;
                (*cursor != record.cursor, modified < record.since_nanos, modified)
            });
            if let Some((found, cursor)) = best {
                listing.files.remove(&found.stat.id);
                file.record.cursor = cursor;
                file.set_rotated(found.path != file.record.real_path);
                file.attach(found);
            }
        }
    }

    fn add_new(&mut self, mut unknown: Vec<ListedFile>, now_nanos: u64) {
        if unknown.is_empty() {
            return;
        }
        let mut by_real_path = HashMap::<PathBuf, Vec<usize>>::new();
        for (index, file) in self.files.iter().enumerate() {
            by_real_path.entry(file.record.real_path.clone()).or_default().push(index);
        }
        // An original needs its record before its copy is compared with it.
        unknown.sort_by_key(|found| (found.group.is_none(), found.path.as_os_str().len()));
        for found in unknown {
            let real_path =
                if found.group.is_some() { found.real_path() } else { found.path.clone() };
            let relatives = |origins: &[PathBuf]| -> Vec<&TrackedFile> {
                let indexes = origins.iter().filter_map(|origin| by_real_path.get(origin));
                indexes.flatten().map(|index| &self.files[*index]).collect()
            };
            let modified = found.stat.modified_nanos;
            let (record, group) = if found.group.is_some() {
                let age = u128::from(now_nanos.saturating_sub(modified));
                let is_fresh = age < self.options.rotated_timeout.as_nanos();
                if is_fresh && may_be_copy(&found, &relatives(&perhaps_rotated_from(&real_path))) {
                    continue;
                }
                let path = found.path.clone();
                (
                    ProgressRecord {
                        path,
                        real_path,
                        since_nanos: now_nanos,
                        ..ProgressRecord::default()
                    },
                    found.group,
                )
            } else {
                let relatives = relatives(&Vec::from_iter(rotated_from(&real_path)));
                let earlier = relatives.iter().find(|file| file.record.since_nanos <= modified);
                let is_wanted =
                    || !self.patterns.excludes(&found.path) && !may_be_copy(&found, &relatives);
                let Some(earlier) = earlier.filter(|_| is_wanted()) else { continue };
                let ProgressRecord { path, real_path, .. } = earlier.record.clone();
                // A file server's clock may be ahead of ours.
                let since_nanos = modified.min(now_nanos);
                (
                    ProgressRecord { path, real_path, since_nanos, ..ProgressRecord::default() },
                    earlier.group,
                )
            };
            by_real_path.entry(record.real_path.clone()).or_default().push(self.files.len());
            self.track(record, group, &found);
        }
    }

    pub(super) fn track(
        &mut self,
        record: ProgressRecord,
        group: Option<usize>,
        found: &ListedFile,
    ) {
        let (number, size) = (self.reader.new_number(), found.stat.size);
        let mut file = TrackedFile::new(ProgressRecord { number, size, ..record }, group);
        file.is_rotated = found.path != file.record.path;
        file.attach(found);
        self.files.push(file);
    }
}
