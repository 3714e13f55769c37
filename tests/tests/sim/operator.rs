//! A seeded share of the simulation with an operator, and proof that it can fail.

use logweir_crashtest::sim::{Case, Safeguard, Simulation};

#[test]
fn edits_and_restores_among_crashes_lose_and_duplicate_nothing() {
    let report = Simulation::operated(None).run(1, 4000);
    assert!(report.passed() && report.edits > 2000 && report.restores > 100, "{report}");
}

#[test]
fn every_call_of_a_scenario_with_edits_can_be_the_one_that_fails() {
    let report = Simulation::operated(None).sweep(1, 1);
    assert!(report.passed() && report.edits > 2 * report.scenarios, "{report}");
}

#[test]
fn a_seed_replays_every_edit() {
    let trace = |seed| Simulation::operated(None).traced().replay(Case::Random(seed)).trace;
    assert!((0..10).all(|seed| trace(seed) == trace(seed)));
}

#[test]
fn applying_new_rules_to_waiting_events_is_caught() {
    let simulation = Simulation::operated(Some(Safeguard::RoutingRecord));
    let reports = Vec::from_iter((0..20).map(|seed| simulation.replay(Case::Random(seed))));
    assert!(reports.iter().any(|it| it.lost() > 0) && reports.iter().any(|it| it.duplicated() > 0));
}

#[test]
fn naming_events_by_the_logs_identity_is_caught_after_a_restore() {
    let report = Simulation::operated(Some(Safeguard::CommitIds)).run(1, 3000);
    assert!(report.lost() > 0 && report.restores > 0, "{report}");
    assert!(Simulation::operated(None).replay(report.failure.unwrap().case).passed());
}
