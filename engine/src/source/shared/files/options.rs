//! The options that `tail` and `spooldir` share, and their checked form.

use std::ffi::OsStr;
use std::time::Duration;

use fancy_regex::Regex;

use super::charset::{BadBytes, Charset};
use crate::source::shared::lines::{LineEnd, LineOptions, encoding_named};
use crate::{Error, Result};

/// How the `tail` and `spooldir` sources make events of a file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileReadOptions {
    /// How lines become events. The size limit counts the file's own bytes, and also applies to a
    /// multiline event. A file's byte order mark is obeyed even if no encoding is set.
    pub lines: LineOptions,
    /// The name of a header for the file's absolute path. Default: none.
    pub file_header: Option<String>,
    /// The name of a header for the file's name. Default: none.
    pub basename_header: Option<String>,
    /// The name of a header for the byte offset at which the event starts. Default: none.
    pub offset_header: Option<String>,
    /// How often to look for new files and lines. Default: 250 ms.
    pub poll_interval: Duration,
    /// The longest line in characters, in addition to the limit in bytes. Default: none.
    pub line_chars_max: Option<usize>,
    /// Which lines are joined into one event. Default: none, so each line is an event.
    pub multiline: Option<Multiline>,
    /// How long a tailed file must be unchanged for its last multiline event to end. Default: 5 seconds.
    pub multiline_timeout: Duration,
}

impl Default for FileReadOptions {
    fn default() -> Self {
        Self {
            lines: LineOptions::default(),
            file_header: None,
            basename_header: None,
            offset_header: None,
            poll_interval: Duration::from_millis(250),
            line_chars_max: None,
            multiline: None,
            multiline_timeout: Duration::from_secs(5),
        }
    }
}

/// A regular expression that says which lines belong to one event.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Multiline {
    /// A line that matches this expression starts an event. Other lines join the event before them.
    Start(String),
    /// A line that matches this expression joins the event before it. Other lines start an event.
    Continues(String),
}

#[derive(Debug, Clone)]
pub(crate) struct CheckedReadOptions {
    pub options: FileReadOptions,
    /// The expression, and whether a line that matches it joins the event before it.
    pub multiline: Option<(Regex, bool)>,
    pub charset: Charset,
    pub bad_bytes: BadBytes,
}

impl CheckedReadOptions {
    pub(crate) fn new(options: &FileReadOptions, bad_bytes: BadBytes) -> Result<Self> {
        let multiline = match &options.multiline {
            Some(Multiline::Start(text)) => Some((regex("multiline.start", text)?, false)),
            Some(Multiline::Continues(text)) => Some((regex("multiline.continues", text)?, true)),
            None => None,
        };
        if options.lines.line_end == LineEnd::Any {
            return Err(Error::setting("line_end", "a file's lines must end with a line feed"));
        }
        let charset = options.lines.checked_encoding()?.map_or(Charset::Raw, Charset::Other);
        Ok(Self { options: options.clone(), multiline, charset, bad_bytes })
    }
}

/// The WHATWG label for a value of `charset`, which takes Java's names as Flume does.
pub(super) fn label_of_charset(name: &str) -> Result<String> {
    let label = match name.trim().to_lowercase().replace(['-', '_'], "").as_str() {
        "iso88591" | "latin1" => "latin1",
        "utf16" => "utf-16be",
        _ => name,
    };
    encoding_named("charset", label).map(|_| label.into())
}

/// An expression that must match all of a file's name.
#[derive(Debug, Clone)]
pub(crate) struct NameRegex(Regex);

impl NameRegex {
    pub(crate) fn new(key: &str, text: &str) -> Result<Self> {
        regex(key, text).and_then(|_| regex(key, &format!(r"\A(?:{text})\z"))).map(Self)
    }

    pub(crate) fn matches(&self, name: &OsStr) -> bool {
        self.0.is_match(&*name.to_string_lossy()).unwrap_or(false)
    }
}

fn regex(key: &str, text: &str) -> Result<Regex> {
    Regex::new(text)
        .map_err(|error| Error::setting(key, format!("it is no regular expression: {error}")))
}
