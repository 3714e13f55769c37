//! Events that cannot be delivered are kept whole, and block no other.

mod room;

use std::fs;

use logweir_sinks::Step;
use logweir_wal::sim::Call;
use serde_json::json;

use crate::rig::{Rig, seconds};

#[test]
fn a_dead_letter_has_the_bytes_the_headers_and_the_reason() {
    let mut rig = Rig::new("out");
    rig.put_with_headers("[1]", &[("host", "a")]);
    rig.put([&b"\xff\x00"[..], b"", br#"{"id":0}"#]);
    rig.drain();
    let letters = rig.dead_letters();
    assert_eq!(
        (&letters[0]["body"], &letters[0]["headers"]),
        (&json!("[1]"), &json!({"host": "a"}))
    );
    assert_eq!(letters[0]["received"], "2024-03-05T07:08:09Z");
    assert!(letters[0]["reason"].as_str().unwrap().contains("not an object"));
    assert_eq!((&letters[1]["body_base64"], &letters[2]["body"]), (&json!("/wA="), &json!("")));
    assert_eq!(rig.tally().dead_letters, 3);
    rig.assert_once(0..1);
}

/// Only the last value was kept, though templates read the first.
#[test]
fn a_repeated_header_keeps_all_of_its_values() {
    let mut rig = Rig::new("out");
    rig.put_with_headers("bad", &[("via", "a"), ("via", "b")]);
    rig.drain();
    let line = fs::read_to_string(&rig.files("log/dead-letters")[0]).unwrap();
    assert!(line.contains(r#""headers":{"via":"a","via":"b"}"#), "{line}");
}

#[test]
fn dead_letters_are_published_within_seconds_and_make_no_empty_file() {
    let mut rig = Rig::new("out");
    rig.put(["bad", "worse"]);
    assert_eq!(rig.keep_up(), Step::Idle(seconds(5)));
    rig.clock.advance(seconds(5));
    rig.keep_up();
    assert_eq!((rig.dead_letters().len(), rig.backlog(), rig.files("out")), (2, 0, vec![]));
}

#[test]
fn the_log_keeps_a_bad_event_while_dead_letters_cannot_be_stored() {
    for call in [Call::Create, Call::Write, Call::Sync, Call::Rename] {
        for restarts in [false, true] {
            let mut rig = Rig::new("out");
            rig.disk.fail(&[call], "/dead-letters/");
            rig.put([r#"{"id":0}"#, "bad", r#"{"id":1}"#]);
            assert!(!rig.try_drain());
            assert!(rig.trouble().contains("dead-letters") && rig.backlog() == 1, "{call:?}");
            if restarts {
                rig.restart();
            }
            rig.disk.heal();
            rig.drain();
            assert_eq!(rig.dead_letters().len(), 1);
            rig.assert_once(0..2);
        }
    }
}

#[test]
fn a_dead_letter_file_that_vanishes_after_its_intent_is_written_again() {
    let mut rig = Rig::new("out");
    rig.disk.fail(&[Call::Rename], "/dead-letters/");
    rig.put([r#"{"id":0}"#, "bad"]);
    assert!(!rig.try_drain());
    fs::remove_file(&rig.temporaries()[0]).unwrap();
    rig.disk.heal();
    rig.drain();
    assert_eq!(rig.dead_letters().len(), 1);
    rig.assert_once(0..1);
}
