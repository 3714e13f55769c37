//! Single requests to a catalog or its OAuth2 server, each within limits of time and size.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Url};

use super::RestOptions;
use crate::common::error::contain;
use crate::net::aws::Signer;
use crate::net::http_client::{self, describe};
use crate::net::remote::{FAIL_FAST_TIME, Reactor};

/// The metadata of a table with more than 100,000 snapshots.
const REPLY_BYTES_MAX: usize = 128 << 20;

pub(super) struct Request<'a> {
    pub url: &'a str,
    pub headers: HeaderMap,
    /// A request with a body is a POST, and any other a GET.
    pub body: Option<Bytes>,
    pub signer: Option<&'a Signer>,
}

pub(super) struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

/// The way to one server.
pub(super) struct Http {
    /// The scheme, host and port.
    pub server: String,
    options: Arc<RestOptions>,
    /// Made at the first request, and again after a failure, which rereads the TLS files.
    connection: Mutex<Option<Arc<(Client, Reactor)>>>,
    /// Until when requests fail at once, and why.
    pause: Mutex<Option<(Instant, String)>>,
}

impl Http {
    pub(super) fn new(url: &Url, options: &Arc<RestOptions>) -> Self {
        Self {
            server: url.origin().ascii_serialization(),
            options: options.clone(),
            connection: Mutex::default(),
            pause: Mutex::default(),
        }
    }

    /// After an error the request may still take effect.
    pub(super) fn send(&self, request: Request<'_>) -> Result<Reply, String> {
        let method = if request.body.is_some() { Method::POST } else { Method::GET };
        let sent = match &self.options.transport {
            Some(transport) => transport
                .send(method.as_str(), request.url, request.body.as_deref())
                .map(|(status, body)| Reply { status, body })
                .map_err(|error| error.to_string()),
            None => self.send_now(method, request),
        };
        sent.map_err(|problem| format!("{}: {problem}", self.server))
    }

    fn send_now(&self, method: Method, request: Request<'_>) -> Result<Reply, String> {
        if let Some((end, reason)) = &*self.pause.lock()
            && Instant::now() < *end
        {
            return Err(reason.clone());
        }
        let connection = self.connection()?;
        let (client, reactor) = &*connection;
        let exchange = self.exchange(client, method, request);
        contain(|| Ok(reactor.block_on(exchange)?)).map_err(|error| error.to_string())
    }

    fn connection(&self) -> Result<Arc<(Client, Reactor)>, String> {
        let mut connection = self.connection.lock();
        if let Some(connection) = &*connection {
            return Ok(connection.clone());
        }
        let RestOptions { tls, connect_timeout, request_timeout, .. } = &*self.options;
        let uses_tls = self.server.starts_with("https:");
        let client = http_client::client_within(tls, uses_tls, *connect_timeout, *request_timeout)?;
        let reactor = Reactor::new("logweir-catalog").map_err(|error| error.to_string())?;
        Ok(connection.insert((client, reactor).into()).clone())
    }

    async fn exchange(
        &self,
        client: &Client,
        method: Method,
        Request { url, headers, body, signer }: Request<'_>,
    ) -> Result<Reply, String> {
        let request = client.request(method, url).headers(headers);
        let request = body.iter().fold(request, |request, body| request.body(body.clone()));
        let mut request = request.build().map_err(|error| describe(&error))?;
        if let Some(signer) = signer {
            signer.sign(&mut request, body.unwrap_or_default()).await?;
        }
        let mut response = client.execute(request).await.map_err(|error| self.give_up(&error))?;
        let (status, mut body) = (response.status().as_u16(), Vec::new());
        if let (429 | 503, Some(time)) = (status, http_client::retry_after(response.headers())) {
            let reason =
                format!("it answered {status}; the sink waits {time:?} for its `Retry-After`");
            *self.pause.lock() = Some((Instant::now() + time, reason));
        }
        while let Some(chunk) = response.chunk().await.map_err(|error| self.give_up(&error))? {
            if body.len() + chunk.len() > REPLY_BYTES_MAX {
                return Err(format!(
                    "its reply has more than {} MiB; expire the table's old snapshots",
                    REPLY_BYTES_MAX >> 20
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status, body })
    }

    fn give_up(&self, error: &reqwest::Error) -> String {
        *self.connection.lock() = None;
        if !error.is_timeout() {
            return describe(error);
        }
        let key = if error.is_connect() { "connect_timeout" } else { "request_timeout" };
        let reason = format!("{}; check the server, or raise `{key}`", describe(error));
        // Otherwise each of a thousand tables would wait for its own timeout.
        *self.pause.lock() = Some((Instant::now() + FAIL_FAST_TIME, reason.clone()));
        reason
    }
}
