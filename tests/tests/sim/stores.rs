//! A short seeded share of the simulation on HDFS and S3, and proof that it can fail.

use logweir_crashtest::sim::{Case, Flaw, Simulation, StoreKind};

const STORES: [StoreKind; 2] = [StoreKind::Hdfs, StoreKind::S3];

#[test]
fn random_crashes_and_mishaps_lose_and_duplicate_nothing() {
    for store in STORES {
        let report = Simulation::on(store, None).run(1, 2000);
        assert!(report.passed() && report.acknowledged > report.crashes, "{store:?}: {report}");
    }
}

#[test]
fn every_call_of_a_scenario_can_be_the_one_that_fails() {
    for store in STORES {
        let report = Simulation::on(store, None).sweep(4, 1);
        assert!(report.passed() && report.scenarios > 500, "{store:?}: {report}");
    }
}

#[test]
fn a_seed_replays_every_call() {
    for store in STORES {
        let trace = |seed| Simulation::on(store, None).traced().replay(Case::Random(seed)).trace;
        assert!(trace(0).iter().any(|line| line.contains(store.root())));
        for seed in 0..10 {
            assert!(trace(seed) == trace(seed), "{store:?}, seed {seed}");
        }
    }
}

#[test]
fn a_power_cut_at_a_data_node_loses_events_without_either_safeguard() {
    for flaw in [Flaw::NoSettling, Flaw::NoReadBack] {
        let report = Simulation::on(StoreKind::Hdfs, Some(flaw)).run(1, 2000);
        assert!(report.lost() > 0, "{flaw:?}: {report}");
        let case = report.failure.unwrap().case;
        assert!(Simulation::on(StoreKind::Hdfs, None).replay(case).passed());
    }
}

/// The model took the read-back after a successful read for a mere diagnosis, and so never noticed
/// that the file was readable again. It then counted the file's events as lost.
#[test]
fn a_file_that_reads_back_after_an_outage_of_the_data_nodes_counts_as_delivered() {
    let report = Simulation::on(StoreKind::Hdfs, None).replay(Case::Random(4369));
    assert!(report.passed(), "{report}");
}
