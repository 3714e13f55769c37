//! Dead letters on a real file system that is too small for them.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use logweir_crashtest::real::{Agent, Client, FileSystem, Image, PATIENCE, logweir_binary};
use serde_json::Value;

const CONFIG: &str = r#"
data_dir = "disk/data"
channels.main = { max_size = "32MiB", min_free_space = "64MiB" }
sources.web = { type = "http", listen = "127.0.0.1:0", max_wait = "100ms" }
sinks.lake = { type = "files", path = "out", roll.count = 1 }
"#;
const LINES_PER_REQUEST: u64 = 10_000;

/// They once left 7 MiB free while the status was healthy, and the problem then blamed the log.
#[test]
#[ignore = "needs root and loop devices"]
fn dead_letters_leave_min_free_space_are_named_and_can_be_discarded() {
    let scratch = tempfile::tempdir().unwrap();
    let image = Image::create(&scratch.path().join("disk"), FileSystem::Ext4, 200 << 20).unwrap();
    let (binary, config) = (logweir_binary().unwrap(), scratch.path().join("agent.toml"));
    fs::write(&config, CONFIG).unwrap();
    let mut agent = Agent::start(&binary, &config).unwrap();
    let mut client = Client::connect(agent.address().unwrap()).unwrap();
    let run = |words: &[&str]| Command::new(&binary).args(words).arg(&config).output().unwrap();
    let status_when = |holds: &dyn Fn(&Value) -> bool| {
        let started = Instant::now();
        loop {
            let status = serde_json::from_slice(&run(&["status", "--json"]).stdout).unwrap();
            if holds(&status) {
                return status;
            }
            assert!(started.elapsed() < PATIENCE, "{status:#}");
            std::thread::sleep(Duration::from_millis(100));
        }
    };
    let is_out_of_room =
        |status: &Value| status["sinks"][0]["waiting_dead_letters"]["is_out_of_room"] == true;
    let plain_text = "a line of plain text\n".repeat(LINES_PER_REQUEST as usize);

    let mut sent = 0;
    for _ in 0..70 {
        assert_eq!(client.post(&[], &plain_text).unwrap().status, 200);
        sent += LINES_PER_REQUEST;
    }
    status_when(&is_out_of_room);
    assert_eq!(client.post(&[], "{\"id\":1}").unwrap().status, 200);
    status_when(&|status| status["sinks"][0]["delivered"] == 1);

    while client.post(&[], &plain_text).unwrap().status == 200 {
        sent += LINES_PER_REQUEST;
    }
    let disk = rustix::fs::statvfs(image.dir()).unwrap();
    assert!(disk.f_bavail * disk.f_frsize > 63 << 20, "{} blocks are free", disk.f_bavail);
    let problems = status_when(&is_out_of_room)["problems"].clone();
    for problem in problems.as_array().unwrap().iter().flat_map(Value::as_str) {
        assert!(problem.contains("data/main/dead-letters/lake"), "{problem}");
        assert!(problem.contains("discard them with `logweir dead-letters`"), "{problem}");
    }
    assert!(problems[0].as_str().unwrap().contains("senders wait"), "{problems}");

    // This replay cannot finish, since the log is full. It must not keep its file's space.
    let mut replay = Command::new(&binary);
    let mut replay = Agent::spawn(replay.args(["dead-letters", "replay"]).arg(&config)).unwrap();
    let request = image.dir().join("data/main/replay-request");
    status_when(&|_| request.exists());
    std::thread::sleep(Duration::from_millis(1500));
    replay.kill().unwrap();

    // The letters of the events that wait need more than the room that one discard makes.
    let is_done = |status: &Value| status["sinks"][0]["waiting"] == 0;
    let status = status_when(&|status| {
        assert!(is_done(status) || run(&["dead-letters", "discard"]).status.code() <= Some(1));
        is_done(status) && !request.exists()
    });
    assert!(status["sinks"][0]["dead_letters"].as_u64() >= Some(sent), "{status:#}");
    assert_eq!(
        status["sinks"][0]["dead_letters"],
        status["channels"][0]["accepted"].as_u64().unwrap() - 1
    );
    assert_eq!(client.post(&[], "{\"id\":2}").unwrap().status, 200);
    status_when(&|status| status["sinks"][0]["delivered"] == 2 && status["problems"][0].is_null());
    agent.stop().unwrap();
}
