//! Starts the agent again and again, and chooses how each of its runs ends.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::feed::{FeedContext, Feeder, Signals};
use super::judge::Checkers;
use super::sender::{EVENTS_PER_REQUEST_MAX, SENDERS_PER_SOURCE};
use super::{Agent, Image, Trial};

const LOAD_TIME_MAX: Duration = Duration::from_millis(250);
/// A sink has to connect and clean up before it publishes anything to a remote store.
const REMOTE_LOAD_TIMES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(8)];
const STOP_TIME_MAX: Duration = Duration::from_secs(5);

/// When a crash comes.
#[derive(Debug, Clone, Copy, PartialEq)]
enum CrashMoment {
    /// While the agent starts and recovers from the crash before.
    Starting,
    /// While events arrive.
    Busy,
    /// While events arrive, and after one is acknowledged, so that no trial passes without any.
    Acknowledging,
    /// After SIGTERM, when the agent publishes its files however slowly they roll.
    Stopping,
}

#[derive(Debug, Clone, Copy)]
struct CrashPlan {
    moment: CrashMoment,
    /// The waits before and after SIGTERM, as fractions of the longest.
    delays: [f64; 2],
    cuts_power: bool,
}

pub(super) struct AgentRuns<'a> {
    trial: &'a Trial,
    config: PathBuf,
    log: File,
    image: Option<Image>,
    checkers: &'a Checkers,
    /// Each with the name of its channel.
    feeders: Vec<(String, Box<dyn Feeder + 'a>)>,
    random: fastrand::Rng,
    /// How long a start, a stop and the load last, adapted so that crashes fall within them on a
    /// machine of any speed.
    start_time: Duration,
    stop_time: Duration,
    load_time: Duration,
}

impl<'a> AgentRuns<'a> {
    pub(super) fn new(
        trial: &'a Trial,
        scratch: &Path,
        run: &str,
        image: Option<Image>,
        checkers: &'a Checkers,
    ) -> Result<Self> {
        let (setup, mut random) = (&trial.setup, fastrand::Rng::with_seed(trial.seed));
        let mut feeders = Vec::new();
        let config = setup.write(scratch, run, |source, table| {
            let run = FeedContext {
                name: &format!("{run}-{}", feeders.len()),
                scratch,
                checker: &checkers[&source.channel],
                fields: &setup.fields,
                random: random.fork(),
                idempotency_keys: trial.idempotency_keys,
            };
            let started = source.feed.start(table, run)?;
            feeders.extend(started.into_iter().map(|feeder| (source.channel.clone(), feeder)));
            Ok(())
        })?;
        Ok(Self {
            checkers,
            feeders,
            config,
            log: File::create(scratch.join("agent.log"))?,
            trial,
            image,
            random,
            start_time: Duration::from_millis(10),
            stop_time: Duration::from_millis(20),
            load_time: if setup.is_remote() { REMOTE_LOAD_TIMES[0] } else { LOAD_TIME_MAX },
        })
    }

    /// Runs the agent once. Returns whether that ended in the kind of crash that the trial counts.
    pub(super) fn run_and_crash(&mut self, is_last: bool) -> Result<bool> {
        let moment = match self.random.u8(..5) {
            _ if is_last => CrashMoment::Acknowledging,
            0 => CrashMoment::Starting,
            1 => CrashMoment::Stopping,
            _ => CrashMoment::Busy,
        };
        // A plain kill leaves unsynced bytes readable. A later power cut shows if they were
        // trusted.
        let cuts_power = self.image.is_some() && self.random.u8(..4) != 0;
        let plan = CrashPlan { moment, delays: [self.random.f64(), self.random.f64()], cuts_power };

        let mut agent = Agent::start(&self.trial.binary, &self.config)?;
        let before = self.acknowledged();
        let was_killed = self.feed_and_crash(plan, &mut agent);
        if self.trial.setup.is_remote() && moment != CrashMoment::Starting {
            self.adapt_load_time(self.acknowledged() - before);
        }
        let crash = if cuts_power { "power cut" } else { "SIGKILL" };
        writeln!(self.log, "{}--- {crash}: {moment:?}", agent.stderr())?;
        let was_killed = was_killed?;
        match &mut self.image {
            Some(image) if cuts_power => image.remount().map(|()| true),
            Some(_) => Ok(false),
            None => Ok(was_killed),
        }
    }

    /// How many events the first source's channel has acknowledged.
    fn acknowledged(&self) -> u64 {
        let first = self.feeders.first();
        first.map_or(0, |(channel, _)| self.checkers[channel].lock().acknowledged_count())
    }

    /// A log that stays full shows that the agent is killed before it can finish publishing.
    fn adapt_load_time(&mut self, acknowledged: u64) {
        // Even a full log acknowledges the requests that senders repeat.
        let had_room = acknowledged > EVENTS_PER_REQUEST_MAX * SENDERS_PER_SOURCE as u64;
        let [shortest, longest] = REMOTE_LOAD_TIMES;
        let factor = if had_room { 0.7 } else { 1.5 };
        self.load_time = self.load_time.mul_f64(factor).clamp(shortest, longest);
    }

    /// Runs the agent once, gives each feeder a turn, and stops it with SIGTERM after `linger`.
    pub(super) fn run_without_crash(
        &mut self,
        linger: Duration,
        mut turn: impl FnMut(&str, &mut dyn Feeder) -> Result<()>,
    ) -> Result<()> {
        let mut agent = Agent::start(&self.trial.binary, &self.config)?;
        let lived = self.connect(&mut agent).and_then(|()| {
            for (channel, feeder) in &mut self.feeders {
                turn(channel, &mut **feeder)?;
            }
            agent.wait_for(linger)?;
            agent.check_running()?;
            agent.stop_within(self.trial.longest_wait())
        });
        writeln!(self.log, "{}--- SIGTERM", agent.stderr())?;
        lived
    }

    /// Returns whether the agent was still running when its end came.
    fn feed_and_crash(&mut self, plan: CrashPlan, agent: &mut Agent) -> Result<bool> {
        let is_fed = plan.moment != CrashMoment::Starting;
        if is_fed {
            self.connect(agent)?;
        }
        let (signals, mut feeders) = (Signals::default(), std::mem::take(&mut self.feeders));
        let was_killed = thread::scope(|scope| {
            let fed = feeders.iter_mut().filter(|_| is_fed);
            let threads: Vec<_> =
                fed.map(|(_, feeder)| scope.spawn(|| feeder.keep_sending(&signals))).collect();
            let waited = self.wait_for_moment(plan, agent, &signals);
            let cut = self.image.as_ref().filter(|_| plan.cuts_power).map_or(Ok(()), |image| {
                signals.is_power_cut.store(true, Ordering::SeqCst);
                image.cut_power()
            });
            // Whatever has failed, the feeders end only when the agent does.
            let ended = agent.kill();
            signals.is_over.store(true, Ordering::SeqCst);
            for thread in threads {
                thread.join().map_err(|_| anyhow!("a feeder panicked"))??;
            }
            waited.and(cut).and(ended).map(|status| status.is_none())
        });
        self.feeders = feeders;
        was_killed
    }

    fn wait_for_moment(
        &mut self,
        CrashPlan { moment, delays, .. }: CrashPlan,
        agent: &mut Agent,
        signals: &Signals,
    ) -> Result<()> {
        let started = Instant::now();
        while moment == CrashMoment::Acknowledging
            && !signals.was_acknowledged.load(Ordering::SeqCst)
        {
            agent.check_running()?;
            self.trial.check_interrupt()?;
            let is_in_time = started.elapsed() < self.trial.longest_wait();
            ensure!(is_in_time, "nothing is acknowledged{}", agent.stderr_tail());
            thread::sleep(Duration::from_millis(1));
        }
        // Sinks go on recovering after the sources have begun to listen.
        let needed = self.trial.setup.sources.iter().map(|source| source.feed.load_time());
        let load_time = needed.fold(self.load_time, Duration::max);
        let longest = if moment == CrashMoment::Starting { 2 * self.start_time } else { load_time };
        thread::sleep(longest.mul_f64(delays[0]));
        agent.check_running()?;

        if moment == CrashMoment::Stopping {
            agent.terminate()?;
            let has_ended = agent.wait_for(self.stop_time.mul_f64(delays[1]))?.is_some();
            let factor = if has_ended { 0.5 } else { 1.2 };
            self.stop_time = self.stop_time.mul_f64(factor).min(STOP_TIME_MAX);
            if has_ended {
                agent.stop()?;
            }
        }
        Ok(())
    }

    /// Waits for an agent that has just been started, and connects each feeder to its source.
    fn connect(&mut self, agent: &mut Agent) -> Result<()> {
        let started = Instant::now();
        for (_, feeder) in &mut self.feeders {
            feeder.connect(agent)?;
        }
        self.start_time = started.elapsed();
        Ok(())
    }
}
