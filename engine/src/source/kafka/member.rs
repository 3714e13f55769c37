//! The client as a member of its group. Its callback stores each rebalance for the session to answer.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use logweir_sinks::net::kafka::{LastClientError, raw};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::partitions::{ByPartition, PartitionCursor, cursors_of, list_of};

/// A seek waits only for the client's own thread.
const SEEK_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Client = BaseConsumer<MemberContext>;

/// A change of this member's partitions. The group waits until it is answered.
#[derive(Clone)]
pub(super) enum Rebalance {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

#[derive(Default)]
pub(super) struct MemberContext {
    pub last_error: LastClientError,
    /// Set whenever a connection fails.
    pub has_failed: AtomicBool,
    rebalance: Mutex<Option<Rebalance>>,
    is_leaving: AtomicBool,
}

impl ClientContext for MemberContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.has_failed
            .fetch_or(LastClientError::is_connection_failure(facility), Ordering::Relaxed);
        self.last_error.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.error(error, reason);
    }
}

impl ConsumerContext for MemberContext {
    fn rebalance(&self, client: &Client, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let rebalance = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(list.clone()),
            _ => Rebalance::Revoke(list.clone()),
        };
        if self.is_leaving.load(Ordering::Relaxed) {
            _ = answer(client, &rebalance);
        } else {
            *self.rebalance.lock() = Some(rebalance);
        }
    }
}

/// Leaves the group when dropped.
pub(super) struct GroupMember(Client);

impl GroupMember {
    pub(super) fn join(config: &ClientConfig, topics: &[String]) -> KafkaResult<Self> {
        let member = Self(config.create_with_context(MemberContext::default())?);
        member.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))?;
        Ok(member)
    }

    /// The rebalance that the last poll brought.
    pub(super) fn unanswered(&self) -> Option<Rebalance> {
        self.context().rebalance.lock().clone()
    }

    pub(super) fn answer(&self, rebalance: &Rebalance) -> KafkaResult<()> {
        *self.context().rebalance.lock() = None;
        answer(self, rebalance)
    }
}

impl Deref for GroupMember {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Drop for GroupMember {
    fn drop(&mut self) {
        self.context().is_leaving.store(true, Ordering::Relaxed);
        // With an unanswered rebalance, closing the client would hang.
        if let Some(rebalance) = self.unanswered() {
            _ = self.answer(&rebalance);
        }
    }
}

/// Pauses partitions that are about to be assigned, and returns the list to assign. Its offsets are
/// never read from: a [`seek`] replaces them.
pub(super) fn pause_before_assigning<C: ConsumerContext>(
    client: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
) -> KafkaResult<TopicPartitionList> {
    let mut held = partitions.clone();
    // A logical offset would make the client ask a broker, whose late answer would undo a seek.
    held.set_all_offsets(Offset::Offset(0))?;
    raw::introduce(client.client(), &held);
    client.pause(&held)?;
    held.elements().iter().try_for_each(|element| element.error())?;
    Ok(held)
}

/// Unlike an assignment, a seek makes the leader confirm each cursor's epoch before anything is read.
pub(super) fn seek<C: ConsumerContext>(
    client: &BaseConsumer<C>,
    cursors: &ByPartition<PartitionCursor>,
) -> KafkaResult<()> {
    cursors_of(client.seek_partitions(list_of(cursors)?, SEEK_TIMEOUT)?).map(drop)
}

fn answer(client: &Client, rebalance: &Rebalance) -> KafkaResult<()> {
    let is_incremental = matches!(client.rebalance_protocol(), RebalanceProtocol::Cooperative);
    match (rebalance, is_incremental) {
        (Rebalance::Assign(list), true) => client.incremental_assign(list),
        (Rebalance::Assign(list), false) => client.assign(list),
        (Rebalance::Revoke(list), true) => client.incremental_unassign(list),
        (Rebalance::Revoke(_), false) => client.unassign(),
    }
}
