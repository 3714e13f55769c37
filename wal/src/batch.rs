//! Events taken from one segment, read in place.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::disk::Lock;
use crate::frame::Frame;
use crate::index::FrameSpan;
use crate::segment::SegmentView;
use crate::{Event, Position, Positions};

/// One or more events in ascending order of position, borrowed from the memory-mapped log.
///
/// A batch stays valid after its events are acknowledged. It keeps the log's directory locked.
#[derive(Clone)]
pub struct Batch {
    view: Arc<SegmentView>,
    runs: Vec<(Frame, Range<Position>)>,
    len: usize,
    /// Keeps another channel from reusing the file while this batch outlives its own channel.
    _lock: Arc<Lock>,
}

impl Batch {
    /// Collects up to `events_max` of the `wanted` events, the first of which `view` must cover.
    /// The batch ends before any damage, which is an error only if the first event is damaged.
    pub(crate) fn gather(
        view: Arc<SegmentView>,
        lock: Arc<Lock>,
        wanted: impl Iterator<Item = Range<Position>>,
        events_max: usize,
    ) -> Result<Self, FrameSpan> {
        let (mut runs, mut len) = (Vec::<(Frame, Range<Position>)>::new(), 0);
        let mut index = view.segment.index.lock();
        'wanted: for mut range in wanted {
            while !range.is_empty() {
                if len == events_max || range.start >= view.end_position {
                    break 'wanted;
                }
                let previous = runs.last().map(|(frame, _)| *frame);
                let located = match previous {
                    Some(frame) if range.start < frame.end_position() => Ok(frame),
                    _ => index.locate(
                        view.bytes(),
                        view.segment.binding,
                        view.end_position,
                        range.start,
                        previous,
                    ),
                };
                let frame = match located {
                    Ok(frame) => frame,
                    Err(damage) if len == 0 => return Err(damage),
                    Err(_) => break 'wanted,
                };
                let count = (range.end.min(frame.end_position()) - range.start)
                    .min((events_max - len) as u64);
                runs.push((frame, range.start..range.start + count));
                range.start += count;
                len += count as usize;
            }
        }
        drop(index);
        Ok(Self { view, runs, len, _lock: lock })
    }

    /// The number of events, which is never zero.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The events, in ascending order of position.
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        let (bytes, identity) = (self.view.bytes(), &self.view.segment.identity);
        let runs = self.runs.iter();
        runs.flat_map(move |(frame, positions)| frame.events(bytes, identity, positions.clone()))
    }

    /// The events' positions.
    pub fn positions(&self) -> Positions {
        let mut positions = Positions::new();
        for adjacent in self.runs.chunk_by(|(_, before), (_, after)| before.end == after.start) {
            positions.insert_range(adjacent[0].1.start..adjacent[adjacent.len() - 1].1.end);
        }
        positions
    }

    /// The position after the last event's.
    pub fn end_position(&self) -> Position {
        self.runs.last().map_or(0, |(_, positions)| positions.end)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batch").field(&self.positions()).finish()
    }
}
