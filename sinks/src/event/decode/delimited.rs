//! Splits one record of CSV or the like into its values.

use std::ops::Range;

use csv_core::ReadFieldResult;
use foldhash::HashSet;

/// One value of a record.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    /// Without its quotes.
    pub text: &'a [u8],
    pub is_quoted: bool,
}

/// Splits one line of CSV or the like into its values.
#[derive(Default)]
pub struct Delimited {
    /// The CSV reader and its delimiter. It is kept because it is costly to build.
    reader: Option<(u8, csv_core::Reader)>,
    bytes: Vec<u8>,
    /// Each value's range in `bytes`, and whether it had quotes.
    cells: Vec<(Range<usize>, bool)>,
}

impl Delimited {
    /// The values, without their quotes. `None` if `line` holds several records.
    pub fn split(
        &mut self,
        line: &[u8],
        delimiter: u8,
    ) -> Option<impl ExactSizeIterator<Item = &[u8]> + use<'_>> {
        Some(self.cells(line, delimiter, false, usize::MAX)?.map(|cell| cell.text))
    }

    /// Makes names distinct by numbering the repeated ones, so that `a, a` becomes `a, a_2`.
    pub fn distinct(names: &[String]) -> Vec<String> {
        let all: HashSet<_> = names.iter().collect();
        let mut last_numbers = foldhash::HashMap::default();
        let distinct = |name: &String| {
            let number = last_numbers.entry(name.clone()).or_insert(0_usize);
            *number += 1;
            let mut candidate = name.clone();
            while *number > 1 {
                candidate = format!("{name}_{number}");
                if !all.contains(&candidate) {
                    break;
                }
                *number += 1;
            }
            candidate
        };
        names.iter().map(distinct).collect()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.capacity() + size_of_val(&self.cells[..])
    }

    /// Like [`split`](Self::split), but it stops after `values_max` values. If `is_padded`, the
    /// spaces before a value are not part of it.
    #[inline]
    pub(super) fn cells(
        &mut self,
        line: &[u8],
        delimiter: u8,
        is_padded: bool,
        values_max: usize,
    ) -> Option<impl ExactSizeIterator<Item = Cell<'_>> + Clone + use<'_>> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        self.cells.clear();
        self.bytes.resize(self.bytes.len().max(line.len() + 1), 0);
        if is_padded || line.is_empty() || memchr::memchr3(b'"', b'\r', b'\n', line).is_some() {
            self.parse(line, delimiter, is_padded, values_max)?;
        } else {
            self.bytes[..line.len()].copy_from_slice(line);
            let mut start = 0;
            for end in memchr::memchr_iter(delimiter, line).chain([line.len()]).take(values_max) {
                self.cells.push((start..end, false));
                start = end + 1;
            }
        }
        let bytes = &self.bytes;
        Some(self.cells.iter().map(move |(place, is_quoted)| Cell {
            text: &bytes[place.clone()],
            is_quoted: *is_quoted,
        }))
    }

    fn parse(
        &mut self,
        mut rest: &[u8],
        delimiter: u8,
        is_padded: bool,
        values_max: usize,
    ) -> Option<()> {
        self.reader.take_if(|(built_for, _)| *built_for != delimiter);
        let (_, reader) = self.reader.get_or_insert_with(|| {
            (delimiter, csv_core::ReaderBuilder::new().delimiter(delimiter).build())
        });
        reader.reset();
        let mut start = 0;
        while self.cells.len() < values_max {
            while is_padded && let [b' ', after @ ..] = rest {
                rest = after;
            }
            let (mut result, read, mut written) = reader.read_field(rest, &mut self.bytes[start..]);
            let mut raw = &rest[..read.saturating_sub(1)];
            if result == ReadFieldResult::InputEmpty {
                result = reader.read_field(&[], &mut []).0;
                raw = rest;
            }
            let ReadFieldResult::Field { record_end } = result else { break };
            let mut is_quoted = raw.starts_with(b"\"");
            // In `"hi" he said`, the quotes are part of the value.
            if is_quoted && !is_well_quoted(raw, &self.bytes[start..start + written]) {
                self.bytes[start..start + raw.len()].copy_from_slice(raw);
                written = raw.len();
                is_quoted = false;
            }
            self.cells.push((start..start + written, is_quoted));
            rest = &rest[read..];
            start += written;
            if record_end {
                return rest.trim_ascii().is_empty().then_some(());
            }
        }
        Some(())
    }
}

/// Whether `raw` is `value` in quotes, with each quote inside it doubled.
fn is_well_quoted(raw: &[u8], value: &[u8]) -> bool {
    let quotes = memchr::memchr_iter(b'"', value).count();
    raw.trim_ascii_end().ends_with(b"\"") && raw.len() == value.len() + 2 + quotes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_repeated_name_gets_the_first_free_number() {
        let names = ["a", "a", "a_2", "b", "a", "a_2"].map(String::from);
        assert_eq!(Delimited::distinct(&names), ["a", "a_3", "a_2", "b", "a_4", "a_2_2"]);
    }

    #[test]
    fn quotes_that_do_not_enclose_a_value_are_part_of_it() {
        let values = [r#""hi" he said"#, r#""a" or "b""#, "plain", r#""open"#];
        let (mut splitter, line) = (Delimited::default(), values.join("\t"));
        assert!(splitter.split(line.as_bytes(), b'\t').unwrap().eq(values.map(str::as_bytes)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn values_come_back_as_they_were_written(
            values in prop::collection::vec(("[a1 ]{0,3}|[a;\"\r\n]{0,3}", any::<bool>()), 2..6),
            ending in "|\r|\r\n",
        ) {
            let is_special = |text: &str| text.contains([';', '"', '\r', '\n']);
            let values = Vec::from_iter(values.iter().map(|(text, is_quoted)| (&text[..], *is_quoted || is_special(text))));
            let write = |(text, is_quoted): &(&str, bool)| {
                if *is_quoted { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.to_string() }
            };
            let line = Vec::from_iter(values.iter().map(write)).join(";") + &ending;
            let mut splitter = Delimited::default();
            let cells = splitter.cells(line.as_bytes(), b';', false, usize::MAX).unwrap();
            let found = Vec::from_iter(cells.map(|cell| (str::from_utf8(cell.text).unwrap(), cell.is_quoted)));
            prop_assert_eq!(found, values);
        }
    }
}
