//! Channels, sources and sinks that are renamed, moved or removed while a log knows them.

use std::fs;
use std::io::Write;

use logweir_crashtest::real::Agent;

use crate::reload::{DONE, reload, status};
use crate::site::{SINK, SOURCE, Site, events, eventually, post};

const TAIL: &str = "[sources.lines]\ntype = 'tail'\npaths = ['app.log']\npoll_interval = '20ms'\n";

fn append(site: &Site, ids: std::ops::Range<u64>) {
    let mut file =
        fs::File::options().create(true).append(true).open(site.path("app.log")).unwrap();
    file.write_all(events(ids).as_bytes()).unwrap();
}

/// Waits until the agent has accepted this many events since it started.
fn wait_for(site: &Site, config: &str, count: u64) {
    let accepted = || status(site, config).channels.iter().map(|it| it.accepted).sum::<u64>();
    eventually(|| accepted() >= count);
}

/// Adds lines to the tailed file, and runs an agent until it has read them.
fn run(site: &Site, config: &str, ids: std::ops::Range<u64>) -> Agent {
    site.write("agent.toml", config);
    append(site, ids.clone());
    let agent = site.start().0;
    wait_for(site, config, ids.end - ids.start);
    agent
}

#[track_caller]
fn assert_refused(site: &Site, config: &str, words: &str) {
    site.write("agent.toml", config);
    site.run("run agent.toml").says(1, words);
}

/// Adding `[channels.events]` replaced `main`, so `tail` read everything again and the backlog stayed.
#[test]
fn a_channel_is_renamed_with_its_progress_and_its_backlog() {
    let (site, plain) = (Site::new(), format!("{SOURCE}{TAIL}{SINK}"));
    let named = format!("{plain}[channels.events]\nmax_size = '20GiB'\n");
    run(&site, &plain, 0..1000).stop().unwrap();
    assert_refused(&site, &named, "the progress of sources for a channel named `main`");
    run(&site, &plain, 1000..2000).kill().unwrap();
    assert_refused(&site, &named, "1000 waiting events for a channel named `main`");

    let renamed = format!("{named}renamed_from = 'main'\n");
    assert_eq!(status(&site, &renamed).sinks[0].waiting, 1000);
    for (config, id) in [(&renamed, 2000), (&renamed, 2001), (&named, 2002)] {
        run(&site, config, id..id + 1).stop().unwrap();
    }
    assert!(site.ids("out").into_iter().eq(0..2003) && !site.path("data/main").exists());
}

#[test]
fn a_removed_channel_is_retired_and_its_source_goes_on_in_another() {
    let side =
        "[channels.side]\n[sinks.down]\ntype = 'files'\npath = 'agent.toml/x'\nchannel = 'side'\n";
    let main = format!("[channels.main]\n{SOURCE}channel = 'main'\n{SINK}channel = 'main'\n{TAIL}");
    let site = Site::new();
    run(&site, &format!("{main}channel = 'side'\n{side}"), 0..10).stop().unwrap();
    assert_refused(&site, &main, "retired_channels = [\"side\"]");
    run(&site, &format!("retired_channels = ['side']\n{main}"), 10..11).stop().unwrap();
    run(&site, &main, 11..12).stop().unwrap();
    assert_eq!((site.ids("out"), site.files("data/side", ".log")), (vec![10, 11], vec![]));
}

#[test]
fn a_channel_that_holds_nothing_and_another_agents_are_no_obstacle() {
    let config =
        |channel: &str| format!("[channels.{channel}]\n{}{SINK}", SOURCE.replace("web", channel));
    let site = Site::with_config(&config("main"));
    site.start().0.stop().unwrap();
    site.write("agent.toml", config("first"));
    let (mut first, address) = site.start();
    assert_eq!(post(address, &[], events(0..2)), 200);
    site.write("agent.toml", config("second"));
    site.start().0.stop().unwrap();
    first.kill().unwrap();
    let mut second = site.start().0;
    second.stop().unwrap();
    assert!(second.stderr().contains("2 waiting events for a channel that is not configured here"));
}

#[test]
fn a_source_is_renamed_with_its_progress_or_starts_anew_when_told_to() {
    let config =
        |name: &str, more: &str| format!("{SOURCE}{SINK}{}{more}", TAIL.replace("lines", name));
    let site = Site::new();
    run(&site, &config("lines", ""), 0..1000).stop().unwrap();
    assert_refused(&site, &config("app", ""), "give it `renamed_from = \"lines\"`");

    let mut agent = run(&site, &config("app", "renamed_from = 'lines'"), 1000..1001);
    reload(&site, &mut agent, &config("logs", ""), "a source named `app` has read");
    // The last one undoes the one before it.
    let steps = [config("logs", "renamed_from = 'app'"), config("app", "")];
    for (config, id) in steps.iter().zip(1001..) {
        reload(&site, &mut agent, config, DONE);
        append(&site, id..id + 1);
        wait_for(&site, config, id - 999);
    }
    agent.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..1003));

    fs::remove_dir_all(site.path("out")).unwrap();
    let anew = format!("retired_sources = ['app']\n{}", config("again", ""));
    let mut agent = run(&site, &anew, 1003..1004);
    wait_for(&site, &anew, 1004);
    agent.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..1004));
}

#[test]
fn a_source_takes_its_progress_to_another_channel_and_back() {
    let config = |channel: &str| {
        let part = |name| {
            format!(
                "[channels.{name}]\n[sinks.{name}]\ntype = 'files'\npath = 'out/{name}'\nchannel = '{name}'\n"
            )
        };
        format!("{}{}{SOURCE}channel = 'a'\n{TAIL}channel = '{channel}'\n", part("a"), part("b"))
    };
    let site = Site::new();
    run(&site, &config("a"), 0..2).kill().unwrap();
    let mut agent = run(&site, &config("b"), 2..3);
    reload(&site, &mut agent, &config("a"), DONE);
    append(&site, 3..4);
    wait_for(&site, &config("a"), 2);
    agent.stop().unwrap();
    assert_eq!((site.ids("out/a"), site.ids("out/b")), (vec![0, 1, 3], vec![2]));
}

#[test]
fn a_sinks_dead_letters_follow_it_and_the_key_can_then_go() {
    let config = |name: &str, more: &str| format!("{SOURCE}{}{more}", SINK.replace("lake", name));
    let site = Site::with_config(&config("lake", ""));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], "{oops\n"), 200);
    agent.stop().unwrap();
    assert_refused(&site, &config("pond", ""), "holds dead letters for a sink named `lake`");

    for (more, id) in [("renamed_from = 'lake'", 0), ("", 1)] {
        site.write("agent.toml", config("pond", more));
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], events(id..id + 1)), 200);
        site.run("dead-letters list agent.toml --sink pond").says(0, "1 dead letter");
        agent.kill().unwrap();
    }
    site.start().0.stop().unwrap();
    assert_eq!(site.ids("out"), [0, 1]);
}

#[test]
fn a_channel_that_held_nothing_comes_back_and_its_successor_is_not_stranded() {
    let (site, plain) = (Site::new(), format!("{SOURCE}{SINK}"));
    for config in [&plain, &format!("{plain}[channels.events]\n")] {
        site.write("agent.toml", config);
        let (mut agent, address) = site.start();
        assert!(config == &plain || post(address, &[], events(0..10)) == 200);
        agent.kill().unwrap();
    }
    assert_refused(&site, &plain, "10 waiting events for a channel named `events`");
    let renamed = format!("{plain}[channels.main]\nrenamed_from = 'events'\n");
    assert_refused(&site, &renamed, "data/main holds a log already; remove that folder");
    fs::remove_dir_all(site.path("data/main")).unwrap();
    site.start().0.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..10));
}

#[test]
fn a_sink_cannot_leave_its_backlog_in_another_channel_and_the_refusal_leaves_no_log() {
    let config = |channel: &str| format!("{SOURCE}channel = 'main'\n{SINK}channel = '{channel}'\n");
    let site = Site::with_config(&config("main"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..10)), 200);
    let other = "[sinks.other]\ntype = 'null'\nchannel = 'main'\n";
    let moved = format!("{}{other}[channels.main]\n[channels.side]\n", config("side"));
    reload(&site, &mut agent, &moved, "the sink `lake`, which has moved to the channel `side`");
    assert!(!site.path("data/side").exists());
}

fn sink_at(name: &str, path: &str, more: &str) -> String {
    format!("[sinks.{name}]\ntype = 'files'\npath = '{path}'\n{more}\n")
}

#[test]
fn sinks_and_sources_swap_names_and_the_old_file_is_put_back() {
    let config = |[one, two]: [&str; 2], is_swapped: bool| {
        let from =
            |name| if is_swapped { format!("renamed_from = '{name}'\n") } else { String::new() };
        let idle = TAIL.replace("app.log", "idle.log").replace("lines", two);
        let sources = format!("{}{}{idle}{}", TAIL.replace("lines", one), from(two), from(one));
        let quick = sink_at(one, "quick", &format!("roll.count = 10\n{}", from(two)));
        format!("{SOURCE}{sources}{quick}{}", sink_at(two, "down/out", &from(one)))
    };
    let (site, original) = (Site::new(), config(["a", "b"], false));
    site.write("down", "");
    let mut agent = run(&site, &original, 0..10);
    eventually(|| site.ids("quick").len() == 10);
    reload(&site, &mut agent, &config(["b", "a"], true), DONE);
    reload(&site, &mut agent, &original, DONE);
    agent.stop().unwrap();
    fs::remove_file(site.path("down")).unwrap();
    run(&site, &original, 10..11).stop().unwrap();
    assert_eq!([site.ids("quick"), site.ids("down")], [(); 2].map(|()| Vec::from_iter(0..11)));
}

#[test]
fn a_key_that_is_left_behind_takes_nothing_from_the_part_that_has_the_name_now() {
    let old_source = TAIL.replace("lines", "old").replace("app.log", "old.log");
    let old_parts = format!(
        "{old_source}renamed_from = 'lines'\n{}",
        sink_at("old", "old", "renamed_from = 'lake'")
    );
    let (site, plain) = (Site::new(), format!("{SOURCE}{TAIL}{SINK}"));
    let mut agent = run(&site, &format!("{plain}{old_parts}"), 0..10);
    reload(&site, &mut agent, &format!("retired_sinks = ['old']\n{plain}"), DONE);
    reload(
        &site,
        &mut agent,
        &format!("{plain}{}", sink_at("old", "old", "renamed_from = 'lake'")),
        DONE,
    );
    append(&site, 10..11);
    wait_for(&site, &plain, 11);
    agent.stop().unwrap();
    run(&site, &plain, 11..12).stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..12));
}

#[test]
fn a_name_that_was_retired_before_a_sink_took_it_does_not_retire_that_sink() {
    let config = |list: &str, sinks: &str| {
        format!("retired_sinks = [{list}]\n{SOURCE}{}{sinks}", sink_at("other", "other", ""))
    };
    let site = Site::with_config(&config("'lake'", SINK));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..10)), 200);
    reload(&site, &mut agent, &config("'lake'", ""), "listed that name before this sink had it");
    for (list, sinks) in [("", SINK), ("'lake'", SINK), ("'lake'", "")] {
        reload(&site, &mut agent, &config(list, sinks), DONE);
    }
}
