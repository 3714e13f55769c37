//! Puts the missing events of one file, and keeps its record in step.

use std::io;
use std::ops::Range;

use logweir_wal::Position;

use super::{Feeder, Waiting};
use crate::Result;
use crate::error::Context;
use crate::load::Skipped;
use crate::load::cursor::Cursor;
use crate::load::digest::{self, Trail};
use crate::load::history::Id;
use crate::load::record::Record;

/// A larger tail that has to wait is read again.
const KEPT_TAIL_BYTES: usize = 4096;

impl Feeder<'_> {
    /// Puts what the record lacks of an input that starts with its events, and extends the record.
    pub(super) fn put(&mut self, index: usize, cursor: &mut Cursor<'_>, id: Id) -> Result<()> {
        let mut record = self.ledger.find(id).cloned().unwrap_or_default();
        let (known, chain) = (record.trail.count, record.trail.chain);
        let was_unfinished = record.round == self.state.round;
        let first = *self.met.entry(id).or_insert(index);
        if cursor.trail.count != known || !self.letters.is_empty() || !record.owed.is_empty() {
            cursor.rewind().or_io("read", &cursor.input.path)?;
        }
        let (start, mut is_waiting) = (self.next_position(), false);
        let mut owed = std::mem::take(&mut record.owed);
        // Reversed, so that the next run is the last.
        owed.reverse();
        loop {
            if cursor.must_read() && self.is_full() {
                self.save(index, id, &mut record, &owed, &cursor.trail, start);
                self.commit(index)?;
                if self.feed.stop.is_cancelled() {
                    break;
                }
            }
            if let Some(tail) = cursor.tail_ahead() {
                let is_missing =
                    |event: &Vec<u8>| self.letters.oldest(digest::hash(event)).is_some();
                let has_more = cursor.trail.count + tail.len() as u64 > known;
                if has_more || !owed.is_empty() || tail.iter().any(is_missing) {
                    is_waiting = self.hold_back(index, id, cursor, tail, known);
                    if is_waiting {
                        break;
                    }
                }
            }
            let Some(event) = cursor.next() else { break };
            let number = event.trail.count;
            if number == known && event.trail.chain != chain {
                cursor.failure = Some(io::Error::other("it changed while it was read"));
                cursor.trail = Trail::default();
                break;
            }
            if number > known {
                if self.again {
                    self.letters.retire(event.hash);
                }
                self.push(index, number - 1, event.body);
            } else if take_first(&mut owed, number - 1) {
                self.push(index, number - 1, event.body);
                self.feed.fed().report.retried += 1;
            } else {
                self.retry(index, number - 1, event.body, event.hash);
            }
        }
        self.save(index, id, &mut record, &owed, &cursor.trail, start);

        let (path, report) = (cursor.input.path.clone(), &mut self.feed.fed().report);
        let has_put = self.next_position() > start || is_waiting;
        match (first == index, has_put) {
            _ if known == 0 || self.feed.stop.is_cancelled() => {}
            (false, true) => {}
            (false, false) => {
                let twin = self.feed.inputs[first].path.clone();
                report.skipped.push(Skipped::SameContent { path, twin });
            }
            (true, false) if !was_unfinished => {
                report.skipped.push(Skipped::Loaded { path, events: known, files_missing: 0 });
            }
            // An input that has waited is in the report already.
            (true, _) => report.resumed.extend(self.waiting.is_some().then_some(path)),
        }
        Ok(())
    }

    /// Decides whether a tail must stay out of the log for now, where a fragment cannot be undone.
    fn hold_back(
        &mut self,
        input: usize,
        id: Id,
        cursor: &mut Cursor<'_>,
        tail: Vec<Vec<u8>>,
        known: u64,
    ) -> bool {
        let (path, len) = (&cursor.input.path, cursor.input.content.map(|content| content.len));
        if path.metadata().is_ok_and(|now| Some(now.len()) > len) {
            self.notice(format!(
                "The last line of {} is still being written, and waits for the next load.",
                path.display()
            ));
            return true;
        }
        let is_alone = |waiting: &Vec<_>| waiting.is_empty() && input + 1 == self.feed.inputs.len();
        let Some(waiting) = self.waiting.as_mut().filter(|waiting| !is_alone(waiting)) else {
            return false;
        };
        let tail_bytes = tail.iter().map(Vec::len).sum();
        let is_plain = cursor.trail.count >= known && tail_bytes <= KEPT_TAIL_BYTES;
        // It is reported when the input has its turn.
        let is_whole = cursor.failure.take().is_none();
        let rest = (is_plain && is_whole).then(|| (cursor.trail.clone(), tail));
        waiting.push(Waiting { input, id, tail_bytes, rest });
        true
    }

    pub(super) fn put_tail(&mut self, index: usize, id: Id, mut trail: Trail, tail: &[Vec<u8>]) {
        let (mut record, start) = (self.ledger[id].clone(), self.next_position());
        for event in tail {
            self.push(index, trail.count, event);
            let hash = trail.push(event, true);
            if self.again {
                self.letters.retire(hash);
            }
        }
        self.save(index, id, &mut record, &[], &trail, start);
    }

    /// Puts an event again if it is a dead letter.
    #[inline]
    pub(super) fn retry(&mut self, index: usize, event: u64, body: &[u8], hash: u64) {
        if self.letters.retire(hash) {
            self.push(index, event, body);
            self.feed.fed().report.retried += 1;
        }
    }

    /// Brings a record up to `trail`, for an input whose events have been put from `start` on.
    fn save(
        &mut self,
        index: usize,
        id: Id,
        record: &mut Record,
        owed: &[Range<u64>],
        trail: &Trail,
        start: Position,
    ) {
        if trail.count >= record.trail.count {
            if trail.count > record.trail.count || self.met.get(&id) == Some(&index) {
                (record.path, record.reading) = (self.path_of(index), self.reading_of(index));
            }
            record.trail.clone_from(trail);
        }
        if self.next_position() > start {
            record.round = self.state.round;
        }
        record.owed = owed.iter().rev().cloned().collect();
        if record.trail.count > 0 {
            self.ledger.store(id, record.clone(), &mut self.transaction);
        }
    }
}

/// Takes `index` out of runs that are in reverse order, if it is their lowest.
#[inline]
fn take_first(runs: &mut Vec<Range<u64>>, index: u64) -> bool {
    let is_first =
        runs.last_mut().filter(|run| run.start == index).map(|run| run.start += 1).is_some();
    runs.pop_if(|run| run.is_empty());
    is_first
}
