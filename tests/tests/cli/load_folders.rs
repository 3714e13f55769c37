//! Folders as the inputs of a load.

use std::fs;

use crate::site::{Site, events, gzip};

fn site_with_folder() -> Site {
    let site = Site::new();
    for folder in ["in/b", "in/.git", "in/_temporary", "in/empty"] {
        fs::create_dir_all(site.path(folder)).unwrap();
    }
    site.write("in/c.json", events(3..4));
    site.write("in/a.json", events(0..1));
    site.write("in/b/2.gz", gzip(events(2..3)));
    site.write("in/b/1", events(1..2));
    for hidden in ["in/.a.json.swp", "in/.git/HEAD", "in/_SUCCESS", "in/_temporary/0"] {
        site.write(hidden, "no event");
    }
    std::os::unix::fs::symlink("nowhere", site.path("in/.#a.json")).unwrap();
    site
}

#[test]
fn a_folder_gives_its_visible_files_in_order_of_name() {
    let site = site_with_folder();
    site.run("load in --to out --dry-run").says(0, "Would load 4 events");
    site.run("schema in").says(0, "struct<id:bigint");
    site.run("load in --to out").says(0, "Loaded 4 events");
    assert_eq!(site.lines("out").join("\n"), events(0..4).trim_end());
    site.write("in/b/3", events(4..5));
    site.run("load in/ --to out").says(0, "Loaded 1 event ");
}

#[test]
fn our_own_files_are_never_an_input() {
    // The last destination's root is the folder above, and a link puts its table among the inputs.
    for flags in ["--to in/out", "--to in/out --data-dir in/progress", "--to in%{no}"] {
        let site = site_with_folder();
        fs::create_dir(site.path("in__HIVE_DEFAULT_PARTITION__")).unwrap();
        std::os::unix::fs::symlink("../in__HIVE_DEFAULT_PARTITION__", site.path("in/z")).unwrap();
        for loaded in ["Loaded 4 events", "Loaded 0 events"] {
            site.run(&format!("load in {flags} --format text")).says(0, loaded);
        }
    }
}

#[test]
fn a_folder_with_nothing_to_load_is_an_error() {
    let site = site_with_folder();
    site.run("load in in/empty --to out").says(1, "in/empty: there is no file to load");
    site.run("load in --to in/y=%Y").says(1, "in: this folder is the destination too");
    assert!(!site.path("out").exists());
}

#[test]
fn many_files_leave_little_progress_and_few_lines_of_output() {
    let site = Site::new();
    fs::create_dir(site.path("in")).unwrap();
    for file in 0..2000 {
        site.write(
            &format!("in/{file}"),
            format!("{{\"id\":0}}\n{}", events(9 * file + 1..9 * file + 10)),
        );
    }
    site.run("load in --to out").says(0, "Loaded 20,000 events");
    let ran = site.run("load in --to out").says(0, "Skipped 1,980 more files");
    assert!(ran.out.lines().count() < 30);
    let [checkpoint] = &site.files("out", "checkpoint-a")[..] else { panic!("no single log") };
    let used = fs::read(checkpoint).unwrap().iter().rposition(|byte| *byte != 0).unwrap();
    assert!(used < 2000 * 500, "{used}");
}
