//! The document for an event whose body is not a JSON object.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logweir_wal::Event;
use serde_json::{Map, Value, json};

/// What is indexed for an event.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DocumentShape {
    /// A body that is a JSON object, as it is. Any other becomes `@timestamp`, `message` and
    /// `headers`, with `message_base64` for one that is not UTF-8.
    #[default]
    Body,
    /// The document of Flume's `ElasticSearchLogStashEventSerializer`: `@message`, `@fields`, etc.
    FlumeLogstash,
    /// The document of Flume's `ElasticSearchDynamicSerializer`: `body`, and each header beside it.
    FlumeDynamic,
}

pub(super) fn write_wrapped(event: &Event<'_>, unix_nanos: i64, out: &mut Vec<u8>) {
    let time = jiff::Timestamp::from_nanosecond(unix_nanos.into()).unwrap_or_default();
    let mut document = json!({ "@timestamp": time.to_string() });
    match str::from_utf8(event.body()) {
        Ok(text) => document["message"] = text.into(),
        Err(_) => document["message_base64"] = BASE64_STANDARD.encode(event.body()).into(),
    }
    let mut headers = Map::new();
    // The headers that logweir adds are of no use in a search.
    for (name, value) in event.headers().filter(|(name, _)| !name.starts_with("logweir-")) {
        headers.entry(name).or_insert(value.into());
    }
    if !headers.is_empty() {
        document["headers"] = Value::Object(headers);
    }
    serde_json::to_writer(out, &document).expect("writing to a Vec cannot fail");
}
