//! Accepts connections from a listener's sockets, within the limits on connections and descriptors.
//!
//! All listeners of a process share half of its file descriptor limit, since the log and the sinks need
//! descriptors too. Each listener also reserves a few, so that a busy one cannot starve the others.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// With the standard library's backlog of 128, many senders that reconnect at once stall for seconds.
const BACKLOG: u32 = 4096;
const OWN_DESCRIPTORS_MAX: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

static SHARED_DESCRIPTORS: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(descriptor_limit() / 2)));

fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 28) as usize
}

pub(super) struct Acceptor {
    sockets: Vec<(TcpListener, SocketAddr)>,
    connections: Arc<Semaphore>,
    own_descriptors: Arc<Semaphore>,
    has_been_full: bool,
}

pub(super) struct Accepted {
    pub socket: TcpStream,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub permit: ConnectionPermit,
}

/// One connection's share of both limits, which is returned on drop.
pub(super) struct ConnectionPermit {
    _connection: OwnedSemaphorePermit,
    _descriptor: OwnedSemaphorePermit,
}

impl Acceptor {
    pub(super) fn new(
        bound: impl Iterator<Item = (std::net::TcpListener, SocketAddr)>,
        connections_max: usize,
    ) -> io::Result<Self> {
        let mut sockets = Vec::new();
        for (socket, local) in bound {
            let socket = TcpSocket::from_std_stream(OwnedFd::from(socket).into());
            sockets.push((socket.listen(BACKLOG)?, local));
        }
        let limit = descriptor_limit();
        Ok(Self {
            sockets,
            connections: Arc::new(Semaphore::new(connections_max.min(limit).max(1))),
            own_descriptors: Arc::new(Semaphore::new((limit / 128).clamp(1, OWN_DESCRIPTORS_MAX))),
            has_been_full: false,
        })
    }

    async fn permit(&self) -> Option<ConnectionPermit> {
        let connection = self.connections.clone().acquire_owned().await.ok()?;
        let descriptor = tokio::select! {
            biased;
            own = self.own_descriptors.clone().acquire_owned() => own,
            shared = SHARED_DESCRIPTORS.clone().acquire_owned() => shared,
        };
        Some(ConnectionPermit { _connection: connection, _descriptor: descriptor.ok()? })
    }

    fn warn_if_full(&mut self, address: SocketAddr) {
        let descriptors =
            self.own_descriptors.available_permits() + SHARED_DESCRIPTORS.available_permits();
        let limit = match (self.connections.available_permits(), descriptors) {
            (0, _) => "`max_connections`",
            (_, 0) => "the descriptor limit, of which all listeners together use half",
            _ => return,
        };
        if !self.has_been_full {
            self.has_been_full = true;
            tracing::warn!(
                "{address} is at its limit of connections, so further ones wait; raise {limit}"
            );
        }
    }

    /// Waits for a permit and then for a connection. It is cancel safe.
    pub(super) async fn next(&mut self) -> Option<Accepted> {
        self.warn_if_full(self.sockets.first()?.1);
        let permit = self.permit().await?;
        let mut is_failing = false;
        loop {
            // Poll the sockets in turn, so that a busy port cannot starve the others.
            self.sockets.rotate_left(1);
            let accepted = std::future::poll_fn(|context| {
                let mut polled = self.sockets.iter().map(|(socket, local)| {
                    socket.poll_accept(context).map(|accepted| (accepted, *local))
                });
                polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            match accepted.await {
                (Ok((socket, peer)), local) => {
                    return Some(Accepted { socket, peer, local, permit });
                }
                // The usual cause is a temporary lack of descriptors.
                (Err(error), local) if !is_failing => {
                    is_failing = true;
                    tracing::warn!("cannot accept a connection on {local}: {error}");
                }
                (Err(_), _) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Gives `serve` the connections that wait in the accept backlogs, and closes each socket as soon
    /// as its backlog is empty. A failed accept is retried until `overdue`, and then returned.
    pub(super) async fn close(
        mut self,
        overdue: &CancellationToken,
        mut serve: impl FnMut(Accepted),
    ) -> io::Result<()> {
        for (socket, _) in &self.sockets {
            // With a backlog of 0 the kernel keeps the queued connections, but ignores new SYNs until
            // the queue is empty. Those clients retry by themselves, instead of being reset at the
            // close.
            let _ = SockRef::from(socket).listen(0);
        }
        while let Some((listener, local)) = self.sockets.pop() {
            // The kernel queues one connection more than the backlog.
            let mut left = BACKLOG + 1;
            while left > 0
                && has_waiting(&listener)
                && let Some(permit) = self.permit().await
            {
                match accept_now(&listener) {
                    Ok((socket, peer)) => {
                        serve(Accepted { socket, peer, local, permit });
                        left -= 1;
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) if overdue.is_cancelled() => return Err(error),
                    Err(_) => sleep(RETRY_PAUSE).await,
                }
            }
        }
        Ok(())
    }
}

/// Polls the socket directly, since the runtime's readiness may lag behind the kernel's.
fn has_waiting(listener: &TcpListener) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

fn accept_now(listener: &TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    let (socket, peer) = SockRef::from(listener).accept()?;
    socket.set_nonblocking(true)?;
    let peer = peer.as_socket().ok_or(ErrorKind::InvalidData)?;
    Ok((TcpStream::from_std(socket.into())?, peer))
}
