//! Moves events from files into a transaction, always together with the records that cover them.

use std::io;
use std::path::Path;

use logweir_wal::Transaction;

use super::cursor::Samples;
use super::{CheckedReadOptions, FileContent, FileWorker, InputEnd, LoopExit, ProgressRecord};
use crate::input::decompress;

const READ_BYTES: usize = 256 << 10;
const TRANSACTION_BYTES: usize = 4 << 20;
const COMPRESSED_EXTENSIONS: [&str; 8] = ["gz", "zst", "bz2", "xz", "lz4", "lzo", "zip", "Z"];

/// The result of one read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadOutcome {
    /// There is more to read now.
    More,
    /// The rest of the file, if there is any, is not yet a complete event.
    CaughtUp,
    /// The file no longer contains what was read before. No event was taken.
    Rewritten,
    /// The file is not text. No event was taken.
    Refused,
}

pub(crate) struct FileReader {
    pub worker: FileWorker,
    pub(super) checked: CheckedReadOptions,
    /// The source's own progress key, which is also the prefix of its records' keys.
    key: String,
    next_number: u64,
    pub(super) transaction: Transaction,
    pub(super) transaction_bytes: usize,
    pub line_bytes_max: usize,
    pub(super) buffer: Vec<u8>,
}

impl FileReader {
    /// Returns the reader and the source's stored records, oldest first.
    pub(crate) fn open(
        kind: &str,
        worker: FileWorker,
        checked: CheckedReadOptions,
    ) -> Result<(Self, Vec<ProgressRecord>), LoopExit> {
        let (channel, key) = (&worker.context.channel, format!("{kind}/{}", worker.context.name()));
        let mut records = Vec::new();
        for (whole_key, value) in channel.progress_under(&format!("{key}/")) {
            let Ok(number) = whole_key[key.len() + 1..].parse() else { continue };
            let problem = || format!("a newer logweir wrote its progress `{whole_key}`; run that");
            let record = ProgressRecord::decode(number, &value);
            records.push(record.ok_or_else(|| LoopExit::Failed(problem().into()))?);
        }
        records.sort_by_key(|record| record.number);
        // Decoding and interceptors need room to make events larger.
        let room = channel.transaction_bytes_max();
        let reader = Self {
            next_number: records.last().map_or(0, |last| last.number + 1),
            transaction: Transaction::new(),
            transaction_bytes: TRANSACTION_BYTES.min(room / 16),
            line_bytes_max: checked.options.lines.line_bytes_max.min(room / 4).max(4),
            buffer: Vec::new(),
            worker,
            checked,
            key,
        };
        Ok((reader, records))
    }

    /// The version of the stored progress, or `None` at the source's very first start.
    pub(crate) fn saved_version(&self) -> Option<u8> {
        self.worker.context.channel.progress(&self.key)?.first().copied()
    }

    pub(crate) fn save_version(&mut self, version: u8) {
        self.transaction.set_progress(&self.key, &[version]);
    }

    pub(crate) fn new_number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number - 1
    }

    pub(crate) fn save(&mut self, record: &ProgressRecord) {
        self.transaction.set_progress(&format!("{}/{}", self.key, record.number), &record.encode());
    }

    pub(crate) fn forget(&mut self, record: &ProgressRecord) -> Result<(), LoopExit> {
        self.transaction.set_progress(&format!("{}/{}", self.key, record.number), &[]);
        self.commit_if_full().map(drop)
    }

    pub(crate) fn commit(&mut self) -> Result<(), LoopExit> {
        if self.transaction.is_empty() {
            return Ok(());
        }
        let committed = self.worker.context.commit_blocking(&mut self.transaction);
        committed
            .map_err(|error| LoopExit::Failed(error.into()))?
            .map(drop)
            .ok_or(LoopExit::Stopped)
    }

    /// Returns whether it committed.
    pub(crate) fn commit_if_full(&mut self) -> Result<bool, LoopExit> {
        self.worker.check_stop()?;
        let is_full = self.transaction.len_bytes() >= self.transaction_bytes;
        if is_full {
            self.commit()?;
        }
        Ok(is_full)
    }

    /// Adds the next events in the first `size` bytes of a file to the transaction, and saves the
    /// record. `end` says whether more bytes may follow.
    pub(crate) fn read(
        &mut self,
        file: &dyn FileContent,
        record: &mut ProgressRecord,
        headers: &[(String, String)],
        size: u64,
        end: InputEnd,
    ) -> io::Result<ReadOutcome> {
        let offset = record.cursor.offset;
        let unread = usize::try_from(size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let mut wanted = unread.min(READ_BYTES);
        loop {
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            let filled = file.fill_at(offset, &mut self.buffer[..wanted])?;
            // This check comes after the read, or a truncation between the two would go unnoticed.
            let mut samples = Samples::before(file, offset)?;
            if samples.cursor(offset) != record.cursor {
                return Ok(ReadOutcome::Rewritten);
            }
            if offset == 0 && self.refuses(&record.path, filled) {
                return Ok(ReadOutcome::Refused);
            }
            let end = if filled == unread { end } else { InputEnd::Open };
            let taken = self.push_events(filled, &samples.first, record, headers, end);
            let is_all = filled == unread || filled < wanted;
            if taken.is_none() && !is_all {
                wanted = unread.min(wanted.saturating_mul(4));
                continue;
            }
            let is_full = self.transaction.len_bytes() >= self.transaction_bytes;
            record.size = size;
            if let Some(taken) = taken {
                samples.extend(&self.buffer[..taken]);
                record.cursor = samples.cursor(offset + taken as u64);
                self.save(record);
            }
            return Ok(if is_all && !is_full { ReadOutcome::CaughtUp } else { ReadOutcome::More });
        }
    }

    /// Returns true, with a warning, if the buffer's `filled` bytes start a file that is not text.
    fn refuses(&mut self, path: &Path, filled: usize) -> bool {
        let start = &self.buffer[..filled];
        let what = match decompress::check_is_text(start) {
            Err(cause) => format!("is left alone: {cause}"),
            _ if decompress::is_compressed(start) => "is compressed, so it is left alone".into(),
            _ => return false,
        };
        self.worker.warn("refused", path, what);
        true
    }

    /// Moves the unread rest of a file's `size` bytes to its successor's carried lines, if that rest
    /// consists of whole lines. Returns whether it did.
    pub(crate) fn carry_over(
        &mut self,
        file: &dyn FileContent,
        size: u64,
        record: &mut ProgressRecord,
        successor: &mut ProgressRecord,
    ) -> io::Result<bool> {
        let offset = record.cursor.offset;
        let rest = file.bytes_at(offset, size.saturating_sub(offset) as usize)?;
        let mut samples = Samples::before(file, offset)?;
        let feed = self.checked.charset.of_file(&samples.first).0.line_ends()[1];
        let is_whole = !record.is_in_long_line && (rest.is_empty() || rest.ends_with(feed));
        if !is_whole || samples.cursor(offset) != record.cursor {
            return Ok(false);
        }
        samples.extend(&rest);
        record.cursor = samples.cursor(offset + rest.len() as u64);
        successor.carry = std::mem::take(&mut record.carry);
        if successor.carry.bytes.is_empty() {
            successor.carry.offset = offset;
        }
        successor.carry.bytes.extend(rest);
        self.save(record);
        self.save(successor);
        Ok(true)
    }

    /// Makes events of the carried lines of a file that is gone.
    pub(crate) fn push_carry(&mut self, record: &mut ProgressRecord, headers: &[(String, String)]) {
        while self.push_events(0, &[], record, headers, InputEnd::Final).is_some() {}
    }
}

pub(crate) fn has_compressed_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| COMPRESSED_EXTENSIONS.iter().any(|known| ending == *known))
}
