//! Measures logweir beside its peers.
//!
//! Each measured path through logweir is a module in `paths`, and each program that it is compared
//! with is a module in `peers`. Memory is read from `/proc`, so the benchmarks need Linux.

mod avro_client;
mod bench;
mod bulk_server;
mod client;
mod connection_pool;
mod hdfs;
mod input;
mod metered;
mod paths;
mod peers;
mod report;
mod run;
mod suite;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::suite::Options;

/// Measures logweir beside its peers.
#[derive(Parser)]
enum Command {
    /// Measure every row below, down to `elasticsearch`, and print one table.
    All(Options),
    /// Measure HTTP to published ORC, beside pyarrow's conversion of the same events.
    Http {
        /// Send these JSON lines instead. Each needs a unique integer `id` and an RFC 3339 `ts`.
        #[arg(long, value_name = "FILE", conflicts_with = "events")]
        input: Option<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
    /// Measure HTTP to an Iceberg table, beside plain files of the same format.
    Iceberg(Options),
    /// Measure `logweir load` beside pyarrow and DuckDB.
    Load(Options),
    /// Measure commits to the channel, beside okaywal, raft-engine and a bare write and sync.
    Commits(Options),
    /// Measure tail and Avro RPC to HDFS, beside Flume with the same configuration.
    Flume(Options),
    /// Measure the rate and the latency of HTTP requests that hold one event.
    Requests(Options),
    /// Measure a consumer's way through a backlog.
    Replay(Options),
    /// Measure an agent's start, and its memory and CPU while nothing is sent.
    Idle(Options),
    /// Measure the Elasticsearch sink against a server that stores nothing.
    Elasticsearch(Options),
    /// Measure every source, format, codec and sink that needs no server, and odd inputs.
    Wide(paths::wide::Options),
    /// Print the standard workload as JSON lines.
    Events {
        /// How many events to print.
        count: u64,
        /// The same count and seed give the same events.
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Measure a restart with a large backlog, and its drain.
    Backlog(paths::backlog::Options),
    /// Measure the ORC writer beside the C++ one, on the same columns.
    Orc(paths::orc::Options),
    /// Hold many connections through rolls and reloads, and fail if memory or descriptors grow.
    Soak(paths::soak::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::All(options) => suite::run(&options, suite::ALL),
        Command::Http { input, options } => {
            suite::run(&options, &[&|bench| paths::http::rows(bench, input.as_deref())])
        }
        Command::Iceberg(options) => suite::run(&options, &[&paths::iceberg::rows]),
        Command::Load(options) => suite::run(&options, &[&paths::load::rows]),
        Command::Commits(options) => suite::run(&options, &[&paths::commits::rows]),
        Command::Flume(options) => suite::run(&options, &[&paths::flume::rows]),
        Command::Requests(options) => suite::run(&options, &[&paths::requests::rows]),
        Command::Replay(options) => suite::run(&options, &[&paths::replay::rows]),
        Command::Idle(options) => suite::run(&options, &[&paths::idle::rows]),
        Command::Elasticsearch(options) => suite::run(&options, &[&paths::elasticsearch::rows]),
        Command::Wide(options) => paths::wide::run(&options),
        Command::Events { count, seed } => {
            match io::stdout().write_all(&logweir_bench::standard_events(count, seed)) {
                // The reader, such as `head`, has seen enough.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result?),
            }
        }
        Command::Backlog(options) => paths::backlog::run(&options),
        Command::Orc(options) => paths::orc::run(&options),
        Command::Soak(options) => paths::soak::run(&options),
    }
}
