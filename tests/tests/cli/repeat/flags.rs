//! Flags that are corrected after some lines have become dead letters.

use std::fs;

use super::ids;
use crate::site::{Site, events};

#[test]
fn a_corrected_flag_lands_the_missing_lines_and_no_others() {
    let times =
        "{\"id\":0,\"t\":\"2024-03-05T07:08:09Z\",\"u\":1709622489}\n{\"id\":1,\"u\":1709622489}\n";
    let cases: [(&[u8], &str, &str); 10] = [
        (times.as_bytes(), "--time-field t", "--time-field u"),
        (
            b"{\"id\":0,\"t\":\"05.03.2024\"}\n{\"id\":1,\"t\":\"25.03.2024\"}",
            "--time-field t --time-format %m.%d.%Y",
            "--time-field t --time-format %d.%m.%Y",
        ),
        (
            b"0:a\n1:B\n",
            r"--decode regex --pattern (?<id>\d):[a-z]",
            r"--decode regex --pattern (?<id>\d):\w",
        ),
        (b"0:a\n1:B", "--decode json", r"--decode regex --pattern (?<id>\d):"),
        (b"id,note\n0,\"two\nlines\"\n1,x\n", "--decode json", "--decode delimited"),
        (b"[\n{\"id\":0},\n{\"id\":1}\n]", "--decode regex --pattern ^(?<id>x)", "--decode json"),
        (
            b"id;v\n0;a\n1;b\n",
            "--decode delimited --fields id,v",
            "--decode delimited --fields id,v --delimiter ;",
        ),
        (b"Sales\n\nid,v,w\n0,a,b\n1,c,d\n", "--decode json", "--decode delimited"),
        (b"0,a\n1,b\n", "--decode delimited --fields id,v,w", "--decode delimited --fields id,v"),
        (
            b"0:a\n1:\xe9\n",
            "--decode regex --pattern (?<id>\\d):[aé] --encoding koi8-r",
            "--decode regex --pattern (?<id>\\d):[aé] --encoding latin1",
        ),
    ];
    for (input, wrong, right) in cases {
        println!("{wrong}");
        let site = Site::new();
        site.write("in", input);
        for _ in 0..2 {
            site.run(&format!("load in --to out/y=%Y {wrong}"))
                .says(1, "in:")
                .says(1, "dead letter");
        }
        site.run(&format!("load in --to out/y=%Y {right}")).says(0, "with 0 dead letters");
        site.run(&format!("load in --to out/y=%Y {right}")).says(0, "Skipped in");
        assert_eq!(site.ids("out"), [0, 1]);
        assert!(site.files("out", ".jsonl").is_empty());
    }
}

#[test]
fn a_line_that_stays_broken_fails_its_own_file_and_no_other() {
    let site = Site::new();
    site.write("bad", "{\"id\":0}\noops\n{\"id\":1,\"t\":1709622489}\noops\n");
    site.write("good", events(2..4));
    site.run("load bad --to out/y=%Y --time-field t").says(1, "with 3 dead letters");
    site.run("load good --to out/y=%Y").says(0, "with 0 dead letters");
    for tried in [3, 2] {
        site.run("load good bad --to out/y=%Y")
            .says(1, &format!("Tried {tried} dead letters again"))
            .says(1, "bad:4: ")
            .says(1, "with 2 dead letters");
    }
    assert_eq!(site.ids("out"), ids(0..4));
    let [file] = &site.files("out", ".jsonl")[..] else { panic!("no single file") };
    assert_eq!(fs::read_to_string(file).unwrap().lines().count(), 2);

    fs::remove_file(file).unwrap();
    site.run("load good bad --to out/y=%Y").says(0, "Skipped bad");
}

#[test]
fn the_letters_of_other_files_stay_in_their_file() {
    let site = Site::new();
    site.write("a", events(0..2));
    site.write("b", events(2..4));
    site.run("load a b --to out/y=%Y --time-field t").says(1, "with 4 dead letters");
    site.run("load b --to out/y=%Y").says(0, "Loaded 2 events");
    let [file] = &site.files("out", ".jsonl")[..] else { panic!("no single file") };
    assert_eq!(fs::read_to_string(file).unwrap().lines().count(), 2);
    site.run("load a b --to out/y=%Y").says(0, "Skipped b");
    assert_eq!(site.ids("out"), ids(0..4));
}

#[test]
fn again_takes_the_place_of_the_dead_letters() {
    let site = Site::new();
    site.write("in", events(0..2));
    site.run("load in --to out/y=%Y --time-field t").says(1, "");
    site.run("load in --to out/y=%Y --again").says(0, "Loaded 2 events");
    site.run("load in --to out/y=%Y").says(0, "Skipped in");
    assert_eq!(site.ids("out"), [0, 1]);
}

#[test]
fn what_a_stalled_load_left_is_not_read_under_another_files_names() {
    let site = Site::new();
    site.write("a.csv", "id,n,k\n0,70,a\n");
    site.write("b.csv", "n,id,k\n71,1,b\n");
    fs::create_dir(site.path("out")).unwrap();
    site.write("out/k=a", "");
    let load = |file| site.run(&format!("load {file} --to out/k=%{{k}} --decode delimited"));
    load("a.csv").says(1, "run the same command again");
    fs::remove_file(site.path("out/k=a")).unwrap();
    load("b.csv").says(1, "load its file again");
    assert_eq!(site.ids("out"), [1]);
    load("a.csv").says(0, "Loaded 1 event ");
    assert_eq!(site.ids("out"), [0, 1]);
}

/// The second line of each record is the same, so under JSON a row's looks like a dead letter.
#[test]
fn a_wrong_decoding_between_two_right_ones_changes_nothing() {
    let site = Site::new();
    for (count, decode, code) in [(1, "delimited", 0), (2, "json", 1), (3, "delimited", 0)] {
        let records: String = (0..count).map(|id| format!("{id},\"a\nb\"\n")).collect();
        site.write("in", format!("id,note\n{records}"));
        site.run(&format!("load in --to out --decode {decode}")).says(code, "");
    }
    assert_eq!(site.ids("out"), ids(0..3));
}
