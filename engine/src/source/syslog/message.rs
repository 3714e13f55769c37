//! Finds the fields at the start of a syslog message.
//!
//! The formats of the RFCs are parsed as Flume's two parsers do. Cisco's devices have formats of their
//! own, which are accepted only if the message shows some other sign of being Cisco's.

use super::time;

/// Which of Flume's parsers a syslog source follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyslogParser {
    /// The parser of Flume's `syslogtcp` and `syslogudp` sources.
    Standard,
    /// The parser of Flume's `multiport_syslogtcp` source. It names two headers `Priority` and
    /// `Version`, with capitals, and takes any word as the host.
    Multiport,
}

/// Common starts of a message's text, which must not be taken for a host when the host is missing.
const TEXT_PREFIXES: [&str; 7] =
    ["last message repeated ", "DEBUG ", "INFO ", "WARN ", "WARNING ", "ERROR ", "CRITICAL "];

/// The fields of a message, as they were sent. A missing field is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Fields<'a> {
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

/// `None` unless the message has a priority, and then a time or a host.
pub fn fields(message: &[u8], parser: SyslogParser) -> Option<Fields<'_>> {
    let (priority, mut rest) = priority(message)?;
    let version = match rest {
        [b'0'..=b'9', b' ', ..] | [b' ', ..] => word(&mut rest)?,
        _ => "",
    };
    let takes_any_host = parser == SyslogParser::Multiport;
    let time = match rest {
        [b'-', b' ', ..] if version == "1" || takes_any_host => {
            rest = &rest[1..];
            "-"
        }
        _ => match time::take(&mut rest, false) {
            Some(time) => time,
            None if version.is_empty() => return Some(Fields { priority, ..cisco(rest)? }),
            None => return None,
        },
    };
    let fits =
        |word: &str| takes_any_host || is_host(word) || (version == "1" && !word.ends_with(':'));
    let (host, body) = after_time(rest, fits)?;
    Some(Fields { priority, version, time, host, body })
}

/// The host, which may be missing, and the body.
fn after_time(rest: &[u8], is_host: impl Fn(&str) -> bool) -> Option<(&str, &[u8])> {
    let rest = match rest {
        [b':', b' ', body @ ..] | [b' ', b':', b' ', body @ ..] => return Some(("", body)),
        _ => rest.strip_prefix(b" ")?,
    };
    if let Some(found) = firewall(rest).filter(|(host, _)| is_host(host)) {
        return Some(found);
    }
    let mut body = rest;
    let is_text = TEXT_PREFIXES.iter().any(|start| rest.starts_with(start.as_bytes()));
    let host = word(&mut body).filter(|word| !is_text && is_host(word));
    Some(host.map_or(("", rest), |host| (host, body)))
}

/// IOS and NX-OS send `[COUNTER]: [HOST: ][COUNTER: ][*]TIME: BODY`, where most parts are optional. A
/// tag ends with a colon too, so a host counts only if there is also a counter or a message code.
fn cisco(mut rest: &[u8]) -> Option<Fields<'_>> {
    let mut is_numbered = rest.starts_with(b":");
    rest = rest[usize::from(is_numbered)..].trim_ascii_start();
    if let Some((host, body)) = firewall(rest) {
        return Some(Fields { host, body, ..Fields::default() });
    }
    let mut host = "";
    while let Some((label, after)) = label(rest) {
        if label.bytes().all(|byte| byte.is_ascii_digit()) {
            is_numbered |= host.is_empty();
        } else if host.is_empty() && is_host(label) && !is_uptime(label) {
            host = label;
        } else {
            break;
        }
        rest = after;
    }
    // A `*` or a `.` before the time means that the device's clock is not synchronised.
    let mut after = rest.strip_prefix(b"*").or(rest.strip_prefix(b".")).unwrap_or(rest);
    let Some(time) = time::take(&mut after, true) else {
        let text = label(rest).filter(|(label, _)| is_uptime(label)).map_or(rest, |it| it.1);
        let is_cisco = is_numbered && !host.is_empty() && starts_with_code(text);
        return is_cisco.then_some(Fields { host, body: rest, ..Fields::default() });
    };
    let (later_host, body) = after_time(after, |word| host.is_empty() && is_host(word))?;
    let host = if host.is_empty() { later_host } else { host };
    let is_cisco = is_numbered || starts_with_code(body);
    is_cisco.then_some(Fields { time, host, body, ..Fields::default() })
}

/// The host and the body of `HOST : %ASA-6-302013: ...`, with or without the colon and its spaces.
fn firewall(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (host, after) = bytes.split_at(bytes.iter().position(|byte| b" :".contains(byte))?);
    let body = &after[after.iter().take_while(|byte| b" :".contains(byte)).count()..];
    let (b"%ASA-" | b"%FTD-" | b"%PIX-") = body.first_chunk()? else { return None };
    let host = str::from_utf8(host).ok().filter(|host| is_host(host))?;
    (!host.bytes().all(|byte| byte.is_ascii_digit())).then_some((host, body))
}

/// The next word if a colon follows it, and the bytes after the colon.
fn label(mut rest: &[u8]) -> Option<(&str, &[u8])> {
    let word = word(&mut rest)?;
    let label = word
        .strip_suffix(':')
        .or_else(|| rest.split_off_first().filter(|it| **it == b':').and(Some(word)))?;
    Some((label, rest.trim_ascii_start())).filter(|_| !label.is_empty())
}

/// Whether the text starts with a Cisco message code, such as `%LINK-3-UPDOWN`.
fn starts_with_code(text: &[u8]) -> bool {
    let [b'%', code @ ..] = text.split(|byte| *byte == b' ').next().unwrap_or_default() else {
        return false;
    };
    code.windows(3).any(|part| matches!(part, [b'-', b'0'..=b'7', b'-']))
}

/// Whether this is an uptime such as `00:01:02`, `3d04h` or `1w2d`, which IOS may send as the time.
fn is_uptime(word: &str) -> bool {
    let units = word.bytes().filter(|byte| !byte.is_ascii_digit());
    word.starts_with(|first: char| first.is_ascii_digit())
        && ["::", "::.", "dh", "wd", "yw"].iter().any(|known| units.clone().eq(known.bytes()))
}

/// Takes a word and the space after it.
fn word<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let (_, word) = rest.split_off(..=memchr::memchr(b' ', rest)?)?.split_last()?;
    str::from_utf8(word).ok()
}

/// Whether a word can be a host. Some senders omit the host, and a tag such as `su[7]:` is not one.
fn is_host(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.@-".contains(&byte);
    let is_name = word.bytes().all(is_plain) && word.bytes().any(|it| it.is_ascii_alphanumeric());
    is_name || word == "-" || word.parse::<std::net::Ipv6Addr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is a message, and its time, host and body.
    #[track_caller]
    fn assert_parsed(parser: SyslogParser, cases: &[(&str, &str)]) {
        for (message, expected) in cases {
            let found = fields(message.as_bytes(), parser)
                .map(|it| [it.time, it.host, str::from_utf8(it.body).unwrap()].join("|"));
            assert_eq!(found.unwrap_or_default(), *expected, "{message}");
        }
    }

    #[test]
    #[rustfmt::skip]
    fn the_body_is_what_follows_the_host() {
        for parser in [SyslogParser::Standard, SyslogParser::Multiport] {
            assert_parsed(parser, &[
                ("<34>Oct  1 22:14:15 db-1 su: no", "Oct  1 22:14:15|db-1|su: no"),
                ("<34> Oct 1 22:14:15 DB no tag", "Oct 1 22:14:15|DB|no tag"),
                ("<7>1 2026-03-01T08:00:00.5Z ::1 app - [a] x", "2026-03-01T08:00:00.5Z|::1|app - [a] x"),
                ("<7>2026-03-01T08:00:00 h x", "2026-03-01T08:00:00|h|x"),
                ("<7>1 - - x", "-|-|x"),
                ("<7>1 - büro/3 x", "-|büro/3|x"),
                ("<34>Oct 11 22:14:15.123 db su: no", "Oct 11 22:14:15.123|db|su: no"),
                ("<34>Oct 11 2026 22:14:15 db su: no", "Oct 11 2026 22:14:15|db|su: no"),
                ("<34>Oct 11 22:14:15 2026 db su: no", "Oct 11 22:14:15 2026|db|su: no"),
                ("<34>Oct 11 22:14:15 CST 1987 db su: no", "Oct 11 22:14:15 CST 1987|db|su: no"),
                ("<34>Oct 11 22:14:15 SAST 1987 db su: no", "Oct 11 22:14:15 SAST 1987|db|su: no"),
                ("<34>Oct 11 22:14:15 WEST su: no", "Oct 11 22:14:15|WEST|su: no"),
                ("<34>Oct 11 22:14:15 +0100 db su: no", "Oct 11 22:14:15 +0100|db|su: no"),
            ]);
        }
        let found = fields(b"<165>1 - h x", SyslogParser::Standard).unwrap();
        assert_eq!((found.priority, found.version), ("165", "1"));
    }

    #[test]
    #[rustfmt::skip]
    fn ciscos_devices_give_their_time_and_host() {
        assert_parsed(SyslogParser::Standard, &[
            // IOS.
            ("<189>45: *Mar  1 00:01:02.345: %SYS-5-X: a", "Mar  1 00:01:02.345||%SYS-5-X: a"),
            ("<189>45: r1: .Mar  1 00:01:02 UTC: %SYS-5-X: a", "Mar  1 00:01:02 UTC|r1|%SYS-5-X: a"),
            ("<189>45: 10.0.0.1: 000320: Mar  1 2026 00:01:02.3 Rome: %SYS-5-X: a", "Mar  1 2026 00:01:02.3 Rome|10.0.0.1|%SYS-5-X: a"),
            ("<191>45: r1: Mar  1 00:01:02: OSPF: hello", "Mar  1 00:01:02|r1|OSPF: hello"),
            ("<189>*Mar  1 00:01:02: %SYS-5-X: a", "Mar  1 00:01:02||%SYS-5-X: a"),
            ("<189>45: r1: %SYS-5-X: a", "|r1|%SYS-5-X: a"),
            ("<189>45: r1: 1w2d: %SYS-5-X: a", "|r1|1w2d: %SYS-5-X: a"),
            ("<189>45: r1: 00:01:02: %SYS-5-X: a", "|r1|00:01:02: %SYS-5-X: a"),
            // ASA.
            ("<166>Jun 06 2023 17:39:40 fw : %ASA-6-1: a", "Jun 06 2023 17:39:40|fw|%ASA-6-1: a"),
            ("<166>Jun 06 2023 17:39:40 FW: %FTD-6-1: a", "Jun 06 2023 17:39:40|FW|%FTD-6-1: a"),
            ("<166>Jun 06 2023 17:39:40: %ASA-6-1: a", "Jun 06 2023 17:39:40||%ASA-6-1: a"),
            ("<166>2023-06-06T17:39:40Z fw : %ASA-6-1: a", "2023-06-06T17:39:40Z|fw|%ASA-6-1: a"),
            ("<166>2023-06-06T17:39:40Z: %ASA-6-1: a", "2023-06-06T17:39:40Z||%ASA-6-1: a"),
            ("<166>:Jun 06 17:39:40 EDT: %ASA-ip-6-1: a", "Jun 06 17:39:40 EDT||%ASA-ip-6-1: a"),
            ("<166>fw :Jun 06 17:39:40 UTC: %ASA-ip-6-1: a", "Jun 06 17:39:40 UTC|fw|%ASA-ip-6-1: a"),
            ("<166>Jun 06 2023 17:39:40 AWST fw : %ASA-6-1: a", "Jun 06 2023 17:39:40 AWST|fw|%ASA-6-1: a"),
            ("<166>fw %ASA-6-1: a", "|fw|%ASA-6-1: a"),
            ("<166>relay: Jun 06 17:39:40 fw : %ASA-6-1: a", ""),
            ("<166>7: relay: Jun 06 17:39:40 fw : %ASA-6-1: a", "Jun 06 17:39:40|relay|fw : %ASA-6-1: a"),
            // NX-OS.
            ("<189>: 2022 Dec 25 21:50:46 UTC: %ETHPORT-5-X: a", "2022 Dec 25 21:50:46 UTC||%ETHPORT-5-X: a"),
            ("<189>sw.pdx: 2022 Dec  5 21:50:46.637 UTC: %ETHPORT-5-X: a", "2022 Dec  5 21:50:46.637 UTC|sw.pdx|%ETHPORT-5-X: a"),
            ("<189>2022 Dec 25 21:50:46 sw %ETHPORT-5-X: a", "2022 Dec 25 21:50:46|sw|%ETHPORT-5-X: a"),
        ]);
    }

    #[test]
    #[rustfmt::skip]
    fn neither_a_tag_nor_text_is_a_host() {
        assert_parsed(SyslogParser::Standard, &[
            // BusyBox passes on what the C library gives it, which has no host.
            ("<34>Oct 11 22:14:15 su[7]: no", "Oct 11 22:14:15||su[7]: no"),
            ("<34>Oct 11 22:14:15 CRON: no", "Oct 11 22:14:15||CRON: no"),
            ("<34>Oct 11 22:14:15 Ebra: %LINK-3-X: a", "Oct 11 22:14:15||Ebra: %LINK-3-X: a"),
            ("<34>Oct 11 22:14:15 -- MARK --", "Oct 11 22:14:15||-- MARK --"),
            ("<34>Oct 11 22:14:15 last message repeated 2 times", "Oct 11 22:14:15||last message repeated 2 times"),
            ("<34>Oct 11 22:14:15,003 ERROR disk full", "Oct 11 22:14:15,003||ERROR disk full"),
            ("<34>Oct 11 22:14:15 alone", "Oct 11 22:14:15||alone"),
            ("<189>45: 3d04h: %SYS-5-X: a", ""),
            ("<191>45: OSPF: hello", ""),
            ("<166>%ASA-6-1: a", ""),
            ("<14>backup: Oct 11 22:14:15: done", ""),
            ("<14>- first item", ""),
            ("<14>Job 12 10:00:00 failed with D", ""),
            ("<7>hello there you", ""),
            ("<1234>Oct 11 22:14:15 h x", ""),
            ("<>1 - - x", ""),
        ]);
        let as_flume = [("<34>Oct 11 22:14:15 su[7]: no", "Oct 11 22:14:15|su[7]:|no")];
        assert_parsed(SyslogParser::Multiport, &as_flume);
    }
}
