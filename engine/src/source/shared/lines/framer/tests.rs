use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Feeds the input in reads of these sizes, over and over. A piece that is not its message's
/// last ends in `+`.
fn pieces(mut framer: Framer, input: &str, reads: &[usize]) -> Vec<String> {
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0_usize);
    for read in reads.iter().cycle() {
        let at_end = end == input.len();
        end = end.saturating_add(*read).min(input.len());
        let mut rest = &input.as_bytes()[start..end];
        while let Some(piece) = framer.next(&mut rest, at_end) {
            let mark = if piece.is_last { "" } else { "+" };
            pieces.push(format!("{}{mark}", String::from_utf8_lossy(piece.bytes)));
        }
        start = end - rest.len();
        if at_end {
            break;
        }
    }
    pieces
}

#[test]
fn each_line_end_has_its_rule() {
    let cut = |line_end| pieces(Framer::lines(9, line_end), "a\r\nb\rc\n\nd", &[1]);
    assert_eq!(cut(LineEnd::Lf), ["a\r", "b\rc", "", "d"]);
    assert_eq!(cut(LineEnd::CrLf), ["a", "b\rc", "", "d"]);
    assert_eq!(cut(LineEnd::Any), ["a", "b", "c", "", "d"]);
}

#[test]
fn a_long_line_is_cut_between_characters() {
    let framer = Framer::lines(4, LineEnd::Lf);
    assert_eq!(pieces(framer, "abcd\nabcéf\n", &[1]), ["abcd", "abc+", "éf"]);
}

#[test]
fn counted_messages_mix_with_lines() {
    let input = "6 <1>a\nb<2>c\n404 lost\n12 <3>123456789999 <4>x";
    assert_eq!(
        pieces(Framer::syslog(9), input, &[1]),
        ["<1>a\nb", "<2>c", "404 lost", "<3>123456+", "789", "<4>x+"]
    );
}

#[test]
fn a_nul_ends_a_message_of_several_lines() {
    let input = "<1>a\n 2 b\n<c>\0<2>d\ne\0\n<3>f\ng\0<4>h\nstray\n<5>i\0<6>j\nk";
    assert_eq!(
        pieces(Framer::syslog(99), input, &[1]),
        ["<1>a\n 2 b\n<c>", "<2>d\ne", "<3>f\ng", "<4>h", "stray", "<5>i", "<6>j", "k"]
    );
}

#[test]
fn a_long_message_of_a_sender_that_uses_nul_is_cut_like_any_other() {
    let input = "<1>a\0<2>b\nccc\nddd\neee\nfff\0<3>g\n<4>h\n";
    assert_eq!(
        pieces(Framer::syslog(9), input, &[1]),
        ["<1>a", "<2>b\nccc\n+", "ddd\neee\nf+", "ff", "<3>g", "<4>h"]
    );
}

#[test]
fn only_the_first_line_of_a_sender_waits_for_a_pause() {
    let (mut framer, mut rest) = (Framer::syslog(99), &b"<1>a\n"[..]);
    assert!(framer.next(&mut rest, false).is_none() && framer.holds_line());
    framer.release_line();
    assert_eq!(framer.next(&mut rest, false).unwrap().bytes, b"<1>a");
    assert_eq!(framer.next(&mut &b"<2>b\n"[..], false).unwrap().bytes, b"<2>b");
}

fn reads() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(1..12_usize, 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn where_reads_end_makes_no_difference(input in "([0-9 <>é\r\n\\x00]|[1-9] <|\n?<1>){0,30}", bytes_max in 1..25_usize, reads in reads()) {
        let lines = [LineEnd::Lf, LineEnd::CrLf, LineEnd::Any].map(|end| Framer::lines(bytes_max, end));
        for framer in lines.into_iter().chain([Framer::syslog(bytes_max)]) {
            prop_assert_eq!(pieces(framer.clone(), &input, &reads), pieces(framer, &input, &[usize::MAX]));
        }
    }

    #[test]
    fn messages_come_back_in_any_mix_of_framings(
        messages in prop::collection::vec(("<[0-9]{1,3}>[a-c1 ]{0,5}", "(\n[a-c1 ]{1,4}){0,3}", 0..5), 0..8),
        reads in reads(),
    ) {
        let (mut input, mut expected, mut follows_feed) = (String::new(), Vec::new(), false);
        for (line, more, framing) in messages {
            let keeps_lines = framing < 2 || (framing == 2 && !follows_feed);
            let message = if keeps_lines { line + &more } else { line };
            input += &match framing {
                0 => format!("{} {message}", message.len()),
                1 => format!("{} {message}\n", message.len()),
                2 => format!("{message}\0"),
                3 => format!("{message}\n"),
                _ => format!("{message}\r\n"),
            };
            follows_feed = if framing < 2 { follows_feed } else { framing > 2 };
            expected.push(if framing == 4 { message + "\r" } else { message });
        }
        prop_assert_eq!(pieces(Framer::syslog(99), &input, &reads), expected);
    }
}
