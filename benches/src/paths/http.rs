//! HTTP to published ORC, under default settings.
//!
//! The clock runs from the first request until the agent exits. A stopping agent drains its log,
//! so by then every event is in an fsynced, published file.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::bench::{Bench, Side};
use crate::client;
use crate::input::{lines, read_input, write_input};
use crate::peers::pyarrow;
use crate::report::{Row, Target};
use crate::run::{CPU, HEAP, OUTPUT, RATE, Run};

const PATH: &str = "HTTP to ORC";
/// pyarrow gets at most this many events: its cost for each stays the same, and it runs three modes.
const PEER_EVENTS_MAX: usize = 2_000_000;

/// An agent with hourly partitions and an inferred schema. Appended keys go to the sink.
pub const CONFIG: &str = r#"data_dir = "data"
stop_timeout = "10m"

[sources.web]
type = "http"
listen = "127.0.0.1:0"

[sinks.lake]
type = "files"
path = "out/dt=%Y-%m-%d/hour=%H"
time_field = "ts"
"#;

/// Measures the path with the events of `input`, or else with the standard workload.
pub fn rows(bench: &Bench, input: Option<&Path>) -> Result<Vec<Row>> {
    let folder = bench.folder()?;
    let (sample, ids) = (folder.path().join("sample.json"), folder.path().join("ids"));
    let bytes = match input {
        Some(path) => read_input(path)?,
        None => logweir_bench::standard_events(bench.events(10_000_000), 1),
    };
    let lines = lines(&bytes);
    ensure!(!lines.is_empty(), "the input holds no events");
    let (events, sampled) = (lines.len() as u64, lines.len().min(PEER_EVENTS_MAX));
    let sent: Vec<i64> = match input {
        Some(_) => lines.iter().map(|line| id(line)).collect::<Result<_>>()?,
        None => (0..events as i64).collect(),
    };
    write_input(&ids, &sent.into_iter().flat_map(i64::to_ne_bytes).collect::<Vec<_>>())?;
    write_input(&sample, &lines[..sampled].concat())?;
    let requests = client::batches(&lines);
    drop(bytes);

    let mut sides = vec![Side::new("logweir", |dir| measure(bench, &requests, &ids, events, dir))];
    let modes = &pyarrow::LOW_CPU_MODES;
    sides.extend(pyarrow::sides(bench.pyarrow.as_ref(), modes, &sample, sampled as u64));
    let series = bench.take_turns(PATH, 3, sides)?;
    let (ours, peers) = (&series[0], &series[1..]);
    let mut rows = vec![
        RATE.row(PATH, ours).target(Target::Value(1e6)),
        CPU.row_beside(PATH, ours, peers).target(Target::Ratio(0.5)),
        HEAP.row(PATH, ours).target(Target::Value(256.0)),
    ];
    rows.extend(bench.pyarrow.is_some().then(|| OUTPUT.row_beside(PATH, ours, peers)));
    Ok(rows)
}

fn id(line: &[u8]) -> Result<i64> {
    serde_json::from_slice::<Value>(line)?["id"].as_i64().context("an event has no integer `id`")
}

fn measure(
    bench: &Bench,
    requests: &[Vec<u8>],
    ids: &Path,
    events: u64,
    dir: &Path,
) -> Result<Run> {
    let mut run = post_and_stop(bench, CONFIG, requests, events, dir)?;
    match &bench.pyarrow {
        Some(pyarrow) => run.output_bytes = pyarrow.check(ids, &dir.join("out"))?,
        None => bench.check_orc_rows(&dir.join("out"), events)?,
    }
    Ok(run)
}

/// Starts an agent with `config`, posts the requests, and stops it.
pub fn post_and_stop(
    bench: &Bench,
    config: &str,
    requests: &[Vec<u8>],
    events: u64,
    dir: &Path,
) -> Result<Run> {
    let mut agent = bench.agent(dir, config)?;
    let (address, started) = (agent.address()?, Instant::now());
    let retries = client::post_all(address, requests, client::CONNECTIONS)
        .with_context(|| format!("posting failed; the agent said:\n{}", agent.stderr()))?;
    let until_acknowledged = started.elapsed();
    let run = Run::until_exit(events, started, &agent.stop()?);
    eprintln!("all acknowledged in {until_acknowledged:.2?}, with {retries} retries");

    Ok(run)
}
