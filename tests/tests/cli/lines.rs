//! The sources `tcp`, `udp` and `syslog`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, UdpSocket};
use std::process::Command;

use logweir_crashtest::real::{Agent, PATIENCE, logweir_binary};
use serde_json::{Value, json};

use crate::site::{SINK, Site, events, eventually};

pub const SMALL_LOG: &str = "[channels.main]\nmax_size = \"64KiB\"\n";

/// One source on a free port, and a sink that keeps headers.
pub fn site_with(kind: &str, keys: &str) -> Site {
    let listen = if keys.contains("listen") { "" } else { "listen = 0" };
    Site::with_config(&format!(
        "{SINK}format = \"avro\"\n[sources.in]\ntype = \"{kind}\"\n{listen}\n{keys}"
    ))
}

pub fn start(site: &Site) -> Agent {
    Agent::start(&logweir_binary().unwrap(), &site.path("agent.toml")).unwrap()
}

/// Runs the agent under a shell, which sets limits and redirections for it.
pub fn start_by_shell(site: &Site, before: &str, redirections: &str) -> Agent {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{before} exec \"$0\" run agent.toml {redirections}")]);
    Agent::spawn(shell.arg(logweir_binary().unwrap()).current_dir(site.path(""))).unwrap()
}

pub fn make_fifo(site: &Site) {
    rustix::fs::mkfifoat(rustix::fs::CWD, site.path("fifo"), 0o600.into()).unwrap();
}

/// Waits for the source's address of this number.
pub fn address(agent: &Agent, scheme: &str, index: usize) -> SocketAddr {
    let words = format!("listening on {scheme}://");
    let find = || agent.stderr().split(&words).nth(index + 1)?.lines().next()?.parse().ok();
    eventually(|| find().is_some());
    find().unwrap()
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Returns the answers, once the agent has closed the connection.
pub fn send(address: SocketAddr, bytes: impl AsRef<[u8]>) -> String {
    let (mut stream, mut answers) = (connect(address), String::new());
    stream.write_all(bytes.as_ref()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_string(&mut answers).unwrap();
    answers
}

pub fn stored(site: &Site) -> Vec<Value> {
    site.lines("out").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn bodies(site: &Site) -> Vec<String> {
    stored(site).iter().map(|event| event["body"].as_str().unwrap().into()).collect()
}

#[test]
fn an_acknowledged_line_survives_a_kill() {
    let site = site_with("tcp", "acknowledge = true\nmax_line_size = 8\non_long_line = \"drop\"");
    let mut agent = start(&site);
    assert_eq!(
        send(address(&agent, "tcp", 0), "one\r\n\nfar too long for it\ntwo"),
        "OK\nOK\nFAILED: a line is longer than `max_line_size`\nOK\n"
    );
    agent.wait_for_words("it has dropped 1 in all").unwrap();
    agent.kill().unwrap();
    let mut agent = start(&site);
    address(&agent, "tcp", 0);
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["one", "two"]);
}

#[test]
fn a_truncated_line_keeps_only_its_start() {
    let keys = "acknowledge = true\nmax_line_size = 8\non_long_line = \"truncate\"";
    let site = site_with("tcp", keys);
    let mut agent = start(&site);
    let answers = send(address(&agent, "tcp", 0), "one\n1234567é is far too long\ntwo");
    assert_eq!(answers, "OK\nOK\nOK\n");
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["one", "1234567", "two"]);
}

#[test]
fn lines_are_converted_split_and_given_their_sender() {
    let keys = "encoding = \"utf-16le\"\nmax_line_size = 4\nline_end = \"lf\"\nkeep_blank_lines = true\n\
        sender_ip_header = \"ip\"\nport_header = \"port\"";
    let site = site_with("tcp", keys);
    let mut agent = start(&site);
    let address = address(&agent, "tcp", 0);
    let text = Vec::from_iter("é\r\n\nabcdef\n".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(send(address, text), "");
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["é\r", "", "abcd", "ef"]);
    let headers = json!({"ip": "127.0.0.1", "port": address.port().to_string()});
    assert_eq!(stored(&site)[0]["headers"], headers);
}

#[test]
fn a_full_log_holds_a_tcp_sender_up_and_drops_nothing() {
    let site =
        Site::with_config(&format!("{SMALL_LOG}[sources.in]\ntype = \"tcp\"\nlisten = 0\n{SINK}"));
    site.write("out", "a file in the folder's place");
    let mut agent = start(&site);
    let address = address(&agent, "tcp", 0);
    let sender = std::thread::spawn(move || send(address, events(0..10_000)));
    agent.wait_for_words("it keeps trying").unwrap();
    assert!(!sender.is_finished());
    std::fs::remove_file(site.path("out")).unwrap();
    sender.join().unwrap();
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), Vec::from_iter(0..10_000));
}

#[test]
fn a_stop_keeps_whole_lines_and_counts_an_unfinished_one() {
    let site = site_with("tcp", "acknowledge = true");
    let mut agent = start(&site);
    let mut stream = connect(address(&agent, "tcp", 0));
    stream.write_all(b"first\n").unwrap();
    stream.read_exact(&mut [0; 3]).unwrap();
    stream.write_all(b"second\nhal").unwrap();
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["first", "second"]);
    assert!(agent.stderr().contains("a line was cut off"), "{}", agent.stderr());
}

#[test]
fn a_datagram_gives_all_of_its_lines_or_the_first() {
    for (keys, expected) in [("", &["a", "b", "c"][..]), ("first_line_only = true", &["a", "c"])] {
        let site = site_with("udp", &format!("sender_address_header = \"from\"\n{keys}"));
        let (mut agent, socket) = (start(&site), UdpSocket::bind("127.0.0.1:0").unwrap());
        for datagram in ["a\nb\n", "", "c"] {
            socket.send_to(datagram.as_bytes(), address(&agent, "udp", 0)).unwrap();
        }
        agent.stop().unwrap();
        assert_eq!(bodies(&site), expected);
        assert_eq!(stored(&site)[0]["headers"]["from"], socket.local_addr().unwrap().to_string());
    }
}

#[test]
fn datagrams_that_a_full_log_or_the_socket_cannot_take_are_counted() {
    let site =
        Site::with_config(&format!("{SMALL_LOG}[sources.in]\ntype = \"udp\"\nlisten = 0\n{SINK}"));
    site.write("out", "a file in the folder's place");
    let (agent, socket) = (start(&site), UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = address(&agent, "udp", 0);
    eventually(|| {
        socket.send_to(events(0..300).as_bytes(), address).unwrap();
        agent.stderr().contains("it has dropped")
    });

    // A process that stands still cannot empty its socket.
    let site = site_with("udp", "");
    let mut agent = start(&site);
    let address = self::address(&agent, "udp", 0);
    let pid = rustix::process::Pid::from_raw(agent.id() as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
    let state = format!("/proc/{}/status", agent.id());
    eventually(|| std::fs::read_to_string(&state).unwrap().contains("(stopped)"));
    for _ in 0..2000 {
        socket.send_to(&[b'x'; 16 << 10], address).unwrap();
    }
    rustix::process::kill_process(pid, rustix::process::Signal::CONT).unwrap();
    agent.wait_for_words("overflowed the socket's buffer").unwrap();
    agent.stop().unwrap();
    let dropped = format!("it has dropped {} in all", 2000 - stored(&site).len());
    assert!(agent.stderr().contains(&dropped), "{dropped}: {}", agent.stderr());
}

const RFC_5424: &str = "<165>1 2026-03-01T08:00:00.250+01:00 web-1 app 7 - [a b=\"c\"] hello";

#[test]
fn syslog_takes_both_framings_and_udp_on_one_port_and_keeps_what_is_invalid() {
    let site = site_with("syslog", "max_message_size = 80");
    let mut agent = start(&site);
    let (tcp, udp) = (address(&agent, "tcp", 0), address(&agent, "udp", 0));
    let counted = format!("{RFC_5424}\nagain");
    let long = format!("<8>1 - h {}", "x".repeat(75));
    send(tcp, format!("{} {counted}<13>no head\n404 not syslog\n{long}\n", counted.len()));
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"<0>1 - - two\nlines\n", udp).unwrap();
    agent.stop().unwrap();
    assert_eq!(tcp, udp);

    let mut events = stored(&site);
    events.sort_by_key(|event| event["body"].to_string());
    let status = "flume.syslog.status";
    let expected = json!([
        {"body": "404 not syslog", "headers": {"Facility": "0", "Severity": "0", status: "Invalid"}},
        {"body": "<13>no head", "headers": {"Facility": "1", "Severity": "5"}},
        {"body": "app 7 - [a b=\"c\"] hello\nagain", "headers": {"Facility": "20", "Severity": "5",
            "priority": "165", "version": "1", "timestamp": "1772348400250", "host": "web-1"}},
        {"body": "two\nlines", "headers": {"Facility": "0", "Severity": "0", "priority": "0", "version": "1"}},
        {"body": "xxxx", "headers": {"Facility": "0", "Severity": "0", status: "Incomplete"}},
        {"body": "x".repeat(71), "headers": {"Facility": "1", "Severity": "0", "priority": "8",
            "version": "1", "host": "h", status: "Incomplete"}},
    ]);
    assert_eq!(Value::from(events), expected);
}

#[test]
fn syslog_follows_its_parser_pattern_zone_and_kept_fields_on_every_port() {
    let keys = r#"listen = [0, 0]
        protocol = "tcp"
        parser = "multiport"
        keep_fields = ["hostname", "priority"]
        port_header = "port"
        time_zone = "+01:00"
        encoding = "latin1"
        pattern = '<(\d+)>()@(\S+ \S+) (\w+): (.*)'
        time_format = "%d.%m.%Y %H:%M""#;
    let site = site_with("syslog", keys);
    let mut agent = start(&site);
    let ports = [0, 1].map(|index| address(&agent, "tcp", index));
    send(ports[0], RFC_5424);
    send(ports[1], b"<9>@01.03.2026 08:00 box: caf\xe9\n");
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["<165>web-1 app 7 - [a b=\"c\"] hello", "<9>box café"]);
    let expected = json!({"Facility": "1", "Severity": "1", "Priority": "9", "host": "box",
        "timestamp": "1772348400000", "port": ports[1].port().to_string()});
    assert_eq!(stored(&site)[1]["headers"], expected);
}

fn source_status(site: &Site) -> Value {
    let status: Value = serde_json::from_str(&site.run("status agent.toml --json").out).unwrap();
    status["sources"][0].clone()
}

#[test]
fn no_trailer_or_byte_order_mark_stays_in_a_syslog_message() {
    let site = site_with("syslog", "encoding = \"latin1\"");
    let mut agent = start(&site);
    let (tcp, udp) = (address(&agent, "tcp", 0), address(&agent, "udp", 0));
    let messages = [
        ("<1>1 - h two\nlines\0", "two\nlines"),
        ("<1>1 - h feed\n", "feed"),
        ("<1>1 - h return\r\n", "return"),
        ("<1>1 - h all\r\n\0", "all"),
        ("16 <1>1 - h count\n\0", "count"),
        ("<1>1 - h app - - [a] \u{feff}é\0", "app - - [a] é"),
    ];
    send(tcp, String::from_iter(messages.map(|(message, _)| message)));
    for (message, _) in messages {
        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(message.as_bytes(), udp).unwrap();
    }
    agent.stop().unwrap();
    assert_eq!(bodies(&site), messages.map(|(_, body)| body).repeat(2));
    assert!(!agent.stderr().contains("unparsed"), "{}", agent.stderr());
}

#[test]
fn a_line_that_waits_for_a_nul_is_stored_at_a_pause_and_at_a_stop() {
    let site = site_with("syslog", "");
    let mut agent = start(&site);
    let mut streams = [(); 2].map(|()| connect(address(&agent, "tcp", 0)));
    streams[0].write_all(b"<1>a\nb\n<1>c\0<1>d\n").unwrap();
    eventually(|| source_status(&site)["accepted"] == 4);
    streams[1].write_all(b"<1>e\nf\n").unwrap();
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["<1>a", "b", "<1>c", "<1>d", "<1>e", "f"]);
    assert!(!agent.stderr().contains("dropped"), "{}", agent.stderr());
}

#[test]
fn devices_give_their_time_and_host_and_the_rest_is_counted() {
    let site = site_with("syslog", "time_zone = \"+01:00\"");
    let mut agent = start(&site);
    let messages = "<189>45: r1: *Mar  1 2026 07:00:00.250 UTC: %SYS-5-RESTART: up\n\
        <30>Mar  1 2026 08:00:00 crond[7]: ran\n<14>hello\nno priority\n<30>Feb 31 08:00:00 h x\n";
    send(address(&agent, "tcp", 0), messages);
    let status = source_status(&site);
    assert_eq!([&status["accepted"], &status["unparsed"], &status["dropped"]], [5, 3, 0]);
    site.run("status agent.toml").says(0, "3 unparsed");
    agent.stop().unwrap();
    assert_eq!(agent.stderr().matches("counted as unparsed").count(), 1);
    let found = stored(&site).into_iter().take(2).map(|event| {
        json!([event["headers"]["timestamp"], event["headers"]["host"], event["body"]])
    });
    let expected = [
        json!(["1772348400250", "r1", "%SYS-5-RESTART: up"]),
        json!(["1772348400000", null, "crond[7]: ran"]),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn another_protocol_is_refused_named_and_counted() {
    let relp = b"1 open 30 relp_version=0\ncommands=syslog\n";
    let forward = b"\x93\xa3app\xce\x6b\x0a\x00\x00\x81\xa1a\x0a";
    for (kind, keys) in [("tcp", "acknowledge = true"), ("syslog", "")] {
        let site = site_with(kind, keys);
        let mut agent = start(&site);
        let address = address(&agent, "tcp", 0);
        for opening in [&relp[..], forward] {
            let mut stream = connect(address);
            stream.write_all(opening).unwrap();
            assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
        // It could be the start of HTTP, until nothing follows.
        let mut stream = connect(address);
        stream.write_all(b"POST / HTTP/1.1\r\n").unwrap();
        eventually(|| source_status(&site)["accepted"] == 1);
        stream.write_all(b"1 open 1 relp_\n").unwrap();
        eventually(|| source_status(&site)["dropped"] == 2);
        agent.stop().unwrap();
        assert_eq!(bodies(&site), ["POST / HTTP/1.1", "1 open 1 relp_"]);
        for words in ["since it speaks RELP", "since it speaks Fluent Forward"] {
            assert!(agent.stderr().contains(words), "{}", agent.stderr());
        }
    }
}

#[test]
fn wrong_keys_are_named() {
    for (kind, keys, words) in [
        ("tcp", "listen = []", "listen: it is missing"),
        ("tcp", "encoding = \"klingon\"", "encoding: there is no such encoding"),
        ("tcp", "tls = { cert_file = \"a\" }", "tls.key_file: it is missing"),
        ("syslog", "encoding = \"utf-16\"", "encoding: syslog is framed in ASCII"),
        ("syslog", "keep_fields = \"host\"", "did you mean `hostname`?"),
        ("syslog", "pattern = \"(\"", "sources.in.pattern: "),
        (
            "syslog",
            "protocol = \"udp\"\ntls = { cert_file = \"a\", key_file = \"b\" }",
            "UDP has no TLS",
        ),
    ] {
        site_with(kind, keys).run("check agent.toml").says(1, words);
    }
}
