//! What lines are read from: a connection or a pipe.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;

use crate::listener::Stream;

/// The most that a pipe holds, unless the system's limit was raised.
pub(crate) const PIPE_BYTES_MAX: usize = 1 << 20;

/// A stream of bytes. The default methods suit a pipe, which cannot signal to its writer.
pub(crate) trait Input: Send + Sync {
    /// The most that a sender is expected to have written, and the agent not yet read.
    const IN_TRANSIT_BYTES_MAX: usize = PIPE_BYTES_MAX;

    /// Whether what is left unread stays there for the next reader.
    const OUTLIVES_READER: bool = false;

    /// It must be cancel safe.
    fn read(&mut self, buffer: &mut [u8]) -> impl Future<Output = io::Result<usize>> + Send;

    /// How many bytes the kernel has ready to be read.
    fn unread_bytes(&self) -> usize;

    fn answer(&mut self, _answers: &[u8]) -> impl Future<Output = io::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Half-closes, to tell the sender that the agent is closing. No answer can be written afterwards.
    fn ask_to_end(&self) {}

    /// Makes reads end after the bytes that have already arrived. After `ask_to_end`, TCP also refuses
    /// later bytes instead of acknowledging them.
    fn shut_reads(&self) {}

    /// Closes so that the sender's next write fails.
    fn reset(self)
    where
        Self: Sized,
    {
    }

    /// Closes so that the sender gets all of its answers.
    fn close(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub(crate) fn unread_bytes(descriptor: impl AsFd) -> usize {
    rustix::io::ioctl_fionread(descriptor).map_or(0, |bytes| bytes as usize)
}

impl Input for ChildStdout {
    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        AsyncReadExt::read(self, buffer).await
    }

    fn unread_bytes(&self) -> usize {
        unread_bytes(self)
    }
}

/// The calls on the socket fail only if the connection is gone, which the next read shows.
impl Input for Stream {
    /// By default Linux buffers up to 4 MiB at the sender, and 6 MiB or more at the receiver.
    const IN_TRANSIT_BYTES_MAX: usize = 16 << 20;

    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        AsyncReadExt::read(self, buffer).await
    }

    fn unread_bytes(&self) -> usize {
        unread_bytes(&*self.socket())
    }

    async fn answer(&mut self, answers: &[u8]) -> io::Result<()> {
        self.write_all(answers).await?;
        self.flush().await
    }

    /// This bypasses TLS. A client that never reads would leave a `close_notify` unread, so its own
    /// close would reset the connection, which can lose its last bytes.
    fn ask_to_end(&self) {
        let _ = self.socket().shutdown(Shutdown::Write);
    }

    fn shut_reads(&self) {
        let _ = self.socket().shutdown(Shutdown::Read);
    }

    /// After an ordinary close, the sender's next write would succeed and be lost.
    fn reset(self) {
        let _ = self.socket().set_linger(Some(Duration::ZERO));
    }

    async fn close(&mut self) {
        let _ = self.shutdown().await;
    }
}
