//! Reads times by a `strptime` pattern, and supplies the year and the offset that they may lack.

use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::java;
use crate::common::error::excerpt;
use crate::{Error, Result};

/// A time without a year lies at most this far ahead, since the sender's clock may be wrong.
const AHEAD_MAX: SignedDuration = SignedDuration::from_hours(31 * 24);
/// This many years always include a 29 February, and any other date on any given weekday.
const YEARS_BACK_MAX: i16 = 12;

/// Well-known zone abbreviations, and their hours from UTC. `None` marks an ambiguous one.
#[rustfmt::skip]
pub const ZONES: [(&str, Option<i8>); 26] = [
    ("UTC", Some(0)), ("GMT", Some(0)), ("CET", Some(1)), ("CEST", Some(2)), ("EET", Some(2)),
    ("EEST", Some(3)), ("MSK", Some(3)), ("HKT", Some(8)), ("SGT", Some(8)), ("JST", Some(9)),
    ("KST", Some(9)), ("AEST", Some(10)), ("AEDT", Some(11)), ("NZST", Some(12)),
    ("NZDT", Some(13)), ("EDT", Some(-4)), ("EST", Some(-5)), ("CDT", Some(-5)), ("MDT", Some(-6)),
    ("MST", Some(-7)), ("PDT", Some(-7)), ("PST", Some(-8)), ("AST", None), ("BST", None),
    ("CST", None), ("IST", None),
];

/// A checked `time_format`.
#[derive(Debug, Clone)]
pub struct Pattern {
    written: String,
    for_jiff: String,
}

impl Pattern {
    /// Refuses a pattern that could read no time.
    pub fn new(written: &str) -> Result<Self> {
        let refuse = |problem| Err(Error::setting("time_format", problem));
        let example = "give a `strptime` pattern such as `%d/%b/%Y:%H:%M:%S %z`";
        if !written.contains('%') {
            return refuse(match java::strptime(written) {
                Ok(ours) => {
                    format!("this is Java's spelling; as `strptime` has it, write `{ours}`")
                }
                Err(_) => format!("it has no `%`; {example}"),
            });
        }
        let pattern = Self { written: written.into(), for_jiff: for_jiff(written) };
        let sample = Timestamp::constant(1_732_556_919, 123_456_789);
        let tried = strtime::format(written, &sample.to_zoned_datetime(TimeZone::UTC))
            .and_then(|text| strtime::parse(&pattern.for_jiff, text))
            .and_then(|mut parts| match parts.timestamp() {
                Some(_) => Ok(()),
                None => in_some_year(&mut parts).map(drop),
            });
        match tried {
            Ok(()) => Ok(pattern),
            // What `%s%3f` describes is read as an epoch number.
            Err(_) if written.starts_with("%s%") && written.ends_with('f') => Ok(pattern),
            Err(error) => refuse(format!("{error}; {example}")),
        }
    }

    /// Returns the time since 1970. If `text` has no zone, `zone` applies. If it has no year, the
    /// year is chosen by `received`.
    pub fn read(
        &self,
        text: &[u8],
        zone: &TimeZone,
        received: Timestamp,
    ) -> Option<SignedDuration> {
        let mut parts = strtime::parse(&self.for_jiff, text).ok()?;
        if let Some(instant) = parts.timestamp() {
            // jiff leaves the fraction of `%s.%f` out of the instant.
            let fraction =
                SignedDuration::from_nanos(parts.subsec_nanosecond().unwrap_or(0).into());
            let is_negative = instant.as_second() < 0 || text.starts_with(b"-");
            return Some(instant.as_duration() + if is_negative { -fraction } else { fraction });
        }
        let place = |parts: &BrokenDownTime| {
            let local = parts.to_datetime().ok()?;
            Some(since_1970(local, offset_of(parts, local, zone)?))
        };
        if has_year(&parts) {
            return place(&parts);
        }
        in_likely_year(zone, received, |year| {
            parts.set_year(Some(year)).ok()?;
            place(&parts)
        })
    }

    /// Says why [`read`](Self::read) has refused `text`, in words that can follow "which".
    pub(super) fn explain(&self, text: &[u8], zone: &TimeZone) -> String {
        let written = &self.written;
        let Ok(mut parts) = strtime::parse(&self.for_jiff, text) else {
            return format!("does not match the time format `{written}`: {}", self.mismatch(text));
        };
        match (in_some_year(&mut parts), parts.iana_time_zone()) {
            (Ok(local), Some(name)) if offset_of(&parts, local, zone).is_none() => format!(
                "names its zone {}, an abbreviation that is ambiguous or unknown; set the time zone that uses it, as `America/Chicago` uses `CST`",
                excerpt(name.as_bytes())
            ),
            (Err(error), _) => format!("is no time by the time format `{written}`: {error}"),
            _ => format!("is by the time format `{written}` outside the years 1678 to 2261"),
        }
    }

    /// Describes where `text` stops matching the pattern.
    fn mismatch(&self, text: &[u8]) -> String {
        let (mut matched, mut read) = (0, 0);
        for piece in pieces(&self.written) {
            let start = for_jiff(&self.written[..matched + piece.len()]);
            let Ok((_, count)) = BrokenDownTime::parse_prefix(start, text) else {
                return match &text[read..] {
                    [] => format!("it ends where `{piece}` should follow"),
                    rest => format!("`{piece}` does not match at {}", excerpt(rest)),
                };
            };
            (matched, read) = (matched + piece.len(), count);
        }
        format!("{} is left over", excerpt(&text[read..]))
    }
}

/// A pattern's directives and other characters, one at a time.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let len = match rest.strip_prefix('%') {
            Some(after) => after
                .find(|it: char| it.is_ascii_alphabetic() || it == '%')
                .map_or(rest.len(), |last| last + 2),
            None => rest.chars().next()?.len_utf8(),
        };
        let piece = &rest[..len];
        rest = &rest[len..];
        Some(piece)
    })
}

/// Replaces `%Z`, which jiff cannot parse, with `%Q`. That directive takes any zone name, and also
/// an offset right after it, so a `%z` there is dropped.
fn for_jiff(written: &str) -> String {
    let (mut pattern, mut previous) = (String::new(), "");
    for piece in pieces(written) {
        match piece {
            "%Z" => pattern += "%Q",
            "%z" if previous == "%Z" => {}
            _ => pattern += piece,
        }
        previous = piece;
    }
    pattern
}

fn has_year(parts: &BrokenDownTime) -> bool {
    parts.year().or(parts.iso_week_year()).is_some()
}

/// The date and time in `parts`. A missing year is set to a leap year, so that any day is valid.
fn in_some_year(parts: &mut BrokenDownTime) -> Result<DateTime, jiff::Error> {
    if !has_year(parts) {
        parts.set_year(Some(2024))?;
        parts.set_weekday(None);
    }
    parts.to_datetime()
}

fn offset_of(parts: &BrokenDownTime, local: DateTime, zone: &TimeZone) -> Option<Offset> {
    match (parts.offset(), parts.iana_time_zone()) {
        (Some(offset), _) => Some(offset),
        (None, None) => Some(offset_at(local, zone)),
        (None, Some("Z" | "UT")) => Some(Offset::UTC),
        (None, Some(name)) if name.contains('/') => {
            Some(offset_at(local, &TimeZone::get(name).ok()?))
        }
        (None, Some(name)) => offset_named(name, local, zone)
            .or_else(|| offset_in(name.trim_start_matches(char::is_alphabetic))),
    }
}

/// The zone's offset at a local time. A time that the clocks skip or repeat gets the offset from
/// before that change.
pub fn offset_at(local: DateTime, zone: &TimeZone) -> Offset {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. } => offset,
    }
}

/// The offset for an abbreviation such as `CEST` at a local time, unless it is ambiguous or
/// unknown.
pub fn offset_named(name: &str, local: DateTime, zone: &TimeZone) -> Option<Offset> {
    // The configured zone's own abbreviations come first. They also tell apart the two passes of
    // the hour that is repeated when summer time ends.
    let passes = zone.to_ambiguous_timestamp(local);
    let own = [passes.compatible(), passes.later()].into_iter().flatten().find_map(|time| {
        let info = zone.to_offset_info(time);
        (info.abbreviation() == name).then(|| info.offset())
    });
    own.or_else(|| ZONES.iter().find(|(known, _)| *known == name)?.1.map(jiff::tz::offset))
}

/// Parses an offset such as `+0100` or `-05:30`.
pub fn offset_in(word: &str) -> Option<Offset> {
    let word = Some(word).filter(|word| word.starts_with(['+', '-']))?;
    ["%z", "%:z"].into_iter().find_map(|format| BrokenDownTime::parse(format, word).ok()?.offset())
}

/// The time since 1970. Unlike jiff's `Timestamp`, it reaches the last second of the year 9999.
pub fn since_1970(local: DateTime, offset: Offset) -> SignedDuration {
    local.duration_since(civil::datetime(1970, 1, 1, 0, 0, 0, 0))
        - SignedDuration::from_secs(offset.seconds().into())
}

/// Chooses the year of a time that has none: the latest year that puts it at most 31 days after
/// `received`. `in_year` gives the time since 1970 for a candidate year.
pub fn in_likely_year(
    zone: &TimeZone,
    received: Timestamp,
    mut in_year: impl FnMut(i16) -> Option<SignedDuration>,
) -> Option<SignedDuration> {
    let latest = received.checked_add(AHEAD_MAX).ok()?;
    let year = zone.to_datetime(latest).year();
    (year - YEARS_BACK_MAX..=year)
        .rev()
        .find_map(|year| in_year(year).filter(|time| *time <= latest.as_duration()))
}
