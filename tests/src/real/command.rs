//! The commands `kill` and `power-cut`: their flags, their scratch folder and what they print.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{FileSystem, Image, PATIENCE, Setup, Trial, logweir_binary};

const EXIT_UNTESTED: u8 = 2;
const EXIT_INTERRUPTED: u8 = 130;

/// The flags of `logweir-crashtest kill`.
#[derive(Debug, Args)]
pub struct KillArguments {
    /// How many times to kill the agent
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    kills: u64,
    /// Edit filters, groups and names under load, N times by reload, kill and stop, and restore backups
    #[arg(long, conflicts_with_all = ["config", "catalog", "fetch"])]
    operator: bool,
    #[command(flatten)]
    common: TrialArguments,
}

impl KillArguments {
    /// Runs the command and prints its result.
    pub fn run(self) -> ExitCode {
        let trial = self.common.trial(self.kills, None);
        self.common.run(trial.map(|trial| Trial { has_operator: self.operator, ..trial }))
    }
}

/// The flags of `logweir-crashtest power-cut`.
#[derive(Debug, Args)]
pub struct PowerCutArguments {
    /// The file system to make in the image
    #[arg(long, value_enum, ignore_case = true, default_value_t = FileSystem::Ext4)]
    fs: FileSystem,
    /// How many times to cut the power
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u64).range(1..))]
    cuts: u64,
    #[command(flatten)]
    common: TrialArguments,
}

impl PowerCutArguments {
    /// Runs the command and prints its result.
    pub fn run(self) -> ExitCode {
        self.common.run(self.common.trial(self.cuts, Some(self.fs)))
    }
}

#[derive(Debug, Args)]
struct TrialArguments {
    /// A configuration to test; a copy runs, in a scratch folder and on free ports [default: built in]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Test built-in Iceberg sinks: `folder`, or the URL of a REST catalog with a local warehouse
    #[arg(long, value_name = "CATALOG", conflicts_with = "config")]
    catalog: Option<String>,
    /// Fixes the sizes of requests and the delays before crashes [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The binary to crash [default: logweir, beside this one]
    #[arg(long, value_name = "PATH")]
    logweir: Option<PathBuf>,
    /// Send no Idempotency-Key, and repeat no request
    #[arg(long)]
    no_keys: bool,
    /// Judge HDFS or S3 by what `COMMAND URL DIR` copies, hidden files included [default: logweir's own client]
    #[arg(long, value_name = "COMMAND")]
    fetch: Option<String>,
    /// How long delivery may stand still, beyond a store's settling time
    #[arg(long, value_name = "SECONDS", default_value_t = PATIENCE.as_secs())]
    patience: u64,
}

impl TrialArguments {
    fn run(&self, trial: Result<Trial>) -> ExitCode {
        trial.and_then(|trial| self.run_trial(&trial)).unwrap_or_else(|error| {
            eprintln!("logweir-crashtest: {}", super::with_causes(&error));
            EXIT_UNTESTED.into()
        })
    }

    fn trial(&self, crashes: u64, power_cuts: Option<FileSystem>) -> Result<Trial> {
        power_cuts.map_or(Ok(()), |_| Image::check_privileges())?;
        let setup = match (&self.config, &self.catalog) {
            (Some(file), _) => Setup::read(file)?,
            (None, Some(catalog)) => Setup::with_catalog(catalog)?,
            (None, None) => Setup::default(),
        };
        let binary = self.logweir.clone().map_or_else(logweir_binary, Ok)?;
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let idempotency_keys = !self.no_keys;
        let (fetch, patience) = (self.fetch.clone(), Duration::from_secs(self.patience));
        Ok(Trial {
            crashes,
            power_cuts,
            seed,
            idempotency_keys,
            fetch,
            patience,
            ..Trial::new(binary, setup)
        })
    }

    fn run_trial(&self, trial: &Trial) -> Result<ExitCode> {
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, trial.interrupt.clone())?;
        }
        let scratch = tempfile::Builder::new().prefix("logweir-crashtest-").tempdir();
        let scratch = scratch.context("cannot make a scratch folder; set TMPDIR")?;
        eprintln!("seed {}, in {}", trial.seed, scratch.path().display());
        for folder in trial.setup.remote_folders() {
            eprintln!("remote files go under {folder}, which is yours to remove afterwards");
        }
        if let Some(prefix) = trial.setup.namespace_prefix() {
            eprintln!("tables go into namespaces {prefix}_*, which are yours to remove afterwards");
        }

        let shows_progress = std::io::stderr().is_terminal();
        let report = trial.run(scratch.path(), |count| {
            if shows_progress {
                eprint!("crash {count} of {}\r", trial.crashes);
            }
        });
        if shows_progress {
            eprint!("\x1b[2K");
        }
        if trial.interrupt.load(Ordering::SeqCst) {
            eprintln!("interrupted");
            return Ok(EXIT_INTERRUPTED.into());
        }
        let code = match report {
            Ok(report) if report.passed() => {
                print!("{report}");
                return Ok(ExitCode::SUCCESS);
            }
            Ok(report) => {
                print!("{report}");
                ExitCode::FAILURE
            }
            Err(error) => {
                eprintln!("logweir-crashtest: {}", super::with_causes(&error));
                EXIT_UNTESTED.into()
            }
        };
        println!("The data and the agent's messages are kept in {}", scratch.keep().display());
        println!("Replay with: {}", self.replay(trial));
        Ok(code)
    }

    fn replay(&self, trial: &Trial) -> String {
        let program = std::env::args_os().next().unwrap_or("logweir-crashtest".into());
        let command = match trial.power_cuts {
            Some(kind) => format!("power-cut --fs {} --cuts", kind.name()),
            None if trial.has_operator => "kill --operator --kills".into(),
            None => "kill --kills".into(),
        };
        let program = quoted(&program.to_string_lossy());
        let mut line = format!("{program} {command} {} --seed {}", trial.crashes, trial.seed);
        for (flag, path) in [("--config", &self.config), ("--logweir", &self.logweir)] {
            line.extend(
                path.iter().map(|path| format!(" {flag} {}", quoted(&path.to_string_lossy()))),
            );
        }
        line.extend(self.catalog.iter().map(|it| format!(" --catalog {}", quoted(it))));
        line.extend(self.fetch.iter().map(|command| format!(" --fetch {}", quoted(command))));
        if trial.patience != PATIENCE {
            line += &format!(" --patience {}", self.patience);
        }
        line + if self.no_keys { " --no-keys" } else { "" }
    }
}

/// Quotes a word for a shell, if it needs that.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
