//! Watches this member's partitions: how far the group is behind their ends, and which have no
//! leader. It does so on a thread of its own, so that a slow broker does not hold up reading.
//!
//! The brokers are asked for the ends. The client's own idea of them stands still while reading is
//! paused for a full log, which is just when the lag matters most.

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
/// It is short because the end of a session waits for a call that is under way.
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
        let (leaderless, mut suspects) = (monitor.leaderless.clone(), Vec::new());
        let keep_watching = move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let partitions = own_partitions(client, options);
                let lag = lag(client, &partitions);
                *context.tally.lag.lock() = lag;
                let are_all_led = lag.is_some() || partitions.is_empty();
                let now = if are_all_led {
                    Some(Vec::new())
                } else {
                    leaderless_names(client, &partitions)
                };
                if let Some(now) = now {
                    // Any election leaves a partition without a leader for a moment.
                    suspects.retain(|name| now.contains(name));
                    *leaderless.lock() = std::mem::replace(&mut suspects, now);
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
    let leaderless_names =
        each(partitions).filter(|(topic, id, ())| find(&leaders, topic, *id).is_none());
    Some(leaderless_names.map(|(topic, partition, ())| format!("{topic}/{partition}")).collect())
}
