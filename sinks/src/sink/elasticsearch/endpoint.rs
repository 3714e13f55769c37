//! The endpoints of one cluster, and single requests to them.

use std::io::Write;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, Url};

use super::reply::{self, ServerError};
use super::signer::Signer;
use super::{AwsService, Credentials, ElasticsearchOptions};
use crate::net::http_client::{self, describe, shown};
use crate::sink::shared::RetryAfter;
use crate::{Error, Result, TlsOptions};

/// Far more than the reply to any request that a server accepts.
const RESPONSE_BYTES_MAX: usize = 256 << 20;

pub(super) struct Cluster {
    endpoints: Vec<Url>,
    authentication: Authentication,
    tls: TlsOptions,
    timeout: Duration,
    gzip: bool,
    client: Mutex<Option<Client>>,
    /// By endpoint. It is kept here so that it outlasts a restart of the sink.
    retry_after: Mutex<Vec<RetryAfter>>,
}

enum Authentication {
    None,
    Header(HeaderValue),
    Signature(Box<Signer>),
}

pub(super) struct EndpointResponse {
    pub status: u16,
    pub body: Vec<u8>,
    pub retry_after: Option<Duration>,
}

/// Why a request got no complete response.
pub(super) struct NoResponse {
    pub problem: String,
    /// Whether the server was reached, so that the request itself may be the cause.
    pub was_connected: bool,
}

impl From<NoResponse> for String {
    fn from(failure: NoResponse) -> Self {
        failure.problem
    }
}

impl Cluster {
    pub(super) fn new(options: &ElasticsearchOptions) -> Result<Self> {
        let endpoints = options.parsed_endpoints()?;
        Ok(Self {
            authentication: authentication(options.credentials.as_ref(), &endpoints[0])?,
            retry_after: vec![RetryAfter::default(); endpoints.len()].into(),
            endpoints,
            tls: options.tls.clone(),
            timeout: options.request_timeout,
            gzip: options.gzip,
            client: Mutex::default(),
        })
    }

    pub(super) fn uses_tls(&self, endpoint: usize) -> bool {
        self.endpoints[endpoint].scheme() == "https"
    }

    pub(super) fn endpoint_count(&self) -> usize {
        self.endpoints.len()
    }

    fn signer(&self) -> Option<&Signer> {
        if let Authentication::Signature(signer) = &self.authentication {
            Some(signer)
        } else {
            None
        }
    }

    pub(super) fn is_serverless(&self) -> bool {
        self.signer().is_some_and(|signer| signer.service == AwsService::Serverless)
    }

    /// Parses a response whose status is not 200.
    pub(super) fn error(&self, status: u16, body: &[u8]) -> ServerError {
        let mut error = ServerError::of_request(status, body);
        if let Some(signer) = self.signer().filter(|_| matches!(status, 401 | 403)) {
            // An error about a signature quotes the request, including its session token.
            let shown = error.reason.split("x-amz-security-token").next().unwrap_or_default();
            error.reason = format!("{}{}", shown.trim_end_matches('.'), signer.advice());
            signer.forget_if_outdated();
        }
        error
    }

    /// Adds the endpoint's address to the message of a problem.
    pub(super) fn explain(&self, endpoint: usize, problem: impl std::fmt::Display) -> String {
        format!("cannot deliver to {}: {problem}", shown(&self.endpoints[endpoint]))
    }

    /// The pause that an endpoint has asked for, unless it is over.
    pub(super) fn retry_after(&self, endpoint: usize, now: Duration) -> Option<RetryAfter> {
        let pause = &self.retry_after.lock()[endpoint];
        pause.left(now).map(|_| pause.clone())
    }

    pub(super) fn set_retry_after(
        &self,
        endpoint: usize,
        now: Duration,
        pause: Duration,
        why: &str,
    ) {
        self.retry_after.lock()[endpoint].extend(now, pause, why);
    }

    pub(super) async fn send_bulk(
        &self,
        endpoint: usize,
        lines: Bytes,
    ) -> Result<EndpointResponse, NoResponse> {
        let body = if self.gzip { compress(lines).await? } else { lines };
        self.request(endpoint, Method::POST, &["_bulk"], Some(body)).await
    }

    /// Each of `names` is one escaped segment of the path. Only a bulk request has a body.
    pub(super) async fn request(
        &self,
        endpoint: usize,
        method: Method,
        names: &[&str],
        body: Option<Bytes>,
    ) -> Result<EndpointResponse, NoResponse> {
        let mut url = self.endpoints[endpoint].clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(names);
        }
        if names == ["_bulk"] {
            url.query_pairs_mut().append_pair("filter_path", reply::FILTER);
        } else if names.last() == Some(&"_count") {
            // Otherwise a closed or a hidden index would pass for an empty one.
            url.query_pairs_mut().append_pair("expand_wildcards", "all");
        }
        let unsent = |problem| NoResponse { problem, was_connected: false };
        let client = self.client().map_err(unsent)?;
        let mut request = client.request(method, url);
        if let Some(body) = body.clone() {
            request = request.header(CONTENT_TYPE, "application/x-ndjson").body(body);
            if self.gzip {
                request = request.header(CONTENT_ENCODING, "gzip");
            }
        }
        let mut request = request.build().map_err(|error| unsent(describe(&error)))?;
        match &self.authentication {
            Authentication::None => {}
            Authentication::Header(value) => {
                request.headers_mut().insert(AUTHORIZATION, value.clone());
            }
            Authentication::Signature(signer) => {
                signer.sign(&mut request, body.unwrap_or_default()).await.map_err(unsent)?
            }
        }
        let exchange = async {
            let mut response = client.execute(request).await?;
            let mut body = Vec::new();
            while body.len() < RESPONSE_BYTES_MAX
                && let Some(chunk) = response.chunk().await?
            {
                body.extend_from_slice(&chunk);
            }
            let retry_after = http_client::retry_after(response.headers());
            Ok(EndpointResponse { status: response.status().as_u16(), body, retry_after })
        };
        exchange.await.map_err(|error: reqwest::Error| {
            // The next client reads the TLS files again.
            *self.client.lock() = None;
            NoResponse { problem: describe(&error), was_connected: !error.is_connect() }
        })
    }

    fn client(&self) -> Result<Client, String> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let uses_tls = self.endpoints.iter().any(|url| url.scheme() == "https");
        Ok(client.insert(http_client::client(&self.tls, uses_tls, self.timeout)?).clone())
    }

    /// Drops the connections, which belong to the runtime that made them.
    pub(super) fn disconnect(&self) {
        *self.client.lock() = None;
    }
}

fn authentication(credentials: Option<&Credentials>, endpoint: &Url) -> Result<Authentication> {
    let Some(credentials) = credentials else { return Ok(Authentication::None) };
    let text = match credentials {
        Credentials::Aws(options, service) => {
            return Ok(Authentication::Signature(Signer::new(options, *service, endpoint).into()));
        }
        Credentials::Basic(user, password) => {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password.expose())))
        }
        Credentials::ApiKey(key) => match key.expose().trim() {
            pair if pair.contains(':') => format!("ApiKey {}", BASE64_STANDARD.encode(pair)),
            encoded => format!("ApiKey {encoded}"),
        },
    };
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::setting("api_key", "it has a control character; copy it again"))?;
    value.set_sensitive(true);
    Ok(Authentication::Header(value))
}

async fn compress(lines: Bytes) -> Result<Bytes, NoResponse> {
    let work = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&lines).and_then(|()| encoder.finish())
    };
    let compressed =
        tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    compressed
        .map(Into::into)
        .map_err(|error| NoResponse { problem: error.to_string(), was_connected: false })
}
