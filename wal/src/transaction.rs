//! A transaction, built in the layout of the frame that it becomes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::frame::{self, COMMIT_ID_BYTES, FrameHeader, ORIGIN_KEY};
use crate::wire::Put;
use crate::{Event, Headers, Position};

/// Events and source progress that commit together or not at all.
///
/// A commit empties the transaction and keeps its memory, so reuse it.
#[derive(Debug, Default, Clone)]
pub struct Transaction {
    /// Room for the frame's header, then each event's headers and body.
    bytes: Vec<u8>,
    table: Vec<u8>,
    progress: Vec<u8>,
    event_count: usize,
    received_unix_nanos: Option<i64>,
    source: Option<Arc<str>>,
    may_overdraw: bool,
}

impl Transaction {
    /// An empty transaction.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reserves memory for `bytes` more bytes of bodies and headers.
    pub fn reserve(&mut self, bytes: usize) {
        // Include the event table, so that appending it at the commit does not reallocate.
        self.bytes.reserve(frame::HEADER_BYTES + bytes + bytes / 8 + 128);
    }

    /// Adds an event without headers.
    #[inline]
    pub fn push(&mut self, body: &[u8]) {
        self.push_with_headers(body, []);
    }

    /// Adds an event with the given header names and values.
    #[inline]
    pub fn push_with_headers<'a>(
        &mut self,
        body: &[u8],
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) {
        self.make_room_for_header();
        for (name, value) in headers {
            self.bytes.put_bytes(name.as_bytes());
            self.bytes.put_bytes(value.as_bytes());
        }
        self.table.put_u32((self.bytes.len() - frame::HEADER_BYTES) as u32);
        self.bytes.extend_from_slice(body);
        self.table.put_u32((self.bytes.len() - frame::HEADER_BYTES) as u32);
        self.event_count += 1;
    }

    /// Records how far a source has read, such as a file offset. [`Channel::progress`] returns the
    /// last committed value of `key`, long after the events are gone. An empty value forgets it.
    ///
    /// [`Channel::progress`]: crate::Channel::progress
    pub fn set_progress(&mut self, key: &str, value: &[u8]) {
        self.progress.put_bytes(key.as_bytes());
        self.progress.put_bytes(value);
    }

    /// Gives the events this time of receipt instead of the time of the commit.
    pub fn set_received(&mut self, unix_nanos: i64) {
        self.received_unix_nanos = Some(unix_nanos);
    }

    /// Records the name of the events' source, which [`Event::source`] returns.
    pub fn set_source(&mut self, name: impl Into<Arc<str>>) {
        self.source = Some(name.into());
    }

    /// Lets the transaction commit although the log is full. This is for events that a source has
    /// already read and cannot give back, when it must stop and so cannot wait.
    ///
    /// The log may then pass its cap by 1 GiB, and take half of the disk space that it otherwise
    /// leaves free. Beyond that, it is full for this transaction too.
    pub fn allow_overdraft(&mut self) {
        self.may_overdraw = true;
    }

    /// The events added so far. They have no position and no time of receipt yet.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        let payload = self.bytes.get(frame::HEADER_BYTES..).unwrap_or_default();
        let ends = self.table.as_chunks().0.iter().map(|end| u32::from_le_bytes(*end) as usize);
        let mut parts = ends.scan(0, |start, end| payload.get(std::mem::replace(start, end)..end));
        std::iter::from_fn(move || {
            let headers = Headers(parts.next()?);
            Some(Event { headers, ..Event::detached(parts.next()?, 0) })
        })
    }

    /// Moves the events into another transaction, and keeps the progress.
    pub fn take_events(&mut self) -> Transaction {
        let room = Vec::with_capacity(self.bytes.capacity());
        Transaction {
            bytes: std::mem::replace(&mut self.bytes, room),
            table: std::mem::take(&mut self.table),
            event_count: std::mem::take(&mut self.event_count),
            ..Transaction::default()
        }
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.event_count
    }

    /// Whether there is neither an event nor any progress to commit.
    pub fn is_empty(&self) -> bool {
        self.event_count == 0 && self.progress.is_empty()
    }

    /// The bytes that the transaction takes in the log.
    pub fn len_bytes(&self) -> usize {
        let events_end = self.bytes.len().max(frame::HEADER_BYTES);
        let trailer_bytes = self.table.len() + self.origin_bytes() + self.progress.len();
        (events_end + trailer_bytes).next_multiple_of(frame::ALIGNMENT)
    }

    /// The size of the pair that holds the frame's origin.
    fn origin_bytes(&self) -> usize {
        let source_bytes = self.source.as_deref().map_or(0, str::len);
        2 * size_of::<u32>() + ORIGIN_KEY.len() + COMMIT_ID_BYTES + source_bytes
    }

    /// Removes all events, progress and settings, and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.table.clear();
        self.progress.clear();
        self.event_count = 0;
        self.received_unix_nanos = None;
        self.source = None;
        self.may_overdraw = false;
    }

    #[inline]
    fn make_room_for_header(&mut self) {
        if self.bytes.is_empty() {
            self.bytes.resize(frame::HEADER_BYTES, 0);
        }
    }

    /// Completes the frame's payload and its checksum. That is costly, so callers hold no lock.
    pub(crate) fn into_frame(mut self, now_unix_nanos: i64, commit_id: u128) -> PendingFrame {
        let frame_bytes = self.len_bytes();
        self.make_room_for_header();
        let events_end = self.bytes.len();
        self.bytes.extend_from_slice(&self.table);
        let source = self.source.as_deref().unwrap_or_default();
        self.bytes.put_bytes(ORIGIN_KEY.as_bytes());
        self.bytes.put_u32((COMMIT_ID_BYTES + source.len()) as u32);
        self.bytes.extend_from_slice(&commit_id.to_le_bytes());
        self.bytes.extend_from_slice(source.as_bytes());
        self.bytes.extend_from_slice(&self.progress);
        let payload = &self.bytes[frame::HEADER_BYTES..];
        let header = FrameHeader {
            payload_checksum: crc32fast::hash(payload),
            payload_bytes: payload.len() as u32,
            progress_bytes: (self.origin_bytes() + self.progress.len()) as u32,
            event_count: self.event_count as u32,
            received_unix_nanos: self.received_unix_nanos.unwrap_or(now_unix_nanos),
            ..FrameHeader::default()
        };
        self.bytes.resize(frame_bytes, 0);
        PendingFrame { transaction: self, events_end, header, queued_at: Instant::now() }
    }
}

/// A frame that is complete but for its position and its offset in a segment.
pub(crate) struct PendingFrame {
    transaction: Transaction,
    events_end: usize,
    pub header: FrameHeader,
    pub queued_at: Instant,
}

impl PendingFrame {
    pub(crate) fn len_bytes(&self) -> usize {
        self.transaction.bytes.len()
    }

    pub(crate) fn progress(&self) -> &[u8] {
        &self.transaction.progress
    }

    pub(crate) fn may_overdraw(&self) -> bool {
        self.transaction.may_overdraw
    }

    /// The whole frame, as it must be written at `offset`.
    pub(crate) fn place(&mut self, binding: frame::Binding, offset: usize) -> &[u8] {
        let header = self.header.encode(binding, offset);
        self.transaction.bytes[..frame::HEADER_BYTES].copy_from_slice(&header);
        &self.transaction.bytes
    }

    /// The events' positions, once the frame is appended.
    pub(crate) fn positions(&self) -> Range<Position> {
        let first = self.header.first_position;
        first..first + u64::from(self.header.event_count)
    }

    pub(crate) fn into_transaction(mut self) -> Transaction {
        self.transaction.bytes.truncate(self.events_end);
        self.transaction
    }
}
