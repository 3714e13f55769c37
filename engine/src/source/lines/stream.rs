//! Reads a connection or a pipe to its end. What has arrived together is committed together.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::poll_once;
use logweir_wal::Error as LogError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use super::intake::{Intake, TOO_LONG};
use super::{Origin, Protocol, Senders};
use crate::listener::{Budget, Connection, Lease, Listener};
use crate::{CancellationToken, ListenerOptions, SourceContext};

const READ_BYTES: usize = 16 << 10;
/// After a stop, what is on its way is still taken: until a pause, and for a while at most.
const LAST_PAUSE: Duration = Duration::from_millis(100);
const LAST_READS_TIME: Duration = Duration::from_secs(1);

/// Serves a listener's connections until the source stops.
pub(in crate::source) async fn serve(
    listener: Listener,
    protocol: Arc<impl Protocol>,
    senders: Arc<Senders>,
    acknowledges: bool,
    context: &SourceContext,
) -> io::Result<()> {
    for address in listener.addresses() {
        let scheme = if listener.has_tls() { "tls" } else { "tcp" };
        tracing::info!("listening on {scheme}://{address}");
    }
    let shared = context.clone();
    let read = move |Connection { stream, peer, local, budget }| {
        let (protocol, senders, context) = (protocol.clone(), senders.clone(), shared.clone());
        async move {
            let intake = Intake::new(&*protocol, senders.origin(peer, local).await, &context);
            let reader = Reader::new(stream, intake, &budget, &context, &context.stop);
            // A failed log stops the pipeline by itself.
            let _ = Reader { acknowledges, ..reader }.run().await;
        }
    };
    listener.serve(&context.stop, &context.gauges.connections, read).await
}

/// Reads until the pipe ends, or shortly after `stop`.
pub(in crate::source) async fn read_pipe(
    pipe: impl AsyncRead + Unpin,
    protocol: &impl Protocol,
    context: &SourceContext,
    stop: &CancellationToken,
) -> Result<(), LogError> {
    let budget = Budget::new(&ListenerOptions { idle_max: None, ..Default::default() });
    let intake = Intake::new(protocol, Origin::default(), context);
    Reader::new(tokio::io::join(pipe, tokio::io::sink()), intake, &budget, context, stop)
        .run()
        .await
}

struct Reader<'a, S, P> {
    stream: S,
    intake: Intake<'a, P>,
    lease: Lease,
    context: &'a SourceContext,
    stop: &'a CancellationToken,
    stopped_at: Option<Instant>,
    acknowledges: bool,
    /// Whether the log refused a part of the message under way.
    has_lost_part: bool,
}

impl<'a, S: AsyncRead + AsyncWrite + Unpin, P: Protocol> Reader<'a, S, P> {
    fn new(
        stream: S,
        intake: Intake<'a, P>,
        budget: &Arc<Budget>,
        context: &'a SourceContext,
        stop: &'a CancellationToken,
    ) -> Self {
        let lease = budget.lease();
        Self {
            stream,
            intake,
            lease,
            context,
            stop,
            stopped_at: None,
            acknowledges: false,
            has_lost_part: false,
        }
    }

    async fn run(mut self) -> Result<(), LogError> {
        let mut buffer = vec![0; READ_BYTES];
        let end = loop {
            self.lease.hold(self.intake.pending_bytes()).await;
            let first = self.receive(&mut buffer).await;
            if let Some(end) = self.take_burst(first, &mut buffer).await? {
                break end;
            }
        };
        match end {
            Err(cause) if cause.kind() != ErrorKind::TimedOut || self.acknowledges => {
                if self.intake.pending_bytes() > 0 {
                    self.context.count_dropped(1, format_args!("a line was cut off: {cause}"));
                }
            }
            // A sender that falls silent has most likely left out only the line end.
            _ => {
                self.intake.add(&[], true);
                while self.intake.cut(self.intake.batch_bytes_max, true) {
                    let _answered = self.commit().await?;
                }
                let _answered = self.commit().await?;
            }
        }
        let _ = timeout(LAST_PAUSE, self.stream.shutdown()).await;
        Ok(())
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.lease.receive(self.stream.read(buffer));
        if let Some(read) = self.stop.run_until_cancelled(read).await {
            return read?;
        }
        let is_late = self.stopped_at.get_or_insert_with(Instant::now).elapsed() > LAST_READS_TIME;
        let read =
            if is_late { None } else { timeout(LAST_PAUSE, self.stream.read(buffer)).await.ok() };
        read.unwrap_or_else(|| Err(io::Error::other("the agent is stopping")))
    }

    /// Commits one read, and what can be read after it without waiting. `Some` if the input has ended.
    async fn take_burst(
        &mut self,
        mut read: io::Result<usize>,
        buffer: &mut [u8],
    ) -> Result<Option<io::Result<()>>, LogError> {
        // A large batch only saves syncs, so it is not worth waiting for memory.
        let mut batch_bytes = self.intake.batch_bytes_max;
        let wanted = self.intake.pending_bytes() + batch_bytes;
        if !matches!(read, Ok(1024..)) || poll_once(self.lease.hold(wanted)).await.is_none() {
            batch_bytes = batch_bytes.min(READ_BYTES);
        }
        let (mut burst_bytes, mut is_full) = (0, false);
        let end = loop {
            match read {
                Ok(0) | Err(_) => break Some(read.map(drop)),
                Ok(len) => {
                    self.intake.add(&buffer[..len], false);
                    burst_bytes += len;
                }
            }
            while self.intake.cut(batch_bytes, false) {
                if let Err(error) = self.commit().await? {
                    return Ok(Some(Err(error)));
                }
                is_full = true;
            }
            if is_full || burst_bytes >= batch_bytes {
                break None;
            }
            match poll_once(self.stream.read(buffer)).await {
                Some(next) => read = next,
                None => break None,
            }
        };
        let answered = self.commit().await?;
        if self.intake.pending_bytes() < burst_bytes {
            self.lease.release();
            self.intake.shrink();
        }
        Ok(answered.map_or_else(|error| Some(Err(error)), |()| end))
    }

    /// The inner error is that of answering.
    async fn commit(&mut self) -> Result<io::Result<()>, LogError> {
        let mut batch = std::mem::take(&mut self.intake.batch);
        let is_stored = batch.commit(self.context, Duration::MAX).await?;
        drop(batch.transaction);
        let mut answers = String::new();
        for is_kept in batch.verdicts.into_iter().filter(|_| self.acknowledges) {
            match (is_kept, !std::mem::take(&mut self.has_lost_part) && is_stored) {
                (true, true) => answers.push_str("OK\n"),
                (true, false) => answers.push_str("FAILED: it does not fit into the log\n"),
                (false, _) => answers.extend(["FAILED: ", TOO_LONG, "\n"]),
            }
        }
        self.has_lost_part |= !is_stored && batch.ends_within_message;
        if answers.is_empty() {
            return Ok(Ok(()));
        }
        let answer = async {
            self.stream.write_all(answers.as_bytes()).await?;
            self.stream.flush().await
        };
        // A sender that does not read must not keep memory from the others either.
        Ok(self.lease.receive(answer).await.flatten())
    }
}
