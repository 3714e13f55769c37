//! Reads UDP sockets, and counts what the kernel had to drop.
//!
//! A datagram that has been read is kept until the log takes it. Meanwhile the next ones wait in
//! the socket's buffer, and only the kernel drops any.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::BoxError;
use socket2::{SockFilter, SockRef};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::assembler::EventAssembler;
use super::{MessageFormat, SenderInfo, SenderLookup};
use crate::listener::bind_each;
use crate::{CancellationToken, Result, SourceContext};

const SOCKET_BUFFER_BYTES: usize = 8 << 20;
const DATAGRAM_BYTES_MAX: usize = 64 << 10;
const OVERFLOW_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The socket filter `ret #0`, which drops every datagram.
const DROP_ALL: [SockFilter; 1] = [SockFilter::new(0x06, 0, 0, 0)];

const OVERFLOWED: &str = "datagrams overflowed the socket's buffer; unless the log is full, raise net.core.rmem_max or use TCP";
const CAME_LATE: &str = "datagrams came while the source was stopping";

/// Bound UDP sockets.
#[derive(Debug, Default)]
pub(crate) struct Datagrams {
    sockets: Vec<std::net::UdpSocket>,
    addresses: Vec<SocketAddr>,
}

impl Datagrams {
    pub(crate) fn bind(addresses: &[impl AsRef<str>]) -> Result<Self> {
        let (addresses, sockets) = bind_each(addresses, |address| {
            let socket = std::net::UdpSocket::bind(address)?;
            socket.set_nonblocking(true)?;
            SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
            Ok((socket.local_addr()?, socket))
        })?;
        Ok(Self { sockets, addresses })
    }

    pub(crate) fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Reads until `stop`, and then stores what the sockets still hold.
    pub(crate) async fn serve(
        self,
        format: Arc<impl MessageFormat>,
        senders: Arc<SenderLookup>,
        context: &SourceContext,
        stop: &CancellationToken,
    ) -> Result<(), BoxError> {
        let mut tasks = JoinSet::new();
        for (socket, local) in self.sockets.into_iter().zip(self.addresses) {
            let mut overflow = KernelDrops::of(&socket, local)?;
            let socket = UdpSocket::from_std(socket)?;
            let (format, senders, context) = (format.clone(), senders.clone(), context.clone());
            let stop = stop.clone();
            tracing::info!("listening on udp://{local}");
            tasks.spawn(async move {
                let mut reader = DatagramReader {
                    local,
                    senders,
                    context: &context,
                    assembler: EventAssembler::new(&*format, SenderInfo::default(), &context),
                    buffer: vec![0; DATAGRAM_BYTES_MAX],
                    last_peer: None,
                };
                tokio::join!(reader.run(&socket, &stop), overflow.watch(&context, &stop));
                let socket = socket.into_std()?;
                reader.drain(&socket).await;
                overflow.count(&context, CAME_LATE).await;
                io::Result::Ok(())
            });
        }
        for ended in tasks.join_all().await {
            ended?;
        }
        Ok(())
    }
}

struct DatagramReader<'a, F> {
    local: SocketAddr,
    senders: Arc<SenderLookup>,
    context: &'a SourceContext,
    assembler: EventAssembler<'a, F>,
    buffer: Vec<u8>,
    last_peer: Option<SocketAddr>,
}

impl<F: MessageFormat> DatagramReader<'_, F> {
    fn has_room(&self) -> bool {
        self.assembler.pending_bytes() == 0
            && self.assembler.batch.len_bytes() < self.assembler.batch_bytes_max
    }

    /// It keeps reading during a commit, since the socket's buffer could overflow within one fsync.
    async fn run(&mut self, socket: &UdpSocket, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            self.assembler.cut_batch(true);
            let batch = &self.assembler.batch;
            if batch.kept_flags.is_empty() && batch.transaction.is_empty() {
                match stop.run_until_cancelled(socket.recv_from(&mut self.buffer)).await {
                    Some(received) => self.take(received).await,
                    None => return,
                }
            }
            let mut batch = std::mem::take(&mut self.assembler.batch);
            let mut commit = std::pin::pin!(batch.commit(self.context));
            loop {
                let has_room = self.has_room();
                tokio::select! {
                    biased;
                    _ = &mut commit => break,
                    received = socket.recv_from(&mut self.buffer), if has_room => {
                        self.take(received).await;
                    }
                }
            }
        }
    }

    /// Stores all that has been read, and all that the socket holds.
    async fn drain(&mut self, socket: &std::net::UdpSocket) {
        // With this filter the kernel drops and counts new datagrams, so even a flooded socket empties.
        let is_filtered = SockRef::from(socket).attach_filter(&DROP_ALL).is_ok();
        loop {
            self.assembler.cut_batch(true);
            if !self.has_room() {
                std::mem::take(&mut self.assembler.batch).commit(self.context).await;
            } else if (is_filtered || !self.context.overdue().is_cancelled())
                && let Ok(received) = socket.recv_from(&mut self.buffer)
            {
                self.take(Ok(received)).await;
            } else {
                self.assembler.batch.commit(self.context).await;
                return;
            }
        }
    }

    /// Errors are ignored: on a socket that never sends, they do not affect later datagrams.
    async fn take(&mut self, received: io::Result<(usize, SocketAddr)>) {
        let Ok((len, peer)) = received else { return };
        if self.last_peer.replace(peer) != Some(peer) {
            let overdue = self.context.overdue();
            self.assembler.sender = self.senders.sender(peer, self.local, &overdue).await;
        }
        self.assembler.begin_datagram(&self.buffer[..len]);
        self.assembler.cut_batch(true);
    }
}

/// The kernel's count of the datagrams that it dropped at one socket.
struct KernelDrops {
    table: &'static str,
    inode: String,
    counted: u64,
}

impl KernelDrops {
    fn of(socket: &std::net::UdpSocket, local: SocketAddr) -> io::Result<Self> {
        let table = if local.is_ipv4() { "/proc/net/udp" } else { "/proc/net/udp6" };
        Ok(Self { table, inode: rustix::fs::fstat(socket)?.st_ino.to_string(), counted: 0 })
    }

    /// Counts the drops periodically, and once more at `stop`.
    async fn watch(&mut self, context: &SourceContext, stop: &CancellationToken) {
        loop {
            let has_stopped = timeout(OVERFLOW_CHECK_INTERVAL, stop.cancelled()).await.is_ok();
            self.count(context, OVERFLOWED).await;
            if has_stopped {
                return;
            }
        }
    }

    async fn count(&mut self, context: &SourceContext, cause: &str) {
        let table = self.table;
        let read = tokio::task::spawn_blocking(move || std::fs::read_to_string(table));
        let Ok(Ok(table)) = read.await else { return };
        let row = table.lines().find(|row| row.split_whitespace().nth(9) == Some(&self.inode));
        let dropped = row.and_then(|row| row.split_whitespace().nth(12)?.parse::<u64>().ok());
        if let Some(dropped) = dropped.filter(|dropped| *dropped > self.counted) {
            context.count_dropped(dropped - self.counted, cause);
            self.counted = dropped;
        }
    }
}
