//! Walks through an input one event at a time, and keeps the digest of the events so far.

use std::io;

use super::digest::Digest;
use super::input::{Events, Input, Progress};
use crate::input::split::{Syntax, check_json};

pub(super) struct Cursor<'a> {
    pub input: &'a Input,
    pub digest: Digest,
    /// Why some events could not be read.
    pub failure: Option<io::Error>,
    progress: Option<Progress<'a>>,
    events: Events<'a>,
    has_ended: bool,
    /// The events of the latest chunks, and where each of them ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The indexes in `ends` of the next event, and of the first event of the tail.
    next: usize,
    tail_from: usize,
}

pub(super) struct Visited<'c> {
    pub body: &'c [u8],
    pub hash: u64,
    /// The digest up to and including this event.
    pub digest: &'c Digest,
}

/// Events are buffered up to this size, so that a rewind seldom has to open the file again.
const KEPT_BYTES: usize = 256 << 10;

impl<'a> Cursor<'a> {
    pub(super) fn open(input: &'a Input, progress: Option<Progress<'a>>) -> io::Result<Self> {
        Ok(Self {
            input,
            digest: Digest::default(),
            failure: None,
            progress,
            events: input.open(progress)?,
            has_ended: false,
            bytes: Vec::new(),
            ends: Vec::new(),
            next: 0,
            tail_from: usize::MAX,
        })
    }

    /// Equal rows under different headers are different events.
    fn empty_digest(&self) -> Digest {
        Digest { chain: self.events.header_hash, ..Digest::default() }
    }

    pub(super) fn rewind(&mut self) -> io::Result<()> {
        if self.digest.count == self.next as u64 {
            self.digest = self.empty_digest();
            self.next = 0;
        } else {
            *self = Self::open(self.input, self.progress)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Visited<'_>> {
        if !self.has_next() {
            return None;
        }
        let body = event(&self.bytes, &self.ends, self.next);
        let hash = self.digest.push(body, self.next >= self.tail_from);
        self.next += 1;
        Some(Visited { body, hash, digest: &self.digest })
    }

    /// Goes on until it has passed `count` events, and says whether there were that many.
    pub(super) fn advance_to(&mut self, count: u64) -> bool {
        while self.digest.count < count && self.next().is_some() {}
        self.digest.count == count
    }

    /// The events of the [tail](super::digest::Tail), if the next event is its first.
    #[inline]
    pub(super) fn tail_ahead(&mut self) -> Option<Vec<Vec<u8>>> {
        let is_ahead = self.has_next() && self.next == self.tail_from;
        let copy = |index| event(&self.bytes, &self.ends, index).to_vec();
        is_ahead.then(|| (self.next..self.ends.len()).map(copy).collect())
    }

    /// Whether the next event needs a read, which on a pipe may block.
    #[inline]
    pub(super) fn must_read(&self) -> bool {
        self.next == self.ends.len()
    }

    #[inline]
    fn has_next(&mut self) -> bool {
        while self.must_read() && !self.has_ended {
            self.read_chunk();
        }
        !self.must_read()
    }

    fn read_chunk(&mut self) {
        if self.bytes.len() >= KEPT_BYTES {
            self.bytes.clear();
            self.ends.clear();
            self.next = 0;
        }
        let read = self.events.next_chunk(|event, _| {
            self.bytes.extend_from_slice(event);
            self.ends.push(self.bytes.len());
        });
        self.has_ended = !matches!(read, Ok(true));
        self.failure = read.err();
        if self.digest.count == 0 {
            self.digest = self.empty_digest();
        }
        if self.events.unended > 0 {
            let is_in_tail = |index: &usize| {
                let event = event(&self.bytes, &self.ends, *index);
                let is_last = index + 1 == self.ends.len();
                match self.input.syntax {
                    Syntax::Json => !event.starts_with(b"{") || check_json(event).is_err(),
                    Syntax::Delimited(_) => {
                        is_last || memchr::memchr_iter(b'"', event).count() % 2 == 1
                    }
                    _ => is_last,
                }
            };
            let mut unended = self.ends.len() - self.events.unended..self.ends.len();
            self.tail_from = unended.find(is_in_tail).unwrap_or(usize::MAX);
            // The input has ended, so this emits nothing and only reports an unclosed array.
            self.failure = self.events.next_chunk(|_, _| {}).err();
            self.has_ended = true;
        }
        if self.has_ended && self.failure.is_none() {
            self.failure = self.events.check_none_left_out().err();
        }
    }
}

#[inline]
fn event<'b>(bytes: &'b [u8], ends: &[usize], index: usize) -> &'b [u8] {
    &bytes[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]]
}
