//! Moves events from files into a transaction, always together with the records that cover them.

use std::fs::File;
use std::io;
use std::path::Path;

use logweir_wal::Transaction;

use super::place::{Samples, fill_at};
use super::split::{Cut, Splitter};
use super::{End, Halt, LongLines, Reading, Record, Worker};

const READ_BYTES: usize = 256 << 10;
const TRANSACTION_BYTES: usize = 4 << 20;
const COMPRESSED_ENDINGS: [&str; 8] = ["gz", "zst", "bz2", "xz", "lz4", "lzo", "zip", "Z"];
/// Of xz, LZ4, lzop, zip and compress.
const COMPRESSED_STARTS: [&[u8]; 5] =
    [b"\xfd7zXZ\0", b"\x04\x22\x4d\x18", b"\x89LZO\0", b"PK\x03\x04", b"\x1f\x9d"];

/// What one read came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    /// There is more to read now.
    More,
    /// What is left is no event yet.
    CaughtUp,
    /// The file no longer holds what was read before. Nothing was taken.
    Rewritten,
    /// Nothing was taken.
    Compressed,
}

pub(crate) struct Intake {
    pub worker: Worker,
    pub reading: Reading,
    /// The source's own progress key, which starts those of its records.
    key: String,
    next_number: u64,
    transaction: Transaction,
    transaction_bytes: usize,
    line_bytes_max: usize,
    buffer: Vec<u8>,
}

impl Intake {
    /// Also returns the source's records, oldest first.
    pub(crate) fn open(
        kind: &str,
        worker: Worker,
        reading: Reading,
    ) -> Result<(Self, Vec<Record>), Halt> {
        let (channel, key) = (&worker.context.channel, format!("{kind}/{}", worker.context.name()));
        let mut records = Vec::new();
        for (whole_key, value) in channel.progress_under(&format!("{key}/")) {
            let Ok(number) = whole_key[key.len() + 1..].parse() else { continue };
            let problem = || format!("a newer logweir wrote its progress `{whole_key}`; run that");
            records.push(
                Record::decode(number, &value).ok_or_else(|| Halt::Failed(problem().into()))?,
            );
        }
        records.sort_by_key(|record| record.number);
        // Decoding and interceptors need room to make events larger.
        let room = channel.transaction_bytes_max();
        let intake = Self {
            next_number: records.last().map_or(0, |last| last.number + 1),
            transaction: Transaction::new(),
            transaction_bytes: TRANSACTION_BYTES.min(room / 16),
            line_bytes_max: reading.options.line_bytes_max.min(room / 4).max(4),
            buffer: Vec::new(),
            worker,
            reading,
            key,
        };
        Ok((intake, records))
    }

    pub(crate) fn has_started_before(&self) -> bool {
        self.worker.context.channel.progress(&self.key).is_some()
    }

    pub(crate) fn save_start(&mut self) {
        self.transaction.set_progress(&self.key, &[1]);
    }

    pub(crate) fn line_bytes_max(&self) -> usize {
        self.line_bytes_max
    }

    pub(crate) fn new_number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number - 1
    }

    pub(crate) fn save(&mut self, record: &Record) {
        self.transaction.set_progress(&format!("{}/{}", self.key, record.number), &record.encode());
    }

    pub(crate) fn forget(&mut self, record: &Record) -> Result<(), Halt> {
        self.transaction.set_progress(&format!("{}/{}", self.key, record.number), &[]);
        self.commit_if_full().map(drop)
    }

    pub(crate) fn commit(&mut self) -> Result<(), Halt> {
        if self.transaction.is_empty() {
            return Ok(());
        }
        self.worker.commit(&mut self.transaction)
    }

    /// Returns whether it committed.
    pub(crate) fn commit_if_full(&mut self) -> Result<bool, Halt> {
        self.worker.check_stop()?;
        let is_full = self.transaction.len_bytes() >= self.transaction_bytes;
        if is_full { self.commit().map(|()| true) } else { Ok(false) }
    }

    /// Takes the next events from the first `size` bytes of a file. `end` says what follows those.
    pub(crate) fn read(
        &mut self,
        file: &File,
        record: &mut Record,
        headers: &[(String, String)],
        (size, end): (u64, End),
    ) -> io::Result<Step> {
        let offset = record.place.offset;
        let unread = usize::try_from(size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let mut wanted = unread.min(READ_BYTES);
        loop {
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            let filled = fill_at(file, offset, &mut self.buffer[..wanted])?;
            // Checked after the read, or a truncation in between would pass for more lines.
            let mut samples = Samples::before(file, offset)?;
            if samples.place(offset) != record.place {
                return Ok(Step::Rewritten);
            }
            if offset == 0 && is_compressed(&self.buffer[..filled]) {
                self.worker.warn("compressed", &record.path, "is compressed, so it is left alone");
                return Ok(Step::Compressed);
            }
            let end = if filled == unread { end } else { End::Open };
            let cut = self.push_events(filled, &samples.first, record, headers, end);
            let is_all = filled == unread || filled < wanted;
            if cut.bytes == 0 && !is_all {
                wanted = unread.min(wanted.saturating_mul(4));
                continue;
            }
            let is_full = self.transaction.len_bytes() >= self.transaction_bytes;
            record.size = size;
            if cut.bytes > 0 {
                samples.extend(&self.buffer[..cut.bytes]);
                record.place = samples.place(offset + cut.bytes as u64);
                record.is_in_long_line = cut.is_in_long_line;
                self.save(record);
            }
            return Ok(if is_all && !is_full { Step::CaughtUp } else { Step::More });
        }
    }

    /// `start` is the start of the file, unless the buffer holds that.
    fn push_events(
        &mut self,
        filled: usize,
        start: &[u8],
        record: &Record,
        headers: &[(String, String)],
        end: End,
    ) -> Cut {
        let (Reading { options, multiline, bad_bytes, .. }, offset) =
            (&self.reading, record.place.offset);
        let bytes = &self.buffer[..filled];
        let (charset, mark) = self.reading.charset.of_file(if offset == 0 { bytes } else { start });
        let skipped = if offset == 0 { mark } else { 0 };
        let joins = multiline.as_ref().map(|(regex, match_joins)| {
            move |line: &str| regex.is_match(line).is_ok_and(|found| found == *match_joins)
        });
        let splitter = Splitter {
            charset,
            bytes_max: self.line_bytes_max,
            chars_max: options.line_chars_max.unwrap_or(usize::MAX).max(1),
            long_lines: options.long_lines,
            keeps_blank_lines: options.keeps_blank_lines,
            keeps_cr: options.keeps_cr,
            joins: joins.as_ref().map(|joins| joins as _),
        };

        let path = record.path.to_string_lossy();
        let name = record.path.file_name().unwrap_or_default().to_string_lossy();
        let mut fixed: Vec<_> = headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        fixed.extend(options.file_header.as_deref().zip(Some(&*path)));
        fixed.extend(options.basename_header.as_deref().zip(Some(&*name)));

        let (bytes, offset) = (&bytes[skipped..], offset + skipped as u64);
        let (mut digits, mut scratch, mut first_bad) = (itoa::Buffer::new(), String::new(), None);
        let mut cut = splitter.split(bytes, record.is_in_long_line, end, |event| {
            let at = offset + event.start as u64;
            let (body, is_bad) = charset.decode(&bytes[event], *bad_bytes, &mut scratch);
            first_bad = first_bad.or(is_bad.then_some(at));
            let own = options.offset_header.as_deref().map(|name| (name, digits.format(at)));
            self.transaction.push_with_headers(body, fixed.iter().copied().chain(own));
            self.transaction.len_bytes() < self.transaction_bytes
        });
        cut.bytes += skipped;

        if let Some(at) = first_bad {
            let what =
                format_args!("does not fit `charset` in the line at byte {at}; it is read on");
            self.worker.warn("charset", &record.path, what);
        }
        if cut.long_lines > 0 {
            let what = "has a line over `max_line_size` or `max_line_chars`";
            match options.long_lines {
                LongLines::Drop => {
                    self.worker.context.count_dropped(cut.long_lines, format_args!("{path} {what}"))
                }
                _ => self.worker.warn("long", &record.path, format_args!("{what}, which is cut")),
            }
        }
        cut
    }
}

pub(crate) fn has_compressed_name(path: &Path) -> bool {
    path.extension().is_some_and(|ending| COMPRESSED_ENDINGS.iter().any(|known| ending == *known))
}

fn is_compressed(start: &[u8]) -> bool {
    let is_bzip2 = start.starts_with(b"BZh") && start.get(4..10) == Some(b"1AY&SY");
    is_bzip2
        || crate::decompress::is_compressed(start)
        || COMPRESSED_STARTS.iter().any(|magic| start.starts_with(magic))
}
