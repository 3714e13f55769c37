//! What recent failures of DataNodes say about how to write the next file.
//!
//! The NameNode lists a dead DataNode for ten minutes, and hdfs-native cannot ask it for a pipeline
//! without that node. So each block is a draw, and one bad draw fails its file. The odds improve
//! with fewer replicas and fewer blocks.

use std::time::{Duration, Instant};

const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
/// After this many in a row, the dead node may be in every full pipeline.
const FULL_PIPELINE_FAILURES_MAX: u32 = 3;
/// After this many in a row, the cause is hardly bad luck.
const REDRAWS_MAX: u32 = 20;
const BLOCK_GROWTH: usize = 4;

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Failures {
    latest: Option<Instant>,
    in_a_row: u32,
    pub wants_fewer_replicas: bool,
    /// A larger block size, if files fail after their first block.
    pub block_bytes: Option<usize>,
}

impl Failures {
    pub(super) fn as_of(self, now: Instant) -> Self {
        let is_recent = self.latest.is_some_and(|at| now - at < FORGOTTEN_AFTER);
        if is_recent { self } else { Self::default() }
    }

    pub(super) fn any(&self) -> bool {
        self.latest.is_some()
    }

    pub(super) fn may_be_bad_luck(&self) -> bool {
        self.in_a_row < REDRAWS_MAX
    }

    /// `full_bytes` is the size of the blocks that the file had filled.
    pub(super) fn add(&mut self, full_bytes: usize, now: Instant) {
        *self = self.as_of(now);
        (self.latest, self.in_a_row) = (Some(now), self.in_a_row.saturating_add(1));
        self.wants_fewer_replicas |= self.in_a_row >= FULL_PIPELINE_FAILURES_MAX;
        let grown = (full_bytes > 0).then(|| full_bytes.saturating_mul(BLOCK_GROWTH));
        self.block_bytes = self.block_bytes.max(grown);
    }

    pub(super) fn end_streak(&mut self) {
        self.in_a_row = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_layout_returns_a_minute_after_the_last_failure() {
        let (mut failures, start) = (Failures::default(), Instant::now());
        failures.add(0, start);
        failures.add(1024, start);
        assert_eq!((failures.wants_fewer_replicas, failures.block_bytes), (false, Some(4096)));
        failures.add(0, start);
        failures.end_streak();

        let soon = failures.as_of(start + FORGOTTEN_AFTER / 2);
        assert_eq!((soon.wants_fewer_replicas, soon.block_bytes), (true, Some(4096)));
        failures.add(0, start + FORGOTTEN_AFTER);
        assert_eq!((failures.wants_fewer_replicas, failures.block_bytes), (false, None));
    }
}
