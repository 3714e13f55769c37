//! A real HDFS on this machine, with one DataNode. It needs this source tree, Java and Maven.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, from_value, json};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/hdfs_cluster.py");

/// A running cluster.
pub struct Hdfs {
    script: RefCell<Script>,
    /// As in `hdfs://127.0.0.1:PORT`.
    pub url: String,
    /// Holds `core-site.xml` and `hdfs-site.xml`.
    pub conf_dir: PathBuf,
    /// Holds Flume and Hadoop's client.
    pub flume_jars: PathBuf,
}

struct Script(Child);

impl Hdfs {
    /// Whether Java and Maven are installed.
    pub fn can_start() -> bool {
        ["java", "mvn"].iter().all(|name| Command::new(name).arg("-version").output().is_ok())
    }

    /// Starts a cluster in `home`. The first time, Maven fetches Hadoop and Flume.
    pub fn start(python: &Path, home: &Path) -> Result<Self> {
        let mut command = Command::new(python);
        command.arg(SCRIPT).arg(home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let child =
            command.spawn().with_context(|| format!("cannot start {}", python.display()))?;
        let mut script = Script(child);
        let (url, conf_dir, flume_jars) = from_value(script.answer()?)?;
        Ok(Self { script: script.into(), url, conf_dir, flume_jars })
    }

    /// The size of the files in `folder` that a query would read.
    pub fn visible_bytes(&self, folder: &str) -> Result<usize> {
        Ok(from_value(self.script.borrow_mut().ask(json!(["bytes", folder]))?)?)
    }

    /// Copies the visible files of `folder` to a local folder, and removes `folder`.
    pub fn take(&self, folder: &str, to: &Path) -> Result<()> {
        self.script.borrow_mut().ask(json!(["take", folder, to])).map(drop)
    }
}

impl Script {
    fn ask(&mut self, command: Value) -> Result<Value> {
        writeln!(self.0.stdin.as_ref().context("the script has no input")?, "{command}")?;
        self.answer()
    }

    fn answer(&mut self) -> Result<Value> {
        // The script prints only answers, so the buffered reader cannot take more than this line.
        let (output, mut line) = (self.0.stdout.as_mut(), String::new());
        BufReader::new(output.context("the script has no output")?).read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| format!("{SCRIPT} failed, as it says above"))
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // Waiting closes the script's input, which makes it stop the daemons.
        let _ = self.0.wait();
    }
}
