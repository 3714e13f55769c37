//! Finds the header among the first lines of a delimited file, and the delimiter.
//!
//! A line is skipped only if it is clearly not a row of the table. In doubt, the file is refused.

use std::collections::{HashMap, HashSet};

use logweir_sinks::internal::Delimited;

/// The index of the offending line, and what is wrong with it.
pub(super) type Problem = (usize, &'static str);

/// The delimiter that a line such as `sep=;` declares for Excel.
pub(super) fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let unquoted = line.strip_prefix(b"\"").and_then(|inside| inside.strip_suffix(b"\""));
    match unquoted.unwrap_or(line).split_at_checked(4)? {
        (start, [delimiter, rest @ ..]) if start.eq_ignore_ascii_case(b"sep=") => {
            rest.iter().all(|byte| byte == delimiter).then_some(*delimiter)
        }
        _ => None,
    }
}

/// A comma, unless the table plainly has another delimiter.
pub(super) fn delimiter(lines: &[Vec<u8>]) -> Result<u8, Problem> {
    if let Some(declared) = lines.first().and_then(|line| declared_delimiter(line)) {
        return Ok(declared);
    }
    let first = lines.iter().position(|line| !line.starts_with(b"#")).unwrap_or(0);
    // Ranks by whether the first line has the table's width, then by how many lines have it.
    let fit = |delimiter| {
        let head = FirstLines::new(lines, delimiter);
        let is_split = |row: &Vec<String>| row.len() > 1;
        let fitting = |row: &Vec<String>| is_split(row) && row.len() == head.width;
        let count = head.rows.iter().filter(|row| fitting(row)).count();
        (
            head.rows.get(first).is_some_and(fitting),
            count,
            head.rows.get(first).is_some_and(is_split),
        )
    };
    let comma = fit(b',');
    let mut others = [b';', b'\t', b'|'].map(|other| (fit(other), other));
    others.sort();
    match others {
        [.., (best, _)] if best <= comma => Ok(b','),
        [.., (second, _), (best, _)] if second == best => {
            Err((first, "this line could be split in several ways; give the option `delimiter`"))
        }
        [.., (_, best)] => Ok(best),
    }
}

/// The first lines of a file, split by one delimiter.
pub(super) struct FirstLines<'a> {
    lines: &'a [Vec<u8>],
    /// The trimmed values of each line.
    rows: Vec<Vec<String>>,
    /// How many values the table's rows have.
    width: usize,
}

pub(super) fn values_in(splitter: &mut Delimited, line: &[u8], delimiter: u8) -> Vec<String> {
    let values = splitter.split(line, delimiter).into_iter().flatten();
    values.map(|text| String::from_utf8_lossy(text).trim().into()).collect()
}

fn is_number(value: &str) -> bool {
    value.parse::<f64>().is_ok_and(f64::is_finite)
}

/// A number in any spelling, a date or the like.
fn starts_with_digit(value: &str) -> bool {
    value.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
}

impl<'a> FirstLines<'a> {
    pub(super) fn new(lines: &'a [Vec<u8>], delimiter: u8) -> Self {
        let mut splitter = Delimited::default();
        let rows =
            Vec::from_iter(lines.iter().map(|line| values_in(&mut splitter, line, delimiter)));
        // Titles are at the top, so the lower half says most about the table.
        let mut counts = HashMap::<usize, usize>::new();
        for row in &rows[rows.len() / 2..] {
            *counts.entry(row.len()).or_default() += 1;
        }
        let rank = |&(width, count): &(usize, usize)| (count, width == rows[0].len(), width);
        let width = counts.into_iter().max_by_key(rank).map_or(1, |(width, _)| width);
        Self { lines, rows, width }
    }

    /// The index of the header, which is past the end if there are only comments.
    pub(super) fn header(&self) -> Result<usize, Problem> {
        let first = self.after_comments();
        let Some(row) = self.rows.get(first) else { return Ok(first) };
        let below_titles = (first..self.rows.len()).find(|index| !self.may_be_title(*index));
        if let Some(index) = below_titles.filter(|index| self.is_surely_header(*index)) {
            return Ok(index);
        }
        let wider = self.rows[first..].iter().filter(|other| other.len() > row.len()).count();
        let blanks = row.iter().filter(|name| name.is_empty()).count();
        let problem = if (row.len() < self.width && wider > 1) || blanks > row.len() / 2 {
            "this line names too few values to be the header; remove any title above the header, or give the header's names with the option `fields`"
        } else if row.iter().any(|name| is_number(name)) {
            "this line has a number, so it may be no header; name the values with the option `fields`, which passes over the line if it holds those very names"
        } else if self.may_be_comment(first) || self.is_second_header(first + 1) {
            "either this line or the next could be the header; give the header's names with the option `fields`"
        } else {
            return Ok(first);
        };
        Err((first, problem))
    }

    /// The index of a header that is known by `is_header`, or else that of the first row.
    pub(super) fn known_header(&self, is_header: impl Fn(&[u8]) -> bool) -> usize {
        let is_above = |index: &usize| self.may_be_title(*index) || self.has_comment_mark(*index);
        let above = (0..self.rows.len()).take_while(is_above).count();
        let found = self.lines.iter().take(above + 1).position(|line| is_header(line));
        found.unwrap_or_else(|| {
            let is_no_row = |index: &usize| self.has_comment_mark(*index) && !self.is_full(*index);
            (0..self.rows.len()).take_while(is_no_row).count()
        })
    }

    fn after_comments(&self) -> usize {
        let is_comment = |index: &usize| {
            let is_declaration = declared_delimiter(&self.lines[*index]).is_some();
            let is_spaced = self.lines[*index].starts_with(b"# ");
            let is_in_block = self.lines.get(index + 1).is_some_and(|next| next.starts_with(b"# "));
            // A header can start with `#` too.
            self.has_comment_mark(*index)
                && (is_declaration
                    || !self.is_full(*index)
                    || (is_spaced && (is_in_block || self.width == 1))
                    || self.is_surely_header(index + 1))
        };
        (0..self.rows.len()).take_while(is_comment).count()
    }

    fn may_be_comment(&self, index: usize) -> bool {
        let starts = |index: usize, start: &[u8]| self.lines[index].starts_with(start);
        self.has_only_words(index + 1)
            && (starts(index, b"# ")
                || (self.width == 1 && starts(index, b"#") && !starts(index + 1, b"#")))
    }

    /// Whether a line has distinct words (not just `n/a`) above several columns of numbers.
    fn is_second_header(&self, index: usize) -> bool {
        let words = || {
            let columns = (0..self.width).filter(|column| self.heads(index, *column, is_number));
            HashSet::<_>::from_iter(columns.map(|column| &self.rows[index][column]))
        };
        self.is_surely_header(index) && words().len() > 1
    }

    fn has_comment_mark(&self, index: usize) -> bool {
        let line = &self.lines[index];
        line.starts_with(b"#") || (index == 0 && declared_delimiter(line).is_some())
    }

    fn is_full(&self, index: usize) -> bool {
        self.rows[index].len() == self.width
    }

    /// Whether a line is too narrow or half empty, or has `, ` as prose does while the rows do not.
    fn may_be_title(&self, index: usize) -> bool {
        let filled = self.rows[index].iter().filter(|value| !value.is_empty()).count();
        let is_prose = |line: &Vec<u8>| line.windows(2).any(|pair| pair == b", ");
        // pandas gives its first column no name.
        let lacks_only_first = filled + 1 == self.width && self.rows[index][0].is_empty();
        (2 * filled <= self.width && !(lacks_only_first && filled > 0))
            || self.rows[index].len() < self.width
            || (is_prose(&self.lines[index]) && self.lines.last().is_some_and(|it| !is_prose(it)))
    }

    fn has_only_words(&self, index: usize) -> bool {
        self.rows.get(index).is_some_and(|row| !row.iter().any(|value| starts_with_digit(value)))
    }

    /// Whether a line has only words, and one of them heads a column of numbers or dates.
    fn is_surely_header(&self, index: usize) -> bool {
        self.has_only_words(index)
            && self.is_full(index)
            && self.rows[index].iter().skip(1).all(|name| !name.is_empty())
            && (0..self.width).any(|column| self.heads(index, column, starts_with_digit))
    }

    /// Whether a line has a name in this column, and all the values below it are of one kind.
    fn heads(&self, index: usize, column: usize, is_of_kind: fn(&str) -> bool) -> bool {
        let is_given = |value: &&String| !matches!(&value[..], "" | "-");
        let rows = self.rows[index + 1..].iter().filter(|row| row.len() == self.width);
        let mut values = rows.map(|row| &row[column]).filter(is_given).peekable();
        is_given(&&self.rows[index][column])
            && values.peek().is_some()
            && values.all(|value| is_of_kind(value))
    }
}
