//! What a destination holds or forbids, and the check that finds it out beforehand.

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::sync::Arc;

use logweir_sinks::store::LocalStore;
use logweir_sinks::{FileNames, FileSink, Sink};
use logweir_wal::sim::Call::*;
use serde_json::json;

use crate::rig::{Rig, seconds};

fn check(rig: &mut Rig) -> Result<(), String> {
    rig.options.store = Some(Arc::new(LocalStore(Arc::new(rig.disk.clone()))));
    FileSink::new(rig.options.clone()).unwrap().check().map(drop).map_err(|error| error.to_string())
}

#[test]
fn the_check_fails_at_any_step_of_delivery_and_leaves_nothing() {
    for call in [Create, Write, Sync, SyncDir, Len, Rename, RenameReply, Map] {
        let mut rig = Rig::new("out/dt=%Y");
        rig.options.success_marker = Some(seconds(1));
        rig.disk.fail(&[call], "/out");
        let problem = check(&mut rig).expect_err(&format!("{call:?} is not tried"));
        assert!(problem.contains("injected") && problem.contains("/out"), "{problem}");

        rig.disk.heal();
        assert_eq!(check(&mut rig), Ok(()));
        assert_eq!(fs::read_dir(rig.path("out")).unwrap().count(), 0, "{call:?}");
    }
}

/// Lengths on both sides of the limit, with the longest names that a file can have on its way.
#[test]
fn a_path_that_is_too_long_makes_a_dead_letter_and_holds_up_nothing() {
    for style in [FileNames::Unique, FileNames::Flume, FileNames::FlumeRollTime] {
        let mut rig = Rig::new(&format!("out/{}%{{last}}/%Y", "%{long}/".repeat(15)));
        (rig.options.file_names, rig.options.success_marker) = (style, Some(seconds(0)));
        rig.options.in_use_suffix = ".x".repeat(20);
        let event =
            |id: usize| json!({ "id": id, "long": "l".repeat(255), "last": "l".repeat(1 + id) });
        rig.put((0..255).map(|id| event(id).to_string()));
        rig.drain();

        let (landed, letters) = (rig.files("out"), rig.dead_letters());
        let landed = landed.iter().filter(|path| !path.ends_with("_SUCCESS")).count();
        assert!(landed > 0 && landed + letters.len() == 255, "{style:?}: {landed}");
        assert!(letters[0].to_string().contains("1 bytes longer than the store allows"));
    }
}

#[test]
fn a_path_that_is_too_long_for_any_event_is_refused() {
    let folders = |count| "/0123456789".repeat(count);
    let cases = [
        ("out", 300, 373),
        #[cfg(feature = "hdfs")]
        ("hdfs://127.0.0.1:1", 720, 727),
        #[cfg(feature = "s3")]
        ("s3://bucket", 88, 93),
    ];
    for (start, fitting, excessive) in cases {
        let rig = Rig::new(&format!("{start}/%Y{}", folders(fitting)));
        assert!(FileSink::new(rig.options.clone()).is_ok(), "{start}");
        let rig = Rig::new(&format!("{start}/%Y{}", folders(excessive)));
        assert!(rig.refusal().contains("longer than its store allows"), "{start}");
    }
}

fn with_old_files() -> Rig {
    let (mut old, rig) = (Rig::new("out/p=%{p}"), Rig::new("out/p=%{p}"));
    old.land(&[r#"{"p":"open","old":1,"id":0}"#, r#"{"p":"locked","id":1}"#]);
    fs::rename(old.path("out"), rig.path("out")).unwrap();
    rig
}

#[test]
fn a_file_that_may_not_be_read_is_passed_over() {
    let mut rig = with_old_files();
    rig.disk.fail_with(PermissionDenied, &[Map], "p=locked");
    rig.land(&[r#"{"p":"z","id":2}"#]);
    assert!(rig.schemas()[2].starts_with("struct<old:bigint,id:bigint"), "{:?}", rig.schemas());
}

#[test]
fn no_columns_are_settled_while_the_whole_store_is_unreadable() {
    for (kind, calls) in [(PermissionDenied, &[Map, Len][..]), (std::io::ErrorKind::Other, &[Map])]
    {
        let mut rig = with_old_files();
        rig.disk.fail_with(kind, calls, "/out/");
        rig.put([r#"{"p":"z","id":2}"#]);
        assert!(!rig.try_drain());
        rig.disk.heal();
        rig.drain();
        assert!(rig.schemas()[2].starts_with("struct<old:bigint,id:bigint"), "{kind:?}");
    }
}
