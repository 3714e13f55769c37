//! `load --catalog` keeps the promises of `load`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use logweir_crashtest::real::{Agent, logweir_binary};
use serde_json::json;

use super::{WEB, ids, latest, metadata, roll_back_to_first_snapshot, snapshot_count};
use crate::site::{Site, events};

fn with_sample() -> Site {
    let site = Site::new();
    site.write("events.json", include_bytes!("../../../../docs/examples/events.json"));
    site
}

fn names(site: &Site, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(site.path(folder)).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn the_quick_starts_command_makes_one_commit_and_leaves_only_the_table_in_the_catalog() {
    for (flag, extension) in [("", ".parquet"), (" --format orc", ".orc")] {
        let site = with_sample();
        let ran = site
            .run(&format!("load events.json --catalog lake --to logs.web --time-field ts{flag}"));
        let snapshot = metadata(&site)["current-snapshot-id"].clone();
        let summary =
            format!("The table logs.web got 1,000 rows in 1 commit, up to snapshot {snapshot}.");
        ran.says(0, &summary).says(0, &format!("logweir cat {WEB}"));
        assert_eq!((site.ids(WEB), snapshot_count(&site)), (ids(0..1000), 1));
        assert_eq!(site.files("lake/logs/web/data/ts_day=2027-01-02", extension).len(), 1);
        assert_eq!([names(&site, "lake"), names(&site, "lake/logs")], [["logs"], ["web"]]);
        assert_eq!(names(&site, "lake/logs/web"), ["data", "metadata"]);
    }
}

#[test]
fn a_repeated_load_adds_only_what_the_table_lacks_however_the_catalog_is_spelled() {
    let site = Site::new();
    site.write("a", events(0..2));
    site.run(&format!("load a --to {WEB}")).says(0, "Loaded 2 events");
    std::os::unix::fs::symlink("lake", site.path("link")).unwrap();
    for catalog in ["lake", "./lake/", "link"] {
        site.run(&format!("load a --to logs.web --catalog {catalog}")).says(0, "Skipped a");
    }
    site.write("a", events(0..3));
    site.run(&format!("load . --to {WEB}")).says(0, "Loaded 1 event ");
    site.run(&format!("load a --to {WEB} --again")).says(0, "Loaded 3 events");
    assert_eq!((site.ids(WEB), snapshot_count(&site)), (vec![0, 0, 1, 1, 2, 2], 3));
    for other in ["logs.app --catalog lake", "logs.web --catalog pond"] {
        site.run(&format!("load a --to {other}")).says(0, "Loaded 3 events");
    }
}

#[test]
fn a_table_that_is_dropped_is_loaded_again_and_one_that_is_rolled_back_is_left_so() {
    let site = Site::new();
    site.write("a", events(0..2));
    site.write("b", events(2..4));
    for folder in ["lake/logs/web", "lake"] {
        site.run(&format!("load a --to {WEB}")).says(0, "");
        fs::remove_dir_all(site.path(folder)).unwrap();
        site.run(&format!("load a --to {WEB}")).says(0, "is loaded again");
        assert_eq!(site.ids(WEB), [0, 1]);
    }
    site.run(&format!("load b --to {WEB}")).says(0, "Loaded 2 events");
    roll_back_to_first_snapshot(&site);
    site.run(&format!("load b --to {WEB}")).says(0, "Warning: the table logs.web was rolled back");
    site.run(&format!("load b --to {WEB} --again")).says(0, "rolled back");
    assert_eq!(site.ids(WEB), ids(0..4));
}

#[test]
fn a_table_that_another_writer_has_made_anew_is_not_skipped_silently() {
    let site = Site::new();
    site.write("a", events(0..2));
    site.write("b", events(2..4));
    site.run(&format!("load a --to {WEB}")).says(0, "Loaded 2 events");
    fs::remove_dir_all(site.path("lake/logs/web")).unwrap();
    site.run(&format!("load b --to {WEB} --data-dir other")).says(0, "Loaded 2 events");
    site.run(&format!("load a --to {WEB}")).says(0, "logs.web was dropped and made anew");
    site.run(&format!("load a --to {WEB} --again")).says(0, "Loaded 2 events");
    assert_eq!(site.run(&format!("load a --to {WEB}")).says(0, "Skipped a").err, "");
    assert_eq!(site.ids(WEB), ids(0..4));
}

#[test]
fn a_load_that_is_killed_again_and_again_lands_each_event_once() {
    let site = Site::new();
    let event = |id| format!("{{\"id\":{id},\"t\":\"t{}\",\"k\":{}}}\n", id % 4, id % 7);
    site.write("in", String::from_iter((0..5000).map(event)));
    let line = "load in --catalog lake --to logs.%{t} --partition k";
    for (kills, delay_millis) in (5..).step_by(7).enumerate() {
        let mut command = Command::new(logweir_binary().unwrap());
        let mut load =
            Agent::spawn(command.args(line.split(' ')).current_dir(site.path(""))).unwrap();
        if let Some(status) = load.wait_for(Duration::from_millis(delay_millis)).unwrap() {
            assert!(status.success() && kills > 0, "{}", load.stderr());
            break;
        }
        load.kill().unwrap();
    }
    assert_eq!(site.ids("logs.%{any} --catalog lake"), ids(0..5000));
    assert_eq!(site.ids("lake/logs/t1/data"), Vec::from_iter((1..5000).step_by(4)));
}

#[test]
fn a_template_makes_a_table_with_its_own_columns_for_each_value() {
    let site = Site::new();
    let lines = [
        json!({"id": 0, "app": "Web/API", "n": 1}),
        json!({"id": 1, "app": "db", "n": "x"}),
        json!({"id": 2}),
    ];
    site.write("in", lines.map(|line| line.to_string()).join("\n"));
    let load = "load in --catalog lake --to logs.%{app}";
    site.run(load).says(0, "The table logs.web_api got 1 row in 1 commit");
    assert_eq!(names(&site, "lake/logs"), ["db", "unknown", "web_api"]);
    site.run("schema logs.%{app} --catalog lake")
        .says(0, "logs.db\tstruct<app:string,id:bigint,n:string,")
        .says(0, "logs.web_api\tstruct<app:string,id:bigint,n:bigint,");
    fs::remove_dir_all(site.path("lake/logs/db")).unwrap();
    site.run(load).says(0, "Skipped in").says(0, "the table logs.db was dropped or emptied");

    for _ in 0..2 {
        site.run("load in --catalog pond --to %{app}.events").says(0, "Loaded 3 events");
        site.run("load in --catalog pond --to %{app}.events").says(0, "Skipped in");
        assert_eq!(site.ids("db.events --catalog pond"), [1]);
        fs::remove_dir_all(site.path("pond")).unwrap();
    }
}

#[test]
fn partitions_are_those_of_the_flags_for_a_new_table() {
    let site = with_sample();
    for (table, flags, expected) in [
        (
            "a",
            "--partition hour(ts),bucket(4,id) --partition service",
            &["hour", "bucket[4]", "identity"][..],
        ),
        ("b", "--partition none", &[]),
        ("b", "--again", &[]),
    ] {
        site.run(&format!(
            "load events.json --catalog lake --to logs.{table} --time-field ts {flags}"
        ))
        .says(0, "1,000 rows");
        let (_, table) = latest(&site, &format!("lake/logs/{table}"));
        let fields = table["partition-specs"][0]["fields"].as_array().unwrap();
        assert_eq!(Vec::from_iter(fields.iter().map(|field| &field["transform"])), expected);
    }
    assert_eq!(site.ids("logs.a --catalog lake"), ids(0..1000));
}

#[test]
fn a_dead_letter_is_tried_again_by_the_next_load() {
    let site = Site::new();
    site.write("in", "0 up\n1 down\n");
    let load = format!("load in --to {WEB} --decode regex --pattern");
    site.run(&format!(r"{load} (?<id>\d)\s(?<state>up)"))
        .says(1, "in:2: ")
        .says(1, ".lake.logweir");
    site.run(&format!(r"{load} (?<id>\d)\s(?<state>\w+)")).says(0, "Tried 1 dead letter again");
    assert_eq!(site.ids(WEB), [0, 1]);
}

#[test]
fn a_dry_run_and_a_mistake_write_nothing() {
    let site = with_sample();
    site.run(&format!("load events.json --to {WEB} --time-field ts --dry-run"))
        .says(0, "Table logs.web:\n  id bigint")
        .says(0, "logs.web/ts_day=2027-01-02: 1,000 events");
    for (flags, code, words) in [
        ("--to web --catalog lake", 1, "--to: give a namespace and a table"),
        ("--to out/dt=%Y --catalog lake", 1, "--to: give a namespace and a table"),
        ("--to logs.web --catalog s3://bucket", 1, "--catalog: `s3://` cannot hold a catalog"),
        ("--to out --partition day(ts)", 2, "--catalog"),
        ("--success-marker", 2, "cannot be used with"),
        ("--format text", 1, "--format: a table's files are `parquet` or `orc`"),
        ("--timestamps int96", 1, "--timestamps: Iceberg has no INT96"),
        ("--partition week(ts)", 1, "--partition: "),
        ("--partition day(tz) --dry-run", 1, "no event has given it the column `tz`"),
        ("--store user=etl", 1, "--store: it is for destinations that are URLs"),
    ] {
        let to = if flags.starts_with("--to") { String::new() } else { format!("--to {WEB} ") };
        site.run(&format!("load events.json {to}{flags}")).says(code, words);
    }
    assert_eq!(names(&site, ""), ["events.json"]);
}

#[test]
fn a_secret_is_taken_only_from_the_environment_and_never_printed() {
    let site = with_sample();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    for (catalog, words) in [
        (format!("http://{address} --store token=hush"), "'token=${NAME}'"),
        (
            format!("http://{address} --store oauth2.client_secret=${{A:-hush}}"),
            "'oauth2.client_secret=${NAME}'",
        ),
        (format!("http://ada:hush@{address}"), "--catalog: other users can see"),
    ] {
        let ran = site.run(&format!("load events.json --to logs.web --catalog {catalog}"));
        assert!(!ran.says(1, words).err.contains("hush"));
    }

    let mut command = Command::new(logweir_binary().unwrap());
    command.args(["cat", "logs.web", "--store", "token=${TOKEN}", "--catalog"]);
    let _cat = Agent::spawn(command.arg(format!("http://{address}")).env("TOKEN", "hush")).unwrap();
    let lines = BufReader::new(server.accept().unwrap().0).lines().map(Result::unwrap);
    assert!(lines.take_while(|line| !line.is_empty()).any(|line| line.ends_with(": Bearer hush")));
}

#[test]
fn a_catalog_that_fails_ends_the_load_and_the_same_command_finishes_it() {
    let site = Site::new();
    site.write("in", events(0..3));
    fs::create_dir_all(site.path("lake/logs/web")).unwrap();
    site.write("lake/logs/web/data", "a file in the folder's place");
    site.run(&format!("load in --to {WEB}")).says(1, "run the same command again");
    fs::remove_file(site.path("lake/logs/web/data")).unwrap();
    site.run(&format!("load in --to {WEB}")).says(0, "got 3 rows");
    assert_eq!(site.ids(WEB), ids(0..3));
}
