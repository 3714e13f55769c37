//! The order of the segments and the space that they take. Nothing here touches the disk.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use crate::progress::Progress;
use crate::segment::{Segment, SegmentName};
use crate::state::Tip;
use crate::{CommitStatistics, Error, Position, Result};

pub(crate) struct KeptSegment {
    pub segment: Arc<Segment>,
    pub file_bytes: u64,
    pub readable_bytes: usize,
    /// Whether the segment was dropped from the page cache.
    pub is_cold: bool,
}

/// The durable part of the log. Consumers see no other, since a crash could renumber it.
#[derive(Default)]
pub(crate) struct Log {
    /// Oldest first. Each ends where the next begins, and the last at the tip.
    pub segments: VecDeque<KeptSegment>,
    /// Released files of the standard size, which still have their old names.
    pub spares: Vec<PathBuf>,
    pub tip: Tip,
    /// Changes of progress that were committed since the state was last brought up to date.
    pub new_progress: Progress,
    /// Consumers are asked to acknowledge everything below this position.
    pub wanted_below: Position,
    /// Counts the times that waiting consumers were woken for something other than new events.
    pub wake_up_count: u64,
    pub statistics: CommitStatistics,
    /// Set when the channel fails or closes.
    pub fatal_error: Option<Error>,
    /// A file that someone has removed or replaced.
    pub vanished: Option<PathBuf>,
}

impl Log {
    pub(crate) fn check(&self) -> Result<()> {
        self.fatal_error.clone().map_or(Ok(()), Err)
    }

    /// The position after the last event's.
    pub(crate) fn checked_end(&self) -> Result<Position> {
        self.check().map(|()| self.tip.position)
    }

    /// Like [`check`](Self::check), but also fails once a file has vanished. Commits and takes use
    /// this.
    pub(crate) fn check_usable(&self) -> Result<()> {
        self.check()?;
        self.vanished.clone().map_or(Ok(()), |path| Err(Error::Vanished { path }))
    }

    pub(crate) fn kept_bytes(&self) -> u64 {
        self.segments.iter().map(|kept| kept.file_bytes).sum()
    }

    /// The name of the segment at `index`, or else the name that the next one will get.
    fn name(&self, index: usize) -> SegmentName {
        let next =
            SegmentName { number: self.tip.segment_number, first_position: self.tip.position };
        self.segments.get(index).map_or(next, |kept| kept.segment.name)
    }

    /// The segment that holds `position`, and the position at which it ends.
    pub(crate) fn find(&self, position: Position) -> Option<(&KeptSegment, Position)> {
        let after =
            self.segments.partition_point(|kept| kept.segment.name.first_position <= position);
        let end_position = self.name(after).first_position;
        Some((self.segments.get(after.checked_sub(1)?)?, end_position))
            .filter(|_| position < end_position)
    }

    /// The oldest segment that is still being written or holds a position at or above `low_mark`.
    pub(crate) fn floor(&self, low_mark: Position) -> SegmentName {
        let is_done = |index: &usize| {
            self.name(*index).number < self.tip.segment_number
                && self.name(index + 1).first_position <= low_mark
        };
        self.name((0..self.segments.len()).take_while(is_done).count())
    }

    /// Asks consumers to acknowledge the oldest `bytes` of the log. Returns whether that is more
    /// than they were asked for before.
    pub(crate) fn request_release(&mut self, bytes: u64) -> bool {
        let mut freed = 0;
        let count = self.segments.iter().take_while(|kept| {
            let more_needed = freed < bytes;
            freed += kept.file_bytes;
            more_needed
        });
        let wanted_below = self.name(count.count()).first_position;
        let is_raised = wanted_below > self.wanted_below;
        if is_raised {
            self.wanted_below = wanted_below;
            self.wake_up_count += 1;
        }
        is_raised
    }
}
