//! Says what kind of value a piece of text is.
//!
//! A piece that JSON would take for a number or a boolean counts as one, unless its spelling or its
//! neighbours suggest that it is something else. Then it stays text, which loses nothing.

use super::delimited::Cell;
use crate::DecodeOptions;
use crate::event::json::{Doubt, Kind};

/// How the writer of delimited text spells values, as far as some of its lines show.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Dialect {
    /// A space follows each delimiter, and is no part of the next value.
    pub is_padded: bool,
    /// Numbers need no quotes, so one that has them is meant as text.
    has_bare_number: bool,
    has_decimal_comma: bool,
    has_decimal_point: bool,
}

impl Dialect {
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

    /// For a piece that has no neighbours to go by, such as a group of a pattern.
    #[inline]
    pub(super) fn of_piece(&self, text: &[u8]) -> (Kind, Doubt) {
        let kind = match text {
            _ if self.null_values.iter().any(|null| null.as_bytes() == text) => Kind::Null,
            _ if is_number(text) => match is_code(text) {
                true => return (Kind::String, Doubt::MayBeNumber),
                false => Kind::Number,
            },
            _ if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") => {
                Kind::Boolean
            }
            _ => Kind::String,
        };
        (kind, Doubt::None)
    }

    /// `dialect` takes in the cell's own line. That costs a pass over it, so it is asked for last.
    #[inline]
    pub(super) fn of_cell(&self, cell: Cell<'_>, dialect: impl Fn() -> Dialect) -> (Kind, Doubt) {
        let plain = self.of_piece(cell.text);
        match plain.0 {
            Kind::Null if self.keeps_null_like_text && (cell.is_quoted || cell.text == b"-") => {
                (Kind::Null, Doubt::MayBeText)
            }
            Kind::Number => {
                if may_be_thousands(cell.text) {
                    let Dialect { has_decimal_comma, has_decimal_point, .. } = dialect();
                    // Spreadsheets delimit with semicolons where the comma is taken for decimals.
                    match (self.delimiter == b';' && !has_decimal_point, has_decimal_comma) {
                        (true, true) => return (Kind::String, Doubt::IsNoNumber),
                        (false, false) => {}
                        _ => return (Kind::String, Doubt::MayBeNumber),
                    }
                }
                match cell.is_quoted && dialect().has_bare_number {
                    true => (Kind::String, Doubt::MayBeNumber),
                    false => plain,
                }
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

/// As in `2,50` or `-1.234,5`, but not in `1,234`, whose comma may set off thousands.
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
