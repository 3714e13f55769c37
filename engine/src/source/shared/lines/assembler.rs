//! Gathers one sender's bytes into a transaction, and commits it.

use std::time::Duration;

use encoding_rs::Decoder;
use logweir_wal::{Error as LogError, Transaction};

use super::foreign::{self, Speech};
use super::{Framer, InDatagram, Origin, Protocol, Pushed, is_trailer};
use crate::SourceContext;

pub(super) const TOO_LONG: &str = "a line is longer than `max_line_size`";
const BATCH_BYTES_MAX: usize = 1 << 20;
/// How often a waiting commit tries again, and so learns of a stop.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Events that commit together.
#[derive(Default)]
pub(super) struct Batch {
    pub transaction: Transaction,
    /// For each message that has ended, whether it was kept.
    pub verdicts: Vec<bool>,
    pub ends_within_message: bool,
    unparsed: u64,
}

impl Batch {
    pub(super) fn len_bytes(&self) -> usize {
        self.transaction.len_bytes() + self.verdicts.len()
    }

    /// Returns false if the log refused the events, which are then counted as dropped. A log that
    /// has failed for good also stops the source.
    pub(super) async fn commit(&mut self, context: &SourceContext) -> bool {
        let too_long = self.verdicts.iter().filter(|is_kept| !**is_kept).count();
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
        let Err(error) = self.commit_persistently(context).await else { return true };
        context.count_dropped(count, error);
        if context.channel.check().is_err() {
            context.stop.cancel();
        }
        false
    }

    /// The sender cannot be asked for these events again, so it waits out a full log and errors
    /// that pass. At a stop it goes beyond the log's cap, and tries until the stop is overdue.
    async fn commit_persistently(&mut self, context: &SourceContext) -> Result<(), LogError> {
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

pub(super) struct Intake<'a, P> {
    protocol: &'a P,
    pub origin: Origin,
    pub batch: Batch,
    /// A batch of this size, with one more message, fits even a small log.
    pub batch_bytes_max: usize,
    piece_bytes_max: usize,
    framer: Framer,
    decoder: Option<Decoder>,
    /// Converted, but not yet cut.
    pending: Vec<u8>,
    speech: Speech,
    /// The first bytes of a connection, while its speech is unclear.
    opening: Vec<u8>,
}

impl<'a, P: Protocol> Intake<'a, P> {
    pub(super) fn new(protocol: &'a P, origin: Origin, context: &SourceContext) -> Self {
        let piece_bytes_max = context.channel.transaction_bytes_max() / 2;
        Self {
            protocol,
            origin,
            batch: Batch::default(),
            batch_bytes_max: BATCH_BYTES_MAX.min(piece_bytes_max / 2),
            piece_bytes_max,
            framer: protocol.framer(piece_bytes_max),
            decoder: protocol.encoding().map(|encoding| encoding.new_decoder()),
            pending: Vec::new(),
            speech: Speech::Lines,
            opening: Vec::new(),
        }
    }

    /// Makes it take nothing from a sender that starts with another protocol.
    pub(super) fn screened(self) -> Self {
        Self { speech: Speech::Unclear, ..self }
    }

    /// The name of that protocol, and the remedy.
    pub(super) fn foreign_protocol(&self) -> Option<&'static str> {
        if let Speech::Foreign(words) = self.speech { Some(words) } else { None }
    }

    /// Whether a whole line waits for what follows it to show that it is one.
    pub(super) fn holds_line(&self) -> bool {
        self.framer.holds_line() || self.opening.iter().any(is_trailer)
    }

    /// Lets the next cut take such a line, since nothing has followed it.
    pub(super) fn release_line(&mut self) {
        self.take_opening(false);
        self.framer.release_line();
    }

    fn take_opening(&mut self, at_end: bool) {
        if self.speech == Speech::Unclear {
            self.speech = Speech::Lines;
            let opening = std::mem::take(&mut self.opening);
            self.convert(&opening, at_end);
        }
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// Whether all that was added is known to have been cut. A decoder may hold part of a character.
    pub(super) fn is_between_messages(&self) -> bool {
        self.pending.is_empty() && self.decoder.is_none()
    }

    pub(super) fn add(&mut self, bytes: &[u8], at_end: bool) {
        match self.speech {
            Speech::Lines => self.convert(bytes, at_end),
            Speech::Foreign(_) => {}
            Speech::Unclear => {
                self.opening.extend_from_slice(bytes);
                match foreign::speech(&self.opening) {
                    foreign @ Speech::Foreign(_) => {
                        (self.speech, self.opening) = (foreign, Vec::new())
                    }
                    Speech::Unclear if !at_end => {}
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

    /// Moves messages into the batch. Returns true if it stopped because that has reached `bytes_max`.
    pub(super) fn cut(&mut self, bytes_max: usize, at_end: bool) -> bool {
        let (mut rest, mut is_full) = (&self.pending[..], false);
        while !is_full && let Some(piece) = self.framer.next(&mut rest, at_end) {
            let pushed = self.protocol.push(piece, &self.origin, &mut self.batch.transaction);
            self.batch.verdicts.extend(piece.is_last.then_some(pushed != Pushed::TooLong));
            self.batch.unparsed += u64::from(pushed == Pushed::Unparsed);
            self.batch.ends_within_message = !piece.is_last;
            is_full = self.batch.len_bytes() >= bytes_max;
        }
        self.pending.drain(..self.pending.len() - rest.len());
        is_full
    }

    /// Gives back the room that a long message took.
    pub(super) fn shrink(&mut self) {
        self.pending.shrink_to_fit();
    }

    /// Starts on a datagram, which owes nothing to the one before it.
    pub(super) fn begin_datagram(&mut self, datagram: &[u8]) {
        self.framer = self.protocol.framer(self.piece_bytes_max);
        self.decoder = self.protocol.encoding().map(|encoding| encoding.new_decoder());
        self.add(datagram, true);
        match self.protocol.in_datagram() {
            InDatagram::Lines => {}
            InDatagram::FirstLine => {
                let feed = memchr::memchr(b'\n', &self.pending);
                self.pending.truncate(feed.map_or(usize::MAX, |at| at + 1));
            }
            InDatagram::OneMessage => self.framer.expect_datagram(datagram),
        }
    }
}
