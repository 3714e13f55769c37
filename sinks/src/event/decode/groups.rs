//! Finds a pattern's named groups in a body, and keeps the lines that the pattern does not reach.
//!
//! A pattern is usually written for an event's first line, which a stack trace may follow. A group
//! that could run past the end of the line, as `(?<msg>.*)` can, takes the following lines. If
//! there is no such group, those lines become the field `_unmatched`.

use std::ops::Range;

use regex::{CaptureLocations, Regex, RegexBuilder};

use crate::{Error, Result};

/// The fields for whole lines after and before the match.
const UNMATCHED: [&str; 2] = ["_unmatched", "_unmatched_before"];

#[derive(Debug, Clone)]
pub(super) struct Groups {
    regex: Regex,
    /// The same pattern, compiled so that `.` matches a line feed too.
    across_lines: Regex,
    found: CaptureLocations,
    /// The captures of `across_lines`.
    tried: CaptureLocations,
}

impl Groups {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        let compile = |crosses_lines| {
            let regex = RegexBuilder::new(pattern).dot_matches_new_line(crosses_lines).build();
            regex.map_err(|error| Error::setting("pattern", error))
        };
        let (regex, across_lines) = (compile(false)?, compile(true)?);
        if regex.capture_names().flatten().next().is_none() {
            let problem =
                r"give a regular expression with named groups, such as `(?<ip>\S+) (?<status>\d+)`";
            return Err(Error::setting("pattern", problem));
        }
        let (found, tried) = (regex.capture_locations(), across_lines.capture_locations());
        Ok(Self { regex, across_lines, found, tried })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.regex.capture_names().flatten()
    }

    /// Each field's name and text. `None` if neither the body nor its first line matches.
    #[inline]
    pub(super) fn find<'a>(
        &'a mut self,
        body: &'a str,
    ) -> Option<impl Iterator<Item = (&'a str, &'a [u8])>> {
        let whole = match self.regex.captures_read(&mut self.found, body) {
            Some(whole) => whole.range(),
            None => {
                let (first_line, _) = body.split_once('\n')?;
                let first_line = first_line.strip_suffix('\r').unwrap_or(first_line);
                self.regex.captures_read(&mut self.found, first_line)?.range()
            }
        };
        let (open_end, unmatched) = match memchr::memchr(b'\n', body.as_bytes()) {
            None => (None, ["", ""]),
            Some(_) => self.other_lines(body, whole),
        };
        let found = if open_end.is_some() { &self.tried } else { &self.found };
        let group = move |(index, name): (usize, Option<&'a str>)| {
            let (start, end) = found.get(index)?;
            let end = if Some(end) == open_end { body.len() } else { end };
            Some((name?, &body.as_bytes()[start..end]))
        };
        let unmatched = UNMATCHED.into_iter().zip(unmatched.map(str::as_bytes));
        let groups = self.regex.capture_names().enumerate().filter_map(group);
        Some(groups.chain(unmatched.filter(|(_, lines)| !lines.trim_ascii().is_empty())))
    }

    /// For a body of several lines. Returns the end, in `tried`, of the groups that take all the
    /// following lines, if there are such groups, and the lines for the [`UNMATCHED`] fields.
    fn other_lines<'a>(
        &mut self,
        body: &'a str,
        whole: Range<usize>,
    ) -> (Option<usize>, [&'a str; 2]) {
        let before = &body[..body[..whole.start].rfind('\n').unwrap_or(0)];
        // A pattern that ends in `\s*` matches the next line's indent, but has not read that line.
        let end = whole.start + body[whole].trim_ascii_end().len();
        let next_line = body[end..].find('\n').map_or(body.len(), |feed| end + feed + 1);
        let after = &body[next_line..];
        if after.trim_ascii().is_empty() {
            return (None, ["", before]);
        }
        // The following lines are left out, since a greedy group could stop somewhere inside them.
        let through_feed = &body[..next_line];
        let tried = self.across_lines.captures_read_at(&mut self.tried, through_feed, before.len());
        let reaches_end = |(index, name): (usize, Option<_>)| {
            let span = self.tried.get(index).filter(|_| name.is_some());
            span.is_some_and(|(_, end)| end == next_line)
        };
        if tried.is_some() && self.regex.capture_names().enumerate().any(reaches_end) {
            return (Some(next_line), ["", before]);
        }
        (None, [after, before])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(pattern: &str, body: &str) -> String {
        let show = |(name, text)| format!("{name}={}", str::from_utf8(text).unwrap());
        Vec::from_iter(Groups::new(pattern).unwrap().find(body).unwrap().map(show)).join("|")
    }

    #[test]
    fn a_group_that_runs_to_the_end_of_the_line_takes_the_following_lines() {
        for pattern in [
            r"^(?<a>\w+) - (?<b>.*)",
            r"^(?<a>\w+) - (?<b>.+)$",
            r"^(?<a>.*) - (?<b>.*?)$",
            r"^(?<a>\w+) - (?<b>.*)\s*",
            r"(?s)^(?<a>\w+) - (?<b>.*)",
        ] {
            for end in ["\n", "\r\n"] {
                let rest = format!("boom{end}  at x - y{end}{end}  at z");
                assert_eq!(fields(pattern, &format!("E - {rest}")), format!("a=E|b={rest}"));
            }
        }
    }

    #[test]
    fn lines_that_no_group_takes_are_a_field_of_their_own() {
        for (pattern, body, expected) in [
            (r"^(?<n>\d+)", "12 ms\n at x\n at y", "n=12|_unmatched= at x\n at y"),
            (r"^(?<n>\d+)$", "12\r\n at x", "n=12|_unmatched= at x"),
            (r"^(?<n>\d+).*", "12 ms\n at x", "n=12|_unmatched= at x"),
            (r"n=(?<n>\d+)", "a\nb n=1\nc", "n=1|_unmatched=c|_unmatched_before=a"),
            (r"n=(?<n>.*)", "a\nb n=1\nc", "n=1\nc|_unmatched_before=a"),
            (r"^(?<n>.*)", "12\n", "n=12"),
            (r"^(?<n>\d+)", "12 ms", "n=12"),
        ] {
            assert_eq!(fields(pattern, body), expected, "{pattern}");
        }
    }
}
