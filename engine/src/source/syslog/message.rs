//! Finds the fields at the start of a syslog message, by the rules of Flume's two parsers.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// Which of Flume's parsers a syslog source follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyslogParser {
    /// That of `syslogtcp` and `syslogudp`.
    Standard,
    /// That of `multiport_syslogtcp`. It capitalises two headers, and takes any word as the host.
    Multiport,
}

/// A time without a year lies at most this far ahead.
const AHEAD_MAX: SignedDuration = SignedDuration::from_hours(31 * 24);

/// The parts of a message, as sent. One that is missing is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields<'a> {
    pub priority: &'a str,
    pub version: &'a str,
    pub time: &'a str,
    pub host: &'a str,
    pub body: &'a [u8],
}

/// The digits of the `<34>` that a message starts with, and what follows.
pub(crate) fn priority(message: &[u8]) -> Option<(&str, &[u8])> {
    let mut rest = message.strip_prefix(b"<")?;
    let digits = rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
    let digits = str::from_utf8(rest.split_off(..digits)?).ok()?;
    Some((digits, rest.strip_prefix(b">")?)).filter(|_| !digits.is_empty())
}

/// `None` unless the message starts as RFC 3164 or RFC 5424 say.
pub(crate) fn fields(message: &[u8], parser: SyslogParser) -> Option<Fields<'_>> {
    let (priority, mut rest) = priority(message)?;
    let version = match rest {
        [b'0'..=b'9', b' ', ..] | [b' ', ..] => word(&mut rest)?,
        _ => "",
    };
    let time = match rest.first()? {
        b'A'..=b'Z' => {
            let shapes =
                ["Aaa 00 00:00:00 ", "Aaa  0 00:00:00 ", "Aaa 0 00:00:00 ", "Aaa  00 00:00:00 "];
            let shape = shapes.iter().find(|shape| starts_like(rest, shape))?;
            str::from_utf8(rest.split_off(..shape.len())?).ok()?.trim_end()
        }
        _ if rest.starts_with(b"- ") || starts_like(rest, "0000-00-00T00:00:00") => {
            word(&mut rest)?
        }
        _ => return None,
    };
    let host = word(&mut rest).filter(|host| parser == SyslogParser::Multiport || is_host(host))?;
    Some(Fields { priority, version, time, host, body: rest })
}

/// Takes a word and the space after it.
fn word<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let (_, word) = rest.split_off(..=memchr::memchr(b' ', rest)?)?.split_last()?;
    str::from_utf8(word).ok()
}

fn starts_like(bytes: &[u8], shape: &str) -> bool {
    let fits = |(byte, kind): (&u8, u8)| match kind {
        b'A' => byte.is_ascii_uppercase(),
        b'a' => byte.is_ascii_lowercase(),
        b'0' => byte.is_ascii_digit(),
        _ => *byte == kind,
    };
    bytes.len() >= shape.len() && bytes.iter().zip(shape.bytes()).all(fits)
}

/// Some senders leave the host out, and their `su[7]:` must not pass for one.
fn is_host(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.@-".contains(&byte);
    !word.is_empty() && (word.bytes().all(is_plain) || word.parse::<std::net::Ipv6Addr>().is_ok())
}

/// Reads a time by `format`, or else as either RFC writes it.
pub(crate) fn time(
    text: &str,
    format: Option<&str>,
    zone: &TimeZone,
    now: Timestamp,
) -> Option<Timestamp> {
    let is_rfc_3164 = text.starts_with(|first: char| first.is_ascii_uppercase());
    let Some(format) = format.or(is_rfc_3164.then_some("%b %e %H:%M:%S")) else {
        return text.parse().ok().or_else(|| zone.to_timestamp(text.parse().ok()?).ok());
    };
    let mut parts = BrokenDownTime::parse(format, text).ok()?;
    let resolve =
        |parts: &BrokenDownTime| match parts.offset().is_some() || parts.timestamp().is_some() {
            true => parts.to_timestamp().ok(),
            false => zone.to_timestamp(parts.to_datetime().ok()?).ok(),
        };
    if parts.year().is_some() || parts.timestamp().is_some() {
        return resolve(&parts);
    }
    let latest = now.checked_add(AHEAD_MAX).ok()?;
    let year = zone.to_datetime(latest).year();
    [year, year - 1].into_iter().find_map(|year| {
        parts.set_year(Some(year)).ok()?;
        resolve(&parts).filter(|time| *time <= latest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(message: &str, parser: SyslogParser) -> Option<String> {
        let Fields { priority, version, time, host, body } = fields(message.as_bytes(), parser)?;
        Some([priority, version, time, host, str::from_utf8(body).unwrap()].join("|"))
    }

    #[test]
    fn the_body_is_what_follows_the_host() {
        for (message, expected) in [
            ("<34>Oct  1 22:14:15 db-1 su: no", Some("34||Oct  1 22:14:15|db-1|su: no")),
            (
                "<7>1 2026-03-01T08:00:00.5Z ::1 app - [a] x",
                Some("7|1|2026-03-01T08:00:00.5Z|::1|app - [a] x"),
            ),
            ("<7>2026-03-01T08:00:00 h x", Some("7||2026-03-01T08:00:00|h|x")),
            ("<7>1 - - x", Some("7|1|-|-|x")),
            ("<34>Oct 11 22:14:15 su[7]: no", None),
            ("<1234>Oct 11 22:14:15 h x", None),
            ("<>1 - - x", None),
            ("<7>hello there you", None),
        ] {
            assert_eq!(parsed(message, SyslogParser::Standard).as_deref(), expected, "{message}");
        }
        let loose = parsed("<34>Oct 11 22:14:15 su[7]: no", SyslogParser::Multiport);
        assert_eq!(loose.unwrap(), "34||Oct 11 22:14:15|su[7]:|no");
    }

    #[test]
    fn a_time_gets_the_zone_and_the_year_that_it_lacks() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let at = |now: &str, text, format| {
            time(text, format, &zone, format!("{now}T00:00Z").parse().unwrap())
                .map(|time| time.to_string())
        };
        assert_eq!(at("2027-01-02", "Dec 31 23:00:00", None).unwrap(), "2026-12-31T21:00:00Z");
        assert_eq!(at("2026-12-31", "Jan  1 03:00:00", None).unwrap(), "2027-01-01T01:00:00Z");
        assert_eq!(at("2027-01-02", "Mar 1 03:00:00", None).unwrap(), "2026-03-01T01:00:00Z");
        assert_eq!(at("2029-01-02", "Feb 29 03:00:00", None).unwrap(), "2028-02-29T01:00:00Z");
        assert_eq!(
            at("2027-01-02", "2020-05-05T10:00:00.25-01:00", None).unwrap(),
            "2020-05-05T11:00:00.25Z"
        );
        assert_eq!(at("2027-01-02", "2020-05-05T10:00:00", None).unwrap(), "2020-05-05T08:00:00Z");
        assert_eq!(
            at("2027-01-02", "5.6.2020 10:00", Some("%d.%m.%Y %H:%M")).unwrap(),
            "2020-06-05T08:00:00Z"
        );
        assert_eq!(
            [at("2027-01-02", "-", None), at("2027-01-02", "Feb 31 03:00:00", None)],
            [None, None]
        );
    }
}
