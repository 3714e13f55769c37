//! Turns a body into named values, however it is written, so that all that follows is the same.
//!
//! Text has no types, so a piece that JSON would take for a number or a boolean counts as one. A
//! string column takes it all the same, as it was written.

use regex::{CaptureLocations, Regex};

use crate::json::{Folding, Kind, Parser, Value};
use crate::room::Refusal;
use crate::{Error, FileSinkOptions, Result};

/// A line is split into this many values more than it has fields, to tell how many it has.
const EXTRA_VALUES_MAX: usize = 1 << 12;

/// How an event's body is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decode {
    /// As one JSON object, whose fields become columns and can be used in templates.
    #[default]
    Json,
    /// As UTF-8 text. The columns are `time`, `body` and `headers`.
    Text,
    /// By [`FileSinkOptions::pattern`], whose named groups are the fields.
    Regex,
    /// As one record of CSV or the like, whose values [`FileSinkOptions::fields`] names.
    Delimited,
}

#[derive(Debug)]
enum Syntax {
    Json,
    Regex(Regex),
    Delimited { names: Vec<String>, delimiter: u8 },
}

#[derive(Debug)]
pub(crate) struct Decoder {
    syntax: Syntax,
    null_values: Vec<String>,
    record: Option<String>,
}

/// One thread's buffers for a [`Decoder`].
#[derive(Default)]
pub(crate) struct Reader {
    parser: Parser,
    /// A copy of its own spares threads from sharing the expression's caches.
    regex: Option<(Regex, CaptureLocations)>,
    values: Delimited,
}

impl Reader {
    /// The memory that it keeps from one body to the next.
    pub(crate) fn held_bytes(&self) -> usize {
        self.parser.held_bytes() + self.values.bytes.capacity() + size_of_val(&self.values.ends[..])
    }
}

impl Decoder {
    pub(crate) fn new(options: &FileSinkOptions) -> Result<Self> {
        let settings = [
            ("record", options.record.is_some(), Decode::Json, "json"),
            ("pattern", options.pattern.is_some(), Decode::Regex, "regex"),
            ("fields", !options.fields.is_empty(), Decode::Delimited, "delimited"),
            ("delimiter", options.delimiter != b',', Decode::Delimited, "delimited"),
        ];
        if let Some((key, .., name)) =
            settings.iter().find(|(_, is_set, decode, _)| *is_set && *decode != options.decode)
        {
            return Err(Error::setting(
                key,
                format!("it has a meaning only when `decode` is {name}; set that, or leave it out"),
            ));
        }
        let syntax = match options.decode {
            Decode::Json | Decode::Text => Syntax::Json,
            Decode::Regex => {
                let regex = Regex::new(options.pattern.as_deref().unwrap_or_default())
                    .map_err(|error| Error::setting("pattern", error))?;
                if regex.capture_names().flatten().next().is_none() {
                    return Err(Error::setting(
                        "pattern",
                        r"give a regular expression with named groups, such as `(?<ip>\S+) (?<status>\d+)`",
                    ));
                }
                Syntax::Regex(regex)
            }
            Decode::Delimited if options.fields.is_empty() => {
                return Err(Error::setting("fields", "name the values of a line, in order"));
            }
            Decode::Delimited
                if !options.delimiter.is_ascii() || b"\"\r\n".contains(&options.delimiter) =>
            {
                return Err(Error::setting(
                    "delimiter",
                    "give one ASCII character that is no quote and no line end",
                ));
            }
            Decode::Delimited => {
                Syntax::Delimited { names: options.fields.clone(), delimiter: options.delimiter }
            }
        };
        Ok(Self {
            syntax,
            null_values: options.null_values.clone(),
            record: options.record.clone(),
        })
    }

    /// The names that the header or the pattern gives every event, in order.
    pub(crate) fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        match &self.syntax {
            Syntax::Json => Box::new(std::iter::empty()),
            Syntax::Regex(regex) => Box::new(regex.capture_names().flatten()),
            Syntax::Delimited { names, .. } => Box::new(names.iter().map(String::as_str)),
        }
    }

    /// Whether the values' kinds are only guesses.
    pub(crate) fn is_untyped(&self) -> bool {
        !matches!(self.syntax, Syntax::Json)
    }

    /// All of a body's fields, as one object, or why it has none. The reader's buffers take at most
    /// `bytes_max` for that.
    #[inline]
    pub(crate) fn read<'a>(
        &self,
        reader: &'a mut Reader,
        body: &'a [u8],
        bytes_max: usize,
        folding: Folding,
    ) -> Result<Value<'a>, Refusal> {
        let Reader { parser, regex: own_regex, values } = reader;
        let as_text = || {
            str::from_utf8(body).map_err(|error| {
                format!(
                    "the body is not UTF-8 at byte {}; convert the input",
                    error.valid_up_to() + 1
                )
            })
        };
        match &self.syntax {
            Syntax::Json => parser.parse_within(body, bytes_max, folding),
            Syntax::Regex(regex) => {
                let (regex, groups) =
                    own_regex.get_or_insert_with(|| (regex.clone(), regex.capture_locations()));
                regex
                    .captures_read(groups, as_text()?)
                    .ok_or_else(|| "the body does not match the pattern".to_owned())?;
                let group = |(index, name): (usize, Option<_>)| {
                    let text = groups.get(index).map(|(start, end)| &body[start..end])?;
                    Some((name?, self.kind_of(text), text))
                };
                // The columns will hold another copy of each group.
                parser.assemble(regex.capture_names().enumerate().filter_map(group), bytes_max / 2)
            }
            Syntax::Delimited { names, delimiter } => {
                let bytes_max = bytes_max.checked_sub(body.len()).ok_or(Refusal::TooLarge)?;
                let values_max = names.len() + EXTRA_VALUES_MAX;
                let found = values
                    .split_up_to(as_text()?.as_bytes(), *delimiter, values_max)
                    .ok_or_else(|| "the body holds more than one line".to_owned())?;
                if found.len() != names.len() {
                    let or_more = if found.len() == values_max { " or more" } else { "" };
                    return Err(Refusal::Invalid(format!(
                        "the line has {}{or_more} values, and {} fields are named; check the delimiter and the quotes",
                        found.len(),
                        names.len()
                    )));
                }
                let members = names
                    .iter()
                    .zip(found)
                    .map(|(name, text)| (name.as_str(), self.kind_of(text), text));
                parser.assemble(members, bytes_max)
            }
        }
    }

    #[inline]
    fn kind_of(&self, text: &[u8]) -> Kind {
        match text {
            _ if self.null_values.iter().any(|null| null.as_bytes() == text) => Kind::Null,
            [b'0'..=b'9' | b'-', ..] if jiter::NumberFloat::from_bytes(text, false).is_ok() => {
                Kind::Number
            }
            _ if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") => {
                Kind::Boolean
            }
            _ => Kind::String,
        }
    }

    /// The object whose members become columns.
    #[inline]
    pub(crate) fn record<'a>(&self, fields: Value<'a>) -> Result<Value<'a>, String> {
        let Some(name) = &self.record else { return Ok(fields) };
        let record = fields.find(name).filter(|record| record.is_object());
        record.ok_or_else(|| {
            format!("the field `{name}`, which should hold the record, is missing or no object")
        })
    }
}

/// Splits one line of CSV or the like into its values.
#[derive(Default)]
pub struct Delimited {
    /// Costly to build, so it is kept along with its delimiter.
    reader: Option<(u8, csv_core::Reader)>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Delimited {
    /// The values, without their quotes. `None` if `line` holds several records.
    pub fn split(
        &mut self,
        line: &[u8],
        delimiter: u8,
    ) -> Option<impl ExactSizeIterator<Item = &[u8]> + use<'_>> {
        self.split_up_to(line, delimiter, usize::MAX)
    }

    /// Like [`split`](Self::split), but it stops after `values_max` values.
    fn split_up_to(
        &mut self,
        line: &[u8],
        delimiter: u8,
        values_max: usize,
    ) -> Option<impl ExactSizeIterator<Item = &[u8]> + use<'_>> {
        self.reader.take_if(|(built_for, _)| *built_for != delimiter);
        let (_, reader) = self.reader.get_or_insert_with(|| {
            (delimiter, csv_core::ReaderBuilder::new().delimiter(delimiter).build())
        });
        reader.reset();
        self.bytes.resize(self.bytes.len().max(line.len() + 1), 0);
        self.ends.resize(values_max.min(2 + memchr::memchr_iter(delimiter, line).count()), 0);
        let (result, read, written, mut count) =
            reader.read_record(line, &mut self.bytes, &mut self.ends);
        if result == csv_core::ReadRecordResult::InputEmpty {
            count += reader.read_record(&[], &mut self.bytes[written..], &mut self.ends[count..]).3;
        }
        let (bytes, ends) = (&self.bytes, &self.ends);
        let value = move |index: usize| {
            &bytes[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]]
        };
        (count == values_max || line[read..].trim_ascii().is_empty()).then(|| (0..count).map(value))
    }
}
