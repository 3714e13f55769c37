//! Takes up compressed files whose text came and went unseen.
//!
//! A record follows its file into the compressed copy and lasts as long as that. So a compressed
//! file that has none, and is newer than a record of its log, has not been read.

use std::io;
use std::path::{Path, PathBuf};

use super::{CompressedFile, ProbeError};
use crate::source::shared::files::{FileCursor, ProgressRecord};
use crate::source::tail::follower::Follower;
use crate::source::tail::names::{NameIndex, perhaps_rotated_from, rotated_from};
use crate::source::tail::tracked::TrackedFile;

impl Follower {
    pub(in crate::source::tail) fn add_compressed(&mut self, now_nanos: u64) {
        if self.compressed.is_empty() {
            return;
        }
        let first_seen = self.first_seen_by_folder();
        let mut recent = Vec::from_iter(self.compressed.values().filter_map(|copy| {
            let first = first_seen.get(copy.found.path.parent()?)?;
            (first.nanos <= copy.found.stat.modified_nanos).then(|| (copy.found.clone(), *first))
        }));
        if recent.is_empty() {
            return;
        }
        recent.sort_by_key(|(found, _)| found.stat.modified_nanos);
        let real_paths = self.files.iter().map(|file| file.record.real_path.clone());
        let name_index = NameIndex::new(real_paths.enumerate());
        for (found, first) in recent {
            let (plain, modified) = (found.path.with_extension(""), found.stat.modified_nanos);
            let related =
                Vec::from_iter(name_index.related_to(&plain).into_keys().map(|it| &self.files[it]));
            let Some((record, group)) =
                self.origin(&plain, modified, &related, &self.files[first.index])
            else {
                continue;
            };
            let Some(copy) = self.compressed.get_mut(&found.stat.id) else { continue };
            let end = match copy.end() {
                Ok(end) if end.offset > 0 => end,
                // In any other case a file has gone, and that is reported.
                Err(ProbeError::Unreadable(cause))
                    if related.iter().any(|it| is_unread(it, modified)) =>
                {
                    let what = format_args!("may hold lines that are not read: {cause}");
                    self.reader.worker.warn("unreadable", &found.path, what);
                    continue;
                }
                _ => continue,
            };
            if related.iter().any(|file| is_copy_of(copy, end, file).unwrap_or(true)) {
                continue;
            }
            // Until now compressed files got no records, so only those count as unread that
            // follow a file which was rotated just now.
            let was_read = !self.records_compressed
                && !related.iter().any(|it| was_just_rotated(it, modified));
            let cursor = if was_read { end } else { FileCursor::default() };
            let since_nanos = modified.min(now_nanos);
            let record = ProgressRecord { cursor, since_nanos, was_seen_rotated: true, ..record };
            self.track(record, Some(group), &found);
            self.go_on_in_compressed(self.files.len() - 1, found.stat.id, end.offset);
        }
    }

    /// The paths and the group under which a file would have been read, if it is one to read.
    /// `neighbour` is any file in its folder.
    fn origin(
        &self,
        plain: &Path,
        modified_nanos: u64,
        related: &[&TrackedFile],
        neighbour: &TrackedFile,
    ) -> Option<(ProgressRecord, usize)> {
        // `app-1.log` may be a log of its own, unless `app.log` has been seen to get such a name.
        let is_its_way = |origin: &PathBuf| {
            let files = related.iter().filter(|file| file.record.real_path == *origin);
            files.filter_map(|file| file.plain_location()).any(|name| {
                perhaps_rotated_from(&name).contains(origin)
                    && !rotated_from(&name).any(|other| other == *origin)
            })
        };
        let mut origins = Vec::from_iter(rotated_from(plain).chain([plain.into()]));
        origins.extend(perhaps_rotated_from(plain).into_iter().filter(is_its_way));
        let earlier = related.iter().filter(|file| {
            origins.contains(&file.record.real_path) && file.record.since_nanos <= modified_nanos
        });
        let earlier = earlier.min_by_key(|file| file.record.number);
        let (path, real_path) = match earlier {
            Some(earlier) => (earlier.record.path.clone(), earlier.record.real_path.clone()),
            None => (neighbour.record.path.with_file_name(plain.file_name()?), plain.into()),
        };
        let group = self.patterns.group_of(&path).filter(|_| !self.patterns.excludes(plain))?;
        Some((ProgressRecord { path, real_path, ..ProgressRecord::default() }, group))
    }
}

/// When in doubt it is one, and the next scan decides.
fn is_copy_of(
    copy: &mut CompressedFile,
    end: FileCursor,
    original: &TrackedFile,
) -> io::Result<bool> {
    let ProgressRecord { cursor, size, compressed, .. } = original.record;
    if compressed.is_some() {
        let is_alike = original.is_reachable() && cursor.is_distinctive() && size == end.offset;
        return Ok(is_alike && copy.cursor_at(cursor.offset).ok().is_none_or(|it| it == cursor));
    }
    if !original.is_reachable() {
        return Ok(false);
    }
    let Some(file) = original.open()? else { return Ok(true) };
    Ok(end.is_in(&*file)? || !cursor.is_in(&*file)?)
}

fn is_unread(file: &TrackedFile, modified_nanos: u64) -> bool {
    !file.is_rotated && file.record.cursor.offset == 0 && file.record.since_nanos <= modified_nanos
}

fn was_just_rotated(file: &TrackedFile, before_nanos: u64) -> bool {
    let nanos = match (file.record.compressed, file.stat) {
        (Some(_), Some(stat)) => stat.modified_nanos,
        _ if !file.is_reachable() => file.record.since_nanos,
        _ => return false,
    };
    !file.record.was_seen_rotated && nanos <= before_nanos
}
