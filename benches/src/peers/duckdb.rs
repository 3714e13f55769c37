//! DuckDB, as a peer that converts JSON to Parquet on two threads.

use std::path::Path;

use anyhow::Result;

use super::python::Converter;

/// The ways of converting that the script knows.
pub const MODES: [&str; 2] = ["one file", "a file a thread"];

/// Fails unless `python` can import DuckDB.
pub fn find(python: &Path) -> Result<Converter<'_>> {
    Converter::find(python, "DuckDB", include_str!("../../duckdb_peer.py"))
}
