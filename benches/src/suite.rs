//! Runs rows of the table, and reports them together.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::bench::{Bench, Options};
use crate::paths::{commits, elasticsearch, http, idle, load, replay, requests};
use crate::report::{Row, chart, table};

/// Measures one way through logweir.
pub type Measure<'a> = &'a dyn Fn(&Bench) -> Result<Vec<Row>>;

/// In the order of the table.
pub const ALL: &[Measure] = &[
    &|bench| http::rows(bench, None),
    &load::rows,
    &commits::rows,
    &requests::rows,
    &replay::rows,
    &idle::rows,
    &elasticsearch::rows,
];

/// Prints the table on standard output. A measure that fails does not cost the others' results,
/// but makes this an error. A missed target does not.
pub fn run(options: &Options, measures: &[Measure]) -> Result<()> {
    let bench = Bench::new(options)?;
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for measure in measures {
        match measure(&bench) {
            Ok(measured) => rows.extend(measured),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    print!("{}", table::markdown(&rows));
    if options.quick {
        println!("\nThis was a `--quick` run, whose figures mean little.");
    }
    ensure!(failures.is_empty(), "rows are missing:\n{}", failures.join("\n"));
    if let Some(path) = &options.chart {
        fs::write(path, chart::svg(&rows))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
