//! Finds the frame that holds a position, verifying each frame once, when it is first needed.
//!
//! Opening a log therefore reads no old segment, whatever the backlog.

use std::ops::Range;

use crate::Position;
use crate::frame::{Binding, Frame};
use crate::segment;

/// A lookup walks the frame headers of one span, so larger spans save memory and cost time.
const SPAN_BYTES: usize = 16 << 10;

/// A run of intact frames, or a run of damaged bytes.
#[derive(Debug, Clone)]
pub(crate) struct FrameSpan {
    pub positions: Range<Position>,
    pub bytes: Range<usize>,
    intact: bool,
}

pub(crate) struct Index {
    /// Together they cover every position below `next_position`.
    spans: Vec<FrameSpan>,
    next_position: Position,
    next_offset: usize,
}

impl Index {
    pub(crate) fn new(first_position: Position) -> Self {
        Self {
            spans: Vec::new(),
            next_position: first_position,
            next_offset: segment::HEADER_BYTES,
        }
    }

    /// The frame that holds `position`, or the damage where it should be. `segment` holds the
    /// positions below `end_position`. `previous` is a frame that an earlier call returned.
    pub(crate) fn locate(
        &mut self,
        segment: &[u8],
        binding: Binding,
        end_position: Position,
        position: Position,
        previous: Option<Frame>,
    ) -> Result<Frame, FrameSpan> {
        while self.next_position <= position {
            self.verify_next(segment, binding, end_position);
        }
        let span = &self.spans[self.spans.partition_point(|span| span.positions.end <= position)];
        if !span.intact {
            return Err(span.clone());
        }
        let nearer = previous
            .filter(|frame| span.bytes.contains(&frame.offset) && frame.end_position() <= position);
        let first = Frame::at(segment, nearer.map_or(span.bytes.start, |frame| frame.end_offset()));
        std::iter::successors(first, |frame| Frame::at(segment, frame.end_offset()))
            .take_while(|frame| {
                frame.offset < span.bytes.end && frame.header.first_position <= position
            })
            .find(|frame| position < frame.end_position())
            // The file changed after we verified it.
            .ok_or_else(|| FrameSpan { positions: position..span.positions.end, ..span.clone() })
    }

    fn verify_next(&mut self, segment: &[u8], binding: Binding, end_position: Position) {
        let found = Frame::find(segment, binding, self.next_offset, self.next_position)
            .filter(|frame| frame.end_position() <= end_position);
        let Some(frame) = found else {
            return self.push(end_position, segment.len().max(self.next_offset), false);
        };
        if frame.offset > self.next_offset || frame.header.first_position > self.next_position {
            self.push(frame.header.first_position, frame.offset, false);
        }
        self.push(frame.end_position(), frame.end_offset(), true);
    }

    fn push(&mut self, end_position: Position, end_offset: usize, intact: bool) {
        match self.spans.last_mut() {
            Some(last) if intact && last.intact && last.bytes.len() < SPAN_BYTES => {
                last.positions.end = end_position;
                last.bytes.end = end_offset;
            }
            _ => self.spans.push(FrameSpan {
                positions: self.next_position..end_position,
                bytes: self.next_offset..end_offset,
                intact,
            }),
        }
        self.next_position = end_position;
        self.next_offset = end_offset;
    }
}
