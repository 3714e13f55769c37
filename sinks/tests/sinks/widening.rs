//! Which type a field gets when its values differ, and what is no misfit.

use logweir_sinks::{Decode, OnMismatch};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::rig::Rig;

/// Gives each value a round of its own, so that inference has forgotten the earlier ones.
fn land_one_by_one(values: &[&str]) -> Rig {
    let mut rig = Rig::new("out");
    for value in values {
        rig.put([format!(r#"{{"v":{value}}}"#)]);
        rig.keep_up();
    }
    rig.drain();
    rig
}

#[test]
fn the_type_that_holds_every_value_wins_in_either_order() {
    let cases: [(&[&str], &str); 17] = [
        (&["[27,104]", r#""text""#], "string"),
        (&["404", r#""E_IO""#], "string"),
        (&["true", "1"], "string"),
        (&[r#"{"a":1}"#, "[1]"], "string"),
        (&[r#""2024-03-05T07:08:09Z""#, "7"], "string"),
        (&["[1]", r#"["x"]"#], "array<string>"),
        (&[r#"[{"a":1}]"#, r#"[{"a":"x"}]"#], "array<struct<a:string>>"),
        (&["18446744073709551615"], "decimal(20,0)"),
        (&["-1", "9223372036854775808"], "decimal(20,0)"),
        (&["1", "123456789012345678901"], "decimal(38,0)"),
        (&["1", &"7".repeat(39)], "string"),
        (&["1", "9007199254740993", "0.5"], "decimal(38,18)"),
        (&["12.5", "99999999999999.99"], "decimal(38,18)"),
        (&["0.5", "1e-30", "99999999999999.99"], "string"),
        (&["0.5", "100000000000000000000"], "double"),
        (&["0.30000000000000004", "0.0012521743774414063", "3"], "double"),
        (&["[]", "{}", "[null]", "7"], "bigint"),
    ];
    for (values, ty) in cases {
        for order in [values.to_vec(), values.iter().rev().copied().collect()] {
            let rig = land_one_by_one(&order);
            assert_eq!(rig.schemas(), [format!("struct<v:{ty},_rescued:string>")], "{order:?}");
            assert!(rig.rows().iter().all(|row| row["_rescued"].is_null()), "{order:?}");
        }
    }
}

const VALUES: &[&str] = &[
    "null",
    "true",
    "7",
    "10.0",
    "2.5",
    "1e-30",
    "NaN",
    "9007199254740993",
    "18446744073709551615",
    "99999999999999.99",
    r#""x""#,
    r#""2024-03-05T07:08:09Z""#,
    "[]",
    "{}",
    "[1]",
    "[2.5,9007199254740993]",
    "[[1]]",
    r#"[{"a":1}]"#,
    r#"{"a":1}"#,
    r#"{"a":18446744073709551615}"#,
    r#"{"a":[true]}"#,
    r#"{"b-c":0.5}"#,
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_order_of_values_changes_the_type_or_rescues_any(
        (values, shuffled) in prop::sample::subsequence(VALUES, 2..4)
            .prop_flat_map(|values| (Just(values.clone()), Just(values).prop_shuffle())),
    ) {
        let (one, other) = (land_one_by_one(&values), land_one_by_one(&shuffled));
        prop_assert_eq!(one.schemas(), other.schemas());
        prop_assert!(other.rows().iter().all(|row| row["_rescued"].is_null()));
    }
}

#[test]
fn a_string_column_holds_any_value_as_it_was_written_also_once_it_is_published() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"v":"x"}"#]);
    rig.land(&[r#"{"v":1.50}"#, r#"{"v":{"a": [1]}}"#]);
    assert_eq!(rig.rows()[1..], [json!({ "v": "1.50" }), json!({ "v": r#"{"a": [1]}"# })]);
}

#[test]
fn digits_that_no_double_prints_are_exact_in_a_decimal_or_rescued() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"new":99999999999999.99,"old":0.5}"#]);
    rig.land(&[r#"{"old":99999999999999.99}"#]);
    let lines = rig.text_in("out");
    assert!(lines.lines().all(|line| line.contains("99999999999999.99")), "{lines}");
    assert!(rig.rows()[1]["old"].is_null());
}

#[test]
fn an_empty_array_or_object_is_no_misfit_under_any_policy() {
    for schema in [None, Some("struct<n:int,o:struct<x:int>,l:array<int>>".to_owned())] {
        let mut rig = Rig::new("out");
        (rig.options.tables.schema, rig.options.tables.on_mismatch) =
            (schema, OnMismatch::DeadLetter);
        rig.land(&[r#"{"n":1,"o":{"x":1},"l":[1]}"#]);
        rig.land(&[r#"{"n":[],"o":[],"l":{},"tags":[],"p":{"q":{}}}"#, r#"{"l":[2,{}]}"#]);
        assert_eq!(rig.rows()[1..], [json!({}), json!({ "l": [2, null] })]);
    }
}

#[test]
fn a_misfit_of_a_published_column_comes_with_the_type_that_would_hold_it() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"price":10,"code":1,"ids":[1],"lines":[{"n":1}]}"#]);
    assert_eq!(rig.tally().remedies, [] as [String; 0]);
    rig.land(&[
        r#"{"price":10.5,"code":2.5,"ids":[18446744073709551615],"lines":[{"n":0.5}]}"#,
        r#"{"price":11.5,"code":"E_IO"}"#,
    ]);
    let command = format!(
        "logweir cat {} --events | logweir load - --to NEW --type code=string --type 'ids=array<decimal(20,0)>' --type lines.n=double --type price=double",
        rig.path("out").display()
    );
    let tally = rig.tally();
    assert!(matches!(&tally.remedies[..], [it] if it.ends_with(&command)), "{tally:?}");
    assert_eq!(tally.mismatches["price"], 2);
}

fn with_time_field(field: &str) -> Rig {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    rig.options.time.field = Some(field.into());
    rig
}

const SPELLINGS: [&str; 4] =
    [r#""2024-03-05T07:08:09Z""#, r#""2024-03-05T07:08:09""#, "1709622489", r#""1709622489000""#];

#[test]
fn the_time_field_is_a_timestamp_whatever_spelling_comes_first() {
    for first in 0..SPELLINGS.len() {
        let mut rig = with_time_field("meta.ts");
        let times = SPELLINGS.iter().cycle().skip(first).take(SPELLINGS.len());
        for time in times {
            rig.land(&[&format!(r#"{{"meta":{{"ts":{time}}},"ts":1709622489}}"#)]);
        }
        assert_eq!(rig.schemas()[3], "struct<meta:struct<ts:timestamp>,ts:bigint,_rescued:string>");
        let row = json!({ "meta": { "ts": "2024-03-05T07:08:09Z" }, "ts": 1_709_622_489 });
        assert_eq!(rig.rows(), vec![row; 4]);
    }
}

#[test]
fn a_timestamp_that_was_inferred_earlier_holds_every_time_once_it_is_the_time_field() {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    rig.land(&[r#"{"ts":"2024-03-05T07:08:09Z","other":"2024-03-05T07:08:09Z"}"#]);
    rig.restart();
    rig.options.time.field = Some("ts".into());
    rig.put(SPELLINGS.map(|time| format!(r#"{{"ts":{time},"other":5}}"#)));
    rig.drain();
    let row = json!({ "ts": "2024-03-05T07:08:09Z", "_rescued": r#"{"other":5}"# });
    assert_eq!(rig.rows()[1..], vec![row; 4]);
}

#[test]
fn a_name_of_the_header_or_the_pattern_that_never_has_a_value_is_a_string_column_in_its_place() {
    let mut rig = Rig::new("out/p=%{p}");
    rig.options.decoding.decode = Decode::Delimited;
    rig.options.decoding.fields = ["never", "late", "p", "n"].map(Into::into).into();
    rig.put([",,x,1"]);
    rig.keep_up();
    rig.land(&[",2,x,3"]);
    assert_eq!(rig.schemas(), ["struct<never:string,late:bigint,n:bigint,_rescued:string>"]);

    let mut rig = Rig::new("out");
    rig.options.decoding.decode = Decode::Regex;
    rig.options.decoding.pattern = Some(r"(?<user>@\w+)?(?<n>\d*)".into());
    rig.land(&[""]);
    assert_eq!(rig.schemas(), ["struct<user:string,n:string,_rescued:string>"]);
}
