//! What users are told of files that cannot be read.

use std::fs;

use crate::site::{Site, events};

/// ORC with no rows, whose root type is `timestamp`.
const BARE_ORC: &[u8] = b"ORC\x22\x02\x08\x09\x08\x04\x28\x00\x04";

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    let site = Site::new();
    fs::create_dir(site.path("out")).unwrap();
    site.write("out/bare.orc", BARE_ORC);
    let cause = "bare values of type timestamp";
    let ran = site.run("cat out").says(1, "out/bare.orc").says(1, cause);
    assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
    site.pipe(b"{\"id\":1}", "load - --to out").says(0, "out/bare.orc").says(0, cause);
}

#[test]
fn a_panic_inside_a_reader_is_one_line_of_error() {
    let site = Site::new();
    site.pipe(events(0..3).as_bytes(), "load - --to out --compression none").says(0, "");
    let mut file = fs::read(&site.files("out", ".orc")[0]).unwrap();
    // orc-rust unwraps the writer's time zone.
    let zone = file.windows(3).position(|bytes| bytes == b"UTC").unwrap();
    file[zone] = b'X';
    site.write("odd.orc", file);
    let ran = site.run("cat odd.orc").says(1, "cannot read odd.orc").says(1, "the reader lacks");
    assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
}
