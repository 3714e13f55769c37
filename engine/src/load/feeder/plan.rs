//! Decides what a file is to the records.
//!
//! | Its events | It is |
//! |---|---|
//! | Start with all of a record's | Loaded from there on |
//! | Are the start of a record's | Skipped |
//! | Leave a record's, and come back to them | Refused as edited |
//! | Are anything else | Loaded whole |

use std::path::Path;
use std::sync::atomic::AtomicU64;

use super::{Feeder, Waiting};
use crate::Result;
use crate::error::Context;
use crate::input::split::Syntax;
use crate::load::Skipped;
use crate::load::cursor::Cursor;
use crate::load::digest::Trail;
use crate::load::edits::{Kin, find_kin};
use crate::load::framing::Reading;
use crate::load::history::Id;
use crate::load::input::Input;
use crate::load::lookup::{Match, Survey, survey};
use crate::load::reframe::reread;
use crate::status::words::counted;

impl Feeder<'_> {
    pub(super) fn plan_and_put(&mut self, index: usize, cursor: &mut Cursor<'_>) -> Result<()> {
        let path = self.path_of(index);
        let Survey { found, shared } = survey(cursor, &path, &self.ledger);
        let (found, old) = match found {
            None => self.survey_as_before(cursor.input, &path).unzip(),
            found => (found, None),
        };
        let id = match found {
            Some(Match::Whole(id)) => id,
            Some(Match::Mended { id, trail, is_longer }) => {
                self.mend(index, old.as_ref().unwrap_or(cursor.input), id, trail, is_longer);
                id
            }
            Some(Match::Copy { id, unchecked: 1.., .. } | Match::Doubt { id, .. })
                if self.waiting.is_some() =>
            {
                self.put_off(index, cursor, id);
                return Ok(());
            }
            Some(Match::Copy { id, events, unchecked }) => {
                return self.skip_copy(index, cursor, id, events, unchecked);
            }
            Some(Match::Doubt { id, .. }) if self.ledger[id].path == path => {
                self.refuse_edited(index, id);
                return Ok(());
            }
            Some(Match::Doubt { id, shared }) => {
                let problem = format!(
                    "nothing of it is loaded, since it may be an older copy of {}: they start with the same {}, and that file is no longer there to compare the rest; if this is another file, load it alone with the option `again`",
                    self.ledger[id].path.display(),
                    counted(shared, "event"),
                );
                self.refuse(index, problem);
                return Ok(());
            }
            Some(Match::Shortened(id)) => {
                self.refuse_edited(index, id);
                return Ok(());
            }
            None => {
                let kin = find_kin(cursor, &path, &shared, &self.ledger);
                match kin.or_io("read", &cursor.input.path)? {
                    Some(Kin::Edited(id)) if self.waiting.is_some() => {
                        self.put_off(index, cursor, id);
                        return Ok(());
                    }
                    Some(Kin::Edited(id)) => {
                        self.refuse_edited(index, id);
                        return Ok(());
                    }
                    Some(Kin::Overlaps(id)) => self.notice(format!(
                        "{} has some of the lines that were loaded from {}, but goes on differently, so all of it is loaded.",
                        cursor.input.path.display(),
                        self.ledger[id].path.display()
                    )),
                    None => {}
                }
                self.ledger.new_id()
            }
        };
        if let Some(old) = old {
            let record = reread(&self.ledger[id], &old, cursor.input, &mut self.letters);
            let mut record = record.or_io("read", &old.path)?;
            record.reading = self.reading_of(index);
            self.ledger.store(id, record, &mut self.transaction);
            cursor.rewind().or_io("read", &old.path)?;
        }
        self.put(index, cursor, id)
    }

    /// Leaves an input for last, since the record's own file may be further on, under a new name.
    fn put_off(&mut self, index: usize, cursor: &mut Cursor<'_>, id: Id) {
        let waiting = Waiting { input: index, id, tail_bytes: 0, rest: None };
        self.waiting.get_or_insert_default().push(waiting);
        cursor.failure = None;
    }

    /// Looks for the input among the records of the other readings.
    fn survey_as_before(&self, input: &Input, path: &Path) -> Option<(Match, Input)> {
        let current = Reading::of(input);
        let mut others = self.ledger.readings().filter(|other| current.may_replace(other));
        others.find_map(|reading| {
            let (old, bytes_read) = (reading.applied_to(input), AtomicU64::default());
            let found =
                survey(&mut Cursor::open(&old, &bytes_read).ok()?, path, &self.ledger).found?;
            Some((found, old))
        })
    }

    /// Replaces a record's tail by the events that it has grown into. The last of them is owed if
    /// its fragments are dead letters. If they are rows, it would stand beside them.
    fn mend(&mut self, index: usize, input: &Input, id: Id, trail: Trail, is_longer: bool) {
        let mut record = self.ledger[id].clone();
        let Some(tail) = record.trail.tail else { return };
        let (last, [first_hash, last_hash]) = (trail.count - 1, tail.ends);
        let is_joined = last == tail.count_before && record.trail.count > trail.count;
        let fragments = if is_joined { &[first_hash, last_hash][..] } else { &[last_hash] };
        let was_owed = record.owed.last().is_some_and(|run| run.end == record.trail.count);
        record.owed.retain_mut(|run| {
            run.end = run.end.min(last);
            !run.is_empty()
        });
        // A part of a JSON object is never a row, even if someone has removed its dead letter.
        let is_json = input.syntax == Syntax::Json && record.reading == Reading::of(input).id();
        if was_owed || is_json || fragments.iter().all(|hash| self.letters.oldest(*hash).is_some())
        {
            fragments.iter().filter(|_| !was_owed).for_each(|hash| _ = self.letters.retire(*hash));
            record.owed.push(last..last + 1);
        } else if is_longer {
            let problem = format!(
                "line {} was loaded before it was complete, so the table has only its start; the whole line is left out, or it would be there twice",
                input.line_of(last).unwrap_or(0)
            );
            self.refuse(index, problem);
        }
        record.trail = trail;
        self.ledger.store(id, record, &mut self.transaction);
    }

    /// Puts only those events that are dead letters.
    fn skip_copy(
        &mut self,
        index: usize,
        cursor: &mut Cursor<'_>,
        id: Id,
        events: u64,
        unchecked: u64,
    ) -> Result<()> {
        let (path, start) = (cursor.input.path.clone(), self.next_position());
        if !self.letters.is_empty() {
            cursor.rewind().or_io("read", &path)?;
            while let Some(event) = cursor.next().filter(|event| event.trail.tail.is_none()) {
                self.retry(index, event.trail.count - 1, event.body, event.hash);
                self.commit_if_full(0)?;
            }
        }
        if unchecked > 0 {
            self.notice(format!(
                "{} is taken for an older copy of {}. Its first {} are the same, and that file is no longer there to compare the other {unchecked}.",
                path.display(),
                self.ledger[id].path.display(),
                counted(events - unchecked, "event"),
            ));
        }
        let report = &mut self.feed.fed().report;
        match self.next_position() > start {
            true => report.resumed.push(path),
            false => report.skipped.push(Skipped::Loaded { path, events, files_missing: 0 }),
        }
        Ok(())
    }

    fn refuse_edited(&self, index: usize, id: Id) {
        let other = &self.ledger[id].path;
        let what = match *other == self.path_of(index) {
            true => "it was edited after it was loaded".into(),
            false => format!("it is an edited copy of {}, which was loaded", other.display()),
        };
        self.refuse(
            index,
            format!("{what}, so nothing of it is loaded; put the new lines into a file of their own, or load all of it once more with the option `again`"),
        );
    }
}
