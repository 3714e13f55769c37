//! What recent failures of DataNodes say about how to write the next file.
//!
//! The NameNode keeps putting a dead DataNode into write pipelines for ten minutes, and hdfs-native
//! cannot ask for a pipeline without that node. So any new block may land on the dead node, which
//! fails the whole file. A file with fewer replicas and fewer blocks is less likely to meet it.

use std::time::{Duration, Instant};

const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
/// After this many failures in a row, every pipeline with all replicas may include the dead node.
const FULL_PIPELINE_FAILURES_MAX: u32 = 3;
/// After this many failures in a row, asking for yet another pipeline is unlikely to help.
const RETRIES_MAX: u32 = 20;
const BLOCK_GROWTH: usize = 4;

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct PipelineFailures {
    latest: Option<Instant>,
    in_a_row: u32,
    pub wants_fewer_replicas: bool,
    /// A larger block size, if files fail after their first block.
    pub block_bytes: Option<usize>,
}

impl PipelineFailures {
    pub(super) fn as_of(self, now: Instant) -> Self {
        let is_recent = self.latest.is_some_and(|at| now - at < FORGOTTEN_AFTER);
        if is_recent { self } else { Self::default() }
    }

    pub(super) fn any(&self) -> bool {
        self.latest.is_some()
    }

    pub(super) fn may_retry(&self) -> bool {
        self.in_a_row < RETRIES_MAX
    }

    /// `full_bytes` is the size of the blocks that the file had filled.
    pub(super) fn add(&mut self, full_bytes: usize, now: Instant) {
        *self = self.as_of(now);
        self.latest = Some(now);
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.wants_fewer_replicas |= self.in_a_row >= FULL_PIPELINE_FAILURES_MAX;
        if full_bytes > 0 {
            self.block_bytes = self.block_bytes.max(Some(full_bytes.saturating_mul(BLOCK_GROWTH)));
        }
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
        let (mut failures, start) = (PipelineFailures::default(), Instant::now());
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
