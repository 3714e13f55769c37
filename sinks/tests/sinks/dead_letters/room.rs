//! Dead letters on a disk that fills up.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use logweir_sinks::dead_letters::{DeadLetterWriter, NoRoom};
use logweir_sinks::{Delivery, Due, FileSink, Goal, Router, Routes, TallyHandle};
use logweir_wal::Options;

use crate::rig::{Rig, seconds, work};

const KIB: u64 = 1 << 10;
const LOG_BYTES: u64 = 1024 * KIB;
const FREE_BYTES_MIN: u64 = 512 * KIB;

/// The free space of a disk that has this size and holds only one folder.
struct SmallDisk {
    root: PathBuf,
    size_bytes: AtomicU64,
}

fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_under(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

impl SmallDisk {
    fn free_bytes(&self) -> u64 {
        self.size_bytes.load(SeqCst).saturating_sub(bytes_under(&self.root))
    }
}

fn on_disk_of(size_bytes: u64, free_bytes_min: u64) -> (Rig, Arc<SmallDisk>) {
    let mut options = Options::default();
    options.bytes_max = LOG_BYTES;
    options.free_bytes_min = free_bytes_min;
    let rig = Rig::with_log("out", options);
    let disk = Arc::new(SmallDisk { root: rig.path("log"), size_bytes: size_bytes.into() });
    let measured = disk.clone();
    rig.disk.set_free_bytes(move || measured.free_bytes());
    (rig, disk)
}

fn work_for_ten_seconds(rig: &mut Rig) {
    rig.keep_up();
    rig.clock.advance(seconds(10));
    rig.keep_up();
}

/// Returns how many bad events it took.
fn fill_with_dead_letters(rig: &mut Rig) -> u64 {
    for round in 1..100 {
        rig.put(["bad"; 1000]);
        work_for_ten_seconds(rig);
        if NoRoom::is_cause_of(&rig.trouble()) {
            return round * 1000;
        }
    }
    panic!("the dead letters have no bound");
}

/// They once took all of the disk, after which good events were refused too.
#[test]
fn without_room_bad_events_wait_and_good_ones_go_on() {
    let (mut rig, disk) = on_disk_of(6 * LOG_BYTES, FREE_BYTES_MIN);
    rig.options.roll.count = Some(10);
    let bad = fill_with_dead_letters(&mut rig);
    assert!(rig.trouble().contains(rig.path("log/dead-letters/lake").to_str().unwrap()));
    let log_growth = LOG_BYTES - rig.channel.status().kept_bytes;
    let spare = disk.free_bytes() - log_growth;
    assert!((FREE_BYTES_MIN..FREE_BYTES_MIN + KIB).contains(&spare), "{spare}");

    rig.put(vec!["bad"; 20_000]);
    rig.put_numbered(0..10, 1);
    work_for_ten_seconds(&mut rig);
    rig.assert_once(0..10);
    let written = rig.dead_letters().len() as u64;
    assert_eq!((written + rig.backlog(), rig.temporaries().len()), (bad + 20_000, 0));

    let discarded = rig.dead_letters();
    rig.files("log/dead-letters").iter().for_each(|file| fs::remove_file(file).unwrap());
    disk.size_bytes.fetch_add(4 * LOG_BYTES, SeqCst);
    work_for_ten_seconds(&mut rig);
    assert_eq!((rig.trouble(), rig.backlog()), (String::new(), 0));
    let letters = discarded.into_iter().chain(rig.dead_letters());
    assert!(letters.map(|letter| letter["position"].as_u64().unwrap()).eq(0..bad + 20_000));
}

/// It used to start over at each try, so it never got as far as publishing a file.
#[test]
fn a_member_of_a_group_keeps_its_open_files_while_there_is_no_room() {
    let (mut rig, _disk) = on_disk_of(6 * LOG_BYTES, FREE_BYTES_MIN);
    rig.options.roll.interval = Some(seconds(25));
    fill_with_dead_letters(&mut rig);
    rig.restart();
    let (router, mut routes) = (Router::new(rig.channel.clone()), Routes::default());
    for (name, priority) in [("lake", 1), ("standby", 0)] {
        let route = routes.sinks.entry(name.into()).or_default();
        (route.group, route.priority) = (Some("g".into()), priority);
    }
    router.apply(&routes).unwrap();
    let sink = Box::new(FileSink::new(rig.options.clone()).unwrap());
    let mut member = Delivery::new(rig.channel.consumer("lake").unwrap(), sink).routed_by(&router);
    rig.put_numbered(0..10, 1);
    for _ in 0..5 {
        work(&mut member, Goal::KeepUp);
        rig.clock.advance(seconds(10));
    }
    rig.assert_once(0..10);
}

#[test]
fn on_a_disk_smaller_than_the_default_they_take_half_of_what_is_free() {
    let (mut rig, disk) = on_disk_of(4 * LOG_BYTES, Options::default().free_bytes_min);
    fill_with_dead_letters(&mut rig);
    let taken = bytes_under(&rig.path("log/dead-letters"));
    let free = disk.free_bytes();
    assert!(taken > LOG_BYTES && (taken..taken + 200 * KIB).contains(&free), "{taken}, {free}");
}

/// Otherwise the log could never shrink past it, and there would be nothing to discard.
#[test]
fn a_first_letter_fits_even_below_min_free_space() {
    let (mut rig, disk) = on_disk_of(6 * LOG_BYTES, FREE_BYTES_MIN);
    rig.put(["bad"]);
    disk.size_bytes.store(bytes_under(&rig.path("log")) + FREE_BYTES_MIN / 2, SeqCst);
    rig.drain();
    assert_eq!(rig.dead_letters().len(), 1);
}

#[test]
fn a_writer_without_room_takes_more_and_holds_only_so_many_reasons() {
    let (rig, disk) = on_disk_of(6 * LOG_BYTES, FREE_BYTES_MIN);
    let mut log = rig.channel.consumer("own").unwrap();
    let mut writer = DeadLetterWriter::recover(&log, TallyHandle::default()).unwrap();
    rig.put(["bad"; 5000]);
    disk.size_bytes.store(0, SeqCst);
    let reason_of = |position: u64| format!("{position:>2000}");
    while let Some(batch) = log.try_take(500).unwrap() {
        batch.iter().for_each(|event| writer.add(&event, &reason_of(event.position()), &log));
        let outlook = writer.flush(Due::All, &mut log).unwrap();
        assert!(outlook.stalled.unwrap().is::<NoRoom>() && !outlook.saturated);
    }

    disk.size_bytes.store(1 << 30, SeqCst);
    rig.clock.advance(seconds(10));
    assert!(writer.flush(Due::Timers, &mut log).unwrap().stalled.is_none());
    let letters = rig.dead_letters();
    assert_eq!((letters.len(), log.backlog(), rig.files("log/dead-letters").len()), (5000, 0, 2));
    assert_eq!(letters[3999]["reason"], reason_of(3999));
    assert!(letters[4999]["reason"].as_str().unwrap().starts_with("its reason was not kept"));
}
