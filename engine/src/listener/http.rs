//! Serves HTTP/1 on a listener's connection, and checks bearer tokens.

use std::convert::Infallible;
use std::pin::Pin;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::{HeaderMap, Request, Response, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use logweir_sinks::Secret;
use tokio_util::sync::CancellationToken;

use super::{Connection, Lease, Stream};

/// The size of a connection's buffer, which is outside the budget. It also limits a request's head.
const BUFFER_BYTES_MAX: usize = 64 << 10;

/// Answers requests until the connection ends. After `stop`, only a request in progress is finished. A
/// connection that starts with HTTP/2 is returned, with the bytes already read from it.
pub(crate) async fn serve<Answer: Future<Output = Response<Full<Bytes>>>>(
    connection: Connection,
    stop: CancellationToken,
    answer: impl Fn(Request<Incoming>, Lease) -> Answer,
) -> Option<(Stream, Bytes)> {
    let Connection { stream, budget, .. } = connection;
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(budget.idle_max);
    server.max_buf_size(BUFFER_BYTES_MAX);
    let service = hyper::service::service_fn(move |request| {
        let answered = answer(request, budget.lease());
        async move { Ok::<_, Infallible>(answered.await) }
    });
    let mut served = server.serve_connection(TokioIo::new(stream), service);
    match stop.run_until_cancelled(&mut served).await {
        Some(Err(error)) if error.is_parse_version_h2() => {
            let parts = served.into_parts();
            return Some((parts.io.into_inner(), parts.read_buf));
        }
        Some(_) => {}
        None => {
            Pin::new(&mut served).graceful_shutdown();
            let _ = served.await;
        }
    }
    None
}

/// Whether a request carries `token`, or none is required. The comparison takes constant time. The
/// caller must refuse a request with the status 401 and `WWW-Authenticate: Bearer`.
pub(crate) fn is_authorized(headers: &HeaderMap, token: Option<&Secret>) -> bool {
    let Some(token) = token.map(|token| token.expose().as_bytes()) else { return true };
    let value = headers.get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    let Some((scheme, given)) = value.split_at_checked("Bearer ".len()) else { return false };
    let given = given.trim_ascii();
    let difference = (given.iter().zip(token.iter().cycle()))
        .fold(0, |difference, (a, b)| std::hint::black_box(difference | (a ^ b)));
    scheme.eq_ignore_ascii_case(b"Bearer ") & (given.len() == token.len()) & (difference == 0)
}
