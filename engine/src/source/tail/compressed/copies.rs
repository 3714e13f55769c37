//! Finds the compressed copy of a file that is gone, so that its record goes on there.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{CompressedFile, ProbeError};
use crate::source::shared::files::{FileCursor, FileId, ProgressRecord, SAMPLE_BYTES};
use crate::source::tail::copies::{CLOCK_LAG_NANOS, CopyExtent};
use crate::source::tail::follower::Follower;
use crate::source::tail::names::{NameIndex, is_form_of};

/// What its name says of a compressed file, with regard to a record. The closest is the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    /// It has the record's name, or a rotated form of that.
    Rotated,
    /// Both are forms of one name.
    Sibling,
    None,
}

impl Follower {
    pub(in crate::source::tail) fn find_compressed_copies(&mut self, extent: CopyExtent) {
        // A file that is held open may get lines that its copy lacks, so it is read to its end first.
        let is_gone = |index: &usize| !self.files[*index].is_reachable();
        let mut gone = Vec::from_iter((0..self.files.len()).filter(is_gone));
        if gone.is_empty() || self.compressed.is_empty() {
            return;
        }
        // The less was read of a file, the more copies could pass for its own.
        gone.sort_by_key(|index| Reverse(self.files[*index].record.cursor.offset));
        let first_seen = self.first_seen_by_folder();
        let plain_path =
            |(id, copy): (&FileId, &CompressedFile)| (*id, copy.found.path.with_extension(""));
        let name_index = NameIndex::new(self.compressed.iter().map(plain_path));
        let by_plain_path: HashMap<_, _> =
            self.compressed.iter().map(plain_path).map(|(id, path)| (path, id)).collect();
        for index in gone {
            // Numbered files are all kin, so ranking them for each one would take quadratic time.
            let record = &self.files[index].record;
            let namesake =
                by_plain_path.get(&record.real_path).filter(|_| record.cursor.offset > 0);
            let first = record.real_path.parent().and_then(|dir| first_seen.get(dir));
            if let Some((id, first)) = namesake.zip(first)
                && self.try_copies(index, vec![(*id, NameMatch::Rotated)], first.nanos, extent)
            {
                continue;
            }
            let record = &self.files[index].record;
            let (related, dir) =
                (self.rank_related(record, &name_index), record.real_path.parent());
            let Some((dir, first)) = dir.and_then(|dir| first_seen.get_key_value(dir)) else {
                continue;
            };
            if !self.try_copies(index, related, first.nanos, extent) && extent == CopyExtent::Whole
            {
                let beside =
                    self.compressed.iter().filter(|(_, it)| it.found.path.parent() == Some(dir));
                let others = beside.map(|(id, _)| (*id, NameMatch::None)).collect();
                self.try_copies(index, others, first.nanos, extent);
            }
        }
    }

    /// The likeliest copy first.
    fn rank_related(
        &self,
        record: &ProgressRecord,
        name_index: &NameIndex<FileId>,
    ) -> Vec<(FileId, NameMatch)> {
        let related = name_index.related_to(&record.real_path).into_iter();
        let mut ranked = Vec::from_iter(related.filter_map(|(id, plain)| {
            let is_rotated = is_form_of(plain, &record.real_path);
            let name_match = if is_rotated { NameMatch::Rotated } else { NameMatch::Sibling };
            let modified = self.compressed.get(&id)?.found.stat.modified_nanos;
            let is_older = modified + CLOCK_LAG_NANOS < record.since_nanos;
            Some(((name_match, is_older, modified.abs_diff(record.since_nanos)), id))
        }));
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|((name_match, ..), id)| (id, name_match)).collect()
    }

    /// Returns whether one is the file's copy. The source has known the folder since `known_nanos`.
    fn try_copies(
        &mut self,
        index: usize,
        copies: Vec<(FileId, NameMatch)>,
        known_nanos: u64,
        extent: CopyExtent,
    ) -> bool {
        for (id, name_match) in copies {
            let (Some(copy), file) = (self.compressed.get_mut(&id), &mut self.files[index]) else {
                continue;
            };
            let is_recent = copy.found.stat.modified_nanos + CLOCK_LAG_NANOS >= known_nanos;
            match cursor_in(copy, &file.record, name_match, is_recent, extent) {
                Ok(Some((cursor, size))) => {
                    file.record.cursor = cursor;
                    self.go_on_in_compressed(index, id, size);
                    return true;
                }
                Err(ProbeError::Unfinished) => file.awaits_copy = true,
                Ok(None) | Err(ProbeError::Unreadable(_)) => {}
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
        let Some(CompressedFile { found, damage, .. }) = self.compressed.remove(&id) else {
            return;
        };
        let file = &mut self.files[index];
        file.attach(&found);
        file.set_rotated(true);
        (file.record.compressed, file.record.size) = (Some(found.stat.stamp()), size);
        if let Some(cause) = damage {
            let what = format!("is damaged or cut off ({cause}) after {size} bytes of its text");
            let worker = &mut self.reader.worker;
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
fn cursor_in(
    copy: &mut CompressedFile,
    record: &ProgressRecord,
    name_match: NameMatch,
    is_recent: bool,
    extent: CopyExtent,
) -> Result<Option<(FileCursor, u64)>, ProbeError> {
    let (cursor, stat, is_related) =
        (record.cursor, copy.found.stat, name_match != NameMatch::None);
    // Compression adds little to a size, even of random bytes.
    let may_be_as_seen = is_related && stat.size <= record.size + record.size / 8 + 1024;
    if cursor.offset == 0 {
        // Nothing was read of it, so only its size can tell.
        let may = may_be_as_seen
            && name_match == NameMatch::Rotated
            && stat.modified_nanos <= record.since_nanos;
        return Ok((may && copy.end()?.offset == record.size).then_some((cursor, record.size)));
    }
    let needs_size = !is_recent && !cursor.is_distinctive();
    let is_possible = if is_related {
        !needs_size || may_be_as_seen
    } else {
        is_recent && cursor.is_distinctive()
    };
    if !is_possible {
        return Ok(None);
    }
    let start = copy.cursor_at(cursor.offset.min(SAMPLE_BYTES as u64))?;
    if !cursor.starts_with(&start) && !cursor.follows(&start) {
        return Ok(None);
    }
    let (found, end) = (copy.cursor_at(cursor.offset)?, copy.end()?);
    // Lines may have been written, and read, after the copy was made.
    let may_be_partial = record.id.is_none() || record.was_seen_rotated || end.is_distinctive();
    let is_copy = match extent {
        CopyExtent::Whole => found == cursor && (!needs_size || end.offset == record.size),
        CopyExtent::Partial => is_related && is_recent && may_be_partial && cursor.follows(&end),
    };
    Ok(is_copy.then_some((found, end.offset)))
}
