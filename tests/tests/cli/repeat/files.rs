//! What can happen to an input.

use std::fs;

use super::{ids, numbered};
use crate::site::{Site, events, gzip};

const AS_TEXT: &str = "--to out --decode text --format text";

fn sorted<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut lines: Vec<_> = texts.into_iter().flat_map(str::lines).map(String::from).collect();
    lines.sort();
    lines
}

fn table(site: &Site) -> Vec<String> {
    sorted([site.lines("out").join("\n").as_str()])
}

#[test]
fn a_file_that_grew_gives_only_its_new_part() {
    let site = Site::new();
    for (end, added) in [(1, "1 event "), (20, "19 events"), (100_000, "99,980 events")] {
        site.write("in", events(0..end));
        site.run("load in --to out").says(0, &format!("Loaded {added}"));
    }
    site.write("in.1.gz", gzip(events(0..100_003)));
    site.write("in", events(100_003..100_005));
    site.run("load in in.1.gz --to out").says(0, "Resumed in.1.gz").says(0, "Loaded 5 events");
    assert_eq!(site.ids("out"), ids(0..100_005));
}

#[test]
fn another_way_of_saving_the_same_events_is_skipped() {
    let (site, lines) = (Site::new(), events(0..50));
    site.write("in", &lines);
    site.run("load in --to out").says(0, "50 events");
    let forms = [
        gzip(&lines),
        zstd::encode_all(lines.as_bytes(), 0).unwrap(),
        format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n")).into(),
        lines.replace('\n', "\r").into(),
        lines.trim_end().into(),
        format!("[{}]", lines.trim_end().replace('\n', ",")).into(),
        format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for form in forms {
        site.write("other", form);
        site.run("load other --to out").says(0, "Skipped other: already loaded, with 50 events");
    }
    assert_eq!(site.ids("out"), ids(0..50));
}

#[test]
fn a_file_that_was_cut_anywhere_is_completed() {
    let pretty = |id| format!("{{\n  \"id\": {id},\n  \"s\": \"é\"\n}}");
    let array = format!("[\n{}\n]", (0..3).map(pretty).collect::<Vec<_>>().join(",\n"));
    let csv = "id,note,end\n0,\"a\nb\",\n1,\"c\nd\ne\",\n2,f,\n";
    let forms = [
        (events(0..3).into_bytes(), "", 0),
        (array.into(), "", 0),
        ((0..3).map(pretty).collect::<Vec<_>>().join("\n").into(), "", 0),
        (gzip(events(0..3)), "", 10),
        (csv.into(), " --decode delimited", 12),
    ];
    for (whole, flags, first_cut) in forms {
        let (site, command) = (Site::new(), format!("load in --to out{flags}"));
        for len in (first_cut..whole.len()).step_by(5) {
            site.write("in", &whole[..len]);
            site.run(&command);
        }
        site.write("in", &whole);
        site.run(&command).says(0, "with 0 dead letters");
        assert_eq!(site.ids("out"), [0, 1, 2], "{}", whole.escape_ascii());
    }
}

#[test]
fn a_last_line_that_landed_without_its_end_never_lands_again() {
    let site = Site::new();
    for (text, code, says) in [
        ("one\ntwo", 0, "2 events"),
        ("one\ntwo\nthr", 0, "1 event "),
        ("one\ntwo\nthree\nfour\n", 1, "in: line 3 was loaded before it was complete"),
        ("one\ntwo\nthree\nfour\n", 0, "Skipped in"),
    ] {
        site.write("in", text);
        site.run(&format!("load in {AS_TEXT}")).says(code, says);
    }
    assert_eq!(site.lines("out"), ["one", "two", "thr", "four"]);
}

#[test]
fn a_command_may_name_a_file_and_its_longer_copy_in_any_order() {
    let whole = numbered(0..40);
    for order in ["torn short whole", "whole short torn", "short torn whole torn"] {
        let site = Site::new();
        site.write("whole", &whole);
        site.write("short", numbered(0..19));
        site.write("torn", &whole[..numbered(0..29).len() + 4]);
        for _ in 0..2 {
            site.run(&format!("load {order} {AS_TEXT}")).says(0, "");
            assert_eq!(table(&site), sorted([&*whole]), "{order}");
        }
    }
}

#[test]
fn an_older_copy_is_skipped_or_else_refused_where_nothing_can_tell() {
    let site = Site::new();
    site.write("in", events(0..1000));
    site.run("load in --to out").says(0, "");
    site.write("old", events(0..21));
    site.run("load old --to out").says(0, "Skipped old");
    fs::rename(site.path("in"), site.path("moved")).unwrap();
    site.run("load old moved --to out").says(0, "Skipped old");

    fs::remove_file(site.path("moved")).unwrap();
    site.run("load old --to out").says(1, "may be an older copy").says(1, "--again");
    site.write("old", events(0..7));
    site.run("load old --to out").says(0, "Skipped old");
    site.write("old", events(0..900));
    site.run("load old --to out").says(0, "is taken for an older copy");
    assert_eq!(site.ids("out"), ids(0..1000));
}

#[test]
fn files_that_start_alike_all_load_whole() {
    for banner_lines in [1, 17, 200] {
        let (site, banner) = (Site::new(), numbered(0..banner_lines));
        let bodies = ["a1\na2\na3\na4\na5\n", "b1\n", "c1", "d1\nd2", "e1\nbye\n", "f1\nbye\n"];
        let texts = bodies.map(|body| format!("{banner}{body}"));
        for (text, name) in texts.iter().zip(["a", "b", "c", "d", "e", "f"]) {
            site.write(name, text);
        }
        site.run(&format!("load a {AS_TEXT}")).says(0, "");
        site.run(&format!("load b {AS_TEXT}"))
            .says(0, "goes on differently, so all of it is loaded");
        for _ in 0..2 {
            site.run(&format!("load c d e f a b {AS_TEXT}")).says(0, "");
            assert_eq!(table(&site), sorted(texts.iter().map(String::as_str)), "{banner_lines}");
        }
    }
}

#[test]
fn a_rotated_log_with_a_dated_banner_is_a_new_file() {
    let site = Site::new();
    let day = |day: u64| {
        format!(
            "#version 1\n#opened {day}\n#fields a\n#types int\n{}",
            numbered(day * 9..day * 9 + 3)
        )
    };
    for number in 0..3 {
        site.write("app.log", day(number));
        site.run(&format!("load app.log {AS_TEXT}")).says(0, "Loaded 7 events");
    }
}

#[test]
fn an_edited_file_is_refused_until_it_is_asked_for() {
    let (site, lines) = (Site::new(), events(0..1000));
    site.write("in", &lines);
    site.run("load in --to out").says(0, "");
    let line = |id| events(id..id + 1);
    for id in [0, 5, 500, 900] {
        for new in [String::new(), line(5000), line(id) + &line(5000)] {
            site.write("in", lines.replace(&line(id), &new));
            site.run("load in --to out").says(1, "in: it was edited after it was loaded");
        }
    }
    site.write("in", lines.replace(&line(999), &line(5000)));
    site.run("load in --to out").says(1, "in: it was edited after it was loaded");
    site.write("fixed", lines.replace(&line(500), &line(5000)));
    site.run("load fixed --to out").says(1, "fixed: it is an edited copy of");
    assert_eq!(site.ids("out"), ids(0..1000));
    site.run("load fixed --to out --again").says(0, "Loaded 1,000 events");
    site.run("load fixed --to out").says(0, "Skipped fixed");
}

#[test]
fn a_file_that_reports_no_size_is_still_read() {
    Site::new().run(&format!("load /proc/version {AS_TEXT}")).says(0, "Loaded 1 event ");
}

#[test]
fn a_file_that_lost_more_lines_than_it_gained_is_no_older_copy_of_itself() {
    let site = Site::new();
    site.write("in", events(0..1000));
    site.run("load in --to out").says(0, "");
    site.write("in", events(0..800) + &events(900..1050));
    site.run("load in --to out").says(1, "it was edited after it was loaded");
}

#[test]
fn equal_rows_under_another_header_are_other_events() {
    let site = Site::new();
    site.write("errors", "id,errors\n1,0\n2,0\n");
    site.write("refunds", "id,refunds\n1,0\n2,0\n3,7\n");
    for file in ["errors", "refunds", "errors", "refunds"] {
        site.run(&format!("load {file} --to out --decode delimited")).says(0, "");
    }
    assert_eq!(site.ids("out"), [1, 1, 2, 2, 3]);
}

#[test]
fn a_new_log_with_a_long_banner_loads_beside_its_rotated_predecessor() {
    let site = Site::new();
    let (old, new) = (numbered(0..60), numbered(0..40) + &numbered(100..600));
    site.write("app.log", &old);
    site.run(&format!("load app.log {AS_TEXT}")).says(0, "");
    site.write("app.log.1", &old);
    site.write("app.log", &new);
    site.run(&format!("load app.log app.log.1 {AS_TEXT}")).says(0, "");
    assert_eq!(table(&site), sorted([&*old, &*new]));
}

#[test]
fn sibling_tables_each_get_the_file() {
    let site = Site::new();
    site.write("in", events(0..1));
    for to in ["views-%Y", "clicks-%Y", "%Y/web", "views-%y"] {
        site.run(&format!("load in --to out/{to}")).says(0, "");
    }
    assert_eq!(site.ids("out"), [0; 3]);
}
