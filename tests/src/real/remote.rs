//! A sink's folder on HDFS or S3, and the local copy of it that is judged.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use logweir::sinks::{FileSink, Store};

/// Where one sink writes instead of its configured path. The harness removes nothing there.
#[derive(Debug, Clone)]
pub(super) struct Remote {
    /// A new folder under the configured root.
    pub folder: String,
    pub store: Arc<dyn Store>,
}

impl Remote {
    pub(super) fn new(configured: &FileSink, unique_name: &str) -> Self {
        // The root may be a live table, whose queries skip a folder that starts with `_`.
        let root = configured.root();
        let folder = format!("{}/_logweir-crashtest-{unique_name}", root.trim_end_matches('/'));
        Self { folder, store: configured.store() }
    }

    pub(super) fn url(&self, run: &str, sink: &str) -> String {
        format!("{}/{run}/{sink}", self.folder)
    }

    /// Makes `dir` a copy of all that is under `url`, with a shell command or else the store.
    pub(super) fn fetch(&self, url: &str, dir: &Path, command: Option<&str>) -> Result<()> {
        if dir.exists() {
            fs::remove_dir_all(dir)?;
        }
        fs::create_dir_all(dir)?;
        match command {
            Some(command) => run(command, url, dir),
            None => self.copy_folder(url, self.store.list(url)?.unwrap_or_default(), dir),
        }
    }

    fn copy_folder(&self, url: &str, names: Vec<String>, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        for name in names {
            let (url, local) = (format!("{url}/{name}"), dir.join(&name));
            match self.store.list(&url)? {
                Some(names) => self.copy_folder(&url, names, &local)?,
                // Only the name of a temporary file matters, and its bytes may be unreadable.
                None if name.starts_with('.') => drop(File::create(local)?),
                None => {
                    let copied = self.store.download(&url, &mut File::create(local)?);
                    copied.with_context(|| format!("cannot read {url}"))?;
                }
            }
        }
        Ok(())
    }
}

fn run(command: &str, url: &str, dir: &Path) -> Result<()> {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{command} \"$@\""), "sh", url]).arg(dir).stdin(Stdio::null());
    let output = shell.output().context("cannot start sh")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{command}` failed ({}): {}", output.status, stderr.trim());
    Ok(())
}
