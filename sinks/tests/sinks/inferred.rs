//! Schemas that the sink works out, and how they grow.

use serde_json::json;

use crate::rig::Rig;

fn schema_of(bodies: &[&str]) -> String {
    let mut rig = Rig::new("out");
    rig.land(bodies);
    rig.schemas().remove(0).replace(",_rescued:string", "")
}

#[test]
fn an_integer_and_then_a_fraction_make_a_double() {
    assert_eq!(
        schema_of(&[r#"{"v":10,"l":[1]}"#, r#"{"v":10.5,"l":[2,2.5]}"#]),
        "struct<v:double,l:array<double>>"
    );
}

#[test]
fn a_column_widens_across_batches_until_its_first_file_is_published() {
    let mut rig = Rig::new("out");
    rig.set_stripe_bytes(1);
    rig.put([r#"{"v":10}"#]);
    rig.keep_up();
    rig.land(&[r#"{"v":10.5}"#]);
    assert_eq!(rig.schemas(), ["struct<v:double,_rescued:string>"]);
    let values: Vec<_> = rig.rows().iter().map(|row| row["v"].as_f64()).collect();
    assert_eq!(values, [Some(10.0), Some(10.5)]);
}

#[test]
fn the_first_small_file_looks_ahead_before_it_settles_a_column() {
    let mut rig = Rig::new("out");
    rig.options.roll.count = Some(2);
    rig.put([r#"{"v":10}"#; 4]);
    // Too large to share a segment, so the last event comes in a later batch.
    rig.put([format!(r#"{{"v":10{}}}"#, " ".repeat(2 << 20))]);
    rig.land(&[r#"{"v":10.5}"#]);
    assert_eq!(rig.schemas(), ["struct<v:double,_rescued:string>"; 3]);
}

#[test]
fn null_and_empty_containers_decide_nothing() {
    let bodies =
        [r#"{"a":null,"b":[],"c":{},"never":[null]}"#, r#"{"a":1,"b":["x"],"c":{"d":true}}"#];
    assert_eq!(schema_of(&bodies), "struct<a:bigint,b:array<string>,c:struct<d:boolean>>");
}

#[test]
fn strings_are_timestamps_only_if_all_of_them_are_rfc3339() {
    let bodies = [
        r#"{"a":"2024-03-05T07:08:09Z","b":"2024-03-05T07:08:09Z","c":"2024-03-05"}"#,
        r#"{"a":"2024-03-05T07:08:09.5+02:00","b":"never"}"#,
    ];
    assert_eq!(schema_of(&bodies), "struct<a:timestamp,b:string,c:string>");
}

#[test]
fn keys_that_differ_only_by_case_get_names_that_differ_by_more() {
    assert_eq!(
        schema_of(&[r#"{"id":1,"ID":2,"id_2":3,"_Rescued":4}"#]),
        "struct<id:bigint,ID_2:bigint,id_2_2:bigint,_Rescued_2:bigint>"
    );
}

#[test]
fn a_partition_field_is_left_out_and_any_other_clash_is_renamed() {
    let mut rig = Rig::new("out/service=%{service}/hour=%H");
    rig.land(&[r#"{"service":"api","hour":99,"o":{"service":1}}"#]);
    assert_eq!(rig.folders(), ["service=api/hour=07"]);
    assert_eq!(rig.rows(), [json!({ "hour_2": 99, "o": { "service": 1 } })]);
}

/// The file has `hour` both as a column and as a partition key.
#[test]
fn an_adopted_column_that_is_a_partition_key_is_renamed_in_place() {
    let mut rig = Rig::new("other");
    rig.land(&[r#"{"hour":99,"n":1}"#]);
    std::fs::create_dir_all(rig.path("out/hour=08")).unwrap();
    std::fs::rename(&rig.files("other")[0], rig.path("out/hour=08/theirs.orc")).unwrap();
    rig.restart();
    rig.options.path = "out/hour=%H".into();
    rig.land(&[r#"{"hour":98}"#]);
    assert_eq!(rig.schemas()[0], "struct<hour_2:bigint,n:bigint,_rescued:string>");
    assert_eq!(rig.rows_in("out/hour=07"), [json!({ "hour_2": 98 })]);
}

#[test]
fn a_new_column_goes_last_and_keeps_its_place_after_a_restart() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"b":1}"#]);
    rig.land(&[r#"{"a":"x","b":2}"#]);
    rig.restart();
    rig.land(&[r#"{"c":true}"#]);
    assert_eq!(
        rig.schemas(),
        [
            "struct<b:bigint,_rescued:string>",
            "struct<b:bigint,_rescued:string,a:string>",
            "struct<b:bigint,_rescued:string,a:string,c:boolean>",
        ]
    );
}

#[test]
fn a_settled_column_never_changes_its_type() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"v":1}"#]);
    rig.restart();
    rig.land(&[r#"{"v":1.5}"#, r#"{"v":"x"}"#, r#"{"v":2.0}"#]);
    assert_eq!(rig.schemas(), ["struct<v:bigint,_rescued:string>"; 2]);
    assert_eq!(
        rig.rows()[1..],
        [json!({"_rescued": r#"{"v":1.5}"#}), json!({"_rescued": r#"{"v":"x"}"#}), json!({"v": 2})]
    );
}

#[test]
fn old_and_new_shapes_interleave_in_one_file() {
    let mut rig = Rig::new("out");
    for id in 0..40 {
        rig.put([format!(r#"{{"id":{id},"k{}":1}}"#, id % 2 * id)]);
        rig.keep_up();
    }
    rig.drain();
    assert_eq!(rig.row_counts(), [40]);
    assert_eq!(rig.rows()[39], json!({ "id": 39, "k39": 1 }));
}

#[test]
fn the_deepest_schema_survives_a_restart() {
    let mut rig = Rig::new("out");
    let levels = format!("{}1{}", r#"{"v":1,"a":"#.repeat(100), "}".repeat(100));
    rig.land(&[&levels]);
    rig.restart();
    rig.land(&[&levels]);
    assert_eq!(rig.schemas()[0], rig.schemas()[1]);
    assert!(rig.rows()[1]["_rescued"].is_string());
}
