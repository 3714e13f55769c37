//! Runs logweir or a peer as a child process, and accounts for its CPU and memory.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

const HEAP: &str = "RssAnon:";
const PATIENCE: Duration = Duration::from_secs(600);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

/// A running agent. Dropping it kills the process, so a failed run leaves none behind.
pub struct Agent {
    child: Child,
    stderr_path: PathBuf,
    heap_sampler: Option<JoinHandle<u64>>,
}

/// What an agent used from its start to its exit.
pub struct Usage {
    /// When the process ended.
    pub exited: Instant,
    /// User and system time of all its threads.
    pub cpu: Duration,
    /// The most anonymous resident memory seen. Mapped log segments are page cache and do not count.
    pub heap_bytes_peak: u64,
}

impl Agent {
    /// Starts `program` on `config`, and keeps its standard error in a file beside `config`.
    pub fn start(program: &Path, config: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg("run").arg(config).stdin(Stdio::null());
        Self::spawn(&mut command, config.with_extension("stderr"))
    }

    /// Starts any command, and keeps its standard error in a file.
    pub fn spawn(command: &mut Command, stderr_path: PathBuf) -> Result<Self> {
        // Unlike a pipe, a file cannot fill up and stall the agent.
        let child = command.stdout(Stdio::null()).stderr(File::create(&stderr_path)?).spawn();
        let child = child.with_context(|| {
            format!("cannot start {}; build it, or pass --logweir", command.get_program().display())
        })?;
        let pid = child.id();
        Ok(Self { child, stderr_path, heap_sampler: Some(thread::spawn(move || sample_heap(pid))) })
    }

    /// Waits until the agent announces its HTTP source, and returns the address.
    pub fn http_address(&mut self) -> Result<SocketAddr> {
        self.address("http")
    }

    /// Waits until the agent announces a source with this scheme, and returns the address.
    pub fn address(&mut self, scheme: &str) -> Result<SocketAddr> {
        let port = self.wait_for("it to listen", Duration::from_millis(1), |agent| {
            Ok(announced_port(&agent.stderr(), scheme))
        })?;
        Ok((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Polls until `probe` finds something. Fails at once if the process ends, with what it said.
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        interval: Duration,
        mut probe: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            ensure!(self.child.try_wait()?.is_none(), "the agent exited:\n{}", self.stderr());
            if let Some(found) = probe(self)? {
                return Ok(found);
            }
            let waited = started.elapsed();
            ensure!(waited < PATIENCE, "waited {waited:.0?} for {what}:\n{}", self.stderr());
            thread::sleep(interval);
        }
    }

    /// Returns what the agent has written to standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr_path).unwrap_or_default()).into_owned()
    }

    /// The CPU time of all its threads so far.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(self.pid()?)?.now()?.into())
    }

    /// Its resident memory now, mapped files and the program's own pages included.
    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory_bytes("VmRSS:")
    }

    /// The agent's anonymous resident memory now.
    pub fn heap_bytes(&self) -> Result<u64> {
        self.memory_bytes(HEAP)
    }

    fn memory_bytes(&self, key: &str) -> Result<u64> {
        let bytes = status_bytes(self.child.id(), key);
        bytes.with_context(|| format!("the agent ended:\n{}", self.stderr()))
    }

    /// How many descriptors the agent has open now.
    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    /// Sends a signal, without waiting.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid()?, signal)?)
    }

    /// Sends SIGTERM and waits for a successful exit. No other child may be reaped meanwhile.
    pub fn stop(self) -> Result<Usage> {
        self.signal(Signal::SIGTERM)?;
        self.wait()
    }

    /// Like [`stop`](Self::stop), for a process that ends by itself.
    pub fn wait(mut self) -> Result<Usage> {
        let (status, usage) = self.reap()?;
        ensure!(status.success(), "the agent ended with {status}:\n{}", self.stderr());
        Ok(usage)
    }

    /// Ends it at once.
    pub fn kill(mut self) -> Result<Usage> {
        self.child.kill()?;
        Ok(self.reap()?.1)
    }

    fn reap(&mut self) -> Result<(ExitStatus, Usage)> {
        // A child's whole CPU time joins this total at the moment it is reaped.
        let cpu_before = reaped_children_cpu()?;
        let status = self.child.wait()?;
        let (exited, cpu) = (Instant::now(), reaped_children_cpu()? - cpu_before);
        let heap_bytes_peak = self.heap_sampler.take().and_then(|sampler| sampler.join().ok());
        let heap_bytes_peak = heap_bytes_peak.context("the memory sampler failed")?;
        Ok((status, Usage { exited, cpu, heap_bytes_peak }))
    }

    fn pid(&self) -> Result<Pid> {
        Ok(Pid::from_raw(self.child.id().try_into()?))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // Neither does anything once the child is reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn announced_port(stderr: &str, scheme: &str) -> Option<u16> {
    let (_, rest) = stderr.split_once(&format!("listening on {scheme}://127.0.0.1:"))?;
    // Until something follows the digits, the port may be half written.
    rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse().ok()
}

fn reaped_children_cpu() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros(
        (usage.user_time() + usage.system_time()).num_microseconds().try_into()?,
    ))
}

/// Samples until the process ends and returns the peak, since the kernel keeps none for `RssAnon`.
fn sample_heap(pid: u32) -> u64 {
    let mut peak = 0;
    while let Some(bytes) = status_bytes(pid, HEAP) {
        peak = bytes.max(peak);
        thread::sleep(SAMPLE_INTERVAL);
    }
    peak
}

fn status_bytes(pid: u32, key: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: u64 = status.split_once(key)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}
