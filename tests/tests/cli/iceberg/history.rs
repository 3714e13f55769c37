//! A table or a log whose history was changed behind the agent's back.

use std::fs;
use std::process::Command;

use super::{
    HOLDING, OFTEN, WEB, config, deliver, hold, ids, roll_back_to_first_snapshot, sink_status,
};
use crate::site::{Site, eventually};

/// Waits for the notice, and checks that the status shows it as a cause for attention.
#[track_caller]
fn expect_notice(site: &Site, words: &str) {
    eventually(|| sink_status(site).tables().iter().any(|table| table.notice.is_some()));
    let attention = sink_status(site).attention.concat();
    assert!(attention.contains(words) && attention.contains("logs.web"), "{attention}");
    site.run("status agent.toml").says(0, "Needs attention").says(0, words);
}

fn copy(site: &Site, from: &str, to: &str) {
    let mut command = Command::new("cp");
    assert!(command.args(["-a", from, to]).current_dir(site.path("")).status().unwrap().success());
}

#[test]
fn a_dropped_table_is_made_anew() {
    let site = Site::with_config(&config(OFTEN));
    let (_agent, address) = site.start();
    deliver(&site, address, 0..3);
    fs::remove_dir_all(site.path("lake/logs/web")).unwrap();
    deliver(&site, address, 3..6);
    expect_notice(&site, "dropped");
    assert_eq!(site.ids(WEB), ids(3..6));
}

#[test]
fn files_that_wait_for_a_table_that_another_writer_has_made_anew_are_written_again() {
    let site = Site::with_config(&config(HOLDING));
    let (mut agent, address) = site.start();
    hold(&site, address, 1..4);
    agent.kill().unwrap();
    fs::remove_dir_all(site.path("lake/logs/web")).unwrap();
    site.pipe(br#"{"first":true,"id":0}"#, &format!("load - --to {WEB}")).says(0, "");
    site.write("agent.toml", config(OFTEN));
    let (_agent, address) = site.start();
    deliver(&site, address, 4..6);
    assert_eq!(site.ids(WEB), ids(0..6));
}

#[test]
fn a_rollback_stands_and_later_events_follow_it() {
    let site = Site::with_config(&config(OFTEN));
    let (_agent, address) = site.start();
    deliver(&site, address, 0..2);
    deliver(&site, address, 2..4);
    roll_back_to_first_snapshot(&site);
    deliver(&site, address, 4..6);
    expect_notice(&site, "rolled back");
    assert_eq!(site.ids(WEB), [0, 1, 4, 5]);
}

#[test]
fn a_restored_log_neither_repeats_a_committed_file_nor_skips_new_events() {
    let site = Site::with_config(&config(HOLDING));
    let (mut agent, address) = site.start();
    hold(&site, address, 0..3);
    agent.kill().unwrap();
    copy(&site, "data", "backup");
    site.write("agent.toml", config(OFTEN));
    let (mut agent, address) = site.start();
    deliver(&site, address, 3..6);
    deliver(&site, address, 6..9);
    agent.stop().unwrap();

    fs::remove_dir_all(site.path("data")).unwrap();
    copy(&site, "backup", "data");
    let (_agent, address) = site.start();
    deliver(&site, address, 9..12);
    expect_notice(&site, "restored");
    assert_eq!(site.ids(WEB), ids(0..12));
}

#[test]
fn a_log_and_its_copy_take_turns_and_neither_is_skipped() {
    let site = Site::new();
    let shared = config(OFTEN).replace("'lake'", &format!("{:?}", site.path("lake")));
    site.write("agent.toml", &shared);
    let (mut agent, address) = site.start();
    deliver(&site, address, 0..2);
    agent.stop().unwrap();
    let twin = Site::with_config(&shared);
    copy(&site, "data", twin.path("data").to_str().unwrap());

    let agents = [&site, &twin].map(|site| (site, site.start()));
    for (id, (site, (_, address))) in (2..8).zip(agents.iter().cycle()) {
        deliver(site, *address, id..id + 1);
    }
    expect_notice(&twin, "copied");
    assert_eq!(site.ids(WEB), ids(0..8));
}
