//! `tail` while files are rotated and compressed, and while multiline events span the rotations.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use logweir::wal::{Channel, Transaction};
use logweir_crashtest::real::Agent;

use crate::inputs::bzip2;
use crate::site::{eventually, gzip};
use crate::tailing::{Tailing, numbers};

type Codec = (&'static str, fn(Vec<u8>) -> Vec<u8>);
const GZIP: Codec = ("gz", gzip);
const CODECS: [Codec; 3] =
    [GZIP, ("bz2", bzip2), ("zst", |text| zstd::encode_all(&text[..], 1).unwrap())];

/// A stopped agent that has read `text`.
fn after(text: &str, keys: &str) -> Tailing {
    let site = Tailing::tail(keys);
    site.append("app.log", text);
    let mut agent = site.start();
    site.wait_for(text.lines().count());
    agent.stop().unwrap();
    site
}

/// Its time is `seconds` ahead, since times may be too coarse to tell the files of a test apart.
fn compress(site: &Tailing, from: &str, to: &str, (ending, pack): Codec, seconds: u64) {
    let (from, to) = (site.path("in").join(from), site.path("in").join(format!("{to}.{ending}")));
    fs::write(&to, pack(fs::read(&from).unwrap())).unwrap();
    let time = SystemTime::now() + Duration::from_secs(seconds);
    File::open(to).unwrap().set_modified(time).unwrap();
    fs::remove_file(from).unwrap();
}

/// Stops the agent once two marker lines show that it has polled, and returns the other events.
fn stop_after_two_polls(site: &Tailing, agent: &mut Agent) -> String {
    for name in ["one.log", "two.log"] {
        let count = || site.events().iter().filter(|event| *event == "mark").count();
        let before = count();
        site.append(name, "mark\n");
        eventually(|| count() > before);
    }
    agent.stop().unwrap();
    site.events().iter().filter(|event| *event != "mark").map(|it| format!("{it}\n")).collect()
}

#[track_caller]
fn expect_quietly(site: &Tailing, agent: &mut Agent, expected: &str) {
    site.wait_for(expected.lines().count());
    assert!(stop_after_two_polls(site, agent) == expected, "{:?}", site.events());
    assert!(!agent.stderr().contains("WARN"), "{}", agent.stderr());
}

#[test]
fn files_that_were_compressed_while_stopped_are_read_once_and_oldest_first() {
    for (codec, read) in CODECS.into_iter().zip([1, 2000, 300]) {
        let site = after(&numbers(0..read), "");
        site.append("app.log.9.gz", gzip("history\n"));
        let long_ago = SystemTime::now() - Duration::from_secs(3600);
        File::open(site.path("in/app.log.9.gz")).unwrap().set_modified(long_ago).unwrap();
        for (lines, name, seconds) in [
            (read..3000, "app.log.3", 1),
            (3000..3001, "app.log.2", 2),
            (3001..4000, "app.log.1", 3),
        ] {
            site.append("app.log", numbers(lines));
            compress(&site, "app.log", name, codec, seconds);
        }
        site.append("app.log", numbers(4000..4010));
        expect_quietly(&site, &mut site.start(), &numbers(0..4010));

        // Neither a new name nor a new inode makes a new file of it.
        let name = |number: u32| format!("app.log.{number}.{}", codec.0);
        site.rename(&name(3), &name(4));
        fs::copy(site.path("in").join(name(1)), site.path("in").join(name(3))).unwrap();
        fs::remove_file(site.path("in").join(name(1))).unwrap();
        expect_quietly(&site, &mut site.start(), &numbers(0..4010));
    }
}

#[test]
fn other_ways_of_rotating_are_followed_into_their_compressed_files() {
    for (keys, unseen, names) in [
        ("", "app.log", ["app-2027-01-02T03.log", "app-2027-01-02T04.log"]),
        (
            "paths = ['in/app.log*', 'in/*.log']\nexclude = '*.gz'",
            "app.log",
            ["app.log.2", "app.log.1"],
        ),
        ("", "day2.log", ["app.log", "day2.log"]),
    ] {
        let site = after("a\n", keys);
        site.append("app.log", "b\n");
        compress(&site, "app.log", names[0], GZIP, 1);
        site.append(unseen, "c\n");
        compress(&site, unseen, names[1], GZIP, 2);
        expect_quietly(&site, &mut site.start(), "a\nb\nc\n");
    }
}

#[test]
fn a_truncated_file_is_finished_from_its_compressed_copy() {
    let site = after("head\na\n", "");
    site.append("app.log", "b\n");
    site.copy_truncate("app.log", "app.log.2");
    compress(&site, "app.log.2", "app.log.2", GZIP, 0);
    site.append("app.log", "head\n");
    site.copy_truncate("app.log", "app.log.1");
    let later = SystemTime::now() + Duration::from_secs(1);
    File::open(site.path("in/app.log.1")).unwrap().set_modified(later).unwrap();
    site.append("app.log", "c\n");
    expect_quietly(&site, &mut site.start(), "head\na\nb\nhead\nc\n");
}

#[test]
fn a_file_that_is_compressed_under_its_eyes_is_not_read_again() {
    let site = Tailing::tail("rotated_timeout = '10ms'");
    site.append("app.log", numbers(0..1000));
    let mut agent = site.start();
    site.wait_for(1000);
    site.rename("app.log", "app.log.1");
    site.append("app.log", numbers(1000..1001));
    site.wait_for(1001);
    let packed = gzip(numbers(0..1000));
    for part in packed.chunks(packed.len() / 3) {
        site.append("app.log.1.gz", part);
        agent.wait_for(Duration::from_millis(50)).unwrap();
    }
    fs::remove_file(site.path("in/app.log.1")).unwrap();
    agent.wait_for(Duration::from_millis(100)).unwrap();
    expect_quietly(&site, &mut agent, &numbers(0..1001));

    // As someone does who wants to search it.
    site.append("app.log.1", numbers(0..1000));
    expect_quietly(&site, &mut site.start(), &numbers(0..1001));
    fs::remove_file(site.path("in/app.log.1.gz")).unwrap();
    expect_quietly(&site, &mut site.start(), &numbers(0..1001));
}

#[test]
fn files_that_are_compressed_behind_a_full_log_outlast_a_kill() {
    let site = Tailing::tail("");
    site.edit_config("[sinks", "[channels.main]\nmax_size = '64KiB'\n[sinks");
    site.write("out", "blocks the sink");
    site.append("app.log", numbers(0..10_000));
    let mut agent = site.start();
    agent.wait_for_words("sink lake").unwrap();
    compress(&site, "app.log", "app.log.2", GZIP, 1);
    site.append("app.log", numbers(10_000..20_000));
    compress(&site, "app.log", "app.log.1", GZIP, 2);
    site.append("app.log", numbers(20_000..20_010));
    fs::remove_file(site.path("out")).unwrap();
    for count in [4000, 13_000] {
        site.wait_for(count);
        agent.kill().unwrap();
        agent = site.start();
    }
    site.wait_for(20_010);
    assert!(stop_after_two_polls(&site, &mut agent) == numbers(0..20_010));
}

#[test]
fn lines_that_are_gone_always_bring_a_warning() {
    let cut_off = |text: Vec<u8>| gzip(&text).split_last_chunk::<8>().unwrap().0.into();
    let xz = |_| b"\xfd7zXZ\0\0\x04".into();
    for (codec, warning, expected) in [
        (None, "app.log was removed", "a\n"),
        (Some(("xz", xz as _)), "no copy that can be read lies beside it", "a\n"),
        (Some(("gz", cut_off as _)), "app.log.1.gz is damaged or cut off", "a\nb\n"),
    ] {
        let site = after("a\n", "rotated_timeout = '10ms'");
        site.append("app.log", "b\n");
        match codec {
            Some(codec) => compress(&site, "app.log", "app.log.1", codec, 1),
            None => fs::remove_file(site.path("in/app.log")).unwrap(),
        }
        let mut agent = site.start();
        agent.wait_for_words(warning).unwrap();
        assert_eq!(stop_after_two_polls(&site, &mut agent), expected);
    }
}

#[test]
fn a_file_that_was_empty_at_the_stop_is_read_from_its_compressed_copy() {
    let site = Tailing::tail("rotated_timeout = '1ms'");
    site.append("app.log", "");
    stop_after_two_polls(&site, &mut site.start());
    site.append("app.log", "a\n");
    compress(&site, "app.log", "app.log.1", GZIP, 0);
    let mut agent = site.start();
    agent.wait_for_words("app.log was rotated before any of it was read").unwrap();
    assert_eq!(stop_after_two_polls(&site, &mut agent), "a\n");

    // While an earlier file is there, rotation has removed nothing.
    site.append("app.log", "");
    stop_after_two_polls(&site, &mut site.start());
    site.rename("app.log.1.gz", "app.log.2.gz");
    site.append("app.log", "b\n");
    compress(&site, "app.log", "app.log.1", GZIP, 2);
    expect_quietly(&site, &mut site.start(), "a\nb\n");
}

/// Version 1 forgot a file once it was compressed, and a compressor may give it a later time.
#[test]
fn what_version_1_has_read_and_forgotten_is_not_read_again() {
    for is_rotated_since in [false, true] {
        let site = after("b\n", "");
        let mut version_1 = Transaction::new();
        version_1.set_progress("tail/app", &[1]);
        let channel = Channel::open(site.path("data/main"), Default::default()).unwrap();
        channel.commit(&mut version_1).unwrap();
        channel.close().unwrap();
        drop(channel);
        site.append("app.log.3", "forgotten\n");
        compress(&site, "app.log.3", "app.log.3", GZIP, 1);
        for (line, name, seconds) in [("c\n", "app.log.2", 2), ("d\n", "app.log.1", 3)] {
            site.append("app.log", line);
            if is_rotated_since {
                compress(&site, "app.log", name, GZIP, seconds);
            }
        }
        for _ in 0..2 {
            expect_quietly(&site, &mut site.start(), "b\nc\nd\n");
        }
    }
}

#[test]
fn a_multiline_event_across_rotations_is_one_event() {
    let compressing = |site: &Tailing, from: &str, to: &str| compress(site, from, to, GZIP, 0);
    for rotate in [Tailing::rename, Tailing::copy_truncate, compressing] {
        let site = Tailing::tail("multiline = { start = '^E', timeout = '1h' }");
        site.append("app.log", "E1\nE2\na\n");
        let mut agent = site.start();
        site.expect("E1");
        rotate(&site, "app.log", "app.log.1");
        site.append("app.log", "b\nE3\nc\n");
        site.expect("E1 E2|a|b");
        agent.kill().unwrap();

        rotate(&site, "app.log", "app.log.2");
        site.append("app.log", "d\n");
        rotate(&site, "app.log", "app.log.3");
        let name = site.files("in", "").pop().unwrap();
        File::open(name).unwrap().set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
        site.append("app.log", "e\n");
        // It may be stopped while all of the event waits in its progress.
        let mut agent = site.start();
        agent.wait_for(Duration::from_millis(100)).unwrap();
        agent.kill().unwrap();
        rotate(&site, "app.log", "app.log.4");
        let name = site.files("in", "").pop().unwrap();
        File::open(name).unwrap().set_modified(SystemTime::now() + Duration::from_secs(2)).unwrap();
        site.append("app.log", "f\nE4\n");
        let mut agent = site.start();
        site.wait_for(3);
        rotate(&site, "app.log", "app.log.5");
        site.append("app.log", "g\nE5\n");
        site.wait_for(4);
        agent.stop().unwrap();
        site.expect("E1 E2|a|b E3|c|d|e|f E4|g");
    }
}

#[test]
fn the_last_event_of_a_rotated_file_lands_before_the_next_with_its_own_offset() {
    let site = Tailing::tail("multiline = { start = '^E', timeout = '1h' }\noffset_header = 'at'");
    site.edit_config("\"out\"", "'out/%{at}'");
    site.append("app.log", "E1\nE2\n");
    let mut agent = site.start();
    site.expect("E1");
    site.rename("app.log", "app.log.1");
    site.append("app.log", "E3\nE4\n");
    site.wait_for(3);
    agent.stop().unwrap();
    site.expect_in_any_order("E1 E2 E3");
    assert_eq!([site.lines("out/0"), site.lines("out/3")], [vec!["E1", "E3"], vec!["E2"]]);
}
