//! An agent that reads the folder `in`, and writes each event as a line under `out`.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::ops::{Deref, DerefMut, Range};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use logweir_crashtest::real::{Agent, PATIENCE, logweir_binary};

use crate::site::Site;

const REST: &str = r#"
poll_interval = "5ms"
interceptors = { type = "search_replace", pattern = '\n', replacement = "|" }

[sinks.lake]
type = "files"
path = "out"
format = "text"
roll.interval = "10ms"
"#;

/// Ten polls, in which a source that is about to read something twice gets to do so.
const LINGER: Duration = Duration::from_millis(50);

/// Dropping it compares the output with the last expectation again. All agents have ended by then,
/// so a duplicate that came after that expectation was met fails the test too.
pub struct Tailing {
    site: Site,
    last_expected: RefCell<Option<Vec<String>>>,
}

impl Drop for Tailing {
    fn drop(&mut self) {
        if let Some(expected) = self.last_expected.take()
            && !thread::panicking()
        {
            assert_eq!(sorted(self.events()), expected, "after the agent ended");
        }
    }
}

/// An agent that, if it still runs when dropped, is stopped and so delivers all that it has read.
pub struct TailingAgent(Agent);

impl Drop for TailingAgent {
    fn drop(&mut self) {
        if !thread::panicking() && self.0.wait_for(LINGER).unwrap().is_none() {
            self.0.stop().unwrap();
        }
    }
}

impl Deref for TailingAgent {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.0
    }
}

impl DerefMut for TailingAgent {
    fn deref_mut(&mut self) -> &mut Agent {
        &mut self.0
    }
}

impl Deref for Tailing {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Tailing {
    pub fn tail(keys: &str) -> Self {
        let paths = if keys.contains("paths") { "" } else { "paths = 'in/*.log'" };
        Self::new(&format!("type = 'tail'\n{paths}\n{keys}"))
    }

    pub fn spooldir(keys: &str) -> Self {
        Self::new(&format!("type = 'spooldir'\ndir = 'in'\nsettle_time = '20ms'\n{keys}"))
    }

    fn new(keys: &str) -> Self {
        let site = Site::with_config(&format!("[sources.app]\n{keys}{REST}"));
        fs::create_dir(site.path("in")).unwrap();
        Self { site, last_expected: RefCell::default() }
    }

    pub fn edit_config(&self, old: &str, new: &str) {
        let config = fs::read_to_string(self.path("agent.toml")).unwrap();
        self.write("agent.toml", config.replacen(old, new, 1));
    }

    /// Starts an agent that has few descriptors to spare.
    pub fn start(&self) -> TailingAgent {
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -n 100; exec "$0" run "$1""#]).env("LOGWEIR_LOG", "info");
        let mut agent =
            Agent::spawn(command.arg(logweir_binary().unwrap()).arg(self.path("agent.toml")))
                .unwrap();
        agent.wait_for_words("source app").unwrap();
        TailingAgent(agent)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path("in").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path("in").join(from), self.path("in").join(to)).unwrap();
    }

    pub fn copy_truncate(&self, from: &str, to: &str) {
        fs::copy(self.path("in").join(from), self.path("in").join(to)).unwrap();
        File::create(self.path("in").join(from)).unwrap();
    }

    /// In the order of the log.
    pub fn events(&self) -> Vec<String> {
        let files = self.files("out", "").into_iter();
        let published = files.filter(|path| path.extension().is_none_or(|ending| ending != "tmp"));
        let text: String = published.map(|path| fs::read_to_string(path).unwrap()).collect();
        text.split_terminator('\n').map(Into::into).collect()
    }

    /// Waits for as many events as are expected, and returns all that there are.
    pub fn wait_for(&self, count: usize) -> Vec<String> {
        let started = Instant::now();
        while self.events().len() < count && started.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        self.events()
    }

    /// `expected` has the events with spaces between them.
    #[track_caller]
    pub fn expect(&self, expected: &str) {
        let events = self.wait_for(expected.split(' ').count());
        assert_eq!(events.join(" "), expected);
        self.last_expected.replace(Some(sorted(events)));
    }

    #[track_caller]
    pub fn expect_in_any_order(&self, expected: &str) {
        let expected = sorted(expected.split_whitespace().map(Into::into).collect());
        assert_eq!(sorted(self.wait_for(expected.len())), expected);
        self.last_expected.replace(Some(expected));
    }

    /// How many files the stopped agent remembers.
    pub fn records(&self, kind: &str) -> usize {
        let channel = logweir::wal::Channel::open(self.path("data/main"), Default::default());
        channel.unwrap().progress_under(&format!("{kind}/app/")).len()
    }
}

fn sorted(mut events: Vec<String>) -> Vec<String> {
    events.sort();
    events
}

pub fn numbers(range: Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
#[should_panic(expected = "after the agent ended")]
fn an_event_after_the_last_expectation_fails_the_test() {
    let site = Tailing::tail("");
    site.append("app.log", "a\n");
    let _agent = site.start();
    site.expect("a");
    site.append("app.log", "a\n");
    site.wait_for(2);
}
