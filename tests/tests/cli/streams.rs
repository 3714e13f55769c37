//! Sources whose senders get no answers: what has reached the agent is stored, or else counted.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::ops::Range;
use std::time::Duration;

use logweir::source::syslog::SyslogOptions;
use logweir::source::tcp::TcpOptions;
use logweir_crashtest::real::Agent;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::Value;

use crate::lines::{SMALL_LOG, address, connect, make_fifo, start, start_by_shell};
use crate::site::{SINK, Site, events, eventually};

const KINDS: [&str; 5] = ["tcp", "syslog", "udp", "exec", "stdin"];
const LINES_PER_WRITE: u64 = 100;
/// A change that makes a reload replace the source.
const EDIT: &str = "encoding = \"utf-8\"\n";

/// An agent with one source, and a sender to it.
struct Rig {
    site: Site,
    agent: Agent,
    sender: Box<dyn Write + Send>,
}

struct Datagrams(UdpSocket);

impl Write for Datagrams {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.send(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// `top` stands before the sink, and `keys` belong to the source.
fn site_with(kind: &str, top: &str, keys: &str) -> Site {
    let place = match kind {
        "exec" => "command = \"trap '' TERM; exec cat fifo\"",
        "stdin" => "",
        _ => "listen = 0",
    };
    Site::with_config(&format!("{top}{SINK}[sources.in]\ntype = \"{kind}\"\n{place}\n{keys}"))
}

impl Rig {
    fn start(kind: &str, site: Site) -> Self {
        println!("with the source {kind}");
        make_fifo(&site);
        let agent = start_by_shell(&site, "", if kind == "stdin" { "< fifo" } else { "" });
        let sender: Box<dyn Write + Send> = match kind {
            "exec" | "stdin" => Box::new(File::create(site.path("fifo")).unwrap()),
            "udp" => {
                let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
                socket.connect(address(&agent, "udp", 0)).unwrap();
                Box::new(Datagrams(socket))
            }
            _ => Box::new(connect(address(&agent, "tcp", 0))),
        };
        Self { site, agent, sender }
    }

    /// Its sink cannot deliver, and its log is full before the last of 8,000 lines.
    fn with_full_log(kind: &str, top: &str) -> Self {
        let site = site_with(kind, &format!("{top}{SMALL_LOG}"), "");
        site.write("out", "a file in the folder's place");
        let mut rig = Self::start(kind, site);
        rig.send(0..8000);
        eventually(|| status(&rig.site)["ready"] == false);
        rig
    }

    /// It has taken one line, and then lost the means to open any file.
    fn without_descriptors(kind: &str, top: &str) -> Self {
        let mut rig = Self::start(kind, site_with(kind, &format!("{top}{SMALL_LOG}"), ""));
        rig.send(0..1);
        eventually(|| status(&rig.site)["sources"][0]["accepted"] == 1);
        rig.limit_descriptors(Some(3));
        rig.send(1..2000);
        rig.agent.wait_for_words("source in: cannot ").unwrap();
        rig
    }

    fn limit_descriptors(&self, current: Option<u64>) {
        let limit = Rlimit { current, ..getrlimit(Resource::Nofile) };
        prlimit(Pid::from_raw(self.agent.id() as i32), Resource::Nofile, limit).unwrap();
    }

    fn send(&mut self, ids: Range<u64>) {
        for first in ids.clone().step_by(LINES_PER_WRITE as usize) {
            let lines = events(first..ids.end.min(first + LINES_PER_WRITE));
            self.sender.write_all(lines.as_bytes()).unwrap();
        }
    }

    #[track_caller]
    fn assert_stored(&self, count: u64) {
        assert_stored(&self.site, &self.agent, count);
    }
}

/// `Null` until the agent answers.
fn status(site: &Site) -> Value {
    let ran = site.run("status agent.toml --json");
    if ran.code == 3 { Value::Null } else { serde_json::from_str(&ran.out).unwrap_or_default() }
}

/// Replaces the source `in`, which must be the configuration's last table.
fn reload(site: &Site, agent: &mut Agent) {
    let config = fs::read_to_string(site.path("agent.toml")).unwrap();
    let edited = config.strip_suffix(EDIT).map_or(format!("{config}{EDIT}"), Into::into);
    site.write("agent.toml", edited);
    assert!(agent.reload().unwrap().contains("reloaded"));
}

/// Delivers what an agent that has ended left in its log, and returns all the ids.
fn stored(site: &Site) -> Vec<u64> {
    let _ = fs::remove_file(site.path("out"));
    site.write("agent.toml", format!("{SINK}[sources.in]\ntype = \"stdin\""));
    site.run("run agent.toml").says(0, "");
    site.ids("out")
}

#[track_caller]
fn assert_stored(site: &Site, agent: &Agent, count: u64) {
    let (ids, said) = (stored(site), agent.stderr());
    assert!(ids.iter().copied().eq(0..count), "{} of {count} are stored\n{said}", ids.len());
    assert!(!said.contains("dropped"), "{said}");
}

/// Runs a case for each kind of source, side by side.
fn for_each(kinds: &[&str], case: impl Fn(&str) + Sync) {
    std::thread::scope(|scope| {
        for kind in kinds {
            let thread = std::thread::Builder::new().name(kind.to_string());
            thread.spawn_scoped(scope, || case(kind)).unwrap();
        }
    });
}

#[test]
fn a_stop_with_a_full_log_stores_all_that_was_sent() {
    for_each(&KINDS, |kind| {
        let mut rig = Rig::with_full_log(kind, "");
        rig.agent.stop().unwrap();
        rig.assert_stored(8000);
    });
}

#[test]
fn a_stop_that_has_no_time_still_stores_what_has_arrived() {
    for_each(&KINDS, |kind| {
        let mut rig = Rig::with_full_log(kind, "stop_timeout = \"0\"\n");
        rig.agent.stop().unwrap();
        rig.assert_stored(8000);
    });
}

#[test]
fn a_reload_with_a_full_log_stores_all_that_was_sent() {
    for_each(&KINDS, |kind| {
        let mut rig = Rig::with_full_log(kind, "");
        reload(&rig.site, &mut rig.agent);
        rig.agent.kill().unwrap();
        rig.assert_stored(8000);
    });
}

#[test]
fn a_stop_takes_what_a_held_up_sender_still_has_in_its_own_buffer() {
    let site = site_with("tcp", "[channels.main]\nmax_size = \"1MiB\"\n", "");
    site.write("out", "a file in the folder's place");
    let mut agent = start(&site);
    let (mut stream, mut sent) = (connect(address(&agent, "tcp", 0)), 0);
    stream.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let line = |id: u64| format!("{{\"id\":{id},\"padding\":\"{:200}\"}}\n", "");
    while stream.write_all(line(sent).as_bytes()).is_ok() {
        sent += 1;
    }
    agent.stop().unwrap();
    assert_eq!(stored(&site).len() as u64, sent, "{}", agent.stderr());
}

#[test]
fn a_passing_error_of_the_log_is_shown_and_waited_out() {
    for_each(&KINDS, |kind| {
        let mut rig = Rig::without_descriptors(kind, "");
        rig.limit_descriptors(getrlimit(Resource::Nofile).maximum);
        eventually(|| {
            let source = &status(&rig.site)["sources"][0];
            source["accepted"] == 2000 && source["trouble"].is_null()
        });
        rig.agent.kill().unwrap();
        rig.assert_stored(2000);
    });
}

#[test]
fn what_an_error_still_keeps_from_the_log_at_a_stop_is_counted_at_the_exit() {
    for_each(&["tcp", "syslog", "udp", "stdin"], |kind| {
        let mut rig = Rig::without_descriptors(kind, "stop_timeout = \"1s\"\n");
        rig.agent.terminate().unwrap();
        rig.agent.wait().unwrap();
        let (dropped, said) = (2000 - stored(&rig.site).len(), rig.agent.stderr());
        assert!(said.contains(&format!("it has dropped {dropped} in all")), "{dropped}\n{said}");
    });
}

#[test]
fn what_a_vanished_log_refuses_is_counted_and_ends_the_agent() {
    let mut rig = Rig::start("tcp", site_with("tcp", "", ""));
    rig.send(0..1);
    eventually(|| status(&rig.site)["sources"][0]["accepted"] == 1);
    for segment in rig.site.files("data", ".log") {
        fs::remove_file(segment).unwrap();
    }
    rig.send(1..101);
    assert_eq!(rig.agent.wait().unwrap().code(), Some(1));
    assert!(rig.agent.stderr().contains("it has dropped 100 in all"), "{}", rig.agent.stderr());
}

#[test]
fn a_sender_that_watches_its_connection_is_told_in_time_and_loses_nothing() {
    let site = site_with("syslog", "", "");
    let mut agent = start(&site);
    let (mut stream, mut sent) = (connect(address(&agent, "tcp", 0)), 0);
    stream.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
    let mut is_closing = false;
    while !is_closing {
        is_closing = matches!(stream.read(&mut [0]), Ok(0));
        // This is the write that was under way when the agent began to close.
        stream.write_all(events(sent..sent + LINES_PER_WRITE).as_bytes()).unwrap();
        sent += LINES_PER_WRITE;
        if sent == 10 * LINES_PER_WRITE {
            agent.terminate().unwrap();
        }
    }
    drop(stream);
    assert!(agent.wait().unwrap().success());
    assert_stored(&site, &agent, sent);
}

/// The kernel's row for the end of a connection at `port`, while it is open.
fn socket_row(port: u16, other_port: u16) -> Option<Vec<String>> {
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let ends = format!(":{port:04X} 0100007F:{other_port:04X} ");
    let row = table.lines().find(|row| row.contains(&ends))?;
    Some(row.split_whitespace().map(Into::into).collect())
}

fn ports(stream: &TcpStream) -> (u16, u16) {
    (stream.local_addr().unwrap().port(), stream.peer_addr().unwrap().port())
}

#[test]
fn the_first_write_after_the_agent_has_closed_fails_instead_of_vanishing() {
    for_each(&["stop", "reload", "idle"], |reason| {
        let keys = if reason == "idle" { "idle_timeout = \"1s\"\n" } else { "" };
        let site = site_with("syslog", "", keys);
        let mut agent = start(&site);
        let mut stream = connect(address(&agent, "tcp", 0));
        let (ours, theirs) = ports(&stream);
        stream.write_all(events(0..100).as_bytes()).unwrap();
        match reason {
            "stop" => agent.stop().unwrap(),
            "reload" => reload(&site, &mut agent),
            _ => {}
        }
        // The inode of a socket that its process has closed is zero.
        eventually(|| status(&site)["sources"][0]["accepted"] != 0);
        eventually(|| socket_row(theirs, ours).is_none_or(|row| row[9] == "0"));
        assert!(stream.write_all(events(100..200).as_bytes()).is_err());
        agent.stop().unwrap();
        assert_stored(&site, &agent, 100);
    });
}

#[test]
fn quiet_connections_stay_open_by_default_and_are_probed() {
    assert_eq!(TcpOptions::default().listener.idle_max, None);
    assert_eq!(SyslogOptions::default().listener.idle_max, None);
    let site = site_with("syslog", "", "");
    let agent = start(&site);
    let stream = connect(address(&agent, "tcp", 0));
    let (ours, theirs) = ports(&stream);
    let keepalive_timer = "02:";
    eventually(|| socket_row(theirs, ours).is_some_and(|row| row[5].starts_with(keepalive_timer)));
}

#[test]
fn a_stop_reads_the_connections_that_were_never_accepted() {
    let site = site_with("tcp", "", "max_connections = 1");
    let mut agent = start(&site);
    let address = address(&agent, "tcp", 0);
    let mut streams = Vec::from_iter((0..50).map(|_| connect(address)));
    for (id, stream) in (0..).zip(&mut streams) {
        stream.write_all(events(id..id + 1).as_bytes()).unwrap();
    }
    // Most senders have gone already, in the belief that all is well.
    streams.truncate(3);
    agent.stop().unwrap();
    assert_stored(&site, &agent, 50);
}

#[test]
fn crowded_listeners_leave_descriptors_to_the_log_the_sinks_and_each_other() {
    let listeners =
        ["a", "b", "c"].map(|name| format!("{name} = {{ type = \"tcp\", listen = 0 }}"));
    let site = Site::with_config(&format!(
        "{SINK}roll.idle = \"10ms\"\n[sources]\n{}",
        listeners.join("\n")
    ));
    let mut agent = start_by_shell(&site, "ulimit -n 256 &&", "");
    let addresses = [0, 1, 2].map(|index| address(&agent, "tcp", index));
    let mut streams = Vec::from_iter((0..300).map(|index| connect(addresses[index % 2])));
    agent.wait_for_words("limit of connections").unwrap();
    streams.push(connect(addresses[2]));
    for (id, stream) in (0..).zip(&mut streams) {
        stream.write_all(events(id..id + 1).as_bytes()).unwrap();
    }
    eventually(|| !site.files("out", ".orc").is_empty() && site.ids("out").contains(&300));
    agent.stop().unwrap();
    assert!(!agent.stderr().contains("Too many open files"), "{}", agent.stderr());
    assert_eq!(site.ids("out"), Vec::from_iter(0..301));
}

#[test]
fn a_sender_that_never_reads_its_answers_loses_nothing_at_a_stop() {
    let keys = "acknowledge = true\nmax_line_size = 20\non_long_line = \"drop\"";
    let site = site_with("tcp", "", keys);
    let mut agent = start(&site);
    let (mut stream, mut sent) = (connect(address(&agent, "tcp", 0)), 0);
    stream.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    // A refusal is longer than its line, so the answers soon fill both buffers.
    let too_long = "this line is too long\n".repeat(200);
    while stream.write_all((too_long.clone() + &events(sent..sent + 1)).as_bytes()).is_ok() {
        sent += 1;
    }
    agent.stop().unwrap();
    assert_eq!(stored(&site).len() as u64, sent);
}

#[test]
fn reloads_pass_standard_input_on_between_two_lines() {
    let Rig { site, mut agent, mut sender } = Rig::start("stdin", site_with("stdin", "", ""));
    eventually(|| !status(&site).is_null());
    // First the input is quiet, and then every write ends within a line.
    reload(&site, &mut agent);
    let writer = std::thread::spawn(move || {
        for part in events(0..20_000).as_bytes().chunks(499) {
            sender.write_all(part).unwrap();
            std::thread::sleep(Duration::from_millis(4));
        }
        sender
    });
    while !writer.is_finished() {
        reload(&site, &mut agent);
    }
    drop(writer.join().unwrap());
    assert!(agent.wait().unwrap().success());
    assert_stored(&site, &agent, 20_000);
}
