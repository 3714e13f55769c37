//! An agent whose standard error is a pipe that nobody reads.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use logweir_crashtest::real::Agent;

use crate::lines::{make_fifo, start_by_shell};
use crate::site::{SINK, Site, eventually};

/// Their messages take several times as much as the pipe and the agent's queue hold.
const EVENTS: usize = 50_000;

/// An agent that logs every event. The source `idle` keeps it running.
fn start_talkative() -> (Site, Agent, BufReader<File>) {
    let site = Site::with_config(&format!(
        r#"{SINK}format = "text"
        [sinks.show]
        type = "logger"
        [sources]
        count = {{ type = "sequence", count = {EVENTS} }}
        idle = {{ type = "udp", listen = 0 }}"#
    ));
    make_fifo(&site);
    let agent = start_by_shell(&site, "", "2> fifo");
    let pipe = BufReader::new(File::open(site.path("fifo")).unwrap());
    (site, agent, pipe)
}

fn wait_until_all_is_logged(site: &Site) {
    eventually(|| {
        let status = site.run("status agent.toml --json").out;
        let status: serde_json::Value = serde_json::from_str(&status).unwrap_or_default();
        let mut sinks = status["sinks"].as_array().into_iter().flatten();
        sinks.any(|sink| sink["name"] == "show" && sink["delivered"] == EVENTS)
    });
}

#[test]
fn a_stalled_pipe_holds_up_neither_delivery_nor_a_stop() {
    let (site, mut agent, _unread) = start_talkative();
    wait_until_all_is_logged(&site);
    agent.stop().unwrap();
    assert_eq!(site.lines("out").len(), EVENTS);
}

#[test]
fn the_messages_that_were_lost_are_counted_once_the_pipe_is_read_again() {
    let (site, _agent, pipe) = start_talkative();
    wait_until_all_is_logged(&site);
    let (mut shown, mut lines) = (0, pipe.lines());
    let lost: usize = loop {
        let line = lines.next().unwrap().unwrap();
        shown += usize::from(line.contains("sink show: {"));
        if let Some((before, _)) = line.split_once(" messages were lost") {
            break before.rsplit(' ').next().unwrap().parse().unwrap();
        }
    };
    // A few of the agent's own messages may be among them.
    assert!((EVENTS..EVENTS + 10).contains(&(shown + lost)), "{shown} and {lost}");
}

#[test]
fn a_pipe_that_is_read_gets_every_message_down_to_the_last() {
    let (site, mut agent, mut pipe) = start_talkative();
    let reader = std::thread::spawn(move || {
        let mut said = String::new();
        // Slower than the sink writes.
        while pipe.by_ref().take(32 << 10).read_to_string(&mut said).unwrap() > 0 {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        said
    });
    wait_until_all_is_logged(&site);
    agent.stop().unwrap();
    let said = reader.join().unwrap();
    assert_eq!(said.matches("sink show: {").count(), EVENTS);
    assert!(said.contains("stopping: publishing what is open"));
}
