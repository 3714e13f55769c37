//! Reads the position file of Flume's TAILDIR source.

use std::path::PathBuf;

/// How far Flume has read one file.
#[derive(Debug, PartialEq)]
pub struct FlumePosition {
    pub inode: u64,
    pub offset: u64,
    pub path: PathBuf,
}

/// Parses a position file. Flume leaves the file empty until it has a position.
pub fn parse(bytes: &[u8]) -> Result<Vec<FlumePosition>, String> {
    if bytes.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    let entries: Vec<serde_json::Value> =
        serde_json::from_slice(bytes).map_err(|error| format!("it is no JSON array: {error}"))?;
    let position = |entry: &serde_json::Value| {
        // Java's numbers are signed.
        let inode = entry["inode"].as_u64().or(entry["inode"].as_i64().map(i64::cast_unsigned))?;
        let (offset, path) = (entry["pos"].as_u64()?, entry["file"].as_str()?.into());
        Some(FlumePosition { inode, offset, path })
    };
    let positions = entries.iter().map(position).collect::<Option<_>>();
    positions.ok_or_else(|| "an entry lacks `inode`, `pos` or `file`".into())
}
