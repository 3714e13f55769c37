//! Snapshots of what a log holds, and statistics of its commits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::state::LogState;
use crate::{Position, Positions};

/// A snapshot of a channel.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The positions that the log still holds.
    pub kept: Range<Position>,
    /// The size of the log's segments, in bytes.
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
    /// The lowest position that the consumer has not acknowledged.
    pub low_mark: Position,
    /// How many events the consumer has not acknowledged.
    pub backlog: u64,
    /// The size of the backlog in bytes, estimated from the average event in its segments.
    pub backlog_bytes: u64,
    /// The names of the consumer's open intents.
    pub intents: Vec<String>,
}

/// How many events a consumer no longer waits for, and why.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Acknowledged {
    /// All acknowledged events, counted from the log's very first position.
    pub total: u64,
    /// The events that another member of the consumer's group acknowledged since the channel was
    /// opened.
    pub by_group: u64,
    /// The events that were found damaged or missing when the channel was opened, or since.
    pub lost: u64,
}

impl Status {
    /// `segments` are each segment's first position and the bytes that it has in use.
    pub(crate) fn new(
        state: &LogState,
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

/// The counts and latencies of a channel's commits since it was opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitStatistics {
    /// How many events were committed.
    pub events: u64,
    /// How many bytes the commits take in the log.
    pub bytes: u64,
    /// A histogram of commit latency: a count for each bucket that ends at one of
    /// [`BOUNDS`](Self::BOUNDS), and a last count of slower commits. Waits under backpressure are
    /// left out.
    pub latency_counts: [u64; Self::BOUNDS.len() + 1],
    /// The sum of all commits' latencies.
    pub latency_sum: Duration,
    /// Whether the latest commit found the log full, and no segment has been released since.
    pub is_full: bool,
}

impl CommitStatistics {
    /// The upper bounds of the latency histogram's buckets.
    pub const BOUNDS: [Duration; 14] = [
        Duration::from_micros(100),
        Duration::from_micros(250),
        Duration::from_micros(500),
        Duration::from_millis(1),
        Duration::from_micros(2500),
        Duration::from_millis(5),
        Duration::from_millis(10),
        Duration::from_millis(25),
        Duration::from_millis(50),
        Duration::from_millis(100),
        Duration::from_millis(250),
        Duration::from_millis(500),
        Duration::from_secs(1),
        Duration::from_secs(5),
    ];

    pub(crate) fn count(&mut self, events: u64, bytes: usize, latency: Duration) {
        self.events += events;
        self.bytes += bytes as u64;
        self.latency_counts[Self::BOUNDS.partition_point(|bound| *bound < latency)] += 1;
        self.latency_sum += latency;
    }
}
