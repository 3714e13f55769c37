//! Takes up compressed files whose text came and went unseen.
//!
//! A record follows its file into the compressed copy and lasts as long as that. So a compressed
//! file that has none, and is newer than a record of its log, has not been read.

use std::io;
use std::path::{Path, PathBuf};

use super::{Compressed, Unknown};
use crate::source::shared::files::{Place, Record};
use crate::source::tail::follower::Follower;
use crate::source::tail::names::{Families, perhaps_rotated_from, rotated_from};
use crate::source::tail::tracked::Tracked;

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
        let families = Families::new(real_paths.enumerate());
        for (found, first) in recent {
            let (plain, modified) = (found.path.with_extension(""), found.stat.modified_nanos);
            let kin = Vec::from_iter(families.kin_of(&plain).into_keys().map(|it| &self.files[it]));
            let Some((record, group)) =
                self.origin(&plain, modified, &kin, &self.files[first.index])
            else {
                continue;
            };
            let Some(copy) = self.compressed.get_mut(&found.stat.id) else { continue };
            let end = match copy.end() {
                Ok(end) if end.offset > 0 => end,
                // In any other case a file has gone, and that is reported.
                Err(Unknown::Unreadable(cause)) if kin.iter().any(|it| is_unread(it, modified)) => {
                    let what = format_args!("may hold lines that are not read: {cause}");
                    self.intake.worker.warn("unreadable", &found.path, what);
                    continue;
                }
                _ => continue,
            };
            if kin.iter().any(|file| is_copy_of(copy, end, file).unwrap_or(true)) {
                continue;
            }
            // Until now compressed files got no records, so only those count as unread that
            // follow a file which was rotated just now.
            let was_read =
                !self.records_compressed && !kin.iter().any(|it| was_just_rotated(it, modified));
            let place = if was_read { end } else { Place::default() };
            let since_nanos = modified.min(now_nanos);
            let record = Record { place, since_nanos, was_seen_rotated: true, ..record };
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
        kin: &[&Tracked],
        neighbour: &Tracked,
    ) -> Option<(Record, usize)> {
        // `app-1.log` may be a log of its own, unless `app.log` has been seen to get such a name.
        let is_its_way = |origin: &PathBuf| {
            let files = kin.iter().filter(|file| file.record.real_path == *origin);
            files.filter_map(|file| file.plain_location()).any(|name| {
                perhaps_rotated_from(&name).contains(origin)
                    && !rotated_from(&name).any(|other| other == *origin)
            })
        };
        let mut origins = Vec::from_iter(rotated_from(plain).chain([plain.into()]));
        origins.extend(perhaps_rotated_from(plain).into_iter().filter(is_its_way));
        let earlier = kin.iter().filter(|file| {
            origins.contains(&file.record.real_path) && file.record.since_nanos <= modified_nanos
        });
        let earlier = earlier.min_by_key(|file| file.record.number);
        let (path, real_path) = match earlier {
            Some(earlier) => (earlier.record.path.clone(), earlier.record.real_path.clone()),
            None => (neighbour.record.path.with_file_name(plain.file_name()?), plain.into()),
        };
        let group = self.patterns.group_of(&path).filter(|_| !self.patterns.excludes(plain))?;
        Some((Record { path, real_path, ..Record::default() }, group))
    }
}

/// When in doubt it is one, and the next scan decides.
fn is_copy_of(copy: &mut Compressed, end: Place, original: &Tracked) -> io::Result<bool> {
    let Record { place, size, compressed, .. } = original.record;
    if compressed.is_some() {
        let is_alike = original.is_in_reach() && place.is_telling() && size == end.offset;
        return Ok(is_alike && copy.place_at(place.offset).ok().is_none_or(|it| it == place));
    }
    if !original.is_in_reach() {
        return Ok(false);
    }
    let Some(file) = original.open()? else { return Ok(true) };
    Ok(end.is_in(&*file)? || !place.is_in(&*file)?)
}

fn is_unread(file: &Tracked, modified_nanos: u64) -> bool {
    !file.is_rotated && file.record.place.offset == 0 && file.record.since_nanos <= modified_nanos
}

fn was_just_rotated(file: &Tracked, before_nanos: u64) -> bool {
    let nanos = match (file.record.compressed, file.stat) {
        (Some(_), Some(stat)) => stat.modified_nanos,
        _ if !file.is_in_reach() => file.record.since_nanos,
        _ => return false,
    };
    !file.record.was_seen_rotated && nanos <= before_nanos
}
