//! Finds the compressed copy of a file that is gone, so that its record goes on there.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Compressed, Unknown};
use crate::source::shared::files::{FileId, Place, Record, SAMPLE_BYTES};
use crate::source::tail::copies::{CLOCK_LAG_NANOS, Fit};
use crate::source::tail::follower::Follower;
use crate::source::tail::names::{Families, is_form_of};

/// What its name says of a compressed file, with regard to a record. The closest is the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kinship {
    /// It has the record's name, or a rotated form of that.
    Rotated,
    /// Both are forms of one name.
    Sibling,
    None,
}

impl Follower {
    pub(in crate::source::tail) fn find_compressed_copies(&mut self, fit: Fit) {
        // A file that is held open may get lines that its copy lacks, so it is read to its end first.
        let is_gone = |index: &usize| !self.files[*index].is_in_reach();
        let mut gone = Vec::from_iter((0..self.files.len()).filter(is_gone));
        if gone.is_empty() || self.compressed.is_empty() {
            return;
        }
        // The less was read of a file, the more copies could pass for its own.
        gone.sort_by_key(|index| Reverse(self.files[*index].record.place.offset));
        let first_seen = self.first_seen_by_folder();
        let plain_path =
            |(id, copy): (&FileId, &Compressed)| (*id, copy.found.path.with_extension(""));
        let families = Families::new(self.compressed.iter().map(plain_path));
        let by_plain_path: HashMap<_, _> =
            self.compressed.iter().map(plain_path).map(|(id, path)| (path, id)).collect();
        for index in gone {
            // Numbered files are all kin, so ranking them for each one would take quadratic time.
            let record = &self.files[index].record;
            let namesake = by_plain_path.get(&record.real_path).filter(|_| record.place.offset > 0);
            let first = record.real_path.parent().and_then(|dir| first_seen.get(dir));
            if let Some((id, first)) = namesake.zip(first)
                && self.try_copies(index, vec![(*id, Kinship::Rotated)], first.nanos, fit)
            {
                continue;
            }
            let record = &self.files[index].record;
            let (kin, dir) = (self.kin_by_rank(record, &families), record.real_path.parent());
            let Some((dir, first)) = dir.and_then(|dir| first_seen.get_key_value(dir)) else {
                continue;
            };
            if !self.try_copies(index, kin, first.nanos, fit) && fit == Fit::Whole {
                let beside =
                    self.compressed.iter().filter(|(_, it)| it.found.path.parent() == Some(dir));
                let others = beside.map(|(id, _)| (*id, Kinship::None)).collect();
                self.try_copies(index, others, first.nanos, fit);
            }
        }
    }

    /// The likeliest copy first.
    fn kin_by_rank(&self, record: &Record, families: &Families<FileId>) -> Vec<(FileId, Kinship)> {
        let kin = families.kin_of(&record.real_path).into_iter();
        let mut ranked = Vec::from_iter(kin.filter_map(|(id, plain)| {
            let is_rotated = is_form_of(plain, &record.real_path);
            let kinship = if is_rotated { Kinship::Rotated } else { Kinship::Sibling };
            let modified = self.compressed.get(&id)?.found.stat.modified_nanos;
            let is_older = modified + CLOCK_LAG_NANOS < record.since_nanos;
            Some(((kinship, is_older, modified.abs_diff(record.since_nanos)), id))
        }));
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|((kinship, ..), id)| (id, kinship)).collect()
    }

    /// Returns whether one is the file's copy. The source has known the folder since `known_nanos`.
    fn try_copies(
        &mut self,
        index: usize,
        copies: Vec<(FileId, Kinship)>,
        known_nanos: u64,
        fit: Fit,
    ) -> bool {
        for (id, kinship) in copies {
            let (Some(copy), file) = (self.compressed.get_mut(&id), &mut self.files[index]) else {
                continue;
            };
            let is_recent = copy.found.stat.modified_nanos + CLOCK_LAG_NANOS >= known_nanos;
            match place_in(copy, &file.record, kinship, is_recent, fit) {
                Ok(Some((place, size))) => {
                    file.record.place = place;
                    self.go_on_in_compressed(index, id, size);
                    return true;
                }
                Err(Unknown::Unfinished) => file.awaits_copy = true,
                Ok(None) | Err(Unknown::Unreadable(_)) => {}
            }
        }
        false
    }

    /// `size` is that of the text.
    pub(in crate::source::tail) fn go_on_in_compressed(
        &mut self,
        index: usize,
        id: FileId,
        size: u64,
    ) {
        let Some(Compressed { found, damage, .. }) = self.compressed.remove(&id) else { return };
        let file = &mut self.files[index];
        file.attach(&found);
        file.set_rotated(true);
        (file.record.compressed, file.record.size) = (Some(found.stat.stamp()), size);
        if let Some(cause) = damage {
            let what = format!("is damaged or cut off ({cause}) after {size} bytes of its text");
            let worker = &mut self.intake.worker;
            worker.warn("damaged", &found.path, format_args!("{what}, so the rest is lost"));
            worker.context.count_dropped(1, format_args!("{} is damaged", found.path.display()));
        }
    }

    pub(in crate::source::tail) fn first_seen_by_folder(&self) -> HashMap<PathBuf, FirstSeen> {
        let mut folders = HashMap::<&Path, FirstSeen>::new();
        for (index, file) in self.files.iter().enumerate() {
            let seen = FirstSeen { nanos: file.record.since_nanos, index };
            let Some(dir) = file.record.real_path.parent() else { continue };
            folders.entry(dir).and_modify(|first| *first = seen.min(*first)).or_insert(seen);
        }
        folders.into_iter().map(|(dir, first)| (dir.into(), first)).collect()
    }
}

/// A folder's oldest record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::source::tail) struct FirstSeen {
    pub nanos: u64,
    pub index: usize,
}

/// Where to go on in `copy` and the size of its text, if it is a copy of the record's file.
/// It `is_recent` if it was written since the source has known its folder.
fn place_in(
    copy: &mut Compressed,
    record: &Record,
    kinship: Kinship,
    is_recent: bool,
    fit: Fit,
) -> Result<Option<(Place, u64)>, Unknown> {
    let (place, stat, is_kin) = (record.place, copy.found.stat, kinship != Kinship::None);
    // Compression adds little to a size, even of random bytes.
    let may_be_as_seen = is_kin && stat.size <= record.size + record.size / 8 + 1024;
    if place.offset == 0 {
        // Nothing was read of it, so only its size can tell.
        let may = may_be_as_seen
            && kinship == Kinship::Rotated
            && stat.modified_nanos <= record.since_nanos;
        return Ok((may && copy.end()?.offset == record.size).then_some((place, record.size)));
    }
    let needs_size = !is_recent && !place.is_telling();
    let is_possible =
        if is_kin { !needs_size || may_be_as_seen } else { is_recent && place.is_telling() };
    if !is_possible {
        return Ok(None);
    }
    let start = copy.place_at(place.offset.min(SAMPLE_BYTES as u64))?;
    if !place.starts_with(&start) && !place.follows(&start) {
        return Ok(None);
    }
    let (found, end) = (copy.place_at(place.offset)?, copy.end()?);
    // Lines may have been written, and read, after the copy was made.
    let may_be_short = record.id.is_none() || record.was_seen_rotated || end.is_telling();
    let is_copy = match fit {
        Fit::Whole => found == place && (!needs_size || end.offset == record.size),
        Fit::Short => is_kin && is_recent && may_be_short && place.follows(&end),
    };
    Ok(is_copy.then_some((found, end.offset)))
}
