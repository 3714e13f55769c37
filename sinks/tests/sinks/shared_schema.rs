//! A table keeps one schema for all of its writers, and refuses settings that contradict it.

use std::fs;
use std::sync::Arc;

use logweir_sinks::format::{Lines, Parquet};
use logweir_sinks::{Decode, FileSink, FileSinkOptions, Sink};
use serde_json::json;

use crate::rig::{Rig, seconds};

/// Another agent, with a log of its own, whose relative paths start where those of `first` do.
fn beside(first: &Rig) -> Rig {
    let mut rig = Rig::new("");
    rig.options = first.options.clone();
    rig
}

fn forget_schema(rig: &Rig) {
    fs::remove_dir_all(rig.path("out/.logweir-schema")).unwrap();
}

fn sorted_schemas(rig: &Rig) -> Vec<String> {
    let mut schemas = rig.schemas();
    schemas.sort_by_key(String::len);
    schemas
}

#[test]
fn the_later_writer_takes_the_types_and_the_order_of_the_first() {
    let mut first = Rig::new("out");
    let mut second = beside(&first);
    second.put([r#"{"price":10.5,"city":"Oslo","code":"E_IO"}"#]);
    second.keep_up();
    first.land(&[r#"{"code":404,"price":10}"#]);
    second.drain();

    let shared = "struct<code:bigint,price:bigint,_rescued:string";
    assert_eq!(sorted_schemas(&first), [format!("{shared}>"), format!("{shared},city:string>")]);
    let misfit = json!({ "city": "Oslo", "_rescued": r#"{"price":10.5,"code":"E_IO"}"# });
    assert!(first.rows().contains(&misfit), "{:?}", first.rows());
    assert_eq!(second.tally().mismatches, [("code".into(), 1), ("price".into(), 1)].into());
}

#[test]
fn a_writer_that_only_lacks_columns_changes_nothing() {
    let mut first = Rig::new("out");
    let mut second = beside(&first);
    first.land(&[r#"{"a":1}"#]);
    second.land(&[r#"{"a":2,"b":{"c":1}}"#]);
    first.land(&[r#"{"a":3}"#]);
    assert_eq!(fs::read_dir(first.path("out/.logweir-schema")).unwrap().count(), 2);
    first.land(&[r#"{"b":{"d":"x"}}"#]);
    let widest = "struct<a:bigint,_rescued:string,b:struct<c:bigint,d:string>>";
    assert_eq!(sorted_schemas(&first).last().unwrap(), widest);
}

#[test]
fn a_declared_schema_follows_the_tables_order_and_fills_only_its_own_columns() {
    let mut first = Rig::new("out");
    let mut second = beside(&first);
    first.land(&[r#"{"user":"ann","vip":true,"o":{"x":1,"y":2}}"#]);
    second.options.tables.schema = Some("struct<extra:int,o:struct<y:bigint>,USER:string>".into());
    second.land(&[r#"{"user":"bob","vip":false,"o":{"y":3},"extra":4}"#]);
    assert_eq!(
        sorted_schemas(&first)[1],
        "struct<user:string,vip:boolean,o:struct<x:bigint,y:bigint>,_rescued:string,extra:int>"
    );
    let row = json!({ "user": "bob", "o": { "y": 3 }, "extra": 4, "_rescued": r#"{"vip":false}"# });
    assert!(first.rows().contains(&row), "{:?}", first.rows());
}

#[test]
fn text_can_share_a_table_that_has_more_columns() {
    let mut first = Rig::new("out");
    let mut second = beside(&first);
    first.land(&[r#"{"n":1,"body":"json"}"#]);
    second.options.decoding.decode = Decode::Text;
    second.land(&["plain"]);
    assert!(first.rows().iter().any(|row| row["body"] == "plain" && row["time"].is_string()));
}

type Edit = fn(&mut FileSinkOptions);

const CONTRADICTIONS: [(Edit, &str); 9] = [
    (|it| it.tables.schema = Some("struct<price:double>".into()), "`price` is `bigint`"),
    (|it| it.tables.schema = Some("struct<o:array<struct<n:int>>>".into()), "`o.n` is `bigint`"),
    (|it| it.path += "/hour=%H", "the partitions `dt=%Y-%m-%d/hour=%H`"),
    (|it| it.path += "/%H", "the partitions `dt=%Y-%m-%d/%H`"),
    (|it| it.path = "out".into(), "gives no partitions"),
    (|it| it.path = "out/day=%Y-%m-%d".into(), "the partitions `day=%Y-%m-%d`"),
    (|it| it.path = "out/dt=%Y-%m".into(), "the partitions `dt=%Y-%m`"),
    (|it| it.format = Arc::new(Lines::default()), "would add `.txt` files"),
    (|it| it.format = Arc::new(Parquet::default()), "would add `.parquet` files"),
];

fn assert_refused((edit, cause): (Edit, &str), has_definition: bool) {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    rig.land(&[r#"{"id":0,"price":10,"o":[{"n":1}]}"#]);
    if !has_definition {
        forget_schema(&rig);
    }
    let right = rig.options.clone();
    rig.restart();
    edit(&mut rig.options);
    let refusal = FileSink::new(rig.options.clone()).unwrap().check().unwrap_err();
    let refusal = refusal.to_string();
    assert!(refusal.contains(cause) && refusal.contains("logweir cat TABLE --events"), "{refusal}");

    rig.put([r#"{"id":1,"price":11}"#]);
    rig.keep_up();
    if rig.options.format.is_columnar() {
        assert_eq!(rig.trouble(), refusal, "it is reported long before a file is due");
    }
    assert!(!rig.try_drain());
    assert_eq!((rig.trouble(), rig.files("out").len()), (refusal, 1));

    rig.restart();
    rig.options = right;
    rig.drain();
    rig.assert_once(0..2);
}

#[test]
fn contradicting_settings_are_refused_and_the_events_wait() {
    for has_definition in [true, false] {
        CONTRADICTIONS.into_iter().for_each(|it| assert_refused(it, has_definition));
    }
}

#[test]
fn fixed_folders_below_a_time_are_tables_of_their_own() {
    let mut web = Rig::new("out/%Y-%m-%d/web");
    web.land(&[r#"{"a":1}"#]);
    let (mut app, mut raw) = (beside(&web), beside(&web));
    app.options.path = "out/%Y-%m-%d/app".into();
    app.land(&[r#"{"a":"x"}"#]);
    (raw.options.path, raw.options.format) =
        ("out/%Y-%m-%d/raw".into(), Arc::new(Lines::default()));
    raw.land(&["text"]);
    beside(&web).land(&[r#"{"a":true}"#]);
    assert_eq!(web.rows_in("out/2024-03-05/app"), [json!({ "a": "x" })]);
    assert!(web.rows_in("out/2024-03-05/web").contains(&json!({ "_rescued": r#"{"a":true}"# })));
}

#[test]
fn adoption_finds_the_columns_of_a_quiet_writer_among_a_busy_ones_files() {
    let mut busy = Rig::new("out");
    busy.options.roll.count = Some(1);
    busy.land(&[r#"{"a":1}"#; 40]);
    beside(&busy).land(&[r#"{"x":1}"#]);
    forget_schema(&busy);
    beside(&busy).land(&[r#"{"y":true,"x":1.5}"#]);
    let widest = "struct<a:bigint,_rescued:string,x:bigint,y:boolean>";
    assert_eq!(sorted_schemas(&busy).last().unwrap(), widest);
}

#[test]
fn writers_may_fill_a_partition_key_in_their_own_ways() {
    let mut first = Rig::new("out/region=eu/dt=%Y");
    let mut second = beside(&first);
    second.options.path = "out/region=%{header:region}/dt=%Y".into();
    first.land(&[r#"{"id":0}"#]);
    second.land(&[r#"{"id":1}"#]);
    first.assert_once(0..2);
}

#[test]
fn where_files_already_disagree_the_declared_type_is_kept() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"id":0,"v":1,"wider":true}"#]);
    let mut other = beside(&rig);
    (other.options.path, other.options.tables.schema) =
        ("other".into(), Some("struct<id:bigint,v:double>".into()));
    other.land(&[r#"{"id":1,"v":1.5}"#]);
    fs::rename(&rig.files("other")[0], rig.path("out/theirs.orc")).unwrap();
    forget_schema(&rig);
    other.restart();
    other.options.path = "out".into();
    other.land(&[r#"{"id":2,"v":2.5}"#]);
    assert!(rig.rows().contains(&json!({ "id": 2, "v": 2.5 })));
}

#[test]
fn a_refused_table_holds_up_no_other() {
    let mut first = Rig::new("out/%{table}");
    first.land(&[r#"{"table":"a","v":1}"#]);
    let mut second = beside(&first);
    second.options.tables.schema = Some("struct<v:string>".into());
    second.put([r#"{"table":"a","v":"x"}"#, r#"{"table":"b","v":"y"}"#]);
    assert!(!second.try_drain());
    assert_eq!((second.backlog(), first.rows_in("out/b").len()), (1, 1));
}

#[test]
fn the_schema_outlives_the_files_and_the_log() {
    let mut first = Rig::new("out");
    first.land(&[r#"{"v":1}"#]);
    fs::remove_file(&first.files("out")[0]).unwrap();
    beside(&first).land(&[r#"{"v":true}"#]);
    assert_eq!(first.schemas(), ["struct<v:bigint,_rescued:string>"]);
}

#[test]
fn a_running_sink_follows_a_table_that_was_replaced() {
    let mut first = Rig::new("out");
    first.land(&[r#"{"v":1}"#]);
    fs::rename(first.path("out"), first.path("old")).unwrap();
    beside(&first).land(&[r#"{"v":1.5}"#]);
    first.land(&[r#"{"v":2}"#]);
    assert_eq!(first.schemas(), ["struct<v:double,_rescued:string>"; 2]);
}

#[test]
fn a_damaged_definition_is_rebuilt_from_the_earlier_one_and_the_files() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"id":0,"ID":1}"#]);
    rig.land(&[r#"{"v":1}"#]);
    fs::write(rig.path("out/.logweir-schema/00000002.json"), "").unwrap();
    rig.restart();
    rig.land(&[r#"{"ID":2,"v":true}"#]);
    assert_eq!(rig.schemas()[2], rig.schemas()[1]);
    assert_eq!(rig.rows()[2], json!({ "ID_2": 2, "_rescued": r#"{"v":true}"# }));
    assert!(rig.path("out/.logweir-schema/00000003.json").exists());
}

#[test]
fn a_definition_of_a_newer_release_is_left_alone() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"v":1}"#]);
    fs::write(rig.path("out/.logweir-schema/00000002.json"), r#"{"version":2,"table":7}"#).unwrap();
    rig.put([r#"{"v":2}"#]);
    assert!(!rig.try_drain());
    assert!(rig.trouble().contains("newer release"), "{}", rig.trouble());
}

#[test]
fn a_killed_writers_temporary_file_is_cleared_away() {
    let mut rig = Rig::new("out");
    fs::create_dir_all(rig.path("out/.logweir-schema")).unwrap();
    fs::write(rig.path("out/.logweir-schema/.00000001-0123456789abcdef.tmp"), "{").unwrap();
    rig.put([r#"{"v":1}"#]);
    rig.keep_up();
    rig.clock.advance(seconds(300));
    rig.keep_up();
    assert_eq!((rig.files("out").len(), rig.temporaries().len()), (1, 0));
}
