//! Columns, and how `cat` and `schema` show them.

use super::{WEB, alter, config, metadata};
use crate::site::{SINK, Site};

fn load(site: &Site, line: &str, flags: &str) -> String {
    site.pipe(line.as_bytes(), &format!("load - --to {WEB}{flags}")).says(0, "").out
}

fn sorted_lines(site: &Site, arguments: &str) -> Vec<String> {
    let mut lines = site.lines(arguments);
    lines.sort();
    lines
}

#[test]
fn new_fields_become_columns_and_every_event_comes_back() {
    let events = [
        r#"{"id":1,"user":{"name":"a"},"at":"2024-03-05T07:08:09Z"}"#,
        r#"{"id":2,"user":{"name":"b","age":3},"tags":["x"]}"#,
        r#"{"id":3,"at":"2024-03-05T07:08:09.123456789Z","ID":4}"#,
        r#"{"id":5,"user":{"age":"old"}}"#,
    ];
    for flags in ["", " --format orc"] {
        let site = Site::new();
        events.iter().for_each(|event| drop(load(&site, event, flags)));
        site.run(&format!("schema {WEB}"))
            .says(0, "struct<id:bigint,user:struct<name:string,age:bigint>,at:timestamp")
            .says(0, "tags:array<string>")
            .says(0, "at_nanos:int");
        assert!(
            sorted_lines(&site, WEB)[3].contains(r#""_rescued":"{\"user\":{\"age\":\"old\"}}""#)
        );
        assert_eq!(sorted_lines(&site, &format!("{WEB} --events")), events);
    }
}

/// One event with the key `_deleted` made Spark refuse the table.
#[test]
fn no_column_gets_a_name_that_spark_reserves() {
    let (site, event) = (Site::new(), r#"{"_deleted":true,"in":{"_file":"a"}}"#);
    (0..2).for_each(|_| drop(load(&site, event, "")));
    assert_eq!(site.lines(WEB), [r#"{"_deleted_2":true,"in":{"_file":"a"}}"#; 2]);
    assert_eq!(site.lines(&format!("{WEB} --events")), [event; 2]);
}

#[test]
fn types_fix_a_column_and_cannot_change_one() {
    let site = Site::new();
    load(&site, r#"{"price":1,"n":2}"#, " --type price=decimal(9,2) --type n=tinyint");
    let fields = metadata(&site)["schemas"][0]["fields"].clone();
    assert_eq!([&fields[0]["type"], &fields[1]["type"]], ["decimal(9, 2)", "int"]);
    site.write("in", r#"{"price":2}"#);
    site.run(&format!("load in --to {WEB} --type price=double"))
        .says(1, "cannot write to the table logs.web")
        .says(1, "--catalog");
}

#[test]
fn the_command_that_a_rescue_suggests_makes_a_table_that_holds_the_value() {
    let site = Site::new();
    load(&site, r#"{"ts":"2024-03-05T07:08:09Z","price":10}"#, " --time-field ts");
    let said = load(&site, r#"{"ts":"2024-03-06T07:08:09Z","price":10.5}"#, " --time-field ts");
    let (_, command) = said.lines().find_map(|line| line.split_once(": logweir ")).unwrap();
    let (cat, load) = command.split_once(" | logweir ").unwrap();
    let events = site.run(cat).says(0, "").out;
    site.pipe(events.as_bytes(), &load.replace("NEW", "logs.copy")).says(0, "got 2 rows");
    assert_eq!(
        sorted_lines(&site, "logs.copy --catalog lake"),
        [
            r#"{"ts":"2024-03-05T07:08:09Z","price":10.0}"#,
            r#"{"ts":"2024-03-06T07:08:09Z","price":10.5}"#
        ]
    );
}

#[test]
fn cat_prints_only_what_the_table_lists_and_commands_refuse_its_folder() {
    let site = Site::new();
    load(&site, r#"{"id":1}"#, "");
    let file = site.files("lake", ".parquet").remove(0);
    std::fs::copy(&file, file.with_file_name("orphan.parquet")).unwrap();
    assert_eq!(site.ids(WEB), [1]);
    for command in
        ["cat lake", "cat lake/logs/web", "schema lake/logs", "load - --to lake/logs/web/%Y"]
    {
        site.run(command).says(1, "lake/logs/web is an Iceberg table");
    }
    site.run("cat logs.wbe --catalog lake").says(1, "there is no table logs.wbe in /");
    site.run("cat web --catalog lake").says(1, "web: give a namespace and a table");
    alter(&site, |table| table["format-version"] = 3.into());
    site.run(&format!("cat {WEB}")).says(1, "format version 3");
}

#[test]
fn schema_gives_queries_for_a_table_and_ddl_only_for_files() {
    let site = Site::with_config(&config(""));
    load(&site, r#"{"id":1}"#, "");
    let folder = site.path("lake/logs/web").canonicalize().unwrap();
    for arguments in [WEB, "agent.toml"] {
        let ran = site.run(&format!("schema {arguments}"));
        let ran = ran.says(0, &format!("iceberg_scan('{}')", folder.display()));
        assert_eq!(ran.out, "struct<id:bigint,_rescued:string>\n");
    }
    site.write("in", r#"{"more":true}"#);
    site.run(&format!("schema in --to {WEB}"))
        .says(0, "struct<id:bigint,_rescued:string,more:boolean>");

    site.run("schema agent.toml --ddl").says(1, "an Iceberg table needs no DDL");
    site.write(
        "agent.toml",
        config(&format!("{}schema = 'struct<a:int>'", SINK.replace("lake", "plain"))),
    );
    assert!(!site.run("schema agent.toml --ddl").says(0, "CREATE").out.contains("logs.web"));
}
