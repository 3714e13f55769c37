//! Edits of a sink while its files wait for their commit.

use std::fs;
use std::net::TcpListener;

use super::{HOLDING, OFTEN, WEB, config, deliver, hold, ids, sink_status};
use crate::edits::{By, change};
use crate::site::{SINK, SOURCE, Site, eventually};

/// Holds the events 0 to 2 in files, changes to `edited`, and delivers the events 3 to 5.
fn edit_while_holding(by: By, edited: &str) -> Site {
    let site = Site::with_config(&config(HOLDING));
    let (mut agent, address) = site.start();
    hold(&site, address, 0..3);
    let address = change(&site, &mut agent, by, edited);
    deliver(&site, address, 3..6);
    agent.stop().unwrap();
    site
}

#[test]
fn with_another_table_or_catalog_each_event_is_in_one_of_the_two() {
    for by in [By::Reload, By::Kill] {
        for (old, new, table) in [
            ("logs.web", "logs.app", "logs.app --catalog lake"),
            ("'lake'", "'pond'", "logs.web --catalog pond"),
        ] {
            let site = edit_while_holding(by, &config(OFTEN).replace(old, new));
            assert_eq!([site.ids(WEB), site.ids(table)].concat(), ids(0..6), "{by:?} {new}");
        }
    }
}

#[test]
fn a_table_keeps_its_format_and_its_partitioning() {
    for by in [By::Reload, By::Kill] {
        let site = edit_while_holding(
            by,
            &config(&format!("{OFTEN}\nformat = 'orc'\npartition = ['id']")),
        );
        assert_eq!(site.ids(WEB), ids(0..6), "{by:?}");
        assert_eq!(site.files("lake", ".parquet").len(), 3 + 1);
    }
}

#[test]
fn a_renamed_sink_commits_the_files_that_wait() {
    let renamed =
        config(&format!("{OFTEN}\nrenamed_from = 'lake'")).replace("sinks.lake", "sinks.new");
    assert_eq!(edit_while_holding(By::Kill, &renamed).ids(WEB), ids(0..6));
}

#[test]
fn a_reload_commits_before_the_sink_gets_another_type() {
    let site = edit_while_holding(By::Reload, &format!("{SOURCE}{SINK}roll.interval = '50ms'"));
    assert_eq!([site.ids(WEB), site.ids("out")], [ids(0..3), ids(3..6)]);
}

#[test]
fn after_a_kill_a_sink_of_another_type_leaves_the_events_in_the_log_and_says_why() {
    let site = Site::with_config(&config(HOLDING));
    let (mut agent, address) = site.start();
    hold(&site, address, 0..3);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let http =
        format!("[sinks.lake]\ntype = 'http'\nurl = 'http://{}'", server.local_addr().unwrap());
    for other in [SINK, &http] {
        change(&site, &mut agent, By::Kill, &format!("{SOURCE}{other}"));
        eventually(|| sink_status(&site).trouble.is_some());
        site.run("status agent.toml").says(4, "give the sink its earlier type");
    }
    let address = change(&site, &mut agent, By::Kill, &config(OFTEN));
    deliver(&site, address, 3..6);
    assert_eq!(site.ids(WEB), ids(0..6));
    assert!(fs::read_dir(site.path("out")).into_iter().flatten().next().is_none());
}

#[test]
fn a_retired_sink_gives_up_its_files_and_the_table_stays_readable() {
    let other = SINK.replace("lake", "plain");
    let site = Site::with_config(&config(&format!("{HOLDING}\n{other}")));
    let (mut agent, address) = site.start();
    hold(&site, address, 0..3);
    change(&site, &mut agent, By::Kill, &format!("retired_sinks = ['lake']\n{SOURCE}{other}"));
    agent.stop().unwrap();
    assert_eq!([site.ids(WEB), site.ids("out")], [ids(0..0), ids(0..3)]);
}
