//! SIGHUP: what changes, what is refused, and that no event is the worse for it.

use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use logweir::{Config, Status};
use logweir_crashtest::real::{Agent, Client};

use crate::site::{SINK, SOURCE, Site, events, eventually, post};

pub const DONE: &str = "reloaded the configuration";

#[track_caller]
pub fn reload(site: &Site, agent: &mut Agent, config: &str, expected: &str) {
    site.write("agent.toml", config);
    let said = agent.reload().unwrap();
    assert!(said.contains(expected), "{said}");
}

/// Reloads with each round's configuration while a sender posts `lines`. Returns how many it sent.
pub fn reload_under_load(
    site: &Site,
    (agent, address): (&mut Agent, SocketAddr),
    rounds: u64,
    config: impl Fn(u64) -> String + Sync,
    lines: fn(Range<u64>) -> String,
) -> u64 {
    let (sent, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = Client::connect(address).unwrap();
            while !is_over.load(SeqCst) {
                let start = sent.load(SeqCst);
                assert_eq!(client.post(&[], lines(start..start + 30)).unwrap().status, 200);
                sent.store(start + 30, SeqCst);
            }
        });
        let reloads = scope.spawn(|| {
            for round in 1..=rounds {
                let before = sent.load(SeqCst);
                eventually(|| sent.load(SeqCst) > before + 100);
                reload(site, agent, &config(round), DONE);
            }
        });
        let outcome = reloads.join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
    sent.into_inner()
}

pub fn status(site: &Site, config: &str) -> Status {
    let config = Config::parse(config, &site.path("agent.toml")).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(config.status()).unwrap()
}

#[test]
fn ten_reloads_under_load_lose_and_duplicate_nothing_and_keep_the_connection() {
    let config = |round: u64| {
        let member = |name: &str| {
            format!("[sinks.{name}]\ntype = \"files\"\npath = \"shared/{name}\"\ngroup = \"g\"\n")
        };
        let lake = SINK.replace("out", &format!("out/{}", round % 3));
        format!(
            "{SOURCE}{lake}roll.interval = \"1h\"\n{}{}priority = {}\n",
            member("a"),
            member("b"),
            round % 2
        )
    };
    let site = Site::with_config(&config(0));
    let (mut agent, address) = site.start();
    let sent = reload_under_load(&site, (&mut agent, address), 10, config, events);
    let now = status(&site, &config(0));
    assert!(now.is_healthy() && now.sinks.iter().all(|sink| sink.accepted == sent), "{now:?}");
    agent.stop().unwrap();
    assert!(site.ids("out").into_iter().eq(0..sent) && site.ids("shared").into_iter().eq(0..sent));
    assert!((0..3).all(|folder| !site.files(&format!("out/{folder}"), ".orc").is_empty()));
}

#[test]
fn the_backlog_of_a_failing_sink_follows_its_correction() {
    let broken = format!("{SOURCE}{}roll.count = 2\n", SINK.replace("out", "agent.toml/out"));
    let site = Site::with_config(&broken);
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..4)), 200);
    eventually(|| !status(&site, &broken).is_healthy());
    let problem = status(&site, &broken).problems.remove(0);
    assert!(
        problem.starts_with("sink lake: cannot write a schema")
            && problem.contains("4 events wait, the oldest for"),
        "{problem}"
    );

    reload(&site, &mut agent, &broken.replace("agent.toml/", ""), DONE);
    eventually(|| status(&site, &broken).sinks[0].delivered == 4);
    assert!(status(&site, &broken).is_healthy());
    assert_eq!(site.ids("out"), [0, 1, 2, 3]);
}

#[test]
fn a_configuration_that_cannot_run_leaves_the_old_one_running() {
    let (taken, free) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.2:0").unwrap());
    let [taken_address, address] =
        [&taken, &free].map(|listener| listener.local_addr().unwrap().to_string());
    drop(free);
    let good = format!("{}{SINK}", SOURCE.replace("127.0.0.1:0", &address));
    let site = Site::with_config(&good);
    let (mut agent, listening) = site.start();
    for (bad, id, problem) in [
        (format!("{good}roll.intervall = 1"), 0, "agent.toml:7: sinks.lake.roll.intervall"),
        (good.replace(&address, &taken_address).replace("out", "elsewhere"), 1, "cannot listen on"),
        (format!("data_dir = \"other\"\n{good}"), 2, "data_dir: a reload cannot change"),
        (
            format!("{good}[channels.main]\nmax_size = \"1GiB\""),
            3,
            "channels.main: a reload cannot",
        ),
        (good.replace("lake", "pond"), 4, "renamed_from = \"lake\""),
    ] {
        reload(&site, &mut agent, &bad, problem);
        assert_eq!(post(listening, &[], events(id..id + 1)), 200);
    }
    agent.stop().unwrap();
    assert_eq!((site.ids("out"), site.files("out", ".orc").len()), (vec![0, 1, 2, 3, 4], 1));
}

#[test]
fn a_sink_is_renamed_with_its_backlog_or_retired_without() {
    let down = "[sinks.down]\ntype = \"files\"\npath = \"agent.toml/x\"\nroll.count = 1\n";
    let site = Site::with_config(&format!("{SOURCE}{SINK}{down}"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..3)), 200);
    let renamed = format!("{SOURCE}{}renamed_from = \"lake\"\n", SINK.replace("lake", "pond"));
    reload(&site, &mut agent, &renamed, "holds 3 events for a sink named `down`");
    reload(&site, &mut agent, &format!("retired_sinks = [\"down\"]\n{renamed}"), DONE);
    agent.wait_for_words("no longer keeps events for the sink down").unwrap();
    assert_eq!(post(address, &[], events(3..5)), 200);
    assert_eq!(
        Vec::from_iter(status(&site, &renamed).sinks.iter().map(|sink| &*sink.name)),
        ["pond"]
    );
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), [0, 1, 2, 3, 4]);
}

fn member(name: &str) -> String {
    format!("[sinks.{name}]\ntype = \"files\"\npath = \"out/{name}\"\ngroup = \"g\"\n")
}

#[test]
fn what_a_retired_member_delivered_last_does_not_come_again() {
    // The one that stays is failing, so it ends first.
    let broken = member("a").replace("out/", "agent.toml/") + "priority = 1\nroll.count = 1\n";
    let config = format!("{SOURCE}{broken}{}roll.count = 3\n", member("b"));
    let site = Site::with_config(&config);
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..5)), 200);
    eventually(|| status(&site, &config).sinks[1].delivered == 3);
    reload(&site, &mut agent, &format!("retired_sinks = [\"b\"]\n{SOURCE}{}", member("a")), DONE);
    agent.wait_for_words("no longer keeps events for the sink b").unwrap();
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), [0, 1, 2, 3, 4]);
}

#[test]
fn a_channel_and_its_parts_can_be_added() {
    let first = format!("[channels.main]\n{SOURCE}channel = \"main\"\n{SINK}channel = \"main\"\n");
    let site = Site::with_config(&first);
    let (mut agent, _) = site.start();
    let second = first
        .replace("main", "more")
        .replace("web", "side")
        .replace("lake", "pond")
        .replace("out", "pond");
    reload(&site, &mut agent, &format!("{first}{second}"), DONE);
    assert_eq!(post(agent.addresses(2).unwrap()[1], &[], events(0..2)), 200);
    agent.stop().unwrap();
    assert_eq!(site.ids("pond"), [0, 1]);
}

#[test]
fn the_counts_reconcile_and_outlast_the_agent_as_a_backlog() {
    let config = format!("{SOURCE}{SINK}roll.count = 4\nfilter.differs.id = [0, 1]\n");
    let site = Site::with_config(&config);
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..7) + "{oops\n"), 200);
    eventually(|| status(&site, &config).sinks[0].dead_letters == 1);
    let now = status(&site, &config);
    let sink = &now.sinks[0];
    assert_eq!((now.sources[0].accepted, now.channels[0].accepted, sink.accepted), (8, 8, 8));
    assert_eq!(
        (sink.delivered, sink.waiting, sink.filtered, now.channels[0].unwanted),
        (4, 1, 2, 2)
    );
    assert_eq!((site.ids("out").len(), sink.rolls["count"], now.channels[0].commits), (4, 1, 1));

    agent.kill().unwrap();
    let after = status(&site, &config);
    assert_eq!((after.started, after.channels[0].held_by.as_deref()), (None, Some("lake")));
    assert_eq!((after.sinks[0].waiting, after.sinks[0].oldest_waiting), (1, sink.oldest_waiting));
    assert_eq!(after.sinks[0].dead_letter_files.len(), 1);
}

#[test]
fn a_destination_that_is_down_shows_long_before_a_roll() {
    let config = format!("{SOURCE}{}", SINK.replace("out", "blocked/out"));
    let site = Site::with_config(&config);
    site.write("blocked", "");
    let (_agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..1)), 200);
    eventually(|| status(&site, &config).problems.concat().contains("blocked/out: a file stands"));
    std::fs::remove_file(site.path("blocked")).unwrap();
    eventually(|| status(&site, &config).is_healthy());
    assert_eq!(status(&site, &config).sinks[0].waiting, 1);
}
