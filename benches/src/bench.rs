//! What all benchmarks share: the binary, a scratch folder, the sizes of runs, and their order.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::metered::MeteredAgent;
use crate::paths::Environment;
use crate::peers::pyarrow::Pyarrow;

/// `--quick` divides counts of events by this.
const QUICK_EVENTS_DIVISOR: u64 = 50;
const QUICK_TIME_DIVISOR: u32 = 5;

/// The flags that every row has.
#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// One small run of each side. It shows that everything works, and its figures mean little.
    #[arg(long)]
    pub quick: bool,
    /// How many times each side runs [default: by row, from 1 to 5].
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// How many events a run has, unless it goes by time [default: by row].
    #[arg(long)]
    events: Option<NonZeroU64>,
    #[command(flatten)]
    environment: Environment,
}

/// The binary, the peers and the scratch folder of one command.
pub struct Bench<'a> {
    options: &'a Options,
    /// The binary under test.
    pub logweir: PathBuf,
    /// The interpreter for the peers that are Python packages.
    pub python: &'a Path,
    /// pyarrow, or `None` if it is not installed.
    pub pyarrow: Option<Pyarrow<'a>>,
    scratch: TempDir,
}

/// One side of a comparison.
pub struct Side<'a, T> {
    name: String,
    run: Option<RunIn<'a, T>>,
}

type RunIn<'a, T> = Box<dyn Fn(&Path) -> Result<T> + 'a>;

/// The runs of one side. A peer that is missing has none.
pub struct Series<T> {
    /// The side's name in the table.
    pub name: String,
    /// The results, in the order in which they ran.
    pub runs: Vec<T>,
}

impl<'a, T> Side<'a, T> {
    /// `run` gets an empty folder each time.
    pub fn new(name: impl Into<String>, run: impl Fn(&Path) -> Result<T> + 'a) -> Self {
        Self { name: name.into(), run: Some(Box::new(run)) }
    }

    /// A peer that cannot run here. The table shows `why` in its place.
    pub fn missing(why: &str) -> Self {
        Self { name: why.into(), run: None }
    }
}

impl<'a> Bench<'a> {
    /// Makes the scratch folder, which is removed on drop.
    pub fn new(options: &'a Options) -> Result<Self> {
        let Options { environment, .. } = options;
        Ok(Self {
            options,
            logweir: environment.logweir()?,
            python: &environment.python,
            pyarrow: Pyarrow::find(&environment.python).ok(),
            scratch: environment.scratch()?,
        })
    }

    /// The number of events in a run: `usual`, unless `--quick` or `--events` changes it.
    pub fn events(&self, usual: u64) -> u64 {
        let default = if self.options.quick { usual / QUICK_EVENTS_DIVISOR } else { usual };
        self.options.events.map_or(default, NonZeroU64::get)
    }

    /// The length of a run: `usual`, unless `--quick` shortens it.
    pub fn time(&self, usual: Duration) -> Duration {
        if self.options.quick { usual / QUICK_TIME_DIVISOR } else { usual }
    }

    /// A new folder on the disk under test.
    pub fn folder(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(&self.scratch)?)
    }

    /// Runs each side once, and then again, so that drift in the machine's speed is spread over
    /// all of them. Progress goes to standard error.
    pub fn take_turns<T: Display>(
        &self,
        title: &str,
        usual_runs: usize,
        sides: Vec<Side<T>>,
    ) -> Result<Vec<Series<T>>> {
        let default = if self.options.quick { 1 } else { usual_runs };
        let mut results: Vec<_> =
            sides.iter().map(|side| Series { name: side.name.clone(), runs: Vec::new() }).collect();
        for number in 1..=self.options.runs.map_or(default, NonZeroUsize::get) {
            for (Side { name, run }, series) in sides.iter().zip(&mut results) {
                let Some(run) = run else { continue };
                let folder = self.folder()?;
                let result = run(folder.path()).with_context(|| format!("{title}: {name}"))?;
                eprintln!("{title}, run {number}: {name}: {result}");
                series.runs.push(result);
                // The next side should not pay for freeing this one's files.
                folder.close()?;
                File::open(&self.scratch)?.sync_all()?;
            }
        }
        Ok(results)
    }

    /// Starts `logweir run` in `dir`, with `config` as its TOML.
    pub fn agent(&self, dir: &Path, config: &str) -> Result<MeteredAgent> {
        let path = dir.join("logweir.toml");
        fs::write(&path, config)?;
        MeteredAgent::start(&self.logweir, &path)
    }

    /// Fails unless the ORC files under `out` have `sent` rows, by pyarrow's count if it is here.
    pub fn check_orc_rows(&self, out: &Path, sent: u64) -> Result<()> {
        let landed = match &self.pyarrow {
            Some(pyarrow) => pyarrow.count(out)?.1,
            None => count_rows(&self.logweir, out)?,
        };
        check_count(sent, landed)
    }
}

/// Counts the events under `out`, in any format, with `logweir cat`.
pub fn count_rows(logweir: &Path, out: &Path) -> Result<u64> {
    let mut cat = Command::new(logweir).arg("cat").arg(out).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(cat.stdout.take().context("cat has no output")?);
    let mut rows = 0;
    while lines.skip_until(b'\n')? > 0 {
        rows += 1;
    }
    ensure!(cat.wait()?.success(), "logweir cat cannot read {}", out.display());
    Ok(rows)
}

/// Fails unless as many events landed as were sent.
pub fn check_count(sent: u64, landed: u64) -> Result<()> {
    ensure!(landed == sent, "{sent} events were sent, and {landed} landed");
    Ok(())
}
