//! Runs rows of the table, and reports them together.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::bench::{self, Bench};
use crate::paths::{commits, elasticsearch, flume, http, iceberg, idle, load, replay, requests};
use crate::report::{Row, chart, table};

/// The flags of a command that prints the table.
#[derive(clap::Args)]
pub struct Options {
    /// Also draw the ratios into this SVG file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    bench: bench::Options,
}

/// Measures one way through logweir.
pub type Measure<'a> = &'a dyn Fn(&Bench) -> Result<Vec<Row>>;

/// In the order of the table.
pub const ALL: &[Measure] = &[
    &|bench| http::rows(bench, None),
    &iceberg::rows,
    &load::rows,
    &commits::rows,
    &flume::rows,
    &requests::rows,
    &replay::rows,
    &idle::rows,
    &elasticsearch::rows,
];

/// Prints the table on standard output. A measure that fails does not cost the others' results,
/// but makes this an error. A missed target does not.
pub fn run(options: &Options, measures: &[Measure]) -> Result<()> {
    let bench = Bench::new(&options.bench)?;
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for measure in measures {
        match measure(&bench) {
            Ok(measured) => rows.extend(measured),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    print!("{}", table::markdown(&rows));
    if options.bench.quick {
        println!("\nThis was a `--quick` run, whose figures mean little.");
    }
    ensure!(failures.is_empty(), "rows are missing:\n{}", failures.join("\n"));
    if let Some(path) = &options.chart {
        fs::write(path, chart::svg(&rows))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
