//! The worst events that the limits allow, against the file sink's memory budget.
//!
//! `cargo test --workspace --test cli memory -- --ignored --nocapture` runs them at full size, and
//! prints each one's peak. `WORST=TEXT` picks cases by name.

use std::fmt::Write;
use std::fs;
use std::process::Command;
use std::time::Duration;

use logweir_crashtest::real::{Agent, Memory, logweir_binary};

use crate::site::{SOURCE, Site, post};

const MIB: usize = 1 << 20;
/// What the agent may take beside the sink's budget, for itself and for each core.
const BASE_MIB: usize = 10;
const CORE_MIB: usize = 2;

/// Each request's body is made for the largest size that a request may have.
struct Case {
    name: &'static str,
    keys: &'static str,
    requests: fn(usize) -> Vec<String>,
}

const PLAIN: &str = "path = 'out'";
const BY_KEY: &str = "path = 'out/k=%{k}'";

const CASES: &[Case] = &[
    Case { name: "padded list", keys: PLAIN, requests: |size| vec![padded_list(size)] },
    Case {
        name: "padded lines",
        keys: PLAIN,
        requests: |size| vec![padded_list(size / 32).repeat(24)],
    },
    Case {
        name: "small padded lines",
        keys: PLAIN,
        requests: |size| vec![padded_list(8192).repeat(size >> 15)],
    },
    Case { name: "numbers", keys: PLAIN, requests: |size| vec![list(size, |_| "1".into()); 3] },
    Case {
        name: "distinct numbers",
        keys: PLAIN,
        requests: |size| vec![list(size, |n| (n * 7919).to_string()); 3],
    },
    Case {
        name: "short strings",
        keys: PLAIN,
        requests: |size| vec![list(size, |n| format!("\"{n:x}\"")); 3],
    },
    Case { name: "records", keys: PLAIN, requests: |size| vec![list(size, record); 3] },
    Case {
        name: "deep lists",
        keys: PLAIN,
        requests: |size| vec![list(size, |_| format!("{}1{}", "[".repeat(20), "]".repeat(20)))],
    },
    Case {
        name: "misfits in a list",
        keys: PLAIN,
        requests: |size| vec![list(size, |n| if n == 0 { "1".into() } else { record(n) })],
    },
    Case {
        name: "one string",
        keys: PLAIN,
        requests: |size| vec![format!("{{\"s\":\"{}\"}}\n", noise(size - 16)); 6],
    },
    Case {
        name: "escapes",
        keys: PLAIN,
        requests: |size| vec![format!("{{\"s\":\"\\n{}\"}}\n", noise(size - 16)); 3],
    },
    Case {
        name: "one key",
        keys: PLAIN,
        requests: |size| vec![format!("{{\"\\n{}\":1}}\n", noise(size - 16)); 3],
    },
    Case {
        name: "many keys",
        keys: PLAIN,
        requests: |size| vec![format!("{{{}}}\n", join(size, |n| format!("\"{n:x}\":0")))],
    },
    Case { name: "many keys deep down", keys: PLAIN, requests: |size| vec![deep_keys(size / 4)] },
    Case {
        name: "long partition values",
        keys: BY_KEY,
        requests: |size| vec![format!("{{\"k\":\"{}\"}}\n", "%".repeat(size - 16)); 3],
    },
    Case {
        name: "wide partitions",
        keys: BY_KEY,
        requests: |size| vec![wide(0, 0, 0), lines(size >> 15, |k| format!("{{\"k\":{k}}}\n"))],
    },
    Case {
        name: "wide tables",
        keys: "path = 'out/%{k}'",
        requests: |size| vec![lines(size >> 15, |k| wide(k, k, 0))],
    },
    Case {
        name: "long column names",
        keys: "path = 'out/%{k}'",
        requests: |size| {
            (0..3)
                .map(|part| lines(size / 270_000, |k| wide(1000 * part + k, 1000 * part + k, 245)))
                .collect()
        },
    },
    Case {
        name: "large events among full drafts",
        keys: BY_KEY,
        requests: large_among_full_drafts,
    },
    Case {
        name: "control characters",
        keys: PLAIN,
        requests: |size| vec!["\u{1}".repeat(size - 1) + "\n"; 3],
    },
    Case {
        name: "delimiters",
        keys: "path = 'out'\ndecode = 'delimited'\nfields = ['a']",
        requests: |size| vec![",".repeat(size - 1) + "\n"],
    },
    Case {
        name: "overlapping groups",
        keys: "path = 'out'\ndecode = 'regex'\npattern = '(?<a>(?<b>(?<c>(?<d>(?<e>(?<f>(?<g>(?<h>.*))))))))'",
        requests: |size| vec!["x".repeat(size / 2) + "\n"],
    },
];

/// As many items as fit into `size` bytes, with commas between them.
fn join(size: usize, item: impl Fn(usize) -> String) -> String {
    let mut text = item(0);
    for next in (1..).map(item) {
        if text.len() + next.len() + 32 > size {
            break;
        }
        write!(text, ",{next}").unwrap();
    }
    text
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

fn list(size: usize, item: impl Fn(usize) -> String) -> String {
    format!("{{\"id\":1,\"a\":[{}]}}\n", join(size, item))
}

fn record(number: usize) -> String {
    format!(r#"{{"n":{number},"at":"2024-03-05T07:08:09Z","by":"user-{number:x}"}}"#)
}

/// Text that hardly compresses.
fn noise(size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(size as u64);
    (0..size).map(|_| random.alphanumeric()).collect()
}

/// Each empty object takes a null in each of the 44 columns that only the last item fills.
fn padded_list(size: usize) -> String {
    let times = lines(44, |index| format!(r#","t{index}":"2024-03-05T07:08:09Z""#));
    format!("{{\"a\":[{}{{{}}}]}}\n", "{},".repeat((size - times.len()) / 3 - 8), &times[1..])
}

/// The dotted name of each key is 5 KB long.
fn deep_keys(size: usize) -> String {
    let above = format!("{{\"{}\":", "k".repeat(250)).repeat(20);
    format!("{above}{{{}}}{}\n", join(size, |n| format!("\"{n:x}\":0")), "}".repeat(20))
}

/// An event with 999 columns, whose names have at least `name_len` bytes.
fn wide(k: usize, family: usize, name_len: usize) -> String {
    let columns = lines(999, |index| format!(",\"{family:0name_len$}_{index}\":1"));
    format!("{{\"k\":{k}{columns}}}\n")
}

/// Small drafts fill the budget, and then some of them get an event that needs most of it.
fn large_among_full_drafts(size: usize) -> Vec<String> {
    let text = noise(size);
    let line = |n: usize| format!("{{\"k\":{},\"s\":\"{}\"}}\n", n % 50, &text[n * 4000..][..4000]);
    let mut requests = vec![lines(size / 4100, line); 8];
    let large = |k| list(size / 4, |_| "1".into()).replace("\"id\":1", &format!("\"k\":{k}"));
    requests.extend((0..4).map(large));
    requests
}

/// Stops the agent, and returns the most anonymous memory that it had, in MiB.
fn peak_until_stopped(agent: &mut Agent) -> usize {
    let mut peak_mib = 0;
    agent.terminate().unwrap();
    loop {
        peak_mib = peak_mib.max(agent.memory(Memory::Heap).unwrap_or(0) as usize >> 20);
        if let Some(exit) = agent.wait_for(Duration::ZERO).unwrap() {
            assert!(exit.success(), "{exit} at {peak_mib} MiB\n{}", agent.stderr());
            return peak_mib;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Delivers the requests' events as a backlog, so that no source's memory is in the figure. Returns
/// the peak in MiB, and how many events became dead letters.
fn deliver(requests: &[String], keys: &str) -> (usize, usize) {
    let config =
        |keys| format!("stop_timeout = '1h'\n{SOURCE}[sinks.lake]\ntype = 'files'\n{keys}");
    let site = Site::with_config(&config("path = 'blocked/out'\nformat = 'text'"));
    site.write("blocked", "");
    let (mut agent, address) = site.start();
    requests.iter().for_each(|body| assert_eq!(post(address, &[], body), 200));
    agent.kill().unwrap();

    site.write("agent.toml", config(keys));
    let mut capped = Command::new("sh");
    capped
        .args(["-c", "ulimit -d 1048576 && exec \"$0\" run agent.toml"])
        .arg(logweir_binary().unwrap());
    let mut agent = Agent::spawn(capped.current_dir(site.path(""))).unwrap();
    agent.address().unwrap();
    let peak = peak_until_stopped(&mut agent);
    assert!(!agent.stderr().contains("stay in the log"), "{}", agent.stderr());
    let count = |file| fs::read(file).unwrap().iter().filter(|byte| **byte == b'\n').count();
    (peak, site.files("data", ".jsonl").into_iter().map(count).sum())
}

fn check(is_wanted: impl Fn(&str) -> bool, size: usize, budget_mib: usize, formats: &[&str]) {
    let (mut over, cores) = (Vec::new(), std::thread::available_parallelism().unwrap().get());
    for Case { name, keys, requests } in CASES.iter().filter(|case| is_wanted(case.name)) {
        let requests = requests(size);
        for format in formats {
            let keys = format!("{keys}\nmemory = '{budget_mib}MiB'\nformat = {format}");
            let (peak, dead_letters) = deliver(&requests, &keys);
            println!("{name}, {format:?}: {peak} MiB, {dead_letters} dead letters");
            if peak > budget_mib + BASE_MIB + CORE_MIB * cores {
                over.push((name, format, peak));
            }
        }
    }
    assert!(over.is_empty(), "{over:?}");
}

#[test]
fn events_that_swell_when_decoded_stay_within_a_small_budget() {
    let names =
        ["padded list", "padded lines", "numbers", "many keys deep down", "wide partitions"];
    check(|name| names.contains(&name), 4 * MIB, 32, &["'orc'", "'parquet'"]);
}

#[test]
#[ignore = "takes several minutes"]
fn the_worst_events_of_the_largest_size_stay_within_the_default_budget() {
    let picked = std::env::var("WORST").unwrap_or_default();
    check(|name| name.contains(&picked), 32 * MIB, 256, &["'orc'", "'parquet'"]);
    let is_large = |name: &str| ["one string", "long partition values"].contains(&name);
    let formats =
        ["'text'", "'avro'\ncompression = 'snappy'", "'sequencefile'\ncompression = 'lz4'"];
    check(|name| is_large(name) && name.contains(&picked), 32 * MIB, 256, &formats);
}
