//! Cuts a stretch of a file into lines, and joins those into multiline events.
//!
//! Nothing is held between calls but one flag. What is not yet an event stays in the file, so a
//! restart at any returned offset gives the same events.

use std::ops::Range;

use super::charset::Charset;

/// What becomes of a line over the limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LongLines {
    /// It becomes several events, cut between characters.
    #[default]
    Split,
    /// Its start is the event.
    Truncate,
    /// It is left out, and counted.
    Drop,
}

/// What is known about the end of the bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    /// More may follow.
    Open,
    /// No further line joins the last event, but an unfinished line may still grow.
    Quiet,
    /// Nothing follows.
    Final,
}

#[derive(Clone, Copy)]
pub(crate) struct Splitter<'a> {
    pub charset: Charset,
    /// At least 4.
    pub bytes_max: usize,
    pub chars_max: usize,
    pub long_lines: LongLines,
    pub keeps_blank_lines: bool,
    pub keeps_cr: bool,
    /// Whether a line belongs to the event before it.
    pub joins: Option<&'a dyn Fn(&str) -> bool>,
}

/// How far a split went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Cut {
    pub bytes: usize,
    /// Whether that is within a long line, whose rest is to be left out.
    pub is_in_long_line: bool,
    pub long_lines: u64,
}

struct Line {
    content_bytes: usize,
    /// With its line end.
    bytes: usize,
    is_long: bool,
}

impl Splitter<'_> {
    /// Gives `emit` the range of each event until it returns false.
    pub(crate) fn split(
        &self,
        bytes: &[u8],
        is_in_long_line: bool,
        end: End,
        mut emit: impl FnMut(Range<usize>) -> bool,
    ) -> Cut {
        let mut cut = Cut { is_in_long_line, ..Cut::default() };
        let (mut at, mut held, mut has_room) = (0, None::<Range<usize>>, true);
        while has_room {
            if cut.is_in_long_line {
                let (rest, unit) = (&bytes[at..], self.charset.line_ends()[1].len());
                let feed = self.find_feed(rest);
                let whole = if end == End::Final { rest.len() } else { rest.len() / unit * unit };
                at += feed.map_or(whole, |feed| feed + unit);
                (cut.bytes, cut.is_in_long_line) = (at, feed.is_none());
            }
            let line = (!cut.is_in_long_line).then(|| self.line(&bytes[at..], end)).flatten();
            let Some(line) = line else {
                if let Some(event) = held.filter(|_| end != End::Open) {
                    emit(event);
                    cut.bytes = at;
                }
                break;
            };
            let content = at..at + line.content_bytes;
            let is_wanted = self.keeps_blank_lines || !content.is_empty();
            if let (Some(event), Some(joins)) = (held.take(), self.joins) {
                let fits = !line.is_long && content.end - event.start <= self.bytes_max;
                if fits && joins(&self.charset.text(&bytes[content.clone()])) {
                    held = Some(event.start..if is_wanted { content.end } else { event.end });
                    at += line.bytes;
                    continue;
                }
                cut.bytes = at;
                if !emit(event) {
                    break;
                }
            }
            at += line.bytes;
            if line.is_long {
                cut.long_lines += 1;
                cut.is_in_long_line = self.long_lines != LongLines::Split;
                has_room = self.long_lines == LongLines::Drop || emit(content);
            } else if is_wanted && self.joins.is_some() {
                held = Some(content);
                continue;
            } else if is_wanted {
                has_room = emit(content);
            }
            cut.bytes = at;
        }
        cut
    }

    /// The first line, or as much of it as the limits allow. `None` if that is not known yet.
    #[inline]
    fn line(&self, rest: &[u8], end: End) -> Option<Line> {
        let [cr, lf] = self.charset.line_ends();
        // Looking no further than a line can reach keeps the cutting of a huge one linear.
        let bytes_max = self.bytes_max.min(self.chars_max.saturating_mul(4));
        let reach = (bytes_max + cr.len() + lf.len()).next_multiple_of(lf.len());
        let near = &rest[..rest.len().min(reach)];
        let (content, bytes) = match self.find_feed(near) {
            Some(feed) if self.keeps_cr => (&near[..feed], feed + lf.len()),
            Some(feed) => (near[..feed].strip_suffix(cr).unwrap_or(&near[..feed]), feed + lf.len()),
            None if near.len() == reach || end == End::Final && !near.is_empty() => {
                (near, near.len())
            }
            None => return None,
        };
        let content_bytes = match content.len() <= bytes_max.min(self.chars_max) {
            true => content.len(),
            false => self.charset.fitting(content, bytes_max, self.chars_max),
        };
        let is_long = content_bytes < content.len();
        Some(Line { content_bytes, bytes: if is_long { content_bytes } else { bytes }, is_long })
    }

    #[inline]
    fn find_feed(&self, bytes: &[u8]) -> Option<usize> {
        match self.charset.line_ends()[1] {
            [_] => memchr::memchr(b'\n', bytes),
            wide => memchr::memchr_iter(b'\n', bytes)
                .map(|at| at & !1)
                .find(|at| bytes[*at..].starts_with(wide)),
        }
    }
}

// The path also holds where the fuzz target includes this file.
#[cfg(test)]
#[path = "split/tests.rs"]
mod tests;
