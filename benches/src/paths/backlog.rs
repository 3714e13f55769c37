//! A restart after `kill -9` with a large backlog: how soon events are accepted, and what the drain costs.

use std::fs;
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::Environment;
use crate::client;
use crate::metered::MeteredAgent;
use crate::peers::pyarrow::Pyarrow;

const EVENTS_PER_ROUND: u64 = 500_000;

const CONFIG: &str = r#"stop_timeout = "2h"

[channels.main]
max_size = "1TiB"

[sources.web]
type = "http"
listen = "127.0.0.1:0"

[sinks.lake]
type = "files"
path = "out/k=%{k}"
roll.interval = "off"
"#;

/// The command line of `logweir-bench backlog`.
#[derive(clap::Args)]
pub struct Options {
    /// The size of the backlog. The same standard events are sent until it is reached.
    #[arg(long, default_value_t = 10.0)]
    gigabytes: f64,
    /// How many partitions the events take turns in.
    #[arg(long, default_value = "1")]
    partitions: NonZeroUsize,
    #[command(flatten)]
    environment: Environment,
}

/// Runs the benchmark once.
pub fn run(options: &Options) -> Result<()> {
    let (logweir, scratch) = (options.environment.logweir()?, options.environment.scratch()?);
    let pyarrow = Pyarrow::find(&options.environment.python)?;
    let (config, out) = (scratch.path().join("logweir.toml"), scratch.path().join("out"));
    let events = logweir_bench::standard_events(EVENTS_PER_ROUND, 1);
    let keyed = |(number, line): (usize, &[u8])| {
        [format!("{{\"k\":{},", number % options.partitions).as_bytes(), &line[1..]].concat()
    };
    let lines: Vec<_> =
        events.split_inclusive(|byte| *byte == b'\n').enumerate().map(keyed).collect();
    let lines: Vec<_> = lines.iter().map(Vec::as_slice).collect();
    let requests = client::batches(&lines);
    let rounds = (options.gigabytes * 1e9 / events.len() as f64).ceil() as u64;

    // With a file in the output folder's place, nothing can be delivered.
    fs::write(&config, CONFIG)?;
    fs::write(&out, "")?;
    let mut agent = MeteredAgent::start(&logweir, &config)?;
    let address = agent.address()?;
    for _ in 0..rounds {
        client::post_all(address, &requests, client::CONNECTIONS)?;
    }
    drop(agent);
    fs::remove_file(&out)?;

    let started = Instant::now();
    let mut agent = MeteredAgent::start(&logweir, &config)?;
    client::post_all(agent.address()?, &[client::request(&lines[..1])], 1)?;
    let until_accepted = started.elapsed();
    let usage = agent.stop()?;

    let (sent, (files, rows)) = (rounds * EVENTS_PER_ROUND + 1, pyarrow.count(&out)?);
    ensure!(rows == sent, "{sent} events were sent, and {rows} landed");
    println!(
        "{sent} events, {:.1} GB, {} partitions; as many rows landed, in {files} files",
        (rounds * events.len() as u64) as f64 / 1e9,
        options.partitions
    );
    println!("{:<36}{:>10.0}", "first acknowledgement, ms", until_accepted.as_secs_f64() * 1e3);
    println!("{:<36}{:>10.1}", "drained, s", (usage.exited - started).as_secs_f64());
    println!("{:<36}{:>10.1}", "CPU, s", usage.cpu.as_secs_f64());
    println!("{:<36}{:>10.0}", "peak heap, MB", usage.heap_bytes_peak as f64 / 1e6);
    Ok(())
}
