//! Each event lands in exactly one visible file, whichever step of publishing fails.

use std::fs;
use std::io::ErrorKind;

use logweir_wal::sim::Call::{self, *};

use crate::rig::{Rig, seconds};

const ALL: &[Call] = &[Create, Write, Sync, SyncDir, Len, Rename, Remove];

#[test]
fn a_failure_at_any_step_keeps_the_events_until_they_land_once() {
    let faults: [&[Call]; 7] =
        [&[Create], &[Write], &[Sync], &[SyncDir], &[Rename], &[RenameReply, Len], &[Sync, Remove]];
    let cases = faults.into_iter().flat_map(|calls| [(calls, false), (calls, true)]);
    // The table's schema is written first, so a failure of everything strikes that.
    for ((calls, restarts), at) in cases.flat_map(|case| [(case, "/out/"), (case, "/out/p=")]) {
        let mut rig = Rig::new("out/p=%{p}");
        rig.disk.fail(calls, at);
        rig.put_numbered(0..100, 3);
        assert!(!rig.try_drain(), "{calls:?}");
        assert!(rig.trouble().contains("injected") && rig.backlog() == 100, "{calls:?}");
        assert!(rig.temporaries().len() <= 3, "{calls:?}");
        if restarts {
            rig.restart();
            rig.options.roll.count = Some(7);
        }
        rig.disk.heal();
        rig.drain();
        assert_eq!(rig.trouble(), "");
        rig.assert_once(0..100);
    }
}

#[test]
fn a_write_that_fails_between_stripes_has_the_file_written_again() {
    let mut rig = Rig::new("out");
    rig.set_stripe_bytes(1000);
    rig.put_numbered(0..100, 1);
    rig.keep_up();
    rig.disk.fail_with(ErrorKind::StorageFull, &[Write], "/out/");
    rig.put_numbered(100..200, 1);
    rig.keep_up();
    assert!(rig.trouble().starts_with("cannot write"));
    rig.disk.heal();
    rig.drain();
    assert_eq!((rig.row_counts(), rig.dead_letters()), (vec![200], vec![]));
}

#[test]
fn an_unwritable_folder_is_named_and_holds_up_no_other() {
    let mut rig = Rig::new("out/p=%{p}");
    fs::create_dir(rig.path("out")).unwrap();
    fs::write(rig.path("out/p=1"), "in the way").unwrap();
    for ids in [0..30, 30..60] {
        rig.put_numbered(ids, 3);
        assert!(!rig.try_drain());
    }
    assert!(rig.trouble().contains("out/p=1"), "{}", rig.trouble());
    assert_eq!((rig.ids_in("out/p=0").len(), rig.backlog()), (20, 20));

    fs::remove_file(rig.path("out/p=1")).unwrap();
    rig.drain();
    rig.assert_once(0..60);
}

/// The agent took the sink for failing, and stopped without draining the log.
#[test]
fn an_outage_that_was_only_seen_ends_with_the_next_file() {
    let mut rig = Rig::new("out");
    (rig.options.watch_interval, rig.options.roll.count) = (Some(seconds(10)), Some(20));
    fs::write(rig.path("out"), "in the way").unwrap();
    rig.put_numbered(0..10, 1);
    rig.keep_up();
    assert!(rig.trouble().starts_with("cannot create files in"), "{}", rig.trouble());

    fs::remove_file(rig.path("out")).unwrap();
    rig.put_numbered(10..30, 1);
    rig.keep_up();
    assert_eq!((rig.trouble(), rig.row_counts()), (String::new(), vec![20]));
}

/// The sink went on trying to remove a file that it had never been allowed to create.
#[test]
fn a_forbidden_destination_is_forgotten_once_the_path_is_corrected() {
    for kind in [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem] {
        let mut rig = Rig::new("forbidden");
        rig.disk.fail_with(kind, ALL, "/forbidden");
        rig.put_numbered(0..10, 1);
        assert!(!rig.try_drain());
        let trouble = rig.trouble();
        rig.restart();
        rig.options.path = "out".into();
        rig.drain();
        rig.assert_once(0..10);
        assert!(trouble.starts_with("cannot write a schema in"), "{trouble}");
    }
}

#[test]
fn a_rename_whose_reply_is_lost_is_found_to_have_worked() {
    let mut rig = Rig::new("out");
    rig.disk.fail(&[RenameReply], "/out/part");
    rig.put_numbered(0..10, 1);
    rig.drain();
    assert_eq!((rig.row_counts(), rig.tally().files), (vec![10], 1));
}

/// Leaves ten events in a temporary file whose intent is on record.
fn with_open_intent() -> Rig {
    let mut rig = Rig::new("out");
    rig.disk.fail(&[Rename], "/out/part");
    rig.put_numbered(0..10, 1);
    assert!(!rig.try_drain());
    rig.disk.heal();
    rig
}

#[test]
fn a_file_that_vanishes_after_its_intent_comes_back_under_its_name() {
    for restarts in [false, true] {
        let mut rig = with_open_intent();
        let name = rig.delivery().consumer().intents()[0].name.clone();
        fs::remove_dir_all(rig.path("out")).unwrap();
        if restarts {
            rig.restart();
        }
        rig.drain();
        assert_eq!(rig.files("out"), [std::path::Path::new(&name)]);
        rig.assert_once(0..10);
    }
}

#[test]
fn a_vanished_file_follows_a_changed_template() {
    let mut rig = with_open_intent();
    fs::remove_file(&rig.temporaries()[0]).unwrap();
    rig.restart();
    rig.options.path = "out/new/k=%{p}".into();
    rig.drain();
    assert_eq!(rig.folders(), ["new/k=0"]);
    rig.assert_once(0..10);
}

#[test]
fn a_vanished_file_follows_the_sink_to_a_table_with_other_types() {
    let mut rig = with_open_intent();
    fs::remove_file(&rig.temporaries()[0]).unwrap();
    rig.restart();
    (rig.options.path, rig.options.tables.schema) = ("new".into(), Some("struct<id:int>".into()));
    rig.drain();
    assert_eq!(rig.ids_in("new"), Vec::from_iter(0..10));
}

#[test]
fn an_intent_is_finished_where_it_began_when_the_template_changes() {
    let mut rig = with_open_intent();
    rig.restart();
    rig.options.path = "elsewhere".into();
    rig.put_numbered(10..12, 1);
    rig.drain();
    rig.assert_once(0..10);
    assert_eq!(rig.ids_in("elsewhere"), [10, 11]);
}

#[test]
fn a_temporary_file_is_removed_although_the_template_changed() {
    let mut rig = Rig::new("old/p=%{p}");
    rig.set_stripe_bytes(100);
    rig.put_numbered(0..100, 2);
    rig.keep_up();
    assert_eq!(rig.temporaries().len(), 2);
    rig.restart();
    rig.options.path = "out".into();
    rig.drain();
    assert!(rig.files("old").is_empty());
    rig.assert_once(0..100);
}

#[test]
fn published_files_that_are_moved_away_are_not_written_again() {
    let mut rig = Rig::new("out");
    rig.put_numbered(0..10, 1);
    rig.drain();
    fs::rename(rig.path("out"), rig.path("archive")).unwrap();
    rig.restart();
    rig.put_numbered(10..15, 1);
    rig.drain();
    rig.assert_once(10..15);
}

#[test]
fn two_logs_share_a_folder_without_touching_each_others_files() {
    let mut first = Rig::new("out");
    let mut second = Rig::new(first.path("out").to_str().unwrap());
    for (rig, ids) in [(&mut first, 0..50), (&mut second, 50..100)] {
        rig.set_stripe_bytes(100);
        rig.put_numbered(ids, 1);
        rig.keep_up();
    }
    assert_eq!(first.temporaries().len(), 2);
    second.restart();
    second.drain();
    assert_eq!(first.temporaries().len(), 1);
    first.drain();
    first.assert_once(0..100);
}
