//! Compares a file with the records, and decides what to do with it.
//!
//! | Its events | It is |
//! |---|---|
//! | Start with all of a record's | Loaded from there on |
//! | Are the start of a record's | Skipped |
//! | Differ from a record's, and later agree again | Refused as edited |
//! | Are anything else | Loaded whole |

use std::path::Path;

use super::{Deferred, Feeder};
use crate::Result;
use crate::error::Context;
use crate::input::split::Syntax;
use crate::load::Skipped;
use crate::load::cursor::Cursor;
use crate::load::digest::Digest;
use crate::load::edits::{Likeness, find_similar};
use crate::load::framing::Framing;
use crate::load::history::Id;
use crate::load::input::Input;
use crate::load::lookup::{Lookup, Match, look_up};
use crate::load::reframe::reframe;
use crate::status::words::counted;

impl Feeder<'_> {
    pub(super) fn plan_and_put(&mut self, index: usize, cursor: &mut Cursor<'_>) -> Result<()> {
        let path = self.path_of(index);
        let Lookup { found, shared } = look_up(cursor, &path, &self.history);
        let (found, old) = match found {
            None => self.look_up_reframed(cursor.input, &path).unzip(),
            found => (found, None),
        };
        let id = match found {
            Some(Match::Whole(id)) => id,
            Some(Match::Completed { id, digest, is_longer }) => {
                let (input, last) = (old.as_ref().unwrap_or(cursor.input), digest.count - 1);
                if !self.complete_tail(input, id, digest) && is_longer {
                    let line = input.line_of(last).unwrap_or(0);
                    self.refuse(index, format!("line {line} was loaded before it was complete, so the table has only its start; the whole line is left out, or it would be there twice"));
                }
                id
            }
            Some(Match::Copy { id, unchecked: 1.., .. } | Match::MaybeCopy { id, .. })
                if self.deferred.is_some() =>
            {
                return self.defer(index, cursor, id);
            }
            Some(Match::Copy { id, events, unchecked }) => {
                return self.skip_copy(index, cursor, id, events, unchecked);
            }
            Some(Match::MaybeCopy { id, .. }) if self.history[id].path == path => {
                return self.refuse_edited(index, id);
            }
            Some(Match::MaybeCopy { id, shared }) => {
                let (other, events) = (self.history[id].path.display(), counted(shared, "event"));
                self.refuse(index, format!("nothing of it is loaded, since it may be an older copy of {other}: they start with the same {events}, and that file is no longer there to compare the rest; if this is another file, load it alone with the option `again`"));
                return Ok(());
            }
            Some(Match::Shortened(id)) => return self.refuse_edited(index, id),
            None => {
                let likeness = find_similar(cursor, &path, &shared, &self.history);
                match likeness.or_io("read", &cursor.input.path)? {
                    Some(Likeness::Edited(id)) if self.deferred.is_some() => {
                        return self.defer(index, cursor, id);
                    }
                    Some(Likeness::Edited(id)) => return self.refuse_edited(index, id),
                    Some(Likeness::Overlaps(id)) => self.notice(format!(
                        "{} has some of the lines that were loaded from {}, but goes on differently, so all of it is loaded.",
                        cursor.input.path.display(),
                        self.history[id].path.display()
                    )),
                    None => {}
                }
                self.history.new_id()
            }
        };
        if let Some(old) = old {
            let record = reframe(&self.history[id], &old, cursor.input, &mut self.letters);
            let mut record = record.or_io("read", &old.path)?;
            record.framing = self.framing_of(index);
            self.history.store(id, record, &mut self.transaction);
            cursor.rewind().or_io("read", &old.path)?;
        }
        self.put(index, cursor, id)
    }

    /// Leaves an input for last, since a later input may be the record's own file under a new name.
    fn defer(&mut self, index: usize, cursor: &mut Cursor<'_>, id: Id) -> Result<()> {
        let deferred = Deferred { input: index, id, tail_bytes: 0, rest: None };
        self.deferred.get_or_insert_default().push(deferred);
        cursor.failure = None;
        Ok(())
    }

    /// Looks for the input among the records of the other framings.
    fn look_up_reframed(&self, input: &Input, path: &Path) -> Option<(Match, Input)> {
        let current = Framing::of(input);
        let mut others = self.history.framings.values().filter(|other| current.may_replace(other));
        others.find_map(|framing| {
            let old = framing.applied_to(input);
            let found = look_up(&mut Cursor::open(&old, None).ok()?, path, &self.history).found?;
            Some((found, old))
        })
    }

    /// Replaces a record's tail by the events that it has grown into, and says whether the last of
    /// them will be put. It is left out if its fragments are rows, which it would duplicate.
    fn complete_tail(&mut self, input: &Input, id: Id, digest: Digest) -> bool {
        let mut record = self.history[id].clone();
        let Some(tail) = record.digest.tail else { return true };
        let (last, [first_hash, last_hash]) = (digest.count - 1, tail.ends);
        let is_joined = last == tail.count_before && record.digest.count > digest.count;
        let fragments = if is_joined { &[first_hash, last_hash][..] } else { &[last_hash] };
        let was_gap = record.gaps.last().is_some_and(|run| run.end == record.digest.count);
        record.gaps.retain_mut(|run| {
            run.end = run.end.min(last);
            !run.is_empty()
        });
        // A part of a JSON object is never a row, even if someone has removed its dead letter.
        let is_json = input.syntax == Syntax::Json && record.framing == Framing::of(input).id();
        let are_dead = fragments.iter().all(|hash| self.letters.oldest(*hash).is_some());
        let is_missing = was_gap || is_json || are_dead;
        if is_missing {
            for hash in fragments.iter().filter(|_| !was_gap) {
                self.letters.retire(*hash);
            }
            record.gaps.push(last..last + 1);
        }
        record.digest = digest;
        self.history.store(id, record, &mut self.transaction);
        is_missing
    }

    /// Skips an input that is a prefix of a record, except for its events that are dead letters.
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
            while let Some(event) = cursor.next().filter(|event| event.digest.tail.is_none()) {
                self.retry(index, event.digest.count - 1, event.body, event.hash);
                self.commit_if_full(0)?;
            }
        }
        if unchecked > 0 {
            self.notice(format!(
                "{} is taken for an older copy of {}. Its first {} are the same, and that file is no longer there to compare the other {unchecked}.",
                path.display(),
                self.history[id].path.display(),
                counted(events - unchecked, "event"),
            ));
        }
        let report = &mut self.job.report.lock();
        if self.next_position() > start {
            report.resumed.push(path);
        } else {
            report.skipped.push(Skipped::Loaded { path, events, files_missing: 0 });
        }
        Ok(())
    }

    fn refuse_edited(&self, index: usize, id: Id) -> Result<()> {
        let other = &self.history[id].path;
        let what = if *other == self.path_of(index) {
            "it was edited after it was loaded".into()
        } else {
            format!("it is an edited copy of {}, which was loaded", other.display())
        };
        let remedy = "put the new lines into a file of their own, or load all of it once more with the option `again`";
        self.refuse(index, format!("{what}, so nothing of it is loaded; {remedy}"));
        Ok(())
    }
}
