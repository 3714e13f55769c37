//! Schemas that the user gives, and what happens to values that do not fit them.

use std::time::Duration;

use logweir_sinks::OnMismatch;
use serde_json::json;

use crate::rig::{Rig, seconds};

fn declare(schema: &str) -> Rig {
    let mut rig = Rig::new("out");
    rig.options.tables.schema = Some(schema.into());
    rig
}

#[test]
fn every_type_reads_back_as_it_was_sent() {
    let mut rig = declare(
        "struct<b:boolean,i8:tinyint,i16:smallint,i32:int,i64:bigint,f:float,d:double,s:string,\
         raw:binary,day:date,at:timestamp,l:array<int>,m:map<string,double>,o:struct<x:string>>",
    );
    let event = json!({
        "b": true, "i8": -128, "i16": 32767, "i32": i32::MIN, "i64": i64::MAX, "f": 0.5, "d": 0.1,
        "s": "é\n", "raw": "/wA=", "day": "1969-07-20", "at": "2024-03-05T07:08:09.123456789Z",
        "l": [1, null, 3], "m": { "k": 1.5 }, "o": { "x": "y" },
    });
    rig.land(&[&event.to_string(), "{}"]);
    assert_eq!(rig.rows(), [event, json!({})]);
}

#[test]
fn a_value_that_would_be_altered_is_rescued_as_it_was_written() {
    let misfits = [
        ("tinyint", "128"),
        ("smallint", "-32769"),
        ("int", "2147483648"),
        ("bigint", "9223372036854775808"),
        ("bigint", "1.5"),
        ("bigint", r#""7""#),
        ("float", "16777217"),
        ("float", "1e39"),
        ("double", "9007199254740993"),
        ("double", "9007199254740993.0"),
        ("double", "1e999"),
        ("boolean", "1"),
        ("binary", r#""not base64""#),
        ("date", r#""2024-02-30""#),
        ("timestamp", r#""1969-12-31T23:59:59.5Z""#),
        ("array<int>", r#"{"a":1}"#),
        ("struct<x:int>", "[1]"),
    ];
    for (ty, value) in misfits {
        let (mut rig, body) = (declare(&format!("struct<v:{ty}>")), format!(r#"{{"v":{value}}}"#));
        rig.land(&[&body]);
        assert_eq!(rig.rows(), [json!({ "_rescued": body })], "{ty}");
    }
}

fn land_misfits(on_mismatch: OnMismatch) -> Rig {
    let mut rig = declare("struct<id:int,o:struct<x:int>>");
    rig.options.tables.on_mismatch = on_mismatch;
    rig.land(&[r#"{"id":0,"o":{"x":1,"y":2},"new":[true]}"#, r#"{"id":1,"new":null}"#]);
    rig
}

#[test]
fn unknown_fields_are_rescued_in_their_nesting_and_counted() {
    let rig = land_misfits(OnMismatch::Rescue);
    let rescued = r#"{"o":{"y":2},"new":[true]}"#;
    assert_eq!(
        rig.rows(),
        [json!({"id": 0, "o": {"x": 1}, "_rescued": rescued}), json!({"id": 1})]
    );
    assert_eq!(rig.tally().mismatches, [("new".into(), 1), ("o.y".into(), 1)].into());
}

#[test]
fn ignored_fields_are_counted_and_have_no_column() {
    let rig = land_misfits(OnMismatch::Ignore);
    assert_eq!(rig.schemas(), ["struct<id:int,o:struct<x:int>>"]);
    assert_eq!((rig.rows().len(), rig.tally().mismatches.len()), (2, 2));
}

#[test]
fn a_mismatch_that_is_a_dead_letter_leaves_nothing_in_the_next_row() {
    let rig = land_misfits(OnMismatch::DeadLetter);
    assert_eq!(rig.schemas(), ["struct<id:int,o:struct<x:int>>"]);
    assert_eq!(rig.rows(), [json!({ "id": 1 })]);
    assert!(rig.dead_letters()[0]["reason"].as_str().unwrap().contains("`o.y`"));
}

#[test]
fn a_column_takes_a_key_in_any_case_but_prefers_its_own() {
    let mut rig = declare("struct<userid:int>");
    rig.land(&[r#"{"userId":1}"#, r#"{"USERID":2,"userid":3}"#]);
    let rescued = r#"{"USERID":2}"#;
    assert_eq!(rig.rows(), [json!({ "userid": 1 }), json!({ "userid": 3, "_rescued": rescued })]);
}

/// Each of the keys searched all of the others.
#[test]
fn a_key_repeated_in_another_case_takes_linear_time() {
    // On one thread, whose CPU time does not grow with the load of the machine.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (rig, cpu_time) = pool.install(|| {
        let mut rig = declare("struct<a:int>");
        rig.land(&[&format!(r#"{{{}"A":1}}"#, r#""A":1,"#.repeat(100_000))]);
        let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        (rig, Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap()))
    });
    assert!(cpu_time < seconds(10), "{cpu_time:?}");
    assert_eq!((&rig.rows()[0]["a"], rig.tally().mismatches["A"]), (&json!(1), 100_000));
}

#[test]
fn tables_have_their_own_schemas_by_name_and_the_rest_are_inferred() {
    let mut rig = Rig::new("out/%{header:table}/dt=%Y");
    rig.options.tables.schemas.insert("dns".into(), "struct<n:smallint>".into());
    for table in ["dns", "http"] {
        rig.put_with_headers(r#"{"n":1}"#, &[("table", table)]);
    }
    rig.drain();
    assert_eq!(
        rig.schemas(),
        ["struct<n:smallint,_rescued:string>", "struct<n:bigint,_rescued:string>"]
    );
}

#[test]
fn schemas_that_readers_could_not_use_are_refused() {
    let refusal = |schema| {
        let mut rig = declare(schema);
        rig.options.path = "out/hour=%H".into();
        rig.refusal()
    };
    assert!(refusal("struct<Hour:int>").contains("both a column and a partition key"));
    assert!(refusal("struct<_rescued:int>").contains("make it a string"));
    assert!(refusal("struct<m:map<int,int>>").contains("JSON keys are strings"));
    assert!(refusal("int").contains("a schema is a struct"));
    assert!(refusal("struct<a:int,A:int>").starts_with("schema:"));
}
