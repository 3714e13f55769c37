//! The HTTP sink's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::{Error, Result, Secret, TlsOptions};

/// Settings for [`HttpSink::new`](super::HttpSink::new).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpSinkOptions {
    /// Where to POST. It may have `user:password@` in it.
    pub url: Secret,
    /// Default: [`RequestFormat::Body`].
    pub format: RequestFormat,
    /// The most lines in a request. Default: 10,000.
    pub batch_events_max: usize,
    /// A request ends before it passes this size, and a larger event goes alone. Default: 1 MiB.
    pub request_bytes_max: usize,
    /// Default: `text/plain`.
    pub content_type: String,
    /// Further request headers. Default: none.
    pub headers: Vec<(String, Secret)>,
    /// Whether each request has an `Idempotency-Key`, which its retries repeat. Default: yes.
    pub sends_idempotency_key: bool,
    /// How many requests are in flight. Only 1 keeps the order of events. Default: 4.
    pub concurrency: usize,
    /// Default: 5 seconds.
    pub connect_timeout: Duration,
    /// The deadline of a whole request. Default: 30 seconds.
    pub request_timeout: Duration,
    /// Outcomes that replace the default ones, for a status such as `404` or a class such as `4xx`.
    pub on_status: BTreeMap<String, StatusOutcome>,
    /// For `https://`.
    pub tls: TlsOptions,
}

/// What one request holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestFormat {
    /// One event's body.
    Body,
    /// Many bodies, with a line feed after each.
    Lines,
}

/// What a status means for a request's events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StatusOutcome {
    /// They are delivered. The default for 2xx.
    Acknowledge,
    /// They are sent again, for ever.
    Retry,
    /// Those that get this status alone become dead letters. The default for 400, 413 and 422.
    DeadLetter,
}

impl HttpSinkOptions {
    /// The defaults, for this URL.
    pub fn new(url: impl Into<Secret>) -> Self {
        Self {
            url: url.into(),
            format: RequestFormat::Body,
            batch_events_max: 10_000,
            request_bytes_max: 1 << 20,
            content_type: "text/plain".into(),
            headers: Vec::new(),
            sends_idempotency_key: true,
            concurrency: 4,
            connect_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(30),
            on_status: BTreeMap::new(),
            tls: TlsOptions::default(),
        }
    }

    pub(super) fn check_statuses(&self) -> Result<()> {
        let is_status = |key: &str| {
            matches!(
                key.as_bytes(),
                [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9'] | [b'1'..=b'5', b'x' | b'X', b'x' | b'X']
            )
        };
        self.on_status.keys().find(|key| !is_status(key)).map_or(Ok(()), |key| {
            let problem = "name a status such as 404, or a class such as 4xx";
            Err(Error::setting(&format!("on_status.{key}"), problem))
        })
    }

    pub(super) fn outcome_of(&self, status: u16) -> StatusOutcome {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(status);
        let is_its_class = |key: &str| key.ends_with(['x', 'X']) && key.starts_with(&digits[..1]);
        let by_class = || self.on_status.iter().find(|(key, _)| is_its_class(key));
        match (self.on_status.get_key_value(digits).or_else(by_class), status) {
            (Some((_, outcome)), _) => *outcome,
            (_, 200..300) => StatusOutcome::Acknowledge,
            (_, 400 | 413 | 422) => StatusOutcome::DeadLetter,
            _ => StatusOutcome::Retry,
        }
    }

    pub(super) fn header_map(&self) -> Result<HeaderMap> {
        let value = |key: &str, text: &str| {
            HeaderValue::from_str(text)
                .map_err(|_| Error::setting(key, "give one line, without control characters"))
        };
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, value("content_type", &self.content_type)?);
        for (name, text) in &self.headers {
            let key = format!("headers.{name}");
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::setting(&key, "no header can have this name"))?;
            if ["content-length", "transfer-encoding", "idempotency-key"].contains(&name.as_str()) {
                return Err(Error::setting(&key, "it differs for each request; leave it out"));
            }
            let mut value = value(&key, text.expose())?;
            value.set_sensitive(true);
            headers.try_insert(name, value).map_err(|error| Error::setting(&key, error))?;
        }
        Ok(headers)
    }
}
