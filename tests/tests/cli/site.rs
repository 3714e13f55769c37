//! A scratch folder in which to run commands and an agent.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use logweir_crashtest::real::{Agent, Client, PATIENCE, logweir_binary};
use serde_json::Value;

pub const SOURCE: &str = "[sources.web]\ntype = \"http\"\nlisten = \"127.0.0.1:0\"\n";
pub const SINK: &str = "[sinks.lake]\ntype = \"files\"\npath = \"out\"\n";

pub struct Site(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Asserts the exit code, and that the output holds `text`.
    #[track_caller]
    pub fn says(self, code: i32, text: &str) -> Self {
        let Self { out, err, .. } = &self;
        assert!(
            self.code == code && (out.contains(text) || err.contains(text)),
            "exit {}\n{out}{err}",
            self.code
        );
        self
    }
}

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_config(config: &str) -> Self {
        let site = Self::new();
        site.write("agent.toml", config);
        site
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Runs `logweir` with arguments that hold no spaces.
    pub fn run(&self, arguments: &str) -> Ran {
        self.pipe(b"", arguments)
    }

    pub fn pipe(&self, input: &[u8], arguments: &str) -> Ran {
        let mut command = Command::new(logweir_binary().unwrap());
        command.args(arguments.split(' ')).current_dir(self.path(""));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    pub fn start(&self) -> (Agent, SocketAddr) {
        let mut agent = Agent::start(&logweir_binary().unwrap(), &self.path("agent.toml")).unwrap();
        let address = agent.address().unwrap();
        (agent, address)
    }

    pub fn lines(&self, folder: &str) -> Vec<String> {
        self.run(&format!("cat {folder}")).says(0, "").out.lines().map(Into::into).collect()
    }

    /// The sorted ids of everything under a folder.
    pub fn ids(&self, folder: &str) -> Vec<u64> {
        let id =
            |line: &String| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap();
        let mut ids: Vec<_> = self.lines(folder).iter().map(id).collect();
        ids.sort();
        ids
    }

    /// The files under a folder whose names end like this, in order.
    pub fn files(&self, folder: &str, ending: &str) -> Vec<PathBuf> {
        let entries =
            walkdir::WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().flatten();
        entries
            .map(|entry| entry.into_path())
            .filter(|path| !path.parent().unwrap().ends_with(".logweir-schema"))
            .filter(|path| path.is_file() && path.to_str().unwrap().ends_with(ending))
            .collect()
    }
}

pub fn events(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

/// Posts on a new connection, and returns the status.
pub fn post(address: SocketAddr, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> u16 {
    Client::connect(address).unwrap().post(headers, body).unwrap().status
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}
