//! The records that were read, on their way first to the log and then to the group.

use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use logweir_sinks::BoxError;
use logweir_wal::{Error as LogError, Transaction};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};

use super::KafkaOptions;
use super::event::EventWriter;
use super::member::Client;
use super::partitions::{
    ByPartition, PartitionCursor, cursors_of, each, find, list_of, partitions_of, put, remove,
};
use super::progress::LastRecord;
use super::start::PartitionStart;
use crate::SourceContext;

/// How long a commit waits for room before the group gets a turn.
const LOG_TIMEOUT: Duration = Duration::from_millis(500);
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct PendingBatch {
    writer: EventWriter,
    transaction: Transaction,
    last_read: ByPartition<LastRecord>,
    pub opened_at: Option<Instant>,
    pub record_count: usize,
    /// Whether the log has turned the transaction away. It then takes no more records.
    is_sealed: bool,
    /// Where the client is, in partitions where it has passed offsets that hold nothing to read.
    skipped: ByPartition<PartitionCursor>,
    /// The partitions that are being read, each with the place before which the log needs nothing.
    stored: ByPartition<PartitionCursor>,
    /// Those of these places that the group does not have.
    uncommitted: ByPartition<PartitionCursor>,
}

impl PendingBatch {
    pub(super) fn begin_partition(&mut self, topic: &str, partition: i32, start: PartitionStart) {
        put(&mut self.stored, topic, partition, start.cursor);
        if !start.is_committed {
            put(&mut self.uncommitted, topic, partition, start.cursor);
        }
    }

    /// Those that have begun.
    pub(super) fn partitions(&self) -> TopicPartitionList {
        partitions_of(&self.stored)
    }

    pub(super) fn push(
        &mut self,
        record: &BorrowedMessage<'_>,
        options: &KafkaOptions,
    ) -> Result<(), BoxError> {
        let (topic, partition) = (record.topic(), record.partition());
        let is_first = put(&mut self.last_read, topic, partition, LastRecord::of(record)).is_none();
        if is_first && find(&self.stored, topic, partition).is_none() {
            remove(&mut self.last_read, topic, partition);
            return Err(format!("{topic}/{partition} gave a record before it was started").into());
        }
        self.opened_at.get_or_insert_with(Instant::now);
        self.record_count += 1;
        self.writer.push(record, options, &mut self.transaction);
        Ok(())
    }

    /// Aborted transactions and the markers that end transactions have offsets too, and the group
    /// must get past them. Call this only while no record that the client gave has been discarded.
    pub(super) fn note_skipped(&mut self, client: &Client) -> KafkaResult<()> {
        for (topic, partition, position) in each(&cursors_of(client.position()?)?) {
            let read = find(&self.last_read, topic, partition).map(LastRecord::next);
            let known = read.or_else(|| find(&self.stored, topic, partition));
            if known.is_some_and(|known| position.offset > known.offset) {
                put(&mut self.skipped, topic, partition, position);
            }
        }
        Ok(())
    }

    pub(super) fn has_skipped_offsets(&self) -> bool {
        !self.skipped.is_empty()
    }

    /// Where reading goes on after this batch, in the partitions that have moved.
    fn ends(&self) -> ByPartition<PartitionCursor> {
        let mut ends = self.skipped.clone();
        for (topic, partition, last_read) in each(&self.last_read) {
            if find(&ends, topic, partition).is_none_or(|end| end.offset <= last_read.cursor.offset)
            {
                put(&mut ends, topic, partition, last_read.next());
            }
        }
        ends
    }

    /// A skipped tombstone counts too, so that a run of them ends a batch.
    pub(super) fn weight_bytes(&self) -> usize {
        self.transaction.len_bytes() + 16 * (self.record_count - self.transaction.len())
    }

    /// Whether the log or the group must take something before more is read.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_sealed || !self.uncommitted.is_empty()
    }

    /// Kafka deletes a group's offsets with their topic. Nothing else shows that a topic was
    /// recreated: the client reads on in the new one, at the offset that it had in the old.
    pub(super) fn is_known_to_group(&self, client: &Client) -> KafkaResult<bool> {
        let ends = self.ends();
        if ends.is_empty() {
            return Ok(true);
        }
        let committed = cursors_of(client.committed_offsets(partitions_of(&ends), GROUP_TIMEOUT)?)?;
        Ok(each(&committed).count() == each(&ends).count())
    }

    /// Returns false if the log is full.
    pub(super) fn commit_to_log(
        &mut self,
        context: &SourceContext,
        group: &str,
    ) -> Result<bool, LogError> {
        if !self.last_read.is_empty() {
            if !std::mem::replace(&mut self.is_sealed, true) {
                context.intercept_records(&mut self.transaction);
                for (topic, partition, last_read) in each(&self.last_read) {
                    let key = LastRecord::key(context, group, topic, partition);
                    self.transaction.set_progress(&key, &last_read.encode());
                }
            }
            match block_on(context.commit_again(&mut self.transaction, LOG_TIMEOUT)) {
                Err(LogError::Full { .. }) => return Ok(false),
                committed => committed?,
            };
        }
        for (topic, partition, end) in each(&self.ends()) {
            put(&mut self.stored, topic, partition, end);
            put(&mut self.uncommitted, topic, partition, end);
        }
        self.discard_records();
        Ok(true)
    }

    pub(super) fn commit_to_group(&mut self, client: &Client) -> KafkaResult<()> {
        if !self.uncommitted.is_empty() {
            client.commit(&list_of(&self.uncommitted)?, CommitMode::Sync)?;
            self.uncommitted.clear();
        }
        Ok(())
    }

    /// Whoever has their partitions next reads them again.
    pub(super) fn discard_records(&mut self) {
        self.transaction.clear();
        self.last_read.clear();
        self.skipped.clear();
        (self.opened_at, self.record_count, self.is_sealed) = (None, 0, false);
    }

    /// A commit for a partition that another member has now could move its offset backwards.
    pub(super) fn end_partition(&mut self, topic: &str, partition: i32) {
        remove(&mut self.stored, topic, partition);
        remove(&mut self.uncommitted, topic, partition);
    }
}
