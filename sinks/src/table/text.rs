//! How a row stores ambiguous text, and the original of a body whose Unicode was repaired.

use base64::prelude::{BASE64_STANDARD, Engine};
use logweir_orc::{Column, Values};

use super::fill::push_with;
use super::shape::{Member, Shape};
use crate::event::json::{Ambiguity, Value, ValueKind};

/// The name under which repaired events are counted.
pub(super) const REPAIRED: &[u8] =
    b"(invalid Unicode: if the input is not UTF-8, set its `encoding`)";
/// The key of a repaired event's original body, in `_rescued` or in the `headers` of text.
pub(super) const ORIGINAL: &str = "_original_base64";

/// The kind as which this column reads the value. `None` if the column must refuse it.
#[inline(always)]
pub(super) fn kind_in(member: &Member, value: Value<'_>) -> Option<ValueKind> {
    let is_text = || matches!(member.shape, Shape::String | Shape::Char(_) | Shape::Varchar(_));
    let is_integer = || {
        !member.may_widen()
            && matches!(member.shape, Shape::Byte | Shape::Short | Shape::Int | Shape::Long)
    };
    match value.ambiguity() {
        Ambiguity::None => Some(value.kind()),
        _ if is_text() => Some(ValueKind::String),
        // `1.000` would pass for a whole number, and may well be a thousand.
        Ambiguity::MayBeNumber if is_integer() && value.text().contains(&b'.') => None,
        Ambiguity::MayBeNumber if !member.may_widen() => Some(ValueKind::Number),
        Ambiguity::MayBeNumber | Ambiguity::MayBeText => Some(value.kind()),
        Ambiguity::NeverNumber => None,
    }
}

/// The most by which a row grows if its body is repaired, and its original is kept.
pub(super) fn growth_bytes(body: &[u8]) -> usize {
    let replaced = body.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
    2 * replaced + body.len().div_ceil(3) * 4 + 2 * ORIGINAL.len()
}

/// Adds the original body to the `_rescued` value of `row`, which is the last row.
pub(super) fn rescue_original(rescued: &mut Column, row: usize, body: &[u8]) {
    let member = format!(r#""{ORIGINAL}":"{}"}}"#, BASE64_STANDARD.encode(body));
    let has_others = rescued.len() > row;
    match &mut rescued.values {
        Values::Bytes { ends, data } if has_others => {
            data.pop();
            data.push(b',');
            data.extend_from_slice(member.as_bytes());
            ends.pop();
            ends.push(data.len() as u32);
        }
        _ => push_with(rescued, row, |data| data.extend(b"{".iter().chain(member.as_bytes()))),
    }
}
