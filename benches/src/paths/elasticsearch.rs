//! The Elasticsearch sink against a null server, from a backlog in the log and from HTTP.
//!
//! The clock runs until the agent exits. A stopping agent drains its log, so by then every event
//! is answered for and acknowledged.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use crate::bench::{Bench, Side};
use crate::bulk_server::BulkServer;
use crate::client::{self, CONNECTIONS};
use crate::input::lines;
use crate::report::Row;
use crate::run::{CPU, HEAP, RATE, Run};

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
    ("from the log", Origin::Log, DEFAULT_IDS),
    ("from the log, templates", Origin::Log, TEMPLATES),
    ("from HTTP", Origin::Http, DEFAULT_IDS),
    ("from HTTP, templates", Origin::Http, TEMPLATES),
];

/// Measures each case.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let events = bench.events(3_000_000);
    let requests = &client::batches(&lines(&logweir_bench::standard_events(events, 1)));
    let sides = CASES.map(|(name, origin, keys)| {
        Side::new(name, move |dir| measure(bench, origin, keys, requests, events, dir))
    });
    let series = bench.take_turns("Elasticsearch", 2, sides.into())?;
    let rows = series.iter().flat_map(|case| {
        [RATE, CPU, HEAP].map(|figure| figure.row(&format!("Elasticsearch, {}", case.name), case))
    });
    Ok(rows.collect())
}

fn measure(
    bench: &Bench,
    origin: Origin,
    keys: &str,
    requests: &[Vec<u8>],
    events: u64,
    dir: &Path,
) -> Result<Run> {
    let start = |server: &BulkServer| {
        bench.agent(dir, &format!("{CONFIG}endpoints = [\"http://{}\"]\n{keys}", server.address))
    };
    let server = BulkServer::start(events)?;
    let (started, agent) = match origin {
        Origin::Log => {
            let mut filler = start(&BulkServer::start(0)?)?;
            client::post_all(filler.address()?, requests, CONNECTIONS)?;
            drop(filler);
            let (started, mut agent) = (Instant::now(), start(&server)?);
            // Until it listens, a signal would not make it drain.
            agent.address()?;
            (started, agent)
        }
        Origin::Http => {
            let mut agent = start(&server)?;
            let (address, started) = (agent.address()?, Instant::now());
            client::post_all(address, requests, CONNECTIONS)?;
            (started, agent)
        }
    };
    let usage = agent.stop()?;
    server.check()?;
    Ok(Run::until_exit(events, started, &usage))
}
