//! Many connections at a steady rate, with rolls and reloads, to show that nothing leaks.
//!
//! The first quarter of the run warms up. The medians of the second and the last are compared,
//! since memory and descriptors rise and fall with each roll.

use std::fs;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use logweir_crashtest::real::{Client, Memory};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::Environment;
use crate::bench::count_rows;
use crate::client;
use crate::metered::MeteredAgent;
use crate::report::Spread;

const EVENTS_PER_REQUEST: usize = 10;
const SENDERS_MAX: usize = 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// What an allocator's fragmentation may add: the larger of these two.
const HEAP_GROWTH_SHARE_MAX: f64 = 0.1;
const HEAP_GROWTH_MEGABYTES_MAX: f64 = 4.0;
/// One file for each service's folder, which a sample may or may not catch open.
const DESCRIPTOR_GROWTH_MAX: f64 = 8.0;

/// The command line of `logweir-bench soak`.
#[derive(clap::Args)]
pub struct Options {
    /// How many HTTP connections stay open and take turns to send.
    #[arg(long, default_value = "1000")]
    connections: NonZeroU32,
    /// How long to run.
    #[arg(long, default_value_t = 1200, value_parser = clap::value_parser!(u32).range(4..))]
    seconds: u32,
    /// Events a second, from all connections together.
    #[arg(long, default_value = "5000")]
    rate: NonZeroU32,
    /// The time between reloads, each of which replaces the sink.
    #[arg(long, default_value = "60")]
    reload_seconds: NonZeroU32,
    #[command(flatten)]
    environment: Environment,
}

struct Sample {
    heap_megabytes: f64,
    descriptors: f64,
}

/// Runs the soak, with progress on standard error and results on standard output.
pub fn run(options: &Options) -> Result<()> {
    let (_, descriptors_max) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, descriptors_max, descriptors_max)?;
    let (logweir, scratch) = (options.environment.logweir()?, options.environment.scratch()?);
    let config = scratch.path().join("logweir.toml");
    fs::write(&config, configuration(options, 0))?;
    let mut agent = MeteredAgent::start(&logweir, &config)?;
    let address = agent.address()?;

    let events = logweir_bench::standard_events(100_000, 1);
    let lines: Vec<_> = events.split_inclusive(|&byte| byte == b'\n').collect();
    let requests: Vec<_> = lines.chunks(EVENTS_PER_REQUEST).map(client::request).collect();
    let connections = (0..options.connections.get()).map(|_| client::connect(address));
    let mut connections = connections.collect::<Result<Vec<_>>>()?;
    let connections_per_sender = connections.len().div_ceil(SENDERS_MAX);
    let shares = connections.chunks_mut(connections_per_sender);
    let pause =
        Duration::from_secs((shares.len() * EVENTS_PER_REQUEST) as u64) / options.rate.get();

    let is_over = AtomicBool::new(false);
    let (sent, watched) = thread::scope(|scope| {
        let (requests, is_over) = (&requests, &is_over);
        let sender = |share| {
            move || {
                send(share, address, requests, pause, is_over)
                    .inspect_err(|_| is_over.store(true, Relaxed))
            }
        };
        let senders: Vec<_> = shares.map(|share| scope.spawn(sender(share))).collect();
        let watched = watch(options, &mut agent, &config, is_over);
        is_over.store(true, Relaxed);
        let sent = senders.into_iter().map(|sender| sender.join().expect("a sender panicked"));
        (sent.sum::<Result<usize>>(), watched)
    });
    let said = agent.stderr();
    let sent = sent.with_context(|| format!("posting failed; the agent said:\n{said}"))?;
    let (samples, reloads) = watched?;
    let usage = agent.stop()?;
    let reloaded = said.matches("reloaded the configuration").count();
    ensure!(reloaded == reloads, "{reloaded} of {reloads} reloads were done:\n{said}");

    let rows = count_rows(&logweir, &scratch.path().join("out"))?;
    println!(
        "{} connections for {} s, {reloads} reloads: {sent} events acknowledged, {rows} rows, {:.1?} CPU",
        options.connections, options.seconds, usage.cpu
    );
    ensure!(rows == sent as u64, "the rows are not the acknowledged events");
    judge(&samples)
}

fn configuration(options: &Options, reloads: usize) -> String {
    format!(
        r#"[sources.web]
type = "http"
listen = "127.0.0.1:0"
max_connections = {}
idle_timeout = "off"

[sinks.lake]
type = "files"
path = "out/dt=%Y-%m-%d/minute=%H%M/service=%{{service}}"
file_prefix = "reload{reloads}"
roll = {{ interval = "5s" }}
"#,
        options.connections
    )
}

/// Posts on each connection in turn, and returns how many events were acknowledged.
fn send(
    connections: &mut [Client],
    address: SocketAddr,
    requests: &[Vec<u8>],
    pause: Duration,
    is_over: &AtomicBool,
) -> Result<usize> {
    let (mut sent, mut due) = (0, Instant::now());
    while !is_over.load(Relaxed) {
        let request = &requests[fastrand::usize(..requests.len())];
        client::deliver(&mut connections[sent % connections.len()], address, request)?;
        sent += 1;
        due += pause;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    Ok(sent * EVENTS_PER_REQUEST)
}

/// Samples and reloads the agent until the time is up. Also returns the number of reloads.
fn watch(
    options: &Options,
    agent: &mut MeteredAgent,
    config: &Path,
    is_over: &AtomicBool,
) -> Result<(Vec<Sample>, usize)> {
    let (started, mut samples, mut reloads) = (Instant::now(), Vec::new(), 0);
    let (end, period) = (u64::from(options.seconds), u64::from(options.reload_seconds.get()));
    while started.elapsed().as_secs() < end && !is_over.load(Relaxed) {
        let heap_megabytes = agent.memory(Memory::Heap)? as f64 / 1e6;
        let descriptors = agent.descriptors()? as f64;
        samples.push(Sample { heap_megabytes, descriptors });
        // In the middle of each period, so that the last is done before the end.
        let due = period * reloads as u64 + period / 2;
        if due <= started.elapsed().as_secs() && due + period / 2 <= end {
            eprintln!("{due:>5} s: {heap_megabytes:.1} MB, {descriptors} descriptors; reloading");
            reloads += 1;
            fs::write(config, configuration(options, reloads))?;
            agent.hang_up()?;
        }
        thread::sleep(SAMPLE_INTERVAL);
    }
    Ok((samples, reloads))
}

fn judge(samples: &[Sample]) -> Result<()> {
    let quarter = samples.len() / 4;
    ensure!(quarter > 0, "the run was too short to judge");
    let (early, late) = (&samples[quarter..2 * quarter], &samples[samples.len() - quarter..]);
    let medians = |label: &str, figure: fn(&Sample) -> f64| {
        [("second", early), ("last", late)].map(|(name, samples)| {
            let spread = Spread::of(samples, figure);
            spread.print(&format!("{label}, {name} quarter"), 1);
            spread.median
        })
    };
    println!("Median (least to most)");
    let [heap_before, heap] = medians("heap, MB", |sample| sample.heap_megabytes);
    let [descriptors_before, descriptors] = medians("descriptors", |sample| sample.descriptors);
    let heap_growth_max = HEAP_GROWTH_MEGABYTES_MAX.max(heap_before * HEAP_GROWTH_SHARE_MAX);
    ensure!(heap - heap_before <= heap_growth_max, "the agent's memory grew");
    ensure!(descriptors - descriptors_before <= DESCRIPTOR_GROWTH_MAX, "its descriptors grew");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_fails_and_a_warm_up_or_a_sawtooth_does_not() {
        let passes = |heap: fn(f64) -> f64, descriptors: fn(f64) -> f64| {
            let sample = |at| Sample { heap_megabytes: heap(at), descriptors: descriptors(at) };
            judge(&(0..1200).map(f64::from).map(sample).collect::<Vec<_>>()).is_ok()
        };
        assert!(passes(|at| at.min(200.0) + at % 30.0, |at| 1000.0 + at % 10.0));
        assert!(!passes(|at| 50.0 + at / 60.0, |_| 1000.0));
        assert!(!passes(|_| 50.0, |at| 1000.0 + at / 60.0));
    }
}
