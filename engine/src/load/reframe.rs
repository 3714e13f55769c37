//! Converts a file's record from one framing to another.
//!
//! Old and new events are aligned by the lines that they span. A new event is a gap, still to be
//! put, if no old event on its lines is in the table.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use logweir_wal::Positions;

use super::cursor::Cursor;
use super::digest;
use super::framing::Framing;
use super::input::Input;
use super::letters::Letters;
use super::record::FileRecord;
use crate::input::split::Syntax;

/// An old event that equals a dead letter. It may yet be a row, if the letter is of an equal line.
struct MaybeDead {
    lines: Range<u64>,
    hash: u64,
    is_dead: Option<bool>,
}

/// This retires the letters of the old events, so after an error nothing more may be committed.
pub(super) fn reframe(
    record: &FileRecord,
    old: &Input,
    new: &Input,
    letters: &mut Letters,
) -> io::Result<FileRecord> {
    // With the same cut, old and new events correspond one to one, even if several share a line.
    let is_by_line =
        (Framing::of(old).cut, old.lines_above) != (Framing::of(new).cut, new.lines_above);
    let lines_of = |index: u64, line: u64, reached: u64| {
        let last = if is_by_line { line } else { index + 1 };
        last.min(reached + 1)..last + 1
    };
    let (mut landed, mut maybe_dead, mut reached) = (Positions::new(), VecDeque::new(), 0);
    let was_gap = Positions::from_iter(record.gaps.iter().cloned().flatten());
    old.each_event(|index, line, event| {
        let (lines, hash) = (lines_of(index, line, reached), digest::hash(event));
        reached = lines.end - 1;
        if !was_gap.contains(index) {
            match letters.oldest(hash) {
                Some(_) => maybe_dead.push_back(MaybeDead { lines, hash, is_dead: None }),
                None => landed.insert_range(lines),
            }
        }
        index + 1 < record.digest.count
    })?;

    let (mut covered, mut gaps, mut passed) = (0, Positions::new(), 0);
    new.each_event(|index, line, event| {
        let mut lines = lines_of(index, line, passed);
        passed = lines.end - 1;
        if passed > reached {
            return false;
        }
        // Leave the header's line out of the first event's lines.
        if is_by_line && matches!(new.syntax, Syntax::Delimited(_)) {
            lines.start = line.saturating_sub(memchr::memchr_iter(b'\n', event).count() as u64);
        }
        while let Some(before) = maybe_dead.pop_front_if(|it| it.lines.end <= lines.start) {
            before.retire_if_no_event(letters);
        }
        let count = maybe_dead.iter().take_while(|it| it.lines.start < lines.end).count();
        let undecided = maybe_dead.range(..count).filter(|it| it.is_dead.is_none());
        let hashes: Vec<_> = undecided.map(|it| it.hash).collect();
        let is_dead = landed.within(lines).is_empty()
            && maybe_dead.range(..count).all(|it| it.is_dead != Some(false))
            && letters.retire_all(hashes);
        for old_event in maybe_dead.range_mut(..count) {
            old_event.is_dead.get_or_insert(is_dead);
        }
        if is_dead {
            gaps.insert(index);
        }
        covered = index + 1;
        true
    })?;
    for after in maybe_dead {
        after.retire_if_no_event(letters);
    }

    let mut cursor = Cursor::open(new, None)?;
    cursor.advance_to(covered);
    Ok(FileRecord { digest: cursor.digest, gaps: gaps.runs_from(0).collect(), ..record.clone() })
}

impl MaybeDead {
    /// Retires a line that is not an event any more, such as a header or an array's last bracket.
    fn retire_if_no_event(self, letters: &mut Letters) {
        if self.is_dead.is_none() {
            letters.retire(self.hash);
        }
    }
}
