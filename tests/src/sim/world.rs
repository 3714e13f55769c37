//! One disk with its log, its source and its sinks, and the moves that a scenario makes in it.
//!
//! A move returns an error only if a guarantee is violated. Failures of the disk are expected.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use logweir::sinks::{Delivery, Goal, Step};
use logweir::wal::{Channel, Disk, Error, Inspection, OnDamage, Options, Position};

use super::operating::OperatorState;
use super::source::Source;
use super::{DroppedSync, LOG_DIR, SimClock, SimDisk, Subject, SyncKind, pick};
use crate::Verdict;

/// Less than any event takes in the log.
const EVENT_BYTES_MIN: u64 = 100;

pub(super) type Violation = String;

/// What a crash wipes out.
pub(super) struct Process {
    /// By the index of their subjects. `None` for a sink that an operator has removed or not yet
    /// started.
    pub deliveries: Vec<Option<Delivery>>,
    pub channel: Channel,
    pub disk: SimDisk,
    /// The disk as the code under test sees it.
    seen: Arc<dyn Disk>,
}

pub(super) struct World {
    pub random: Rng,
    /// A view of the disk that outlives crashes and meets no fault.
    pub disk: SimDisk,
    pub clock: Arc<SimClock>,
    pub subjects: Vec<Box<dyn Subject>>,
    pub source: Source,
    pub options: Options,
    pub process: Option<Process>,
    pub operating: Option<OperatorState>,
    dropped_sync: Option<SyncKind>,
}

impl World {
    pub(super) fn new(
        mut random: Rng,
        subjects: Vec<Box<dyn Subject>>,
        dropped_sync: Option<SyncKind>,
    ) -> Self {
        let (disk, clock) = (SimDisk::new(random.u64(..)).observer(), Arc::<SimClock>::default());
        let mut options = Options::default();
        options.identity = Some(random.u128(..));
        options.clock = clock.clone();
        let source = Source::default();
        let mut world = Self {
            random,
            disk,
            clock,
            subjects,
            source,
            options,
            process: None,
            operating: None,
            dropped_sync,
        };
        world.change_log_options();
        world
    }

    pub(super) fn change_log_options(&mut self) {
        let (options, random) = (&mut self.options, &mut self.random);
        options.bytes_max = pick(random, [8 << 10, 16 << 10, 64 << 10, 1 << 20]);
        options.segment_bytes = pick(random, [512, 2048, 4096, 8192]).min(options.bytes_max / 8);
        options.free_bytes_min = pick(random, [0, 8 << 10, 1 << 30]);
        options.on_damage = pick(random, [OnDamage::Skip, OnDamage::Stop]);
    }

    /// Whether a process is alive and its log takes work.
    pub(super) fn is_running(&self) -> bool {
        let works = |process: &Process| !process.disk.is_dead() && process.channel.check().is_ok();
        self.process.as_ref().is_some_and(works)
    }

    /// Drops the process. Unless it has crashed, that closes its log.
    pub(super) fn end_process(&mut self) {
        self.process = None;
        if let Some(operating) = &mut self.operating {
            operating.forget_process();
        }
    }

    pub(super) fn delivery(&self, sink: usize) -> Option<&Delivery> {
        self.process.as_ref()?.deliveries.get(sink)?.as_ref()
    }

    /// Opens the log and makes the sinks. The inner error is the disk's.
    pub(super) fn start(&mut self) -> Result<Result<(), Error>, Violation> {
        self.end_process();
        let predicted_end = if self.random.u8(..4) == 0 { self.inspect()? } else { None };
        let disk = self.disk.restart();
        let mut seen: Arc<dyn Disk> = Arc::new(disk.clone());
        if let Some(kind) = self.dropped_sync {
            seen = Arc::new(DroppedSync::new(seen, kind, LOG_DIR));
        }
        let mut options = self.options.clone();
        options.disk = seen.clone();
        options.opening_salt = Some(self.random.u64(..));
        let channel = match Channel::open(LOG_DIR, options) {
            Ok(channel) => channel,
            Err(error) => return expect_disk_error(error).map(Err),
        };
        self.source.resume(&channel)?;
        let end = channel.status().kept.end;
        if let Some(predicted) = predicted_end.filter(|predicted| *predicted != end) {
            return Err(format!("the log ends at {end}, and an inspection predicted {predicted}"));
        }
        self.process = Some(Process { deliveries: Vec::new(), channel, disk, seen });
        let mut started = Ok(());
        if self.operating.is_some() {
            started = self.start_operated()?;
        }
        for sink in 0..self.subjects.len() {
            if started.is_ok() && self.operating.is_none() {
                started = self.start_sink(sink)?;
            }
        }
        Ok(started.inspect_err(|_| self.end_process()))
    }

    /// The inner error is the disk's.
    pub(super) fn start_sink(&mut self, index: usize) -> Result<Result<(), Error>, Violation> {
        let (process, subject) =
            (self.process.as_ref().ok_or("nothing runs")?, &mut self.subjects[index]);
        subject.attach(&process.disk, &self.clock);
        let sink = subject.sink(process.seen.clone(), self.random.u64(..));
        let delivery = match process.channel.consumer(subject.name()) {
            Ok(consumer) => self.route(Delivery::new(consumer, sink)),
            Err(error) => return expect_disk_error(error).map(Err),
        };
        let deliveries = &mut self.process.as_mut().ok_or("nothing runs")?.deliveries;
        deliveries.resize_with(deliveries.len().max(index + 1), || None);
        deliveries[index] = Some(delivery);
        Ok(Ok(()))
    }

    /// Verifies the log as `logweir log verify` does, and returns where it ends, if there is one.
    fn inspect(&self) -> Result<Option<Position>, Violation> {
        if !Inspection::is_log(&self.disk, LOG_DIR.as_ref()) {
            return Ok(None);
        }
        let mut options = self.options.clone();
        options.disk = Arc::new(self.disk.clone());
        let log = Inspection::new(LOG_DIR, options).map_err(|error| error.to_string())?;
        let found =
            log.scan(0, |_| ControlFlow::Continue(())).map_err(|error| error.to_string())?;
        match found.first() {
            Some(damage) => Err(damaged(&damage.positions)),
            None => Ok(Some(log.status().kept.end)),
        }
    }

    /// One of the sinks that run.
    pub(super) fn random_sink(&mut self) -> usize {
        let running =
            Vec::from_iter((0..self.subjects.len()).filter(|it| self.delivery(*it).is_some()));
        running[self.random.usize(..running.len())]
    }

    /// A number of events for one transaction: mostly few, at times none or more than a segment.
    pub(super) fn random_size(&mut self) -> u64 {
        match self.random.u8(..24) {
            0 => 0,
            1 => self.options.segment_bytes / EVENT_BYTES_MIN + self.random.u64(1..8),
            2..6 => self.random.u64(4..16),
            _ => self.random.u64(1..4),
        }
    }

    /// Says whether all of the transactions were accepted.
    pub(super) fn commit(&mut self, sizes: &[u64]) -> Result<bool, Violation> {
        let Some(process) = &self.process else { return Ok(false) };
        if let Some(operating) = &self.operating {
            self.source.name = operating.source_name().into();
        }
        self.source.commit(&process.channel, &process.disk, sizes, &mut self.random)
    }

    /// Steps one sink. `None` if the log cannot go on.
    pub(super) fn step(&mut self, sink: usize, goal: Goal) -> Result<Option<Step>, Violation> {
        let goal_after_reload = self.goal_after_reload(sink);
        let Some(process) = &mut self.process else { return Ok(None) };
        let Some(Some(delivery)) = process.deliveries.get_mut(sink) else {
            return Ok(Some(Step::Done));
        };
        self.subjects[sink].before_step();
        let step = delivery.step(goal_after_reload.unwrap_or(goal));
        // A replaced sink's successor does not wait for a failing destination.
        let has_ended = matches!(step, Ok(Step::Done))
            || (step.is_ok()
                && goal_after_reload == Some(Goal::Finish)
                && delivery.trouble().is_some());
        if let Some(panic) = delivery.trouble().filter(|trouble| trouble.message.contains("panic"))
        {
            return Err(format!("{}: {}", delivery.consumer().name(), panic.message));
        }
        let lost = process.channel.status().lost;
        if !lost.is_empty() {
            return Err(damaged(&lost));
        }
        if let Some(goal) = goal_after_reload.filter(|_| has_ended) {
            return self.end_replaced_sink(sink, goal);
        }
        step.map(Some).or_else(|error| expect_disk_error(error).map(|_| None))
    }

    /// Steps every sink, and waits for retries and settling. Says whether all have reached the goal.
    pub(super) fn step_all(&mut self, goal: Goal) -> Result<bool, Violation> {
        let (mut all_done, mut longest_pause) = (true, Duration::ZERO);
        for sink in 0..self.subjects.len() {
            let step = self.step(sink, goal)?;
            let delivery = self.delivery(sink);
            let is_failing = delivery.is_some_and(|it| it.trouble().is_some());
            // A stop does not wait for files to settle.
            let is_settling = goal != Goal::Finish
                && self.subjects[sink].settles()
                && delivery.is_some_and(|it| !it.consumer().intents().is_empty());
            all_done &= step == Some(Step::Done) && !is_settling;
            longest_pause = longest_pause.max(match step {
                Some(Step::Paused(pause)) => pause,
                Some(Step::Idle(pause)) if is_failing || is_settling => pause,
                Some(Step::Done) if is_settling => Duration::MAX,
                _ => Duration::ZERO,
            });
        }
        self.clock.advance(longest_pause.min(Duration::from_secs(10)));
        Ok(all_done)
    }

    /// Steps one sink, and waits exactly as long as it asks to. Says whether its backlog is gone.
    pub(super) fn follow_timers(&mut self, sink: usize) -> Result<bool, Violation> {
        if let Some(Step::Idle(wait) | Step::Paused(wait)) = self.step(sink, Goal::KeepUp)?
            && wait < Duration::MAX
        {
            self.clock.advance(wait);
        }
        Ok(self.delivery(sink).is_some_and(|delivery| delivery.consumer().backlog() == 0))
    }

    pub(super) fn meddle(&mut self, sink: usize) -> Result<(), Violation> {
        let delivery = self.process.as_ref().and_then(|process| process.deliveries.get(sink));
        let Some(Some(delivery)) = delivery else { return Ok(()) };
        self.subjects[sink]
            .meddle(&self.disk, delivery.consumer(), self.random.u64(..))
            .map_err(|error| format!("cannot act on the output: {error}"))
    }

    /// A verdict for each sink, or one for all of an operator's sinks. `backlogs` has each
    /// consumer's backlog if the sinks should be drained. Without it, only what must hold at any
    /// moment is judged.
    pub(super) fn judge(
        &mut self,
        backlogs: Option<BTreeMap<String, u64>>,
    ) -> Result<Vec<Verdict>, Violation> {
        let mut findings = Vec::new();
        for subject in &mut self.subjects {
            let name = subject.name().to_owned();
            let found = subject.findings(&self.disk);
            let found = found.map_err(|error| format!("cannot read what {name} wrote: {error}"))?;
            findings.push((name, found));
        }
        let checker = &self.source.checker;
        if self.operating.is_some() {
            let mut verdict = checker.judge_routed(&findings, backlogs.is_some());
            let stuck = backlogs.iter().flatten().filter(|(_, backlog)| **backlog > 0);
            verdict
                .problems
                .extend(stuck.map(|(name, it)| format!("{it} events are stuck for {name}")));
            return Ok(vec![verdict]);
        }
        let verdict = |(name, found): &(String, _)| match &backlogs {
            Some(backlogs) => checker.judge(found, backlogs.get(name).copied().unwrap_or(0)),
            None => checker.judge_midway(found),
        };
        Ok(findings.iter().map(verdict).collect())
    }
}

fn damaged(positions: &dyn std::fmt::Debug) -> Violation {
    format!("the log has lost the positions {positions:?}, which it had synced")
}

/// Returns the error if a failing disk explains it, and a violation otherwise.
pub(super) fn expect_disk_error(error: Error) -> Result<Error, Violation> {
    match error {
        Error::Io { .. } | Error::Failed { .. } => Ok(error),
        error => Err(error.to_string()),
    }
}
