//! `tail` while files are renamed, truncated, replaced and removed.

use std::fs::{self, File};
use std::io::Write;

use crate::site::gzip;
use crate::tailing::{Tailing, numbers};

/// A stopped agent that has read `a`.
fn after_first_line(keys: &str) -> Tailing {
    let site = Tailing::tail(keys);
    site.append("app.log", "a\n");
    let mut agent = site.start();
    site.expect("a");
    agent.stop().unwrap();
    site
}

#[test]
fn a_renamed_file_is_followed_to_its_unfinished_end() {
    let site = Tailing::tail("rotated_timeout = '1h'");
    site.append("app.log", "a\n");
    let mut agent = site.start();
    site.expect("a");
    site.rename("app.log", "old");
    site.append("app.log", "b\n");
    site.expect("a b");
    site.append("old", "late\nlast");
    site.expect("a b late");
    site.edit_config("1h", "10ms");
    agent.reload().unwrap();
    site.expect("a b late last");
}

#[test]
fn the_unfinished_end_of_a_file_comes_once_the_file_is_renamed_and_quiet() {
    let site = Tailing::tail("rotated_timeout = '10ms'");
    site.append("app.log", "a\nlast");
    let _agent = site.start();
    site.expect("a");
    site.rename("app.log", "old");
    site.expect("a last");
}

#[test]
fn rotations_while_stopped_are_read_oldest_first_whether_or_not_they_match() {
    for paths in ["", "paths = 'in/app.log*'"] {
        for rotate in [Tailing::rename, Tailing::copy_truncate] {
            let site = after_first_line(paths);
            site.append("app.log", "b\n");
            rotate(&site, "app.log", "app.log.1");
            site.append("app.log", "unseen\n");
            site.rename("app.log.1", "app.log.2");
            rotate(&site, "app.log", "app.log.1");
            site.append("app.log", "regrown-past-the-offset\n");
            // Times may be too coarse to tell these writes apart.
            for (name, seconds) in [("app.log.1", 1), ("app.log", 2)] {
                let time = std::time::SystemTime::now() + std::time::Duration::from_secs(seconds);
                File::open(site.path("in").join(name)).unwrap().set_modified(time).unwrap();
            }
            let mut agent = site.start();
            site.expect("a b unseen regrown-past-the-offset");
            agent.stop().unwrap();
            assert!(!agent.stderr().contains("WARN"), "{}", agent.stderr());
        }
    }
}

#[test]
fn rotations_behind_a_full_log_lose_nothing() {
    let site = Tailing::tail("");
    site.edit_config("[sinks", "[channels.main]\nmax_size = '64KiB'\n[sinks");
    site.write("out", "blocks the sink");
    site.append("app.log", numbers(0..10_000));
    let mut agent = site.start();
    agent.wait_for_words("sink lake").unwrap();
    site.rename("app.log", "app.log.1");
    site.append("app.log", numbers(10_000..11_000));
    site.copy_truncate("app.log", "app.log.2");
    site.append("app.log", numbers(11_000..12_000));
    fs::remove_file(site.path("out")).unwrap();
    site.expect_in_any_order(&numbers(0..12_000));
}

#[test]
fn a_copy_that_lacks_the_last_lines_read_is_not_read_again() {
    let site = Tailing::tail("paths = 'in/app.log*'");
    site.append("app.log", "a\n");
    let _agent = site.start();
    site.expect("a");
    site.append("app.log.1", "a\n");
    site.append("app.log", "b\n");
    site.expect("a b");
    site.write("in/app.log", "c\n");
    site.expect("a b c");
    site.append("app.log", "d\n");
    site.expect("a b c d");
}

#[test]
fn a_truncation_without_a_copy_is_reported_even_if_the_file_has_regrown() {
    let site = after_first_line("");
    site.write("in/app.log", "b\nc\n");
    let mut agent = site.start();
    site.expect("a b c");
    agent.wait_for_words("app.log was truncated or overwritten").unwrap();
}

#[test]
fn the_zeros_left_by_a_writer_that_does_not_append_are_skipped() {
    let site = Tailing::tail("");
    let mut writer = File::create(site.path("in/app.log")).unwrap();
    writer.write_all(b"a\n").unwrap();
    let _agent = site.start();
    site.expect("a");
    site.copy_truncate("app.log", "app.log.1");
    writer.write_all(b"b\n").unwrap();
    site.expect("a b");
}

/// Most file systems give the new file the inode that was just freed.
#[test]
fn a_new_file_in_place_of_a_removed_one_is_read_from_its_start() {
    let site = after_first_line("paths = 'in/*'");
    fs::remove_file(site.path("in/app.log")).unwrap();
    site.append("app.log", "b\nc\n");
    site.append("misnamed", [gzip("a\n"), b"\n".into()].concat());
    let mut agent = site.start();
    agent.wait_for_words("app.log was removed, compressed or moved").unwrap();
    agent.wait_for_words("misnamed is compressed").unwrap();
    site.expect("a b c");
}

#[test]
fn a_file_restored_from_a_copy_is_read_on() {
    let site = Tailing::tail("");
    site.append("app.log", numbers(0..1000));
    let _agent = site.start();
    site.wait_for(1000);
    site.append("new", numbers(0..1001));
    site.rename("new", "app.log");
    site.expect_in_any_order(&numbers(0..1001));
}

#[test]
fn a_file_behind_a_link_is_finished_where_it_was_rotated() {
    let site = Tailing::tail("");
    site.append("pod/0.txt", "a\n");
    std::os::unix::fs::symlink("pod/0.txt", site.path("in/app.log")).unwrap();
    let mut agent = site.start();
    site.expect("a");
    agent.kill().unwrap();
    site.append("pod/0.txt", "b\n");
    site.rename("pod/0.txt", "pod/0.txt.20270102-030405");
    site.append("pod/0.txt", "c\n");
    let _agent = site.start();
    site.expect("a b c");
}

#[test]
fn a_removed_file_is_forgotten_and_a_rotated_one_is_not() {
    let site = after_first_line("rotated_timeout = '10ms'");
    site.append("gone.log", "b\n");
    let mut agent = site.start();
    site.expect("a b");
    agent.stop().unwrap();
    assert_eq!(site.records("tail"), 2);
    fs::remove_file(site.path("in/gone.log")).unwrap();
    site.rename("app.log", "app.log.1");
    crate::site::eventually(|| {
        let mut agent = site.start();
        agent.wait_for(std::time::Duration::from_millis(100)).unwrap();
        agent.stop().unwrap();
        site.records("tail") == 1
    });
    site.expect("a b");
}
