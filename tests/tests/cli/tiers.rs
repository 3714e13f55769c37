//! Agents that feed other agents, and the sinks that keep nothing.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use logweir_crashtest::real::Agent;

use crate::avro;
use crate::site::{SINK, SOURCE, Site, events, eventually, post};

struct Collector {
    agent: Agent,
    address: SocketAddr,
    site: Site,
}

impl Collector {
    fn start(keys: &str) -> Self {
        let site = Site::with_config(&format!("{}{keys}\n{SINK}{PROMPT_TEXT}", avro::SOURCE));
        let (agent, address) = avro::start(&site);
        Self { agent, address, site }
    }

    fn sink(&self, name: &str, keys: &str) -> String {
        format!("[sinks.{name}]\ntype = \"avro\"\naddress = \"{}\"\n{keys}\n", self.address)
    }

    fn ids(&self) -> Vec<u64> {
        if self.site.files("out", ".txt").is_empty() { Vec::new() } else { self.site.ids("out") }
    }

    /// Everything that it has acknowledged, even if it was killed.
    fn finish(mut self) -> Vec<u64> {
        self.agent.kill().unwrap();
        avro::start(&self.site).0.stop().unwrap();
        self.ids()
    }
}

const PROMPT_TEXT: &str = "format = \"text\"\nfile_suffix = \".txt\"\nroll.interval = \"50ms\"\n";

fn send(address: SocketAddr, ids: std::ops::Range<u64>) {
    assert_eq!(post(address, &[], events(ids)), 200);
}

#[test]
fn a_balanced_group_uses_both_collectors_and_loses_nothing_when_one_is_killed() {
    let (mut first, second) = (Collector::start(""), Collector::start("compression = \"deflate\""));
    let sinks = first.sink("first", "group = \"g\"")
        + &second.sink("second", "group = \"g\"\ncompression = \"deflate\"");
    let site = Site::with_config(&format!("{SOURCE}{sinks}"));
    site.run("check --connect agent.toml").says(0, "");
    let (mut edge, address) = site.start();
    let mut sent = 0;
    let mut send_more = |count| {
        send(address, sent..sent + count);
        sent += count;
    };
    eventually(|| {
        send_more(100);
        !first.ids().is_empty() && !second.ids().is_empty()
    });
    send_more(30_000);
    first.agent.kill().unwrap();
    send_more(30_000);
    let mut ids = BTreeSet::from_iter(first.finish());
    eventually(|| {
        ids.extend(second.ids());
        ids.len() as u64 == sent
    });
    edge.stop().unwrap();
    assert_eq!(ids.last(), Some(&(sent - 1)));
}

#[test]
fn a_standby_gets_events_only_once_the_primary_is_killed() {
    let (mut primary, standby) = (Collector::start(""), Collector::start(""));
    let sinks = primary.sink("primary", "group = \"g\"\npriority = 1")
        + &standby.sink("standby", "group = \"g\"");
    let site = Site::with_config(&format!("{SOURCE}{sinks}"));
    let (mut edge, address) = site.start();
    send(address, 0..1000);
    eventually(|| primary.ids().len() == 1000);
    assert!(standby.ids().is_empty());

    primary.agent.kill().unwrap();
    site.run("check --connect agent.toml").says(1, "Connection refused");
    send(address, 1000..2000);
    eventually(|| standby.ids().len() >= 1000);
    edge.stop().unwrap();
    assert_eq!(standby.finish(), Vec::from_iter(1000..2000));
}

#[test]
fn an_event_above_the_collectors_limit_is_a_dead_letter() {
    let collector = Collector::start("max_request_size = \"2KiB\"");
    let site = Site::with_config(&format!("{SOURCE}{}", collector.sink("onward", "")));
    let (mut edge, address) = site.start();
    let lines = [events(0..500), "x".repeat(3000) + "\n", events(500..1000)].concat();
    assert_eq!(post(address, &[], lines), 200);
    eventually(|| collector.ids().len() == 1000);
    edge.stop().unwrap();
    edge.wait_for_words("1 event went to the dead letters").unwrap();
    assert_eq!(collector.finish(), Vec::from_iter(0..1000));
}

#[test]
fn lines_go_from_agent_to_agent_by_http() {
    let collector = Site::with_config(&format!("{SOURCE}token = \"t\"\n{SINK}{PROMPT_TEXT}"));
    let (mut agent, url) = collector.start();
    let sink = format!("[sinks.onward]\ntype = \"http\"\nurl = \"{url}\"\nformat = \"lines\"\n");
    let site = Site::with_config(&format!("{SOURCE}{sink}"));
    site.run("check --connect agent.toml").says(1, "check the credentials");
    site.write("agent.toml", format!("{SOURCE}{sink}headers.Authorization = \"Bearer t\"\n"));
    site.run("check --connect agent.toml").says(0, "");

    let (mut edge, address) = site.start();
    send(address, 0..25_000);
    eventually(|| {
        !collector.files("out", ".txt").is_empty() && collector.ids("out").len() >= 25_000
    });
    edge.stop().and_then(|()| agent.stop()).unwrap();
    assert_eq!(collector.ids("out"), Vec::from_iter(0..25_000));
}

#[test]
fn the_logger_keeps_an_event_on_one_harmless_line_and_null_counts() {
    let sinks = "[sinks.show]\ntype = \"logger\"\nmax_body_size = 12\n[sinks.void]\ntype = \"null\"\nlog_every = 2\n";
    let stamp = "interceptors = [{ type = \"static\", header = \"h\", value = \"a\\nb\" }]\n";
    let site = Site::with_config(&format!("{SOURCE}{stamp}{sinks}"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], b"\x1b[2J\xff\"\xc3\xa9\"\neleven byte\xc3\xa9\n"), 200);
    for words in [
        r#"sink show: {h=a\nb} \u{1b}[2J\xff"é""#,
        r"sink show: {h=a\nb} eleven byte... (13 bytes)",
        "sink void: 2 events are discarded",
    ] {
        agent.wait_for_words(words).unwrap();
    }
}

#[test]
fn settings_that_cannot_work_are_refused_at_their_key() {
    let (avro, http) = ("type = \"avro\"\naddress = 1", "type = \"http\"\nurl = \"host\"");
    for (sink, key, problem) in [
        ("type = \"avro\"", "", "sinks.s.address: it is missing"),
        (avro, "compression_level = 1", "it needs `compression"),
        (avro, "compression = \"deflate\"\ncompression_level = 10", "give 0 to 9"),
        (avro, "concurrency = 257", "sinks.s.concurrency: give 1 to 256"),
        (http, "on_status.4x = \"retry\"", "sinks.s.on_status.4x: name a status"),
        (http, "headers.A = \"b\\nc\"", "sinks.s.headers.A: give one line"),
    ] {
        let site = Site::with_config(&format!("{SOURCE}[sinks.s]\n{sink}\n{key}\n"));
        site.run("check agent.toml").says(1, problem);
    }
}
