//! Finds and reads the time in a syslog message.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use logweir_sinks::common::time::pattern::{
    Pattern, ZONES, in_likely_year, offset_at, offset_in, offset_named, since_1970,
};

const MONTHS: [&[u8; 3]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];

/// Takes a time off the front of `rest`. If `may_name_zone`, any word between the time and a colon is
/// its zone.
pub(crate) fn take<'a>(rest: &mut &'a [u8], may_name_zone: bool) -> Option<&'a str> {
    let len = match **rest {
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', ..] => {
            next_word(rest).len()
        }
        _ => rest.len() - BsdTime::read(rest, may_name_zone)?.1.len(),
    };
    let (text, after) = rest.split_at(len);
    str::from_utf8(text).ok().inspect(|_| *rest = after)
}

/// Reads a time by `format`, or else in any form that [`take`] finds.
pub fn read(
    text: &str,
    format: Option<&Pattern>,
    zone: &TimeZone,
    now: Timestamp,
) -> Option<Timestamp> {
    if let Some(format) = format {
        return Timestamp::from_duration(format.read(text.as_bytes(), zone, now)?).ok();
    }
    match BsdTime::read(text.as_bytes(), true) {
        Some((time, [])) => time.resolve(zone, now),
        _ => text.parse().ok().or_else(|| zone.to_timestamp(text.parse().ok()?).ok()),
    }
}

/// A time such as `Oct 11 22:14:15`, with the fraction, year and zone that devices add to it.
struct BsdTime<'a> {
    year: Option<i16>,
    month: i8,
    /// The day, hour, minute and second.
    numbers: [i8; 4],
    nanos: i32,
    zone: &'a str,
}

impl<'a> BsdTime<'a> {
    /// Returns the time, and the bytes that follow it.
    fn read(mut rest: &'a [u8], may_name_zone: bool) -> Option<(Self, &'a [u8])> {
        let rest = &mut rest;
        let mut year = year_in(next_word(rest));
        if year.is_some() {
            *rest = rest.get("2026 ".len()..)?;
        }
        let month = rest.split_off(..3)?;
        let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(month))? as i8 + 1;
        *rest = rest.strip_prefix(b" ")?.trim_ascii_start();
        let day = number(rest)?;
        year = year.or_else(|| take_word(rest, |word, _| year_in(word)));
        let mut after = |separator: &[u8]| {
            *rest = rest.strip_prefix(separator)?;
            number(rest)
        };
        let numbers = [day, after(b" ")?, after(b":")?, after(b":")?];
        let mut nanos = 0;
        if let [b'.' | b',', b'0'..=b'9', ..] = rest {
            let len = rest[1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let digits = rest.split_off(..=len)?[1..].iter().chain(&[b'0'; 9]).take(9);
            nanos = digits.fold(0, |nanos, digit| nanos * 10 + i32::from(digit - b'0'));
        }
        let mut zone = "";
        // A fast path skips this: nearly always, a host in lower case comes next.
        if may_name_zone || !rest.get(1).is_some_and(u8::is_ascii_lowercase) {
            year = year.or_else(|| take_word(rest, |word, _| year_in(word)));
            let as_zone = |word: &'a [u8], after: &[u8]| {
                let word = str::from_utf8(word).ok().filter(|word| !word.is_empty())?;
                let is_known = ZONES.iter().any(|(name, _)| *name == word);
                let is_named = may_name_zone && !after.starts_with(b" ");
                (is_known || is_named || looks_like_zone(word, after) || offset_in(word).is_some())
                    .then_some(word)
            };
            zone = take_word(rest, as_zone).unwrap_or_default();
            year = year.or_else(|| take_word(rest, |word, _| year_in(word)));
        }
        Some((Self { year, month, numbers, nanos, zone }, *rest))
    }

    fn resolve(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        let [day, hour, minute, second] = self.numbers;
        let in_year = |year| {
            // A leap second counts as the second before it.
            let second = if second == 60 { 59 } else { second };
            let civil =
                DateTime::new(year, self.month, day, hour, minute, second, self.nanos).ok()?;
            let named = Some(self.zone)
                .filter(|name| !name.is_empty())
                .and_then(|name| offset_named(name, civil, zone).or_else(|| offset_in(name)));
            Some(since_1970(civil, named.unwrap_or_else(|| offset_at(civil, zone))))
        };
        let time = self.year.map_or_else(|| in_likely_year(zone, now, in_year), in_year)?;
        Timestamp::from_duration(time).ok()
    }
}

/// Whether a word that is not in [`ZONES`] is a zone anyway: it looks like an abbreviation, and a year
/// or a Cisco firewall's `HOST : %` follows it.
fn looks_like_zone(word: &str, mut after: &[u8]) -> bool {
    let is_abbreviation = word.ends_with('T') && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let confirms =
        |next, rest: &[u8]| (year_in(next).is_some() || rest.starts_with(b" : %")).then_some(());
    is_abbreviation && word.len() <= 5 && take_word(&mut after, confirms).is_some()
}

/// What comes before the next space, without a colon at its end.
fn next_word(bytes: &[u8]) -> &[u8] {
    let word = bytes.split(|byte| *byte == b' ').next().unwrap_or_default();
    word.strip_suffix(b":").unwrap_or(word)
}

/// Takes a space and a word, if `read` accepts the word and the bytes after it.
fn take_word<'a, T>(
    rest: &mut &'a [u8],
    read: impl Fn(&'a [u8], &'a [u8]) -> Option<T>,
) -> Option<T> {
    let from_word = rest.strip_prefix(b" ")?;
    let (word, after) = from_word.split_at(next_word(from_word).len());
    read(word, after).inspect(|_| *rest = after)
}

/// Takes one or two digits.
fn number(rest: &mut &[u8]) -> Option<i8> {
    let len = rest.iter().take(2).take_while(|byte| byte.is_ascii_digit()).count();
    rest.split_off(..len)?.iter().map(|digit| (digit - b'0') as i8).reduce(|a, b| a * 10 + b)
}

fn year_in(word: &[u8]) -> Option<i16> {
    let [b'1' | b'2', _, _, _] = word else { return None };
    str::from_utf8(word).ok()?.parse().ok().filter(|year| (1970..2100).contains(year))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(now: &str, text: &str, format: Option<&str>) -> Option<String> {
        let (zone, now) = (TimeZone::fixed(jiff::tz::offset(2)), format!("{now}T00:00Z"));
        let format = format.map(|format| Pattern::new(format).unwrap());
        read(text, format.as_ref(), &zone, now.parse().unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn a_time_gets_the_zone_and_the_year_that_it_lacks() {
        assert_eq!(at("2027-01-02", "Dec 31 23:00:00", None).unwrap(), "2026-12-31T21:00:00Z");
        assert_eq!(at("2026-12-31", "Jan  1 03:00:00", None).unwrap(), "2027-01-01T01:00:00Z");
        assert_eq!(at("2027-01-02", "Mar 1 03:00:00", None).unwrap(), "2026-03-01T01:00:00Z");
        assert_eq!(at("2029-01-02", "Feb 29 03:00:00", None).unwrap(), "2028-02-29T01:00:00Z");
        assert_eq!(at("2027-01-02", "2020-05-05T10:00:00", None).unwrap(), "2020-05-05T08:00:00Z");
        let by_format = |text, format| at("2027-01-02", text, Some(format)).unwrap();
        assert_eq!(by_format("5.6.2020 10:00", "%d.%m.%Y %H:%M"), "2020-06-05T08:00:00Z");
        assert_eq!(by_format("5.6. 10:00", "%d.%m. %H:%M"), "2026-06-05T08:00:00Z");
        for wrong in ["-", "Feb 31 03:00:00", "Okt 11 03:00:00", "Oct 11 25:00:00"] {
            assert_eq!(at("2027-01-02", wrong, None), None);
        }
    }

    #[test]
    fn a_fraction_a_year_and_a_zone_count_where_they_are_given() {
        for (text, expected) in [
            ("2020-05-05T10:00:00.25-01:00", "2020-05-05T11:00:00.25Z"),
            ("May  5 10:00:00.250", "2026-05-05T08:00:00.25Z"),
            ("May 05 2020 10:00:00", "2020-05-05T08:00:00Z"),
            ("May  5 10:00:00 2020", "2020-05-05T08:00:00Z"),
            ("2020 May  5 10:00:00,5 UTC", "2020-05-05T10:00:00.5Z"),
            ("May  5 10:00:00 PDT 2020", "2020-05-05T17:00:00Z"),
            ("May  5 10:00:00 -05:30", "2026-05-05T15:30:00Z"),
            ("May  5 10:00:00 IST", "2026-05-05T08:00:00Z"),
            ("May  5 10:00:00 Berlin", "2026-05-05T08:00:00Z"),
        ] {
            assert_eq!(at("2027-01-02", text, None).as_deref(), Some(expected), "{text}");
        }
        let manila = TimeZone::posix("PST-8").unwrap();
        let time = read("May 5 2020 10:00:00 PST", None, &manila, Timestamp::UNIX_EPOCH);
        assert_eq!(time.unwrap().to_string(), "2020-05-05T02:00:00Z");
        let chicago = TimeZone::posix("CST6CDT,M3.2.0,M11.1.0").unwrap();
        for (name, expected) in [("CDT", "2026-11-01T06:30:00Z"), ("CST", "2026-11-01T07:30:00Z")] {
            let text = format!("Nov  1 01:30:00 {name} 2026");
            let time = read(&text, None, &chicago, Timestamp::UNIX_EPOCH);
            assert_eq!(time.unwrap().to_string(), expected);
        }
    }
}
