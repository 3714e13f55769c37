//! Turns one request into one transaction, or refuses it whole.

use std::net::SocketAddr;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use logweir_wal::{Error as LogError, Transaction};
use tokio::task::spawn_blocking;

use super::error::{HttpError, malformed, unavailable};
use super::format::BodyFormat;
use super::{HttpHandler, HttpOptions, body};
use crate::SourceContext;
use crate::listener::Lease;
use crate::listener::http::is_authorized;
use crate::source::shared::idempotency::IdempotentCommit::{Conflict, Stored, Unknown};
use crate::source::shared::idempotency::{DIGEST_HEADER, Digest, KEY_HEADER};

/// A larger body is split in a blocking task, so that it does not stall the runtime.
const INLINE_BYTES_MAX: usize = 1 << 20;
const KEY_BYTES_MAX: usize = 255;

pub(super) struct RequestHandler {
    pub context: SourceContext,
    pub options: HttpOptions,
}

impl RequestHandler {
    fn answers_like_flume(&self) -> bool {
        self.options.handler != HttpHandler::Lines
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        lease: Lease,
        peer: SocketAddr,
    ) -> Response<Full<Bytes>> {
        let (status, body) = match self.store(request, lease).await {
            Ok(_) if self.answers_like_flume() => return Response::default(),
            Ok(count) => (StatusCode::OK, format!("{{\"accepted\":{count}}}\n")),
            Err(HttpError { status, message }) => {
                // Log it, since shippers drop such a request, often without showing the answer.
                if status == StatusCode::UNSUPPORTED_MEDIA_TYPE {
                    self.context.warn_of_sender(peer, &message);
                }
                (status, format!("{}\n", serde_json::json!({ "error": message })))
            }
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/json");
        match status {
            StatusCode::SERVICE_UNAVAILABLE => set(header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED if self.answers_like_flume() => {
                set(header::ALLOW, "GET, POST, PUT")
            }
            StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, "POST, PUT"),
            _ => None,
        };
        response
    }

    /// Checks a request's head, and returns the format of its body and its idempotency key.
    fn check_head(
        &self,
        request: &Request<Incoming>,
    ) -> Result<(BodyFormat, Option<String>), HttpError> {
        if !is_authorized(request.headers(), self.options.token.as_ref()) {
            let remedy = "send the source's token as `Authorization: Bearer TOKEN`";
            return Err(HttpError::new(StatusCode::UNAUTHORIZED, remedy));
        }
        match *request.method() {
            Method::POST | Method::PUT => {}
            Method::GET if self.answers_like_flume() => {}
            _ => {
                let remedy = "POST lines or JSON to any path";
                return Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, remedy));
            }
        }
        Ok((BodyFormat::of(request, &self.options)?, idempotency_key(request)?))
    }

    async fn store(&self, request: Request<Incoming>, mut lease: Lease) -> Result<u64, HttpError> {
        let header = |name: HeaderName| {
            let value = request.headers().get(name).map(HeaderValue::as_bytes).unwrap_or_default();
            String::from_utf8_lossy(value).trim().to_ascii_lowercase()
        };
        let (encoding, waits_to_send) =
            (header(header::CONTENT_ENCODING), header(header::EXPECT) == "100-continue");
        let (format, key) = match self.check_head(&request) {
            Ok(head) => head,
            Err(refusal) => {
                body::discard(request.into_body(), waits_to_send).await;
                return Err(refusal);
            }
        };
        let bytes_max = self.options.request_bytes_max;
        let body = body::receive(request.into_body(), &mut lease, bytes_max, waits_to_send).await?;
        if !encoding.is_empty() {
            // The decompressed size is not known yet, so reserve the largest allowed.
            lease.hold(body.len().saturating_add(bytes_max)).await;
        }

        let is_quick = encoding.is_empty() && body.len() <= INLINE_BYTES_MAX;
        let context = self.context.clone();
        // The closure owns the lease, since a blocking task goes on after the client disconnects.
        let work = move || {
            let body = body::decompress(body, &encoding, bytes_max)?;
            let key = key.map(|key| (key, digest(&body, &format)));
            Ok((prepare(&context, &format, &body, key.as_ref())?, key, lease))
        };
        let (transaction, key, mut lease) = if is_quick {
            work()?
        } else {
            spawn_blocking(work).await.map_err(|_| unavailable("the agent is stopping"))??
        };
        lease.hold(transaction.len_bytes()).await;
        self.commit(transaction, key, lease).await
    }

    async fn commit(
        &self,
        mut transaction: Transaction,
        key: Option<(String, Digest)>,
        lease: Lease,
    ) -> Result<u64, HttpError> {
        let (count, wait_max) = (transaction.len() as u64, self.options.wait_max);
        let outcome = match key.filter(|_| count > 0) {
            None => self.context.commit_again(&mut transaction, wait_max).await.map(|_| Stored),
            Some((key, digest)) => {
                // Spawn it, since this future is dropped if the client disconnects.
                let context = self.context.clone();
                let commit = tokio::spawn(async move {
                    let _lease = lease;
                    let commit = context.commit_again(&mut transaction, wait_max);
                    context.idempotency_keys.commit_once(&key, digest, wait_max, commit).await
                });
                commit.await.unwrap_or(Ok(Unknown))
            }
        };
        match outcome {
            Ok(Stored) => Ok(count),
            Ok(Conflict) => Err(HttpError::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "another request had this Idempotency-Key; nothing was stored, so send it under a new key",
            )),
            Ok(Unknown) => Err(unavailable("the Idempotency-Key cannot be looked up just now")),
            Err(LogError::Full { .. }) => {
                Err(unavailable("the log is full, and nothing of this request was stored"))
            }
            Err(error @ LogError::TooLarge { .. }) => {
                Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, error))
            }
            Err(error) => {
                tracing::error!("{error}");
                Err(unavailable("the log cannot be written"))
            }
        }
    }
}

fn idempotency_key(request: &Request<Incoming>) -> Result<Option<String>, HttpError> {
    let read = |value: &HeaderValue| {
        let key = value.to_str().ok().filter(|key| (1..=KEY_BYTES_MAX).contains(&key.len()));
        let problem = format_args!("an Idempotency-Key has 1 to {KEY_BYTES_MAX} ASCII characters");
        key.map(Into::into).ok_or_else(|| malformed(problem))
    };
    request.headers().get(KEY_HEADER).map(read).transpose()
}

fn digest(body: &[u8], format: &BodyFormat) -> Digest {
    let of_body = Digest::of(body);
    format.headers().fold(of_body, |digest, (name, value)| {
        Digest::of([&digest.to_header(), name, value].join("\0").as_bytes())
    })
}

/// The events of a body, intercepted, with the idempotency key on the first.
fn prepare(
    context: &SourceContext,
    format: &BodyFormat,
    body: &[u8],
    key: Option<&(String, Digest)>,
) -> Result<Transaction, HttpError> {
    let key = key.map(|(key, digest)| (key, digest.to_header()));
    let headers =
        key.as_ref().map(|(key, digest)| [(KEY_HEADER, key.as_str()), (DIGEST_HEADER, digest)]);
    let first_headers = headers.as_ref().map_or(&[][..], |headers| headers);
    // The key must be on an event that the interceptors keep.
    let rewrites = context.rewrites_events();
    let mut transaction = format.events(body, if rewrites { &[] } else { first_headers })?;
    // In the other formats the sender chooses headers, so reserved ones must be stripped.
    if rewrites || !matches!(format, BodyFormat::Lines { .. }) {
        context.intercept(&mut transaction, first_headers);
    }
    Ok(transaction)
}
