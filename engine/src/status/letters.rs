//! Dead letters as a status shows them: cut short, and grouped by reason.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use logweir_sinks::dead_letters::{LetterReader, LetterStart};
use serde::{Deserialize, Serialize};

use super::{SinkStatus, Status};

/// How many recent letters are shown for each sink. No file is empty, so as many files are enough.
pub(super) const LETTERS_MAX: usize = 10;
const EXCERPT_BYTES_MAX: usize = 400;
/// About how many bytes at the end of a sink's files are searched for its latest letters.
const READ_BYTES_MAX: u64 = 1 << 20;

/// The dead letters of one sink that await a replay.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WaitingDeadLetters {
    /// How many dead letters wait.
    pub count: u64,
    /// Whether `count` may be too low. A file that has not been read yet counts as one letter.
    pub is_count_partial: bool,
    /// The size of the files of dead letters.
    pub bytes: u64,
    /// The folder that holds the files.
    pub folder: PathBuf,
    /// The ten commonest reasons, the commonest first.
    pub reasons: Vec<DeadLetterReason>,
    /// Whether more events wait in the log because the disk has no room for their letters.
    pub is_out_of_room: bool,
    /// The names of files that are still being published, and must not be removed yet.
    pub unconfirmed_files: Vec<String>,
}

/// The dead letters whose reasons differ only in details.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetterReason {
    /// What the letters' reasons have in common: their start, without numbers and quoted values.
    pub pattern: String,
    /// How many dead letters have this reason.
    pub count: u64,
    /// A recent dead letter with this reason.
    pub example: DeadLetterExcerpt,
}

/// The start of a dead letter. It quotes an event, so it may hold secrets or control characters.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetterExcerpt {
    /// The sink that could not deliver the event.
    pub sink: String,
    /// The event's position in its log.
    pub position: u64,
    /// When the event was received, in milliseconds since 1970.
    pub received: i64,
    /// The first 400 bytes of the reason.
    pub reason: String,
    /// The first 400 bytes of the body, with U+FFFD for what is not UTF-8.
    pub body: String,
    /// The size of the whole body.
    pub body_bytes: u64,
}

impl DeadLetterExcerpt {
    pub(super) fn new(sink: &str, LetterStart { letter, body_bytes, .. }: &LetterStart) -> Self {
        Self {
            sink: sink.into(),
            position: letter.position,
            received: letter.received.as_millisecond(),
            reason: excerpt(letter.reason.as_bytes()),
            body: excerpt(&letter.body),
            body_bytes: *body_bytes,
        }
    }
}

impl Status {
    /// Reads up to ten of each sink's dead letters from their files, newest first. It blocks.
    pub fn recent_dead_letters(&self) -> Vec<DeadLetterExcerpt> {
        // The sinks of a group can share their files.
        let mut seen = BTreeSet::new();
        let sinks = self.sinks.iter().filter(|sink| seen.insert(&sink.dead_letter_files));
        let mut letters: Vec<_> = sinks.flat_map(latest_of).collect();
        letters.sort_by_key(|letter| Reverse((letter.received, letter.position)));
        letters
    }
}

fn latest_of(sink: &SinkStatus) -> Vec<DeadLetterExcerpt> {
    let (mut excerpts, mut bytes_read) = (Vec::new(), 0);
    for path in sink.dead_letter_files.iter().rev() {
        // A replay may have removed the file, and someone may be editing it.
        let Ok((last, file_bytes)) = last_letters(path) else { continue };
        let wanted = last.iter().rev().take(LETTERS_MAX - excerpts.len());
        excerpts.extend(wanted.map(|start| DeadLetterExcerpt::new(&sink.name, start)));
        bytes_read += file_bytes;
        if excerpts.len() == LETTERS_MAX || bytes_read > READ_BYTES_MAX {
            break;
        }
    }
    excerpts
}

/// The last letters of a file, and the file's size.
fn last_letters(path: &Path) -> io::Result<(VecDeque<LetterStart>, u64)> {
    let mut file = BufReader::new(File::open(path)?);
    let file_bytes = file.get_ref().metadata()?.len();
    if file_bytes > READ_BYTES_MAX {
        file.seek(SeekFrom::Start(file_bytes - READ_BYTES_MAX))?;
        file.skip_until(b'\n')?;
        if file.fill_buf()?.is_empty() {
            // The last letter is longer than the searched part.
            file.rewind()?;
        }
    }
    let mut last = VecDeque::new();
    read_starts(file, |start| {
        last.extend(start);
        if last.len() > LETTERS_MAX {
            last.pop_front();
        }
    })?;
    Ok((last, file_bytes))
}

/// Visits the start of each letter in a file, or `None` for a line that is not a valid letter.
pub(super) fn read_starts(
    file: impl BufRead,
    mut visit: impl FnMut(Option<LetterStart>),
) -> io::Result<()> {
    let mut reader = LetterReader::new(file);
    loop {
        match reader.next_start() {
            Ok(None) => return Ok(()),
            Ok(start) => visit(start),
            Err(error) if error.kind() == ErrorKind::InvalidData => visit(None),
            Err(error) => return Err(error),
        }
    }
}

/// The part of a reason that does not differ from event to event. Offsets, sizes and ids are
/// numbers or come in quotes. An HTTP status is kept, since it tells reasons apart.
pub(super) fn pattern_of(reason: &str) -> String {
    let mut pattern = String::new();
    for word in reason.split(' ') {
        if word.starts_with(['\'', '"']) {
            break;
        }
        let is_status = pattern.ends_with("answers ") || pattern.ends_with("answered ");
        let is_field = word.starts_with('`');
        if is_status || is_field || !word.contains(|symbol: char| symbol.is_ascii_digit()) {
            pattern.push_str(word);
        } else {
            pattern.push('#');
        }
        pattern.push(' ');
    }
    excerpt(pattern.trim_end().as_bytes())
}

fn excerpt(bytes: &[u8]) -> String {
    if bytes.len() <= EXCERPT_BYTES_MAX {
        return String::from_utf8_lossy(bytes).into();
    }
    // The cut may have split a character.
    let start = String::from_utf8_lossy(&bytes[..EXCERPT_BYTES_MAX]);
    format!("{}…", start.strip_suffix('\u{fffd}').unwrap_or(&start))
}

#[cfg(test)]
mod tests {
    use super::pattern_of;

    #[test]
    fn reasons_are_alike_if_only_their_details_differ() {
        let mapping = |field: &str, id: &str| {
            format!("the server answered 400 x: failed to parse [{field}] with id '{id}'. Why")
        };
        let field = |name: &str| format!("the field `{name}` has no column");
        for (first, second, are_alike) in [
            ("expected value at byte 1".into(), "expected value at byte 4096".into(), true),
            (mapping("n", "abc"), mapping("n", "d e"), true),
            (mapping("n", "abc"), mapping("m", "abc"), false),
            ("http://a answers 400: \"x\"".into(), "http://a answers 400: \"y\"".into(), true),
            ("http://a answers 400: \"x\"".into(), "http://a answers 422: \"x\"".into(), false),
            (field("line1"), field("line2"), false),
        ] {
            assert_eq!(pattern_of(&first) == pattern_of(&second), are_alike, "{first}, {second}");
        }
    }
}
