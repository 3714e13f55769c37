//! Turns one request into one transaction, or refuses it whole.

use std::io::Read;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use logweir_wal::{Error as LogError, Transaction};
use tokio::time::timeout;

use super::{HttpOptions, SILENCE_MAX};
use crate::SourceContext;
use crate::keys::{DIGEST_HEADER, Digest, KEY_HEADER, Keyed};
use crate::split::{self, Splitter, Syntax};

/// Each event takes room in the log beyond its bytes, so tiny ones need a limit of their own.
const EVENTS_MAX: usize = 1_000_000;
/// Splitting a larger body would hold up the runtime's thread.
const INLINE_BYTES_MAX: usize = 1 << 20;
const DISCARD_TIME_MAX: Duration = Duration::from_secs(2);

const KEY_BYTES_MAX: usize = 255;

struct Refusal(StatusCode, String);

pub(super) struct Handler {
    pub context: SourceContext,
    pub options: HttpOptions,
}

impl Handler {
    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, body) = match self.store(request).await {
            Ok(count) => (StatusCode::OK, format!("{{\"accepted\":{count}}}\n")),
            Err(Refusal(status, error)) => {
                (status, format!("{}\n", serde_json::json!({ "error": error })))
            }
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/json");
        match status {
            StatusCode::SERVICE_UNAVAILABLE => set(header::RETRY_AFTER, "1"),
            StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, "POST, PUT"),
            _ => None,
        };
        response
    }

    async fn store(&self, request: Request<Incoming>) -> Result<u64, Refusal> {
        if !matches!(*request.method(), Method::POST | Method::PUT) {
            return Err(Refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                "POST lines or JSON to any path".into(),
            ));
        }
        let header = |name: HeaderName| {
            let value = request.headers().get(name).map(HeaderValue::as_bytes).unwrap_or_default();
            String::from_utf8_lossy(value).trim().to_ascii_lowercase()
        };
        let (encoding, claims_json) = (
            header(header::CONTENT_ENCODING),
            header(header::CONTENT_TYPE).starts_with("application/json"),
        );
        let (waits_to_send, bytes_max) =
            (header(header::EXPECT) == "100-continue", self.options.request_bytes_max);
        let key = idempotency_key(&request);
        let body = receive(request.into_body(), bytes_max, waits_to_send).await?;
        let key = key?;

        let is_quick = encoding.is_empty() && body.len() <= INLINE_BYTES_MAX;
        let context = self.context.clone();
        let prepare = move || {
            let body = decompress(body, &encoding, bytes_max)?;
            let key = key.map(|key| (key, Digest::of(&body)));
            let digest = key.as_ref().map(|(_, digest)| digest.to_header());
            let headers = key.as_ref().zip(digest.as_ref());
            let headers = headers
                .map(|((key, _), digest)| [(KEY_HEADER, &**key), (DIGEST_HEADER, &**digest)]);
            let first_headers = headers.as_ref().map_or(&[][..], |headers| headers);
            // The key must be on an event that the interceptors keep.
            let rewrites = context.rewrites_events();
            let mut transaction =
                split_body(&body, claims_json, if rewrites { &[] } else { first_headers })?;
            if rewrites {
                context.intercept(&mut transaction, first_headers);
            }
            Ok((transaction, key))
        };
        let (transaction, key) = match is_quick {
            true => prepare()?,
            false => tokio::task::spawn_blocking(prepare)
                .await
                .map_err(|_| unavailable("the agent is stopping"))??,
        };
        self.commit(transaction, key).await
    }

    async fn commit(
        &self,
        mut transaction: Transaction,
        key: Option<(String, Digest)>,
    ) -> Result<u64, Refusal> {
        let (count, wait_max) = (transaction.len() as u64, self.options.wait_max);
        let outcome = match key.filter(|_| count > 0) {
            None => self
                .context
                .channel
                .commit_timeout_async(&mut transaction, wait_max)
                .await
                .map(Keyed::Committed),
            Some((key, digest)) => {
                // As a task of its own, since this future is dropped if the client hangs up.
                let keys = self.context.keys.clone();
                let commit = tokio::spawn(async move {
                    keys.commit(&key, digest, &mut transaction, wait_max).await
                });
                commit.await.unwrap_or(Ok(Keyed::Unknown))
            }
        };
        match outcome {
            Ok(Keyed::Committed(positions)) => {
self.context.count_accepted(&positions);
Ok(count)
}
            Ok(Keyed::Repeated) => Ok(count),
            Ok(Keyed::Conflict) => Err(Refusal(
                StatusCode::UNPROCESSABLE_ENTITY,
                "another request had this Idempotency-Key; nothing was stored, so send it under a new key".into(),
            )),
            Ok(Keyed::Unknown) => Err(unavailable("the Idempotency-Key cannot be looked up just now")),
            Err(LogError::Full { .. }) => {
                Err(unavailable("the log is full, and nothing of this request was stored"))
            }
            Err(error @ LogError::TooLarge { .. }) => {
                Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))
            }
            Err(error) => {
                tracing::error!("{error}");
                Err(unavailable("the log cannot be written"))
            }
        }
    }
}

fn idempotency_key(request: &Request<Incoming>) -> Result<Option<String>, Refusal> {
    let read = |value: &HeaderValue| {
        let key = value.to_str().ok().filter(|key| (1..=KEY_BYTES_MAX).contains(&key.len()));
        key.map(Into::into).ok_or_else(|| {
            malformed(format!("an Idempotency-Key has 1 to {KEY_BYTES_MAX} ASCII characters"))
        })
    };
    request.headers().get(KEY_HEADER).map(read).transpose()
}

fn unavailable(cause: &str) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; send it again later"))
}

fn too_large(limit: String) -> Refusal {
    Refusal(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("a request may hold {limit}; nothing was stored, so send it in parts"),
    )
}

fn malformed(cause: String) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("{cause}; nothing was stored"))
}

async fn receive(
    mut body: Incoming,
    bytes_max: usize,
    waits_to_send: bool,
) -> Result<Vec<u8>, Refusal> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut bytes = Vec::with_capacity(announced.min(INLINE_BYTES_MAX));
    while announced.max(bytes.len()) <= bytes_max {
        let silent = |_| {
            Refusal(
                StatusCode::REQUEST_TIMEOUT,
                "the body stopped arriving; nothing was stored".into(),
            )
        };
        let Some(frame) = timeout(SILENCE_MAX, body.frame()).await.map_err(silent)? else {
            return Ok(bytes);
        };
        let frame = frame.map_err(|error| malformed(format!("the body is cut off: {error}")))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    if !(waits_to_send && bytes.is_empty()) {
        // Most clients read no answer until they have sent everything.
        let _ = timeout(DISCARD_TIME_MAX, async { while let Some(Ok(_)) = body.frame().await {} })
            .await;
    }
    Err(too_large(format!("{bytes_max} bytes")))
}

fn decompress(body: Vec<u8>, encoding: &str, bytes_max: usize) -> Result<Vec<u8>, Refusal> {
    let broken = |error| malformed(format!("the body is not valid {encoding}: {error}"));
    let decoder: Box<dyn Read> = match encoding {
        "" | "identity" => return Ok(body),
        "gzip" | "x-gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(&body[..])),
        "zstd" => Box::new(zstd::Decoder::with_buffer(&body[..]).map_err(broken)?),
        _ => {
            return Err(Refusal(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Encoding must be gzip or zstd, or be left out".into(),
            ));
        }
    };
    let mut plain = Vec::new();
    decoder.take(bytes_max as u64 + 1).read_to_end(&mut plain).map_err(broken)?;
    if plain.len() > bytes_max {
        Err(too_large(format!("{bytes_max} bytes after decompression")))
    } else {
        Ok(plain)
    }
}

fn split_body(
    body: &[u8],
    claims_json: bool,
    mut first_headers: &[(&str, &str)],
) -> Result<Transaction, Refusal> {
    if crate::decompress::is_compressed(body) {
        return Err(malformed(
            "the body is compressed, but no Content-Encoding header says so".into(),
        ));
    }
    let mut rest = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // A line of text may start with a bracket too.
    let is_array = rest.trim_ascii_start().starts_with(b"[")
        && match split::check_json(rest) {
            Err(problem) if claims_json => {
                return Err(malformed(format!("the array is not valid JSON: {problem}")));
            }
            checked => checked.is_ok(),
        };
    let mut splitter = Splitter::new(if is_array { Syntax::Array } else { Syntax::Mixed });
    let mut transaction = Transaction::new();
    transaction.reserve(rest.len());
    while let Some(event) = splitter.next(&mut rest, true) {
        if transaction.len() == EVENTS_MAX {
            return Err(too_large(format!("{EVENTS_MAX} events")));
        }
        transaction.push_with_headers(&event, std::mem::take(&mut first_headers).iter().copied());
    }
    Ok(transaction)
}
