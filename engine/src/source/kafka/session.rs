//! One client's membership of the group: reads records, commits each batch, and answers rebalances.

use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_wal::Error as LogError;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::batch::PendingBatch;
use super::health::SessionHealth;
use super::lag::LagMonitor;
use super::member::{GroupMember, Rebalance, pause_before_assigning, seek};
use super::partitions::{ByPartition, each, partitions_of, put, remove};
use super::progress::RecordId;
use super::search::{SearchUpdate, StartSearch};
use super::start::PartitionStart;
use super::{KafkaOptions, KafkaSource, TICK};
use crate::SourceContext;

/// How long the last commit is retried. A group briefly refuses commits in a rebalance, or while
/// its coordinator moves.
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(3);
/// How often an idle source checks whether the client has skipped offsets, as at a transaction's end.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct GroupSession<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    source: &'scope KafkaSource,
    context: &'scope SourceContext,
    member: &'scope GroupMember,
    /// The size limit of a batch. It outlives the session, since a batch too large for the log lowers it.
    batch_bytes: &'scope mut usize,
    batch: PendingBatch,
    is_paused: bool,
    /// The partitions that are paused until `search` finds their start, with their last stored records.
    waiting: ByPartition<Option<RecordId>>,
    search: Option<StartSearch>,
    search_failure: Option<String>,
    monitor: LagMonitor,
    health: SessionHealth<'scope>,
    idle_check_at: Instant,
}

impl GroupSession<'_, '_> {
    /// Reads until the source is stopped or the client must be replaced.
    pub(super) fn run(
        source: &KafkaSource,
        context: &SourceContext,
        batch_bytes: &mut usize,
    ) -> Result<(), BoxError> {
        let member = &GroupMember::join(&source.config, &source.options.subscription()?)?;
        thread::scope(|scope| {
            let mut session = GroupSession {
                scope,
                source,
                context,
                member,
                batch_bytes,
                batch: PendingBatch::default(),
                is_paused: false,
                waiting: ByPartition::new(),
                search: None,
                search_failure: None,
                monitor: LagMonitor::begin(scope, member, &source.options, context)?,
                health: SessionHealth::new(context, member),
                idle_check_at: Instant::now(),
            };
            let outcome = session.read_until_stopped();
            outcome.and(session.commit_last_batch().map(drop))
        })
    }

    fn read_until_stopped(&mut self) -> Result<(), BoxError> {
        while !self.context.stop.is_cancelled() {
            self.step()?;
        }
        Ok(self.batch.note_skipped(self.member)?)
    }

    fn step(&mut self) -> Result<(), BoxError> {
        let KafkaOptions { batch_delay: delay, connection, .. } = &self.source.options;
        let left = self.batch.opened_at.map(|opened_at| delay.saturating_sub(opened_at.elapsed()));
        let wait = left.filter(|_| !self.is_paused).map_or(TICK, |left| left.min(TICK));
        let mut is_due = self.is_paused;
        match self.member.poll(wait) {
            Some(Ok(_)) if self.is_paused => return Err("a paused partition gave a record".into()),
            Some(Ok(record)) => {
                self.batch.push(&record, &self.source.options)?;
                is_due = self.batch.weight_bytes() >= *self.batch_bytes;
                if !is_due && !self.batch.is_blocked() {
                    return Ok(());
                }
            }
            Some(Err(error)) => {
                self.health.handle_error(error)?;
                // In an outage, errors can come so fast that no poll is ever empty.
                self.health.ping_if_due(connection, self.batch.record_count == 0);
            }
            None => match self.member.unanswered() {
                Some(Rebalance::Assign(assigned)) => self.assign(&assigned)?,
                Some(Rebalance::Revoke(revoked)) => self.revoke(revoked)?,
                None if left == Some(Duration::ZERO) => is_due = true,
                None => {
                    self.health.ping_if_due(connection, self.batch.record_count == 0);
                    is_due |= self.has_moved_while_idle()?;
                }
            },
        }
        self.apply_search_updates()?;
        if is_due || self.batch.is_blocked() {
            let is_done = self.commit_batch()?;
            // Polling must go on, or the group would drop this member.
            self.set_paused(!is_done)?;
        }
        Ok(())
    }

    fn has_moved_while_idle(&mut self) -> Result<bool, KafkaError> {
        if self.batch.record_count > 0 || Instant::now() < self.idle_check_at {
            return Ok(false);
        }
        self.idle_check_at = Instant::now() + IDLE_CHECK_INTERVAL;
        self.batch.note_skipped(self.member)?;
        Ok(self.batch.has_skipped_offsets())
    }

    /// Commits the batch to the log, and then its offsets to the group. Returns whether both succeeded.
    fn commit_batch(&mut self) -> Result<bool, BoxError> {
        self.batch.note_skipped(self.member)?;
        let is_stored = self.commit_to_log()?;
        if is_stored {
            match self.batch.commit_to_group(self.member) {
                Ok(()) => self.health.note_success(),
                Err(error) if error.rdkafka_error_code() == Some(Code::RebalanceInProgress) => {}
                Err(error) => self.report_group_error(&error),
            }
        }
        Ok(is_stored && !self.batch.is_blocked())
    }

    fn report_group_error(&self, error: &KafkaError) {
        let group = &self.source.options.group;
        self.context
            .report_trouble(format_args!("cannot keep offsets in the group {group}: {error}"));
    }

    /// Commits for the last time before partitions are given up. Returns false if records were discarded.
    fn commit_last_batch(&mut self) -> Result<bool, BoxError> {
        // If the assignment is lost, other members are already reading these partitions.
        let is_lost = self.member.assignment_lost();
        let is_stored = if is_lost { self.batch.record_count == 0 } else { self.commit_to_log()? };
        self.batch.discard_records();
        let deadline = Instant::now() + LAST_COMMIT_TIMEOUT;
        while !self.member.assignment_lost() {
            let Err(error) = self.batch.commit_to_group(self.member) else { break };
            if Instant::now() > deadline {
                tracing::warn!(
                    "source {}: the group did not take its last offsets ({error}), so another agent may read one batch again",
                    self.context.name()
                );
                break;
            }
            thread::sleep(TICK);
        }
        Ok(is_stored)
    }

    fn commit_to_log(&mut self) -> Result<bool, BoxError> {
        match self.batch.is_known_to_group(self.member) {
            Ok(true) => {}
            Ok(false) => {
                self.batch.discard_records();
                return Err("the group's offsets are gone, as when a topic is recreated".into());
            }
            Err(error) => {
                self.report_group_error(&error);
                return Ok(false);
            }
        }
        let error = match self.batch.commit_to_log(self.context, &self.source.options.group) {
            Ok(is_committed) => return Ok(is_committed),
            Err(error) => error,
        };
        let record_count = self.batch.record_count;
        self.batch.discard_records();
        let LogError::TooLarge { bytes, .. } = error else { return Err(error.into()) };
        *self.batch_bytes /= 2;
        let remedy = if record_count > 1 { "batches will be smaller" } else { "raise `max_size`" };
        Err(format!("a batch of {bytes} bytes does not fit into the log; {remedy}").into())
    }

    fn set_paused(&mut self, is_paused: bool) -> Result<(), KafkaError> {
        if self.is_paused == is_paused {
            return Ok(());
        }
        self.is_paused = is_paused;
        let partitions = self.batch.partitions();
        if is_paused { self.member.pause(&partitions) } else { self.member.resume(&partitions) }
    }

    fn assign(&mut self, assigned: &TopicPartitionList) -> Result<(), BoxError> {
        let Self { source, context, member, .. } = *self;
        let mut count = 0;
        for element in assigned.elements().iter().filter(|it| source.options.reads(it.topic())) {
            let (topic, partition) = (element.topic(), element.partition());
            let key = RecordId::key(context, &source.options.group, topic, partition);
            put(&mut self.waiting, topic, partition, RecordId::load(context, &key)?);
            count += 1;
        }
        member.answer(&Rebalance::Assign(pause_before_assigning(member, assigned)?))?;
        tracing::info!("source {}: takes {count} partitions", context.name());
        if count > 0 {
            self.restart_search()?;
            self.health.note_success();
        }
        Ok(())
    }

    /// Replaces the search, whose pending results may be about partitions that are no longer assigned.
    fn restart_search(&mut self) -> std::io::Result<()> {
        self.search = None;
        self.search_failure = None;
        if !self.waiting.is_empty() {
            let wanted = self.waiting.clone();
            self.search = Some(StartSearch::begin(self.scope, self.source, self.member, wanted)?);
        }
        Ok(())
    }

    fn apply_search_updates(&mut self) -> Result<(), BoxError> {
        while let Some(update) = self.search.as_ref().and_then(|it| it.updates.try_recv().ok()) {
            match update {
                SearchUpdate::Found(starts) => self.start_partitions(&starts)?,
                SearchUpdate::Tried(failure) => {
                    self.search_failure = failure
                        .map(|cause| format!("cannot find where some partitions start: {cause}"));
                }
            }
        }
        let problem = self.monitor.problem().or_else(|| self.search_failure.clone());
        self.health.set_partition_problem(problem);
        Ok(())
    }

    fn start_partitions(&mut self, starts: &ByPartition<PartitionStart>) -> Result<(), KafkaError> {
        let mut cursors = ByPartition::new();
        for (topic, partition, start) in each(starts) {
            start.report(self.context, topic, partition);
            remove(&mut self.waiting, topic, partition);
            self.batch.begin_partition(topic, partition, start);
            put(&mut cursors, topic, partition, start.cursor);
        }
        if !cursors.is_empty() {
            seek(self.member, &cursors)?;
        }
        if self.is_paused { Ok(()) } else { self.member.resume(&partitions_of(&cursors)) }
    }

    fn revoke(&mut self, revoked: TopicPartitionList) -> Result<(), BoxError> {
        self.batch.note_skipped(self.member)?;
        let is_stored = self.commit_last_batch()?;
        for element in revoked.elements() {
            self.batch.end_partition(element.topic(), element.partition());
            remove(&mut self.waiting, element.topic(), element.partition());
        }
        self.restart_search()?;
        let keeps_some = self.batch.partitions().count() > 0;
        self.member.answer(&Rebalance::Revoke(revoked))?;
        if keeps_some && !is_stored {
            return Err(
                "a rebalance found a batch that could not be stored, so it joins anew".into()
            );
        }
        Ok(())
    }
}
