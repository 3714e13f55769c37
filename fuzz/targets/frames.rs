//! Cutting a stream into lines and counted messages: pieces are bounded, where reads end makes no
//! difference, and only line ends, trailers and counts are dropped.

#![no_main]

use logweir::fuzzing::{Framer, Piece};
use logweir::source::LineEnd;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes_max = 1 + input.len() % 40;
    let lines = [LineEnd::Lf, LineEnd::CrLf, LineEnd::Any]
        .map(|line_end| (Framer::lines(bytes_max, line_end), &b"\r\n"[..]));
    let syslog = (Framer::syslog(bytes_max), &b"\r\n\0 0123456789"[..]);
    for (framer, framing) in lines.into_iter().chain([syslog]) {
        let is_content = |byte: &&u8| !framing.contains(byte);
        let whole = cut(framer.clone(), input, usize::MAX);
        assert!(whole.iter().all(|piece| piece.bytes.len() <= bytes_max));
        assert!(whole.windows(2).all(|pair| pair[0].is_last == pair[1].is_first));
        let kept = whole.iter().flat_map(|piece| piece.bytes).filter(is_content);
        assert!(kept.eq(input.iter().filter(is_content)), "{framer:?}");
        for read_bytes in [1, 2 + input.len() % 7] {
            assert_eq!(cut(framer.clone(), input, read_bytes), whole, "{framer:?}");
        }
    }
});

fn cut(mut framer: Framer, input: &[u8], read_bytes: usize) -> Vec<Piece<'_>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in (0..input.len()).step_by(read_bytes).chain([input.len()]) {
        let mut rest = &input[start..end];
        pieces.extend(std::iter::from_fn(|| framer.next(&mut rest, end == input.len())));
        start = end - rest.len();
    }
    pieces
}
