//! Reads the values of a parsed body.

use jiter::{NumberAny, NumberFloat, NumberInt};
use logweir_orc::short::are_equal;

use super::{Ambiguity, Node, Parser, Span, ValueKind, write_string};

/// A value inside a parsed body.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    parser: &'a Parser,
    body: &'a [u8],
    index: u32,
    /// The node at `index`, so that reading a value looks it up only once.
    node: &'a Node,
}

impl<'a> Value<'a> {
    /// The root value of `body`, which `parser` has just parsed.
    #[inline(always)]
    pub(crate) fn root(parser: &'a Parser, body: &'a [u8]) -> Self {
        Self { parser, body, index: 0, node: &parser.nodes[0] }
    }

    #[inline(always)]
    fn bytes(self, span: Span) -> &'a [u8] {
        let (start, end) = (span.start as usize, span.end as usize);
        match self.body.get(start..end) {
            Some(bytes) => bytes,
            None => &self.parser.unescaped[start - self.body.len()..end - self.body.len()],
        }
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> ValueKind {
        self.node.kind
    }

    #[inline(always)]
    pub(crate) fn ambiguity(self) -> Ambiguity {
        self.node.ambiguity
    }

    /// When the value's event was received, which gives a time without a year its year.
    #[inline(always)]
    pub(crate) fn received_unix_nanos(self) -> i64 {
        self.parser.received_unix_nanos
    }

    /// Whether its event's body was not valid Unicode, and has been read with U+FFFD in places.
    #[inline(always)]
    pub(crate) fn is_repaired(self) -> bool {
        self.parser.is_repaired
    }

    /// The value's name in its object, as UTF-8.
    #[inline(always)]
    pub(crate) fn key(self) -> &'a [u8] {
        self.bytes(self.node.key)
    }

    /// A string's content, or any other value as it is written. Always UTF-8.
    #[inline(always)]
    pub(crate) fn text(self) -> &'a [u8] {
        self.bytes(self.node.text)
    }

    /// The ids of this value and of all values inside it. Ids ascend in the order of the text.
    pub(crate) fn ids(self) -> std::ops::Range<u32> {
        self.index..self.node.end
    }

    /// An object's members or an array's items.
    #[inline(always)]
    pub(crate) fn children(self) -> impl Iterator<Item = Value<'a>> {
        let (mut index, nodes) = (self.index + 1, &self.parser.nodes[..self.node.end as usize]);
        std::iter::from_fn(move || {
            let child = Value { index, node: nodes.get(index as usize)?, ..self };
            index = child.node.end;
            Some(child)
        })
    }

    pub(crate) fn is_object(self) -> bool {
        self.kind() == ValueKind::Object
            || (self.kind() == ValueKind::Folded && self.text().starts_with(b"{"))
    }

    /// The memory that the parsed form of the whole body takes.
    pub(crate) fn parser_bytes(self) -> usize {
        size_of_val(&self.parser.nodes[..]) + self.parser.unescaped.len()
    }

    /// An object's first member whose key is the same as `key`, in the sense of `are_same`.
    #[inline]
    pub(crate) fn member(
        self,
        key: &str,
        are_same: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Option<Value<'a>> {
        let is_wanted = |other: &[u8]| are_same(other, key.as_bytes());
        match self.children().find(|child| is_wanted(child.key())) {
            None if self.kind() == ValueKind::Folded => {
                self.parser.lookups.member(self.text(), key.len(), &is_wanted)
            }
            member => member,
        }
    }

    /// The member with the key `path`, or else the nested value that `path` names with dots.
    #[inline]
    pub(crate) fn find(self, path: &str) -> Option<Value<'a>> {
        self.member(path, are_equal).or_else(|| {
            path.match_indices('.').find_map(|(dot, _)| {
                let inner = self.member(&path[..dot], are_equal)?;
                inner.is_object().then(|| inner.find(&path[dot + 1..]))?
            })
        })
    }

    /// A number that is written as an integer of 64 bits.
    #[inline(always)]
    pub(crate) fn as_integer(self) -> Option<i64> {
        let text = self.text();
        if let [b'1'..=b'9', ..] = text
            && text.len() <= 18
        {
            let mut integer = 0;
            for byte in text {
                if !byte.is_ascii_digit() {
                    return None;
                }
                integer = integer * 10 + i64::from(byte - b'0');
            }
            return Some(integer);
        }
        if let Some((integer, scale)) = short_decimal(text) {
            return (scale == 0).then_some(integer);
        }
        match NumberAny::from_bytes(text, false) {
            Ok(NumberAny::Int(NumberInt::Int(integer))) => Some(integer),
            _ => None,
        }
    }

    /// A number that a double holds without losing any digit that was written.
    #[inline(always)]
    pub(crate) fn as_double(self) -> Option<f64> {
        let text = self.text();
        if let Some((unscaled, scale)) = short_decimal(text) {
            // Both are exact as doubles, so the quotient is the nearest one.
            return Some(unscaled as f64 / 10_i64.pow(scale as u32) as f64);
        }
        let double = NumberFloat::from_bytes(text, true).ok()?.0;
        // Any 15 digits survive, unless they overflow or underflow.
        (text.len() <= 15 && double.is_normal() || keeps_digits(text, double)).then_some(double)
    }

    pub(crate) fn write_json(self, out: &mut Vec<u8>) {
        match self.kind() {
            ValueKind::String => write_string(self.text(), out),
            ValueKind::Boolean => out.extend(self.text().iter().map(u8::to_ascii_lowercase)),
            _ => out.extend_from_slice(self.text()),
        }
    }
}

/// The fast path for a short number without an exponent. Returns its digits as an integer, and how
/// many of them follow the point.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<(i64, usize)> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let (mut magnitude, mut scale) = (0, 0);
    if !matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..]) || digits.len() > 15 {
        return None;
    }
    for (byte, left) in digits.iter().zip((0..digits.len()).rev()) {
        match byte {
            b'0'..=b'9' => magnitude = magnitude * 10 + i64::from(byte - b'0'),
            b'.' if scale == 0 && left > 0 => scale = left,
            _ => return None,
        }
    }
    // An integer has no negative zero.
    let is_negative = digits.len() < text.len();
    (!is_negative || magnitude > 0)
        .then_some((if is_negative { -magnitude } else { magnitude }, scale))
}

/// For a number of 16 or 17 digits: whether `double`, rounded to as many decimal places, gives it
/// back. `None` if it has an exponent or more than nine places, unlike an amount or a time.
fn is_nearest(text: &[u8], double: f64) -> Option<bool> {
    let text = &text[..=text.iter().rposition(|byte| *byte != b'0')?];
    let places = text.iter().rev().take(10).position(|byte| !byte.is_ascii_digit())?;
    if text[text.len() - 1 - places] != b'.' {
        return None;
    }
    let digits = text.iter().filter(|byte| byte.is_ascii_digit());
    let written = digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
    // Such a double is above a million, so it has no more than 40 bits after its point.
    let held = (double.abs() * (1_u64 << 40) as f64) as i128 * 10_i128.pow(places as u32);
    Some((held - (written << 40)).abs() <= 1 << 39)
}

/// Whether `double` preserves every significant digit of the number `text`.
fn keeps_digits(text: &[u8], double: f64) -> bool {
    fn significant_digits(text: &[u8]) -> impl Iterator<Item = u8> {
        let mantissa =
            text.split(|byte| byte.eq_ignore_ascii_case(&b'e')).next().unwrap_or_default();
        let is_significant = |byte: &u8| matches!(byte, b'1'..=b'9');
        let first = mantissa.iter().position(is_significant).unwrap_or(0);
        let end = mantissa.iter().rposition(is_significant).map_or(0, |last| last + 1);
        mantissa[first..end].iter().copied().filter(u8::is_ascii_digit)
    }
    let count = significant_digits(text).count();
    let has_zero_fraction = text.iter().rfind(|byte| **byte != b'0') == Some(&b'.');
    let is_fraction =
        !has_zero_fraction && text.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
    if count == 0 || (double.is_normal() && count <= 15) {
        return true;
    }
    // Programs print doubles with up to 17 digits. In a long fraction, the last digit may be off.
    if double.is_normal() && is_fraction && count <= 17 {
        return is_nearest(text, double).unwrap_or(true);
    }
    count < 800
        && significant_digits(format!("{double:.*e}", count - 1).as_bytes())
            .eq(significant_digits(text))
}
