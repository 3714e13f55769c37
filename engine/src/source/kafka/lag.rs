//! Monitors this member's partitions: how far the group is behind their ends, and which have no
//! leader. It runs on its own thread, so that a slow broker does not delay reading.
//!
//! It asks the brokers for the ends. The client's cached ends are not updated while a full log pauses
//! reading, which is when the lag matters most.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::KafkaOptions;
use super::member::Client;
use super::partitions::{ByPartition, cursors_of, each, find, partitions_of, put};
use super::probe::leaders;
use crate::SourceContext;

const INTERVAL: Duration = Duration::from_secs(3);
/// The timeout is short, because the end of a session waits for a call in progress.
const TIMEOUT: Duration = Duration::from_secs(2);
const NAMES_MAX: usize = 5;

/// Keeps the source's lag up to date until it is dropped.
pub(super) struct LagMonitor {
    leaderless: Arc<Mutex<Vec<String>>>,
    _ends_when_dropped: Sender<()>,
}

impl LagMonitor {
    pub(super) fn begin<'scope>(
        scope: &'scope Scope<'scope, '_>,
        client: &'scope Client,
        options: &'scope KafkaOptions,
        context: &'scope SourceContext,
    ) -> std::io::Result<Self> {
        let (_ends_when_dropped, ended) = mpsc::channel();
        let monitor = Self { leaderless: Arc::default(), _ends_when_dropped };
        let (leaderless, mut previous) = (monitor.leaderless.clone(), Vec::new());
        let keep_watching = move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let partitions = own_partitions(client, options);
                let lag = lag(client, &partitions);
                *context.tally.lag.lock() = lag;
                let names = if lag.is_some() || partitions.is_empty() {
                    Some(Vec::new())
                } else {
                    leaderless_names(client, &partitions)
                };
                if let Some(names) = names {
                    // Every election briefly leaves a partition without a leader, so it takes two sightings.
                    previous.retain(|name| names.contains(name));
                    *leaderless.lock() = std::mem::replace(&mut previous, names);
                }
            }
            *context.tally.lag.lock() = None;
        };
        thread::Builder::new().name("logweir-lag".into()).spawn_scoped(scope, keep_watching)?;
        Ok(monitor)
    }

    /// Says which partitions have no leader, if any.
    pub(super) fn problem(&self) -> Option<String> {
        let names = self.leaderless.lock();
        let mut shown = names.chunks(NAMES_MAX).next()?.join(", ");
        if names.len() > NAMES_MAX {
            shown += &format!(" and {} more", names.len() - NAMES_MAX);
        }
        Some(format!(
            "Kafka has no leader for {shown}, so bring back a broker with a replica; other partitions are read meanwhile"
        ))
    }
}

fn own_partitions(client: &Client, options: &KafkaOptions) -> ByPartition<()> {
    let mut partitions = ByPartition::new();
    for element in client.assignment().unwrap_or_default().elements() {
        if options.reads(element.topic()) {
            put(&mut partitions, element.topic(), element.partition(), ());
        }
    }
    partitions
}

/// `None` if the brokers do not say, or there are no partitions.
fn lag(client: &Client, partitions: &ByPartition<()>) -> Option<u64> {
    let mut list = Some(partitions_of(partitions)).filter(|list| list.count() > 0)?;
    let committed = client.committed_offsets(list.clone(), TIMEOUT).and_then(cursors_of).ok()?;
    list.set_all_offsets(Offset::End).ok()?;
    let ends = client.offsets_for_times(list, TIMEOUT).and_then(cursors_of).ok()?;
    let mut lag = 0;
    for (topic, partition, ()) in each(partitions) {
        let (next, end) = find(&committed, topic, partition).zip(find(&ends, topic, partition))?;
        lag += (end.offset - next.offset).max(0).cast_unsigned();
    }
    Some(lag)
}

/// The names of the partitions that have no leader, or `None` if the brokers do not say.
fn leaderless_names(client: &Client, partitions: &ByPartition<()>) -> Option<Vec<String>> {
    let leaders = leaders(client, partitions, TIMEOUT).ok()?;
    let without = each(partitions).filter(|(topic, id, ())| find(&leaders, topic, *id).is_none());
    Some(without.map(|(topic, partition, ())| format!("{topic}/{partition}")).collect())
}
