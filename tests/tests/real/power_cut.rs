//! Power cuts on real file systems.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logweir::wal::{Channel, Disk, LocalDisk, Options, Transaction};
use logweir_crashtest::real::{Agent, FileSystem, Image, PATIENCE, logweir_binary};
use logweir_crashtest::{Checker, Findings, Verdict, workload};
use logweir_wal::sim::FaultyDisk;

use crate::command::Harness;

#[track_caller]
fn assert_cleaned_up(harness: &Harness) {
    let (dir, started) = (harness.dir().to_str().unwrap(), Instant::now());
    assert!(!fs::read_to_string("/proc/mounts").unwrap().contains(dir));
    // The kernel frees a detached device only once its last user has closed it.
    let devices = || Command::new("losetup").arg("--all").output().unwrap().stdout;
    while String::from_utf8_lossy(&devices()).contains(dir) {
        assert!(started.elapsed() < PATIENCE, "a loop device is still attached in {dir}");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(harness.scratch_folders().is_empty());
}

fn survives_power_cuts(flags: &str) {
    let harness = Harness::new();
    let text = harness.run(&format!("power-cut {flags} --cuts 15 --seed 1"), 0);
    assert_eq!(text.matches("15 crashes survived").count(), 2);
    assert_cleaned_up(&harness);
}

#[test]
#[ignore = "needs root and loop devices"]
fn the_agent_survives_power_cuts_on_ext4() {
    survives_power_cuts("--fs ext4");
}

#[test]
#[ignore = "needs root and loop devices"]
fn the_agent_survives_power_cuts_on_xfs() {
    survives_power_cuts("--fs xfs");
}

#[test]
#[ignore = "needs root and loop devices"]
fn tables_in_a_folder_catalog_survive_power_cuts() {
    survives_power_cuts("--catalog folder");
}

#[test]
#[ignore = "needs root and loop devices"]
fn an_interrupted_run_unmounts_its_image_and_removes_it() {
    let (harness, started) = (Harness::new(), Instant::now());
    let mut run = Agent::spawn(&mut harness.command("power-cut --cuts 1000")).unwrap();
    while !harness.scratch_folders().iter().any(|scratch| scratch.join("disk/out").exists()) {
        assert_eq!(run.wait_for(Duration::from_millis(10)).unwrap(), None, "{}", run.stderr());
        assert!(started.elapsed() < PATIENCE);
    }
    run.terminate().unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_cleaned_up(&harness);
}

/// Commits events to a log through `disk`, cuts the power, and lets the agent land what is left.
fn cut_power_under_a_log(kind: FileSystem, disk: Arc<dyn Disk>) -> Verdict {
    let scratch = tempfile::tempdir().unwrap();
    let mut image = Image::create(&scratch.path().join("disk"), kind, 512 << 20).unwrap();
    let (log, mut checker) = (image.dir().join("data/main"), Checker::default());
    let mut options = Options::default();
    options.disk = disk;
    let channel = Channel::open(&log, options).unwrap();
    for _ in 0..10 {
        let (ids, mut put) = (checker.next_ids(10), Transaction::new());
        for id in ids.clone() {
            put.push(workload::event(id).as_bytes());
        }
        channel.commit(&mut put).unwrap();
        checker.acknowledged(ids);
    }
    image.cut_power().unwrap();
    checker.crashed();
    let _ = channel.close();
    drop(channel);
    image.remount().unwrap();

    let config = image.dir().join("agent.toml");
    let text = "sources.web = { type = 'http', listen = 0 }\nsinks.lake = { type = 'files', path = 'out' }";
    fs::write(&config, text).unwrap();
    let mut agent = Agent::start(&logweir_binary().unwrap(), &config).unwrap();
    agent.address().unwrap();
    agent.stop().unwrap();
    let mut findings = Findings::default();
    findings.read(&LocalDisk, &image.dir().join("out")).unwrap();
    checker.judge(&findings, 0)
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_power_cut_loses_events_exactly_when_syncs_are_dropped() {
    for kind in [FileSystem::Ext4, FileSystem::Xfs] {
        let honest = cut_power_under_a_log(kind, Arc::new(LocalDisk));
        // This disk skips every fsync.
        let careless = cut_power_under_a_log(kind, Arc::new(FaultyDisk::default()));
        println!("{kind:?} with syncs: {honest}\n{kind:?} without: {careless}");
        assert!(honest.passed() && !careless.lost.is_empty());
    }
}
