//! One endpoint of the cluster, and single requests to it.

use std::io::Write;
use std::sync::Arc;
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
use super::signer::signer_for;
use super::{AwsService, Credentials, ElasticsearchOptions};
use crate::net::aws::Signer;
use crate::net::http_client::{self, describe, shown};
use crate::sink::shared::RetryAfter;
use crate::{Error, Result};

/// Far more than the reply to any request that a server accepts.
const RESPONSE_BYTES_MAX: usize = 256 << 20;

pub(super) struct Endpoint {
    url: Url,
    options: Arc<ElasticsearchOptions>,
    authorization: Option<HeaderValue>,
    /// All endpoints share it, and so its cached credentials.
    signer: Option<Arc<Signer>>,
    client: Mutex<Option<Client>>,
    /// Kept here, so that it outlasts a restart of the sink.
    pub retry_after: Mutex<RetryAfter>,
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

impl Endpoint {
    /// Each endpoint in the options, of which there must be at least one.
    pub(super) fn all(options: &Arc<ElasticsearchOptions>) -> Result<Arc<[Self]>> {
        let urls = options.parsed_endpoints()?;
        let authorization = authorization(options.credentials.as_ref())?;
        let mut signer = None;
        if let Some(Credentials::Aws(aws, service)) = &options.credentials {
            signer = Some(Arc::new(signer_for(aws, *service, &urls[0])));
        }
        let endpoint = |url| Self {
            url,
            options: options.clone(),
            authorization: authorization.clone(),
            signer: signer.clone(),
            client: Mutex::default(),
            retry_after: Mutex::default(),
        };
        Ok(urls.into_iter().map(endpoint).collect())
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub(super) fn is_serverless(&self) -> bool {
        self.signer.as_ref().is_some_and(|signer| signer.service == AwsService::Serverless.name())
    }

    /// Parses a response whose status is not 200.
    pub(super) fn error(&self, status: u16, body: &[u8]) -> ServerError {
        let mut error = ServerError::of_request(status, body);
        if let Some(signer) = self.signer.as_ref().filter(|_| matches!(status, 401 | 403)) {
            error.reason = signer.explain_refusal(&error.reason);
        }
        error
    }

    /// Adds the endpoint's address to the message of a problem.
    pub(super) fn explain(&self, problem: impl std::fmt::Display) -> String {
        format!("cannot deliver to {}: {problem}", shown(&self.url))
    }

    pub(super) async fn send_bulk(&self, lines: Bytes) -> Result<EndpointResponse, NoResponse> {
        let body = if self.options.gzip { compress(lines).await? } else { lines };
        self.request(Method::POST, &["_bulk"], Some(body)).await
    }

    /// Each of `names` is one escaped segment of the path. Only a bulk request has a body.
    pub(super) async fn request(
        &self,
        method: Method,
        names: &[&str],
        body: Option<Bytes>,
    ) -> Result<EndpointResponse, NoResponse> {
        let mut url = self.url.clone();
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
            if self.options.gzip {
                request = request.header(CONTENT_ENCODING, "gzip");
            }
        }
        let mut request = request.build().map_err(|error| unsent(describe(&error)))?;
        if let Some(value) = &self.authorization {
            request.headers_mut().insert(AUTHORIZATION, value.clone());
        }
        if let Some(signer) = &self.signer {
            signer.sign(&mut request, body.unwrap_or_default()).await.map_err(unsent)?;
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
            self.disconnect();
            NoResponse { problem: describe(&error), was_connected: !error.is_connect() }
        })
    }

    fn client(&self) -> Result<Client, String> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let ElasticsearchOptions { tls, request_timeout, .. } = &*self.options;
        Ok(client.insert(http_client::client(tls, self.uses_tls(), *request_timeout)?).clone())
    }

    /// Drops the connections, which belong to the runtime that made them.
    pub(super) fn disconnect(&self) {
        *self.client.lock() = None;
    }
}

fn authorization(credentials: Option<&Credentials>) -> Result<Option<HeaderValue>> {
    let text = match credentials {
        None | Some(Credentials::Aws(..)) => return Ok(None),
        Some(Credentials::Basic(user, password)) => {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password.expose())))
        }
        Some(Credentials::ApiKey(key)) => match key.expose().trim() {
            pair if pair.contains(':') => format!("ApiKey {}", BASE64_STANDARD.encode(pair)),
            encoded => format!("ApiKey {encoded}"),
        },
    };
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::setting("api_key", "it has a control character; copy it again"))?;
    value.set_sensitive(true);
    Ok(Some(value))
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
