//! Cuts a stream into messages of bounded size, by line ends or by octet counting (RFC 6587).

/// What ends a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineEnd {
    /// A line feed. A carriage return before it stays in the line.
    Lf,
    /// A line feed, with any one carriage return before it.
    CrLf,
    /// A line feed, a carriage return, or both.
    Any,
}

const COUNT_DIGITS_MAX: usize = 9;

/// A message, or a part of one that is too long or was cut off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Piece<'a> {
    pub bytes: &'a [u8],
    pub is_first: bool,
    pub is_last: bool,
}

impl Piece<'_> {
    pub(crate) fn is_whole(&self) -> bool {
        self.is_first && self.is_last
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Framer {
    bytes_max: usize,
    line_end: LineEnd,
    counts_octets: bool,
    /// What is left of a message whose length is known.
    counted: Option<usize>,
    is_continuing: bool,
    follows_return: bool,
    /// How much of the unfinished line is known to hold no line end.
    scanned: usize,
}

impl Framer {
    pub(crate) fn new(bytes_max: usize, line_end: LineEnd, counts_octets: bool) -> Self {
        Self {
            bytes_max: bytes_max.max(1),
            line_end,
            counts_octets,
            counted: None,
            is_continuing: false,
            follows_return: false,
            scanned: 0,
        }
    }

    /// Takes the next `len` bytes as one message, whatever they hold.
    pub(crate) fn expect(&mut self, len: usize) {
        self.counted = Some(len);
    }

    /// Takes the next piece off the front of `rest`. `None` means that more bytes are needed or,
    /// if `at_end`, that there are no more. What stays in `rest` must be given again.
    #[inline]
    pub(crate) fn next<'a>(&mut self, rest: &mut &'a [u8], at_end: bool) -> Option<Piece<'a>> {
        if !rest.is_empty() && std::mem::take(&mut self.follows_return) {
            *rest = rest.strip_prefix(b"\n").unwrap_or(rest);
        }
        rest.first()?;
        if self.counts_octets && !self.is_continuing && self.counted.is_none() {
            self.read_count(rest, at_end)?;
        }
        let (bytes, is_last) = match self.counted {
            Some(left) => self.counted_part(rest, left, at_end),
            None => self.line(rest, at_end),
        }?;
        self.scanned = 0;
        let is_first = !std::mem::replace(&mut self.is_continuing, !is_last);
        Some(Piece { bytes, is_first, is_last })
    }

    /// A line may start with a number too, so only one before a priority is a count.
    fn read_count(&mut self, rest: &mut &[u8], at_end: bool) -> Option<()> {
        let digits = rest.iter().take(COUNT_DIGITS_MAX).take_while(|byte| byte.is_ascii_digit());
        let (digits, after) = rest.split_at(digits.count());
        if matches!(digits, [] | [b'0', ..]) {
            return Some(());
        }
        if after.starts_with(b" <") {
            self.expect(
                digits.iter().fold(0, |count, digit| count * 10 + usize::from(digit - b'0')),
            );
            *rest = &after[1..];
        }
        (at_end || !matches!(after, b"" | b" ")).then_some(())
    }

    fn counted_part<'a>(
        &mut self,
        rest: &mut &'a [u8],
        left: usize,
        at_end: bool,
    ) -> Option<(&'a [u8], bool)> {
        let len = match rest.len().min(left) {
            len if len > self.bytes_max => self.cut_in(rest),
            len if len == left || at_end => len,
            _ => return None,
        };
        self.counted = Some(left - len).filter(|left| *left > 0);
        Some((rest.split_off(..len)?, len == left))
    }

    #[inline]
    fn line<'a>(&mut self, rest: &mut &'a [u8], at_end: bool) -> Option<(&'a [u8], bool)> {
        let unseen = rest.get(self.scanned..rest.len().min(self.bytes_max.saturating_add(1)))?;
        let found = match self.line_end {
            LineEnd::Any => memchr::memchr2(b'\n', b'\r', unseen),
            _ => memchr::memchr(b'\n', unseen),
        };
        let line = match found {
            Some(found) => {
                let (end, line) = rest.split_off(..=self.scanned + found)?.split_last()?;
                self.follows_return = *end == b'\r';
                line
            }
            None if rest.len() > self.bytes_max => {
                return Some((rest.split_off(..self.cut_in(rest))?, false));
            }
            None if at_end => std::mem::take(rest),
            None => {
                self.scanned = rest.len();
                return None;
            }
        };
        let stripped = line.strip_suffix(b"\r").filter(|_| self.line_end == LineEnd::CrLf);
        Some((stripped.unwrap_or(line), true))
    }

    /// Where to cut what is too long, without cutting a character of UTF-8.
    fn cut_in(&self, bytes: &[u8]) -> usize {
        let mut near = (1..=self.bytes_max).rev().take(4);
        near.find(|at| bytes[*at] & 0xc0 != 0x80).unwrap_or(self.bytes_max)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Feeds the input `step` bytes at a time. A piece that is not its message's last ends in `+`.
    fn pieces(mut framer: Framer, input: &str, step: usize) -> Vec<String> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        for end in (0..input.len()).step_by(step).chain([input.len()]) {
            let mut rest = &input.as_bytes()[start..end];
            while let Some(piece) = framer.next(&mut rest, end == input.len()) {
                let mark = if piece.is_last { "" } else { "+" };
                pieces.push(format!("{}{mark}", String::from_utf8_lossy(piece.bytes)));
            }
            start = end - rest.len();
        }
        pieces
    }

    #[test]
    fn each_line_end_has_its_rule() {
        let cut = |line_end| pieces(Framer::new(9, line_end, false), "a\r\nb\rc\n\nd", 1);
        assert_eq!(cut(LineEnd::Lf), ["a\r", "b\rc", "", "d"]);
        assert_eq!(cut(LineEnd::CrLf), ["a", "b\rc", "", "d"]);
        assert_eq!(cut(LineEnd::Any), ["a", "b", "c", "", "d"]);
    }

    #[test]
    fn a_long_line_is_cut_between_characters() {
        let framer = Framer::new(4, LineEnd::Lf, false);
        assert_eq!(pieces(framer, "abcd\nabcéf\n", 1), ["abcd", "abc+", "éf"]);
    }

    #[test]
    fn counted_messages_mix_with_lines() {
        let input = "6 <1>a\nb<2>c\n404 lost\n12 <3>123456789999 <4>x";
        assert_eq!(
            pieces(Framer::new(9, LineEnd::Lf, true), input, 1),
            ["<1>a\nb", "<2>c", "404 lost", "<3>123456+", "789", "<4>x+"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn where_reads_end_makes_no_difference(input in "([0-9 <é\r\n]|[1-9] <){0,30}", bytes_max in 1..9_usize, step in 1..5_usize) {
            for line_end in [LineEnd::Lf, LineEnd::CrLf, LineEnd::Any] {
                let framer = Framer::new(bytes_max, line_end, true);
                prop_assert_eq!(pieces(framer.clone(), &input, step), pieces(framer, &input, usize::MAX));
            }
        }
    }
}
