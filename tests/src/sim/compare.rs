//! Our file sink beside the two [`Reference`] sinks: what each loses, and what each costs.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logweir::orc;
use logweir::sinks::{BoxError, Delivery, FileSinkOptions, Goal, OnMismatch, Step};
use logweir::wal::{Channel, Disk, Options, Transaction};

use super::{
    Case, Files, LOG_DIR, Reference, Report, Score, SimClock, SimDisk, Simulation, Subject,
};
use crate::workload;

const BATCH_EVENTS: usize = 100;
const BATCH_INTERVAL: Duration = Duration::from_secs(1);

/// What a sink wrote in a run without crashes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    /// The number of ORC files.
    pub files: u64,
    /// The number of stripes in all files.
    pub stripes: u64,
    /// The size of all files, in bytes.
    pub bytes: u64,
}

/// Three sinks that read one log, and so meet the same events and the same crashes. They write the
/// same columns with the same ORC writer.
#[derive(Debug, Clone)]
pub struct Comparison {
    /// The result of the scenarios with crashes.
    pub report: Report,
    /// How many events the run without crashes had, in batches of 100, one a second.
    pub calm_events: u64,
    /// The results of our sink, [`Reference::EarlyAcknowledgement`] and
    /// [`Reference::StripePerBatch`].
    pub sinks: Vec<(Score, Cost)>,
}

impl Comparison {
    /// Plays random scenarios from `seed` upwards, and then `crash_free_batches` without a crash.
    pub fn run(seed: u64, crashes: u64, crash_free_batches: u64) -> Result<Self, BoxError> {
        let (simulation, mut report) =
            (Simulation::with_subjects(|_| subjects()), Report::default());
        while report.crashes < crashes.max(1) {
            simulation.play(Case::Random(seed.wrapping_add(report.scenarios)), &mut report);
        }
        let sinks = report.scores.iter().cloned().zip(costs(crash_free_batches)?).collect();
        Ok(Self { report, calm_events: crash_free_batches * BATCH_EVENTS as u64, sinks })
    }

    /// Whether our sink lost and duplicated nothing. The others are expected to.
    pub fn passed(&self) -> bool {
        self.sinks.first().is_some_and(|(ours, _)| ours.lost == 0 && ours.duplicated == 0)
    }
}

fn subjects() -> Vec<Box<dyn Subject>> {
    let mut options = FileSinkOptions::new("events");
    options.watch_interval = None;
    (options.tables.schema, options.tables.on_mismatch) =
        (Some(Reference::SCHEMA.into()), OnMismatch::Ignore);
    vec![
        Box::new(Files::with_options("logweir", options)),
        Box::new(Reference::EarlyAcknowledgement),
        Box::new(Reference::StripePerBatch),
    ]
}

fn costs(batches: u64) -> Result<Vec<Cost>, BoxError> {
    let (disk, clock): (Arc<dyn Disk>, _) = (Arc::new(SimDisk::new(0)), Arc::<SimClock>::default());
    let mut options = Options::default();
    options.disk = disk.clone();
    options.clock = clock.clone();
    options.segment_bytes = 1 << 20;
    let channel = Channel::open(LOG_DIR, options)?;
    let mut deliveries = Vec::new();
    for mut subject in subjects() {
        let sink = subject.sink(disk.clone(), 0);
        deliveries.push(Delivery::new(channel.consumer(subject.name())?, sink));
    }
    let mut step_all = |goal| {
        deliveries.iter_mut().try_for_each(|delivery| {
            while delivery.step(goal)? == Step::Busy {}
            delivery.trouble().map_or(Ok(()), |trouble| Err(BoxError::from(&*trouble.message)))
        })
    };
    // Our sink would keep a broken event out of its files, and so write less than the others.
    let mut ids = (0..).filter(|id| !workload::is_broken(*id));
    for _ in 0..batches {
        let mut put = Transaction::new();
        for id in ids.by_ref().take(BATCH_EVENTS) {
            put.push(workload::event(id).as_bytes());
        }
        channel.try_commit(&mut put)?;
        step_all(Goal::KeepUp)?;
        clock.advance(BATCH_INTERVAL);
    }
    step_all(Goal::Drain)?;
    let cost_of = |subject: Box<dyn Subject>| {
        let mut cost = Cost::default();
        cost.add(&*disk, &Path::new("/out").join(subject.name())).map(|()| cost)
    };
    subjects().into_iter().map(cost_of).collect()
}

impl Cost {
    fn add(&mut self, disk: &dyn Disk, path: &Path) -> Result<(), BoxError> {
        if let Ok(names) = disk.list(path) {
            let mut visible = names.iter().filter(|name| !name.starts_with('.'));
            return visible.try_for_each(|name| self.add(disk, &path.join(name)));
        }
        let bytes = disk.read(path)?;
        self.files += 1;
        self.stripes += orc::inspect(&bytes)?.stripe_rows.len() as u64;
        self.bytes += bytes.len() as u64;
        Ok(())
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { crashes, acknowledged, .. } = self.report;
        writeln!(f, "lost, duplicated: of {acknowledged} events, in {crashes} crashes")?;
        writeln!(
            f,
            "files, stripes, bytes: for {} events without a crash, in one batch of {BATCH_EVENTS} a second",
            self.calm_events
        )?;
        let mut row = |[name, lost, duplicated, files, stripes, bytes]: [&dyn fmt::Display; 6]| {
            write!(f, "\n{name:<22}{lost:>8}{duplicated:>12}{files:>8}{stripes:>9}{bytes:>11}")
        };
        row([&"sink", &"lost", &"duplicated", &"files", &"stripes", &"bytes"])?;
        for (Score { name, lost, duplicated }, Cost { files, stripes, bytes }) in &self.sinks {
            row([name, lost, duplicated, files, stripes, bytes])?;
        }
        Ok(())
    }
}
