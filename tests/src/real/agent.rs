//! One run of the `logweir` binary, from its start to its end.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::PATIENCE;

const POLL: Duration = Duration::from_millis(1);
const QUOTED_LINES_MAX: usize = 10;

/// Finds `logweir` beside this executable or, for a test in `target/*/deps`, one folder up.
pub fn logweir_binary() -> Result<PathBuf> {
    let this = std::env::current_exe().context("cannot tell where this executable is")?;
    let levels = if this.with_file_name("").ends_with("deps") { 2 } else { 1 };
    let folders = this.ancestors().skip(1).take(levels);
    folders.map(|folder| folder.join("logweir")).find(|path| path.is_file()).with_context(|| {
        format!(
            "there is no `logweir` beside {}; build it with `cargo build --workspace`",
            this.display()
        )
    })
}

/// A measure of a process's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Anonymous resident memory, which leaves out mapped files.
    Heap,
    /// All resident memory, mapped files and the program's own pages included.
    Resident,
    /// The most resident memory since the process started.
    ResidentPeak,
}

impl Memory {
    /// The measure in bytes, or `None` if the process has ended.
    pub fn of_process(self, pid: u32) -> Option<u64> {
        let key = match self {
            Self::Heap => "RssAnon:",
            Self::Resident => "VmRSS:",
            Self::ResidentPeak => "VmHWM:",
        };
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let kibibytes: u64 = status.split_once(key)?.1.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes << 10)
    }
}

/// A running `logweir` process. Dropping it kills it.
#[derive(Debug)]
pub struct Agent {
    child: Child,
    /// Unlike a pipe, a file cannot fill up, and needs no thread that would take CPU to read it.
    stderr: File,
    has_ended: bool,
}

impl Agent {
    /// Starts `logweir run CONFIG`, without waiting for it to listen.
    pub fn start(binary: &Path, config: &Path) -> Result<Self> {
        // At a quieter log level, the agent would not print its address.
        Self::spawn(Command::new(binary).arg("run").arg(config).env("LOGWEIR_LOG", "info"))
    }

    /// Starts any command, such as `logweir load`. Its standard output is discarded.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::spawn_with_stdin(command, Stdio::null())
    }

    /// Like [`spawn`](Self::spawn), with this as the command's standard input.
    pub fn spawn_with_stdin(command: &mut Command, stdin: Stdio) -> Result<Self> {
        let stderr = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR")?;
        let child = command.stdin(stdin).stdout(Stdio::null()).stderr(stderr.try_clone()?).spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, stderr, has_ended: false })
    }

    /// Waits until a source listens, and returns its address.
    pub fn address(&mut self) -> Result<SocketAddr> {
        self.address_of("http")
    }

    /// Waits until a source listens with a scheme such as `tcp`, and returns its address.
    pub fn address_of(&mut self, scheme: &str) -> Result<SocketAddr> {
        self.wait_to_say("does not listen", |stderr| addresses_in(stderr, scheme).next())
    }

    /// Waits until at least `count` sources listen, and returns their addresses in any order.
    pub fn addresses(&mut self, count: usize) -> Result<Vec<SocketAddr>> {
        let all = |stderr: &str| Some(addresses_in(stderr, "http").collect::<Vec<_>>());
        self.wait_to_say("does not listen", |stderr| all(stderr).filter(|all| all.len() >= count))
    }

    pub(super) fn address_on(&mut self, host: Ipv4Addr) -> Result<SocketAddr> {
        self.wait_to_say(&format!("does not listen on {host}"), |stderr| {
            addresses_in(stderr, "http").find(|address| address.ip() == host)
        })
    }

    /// Waits until standard error holds `text`.
    pub fn wait_for_words(&mut self, text: &str) -> Result<()> {
        self.wait_to_say(&format!("never says `{text}`"), |said| said.contains(text).then_some(()))
    }

    fn wait_to_say<T>(&mut self, failure: &str, find: impl Fn(&str) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(found) = find(&self.stderr()) {
                return Ok(found);
            }
            self.check_running()?;
            ensure!(started.elapsed() < PATIENCE, "logweir {failure}{}", self.stderr_tail());
            thread::sleep(POLL);
        }
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The process's memory in bytes. Fails if the process has ended.
    pub fn memory(&self, measure: Memory) -> Result<u64> {
        let bytes = measure.of_process(self.id());
        bytes.with_context(|| format!("logweir has ended{}", self.stderr_tail()))
    }

    /// Fails, quoting the process, if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        match self.wait_for(Duration::ZERO)? {
            Some(status) => bail!("logweir ended by itself ({status}){}", self.stderr_tail()),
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
        let said_before = self.stderr().len();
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
        ensure!(status.success(), "logweir did not stop cleanly ({status}){}", self.stderr_tail());
        Ok(())
    }

    /// Waits for the process to end, and fails after [`PATIENCE`].
    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.wait_within(PATIENCE)
    }

    /// Waits for the process to end, however long that takes, without polling.
    pub fn wait_without_timeout(&mut self) -> Result<ExitStatus> {
        self.child.wait()?;
        self.wait()
    }

    fn wait_within(&mut self, patience: Duration) -> Result<ExitStatus> {
        let status = self.wait_for(patience)?;
        status.with_context(|| format!("logweir does not end{}", self.stderr_tail()))
    }

    /// Waits for the process to end. Returns `None` if it still runs after `timeout`.
    pub fn wait_for(&mut self, timeout: Duration) -> Result<Option<ExitStatus>> {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                self.has_ended = true;
                return Ok(Some(status));
            }
            match timeout.checked_sub(started.elapsed()) {
                Some(left) => thread::sleep(left.min(POLL)),
                None => return Ok(None),
            }
        }
    }

    /// The whole lines that the process has written to standard error, or all of its text once it
    /// has been waited for.
    pub fn stderr(&self) -> String {
        let len = self.stderr.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; len as usize];
        self.stderr.read_exact_at(&mut bytes, 0).expect("the file only grows");
        if !self.has_ended {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1));
        }
        String::from_utf8_lossy(&bytes).into()
    }

    /// The end of standard error, to append to a message.
    pub(super) fn stderr_tail(&self) -> String {
        let stderr = self.stderr();
        let skipped = stderr.lines().count().saturating_sub(QUOTED_LINES_MAX);
        stderr.lines().skip(skipped).flat_map(|line| ["\n    ", line]).collect()
    }
}

fn addresses_in(stderr: &str, scheme: &str) -> impl Iterator<Item = SocketAddr> {
    let words = format!("listening on {scheme}://");
    stderr.lines().filter_map(move |line| line.split_once(&words)?.1.parse().ok())
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
