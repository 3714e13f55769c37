//! The `sim` command.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::{
    Case, CatalogKind, Comparison, Flaw, Safeguard, Simulation, StoreKind, SweepFault, SyncKind,
};

/// An hour's worth, at one a second.
const CRASH_FREE_BATCHES: u64 = 3600;

/// Crashes the real channel and file sink on a simulated disk that forgets.
#[derive(Debug, Clone, Args)]
pub struct Arguments {
    /// Play whole scenarios until there were this many crashes
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    crashes: u64,

    /// The first scenario's seed [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Make every I/O call of a scenario the point of failure in turn
    #[arg(long)]
    sweep: bool,

    /// Replay only the part of a sweep in which this call fails
    #[arg(long, value_name = "N", requires_all = ["sweep", "seed", "fault"])]
    call: Option<u64>,

    /// How that call fails
    #[arg(long, value_name = "KIND", requires = "call")]
    fault: Option<SweepFault>,

    /// Make one kind of sync do nothing, to see the harness fail
    #[arg(long, value_name = "KIND")]
    drop_sync: Option<SyncKind>,

    /// Publish to a simulated remote store [default: the local disk]
    #[arg(long, value_name = "KIND")]
    store: Option<StoreKind>,

    /// Take a safeguard away from the HDFS client, to see the harness fail
    #[arg(long, value_name = "KIND", requires = "store")]
    flaw: Option<Flaw>,

    /// Commit to Iceberg tables in a simulated catalog, beside another writer
    #[arg(long, value_name = "KIND", conflicts_with_all = ["store", "operator", "compare"])]
    catalog: Option<CatalogKind>,

    /// Take the assertion on `main` out of commits to a REST catalog, to see the harness fail
    #[arg(long, conflicts_with_all = ["catalog", "store", "operator", "compare"])]
    drop_assertion: bool,

    /// Also edit filters, groups and names, add and retire sinks, reload, and restore backups
    #[arg(long, conflicts_with = "store")]
    operator: bool,

    /// Take a safeguard away from the operator's sinks, to see the harness fail
    #[arg(long, value_name = "SAFEGUARD", requires = "operator")]
    without: Option<Safeguard>,

    /// Show the file sink beside one that acknowledges early and one that forces a stripe per batch
    #[arg(long, conflicts_with_all = ["sweep", "drop_sync", "store", "operator", "trace"])]
    compare: bool,

    /// Print every I/O call and crash of the last scenario
    #[arg(long)]
    trace: bool,
}

impl Arguments {
    /// Runs the command and prints the result. Fails if a guarantee was violated.
    pub fn run(self) -> ExitCode {
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let (text, passed) = if self.compare { self.compare(seed) } else { self.simulate(seed) };
        // A closed pipe, as with `head`, does not change the outcome.
        let _ = writeln!(io::stdout(), "seed {seed}\n{text}");
        if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn compare(&self, seed: u64) -> (String, bool) {
        match Comparison::run(seed, self.crashes, CRASH_FREE_BATCHES) {
            Ok(comparison) if comparison.passed() => (comparison.to_string(), true),
            Ok(comparison) => {
                let flags = format!("--compare --seed {seed} --crashes {}", self.crashes);
                (format!("{comparison}\nreplay: logweir-crashtest sim {flags}"), false)
            }
            Err(error) => (format!("the run without crashes failed: {error}"), false),
        }
    }

    fn simulate(&self, seed: u64) -> (String, bool) {
        let mut simulation =
            self.store.map(|store| Simulation::on(store, self.flaw)).unwrap_or_default();
        if let Some(catalog) = self.catalog {
            simulation = Simulation::in_catalog(catalog);
        }
        if self.drop_assertion {
            simulation = Simulation::without_assertion();
        }
        if self.operator {
            simulation = Simulation::operated(self.without);
        }
        if let Some(kind) = self.drop_sync {
            simulation = simulation.dropping(kind);
        }
        if self.trace {
            simulation = simulation.traced();
        }
        let report = match self.call.zip(self.fault) {
            Some(fault) => simulation.replay(Case::Swept(seed, Some(fault))),
            None if self.sweep => simulation.sweep(seed, self.crashes),
            None => simulation.run(seed, self.crashes),
        };
        let replay = report.failure.as_ref().map(|failure| self.replay_command(failure.case));
        let lines = report.trace.iter().cloned().chain([report.to_string()]).chain(replay);
        (lines.collect::<Vec<_>>().join("\n"), report.passed())
    }

    fn replay_command(&self, case: Case) -> String {
        let flags = match case {
            Case::Random(seed) => format!("--seed {seed} --crashes 1"),
            Case::Swept(seed, None) => format!("--sweep --seed {seed} --crashes 1"),
            Case::Swept(seed, Some((call, fault))) => {
                format!("--sweep --seed {seed} --call {call} --fault {}", spelling(fault))
            }
        };
        let choices = [
            ("drop-sync", self.drop_sync.map(spelling)),
            ("store", self.store.map(spelling)),
            ("catalog", self.catalog.map(spelling)),
            ("flaw", self.flaw.map(spelling)),
            ("without", self.without.map(spelling)),
        ];
        let chosen = |(flag, value): (_, Option<_>)| Some(format!(" --{flag} {}", value?));
        let choices: String = choices.into_iter().filter_map(chosen).collect();
        let operator = if self.operator { " --operator" } else { "" };
        let assertion = if self.drop_assertion { " --drop-assertion" } else { "" };
        format!("replay: logweir-crashtest sim {flags}{operator}{assertion}{choices}")
    }
}

fn spelling(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}
