//! Starts the agent again and again, and chooses how each of its lives ends.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::judge::Checkers;
use super::sender::{EVENTS_PER_REQUEST_MAX, Sender};
use super::{Agent, Client, Image, Trial};

const SENDERS_PER_SOURCE: usize = 4;
const LOAD_TIME_MAX: Duration = Duration::from_millis(250);
/// A sink has to connect and clean up before it publishes anything to a remote store.
const REMOTE_LOAD_TIMES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(8)];
const STOP_TIME_MAX: Duration = Duration::from_secs(5);

/// When a crash comes.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Moment {
    /// While the agent starts and recovers from the crash before.
    Starting,
    /// While events arrive.
    Busy,
    /// The same, but not before one is acknowledged, so that no run passes with nothing at stake.
    Acknowledging,
    /// After SIGTERM. That reaches the publishing of files however slowly they roll.
    Stopping,
}

#[derive(Debug, Clone, Copy)]
struct Fate {
    moment: Moment,
    /// Shares of the longest waits before and after SIGTERM.
    delays: [f64; 2],
    cuts_power: bool,
}

pub(super) struct Lives<'a> {
    trial: &'a Trial,
    config: PathBuf,
    log: File,
    image: Option<Image>,
    senders: Vec<Sender<'a>>,
    random: fastrand::Rng,
    /// How long these took lately, so that crashes fall within them on a machine of any speed.
    start_time: Duration,
    stop_time: Duration,
    load_time: Duration,
}

impl<'a> Lives<'a> {
    pub(super) fn new(
        trial: &'a Trial,
        scratch: &Path,
        run: &str,
        image: Option<Image>,
        checkers: &'a Checkers,
    ) -> Result<Self> {
        let (setup, mut random) = (&trial.setup, fastrand::Rng::with_seed(trial.seed));
        let sender = |index: usize| Sender {
            source: index / SENDERS_PER_SOURCE,
            checker: &checkers[&setup.sources[index / SENDERS_PER_SOURCE].channel],
            fields: &setup.fields,
            random: random.fork(),
            has_keys: trial.idempotency_keys && index.is_multiple_of(2),
            unanswered: None,
        };
        Ok(Self {
            senders: (0..SENDERS_PER_SOURCE * setup.sources.len()).map(sender).collect(),
            config: setup.write(scratch, run)?,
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
    pub(super) fn live_and_crash(&mut self, is_last: bool) -> Result<bool> {
        let moment = match self.random.u8(..5) {
            _ if is_last => Moment::Acknowledging,
            0 => Moment::Starting,
            1 => Moment::Stopping,
            _ => Moment::Busy,
        };
        // A plain kill leaves unsynced bytes readable. The cut after it shows if they were trusted.
        let cuts_power = self.image.is_some() && self.random.u8(..4) != 0;
        let fate = Fate { moment, delays: [self.random.f64(), self.random.f64()], cuts_power };

        let mut agent = Agent::start(&self.trial.binary, &self.config)?;
        let before = self.acknowledged();
        let was_killed = self.meet(fate, &mut agent);
        if self.trial.setup.is_remote() && moment != Moment::Starting {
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

    /// By the first source's channel.
    fn acknowledged(&self) -> u64 {
        self.senders.first().map_or(0, |sender| sender.checker.lock().acknowledged_count())
    }

    /// A log that stays full shows that lives are too short to reach the end of publishing.
    fn adapt_load_time(&mut self, acknowledged: u64) {
        // Even a full log acknowledges the requests that senders repeat.
        let had_room = acknowledged > EVENTS_PER_REQUEST_MAX * SENDERS_PER_SOURCE as u64;
        let [shortest, longest] = REMOTE_LOAD_TIMES;
        let factor = if had_room { 0.7 } else { 1.5 };
        self.load_time = self.load_time.mul_f64(factor).clamp(shortest, longest);
    }

    /// Runs the agent once, gives each sender a turn, and stops it with SIGTERM after `linger`.
    pub(super) fn live_quietly(
        &mut self,
        linger: Duration,
        mut turn: impl FnMut(&mut Sender<'a>, &mut Client) -> Result<()>,
    ) -> Result<()> {
        let mut agent = Agent::start(&self.trial.binary, &self.config)?;
        let lived = self.connect(&mut agent).and_then(|clients| {
            let mut senders = self.senders.iter_mut().zip(clients);
            senders.try_for_each(|(sender, mut client)| turn(sender, &mut client))?;
            agent.wait_for(linger)?;
            agent.check_running()?;
            agent.stop_within(self.trial.longest_wait())
        });
        writeln!(self.log, "{}--- SIGTERM", agent.stderr())?;
        lived
    }

    /// Returns whether the agent was still running when its end came.
    fn meet(&mut self, fate: Fate, agent: &mut Agent) -> Result<bool> {
        let clients = if fate.moment == Moment::Starting { vec![] } else { self.connect(agent)? };
        let (is_over, got_through) = (AtomicBool::new(false), AtomicBool::new(false));
        let mut senders = std::mem::take(&mut self.senders);
        let was_killed = thread::scope(|scope| {
            for (sender, client) in senders.iter_mut().zip(clients) {
                scope.spawn(|| sender.keep_sending(client, &is_over, &got_through));
            }
            let waited = self.wait_for_moment(fate, agent, &got_through);
            let cut = self.image.as_ref().filter(|_| fate.cuts_power).map_or(Ok(()), |image| {
                is_over.store(true, Ordering::SeqCst);
                image.cut_power()
            });
            // Whatever has failed, the senders end only when the agent does.
            let ended = agent.kill();
            waited.and(cut).and(ended).map(|status| status.is_none())
        });
        self.senders = senders;
        was_killed
    }

    fn wait_for_moment(
        &mut self,
        Fate { moment, delays, .. }: Fate,
        agent: &mut Agent,
        got_through: &AtomicBool,
    ) -> Result<()> {
        let started = Instant::now();
        while moment == Moment::Acknowledging && !got_through.load(Ordering::SeqCst) {
            agent.check_running()?;
            self.trial.check_interrupt()?;
            let is_patient = started.elapsed() < self.trial.longest_wait();
            ensure!(is_patient, "nothing is acknowledged{}", agent.last_words());
            thread::sleep(Duration::from_millis(1));
        }
        // Sinks go on recovering after the sources have begun to listen.
        let longest = if moment == Moment::Starting { 2 * self.start_time } else { self.load_time };
        thread::sleep(longest.mul_f64(delays[0]));
        agent.check_running()?;

        if moment == Moment::Stopping {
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

    /// Waits for an agent that has just been started, and connects each sender to its source.
    fn connect(&mut self, agent: &mut Agent) -> Result<Vec<Client>> {
        let (started, sources) = (Instant::now(), &self.trial.setup.sources);
        let addresses = agent.addresses(sources.len())?;
        self.start_time = started.elapsed();
        let connect = |sender: &Sender<'_>| {
            let host = sources[sender.source].host;
            let address = addresses.iter().find(|address| address.ip() == host);
            let address = address.with_context(|| format!("no source listens on {host}"))?;
            Client::connect(*address)
                .with_context(|| format!("cannot connect to {address}{}", agent.last_words()))
        };
        self.senders.iter().map(connect).collect()
    }
}
