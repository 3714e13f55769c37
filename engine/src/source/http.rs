//! The HTTP source: one request is one transaction, and 200 means that it is fsynced.

mod request;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use logweir_sinks::BoxError;

use tokio::task::JoinSet;

use self::request::Handler;
use crate::{Error, Result, Source, SourceContext};

/// How long a connection may stay silent, between requests or within one.
const SILENCE_MAX: Duration = Duration::from_secs(120);

/// Settings of an [`HttpSource`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpOptions {
    /// The largest body, both before and after decompression. Default: 32 MiB.
    pub request_bytes_max: usize,
    /// How long a request waits for room in a full log before it gets a 503. Default: 5 seconds.
    pub wait_max: Duration,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self { request_bytes_max: 32 << 20, wait_max: Duration::from_secs(5) }
    }
}

/// Takes lines, a JSON object or a JSON array by POST or PUT, on any path.
#[derive(Debug)]
pub struct HttpSource {
    listener: std::net::TcpListener,
    address: SocketAddr,
    options: HttpOptions,
}

impl HttpSource {
    /// Binds `address`, such as `127.0.0.1:8080`. Requests wait until the pipeline runs.
    pub fn bind(address: &str, options: HttpOptions) -> Result<Self> {
        let bind = || {
            let listener = std::net::TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, options })
        };
        bind().map_err(|cause| Error::Listen { address: address.into(), cause })
    }

    /// The bound address, which tells the port after binding port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Source for HttpSource {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        let stop = context.stop.clone();
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let handler = Arc::new(Handler { context, options: self.options });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(SILENCE_MAX);
        let (graceful, mut connections) = (GracefulShutdown::new(), JoinSet::new());
        tracing::info!("listening on http://{}", self.address);

        let mut is_failing = false;
        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    let handler = handler.clone();
                    let service = hyper::service::service_fn(move |request| {
                        let handler = handler.clone();
                        async move { Ok::<_, Infallible>(handler.answer(request).await) }
                    });
                    connections.spawn(
                        graceful.watch(server.serve_connection(TokioIo::new(stream), service)),
                    );
                }
                // Mostly a lack of descriptors, which passes.
                Err(error) => {
                    if !was_failing {
                        tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        graceful.shutdown().await;
        Ok(())
    }
}
