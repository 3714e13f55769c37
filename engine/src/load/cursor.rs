//! Walks through an input one event at a time, and keeps the trail of those that it has passed.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use super::digest::Trail;
use super::input::{Events, Input};
use crate::input::split::{Syntax, check_json};

pub(super) struct Cursor<'a> {
    pub input: &'a Input,
    pub trail: Trail,
    /// Why some events could not be read.
    pub failure: Option<io::Error>,
    /// With its value at the start.
    bytes_read: (&'a AtomicU64, u64),
    events: Events<'a>,
    has_ended: bool,
    /// The events of the latest chunks, and where each of them ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The indexes in `ends` of the next event, and of the first loose one.
    next: usize,
    loose_from: usize,
}

pub(super) struct Passed<'c> {
    pub body: &'c [u8],
    pub hash: u64,
    /// Up to and including this event.
    pub trail: &'c Trail,
}

/// Events are kept until there are this many bytes, so that going back to the start is mostly free.
const KEPT_BYTES: usize = 256 << 10;

impl<'a> Cursor<'a> {
    pub(super) fn open(input: &'a Input, bytes_read: &'a AtomicU64) -> io::Result<Self> {
        Ok(Self {
            input,
            trail: Trail::default(),
            failure: None,
            bytes_read: (bytes_read, bytes_read.load(Ordering::Relaxed)),
            events: input.open(bytes_read)?,
            has_ended: false,
            bytes: Vec::new(),
            ends: Vec::new(),
            next: 0,
            loose_from: usize::MAX,
        })
    }

    /// Equal rows under different headers are different events.
    fn empty_trail(&self) -> Trail {
        Trail { chain: self.events.header_hash, ..Trail::default() }
    }

    pub(super) fn rewind(&mut self) -> io::Result<()> {
        if self.trail.count == self.next as u64 {
            (self.trail, self.next) = (self.empty_trail(), 0);
        } else {
            let (bytes_read, at_start) = self.bytes_read;
            bytes_read.store(at_start, Ordering::Relaxed);
            *self = Self::open(self.input, bytes_read)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Passed<'_>> {
        if !self.has_next() {
            return None;
        }
        let body = event(&self.bytes, &self.ends, self.next);
        let hash = self.trail.push(body, self.next >= self.loose_from);
        self.next += 1;
        Some(Passed { body, hash, trail: &self.trail })
    }

    /// Goes on until it has passed `count` events, and says whether there were that many.
    pub(super) fn advance_to(&mut self, count: u64) -> bool {
        while self.trail.count < count && self.next().is_some() {}
        self.trail.count == count
    }

    /// The events of the [tail](super::digest::Tail), if that starts with the next.
    #[inline]
    pub(super) fn tail_ahead(&mut self) -> Option<Vec<Vec<u8>>> {
        let is_ahead = self.has_next() && self.next == self.loose_from;
        let copy = |index| event(&self.bytes, &self.ends, index).to_vec();
        is_ahead.then(|| (self.next..self.ends.len()).map(copy).collect())
    }

    /// Whether the next event takes a read, which on a pipe may wait.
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
        if self.trail.count == 0 {
            self.trail = self.empty_trail();
        }
        if self.events.unended > 0 {
            let is_loose = |index: &usize| {
                let (event, is_last) =
                    (event(&self.bytes, &self.ends, *index), index + 1 == self.ends.len());
                match self.input.syntax {
                    Syntax::Json => !event.starts_with(b"{") || check_json(event).is_err(),
                    Syntax::Delimited(_) => {
                        is_last || memchr::memchr_iter(b'"', event).count() % 2 == 1
                    }
                    _ => is_last,
                }
            };
            let mut unended = self.ends.len() - self.events.unended..self.ends.len();
            self.loose_from = unended.find(is_loose).unwrap_or(usize::MAX);
            // Nothing follows, so the indexes stay as they are.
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
