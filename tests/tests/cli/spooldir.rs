//! `spooldir`: what it reads, in which order, and what it does where Flume would halt.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use crate::inputs::tar;
use crate::site::{eventually, gzip};
use crate::tailing::Tailing;

/// Moves a whole file in.
fn deliver(site: &Tailing, name: &str, bytes: impl AsRef<[u8]>) {
    site.append(".new", bytes);
    site.rename(".new", name);
}

fn names(site: &Tailing) -> Vec<String> {
    let name = |path: std::path::PathBuf| {
        path.strip_prefix(site.path("in")).unwrap().display().to_string()
    };
    site.files("in", "").into_iter().map(name).collect()
}

#[test]
fn chosen_files_are_read_in_order_and_renamed() {
    for (order, expected) in [("oldest", "z1 z2 a"), ("youngest", "a z1 z2")] {
        let keys = "recursive = true\ninclude = '.*txt'\nignore = 'no.*'\nsuffix = '.done'";
        let site = Tailing::spooldir(&format!("{keys}\norder = '{order}'"));
        for (name, text, seconds) in [("z.txt", "z1\r\nz2", 1), ("sub/a.txt", "a\n", 2)] {
            site.append(name, text);
            let time = UNIX_EPOCH + Duration::from_secs(seconds);
            File::open(site.path("in").join(name)).unwrap().set_modified(time).unwrap();
        }
        [".h.txt", "b.txt2", "no.txt"].iter().for_each(|name| site.append(name, "unwanted\n"));
        let mut agent = site.start();
        eventually(|| {
            names(&site) == [".h.txt", "b.txt2", "no.txt", "sub/a.txt.done", "z.txt.done"]
        });
        agent.stop().unwrap();
        site.expect(expected);
    }
}

#[test]
fn a_reused_name_is_read_and_overwrites_nothing() {
    let site = Tailing::spooldir("");
    let mut agent = site.start();
    for count in [1, 2] {
        deliver(&site, "f", "same\n");
        eventually(|| site.files("in", ".COMPLETED").len() == count);
    }
    site.expect("same same");
    agent.wait_for_words("has the name of a finished file").unwrap();
}

#[test]
fn a_kept_file_is_read_on_or_again_only_when_it_changes() {
    let site = Tailing::spooldir("when_done = 'keep'");
    site.append("f", "a\n");
    let mut agent = site.start();
    site.expect("a");
    agent.kill().unwrap();
    site.append("f", "b\n");
    let mut agent = site.start();
    site.expect("a b");
    site.write("in/f", "c\nd\ne\n");
    site.expect("a b c d e");
    agent.wait_for_words("was overwritten").unwrap();
    assert_eq!(names(&site), ["f"]);
}

/// That is what a crash between the last commit and the deletion leaves.
#[test]
fn a_file_that_was_stored_but_not_put_away_is_not_read_again() {
    let site = Tailing::spooldir("when_done = 'keep'");
    site.append("f", "a\n");
    let mut agent = site.start();
    site.expect("a");
    agent.kill().unwrap();
    site.edit_config("keep", "delete");
    let mut agent = site.start();
    eventually(|| names(&site).is_empty());
    site.append("g.gz", gzip(tar("never\n")));
    agent.wait_for_words("g.gz is left alone").unwrap();
    agent.stop().unwrap();
    site.expect("a");
    assert_eq!((names(&site), site.records("spooldir")), (vec!["g.gz".into()], 0));
}

#[test]
fn charsets_become_utf_8_and_bad_bytes_halt_nothing() {
    let wide: Vec<_> = "\u{feff}Ċé\r\nb\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (keys, bytes, expected) in [
        ("charset = 'UTF-16'", &wide[..], "Ċé b"),
        ("charset = 'ISO-8859-1'\nkeep_cr = true", b"\xe9\x80\r\n", "é€\r"),
        ("charset = 'GBK'\nmax_line_chars = 2", b"a\xd6\xd0\xce\xc4\n", "a中 文"),
        ("charset = 'utf-8'", b"a\xffb\nc\n", "a\u{fffd}b c"),
        ("charset = 'utf-8'\non_bad_bytes = 'ignore'", b"a\xffb\nc\n", "ab c"),
    ] {
        let site = Tailing::spooldir(keys);
        site.append("f", bytes);
        let _agent = site.start();
        site.expect(expected);
    }
}

#[test]
fn a_missing_folder_is_reported_and_waited_for() {
    let site = Tailing::spooldir("");
    fs::remove_dir(site.path("in")).unwrap();
    let mut agent = site.start();
    agent.wait_for_words("source app: cannot read").unwrap();
    deliver(&site, "f", "a\n");
    site.expect("a");
}
