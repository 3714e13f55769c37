//! Runs the scripts of the peers that are Python packages.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, from_value};

use crate::bench::{Side, check_count};
use crate::run::Run;

/// A package whose script has the commands `version` and `convert`.
pub struct Converter<'a> {
    python: &'a Path,
    script: &'static str,
    /// The package's name and version.
    name: String,
}

impl<'a> Converter<'a> {
    /// Fails unless `python` can run the script.
    pub fn find(python: &'a Path, name: &str, script: &'static str) -> Result<Self> {
        let version = call(python, script, &["version".as_ref()])
            .with_context(|| format!("pass --python an interpreter that has {name}"))?;
        Ok(Self { python, script, name: format!("{name} {}", from_value::<String>(version)?) })
    }

    /// Runs a command of the script.
    pub fn call(&self, arguments: &[&OsStr]) -> Result<Value> {
        call(self.python, self.script, arguments)
    }

    /// A side for each mode, which converts the `events` of `input`. The script times itself, so
    /// the interpreter's start and the imports do not count.
    pub fn sides(&'a self, modes: &[&'a str], input: &'a Path, events: u64) -> Vec<Side<'a, Run>> {
        let side = |&mode: &&'a str| {
            Side::new(format!("{}, {mode}", self.name), move |dir| {
                let answer =
                    self.call(&["convert".as_ref(), input.as_ref(), dir.as_ref(), mode.as_ref()])?;
                let (rows, wall, cpu, output_bytes) = from_value(answer)?;
                check_count(events, rows)?;
                let [wall, cpu] = [wall, cpu].map(Duration::from_secs_f64);
                Ok(Run { cpu, output_bytes, ..Run::timed(events, wall) })
            })
        };
        modes.iter().map(side).collect()
    }
}

/// Runs a script whose first argument is a command, and which prints one JSON value.
pub fn call(python: &Path, script: &str, arguments: &[&OsStr]) -> Result<Value> {
    let output = Command::new(python).args(["-c", script]).args(arguments).output();
    let output = output.with_context(|| format!("cannot start {}", python.display()))?;
    let (command, stderr) = (arguments[0].display(), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "a peer's {command} failed: {}", stderr.trim_end());
    Ok(serde_json::from_slice(&output.stdout)?)
}
