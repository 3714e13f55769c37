//! Reads Java properties files, and keeps the line of each key.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};

use super::{Diagnostic, Location};

const FILE_BYTES_MAX: usize = 1 << 20;

pub(super) struct RawProperty {
    pub location: Location,
    pub value: String,
    /// An earlier line of the same file that gave the key another value.
    pub overrides: Option<usize>,
}

impl RawProperty {
    /// The value, up to what looks like a comment.
    pub(super) fn without_comment(&self) -> &str {
        let mut starts = self.value.match_indices('#').map(|(at, _)| &self.value[..at]);
        starts.find(|start| start.ends_with([' ', '\t'])).map_or(&self.value, str::trim_end)
    }
}

pub(super) type RawProperties = BTreeMap<String, RawProperty>;

/// Adds a file's properties to `entries`, and returns its syntax errors.
pub(super) fn read(file: &Path, bytes: &[u8], entries: &mut RawProperties) -> Vec<Diagnostic> {
    let file = Arc::<Path>::from(file);
    let location = |line, key: &str| Location { file: file.clone(), line, key: key.into() };
    let error =
        |line, message: &str| Diagnostic { location: location(line, ""), message: message.into() };
    if bytes.len() > FILE_BYTES_MAX {
        return vec![error(1, "the file is larger than 1 MiB; give Flume's properties file")];
    }
    // `decode` lets a byte order mark override this choice.
    let encoding = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    // The parser drops a last line that ends in a backslash.
    let text = encoding.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n") + "\n\n";
    let lines: Vec<_> = text.lines().collect();
    let is_comment =
        |line: usize| lines.get(line - 1).is_some_and(|it| it.trim_start().starts_with(['#', '!']));

    let mut errors = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match parsed.map(|line| (line.line_number(), line.consume_content())) {
            Ok((line, LineContent::KVPair(key, value))) => {
                // Text that was copied from a web page has no-break spaces.
                let (key, value) = (key.trim(), value.trim_matches(|c| c <= ' ' || c == '\u{a0}'));
                let earlier = entries.get(key).filter(|it| it.location.file == file);
                let overrides = earlier.filter(|it| it.value != value).map(|it| it.location.line);
                let entry = RawProperty { location: location(line, key), value: value.into(), overrides };
                entries.insert(key.into(), entry);
            }
            Ok((_, LineContent::Comment(_))) => {}
            // Unlike Java, the parser also reads escapes in comments.
            Err(failure) => match failure.line_number().unwrap_or(1).max(1) {
                line if is_comment(line) => {}
                line => errors.push(error(
                    line,
                    "a `\\u` is not followed by the four hex digits of a character; write a backslash as `\\\\`, and any other character as itself",
                )),
            },
        }
    }
    errors
}
