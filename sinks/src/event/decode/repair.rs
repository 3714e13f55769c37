//! Replaces invalid Unicode in a body, so that one stray byte does not make a dead letter.

use crate::event::allowance::DecodeError;

/// Copies `body` to `repaired`, with U+FFFD for invalid UTF-8 and, in JSON, for escaped lone
/// surrogates. Returns `false` if the body has neither. The copy may take at most `bytes_max`.
#[cold]
pub(crate) fn repair(
    body: &[u8],
    is_json: bool,
    is_strict: bool,
    bytes_max: usize,
    repaired: &mut String,
) -> Result<bool, DecodeError> {
    let bad_byte = str::from_utf8(body).err().map(|error| error.valid_up_to());
    let lone_surrogate = is_json.then(|| next_lone_surrogate(body, 0)).flatten();
    let Some(first) = bad_byte.into_iter().chain(lone_surrogate).min() else { return Ok(false) };
    if is_strict {
        return Err(refusal(first));
    }
    let pieces = || {
        body.utf8_chunks().flat_map(|chunk| {
            [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }]
        })
    };
    let len: usize = pieces().map(str::len).sum();
    if len > bytes_max {
        return Err(DecodeError::TooLarge);
    }
    *repaired = String::with_capacity(len);
    repaired.extend(pieces());
    let mut from = 0;
    while is_json && let Some(at) = next_lone_surrogate(repaired.as_bytes(), from) {
        from = at + r"\ufffd".len();
        repaired.replace_range(at..from, r"\ufffd");
    }
    Ok(true)
}

/// The error for a body whose first invalid byte is at `index`.
pub(crate) fn refusal(index: usize) -> DecodeError {
    DecodeError::Invalid(format!(
        "the body is not valid Unicode at byte {}; if the input is not UTF-8, set its `encoding`",
        index + 1
    ))
}

/// The index of the next JSON escape for half a surrogate pair that lacks its other half.
fn next_lone_surrogate(json: &[u8], mut from: usize) -> Option<usize> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        digits.iter().try_fold(0, |unit, digit| Some(unit * 16 + char::from(*digit).to_digit(16)?))
    };
    loop {
        let at = from + memchr::memchr(b'\\', json.get(from..)?)?;
        from = match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at + 12,
            (Some(0xd800..0xe000), _) => return Some(at),
            _ => at + 2,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_not_unicode_is_replaced() {
        for (body, expected) in [
            (&br#""\ud83d\ude00 \\ud83d \u00e9 \"#[..], None),
            (br#""\ud83d" "\uDE00""#, Some(r#""\ufffd" "\ufffd""#)),
            (br"\ud83d\ud83d\ude00\ud83d\n", Some(r"\ufffd\ud83d\ude00\ufffd\n")),
            (b"caf\xe9 \xe2\x82 \\udc00", Some("caf\u{fffd} \u{fffd} \\ufffd")),
        ] {
            let mut repaired = String::new();
            let is_repaired = repair(body, true, false, 100, &mut repaired).unwrap();
            assert_eq!(is_repaired.then_some(&repaired[..]), expected);
        }
    }
}
