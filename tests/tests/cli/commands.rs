//! The sources `exec`, `stdin` and `sequence`, and how an agent ends with them.

use std::fs;

use crate::lines::{SMALL_LOG, start};
use crate::site::{SINK, Site, events, eventually};

fn site_with(source: &str) -> Site {
    Site::with_config(&format!("{SINK}format = \"text\"\n[sources.in]\n{source}"))
}

/// An orphan that nobody has reaped is dead too.
fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status"))
        .is_ok_and(|status| !status.contains("(zombie)"))
}

#[test]
fn an_agent_delivers_its_standard_input_through_a_small_log_and_exits() {
    let site = Site::with_config(&format!(
        "stop_timeout = \"0\"\n{SMALL_LOG}[sources.in]\ntype = \"stdin\"\n{SINK}"
    ));
    site.pipe(events(0..20_000).trim_end().as_bytes(), "run agent.toml")
        .says(0, "every source has ended");
    assert_eq!(site.ids("out"), Vec::from_iter(0..20_000));
}

#[test]
fn an_agent_that_ends_with_events_undelivered_fails_and_keeps_them() {
    let site = site_with("type = \"stdin\"");
    site.write("out", "a file in the folder's place");
    site.pipe(b"kept\n", "run agent.toml").says(1, "sink lake could not deliver everything");
    fs::remove_file(site.path("out")).unwrap();
    site.run("run agent.toml").says(0, "");
    assert_eq!(site.lines("out"), ["kept"]);
}

#[test]
fn a_sequence_goes_on_after_a_kill_without_a_gap_or_a_repeat() {
    let site = site_with("type = \"sequence\"\nbatch_size = 1\n");
    let endless = fs::read_to_string(site.path("agent.toml")).unwrap();
    site.write("agent.toml", endless.replace("[sources", "roll.count = 50\n[sources"));
    let mut agent = start(&site);
    eventually(|| !site.files("out", ".txt").is_empty());
    agent.kill().unwrap();
    site.write("agent.toml", endless.replace("batch_size = 1", "count = 200000"));
    site.run("run agent.toml").says(0, "");
    site.run("run agent.toml").says(0, "");
    let mut numbers =
        Vec::from_iter(site.lines("out").iter().map(|line| line.parse::<u64>().unwrap()));
    numbers.sort();
    assert!(numbers.into_iter().eq(0..200_000));
}

#[test]
fn a_list_runs_without_a_shell_and_a_string_with_one() {
    let site = site_with(
        r#"type = "exec"
        command = ["printf", '%s\r%s', "a b;", "$HOME"]
        line_end = "any""#,
    );
    site.run("run agent.toml").says(0, "");
    assert_eq!(site.lines("out"), ["a b;", "$HOME"]);

    let site =
        site_with("type = \"exec\"\ncommand = \"cat note | tr a-z A-Z; echo oops >&2; exit 3\"");
    site.write("note", "beside the file\n");
    site.run("run agent.toml").says(1, "the command says: oops").says(1, "exit status: 3");
    assert_eq!(site.lines("out"), ["BESIDE THE FILE"]);
}

#[test]
fn a_failing_command_is_restarted_and_reported_once() {
    let site = site_with(
        "type = \"exec\"\ncommand = \"echo x | tee -a runs; false\"\nrestart = true\nrestart_delay = \"10ms\"",
    );
    let mut agent = start(&site);
    eventually(|| fs::read_to_string(site.path("runs")).is_ok_and(|runs| runs.lines().count() > 3));
    agent.stop().unwrap();
    assert!(site.lines("out").len() >= 3);
    assert_eq!(agent.stderr().matches("it keeps trying").count(), 1, "{}", agent.stderr());

    site_with("type = \"exec\"\ncommand = [\"./absent\"]")
        .run("run agent.toml")
        .says(1, "cannot start ./absent");
}

#[test]
fn a_full_log_holds_a_command_up() {
    let site = Site::with_config(&format!(
        "{SMALL_LOG}[sources.in]\ntype = \"exec\"\ncommand = \"cat input\"\n{SINK}"
    ));
    site.write("input", events(0..20_000));
    site.write("out", "a file in the folder's place");
    let mut agent = start(&site);
    agent.wait_for_words("it keeps trying").unwrap();
    fs::remove_file(site.path("out")).unwrap();
    assert!(agent.wait().unwrap().success(), "{}", agent.stderr());
    assert_eq!(site.ids("out"), Vec::from_iter(0..20_000));
}

#[test]
fn a_command_and_its_children_end_with_the_agent_however_that_ends() {
    let script =
        "trap 'echo bye; exit' TERM; (trap '' TERM; exec sleep 60) & echo $$ $! > pids; wait";
    for is_killed in [false, true] {
        let site = site_with(&format!("type = \"exec\"\ncommand = \"{script}\""));
        let mut agent = start(&site);
        let pids = || fs::read_to_string(site.path("pids")).unwrap_or_default();
        eventually(|| pids().ends_with('\n'));
        assert_eq!(pids().split_whitespace().filter(|pid| is_alive(pid)).count(), 2);
        if is_killed {
            agent.kill().unwrap();
        } else {
            agent.stop().unwrap();
            assert_eq!(site.lines("out"), ["bye"]);
        }
        eventually(|| !pids().split_whitespace().any(is_alive));
    }
}
