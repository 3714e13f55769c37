//! The index of idempotency keys: its size, its clock, its crashes and its conversion.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logweir::sinks::null::NullSink;
use logweir::wal::{Channel, Disk, Options, Transaction, Update};
use logweir::{HttpOptions, HttpSource, Pipeline};
use logweir_crashtest::real::{Client, Memory, PATIENCE};
use logweir_crashtest::sim::{Fault, SimClock, SimDisk, Span};
use tokio::runtime::Runtime;

use crate::site::{SOURCE, Site, eventually, post};

const CONSUMER: &str = ".idempotency-keys";
const HOUR: Duration = Duration::from_secs(3600);
/// The answers to a request whose body differs from any before it.
const NEW: u16 = 200;
const KNOWN: u16 = 422;

/// A data folder on a simulated disk. Only sled's files are real.
struct Machine {
    site: Site,
    disk: SimDisk,
    clock: Arc<SimClock>,
}

struct Running {
    pipeline: Pipeline,
    client: Client,
    runtime: Runtime,
}

impl Machine {
    fn new(seed: u64) -> Self {
        Self { site: Site::new(), disk: SimDisk::new(seed), clock: Arc::default() }
    }

    /// Every request has a segment of its own, so the log soon forgets its key.
    fn options(&self) -> Options {
        let mut options = Options::default();
        options.segment_bytes = 512;
        options.disk = Arc::new(self.disk.restart());
        options.clock = self.clock.clone();
        options
    }

    /// `None` if a fault strikes the start.
    fn try_start(&self) -> Option<Running> {
        let mut options = HttpOptions::default();
        options.wait_max = Duration::from_secs(1);
        let source = HttpSource::bind("127.0.0.1:0", options).unwrap();
        let client = Client::connect(source.address()).unwrap();
        let builder = Pipeline::builder(self.site.path("data"))
            .channel("main", self.options())
            .source("web", source)
            .sink("null", NullSink::default())
            .stop_timeout(PATIENCE);
        let runtime = Runtime::new().unwrap();
        let pipeline = runtime.block_on(builder.start()).ok()?;
        Some(Running { pipeline, client, runtime })
    }

    fn start(&self) -> Running {
        self.try_start().unwrap()
    }

    fn index_files(&self) -> Vec<String> {
        self.disk.observer().list(&self.site.path("data/main/idempotency-keys")).unwrap()
    }

    /// Makes the index of version 1, with keys whose events the log no longer has.
    fn write_version_1(&self, keys: &[&str]) {
        let channel = Channel::open(self.site.path("data/main"), self.options()).unwrap();
        write_version_1(&channel, keys.iter().map(ToString::to_string));
    }
}

fn write_version_1(channel: &Channel, keys: impl Iterator<Item = String>) {
    let db = sled::open(channel.dir().join("keys")).unwrap();
    for (number, key) in (0_u64..).zip(keys) {
        let (number, digest, received) = (number.to_be_bytes(), [7; 8], [0; 8]);
        db.insert(format!("k{key}"), [digest, number].concat()).unwrap();
        db.insert([&b"n"[..], &number].concat(), [&received, key.as_bytes()].concat()).unwrap();
    }
    db.insert("v", &1_u64.to_be_bytes()).unwrap();
    db.insert("p", &1_u64.to_be_bytes()).unwrap();
    db.flush().unwrap();
    let mut put = Transaction::new();
    put.push(b"stands for the keys' events");
    let mut consumer = channel.consumer(CONSUMER).unwrap();
    let acknowledge = channel.commit(&mut put).unwrap().into();
    let state = Some(1_u64.to_le_bytes().into());
    consumer.record(Update { acknowledge, state, ..Update::default() }).unwrap();
}

impl Running {
    fn try_post(&mut self, key: &str) -> u16 {
        let body = format!("{:600}", fastrand::u64(..));
        self.client.post(&[("Idempotency-Key", key)], body).unwrap().status
    }

    fn post(&mut self, key: &str) -> u16 {
        let mut status = 0;
        eventually(|| {
            status = self.try_post(key);
            status != 503
        });
        status
    }

    fn wait_until_indexed(&self) {
        eventually(|| self.pipeline.channel().status().consumers[CONSUMER].backlog == 0);
    }

    /// Returns false if the log has failed.
    fn stop(self) -> bool {
        drop(self.client);
        self.runtime.block_on(self.pipeline.stop()).is_ok()
    }
}

#[test]
fn a_wall_clock_that_jumps_ahead_and_back_expires_no_key() {
    let (machine, two_days) = (Machine::new(1), 48 * HOUR.as_nanos() as i64);
    let mut agent = machine.start();
    assert_eq!(agent.post("before"), NEW);
    machine.clock.step_wall(two_days);
    assert_eq!(agent.post("during"), NEW);
    agent.wait_until_indexed();
    assert!(agent.stop());

    // A machine may also boot with a wrong date.
    machine.clock.step_wall(two_days);
    let mut agent = machine.start();
    assert_eq!(agent.post("after a restart"), NEW);
    agent.wait_until_indexed();
    machine.clock.step_wall(-2 * two_days);
    assert_eq!(["before", "during", "after a restart"].map(|key| agent.post(key)), [KNOWN; 3]);
}

#[test]
fn a_key_expires_after_a_day_of_running_and_its_space_returns() {
    let machine = Machine::new(1);
    let mut agent = machine.start();
    assert_eq!(agent.post("old"), NEW);
    agent.wait_until_indexed();
    machine.clock.advance(23 * HOUR);
    assert_eq!([agent.post("old"), agent.post("young")], [KNOWN, NEW]);
    assert!(agent.stop());

    let mut agent = machine.start();
    assert_eq!(agent.post("old"), KNOWN);
    machine.clock.advance(2 * HOUR);
    assert_eq!([agent.post("old"), agent.post("young")], [NEW, KNOWN]);
    assert!(agent.stop());

    // Of its two records, the later one counts.
    let mut agent = machine.start();
    assert_eq!(agent.post("old"), KNOWN);
    assert_eq!(machine.index_files().len(), 1);
    machine.clock.advance(25 * HOUR);
    assert!(agent.stop());
    assert_eq!(machine.index_files(), [""; 0]);
}

/// One life converts an index, takes two keys and stops. A fault strikes each of its calls in turn.
#[test]
fn no_fault_in_a_conversion_or_after_it_loses_a_key() {
    let converted = ["first", "indexed twice", "last", "indexed twice"];
    let sweep = |fault| {
        for call in 0.. {
            let machine = Machine::new(call);
            machine.write_version_1(&converted);
            let call = machine.disk.calls() + call;
            machine.disk.inject(call, fault);
            let mut answered = Vec::from(converted);
            if let Some(mut agent) = machine.try_start() {
                let is_converted = || !machine.site.path("data/main/keys").exists();
                eventually(|| machine.disk.calls() > call || is_converted());
                for key in ["new", "newer"] {
                    if machine.disk.calls() <= call && agent.try_post(key) == NEW {
                        answered.push(key);
                    }
                }
                agent.stop();
            }
            let has_struck = machine.disk.calls() > call;
            machine.disk.heal();
            machine.disk.cut_power();

            let mut agent = machine.start();
            for key in &answered {
                assert_eq!(agent.post(key), KNOWN, "{key}, after {fault:?} in call {call}");
            }
            assert!(!machine.site.path("data/main/keys").exists());
            assert!(agent.stop());
            if !has_struck {
                assert_eq!(answered.len(), converted.len() + 2);
                break;
            }
        }
    };
    std::thread::scope(|scope| {
        for fault in [Fault::PowerCut, Fault::Io(Span::Once)] {
            scope.spawn(move || sweep(fault));
        }
    });
}

#[test]
fn a_damaged_index_of_version_1_is_set_aside() {
    let machine = Machine::new(1);
    machine.write_version_1(&["lost"]);
    for file in machine.site.files("data/main/keys", "") {
        fs::write(file, [7; 4096]).unwrap();
    }
    let mut agent = machine.start();
    assert_eq!([agent.post("new"), agent.post("new")], [NEW, KNOWN]);
    assert!(machine.site.path("data/main/keys.damaged").exists());
}

fn numbered_key(number: u64) -> String {
    let bits = u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    format!("{bits:036x}")
}

/// Puts requests into a log as the HTTP source would, but much faster.
fn put_keys(channel: &Channel, numbers: Range<u64>) {
    let mut put = Transaction::new();
    for number in numbers {
        let key = numbered_key(number);
        put.push_with_headers(b"", [("idempotency-key", &*key), ("idempotency-digest", "7")]);
        if put.len() == 10_000 {
            channel.commit(&mut put).unwrap();
        }
    }
    channel.commit(&mut put).unwrap();
}

fn bytes_under(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.map(|entry| entry.metadata().unwrap().len()).sum()
}

/// `fill` gives a log `count` keys. Returns the bytes that they take on disk, and those of the
/// heap of an agent that has started with them.
fn measure(count: u64, fill: impl FnOnce(&Channel)) -> (u64, u64) {
    let site =
        Site::with_config(&format!("{SOURCE}max_wait = \"1h\"\n[sinks.null]\ntype = \"null\""));
    let channel = Channel::open(site.path("data/main"), Options::default()).unwrap();
    channel.consumer(CONSUMER).unwrap();
    channel.consumer("null").unwrap();
    fill(&channel);
    channel.close().unwrap();
    let mut heap_bytes = 0;
    for life in ["taking the keys in", "a restart"] {
        let started = Instant::now();
        let (mut agent, address) = site.start();
        let post = |number| post(address, &[("Idempotency-Key", &numbered_key(number))], "other");
        // A large conversion takes longer than the client waits.
        let key = numbered_key(count - 1);
        while Client::connect(address).unwrap().post(&[("Idempotency-Key", &key)], "other").is_err()
        {
        }
        heap_bytes = agent.memory(Memory::Heap).unwrap();
        println!(
            "{life}: ready in {:.2?}, with {} MiB of heap",
            started.elapsed(),
            heap_bytes >> 20
        );
        for number in (0..count).step_by(count as usize / 100) {
            assert_eq!(post(number), KNOWN);
        }
        agent.stop().unwrap();
    }
    let disk_bytes = bytes_under(&site.path("data"));
    println!("{count} keys: {} MiB on disk", disk_bytes >> 20);
    (disk_bytes, heap_bytes)
}

fn assert_modest(count: u64, (disk_bytes, heap_bytes): (u64, u64)) {
    let without_keys = 16 << 20;
    assert!(disk_bytes < 32 * count + (1 << 20), "{disk_bytes}");
    assert!(heap_bytes < 8 * count + without_keys, "{heap_bytes}");
}

#[test]
fn half_a_million_keys_take_32_bytes_each() {
    let count = 500_000;
    assert_modest(count, measure(count, |channel| put_keys(channel, 0..count)));
}

#[test]
#[ignore = "writes more than a gigabyte"]
fn ten_million_keys_take_32_bytes_each() {
    let count = 10_000_000;
    assert_modest(count, measure(count, |channel| put_keys(channel, 0..count)));
}

#[test]
#[ignore = "takes minutes, and several gigabytes"]
fn ten_million_keys_of_version_1_are_converted() {
    let count = 10_000_000;
    let fill = |channel: &Channel| write_version_1(channel, (0..count).map(numbered_key));
    assert_modest(count, measure(count, fill));
}
