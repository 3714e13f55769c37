use std::fs;
use std::process::Command;
use std::time::Duration;

use logweir::wal::{Channel, Intent, Transaction, Update};
use logweir_crashtest::real::{Agent, Memory, logweir_binary};
use serde_json::Value;

use crate::site::{SINK, SOURCE, Site, events, eventually, post};

const STRICT: &str = "schema = \"struct<id:tinyint>\"\non_mismatch = \"dead-letter\"\n";

const ROOMY: &str = "schema = \"struct<id:int>\"\n";

fn config(lake: &str) -> String {
    let other = SINK.replace("lake", "other").replace("out", "other");
    format!("{SOURCE}{other}{}{lake}", SINK.replace("out", "out/%t"))
}

/// Ids from 128 on are dead letters of one of two sinks.
fn with_dead_letters(bodies: impl IntoIterator<Item = String>) -> Site {
    let site = Site::with_config(&config(STRICT));
    let (mut agent, address) = site.start();
    bodies.into_iter().for_each(|body| assert_eq!(post(address, &[], body), 200));
    agent.stop().unwrap();
    site
}

#[test]
fn a_replay_reaches_only_its_sink_and_keeps_the_time_of_receipt() {
    let site = with_dead_letters([events(126..130)]);
    site.run("dead-letters list agent.toml")
        .says(0, "position 2, received")
        .says(0, "the field `id`")
        .says(0, "2 dead letters");
    site.run("dead-letters list agent.toml --sink other").says(0, "0 dead letters");
    site.run("dead-letters list agent.toml --sink laek").says(1, "did you mean `lake`?");

    site.run("dead-letters replay agent.toml").says(1, "2 failed again");
    assert_eq!(site.run("dead-letters list agent.toml --json").out.lines().count(), 2);

    // Another type needs another table.
    site.write("agent.toml", config(ROOMY).replace("out/%t", "wide/%t"));
    site.run("dead-letters replay agent.toml").says(0, "Replayed 2 dead letters: 0 failed again");
    site.run("dead-letters replay agent.toml").says(0, "Replayed 0 dead letters");
    assert_eq!([site.ids("out"), site.ids("wide")], [[126, 127], [128, 129]]);
    assert_eq!(site.ids("other"), [126, 127, 128, 129]);
    let time_folder =
        |table| site.files(table, ".orc")[0].parent().unwrap().file_name().unwrap().to_owned();
    assert_eq!(time_folder("wide"), time_folder("out"));
}

#[test]
fn a_running_agent_replays_letters_that_were_corrected_by_hand() {
    let site = with_dead_letters([events(200..201)]);
    let file = &site.files("data", ".jsonl")[0];
    let letter = fs::read_to_string(file).unwrap();
    fs::write(file, letter.replace("\"body\"", "\"bdoy\"")).unwrap();
    site.run("dead-letters replay agent.toml").says(1, "line 1 is no dead letter");
    fs::write(file, format!("\u{feff}{}\r\n\r\n", letter.trim_end().replace(":200}", ":20}")))
        .unwrap();

    let (mut agent, _) = site.start();
    site.run("dead-letters replay agent.toml").says(0, "The running agent took 1 dead letter back");
    eventually(|| !site.path("data/main/replay-request").exists());
    agent.stop().unwrap();
    assert_eq!([site.ids("out"), site.ids("other")], [[20], [200]]);
}

#[test]
fn a_replay_that_is_killed_and_repeated_delivers_each_letter_once() {
    let site =
        with_dead_letters((1..=200).map(|request| events(200 * request..200 * request + 200)));
    site.write("agent.toml", config(ROOMY).replace("out/%t", "out"));
    let mut replay = Command::new(logweir_binary().unwrap());
    replay.args(["dead-letters", "replay", "agent.toml"]).current_dir(site.path(""));
    let mut pause = Duration::from_millis(5);
    while Agent::spawn(&mut replay).unwrap().wait_for(pause).unwrap().is_none() {
        pause += pause / 8;
    }
    site.start().0.stop().unwrap();
    assert_eq!(site.ids("out"), Vec::from_iter(200..40_200));
    assert_eq!(site.ids("other"), site.ids("out"));
}

fn status(site: &Site) -> Value {
    serde_json::from_str(&site.run("status agent.toml --json").out).unwrap()
}

/// Once the lake has made this many since the agent started.
fn waiting_after(site: &Site, made: u64) -> u64 {
    eventually(|| status(site)["sinks"][0]["dead_letters"] == made);
    status(site)["sinks"][0]["waiting_dead_letters"]["count"].as_u64().unwrap()
}

#[test]
fn the_status_counts_the_letters_that_wait_across_replays_and_restarts() {
    let site = with_dead_letters([events(200..214)]);
    site.run("status agent.toml").says(3, "14 dead letters wait, because the field `id`");
    let (mut agent, _) = site.start();
    assert_eq!(waiting_after(&site, 0), 14);
    site.run("dead-letters replay agent.toml").says(0, "took 14 dead letters back");
    assert_eq!(waiting_after(&site, 14), 14);

    site.write("agent.toml", config(ROOMY));
    agent.reload().unwrap();
    site.run("status agent.toml").says(0, "Needs attention");
    site.run("dead-letters replay agent.toml").says(0, "took 14 dead letters back");
    assert_eq!(waiting_after(&site, 14), 0);
    site.run("status agent.toml").says(0, "Healthy");
}

#[test]
fn the_status_gives_the_folder_the_reasons_and_commands_that_run_as_written() {
    let (site, name) = (Site::new(), "it's $HOME; `x`.toml");
    site.write(name, config(STRICT));
    let mut agent = Agent::start(&logweir_binary().unwrap(), &site.path(name)).unwrap();
    let bodies = events(200..1390) + "{\"a\":\u{202e}\n{\"abc\":?\n";
    assert_eq!(post(agent.address().unwrap(), &[], bodies), 200);
    agent.stop().unwrap();
    let mut agent = Agent::start(&logweir_binary().unwrap(), &site.path(name)).unwrap();
    agent.address().unwrap();

    site.write("copy.toml", config(STRICT));
    let folder = site.path("data/main/dead-letters/lake");
    eventually(|| site.run("status copy.toml").code == 0);
    let said = site.run("status copy.toml").says(0, folder.to_str().unwrap());
    let said =
        said.says(0, "1,190 because the field `id`").says(0, "2 because the body is not").out;
    let listed = site.run("dead-letters list copy.toml").says(0, "1,194 dead letters").out;
    assert!(!said.contains('\u{202e}') && !listed.contains('\u{202e}'));
    let command = said.lines().find_map(|line| line.split_once("to see them")).unwrap().1;
    let script = format!("logweir() {{ \"$0\" \"$@\"; }}; {command}");
    let mut shell = Command::new("sh");
    let ran = shell.args(["-c", &script]).arg(logweir_binary().unwrap()).current_dir("/").output();
    assert!(String::from_utf8_lossy(&ran.unwrap().stdout).ends_with("1,194 dead letters\n"));
}

#[test]
fn a_discard_removes_the_letters_of_one_sink_or_of_all_whether_or_not_an_agent_runs() {
    let site = Site::with_config(&config(STRICT));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(126..130) + "oops\n"), 200);
    agent.stop().unwrap();
    fs::write(&site.files("data/main/dead-letters/other", ".jsonl")[0], "broken by an edit")
        .unwrap();

    site.run("dead-letters discard agent.toml --sink laek").says(1, "did you mean `lake`?");
    site.run("dead-letters discard agent.toml --sink other").says(0, "Discarded 1 dead letter,");
    let (mut agent, _) = site.start();
    assert_eq!(waiting_after(&site, 0), 3);
    site.run("dead-letters discard agent.toml").says(0, "Discarded 3 dead letters");
    site.run("dead-letters discard agent.toml").says(0, "Discarded 0 dead letters");
    site.run("status agent.toml").says(0, "Healthy");
    agent.stop().unwrap();
    assert_eq!((site.files("data", ".jsonl").len(), site.ids("out")), (0, vec![126, 127]));
}

/// An agent would take such a file for lost, and write its letters again.
#[test]
fn a_discard_keeps_a_file_whose_intent_is_open() {
    let site = with_dead_letters([events(200..201)]);
    let file = site.files("data", ".jsonl").remove(0);
    let channel = Channel::open(site.path("data/main"), Default::default()).unwrap();
    let mut put = Transaction::new();
    put.push(b"oops");
    let positions = channel.commit(&mut put).unwrap().into();
    let intent = Intent { name: file.to_str().unwrap().into(), positions, note: Vec::new() };
    let update = Update { intend: vec![intent.into()], ..Update::default() };
    channel.consumer("lake").unwrap().record(update).unwrap();
    drop(channel);
    site.run("dead-letters discard agent.toml").says(1, "has not finished publishing");
    assert!(file.exists());
}

#[test]
fn a_discard_ends_a_replay_that_waits_for_room() {
    let site = with_dead_letters([events(200..20_000)]);
    let stuck = config(ROOMY).replace("out/%t", "agent.toml/x");
    site.write("agent.toml", format!("{stuck}[channels.main]\nmax_size = \"64KiB\"\n"));
    let (mut agent, _) = site.start();
    let mut replay = Command::new(logweir_binary().unwrap());
    replay.args(["dead-letters", "replay", "agent.toml"]).current_dir(site.path(""));
    let _replay = Agent::spawn(&mut replay).unwrap();
    eventually(|| status(&site)["channels"][0]["full"] == true);

    site.run("dead-letters discard agent.toml").says(0, "Discarded 19,800 dead letters");
    let holds_a_letter_file = || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.id())).unwrap().flatten();
        let mut files = descriptors.flat_map(|descriptor| fs::read_link(descriptor.path()));
        files.any(|file| file.to_string_lossy().contains(".jsonl"))
    };
    eventually(|| !holds_a_letter_file());
    let replayed = status(&site)["channels"][0]["accepted"].as_u64().unwrap();
    site.write(
        "agent.toml",
        fs::read_to_string(site.path("agent.toml")).unwrap().replace("agent.toml/x", "out"),
    );
    agent.reload().unwrap();
    eventually(|| !site.path("data/main/replay-request").exists());
    agent.stop().unwrap();
    assert!(replayed < 19_800 && !agent.stderr().contains("cannot replay"), "{}", agent.stderr());
    assert_eq!(site.ids("out"), Vec::from_iter(200..200 + replayed));
}

/// Each byte of the body takes six in its letter, which was once held in memory whole.
#[test]
fn a_large_letter_is_written_shown_and_replayed_without_being_held_as_text() {
    const BODY_BYTES: usize = 15 << 20;
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let channel = Channel::open(site.path("data/main"), Default::default()).unwrap();
    let mut put = Transaction::new();
    put.push(&vec![1; BODY_BYTES]);
    channel.commit(&mut put).unwrap();
    drop(channel);

    let (agent, _) = site.start();
    eventually(|| site.run("status agent.toml").out.contains("1 because the body is not"));
    let peak_bytes = agent.memory(Memory::ResidentPeak).unwrap() as usize;
    assert!(peak_bytes < 6 * BODY_BYTES, "the agent took {peak_bytes} bytes");

    let run_within = |bodies: usize, arguments: &str| {
        let script = format!("ulimit -d {}; exec \"$0\" {arguments}", bodies * BODY_BYTES / 1024);
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).arg(logweir_binary().unwrap()).current_dir(site.path(""));
        let ran = shell.env("TOKIO_WORKER_THREADS", "1").output().unwrap();
        assert!(ran.status.success(), "{arguments}: {}", String::from_utf8_lossy(&ran.stderr));
        ran.stdout
    };
    let shown: Value = serde_json::from_slice(&run_within(1, "status agent.toml --json")).unwrap();
    assert_eq!(shown["recent_dead_letters"][0]["body_bytes"], BODY_BYTES);
    assert!(run_within(1, "dead-letters list agent.toml").ends_with(b"1 dead letter\n"));
    let whole = run_within(4, "dead-letters list agent.toml --json");
    assert!(whole == fs::read(&site.files("data", ".jsonl")[0]).unwrap());
    run_within(2, "dead-letters replay agent.toml");
    eventually(|| site.run("status agent.toml").out.contains("2 accepted = 0 delivered + 2 dead"));
    let again: Value = serde_json::from_slice(&run_within(1, "status agent.toml --json")).unwrap();
    let letter = &again["recent_dead_letters"][0];
    assert_eq!([&letter["position"], &letter["body_bytes"]], [1, BODY_BYTES]);
}
