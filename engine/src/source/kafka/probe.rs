//! A client outside the group that asks the partitions' leaders for offsets and single records.
//!
//! Each call answers for as many partitions as it can. If a broker fails, only its own partitions
//! are missing from the result.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_sinks::net::kafka::{KINIT_INTERVAL, LastClientError};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::member::{pause_before_assigning, seek};
use super::partitions::{ByPartition, PartitionCursor, cursors_of, each, find, partitions_of, put};
use super::progress::RecordId;
use crate::source::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The broker that leads each of these partitions. Partitions without a leader are left out.
pub(super) fn leaders<C: ConsumerContext, T: Copy>(
    client: &BaseConsumer<C>,
    partitions: &ByPartition<T>,
    timeout: Duration,
) -> KafkaResult<ByPartition<i32>> {
    let only_topic = partitions.keys().next().filter(|_| partitions.len() == 1);
    let mut leaders = ByPartition::new();
    for topic in client.fetch_metadata(only_topic.map(String::as_str), timeout)?.topics() {
        for partition in topic.partitions() {
            if partition.leader() >= 0 && find(partitions, topic.name(), partition.id()).is_some() {
                put(&mut leaders, topic.name(), partition.id(), partition.leader());
            }
        }
    }
    Ok(leaders)
}

pub(super) struct LeaderProbe<'a> {
    client: Arc<BaseConsumer<LastClientError>>,
    leaders: &'a ByPartition<i32>,
    timeout: Duration,
    /// Why a partition is missing from a result.
    pub failure: Option<String>,
}

impl<'a> LeaderProbe<'a> {
    pub(super) fn new(
        config: &ClientConfig,
        leaders: &'a ByPartition<i32>,
        timeout: Duration,
    ) -> KafkaResult<Self> {
        let mut config = config.clone();
        config.remove("group.instance.id");
        let settings = [
            // After a truncation, the client then moves to where the logs diverge instead of failing.
            ("auto.offset.reset", "earliest"),
            ("enable.partition.eof", "true"),
            // An earlier consumer may have read past a transaction that is still open.
            ("isolation.level", "read_uncommitted"),
            // Someone may have moved the group's offset past a damaged record.
            ("check.crcs", "false"),
            // One record of each partition is enough.
            ("queued.min.messages", "1"),
            ("max.partition.fetch.bytes", "65536"),
            ("fetch.min.bytes", "1"),
            ("fetch.wait.max.ms", "10"),
        ];
        config.remove("fetch.message.max.bytes");
        config.extend(settings.map(|(key, value)| (key.into(), value.into())));
        if config.get("sasl.mechanism") == Some("GSSAPI") {
            // The client that found the leaders has already run `kinit`.
            config.set(KINIT_INTERVAL, "0");
        }
        let client: BaseConsumer<_> = config.create_with_context(LastClientError::default())?;
        client.assign(&pause_before_assigning(&client, &partitions_of(leaders))?)?;
        Ok(Self { client: client.into(), leaders, timeout, failure: None })
    }

    /// For each partition, the cursors at its oldest record and after its newest.
    pub(super) fn ranges(
        &mut self,
    ) -> Result<ByPartition<(PartitionCursor, PartitionCursor)>, BoxError> {
        let mut by_broker = BTreeMap::<i32, TopicPartitionList>::new();
        for (topic, partition, leader) in each(self.leaders) {
            by_broker.entry(leader).or_default().add_partition(topic, partition);
        }
        let (client, timeout) = (&*self.client, self.timeout);
        let ask = move |partitions: TopicPartitionList| {
            let edge = |edge| {
                let mut list = partitions.clone();
                list.set_all_offsets(edge)?;
                cursors_of(client.offsets_for_times(list, timeout)?)
            };
            KafkaResult::Ok((edge(Offset::Beginning)?, edge(Offset::End)?))
        };
        let answers = thread::scope(|scope| {
            let mut asking = Vec::new();
            for (broker, partitions) in by_broker {
                let thread = thread::Builder::new().name("logweir-probe".into());
                asking.push((broker, thread.spawn_scoped(scope, move || ask(partitions))?));
            }
            let answers = asking.into_iter().map(|(broker, thread)| (broker, thread.join()));
            std::io::Result::Ok(Vec::from_iter(answers))
        })?;

        let mut ranges = ByPartition::new();
        for (broker, answer) in answers {
            match answer.map_err(|_| "a thread that asks a broker panicked")? {
                Ok((oldest, ends)) => {
                    for (topic, partition, oldest) in each(&oldest) {
                        if let Some(end) = find(&ends, topic, partition) {
                            put(&mut ranges, topic, partition, (oldest, end));
                        }
                    }
                }
                Err(error) => {
                    let cause = self.last_error().unwrap_or_else(|| error.to_string());
                    self.failure =
                        Some(format!("broker {broker} does not tell its offsets ({cause})"));
                }
            }
        }
        Ok(ranges)
    }

    /// Fetches the first record at or after each cursor, or `None` if there is none. If the leader's log
    /// has diverged from that of the cursor's epoch, the fetch starts where they diverge.
    pub(super) fn fetch_first(
        &mut self,
        cursors: &ByPartition<PartitionCursor>,
        stop: &CancellationToken,
    ) -> Result<ByPartition<Option<RecordId>>, BoxError> {
        // Each partition gets its own queue, since an EOF on the common queue does not name the topic.
        let mut open = Vec::new();
        for (topic, partition, _) in each(cursors) {
            let queue = self.client.split_partition_queue(topic, partition);
            open.push((topic, partition, queue.ok_or("the client has lost a partition")?));
        }
        seek(&self.client, cursors)?;
        self.client.resume(&partitions_of(cursors))?;

        let (mut fetched, mut heard_at) = (ByPartition::new(), Instant::now());
        while !open.is_empty() && heard_at.elapsed() < self.timeout && !stop.is_cancelled() {
            let mut done = TopicPartitionList::new();
            open.retain(|(topic, partition, queue)| {
                match queue.poll(Duration::ZERO) {
                    Some(Ok(record)) => {
                        put(&mut fetched, topic, *partition, Some(RecordId::of(&record)));
                    }
                    Some(Err(KafkaError::PartitionEOF(_))) => {
                        put(&mut fetched, topic, *partition, None);
                    }
                    Some(Err(KafkaError::MessageConsumption(Code::TopicAuthorizationFailed))) => {
                        self.failure = Some(format!(
                            "this user may not read the topic {topic}; allow it the operation Read"
                        ));
                    }
                    _ => return true,
                }
                done.add_partition(topic, *partition);
                false
            });
            if done.count() == 0 {
                thread::sleep(POLL_INTERVAL);
            } else {
                self.client.pause(&done)?;
                heard_at = Instant::now();
            }
        }
        if let Some((topic, partition, _)) = open.first() {
            let cause = self.last_error().map(|cause| format!(" ({cause})")).unwrap_or_default();
            self.failure = Some(format!("the leader of {topic}/{partition} sends nothing{cause}"));
        }
        Ok(fetched)
    }

    fn last_error(&self) -> Option<String> {
        LastClientError::poll(&self.client).get()
    }
}
