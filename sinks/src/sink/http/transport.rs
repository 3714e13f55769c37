//! Sends the HTTP sink's requests, each as a task on the sink's own runtime.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use logweir_wal::{Consumer, Event};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use xxhash_rust::xxh3::Xxh3;

use super::{HttpSinkOptions, RequestFormat, RequestLimits, StatusOutcome};
use crate::BoxError;
use crate::common::error::excerpt;
use crate::event::json::Parser;
use crate::net::http_client::{self, describe};
use crate::net::remote::Reactor;
use crate::sink::shared::forward::{EncodedRequest, RequestOutcome, RequestTransport};

/// A longer response is not read to its end, so its connection cannot be reused.
const RESPONSE_BYTES_MAX: usize = 64 << 10;

/// The sink's options, with the URL and the headers parsed.
pub(super) struct HttpTarget {
    pub options: HttpSinkOptions,
    pub url: Url,
    pub headers: HeaderMap,
}

impl HttpTarget {
    /// The scheme, host and port. The rest of a URL is often a secret.
    pub(super) fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) fn client(&self) -> Result<Client, String> {
        let RequestLimits { connect_timeout, request_timeout, .. } = self.options.limits;
        let uses_tls = self.url.scheme() == "https";
        http_client::client_within(&self.options.tls, uses_tls, connect_timeout, request_timeout)
    }

    pub(super) fn request(&self, method: Method, client: &Client) -> RequestBuilder {
        client.request(method, self.url.clone()).headers(self.headers.clone())
    }
}

pub(super) struct HttpResponse {
    pub status: StatusCode,
    retry_after: Option<Duration>,
    /// Only the start of a long body.
    body: Vec<u8>,
}

/// A request's serial, with its response or why it has none.
type Completion = (u32, Result<HttpResponse, String>);

pub(super) struct HttpTransport {
    target: Arc<HttpTarget>,
    parser: Parser,
    client: Client,
    /// Set after a failure. The next request then makes a new client, which rereads the TLS files.
    is_client_stale: bool,
    reactor: Reactor,
    sender: Sender<Completion>,
    completions: Receiver<Completion>,
}

impl HttpTransport {
    pub(super) fn new(target: &Arc<HttpTarget>) -> Result<Self, BoxError> {
        let (sender, completions) = channel();
        Ok(Self {
            target: target.clone(),
            parser: Parser::default(),
            client: target.client()?,
            is_client_stale: false,
            reactor: Reactor::new("logweir-post")?,
            sender,
            completions,
        })
    }

    fn outcome(&self, HttpResponse { status, retry_after, body }: HttpResponse) -> RequestOutcome {
        let reason = || format!("{} answers {status}: {}", self.target.server(), excerpt(&body));
        match self.target.options.outcome_of(status.as_u16()) {
            StatusOutcome::Acknowledge => RequestOutcome::Accepted,
            StatusOutcome::Retry => RequestOutcome::Retry(reason(), retry_after),
            StatusOutcome::DeadLetter => RequestOutcome::Invalid(reason()),
        }
    }
}

impl RequestTransport for HttpTransport {
    const DEFAULT_CONCURRENCY: usize = 4;

    #[inline]
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        if self.target.options.format == RequestFormat::Body {
            out.extend_from_slice(event.body());
            return Ok(());
        }
        let line = event.body().strip_suffix(b"\n").unwrap_or(event.body());
        if memchr::memchr(b'\n', line).is_none() {
            out.extend_from_slice(line);
        } else if self.parser.parse(line).is_ok() {
            // In valid JSON a raw line feed is only ever white space.
            out.extend(line.iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }));
        } else {
            return Err("its several lines would arrive as several events; use `format = \"body\"` or an avro sink".into());
        }
        out.push(b'\n');
        Ok(())
    }

    fn send(&mut self, serial: u32, request: &EncodedRequest, log: &Consumer) {
        // While the TLS files are unreadable, the old client stays in use.
        if std::mem::take(&mut self.is_client_stale)
            && let Ok(client) = self.target.client()
        {
            self.client = client;
        }
        let mut post = self.target.request(Method::POST, &self.client).body(request.body.clone());
        if self.target.options.sends_idempotency_key {
            post = post.header("idempotency-key", idempotency_key(request, log));
        }
        let sender = self.sender.clone();
        self.reactor.handle().spawn(async move { sender.send((serial, call(post).await)) });
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<(u32, RequestOutcome)>, BoxError> {
        let Ok((serial, response)) = self.completions.recv_timeout(wait) else { return Ok(None) };
        let outcome = match response {
            Ok(response) => self.outcome(response),
            Err(error) => {
                self.is_client_stale = true;
                let reason = format!("cannot post to {}: {error}", self.target.server());
                RequestOutcome::Retry(reason, None)
            }
        };
        Ok(Some((serial, outcome)))
    }
}

/// Equal only for the same events from the same sink. The last commit's id is enough to tell copies
/// of a log apart: two copies that share a commit also share all that came before it.
fn idempotency_key(request: &EncodedRequest, log: &Consumer) -> String {
    let mut hash = Xxh3::new();
    hash.update(&request.commit_id.to_le_bytes());
    hash.update(log.name().as_bytes());
    for run in request.positions.runs_from(0) {
        hash.update([run.start, run.end].map(u64::to_le_bytes).as_flattened());
    }
    hash.update(&request.body);
    format!("{:032x}", hash.digest128())
}

pub(super) async fn call(request: RequestBuilder) -> Result<HttpResponse, String> {
    let mut response = request.send().await.map_err(|error| describe(&error))?;
    let mut body = Vec::new();
    // The status counts even if the body is cut off.
    while body.len() < RESPONSE_BYTES_MAX
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let retry_after = http_client::retry_after(response.headers());
    Ok(HttpResponse { status: response.status(), retry_after, body })
}
