//! `logweir-crashtest kill`: what it passes, what it catches and what it refuses.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use logweir_crashtest::real::logweir_binary;

use crate::command::Harness;

const ONE_SINK: &str = "sources.web.type = 'http'\n[sinks.lake]\ntype = 'files'\n";

/// Makes a script `./faulty` that stands in for the agent.
fn install_agent(harness: &Harness, script: &str) {
    harness.write("faulty.sh", script);
    // A file that this process has written could still be open in another test's child, and busy.
    let mut install = Command::new("install");
    install.args(["faulty.sh", "faulty"]).current_dir(harness.dir());
    assert!(install.status().unwrap().success());
}

/// Kills an agent that runs `fault` in the scratch folder before each start, and expects a failure.
fn kill_faulty_agent(fault: &str) -> (Harness, String) {
    kill_faulty_agent_with("", fault)
}

fn kill_faulty_agent_with(flags: &str, fault: &str) -> (Harness, String) {
    let (harness, binary) = (Harness::new(), logweir_binary().unwrap());
    let script = format!(
        "#!/bin/sh\ncd \"${{2%/*}}\" || exit\ncase $2 in */rehearsal/*) ;; *) {fault} ;; esac\nexec '{}' \"$@\"\n",
        binary.display()
    );
    install_agent(&harness, &script);
    let text = harness.run(&format!("kill --kills 10 --seed 3 --logweir ./faulty{flags}"), 1);
    (harness, text)
}

#[test]
fn an_operators_edits_under_load_lose_and_duplicate_nothing() {
    let text = Harness::new().run("kill --operator --kills 60 --seed 1", 0);
    assert!(text.contains("60 edits: ") && text.contains(" 0 lost, 0 duplicated"), "{text}");
}

/// Without its checkpoints, a log applies the present rules to all that it holds.
#[test]
fn an_agent_that_forgets_its_rules_at_each_start_is_caught() {
    let (harness, binary) = (Harness::new(), logweir_binary().unwrap());
    let forget = r#"rm -f "${2%/*}"/data/main/checkpoint-?"#;
    install_agent(&harness, &format!("#!/bin/sh\n{forget}\nexec '{}' \"$@\"\n", binary.display()));
    let text = harness.run("kill --operator --kills 15 --seed 1 --logweir ./faulty", 1);
    assert!(text.contains("\n  duplicated: "), "{text}");
}

#[test]
fn the_built_in_configuration_survives_and_leaves_nothing_behind() {
    let harness = Harness::new();
    let text = harness.run("kill --kills 25 --seed 1", 0);
    assert!(text.contains("sink lake: 25 crashes survived: "));
    assert_eq!(text.matches("acknowledged, 0 lost, 0 duplicated").count(), 2);
    assert!(harness.scratch_folders().is_empty());
}

#[test]
fn tables_in_a_folder_catalog_survive() {
    let text = Harness::new().run("kill --catalog folder --kills 20 --seed 1", 0);
    assert_eq!(text.matches("20 crashes survived").count(), 2);
}

#[test]
fn a_tables_missing_file_and_an_orphan_are_caught() {
    let data = "disk/out/lake/logs/web/data";
    let (_, text) = kill_faulty_agent_with(
        " --catalog folder",
        &format!("mkdir -p {data}; touch {data}/stray"),
    );
    assert!(text.contains("/stray was left behind") && text.ends_with(" --catalog folder\n"));
    let (_, text) = kill_faulty_agent_with(" --catalog folder", &format!("rm -rf {data}"));
    assert!(text.contains("a snapshot lists it, and it cannot be read"));
}

#[test]
fn a_users_configuration_is_tested_without_touching_its_folders_or_ports() {
    let (harness, taken) = (Harness::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let config = r#"
        data_dir = "${HERE}/data"
        channels = { a = {}, b = {} }
        sources.one = { type = "http", channel = "a", listen = "TAKEN" }
        sources.two = { type = "http", channel = "b", listen = "TAKEN" }

        [sinks.declared]
        type = "files"
        channel = "a"
        path = "${HERE}/out/dt=%Y-%m-%d/region=%{region}"
        schema = "struct<created:timestamp,amount:double>"
        time_field = "created"

        [sinks.climbing]
        type = "files"
        channel = "b"
        path = "../../../../../out"
        decode = "text"
        in_use_prefix = ""
        use_received_time = true
        roll = { body_size = "8KiB" }

        [sinks.tables]
        type = "iceberg"
        channel = "a"
        catalog = "${HERE}/lake"
        table = "logs.%{region}"
    "#;
    harness.write("agent.toml", &config.replace("TAKEN", &taken.local_addr().unwrap().to_string()));

    let text = harness.run("kill --config agent.toml --kills 10 --seed 2", 0);
    assert_eq!(text.matches("10 crashes survived").count(), 3);
    assert_eq!(fs::read_dir(harness.dir()).unwrap().count(), 2, "only agent.toml and tmp");
    assert!(harness.scratch_folders().is_empty());
}

#[test]
fn a_remote_sink_is_moved_to_a_new_hidden_folder_under_its_root() {
    let harness = Harness::new();
    // It shows its configuration and ends, so nothing connects to the store.
    install_agent(&harness, "#!/bin/sh\ncp \"$2\" seen.toml\n");
    let sink = "path = 'hdfs://127.0.0.1/logs/dt=%Y'\nhdfs.conf_dir = 'hadoop'";
    harness.write("agent.toml", &format!("{ONE_SINK}{sink}"));
    let folder = || {
        let text = harness.run("kill --config agent.toml --logweir ./faulty --seed 1", 2);
        let folder = text.split([' ', ',']).find(|word| word.starts_with("hdfs://")).unwrap();
        assert!(folder.starts_with("hdfs://127.0.0.1/logs/_logweir-crashtest-"));
        let seen = fs::read_to_string(harness.dir().join("seen.toml")).unwrap();
        let seen = &seen.parse::<toml::Table>().unwrap()["sinks"]["lake"];
        let path = seen["path"].as_str().unwrap();
        assert!(path.starts_with(folder) && path.ends_with("/lake/logs/dt=%Y"), "{path}");
        let conf_dir = harness.dir().canonicalize().unwrap().join("hadoop");
        assert_eq!(seen["hdfs"]["conf_dir"].as_str(), conf_dir.to_str());
        folder.to_owned()
    };
    assert_ne!(folder(), folder());
}

#[test]
fn a_configuration_under_which_events_cannot_be_followed_is_refused() {
    let declared = "path = 'out'\nschema = 'struct<a:int>'\non_mismatch";
    for (config, expected) in [
        (format!("{ONE_SINK}path = 'id=%{{id}}'"), "identifies events by `id`"),
        (format!("{ONE_SINK}path = 'out'\ntime_field = 'header:t'"), "time_field is a header"),
        (format!("{ONE_SINK}{declared} = 'ignore'"), "keep their `id`"),
        (format!("{ONE_SINK}{declared} = 'dead-letter'"), "every event became a dead letter"),
        (format!("sources.web.max_request_size = 1\n{ONE_SINK}path = 'out'"), "status 413"),
        (
            ONE_SINK.replace("files", "iceberg")
                + "catalog = 'hdfs://127.0.0.1/lake'\ntable = 'a.b'",
            "reads only a local catalog",
        ),
        ("sinks.lake = { type = 'files', path = 'out' }".into(), "no source feeds"),
    ] {
        let harness = Harness::new();
        harness.write("agent.toml", &config);
        assert!(harness.run("kill --config agent.toml", 2).contains(expected), "{expected}");
    }
}

#[test]
fn a_loss_fails_the_run_keeps_the_evidence_and_prints_the_replay() {
    let (harness, text) = kill_faulty_agent("rm -rf disk/out/lake");
    let lake = text.lines().find(|line| line.starts_with("sink lake: 10 crashes: ")).unwrap();
    assert!(!lake.contains(" 0 lost"));
    assert!(text.contains("sink archive: 10 crashes survived"));
    assert!(text.ends_with("logweir-crashtest kill --kills 10 --seed 3 --logweir ./faulty\n"));
    assert!(harness.scratch_folders()[0].join("agent.log").exists());
}

#[test]
fn a_duplicate_is_caught_right_after_its_crash() {
    let (_, text) = kill_faulty_agent(
        r#"for file in disk/out/archive/api/*; do cp "$file" "$file.copy"; done"#,
    );
    assert!(text.contains("a crash left a duplicate") && text.contains("\n  duplicated: "));
}

#[test]
fn a_partial_file_is_caught_right_after_its_crash() {
    let (_, text) = kill_faulty_agent("mkdir -p disk/out/lake; printf ORC > disk/out/lake/cut.orc");
    assert!(text.contains("a crash left a duplicate or a partial") && text.contains("cut.orc: "));
}

#[test]
fn an_agent_that_needs_help_to_restart_fails_the_run() {
    let (_, text) = kill_faulty_agent("if [ -e disk/data ]; then echo stale lock >&2; exit 1; fi");
    assert!(text.contains("ended by itself") && text.contains("stale lock"));
}
