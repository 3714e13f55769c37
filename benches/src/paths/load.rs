//! `logweir load` of a file under an inferred schema, beside pyarrow and DuckDB.
//!
//! Our clock runs from the start of the process to its exit. The peers' times leave out their start.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Result;

use crate::bench::{Bench, Side};
use crate::input::write_input;
use crate::metered::MeteredAgent;
use crate::peers::{duckdb, pyarrow};
use crate::report::{Row, Target};
use crate::run::{CPU, HEAP, Run, SECONDS};

const PATH: &str = "`load`";

/// Measures `load` and its peers.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let (events, folder) = (bench.events(1_000_000), bench.folder()?);
    let input = folder.path().join("events.json");
    write_input(&input, &logweir_bench::standard_events(events, 1))?;

    let duckdb = duckdb::find(bench.python);
    let mut sides = vec![Side::new("logweir", |dir| measure(bench, &input, events, dir))];
    sides.extend(pyarrow::sides(bench.pyarrow.as_ref(), &pyarrow::FAST_MODES, &input, events));
    let first_of_duckdb = sides.len();
    sides.extend(match &duckdb {
        Ok(duckdb) => duckdb.sides(&duckdb::MODES, &input, events),
        Err(_) => vec![Side::missing("DuckDB is not installed")],
    });
    let series = bench.take_turns(PATH, 5, sides)?;
    let (ours, pyarrow, duckdb) =
        (&series[0], &series[1..first_of_duckdb], &series[first_of_duckdb..]);
    Ok(vec![
        SECONDS.row_beside(PATH, ours, pyarrow).target(Target::Ratio(0.5)),
        SECONDS.row_beside(PATH, ours, duckdb).target(Target::Ratio(1.0)),
        CPU.row_beside(PATH, ours, &series[1..]),
        HEAP.row(PATH, ours),
    ])
}

fn measure(bench: &Bench, input: &Path, events: u64, dir: &Path) -> Result<Run> {
    let (mut load, out) = (Command::new(&bench.logweir), dir.join("out"));
    load.arg("load").arg(input).arg("--to").arg(&out);
    let started = Instant::now();
    let usage = MeteredAgent::spawn(&mut load, Stdio::null())?.wait()?;
    bench.check_orc_rows(&out, events)?;
    Ok(Run::until_exit(events, started, &usage))
}
