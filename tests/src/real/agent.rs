//! One life of the `logweir` binary, from its start to its end.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::PATIENCE;

const POLL: Duration = Duration::from_millis(1);
const QUOTED_LINES_MAX: usize = 10;

/// Finds `logweir` beside this executable or, for a test in `target/*/deps`, one folder up.
pub fn logweir_binary() -> Result<PathBuf> {
    let this = std::env::current_exe().context("cannot tell where this executable is")?;
    let folders = this.ancestors().skip(1).take(if this.with_file_name("").ends_with("deps") {
        2
    } else {
        1
    });
    folders.map(|folder| folder.join("logweir")).find(|path| path.is_file()).with_context(|| {
        format!(
            "there is no `logweir` beside {}; build it with `cargo build --workspace`",
            this.display()
        )
    })
}

/// A running `logweir` process. Dropping it kills it.
#[derive(Debug)]
pub struct Agent {
    child: Child,
    stderr: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Agent {
    /// Starts `logweir run CONFIG`, without waiting for it to listen.
    pub fn start(binary: &Path, config: &Path) -> Result<Self> {
        // At a quieter level it would not tell its address.
        Self::spawn(Command::new(binary).arg("run").arg(config).env("LOGWEIR_LOG", "info"))
    }

    /// Starts any command, such as `logweir load`. Its standard output is discarded.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let pipe = BufReader::new(child.stderr.take().expect("it was piped"));
        let stderr = Arc::<Mutex<String>>::default();
        let text = stderr.clone();
        let reader = thread::spawn(move || {
            for line in pipe.split(b'\n').map_while(Result::ok) {
                text.lock().extend([&*String::from_utf8_lossy(&line), "\n"]);
            }
        });
        Ok(Self { child, stderr, reader: Some(reader) })
    }

    /// Waits until a source listens, and returns its address.
    pub fn address(&mut self) -> Result<SocketAddr> {
        Ok(self.addresses(1)?[0])
    }

    /// Waits until at least `count` sources listen, and returns their addresses in any order.
    pub fn addresses(&mut self, count: usize) -> Result<Vec<SocketAddr>> {
        let all = |stderr: &str| Some(addresses_in(stderr).collect::<Vec<_>>());
        self.wait_to_say("does not listen", |stderr| all(stderr).filter(|all| all.len() >= count))
    }

    pub(super) fn address_on(&mut self, host: Ipv4Addr) -> Result<SocketAddr> {
        self.wait_to_say(&format!("does not listen on {host}"), |stderr| {
            addresses_in(stderr).find(|address| address.ip() == host)
        })
    }

    /// Waits until standard error holds `text`.
    pub fn wait_for_words(&mut self, text: &str) -> Result<()> {
        self.wait_to_say(&format!("never says `{text}`"), |said| said.contains(text).then_some(()))
    }

    fn wait_to_say<T>(&mut self, failure: &str, find: impl Fn(&str) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(found) = find(&self.stderr.lock()) {
                return Ok(found);
            }
            self.check_running()?;
            ensure!(started.elapsed() < PATIENCE, "logweir {failure}{}", self.last_words());
            thread::sleep(POLL);
        }
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Fails, quoting the process, if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        match self.wait_for(Duration::ZERO)? {
            Some(status) => bail!("logweir ended by itself ({status}){}", self.last_words()),
            None => Ok(()),
        }
    }

    /// Sends SIGKILL and waits. Returns `None` if that ended the process, or else how it had ended.
    pub fn kill(&mut self) -> Result<Option<ExitStatus>> {
        self.child.kill()?;
        Ok(Some(self.wait()?).filter(|status| status.signal() != Some(Signal::KILL.as_raw())))
    }

    /// Sends SIGTERM, without waiting.
    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Sends SIGHUP, without waiting.
    pub fn hang_up(&mut self) -> Result<()> {
        self.signal(Signal::HUP)
    }

    /// Sends SIGHUP, and waits for the line that says how the reload went.
    pub fn reload(&mut self) -> Result<String> {
        let said_before = self.stderr.lock().len();
        self.hang_up()?;
        self.wait_to_say("does not reload", |said| {
            let is_outcome =
                |line: &&str| line.contains(" reloaded ") || line.contains(" cannot reload");
            said[said_before..].lines().find(is_outcome).map(Into::into)
        })
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once the process is reaped, its id may be someone else's.
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// Sends SIGTERM and waits. Fails unless the exit code is 0.
    pub fn stop(&mut self) -> Result<()> {
        self.stop_within(PATIENCE)
    }

    pub(super) fn stop_within(&mut self, patience: Duration) -> Result<()> {
        self.terminate()?;
        let status = self.wait_within(patience)?;
        ensure!(status.success(), "logweir did not stop cleanly ({status}){}", self.last_words());
        Ok(())
    }

    /// Waits for the process to end, and fails after [`PATIENCE`].
    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.wait_within(PATIENCE)
    }

    fn wait_within(&mut self, patience: Duration) -> Result<ExitStatus> {
        let status = self.wait_for(patience)?;
        status.with_context(|| format!("logweir does not end{}", self.last_words()))
    }

    /// Waits for the process to end. Returns `None` if it still runs after `timeout`.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<Option<ExitStatus>> {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                self.reader.take().map(JoinHandle::join);
                return Ok(Some(status));
            }
            match timeout.checked_sub(started.elapsed()) {
                Some(left) => thread::sleep(left.min(POLL)),
                None => return Ok(None),
            }
        }
    }

    /// What the process has written to standard error; all of it, once it has been waited for.
    pub fn stderr(&self) -> String {
        self.stderr.lock().clone()
    }

    /// The end of standard error, to append to a message.
    pub(super) fn last_words(&self) -> String {
        let stderr = self.stderr.lock();
        let skipped = stderr.lines().count().saturating_sub(QUOTED_LINES_MAX);
        stderr.lines().skip(skipped).flat_map(|line| ["\n    ", line]).collect()
    }
}

fn addresses_in(stderr: &str) -> impl Iterator<Item = SocketAddr> {
    stderr.lines().filter_map(|line| line.split_once("listening on http://")?.1.parse().ok())
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
