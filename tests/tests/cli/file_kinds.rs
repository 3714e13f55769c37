//! `tail` and `spooldir` of files as people have them.

use std::fs;

use crate::inputs::{bzip2, tar, utf_16};
use crate::site::{events, eventually, gzip};
use crate::tailing::{Tailing, numbers};

const BOTH: [fn(&str) -> Tailing; 2] = [Tailing::tail, Tailing::spooldir];

#[test]
fn a_byte_order_mark_or_an_encoding_makes_text() {
    let marked = "\u{feff}Ċé\r\n€\n";
    for source in BOTH {
        for (keys, bytes, expected) in [
            ("", utf_16(marked, u16::to_le_bytes), "Ċé €"),
            ("encoding = 'gbk'", utf_16(marked, u16::to_be_bytes), "Ċé €"),
            ("encoding = 'utf-16be'", utf_16("\0\0a\nb\n", u16::to_be_bytes), "a b"),
            ("charset = 'UTF_16'", utf_16("a\nb\n", u16::to_be_bytes), "a b"),
            ("encoding = 'windows-1252'", b"\xe9\n\x80\n".into(), "é €"),
        ] {
            let site = source(keys);
            site.append("app.log", bytes);
            let _agent = site.start();
            site.expect(expected);
        }
        source("encoding = 'klingon'").run("check agent.toml").says(1, "app.encoding: there is no");
        let both = source("encoding = 'gbk'\ncharset = 'gbk'");
        both.run("check agent.toml").says(1, "another name for `encoding`");
    }
}

/// Version 1 stopped after the first byte of a line end.
#[test]
fn utf_16_is_read_on_from_an_odd_offset() {
    let site = Tailing::tail("flume_position_file = 'positions.json'");
    site.append("app.log", utf_16("\u{feff}a\nb\n", u16::to_le_bytes));
    let path = site.path("in/app.log");
    let inode = std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap());
    let positions = serde_json::json!([{ "inode": inode, "pos": 5, "file": path }]);
    site.write("positions.json", positions.to_string());
    let _agent = site.start();
    site.expect("b");
}

#[test]
fn adjacent_objects_are_events_however_long_their_line() {
    for source in BOTH {
        let site = source("max_line_size = 100");
        let objects = events(0..500);
        site.append("app.log", objects.replace('\n', "") + "\n{}{name}\n");
        let _agent = site.start();
        site.expect(&(objects.replace('\n', " ") + "{}{name}"));
    }
}

#[test]
fn a_hole_of_nuls_is_passed_over_and_named() {
    for source in BOTH {
        let (site, hole) = (source("max_line_size = 1000"), "\0".repeat(300_000));
        site.append("app.log", format!("{hole}a\n\0b\n{hole}c\n"));
        let mut agent = site.start();
        site.expect("a b c");
        agent.wait_for_words("app.log has NUL bytes before a line").unwrap();
    }
}

#[test]
fn what_is_no_text_is_left_alone_and_named() {
    for source in BOTH {
        let site = source("");
        site.append("a.log", tar("never\n"));
        site.append("b.log", b"PAR1\x15\x04\nnever\n");
        site.append("c.log", "ORC started\n");
        let mut agent = site.start();
        agent.wait_for_words("a.log is left alone: it is a tar archive").unwrap();
        agent.wait_for_words("b.log is left alone: it is a Parquet file").unwrap();
        site.wait_for(1);
        agent.stop().unwrap();
        assert_eq!(site.events(), ["ORC started"]);
        assert!(site.path("in/a.log").exists() && site.path("in/b.log").exists());
    }
}

#[test]
fn compressed_files_are_spooled_once_they_are_whole() {
    let (site, late) = (Tailing::spooldir("when_done = 'delete'"), gzip(numbers(3..2000)));
    site.append("a.gz", gzip("0\n"));
    site.append("b", bzip2(utf_16("\u{feff}1\n", u16::to_le_bytes)));
    site.append("c.zst", zstd::encode_all(&b"2"[..], 1).unwrap());
    site.append("empty.gz", gzip(""));
    site.append("late.gz", &late[..late.len() / 2]);
    site.append("logs.tgz", gzip(tar("never\n")));
    let mut agent = site.start();
    agent.wait_for_words("late.gz is left alone: it is damaged or cut off").unwrap();
    agent.wait_for_words("logs.tgz is left alone: it is a tar archive").unwrap();
    site.expect_in_any_order("0 1 2");
    site.append("late.gz", &late[late.len() / 2..]);
    eventually(|| site.files("in", "") == [site.path("in/logs.tgz")]);
    agent.stop().unwrap();
    site.expect_in_any_order(&numbers(0..2000));
}

#[test]
fn a_kept_compressed_file_is_read_on_after_kills_and_as_a_copy() {
    let site = Tailing::spooldir("when_done = 'keep'");
    site.edit_config("[sinks", "[channels.main]\nmax_size = '64KiB'\n[sinks");
    site.append("f.gz", gzip(numbers(0..20_000)));
    for count in [3000, 9000, 20_000] {
        let mut agent = site.start();
        site.wait_for(count);
        agent.kill().unwrap();
        if count == 9000 {
            fs::copy(site.path("in/f.gz"), site.path("copy")).unwrap();
            fs::rename(site.path("copy"), site.path("in/f.gz")).unwrap();
        }
    }
    site.append("g", numbers(20_000..20_001));
    let mut agent = site.start();
    site.wait_for(20_001);
    agent.stop().unwrap();
    assert!(site.events().join("\n") + "\n" == numbers(0..20_001));
}
