//! How an event lands when decoding it would take more memory than the sink has.

use std::sync::Arc;

use logweir_sinks::format::Lines;
use logweir_sinks::{Delivery, FileSink, Filter, Goal, OnMismatch, Router, Routes, Rule};
use serde_json::{Value, json};

use crate::rig::{Rig, work};

const TOO_LARGE: &str = "the event is too large: writing it would take more than 24 MiB of memory";

/// An event may take 24 MiB, and a round 8 MiB.
fn small_rig(path: &str) -> Rig {
    let mut rig = Rig::new(path);
    rig.options.memory_bytes = 32 << 20;
    rig
}

/// Each number takes 33 bytes once it is decoded.
fn numbers(id: u64, count: usize) -> String {
    format!(r#"{{"id":{id},"o":{{"a":[{}1],"small":[2]}},"p":{}}}"#, "1,".repeat(count - 1), id % 2)
}

/// For each row, its `id`, the length of its list, and whether it has anything rescued.
fn outline(rig: &Rig) -> Vec<(u64, Option<usize>, bool)> {
    let outline = |row: &Value| {
        let len = row["o"]["a"].as_array().map(Vec::len);
        (row["id"].as_u64().unwrap(), len, row["_rescued"].is_string())
    };
    let mut rows: Vec<_> = rig.rows().iter().map(outline).collect();
    rows.sort();
    rows
}

fn reasons(rig: &Rig) -> Vec<String> {
    rig.dead_letters().iter().map(|letter| letter["reason"].as_str().unwrap().into()).collect()
}

#[test]
fn only_the_value_that_is_too_large_is_rescued() {
    let mut rig = small_rig("out");
    rig.land(&[&numbers(0, 1_000_000)]);
    let rescued = format!(r#"{{"o":{{"a":[{}1]}}}}"#, "1,".repeat(999_999));
    assert!(rig.rows() == [json!({ "id": 0, "o": { "small": [2] }, "p": 0, "_rescued": rescued })]);
    assert_eq!(Vec::from_iter(rig.tally().mismatches), [("o.a".into(), 1)]);
}

/// A new column has the drafts encoded again from the log, side by side and in other rounds.
#[test]
fn an_event_lands_the_same_among_others_and_when_it_is_encoded_again() {
    let counts = [1, 150_000, 150_000, 600_000, 1, 800_000, 600_000, 1];
    let expected: Vec<_> = (0..)
        .zip(counts)
        .map(|(id, len)| (id, (len < 700_000).then_some(len), len > 700_000))
        .collect();
    for encodes_again in [false, true] {
        let mut rig = small_rig("out/p=%{p}");
        rig.put((0..).zip(counts).map(|(id, count)| numbers(id, count)));
        rig.keep_up();
        if encodes_again {
            rig.put([r#"{"id":8,"p":0,"new":1}"#]);
        }
        rig.drain();
        assert_eq!((&outline(&rig)[..8], rig.files("out").len()), (&expected[..], 2));
    }
}

#[test]
fn a_value_is_never_dropped_for_its_size() {
    for policy in [OnMismatch::Ignore, OnMismatch::DeadLetter] {
        for schema in [None, Some("struct<id:int,o:struct<a:array<int>,small:array<int>>,p:int>")] {
            let mut rig = small_rig("out");
            (rig.options.tables.on_mismatch, rig.options.tables.schema) =
                (policy, schema.map(Into::into));
            rig.land(&[&numbers(0, 1_000_000), &numbers(1, 1)]);
            assert_eq!(outline(&rig), [(1, Some(1), false)]);
            assert!(matches!(&reasons(&rig)[..], [reason] if reason.starts_with(TOO_LARGE)));
        }
    }
}

#[test]
fn a_large_value_that_the_schema_ignores_or_takes_as_text_is_no_obstacle() {
    for (schema, text_len) in
        [("struct<id:int>", None), ("struct<id:int,o:string>", Some(2_000_019))]
    {
        let mut rig = small_rig("out");
        (rig.options.tables.on_mismatch, rig.options.tables.schema) =
            (OnMismatch::Ignore, Some(schema.into()));
        rig.land(&[&numbers(7, 1_000_000)]);
        let row = rig.rows().remove(0);
        assert_eq!((&row["id"], row["o"].as_str().map(str::len)), (&json!(7), text_len));
    }
}

#[test]
fn an_event_with_too_many_keys_is_filtered_placed_and_rescued_whole() {
    let rig = small_rig("out/p=%{p}");
    let body = format!(r#"{{{}"level":"warn","P":"x"}}"#, r#""":0,"#.repeat(1_100_000));
    rig.put([body.clone(), body.replace("warn", "info")]);
    let sink = Box::new(FileSink::new(rig.options.clone()).unwrap());
    let filter = Filter::any_of([Rule::default().equals("level", vec!["warn".into()])]);
    let (router, mut routes) = (Router::new(rig.channel.clone()), Routes::default());
    routes.sinks.entry("lake".into()).or_default().filter = Some(filter);
    router.apply(&routes).unwrap();
    work(
        &mut Delivery::new(rig.channel.consumer("lake").unwrap(), sink).routed_by(&router),
        Goal::Drain,
    );
    assert!(rig.rows_in("out/p=x") == [json!({ "_rescued": body })] && rig.files("out").len() == 1);
}

#[test]
fn what_is_too_large_even_as_text_is_a_dead_letter_in_any_format() {
    for is_columnar in [true, false] {
        let mut rig = small_rig("out");
        if !is_columnar {
            rig.options.format = Arc::new(Lines::default());
        }
        rig.land(&[&format!(r#"{{"s":"{}"}}"#, "x".repeat(13 << 20)), "{}"]);
        assert!(matches!(&reasons(&rig)[..], [reason] if reason.starts_with(TOO_LARGE)));
        assert_eq!(rig.tally().events, 1);
    }
}

#[test]
fn a_long_name_is_cut_in_counts_and_in_reasons() {
    let body = format!(r#"{{"{}":1}}"#, "k".repeat(100_000));
    let mut rig = Rig::new("out");
    rig.land(&[&body]);
    assert_eq!(Vec::from_iter(rig.tally().mismatches.keys().map(String::len)), [512]);
    rig.restart();
    rig.options.tables.on_mismatch = OnMismatch::DeadLetter;
    rig.land(&[&body]);
    assert!(reasons(&rig)[0].len() < 1000);
}

/// The text fits only if it starts a row group, and so goes into its column's dictionary.
#[cfg(feature = "parquet")]
#[test]
fn a_long_text_lands_in_parquet_between_other_rows() {
    let mut rig = Rig::new("out");
    rig.options.format = Arc::new(logweir_sinks::format::Parquet::default());
    rig.options.memory_bytes = 40 << 20;
    let bodies = [1, 9 << 20, 2].map(|len| format!(r#"{{"s":"{}"}}"#, "x".repeat(len)));
    rig.put(&bodies);
    rig.drain();
    let mut lines = Vec::new();
    logweir_sinks::format::Contents::open(&rig.files("out")[0]).unwrap().print(&mut lines).unwrap();
    assert!(lines == (bodies.join("\n") + "\n").as_bytes());
}
