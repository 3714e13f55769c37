//! The records that have been read, until they are committed to the log and their offsets to the group.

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
use super::progress::RecordId;
use super::start::PartitionStart;
use crate::SourceContext;

/// How long a commit waits for room in a full log before the session polls the client again.
const LOG_TIMEOUT: Duration = Duration::from_millis(500);
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct PendingBatch {
    writer: EventWriter,
    transaction: Transaction,
    /// The batch's last record in each partition.
    last_read: ByPartition<RecordId>,
    pub opened_at: Option<Instant>,
    pub record_count: usize,
    /// Whether a commit to the log has been tried. The batch then takes no more records.
    is_sealed: bool,
    /// The client's next offset, in partitions where it has skipped offsets that have no record to read.
    skipped: ByPartition<PartitionCursor>,
    /// The partitions that are being read, each with the offset up to which the log has its records.
    stored: ByPartition<PartitionCursor>,
    /// The entries of `stored` that have yet to be committed to the group.
    uncommitted: ByPartition<PartitionCursor>,
}

impl PendingBatch {
    pub(super) fn begin_partition(&mut self, topic: &str, partition: i32, start: PartitionStart) {
        put(&mut self.stored, topic, partition, start.cursor);
        if !start.is_committed {
            put(&mut self.uncommitted, topic, partition, start.cursor);
        }
    }

    /// The partitions that are being read.
    pub(super) fn partitions(&self) -> TopicPartitionList {
        partitions_of(&self.stored)
    }

    pub(super) fn push(
        &mut self,
        record: &BorrowedMessage<'_>,
        options: &KafkaOptions,
    ) -> Result<(), BoxError> {
        let (topic, partition) = (record.topic(), record.partition());
        let is_first = put(&mut self.last_read, topic, partition, RecordId::of(record)).is_none();
        if is_first && find(&self.stored, topic, partition).is_none() {
            remove(&mut self.last_read, topic, partition);
            return Err(format!("{topic}/{partition} gave a record before it was started").into());
        }
        self.opened_at.get_or_insert_with(Instant::now);
        self.record_count += 1;
        self.writer.push(record, options, &mut self.transaction);
        Ok(())
    }

    /// Notes the offsets of aborted transactions and transaction markers, so that the group gets past
    /// them. Do not call it after records were discarded, since those would count as skipped too.
    pub(super) fn note_skipped(&mut self, client: &Client) -> KafkaResult<()> {
        for (topic, partition, position) in each(&cursors_of(client.position()?)?) {
            let read = find(&self.last_read, topic, partition).map(RecordId::next);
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

    /// Where reading continues after this batch, in each partition that has advanced.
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

    /// The batch's size. A skipped tombstone counts as 16 bytes, so that a long run of them ends a batch.
    pub(super) fn weight_bytes(&self) -> usize {
        self.transaction.len_bytes() + 16 * (self.record_count - self.transaction.len())
    }

    /// Whether a commit to the log or to the group must succeed before more is read.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_sealed || !self.uncommitted.is_empty()
    }

    /// Whether the group still has offsets for the batch's partitions. Kafka deletes them with their
    /// topic, and that is the only sign of a recreated topic: the client just continues at its old offset.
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
            if !self.is_sealed {
                self.is_sealed = true;
                context.intercept_records(&mut self.transaction);
                for (topic, partition, last_read) in each(&self.last_read) {
                    let key = RecordId::key(context, group, topic, partition);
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

    /// The next reader of their partitions reads the discarded records again.
    pub(super) fn discard_records(&mut self) {
        self.transaction.clear();
        self.last_read.clear();
        self.skipped.clear();
        self.opened_at = None;
        self.record_count = 0;
        self.is_sealed = false;
    }

    /// Forgets a revoked partition. A later commit for it could move its new owner's offset backwards.
    pub(super) fn end_partition(&mut self, topic: &str, partition: i32) {
        remove(&mut self.stored, topic, partition);
        remove(&mut self.uncommitted, topic, partition);
    }
}
