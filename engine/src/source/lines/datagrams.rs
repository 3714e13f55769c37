//! Reads UDP sockets, and counts what the kernel had to drop.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::BoxError;
use logweir_wal::Error as LogError;
use tokio::net::{TcpSocket, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::intake::Intake;
use super::{Origin, Protocol, Senders};
use crate::{Error, Result, SourceContext};

const SOCKET_BUFFER_BYTES: u32 = 8 << 20;
const DATAGRAM_BYTES_MAX: usize = 64 << 10;
const WAIT_MAX: Duration = Duration::from_secs(1);
const OVERFLOW_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Bound UDP sockets.
#[derive(Debug)]
pub(in crate::source) struct Datagrams {
    sockets: Vec<std::net::UdpSocket>,
    addresses: Vec<SocketAddr>,
}

impl Datagrams {
    pub(in crate::source) fn bind(addresses: &[impl ToString]) -> Result<Self> {
        let bind = |address: &str| {
            let socket = std::net::UdpSocket::bind(address)?;
            socket.set_nonblocking(true)?;
            // Only tokio's TCP type has this option, which is the same for any socket.
            let twin = TcpSocket::from_std_stream(socket.as_fd().try_clone_to_owned()?.into());
            twin.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
            Ok((socket.local_addr()?, socket))
        };
        let bound = (addresses.iter().map(ToString::to_string))
            .map(|address| bind(&address).map_err(|cause| Error::Listen { address, cause }));
        let (addresses, sockets) = bound.collect::<Result<_>>()?;
        Ok(Self { sockets, addresses })
    }

    pub(in crate::source) fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Reads until the source stops.
    pub(in crate::source) async fn serve(
        self,
        protocol: Arc<impl Protocol>,
        senders: Arc<Senders>,
        context: &SourceContext,
    ) -> Result<(), BoxError> {
        let mut tasks = JoinSet::new();
        for (socket, local) in self.sockets.into_iter().zip(self.addresses) {
            let mut overflow = Overflow::of(&socket, local)?;
            let socket = UdpSocket::from_std(socket)?;
            let (protocol, senders, context) = (protocol.clone(), senders.clone(), context.clone());
            tracing::info!("listening on udp://{local}");
            tasks.spawn(async move {
                let intake = Intake::new(&*protocol, Origin::default(), &context);
                let buffer = vec![0; DATAGRAM_BYTES_MAX];
                let mut reader = Reader { socket, local, senders, intake, buffer, last_peer: None };
                let outcome = tokio::select! {
                    outcome = reader.run(&context) => outcome,
                    () = overflow.watch(&context) => Ok(()),
                };
                overflow.count(&context).await;
                outcome
            });
        }
        while let Some(ended) = tasks.join_next().await {
            ended??;
        }
        Ok(())
    }
}

struct Reader<'a, P> {
    socket: UdpSocket,
    local: SocketAddr,
    senders: Arc<Senders>,
    intake: Intake<'a, P>,
    buffer: Vec<u8>,
    last_peer: Option<SocketAddr>,
}

impl<P: Protocol> Reader<'_, P> {
    /// It reads on while it commits, since the socket's buffer may be too small to last a sync.
    async fn run(&mut self, context: &SourceContext) -> Result<(), LogError> {
        let mut stopped_at = None;
        loop {
            self.intake.cut(self.intake.batch_bytes_max, true);
            if self.intake.batch.verdicts.is_empty() && self.intake.batch.transaction.is_empty() {
                let received = self.socket.recv_from(&mut self.buffer);
                let received = tokio::select! {
                    biased;
                    received = received => received,
                    () = context.stop.cancelled() => return Ok(()),
                };
                self.take(received).await;
            }
            let mut batch = std::mem::take(&mut self.intake.batch);
            let mut commit = std::pin::pin!(batch.commit(context, WAIT_MAX));
            let is_late = context.stop.is_cancelled()
                && stopped_at.get_or_insert_with(Instant::now).elapsed() > WAIT_MAX;
            loop {
                let has_room = self.intake.pending_bytes() == 0
                    && self.intake.batch.len_bytes() < self.intake.batch_bytes_max;
                tokio::select! {
                    biased;
                    committed = &mut commit => break committed.map(drop)?,
                    received = self.socket.recv_from(&mut self.buffer), if has_room && !is_late => {
                        self.take(received).await;
                    }
                }
            }
            if is_late && self.intake.pending_bytes() == 0 {
                return Ok(());
            }
        }
    }

    /// An error on a socket that never sends says nothing about later datagrams.
    async fn take(&mut self, received: io::Result<(usize, SocketAddr)>) {
        let Ok((len, peer)) = received else { return };
        if self.last_peer.replace(peer) != Some(peer) {
            self.intake.origin = self.senders.origin(peer, self.local).await;
        }
        self.intake.begin_datagram(&self.buffer[..len]);
        self.intake.cut(self.intake.batch_bytes_max, true);
    }
}

/// The kernel's count of the datagrams that it dropped at one socket.
struct Overflow {
    table: &'static str,
    inode: String,
    counted: u64,
}

impl Overflow {
    fn of(socket: &std::net::UdpSocket, local: SocketAddr) -> io::Result<Self> {
        let table = if local.is_ipv4() { "/proc/net/udp" } else { "/proc/net/udp6" };
        Ok(Self { table, inode: rustix::fs::fstat(socket)?.st_ino.to_string(), counted: 0 })
    }

    async fn watch(&mut self, context: &SourceContext) {
        loop {
            tokio::time::sleep(OVERFLOW_CHECK_INTERVAL).await;
            self.count(context).await;
        }
    }

    async fn count(&mut self, context: &SourceContext) {
        let table = self.table;
        let read = tokio::task::spawn_blocking(move || std::fs::read_to_string(table));
        let Ok(Ok(table)) = read.await else { return };
        let row = table.lines().find(|row| row.split_whitespace().nth(9) == Some(&self.inode));
        let dropped = row.and_then(|row| row.split_whitespace().nth(12)?.parse::<u64>().ok());
        if let Some(dropped) = dropped.filter(|dropped| *dropped > self.counted) {
            let cause =
                "datagrams overflowed the socket's buffer; raise net.core.rmem_max, or use TCP";
            context.count_dropped(dropped - self.counted, cause);
            self.counted = dropped;
        }
    }
}
