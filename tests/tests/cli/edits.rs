//! Edits to filters and groups, by a reload, a stop or a kill, while events wait.

use std::fs;
use std::net::SocketAddr;

use logweir_crashtest::real::{Agent, Client};

use crate::reload::{DONE, reload, reload_under_load, status};
use crate::site::{SINK, SOURCE, Site, events, eventually, post};

#[derive(Debug, Clone, Copy)]
pub enum By {
    Reload,
    Stop,
    Kill,
}

/// Changes to `config`, and returns the address to send to.
pub fn change(site: &Site, agent: &mut Agent, by: By, config: &str) -> SocketAddr {
    match by {
        By::Reload => reload(site, agent, config, DONE),
        By::Stop => agent.stop().unwrap(),
        By::Kill => drop(agent.kill().unwrap()),
    }
    if !matches!(by, By::Reload) {
        site.write("agent.toml", config);
        *agent = site.start().0;
    }
    *agent.addresses(1).unwrap().last().unwrap()
}

fn sink(name: &str, keys: &str) -> String {
    format!("[sinks.{name}]\ntype = \"files\"\npath = \"out/{name}\"\n{keys}\n")
}

/// As long as `out/NAME` is a file.
fn block(site: &Site, name: &str) {
    fs::create_dir_all(site.path("out")).unwrap();
    site.write(&format!("out/{name}"), "");
}

fn levels(ids: std::ops::Range<u64>) -> String {
    let level = |id: u64| ["info", "warn", "error"][id as usize % 3];
    ids.map(|id| format!("{{\"id\":{id},\"level\":\"{}\"}}\n", level(id))).collect()
}

/// Each event goes to exactly one of two sinks.
fn split_at(errors: &str) -> String {
    let [equals, differs] =
        ["equals", "differs"].map(|test| format!("filter.{test}.level = {errors}"));
    format!("{SOURCE}{}{}", sink("errors", &equals), sink("rest", &differs))
}

/// `errors` had refused every warning, and `rest` then refused them too.
#[test]
fn a_level_moves_from_one_filter_to_another_and_no_event_falls_between() {
    for (by, is_down) in [(By::Kill, false), (By::Stop, true), (By::Reload, true)] {
        let site = Site::with_config(&split_at(r#"["error"]"#));
        if is_down {
            block(&site, "rest");
        }
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], levels(0..9000)), 200);
        eventually(|| status(&site, &split_at("[]")).sinks[0].filtered == 6000);
        let address = change(&site, &mut agent, by, &split_at(r#"["error", "warn"]"#));
        assert_eq!(post(address, &[], levels(9000..9003)), 200);
        if is_down {
            fs::remove_file(site.path("out/rest")).unwrap();
            change(&site, &mut agent, By::Stop, &split_at(r#"["error", "warn"]"#));
        }
        agent.stop().unwrap();
        let errors = (0..9003).filter(|id| id % 3 == 2 || *id == 9001);
        assert!(site.ids("out/errors").into_iter().eq(errors), "{by:?}");
        assert!(site.ids("out").into_iter().eq(0..9003), "{by:?}");
    }
}

#[test]
fn twenty_reloads_under_traffic_change_all_filters_at_one_event() {
    let config =
        |round: u64| split_at([r#"["error"]"#, r#"["error", "warn"]"#][round as usize % 2]);
    let site = Site::with_config(&config(0));
    let (mut agent, address) = site.start();
    let sent = reload_under_load(&site, (&mut agent, address), 20, config, levels);
    agent.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..sent));
}

/// Each took what the other had filtered out for delivered.
#[test]
fn sinks_with_different_filters_become_a_group_while_one_is_down() {
    let grouped =
        format!("{SOURCE}{}{}", sink("errors", "group = 'g'"), sink("rest", "group = 'g'"));
    for by in [By::Kill, By::Stop, By::Reload] {
        let site = Site::with_config(&split_at(r#"["error"]"#));
        block(&site, "rest");
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], levels(0..9000)), 200);
        let address = change(&site, &mut agent, by, &grouped);
        assert_eq!(post(address, &[], levels(9000..10_000)), 200);
        fs::remove_file(site.path("out/rest")).unwrap();
        change(&site, &mut agent, By::Stop, &grouped);
        agent.stop().unwrap();
        assert!(site.ids("out").into_iter().eq(0..10_000), "{by:?}");
        assert!(site.ids("out/errors").iter().all(|id| id % 3 == 2 || *id >= 9000), "{by:?}");
    }
}

#[test]
fn a_renamed_source_that_a_filter_names_keeps_its_backlog() {
    let config = |name: &str| {
        format!(
            "{}{}",
            SOURCE.replace("web", name),
            sink("lake", &format!("filter.source = '{name}'"))
        )
    };
    for by in [By::Stop, By::Reload] {
        let site = Site::with_config(&config("web"));
        block(&site, "lake");
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], events(0..10_000)), 200);
        change(&site, &mut agent, by, &config("api"));
        fs::remove_file(site.path("out/lake")).unwrap();
        let address = change(&site, &mut agent, By::Stop, &config("api"));
        assert_eq!(post(address, &[], events(10_000..10_001)), 200);
        agent.stop().unwrap();
        assert!(site.ids("out").into_iter().eq(0..10_001), "{by:?}");
    }
}

/// The new name used to start at the oldest event in the open segment.
#[test]
fn a_sink_that_has_caught_up_is_renamed_without_repeating_anything() {
    // The other sink holds the log, so there are events that some sink waits for.
    let config = |name: &str| {
        format!(
            "{SOURCE}{}roll.count = 1000\n[sinks.slow]\ntype = 'files'\npath = 'slow'\n",
            SINK.replace("lake", name)
        )
    };
    for by in [By::Reload, By::Kill] {
        let site = Site::with_config(&config("lake"));
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], events(0..1000)), 200);
        eventually(|| status(&site, &config("lake")).sinks[0].delivered == 1000);
        let address = change(&site, &mut agent, by, &config("pond"));
        assert_eq!(post(address, &[], events(1000..1001)), 200);
        agent.stop().unwrap();
        assert!(site.ids("out").into_iter().eq(0..1001), "{by:?}");
    }
}

/// The old sink keeps its old filter for what waits, so the new one must not get that too.
#[test]
fn a_sink_is_split_in_two_without_repeating_its_backlog() {
    let halves = split_at(r#"["error"]"#);
    let into_one_table = halves.replace("out/errors", "out/rest");
    for (by, split) in [(By::Reload, &halves), (By::Kill, &halves), (By::Reload, &into_one_table)] {
        let site = Site::with_config(&format!("{SOURCE}{}", sink("rest", "")));
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], levels(0..300)), 200);
        let copy = "[sinks.copy]\ntype = 'files'\npath = 'copy'\n";
        let address = change(&site, &mut agent, by, &format!("{split}{copy}"));
        assert_eq!(post(address, &[], levels(300..303)), 200);
        agent.stop().unwrap();
        assert!(site.ids("out").into_iter().eq(0..303), "{by:?}");
        assert!(site.ids("copy").into_iter().eq(0..303), "{by:?}");
    }
}

#[test]
fn a_new_sink_goes_on_where_another_has_left_its_table_however_the_path_is_spelled() {
    let slow = format!("{SOURCE}[sinks.slow]\ntype = 'files'\npath = 'slow'\n");
    let moved = format!("{slow}{}", sink("lake", "").replace("out/", "elsewhere/"));
    let heir = sink("heir", "").replace("out/heir", "./out/x/../lake/");
    for steps in [vec![format!("{slow}{heir}")], vec![moved.clone(), format!("{moved}{heir}")]] {
        let first = format!("{slow}{}", sink("lake", "roll.count = 100"));
        let site = Site::with_config(&first);
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], events(0..100)), 200);
        eventually(|| status(&site, &first).sinks[0].delivered == 100);
        steps.iter().for_each(|config| reload(&site, &mut agent, config, DONE));
        assert_eq!(post(address, &[], events(100..101)), 200);
        agent.stop().unwrap();
        assert!(site.ids("out").into_iter().eq(0..101));
    }
}

#[test]
fn two_paths_on_one_server_are_different_destinations() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = |name: &str, level: &str| {
        let keys = format!("url = 'http://{server}/{name}'\nfilter.equals.level = '{level}'");
        format!("{SOURCE}[sinks.{name}]\ntype = 'http'\n{keys}\n")
    };
    let site = Site::with_config(&config("audit", "error"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], levels(0..4)), 200);
    let replaced = format!("retired_sinks = ['audit']\n{}", config("metrics", "info"));
    change(&site, &mut agent, By::Kill, &replaced);
    eventually(|| status(&site, &replaced).sinks[0].waiting == 2);
    assert!(agent.stderr().contains("sink audit: it is retired, and gives up on its backlog"));
}

/// Each sink wrote every sink's positions for each request: 1,925 MiB in all.
#[test]
fn fifty_filtered_sinks_with_open_files_write_little_for_a_request() {
    let sinks = (0..50).map(|key| sink(&format!("s{key}"), &format!("filter.equals.key = {key}")));
    let config = String::from(SOURCE) + &String::from_iter(sinks);
    let lines = |ids: std::ops::Range<u64>| -> String {
        ids.map(|id| format!("{{\"id\":{id},\"key\":{}}}\n", id % 50)).collect()
    };
    let site = Site::with_config(&config);
    let (mut agent, address) = site.start();
    let written_once_taken = |agent: &Agent, count: u64| {
        eventually(|| status(&site, &config).sinks.iter().all(|it| it.waiting == count / 50));
        let counts = fs::read_to_string(format!("/proc/{}/io", agent.id())).unwrap();
        // A write costs a whole page, even where the file system does not count it so.
        let count =
            |name| counts.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok());
        count("wchar: ").unwrap() + 4096 * count("syscw: ").unwrap()
    };
    assert_eq!(post(address, &[], lines(0..200_000)), 200);
    let before = written_once_taken(&agent, 200_000);
    let mut client = Client::connect(address).unwrap();
    for id in 200_000..200_100 {
        assert_eq!(client.post(&[], lines(id..id + 1)).unwrap().status, 200);
    }
    let written = written_once_taken(&agent, 200_100) - before;
    assert!(written < 10 << 20, "{written}");
    drop(client);
    agent.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..200_100));
}

/// Nothing in the log can tell that another copy has delivered them.
#[test]
fn a_copy_lands_its_backlog_again_and_overwrites_nothing() {
    let config = format!("{SOURCE}{SINK}");
    let site = Site::with_config(&config);
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..3)), 200);
    agent.kill().unwrap();
    fs::create_dir_all(site.path("copy/main")).unwrap();
    for file in site.files("data/main", "") {
        fs::copy(&file, site.path("copy/main").join(file.file_name().unwrap())).unwrap();
    }
    for (data_dir, ids) in [("data", 3..5), ("copy", 5..7)] {
        site.write("agent.toml", format!("data_dir = '{data_dir}'\n{config}"));
        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], events(ids)), 200);
        agent.stop().unwrap();
    }
    assert_eq!(site.ids("out"), [0, 0, 1, 1, 2, 2, 3, 4, 5, 6]);
}
