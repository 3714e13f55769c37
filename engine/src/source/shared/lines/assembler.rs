//! Gathers one sender's bytes into a transaction, and commits it.

use std::time::Duration;

use encoding_rs::Decoder;
use logweir_wal::{Error as LogError, Transaction};

use super::foreign::{self, Detection};
use super::{DatagramMode, Framer, MessageFormat, Pushed, SenderInfo, is_trailer};
use crate::SourceContext;

pub(super) const TOO_LONG: &str = "a line is longer than `max_line_size`";
const BATCH_BYTES_MAX: usize = 1 << 20;
/// How often a waiting commit is retried, and checks for a stop.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Events that commit together.
#[derive(Default)]
pub(super) struct MessageBatch {
    pub transaction: Transaction,
    /// For each message that has ended, whether it was kept.
    pub kept_flags: Vec<bool>,
    pub ends_within_message: bool,
    unparsed: u64,
}

impl MessageBatch {
    pub(super) fn len_bytes(&self) -> usize {
        self.transaction.len_bytes() + self.kept_flags.len()
    }

    /// Returns false if the log refused the events, which are then counted as dropped. A log that
    /// has failed for good also stops the source.
    pub(super) async fn commit(&mut self, context: &SourceContext) -> bool {
        let too_long = self.kept_flags.iter().filter(|is_kept| !**is_kept).count();
        if too_long > 0 {
            context.count_dropped(too_long as u64, TOO_LONG);
        }
        if self.unparsed > 0 {
            context.count_unparsed(self.unparsed);
        }
        if self.transaction.is_empty() {
            return true;
        }
        context.intercept(&mut self.transaction, &[]);
        // A failed commit may not hand the events back.
        let count = self.transaction.len() as u64;
        let Err(error) = self.commit_with_retries(context).await else { return true };
        context.count_dropped(count, error);
        if context.channel.check().is_err() {
            context.stop.cancel();
        }
        false
    }

    /// Retries while the log is full or has I/O errors, since the sender cannot resend these events.
    /// During a stop it may exceed the log's size limit, and gives up once the stop is overdue.
    async fn commit_with_retries(&mut self, context: &SourceContext) -> Result<(), LogError> {
        let mut is_in_trouble = false;
        loop {
            if context.stop.is_cancelled() {
                self.transaction.allow_overdraft();
            }
            let is_last_try = context.stop.is_cancelled() && context.overdue().is_cancelled();
            let wait_max = if is_last_try { Duration::ZERO } else { RETRY_INTERVAL };
            let outcome = context.commit_again(&mut self.transaction, wait_max).await;
            if is_in_trouble && matches!(outcome, Ok(_) | Err(LogError::Full { .. })) {
                context.clear_trouble();
                is_in_trouble = false;
            }
            match outcome {
                Err(LogError::Full { .. }) if !is_last_try => {}
                Err(error @ LogError::Io { .. }) if !is_last_try => {
                    context.report_trouble(error);
                    is_in_trouble = true;
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}

/// Decodes and frames one sender's bytes, and adds their events to a batch.
pub(super) struct EventAssembler<'a, F> {
    format: &'a F,
    pub sender: SenderInfo,
    pub batch: MessageBatch,
    /// A batch of this size, with one more message, fits even a small log.
    pub batch_bytes_max: usize,
    piece_bytes_max: usize,
    framer: Framer,
    decoder: Option<Decoder>,
    /// Bytes that are decoded, but not yet framed.
    pending: Vec<u8>,
    detection: Detection,
    /// The first bytes of a connection, while its protocol is undecided.
    opening: Vec<u8>,
}

impl<'a, F: MessageFormat> EventAssembler<'a, F> {
    pub(super) fn new(format: &'a F, sender: SenderInfo, context: &SourceContext) -> Self {
        let piece_bytes_max = context.channel.transaction_bytes_max() / 2;
        Self {
            format,
            sender,
            batch: MessageBatch::default(),
            batch_bytes_max: BATCH_BYTES_MAX.min(piece_bytes_max / 2),
            piece_bytes_max,
            framer: format.framer(piece_bytes_max),
            decoder: format.encoding().map(|encoding| encoding.new_decoder()),
            pending: Vec::new(),
            detection: Detection::Lines,
            opening: Vec::new(),
        }
    }

    /// Makes it discard everything from a sender that starts with another protocol.
    pub(super) fn refuse_other_protocols(&mut self) {
        self.detection = Detection::Undecided;
    }

    /// The name of the other protocol that the sender speaks, and the remedy.
    pub(super) fn foreign_protocol(&self) -> Option<&'static str> {
        if let Detection::Foreign(advice) = self.detection { Some(advice) } else { None }
    }

    /// Whether a complete line is held back, because the next bytes could change its meaning.
    pub(super) fn holds_line(&self) -> bool {
        self.framer.holds_line() || self.opening.iter().any(is_trailer)
    }

    /// Lets the next cut take a held line, since nothing has followed it.
    pub(super) fn release_line(&mut self) {
        self.take_opening(false);
        self.framer.release_line();
    }

    fn take_opening(&mut self, at_end: bool) {
        if self.detection == Detection::Undecided {
            self.detection = Detection::Lines;
            let opening = std::mem::take(&mut self.opening);
            self.convert(&opening, at_end);
        }
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// Whether no partial message is buffered. With a decoder that is unknown, so it is false.
    pub(super) fn is_between_messages(&self) -> bool {
        self.pending.is_empty() && self.decoder.is_none()
    }

    pub(super) fn add(&mut self, bytes: &[u8], at_end: bool) {
        match self.detection {
            Detection::Lines => self.convert(bytes, at_end),
            Detection::Foreign(_) => {}
            Detection::Undecided => {
                self.opening.extend_from_slice(bytes);
                match foreign::detect(&self.opening) {
                    foreign @ Detection::Foreign(_) => {
                        self.detection = foreign;
                        self.opening = Vec::new();
                    }
                    Detection::Undecided if !at_end => {}
                    _ => self.take_opening(at_end),
                }
            }
        }
    }

    fn convert(&mut self, bytes: &[u8], at_end: bool) {
        let Some(decoder) = &mut self.decoder else { return self.pending.extend_from_slice(bytes) };
        let start = self.pending.len();
        self.pending.resize(start + decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0), 0);
        let (_, _, written, _) = decoder.decode_to_utf8(bytes, &mut self.pending[start..], at_end);
        self.pending.truncate(start + written);
    }

    /// Moves messages into the batch. Returns true if it stopped because the batch reached `bytes_max`.
    pub(super) fn cut(&mut self, bytes_max: usize, at_end: bool) -> bool {
        let (mut rest, mut is_full) = (&self.pending[..], false);
        while !is_full && let Some(piece) = self.framer.next(&mut rest, at_end) {
            let pushed = self.format.push(piece, &self.sender, &mut self.batch.transaction);
            if piece.is_last {
                self.batch.kept_flags.push(pushed != Pushed::TooLong);
            }
            self.batch.unparsed += u64::from(pushed == Pushed::Unparsed);
            self.batch.ends_within_message = !piece.is_last;
            is_full = self.batch.len_bytes() >= bytes_max;
        }
        self.pending.drain(..self.pending.len() - rest.len());
        is_full
    }

    /// [`cut`](Self::cut) up to the usual size of a batch.
    pub(super) fn cut_batch(&mut self, at_end: bool) -> bool {
        self.cut(self.batch_bytes_max, at_end)
    }

    /// Frees the memory that a long message took.
    pub(super) fn shrink(&mut self) {
        self.pending.shrink_to_fit();
    }

    /// Adds a datagram, with fresh framing and decoding state.
    pub(super) fn begin_datagram(&mut self, datagram: &[u8]) {
        self.framer = self.format.framer(self.piece_bytes_max);
        self.decoder = self.format.encoding().map(|encoding| encoding.new_decoder());
        self.add(datagram, true);
        match self.format.datagram_mode() {
            DatagramMode::Lines => {}
            DatagramMode::FirstLine => {
                let feed = memchr::memchr(b'\n', &self.pending);
                self.pending.truncate(feed.map_or(usize::MAX, |at| at + 1));
            }
            DatagramMode::OneMessage => self.framer.expect_datagram(datagram),
        }
    }
}
