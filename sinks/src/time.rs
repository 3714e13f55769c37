//! Reads times as people and programs write them.

use jiff::civil::{self, Date, DateTime};
use jiff::fmt::strtime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{Offset, TimeZone};
use logweir_orc::Timestamp;

use crate::{Error, Result};

pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;
const EPOCH: Date = civil::date(1970, 1, 1);

pub(crate) fn from_unix_nanos(nanos: i64) -> Timestamp {
    Timestamp {
        seconds: nanos.div_euclid(NANOS_PER_SECOND),
        nanos: nanos.rem_euclid(NANOS_PER_SECOND) as u32,
    }
}

/// `None` outside the years 1678 to 2261, where many readers overflow.
#[inline]
pub(crate) fn to_unix_nanos(time: Timestamp) -> Option<i64> {
    time.seconds.checked_mul(NANOS_PER_SECOND)?.checked_add(time.nanos.into())
}

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'))
    })
}

/// The digits after a decimal point, in billionths.
#[inline]
fn billionths(digits: &[u8]) -> Option<i64> {
    let missing = 9_usize.checked_sub(digits.len()).filter(|missing| *missing < 9)?;
    Some(number(digits)? * 10_i64.pow(missing as u32))
}

/// `YYYY-MM-DD`, as days since 1970.
#[inline]
pub(crate) fn parse_date(text: &[u8]) -> Option<i64> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = <[u8; 10]>::try_from(text).ok()? else {
        return None;
    };
    let date = Date::new(number(&year)? as i16, number(&[m1, m2])? as i8, number(&[d1, d2])? as i8)
        .ok()?;
    Some(date.duration_since(EPOCH).as_secs() / 86_400)
}

/// Strict, since a string that passes becomes a timestamp unasked. A leap second and a tenth
/// digit of fraction are refused, because they would be altered.
#[inline]
pub(crate) fn parse_rfc3339(text: &[u8]) -> Option<Timestamp> {
    let (date, rest) = text.split_at_checked(10)?;
    let (&[b'T' | b't' | b' ', h1, h2, b':', m1, m2, b':', s1, s2], rest) =
        rest.split_first_chunk()?
    else {
        return None;
    };
    let below = |limit, digits: [u8; 2]| number(&digits).filter(|value| *value < limit);
    let offset = |sign, hours, minutes| {
        let seconds = below(24, hours)? * 3600 + below(60, minutes)? * 60;
        Some(if sign == b'+' { seconds } else { -seconds })
    };
    let (fraction, offset_seconds) = match *rest {
        [ref fraction @ .., b'Z' | b'z'] => (fraction, 0),
        // Java leaves out the colon, and PostgreSQL the minutes.
        [ref fraction @ .., sign @ (b'+' | b'-'), h1, h2, b':', m1, m2]
        | [ref fraction @ .., sign @ (b'+' | b'-'), h1, h2, m1, m2] => {
            (fraction, offset(sign, [h1, h2], [m1, m2])?)
        }
        [ref fraction @ .., sign @ (b'+' | b'-'), h1, h2] => {
            (fraction, offset(sign, [h1, h2], *b"00")?)
        }
        _ => return None,
    };
    let nanos = if fraction.is_empty() { 0 } else { billionths(fraction.strip_prefix(b".")?)? };
    let time_of_day =
        below(24, [h1, h2])? * 3600 + below(60, [m1, m2])? * 60 + below(60, [s1, s2])?;
    Some(Timestamp {
        seconds: parse_date(date)? * 86_400 + time_of_day - offset_seconds,
        nanos: nanos as u32,
    })
}

/// Seconds, milliseconds, microseconds or nanoseconds, told apart by their number of digits. That
/// works from 1973 to 2286; any other number is more likely a date such as 20240305, or no time.
fn parse_epoch(text: &[u8]) -> Option<Timestamp> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |magnitude| (-1, magnitude));
    let mut parts = text.splitn(2, |byte| *byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().map_or(Some(0), billionths)?);
    let unit_nanos = match whole.len() {
        9 | 10 => NANOS_PER_SECOND,
        12 if whole.starts_with(b"19") || whole.starts_with(b"20") => return None,
        12 | 13 => 1_000_000,
        15 | 16 => 1_000,
        18 | 19 => 1,
        _ => return None,
    };
    let whole: i64 = str::from_utf8(whole).ok()?.parse().ok().filter(|whole| *whole > 0)?;
    let nanos =
        whole.checked_mul(unit_nanos)?.checked_add(fraction * unit_nanos / NANOS_PER_SECOND)?;
    Some(from_unix_nanos(sign * nanos))
}

/// Reads a value that is known to be a time.
#[derive(Debug, Clone)]
pub struct TimeReader {
    pub(crate) zone: TimeZone,
    /// A `strptime` pattern, tried first.
    pub(crate) format: Option<String>,
}

impl TimeReader {
    /// Checks the settings `time_zone` and `time_format`.
    pub fn new(zone: &str, format: Option<String>) -> Result<Self> {
        let unknown_zone = |_| {
            let problem = format!(
                "`{zone}` is not a time zone; give an IANA name such as `Europe/Paris`, or `UTC`"
            );
            Error::setting("time_zone", problem)
        };
        let zone = DateTimeParser::new().parse_time_zone(zone).map_err(unknown_zone)?;
        let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        if let Some(Err(error)) = format.as_ref().map(|format| strtime::format(format, &sample)) {
            let problem = format!("{error}; give a pattern such as `%d/%b/%Y:%H:%M:%S %z`");
            return Err(Error::setting("time_format", problem));
        }
        Ok(Self { zone, format })
    }

    /// Reads ISO 8601, an epoch number or the format, as nanoseconds since 1970.
    pub fn unix_nanos(&self, text: &str) -> Option<i64> {
        self.read(text.as_bytes()).and_then(to_unix_nanos)
    }

    #[inline]
    pub(crate) fn read(&self, text: &[u8]) -> Option<Timestamp> {
        let formatted = self.format.as_ref().and_then(|format| self.read_formatted(format, text));
        formatted
            .or_else(|| parse_rfc3339(text))
            .or_else(|| parse_epoch(text))
            .or_else(|| self.read_iso8601(text))
    }

    /// Reads a value only if it cannot be anything but a time, and every reader can hold it.
    #[inline]
    pub(crate) fn recognize(&self, text: &[u8]) -> Option<Timestamp> {
        let formatted = || {
            self.read_formatted(self.format.as_ref()?, text)
                .filter(|_| !text.iter().all(u8::is_ascii_digit))
        };
        parse_rfc3339(text)
            .or_else(formatted)
            .filter(|time| time.is_storable() && to_unix_nanos(*time).is_some())
    }

    fn read_formatted(&self, format: &str, text: &[u8]) -> Option<Timestamp> {
        let parsed = strtime::parse(format, text).ok()?;
        match parsed.timestamp() {
            Some(instant) => self.place(Offset::UTC.to_datetime(instant), Some(Offset::UTC)),
            None => self.place(parsed.to_datetime().ok()?, parsed.offset()),
        }
    }

    fn read_iso8601(&self, text: &[u8]) -> Option<Timestamp> {
        let text = text.trim_ascii();
        let (text, stated) =
            text.strip_suffix(b" UTC").map_or((text, None), |text| (text, Some(Offset::UTC)));
        // Bare digits could be a date or a count.
        let pieces = Pieces::parse(text).ok().filter(|_| !text.iter().all(u8::is_ascii_digit))?;
        let offset = pieces.to_numeric_offset().or(stated);
        let names_other_zone = offset.is_none() && pieces.time_zone_annotation().is_some();
        self.place(pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset)
            .filter(|_| !names_other_zone)
    }

    fn place(&self, local: DateTime, offset: Option<Offset>) -> Option<Timestamp> {
        let instant = offset
            .map_or_else(|| self.zone.to_timestamp(local), |offset| offset.to_timestamp(local))
            .ok()?;
        let nanos = instant.subsec_nanosecond();
        let seconds = instant.as_second() - i64::from(nanos < 0);
        Some(Timestamp { seconds, nanos: i64::from(nanos).rem_euclid(NANOS_PER_SECOND) as u32 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, format: Option<&str>) -> Option<i64> {
        let reader = TimeReader {
            zone: TimeZone::get("Asia/Tokyo").unwrap(),
            format: format.map(Into::into),
        };
        reader.read(text.as_bytes()).and_then(to_unix_nanos)
    }

    #[test]
    fn every_spelling_of_one_moment_reads_the_same() {
        let spellings = [
            "2024-03-05T07:08:09.5Z",
            "2024-03-05t07:08:09.500z",
            "2024-03-05 08:38:09.5+01:30",
            "2024-03-05T02:08:09.5-0500",
            "2024-03-05 07:08:09.5 UTC",
            "2024-03-05 16:08:09,5",
            "1709622489.5",
            "1709622489500",
            "1709622489500000",
            "1709622489500000000",
        ];
        for text in spellings {
            assert_eq!(read(text, None), Some(1_709_622_489_500_000_000), "{text}");
        }
        assert_eq!(
            read("05/Mar/2024:08:08:09 +0100", Some("%d/%b/%Y:%H:%M:%S %z")),
            Some(1_709_622_489_000_000_000)
        );
        assert_eq!(read("20240305", Some("%Y%m%d")), read("2024-03-05", None));
        assert_eq!(read("7", Some("%s")), Some(7_000_000_000));
        assert_eq!(read("1969-12-31T23:59:58.25Z", None), Some(-1_750_000_000));
        assert_eq!(read("1970-01-01 08:59:58.25", None), Some(-1_750_000_000));
    }

    #[test]
    fn ambiguous_and_impossible_times_are_refused() {
        for text in [
            "",
            "0",
            "20240305",
            "202403050708",
            "20240305070809",
            "01/02/2024",
            "2024-02-30T00:00:00Z",
            "0001-01-01T00:00:00Z",
        ] {
            assert_eq!(read(text, None), None, "{text}");
        }
    }

    #[test]
    fn an_offset_is_inferred_however_it_is_spelled() {
        let moment = Timestamp { seconds: 1_709_622_489, nanos: 0 };
        for text in
            ["2024-03-05T09:08:09+02:00", "2024-03-05T09:08:09.000+0200", "2024-03-05 02:08:09-05"]
        {
            assert_eq!(parse_rfc3339(text.as_bytes()), Some(moment), "{text}");
        }
    }

    #[test]
    fn only_unaltered_rfc3339_is_inferred() {
        for text in [
            "2024-03-05",
            "2024-03-05T07:08:09",
            "2016-12-31T23:59:60Z",
            "2024-03-05T07:08:09.1234567891Z",
            "2024-03-05T07:08:09.Z",
        ] {
            assert_eq!(parse_rfc3339(text.as_bytes()), None, "{text}");
        }
    }
}
