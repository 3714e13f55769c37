//! Classifies JSON keys as names or as data, and finds values that hold nothing.

use crate::event::json::{Value, ValueKind};

const KEY_BYTES_MAX: usize = 255;
/// An object under a key with such an ending is a map, whatever its first keys look like.
const MAP_ENDINGS: [&str; 3] = ["labels", "annotations", "headers"];

/// Whether a top-level column can have this key.
pub(super) fn has_valid_length(key: &[u8]) -> bool {
    (1..=KEY_BYTES_MAX).contains(&key.len())
}

/// Whether Hive accepts the key as the name of a struct's member, and it is not all digits.
pub(super) fn is_name(key: &[u8]) -> bool {
    let is_word = |key: &str| key.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    has_valid_length(key)
        && !key.iter().all(u8::is_ascii_digit)
        && str::from_utf8(key).is_ok_and(is_word)
}

pub(super) fn names_a_map(key: &[u8]) -> bool {
    MAP_ENDINGS.iter().any(|ending| {
        key[key.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
    })
}

/// Whether a value holds nothing, like null, `[]` or `{"a":{}}`. A key that is data is content.
pub(super) fn is_blank(value: Value<'_>) -> bool {
    match value.kind() {
        ValueKind::Null => true,
        ValueKind::Array => value.children().all(is_blank),
        ValueKind::Object => value.children().all(|child| {
            child.kind() == ValueKind::Null || (is_blank(child) && is_name(child.key()))
        }),
        _ => false,
    }
}
