//! The Elasticsearch sink against a null server, from a backlog in the log and from HTTP.
//!
//! The clock runs until the agent exits. A stopping agent drains its log, so by then every event
//! is answered for and acknowledged.

use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Workplace;
use crate::agent::{Agent, Usage};
use crate::bulk_server::BulkServer;
use crate::client;
use crate::report::Spread;

const EVENTS_PER_REQUEST: usize = 1000;
const CONNECTIONS: usize = 4;

const CONFIG: &str = r#"stop_timeout = "10m"

[channels.main]
max_size = "1TiB"

[sources.web]
type = "http"
listen = "127.0.0.1:0"

[sinks.search]
type = "elasticsearch"
"#;

const DEFAULT_IDS: &str = r#"index = "events""#;
const TEMPLATES: &str = r#"index = "events-%Y-%m"
time_field = "ts"
id = "%{id}"
version = "%{ts}"
"#;

#[derive(Clone, Copy)]
enum Origin {
    Log,
    Http,
}

const CASES: [(&str, Origin, &str); 4] = [
    ("From the log, default ids", Origin::Log, DEFAULT_IDS),
    ("From the log, templates", Origin::Log, TEMPLATES),
    ("From HTTP, default ids", Origin::Http, DEFAULT_IDS),
    ("From HTTP, templates", Origin::Http, TEMPLATES),
];

/// The command line of `logweir-bench elasticsearch`.
#[derive(clap::Args)]
pub struct Options {
    /// How many events of the standard workload to send.
    #[arg(long, default_value = "3000000")]
    events: NonZeroU64,
    /// How many times to run each case.
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    #[command(flatten)]
    workplace: Workplace,
}

struct Run {
    wall: Duration,
    usage: Usage,
}

/// Runs the benchmark, with progress on standard error and results on standard output.
pub fn run(options: &Options) -> Result<()> {
    let (logweir, scratch) = (options.workplace.logweir()?, options.workplace.scratch()?);
    let events = options.events.get();
    let requests = requests(events);

    let mut runs_by_case = CASES.map(|_| Vec::new());
    // Taking turns spreads any drift in the machine's speed over all cases.
    for number in 1..=options.runs.get() {
        for ((name, origin, keys), runs) in CASES.into_iter().zip(&mut runs_by_case) {
            let (dir, server) = (tempfile::tempdir_in(&scratch)?, BulkServer::start(events)?);
            let start = |server: &BulkServer| start_agent(&logweir, dir.path(), server, keys);
            let run = measure(origin, &requests, &server, start)?;
            eprintln!("run {number}: {name}: {:.2?} CPU, {:.2?} wall", run.usage.cpu, run.wall);
            runs.push(run);
        }
    }

    println!("{events} events; each reached the server once");
    println!("Median (least to most), runs: {}", options.runs);
    let rate = |time: Duration| events as f64 / time.as_secs_f64();
    for ((name, ..), runs) in CASES.iter().zip(&runs_by_case) {
        println!("\n{name}");
        Spread::of(runs, |run| rate(run.wall)).print("events/s", 0);
        Spread::of(runs, |run| 1e6 / rate(run.usage.cpu)).print("CPU s per million", 2);
        Spread::of(runs, |run| run.usage.heap_bytes_peak as f64 / 1e6).print("peak heap, MB", 0);
    }
    Ok(())
}

fn requests(events: u64) -> Vec<Vec<u8>> {
    let bytes = logweir_bench::standard_events(events, 1);
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    lines.chunks(EVENTS_PER_REQUEST).map(client::request).collect()
}

fn start_agent(logweir: &Path, dir: &Path, server: &BulkServer, keys: &str) -> Result<Agent> {
    let config = dir.join("logweir.toml");
    fs::write(&config, format!("{CONFIG}endpoints = [\"http://{}\"]\n{keys}", server.address))?;
    Agent::start(logweir, &config)
}

fn measure(
    origin: Origin,
    requests: &[Vec<u8>],
    server: &BulkServer,
    start: impl Fn(&BulkServer) -> Result<Agent>,
) -> Result<Run> {
    let (started, agent) = match origin {
        Origin::Log => {
            let mut filler = start(&BulkServer::start(0)?)?;
            client::post_all(filler.http_address()?, requests, CONNECTIONS)?;
            drop(filler);
            let (started, mut agent) = (Instant::now(), start(server)?);
            // Until it listens, a signal would not make it drain.
            agent.http_address()?;
            (started, agent)
        }
        Origin::Http => {
            let mut agent = start(server)?;
            let (address, started) = (agent.http_address()?, Instant::now());
            client::post_all(address, requests, CONNECTIONS)?;
            (started, agent)
        }
    };
    let usage = agent.stop()?;
    server.check()?;
    Ok(Run { wall: usage.exited - started, usage })
}
