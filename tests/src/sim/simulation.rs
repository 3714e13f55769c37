//! Plays many scenarios and adds up their results.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use fastrand::Rng;

use super::operating::{OperatorState, Safeguard};
use super::scenario::{Scenario, Script};
use super::subjects::{Iceberg, Plain};
use super::world::World;
use super::{CatalogKind, Fault, Files, Flaw, Remote, Span, StoreKind, Subject, SyncKind};

type MakeSubjects = dyn Fn(&mut Rng) -> Vec<Box<dyn Subject>>;

/// The real channel and some sinks, ready to be crashed.
///
/// Each scenario starts from an empty disk, and its seed decides everything that happens in it.
pub struct Simulation {
    subjects: Box<MakeSubjects>,
    dropped_sync: Option<SyncKind>,
    /// Whether there is an operator, and the safeguard that the sinks then lack.
    operator: Option<Option<Safeguard>>,
    traces: bool,
}

/// What a [sweep](Simulation::sweep) does to each call in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum SweepFault {
    /// The process dies.
    Kill,
    /// The power fails.
    PowerCut,
    /// The call fails.
    FailsOnce,
    /// The call fails, and so do all similar calls until the next crash.
    FailsUntilRestart,
    /// The call takes effect and fails.
    LostReply,
}

impl From<SweepFault> for Fault {
    fn from(fault: SweepFault) -> Self {
        match fault {
            SweepFault::Kill => Fault::Kill,
            SweepFault::PowerCut => Fault::PowerCut,
            SweepFault::FailsOnce => Fault::Io(Span::Once),
            SweepFault::FailsUntilRestart => Fault::Io(Span::SimilarCalls),
            SweepFault::LostReply => Fault::LostReply(Span::Once),
        }
    }
}

/// One scenario, which [`Simulation::replay`] plays again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    /// The random scenario of this seed.
    Random(u64),
    /// The sweep's scenario of this seed, with a fault in the call of this number, or with none.
    Swept(u64, Option<(u64, SweepFault)>),
}

/// The first scenario that violated a guarantee.
#[derive(Debug, Clone)]
pub struct Failure {
    /// The scenario, for [`Simulation::replay`].
    pub case: Case,
    /// What went wrong, an item for each sink that failed and one for the log.
    pub problems: Vec<String>,
}

/// What became of the events at one sink.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Score {
    /// The sink's name.
    pub name: String,
    /// How many acknowledged events the sink did not deliver.
    pub lost: u64,
    /// How many events the sink delivered more than once.
    pub duplicated: u64,
}

/// The results of some scenarios, added up.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// How many scenarios were played.
    pub scenarios: u64,
    /// How many kills and power cuts there were.
    pub crashes: u64,
    /// Events that the log acknowledged, or counted in its progress after a crash.
    pub acknowledged: u64,
    /// How many configurations an operator put in force.
    pub edits: u64,
    /// How many backups of the log an operator restored.
    pub restores: u64,
    /// How often the things happened that the [subjects count](Subject::counts).
    pub counts: BTreeMap<&'static str, u64>,
    /// A score for each sink.
    pub scores: Vec<Score>,
    /// The first scenario that failed, if any.
    pub failure: Option<Failure>,
    /// If [asked for](Simulation::traced), every call and crash of the last scenario.
    pub trace: Vec<String>,
}

impl Default for Simulation {
    /// One or two of our file sinks, at times beside a consumer that uses no intents.
    fn default() -> Self {
        Self::with_subjects(|random| {
            let mut subjects: Vec<Box<dyn Subject>> = vec![Box::new(Files::varying("lake"))];
            if random.u8(..3) == 0 {
                subjects.push(Box::new(Files::varying("archive")));
            }
            if random.u8(..3) == 0 {
                subjects.push(Box::new(Plain::default()));
            }
            subjects
        })
    }
}

impl Simulation {
    /// Tests one sink. `subject` is called for each scenario.
    pub fn of<S: Subject + 'static>(subject: impl Fn() -> S + 'static) -> Self {
        Self::with_subjects(move |_| vec![Box::new(subject())])
    }

    /// Tests our file sink on a simulated HDFS or S3.
    pub fn on(store: StoreKind, flaw: Option<Flaw>) -> Self {
        Self::of(move || Remote::new("lake", store, flaw))
    }

    /// Tests our Iceberg sink, beside another writer on its tables.
    pub fn in_catalog(catalog: CatalogKind) -> Self {
        Self::of(move || Iceberg::new(catalog, false))
    }

    /// Like [`in_catalog`](Self::in_catalog) with a REST catalog, but commits lose their assertion
    /// on `main`, which should make the simulation fail.
    pub fn without_assertion() -> Self {
        Self::of(|| Iceberg::new(CatalogKind::Rest, true))
    }

    /// Tests routing. Beside the crashes, an operator edits filters, groups, priorities and names,
    /// adds and retires sinks, reloads, and restores drained copies of the log.
    pub fn operated(without: Option<Safeguard>) -> Self {
        Self { operator: Some(without), ..Self::with_subjects(|_| Vec::new()) }
    }

    pub(super) fn with_subjects(
        subjects: impl Fn(&mut Rng) -> Vec<Box<dyn Subject>> + 'static,
    ) -> Self {
        Self { subjects: Box::new(subjects), dropped_sync: None, operator: None, traces: false }
    }

    /// Makes one kind of sync do nothing, which should make the simulation fail.
    pub fn dropping(self, kind: SyncKind) -> Self {
        Self { dropped_sync: Some(kind), ..self }
    }

    /// Fills [`Report::trace`].
    pub fn traced(self) -> Self {
        Self { traces: true, ..self }
    }

    /// Plays random scenarios from `seed` upwards, until there were this many crashes or one fails.
    pub fn run(&self, seed: u64, crashes: u64) -> Report {
        let mut report = Report::default();
        while report.crashes < crashes && report.passed() {
            self.play(Case::Random(seed.wrapping_add(report.scenarios)), &mut report);
        }
        report
    }

    /// Plays a scenario once for each of its I/O calls and each [`SweepFault`]. Goes on with the
    /// next seed until there were this many crashes, and stops at a failure.
    pub fn sweep(&self, mut seed: u64, crashes: u64) -> Report {
        let mut report = Report::default();
        while report.crashes < crashes && report.passed() {
            for call in 0..self.play(Case::Swept(seed, None), &mut report) {
                for fault in SweepFault::value_variants() {
                    if report.passed() {
                        self.play(Case::Swept(seed, Some((call, *fault))), &mut report);
                    }
                }
            }
            seed = seed.wrapping_add(1);
        }
        report
    }

    /// Plays one scenario.
    pub fn replay(&self, case: Case) -> Report {
        let mut report = Report::default();
        self.play(case, &mut report);
        report
    }

    /// Adds a scenario to `report`, and returns how many of its calls could have met a fault.
    pub(super) fn play(&self, case: Case, report: &mut Report) -> u64 {
        let (seed, script) = match case {
            Case::Random(seed) => (seed, Script::Random),
            Case::Swept(seed, fault) => {
                (seed, Script::Fixed(fault.map(|(call, fault)| (call, fault.into()))))
            }
        };
        let mut random = Rng::with_seed(seed);
        let subjects = (self.subjects)(&mut random);
        let mut world = World::new(random, subjects, self.dropped_sync);
        world.operating =
            self.operator.map(|without| OperatorState::new(world.random.fork(), without));
        if self.traces {
            world.disk.start_trace();
        }
        let ended = Scenario::play(&mut world, script);

        report.scenarios += 1;
        report.crashes += world.disk.crashes();
        report.acknowledged += ended.verdicts.first().map_or(0, |verdict| verdict.acknowledged);
        for (what, count) in world.subjects.iter().flat_map(|subject| subject.counts()) {
            *report.counts.entry(what).or_default() += count;
        }
        report.trace = world.disk.take_trace();
        let mut problems = Vec::from_iter(
            ended.broken.map(|broken| format!("stopped before its events were counted: {broken}")),
        );
        let mut judged =
            Vec::from_iter(world.subjects.iter().map(|it| (it.name(), it.may_duplicate())));
        if let Some(operating) = &world.operating {
            report.edits += operating.edits;
            report.restores += operating.restores;
            judged = vec![("all", false)];
        }
        for ((name, may_duplicate), mut verdict) in judged.into_iter().zip(ended.verdicts) {
            let score = report.score_mut(name);
            score.lost += verdict.lost.len();
            score.duplicated += verdict.duplicated.len();
            if may_duplicate {
                verdict.duplicated = Default::default();
            }
            verdict.crashes = world.disk.crashes();
            if !verdict.passed() {
                problems.push(format!("sink {name}, after {verdict}"));
            }
        }
        if !problems.is_empty() {
            report.failure.get_or_insert(Failure { case, problems });
        }
        ended.calls
    }
}

impl Report {
    /// Whether every scenario passed.
    pub fn passed(&self) -> bool {
        self.failure.is_none()
    }

    /// The events lost, over all sinks.
    pub fn lost(&self) -> u64 {
        self.scores.iter().map(|score| score.lost).sum()
    }

    /// The events duplicated, over all sinks.
    pub fn duplicated(&self) -> u64 {
        self.scores.iter().map(|score| score.duplicated).sum()
    }

    fn score_mut(&mut self, name: &str) -> &mut Score {
        let index = self.scores.iter().position(|score| score.name == name).unwrap_or_else(|| {
            self.scores.push(Score { name: name.into(), ..Score::default() });
            self.scores.len() - 1
        });
        &mut self.scores[index]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenarios, crashes, acknowledged, .. } = self;
        let survived = if self.passed() { " survived" } else { "" };
        write!(
            f,
            "{crashes} crashes{survived} in {scenarios} scenarios: {acknowledged} events acknowledged, {} lost, {} duplicated",
            self.lost(),
            self.duplicated()
        )?;
        if self.edits > 0 {
            write!(f, ", with {} edits and {} restores", self.edits, self.restores)?;
        }
        self.counts.iter().try_for_each(|(what, count)| write!(f, "\n  {what}: {count}"))?;
        let Some(Failure { case, problems }) = &self.failure else { return Ok(()) };
        write!(f, "\n{case:?} failed:")?;
        problems.iter().try_for_each(|problem| write!(f, "\n{problem}"))
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("dropped_sync", &self.dropped_sync)
            .finish_non_exhaustive()
    }
}
