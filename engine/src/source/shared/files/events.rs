//! Makes events of the bytes that were read: splits them, decodes them and adds their headers.

use std::borrow::Cow;
use std::path::Path;

use super::split::{FileSplitter, SplitOutcome};
use super::{CheckedReadOptions, FileReader, InputEnd, ProgressRecord};
use crate::source::shared::lines::{LineEnd, LongLines};

impl FileReader {
    /// Adds the events in the record's carried lines and the buffer's `filled` bytes to the transaction.
    /// `start` has the file's first bytes, and is ignored if the buffer is at offset 0.
    ///
    /// Returns how many bytes of the buffer it consumed, or `None` if it made no progress at all.
    pub(super) fn push_events(
        &mut self,
        filled: usize,
        start: &[u8],
        record: &mut ProgressRecord,
        headers: &[(String, String)],
        end: InputEnd,
    ) -> Option<usize> {
        let CheckedReadOptions { options, multiline, charset, bad_bytes } = &self.checked;
        let (bytes, offset) = (&self.buffer[..filled], record.cursor.offset);
        let (charset, bom_bytes) = charset.of_file(if offset == 0 { bytes } else { start });
        // An earlier reader that took UTF-16 for single bytes has stopped within a line end.
        let odd_byte = (offset % charset.unit_bytes() as u64) as usize;
        let skipped = filled.min(if offset == 0 { bom_bytes } else { odd_byte });
        let joins = multiline.as_ref().map(|(regex, match_joins)| {
            move |line: &str| regex.is_match(line).is_ok_and(|found| found == *match_joins)
        });
        let splitter = FileSplitter {
            charset,
            bytes_max: self.line_bytes_max,
            chars_max: options.line_chars_max.unwrap_or(usize::MAX).max(1),
            long_lines: options.lines.long_lines,
            keeps_blank_lines: options.lines.keep_blank_lines,
            keeps_cr: options.lines.line_end == LineEnd::Lf,
            joins: joins.as_ref().map(|joins| joins as _),
            splits_objects: joins.is_none() && charset.unit_bytes() == 1,
        };

        let path = record.path.to_string_lossy();
        let name = record.path.file_name().unwrap_or_default().to_string_lossy();
        let mut fixed: Vec<_> = headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        fixed.extend(options.file_header.as_deref().zip(Some(&*path)));
        fixed.extend(options.basename_header.as_deref().zip(Some(&*name)));

        let (carry, offset) = (&mut record.carry, offset + skipped as u64);
        let carried = carry.bytes.len();
        let bytes: Cow<'_, [u8]> = match carried {
            0 => bytes[skipped..].into(),
            _ => [&carry.bytes, &bytes[skipped..]].concat().into(),
        };
        let (mut digits, mut first_bad) = (itoa::Buffer::new(), None);
        let cut = splitter.split(&bytes, record.is_in_long_line, end, |event| {
            let at = match event.start.checked_sub(carried) {
                Some(start) => offset + start as u64,
                None => carry.offset + event.start as u64,
            };
            let (body, is_bad) = charset.decode(&bytes[event], *bad_bytes);
            first_bad = first_bad.or(is_bad.then_some(at));
            let own = options.offset_header.as_deref().map(|name| (name, digits.format(at)));
            self.transaction.push_with_headers(&body, fixed.iter().copied().chain(own));
            self.transaction.len_bytes() < self.transaction_bytes
        });
        carry.consume(cut.bytes);
        record.is_in_long_line = cut.is_in_long_line;
        self.warn_of(&record.path, cut, first_bad);
        (skipped + cut.bytes > 0).then_some(skipped + cut.bytes.saturating_sub(carried))
    }

    fn warn_of(&mut self, path: &Path, cut: SplitOutcome, first_bad: Option<u64>) {
        if let Some(at) = first_bad {
            let what =
                format_args!("does not fit `encoding` in the line at byte {at}; it is read on");
            self.worker.warn("encoding", path, what);
        }
        if cut.has_hole {
            self.warn_of_hole(path);
        }
        if cut.long_lines > 0 {
            let what = "has a line over `max_line_size` or `max_line_chars`";
            match self.checked.options.lines.long_lines {
                LongLines::Drop => {
                    let cause = format_args!("{} {what}", path.display());
                    self.worker.context.count_dropped(cut.long_lines, cause)
                }
                _ => self.worker.warn("long", path, format_args!("{what}, which is cut")),
            }
        }
    }

    pub(crate) fn warn_of_hole(&mut self, path: &Path) {
        let what = "has NUL bytes before a line, as a truncation or a crash leaves them, \
                    and they are passed over; if it is UTF-16, set `encoding`";
        self.worker.warn("hole", path, what);
    }
}
