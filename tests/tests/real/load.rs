//! `logweir load` under SIGKILL.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use logweir_crashtest::real::{Agent, PATIENCE, logweir_binary};
use logweir_crashtest::{Checker, workload};

use crate::outcome::judge;

const INPUTS: [&str; 3] = ["a.json", "b.json.gz", "c.json"];
const EVENTS_PER_INPUT: u64 = 50_000;

fn write_inputs(dir: &Path, checker: &mut Checker) {
    for name in INPUTS {
        let ids = checker.next_ids(EVENTS_PER_INPUT);
        let mut bytes = workload::lines(ids.clone()).into_bytes();
        if name.ends_with(".gz") {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&bytes).unwrap();
            bytes = encoder.finish().unwrap();
        }
        fs::write(dir.join(name), bytes).unwrap();
        checker.acknowledged(ids);
    }
}

fn start_load(dir: &Path) -> Agent {
    let mut command = Command::new(logweir_binary().unwrap());
    command.current_dir(dir).arg("load").args(INPUTS);
    command.args(["--to", "out/hour=%H/service=%{service}"]);
    Agent::spawn(command.args(["--time-field", "ts", "--roll-size", "4KiB"])).unwrap()
}

fn published_files(dir: &Path) -> usize {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_orc = |path: &Path| path.extension().is_some_and(|extension| extension == "orc");
    paths.map(|path| if is_orc(&path) { 1 } else { published_files(&path) }).sum()
}

#[test]
fn a_load_that_is_killed_and_repeated_lands_every_event_once() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, out) = (dir.path(), dir.path().join("out"));
    let (mut checker, mut random) = (Checker::default(), fastrand::Rng::with_seed(2));
    write_inputs(dir, &mut checker);

    // Tying kills to progress makes them land mid-load on a machine of any speed.
    let (mut files_at_kills, mut first_file_after) = (Vec::new(), Duration::from_millis(50));
    for kill in 0..50 {
        let (files, started, mut load) = (published_files(&out), Instant::now(), start_load(dir));
        // No life goes on far past its first file, or one that is timed after a slow one could finish.
        let cut_short_at = (kill % 3 != 2).then(|| first_file_after.mul_f64(random.f64()));
        while cut_short_at.is_none_or(|at| started.elapsed() < at)
            && load.wait_for(Duration::ZERO).unwrap().is_none()
        {
            assert!(started.elapsed() < PATIENCE, "the load is stuck: {}", load.stderr());
            if published_files(&out) != files {
                first_file_after = started.elapsed();
                load.wait_for(Duration::from_micros(random.u64(..5000))).unwrap();
                break;
            }
        }
        if load.kill().unwrap().is_some() {
            break;
        }
        checker.crashed();
        files_at_kills.push(published_files(&out));
    }
    let mut load = start_load(dir);
    // Broken events make the exit code 1, if this run meets any.
    assert!(matches!(load.wait().unwrap().code(), Some(0 | 1)), "{}", load.stderr());

    let mut logs = fs::read_dir(out.join(".logweir")).unwrap().map(|entry| entry.unwrap().path());
    let verdict = judge(&checker, &out, &logs.find(|path| path.is_dir()).unwrap(), "load");
    assert!(verdict.passed(), "{verdict}\n{}", load.stderr());

    let files = published_files(&out);
    println!("files at each kill: {files_at_kills:?}, of {files}");
    files_at_kills.retain(|count| (1..files).contains(count));
    files_at_kills.dedup();
    assert!(files_at_kills.len() >= 3, "too few kills landed mid-load: {files_at_kills:?}");
}
