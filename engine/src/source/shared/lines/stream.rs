//! Reads a connection or a pipe to its end. What has arrived together is committed together.
//!
//! Whenever the agent closes an input, it stores what has arrived there. A sender that gets no answers
//! is told of the close twice: by a half-close, in case it watches its connection, and then by a reset,
//! so that its next write fails instead of being lost.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures_lite::future::poll_once;
use tokio::time::{Instant, timeout};

use super::assembler::{EventAssembler, TOO_LONG};
use super::drain::{Drained, PAUSE, drain, read_unless_silent};
use super::input::Input;
use super::{MessageFormat, SenderInfo, SenderLookup};
use crate::listener::{
    CLOSING_TIME, Connection, Lease, Listener, ListenerBudget, ListenerOptions, closing_time_ends,
};
use crate::{CancellationToken, SourceContext};

const READ_BYTES: usize = 16 << 10;

/// Serves a listener's connections until the source stops.
pub(crate) async fn serve(
    listener: Listener,
    format: Arc<impl MessageFormat>,
    senders: Arc<SenderLookup>,
    acknowledges: bool,
    context: &SourceContext,
) -> io::Result<()> {
    listener.log_addresses("tcp", "tls");
    let shared = context.clone();
    let read = move |Connection { stream, peer, local, budget }| {
        let (format, senders, context) = (format.clone(), senders.clone(), shared.clone());
        async move {
            let sender = senders.sender(peer, local, &context.overdue()).await;
            let assembler = EventAssembler::new(&*format, sender, &context);
            let mut reader = StreamReader::new(assembler, budget.lease(), &context);
            reader.assembler.refuse_other_protocols();
            reader.answers = if acknowledges { Answers::Wanted } else { Answers::Unwanted };
            // A broken connection is no failure of the source.
            let _ = reader.run(stream, &context.stop).await;
            if let Some(protocol) = reader.assembler.foreign_protocol() {
                let cause = format_args!("{peer} is refused, since it speaks {protocol}");
                context.count_dropped(1, cause);
            }
        }
    };
    let (overdue, open) = (context.overdue(), &context.tally.connections);
    let served = listener.serve_with_backlog(&context.stop, Some(&overdue), open, read);
    if let Some(error) = served.await? {
        context.count_dropped(1, format_args!("waiting connections were not read: {error}"));
    }
    Ok(())
}

/// Reads until the pipe ends, or until shortly after `stop`. It fails only if a read does.
pub(crate) async fn read_pipe(
    pipe: impl Input,
    format: &impl MessageFormat,
    context: &SourceContext,
    stop: &CancellationToken,
) -> io::Result<()> {
    let budget = ListenerBudget::new(&ListenerOptions::without_idle_timeout());
    let assembler = EventAssembler::new(format, SenderInfo::default(), context);
    StreamReader::new(assembler, budget.lease(), context).run(pipe, stop).await
}

/// Whether the sender gets an answer to each line.
#[derive(PartialEq)]
enum Answers {
    Unwanted,
    Wanted,
    /// A write failed, so no more are tried.
    Failed,
}

struct StreamReader<'a, F> {
    assembler: EventAssembler<'a, F>,
    lease: Lease,
    context: &'a SourceContext,
    answers: Answers,
    /// Whether the log refused an earlier piece of the current message.
    has_lost_part: bool,
}

impl<'a, F: MessageFormat> StreamReader<'a, F> {
    fn new(assembler: EventAssembler<'a, F>, lease: Lease, context: &'a SourceContext) -> Self {
        Self { assembler, lease, context, answers: Answers::Unwanted, has_lost_part: false }
    }

    async fn run(&mut self, mut input: impl Input, stop: &CancellationToken) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        let cause = loop {
            if self.answers == Answers::Failed {
                break io::Error::other("the sender does not take its answers");
            }
            self.lease.hold(self.assembler.pending_bytes()).await;
            let holds_line = self.assembler.holds_line();
            let read = self.lease.receive(async {
                if holds_line {
                    return read_unless_silent(&mut input, &mut buffer, true).await;
                }
                Some(input.read(&mut buffer).await)
            });
            let first = match stop.run_until_cancelled(read).await {
                Some(Ok(Some(first))) => first,
                Some(Ok(None)) => {
                    self.release_lines(Some(&mut input)).await;
                    continue;
                }
                Some(Err(cause)) => break cause,
                None => break io::Error::other("the source is stopping"),
            };
            if let Some(end) = self.commit_burst(&mut input, first, &mut buffer).await {
                return self.finish(Some(input), end).await;
            }
            if self.assembler.foreign_protocol().is_some() {
                input.reset();
                return Ok(());
            }
        };
        self.close(input, cause).await
    }

    /// Commits one read, and what can be read after it without waiting. `Some` if the input has ended.
    async fn commit_burst(
        &mut self,
        input: &mut impl Input,
        mut read: io::Result<usize>,
        buffer: &mut [u8],
    ) -> Option<io::Result<()>> {
        // A large batch only saves fsyncs, so use a small one rather than wait for memory.
        let mut batch_bytes = self.assembler.batch_bytes_max;
        let wanted = self.assembler.pending_bytes() + batch_bytes;
        if !matches!(read, Ok(1024..)) || poll_once(self.lease.hold(wanted)).await.is_none() {
            batch_bytes = batch_bytes.min(READ_BYTES);
        }
        let (mut burst_bytes, mut is_full) = (0, false);
        let end = loop {
            match read {
                Ok(0) | Err(_) => break Some(read.map(drop)),
                Ok(len) => {
                    self.assembler.add(&buffer[..len], false);
                    burst_bytes += len;
                }
            }
            while self.assembler.cut(batch_bytes, false) {
                self.commit(Some(&mut *input)).await;
                is_full = true;
            }
            if is_full || burst_bytes >= batch_bytes {
                break None;
            }
            match poll_once(input.read(buffer)).await {
                Some(next) => read = next,
                None => break None,
            }
        };
        self.commit(Some(input)).await;
        if self.assembler.pending_bytes() < burst_bytes {
            self.lease.release();
            self.assembler.shrink();
        }
        end
    }

    /// Stores what is still in transit, and closes the input.
    async fn close<I: Input>(&mut self, mut input: I, cause: io::Error) -> io::Result<()> {
        let owes_answers = self.answers == Answers::Wanted;
        if !owes_answers {
            input.ask_to_end();
        }
        let (held_bytes, overdue) = (self.assembler.pending_bytes(), self.context.overdue());
        let (bytes, drained) = drain(&mut input, &mut self.lease, held_bytes, &overdue).await;
        let mut input = Some(input);
        let must_reset =
            !owes_answers && !I::OUTLIVES_READER && !matches!(drained, Drained::Ended(_));
        // Reset before committing, or what the sender writes during the commits would be lost.
        if must_reset && let Some(input) = input.take() {
            input.reset();
        }
        for chunk in bytes.chunks(READ_BYTES) {
            self.assembler.add(chunk, false);
            self.commit_full_batches(input.as_mut(), false).await;
        }
        self.commit(input.as_mut()).await;

        let is_idle = cause.kind() == ErrorKind::TimedOut && bytes.is_empty();
        match (drained, input.as_mut()) {
            (Drained::Ended(end), _) => return self.finish(input, end).await,
            (_, Some(shared)) if I::OUTLIVES_READER => {
                if let Some(end) = self.read_to_line_end(shared).await {
                    return self.finish(input, end).await;
                }
            }
            // A sender that falls silent has most likely left out only the line end.
            _ if is_idle && self.answers == Answers::Unwanted => {
                return self.finish(input, Ok(())).await;
            }
            (Drained::Outrun, None) => {
                let what = "a sender wrote on faster than it could be read, and lost the rest";
                self.context.count_dropped(1, format_args!("{what}: {cause}"));
                return Ok(());
            }
            _ => {}
        }
        let _ = self.finish(input, Err(cause)).await;
        Ok(())
    }

    /// Reads to the end of the line, so the input's next reader starts at a whole one. `Some` if the
    /// input has ended.
    async fn read_to_line_end<I: Input>(&mut self, input: &mut I) -> Option<io::Result<()>> {
        if self.assembler.is_between_messages() {
            return None;
        }
        let (started, mut byte) = (Instant::now(), [0]);
        while self.assembler.batch.kept_flags.is_empty()
            && self.assembler.batch.len_bytes() < self.assembler.batch_bytes_max
        {
            match read_unless_silent(input, &mut byte, started.elapsed() < CLOSING_TIME).await? {
                Ok(1..) => self.assembler.add(&byte, false),
                end => return Some(end.map(drop)),
            }
            self.assembler.cut_batch(false);
        }
        None
    }

    /// Commits the rest. An unfinished line is stored after a clean end, and else counted as dropped.
    async fn finish(
        &mut self,
        mut input: Option<impl Input>,
        end: io::Result<()>,
    ) -> io::Result<()> {
        match &end {
            Ok(()) => {
                self.assembler.add(&[], true);
                self.commit_full_batches(input.as_mut(), true).await;
            }
            Err(cause) => {
                self.release_lines(input.as_mut()).await;
                if self.assembler.pending_bytes() > 0 {
                    self.context.count_dropped(1, format_args!("a line was cut off: {cause}"));
                }
            }
        }
        self.commit(input.as_mut()).await;
        if let Some(input) = &mut input {
            let _ = timeout(PAUSE, input.close()).await;
        }
        end
    }

    /// Commits the lines that were held back to see what follows them.
    async fn release_lines(&mut self, mut input: Option<&mut impl Input>) {
        loop {
            self.assembler.release_line();
            self.commit_full_batches(input.as_deref_mut(), false).await;
            if !self.assembler.holds_line() {
                return self.commit(input).await;
            }
        }
    }

    async fn commit_full_batches(&mut self, mut input: Option<&mut impl Input>, at_end: bool) {
        while self.assembler.cut_batch(at_end) {
            self.commit(input.as_deref_mut()).await;
        }
    }

    /// Commits the batch, and answers its lines if the input is still open.
    async fn commit(&mut self, input: Option<&mut impl Input>) {
        let mut batch = std::mem::take(&mut self.assembler.batch);
        let is_stored = batch.commit(self.context).await;
        drop(batch.transaction);
        let Some(input) = input.filter(|_| self.answers == Answers::Wanted) else {
            return;
        };
        let mut answers = String::new();
        for is_kept in batch.kept_flags {
            let has_lost_part = std::mem::take(&mut self.has_lost_part);
            if !is_kept {
                answers.extend(["FAILED: ", TOO_LONG, "\n"]);
            } else if is_stored && !has_lost_part {
                answers.push_str("OK\n");
            } else {
                answers.push_str("FAILED: it does not fit into the log\n");
            }
        }
        self.has_lost_part |= !is_stored && batch.ends_within_message;
        if answers.is_empty() {
            return;
        }
        // A sender that does not read its answers must not hold memory that others need, or delay a stop.
        let (stop, overdue) = (self.context.stop.clone(), self.context.overdue());
        let answered = tokio::select! {
            biased;
            answered = self.lease.receive(input.answer(answers.as_bytes())) => answered.flatten(),
            () = closing_time_ends(stop, overdue) => Err(ErrorKind::TimedOut.into()),
        };
        if answered.is_err() {
            self.answers = Answers::Failed;
        }
    }
}
