//! Finds line ends and characters in a file's own encoding, so that offsets stay the file's.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// What to do with bytes that a file's charset does not allow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BadBytes {
    /// Put U+FFFD in their place.
    #[default]
    Replace,
    /// Leave them out.
    Ignore,
    /// Pass the whole event undecoded.
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    /// Bytes pass unchanged, and count as UTF-8 where characters matter.
    Raw,
    /// The real ISO 8859-1, which `encoding_rs` takes for Windows-1252.
    Latin1,
    Other(&'static Encoding),
}

impl Charset {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        match name.replace(['-', '_'], "").as_str() {
            "iso88591" | "latin1" => Some(Self::Latin1),
            // As in Java, unless the file has a byte order mark.
            "utf16" => Some(Self::Other(UTF_16BE)),
            _ => Encoding::for_label_no_replacement(name.as_bytes()).map(Self::Other),
        }
    }

    /// The charset of a file that starts like this, and the length of its byte order mark.
    pub(crate) fn of_file(self, start: &[u8]) -> (Self, usize) {
        match Encoding::for_bom(start) {
            Some((marked, bytes)) if self != Self::Raw => (Self::Other(marked), bytes),
            Some((marked, bytes)) if marked == UTF_8 => (self, bytes),
            _ => (self, 0),
        }
    }

    /// CR and LF.
    #[inline]
    pub(crate) fn line_ends(self) -> [&'static [u8]; 2] {
        match self {
            Self::Other(encoding) if encoding == UTF_16LE => [b"\r\0", b"\n\0"],
            Self::Other(encoding) if encoding == UTF_16BE => [b"\0\r", b"\0\n"],
            _ => [b"\r", b"\n"],
        }
    }

    /// How many bytes of `line` are whole characters within both limits. Never 0 of a line that
    /// has any. `bytes_max` must be at least 4.
    pub(crate) fn fitting(self, line: &[u8], bytes_max: usize, chars_max: usize) -> usize {
        let limit = line.len().min(bytes_max);
        let end = match self {
            Self::Latin1 => limit.min(chars_max),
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
        let unit = self.line_ends()[1].len();
        match end {
            _ if end == line.len() => end,
            _ if end < unit => limit - limit % unit,
            _ => end - end % unit,
        }
    }

    /// The bytes as UTF-8, and whether some were bad. `scratch` may hold the result.
    #[inline]
    pub(crate) fn decode<'a>(
        self,
        bytes: &'a [u8],
        policy: BadBytes,
        scratch: &'a mut String,
    ) -> (&'a [u8], bool) {
        let encoding = match self {
            Self::Raw => return (bytes, false),
            Self::Other(encoding) if encoding == UTF_8 && str::from_utf8(bytes).is_ok() => {
                return (bytes, false);
            }
            Self::Latin1 => {
                scratch.clear();
                scratch.extend(bytes.iter().copied().map(char::from));
                return (scratch.as_bytes(), false);
            }
            Self::Other(encoding) => encoding,
        };
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let (mut rest, mut is_bad) = (bytes, false);
        scratch.clear();
        loop {
            scratch.reserve(3 * rest.len() + 16);
            let (result, read) = decoder.decode_to_string_without_replacement(rest, scratch, true);
            rest = &rest[read..];
            match (result, policy) {
                (DecoderResult::InputEmpty, _) => return (scratch.as_bytes(), is_bad),
                (DecoderResult::OutputFull, _) => continue,
                (_, BadBytes::Keep) => return (bytes, true),
                (_, BadBytes::Replace) => scratch.push(char::REPLACEMENT_CHARACTER),
                (_, BadBytes::Ignore) => {}
            }
            is_bad = true;
        }
    }

    /// A line as patterns see it.
    pub(crate) fn text(self, line: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Raw => UTF_8.decode_without_bom_handling(line).0,
            Self::Latin1 => encoding_rs::mem::decode_latin1(line),
            Self::Other(encoding) => encoding.decode_without_bom_handling(line).0,
        }
    }
}
