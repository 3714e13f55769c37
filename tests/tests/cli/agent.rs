use std::os::unix::fs::PermissionsExt;

use crate::site::{SINK, SOURCE, Site, events, eventually, post};

#[test]
fn every_configuration_in_the_manual_passes_check() {
    let docs = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs"));
    let paths = docs.into_iter().map(|entry| entry.unwrap().into_path());
    let pages: Vec<_> = paths
        .filter(|path| path.extension() == Some("md".as_ref()))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    let blocks = pages.iter().flat_map(|page| page.split("```toml\n").skip(1));
    let configs: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    assert!(configs.len() >= 2);
    for config in configs.into_iter().chain([include_str!("../../../docs/examples/agent.toml")]) {
        let site = Site::with_config(&config.replace("${CLIENT_SECRET}", "secret"));
        site.run("check agent.toml").says(0, "agent.toml is valid");
        assert_eq!(site.files("", "").len(), 1);
    }
}

#[test]
fn check_and_run_name_a_mistake_alike() {
    let site = Site::with_config(&format!("{SINK}formt = \"orc\""));
    for command in ["check agent.toml", "run agent.toml"] {
        site.run(command).says(
            1,
            "agent.toml:4: sinks.lake.formt: there is no such key; did you mean `format`?",
        );
    }
}

#[test]
fn the_data_folder_is_private_and_takes_one_agent() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let _running = site.start();
    for folder in ["data", "data/main"] {
        assert_eq!(site.path(folder).metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    site.run("run agent.toml").says(1, "is in use");
}

#[test]
fn a_broken_line_is_a_dead_letter_and_the_agent_says_where_and_why() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], format!("{}{{\"id\":\n{}", events(0..1), events(1..2))), 200);
    agent.stop().unwrap();
    let [file] = &site.files("data", ".jsonl")[..] else { panic!() };
    let message = format!(
        "1 event went to the dead letters in {}, because the body is not valid JSON",
        file.display()
    );
    assert!(agent.stderr().contains(&message), "{}", agent.stderr());
    assert_eq!(site.ids("out"), [0, 1]);
}

#[test]
fn one_sink_that_is_down_holds_up_neither_the_others_nor_a_stop() {
    let down = SINK.replace("lake", "down").replace("out", "blocked/out");
    let site = Site::with_config(&format!(
        "stop_timeout = \"1h\"\n{SOURCE}{down}{SINK}roll.idle = \"10ms\""
    ));
    site.write("blocked", "");
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..3)), 200);
    eventually(|| !site.files("out", ".orc").is_empty());
    agent.stop().unwrap();
    assert!(agent.stderr().contains("sink down: 3 events stay in the log"), "{}", agent.stderr());

    std::fs::remove_file(site.path("blocked")).unwrap();
    site.start().0.stop().unwrap();
    assert_eq!([site.ids("out"), site.ids("blocked/out")], [[0, 1, 2], [0, 1, 2]]);
}

#[test]
fn a_renamed_sinks_backlog_is_discarded_only_when_asked() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..3)), 200);
    agent.kill().unwrap();

    let renamed = format!("{SOURCE}{}", SINK.replace("lake", "sea"));
    site.write("agent.toml", &renamed);
    site.run("run agent.toml").says(1, "holds 3 events for a sink named `lake`");
    site.write("agent.toml", format!("retired_sinks = [\"lake\"]\n{renamed}"));
    site.start().0.stop().unwrap();
    assert_eq!(site.ids("out"), [0, 1, 2]);
    assert!(site.files("data", ".log").is_empty());
}
