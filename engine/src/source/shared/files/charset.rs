//! Finds line ends and characters in a file's own encoding, so that offsets count the file's bytes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// What a source does with bytes that are invalid in a file's encoding.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BadBytes {
    /// Invalid bytes are replaced by U+FFFD.
    #[default]
    Replace,
    /// Invalid bytes are left out.
    Ignore,
    /// An event with invalid bytes is stored undecoded.
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    /// Bytes pass unchanged, and count as UTF-8 where characters matter.
    Raw,
    Other(&'static Encoding),
}

impl Charset {
    /// The charset of a file that begins with `start`, and the length of its byte order mark.
    pub fn of_file(self, start: &[u8]) -> (Self, usize) {
        match Encoding::for_bom(start) {
            Some((marked, bytes)) if marked == UTF_8 && self == Self::Raw => (self, bytes),
            Some((marked, bytes)) => (Self::Other(marked), bytes),
            None => (self, 0),
        }
    }

    /// The bytes of CR and of LF.
    #[inline]
    pub(crate) fn line_ends(self) -> [&'static [u8]; 2] {
        match self {
            Self::Other(encoding) if encoding == UTF_16LE => [b"\r\0", b"\n\0"],
            Self::Other(encoding) if encoding == UTF_16BE => [b"\0\r", b"\0\n"],
            _ => [b"\r", b"\n"],
        }
    }

    #[inline]
    pub(crate) fn unit_bytes(self) -> usize {
        self.line_ends()[1].len()
    }

    /// The length of the longest prefix of `line` that has whole characters and meets both limits. It
    /// is 0 only for an empty line. `bytes_max` must be at least 4.
    pub(crate) fn fitting_bytes(self, line: &[u8], bytes_max: usize, chars_max: usize) -> usize {
        let limit = line.len().min(bytes_max);
        let end = match self {
            Self::Other(encoding) if encoding != UTF_8 => {
                let (mut decoder, mut out) = (encoding.new_decoder_without_bom_handling(), [0; 32]);
                let ends = (1..=limit).filter(|end| {
                    decoder.decode_to_utf8(&line[end - 1..*end], &mut out, false).2 > 0
                });
                let (count, end) = ends.take(chars_max).fold((0, 0), |seen, end| (seen.0 + 1, end));
                if count < chars_max && limit == line.len() { limit } else { end }
            }
            _ => {
                let is_start = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
                let by_chars =
                    (chars_max < limit).then(|| (0..limit).filter(is_start).nth(chars_max));
                let by_bytes = || (limit.saturating_sub(3)..=limit).rev().find(is_start);
                by_chars.flatten().or_else(by_bytes).unwrap_or(limit)
            }
        };
        let unit = self.unit_bytes();
        if end == line.len() {
            return end;
        }
        let end = if end < unit { limit } else { end };
        end - end % unit
    }

    /// The bytes as UTF-8, and whether some were bad.
    #[inline]
    pub fn decode(self, bytes: &[u8], policy: BadBytes) -> (Cow<'_, [u8]>, bool) {
        let Self::Other(encoding) = self else { return (bytes.into(), false) };
        let (text, is_bad) = encoding.decode_without_bom_handling(bytes);
        let body = match (text, policy) {
            (Cow::Borrowed(text), _) => text.as_bytes().into(),
            (_, BadBytes::Keep) if is_bad => bytes.into(),
            (text, BadBytes::Ignore) if is_bad => text.replace('\u{fffd}', "").into_bytes().into(),
            (Cow::Owned(text), _) => text.into_bytes().into(),
        };
        (body, is_bad)
    }

    /// Decodes a line for matching against a regular expression.
    pub(crate) fn text(self, line: &[u8]) -> Cow<'_, str> {
        let encoding = if let Self::Other(encoding) = self { encoding } else { UTF_8 };
        encoding.decode_without_bom_handling(line).0
    }
}
