//! `logweir-crashtest kill` with the sources that read files.

use std::fs;

use crate::command::Harness;

const REST: &str = r#"
    [channels.main]
    segment_size = "64KiB"
    max_size = "1MiB"

    [sinks.lake]
    type = "files"
    path = "out"
    roll = { interval = "40ms" }
"#;

/// Also shows that the user's own files are left alone.
fn survives(sources: &str) {
    let harness = Harness::new();
    harness.write("own.log", "the user's line\n");
    harness.write("agent.toml", &format!("{sources}{REST}"));
    let text = harness.run("kill --config agent.toml --kills 20 --seed 1", 0);
    assert!(text.contains("sink lake: 20 crashes survived"), "{text}");
    assert_eq!(fs::read_to_string(harness.dir().join("own.log")).unwrap(), "the user's line\n");
    assert_eq!(fs::read_dir(harness.dir()).unwrap().count(), 3);
}

#[test]
fn tail_is_exactly_once_under_both_kinds_of_rotation() {
    survives(
        r#"[sources.app]
        type = "tail"
        paths = ["${HERE}/*.log"]
        start_at = "end"
        interceptors = [{ type = "timestamp" }, { type = "uuid", header = "uuid" }]"#,
    );
}

#[test]
fn spooldir_is_exactly_once_however_files_are_put_away() {
    let source = |how| {
        format!("sources.{how} = {{ type = 'spooldir', dir = '${{HERE}}', when_done = '{how}' }}\n")
    };
    survives(&["rename", "delete", "keep"].map(source).concat());
}

#[test]
fn what_would_change_the_events_is_refused() {
    for (key, expected) in [
        ("multiline.start = '^x'", "leave `multiline` out"),
        ("interceptors = { type = 'regex_filter', pattern = 'x' }", "could change or drop"),
    ] {
        let harness = Harness::new();
        harness.write(
            "agent.toml",
            &format!("[sources.app]\ntype = 'tail'\npaths = 'a'\n{key}{REST}"),
        );
        assert!(harness.run("kill --config agent.toml", 2).contains(expected));
    }
}
