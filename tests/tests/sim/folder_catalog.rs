//! What others do to a table in a folder catalog, or to the log, at each call of a commit in turn.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;

use logweir::sinks::iceberg::IcebergOptions;
use logweir::sinks::{Delivery, FileSink, Goal, Step};
use logweir::wal::disk::Access;
use logweir::wal::{Channel, Disk, Options, Transaction};
use logweir_crashtest::sim::{LOG_DIR, SimClock, SimDisk};
use logweir_crashtest::{Findings, workload};

/// A log with a sink that keeps one snapshot.
struct Agent {
    delivery: Delivery,
    channel: Channel,
    clock: Arc<SimClock>,
}

impl Agent {
    fn start(disk: &SimDisk, log: &str) -> Self {
        let (mut options, clock) = (Options::default(), Arc::new(SimClock::default()));
        (options.disk, options.clock) = (Arc::new(disk.clone()), clock.clone());
        options.segment_bytes = 4096;
        let channel = Channel::open(log, options).unwrap();
        let mut options = IcebergOptions::new("/lake", "logs.web");
        options.keep_snapshots = 1;
        let sink = FileSink::new(options.try_into().unwrap()).unwrap();
        let delivery = Delivery::new(channel.consumer("lake").unwrap(), Box::new(sink));
        Self { delivery, channel, clock }
    }

    fn put(&self, id: u64) {
        let mut put = Transaction::new();
        put.push(workload::event(id).as_bytes());
        self.channel.try_commit(&mut put).unwrap();
    }

    fn drain(&mut self) {
        let is_drained = (0..20).any(|_| {
            self.clock.advance(Duration::from_secs(30));
            self.delivery.step(Goal::Drain).unwrap() == Step::Done
        });
        assert!(is_drained, "{:?}", self.delivery.trouble());
    }
}

/// The events that a query returns. No file of the table may be missing.
fn query(disk: &SimDisk) -> Vec<u64> {
    let mut findings = Findings::default();
    findings.read_tables(&disk.observer(), "/lake".as_ref()).unwrap();
    assert_eq!(findings.bad_files, []);
    findings.delivered.sort();
    findings.delivered
}

fn before_call(disk: SimDisk, call: u64, act: impl FnOnce(&SimDisk) + Send + 'static) {
    let hooked = disk.clone();
    let hook = move || if call == 0 { act(&disk) } else { before_call(disk, call - 1, act) };
    hooked.during_next_call(Some(Box::new(hook)));
}

/// Commits the event 0, and then the event 1 with `act` before one of its calls. It goes on to the
/// next call for as long as `act` says that it has acted.
fn sweep(act: fn(&SimDisk) -> bool, check: impl Fn(&SimDisk, Agent, u64)) {
    for call in 0.. {
        let (disk, (sender, has_acted)) = (SimDisk::new(0), mpsc::channel());
        let mut agent = Agent::start(&disk, LOG_DIR);
        agent.put(0);
        agent.drain();
        agent.put(1);
        before_call(disk.observer(), call, move |disk| sender.send(act(disk)).unwrap());
        agent.drain();
        disk.during_next_call(None);
        if has_acted.try_recv() != Ok(true) {
            return assert!(call > 30, "a commit has only {call} calls");
        }
        check(&disk, agent, call);
    }
}

fn remove_all(disk: &SimDisk, path: &Path) {
    match disk.list(path) {
        Ok(names) => names.iter().for_each(|name| remove_all(disk, &path.join(name))),
        Err(_) => disk.take_away(path).unwrap(),
    }
}

fn copy(disk: &SimDisk, from: &Path, to: &Path) {
    disk.create(to).unwrap().write_at(0, &disk.read(from).unwrap()).unwrap();
}

/// The commit brought the table back without its files, and released its events.
#[test]
fn a_table_that_is_dropped_during_a_commit_is_made_anew() {
    let drop_table =
        |disk: &SimDisk| (query(disk) == [0]).then(|| remove_all(disk, "/lake".as_ref())).is_some();
    sweep(drop_table, |disk, _, call| assert_eq!(query(disk), [1], "call {call}"));
}

/// Our number was free because that version had come and gone, and another slow writer had left the
/// version before it. That was taken for proof that ours was part of the history.
#[test]
fn a_commit_that_many_others_overtake_is_made_again() {
    let overtake = |disk: &SimDisk| {
        let [latest, later] =
            [2, 40].map(|it| format!("/lake/logs/web/metadata/v{it}.metadata.json"));
        (query(disk) == [0]).then(|| copy(disk, latest.as_ref(), later.as_ref())).is_some()
    };
    sweep(overtake, |disk, _, call| assert_eq!(query(disk), [0, 1], "call {call}"));
}

/// The backup names files and attempts that the original has gone on to commit.
#[test]
fn a_log_that_is_restored_from_the_middle_of_a_commit_deletes_no_live_file() {
    let back_up = |disk: &SimDisk| {
        disk.create_dirs("/backup".as_ref(), Access::Owner).unwrap();
        for name in disk.list(LOG_DIR.as_ref()).unwrap() {
            copy(disk, &Path::new(LOG_DIR).join(&name), &Path::new("/backup").join(&name));
        }
        true
    };
    sweep(back_up, |disk, mut original, call| {
        original.put(2);
        original.drain();
        let mut restored = Agent::start(disk, "/backup");
        restored.put(3);
        restored.drain();
        // The event is written again if the backup knows of no file for it.
        let found = query(disk);
        assert!(found == [0, 1, 2, 3] || found == [0, 1, 1, 2, 3], "call {call}: {found:?}");
    });
}
