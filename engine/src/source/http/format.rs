//! How each handler makes events of a body.

use hyper::{Request, StatusCode, header};
use logweir_wal::Transaction;

use super::error::{HttpError, malformed, too_large};
use super::flume_json::{self, JsonCharset};
use super::foreign::ForeignProtocol;
use super::{HttpHandler, HttpOptions};
use crate::input::split::{self, EventSplitter, Syntax};

/// Each event takes room in the log beyond its bytes, so tiny ones need a limit of their own.
const EVENTS_MAX: usize = 1_000_000;

/// What a request's head says about its body.
pub(super) enum BodyFormat {
    Lines { claims_json: bool, hint: Option<ForeignProtocol> },
    Flume(JsonCharset),
    Blob { headers: Vec<(String, String)> },
}

impl BodyFormat {
    pub(super) fn of<Body>(
        request: &Request<Body>,
        options: &HttpOptions,
    ) -> Result<Self, HttpError> {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let content_type =
            String::from_utf8_lossy(content_type.map_or(&[], |value| value.as_bytes()));
        match options.handler {
            HttpHandler::Lines => {
                let content_type = content_type.to_ascii_lowercase();
                let hint = ForeignProtocol::hinted_by(&content_type, request.uri().path());
                let encoding = request.headers().get(header::CONTENT_ENCODING);
                // Loki's and Prometheus's senders would otherwise hear only of their compression.
                if let Some(foreign) =
                    hint.filter(|_| encoding.is_some_and(|name| name == "snappy"))
                {
                    return Err(foreign.refusal());
                }
                let claims_json = content_type.starts_with("application/json");
                Ok(Self::Lines { claims_json, hint })
            }
            HttpHandler::Flume => JsonCharset::of(&content_type)
                .map(Self::Flume)
                .ok_or_else(|| flume_error("the charset must be UTF-8, UTF-16 or UTF-32")),
            HttpHandler::Blob => {
                let mut headers = parameters(request.uri().query().unwrap_or_default());
                let is_missing = |wanted: &&String| headers.iter().all(|(name, _)| name != *wanted);
                if let Some(missing) = options.required_parameters.iter().find(is_missing) {
                    return Err(malformed(format!("the URL lacks the parameter `{missing}`")));
                }
                if !content_type.is_empty() {
                    headers.push(("Content-Type".into(), content_type.into()));
                }
                Ok(Self::Blob { headers })
            }
        }
    }

    /// The headers that come from the request's head. They are part of its idempotency digest.
    pub(super) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = if let Self::Blob { headers } = self { &headers[..] } else { &[] };
        headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The first event also gets `first_headers`.
    pub(super) fn events(
        &self,
        body: &[u8],
        mut first_headers: &[(&str, &str)],
    ) -> Result<Transaction, HttpError> {
        let mut transaction = Transaction::new();
        transaction.reserve(body.len());
        let mut first = || std::mem::take(&mut first_headers).iter().copied();
        match self {
            Self::Lines { claims_json, hint } => {
                let mut rest = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
                if let Some(foreign) = ForeignProtocol::of(rest, *hint) {
                    return Err(foreign.refusal());
                }
                let mut splitter = EventSplitter::new(syntax_of(rest, *claims_json)?);
                while transaction.len() <= EVENTS_MAX
                    && let Some(event) = splitter.next(&mut rest, true)
                {
                    transaction.push_with_headers(&event, first());
                }
            }
            Self::Flume(_) if body.trim_ascii().is_empty() => {
                return Err(flume_error("the body is empty"));
            }
            Self::Flume(charset) => flume_json::read(body, *charset, |event| {
                #[expect(clippy::map_identity, reason = "it shortens the lifetimes")]
                let first = first().map(|(name, value)| (name, value));
                transaction.push_with_headers(&event.body, first.chain(event.headers()));
                transaction.len() <= EVENTS_MAX
            })
            .map_err(|why| malformed(format!("the body is not an array of events: {why}")))?,
            Self::Blob { .. } => transaction.push_with_headers(body, first().chain(self.headers())),
        }
        if transaction.len() > EVENTS_MAX {
            return Err(too_large(format!("{EVENTS_MAX} events")));
        }
        Ok(transaction)
    }
}

/// An error with the status 500, which is Flume's answer to these mistakes of a sender.
fn flume_error(cause: &str) -> HttpError {
    HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{cause}; nothing was stored"))
}

fn syntax_of(body: &[u8], claims_json: bool) -> Result<Syntax, HttpError> {
    if crate::input::decompress::is_compressed(body) {
        return Err(malformed("the body is compressed, but no Content-Encoding header says so"));
    }
    if !body.trim_ascii_start().starts_with(b"[") {
        return Ok(Syntax::Mixed);
    }
    match split::check_json(body) {
        Ok(()) => Ok(Syntax::Array),
        Err(why) if claims_json => Err(malformed(format!("the array is not valid JSON: {why}"))),
        // A line of text may start with a bracket too.
        Err(_) => Ok(Syntax::Mixed),
    }
}

/// A query's parameters, sorted by name. Of a repeated name, the first value counts.
fn parameters(query: &str) -> Vec<(String, String)> {
    let decode = |text: &str| {
        let text = text.replace('+', " ");
        percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned()
    };
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs.dedup_by(|a, b| a.0 == b.0);
    pairs
}
