//! One stay in the group: reads, settles each batch, and answers rebalances.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_wal::Error as LogError;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::batch::Batch;
use super::member::{Member, Rebalance};
use super::{KafkaOptions, KafkaSource, TICK, lag, start};
use crate::SourceContext;

/// While a connection is in doubt, the brokers are asked this often, and get this long to answer.
const PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// A group refuses commits for a moment in a rebalance, or while its coordinator moves.
const LAST_COMMIT_PATIENCE: Duration = Duration::from_secs(3);

/// What one session leaves to the next.
pub(super) struct Lessons {
    batch_bytes: usize,
    was_offset_refused: bool,
}

impl Lessons {
    pub(super) fn new(options: &KafkaOptions, context: &SourceContext) -> Self {
        let batch_bytes = options.batch_bytes.min(context.channel.transaction_bytes_max() / 4);
        Self { batch_bytes, was_offset_refused: false }
    }
}

pub(super) struct Session<'a> {
    source: &'a KafkaSource,
    context: &'a SourceContext,
    member: &'a Member,
    lessons: &'a mut Lessons,
    batch: Batch,
    is_paused: bool,
    /// When to ask whether any broker answers. One that fails is no trouble while others work.
    probe_at: Option<Instant>,
}

impl Session<'_> {
    /// Reads until the source is stopped or the client must be replaced.
    pub(super) fn run(
        source: &KafkaSource,
        context: &SourceContext,
        lessons: &mut Lessons,
    ) -> Result<(), BoxError> {
        let member = &Member::join(&source.config, &source.options.subscription()?)?;
        let batch = Batch::default();
        let mut session =
            Session { source, context, member, lessons, batch, is_paused: false, probe_at: None };
        lag::measure_during(member, context, || {
            let mut outcome = Ok(());
            while outcome.is_ok() && !context.stop.is_cancelled() {
                outcome = session.step();
            }
            outcome.and(session.settle_at_last().map(drop))
        })
    }

    fn step(&mut self) -> Result<(), BoxError> {
        let delay = self.source.options.batch_delay;
        let left = self.batch.opened_at.map(|opened_at| delay.saturating_sub(opened_at.elapsed()));
        let wait = left.filter(|_| !self.is_paused).map_or(TICK, |left| left.min(TICK));
        let mut is_due = self.is_paused;
        match self.member.poll(wait) {
            Some(Ok(_)) if self.is_paused => return Err("a paused partition gave a record".into()),
            Some(Ok(record)) => {
                self.batch.push(&record, &self.source.options);
                is_due = self.batch.weight_bytes() >= self.lessons.batch_bytes;
            }
            Some(Err(error)) => {
                self.weigh(error)?;
                // In an outage, errors can come so fast that no poll is ever empty.
                self.probe();
            }
            None => match self.member.unanswered() {
                Some(Rebalance::Assign(assigned)) => self.take(&assigned)?,
                Some(Rebalance::Revoke(revoked)) => self.give_up(revoked)?,
                None if left == Some(Duration::ZERO) => is_due = true,
                None => self.probe(),
            },
        }
        if is_due || self.batch.is_stuck() {
            let is_settled = self.settle()?;
            // Polling must go on, or the group would drop this member.
            self.set_paused(!is_settled)?;
        }
        Ok(())
    }

    /// Returns whether both the log and the group have the batch.
    fn settle(&mut self) -> Result<bool, BoxError> {
        let is_stored = self.commit_to_log()?;
        if is_stored {
            match self.batch.commit_to_group(self.member) {
                Ok(()) => self.recover(),
                Err(error) if error.rdkafka_error_code() == Some(Code::RebalanceInProgress) => {}
                Err(error) => self.report_group(&error),
            }
        }
        Ok(is_stored && !self.batch.is_stuck())
    }

    fn report_group(&self, error: &KafkaError) {
        let group = &self.source.options.group;
        self.context
            .report_trouble(format_args!("cannot keep offsets in the group {group}: {error}"));
    }

    /// Settles for the last time before partitions go. Returns false if records were discarded.
    fn settle_at_last(&mut self) -> Result<bool, BoxError> {
        // Others are reading lost partitions already.
        let is_lost = self.member.assignment_lost();
        let is_stored = if is_lost { self.batch.record_count == 0 } else { self.commit_to_log()? };
        self.batch.discard_records();
        let deadline = Instant::now() + LAST_COMMIT_PATIENCE;
        while !self.member.assignment_lost() {
            let Err(error) = self.batch.commit_to_group(self.member) else { break };
            if Instant::now() > deadline {
                tracing::warn!(
                    "source {}: the group did not take its last offsets ({error}), so another agent may read one batch again",
                    self.context.name()
                );
                break;
            }
            std::thread::sleep(TICK);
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
        self.lessons.batch_bytes /= 2;
        let remedy = if record_count > 1 { "batches will be smaller" } else { "raise `max_size`" };
        Err(format!("a batch of {bytes} bytes does not fit into the log; {remedy}").into())
    }

    fn set_paused(&mut self, is_paused: bool) -> Result<(), KafkaError> {
        match (std::mem::replace(&mut self.is_paused, is_paused), is_paused) {
            (false, true) => self.member.pause(&self.member.assignment()?),
            (true, false) => self.member.resume(&self.member.assignment()?),
            _ => Ok(()),
        }
    }

    fn take(&mut self, assigned: &TopicPartitionList) -> Result<(), BoxError> {
        let Self { source, context, member, .. } = *self;
        let was_refused = self.lessons.was_offset_refused;
        let starts = start::locate(source, context, member, assigned, was_refused, &mut self.batch)
            .map_err(|error| format!("cannot find where its partitions start: {error}"))?;
        self.set_paused(false)?;
        tracing::info!("source {}: takes {} partitions", context.name(), starts.count());
        if starts.count() > 0 {
            self.recover();
        }
        Ok(member.answer(&Rebalance::Assign(starts))?)
    }

    fn give_up(&mut self, revoked: TopicPartitionList) -> Result<(), BoxError> {
        let is_stored = self.settle_at_last()?;
        self.batch.forget_offsets(&revoked);
        // A pause would outlast the assignment.
        self.set_paused(false)?;
        let keeps_some = self.member.assignment()?.count() > revoked.count();
        self.member.answer(&Rebalance::Revoke(revoked))?;
        if keeps_some && !is_stored {
            return Err(
                "a rebalance found a batch that could not be stored, so it joins anew".into()
            );
        }
        Ok(())
    }

    /// librdkafka rides out most errors by itself.
    fn weigh(&mut self, error: KafkaError) -> Result<(), BoxError> {
        let reason = self.member.context().complaints.latest().unwrap_or_else(|| error.to_string());
        let KafkaError::MessageConsumption(code) = error else { return Err(reason.into()) };
        match code {
            Code::AutoOffsetReset | Code::LogTruncation => {
                self.lessons.was_offset_refused = true;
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
        let complaints = &self.member.context().complaints;
        self.context.report_trouble(self.source.options.connection.no_answer(complaints));
        self.probe_at = Some(Instant::now() + PROBE_INTERVAL);
    }

    fn recover(&mut self) {
        self.probe_at = None;
        self.member.context().complaints.forget();
        self.context.clear_trouble();
    }
}
