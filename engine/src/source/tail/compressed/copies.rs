//! Finds the compressed copy of a file that is gone, so that reading continues there.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{CompressedFile, CompressedFiles, ProbeError, oldest_by_folder};
use crate::source::shared::files::{FileCursor, FileId, FileWorker, ProgressRecord, SAMPLE_BYTES};
use crate::source::tail::copies::{CLOCK_LAG_NANOS, CopyExtent};
use crate::source::tail::names::{NameIndex, is_form_of};
use crate::source::tail::tracked::TrackedFile;

/// How the name of a compressed file relates to the name in a record. Closer matches sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    /// It is the record's name, or a rotated form of that name.
    Rotated,
    /// Both are forms of one name.
    Sibling,
    None,
}

impl CompressedFiles {
    /// Attaches each file that is gone to its compressed copy, if it has one.
    pub fn find_copies(
        &mut self,
        files: &mut [TrackedFile],
        extent: CopyExtent,
        worker: &mut FileWorker,
    ) {
        // A file that is held open may get lines that its copy lacks, so it is read to its end first.
        if self.by_id.is_empty() || files.iter().all(TrackedFile::is_reachable) {
            return;
        }
        let oldest = oldest_by_folder(files);
        let plain_paths = self.by_id.iter().map(|(id, it)| (*id, it.found.path.with_extension("")));
        let name_index = NameIndex::new(plain_paths.clone());
        let by_plain_path: HashMap<_, _> = plain_paths.map(|(id, path)| (path, id)).collect();
        // The less was read of a file, the more copies could pass for it, so such files choose last.
        let mut gone = Vec::from_iter(files.iter_mut().filter(|file| !file.is_reachable()));
        gone.sort_by_key(|file| Reverse(file.record.cursor.offset));
        for file in gone {
            let folder = file.record.real_path.parent().and_then(|dir| oldest.get_key_value(dir));
            let Some((dir, &(known_nanos, _))) = folder else { continue };
            // Numbered files are all related, so ranking them for each file would take quadratic
            // time. The copy usually has the file's own name, so that one is tried first.
            let mut copy = None;
            if let Some(id) = by_plain_path.get(&file.record.real_path)
                && file.record.cursor.offset > 0
            {
                copy = self.first_copy(file, vec![(*id, NameMatch::Rotated)], known_nanos, extent);
            }
            if copy.is_none() {
                let related = self.rank_related(&file.record, &name_index);
                copy = self.first_copy(file, related, known_nanos, extent);
            }
            if copy.is_none() && extent == CopyExtent::Whole {
                let beside =
                    self.by_id.iter().filter(|(_, it)| it.found.path.parent() == Some(dir));
                let others = beside.map(|(id, _)| (*id, NameMatch::None)).collect();
                copy = self.first_copy(file, others, known_nanos, extent);
            }
            if let Some((id, cursor, size)) = copy {
                file.record.cursor = cursor;
                self.attach(id, size, file, worker);
            }
        }
    }

    /// The compressed files whose names are related to the record's, with the likeliest copy first.
    fn rank_related(
        &self,
        record: &ProgressRecord,
        names: &NameIndex<FileId>,
    ) -> Vec<(FileId, NameMatch)> {
        let mut ranked = Vec::new();
        for (id, plain) in names.related_to(&record.real_path) {
            let Some(copy) = self.by_id.get(&id) else { continue };
            let is_rotated = is_form_of(plain, &record.real_path);
            let name_match = if is_rotated { NameMatch::Rotated } else { NameMatch::Sibling };
            let modified = copy.found.stat.modified_nanos;
            let is_older = modified + CLOCK_LAG_NANOS < record.since_nanos;
            ranked.push(((name_match, is_older, modified.abs_diff(record.since_nanos)), id));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|((name_match, ..), id)| (id, name_match)).collect()
    }

    /// The first candidate that is a copy of `file`, with the cursor in its text and the text's size.
    /// The source has known the folder since `known_nanos`.
    fn first_copy(
        &mut self,
        file: &mut TrackedFile,
        candidates: Vec<(FileId, NameMatch)>,
        known_nanos: u64,
        extent: CopyExtent,
    ) -> Option<(FileId, FileCursor, u64)> {
        for (id, name_match) in candidates {
            let Some(copy) = self.by_id.get_mut(&id) else { continue };
            let is_recent = copy.found.stat.modified_nanos + CLOCK_LAG_NANOS >= known_nanos;
            match cursor_in(copy, &file.record, name_match, is_recent, extent) {
                Ok(Some((cursor, size))) => return Some((id, cursor, size)),
                Err(ProbeError::Unfinished) => file.awaits_copy = true,
                Ok(None) | Err(ProbeError::Unreadable(_)) => {}
            }
        }
        None
    }
}

/// If `copy` is a copy of the record's file, returns where reading continues and the size of its text.
/// `is_recent` says that `copy` was written after the source first saw its folder.
fn cursor_in(
    copy: &mut CompressedFile,
    record: &ProgressRecord,
    name_match: NameMatch,
    is_recent: bool,
    extent: CopyExtent,
) -> Result<Option<(FileCursor, u64)>, ProbeError> {
    let (cursor, stat, is_related) =
        (record.cursor, copy.found.stat, name_match != NameMatch::None);
    // Compression hardly enlarges a file, even one of random bytes.
    let may_have_seen_size = is_related && stat.size <= record.size + record.size / 8 + 1024;
    if cursor.offset == 0 {
        // Nothing was read from the file, so only its size can identify the copy.
        let is_copy = may_have_seen_size
            && name_match == NameMatch::Rotated
            && stat.modified_nanos <= record.since_nanos
            && copy.end()?.offset == record.size;
        return Ok(is_copy.then_some((cursor, record.size)));
    }
    let needs_size = !is_recent && !cursor.is_distinctive();
    let is_possible = if is_related {
        !needs_size || may_have_seen_size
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
