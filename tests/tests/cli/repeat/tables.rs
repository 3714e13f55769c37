//! What can happen to a table, and to the way in which it is named.

use std::fs;

use super::ids;
use crate::site::{Site, events};

#[test]
fn a_table_that_was_compacted_or_moved_still_has_its_inputs() {
    let site = Site::new();
    for (name, range) in [("a", 0..2), ("b", 2..4)] {
        site.write(name, events(range));
        site.run(&format!("load {name} --to out")).says(0, "Loaded 2 events");
    }
    site.pipe(site.run("cat out").out.as_bytes(), "load - --to merged").says(0, "");
    site.files("out", ".orc").iter().for_each(|file| fs::remove_file(file).unwrap());
    fs::rename(&site.files("merged", ".orc")[0], site.path("out/000000_0.orc")).unwrap();
    site.run("load a b --to out").says(0, "Skipped a").says(0, "Skipped b");
    fs::rename(site.path("out"), site.path("moved")).unwrap();
    site.run("load a b --to moved").says(0, "Loaded 0 events");
    assert_eq!(site.ids("moved"), ids(0..4));
}

#[test]
fn an_emptied_table_is_loaded_again_and_the_command_says_so() {
    let site = Site::new();
    site.write("a", "{\"id\":0,\"t\":1709622489}\n{\"id\":1}\n");
    site.write("b", events(2..4));
    site.run("load b --to out/y=%Y").says(0, "");
    site.run("load a --to out/y=%Y --time-field t").says(1, "1 dead letter");
    site.files("out", ".orc").iter().for_each(|file| fs::remove_file(file).unwrap());
    site.write("out/_SUCCESS", "");

    site.run("load a --to out/y=%Y").says(0, "The table is empty now");
    let ran = site.run("load a b --to out/y=%Y").says(0, "Skipped a");
    assert!(!ran.out.contains("empty"));
    assert_eq!(site.ids("out"), ids(0..4));
}

#[test]
fn the_rest_of_a_stalled_load_does_not_land_beside_the_whole() {
    let site = Site::new();
    site.write("in", "{\"id\":0,\"k\":\"a\"}\n{\"id\":1,\"k\":\"b\"}\n");
    fs::create_dir(site.path("out")).unwrap();
    site.write("out/k=a", "");
    site.run("load in --to out/k=%{k}").says(1, "run the same command again");
    fs::remove_file(site.path("out/k=a")).unwrap();
    fs::remove_dir_all(site.path("out/k=b")).unwrap();
    site.run("load in --to out/k=%{k}").says(0, "The table is empty now");
    assert_eq!(site.ids("out"), [0, 1]);
}

#[test]
fn every_spelling_of_a_table_has_the_same_progress() {
    for progress in ["", " --data-dir progress"] {
        let site = Site::new();
        site.write("in", events(0..2));
        site.run(&format!("load in --to out/dt=%Y-%m-%d{progress}")).says(0, "Loaded 2 events");
        std::os::unix::fs::symlink("out", site.path("link")).unwrap();
        let absolute = format!("file://{}/dt=%Y-%m-%d", site.path("out").display());
        for to in ["./out//dt=%Y-%m-%d/", "link/dt=%Y-%m-%d", "out/../out/dt=%Y-%m-%d", &absolute] {
            site.run(&format!("load in --to {to}{progress}")).says(0, "Skipped in");
        }
    }
}

#[test]
fn tables_under_one_root_each_have_their_own_progress() {
    let site = Site::new();
    site.write("in", "{\"id\":0,\"k\":\"a\"}\n");
    for table in ["raw", "clean"] {
        site.run(&format!("load in --to out/%{{k}}/{table}")).says(0, "Loaded 1 event ");
    }
    site.run("load in --to out/%{k}/raw --data-dir out/.logweir").says(0, "Skipped in");
}

#[test]
fn a_load_that_contradicts_its_table_comes_out_right_once_it_is_corrected() {
    let wrong_ways =
        ["y=%Y --schema struct<id:string,k:string>", "y=%Y/m=%m", "y=%Y --format parquet"];
    // A single table refuses the load at once. One of many stalls it, with the events in the log.
    for (table, wrong) in
        ["out/a", "out/%{k}"].into_iter().flat_map(|it| wrong_ways.map(|way| (it, way)))
    {
        let site = Site::new();
        site.write("first", "{\"id\":0,\"k\":\"a\"}\n");
        site.write("second", "{\"id\":1,\"k\":\"a\"}\n");
        site.run(&format!("load first --to {table}/y=%Y")).says(0, "");
        site.run(&format!("load second --to {table}/{wrong}")).says(1, "out/a");
        site.run(&format!("load first second --to {table}/y=%Y")).says(0, "Loaded 1 event ");
        assert_eq!(site.ids("out"), [0, 1]);
    }
}
