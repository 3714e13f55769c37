//! What others do to a table in a folder catalog, at each call of a commit in turn.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use logweir::sinks::iceberg::IcebergOptions;
use logweir::sinks::{Delivery, FileSink, Goal, Step};
use logweir::wal::{Channel, Disk, Options, Transaction};
use logweir_crashtest::sim::{LOG_DIR, SimClock, SimDisk};
use logweir_crashtest::{Findings, workload};

const METADATA: &str = "/lake/logs/web/metadata";

fn findings(disk: &SimDisk) -> Findings {
    let mut findings = Findings::default();
    findings.read_tables(disk, "/lake".as_ref()).unwrap();
    findings.delivered.sort();
    findings
}

fn before_call(disk: SimDisk, call: u64, act: impl FnOnce(&SimDisk) + Send + 'static) {
    let hooked = disk.clone();
    let hook = move || if call == 0 { act(&disk) } else { before_call(disk, call - 1, act) };
    hooked.during_next_call(Some(Box::new(hook)));
}

/// Commits the events 0 and 1, with `act` at some call before the second has landed.
fn sweep(act: fn(&SimDisk), expected: &[u64]) {
    for call in 0.. {
        let (disk, clock) = (SimDisk::new(0), Arc::new(SimClock::default()));
        let mut options = Options::default();
        (options.disk, options.clock) = (Arc::new(disk.clone()), clock.clone());
        options.segment_bytes = 4096;
        let channel = Channel::open(LOG_DIR, options).unwrap();
        let sink = FileSink::new(IcebergOptions::new("/lake", "logs.web").try_into().unwrap());
        let mut delivery =
            Delivery::new(channel.consumer("lake").unwrap(), Box::new(sink.unwrap()));
        let mut deliver = |id| {
            let mut put = Transaction::new();
            put.push(workload::event(id).as_bytes());
            channel.try_commit(&mut put).unwrap();
            let is_drained = (0..20).any(|_| {
                clock.advance(Duration::from_secs(30));
                delivery.step(Goal::Drain).unwrap() == Step::Done
            });
            assert!(is_drained, "call {call}: {:?}", delivery.trouble());
        };
        deliver(0);
        let has_acted = Arc::new(AtomicBool::new(false));
        let noted = has_acted.clone();
        before_call(disk.observer(), call, move |disk| {
            if findings(disk).delivered == [0] {
                act(disk);
                noted.store(true, Ordering::SeqCst);
            }
        });
        deliver(1);
        if !has_acted.load(Ordering::SeqCst) {
            return assert!(call > 30, "a commit has only {call} calls");
        }
        let found = findings(&disk.observer());
        assert!(
            found.delivered == expected && found.bad_files.is_empty(),
            "call {call}: {found:?}"
        );
    }
}

fn remove_all(disk: &SimDisk, path: &Path) {
    match disk.list(path) {
        Ok(names) => names.iter().for_each(|name| remove_all(disk, &path.join(name))),
        Err(_) => disk.take_away(path).unwrap(),
    }
}

/// The commit brought the table back without its files, and released its events.
#[test]
fn a_table_that_is_dropped_during_a_commit_is_made_anew() {
    sweep(|disk| remove_all(disk, "/lake".as_ref()), &[1]);
}

/// Our number was free because that version had come and gone, and another slow writer had left the
/// version before it. That was taken for proof that ours was part of the history.
#[test]
fn a_commit_that_many_others_overtake_is_made_again() {
    let overtake = |disk: &SimDisk| {
        let version = |number: u64| PathBuf::from(format!("{METADATA}/v{number}.metadata.json"));
        let latest = disk.read(&version(2)).unwrap();
        disk.create(&version(40)).unwrap().write_at(0, &latest).unwrap();
    };
    sweep(overtake, &[0, 1]);
}
