//! The latest dead letters, cut to a size that can be shown.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use logweir_sinks::dead_letters::Letter;
use serde::{Deserialize, Serialize};

use super::{SinkStatus, Status};

/// For each sink. No file is empty, so this many files are enough too.
pub(super) const LETTERS_MAX: usize = 10;
const EXCERPT_BYTES_MAX: usize = 400;
/// Once this much has been read for a sink, its older files are left alone.
const READ_BYTES_MAX: usize = 1 << 20;

/// The start of a dead letter. It quotes an event, so show it with care.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetterExcerpt {
    /// The sink that could not deliver it.
    pub sink: String,
    /// The event's position in its log.
    pub position: u64,
    /// When it was received, in milliseconds since 1970.
    pub received: i64,
    /// The first 400 bytes of the reason.
    pub reason: String,
    /// The first 400 bytes of the body, with U+FFFD for what is not UTF-8.
    pub body: String,
    /// The size of the whole body.
    pub body_bytes: u64,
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
        let file = std::fs::read(path).unwrap_or_default();
        let lines = file.rsplit(|byte| *byte == b'\n');
        let letters = lines.flat_map(|line| Letter::parse_all(line).unwrap_or_default());
        let room = LETTERS_MAX - excerpts.len();
        excerpts.extend(letters.take(room).map(|letter| DeadLetterExcerpt {
            sink: sink.name.clone(),
            position: letter.position,
            received: letter.received.as_millisecond(),
            reason: excerpt(letter.reason.as_bytes()),
            body: excerpt(&letter.body),
            body_bytes: letter.body.len() as u64,
        }));
        bytes_read += file.len();
        if excerpts.len() == LETTERS_MAX || bytes_read > READ_BYTES_MAX {
            break;
        }
    }
    excerpts
}

fn excerpt(bytes: &[u8]) -> String {
    if bytes.len() <= EXCERPT_BYTES_MAX {
        return String::from_utf8_lossy(bytes).into();
    }
    // The cut may have split a character.
    let start = String::from_utf8_lossy(&bytes[..EXCERPT_BYTES_MAX]);
    format!("{}…", start.strip_suffix('\u{fffd}').unwrap_or(&start))
}
