//! Snapshots of what a log holds, and of how its commits fare.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::state::State;
use crate::{Position, Positions};

/// A snapshot of a channel.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The positions that the log still holds.
    pub kept: Range<Position>,
    /// The size of the segments that hold them.
    pub kept_bytes: u64,
    /// Every position that was ever lost to damage.
    pub lost: Positions,
    /// The consumers, by name.
    pub consumers: BTreeMap<String, ConsumerStatus>,
}

/// A snapshot of a consumer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// Its lowest position that is not acknowledged.
    pub low_mark: Position,
    /// How many events it has not acknowledged.
    pub backlog: u64,
    /// Their size, going by the average of the events around them.
    pub backlog_bytes: u64,
    /// The names of its open intents.
    pub intents: Vec<String>,
}

/// How many events a consumer no longer waits for, and why.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Acknowledged {
    /// All of them, from the log's very first position.
    pub total: u64,
    /// Those that another member of its group acknowledged since the channel was opened.
    pub by_group: u64,
    /// Those that were found damaged or missing when the channel was opened, or since.
    pub lost: u64,
}

impl Status {
    /// `segments` are each segment's first position and the bytes that it has in use.
    pub(crate) fn new(
        state: &State,
        end_position: Position,
        kept_bytes: u64,
        segments: &[(Position, u64)],
    ) -> Self {
        let consumers = state.cursors.iter().map(|(name, cursor)| {
            let (low_mark, backlog) = (cursor.low_mark, cursor.backlog(end_position));
            let around = &segments
                [segments.partition_point(|(first, _)| *first <= low_mark).saturating_sub(1)..];
            let events = around.first().map_or(0, |(first, _)| end_position.saturating_sub(*first));
            let bytes: u64 = around.iter().map(|(_, bytes)| bytes).sum();
            let backlog_bytes = (bytes as f64 * backlog as f64 / events.max(1) as f64) as u64;
            let intents = cursor.intents.keys().cloned().collect();
            (name.clone(), ConsumerStatus { low_mark, backlog, backlog_bytes, intents })
        });
        let kept = state.floor.first_position..end_position;
        Self { kept, kept_bytes, lost: state.lost.clone(), consumers: consumers.collect() }
    }
}

/// How a channel's commits have fared since it was opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitStatistics {
    /// The events that they held.
    pub events: u64,
    /// Their size in the log.
    pub bytes: u64,
    /// How many took up to each of [`BOUNDS`](Self::BOUNDS) and no less, then how many took longer.
    /// Waiting for room is left out.
    pub latency_counts: [u64; Self::BOUNDS.len() + 1],
    /// The time that they took, added up.
    pub latency_sum: Duration,
    /// Whether the latest found no room, and none has been made since.
    pub is_full: bool,
}

impl CommitStatistics {
    /// The upper bounds of the latency histogram's buckets.
    pub const BOUNDS: [Duration; 14] = {
        const fn micros(count: u64) -> Duration {
            Duration::from_micros(count)
        }
        [
            micros(100),
            micros(250),
            micros(500),
            micros(1_000),
            micros(2_500),
            micros(5_000),
            micros(10_000),
            micros(25_000),
            micros(50_000),
            micros(100_000),
            micros(250_000),
            micros(500_000),
            micros(1_000_000),
            micros(5_000_000),
        ]
    };

    pub(crate) fn count(&mut self, events: u64, bytes: usize, latency: Duration) {
        self.events += events;
        self.bytes += bytes as u64;
        self.latency_counts[Self::BOUNDS.partition_point(|bound| *bound < latency)] += 1;
        self.latency_sum += latency;
    }
}
