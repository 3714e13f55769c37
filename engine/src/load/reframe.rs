//! Translates a record from one reading of its file into another.
//!
//! The two are lined up by the lines that their events take. A new event is owed if no old one on
//! its lines is in the table.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use logweir_wal::Positions;

use super::cursor::Cursor;
use super::digest;
use super::framing::Reading;
use super::input::Input;
use super::letters::Letters;
use super::record::Record;
use crate::input::split::Syntax;

/// An old event that equals a dead letter. It may still be a row that equals another line's letter.
struct Suspect {
    lines: Range<u64>,
    hash: u64,
    is_dead: Option<bool>,
}

/// It retires the letters of the old events, so after an error nothing more may be committed.
pub(super) fn reread(
    record: &Record,
    old: &Input,
    new: &Input,
    letters: &mut Letters,
) -> io::Result<Record> {
    // Under the same cut the events pair up, even those that share a line.
    let is_by_line =
        (Reading::of(old).cut, old.lines_above) != (Reading::of(new).cut, new.lines_above);
    let lines_of = |index: u64, line: u64, reached: u64| {
        let last = if is_by_line { line } else { index + 1 };
        last.min(reached + 1)..last + 1
    };
    let (mut landed, mut suspects, mut reached) = (Positions::new(), VecDeque::new(), 0);
    let was_owed = Positions::from_iter(record.owed.iter().cloned().flatten());
    old.each_event(|index, line, event| {
        let (lines, hash) = (lines_of(index, line, reached), digest::hash(event));
        reached = lines.end - 1;
        match letters.oldest(hash) {
            _ if was_owed.contains(index) => {}
            Some(_) => suspects.push_back(Suspect { lines, hash, is_dead: None }),
            None => landed.insert_range(lines),
        }
        index + 1 < record.trail.count
    })?;

    let (mut covered, mut owed, mut passed) = (0, Positions::new(), 0);
    new.each_event(|index, line, event| {
        let mut lines = lines_of(index, line, passed);
        passed = lines.end - 1;
        if passed > reached {
            return false;
        }
        // The header is no part of the first event.
        if is_by_line && matches!(new.syntax, Syntax::Delimited(_)) {
            lines.start = line.saturating_sub(memchr::memchr_iter(b'\n', event).count() as u64);
        }
        while let Some(before) = suspects.pop_front_if(|it| it.lines.end <= lines.start) {
            before.retire_if_no_event(letters);
        }
        let count = suspects.iter().take_while(|it| it.lines.start < lines.end).count();
        let undecided = suspects.range(..count).filter(|it| it.is_dead.is_none());
        let hashes: Vec<_> = undecided.map(|it| it.hash).collect();
        let is_dead = landed.within(lines).is_empty()
            && suspects.range(..count).all(|it| it.is_dead != Some(false))
            && letters.retire_all(hashes);
        suspects.range_mut(..count).for_each(|it| _ = it.is_dead.get_or_insert(is_dead));
        owed.extend(is_dead.then_some(index));
        covered = index + 1;
        true
    })?;
    suspects.into_iter().for_each(|after| after.retire_if_no_event(letters));

    let bytes_read = AtomicU64::default();
    let mut cursor = Cursor::open(new, &bytes_read)?;
    cursor.advance_to(covered);
    Ok(Record { trail: cursor.trail, owed: owed.runs_from(0).collect(), ..record.clone() })
}

impl Suspect {
    /// Such as a header, or the bracket that ends an array.
    fn retire_if_no_event(self, letters: &mut Letters) {
        if self.is_dead.is_none() {
            letters.retire(self.hash);
        }
    }
}
