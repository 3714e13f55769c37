//! A frame is one transaction on disk. `docs/internals/on-disk-formats.md` has the layout.
//!
//! The header's checksum also covers the log's identity, the segment's number and the frame's
//! offset. So a frame left over in a reused segment is not valid there, and neither is an event
//! body that imitates one.

use std::ops::Range;

use crate::wire::Get;
use crate::{Event, Headers, Position};

pub(crate) const HEADER_BYTES: usize = 40;
pub(crate) const ALIGNMENT: usize = 8;
/// Per event: where its headers end and where its body ends.
const ENTRY_BYTES: usize = 8;
/// Under this key, the first pair of a frame's progress holds its origin: the id of its commit,
/// then the name of its source.
pub(crate) const ORIGIN_KEY: &str = "\0";
pub(crate) const COMMIT_ID_BYTES: usize = 16;

/// The seed of a header's checksum, which ties the frame to one segment of one log.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Binding(u32);

impl Binding {
    pub(crate) fn new(identity: u128, segment_number: u64) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&identity.to_le_bytes());
        hasher.update(&segment_number.to_le_bytes());
        Self(hasher.finalize())
    }

    fn checksum(self, offset: usize, fields: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(&(offset as u32).to_le_bytes());
        hasher.update(fields);
        hasher.finalize()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FrameHeader {
    pub payload_checksum: u32,
    pub payload_bytes: u32,
    pub progress_bytes: u32,
    pub event_count: u32,
    /// How much of the segment was already synced when this frame was written.
    pub synced_offset: u32,
    pub first_position: Position,
    pub received_unix_nanos: i64,
}

impl FrameHeader {
    pub(crate) fn encode(&self, binding: Binding, offset: usize) -> [u8; HEADER_BYTES] {
        let mut out = [0; HEADER_BYTES];
        out[4..8].copy_from_slice(&self.payload_checksum.to_le_bytes());
        out[8..12].copy_from_slice(&self.payload_bytes.to_le_bytes());
        out[12..16].copy_from_slice(&self.progress_bytes.to_le_bytes());
        out[16..20].copy_from_slice(&self.event_count.to_le_bytes());
        out[20..24].copy_from_slice(&self.synced_offset.to_le_bytes());
        out[24..32].copy_from_slice(&self.first_position.to_le_bytes());
        out[32..40].copy_from_slice(&self.received_unix_nanos.to_le_bytes());
        let checksum = binding.checksum(offset, &out[4..]);
        out[..4].copy_from_slice(&checksum.to_le_bytes());
        out
    }
}

/// A frame whose parts all lie inside its segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame {
    pub offset: usize,
    pub header: FrameHeader,
}

impl Frame {
    /// Reads the header at `offset` and checks its lengths, but no checksum.
    pub(crate) fn at(segment: &[u8], offset: usize) -> Option<Self> {
        let mut input = segment.get(offset + 4..)?;
        let header = FrameHeader {
            payload_checksum: input.get_u32()?,
            payload_bytes: input.get_u32()?,
            progress_bytes: input.get_u32()?,
            event_count: input.get_u32()?,
            synced_offset: input.get_u32()?,
            first_position: input.get_u64()?,
            received_unix_nanos: input.get_u64()? as i64,
        };
        let trailer_bytes =
            header.event_count as usize * ENTRY_BYTES + header.progress_bytes as usize;
        let fits = (1..=header.payload_bytes as usize).contains(&trailer_bytes)
            && header.payload_bytes as usize <= input.len()
            && header.first_position <= i64::MAX as u64;
        fits.then_some(Self { offset, header })
    }

    /// The first intact frame at or after `offset` that holds no position below `position`.
    pub(crate) fn find(
        segment: &[u8],
        binding: Binding,
        offset: usize,
        position: Position,
    ) -> Option<Self> {
        (offset..segment.len())
            .step_by(ALIGNMENT)
            .filter_map(|offset| Self::at(segment, offset))
            .find(|frame| {
                frame.header.first_position >= position && frame.is_intact(segment, binding)
            })
    }

    /// Whether the header's checksum is right for this segment and offset. The payload is not
    /// checked.
    pub(crate) fn belongs(&self, segment: &[u8], binding: Binding) -> bool {
        segment[self.offset..self.payload().start] == self.header.encode(binding, self.offset)
    }

    fn is_intact(&self, segment: &[u8], binding: Binding) -> bool {
        self.belongs(segment, binding)
            && crc32fast::hash(&segment[self.payload()]) == self.header.payload_checksum
            && self
                .event_ends(segment)
                .chain([self.table().start - self.payload().start])
                .is_sorted()
    }

    fn event_ends(&self, segment: &[u8]) -> impl Iterator<Item = usize> {
        segment[self.table()].as_chunks().0.iter().map(|end| u32::from_le_bytes(*end) as usize)
    }

    fn payload(&self) -> Range<usize> {
        let start = self.offset + HEADER_BYTES;
        start..start + self.header.payload_bytes as usize
    }

    fn table(&self) -> Range<usize> {
        let end = self.payload().end - self.header.progress_bytes as usize;
        end - self.header.event_count as usize * ENTRY_BYTES..end
    }

    /// Where the next frame starts.
    pub(crate) fn end_offset(&self) -> usize {
        self.payload().end.next_multiple_of(ALIGNMENT)
    }

    pub(crate) fn end_position(&self) -> Position {
        self.header.first_position + u64::from(self.header.event_count)
    }

    /// The events at `positions`, which must lie inside this frame. A frame of format version 1 has
    /// no origin, and the log's `identity` serves as its commit id.
    pub(crate) fn events<'a>(
        &self,
        segment: &'a [u8],
        identity: &'a [u8; COMMIT_ID_BYTES],
        positions: Range<Position>,
    ) -> impl Iterator<Item = Event<'a>> + use<'a> {
        let payload = &segment[self.payload()];
        let ends: &[[u8; 4]] = segment[self.table()].as_chunks().0;
        let end = move |index: usize| u32::from_le_bytes(ends[index]) as usize;
        let FrameHeader { first_position, received_unix_nanos, .. } = self.header;
        let origin = self.origin(segment).unwrap_or(identity);
        positions.map(move |position| {
            let entry = 2 * (position - first_position) as usize;
            let start = entry.checked_sub(1).map_or(0, end);
            Event {
                position,
                received_unix_nanos,
                origin,
                headers: Headers(payload.get(start..end(entry)).unwrap_or_default()),
                body: payload.get(end(entry)..end(entry + 1)).unwrap_or_default(),
            }
        })
    }

    fn origin<'a>(&self, segment: &'a [u8]) -> Option<&'a [u8]> {
        let mut pairs = self.progress(segment);
        pairs.get_bytes().filter(|key| *key == ORIGIN_KEY.as_bytes())?;
        pairs.get_bytes()
    }

    /// The source progress that the frame carries.
    pub(crate) fn progress<'a>(&self, segment: &'a [u8]) -> &'a [u8] {
        &segment[self.table().end..self.payload().end]
    }
}
