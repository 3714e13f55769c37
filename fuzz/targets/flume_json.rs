//! Flume's JSON events: what is accepted is what serde_json reads.

#![no_main]

use logweir::fuzzing::{JsonCharset, read_flume_json};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    JsonCharset::of(&String::from_utf8_lossy(input));
    for charset in [JsonCharset::Utf16, JsonCharset::Utf32] {
        let _ = read_flume_json(input, charset, |_| true);
    }
    let mut events = Vec::new();
    let outcome = read_flume_json(input, JsonCharset::Utf8, |element| {
        let headers = element.headers().map(|(name, value)| (name.to_owned(), value.to_owned()));
        events.push((element.body.clone(), Vec::from_iter(headers)));
        true
    });
    let (Ok(()), Ok(expected)) = (outcome, serde_json::from_slice::<Value>(input)) else { return };
    let expected = expected.as_array().unwrap();
    assert_eq!(events.len(), expected.len());
    for ((body, headers), expected) in events.iter().zip(expected) {
        assert!(expected["body"].as_str().is_none_or(|text| text.as_bytes() == body));
        for (name, value) in expected["headers"].as_object().into_iter().flatten() {
            assert!(
                value.as_str().is_none_or(|value| headers.contains(&(name.clone(), value.into())))
            );
        }
    }
});
