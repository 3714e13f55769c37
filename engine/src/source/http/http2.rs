//! Speaks just enough HTTP/2 to refuse it. A gRPC client would take a disconnect for an outage, and retry.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http2;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::AsyncReadExt;

use super::foreign::ForeignProtocol;
use crate::SourceContext;
use crate::listener::Stream;

const CONNECTION_TIME_MAX: Duration = Duration::from_secs(10);
/// The flow control window. This memory is outside the listener's budget.
const WINDOW_BYTES: u32 = 64 << 10;
const GRPC_UNIMPLEMENTED: &str = "12";

/// Refuses each request on a connection. `opening` is what has already been read from `stream`.
pub(super) async fn refuse(
    stream: Stream,
    opening: &[u8],
    peer: SocketAddr,
    context: &SourceContext,
) {
    let service = hyper::service::service_fn(|request| {
        let (problem, response) = refusal(&request);
        context.warn_of_sender(peer, problem);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let (reader, writer) = tokio::io::split(stream);
    let whole = TokioIo::new(tokio::io::join(opening.chain(reader), writer));
    let mut server = http2::Builder::new(TokioExecutor::new());
    let served =
        server.initial_connection_window_size(WINDOW_BYTES).serve_connection(whole, service);
    context.stop.run_until_cancelled(tokio::time::timeout(CONNECTION_TIME_MAX, served)).await;
}

fn refusal(request: &Request<Incoming>) -> (String, Response<Full<Bytes>>) {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    let (problem, response) = match content_type {
        Some(kind) if kind.as_bytes().starts_with(b"application/grpc") => {
            let problem = ForeignProtocol::Grpc.refusal().message;
            let head = Response::builder()
                .header(header::CONTENT_TYPE, "application/grpc")
                .header("grpc-status", GRPC_UNIMPLEMENTED)
                .header("grpc-message", &problem);
            (problem, head.body(Full::default()))
        }
        _ => {
            let problem = "this source does not speak HTTP/2; nothing was stored, so use HTTP/1.1";
            let head = Response::builder().status(StatusCode::HTTP_VERSION_NOT_SUPPORTED);
            let body = format!("{}\n", serde_json::json!({ "error": problem }));
            (problem.into(), head.body(body.into()))
        }
    };
    (problem, response.expect("its headers are fixed ASCII text"))
}
