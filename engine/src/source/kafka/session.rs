//! One stay in the group: reads, settles each batch, and answers rebalances.

use std::sync::atomic::Ordering;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_wal::Error as LogError;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::batch::PendingBatch;
use super::lag::LagMonitor;
use super::member::{GroupMember, Rebalance, pause_before_assigning, seek};
use super::partitions::{ByPartition, each, partitions_of, put, remove};
use super::progress::LastRecord;
use super::search::{SearchUpdate, StartSearch};
use super::start::PartitionStart;
use super::{KafkaSource, TICK};
use crate::SourceContext;

/// While a connection is in doubt, the brokers are asked this often, and get this long to answer.
const PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// A group refuses commits for a moment in a rebalance, or while its coordinator moves.
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(3);
/// How often an idle source looks whether the client has passed the end of a transaction.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct GroupSession<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    source: &'scope KafkaSource,
    context: &'scope SourceContext,
    member: &'scope GroupMember,
    /// It outlasts the session, since a batch that was too large for the log lowers it.
    batch_bytes: &'scope mut usize,
    batch: PendingBatch,
    is_paused: bool,
    /// Assigned, and paused until `search` has found their start. Each has the log's mark.
    waiting: ByPartition<Option<LastRecord>>,
    search: Option<StartSearch>,
    search_failure: Option<String>,
    monitor: LagMonitor,
    /// Why some partitions are not read. Reading the others does not end this trouble.
    obstacle: Option<String>,
    idle_check_at: Instant,
    /// When to ask whether any broker answers. One that fails is no trouble while others work.
    probe_at: Option<Instant>,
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
                obstacle: None,
                idle_check_at: Instant::now(),
                probe_at: None,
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
        let delay = self.source.options.batch_delay;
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
                self.handle_error(error)?;
                // In an outage, errors can come so fast that no poll is ever empty.
                self.probe();
            }
            None => match self.member.unanswered() {
                Some(Rebalance::Assign(assigned)) => self.take(&assigned)?,
                Some(Rebalance::Revoke(revoked)) => self.revoke(revoked)?,
                None if left == Some(Duration::ZERO) => is_due = true,
                None => {
                    self.probe();
                    is_due |= self.has_moved_while_idle()?;
                }
            },
        }
        self.apply_search_updates()?;
        if is_due || self.batch.is_blocked() {
            let is_committed = self.commit_batch()?;
            // Polling must go on, or the group would drop this member.
            self.set_paused(!is_committed)?;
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

    /// Returns whether both the log and the group have the batch.
    fn commit_batch(&mut self) -> Result<bool, BoxError> {
        self.batch.note_skipped(self.member)?;
        let is_stored = self.commit_to_log()?;
        if is_stored {
            match self.batch.commit_to_group(self.member) {
                Ok(()) => self.recover(),
                Err(error) if error.rdkafka_error_code() == Some(Code::RebalanceInProgress) => {}
                Err(error) => self.report_group(&error),
            }
        }
        Ok(is_stored && !self.batch.is_blocked())
    }

    fn report_group(&self, error: &KafkaError) {
        let group = &self.source.options.group;
        self.context
            .report_trouble(format_args!("cannot keep offsets in the group {group}: {error}"));
    }

    /// Settles for the last time before partitions go. Returns false if records were discarded.
    fn commit_last_batch(&mut self) -> Result<bool, BoxError> {
        // Others are reading lost partitions already.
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
                self.report_group(&error);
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
        match (std::mem::replace(&mut self.is_paused, is_paused), is_paused) {
            (false, true) => self.member.pause(&self.batch.partitions()),
            (true, false) => self.member.resume(&self.batch.partitions()),
            _ => Ok(()),
        }
    }

    fn take(&mut self, assigned: &TopicPartitionList) -> Result<(), BoxError> {
        let Self { source, context, member, .. } = *self;
        let mut count = 0;
        for element in assigned.elements().iter().filter(|it| source.options.reads(it.topic())) {
            let (topic, partition) = (element.topic(), element.partition());
            let key = LastRecord::key(context, &source.options.group, topic, partition);
            put(&mut self.waiting, topic, partition, LastRecord::load(context, &key)?);
            count += 1;
        }
        member.answer(&Rebalance::Assign(pause_before_assigning(member, assigned)?))?;
        tracing::info!("source {}: takes {count} partitions", context.name());
        if count > 0 {
            self.restart_search()?;
            self.recover();
        }
        Ok(())
    }

    /// What the former search has yet to report may be about partitions that are gone.
    fn restart_search(&mut self) -> std::io::Result<()> {
        (self.search, self.search_failure) = (None, None);
        if !self.waiting.is_empty() {
            let wanted = self.waiting.clone();
            self.search = Some(StartSearch::begin(self.scope, self.source, self.member, wanted)?);
        }
        Ok(())
    }

    fn apply_search_updates(&mut self) -> Result<(), BoxError> {
        while let Some(updates) = self.search.as_ref().and_then(|it| it.updates.try_recv().ok()) {
            match updates {
                SearchUpdate::Found(starts) => self.begin(&starts)?,
                SearchUpdate::Tried(failure) => {
                    self.search_failure = failure
                        .map(|cause| format!("cannot find where some partitions start: {cause}"));
                }
            }
        }
        let obstacle = self.monitor.problem().or_else(|| self.search_failure.clone());
        if obstacle != self.obstacle {
            self.obstacle = obstacle;
            self.show_obstacle();
        }
        Ok(())
    }

    fn begin(&mut self, starts: &ByPartition<PartitionStart>) -> Result<(), KafkaError> {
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

    /// librdkafka rides out most errors by itself.
    fn handle_error(&mut self, error: KafkaError) -> Result<(), BoxError> {
        let reason = self.member.context().last_error.get().unwrap_or_else(|| error.to_string());
        let KafkaError::MessageConsumption(code) = error else { return Err(reason.into()) };
        match code {
            Code::AutoOffsetReset | Code::LogTruncation => {
                return Err(format!("a partition does not have its next offset ({reason})").into());
            }
            // The client would go on after the records that it cannot decode.
            Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::Fatal => {
                return Err(reason.into());
            }
            Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve
            | Code::OperationTimedOut => _ = self.probe_at.get_or_insert_with(Instant::now),
            _ => self.context.report_trouble(reason),
        }
        Ok(())
    }

    fn probe(&mut self) {
        if self.member.context().has_failed.swap(false, Ordering::Relaxed) {
            self.probe_at.get_or_insert_with(Instant::now);
        }
        if self.probe_at.is_none_or(|at| Instant::now() < at) || self.batch.record_count > 0 {
            return;
        }
        if self.member.fetch_metadata(None, PROBE_INTERVAL).is_ok() {
            return self.recover();
        }
        let last_error = &self.member.context().last_error;
        self.context.report_trouble(last_error.explain_silence(&self.source.options.connection));
        self.probe_at = Some(Instant::now() + PROBE_INTERVAL);
    }

    fn recover(&mut self) {
        self.probe_at = None;
        self.member.context().last_error.clear();
        self.show_obstacle();
    }

    fn show_obstacle(&self) {
        match &self.obstacle {
            Some(obstacle) => self.context.report_trouble(obstacle),
            None => self.context.clear_trouble(),
        }
    }
}
