//! What the file sink keeps in the log: its cost, its earlier form, and a log that is moved.

use std::fs;
use std::path::Path;

use logweir_sinks::dead_letters::DeadLetterWriter;
use logweir_sinks::{Due, FileNames, TallyHandle};
use logweir_wal::Update;
use logweir_wal::sim::Call;
use serde_json::json;

use crate::rig::{Rig, seconds};

/// An event for the table `t`, with columns whose names start with `prefix`.
fn wide(table: usize, prefix: &str, columns: usize) -> String {
    let fields: String = (0..columns).map(|index| format!(r#","{prefix}{index}":1"#)).collect();
    format!(r#"{{"t":"t{table}"{fields}}}"#)
}

fn log_bytes_written_for(rig: &mut Rig, bodies: Vec<String>) -> usize {
    rig.put(bodies);
    let before = rig.disk.written_bytes("/log/");
    rig.drain();
    rig.disk.written_bytes("/log/") - before
}

/// Every schema was stored again with each file.
#[test]
fn what_is_written_to_the_log_grows_in_proportion_to_the_tables() {
    let written = [200, 2000].map(|tables| {
        let mut rig = Rig::new("out/%{t}");
        let events = (0..tables).map(|table| wide(table, &format!("c{table}_"), 20));
        let for_all = log_bytes_written_for(&mut rig, events.collect());
        let for_one_more = (0..5).map(|_| log_bytes_written_for(&mut rig, vec![wide(0, "", 0)]));
        // Now and then the log rewrites all of its checkpoint.
        (for_all, for_one_more.min().unwrap())
    });
    let [(for_few, _), (for_many, for_one_more)] = written;
    assert!(for_many < 20 * for_few && for_one_more < 32 << 10, "{written:?}");
}

#[test]
fn once_schemas_fill_their_share_of_memory_new_fields_are_rescued() {
    let mut rig = Rig::new("out/%{t}");
    rig.options.memory_bytes = 32 << 20;
    let long_names = |table: usize| wide(table, &format!("{table:0250}"), 200);
    rig.put((0..120).map(long_names));
    rig.drain();
    let bytes = rig.schemas().iter().map(String::len).sum::<usize>();
    assert!((3 << 20..5 << 20).contains(&bytes), "{bytes}");
    for (table, row) in (0..120).map(|table| (table, rig.rows_in(&format!("out/t{table}")))) {
        let rescued = row[0]["_rescued"].as_str();
        let whole = rescued.map_or(row[0].clone(), |text| serde_json::from_str(text).unwrap());
        assert_eq!(whole, serde_json::from_str::<serde_json::Value>(&long_names(table)).unwrap());
    }
}

fn store_state(rig: &Rig, state: &str) {
    let update = Update { state: Some(state.as_bytes().into()), ..Update::default() };
    rig.channel.consumer("lake").unwrap().record(update).unwrap();
}

#[test]
fn every_part_of_a_first_version_state_becomes_memos() {
    let mut rig = Rig::new("out/dt=%Y");
    (rig.options.file_names, rig.options.success_marker) = (FileNames::Flume, Some(seconds(1)));
    let litter = ["out/dt=2020/.part.tmp", "log/dead-letters/lake/.dead-0-0.jsonl.tmp"];
    let original = "original/dead-letters/lake/.dead-0-0.jsonl.tmp";
    for path in litter.iter().chain([&original]).map(|path| rig.path(path)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let text = |path: &str| rig.path(path).to_str().unwrap().to_owned();
    let columns = json!([
        { "key": "n", "name": "n_2", "type": { "list": { "decimal": { "precision": 4, "scale": 1 } } }, "given": true },
        { "key": "id", "name": "id", "type": "double" },
    ]);
    let state = json!({
        "version": 1,
        "temporaries": [text(litter[0]), text(original)],
        "memos": { text("out"): { "columns": columns, "rescued_at": 1 } },
        "markers": { text("out/dt=2020"): 1 },
        "settling": { "hdfs://sim/out/part": 5 },
        "number": 9_000_000_000_000_i64,
    });
    store_state(&rig, &state.to_string());
    rig.keep_up();
    rig.restart();
    assert!(rig.delivery().consumer().state().is_empty());
    let settling = rig.delivery().consumer().memo("publish/settling/hdfs://sim/out/part");
    assert_eq!(settling.as_deref(), Some(&b"5"[..]));
    assert_eq!(rig.temporaries(), [rig.path(original)]);
    fs::remove_file(rig.path(original)).unwrap();
    fs::remove_file(rig.path("out/dt=2020/_SUCCESS")).unwrap();

    rig.land(&[r#"{"id":1}"#]);
    assert_eq!(rig.files("out"), [rig.path("out/dt=2024/part.9000000000001.orc")]);
    assert_eq!(rig.schemas(), ["struct<n_2:array<decimal(4,1)>,_rescued:string,id:double>"]);
}

#[test]
fn a_record_of_an_unknown_version_is_refused() {
    let mut rig = Rig::new("out");
    let memos = [("publish/version".into(), b"3"[..].into())].into();
    rig.channel.consumer("lake").unwrap().record(Update { memos, ..Update::default() }).unwrap();
    rig.keep_up();
    assert!(rig.trouble().contains("cannot read (version 3)"), "{}", rig.trouble());
}

#[test]
fn a_sink_keeps_its_own_state_beside_its_dead_letters() {
    for earlier in ["its own", r#"{"version":1,"temporaries":[],"memos":{}}"#] {
        let rig = Rig::new("out");
        store_state(&rig, earlier);
        rig.put(["bad"]);
        let mut log = rig.channel.consumer("lake").unwrap();
        let mut letters = DeadLetterWriter::recover(&log, TallyHandle::default()).unwrap();
        let state = Some(b"its own"[..].into());
        log.record(Update { state, ..Update::default() }).unwrap();
        log.take(1).unwrap().iter().for_each(|event| letters.add(&event, "it is bad", &log));
        letters.flush(Due::All, &mut log).unwrap();
        assert_eq!((&*log.state(), rig.dead_letters().len()), (&b"its own"[..], 1));
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// With a failed rename the file has an intent, and with a failed sync it is only a temporary one.
#[test]
fn a_log_that_is_moved_or_copied_finishes_its_own_dead_letters() {
    let faults: [&[Call]; 2] = [&[Call::Rename], &[Call::Sync, Call::Remove]];
    for (calls, is_moved) in faults.into_iter().flat_map(|calls| [(calls, false), (calls, true)]) {
        let mut original = Rig::new("out");
        original.disk.fail(calls, "dead-letters");
        original.put(["no JSON"]);
        assert!(!original.try_drain());
        original.restart();
        let unfinished = original.temporaries();
        assert_eq!(unfinished.len(), 1);

        let mut other = Rig::new("out");
        other.channel.close().unwrap();
        fs::remove_dir_all(other.path("log")).unwrap();
        copy_folder(&original.path("log"), &other.path("log"));
        if is_moved {
            fs::remove_dir_all(original.path("log")).unwrap();
        }
        other.restart();
        other.keep_up();
        assert_eq!(other.trouble(), "");
        other.drain();
        assert_eq!(other.dead_letters().len(), 1);
        assert!(is_moved || original.temporaries() == unfinished, "{calls:?}");
    }
}
