//! The HTTP sink's options.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{self, HeaderMap};

use super::{BackoffOptions, RequestLimits};
use crate::net::http_client;
use crate::sink::shared::require;
use crate::{Error, Result, Secret, TlsOptions};

/// The options of an [`HttpSink`](super::HttpSink).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpSinkOptions {
    /// Where to POST. The URL may have `user:password@` in it.
    pub url: Secret,
    /// What one request holds. Default: [`RequestFormat::Body`].
    pub format: RequestFormat,
    /// The size, number and timeouts of requests.
    pub limits: RequestLimits,
    /// The pause before a retry.
    pub backoff: BackoffOptions,
    /// The `Content-Type` of requests. Default: `text/plain`.
    pub content_type: String,
    /// Further request headers, by name. Default: none.
    pub headers: BTreeMap<String, Secret>,
    /// Whether each request has an `Idempotency-Key`, which its retries repeat. Default: true.
    pub sends_idempotency_key: bool,
    /// Outcomes that replace the default ones, for a status such as `404` or a class such as `4xx`.
    pub on_status: BTreeMap<String, StatusOutcome>,
    /// The TLS files for an `https://` URL. Default: the system's authorities.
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
    /// The events are delivered. The default for 2xx.
    Acknowledge,
    /// The request is sent again, without a limit.
    Retry,
    /// The request is bisected, and an event that gets this status alone becomes a dead letter. The
    /// default for 400, 413 and 422.
    DeadLetter,
}

impl HttpSinkOptions {
    /// The defaults, for this URL.
    pub fn new(url: impl Into<Secret>) -> Self {
        Self {
            url: url.into(),
            format: RequestFormat::Body,
            limits: RequestLimits {
                events_max: 10_000,
                bytes_max: 1 << 20,
                concurrency: None,
                connect_timeout: Duration::from_secs(5),
                request_timeout: Duration::from_secs(30),
            },
            backoff: BackoffOptions::from_millis(100),
            content_type: "text/plain".into(),
            headers: BTreeMap::new(),
            sends_idempotency_key: true,
            on_status: BTreeMap::new(),
            tls: TlsOptions::default(),
        }
    }

    pub(super) fn parsed_url(&self) -> Result<Url> {
        http_client::parse_url(self.url.expose()).map_err(|problem| Error::setting("url", problem))
    }

    pub(super) fn check(&self) -> Result<()> {
        for key in self.on_status.keys() {
            let is_status = matches!(
                key.as_bytes(),
                [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9'] | [b'1'..=b'5', b'x' | b'X', b'x' | b'X']
            );
            let problem = "name a status such as 404, or a class such as 4xx";
            require(is_status, &format!("on_status.{key}"), problem)?;
        }
        self.limits.check()?;
        self.backoff.check()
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
        let mut headers = HeaderMap::new();
        let content_type = http_client::header_value("content_type", &self.content_type)?;
        headers.insert(header::CONTENT_TYPE, content_type);
        http_client::add_headers(&mut headers, &self.headers)?;
        Ok(headers)
    }
}
