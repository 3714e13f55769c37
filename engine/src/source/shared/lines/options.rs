//! The options of every source that makes events of lines.

use encoding_rs::Encoding;

use crate::{Error, Result};

/// How a source makes events of lines, whether they come from a socket, a pipe or a file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LineOptions {
    /// The longest line in bytes. A small log lowers this limit. Default: 1 MiB.
    pub line_bytes_max: usize,
    /// What to do with a line that is too long. Default: [`LongLines::Split`].
    pub long_lines: LongLines,
    /// The WHATWG label of the input's encoding, which is converted to UTF-8. A byte order mark
    /// overrides it. Default: none, so bytes pass unchanged.
    pub encoding: Option<String>,
    /// Which bytes end a line. Default: [`LineEnd::CrLf`].
    pub line_end: LineEnd,
    /// Whether an empty line becomes an event. Default: false.
    pub keep_blank_lines: bool,
}

impl Default for LineOptions {
    fn default() -> Self {
        Self {
            line_bytes_max: 1 << 20,
            long_lines: LongLines::Split,
            encoding: None,
            line_end: LineEnd::CrLf,
            keep_blank_lines: false,
        }
    }
}

impl LineOptions {
    pub(crate) fn checked_encoding(&self) -> Result<Option<&'static Encoding>> {
        self.encoding.as_deref().map(|label| encoding_named("encoding", label)).transpose()
    }
}

/// What a source does with a line that is longer than its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LongLines {
    /// The line becomes several events, cut between characters.
    Split,
    /// The start of the line becomes an event, and the rest is discarded.
    Truncate,
    /// The line is discarded, and counted as dropped.
    Drop,
}

/// Which bytes end a line. They are not part of the event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineEnd {
    /// A line feed. A carriage return before it stays in the event.
    Lf,
    /// A line feed, or a carriage return and a line feed.
    CrLf,
    /// A line feed, a carriage return, or both. The sources that read files refuse this.
    Any,
}

/// The encoding with this WHATWG label. An error names `key`.
pub(crate) fn encoding_named(key: &str, label: &str) -> Result<&'static Encoding> {
    let problem = "there is no such encoding; give one such as `utf-8`, `latin1` or `gbk`";
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| Error::setting(key, problem))
}
