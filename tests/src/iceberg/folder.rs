//! The files under a folder, and the tables of a folder catalog among them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use logweir::wal::Disk;
use serde_json::Value;

use super::Damage;

pub(crate) const HINT: &str = "version-hint.text";

/// Every file under `folder`, hidden or not, in order. The folder need not exist.
pub(crate) fn files_under(disk: &dyn Disk, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = match disk.list(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(vec![folder.into()]),
        names => names?,
    };
    names.sort();
    let below = names.iter().map(|name| files_under(disk, &folder.join(name)));
    Ok(below.collect::<io::Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The highest version among `files` of each table, by the table's metadata folder.
pub(crate) fn latest_versions(files: &[PathBuf]) -> BTreeMap<&Path, u64> {
    fn version(path: &Path) -> Option<(&Path, u64)> {
        let name = path.file_name()?.to_str()?;
        Some((
            path.parent()?,
            name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok()?,
        ))
    }
    let mut versions = Vec::from_iter(files.iter().filter_map(|path| version(path)));
    versions.sort_by_key(|(_, version)| *version);
    versions.into_iter().collect()
}

pub(crate) fn version_path(folder: &Path, version: u64) -> PathBuf {
    folder.join(format!("v{version}.metadata.json"))
}

pub(crate) fn read_version(disk: &dyn Disk, folder: &Path, version: u64) -> Result<Value, Damage> {
    let path = version_path(folder, version);
    let json = disk.read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    json.map_err(|error| (path, error.to_string()))
}

/// The version that the hint names, if there is a hint. Readers fail unless that version exists.
pub(super) fn read_hint(disk: &dyn Disk, folder: &Path) -> Result<Option<u64>, Damage> {
    let Ok(hint) = disk.read(&folder.join(HINT)) else { return Ok(None) };
    let hint = String::from_utf8_lossy(&hint);
    let version = hint.parse().ok().filter(|it| disk.len(&version_path(folder, *it)).is_ok());
    version.map(Some).ok_or_else(|| (folder.join(HINT), format!("there is no version `{hint}`")))
}

/// Whether a table got a snapshot after the version of its hint, or one from the sink after a
/// hidden version.
pub(crate) fn has_commit_after(disk: &dyn Disk, leftover: &Path) -> bool {
    let folder = leftover.parent().unwrap_or(leftover);
    let files = files_under(disk, folder).unwrap_or_default();
    let latest = latest_versions(&files).get(folder).copied().unwrap_or(0);
    let name = leftover.file_name().unwrap_or_default().to_string_lossy();
    if let Some((version, _)) = name.strip_prefix(".v").and_then(|rest| rest.split_once('-')) {
        let metadata = read_version(disk, folder, latest).unwrap_or_default();
        let last = metadata["snapshots"].as_array().and_then(|snapshots| snapshots.last());
        return last.is_some_and(|snapshot| snapshot["summary"]["engine-name"] == "logweir")
            && version.parse().is_ok_and(|version: u64| version <= latest);
    }
    let snapshot =
        |version| read_version(disk, folder, version).ok()?["current-snapshot-id"].as_i64();
    read_hint(disk, folder).ok().flatten().and_then(snapshot) != snapshot(latest)
}
