//! Finds a file of dead letters after the log's folder was moved, copied or renamed.
//!
//! Records name files by absolute paths. Dead letters lie inside the log's folder and go wherever
//! that goes, so only the end of such a path counts. Otherwise a moved log would take its files for
//! lost, and a copy would rename or remove those of the original.

use std::path::Path;

use logweir_wal::Consumer;
use serde::{Deserialize, Serialize};

use crate::event::template::absolute_text;
use crate::{Result, dead_letters};

/// What a file belongs to. It is stored in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Home {
    Destination,
    Log,
}

impl Home {
    /// For a file that is made now.
    pub(super) fn of(path: &str, log: &Consumer) -> Self {
        match Self::Log.locate(path, log) {
            Ok(in_log) if in_log == path => Self::Log,
            _ => Self::Destination,
        }
    }

    /// For a temporary file of which the first version of the format recorded only the path.
    pub(super) fn guess(path: &str) -> Self {
        match path.rsplit('/').take(3).collect::<Vec<_>>()[..] {
            [name, _, "dead-letters"] if name.contains("dead-") && name.contains(".jsonl") => {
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
        // The folder's name is escaped already, so it replaces the sink's and is not made anew.
        let folder = dead_letters::folder(log.channel().dir(), log.name()).with_file_name(sink);
        absolute_text(&Path::join(&folder, name))
    }
}
