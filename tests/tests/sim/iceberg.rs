//! A short seeded share of the simulation with Iceberg tables, and proof that it can fail.

use logweir_crashtest::sim::{Case, CatalogKind, Report, Simulation, SyncKind};

const CATALOGS: [CatalogKind; 2] = [CatalogKind::Folder, CatalogKind::Rest];
const ON_ANY_CATALOG: [&str; 5] = [
    "commits",
    "expired snapshots",
    "merged manifests",
    "commits of another writer",
    "dropped tables",
];

fn assert_survived(report: &Report, mishaps: &[&str]) {
    assert!(report.passed() && report.acknowledged > report.crashes, "{report}");
    for what in ON_ANY_CATALOG.iter().chain(mishaps) {
        assert!(report.counts.get(what) > Some(&0), "no {what}: {report}");
    }
}

#[test]
fn a_folder_catalog_loses_and_duplicates_nothing() {
    assert_survived(&Simulation::in_catalog(CatalogKind::Folder).run(1, 600), &[]);
}

#[test]
fn a_rest_catalog_loses_and_duplicates_nothing() {
    let mishaps = [
        "conflicts",
        "waiting files taken for orphans",
        "lost replies",
        "repeated requests",
        "requests in outages",
        "late requests that landed",
        "late requests that landed after a crash",
    ];
    assert_survived(&Simulation::in_catalog(CatalogKind::Rest).run(1, 600), &mishaps);
}

/// The sink was given other tables while the catalog was down, before its first commit to the old
/// ones. It wrote the events again, and never deleted their first files.
#[test]
fn files_that_are_given_up_in_an_outage_are_deleted_after_it() {
    let report = Simulation::in_catalog(CatalogKind::Rest).replay(Case::Random(145));
    assert!(report.passed(), "{report}");
}

#[test]
#[ignore = "it takes minutes"]
fn every_call_of_a_scenario_can_be_the_one_that_fails() {
    for catalog in CATALOGS {
        let report = Simulation::in_catalog(catalog).sweep(5, 1);
        assert!(report.passed() && report.counts["commits"] > report.scenarios, "{report}");
    }
}

#[test]
fn a_seed_replays_every_call() {
    for catalog in CATALOGS {
        let trace =
            |seed| Simulation::in_catalog(catalog).traced().replay(Case::Random(seed)).trace;
        let traces = [4, 7].map(trace);
        assert!(traces.iter().flatten().any(|line| line.starts_with("another writer")));
        assert!(traces == [4, 7].map(trace), "{catalog:?}");
    }
}

#[test]
fn a_dropped_assertion_on_main_is_caught() {
    let report = Simulation::without_assertion().run(1, 600);
    let failure = report.failure.as_ref().expect("it went unnoticed");
    assert!(Simulation::in_catalog(CatalogKind::Rest).replay(failure.case).passed());
}

#[test]
fn a_dropped_sync_of_a_tables_files_is_caught() {
    for catalog in CATALOGS {
        for kind in [SyncKind::OutputFile, SyncKind::OutputDirectory, SyncKind::Ancestors] {
            let report = Simulation::in_catalog(catalog).dropping(kind).run(1, 600);
            assert!(!report.passed(), "{kind:?} went unnoticed with {catalog:?}");
        }
    }
}
