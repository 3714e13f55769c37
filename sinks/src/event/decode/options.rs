//! The options that say how a body is split into named values.

use super::Dialect;
use crate::Result;
use crate::settings::Section;
use crate::settings::values::{self, choice};

/// How an event's body is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decode {
    /// As one JSON object, whose fields become columns and can be used in templates.
    #[default]
    Json,
    /// As UTF-8 text. The columns are `time`, `body` and `headers`.
    Text,
    /// By [`DecodeOptions::pattern`], whose named groups are the fields.
    Regex,
    /// As one record of CSV or the like, whose values [`DecodeOptions::fields`] names.
    Delimited,
}

impl Decode {
    /// Each choice by its name in a configuration.
    pub const NAMED: [(&str, Self); 4] = [
        ("json", Self::Json),
        ("text", Self::Text),
        ("regex", Self::Regex),
        ("delimited", Self::Delimited),
    ];
}

/// How a sink turns bodies into fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// The syntax of a body. Default: JSON.
    pub decode: Decode,
    /// The JSON field that holds the columns. Templates still see the whole event. Default: none.
    pub record: Option<String>,
    /// For [`Decode::Regex`]: a regular expression with named groups. It has no default.
    pub pattern: Option<String>,
    /// For [`Decode::Delimited`]: the names of a line's values, in order. It has no default.
    pub fields: Vec<String>,
    /// For [`Decode::Delimited`]: the ASCII character between two values. Default: a comma.
    pub delimiter: u8,
    /// For [`Decode::Regex`] and [`Decode::Delimited`]: the values that mean null. Default: the
    /// empty value and `-`.
    pub null_values: Vec<String>,
    /// For [`Decode::Delimited`]: whether a column of strings keeps `-` and quoted values as text,
    /// even if `null_values` lists them. Default: yes, unless a configuration gives `null_values`.
    pub keeps_null_like_text: bool,
    /// For [`Decode::Delimited`]: what is known of how the input spells values. Default: nothing.
    pub dialect: Dialect,
}

impl Default for DecodeOptions {
    fn default() -> Self {
        Self {
            decode: Decode::default(),
            record: None,
            pattern: None,
            fields: Vec::new(),
            delimiter: b',',
            null_values: vec![String::new(), "-".into()],
            keeps_null_like_text: true,
            dialect: Dialect::default(),
        }
    }
}

impl DecodeOptions {
    /// Reads the keys for decoding from a sink's table.
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        let mut options = Self::default();
        table.set("decode", &mut options.decode, |text| choice(text, &Decode::NAMED))?;
        table.set("record", &mut options.record, values::text)?;
        table.set("pattern", &mut options.pattern, values::text)?;
        options.fields = table.list("fields")?;
        table.set("delimiter", &mut options.delimiter, delimiter_named)?;
        let null_values = table.list("null_values")?;
        if table.has("null_values") {
            options.null_values = null_values;
            options.keeps_null_like_text = false;
        }
        Ok(options)
    }
}

/// The byte of a delimiter: one ASCII character, `tab` or `space`.
pub fn delimiter_named(text: &str) -> Result<u8, String> {
    match text.to_lowercase().as_str() {
        "tab" | "\\t" => Ok(b'\t'),
        "space" => Ok(b' '),
        _ if text.len() == 1 => Ok(text.as_bytes()[0]),
        _ => Err("give one ASCII character, or `tab`".into()),
    }
}
