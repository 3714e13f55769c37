//! HTTP requests of one event on 64 connections, while ORC files roll: how many, and how soon.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::http::CONFIG;
use crate::bench::{Bench, Series, Side};
use crate::client;
use crate::connection_pool::{ConnectionPool, Schedule};
use crate::input::lines;
use crate::report::{Figure, Row, Target, number};
use crate::run::{CPU, RATE, Run};

const CONNECTIONS: usize = 64;
const DISTINCT_EVENTS: u64 = 100_000;
const TIME: Duration = Duration::from_secs(4);
const WARM_UP_TIME: Duration = Duration::from_millis(250);
const ROLLING: &str = r#"roll.interval = "1s""#;
const RATE_TARGET: f64 = 30_000.0;

struct Posted {
    run: Run,
    /// In ascending order.
    latencies: Vec<Duration>,
}

const ACKNOWLEDGED: Figure<Posted> = Figure::more("requests/s", |posted| RATE.of(&posted.run));
const COST: Figure<Posted> = Figure::less("CPU s per million", |posted| CPU.of(&posted.run));
const P99: Figure<Posted> = Figure::less("p99, ms", |posted| posted.millis_at(0.99));

impl Posted {
    fn millis_at(&self, quantile: f64) -> f64 {
        let rank = (quantile * self.latencies.len() as f64).ceil() as usize;
        self.latencies[rank - 1].as_secs_f64() * 1e3
    }
}

impl fmt::Display for Posted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [median, p99, most] = [0.5, 0.99, 1.0].map(|quantile| number(self.millis_at(quantile)));
        write!(f, "{}; median {median} ms, p99 {p99} ms, at most {most} ms", self.run)
    }
}

/// Measures the highest rate, and then latency at half of the target and at half of that rate.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let bytes = logweir_bench::standard_events(DISTINCT_EVENTS, 1);
    let requests: Vec<_> = lines(&bytes).chunks(1).map(client::request).collect();
    let series = |path: &str, schedule| -> Result<Series<Posted>> {
        let side = Side::new("logweir", |dir| measure(bench, &requests, schedule, dir));
        Ok(bench.take_turns(path, 3, vec![side])?.remove(0))
    };

    let path = "Single-event requests";
    let flat = series(path, Schedule::Flat)?;
    let mut rows = vec![
        ACKNOWLEDGED.row(path, &flat).target(Target::Value(RATE_TARGET)),
        COST.row(path, &flat),
    ];
    for rate in [RATE_TARGET / 2.0, ACKNOWLEDGED.over(&flat).median / 2.0] {
        let path = format!("{path}, {} a second", number(rate));
        rows.push(
            P99.row(&path, &series(&path, Schedule::Steady(rate))?).target(Target::Value(5.0)),
        );
    }
    Ok(rows)
}

fn measure(bench: &Bench, requests: &[Vec<u8>], schedule: Schedule, dir: &Path) -> Result<Posted> {
    let mut agent = bench.agent(dir, &format!("{CONFIG}{ROLLING}"))?;
    let mut crowd = ConnectionPool::connect(agent.address()?, CONNECTIONS)?;
    let warm_up = crowd.post(requests, schedule, WARM_UP_TIME)?.len() as u64;

    let (started, cpu_before) = (Instant::now(), agent.cpu()?);
    let mut latencies = crowd.post(requests, schedule, bench.time(TIME))?;
    let (events, wall) = (latencies.len() as u64, started.elapsed());
    let run = Run { cpu: agent.cpu()? - cpu_before, ..Run::timed(events, wall) };

    drop(crowd);
    agent.stop()?;
    bench.check_orc_rows(&dir.join("out"), warm_up + events)?;
    latencies.sort();
    Ok(Posted { run, latencies })
}
