use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PLAIN: FileSplitter<'_> = FileSplitter {
    charset: Charset::Raw,
    bytes_max: 8,
    chars_max: usize::MAX,
    long_lines: LongLines::Split,
    keeps_blank_lines: false,
    keeps_cr: false,
    joins: None,
    splits_objects: false,
};
const JOINING: FileSplitter<'_> =
    FileSplitter { joins: Some(&|line| line.starts_with(' ')), ..PLAIN };

/// The file grows by `step` bytes at a time, and a transaction takes `room` events.
fn events(
    splitter: &FileSplitter<'_>,
    file: &[u8],
    step: usize,
    room: usize,
    last: InputEnd,
) -> Vec<Vec<u8>> {
    let (mut events, mut offset, mut is_in_long_line) = (Vec::new(), 0, false);
    for size in (0..file.len()).step_by(step).chain([file.len()]) {
        let end = if size == file.len() { last } else { InputEnd::Open };
        loop {
            let bytes = &file[offset..size];
            let cut = splitter.split(bytes, is_in_long_line, end, |event| {
                events.push(bytes[event].to_vec());
                !events.len().is_multiple_of(room)
            });
            (offset, is_in_long_line) = (offset + cut.bytes, cut.is_in_long_line);
            if cut.bytes == 0 {
                break;
            }
        }
    }
    events
}

fn joined(splitter: FileSplitter<'_>, file: &str, end: InputEnd) -> String {
    String::from_utf8(events(&splitter, file.as_bytes(), 99, 99, end).join(&b'|')).unwrap()
}

#[test]
fn line_ends_and_blank_lines_go_unless_they_are_kept() {
    assert_eq!(joined(PLAIN, "a\r\n\nb\nc", InputEnd::Quiet), "a|b");
    assert_eq!(joined(PLAIN, "a\r\n\nb\nc", InputEnd::Final), "a|b|c");
    let keeping = FileSplitter { keeps_blank_lines: true, keeps_cr: true, ..PLAIN };
    assert_eq!(joined(keeping, "a\r\n\nb\n", InputEnd::Final), "a\r||b");
}

#[test]
fn a_long_line_is_cut_between_characters() {
    let file = "12345678\r\n1234567é90\nz\n";
    for (long_lines, expected) in [
        (LongLines::Split, "12345678|1234567|é90|z"),
        (LongLines::Truncate, "12345678|1234567|z"),
        (LongLines::Drop, "12345678|z"),
    ] {
        assert_eq!(joined(FileSplitter { long_lines, ..PLAIN }, file, InputEnd::Open), expected);
    }
    assert_eq!(
        joined(FileSplitter { chars_max: 2, ..PLAIN }, "éé\néaé\n", InputEnd::Open),
        "éé|éa|é"
    );
    let gbk = FileSplitter { charset: Charset::Other(encoding_rs::GBK), bytes_max: 4, ..PLAIN };
    let pieces = events(&gbk, b"a\xd6\xd0\xce\xc4\n", 99, 99, InputEnd::Open);
    assert_eq!(pieces, [&b"a\xd6\xd0"[..], b"\xce\xc4"]);
}

#[test]
fn a_multiline_event_waits_for_the_next_and_stays_within_the_limit() {
    assert_eq!(joined(JOINING, "a\n b\nc\n d\n", InputEnd::Open), "a\n b");
    assert_eq!(joined(JOINING, "a\n b\nc\n d\n e", InputEnd::Quiet), "a\n b|c\n d");
    assert_eq!(joined(JOINING, "a\n b\n c\n d\n e\n", InputEnd::Final), "a\n b\n c| d\n e");
}

#[test]
fn nuls_before_a_line_are_passed_over_and_end_a_multiline_event() {
    let hole = "\0".repeat(50);
    assert_eq!(joined(PLAIN, &format!("{hole}a\0b\n\0c\n{hole}"), InputEnd::Open), "a\0b|c");
    assert_eq!(joined(JOINING, &format!("a\n b\n{hole}"), InputEnd::Open), "a\n b");
    assert_eq!(PLAIN.split(b"a\n\0\0", false, InputEnd::Quiet, |_| true).bytes, 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn adjacent_objects_are_cut_alike_wherever_reads_end(
        file in r#"(\{"a":1\}|\{\}|[{}" \r\n]|"a":){0,20}"#,
        (bytes_max, step, room) in (4..40usize, 1..9usize, 1..4usize),
    ) {
        let (splitter, file) = (FileSplitter { bytes_max, splits_objects: true, ..PLAIN }, file.as_bytes());
        let whole = events(&splitter, file, 999, 99, InputEnd::Final);
        prop_assert_eq!(&events(&splitter, file, step, room, InputEnd::Final), &whole);
        let content = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(|byte| *byte > b' '));
        prop_assert_eq!(content(&whole.concat()), content(file));
    }

    #[test]
    fn where_reads_and_transactions_end_makes_no_difference(
        file in prop::collection::vec(prop::sample::select(&b"aa \n\n\r\0\0\xc3\xa9\xd8"[..]), 0..60),
        charset in prop::sample::select(&["", "latin1", "gbk", "utf-16le", "utf-16be"][..]),
        long_lines in prop::sample::select(&[LongLines::Split, LongLines::Truncate, LongLines::Drop][..]),
        (bytes_max, chars_max, step, room) in (4..12usize, 1..12usize, 1..9usize, 1..4usize),
        (keeps_blank_lines, keeps_cr, joins) in any::<(bool, bool, bool)>(),
    ) {
        let charset = encoding_rs::Encoding::for_label(charset.as_bytes()).map_or(Charset::Raw, Charset::Other);
        let joins = JOINING.joins.filter(|_| joins);
        let splitter =
            FileSplitter { charset, bytes_max, chars_max, long_lines, keeps_blank_lines, keeps_cr, joins, ..PLAIN };
        let whole = events(&splitter, &file, 99, 99, InputEnd::Final);
        prop_assert_eq!(&events(&splitter, &file, step, room, InputEnd::Final), &whole);
        prop_assert!(whole.iter().all(|event| event.len() <= bytes_max));
        if long_lines == LongLines::Split {
            let content = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(|byte| *byte > b'\r'));
            prop_assert_eq!(content(&whole.concat()), content(&file));
        }
    }
}
