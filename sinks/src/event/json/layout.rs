//! A fast path for a body that has the same layout as an earlier one.
//!
//! A program writes its events with the same keys in the same order, so the bytes between one value
//! and the next repeat. If those bytes match those of a valid body, and each value is valid, then
//! this body is valid and has the same structure. Any other body goes to the full parser.

use jiter::Jiter;

use super::{Ambiguity, Node, Parser, Span, ValueKind};

const LAYOUTS_MAX: usize = 4;
const NODES_MAX: usize = 4096;
/// Once about this many recent bodies fit no layout, the cache is tried only for every 64th body.
const MISSES_MAX: u32 = 16;
const NUMBER_BYTES_MAX: usize = 40;

#[derive(Default)]
pub(super) struct LayoutCache {
    /// The most recently used layout comes first.
    known: Vec<BodyLayout>,
    misses: u32,
}

#[derive(Default)]
struct BodyLayout {
    steps: Vec<Step>,
    /// All the bytes that lie between the values: keys, punctuation and white space.
    between: Vec<u8>,
}

/// A run of bytes that the body must have next, and what to do after it.
struct Step {
    /// The run's range in [`BodyLayout::between`].
    bytes: Span,
    /// The run's first 16 bytes, and a mask that covers as many of them as it has.
    head: u128,
    mask: u128,
    /// The range of the key within the run.
    key: Span,
    action: StepAction,
}

enum StepAction {
    Scalar,
    Open {
        kind: ValueKind,
        end: u32,
    },
    /// The run ends with the bracket that closes this node.
    Close {
        node: u32,
    },
}

impl LayoutCache {
    pub(super) fn held_bytes(&self) -> usize {
        let bytes = |layout: &BodyLayout| {
            layout.steps.capacity() * size_of::<Step>() + layout.between.capacity()
        };
        self.known.iter().map(bytes).sum()
    }

    fn is_worth_a_try(&self) -> bool {
        self.misses < MISSES_MAX || self.misses.is_multiple_of(4 * MISSES_MAX)
    }

    /// Fills `parser` as a full parse would. Returns `false` if no layout fits the body.
    #[inline]
    pub(super) fn read(&mut self, body: &[u8], parser: &mut Parser) -> bool {
        let tries = if self.is_worth_a_try() { self.known.len() } else { 0 };
        let fits = |layout: &BodyLayout| layout.read(body, parser).is_some();
        let Some(index) = self.known[..tries].iter().position(fits) else { return false };
        self.known[..=index].rotate_right(1);
        self.misses /= 2;
        true
    }

    /// Records the layout of a body that `parser` has just parsed in full.
    pub(super) fn learn(&mut self, body: &[u8], parser: &mut Parser) {
        if self.is_worth_a_try() && parser.nodes.len() <= NODES_MAX {
            let oldest = self.known.drain(self.known.len().min(LAYOUTS_MAX - 1)..).next();
            let mut layout = oldest.unwrap_or_default();
            layout.steps.clear();
            layout.between.clear();
            if layout.learn(0, false, &mut 0, body, parser).is_some() {
                self.known.insert(0, layout);
            }
        }
        self.misses = self.misses.wrapping_add(1);
    }
}

impl BodyLayout {
    /// Adds the steps from `at` to the end of a node. `None` if a key has escapes.
    fn learn(
        &mut self,
        index: u32,
        has_key: bool,
        at: &mut usize,
        body: &[u8],
        parser: &mut Parser,
    ) -> Option<()> {
        let Node { kind, key, text, end, .. } = parser.nodes[index as usize];
        let has_just_opened =
            matches!(self.steps.last(), Some(Step { action: StepAction::Open { .. }, .. }));
        let after_key =
            if has_key { key.end as usize + 1 } else { *at + usize::from(has_just_opened) };
        let is_value = |byte: &u8| !b" \t\r\n:,".contains(byte);
        let start = after_key + body.get(after_key..)?.iter().position(is_value)?;
        let offset = |place: u32| if has_key { place - *at as u32 } else { 0 };
        let key = Span { start: offset(key.start), end: offset(key.end) };
        if !matches!(kind, ValueKind::Array | ValueKind::Object) {
            self.push(&body[*at..start], key, StepAction::Scalar);
            *at = scalar(body, start, parser)?.2;
            return Some(());
        }
        self.push(&body[std::mem::replace(at, start)..start], key, StepAction::Open { kind, end });
        let mut child = index + 1;
        while child < end {
            self.learn(child, kind == ValueKind::Object, at, body, parser)?;
            child = parser.nodes[child as usize].end;
        }
        let through_bracket = std::mem::replace(at, text.end as usize)..text.end as usize;
        self.push(&body[through_bracket], Span::default(), StepAction::Close { node: index });
        Some(())
    }

    fn push(&mut self, bytes: &[u8], key: Span, action: StepAction) {
        let (mut head, mut mask, start) = ([0; 16], [0; 16], self.between.len() as u32);
        let count = bytes.len().min(16);
        head[..count].copy_from_slice(&bytes[..count]);
        mask[..count].fill(0xff);
        self.between.extend_from_slice(bytes);
        let bytes = Span { start, end: self.between.len() as u32 };
        let (head, mask) = (u128::from_le_bytes(head), u128::from_le_bytes(mask));
        self.steps.push(Step { bytes, head, mask, key, action });
    }

    #[inline]
    fn read(&self, body: &[u8], parser: &mut Parser) -> Option<()> {
        parser.nodes.clear();
        parser.unescaped.clear();
        let mut at = 0;
        for step in &self.steps {
            let (rest, len) = (body.get(at..)?, (step.bytes.end - step.bytes.start) as usize);
            let is_found = match rest.first_chunk() {
                Some(head) if len <= 16 => u128::from_le_bytes(*head) & step.mask == step.head,
                _ => rest.starts_with(&self.between[step.bytes.start as usize..][..len]),
            };
            if !is_found {
                return None;
            }
            let key = Span { start: at as u32 + step.key.start, end: at as u32 + step.key.end };
            at += len;
            match step.action {
                StepAction::Scalar => {
                    let (kind, text, end) = scalar(body, at, parser)?;
                    parser.push(kind, key, text);
                    at = end;
                }
                StepAction::Open { kind, end } => parser.nodes.push(Node {
                    kind,
                    ambiguity: Ambiguity::None,
                    key,
                    text: Span { start: at as u32, end: 0 },
                    end,
                }),
                StepAction::Close { node } => parser.nodes[node as usize].text.end = at as u32,
            }
        }
        body[at..].iter().all(|byte| b" \t\r\n".contains(byte)).then_some(())
    }
}

/// The kind and the text of the value at `start`, and where it ends.
#[inline(always)]
fn scalar(body: &[u8], start: usize, parser: &mut Parser) -> Option<(ValueKind, Span, usize)> {
    let rest = body.get(start..)?;
    let (kind, len) = match rest {
        [b'"', text @ ..] => match plain_string_len(text) {
            Some(len) => {
                let span = Span { start: start as u32 + 1, end: (start + 1 + len) as u32 };
                return Some((ValueKind::String, span, start + len + 2));
            }
            None => return any_string(body, start, parser),
        },
        [b'n', b'u', b'l', b'l', ..] => (ValueKind::Null, 4),
        [b't', b'r', b'u', b'e', ..] => (ValueKind::Boolean, 4),
        [b'f', b'a', b'l', b's', b'e', ..] => (ValueKind::Boolean, 5),
        _ => (ValueKind::Number, number_len(rest)?),
    };
    Some((kind, Span { start: start as u32, end: (start + len) as u32 }, start + len))
}

/// The length up to the closing quote, if the string is short, ASCII and without escapes.
#[inline(always)]
fn plain_string_len(text: &[u8]) -> Option<usize> {
    const EACH: u64 = u64::MAX / 0xff;
    for (index, word) in text.as_chunks().0.iter().take(16).enumerate() {
        let word = u64::from_le_bytes(*word);
        // A byte's top bit is set if it is not ASCII, or if subtracting from it borrows.
        let is = |byte: u8| (word ^ (EACH * u64::from(byte))).wrapping_sub(EACH);
        let special =
            (word | word.wrapping_sub(EACH * 0x20) | is(b'"') | is(b'\\')) & (EACH * 0x80);
        if special != 0 {
            let len = 8 * index + special.trailing_zeros() as usize / 8;
            return (text[len] == b'"').then_some(len);
        }
    }
    None
}

#[inline(never)]
fn any_string(body: &[u8], start: usize, parser: &mut Parser) -> Option<(ValueKind, Span, usize)> {
    let mut jiter = Jiter::with_tape(&body[start..], std::mem::take(&mut parser.jiter_tape));
    let text = jiter.known_str().ok().map(|text| parser.span(body, text));
    let end = start + jiter.current_index();
    parser.jiter_tape = jiter.into_tape();
    Some((ValueKind::String, text?, end))
}

#[inline(always)]
fn number_len(text: &[u8]) -> Option<usize> {
    let digits_end = |from: usize| {
        let count = text.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let first = usize::from(text.first() == Some(&b'-'));
    let whole = digits_end(first).filter(|end| text[first] != b'0' || *end == first + 1)?;
    let mantissa = if text.get(whole) == Some(&b'.') { digits_end(whole + 1)? } else { whole };
    let end = match text[mantissa..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits_end(mantissa + 2)?,
        [b'e' | b'E', ..] => digits_end(mantissa + 1)?,
        _ => mantissa,
    };
    (end <= NUMBER_BYTES_MAX).then_some(end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::event::json::Value;

    fn outline(value: Value<'_>) -> String {
        let children: Vec<_> = value.children().map(outline).collect();
        format!("{:?}", (value.key(), value.kind(), value.text(), value.ids(), children))
    }

    const SHAPES: [&str; 4] = [
        r#"{"a":@,"a rather long key":@,"":@}"#,
        r#" { "a" : [ @ , [] , { "b":@ } ] ,"c":{} , "é":[@]} "#,
        r#"{"a":@,"\u0062":@,"c":@}"#,
        r#"{"a":[[@],@],"b":"padding that is long enough","c":@}"#,
    ];
    #[rustfmt::skip]
    const VALUES: [&str; 33] = [
        "0", "-0", "12", "-1.50", "1e5", "2.5E-3", "1e", "-Infinity", "01", "1.", "-", ".5", "1-",
        "NaN", "null", "nul", "true", "falsey", "", r#""""#, r#""plain text, 8+""#, r#""a\"b""#,
        r#""\u00e9""#, r#""é and more text""#, r#""\x""#, r#""\ud800""#, "\"tab\t and more text\"",
        "\"open", r#""\\""#, " 1", "[1]", "{}", "1,\"d\":2",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_body_reads_the_same_whatever_came_before_it(
            bodies in prop::collection::vec((0..4_usize, [0..90_usize, 0..90, 0..90], 0..400_usize, any::<u8>()), 1..60),
        ) {
            let mut reused = Parser::default();
            for (shape, values, place, byte) in bodies {
                let value = |index: usize| VALUES.get(index).unwrap_or(&VALUES[[2, 11, 17][index % 3]]);
                let fill = |body: String, index| body.replacen('@', value(index), 1);
                let mut body = values.into_iter().fold(SHAPES[shape].into(), fill).into_bytes();
                if let Some(damaged) = body.get_mut(place) {
                    *damaged = byte;
                }
                prop_assert_eq!(reused.parse(&body).map(outline), Parser::default().parse(&body).map(outline));
            }
        }
    }

    #[test]
    fn a_layout_is_learned_from_one_body() {
        for shape in [SHAPES[0], SHAPES[1], SHAPES[3]] {
            let mut parser = Parser::default();
            parser.parse(shape.replace('@', r#""a\nb""#).as_bytes()).unwrap();
            let mut layouts = std::mem::take(&mut parser.layouts);
            assert!(layouts.read(shape.replace('@', "-7.5").as_bytes(), &mut parser), "{shape}");
        }
    }
}
