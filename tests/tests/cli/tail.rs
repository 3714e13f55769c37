//! `tail`: which files it reads, where it starts, and how they become events.

use std::os::unix::fs::MetadataExt;

use crate::tailing::{Tailing, numbers};

#[test]
fn files_that_are_alike_tiny_or_empty_are_tracked_apart_and_quietly() {
    let site = Tailing::tail("");
    let banner = numbers(0..600);
    for (name, text) in [("a.log", &*banner), ("b.log", &banner), ("c.log", "x"), ("d.log", "")] {
        site.append(name, text);
    }
    let mut agent = site.start();
    site.wait_for(1200);
    agent.kill().unwrap();
    let mut agent = site.start();
    ["a", "b", "c", "d"]
        .iter()
        .for_each(|name| site.append(&format!("{name}.log"), format!("{name}\n")));
    site.expect_in_any_order(&format!("{banner}{banner} a b xc d"));
    agent.stop().unwrap();
    assert!(!agent.stderr().contains(".log "), "{}", agent.stderr());
}

#[test]
fn an_unfinished_line_comes_once_and_whole_after_a_kill() {
    let site = Tailing::tail("");
    site.append("app.log", "\u{feff}a\r\n\r\nha");
    let mut agent = site.start();
    site.expect("a");
    agent.kill().unwrap();
    let _agent = site.start();
    site.append("app.log", "lf\r\n");
    site.expect("a half");
}

#[test]
fn an_unfinished_line_can_time_out() {
    let site = Tailing::tail("unfinished_line_timeout = '20ms'\nkeep_blank_lines = true");
    site.append("app.log", "a\n\nb");
    let _agent = site.start();
    site.expect("a  b");
}

#[test]
fn a_multiline_event_spans_a_kill_and_the_last_one_times_out() {
    let site = Tailing::tail("multiline = { start = '^E', timeout = '1h' }");
    site.append("app.log", "E1\nx\nE2\ny\n");
    let mut agent = site.start();
    site.expect("E1|x");
    agent.kill().unwrap();
    site.append("app.log", "z\nE3\nw\n");
    site.edit_config("1h", "20ms");
    let _agent = site.start();
    site.expect("E1|x E2|y|z E3|w");
}

#[test]
fn a_long_line_is_handled_once_across_a_kill() {
    for (policy, before, after) in [
        ("split", "a 0123", "a 0123 4567 89ab cd z"),
        ("truncate", "a 0123", "a 0123 z"),
        ("drop", "a", "a z"),
    ] {
        let site = Tailing::tail(&format!("max_line_size = 4\nlong_lines = '{policy}'"));
        site.append("app.log", "a\n01234567");
        let mut agent = site.start();
        site.expect(before);
        agent.wait_for_words("app.log has a line over `max_line_size`").unwrap();
        agent.kill().unwrap();
        site.append("app.log", "89abcd\nz\n");
        let _agent = site.start();
        site.expect(after);
    }
}

#[test]
fn a_line_larger_than_a_read_comes_whole() {
    let (site, line) = (Tailing::tail(""), "x".repeat(900_000));
    site.append("app.log", format!("a\n{line}\nz\n"));
    let agent = site.start();
    site.wait_for(3);
    drop(agent);
    assert!(site.events() == ["a", &line, "z"]);
}

#[test]
fn thousands_of_files_need_few_descriptors() {
    let site = Tailing::tail("paths = 'in/**/*.log'");
    let add = |first: u32| {
        (0..2000).for_each(|n| {
            site.append(&format!("{}/{n}.log", n % 7), numbers(first + n..first + n + 1))
        })
    };
    add(0);
    let _agent = site.start();
    site.wait_for(2000);
    add(2000);
    site.expect_in_any_order(&numbers(0..4000));
}

#[test]
fn groups_choose_files_and_give_headers() {
    let site = Tailing::tail(
        r#"paths = "in/*/x*"
        groups = { dir = "in", pattern = 'a\d', headers = { kind = "first" } }
        exclude = ["*.skip", "in/no/*"]
        basename_header = "name"
        offset_header = "at""#,
    );
    site.edit_config("\"out\"", "'out/k=%{kind}/%{name}/%{at}'");
    for name in ["a1x", "xa1", "sub/a1", "sub/x.skip", "no/x", ".hidden/x"] {
        site.append(name, "unwanted\n");
    }
    site.append("a1", "a\nb\n");
    site.append("sub/x", "c\n");
    let mut agent = site.start();
    site.wait_for(3);
    agent.stop().unwrap();
    site.expect_in_any_order("a b c");
    assert_eq!(site.lines("out/k=first/a1/2"), ["b"]);
}

#[test]
fn only_the_very_first_start_skips_to_the_end() {
    let site = Tailing::tail("start_at = 'end'");
    site.append("app.log", "old\nha");
    site.append("app.log.1", "older\n");
    site.start().stop().unwrap();
    site.append("app.log", "lf\n");
    site.append("new.log", "new\n");
    let _agent = site.start();
    site.expect_in_any_order("half new");
}

#[test]
fn flumes_positions_are_taken_over_once_they_can_be_read() {
    let site = Tailing::tail("flume_position_file = 'positions.json'");
    let entry = |name: &str| {
        site.append(name, format!("done\n{name}\n"));
        let path = site.path("in").join(name);
        serde_json::json!({ "inode": path.metadata().unwrap().ino(), "pos": 5, "file": path })
    };
    let positions = serde_json::json!([entry("a.log"), entry("b.log")]).to_string();
    site.rename("b.log", "b.log.1");
    site.append("b.log", "fresh\n");
    site.write("positions.json", &positions[..20]);
    let mut agent = site.start();
    agent.wait_for_words("positions.json: it is no JSON array").unwrap();
    site.write("whole.json", positions);
    std::fs::rename(site.path("whole.json"), site.path("positions.json")).unwrap();
    site.expect_in_any_order("a.log b.log fresh");
    agent.stop().unwrap();

    site.write("positions.json", "never read again");
    site.append("a.log", "more\n");
    let _agent = site.start();
    site.expect_in_any_order("a.log b.log fresh more");
}

#[test]
fn a_mistake_is_named_by_its_key() {
    for (site, expected) in [
        (Tailing::tail("paths = []"), "sources.app.paths: it is missing"),
        (Tailing::tail("paths = 'a/[b'"), "sources.app.paths: it is no glob"),
        (Tailing::tail("groups = { dir = 'a' }"), "sources.app.groups.pattern: it is missing"),
        (Tailing::tail("multiline.start = '('"), "multiline.start: it is no regular expression"),
        (Tailing::spooldir("charset = 'klingon'"), "sources.app.charset: there is no such"),
        (Tailing::spooldir("ignore = 'a)(b'"), "sources.app.ignore: it is no regular expression"),
    ] {
        site.run("check agent.toml").says(1, expected);
    }
}
