//! Finds a file of dead letters after the log's folder was moved, copied or renamed.
//!
//! Memos and intents name files by absolute paths. Dead letters lie inside the log's folder and move
//! with it, so only the end of their paths counts. Otherwise a moved log would think its files lost,
//! and a copy would rename or remove those of the original.

use logweir_wal::Consumer;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::event::template::absolute_text;

/// The folder in the log's folder that holds a folder of dead letters for each sink.
pub(crate) const DEAD_LETTERS_FOLDER: &str = "dead-letters";

/// Whether a file lies at the destination or inside the log's folder. It is stored in memos.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FileHome {
    Destination,
    Log,
}

impl FileHome {
    /// For a file that is made now.
    pub(super) fn of(path: &str, log: &Consumer) -> Self {
        match Self::Log.locate(path, log) {
            Ok(in_log) if in_log == path => Self::Log,
            _ => Self::Destination,
        }
    }

    /// For a temporary file of which version 1 recorded only the path.
    pub(super) fn guess(path: &str) -> Self {
        match path.rsplit('/').take(3).collect::<Vec<_>>()[..] {
            [name, _, DEAD_LETTERS_FOLDER] if name.contains("dead-") && name.contains(".jsonl") => {
                Self::Log
            }
            _ => Self::Destination,
        }
    }

    /// Where the file that was recorded as `path` is now.
    pub(super) fn locate(self, path: &str, log: &Consumer) -> Result<String> {
        let mut names = path.rsplit('/');
        let (Self::Log, Some(name), Some(sink)) = (self, names.next(), names.next()) else {
            return Ok(path.into());
        };
        absolute_text(&log.channel().dir().join(DEAD_LETTERS_FOLDER).join(sink).join(name))
    }
}
