//! Guesses the kind of a value that was cut out of text.
//!
//! A value that is a JSON number or boolean counts as one, unless its spelling or the values around
//! it suggest otherwise. It then stays a string, which loses nothing.

use super::delimited::Cell;
use crate::DecodeOptions;
use crate::event::json::{Ambiguity, ValueKind};

/// What is known about how delimited text spells its values. By default, nothing is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Dialect {
    /// Whether spaces before a value are padding, and not part of it. Default: false.
    pub is_padded: bool,
    /// Whether some number has no quotes, which shows that a quoted number is meant as text.
    has_bare_number: bool,
    has_decimal_comma: bool,
    has_decimal_point: bool,
}

impl Dialect {
    /// Adds what these values show.
    pub(super) fn with<'a>(mut self, cells: impl Iterator<Item = Cell<'a>>) -> Self {
        for Cell { text, is_quoted } in cells {
            if is_number(text) {
                self.has_bare_number |= !is_quoted;
                self.has_decimal_point |= text.contains(&b'.') && !may_be_thousands(text);
            } else {
                self.has_decimal_comma |= has_decimal_comma(text);
            }
        }
        self
    }
}

#[derive(Debug)]
pub(super) struct Spelling {
    null_values: Vec<String>,
    keeps_null_like_text: bool,
    pub delimiter: u8,
    pub dialect: Dialect,
}

impl Spelling {
    pub(super) fn new(options: &DecodeOptions) -> Self {
        Self {
            null_values: options.null_values.clone(),
            keeps_null_like_text: options.keeps_null_like_text,
            delimiter: options.delimiter,
            dialect: options.dialect,
        }
    }

    /// Guesses from the text alone, as for a group of a pattern.
    #[inline]
    pub(super) fn of_piece(&self, text: &[u8]) -> (ValueKind, Ambiguity) {
        let kind = match text {
            _ if self.null_values.iter().any(|null| null.as_bytes() == text) => ValueKind::Null,
            _ if is_number(text) => {
                if is_code(text) {
                    return (ValueKind::String, Ambiguity::MayBeNumber);
                }
                ValueKind::Number
            }
            _ if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") => {
                ValueKind::Boolean
            }
            _ => ValueKind::String,
        };
        (kind, Ambiguity::None)
    }

    /// Guesses for a delimited value. `dialect` includes what the cell's own line shows. That costs
    /// a pass over the line, so it is called only when needed.
    #[inline]
    pub(super) fn of_cell(
        &self,
        cell: Cell<'_>,
        dialect: impl Fn() -> Dialect,
    ) -> (ValueKind, Ambiguity) {
        let plain = self.of_piece(cell.text);
        match plain.0 {
            ValueKind::Null
                if self.keeps_null_like_text && (cell.is_quoted || cell.text == b"-") =>
            {
                (ValueKind::Null, Ambiguity::MayBeText)
            }
            ValueKind::Number => {
                if may_be_thousands(cell.text) {
                    let Dialect { has_decimal_comma, has_decimal_point, .. } = dialect();
                    // Spreadsheets use semicolons in locales that have a decimal comma.
                    match (self.delimiter == b';' && !has_decimal_point, has_decimal_comma) {
                        (true, true) => return (ValueKind::String, Ambiguity::NeverNumber),
                        (false, false) => {}
                        _ => return (ValueKind::String, Ambiguity::MayBeNumber),
                    }
                }
                let is_meant_as_text = cell.is_quoted && dialect().has_bare_number;
                if is_meant_as_text { (ValueKind::String, Ambiguity::MayBeNumber) } else { plain }
            }
            _ => plain,
        }
    }
}

#[inline]
fn is_number(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9' | b'-', ..]) && jiter::NumberFloat::from_bytes(text, false).is_ok()
}

fn are_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// Whether a number is more likely a part number or a hash, such as `12E3`. Programs print an
/// exponent with a sign, after a point, or as in `1e5`.
#[inline]
fn is_code(number: &[u8]) -> bool {
    let Some(at) = number.iter().position(|byte| !byte.is_ascii_digit()) else { return false };
    matches!(number[at..], [b'e' | b'E', b'0'..=b'9', ..])
        && !matches!(number, [b'1'..=b'9', b'e', b'1'..=b'9', ..])
}

/// Whether a number is one such as `1.500`, which is 1500 to those who write a decimal comma.
#[inline]
pub(super) fn may_be_thousands(number: &[u8]) -> bool {
    match number.strip_prefix(b"-").unwrap_or(number) {
        [whole @ .., b'.', _, _, _] => {
            whole.len() <= 3
                && whole != b"0"
                && are_digits(whole)
                && are_digits(&number[number.len() - 3..])
        }
        _ => false,
    }
}

/// True for `2,50` or `-1.234,5`, but not for `1,234`, whose comma may separate thousands.
pub(super) fn has_decimal_comma(text: &[u8]) -> bool {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let Some(comma) = text.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b'.')) else {
        return false;
    };
    let (whole, fraction) = (&text[..comma], &text[comma + 1..]);
    let mut groups = whole.split(|byte| *byte == b'.');
    text[comma] == b','
        && are_digits(fraction)
        && groups.next().is_some_and(are_digits)
        && groups.all(|group| group.len() == 3)
        && (fraction.len() != 3 || whole.len() > 3 || whole == b"0")
}
