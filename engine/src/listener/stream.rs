//! A connection's bytes, with or without TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};
use tokio_rustls::server::TlsStream;

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Sync + 'static {
    fn socket(&self) -> &TcpStream;
}

impl Transport for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Transport for TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

/// A connection whose writes fail once the peer has read nothing for the idle timeout. With TLS, writes
/// need a flush.
pub(crate) struct Stream {
    transport: Pin<Box<dyn Transport>>,
    idle_max: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl Stream {
    pub(super) fn new(transport: impl Transport, idle_max: Option<Duration>) -> Self {
        let idle_max = idle_max.unwrap_or(Duration::MAX);
        Self { transport: Box::pin(transport), idle_max, stalled: None }
    }

    /// The socket itself, below any TLS.
    pub(crate) fn socket(&self) -> SockRef<'_> {
        self.transport.socket().into()
    }

    fn unless_stalled<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut dyn Transport>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let written = write(self.transport.as_mut(), context);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(self.idle_max)));
        stalled.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.transport.as_mut().poll_read(context, buffer) {
            // Many clients close without sending TLS's `close_notify`.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            other => other,
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.unless_stalled(context, |transport, context| transport.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A plain socket's flush is always ready, which says nothing about a stalled write.
        if self.transport.as_mut().poll_flush(context)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        self.unless_stalled(context, |transport, context| transport.poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_stalled(context, |transport, context| transport.poll_shutdown(context))
    }
}
