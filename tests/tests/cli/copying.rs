//! `cat --events` gives back what was loaded, so that a table can be copied with other settings.

use std::fs;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::site::Site;

fn load(site: &Site, lines: &str, flags: &str) {
    site.pipe(lines.as_bytes(), &format!("load - {flags}")).says(0, "");
}

fn events(site: &Site, path: &str) -> String {
    site.run(&format!("cat {path} --events")).says(0, "").out
}

/// Loads each text by itself, so that the later ones meet settled columns.
fn loaded(texts: &[&str], flags: &str) -> Site {
    let site = Site::new();
    texts.iter().for_each(|text| load(&site, text, flags));
    site
}

#[track_caller]
fn assert_come_back(texts: &[&str], flags: &str) {
    for format in ["orc", "parquet"] {
        let printed = events(&loaded(texts, &format!("{flags} --format {format}")), "old");
        let (mut printed, mut expected) = (Vec::from_iter(printed.lines()), texts.to_vec());
        printed.sort();
        expected.sort();
        assert_eq!(printed, expected, "{format}");
    }
}

#[test]
fn rescued_values_go_back_into_place() {
    let first = r#"{"id":1,"user":{"name":"a","age":3},"sizes":[1],"parts":[{"n":1}]}"#;
    let misfits = r#"{"user":{"name":"b","age":"old"},"sizes":[2,"x"],"parts":[{"n":2},{"n":true}],"id":"x"}"#;
    assert_come_back(&[first, misfits], "--to old");
}

#[test]
fn a_repeated_key_keeps_all_its_values() {
    let first = r#"{"a":0,"b":[0],"k":"x"}"#;
    assert_come_back(
        &[first, r#"{"k":"y","a":1,"b":[1],"a":2,"b":[2],"k":"z"}"#],
        "--to old/k=%{k}",
    );
}

#[test]
fn numbers_and_times_keep_every_digit() {
    let first = r#"{"x":NaN,"all":[-Infinity,0.1],"word":"NaN","n":9223372036854775807}"#;
    let wide = r#"{"n":123456789012345678901234567890123456789012345.5,"x":1e999}"#;
    let times =
        r#"{"at":"2024-03-05T07:08:09.000000001Z","in":{"at":"1969-01-01T00:00:00.12345678Z"}}"#;
    let own = r#"{"to":"2024-03-05T07:08:09.123456789Z","to_nanos":7}"#;
    assert_come_back(&[first, wide, times, own], "--to old");
    assert_come_back(
        &[r#"{"sum":99999999999999.99}"#, r#"{"sum":100}"#, r#"{"sum":0}"#],
        "--to old",
    );
}

#[test]
fn numbered_columns_get_their_keys() {
    let event = r#"{"ts":"2024-03-05T07:08:09Z","hour":9,"id":1,"ID":2,"id_3":3,"_rescued":"no","a`b":{"x":1,"X":2}}"#;
    assert_come_back(&[event], "--to old/hour=%H --time-field ts");
}

#[test]
fn fields_come_out_of_their_folders() {
    let long = format!(r#"{{"id":4,"k":"{}"}}"#, "é".repeat(300));
    let texts =
        [r#"{"id":1,"k":"a/b=%"}"#, r#"{"id":2,"k":"7","code":404}"#, r#"{"k":""}"#, "{}", &long];
    assert_come_back(&texts, "--to old/k=%{k}/code=%{code}");
    assert_come_back(&[r#"{"host":{"name":"a"},"h":1}"#], "--to old/h=%{host.name}");
}

#[test]
fn a_folder_that_holds_what_no_row_does_becomes_a_field() {
    let site = loaded(&[r#"{"y":"mine"}"#], "--to old/env=prod/y=in%Y");
    let event: Value = serde_json::from_str(&events(&site, "old")).unwrap();
    assert_eq!((&event["env"], &event["y_2"]), (&json!("prod"), &json!("mine")));
    assert!(event["y"].as_str().unwrap().starts_with("in2"));
    assert_eq!(events(&site, "old --no-partitions"), "{\"y\":\"mine\"}\n");
}

#[test]
fn the_path_may_be_above_the_table_or_inside_it() {
    let event = "{\"t\":\"web\",\"ts\":\"2024-03-05T07:08:09Z\",\"dt\":1,\"k\":\"a\"}\n";
    let site = loaded(&[event], "--to old/%{t}/%Y/dt=%m-%d/k=%{k} --time-field ts");
    let file = site.files("old", ".orc").remove(0);
    for path in ["old", "old/web/", "old/web/2024/dt=03-05", file.to_str().unwrap()] {
        assert_eq!(events(&site, path), event, "{path}");
    }
}

#[test]
fn a_table_without_a_record_is_read_from_its_files_alone() {
    let first = r#"{"ts":"2024-03-05T07:08:09Z","id":1,"ID":2,"id_3":3,"hour":9}"#;
    let later = r#"{"ts":"2024-03-05T08:00:00Z","id":"x","k":"a"}"#;
    let site = loaded(&[first, later], "--to old/hour=%H/k=%{k} --time-field ts");
    fs::remove_dir_all(site.path("old/.logweir-schema")).unwrap();
    let expected = [
        r#"{"ts":"2024-03-05T07:08:09Z","id":1,"ID":2,"id_3":3,"hour_2":9,"hour":"07"}"#,
        r#"{"ts":"2024-03-05T08:00:00Z","id":"x","hour":"08","k":"a"}"#,
    ];
    assert_eq!(Vec::from_iter(events(&site, "old").lines()), expected);
}

#[test]
fn keys_that_went_into_a_map_of_others_come_out() {
    let event = |n| json!({"id": n, "p": {"name": "a", format!("key{n}"): "v"}});
    let given = Vec::from_iter((0..2000).map(event));
    let site = loaded(&[&lines(&given)], "--to old");
    assert!(site.run("schema old").out.contains("map<"));
    assert_eq!(parsed(&events(&site, "old")), given);
}

#[test]
fn formats_without_columns_print_as_they_always_do() {
    for format in ["text", "avro", "sequencefile"] {
        let site = loaded(&["hello"], &format!("--to old/k=a --decode text --format {format}"));
        assert_eq!(events(&site, "old"), site.run("cat old").says(0, "hello").out);
    }
}

#[test]
fn a_rescued_value_that_spans_lines_is_printed_on_one() {
    let site = Site::new();
    site.write("in.json", "{\n \"a\": {\r\n  \"b\": 1\n }\n}\n");
    site.run("load in.json --to old --schema struct<a:int>").says(0, "");
    assert_eq!(parsed(&events(&site, "old")), [json!({"a": {"b": 1}})]);
}

#[test]
fn a_copy_changes_a_type_the_partitioning_and_the_format() {
    let first = r#"{"ts":"2024-03-05T07:08:09Z","price":10,"shop":"a"}"#;
    let later = r#"{"ts":"2024-03-06T07:08:09Z","price":10.5,"shop":"b"}"#;
    let site = loaded(&[first, later], "--to old/shop=%{shop} --time-field ts");
    assert!(site.lines("old")[1].contains("_rescued"));
    let flags = "--to new/dt=%Y-%m-%d --time-field ts --type price=double --format parquet";
    load(&site, &events(&site, "old"), flags);
    let expected = [
        json!({"ts": "2024-03-05T07:08:09Z", "price": 10.0, "shop": "a", "dt": "2024-03-05"}),
        json!({"ts": "2024-03-06T07:08:09Z", "price": 10.5, "shop": "b", "dt": "2024-03-06"}),
    ];
    assert_eq!(Vec::from_iter(site.lines("new").iter().map(|row| parse(row))), expected);
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

fn parsed(text: &str) -> Vec<Value> {
    let mut events = Vec::from_iter(text.lines().map(parse));
    events.sort_by_key(|event| event["id"].as_u64());
    events
}

/// Few keys, so that their types and their spellings clash.
fn any_object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let keys =
        select(&["a", "A", "a_2", "a_nanos", "dt", "_rescued", "_other", "x.y", "é\"", ""][..]);
    btree_map(keys, values, 1..5).prop_map(|members| json!(members))
}

fn any_event() -> impl Strategy<Value = Value> {
    let scalar = select(vec![
        json!(true),
        json!(-7),
        json!(2.5),
        json!(i64::MAX),
        json!(u64::MAX),
        json!("two\nlines"),
        json!("NaN"),
        json!("2024-03-05T07:08:09.5Z"),
        json!("2024-03-05T07:08:09.123456789Z"),
    ]);
    let value = scalar.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![vec(inner.clone(), 1..3).prop_map(Value::Array), any_object(inner)]
    });
    let times = select(&["2024-03-05T07:08:09Z", "2024-03-06T00:00:00.000000001Z"][..]);
    (any_object(value), times, select(&["a", "b/c", ""][..])).prop_map(|(mut event, ts, shop)| {
        (event["ts"], event["shop"]) = (json!(ts), json!(shop));
        event
    })
}

/// A `string` column holds any value as its text, and a `double` holds -7 as -7.0.
fn is_same(given: &Value, printed: &Value) -> bool {
    match (given, printed) {
        (Value::Object(given), Value::Object(printed)) => {
            let is_kept = |(key, value)| printed.get(key).is_some_and(|it| is_same(value, it));
            given.len() == printed.len() && given.iter().all(is_kept)
        }
        (Value::Array(given), Value::Array(printed)) => {
            given.len() == printed.len() && given.iter().zip(printed).all(|(a, b)| is_same(a, b))
        }
        (Value::String(_), _) => given == printed,
        (_, Value::String(text)) => serde_json::from_str(text).is_ok_and(|it| is_same(given, &it)),
        _ => given == printed || (given == -7 && printed == -7.0),
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        max_shrink_iters: 200,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_events_come_back_from_a_table_and_from_its_copy(
        mut given in vec(any_event(), 2..12),
        formats in select(&[["orc", "parquet"], ["parquet", "orc"]][..]),
    ) {
        given.iter_mut().zip(0..).for_each(|(event, id)| event["id"] = json!(id));
        let (early, late) = given.split_at(given.len() / 2);
        let flags = |to, format| format!("--to {to} --time-field ts --format {format}");
        let old = flags("old/dt=%Y-%m-%d/shop=%{shop}", formats[0]);
        let site = loaded(&[&lines(early), &lines(late)], &old);
        load(&site, &events(&site, "old"), &flags("new/month=%Y-%m", formats[1]));
        for table in ["old", "new"] {
            let printed = parsed(&events(&site, table));
            prop_assert_eq!(printed.len(), given.len());
            for (given, printed) in given.iter().zip(&printed) {
                prop_assert!(is_same(given, printed), "{table}:\n{given}\n{printed}");
            }
        }
    }
}
