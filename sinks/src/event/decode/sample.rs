//! Samples the first lines of a delimited file, to find what a single line may not show.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::delimited::Delimited;
use super::spelling::{Spelling, has_decimal_comma, may_be_thousands};
use crate::DecodeOptions;
use crate::common::error::excerpt;
use crate::event::json::{Ambiguity, ValueKind};

/// A number that is formatted for people: with thousands separators, a currency or another minus.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let groups = r"\d{1,3}([,'’\s]\d{3})+([.,]\d+)?|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){1,2}";
    let pattern =
        format!(r"^\s*[(−-]?\p{{Sc}}?\s?-?({groups}|\d+([.,．]\d+)?)\s?[\p{{Sc}}%]?[)-]?\s*$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Says why a column that seems to hold numbers becomes a column of text, if it is new.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Remark {
    /// The column's index.
    pub column: usize,
    /// The index of the first row whose value is not read as a number.
    pub row: usize,
    /// A sentence for the user.
    pub text: String,
}

#[derive(Clone, Default)]
struct Column {
    values: usize,
    numbers: usize,
    remark: Option<Remark>,
}

/// Updates `options.dialect` from these rows, and returns a warning for each column that has mostly
/// numbers, but also a value that is read as text.
pub fn study_rows(options: &mut DecodeOptions, rows: &[&[u8]]) -> Vec<Remark> {
    let (mut splitter, width) = (Delimited::default(), options.fields.len());
    let (delimiter, is_padded) = (options.delimiter, options.dialect.is_padded);
    for row in rows {
        let cells = splitter.cells(row, delimiter, is_padded, width);
        options.dialect = options.dialect.with(cells.into_iter().flatten());
    }
    let (spelling, mut columns) = (Spelling::new(options), vec![Column::default(); width]);
    for (index, row) in rows.iter().enumerate() {
        let cells = splitter.cells(row, delimiter, is_padded, width + 1);
        let cells = cells.filter(|cells| cells.len() == width).into_iter().flatten();
        for (at, cell) in cells.enumerate() {
            let (column, name) = (&mut columns[at], &options.fields[at]);
            let (kind, ambiguity) = spelling.of_cell(cell, || spelling.dialect);
            let is_amount = kind == ValueKind::String && AMOUNT.is_match(cell.text);
            column.values += usize::from(kind != ValueKind::Null);
            column.numbers += usize::from(kind == ValueKind::Number || is_amount);
            if kind == ValueKind::String
                && column.remark.is_none()
                && let Some(cause) = cause(cell.text, ambiguity, is_amount, name)
            {
                let (name, text) = (name.escape_debug(), excerpt(cell.text));
                let text = format!(
                    "`{name}` holds {text}, which a new column reads as text, since {cause}"
                );
                column.remark = Some(Remark { column: at, row: index, text });
            }
        }
    }
    let numeric = columns.into_iter().filter(|column| 2 * column.numbers > column.values);
    numeric.filter_map(|column| column.remark).collect()
}

/// Why a value is read as text. `None` if it is plainly meant so, as `01067` or a quoted number is.
fn cause(text: &[u8], ambiguity: Ambiguity, is_amount: bool, name: &str) -> Option<String> {
    let remedy =
        "for numbers, export the file with a decimal point and nothing else among the digits";
    let points = "its point may set off thousands, as it does beside a decimal comma";
    Some(match ambiguity {
        Ambiguity::NeverNumber => format!("{points}; {remedy}"),
        Ambiguity::MayBeNumber if may_be_thousands(text) => {
            format!("{points}; a published `double` column takes it as a decimal point, and so does --type {name}=double")
        }
        Ambiguity::MayBeNumber => return None,
        _ if text.iter().all(u8::is_ascii_digit) => return None,
        _ if has_decimal_comma(text) => format!("it has a decimal comma; {remedy}"),
        _ if is_amount => format!("it is no plain number; {remedy}"),
        _ => "it is no number; remove the line if it is no data, or give --null-value for a word that means no value".into(),
    })
}
