//! What a reader finds where one sink writes: its files, its dead letters and its temporary files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use logweir::wal::Disk;
use serde_json::Value;

use crate::iceberg::TableReader;
use crate::workload;

/// What one sink has delivered.
#[derive(Debug, Clone, Default)]
pub struct Findings {
    /// The id of each event in a published file, as often as it appears.
    pub delivered: Vec<u64>,
    /// The id of each dead letter, as often as it appears.
    pub dead_letters: Vec<u64>,
    /// Visible files that are empty, cannot be read, or hold something that was never sent.
    pub bad_files: Vec<(PathBuf, String)>,
    /// The temporary files that the sink has not published or removed.
    pub temporaries: Vec<PathBuf>,
}

/// A sink's `in_use_prefix` and `in_use_suffix`, if they may be other than the defaults.
#[derive(Debug, Clone, Default)]
pub(crate) struct InUse(pub Option<(String, String)>);

impl InUse {
    /// Whether this is the name of a temporary file.
    pub(crate) fn marks(&self, name: &str) -> bool {
        let fits = |(prefix, suffix): &(String, String)| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix))
        };
        name.starts_with('.') || self.0.as_ref().is_some_and(fits)
    }
}

impl Findings {
    /// Adds every file under `dir`, in any format and dead letters included. The folder need not
    /// exist. Hidden folders are skipped, as query engines skip them.
    pub fn read(&mut self, disk: &dyn Disk, dir: &Path) -> io::Result<()> {
        self.read_with(disk, dir, &InUse::default(), &mut Self::add_file)
    }

    /// Adds every table of the Iceberg catalog in the folder `dir`. A file that a snapshot lists is
    /// bad if it is missing or has another size, and one that none lists counts as temporary.
    pub fn read_tables(&mut self, disk: &dyn Disk, dir: &Path) -> io::Result<()> {
        TableReader::default().add_folder_catalog(self, disk, dir)
    }

    /// Like [`read`](Self::read), with a stand-in for [`add_file`](Self::add_file).
    pub(crate) fn read_with(
        &mut self,
        disk: &dyn Disk,
        dir: &Path,
        in_use: &InUse,
        add_file: &mut impl FnMut(&mut Self, Vec<u8>) -> Result<(), String>,
    ) -> io::Result<()> {
        let mut names = match disk.list(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            names => names?,
        };
        names.sort();
        for name in names.into_iter().filter(|name| name != "_SUCCESS") {
            let path = dir.join(&name);
            match disk.list(&path) {
                Ok(_) if name.starts_with('.') => {}
                Ok(_) => self.read_with(disk, &path, in_use, add_file)?,
                Err(_) if in_use.marks(&name) => self.temporaries.push(path),
                Err(_) => {
                    if let Err(problem) = add_file(self, disk.read(&path)?) {
                        self.bad_files.push((path, problem));
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds the events of one visible file, or says what is wrong with it.
    pub(crate) fn add_file(&mut self, bytes: Vec<u8>) -> Result<(), String> {
        let text = String::from_utf8(to_lines(bytes).map_err(|error| error.to_string())?)
            .map_err(|error| error.to_string())?;
        if !text.ends_with('\n') {
            return Err("it is empty or cut off".into());
        }
        for line in text.lines() {
            self.add_line(line)
                .ok_or_else(|| format!("it holds an event that was never sent: {line}"))?;
        }
        Ok(())
    }

    /// A line is an event as it was sent, a row with its fields or its body, or a dead letter.
    fn add_line(&mut self, line: &str) -> Option<()> {
        let after_headers = || workload::id_of(line.split_once("} ")?.1);
        if let Some(id) = workload::id_of(line).or_else(after_headers) {
            self.delivered.push(id);
            return Some(());
        }
        let row: Value = serde_json::from_str(line).ok()?;
        let id = match row["body"].as_str() {
            Some(body) => workload::id_of(body)?,
            None => {
                let rescued: Value = row["_rescued"]
                    .as_str()
                    .and_then(|json| serde_json::from_str(json).ok())
                    .unwrap_or_default();
                let field = |name| row.get(name).unwrap_or(&rescued[name]);
                let id = field(workload::ID_FIELD).as_u64()?;
                (field("token").is_null() || *field("token") == workload::token(id))
                    .then_some(id)?
            }
        };
        if row.get("reason").is_some() {
            self.dead_letters.push(id)
        } else {
            self.delivered.push(id)
        }
        Some(())
    }
}

fn to_lines(bytes: Vec<u8>) -> Result<Vec<u8>, logweir::sinks::BoxError> {
    let mut lines = Vec::new();
    logweir::sinks::format::Contents::from_bytes(bytes).print(&mut lines)?;
    Ok(lines)
}
