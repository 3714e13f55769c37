//! The sink of `journal.rs` under the crash harness: kills, power cuts and disk errors.
//!
//! To see it fail, remove either sync from the sink.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use logweir::sinks::Sink;
use logweir::wal::Disk;
use logweir_crashtest::sim::{Simulation, Subject};
use logweir_crashtest::{Findings, workload};
use logweir_examples::Journal;

struct JournalTest;

impl Subject for JournalTest {
    fn name(&self) -> &str {
        "journal"
    }

    /// Called after each crash, as a new process would make it.
    fn sink(&mut self, disk: Arc<dyn Disk>, _seed: u64) -> Box<dyn Sink> {
        Box::new(Journal { disk, dir: "/".into() })
    }

    /// The ids of the events that a reader finds, which the harness compares with those it sent.
    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings> {
        let bytes = match disk.read("/journal.txt".as_ref()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let delivered = text.lines().filter_map(workload::id_of).collect();
        Ok(Findings { delivered, ..Findings::default() })
    }
}

fn main() {
    let (seed, crashes) = (1, 1000);
    let report = Simulation::of(|| JournalTest).run(seed, crashes);
    println!("{report}");
    assert!(report.passed());
}

#[test]
fn the_journal_loses_and_repeats_nothing() {
    main();
}
