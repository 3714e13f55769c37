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

use super::bulk::Request;
use super::reply::{self, Refusal, Reply};
use super::signer::Signer;
use super::{AwsService, Credentials, ElasticsearchOptions};
use crate::net::http_client::{self, describe, shown};
use crate::{Error, Result, TlsOptions};

/// Far above the answer to any request that a server takes.
const ANSWER_BYTES_MAX: usize = 256 << 20;

pub(super) struct Cluster {
    endpoints: Vec<Url>,
    proof: Proof,
    tls: TlsOptions,
    timeout: Duration,
    gzip: bool,
    client: Mutex<Option<Client>>,
}

/// How a request shows who sends it.
enum Proof {
    None,
    Header(HeaderValue),
    Signature(Box<Signer>),
}

pub(super) struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

/// A request that got no whole answer.
pub(super) struct Silence {
    pub problem: String,
    /// Whether the server was reached, so that the request itself may be the cause.
    pub was_connected: bool,
}

impl Cluster {
    pub(super) fn new(options: &ElasticsearchOptions) -> Result<Self> {
        let endpoints = options.endpoints.iter().map(|text| http_client::parse_url(text.expose()));
        let endpoints: Result<Vec<_>, _> = endpoints.collect();
        let endpoints = endpoints.map_err(|problem| Error::setting("endpoints", problem))?;
        Ok(Self {
            proof: proof(options.credentials.as_ref(), &endpoints[0])?,
            endpoints,
            tls: options.tls.clone(),
            timeout: options.request_timeout,
            gzip: options.gzip,
            client: Mutex::default(),
        })
    }

    pub(super) fn endpoints(&self) -> Vec<String> {
        self.endpoints.iter().map(shown).collect()
    }

    pub(super) fn endpoint_count(&self) -> usize {
        self.endpoints.len()
    }

    fn signer(&self) -> Option<&Signer> {
        if let Proof::Signature(signer) = &self.proof { Some(signer) } else { None }
    }

    pub(super) fn is_serverless(&self) -> bool {
        self.signer().is_some_and(|signer| signer.service == AwsService::Serverless)
    }

    /// Reads an answer other than 200.
    pub(super) fn refusal(&self, status: u16, body: &[u8]) -> Refusal {
        let mut refusal = Refusal::of_request(status, body);
        if let Some(signer) = self.signer().filter(|_| matches!(status, 401 | 403)) {
            // A complaint about a signature quotes the request, and so its session token.
            let shown = refusal.reason.split("x-amz-security-token").next().unwrap_or_default();
            refusal.reason = format!("{}{}", shown.trim_end_matches('.'), signer.advice());
            signer.reconsider();
        }
        refusal
    }

    /// A message about what an endpoint did.
    pub(super) fn blame(&self, endpoint: usize, problem: impl std::fmt::Display) -> String {
        format!("cannot deliver to {}: {problem}", shown(&self.endpoints[endpoint]))
    }

    /// Sends a bulk request without actions. A writer or a gateway may be allowed nothing else.
    pub(super) async fn greet(&self, endpoint: usize) -> Result<(), String> {
        let is_plain = self.endpoints[endpoint].scheme() == "http";
        let problem = match self.send_bulk(endpoint, Bytes::from_static(b"\n")).await {
            Ok(Answer { status: 200, body }) => match Reply::parse(&body, &Request::default()) {
                Ok(_) => return Ok(()),
                Err(problem) => problem,
            },
            Ok(Answer { status, body }) => match self.refusal(status, &body) {
                Refusal { status: 400, error_type, .. } if !error_type.is_empty() => return Ok(()),
                refusal => refusal.to_string(),
            },
            Err(Silence { problem, was_connected: true }) if is_plain => {
                format!("{problem}; if it uses TLS, write https://")
            }
            Err(silence) => silence.problem,
        };
        Err(self.blame(endpoint, problem))
    }

    pub(super) async fn send_bulk(&self, endpoint: usize, lines: Bytes) -> Result<Answer, Silence> {
        let body = if self.gzip { compress(lines).await? } else { lines };
        self.ask(endpoint, Method::POST, &["_bulk"], Some(body)).await
    }

    /// Each of `names` is one escaped segment of the path. Only a bulk request has a body.
    pub(super) async fn ask(
        &self,
        endpoint: usize,
        method: Method,
        names: &[&str],
        body: Option<Bytes>,
    ) -> Result<Answer, Silence> {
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
        let unsent = |problem| Silence { problem, was_connected: false };
        let client = self.client().map_err(unsent)?;
        let mut request = client.request(method, url);
        if let Some(body) = body.clone() {
            request = request.header(CONTENT_TYPE, "application/x-ndjson").body(body);
            if self.gzip {
                request = request.header(CONTENT_ENCODING, "gzip");
            }
        }
        let mut request = request.build().map_err(|error| unsent(describe(&error)))?;
        match &self.proof {
            Proof::None => {}
            Proof::Header(value) => {
                drop(request.headers_mut().insert(AUTHORIZATION, value.clone()))
            }
            Proof::Signature(signer) => {
                signer.sign(&mut request, body.unwrap_or_default()).await.map_err(unsent)?
            }
        }
        let exchange = async {
            let mut response = client.execute(request).await?;
            let mut answer = Answer { status: response.status().as_u16(), body: Vec::new() };
            while answer.body.len() < ANSWER_BYTES_MAX
                && let Some(chunk) = response.chunk().await?
            {
                answer.body.extend_from_slice(&chunk);
            }
            Ok(answer)
        };
        exchange.await.map_err(|error: reqwest::Error| {
            // The next client reads the TLS files again.
            *self.client.lock() = None;
            Silence { problem: describe(&error), was_connected: !error.is_connect() }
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
        if let Some(signer) = self.signer() {
            signer.disconnect();
        }
    }
}

fn proof(credentials: Option<&Credentials>, endpoint: &Url) -> Result<Proof> {
    let Some(credentials) = credentials else { return Ok(Proof::None) };
    let text = match credentials {
        Credentials::Aws(options, service) => {
            return Ok(Proof::Signature(Signer::new(options, *service, endpoint).into()));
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
    Ok(Proof::Header(value))
}

async fn compress(lines: Bytes) -> Result<Bytes, Silence> {
    let work = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&lines).and_then(|()| encoder.finish())
    };
    let compressed =
        tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    compressed
        .map(Into::into)
        .map_err(|error| Silence { problem: error.to_string(), was_connected: false })
}
