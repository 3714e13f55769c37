//! Measures the CPU and memory of logweir or a peer, which runs as a child process.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use logweir_crashtest::real::{Agent, Memory};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

const POLL_TIMEOUT: Duration = Duration::from_secs(600);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);
const NOT_STARTED: &str = "build logweir, or pass --logweir";

/// An [`Agent`] whose usage is measured. Dropping it kills the process.
pub struct MeteredAgent {
    agent: Agent,
    heap_sampler: JoinHandle<u64>,
}

/// What an agent used from its start to its exit.
pub struct Usage {
    /// When the process ended.
    pub exited: Instant,
    /// User and system time of all its threads.
    pub cpu: Duration,
    /// The most anonymous resident memory seen. Mapped log segments are page cache and do not count.
    pub heap_bytes_peak: u64,
    /// All that the process wrote to standard error.
    pub stderr: String,
}

impl MeteredAgent {
    /// Starts `logweir run CONFIG`.
    pub fn start(binary: &Path, config: &Path) -> Result<Self> {
        Agent::start(binary, config).context(NOT_STARTED).map(Self::new)
    }

    /// Starts any command, with this as its standard input.
    pub fn spawn(command: &mut Command, stdin: impl Into<Stdio>) -> Result<Self> {
        Agent::spawn_with_stdin(command, stdin.into()).context(NOT_STARTED).map(Self::new)
    }

    fn new(agent: Agent) -> Self {
        let pid = agent.id();
        // The kernel keeps no peak of the heap, so sample it until the process ends.
        let heap_sampler = thread::spawn(move || {
            let mut peak = 0;
            while let Some(bytes) = Memory::Heap.of_process(pid) {
                peak = bytes.max(peak);
                thread::sleep(SAMPLE_INTERVAL);
            }
            peak
        });
        Self { agent, heap_sampler }
    }

    /// Polls until `holds` returns true. Fails at once if the process ends.
    pub fn poll_until(
        &mut self,
        what: &str,
        interval: Duration,
        mut holds: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let started = Instant::now();
        while !holds()? {
            self.check_running()?;
            let waited = started.elapsed();
            ensure!(waited < POLL_TIMEOUT, "waited {waited:.0?} for {what}:\n{}", self.stderr());
            thread::sleep(interval);
        }
        Ok(())
    }

    /// The CPU time of all the process's threads so far.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.id().try_into()?))?.now()?.into())
    }

    /// How many descriptors the process has open now.
    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id()))?.count())
    }

    /// Sends SIGTERM and waits for a successful exit. No other child may be reaped meanwhile.
    pub fn stop(self) -> Result<Usage> {
        self.end(Agent::terminate, ExitStatus::success)
    }

    /// Like [`stop`](Self::stop), for a process that ends by itself.
    pub fn wait(self) -> Result<Usage> {
        self.end(|_| Ok(()), ExitStatus::success)
    }

    /// Ends the process with SIGKILL.
    pub fn kill(self) -> Result<Usage> {
        self.end(|agent| agent.kill().map(drop), |_| true)
    }

    fn end(
        mut self,
        signal: fn(&mut Agent) -> Result<()>,
        is_expected: fn(&ExitStatus) -> bool,
    ) -> Result<Usage> {
        // A child's whole CPU time joins this total at the moment it is reaped.
        let cpu_before = cpu_time(UsageWho::RUSAGE_CHILDREN)?;
        signal(&mut self.agent)?;
        let status = self.agent.wait_without_timeout()?;
        let exited = Instant::now();
        let cpu = cpu_time(UsageWho::RUSAGE_CHILDREN)? - cpu_before;
        let stderr = self.stderr();
        ensure!(is_expected(&status), "the agent ended with {status}:\n{stderr}");
        let heap_bytes_peak = self.heap_sampler.join().ok().context("the memory sampler failed")?;
        Ok(Usage { exited, cpu, heap_bytes_peak, stderr })
    }
}

impl Deref for MeteredAgent {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl DerefMut for MeteredAgent {
    fn deref_mut(&mut self) -> &mut Agent {
        &mut self.agent
    }
}

/// The user and system time of this process, or of its reaped children.
pub fn cpu_time(who: UsageWho) -> Result<Duration> {
    let usage = getrusage(who)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(micros.try_into()?))
}
