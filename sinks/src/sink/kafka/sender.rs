//! One life of the sink: sends records, and settles each event by its report.
//!
//! A broker refuses a whole batch for one bad record. So refused events are sent again in ever
//! smaller rounds, and only one that is refused alone becomes a dead letter.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Batch, Consumer, Event, Positions};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::KafkaSink;
use super::producer::{Failure, Producer};
use super::record::{Buffers, Mapping};
use crate::common::backoff::Backoff;
use crate::dead_letters::DeadLetterWriter;
use crate::{BoxError, Due, Outlook, Silence};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Even an idle client's errors pile up until they are polled.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Each acknowledgement is a sync of the log.
const ACKNOWLEDGE_INTERVAL: Duration = Duration::from_millis(50);
/// How long reports may stay away before the sink counts as stalled, if the client knows a cause.
const SILENCE_MAX: Duration = Duration::from_secs(3);
/// The same without a cause. It is longer than librdkafka waits for a new topic to appear.
const UNEXPLAINED_SILENCE_MAX: Duration = Duration::from_secs(40);
const ROUND_EVENTS_MAX: usize = 4096;

pub(super) struct Run {
    mapping: Arc<Mapping>,
    buffers: Buffers,
    producer: Producer,
    letters: DeadLetterWriter,
    /// Stored by the brokers, and not yet acknowledged.
    stored: Positions,
    acknowledged_at: Duration,
    /// When a report last came, or nothing was awaited.
    heard_at: Duration,
    silence: Silence,
    /// To be sent again. While there are any, no new event is taken.
    refused: Positions,
    round_events: usize,
    /// Whether the producer holds one record, and nothing went with it.
    is_alone: bool,
    /// A refusal that is not the event's fault.
    obstacle: Option<String>,
    backoff: Backoff,
}

impl Run {
    pub(super) fn start(sink: &KafkaSink, log: &Consumer) -> Result<Self, BoxError> {
        Ok(Self {
            mapping: sink.mapping.clone(),
            buffers: Buffers::default(),
            producer: Producer::new(&sink.config)?,
            letters: DeadLetterWriter::recover(log, sink.tally())?,
            stored: Positions::new(),
            acknowledged_at: Duration::ZERO,
            heard_at: Duration::ZERO,
            silence: sink.silence.clone(),
            refused: Positions::new(),
            round_events: ROUND_EVENTS_MAX,
            is_alone: false,
            obstacle: None,
            backoff: Backoff::default(),
        })
    }

    pub(super) fn send(&mut self, batch: &Batch, log: &Consumer) {
        if self.producer.held_count == 0 {
            self.heard_at = now(log);
        }
        self.is_alone = self.producer.held_count == 0 && batch.len() == 1;
        for event in batch.iter() {
            let record = self.mapping.record(&event, &mut self.buffers);
            if let Err(reason) = record.and_then(|it| self.producer.send(it, event.len_bytes())) {
                self.letters.add(&event, &reason, log);
            }
        }
    }

    pub(super) fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        self.advance(log)?;
        while due == Due::All && self.is_busy() && self.stall(log).is_none() {
            std::thread::sleep(POLL_INTERVAL);
            self.advance(log)?;
        }
        let (letters, stall) = (self.letters.flush(due, log)?, self.stall(log));
        let poll_in =
            if stall.is_none() && self.is_busy() { POLL_INTERVAL } else { IDLE_POLL_INTERVAL };
        Ok(Outlook {
            flush_in: Some(poll_in.min(letters.flush_in.unwrap_or(Duration::MAX))),
            stalled: stall.map(Into::into).or(letters.stalled),
            saturated: letters.saturated
                || !self.refused.is_empty()
                || self.obstacle.is_some()
                || self.producer.held_bytes >= self.mapping.options.memory_bytes.max(1),
        })
    }

    fn is_busy(&self) -> bool {
        self.producer.held_count > 0 || !self.refused.is_empty()
    }

    fn stall(&self, log: &Consumer) -> Option<String> {
        let (last_error, silence) = (self.producer.last_error(), now(log) - self.heard_at);
        let is_silent = self.producer.held_count > 0
            && silence > SILENCE_MAX
            && (silence > UNEXPLAINED_SILENCE_MAX || last_error.get().is_some());
        let no_answer = || last_error.explain_silence(&self.mapping.options.connection);
        is_silent.then(no_answer).or_else(|| self.obstacle.clone())
    }

    fn advance(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        let (reports, now) = (self.producer.collect()?, now(log));
        if !reports.stored.is_empty() || !reports.failed.is_empty() || self.producer.held_count == 0
        {
            self.heard_at = now;
            self.producer.last_error().clear();
            self.silence.end();
        }
        if self.producer.held_count > 0 {
            self.silence.await_answer(now);
        }
        self.stored.extend(reports.stored);
        self.judge(reports.failed, log)?;
        if !self.is_busy() {
            (self.obstacle, self.backoff) = (None, Backoff::default());
            self.round_events = ROUND_EVENTS_MAX;
        }
        let is_time = !self.is_busy() || now - self.acknowledged_at >= ACKNOWLEDGE_INTERVAL;
        if is_time && !self.stored.is_empty() {
            log.acknowledge(&mem::take(&mut self.stored))?;
            self.acknowledged_at = now;
        }
        if self.producer.held_count == 0 && self.backoff.left(now).is_zero() {
            self.send_again(log)?;
        }
        Ok(())
    }

    fn send_again(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        let Some(batch) = log.read(&self.refused, 0, self.round_events)? else {
            // Any that are left were lost to damage.
            self.refused = Positions::new();
            return Ok(());
        };
        self.refused.remove_below(batch.end_position());
        self.round_events = (batch.len() * 2).min(ROUND_EVENTS_MAX);
        self.send(&batch, log);
        Ok(())
    }

    fn judge(&mut self, mut failures: Vec<Failure>, log: &mut Consumer) -> Result<(), BoxError> {
        failures.sort_unstable_by_key(|failure| failure.position);
        let positions: Positions = failures.iter().map(|failure| failure.position).collect();
        let (mut from, mut fault_of_batch) = (0, false);
        while let Some(batch) = log.read(&positions, from, ROUND_EVENTS_MAX)? {
            from = batch.end_position();
            for event in batch.iter() {
                let index = failures.partition_point(|it| it.position < event.position());
                let Failure { topic, code, .. } = &failures[index];
                let reason = || format!("Kafka refuses a record for the topic {topic}: {code}");
                match self.culprit(*code, &event) {
                    Culprit::Event => {
                        self.letters.add(&event, &reason(), log);
                        continue;
                    }
                    Culprit::Batch => fault_of_batch = true,
                    Culprit::Cluster if self.backoff.left(now(log)).is_zero() => {
                        self.obstacle = Some(reason());
                        self.backoff.fail(now(log));
                    }
                    Culprit::Cluster => {}
                }
                self.refused.insert(event.position());
            }
        }
        if fault_of_batch {
            // Sending doubled it, so this is half of the last round.
            self.round_events = (self.round_events / 4).max(1);
        }
        Ok(())
    }

    fn culprit(&self, code: Code, event: &Event<'_>) -> Culprit {
        match code {
            Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp => {
                if self.is_alone {
                    Culprit::Event
                } else {
                    Culprit::Batch
                }
            }
            Code::InvalidDifferentRecord => Culprit::Batch,
            Code::UnknownTopic
            | Code::UnknownTopicOrPartition
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed
                if self.mapping.chooses_topic(event) =>
            {
                Culprit::Event
            }
            Code::UnknownPartition if self.mapping.chooses_partition(event) => Culprit::Event,
            _ => Culprit::Cluster,
        }
    }
}

/// Whose fault a refusal is.
enum Culprit {
    Event,
    /// This record's or that of one that went with it.
    Batch,
    /// The cluster's or the configuration's, so the event waits until that is mended.
    Cluster,
}

fn now(log: &Consumer) -> Duration {
    log.channel().clock().elapsed()
}
