//! Edits to filters and groups, by a reload, a stop or a kill, while events wait.

use std::fs;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use logweir_crashtest::real::{Agent, Client};

use crate::reload::{DONE, reload, status};
use crate::site::{SINK, SOURCE, Site, events, eventually, post};

#[derive(Debug, Clone, Copy)]
enum By {
    Reload,
    Stop,
    Kill,
}

/// Changes to `config`, and returns the address to send to.
fn change(site: &Site, agent: &mut Agent, by: By, config: &str) -> SocketAddr {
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
    let (sent, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = Client::connect(address).unwrap();
            while !is_over.load(SeqCst) {
                let start = sent.load(SeqCst);
                assert_eq!(client.post(&[], levels(start..start + 30)).unwrap().status, 200);
                sent.store(start + 30, SeqCst);
            }
        });
        let reloads = scope.spawn(|| {
            for round in 1..=20 {
                let before = sent.load(SeqCst);
                eventually(|| sent.load(SeqCst) > before + 100);
                reload(&site, &mut agent, &config(round), DONE);
            }
        });
        let outcome = reloads.join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
    agent.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..sent.into_inner()));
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
