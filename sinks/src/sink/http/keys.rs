//! The keys of a sink of type `http`.

use std::sync::Arc;

use super::{HttpSink, HttpSinkOptions, RequestFormat, StatusOutcome};
use crate::net::tls;
use crate::settings::{Section, values};
use crate::{Result, Sink, SinkSettings};

const FORMATS: [(&str, RequestFormat); 2] =
    [("body", RequestFormat::Body), ("lines", RequestFormat::Lines)];
const OUTCOMES: [(&str, StatusOutcome); 3] = [
    ("acknowledge", StatusOutcome::Acknowledge),
    ("retry", StatusOutcome::Retry),
    ("dead-letter", StatusOutcome::DeadLetter),
];

impl SinkSettings for HttpSinkOptions {
    fn destination(&self) -> String {
        self.parsed_url().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    /// A URL's path is often a secret, so only a short checksum of the URL is added to the server.
    fn destination_key(&self) -> String {
        let checksum = crc32fast::hash(self.url.expose().as_bytes()) >> 16;
        format!("{} {checksum:04x}", self.destination())
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(HttpSink::new(self.clone())?))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let url = table.value("url", values::text)?;
    let mut options = HttpSinkOptions::new("");
    table.set("format", &mut options.format, |text| values::choice(text, &FORMATS))?;
    options.limits.read_keys(table)?;
    options.backoff.read_keys(table)?;
    table.set("content_type", &mut options.content_type, values::text)?;
    if let Some(headers) = table.table("headers")? {
        options.headers.extend(headers.entries()?.into_iter().map(|(name, it)| (name, it.into())));
    }
    table.set("idempotency_key", &mut options.sends_idempotency_key, values::boolean)?;
    options.on_status = table.choices("on_status", &OUTCOMES)?;
    options.tls = tls::keys::client(table)?;
    table.finish()?;
    if table.has("batch_size") && options.format == RequestFormat::Body {
        return Err(table.error("batch_size", "it needs `format = \"lines\"`"));
    }
    options.url = table.require("url", url, "\"https://collector.example/events\"")?.into();
    Ok(Arc::new(options))
}
