//! The head of a syslog message: its fields are the message, but for spaces and brackets.

#![no_main]

#[path = "../../engine/src/source/syslog/message.rs"]
mod message;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use message::{Fields, SyslogParser};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let strict = message::fields(input, SyslogParser::Standard);
    let loose = message::fields(input, SyslogParser::Multiport);
    assert!(strict.is_none() || strict == loose);
    let Some(Fields { priority, version, time, host, body }) = loose else { return };
    let head = input.strip_suffix(body).unwrap();
    let expected = format!("<{priority}>{version}{time}{host}");
    assert_eq!(str::from_utf8(head).unwrap().replace(' ', ""), expected.replace(' ', ""));

    let now = Timestamp::constant(1_800_000_000, 0);
    let read = message::time(time, None, &TimeZone::UTC, now);
    if let Some(read) = read.filter(|_| time.starts_with(char::is_alphabetic)) {
        assert!((-336..=31).contains(&(read.duration_since(now).as_hours() / 24)), "{read}");
    }
});
