//! Puts the missing events of one file, and keeps its record in step.

use std::io;
use std::ops::Range;

use logweir_wal::Position;

use super::{Deferred, Feeder};
use crate::Result;
use crate::error::Context;
use crate::load::Skipped;
use crate::load::cursor::Cursor;
use crate::load::digest::{self, Digest};
use crate::load::history::Id;
use crate::load::record::FileRecord;

/// A deferred tail up to this size is kept in memory. A larger one is read again.
const KEPT_TAIL_BYTES: usize = 4096;

impl Feeder<'_> {
    /// For an input that starts with a record's events: puts the missing ones and extends the record.
    pub(super) fn put(&mut self, index: usize, cursor: &mut Cursor<'_>, id: Id) -> Result<()> {
        let mut record = self.history.find(id).cloned().unwrap_or_default();
        let (known, chain) = (record.digest.count, record.digest.chain);
        let was_unfinished = record.round == self.state.round;
        let first = *self.first_inputs.entry(id).or_insert(index);
        if cursor.digest.count != known || !self.letters.is_empty() || !record.gaps.is_empty() {
            cursor.rewind().or_io("read", &cursor.input.path)?;
        }
        let (start, mut is_deferred) = (self.next_position(), false);
        let mut gaps = std::mem::take(&mut record.gaps);
        // Reversed, so that the next run is the last.
        gaps.reverse();
        loop {
            if cursor.must_read() && self.is_full() {
                self.save(index, id, &mut record, &gaps, &cursor.digest, start);
                self.commit(index)?;
                if self.job.stop.is_cancelled() {
                    break;
                }
            }
            if let Some(tail) = cursor.tail_ahead() {
                let is_missing =
                    |event: &Vec<u8>| self.letters.oldest(digest::hash(event)).is_some();
                let has_more = cursor.digest.count + tail.len() as u64 > known;
                if has_more || !gaps.is_empty() || tail.iter().any(is_missing) {
                    is_deferred = self.hold_back(index, id, cursor, tail, known);
                    if is_deferred {
                        break;
                    }
                }
            }
            let Some(event) = cursor.next() else { break };
            let number = event.digest.count;
            if number == known && event.digest.chain != chain {
                cursor.failure = Some(io::Error::other("it changed while it was read"));
                cursor.digest = Digest::default();
                break;
            }
            if number > known {
                if self.again {
                    self.letters.retire(event.hash);
                }
                self.push(index, number - 1, event.body);
            } else if take_first(&mut gaps, number - 1) {
                self.push(index, number - 1, event.body);
                self.job.report.lock().retried += 1;
            } else {
                self.retry(index, number - 1, event.body, event.hash);
            }
        }
        self.save(index, id, &mut record, &gaps, &cursor.digest, start);

        let (path, report) = (cursor.input.path.clone(), &mut self.job.report.lock());
        let has_put = self.next_position() > start || is_deferred;
        if known == 0 || self.job.stop.is_cancelled() {
            return Ok(());
        }
        if first != index {
            if !has_put {
                let twin = self.job.inputs[first].path.clone();
                report.skipped.push(Skipped::SameContent { path, twin });
            }
        } else if !has_put && !was_unfinished {
            report.skipped.push(Skipped::Loaded { path, events: known, files_missing: 0 });
        } else if self.deferred.is_some() {
            // A deferred input was reported in the first pass.
            report.resumed.push(path);
        }
        Ok(())
    }

    /// Whether to keep a tail out of the log for now, since a loaded fragment cannot be taken back.
    fn hold_back(
        &mut self,
        input: usize,
        id: Id,
        cursor: &mut Cursor<'_>,
        tail: Vec<Vec<u8>>,
        known: u64,
    ) -> bool {
        let path = &cursor.input.path;
        if path.metadata().is_ok_and(|now| Some(now.len()) > cursor.input.len) {
            self.notice(format!(
                "The last line of {} is still being written, and waits for the next load.",
                path.display()
            ));
            return true;
        }
        let is_last = input + 1 == self.job.inputs.len();
        let deferred = self.deferred.as_mut().filter(|others| !(is_last && others.is_empty()));
        let Some(deferred) = deferred else { return false };
        let tail_bytes = tail.iter().map(Vec::len).sum();
        let is_plain = cursor.digest.count >= known && tail_bytes <= KEPT_TAIL_BYTES;
        // A read error is reported when the deferred input is read again.
        let is_whole = cursor.failure.take().is_none();
        let rest = (is_plain && is_whole).then(|| (cursor.digest.clone(), tail));
        deferred.push(Deferred { input, id, tail_bytes, rest });
        true
    }

    pub(super) fn put_tail(&mut self, index: usize, id: Id, mut digest: Digest, tail: &[Vec<u8>]) {
        let (mut record, start) = (self.history[id].clone(), self.next_position());
        for event in tail {
            self.push(index, digest.count, event);
            let hash = digest.push(event, true);
            if self.again {
                self.letters.retire(hash);
            }
        }
        self.save(index, id, &mut record, &[], &digest, start);
    }

    /// Puts an event again if it is a dead letter.
    #[inline]
    pub(super) fn retry(&mut self, index: usize, event: u64, body: &[u8], hash: u64) {
        if self.letters.retire(hash) {
            self.push(index, event, body);
            self.job.report.lock().retried += 1;
        }
    }

    /// Brings a record up to `digest`, for an input whose events have been put from `start` on.
    fn save(
        &mut self,
        index: usize,
        id: Id,
        record: &mut FileRecord,
        gaps: &[Range<u64>],
        digest: &Digest,
        start: Position,
    ) {
        if digest.count >= record.digest.count {
            if digest.count > record.digest.count || self.first_inputs.get(&id) == Some(&index) {
                record.path = self.path_of(index);
                record.framing = self.framing_of(index);
            }
            record.digest.clone_from(digest);
        }
        if self.next_position() > start {
            record.round = self.state.round;
        }
        record.gaps = gaps.iter().rev().cloned().collect();
        if record.digest.count > 0 {
            self.history.store(id, record.clone(), &mut self.transaction);
        }
    }
}

/// Takes `index` out of runs that are in reverse order, if it is their lowest.
#[inline]
fn take_first(runs: &mut Vec<Range<u64>>, index: u64) -> bool {
    let Some(run) = runs.last_mut().filter(|run| run.start == index) else { return false };
    run.start += 1;
    runs.pop_if(|run| run.is_empty());
    true
}
