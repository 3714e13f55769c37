//! Measures logweir beside its peers.
//!
//! A way through logweir is a module in `paths`, and a program to compare it with is one in `peers`.
//! Memory is read from `/proc`, so the benchmarks need Linux.

mod agent;
mod bulk_server;
mod client;
mod paths;
mod peers;
mod report;

use std::io::{self, ErrorKind, Write};

use anyhow::Result;
use clap::Parser;

/// Measures logweir beside its peers.
#[derive(Parser)]
enum Command {
    /// Print the standard workload as JSON lines.
    Events {
        /// How many events to print.
        count: u64,
        /// The same count and seed give the same events.
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Measure HTTP to published ORC, beside pyarrow's conversion of the same events.
    Http(paths::http::Options),
    /// Measure a restart with a large backlog, and its drain.
    Backlog(paths::backlog::Options),
    /// Measure the Elasticsearch sink against a server that stores nothing.
    Elasticsearch(paths::elasticsearch::Options),
    /// Measure the ORC writer beside the C++ one, on the same columns.
    Orc(paths::orc::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Events { count, seed } => {
            match io::stdout().write_all(&logweir_bench::standard_events(count, seed)) {
                // The reader, such as `head`, has seen enough.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result?),
            }
        }
        Command::Http(options) => paths::http::run(&options),
        Command::Backlog(options) => paths::backlog::run(&options),
        Command::Elasticsearch(options) => paths::elasticsearch::run(&options),
        Command::Orc(options) => paths::orc::run(&options),
    }
}
