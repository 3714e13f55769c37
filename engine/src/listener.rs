//! Accepts TCP connections for every server of the agent, and guards it against their senders.
//!
//! Whoever serves a [`Connection`] reads through [`Lease::receive`], and calls [`Lease::hold`] for
//! what it keeps in memory. The other guards need nothing from it.

mod budget;
pub(crate) mod http;
mod stream;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

pub(crate) use self::budget::{Budget, Lease};
pub(crate) use self::stream::Stream;
pub use self::tls::ServerTls;
use self::tls::Tls;
use crate::{CancellationToken, Error, Result};

/// With the standard library's 128, a fleet that reconnects at once stalls for seconds.
const BACKLOG: u32 = 4096;

/// The guards of a source that accepts TCP connections.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ListenerOptions {
    /// Further connections wait to be accepted. At most half of the descriptor limit is used.
    /// Default: 4096.
    pub connections_max: usize,
    /// A connection that is silent for this long is closed. Default: an hour.
    pub idle_max: Option<Duration>,
    /// What all connections together may hold before it is committed, besides 64 KiB each and one
    /// message of any allowed size. Default: 256 MiB.
    pub in_flight_bytes_max: usize,
    /// With it, only TLS is spoken. Default: none.
    pub tls: Option<ServerTls>,
}

impl Default for ListenerOptions {
    fn default() -> Self {
        Self {
            connections_max: 4096,
            idle_max: Some(Duration::from_secs(3600)),
            in_flight_bytes_max: 256 << 20,
            tls: None,
        }
    }
}

/// An accepted connection, after its TLS handshake.
pub(crate) struct Connection {
    pub stream: Stream,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub budget: Arc<Budget>,
}

/// Bound addresses that share one set of guards.
#[derive(Debug)]
pub(crate) struct Listener {
    sockets: Vec<std::net::TcpListener>,
    addresses: Vec<SocketAddr>,
    connections_max: usize,
    budget: Arc<Budget>,
    tls: Option<Arc<Tls>>,
}

impl Listener {
    /// Binds each address, and reads the certificates. Clients wait until [`serve`](Self::serve).
    pub(crate) fn bind(addresses: &[impl AsRef<str>], options: &ListenerOptions) -> Result<Self> {
        let tls = options.tls.clone().map(Tls::load).transpose()?.map(Arc::new);
        let bind = |address: &str| {
            let socket = std::net::TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            Ok((socket.local_addr()?, socket))
        };
        let bound = addresses.iter().map(AsRef::as_ref).map(|address| {
            bind(address).map_err(|cause| Error::Listen { address: address.into(), cause })
        });
        let (addresses, sockets) = bound.collect::<Result<_>>()?;
        // The log and the sinks need descriptors too.
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
        let connections_max = options.connections_max.min(descriptors as usize / 2).max(1);
        Ok(Self { sockets, addresses, connections_max, budget: Budget::new(options), tls })
    }

    /// The bound addresses, in the order given.
    pub(crate) fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Runs `handle` as a task for each connection, and counts those in `open`. Once `stop` is
    /// cancelled it accepts no more and waits for the tasks, which must watch `stop` themselves.
    pub(crate) async fn serve<Served: Future<Output = ()> + Send + 'static>(
        self,
        stop: &CancellationToken,
        open: &Arc<AtomicU64>,
        handle: impl Fn(Connection) -> Served + Send + Sync + 'static,
    ) -> io::Result<()> {
        let sockets = self
            .sockets
            .into_iter()
            .map(|socket| TcpSocket::from_std_stream(OwnedFd::from(socket).into()).listen(BACKLOG));
        let mut acceptor = Acceptor {
            sockets: sockets.collect::<io::Result<_>>()?,
            addresses: self.addresses,
            room: Arc::new(Semaphore::new(self.connections_max)),
            has_been_full: false,
        };
        let (handle, mut tasks) = (Arc::new(handle), JoinSet::new());
        // Accepting comes first, since a sender that gets no answers may have sent everything already.
        let stopped = async || {
            stop.cancelled().await;
            None
        };
        while let Some(accepted) = futures_lite::future::or(acceptor.next(), stopped()).await {
            while tasks.try_join_next().is_some() {}
            let Accepted { socket, peer, local, room } = accepted;
            let place = Place::new(room, open.clone());
            let (handle, budget, tls, stop) =
                (handle.clone(), self.budget.clone(), self.tls.clone(), stop.clone());
            tasks.spawn(async move {
                let _place = place;
                let _ = socket.set_nodelay(true);
                let stream = match tls {
                    None => Stream::new(socket, budget.idle_max),
                    Some(tls) => match stop.run_until_cancelled(tls.accept(socket, peer)).await {
                        Some(Some(secured)) => Stream::new(secured, budget.idle_max),
                        _ => return,
                    },
                };
                handle(Connection { stream, peer, local, budget }).await;
            });
        }
        drop(acceptor);
        while tasks.join_next().await.is_some() {}
        Ok(())
    }
}

struct Acceptor {
    sockets: Vec<TcpListener>,
    addresses: Vec<SocketAddr>,
    room: Arc<Semaphore>,
    has_been_full: bool,
}

struct Accepted {
    socket: TcpStream,
    peer: SocketAddr,
    local: SocketAddr,
    room: OwnedSemaphorePermit,
}

impl Acceptor {
    async fn next(&mut self) -> Option<Accepted> {
        let address = *self.addresses.first()?;
        if self.room.available_permits() == 0 && !std::mem::replace(&mut self.has_been_full, true) {
            tracing::warn!(
                "{address} is at its limit of connections, so further ones wait; raise `max_connections` or the descriptor limit"
            );
        }
        let room = self.room.clone().acquire_owned().await.ok()?;
        let mut is_failing = false;
        loop {
            // So that a busy port cannot shut out the others.
            self.sockets.rotate_left(1);
            self.addresses.rotate_left(1);
            let accepted = std::future::poll_fn(|context| {
                let mut polled = self.sockets.iter().zip(&self.addresses).map(|(socket, local)| {
                    socket.poll_accept(context).map(|accepted| (accepted, *local))
                });
                polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            match accepted.await {
                (Ok((socket, peer)), local) => return Some(Accepted { socket, peer, local, room }),
                // Mostly a lack of descriptors, which passes.
                (Err(error), local) if !std::mem::replace(&mut is_failing, true) => {
                    tracing::warn!("cannot accept a connection on {local}: {error}");
                }
                (Err(_), _) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

/// One connection's place under the limit and in the count.
struct Place {
    _room: OwnedSemaphorePermit,
    open: Arc<AtomicU64>,
}

impl Place {
    fn new(room: OwnedSemaphorePermit, open: Arc<AtomicU64>) -> Self {
        open.fetch_add(1, Ordering::Relaxed);
        Self { _room: room, open }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.open.fetch_sub(1, Ordering::Relaxed);
    }
}
