//! Finds files that were created, rotated and compressed without any scan seeing them.
//!
//! A record follows its file into the compressed copy, and lasts as long as that copy. So a compressed
//! file that has no record, and is newer than a record with a related name, has not been read.

use std::io;
use std::path::{Path, PathBuf};

use super::{CompressedFile, CompressedFiles, ProbeError, oldest_by_folder};
use crate::source::shared::files::{FileCursor, FileReader, ProgressRecord};
use crate::source::tail::names::{NameIndex, perhaps_rotated_from, rotated_from};
use crate::source::tail::patterns::Patterns;
use crate::source::tail::tracked::TrackedFile;

impl CompressedFiles {
    /// Gives each such file a record. `is_upgrade` says that compressed files have had none so far.
    pub fn track_unseen(
        &mut self,
        patterns: &Patterns,
        reader: &mut FileReader,
        files: &mut Vec<TrackedFile>,
        now_nanos: u64,
        is_upgrade: bool,
    ) {
        if self.by_id.is_empty() {
            return;
        }
        let oldest = oldest_by_folder(files);
        let mut recent = Vec::from_iter(self.by_id.values().filter_map(|copy| {
            let &(known_nanos, neighbour) = oldest.get(copy.found.path.parent()?)?;
            (known_nanos <= copy.found.stat.modified_nanos).then(|| (copy.found.clone(), neighbour))
        }));
        if recent.is_empty() {
            return;
        }
        recent.sort_by_key(|(found, _)| found.stat.modified_nanos);
        let names = NameIndex::new(files.iter().map(|it| it.record.real_path.clone()).enumerate());
        for (found, neighbour) in recent {
            let (plain, modified) = (found.path.with_extension(""), found.stat.modified_nanos);
            let related = Vec::from_iter(names.related_to(&plain).into_keys().map(|it| &files[it]));
            let Some(mut record) = new_record(&plain, modified, &related, &files[neighbour]) else {
                continue;
            };
            let group = patterns.group_of(&record.path);
            if group.is_none() || patterns.excludes(&plain) {
                continue;
            }
            let Some(copy) = self.by_id.get_mut(&found.stat.id) else { continue };
            let has_unread = || related.iter().any(|file| is_unread(file, modified));
            let end = match copy.end() {
                Ok(end) if end.offset > 0 => end,
                // Otherwise a tracked file has disappeared, and its loss is reported instead.
                Err(ProbeError::Unreadable(cause)) if has_unread() => {
                    let what = format_args!("may hold lines that are not read: {cause}");
                    reader.worker.warn("unreadable", &found.path, what);
                    continue;
                }
                _ => continue,
            };
            // In doubt it counts as a copy, which leaves the decision to the next scan.
            if related.iter().any(|file| is_copy_of(copy, end, file).unwrap_or(true)) {
                continue;
            }
            // In an upgrade, a missing record does not prove that a file is unread. Only those count
            // as unread that follow a file which has been rotated since the source last ran.
            if is_upgrade && !related.iter().any(|file| was_just_rotated(file, modified)) {
                record.cursor = end;
            }
            record.since_nanos = modified.min(now_nanos);
            let mut file = TrackedFile::discover(&found, record, group, reader);
            self.attach(found.stat.id, end.offset, &mut file, &mut reader.worker);
            files.push(file);
        }
    }
}

/// A record with the paths under which the file `plain` would have been read, had a scan seen it.
/// `neighbour` is any tracked file in the same folder.
fn new_record(
    plain: &Path,
    modified_nanos: u64,
    related: &[&TrackedFile],
    neighbour: &TrackedFile,
) -> Option<ProgressRecord> {
    // `app-1.log` may be a log of its own, unless `app.log` has been seen to rotate to such a name.
    let rotates_that_way = |origin: &PathBuf| {
        let files = related.iter().filter(|file| file.record.real_path == *origin);
        files.filter_map(|file| file.plain_location()).any(|name| {
            perhaps_rotated_from(&name).contains(origin)
                && !rotated_from(&name).any(|other| other == *origin)
        })
    };
    let mut origins = Vec::from_iter(rotated_from(plain).chain([plain.into()]));
    origins.extend(perhaps_rotated_from(plain).into_iter().filter(rotates_that_way));
    let records = related.iter().map(|file| &file.record);
    let earlier =
        records.filter(|it| origins.contains(&it.real_path) && it.since_nanos <= modified_nanos);
    let (path, real_path) = match earlier.min_by_key(|record| record.number) {
        Some(earlier) => (earlier.path.clone(), earlier.real_path.clone()),
        None => (neighbour.record.path.with_file_name(plain.file_name()?), plain.into()),
    };
    Some(ProgressRecord { path, real_path, was_seen_rotated: true, ..Default::default() })
}

/// Whether `copy`, whose text ends at `end`, may be a copy of a file that is already tracked.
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

/// Whether nothing has been read from a current file that was first seen by `modified_nanos`.
fn is_unread(file: &TrackedFile, modified_nanos: u64) -> bool {
    !file.is_rotated && file.record.cursor.offset == 0 && file.record.since_nanos <= modified_nanos
}

/// Whether a file from before `before_nanos` was last seen unrotated, and is now compressed or gone.
fn was_just_rotated(file: &TrackedFile, before_nanos: u64) -> bool {
    let nanos = match (file.record.compressed, file.stat) {
        (Some(_), Some(stat)) => stat.modified_nanos,
        _ if !file.is_reachable() => file.record.since_nanos,
        _ => return false,
    };
    !file.record.was_seen_rotated && nanos <= before_nanos
}
