//! The ways through logweir that are measured, one module for each.

pub mod backlog;
pub mod elasticsearch;
pub mod http;
pub mod orc;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// The flags that every benchmark has.
#[derive(clap::Args)]
pub struct Workplace {
    /// The agent to measure [default: `logweir` beside this program].
    #[arg(long, value_name = "PATH")]
    logweir: Option<PathBuf>,
    /// A Python interpreter that has pyarrow.
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// Where to work. Choose a real disk: on tmpfs a sync is free [default: the temporary folder].
    #[arg(long, value_name = "SCRATCH")]
    dir: Option<PathBuf>,
}

impl Workplace {
    fn logweir(&self) -> Result<PathBuf> {
        Ok(self.logweir.clone().unwrap_or(env::current_exe()?.with_file_name("logweir")))
    }

    fn scratch(&self) -> Result<TempDir> {
        let parent = self.dir.clone().unwrap_or_else(env::temp_dir);
        fs::create_dir_all(&parent)
            .with_context(|| format!("cannot create {}", parent.display()))?;
        Ok(TempDir::with_prefix_in("logweir-bench-", parent)?)
    }
}
