//! Serves one connection. Requests that arrive together share a commit, and are answered in order.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::poll_once;
use logweir_sinks::net::avro_rpc::{Frame, FrameReader, FrameStep, FrameWriter, Reply, Request};
use logweir_wal::{Error as LogError, Transaction};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{AvroOptions, rules};
use crate::SourceContext;
use crate::listener::{Connection, Lease, Stream};
use crate::source::shared::lines::SenderLookup;

const READ_BYTES: usize = 32 << 10;
/// Requests share a commit until it reaches one of these limits.
const GROUP_BYTES_MAX: usize = 4 << 20;
const GROUP_REQUESTS_MAX: usize = 256;
/// Replies are tiny, so a higher level would gain nothing.
const DEFLATE_LEVEL: u32 = 0;
const LINGER_TIME_MAX: Duration = Duration::from_millis(500);

pub(super) struct AvroServer {
    pub context: SourceContext,
    pub options: AvroOptions,
    pub senders: Arc<SenderLookup>,
}

struct AvroConnection<'a> {
    server: &'a AvroServer,
    peer: SocketAddr,
    stream: BufReader<Stream>,
    lease: Lease,
    reader: FrameReader,
    writer: FrameWriter,
    has_shaken_hands: bool,
}

impl AvroServer {
    pub(super) async fn serve(self: Arc<Self>, connection: Connection) {
        let Connection { stream, peer, budget, .. } = connection;
        let AvroOptions { is_deflated, request_bytes_max, ref address_rules, .. } = self.options;
        if !rules::allow(address_rules, peer.ip(), &self.senders).await {
            return self.context.warn_of_sender(peer, "`address_rules` deny it");
        }
        let mut connection = AvroConnection {
            server: &self,
            peer,
            stream: BufReader::with_capacity(READ_BYTES, stream),
            lease: budget.lease(),
            reader: FrameReader::new(is_deflated, request_bytes_max),
            writer: FrameWriter::new(is_deflated.then_some(DEFLATE_LEVEL)),
            has_shaken_hands: false,
        };
        match connection.run().await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                let advice = "check that it speaks Avro RPC with the same `compression` and TLS";
                self.context.warn_of_sender(peer, format_args!("{error}; {advice}"));
            }
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                self.context.warn_of_sender(peer, error);
            }
            _ => {}
        }
        // Closing with unread requests resets the connection, which could lose the last answers.
        let AvroConnection { mut stream, .. } = { connection };
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy_buf(&mut stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(LINGER_TIME_MAX, linger).await;
    }

    /// Commits all of the requests' events, or none.
    async fn store(&self, requests: &[Result<Request<'_>, Reply>], bytes: usize) -> Reply {
        let mut transaction = Transaction::new();
        transaction.reserve(bytes);
        let read =
            |request: &Result<Request<'_>, _>| request.clone()?.read_events(&mut transaction);
        if let Err(refusal) = requests.iter().try_for_each(read) {
            return refusal;
        }
        match self.context.commit_timeout(&mut transaction, self.options.wait_max).await {
            Ok(_) => Reply::Ok,
            Err(LogError::TooLarge { bytes_max, .. }) => {
                Reply::TooLarge(format!("a request may take {bytes_max} bytes of the log"))
            }
            // The pipeline reports a log that is full or has failed.
            Err(_) => Reply::Failed,
        }
    }
}

impl AvroConnection<'_> {
    async fn run(&mut self) -> io::Result<()> {
        let (stop, mut frames) = (&self.server.context.stop, Vec::new());
        while let Some(gathered) = stop.run_until_cancelled(self.gather(&mut frames)).await {
            if !self.has_shaken_hands && !frames.is_empty() {
                self.answer(&[frames.remove(0)]).await?;
            }
            self.answer(&frames).await?;
            frames.clear();
            gathered?;
            match self.reader.held_bytes() {
                ..=READ_BYTES => self.lease.release(),
                bytes => self.lease.hold(2 * bytes).await,
            }
        }
        Ok(())
    }

    /// Waits for one frame, and adds any others that have already arrived. The end of input is an error.
    async fn gather(&mut self, frames: &mut Vec<Frame>) -> io::Result<()> {
        let mut gathered_bytes = 0;
        loop {
            let mut input = self.stream.buffer();
            let progress = self.reader.read(&mut input).map_err(invalid)?;
            self.stream.consume(self.stream.buffer().len() - input.len());
            let needs_input = progress == FrameStep::NeedsInput;
            if let FrameStep::Frame(frame) = progress {
                gathered_bytes += frame.payload.as_ref().map_or(0, Vec::len);
                frames.push(frame);
            }
            let bytes = gathered_bytes + self.reader.held_bytes();
            // The transaction will hold a second copy of these bytes.
            self.lease.hold(2 * bytes).await;
            if frames.len() == GROUP_REQUESTS_MAX
                || (bytes >= GROUP_BYTES_MAX && !frames.is_empty())
            {
                return Ok(());
            }
            if !needs_input {
                tokio::task::consume_budget().await;
                continue;
            }
            let filled = if frames.is_empty() {
                Some(self.lease.receive(self.stream.fill_buf()).await?)
            } else {
                poll_once(tokio::task::unconstrained(self.stream.fill_buf())).await
            };
            match filled.transpose()? {
                None => return Ok(()),
                Some([]) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Some(_) => {}
            }
        }
    }

    async fn answer(&mut self, frames: &[Frame]) -> io::Result<()> {
        if frames.is_empty() {
            return Ok(());
        }
        let (server, has_handshake) = (self.server, !self.has_shaken_hands);
        let mut requests = Vec::with_capacity(frames.len());
        for frame in frames {
            let request = frame.payload.as_ref().map(|bytes| Request::read(bytes, has_handshake));
            requests.push(match request {
                Some(Err(problem)) if has_handshake => return Err(invalid(problem)),
                Some(request) => request.map_err(Reply::from),
                None => Err(Reply::TooLarge(format!(
                    "a request may have {} bytes, by `max_request_size`",
                    server.options.request_bytes_max
                ))),
            });
        }
        self.has_shaken_hands = true;
        let bytes = frames.iter().flat_map(|frame| &frame.payload).map(Vec::len).sum();
        let shared = server.store(&requests, bytes).await;
        for (frame, request) in frames.iter().zip(requests.chunks(1)) {
            let reply = match &shared {
                // Retry each request alone, so that a bad one does not fail the others.
                Reply::TooLarge(_) | Reply::Error(_) if frames.len() > 1 => {
                    &server.store(request, 0).await
                }
                shared => shared,
            };
            if let Reply::TooLarge(cause) | Reply::Error(cause) = reply {
                server.context.warn_of_sender(self.peer, cause);
            }
            let reply = Some(reply).filter(|_| !request[0].as_ref().is_ok_and(Request::is_ping));
            self.writer.push(frame.serial, |out| Reply::write(reply, has_handshake, out));
        }
        self.stream.write_all(&self.writer.take()?).await?;
        self.stream.flush().await
    }
}

fn invalid(problem: logweir_sinks::net::avro_rpc::Malformed) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}
