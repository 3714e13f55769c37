//! Cutting a growing file into lines and multiline events, and Flume's position file.

#![no_main]

use encoding_rs::Encoding;
use logweir::fuzzing::{Charset, FileSplitter, FlumePosition, InputEnd, read_flume_positions};
use logweir::source::{BadBytes, LongLines};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check_positions(input);
    let [flags, limits, file @ ..] = input else { return };
    let (flags, limits) = (usize::from(*flags), usize::from(*limits));
    let name = ["", "utf-8", "latin1", "gbk", "utf-16le", "utf-16be"][flags / 8 % 6];
    let charset = Encoding::for_label(name.as_bytes()).map_or(Charset::Raw, Charset::Other);
    let is_indented: &dyn Fn(&str) -> bool = &|line| line.starts_with(' ');
    for long_lines in [LongLines::Split, LongLines::Truncate, LongLines::Drop] {
        let splitter = FileSplitter {
            charset: charset.of_file(file).0,
            bytes_max: 4 + limits % 32,
            chars_max: 1 + limits / 32 * 5,
            long_lines,
            keeps_blank_lines: flags & 1 != 0,
            keeps_cr: flags & 2 != 0,
            joins: (flags & 4 != 0).then_some(is_indented),
            splits_objects: false,
        };
        let whole = events(&splitter, file, usize::MAX);
        assert_eq!(events(&splitter, file, 1 + file.len() % 7), whole);
        for event in &whole {
            assert!(event.len() <= splitter.bytes_max);
            let text = splitter.charset.decode(event, BadBytes::Replace).0;
            assert!(splitter.charset == Charset::Raw || str::from_utf8(&text).is_ok());
        }
        if long_lines == LongLines::Split {
            let is_content = |byte: &u8| !b"\r\n\0".contains(byte);
            let kept = whole.concat().into_iter().filter(is_content);
            assert!(kept.eq(file.iter().copied().filter(is_content)));
        }
    }
});

/// The file grows by `step` bytes at a time, and a transaction takes `step` events.
fn events<'a>(splitter: &FileSplitter<'_>, file: &'a [u8], step: usize) -> Vec<&'a [u8]> {
    let (mut events, mut offset, mut is_in_long_line) = (Vec::new(), 0, false);
    for size in (0..file.len()).step_by(step).chain([file.len()]) {
        let end = if size == file.len() { InputEnd::Final } else { InputEnd::Open };
        loop {
            let bytes = &file[offset..size];
            let cut = splitter.split(bytes, is_in_long_line, end, |event| {
                events.push(&bytes[event]);
                !events.len().is_multiple_of(step)
            });
            (offset, is_in_long_line) = (offset + cut.bytes, cut.is_in_long_line);
            if cut.bytes == 0 {
                break;
            }
        }
    }
    assert_eq!(offset, file.len());
    events
}

fn check_positions(input: &[u8]) {
    let Ok(positions) = read_flume_positions(input) else { return };
    let entry = |at: &FlumePosition| serde_json::json!({ "inode": at.inode, "pos": at.offset, "file": at.path });
    let written = serde_json::Value::from_iter(positions.iter().map(entry)).to_string();
    assert_eq!(read_flume_positions(written.as_bytes()), Ok(positions));
}
