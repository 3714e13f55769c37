//! What the agent tells its supervisor and its log collector.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use logweir_crashtest::real::{Agent, PATIENCE, logweir_binary};
use serde_json::Value;

use crate::site::{SINK, SOURCE, Site, events, post};

fn start(site: &Site, variables: &[(&str, &str)]) -> Agent {
    let mut command = Command::new(logweir_binary().unwrap());
    command.env_clear().envs(variables.iter().copied());
    Agent::spawn(command.arg("run").arg(site.path("agent.toml"))).unwrap()
}

#[test]
fn systemd_hears_of_readiness_reloads_and_the_stop() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let hears = |state: &str| {
        let mut message = [0; 256];
        let len = socket.recv(&mut message).unwrap();
        assert_eq!(str::from_utf8(&message[..len]).unwrap().lines().next(), Some(state));
    };
    let mut agent = start(&site, &[("NOTIFY_SOCKET", site.path("notify").to_str().unwrap())]);
    hears("READY=1");
    // Without READY=1 after a failed reload, systemd would wait and then kill the agent.
    for config in [&format!("{SOURCE}{SINK}roll.count = 5"), "nonsense"] {
        site.write("agent.toml", config);
        agent.reload().unwrap();
        hears("RELOADING=1");
        hears("READY=1");
    }
    agent.stop().unwrap();
    hears("STOPPING=1");
}

#[test]
fn an_agent_that_cannot_listen_is_never_ready() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = SOURCE.replace("127.0.0.1:0", &taken.local_addr().unwrap().to_string());
    let site = Site::with_config(&format!("{source}{SINK}"));
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut agent = start(&site, &[("NOTIFY_SOCKET", site.path("notify").to_str().unwrap())]);
    assert_eq!(agent.wait().unwrap().code(), Some(1));
    assert!(socket.recv(&mut [0; 256]).is_err());
}

#[test]
fn json_messages_are_one_object_to_a_line_down_to_the_last_error() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let mut agent = start(&site, &[("LOGWEIR_LOG_FORMAT", "json")]);
    agent.wait_for_words("listening").unwrap();
    let second = site.run("run agent.toml --log-format json").says(1, "is in use");
    agent.stop().unwrap();
    for (said, level) in [(agent.stderr(), "INFO"), (second.err, "ERROR")] {
        for line in said.lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            assert_eq!(line["level"], level);
            assert!(line["timestamp"].is_string() && line["message"].is_string(), "{line}");
        }
    }
}

#[test]
fn a_misspelt_format_is_refused_and_a_misspelt_level_hides_no_error() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let mut agent = start(&site, &[("LOGWEIR_LOG_FORMAT", "yaml")]);
    assert_eq!(agent.wait().unwrap().code(), Some(1));
    assert!(agent.stderr().contains("give `text` or `json`"));

    site.write("agent.toml", format!("[sources.count]\ntype = \"sequence\"\ncount = 1\n{SINK}"));
    site.write("out", "a file where the folder should be");
    start(&site, &[("LOGWEIR_LOG", "verbose")]).wait_for_words("lake").unwrap();
}

#[test]
fn no_secret_shows_at_the_finest_level() {
    let refuser = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = refuser.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in refuser.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n");
        }
    });
    let site = Site::with_config(&format!(
        r#"stop_timeout = "1s"
        {SOURCE}token = "hunter2"
        [sinks]
        hook = {{ type = "http", url = "http://ada:hunter2@{server}/" }}
        search = {{ type = "elasticsearch", endpoints = ["http://{server}"], index = "i", user = "ada", password = "hunter2" }}
        [sinks.bucket]
        type = "files"
        path = "s3://lake/out"
        roll.count = 1
        s3 = {{ endpoint = "http://{server}", access_key_id = "ada", secret_access_key = "hunter2", session_token = "hunter2" }}
        "#
    ));
    // The libraries of other people say as much only when they are named.
    let level = "trace,hyper=trace,h2=trace,reqwest=trace,object_store=trace";
    let mut agent = start(&site, &[("LOGWEIR_LOG", level)]);
    let address = agent.address().unwrap();
    assert_eq!(post(address, &[("Authorization", "Bearer hunter2!")], events(0..1)), 401);
    assert_eq!(post(address, &[("Authorization", "Bearer hunter2")], events(0..1)), 200);
    for sink in ["sink hook", "sink search", "sink bucket"] {
        agent.wait_for_words(sink).unwrap();
    }
    agent.kill().unwrap();
    let (said, as_basic_authentication) = (agent.stderr(), "YWRhOmh1bnRlcjI");
    assert!(!said.contains("hunter2") && !said.contains(as_basic_authentication), "{said}");
}
