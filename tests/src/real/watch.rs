//! Checks a sink's folders after every crash, and reads only what is new in them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use logweir::wal::Positions;

use crate::Findings;
use crate::findings::InUse;

/// Reads each published file once. It only detects a suspicion, which the judge confirms by reading
/// all files.
#[derive(Default)]
pub(super) struct OutputWatch {
    /// When each folder had last changed, and the folders in it.
    folders: HashMap<PathBuf, (SystemTime, Vec<PathBuf>)>,
    files: HashSet<PathBuf>,
    ids: Positions,
}

impl OutputWatch {
    /// Whether each new file under `dir` is whole, and holds only events that were not seen before.
    pub(super) fn is_intact(&mut self, dir: &Path, in_use: &InUse) -> io::Result<bool> {
        let changed = match fs::metadata(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
            metadata => metadata?.modified()?,
        };
        let mut is_intact = true;
        if self.folders.get(dir).is_none_or(|(known, _)| *known != changed) {
            let mut inner = Vec::new();
            for entry in fs::read_dir(dir)? {
                let entry = entry?;
                let name = entry.file_name();
                if name == "_SUCCESS" || in_use.marks(&name.to_string_lossy()) {
                    continue;
                } else if entry.file_type()?.is_dir() {
                    inner.push(entry.path());
                } else if self.files.insert(entry.path()) {
                    is_intact &= self.add_file(fs::read(entry.path())?);
                }
            }
            self.folders.insert(dir.into(), (changed, inner));
        }
        for inner in self.folders[dir].1.clone() {
            is_intact &= self.is_intact(&inner, in_use)?;
        }
        Ok(is_intact)
    }

    fn add_file(&mut self, bytes: Vec<u8>) -> bool {
        let mut findings = Findings::default();
        let is_whole = findings.add_file(bytes).is_ok();
        let mut ids = findings.delivered.into_iter().chain(findings.dead_letters);
        is_whole
            && ids.all(|id| {
                let is_new = !self.ids.contains(id);
                self.ids.insert(id);
                is_new
            })
    }
}
