//! What a Kafka record has and an event lacks: a key, no value at all, and headers that are not text.
//!
//! The Kafka source carries these in headers of logweir's own, and the Kafka sink puts them back.
//! Being headers, they last through the log and through dead letters. No other sink shows them, no
//! interceptor sees them, and no other source may set them.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logweir_wal::Event;

const PREFIX: &str = "logweir-record-";
const KEY: &str = "logweir-record-key";
const KEY_BASE64: &str = "logweir-record-key-base64";
/// Marks a record without a value. The header's value says which sinks get the event.
const TOMBSTONE: &str = "logweir-record-tombstone";
const FOR_KAFKA: &str = "kafka";
const FOR_ALL: &str = "all";
/// Followed by a header's name, it holds that header's bytes in base64, or [`NO_VALUE`].
const VALUE_PREFIX: &str = "logweir-record-header-";
const NO_VALUE: &str = "-";

#[inline]
pub fn is_carried(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// An event's headers without the carried ones.
#[inline]
pub fn others<'a>(event: &Event<'a>) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    event.headers().filter(|(name, _)| !is_carried(name))
}

pub fn for_key(key: &[u8]) -> (&'static str, Cow<'_, str>) {
    match str::from_utf8(key) {
        Ok(text) => (KEY, text.into()),
        Err(_) => (KEY_BASE64, BASE64_STANDARD.encode(key).into()),
    }
}

pub fn for_tombstone(is_for_all_sinks: bool) -> (&'static str, &'static str) {
    (TOMBSTONE, if is_for_all_sinks { FOR_ALL } else { FOR_KAFKA })
}

/// The header that carries the value of a record's header, where that is missing or is not text.
pub fn for_value(name: &str, value: Option<&[u8]>) -> (String, String) {
    let value = value.map_or(NO_VALUE.into(), |bytes| BASE64_STANDARD.encode(bytes));
    ([VALUE_PREFIX, name].concat(), value)
}

pub fn key<'a>(event: &Event<'a>) -> Option<Cow<'a, [u8]>> {
    event.headers().find_map(|(name, value)| match name {
        KEY => Some(value.as_bytes().into()),
        KEY_BASE64 => BASE64_STANDARD.decode(value).ok().map(Into::into),
        _ => None,
    })
}

/// The bytes to send for the key `text`: the record's original key if `text` was made from it.
pub fn key_for<'a>(event: &Event<'a>, text: &'a str) -> Cow<'a, [u8]> {
    let original = if text.contains(char::REPLACEMENT_CHARACTER) { key(event) } else { None };
    original.filter(|key| String::from_utf8_lossy(key) == text).unwrap_or(text.as_bytes().into())
}

/// The bytes to send for a header: the record's original value, unless an interceptor changed `text`.
pub fn value_for<'a>(event: &Event<'a>, name: &str, text: &'a str) -> Option<Cow<'a, [u8]>> {
    if text.is_empty() || text.contains(char::REPLACEMENT_CHARACTER) {
        let carried = event.headers().find(|(it, _)| it.strip_prefix(VALUE_PREFIX) == Some(name));
        match carried.map(|(_, value)| (value, BASE64_STANDARD.decode(value))) {
            Some((NO_VALUE, _)) if text.is_empty() => return None,
            Some((_, Ok(bytes))) if String::from_utf8_lossy(&bytes) == text => {
                return Some(bytes.into());
            }
            _ => {}
        }
    }
    Some(text.as_bytes().into())
}

/// An event stops being a tombstone if an interceptor gives it a body.
#[inline]
fn tombstone<'a>(event: &Event<'a>) -> Option<&'a str> {
    if event.body().is_empty() { event.header(TOMBSTONE) } else { None }
}

pub fn is_tombstone(event: &Event<'_>) -> bool {
    tombstone(event).is_some()
}

#[inline]
pub fn is_only_for_kafka(event: &Event<'_>) -> bool {
    tombstone(event) == Some(FOR_KAFKA)
}
