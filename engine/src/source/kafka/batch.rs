//! The records that were read, on their way first to the log and then to the group.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use logweir_wal::{Error as LogError, Transaction};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::KafkaOptions;
use super::event::EventWriter;
use super::mark::Mark;
use super::member::Client;
use crate::SourceContext;

/// How long a commit waits for room before the group gets a turn.
const ROOM_WAIT: Duration = Duration::from_millis(500);
const GROUP_WAIT: Duration = Duration::from_secs(5);

/// An offset or a mark for each topic and partition.
pub(super) type ByPartition<T> = BTreeMap<String, BTreeMap<i32, T>>;

#[derive(Default)]
pub(super) struct Batch {
    writer: EventWriter,
    transaction: Transaction,
    marks: ByPartition<Mark>,
    pub opened_at: Option<Instant>,
    pub record_count: usize,
    /// Whether the log has turned the transaction away. It then takes no more records.
    is_sealed: bool,
    /// Offsets that the log has, or does not need, and the group has not.
    owed: ByPartition<i64>,
}

impl Batch {
    pub(super) fn push(&mut self, record: &BorrowedMessage<'_>, options: &KafkaOptions) {
        self.opened_at.get_or_insert_with(Instant::now);
        self.record_count += 1;
        self.writer.push(record, options, &mut self.transaction);
        let (topic, partition, mark) = (record.topic(), record.partition(), Mark::of(record));
        match self.marks.get_mut(topic) {
            Some(marks) => marks.insert(partition, mark),
            None => self.marks.entry(topic.into()).or_default().insert(partition, mark),
        };
    }

    /// A skipped tombstone counts too, so that a run of them ends a batch.
    pub(super) fn weight_bytes(&self) -> usize {
        self.transaction.len_bytes() + 16 * (self.record_count - self.transaction.len())
    }

    /// Whether the log or the group must take something before more is read.
    pub(super) fn is_stuck(&self) -> bool {
        self.is_sealed || !self.owed.is_empty()
    }

    pub(super) fn owe(&mut self, topic: &str, partition: i32, offset: i64) {
        self.owed.entry(topic.into()).or_default().insert(partition, offset);
    }

    /// Kafka deletes a group's offsets with their topic. Nothing else shows that a topic was
    /// recreated: the client reads on in the new one, at the offset that it had in the old.
    pub(super) fn is_known_to_group(&self, client: &Client) -> KafkaResult<bool> {
        let mut partitions = TopicPartitionList::new();
        for (topic, partition, _) in each(&self.marks) {
            partitions.add_partition(topic, partition);
        }
        if partitions.count() == 0 {
            return Ok(true);
        }
        let committed = offsets_of(client.committed_offsets(partitions, GROUP_WAIT)?)?;
        Ok(each(&committed).count() == each(&self.marks).count())
    }

    /// Returns false if the log is full.
    pub(super) fn commit_to_log(
        &mut self,
        context: &SourceContext,
        group: &str,
    ) -> Result<bool, LogError> {
        if self.marks.is_empty() {
            return Ok(true);
        }
        let committed = if std::mem::replace(&mut self.is_sealed, true) {
            block_on(context.commit_again(&mut self.transaction, ROOM_WAIT))
        } else {
            for (topic, partition, mark) in each(&self.marks) {
                let key = Mark::key(context, group, topic, partition);
                self.transaction.set_progress(&key, &mark.encode());
            }
            block_on(context.commit_timeout(&mut self.transaction, ROOM_WAIT))
        };
        if let Err(LogError::Full { .. }) = committed {
            return Ok(false);
        }
        committed?;
        for (topic, partition, mark) in each(&std::mem::take(&mut self.marks)) {
            self.owe(topic, partition, mark.next_offset());
        }
        self.discard_records();
        Ok(true)
    }

    pub(super) fn commit_to_group(&mut self, client: &Client) -> KafkaResult<()> {
        if !self.owed.is_empty() {
            client.commit(&list_of(&self.owed)?, CommitMode::Sync)?;
            self.owed.clear();
        }
        Ok(())
    }

    /// Whoever has their partitions next reads them again.
    pub(super) fn discard_records(&mut self) {
        self.transaction.clear();
        self.marks.clear();
        (self.opened_at, self.record_count, self.is_sealed) = (None, 0, false);
    }

    /// A commit for a partition that another member has now could move its offset backwards.
    pub(super) fn forget_offsets(&mut self, revoked: &TopicPartitionList) {
        for partition in revoked.elements() {
            self.owed.get_mut(partition.topic()).map(|owed| owed.remove(&partition.partition()));
        }
        self.owed.retain(|_, owed| !owed.is_empty());
    }
}

pub(super) fn each<T: Copy>(map: &ByPartition<T>) -> impl Iterator<Item = (&str, i32, T)> {
    map.iter().flat_map(|(topic, values)| {
        values.iter().map(|(partition, value)| (topic.as_str(), *partition, *value))
    })
}

pub(super) fn list_of(offsets: &ByPartition<i64>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in each(offsets) {
        list.add_partition(topic, partition).set_offset(Offset::Offset(offset))?;
    }
    Ok(list)
}

/// Leaves out the partitions that have no offset.
pub(super) fn offsets_of(list: TopicPartitionList) -> KafkaResult<ByPartition<i64>> {
    let mut offsets = ByPartition::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            offsets.entry(element.topic().into()).or_default().insert(element.partition(), offset);
        }
    }
    Ok(offsets)
}
