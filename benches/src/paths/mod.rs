//! The ways through logweir that are measured, one module for each.

pub mod backlog;
pub mod commits;
pub mod elasticsearch;
pub mod flume;
pub mod http;
pub mod iceberg;
pub mod idle;
pub mod load;
pub mod orc;
pub mod replay;
pub mod requests;
pub mod soak;
pub mod wide;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// The flags that every benchmark has.
#[derive(clap::Args)]
pub struct Environment {
    /// The agent to measure [default: `logweir` beside this program].
    #[arg(long, value_name = "PATH")]
    logweir: Option<PathBuf>,
    /// A Python interpreter that has the peers pyarrow and DuckDB.
    #[arg(long, value_name = "PATH", default_value = "python3")]
    pub python: PathBuf,
    /// Where to work. Choose a real disk: on tmpfs a sync is free [default: the temporary folder].
    #[arg(long, value_name = "SCRATCH")]
    dir: Option<PathBuf>,
}

impl Environment {
    /// The binary under test.
    pub fn logweir(&self) -> Result<PathBuf> {
        Ok(self.logweir.clone().unwrap_or(env::current_exe()?.with_file_name("logweir")))
    }

    /// A new folder, which is removed on drop.
    pub fn scratch(&self) -> Result<TempDir> {
        let parent = self.dir.clone().unwrap_or_else(env::temp_dir);
        fs::create_dir_all(&parent)
            .with_context(|| format!("cannot create {}", parent.display()))?;
        Ok(TempDir::with_prefix_in("logweir-bench-", parent)?)
    }
}
