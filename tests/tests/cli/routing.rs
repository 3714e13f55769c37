//! Interceptors, filters and groups, as a configuration gives them.

use serde_json::{Value, json};

use crate::site::{SINK, SOURCE, Site, events, post};

/// Sends `lines` through the interceptors, and returns each stored event's headers and body.
fn intercept(interceptors: &str, lines: &str) -> Vec<Value> {
    let site = Site::with_config(&format!(
        "{SOURCE}interceptors = [{interceptors}]\n{SINK}format = \"avro\"\n"
    ));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], lines), 200);
    agent.stop().unwrap();
    site.lines("out").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn interceptors_run_in_order_on_bodies_and_headers() {
    let stored = intercept(
        r#"{ type = "regex_filter", pattern = 'debug(?!ger)', exclude = true },
        { type = "search_replace", pattern = '(\d{4})\d{8}', replacement = '$1x$$' },
        { type = "regex_extractor", pattern = '^(\S+) (\w+)', headers = ["timestamp", "word"], times.timestamp = "%d/%m/%Y", time_zone = "Asia/Tokyo" },
        { type = "timestamp", preserve_existing = true },
        { type = "static", header = "word", value = "kept out" },
        { type = "static", header = "secret_a", value = "" },
        { type = "static", header = "logweir-only-for", value = "nobody" },
        { type = "remove_header", pattern = 'secret_.|wor' }"#,
        "02/01/1970 debug\n02/01/1970 debugger 123456789012\nsoon after\n",
    );
    assert_eq!(
        stored,
        [
            json!({"headers": {"timestamp": "54000000", "word": "debugger"}, "body": "02/01/1970 debugger 1234x$"}),
            json!({"headers": {"timestamp": "unreadable: soon", "word": "after"}, "body": "soon after"}),
        ]
    );
}

#[test]
fn json_fields_and_stamps_become_headers() {
    let stored = intercept(
        r#"{ type = "json", headers = { table = "source.table", none = "x" }, time_field = "ts" },
        { type = "uuid", prefix = "e-" }, { type = "host" }, { type = "timestamp", header = "now" }"#,
        &r#"{"source": {"table": "orders"}, "ts": "2024-03-05T07:08:09.5Z"}
"#
        .repeat(2),
    );
    let headers = &stored[0]["headers"];
    assert_eq!(
        (&headers["table"], &headers["timestamp"]),
        (&json!("orders"), &json!("1709622489500"))
    );
    assert_eq!(
        headers["host"],
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim()
    );
    assert!(headers["none"].is_null() && headers["now"].as_str() > Some("1709622489500"));
    assert!(
        headers["id"].as_str().unwrap().starts_with("e-")
            && headers["id"] != stored[1]["headers"]["id"]
    );
}

#[test]
fn a_key_outlives_the_dropping_of_its_first_event_and_the_source_stays_out_of_files() {
    let drops = "interceptors = [{ type = \"regex_filter\", pattern = ':0', exclude = true }]\n";
    let site = Site::with_config(&format!(
        "{SOURCE}{drops}{SINK}format = \"avro\"\nfilter.source = \"web\"\n"
    ));
    for _ in 0..2 {
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[("Idempotency-Key", "k")], events(0..3)), 200);
        agent.stop().unwrap();
    }
    let lines = site.lines("out");
    assert_eq!((lines.len(), lines[1].as_str()), (2, r#"{"headers":{},"body":"{\"id\":2}"}"#));
}

#[test]
fn filters_split_a_channel_and_a_group_fails_over() {
    let sink = |name: &str, path: &str, keys: &str| {
        format!("[sinks.{name}]\ntype = \"files\"\npath = \"{path}\"\n{keys}\n")
    };
    let others = "filter = { differs.id = [1, 2, 3] }\ngroup = \"g\"";
    let site = Site::with_config(
        &[
            SOURCE.into(),
            sink("few", "few", "filter = [{ equals.id = 1 }, { matches.id = '^2$' }]"),
            sink("broken", "agent.toml/x", &format!("{others}\npriority = 1\nroll.count = 1")),
            sink("spare", "spare", &format!("{others}\nroll.count = 1")),
        ]
        .concat(),
    );
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..6)), 200);
    crate::site::eventually(|| site.files("spare", ".orc").len() == 3);
    agent.stop().unwrap();
    assert_eq!((site.ids("few"), site.ids("spare")), (vec![1, 2], vec![0, 4, 5]));
}

#[test]
fn routes_that_cannot_work_are_refused() {
    let twin = SINK.replace("lake", "twin");
    for (keys, problem) in [
        ("filter.source = \"wbe\"".into(), "did you mean `web`?"),
        ("filter.equal.a = 1".into(), "did you mean `equals`?"),
        ("priority = 1".into(), "sinks.lake.group: it is missing"),
        (
            format!("group = \"g\"\nfilter.equals.a = 1\n{twin}group = \"g\""),
            "the same channel and filter",
        ),
    ] {
        Site::with_config(&format!("{SOURCE}{SINK}{keys}"))
            .run("check agent.toml")
            .says(1, problem);
    }
}
