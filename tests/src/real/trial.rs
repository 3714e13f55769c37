//! A whole trial: a rehearsal without crashes, the crashes, a last clean run, and the verdict.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::agent_runs::AgentRuns;
use super::judge::{Checkers, Judge};
use super::operating::OperatorTrial;
use super::setup::{DISK, unique_name};
use super::{FileSystem, Image, PATIENCE, Report, Setup};

/// The image is sparse, so it takes only what is written.
const IMAGE_BYTES: u64 = 4 << 30;
/// How long a remote store gets before the harness looks again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The shortest and longest run of an agent that has yet to pull some events.
const CATCH_UP_TIMES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(16)];

/// Crashes of one binary with one configuration.
///
/// ```no_run
/// use logweir_crashtest::real::{Setup, Trial, logweir_binary};
///
/// let scratch = tempfile::tempdir()?;
/// let trial = Trial::new(logweir_binary()?, Setup::read("agent.toml".as_ref())?);
/// let report = trial.run(scratch.path(), |_crashes| {})?;
/// assert!(report.passed(), "{report}");
/// # anyhow::Ok(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// The `logweir` binary.
    pub binary: PathBuf,
    /// The configuration that the agent runs.
    pub setup: Setup,
    /// The file system that loses power at each crash. Default: none, so a crash is a SIGKILL.
    pub power_cuts: Option<FileSystem>,
    /// How many crashes there are. Default: 100.
    pub crashes: u64,
    /// Whether an operator edits a configuration of its own, in place of `setup`, while events arrive.
    /// `crashes` then counts the edits, which come by reload, by kill and by stop. Default: no.
    pub has_operator: bool,
    /// Fixes the sizes of requests and the delays before crashes, but not timing. Default: 0.
    pub seed: u64,
    /// Whether half of the senders repeat unanswered requests under an `Idempotency-Key`.
    /// Default: yes.
    pub idempotency_keys: bool,
    /// A shell command that copies all under a URL, its first argument, into a folder, its second.
    /// Default: none, so remote files are fetched through logweir's own store.
    pub fetch: Option<String>,
    /// How long delivery may make no progress, beyond a store's settling time. Default:
    /// [`PATIENCE`].
    pub patience: Duration,
    /// Set it to end the run early, with an error.
    pub interrupt: Arc<AtomicBool>,
}

impl Trial {
    /// A trial with the defaults.
    pub fn new(binary: PathBuf, setup: Setup) -> Self {
        Self {
            binary,
            setup,
            power_cuts: None,
            crashes: 100,
            has_operator: false,
            seed: 0,
            idempotency_keys: true,
            fetch: None,
            patience: PATIENCE,
            interrupt: Arc::default(),
        }
    }

    /// Runs in the empty folder `scratch`, and calls `on_crash` with the count so far. Lost or
    /// duplicated events are in the report; an error means that nothing was tested. Nothing stays
    /// mounted.
    pub fn run(&self, scratch: &Path, on_crash: impl FnMut(u64)) -> Result<Report> {
        if self.has_operator {
            return OperatorTrial::run(self, scratch, on_crash);
        }
        self.rehearse(&scratch.join("rehearsal"))?;
        let image = |kind| Image::create(&scratch.join(DISK), kind, IMAGE_BYTES);
        self.run_on(scratch, self.power_cuts.map(image).transpose()?, on_crash)
    }

    /// Runs without crashes, so that a configuration that hides the events is not blamed on a
    /// crash.
    fn rehearse(&self, scratch: &Path) -> Result<()> {
        fs::create_dir(scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        let report = Self { crashes: 0, ..self.clone() }.run_on(scratch, None, drop)?;
        ensure!(
            report.passed(),
            "this configuration fails without any crash. Each sink must accept the harness's \
             events, and keep their `id` as an integer column or in `_rescued`.\n{}",
            report.to_string().trim_end()
        );
        Ok(fs::remove_dir_all(scratch)?)
    }

    fn run_on(
        &self,
        scratch: &Path,
        image: Option<Image>,
        on_crash: impl FnMut(u64),
    ) -> Result<Report> {
        let channels = self.setup.sources.iter().map(|source| source.channel.clone());
        let checkers: Checkers = channels.map(|name| (name, Default::default())).collect();
        let run = format!("{}-crashes-{}", self.crashes, unique_name());
        let mut judge = Judge::new(self, scratch, &run, &checkers);
        let mut runs = AgentRuns::new(self, scratch, &run, image, &checkers)?;
        let report = self
            .crash(&mut runs, &mut judge, on_crash)
            .and_then(|()| self.drain(&mut runs, &judge));
        // Ctrl-C reaches the agent too, which then ends unasked.
        self.check_interrupt()?;
        Ok(report.unwrap_or_else(|cause| judge.cut_short(&cause)))
    }

    fn crash(
        &self,
        runs: &mut AgentRuns<'_>,
        judge: &mut Judge<'_>,
        mut on_crash: impl FnMut(u64),
    ) -> Result<()> {
        for count in 1..=self.crashes {
            while !runs.run_and_crash(count == self.crashes)? {
                self.check_interrupt()?;
            }
            self.check_interrupt()?;
            ensure!(judge.survived_crash()?, "a crash left a duplicate or a partial file");
            on_crash(count);
        }
        Ok(())
    }

    fn drain(&self, runs: &mut AgentRuns<'_>, judge: &Judge<'_>) -> Result<Report> {
        let mut fresh = BTreeMap::new();
        runs.run_without_crash(Duration::ZERO, |channel, feeder| {
            fresh.insert(channel.to_owned(), feeder.finish(self.longest_wait())?);
            Ok(())
        })?;
        self.empty_logs(runs, judge)?;
        let [mut linger, longest] = CATCH_UP_TIMES;
        let (mut fewest, mut progressed) = (u64::MAX, Instant::now());
        while self.setup.is_pulled() {
            let missing = judge.missing()?;
            if missing < fewest {
                fewest = missing;
                progressed = Instant::now();
            }
            if missing == 0 || progressed.elapsed() >= self.patience {
                break;
            }
            runs.run_without_crash(linger, |_, _| self.check_interrupt())?;
            self.empty_logs(runs, judge)?;
            linger = longest.min(2 * linger);
        }
        judge.conclude(&fresh)
    }

    /// Delivers what the logs hold, and fetches the remote files.
    fn empty_logs(&self, runs: &mut AgentRuns<'_>, judge: &Judge<'_>) -> Result<()> {
        // A short `stop_timeout` may leave events for the next start, which is no failure. Nor does
        // a stop wait for files to settle, or for a server to come back.
        let (linger, patience) = if self.setup.is_remote() {
            (RETRY_PAUSE, self.longest_wait())
        } else {
            (Duration::ZERO, Duration::ZERO)
        };
        let (mut backlog, mut progressed) = (judge.backlog()?, Instant::now());
        while backlog > 0 {
            runs.run_without_crash(linger, |_, _| self.check_interrupt())?;
            let before = std::mem::replace(&mut backlog, judge.backlog()?);
            if backlog < before {
                progressed = Instant::now();
            } else if progressed.elapsed() >= patience {
                break;
            }
        }
        self.fetch_with_retries(judge)
    }

    fn fetch_with_retries(&self, judge: &Judge<'_>) -> Result<()> {
        let started = Instant::now();
        loop {
            match judge.fetch() {
                // No retry in the rehearsal, where a wrong fetch command is the likelier cause.
                Err(_) if self.crashes > 0 && started.elapsed() < self.patience => {}
                result => return result,
            }
            thread::sleep(RETRY_PAUSE);
            self.check_interrupt()?;
        }
    }

    pub(super) fn longest_wait(&self) -> Duration {
        self.patience.saturating_add(self.setup.settling_time())
    }

    pub(super) fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupt.load(Ordering::SeqCst), "interrupted");
        Ok(())
    }
}
