//! One scenario, decided by a seed: runs that end in crashes, and then a run without faults, in
//! which every event must arrive.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use logweir::sinks::Goal;
use logweir::wal::Disk;

use super::world::{Violation, World};
use super::{Fault, LOG_DIR, Span, pick};
use crate::Verdict;

const RANDOM_RUNS_MAX: usize = 40;
/// Fewer, since an operator adds ever more sinks, and all their output is read after each crash.
const OPERATED_RUNS_MAX: usize = 12;
const MOVES_MAX: usize = 60;
/// Rounds of steps within which a stop, a commit or a drain must succeed on a healthy disk.
const ROUNDS_MAX: usize = 1000;

/// Where a scenario's faults come from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Script {
    /// Many runs, with faults of every kind at random calls.
    Random,
    /// Four runs that end in a kill, a power cut, a clean stop and a power cut, and this one fault.
    Fixed(Option<(u64, Fault)>),
}

#[derive(Clone, Copy)]
enum Ending {
    Kill,
    PowerCut,
    Stop,
}

pub(super) struct ScenarioResult {
    /// A verdict for each sink.
    pub verdicts: Vec<Verdict>,
    /// A violation that belongs to no single sink.
    pub broken: Option<Violation>,
    /// How many disk calls were made before the faults ended.
    pub calls: u64,
}

pub(super) struct Scenario<'a> {
    world: &'a mut World,
    script: Script,
    verdicts: Vec<Verdict>,
    calls: u64,
}

impl Scenario<'_> {
    pub(super) fn play(world: &mut World, script: Script) -> ScenarioResult {
        let verdicts = vec![Verdict::default(); world.subjects.len().max(1)];
        let mut scenario = Scenario { world, script, verdicts, calls: 0 };
        let broken = match catch_unwind(AssertUnwindSafe(|| scenario.play_script())) {
            Ok(played) => played.err(),
            Err(_) => Some("the log or the harness panicked".into()),
        };
        scenario.world.end_process();
        ScenarioResult { verdicts: scenario.verdicts, broken, calls: scenario.calls }
    }

    fn play_script(&mut self) -> Result<(), Violation> {
        match self.script {
            Script::Random => {
                let has_operator = self.world.operating.is_some();
                let runs_max = if has_operator { OPERATED_RUNS_MAX } else { RANDOM_RUNS_MAX };
                for _ in 0..self.world.random.usize(1..=runs_max) {
                    self.random_run()?;
                    if has_operator && self.world.random.u8(..5) == 0 {
                        self.back_up_or_restore()?;
                    }
                }
            }
            Script::Fixed(fault) => {
                if let Some((call, fault)) = fault {
                    self.world.disk.inject(call, fault);
                }
                for ending in [Ending::Kill, Ending::PowerCut, Ending::Stop, Ending::PowerCut] {
                    self.run(MOVES_MAX / 3)?;
                    self.end(ending)?;
                }
            }
        }
        // Half of the time, the process that met the faults must recover without a restart.
        if matches!(self.script, Script::Random) && self.world.random.bool() {
            self.plan_failures(200);
            self.run(MOVES_MAX)?;
        }
        self.calls = self.world.disk.calls();
        self.finish_without_faults()
    }

    fn random_run(&mut self) -> Result<(), Violation> {
        // With the short horizons, the crash falls within the recovery of the log or of the sinks.
        let horizon = pick(&mut self.world.random, [30, 60, 120, 120, 300, 600]);
        self.plan_failures(horizon);
        let World { disk, random, .. } = &mut *self.world;
        let crash = pick(random, [Fault::Kill, Fault::PowerCut]);
        disk.inject(disk.calls() + random.u64(..horizon), crash);
        let crashes = disk.crashes();
        let moves = random.usize(1..=MOVES_MAX);
        self.run(moves)?;
        if self.world.disk.crashes() == crashes {
            let endings = [Ending::Kill, Ending::PowerCut, Ending::PowerCut, Ending::Stop];
            let ending = pick(&mut self.world.random, endings);
            self.end(ending)?;
        }
        self.world.disk.heal();
        Ok(())
    }

    fn back_up_or_restore(&mut self) -> Result<(), Violation> {
        self.start()?;
        self.drain_and_judge()?;
        self.world.end_process();
        self.world.back_up_or_restore().map_err(|error| format!("cannot copy the log: {error}"))
    }

    fn plan_failures(&mut self, horizon: u64) {
        let World { disk, random, .. } = &mut *self.world;
        for _ in 0..pick(random, [0, 0, 1, 1, 2, 5]) {
            let spans = [Span::Once, Span::Once, Span::Once, Span::SimilarCalls, Span::AllCalls];
            let kind = pick(random, [Fault::Io, Fault::Io, Fault::NoSpace, Fault::LostReply]);
            disk.inject(disk.calls() + random.u64(..horizon), kind(pick(random, spans)));
        }
        if random.u8(..8) == 0 {
            disk.leave_free(pick(random, [0, 1 << 10, 4 << 10, 16 << 10]));
        }
    }

    /// A start after a failed fsync sees bytes that are not on the disk, so cut the power during
    /// it.
    fn plan_power_cut_during_start(&mut self) {
        let World { disk, random, process, .. } = &mut *self.world;
        let has_failed = process.as_ref().is_some_and(|process| !process.disk.is_dead());
        if has_failed && matches!(self.script, Script::Random) && random.bool() {
            disk.inject(disk.calls() + random.u64(10..30), Fault::PowerCut);
        }
    }

    /// Makes moves until they run out or the process crashes.
    fn run(&mut self, moves: usize) -> Result<(), Violation> {
        let crashes = self.world.disk.crashes();
        if self.world.random.u8(..4) == 0 {
            self.world.change_log_options();
        }
        for _ in 0..moves {
            if self.world.is_running() {
                self.make_move()?;
            } else {
                self.plan_power_cut_during_start();
                let _may_fail = self.world.start()?;
            }
            if self.world.disk.crashes() > crashes {
                return self.judge_midway();
            }
        }
        Ok(())
    }

    fn make_move(&mut self) -> Result<(), Violation> {
        let world = &mut *self.world;
        if world.operating.is_some() && world.random.u8(..12) == 0 {
            return world.edit();
        }
        let sink = world.random_sink();
        match world.random.u8(..40) {
            0..11 => {
                let size = world.random_size();
                world.commit(&[size])?;
            }
            11 => {
                let sizes: Vec<_> =
                    (0..world.random.u8(3..7)).map(|_| world.random_size()).collect();
                world.commit(&sizes)?;
            }
            12..28 => drop(world.step(sink, Goal::KeepUp)?),
            28..30 => {
                let goal = pick(&mut world.random, [Goal::Drain, Goal::Finish]);
                world.step(sink, goal)?;
            }
            30..35 => world.clock.advance(random_pause(&mut world.random)),
            35 => world.clock.step_wall(world.random.i64(-7200..7200) * 1_000_000_000),
            _ => world.meddle(sink)?,
        }
        Ok(())
    }

    fn end(&mut self, ending: Ending) -> Result<(), Violation> {
        match ending {
            Ending::Kill => self.world.disk.kill(),
            Ending::PowerCut => self.world.disk.cut_power(),
            Ending::Stop => {
                // Like the agent's own stop, this one has a timeout.
                for _ in 0..3 {
                    if !self.world.is_running() || self.world.step_all(Goal::Finish)? {
                        break;
                    }
                }
            }
        }
        self.world.end_process();
        self.judge_midway()
    }

    fn judge_midway(&mut self) -> Result<(), Violation> {
        let verdicts = self.world.judge(None)?;
        self.note(verdicts);
        Ok(())
    }

    /// Keeps every problem that was ever found, since a later crash or repair may hide it.
    fn note(&mut self, verdicts: Vec<Verdict>) {
        for (all, new) in self.verdicts.iter_mut().zip(verdicts) {
            all.acknowledged = new.acknowledged;
            all.lost.add(&new.lost);
            all.duplicated.add(&new.duplicated);
            for problem in new.problems {
                if !all.problems.contains(&problem) {
                    all.problems.push(problem);
                }
            }
        }
    }

    /// Ends all faults, and checks that commits succeed, the sinks drain, and all of that is
    /// durable.
    fn finish_without_faults(&mut self) -> Result<(), Violation> {
        self.world.disk.heal();
        self.world.subjects.iter_mut().for_each(|subject| subject.heal());
        if !self.world.is_running() {
            self.start()?;
        }
        // Time passes only for retries, so no roll timer fires and a full log must ask the sinks to
        // finish.
        let size = self.world.random_size().max(1);
        self.repeat_until("a fresh commit is still refused", |world| {
            Ok(world.commit(&[size])? || world.step_all(Goal::KeepUp).map(|_| false)?)
        })?;
        for sink in 0..self.world.subjects.len() {
            // In a group, what a sink waits for depends on the others too.
            let is_alone = self.world.operating.is_none();
            if is_alone && self.world.subjects[sink].has_timers() && self.world.random.bool() {
                self.repeat_until("a sink's timers have not ended", |it| it.follow_timers(sink))?;
            }
        }
        self.drain_and_judge()?;

        self.world.disk.cut_power();
        let verdicts = self.world.judge(Some(Default::default()))?;
        self.note(verdicts);
        self.start()?;
        self.drain_and_judge()?;

        // Closing removes the spare segments.
        self.world.end_process();
        let names = self.world.disk.list(LOG_DIR.as_ref()).map_err(|error| error.to_string())?;
        match names.iter().find(|name| name.ends_with(".log")) {
            Some(name) => Err(format!("the log is drained, and yet keeps the segment {name}")),
            None => Ok(()),
        }
    }

    fn start(&mut self) -> Result<(), Violation> {
        self.world.start()?.map_err(|error| format!("a start on a healthy disk failed: {error}"))
    }

    fn drain_and_judge(&mut self) -> Result<(), Violation> {
        self.repeat_until("the sinks have not drained", |world| world.step_all(Goal::Drain))?;
        let status = self.world.process.as_ref().ok_or("nothing runs")?.channel.status();
        let backlogs = status.consumers.iter().map(|(name, it)| (name.clone(), it.backlog));
        let verdicts = self.world.judge(Some(backlogs.collect()))?;
        self.note(verdicts);
        // Only the segment that is being written may stay, and it may hold one large transaction.
        if status.kept_bytes > 2 * self.world.options.segment_bytes + 4096 {
            return Err(format!("the log has not shrunk: it keeps {} bytes", status.kept_bytes));
        }
        Ok(())
    }

    fn repeat_until(
        &mut self,
        otherwise: &str,
        mut round: impl FnMut(&mut World) -> Result<bool, Violation>,
    ) -> Result<(), Violation> {
        for _ in 0..ROUNDS_MAX {
            if round(self.world)? {
                return Ok(());
            }
        }
        let deliveries =
            self.world.process.iter().flat_map(|process| &process.deliveries).flatten();
        let troubles: String = deliveries
            .filter_map(|delivery| Some(format!("; {}", delivery.trouble()?.message)))
            .collect();
        Err(format!("{otherwise} after {ROUNDS_MAX} steps on a healthy disk{troubles}"))
    }
}

fn random_pause(random: &mut Rng) -> Duration {
    Duration::from_millis(pick(random, [10, 200, 2000, 11_000, 40_000, 400_000]))
}
