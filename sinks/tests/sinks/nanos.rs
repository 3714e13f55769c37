//! Tables whose files hold microseconds, and the columns for finer digits.

use std::sync::Arc;

use logweir_sinks::format::{Contents, Parquet};
use serde_json::{Value, json};

use crate::rig::Rig;

const FINE: &str = "2024-03-05T07:08:09.123456789Z";
const CUT: &str = "2024-03-05T07:08:09.123456Z";

fn parquet_rig() -> Rig {
    let mut rig = Rig::new("out");
    rig.options.format = Arc::new(Parquet::default());
    rig
}

/// Lands the events as one file, and returns its columns' names and its rows.
fn land(rig: &mut Rig, events: &[Value]) -> (String, Vec<Value>) {
    for event in events {
        rig.put([event.to_string()]);
        rig.keep_up();
    }
    rig.drain();
    let (contents, mut lines) = (Contents::open(&rig.files("out").pop().unwrap()).unwrap(), vec![]);
    let names: Vec<_> = contents.fields().unwrap().into_iter().map(|field| field.name).collect();
    contents.print(&mut lines).unwrap();
    let rows = serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap);
    (names.join(" "), rows.collect())
}

#[test]
fn a_time_gains_its_column_with_the_first_finer_digits_and_keeps_it() {
    let declared = "struct<ts:timestamp,l:array<struct<at:timestamp>>>";
    for schema in [None, Some(declared.to_owned())] {
        let mut rig = parquet_rig();
        rig.options.tables.schema = schema;
        let event = |time| json!({ "l": [{ "at": time }], "ts": time });
        assert!(!land(&mut rig, &[event(CUT)]).0.contains("nanos"));
        for _ in 0..2 {
            let (names, rows) = land(&mut rig, &[event(CUT), event(FINE)]);
            assert!(names.ends_with("_rescued ts_nanos"), "{names}");
            let split =
                json!({ "ts": CUT, "ts_nanos": 789, "l": [{ "at": CUT, "at_nanos": 789 }] });
            assert_eq!(rows, [event(CUT), split]);
            rig.restart();
        }
    }
}

#[test]
fn an_epoch_in_nanoseconds_and_a_time_before_1970_are_split_too() {
    let mut rig = parquet_rig();
    (rig.options.time.field, rig.options.tables.columns_max) = (Some("ts".into()), 1);
    let events = [
        json!({ "ts": 1_709_622_489_123_456_789_i64 }),
        json!({ "ts": "1969-01-01T00:00:00.000000001Z" }),
    ];
    assert_eq!(
        land(&mut rig, &events).1,
        [
            json!({ "ts": CUT, "ts_nanos": 789 }),
            json!({ "ts": "1969-01-01T00:00:00Z", "ts_nanos": 1 })
        ]
    );
}

#[test]
fn a_field_of_the_events_keeps_the_name_in_either_order() {
    let (time, own) = (json!({ "ts": FINE }), json!({ "ts_nanos": 5 }));
    for events in [[time.clone(), own.clone()], [own.clone(), time]] {
        let rows = land(&mut parquet_rig(), &events).1;
        assert!(rows.contains(&own) && rows.contains(&json!({ "ts": CUT, "ts_nanos_2": 789 })));
    }
}

#[test]
fn a_time_that_becomes_a_string_loses_the_column_again() {
    let events = [json!({ "ts": FINE }), json!({ "ts": "never" })];
    assert_eq!(land(&mut parquet_rig(), &events), ("ts _rescued".into(), events.into()));
}

#[test]
fn a_time_that_can_have_no_such_column_is_rescued_and_never_cut() {
    let mut rig = parquet_rig();
    rig.options.tables.columns_max = 3;
    let event = json!({ "l": [CUT, FINE], "ts": FINE });
    let row = json!({ "l": [CUT, null], "_rescued": event.to_string() });
    assert_eq!(land(&mut rig, &[event]).1, [row]);
}
