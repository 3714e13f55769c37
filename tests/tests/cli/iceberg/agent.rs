//! An agent with an `iceberg` sink: what it commits, and what it says of that.

use std::fs;

use serde_json::Value;

use super::{OFTEN, WEB, config, deliver, ids, metadata, sink_status};
use crate::admin::{ADMIN, Admin};
use crate::reload::{DONE, reload};
use crate::site::{Site, events, eventually, post};

#[test]
fn the_status_and_the_metrics_count_commits_and_list_a_bounded_number_of_tables() {
    let site =
        Site::with_config(&config(&format!("{OFTEN}\n{ADMIN}")).replace("logs.web", "logs.t%{id}"));
    let (mut agent, address) = site.start();
    let admin = Admin::of(&mut agent);
    site.run("status agent.toml").says(0, "commits       none yet");
    assert_eq!(admin.metric("sink_last_commit_time_seconds"), 0.0);

    deliver(&site, address, 0..25);
    deliver(&site, address, 7..8);
    eventually(|| admin.metric("sink_commits_total") == 26.0);
    let snapshot = super::latest(&site, "lake/logs/t7").1["current-snapshot-id"].to_string();
    site.run("status agent.toml")
        .says(0, "26 to 25 tables, after 0 conflicts")
        .says(0, "logs.t7: 2 events, the latest ")
        .says(0, &snapshot);
    let json: Value = serde_json::from_str(&site.run("status agent.toml --json").out).unwrap();
    assert_eq!(json["sinks"][0]["catalog"]["tables"][0]["snapshot"], snapshot);

    assert!(admin.metric("sink_last_commit_time_seconds") >= admin.metric("start_time_seconds"));
    assert_eq!(
        admin.metric(r#"sink_table_events_total{sink="lake",channel="main",table="logs.t7"}"#),
        2.0
    );
    assert_eq!(admin.get("/metrics").1.matches("logweir_sink_table_commits_total{").count(), 20);
    let to_stranger = admin.ask("GET /metrics", "Host: example.com\r\n").1;
    assert!(to_stranger.contains("sink_commits_total{") && !to_stranger.contains("logs.t7"));
}

#[test]
fn two_agents_add_their_rows_and_their_columns_to_one_table() {
    let site = Site::new();
    let shared =
        config("commit_interval = '1ms'").replace("'lake'", &format!("{:?}", site.path("lake")));
    std::thread::scope(|scope| {
        for (first, name) in [(0, "a"), (1, "b")] {
            let own = Site::with_config(&shared);
            scope.spawn(move || {
                let (mut agent, address) = own.start();
                for id in (first..40).step_by(2) {
                    assert_eq!(
                        post(address, &[], format!(r#"{{"id":{id},"{name}{}":1}}"#, id / 10)),
                        200
                    );
                    eventually(|| sink_status(&own).waiting == 0);
                }
                agent.stop().unwrap();
            });
        }
    });
    assert_eq!(site.ids(WEB), ids(0..40));
    assert!(site.lines(WEB).iter().all(|row| row.ends_with(":1}") && !row.contains("_rescued")));
    let table = metadata(&site);
    let schema = table["schemas"].as_array().unwrap().last().unwrap();
    assert_eq!(schema["fields"].as_array().unwrap().len(), 2 + 8);
}

#[test]
fn events_wait_while_the_catalog_fails_and_the_status_says_why() {
    let site = Site::with_config(&config(OFTEN));
    let (mut agent, address) = site.start();
    deliver(&site, address, 0..3);
    let obstacle = site.path("lake/logs/web/metadata/v99.metadata.json");
    fs::create_dir(&obstacle).unwrap();
    assert_eq!(post(address, &[], events(3..6)), 200);
    eventually(|| sink_status(&site).trouble.is_some());
    site.run("status agent.toml").says(4, "cannot read").says(4, "3 events wait");
    site.run("check agent.toml --connect").says(1, "lake/logs/web/metadata");

    fs::remove_dir(obstacle).unwrap();
    eventually(|| site.run("status agent.toml").code == 0);
    agent.stop().unwrap();
    assert_eq!(site.ids(WEB), ids(0..6));
}

#[test]
fn a_dead_letter_is_replayed_into_the_table() {
    let site = Site::with_config(&config(&format!("{OFTEN}\non_mismatch = 'dead-letter'")));
    let (mut agent, address) = site.start();
    deliver(&site, address, 0..1);
    assert_eq!(post(address, &[], r#"{"id":"x"}"#), 200);
    reload(&site, &mut agent, &config(OFTEN), DONE);
    agent.stop().unwrap();
    site.run("dead-letters list agent.toml").says(0, r#"{"id":"x"}"#);
    site.run("dead-letters replay agent.toml").says(0, "");
    assert!(site.lines(&format!("{WEB} --events")).contains(&r#"{"id":"x"}"#.into()));
}

#[test]
fn check_leaves_no_table_and_finds_settings_that_contradict_one() {
    let site = Site::with_config(&config("types.id = 'string'"));
    site.run("check agent.toml").says(0, "sink lake: channel main -> table logs.web in /");
    assert!(!site.path("lake").exists());
    site.run("check agent.toml --connect").says(0, "sink lake: it works");
    assert_eq!(fs::read_dir(site.path("lake")).unwrap().count(), 0);
    site.pipe(events(0..1).as_bytes(), &format!("load - --to {WEB}")).says(0, "");
    site.run("check agent.toml --connect").says(1, "the table's column `id` is bigint");
}

#[test]
fn parts_that_would_store_an_event_again_and_again_are_refused() {
    let second = |catalog, table| {
        format!("[sinks.more]\ntype = 'iceberg'\ncatalog = '{catalog}'\ntable = '{table}'")
    };
    let tail = |path| format!("[sources.lines]\ntype = 'tail'\npaths = '{path}'");
    for (part, code, words) in [
        (
            second("./lake/", "logs.web"),
            1,
            "sinks.more.table: the sink `lake` would put the same events",
        ),
        (second("lake", "logs.app"), 0, "is valid"),
        (second("pond", "logs.web"), 0, "is valid"),
        (tail("lake/**/*.json"), 1, "it would read what the sink `lake` writes"),
        (tail("lake/logs/web/data/*/*"), 1, "it would read what the sink `lake` writes"),
        (tail("lake/logs/*.log"), 0, "is valid"),
    ] {
        Site::with_config(&config(&part)).run("check agent.toml").says(code, words);
    }
}
