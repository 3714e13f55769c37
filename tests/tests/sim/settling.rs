//! What happens to one file on a simulated HDFS between its rename and its acknowledgement.

use std::sync::Arc;
use std::time::Duration;

use logweir::sinks::{Delivery, FileSink, FileSinkOptions, Goal, Step};
use logweir::wal::{Channel, Clock, Options, Transaction};
use logweir_crashtest::sim::{LOG_DIR, Mishap, SimClock, SimDisk, SimStore, StoreKind};
use logweir_crashtest::workload;

const POWER_CUT: Mishap = Mishap::DataNodePowerCut(seconds(30));

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

struct Rig {
    options: FileSinkOptions,
    clock: Arc<SimClock>,
    disk: SimDisk,
    store: SimStore,
    process: Option<(Delivery, Channel)>,
}

impl Rig {
    /// One event is published at time zero, and settles for 45 seconds.
    fn settling(change: impl FnOnce(&mut FileSinkOptions)) -> Self {
        let clock = Arc::<SimClock>::default();
        let mut options = FileSinkOptions::new("hdfs://sim/out");
        options.watch_interval = None;
        options.roll.count = Some(1);
        change(&mut options);
        let store = SimStore::new(StoreKind::Hdfs, clock.clone());
        let mut rig = Self { options, clock, disk: SimDisk::new(1), store, process: None };
        rig.restart();
        rig.put(0);
        rig.run_until(0);
        assert_eq!((rig.paths().len(), rig.backlog()), (1, 1));
        rig
    }

    fn restart(&mut self) {
        self.disk.kill();
        self.process = None;
        let disk = self.disk.restart();
        self.options.store = Some(self.store.client(&disk, None));
        let mut options = Options::default();
        options.disk = Arc::new(disk);
        options.clock = self.clock.clone();
        options.segment_bytes = 4096;
        let channel = Channel::open(LOG_DIR, options).unwrap();
        let sink = Box::new(FileSink::new(self.options.clone()).unwrap());
        self.process = Some((Delivery::new(channel.consumer("lake").unwrap(), sink), channel));
    }

    fn put(&self, id: u64) {
        let mut put = Transaction::new();
        put.push(workload::event(id).as_bytes());
        self.process.as_ref().unwrap().1.try_commit(&mut put).unwrap();
    }

    fn delivery(&mut self) -> &mut Delivery {
        &mut self.process.as_mut().unwrap().0
    }

    /// Steps only when the sink asks for it, up to this second.
    fn run_until(&mut self, second: u64) {
        for _ in 0..1000 {
            let step = self.delivery().step(Goal::KeepUp).unwrap();
            let (Step::Idle(pause) | Step::Paused(pause)) = step else { continue };
            let left = seconds(second) - self.clock.elapsed();
            self.clock.advance(pause.min(left));
            if pause > left {
                return;
            }
        }
        panic!("the sink spins");
    }

    fn backlog(&mut self) -> u64 {
        self.delivery().consumer().backlog()
    }

    fn files(&self) -> Vec<(String, Option<Vec<u8>>)> {
        let files = self.store.files().into_iter();
        files.filter(|(path, _)| !path.contains("/.logweir-schema/")).collect()
    }

    fn paths(&self) -> Vec<String> {
        self.files().into_iter().map(|(path, _)| path).collect()
    }

    /// Checks that the log is drained into one sound file, and returns its path.
    #[track_caller]
    fn only_file(&mut self) -> String {
        assert_eq!(self.backlog(), 0);
        let [(path, Some(_))] = &self.files()[..] else { panic!("{:?}", self.paths()) };
        path.clone()
    }
}

#[test]
fn a_damaged_file_is_written_again_under_its_name() {
    let mut rig = Rig::settling(|_| {});
    let first = rig.paths().remove(0);
    rig.store.inject(0, POWER_CUT);
    rig.run_until(89);
    assert_eq!(rig.backlog(), 1, "the new copy settles too");
    rig.run_until(91);
    assert_eq!(rig.only_file(), first);
}

/// The new copy once had the old name, so the removal took it, and it counted as moved by a job.
#[test]
fn a_removal_that_arrives_late_spares_the_new_copy() {
    let mut rig = Rig::settling(|_| {});
    rig.store.inject(0, POWER_CUT);
    for _trial_file_and_damaged_file in 0..2 {
        rig.store.inject(0, Mishap::LateCall(seconds(20)));
    }
    rig.run_until(100);
    rig.only_file();
}

#[test]
fn a_file_is_left_alone_while_its_data_nodes_are_down() {
    let mut rig = Rig::settling(|_| {});
    let first = rig.paths().remove(0);
    rig.store.inject(0, Mishap::DataNodesDown(seconds(100)));
    rig.run_until(99);
    assert!(rig.paths().contains(&first) && rig.backlog() == 1);
    rig.run_until(111);
    assert_eq!(rig.only_file(), first);
}

#[test]
fn the_trial_file_goes_when_the_data_nodes_return_just_before_it() {
    let mut rig = Rig::settling(|_| {});
    rig.store.inject(0, Mishap::DataNodesDown(seconds(100)));
    rig.store.inject(1, Mishap::DataNodesDown(Duration::ZERO));
    rig.run_until(46);
    rig.only_file();
}

#[test]
fn an_outage_is_one_trouble_and_its_retries_slow_down() {
    let mut rig = Rig::settling(|_| {});
    rig.store.inject(0, Mishap::Outage(seconds(200)));
    let calls = rig.disk.calls();
    rig.run_until(145);
    assert!(rig.delivery().trouble().is_some_and(|trouble| trouble.lasted > seconds(80)));
    assert!(rig.disk.calls() - calls < 30);
}

#[test]
fn a_file_that_a_job_has_moved_is_not_written_again_after_a_restart() {
    let mut rig = Rig::settling(|_| {});
    rig.store.take_away(&rig.paths()[0]);
    rig.restart();
    rig.run_until(46);
    assert_eq!((rig.backlog(), rig.paths()), (0, vec![]));
}

#[test]
fn a_restart_goes_on_with_the_settling_time() {
    let mut rig = Rig::settling(|_| {});
    rig.run_until(30);
    rig.restart();
    rig.run_until(44);
    assert_eq!(rig.backlog(), 1);
    rig.run_until(46);
    rig.only_file();
}

#[test]
fn a_clock_step_neither_shortens_a_running_timer_nor_stretches_a_resumed_one() {
    let hour = 3_600_000_000_000;
    let mut rig = Rig::settling(|_| {});
    rig.clock.step_wall(hour);
    rig.run_until(44);
    assert_eq!(rig.backlog(), 1);
    rig.clock.step_wall(-2 * hour);
    for second in [60, 80, 90] {
        rig.restart();
        rig.run_until(second);
    }
    rig.only_file();
}

#[test]
fn a_marker_waits_until_its_partition_has_settled() {
    let mut rig = Rig::settling(|options| {
        options.path = "hdfs://sim/out/second=%s".into();
        options.success_marker = Some(seconds(1));
    });
    let has_marker = |rig: &Rig| rig.paths().iter().any(|path| path.ends_with("/_SUCCESS"));
    rig.run_until(44);
    assert!(!has_marker(&rig));
    rig.run_until(47);
    assert!(has_marker(&rig));
}

/// A table that is new to the sink takes its columns from the files that are there.
#[test]
fn a_damaged_file_does_not_block_the_adoption_of_its_table() {
    let mut rig = Rig::settling(|options| options.tables.schema = Some("struct<id:bigint>".into()));
    rig.store.inject(0, POWER_CUT);
    rig.options.tables.schema = None;
    rig.restart();
    rig.put(1);
    rig.run_until(200);
    assert_eq!(rig.backlog(), 0);
}
