//! The head of a syslog message: its fields are the message, but for separators and counters.

#![no_main]

use jiff::Timestamp;
use jiff::tz::TimeZone;
use logweir::fuzzing::{Fields, read_syslog_time, syslog_fields};
use logweir::source::syslog::SyslogParser;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let strict = syslog_fields(input, SyslogParser::Standard);
    let loose = syslog_fields(input, SyslogParser::Multiport);
    assert!(strict.is_none() || loose.is_some());
    for Fields { priority, version, time, host, body } in strict.into_iter().chain(loose) {
        let head = input.strip_suffix(body).unwrap();
        assert!(head.starts_with(format!("<{priority}>{version}").as_bytes()));
        let is_content =
            |byte: &u8| !byte.is_ascii_whitespace() && !b"<>:*.0123456789".contains(byte);
        let content = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(is_content));
        let orders = [[time, host], [host, time]].map(|parts| content(parts.concat().as_bytes()));
        assert!(orders.contains(&content(head)));

        let now = Timestamp::constant(1_800_000_000, 0);
        let has_year =
            time.split([' ', '-']).any(|word| word.len() == 4 && word.parse::<u16>().is_ok());
        if let Some(read) = read_syslog_time(time, None, &TimeZone::UTC, now).filter(|_| !has_year)
        {
            let days = read.duration_since(now).as_hours() / 24;
            // The second is the latest 29 February.
            assert!((-336..=31).contains(&days) || (-1053..=-1049).contains(&days), "{read}");
        }
    }
});
