//! The progress that release 0.1.0 recorded. `tests/fixtures/README.md` says how it came about.

use std::fs;

use super::ids;
use crate::site::{Site, events, gzip};

/// The open intents in the fixture name their files in this way.
const TO: &str = "--to /proc/self/cwd/out/y=%Y";

fn unpacked() -> Site {
    site_of(include_bytes!("../../../fixtures/v1/repeated-loads.tar.zst"))
}

fn site_of(archive: &[u8]) -> Site {
    let site = Site::new();
    tar::Archive::new(zstd::Decoder::new(archive).unwrap()).unpack(site.path("")).unwrap();
    site
}

#[test]
fn nothing_that_the_release_loaded_is_loaded_twice() {
    let site = unpacked();
    let mut grown = fs::read_to_string(site.path("grown.json")).unwrap();
    grown.push_str("{\"id\":8,\"t\":1709622489}\n");
    site.write("grown.json", grown);
    site.write("finished.gz", gzip(fs::read(site.path("finished.json")).unwrap()));
    for _ in 0..2 {
        site.run(&format!(
            "load finished.gz reloaded.json grown.json killed.json {TO} --time-field t"
        ))
        .says(0, "Skipped finished.gz")
        .says(0, "Skipped reloaded.json");
        site.run(&format!("load missing.json {TO} --time-field u")).says(0, "");
        site.run(&format!("load table.csv {TO} --decode delimited")).says(0, "Skipped table.csv");
        assert_eq!(site.ids("out"), [ids(0..11), ids(100..10_100)].concat());
    }
    assert_eq!(fs::read_dir(site.path("out/.logweir")).unwrap().count(), 1);
}

#[test]
fn a_killed_load_of_the_release_is_finished_after_a_load_with_another_decoding() {
    let site = unpacked();
    site.run(&format!("load table.csv {TO} --decode delimited")).says(0, "Skipped table.csv");
    site.run(&format!("load killed.json {TO} --time-field t")).says(0, "Resumed killed.json");
    assert_eq!(site.ids("out"), [ids(0..5), vec![6, 7, 9, 10], ids(100..10_100)].concat());
}

#[test]
fn lines_that_the_release_could_not_cut_land_once() {
    for end in [105, 107] {
        let site = site_of(include_bytes!("../../../fixtures/v1/recut-loads.tar.zst"));
        assert_eq!(site.ids("out"), [102, 104]);
        let joined = fs::read_to_string(site.path("joined.json")).unwrap();
        site.write("joined.json", joined + &events(105..end));
        for _ in 0..2 {
            site.run("load joined.json packed.bz2 --to out").says(0, "");
            assert_eq!(site.ids("out"), ids(0..end));
        }
    }
}
