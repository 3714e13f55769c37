//! Sends records, and acknowledges, resends or rejects each event by its delivery report.
//!
//! A broker refuses a whole batch for one bad record. So refused events are sent again in rounds of
//! half the size each time, and only an event that is refused alone becomes a dead letter.

use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Batch, Consumer, Event, Positions};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::KafkaSink;
use super::producer::{FailedRecord, Producer};
use super::record::{RecordBuffers, RecordMapping};
use crate::common::backoff::Backoff;
use crate::sink::shared::{Acknowledger, merge};
use crate::{BoxError, Due, Outlook, Result, Silence};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Even an idle client's errors pile up until they are polled.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(250);
const ACKNOWLEDGE_INTERVAL: Duration = Duration::from_millis(50);
/// After this long without a delivery report the sink is stalled, if the client has had an error.
const SILENCE_MAX: Duration = Duration::from_secs(3);
/// The limit if it has had none. It is longer than librdkafka waits for a new topic to appear.
const UNEXPLAINED_SILENCE_MAX: Duration = Duration::from_secs(40);
const ROUND_EVENTS_MAX: usize = 4096;

pub(super) struct KafkaSender {
    mapping: Arc<RecordMapping>,
    buffers: RecordBuffers,
    producer: Producer,
    acknowledger: Acknowledger,
    /// The last time that a report came, or that no record was in flight.
    heard_at: Duration,
    silence: Silence,
    /// Events to send again. While there are any, the sink takes no new ones.
    refused: Positions,
    /// How many of the refused events the next round sends.
    round_events: usize,
    /// Whether the record in flight was sent alone.
    is_alone: bool,
    /// The latest refusal that was not an event's fault.
    cluster_error: Option<String>,
    backoff: Backoff,
}

impl KafkaSender {
    pub(super) fn start(sink: &KafkaSink, log: &Consumer) -> Result<Self, BoxError> {
        Ok(Self {
            mapping: sink.mapping.clone(),
            buffers: RecordBuffers::default(),
            producer: Producer::new(&sink.config)?,
            acknowledger: Acknowledger::recover(ACKNOWLEDGE_INTERVAL, &sink.state.tally, log)?,
            heard_at: Duration::ZERO,
            silence: sink.state.silence.clone(),
            refused: Positions::new(),
            round_events: ROUND_EVENTS_MAX,
            is_alone: false,
            cluster_error: None,
            backoff: Backoff::default(),
        })
    }

    pub(super) fn write(&mut self, batch: &Batch, log: &Consumer) {
        if self.producer.in_flight == 0 {
            self.heard_at = now(log);
        }
        self.is_alone = self.producer.in_flight == 0 && batch.len() == 1;
        for event in batch.iter() {
            let record = self.mapping.record(&event, &mut self.buffers);
            if let Err(reason) = record.and_then(|it| self.producer.send(it, event.len_bytes())) {
                self.acknowledger.reject(&event, &reason, log);
            }
        }
    }

    pub(super) fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        loop {
            self.advance(log)?;
            let stall = self.stall(log);
            let expects_reports = self.is_busy() && stall.is_none();
            if due != Due::All || !expects_reports {
                let memory_bytes = self.mapping.options.memory_bytes.max(1);
                let sending = Outlook {
                    flush_in: Some(if expects_reports {
                        POLL_INTERVAL
                    } else {
                        IDLE_POLL_INTERVAL
                    }),
                    stalled: stall.map(Into::into),
                    saturated: !self.refused.is_empty()
                        || self.cluster_error.is_some()
                        || self.producer.in_flight_bytes >= memory_bytes,
                };
                return Ok(merge(sending, self.acknowledger.flush(due, !expects_reports, log)?));
            }
            self.acknowledger.flush(Due::Timers, false, log)?;
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn is_busy(&self) -> bool {
        self.producer.in_flight > 0 || !self.refused.is_empty()
    }

    /// Why the sink cannot deliver, if it cannot.
    fn stall(&self, log: &Consumer) -> Option<String> {
        let (last_error, silence) = (self.producer.last_error(), now(log) - self.heard_at);
        if self.producer.in_flight > 0
            && silence > SILENCE_MAX
            && (silence > UNEXPLAINED_SILENCE_MAX || last_error.get().is_some())
        {
            return Some(last_error.explain_silence(&self.mapping.options.connection));
        }
        self.cluster_error.clone()
    }

    /// Handles the reports that have come, and starts the next round if the last one has ended.
    fn advance(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        let (reports, now) = (self.producer.poll()?, now(log));
        if !reports.stored.is_empty() || !reports.failed.is_empty() || self.producer.in_flight == 0
        {
            self.heard_at = now;
            self.producer.last_error().clear();
            self.silence.end();
        }
        if self.producer.in_flight > 0 {
            self.silence.await_answer(now);
        }
        self.acknowledger.delivered.extend(reports.stored);
        self.handle_failures(reports.failed, log)?;
        if !self.is_busy() {
            self.cluster_error = None;
            self.backoff.reset();
            self.round_events = ROUND_EVENTS_MAX;
        } else if self.producer.in_flight == 0 && self.backoff.left(now).is_zero() {
            self.send_next_round(log)?;
        }
        Ok(())
    }

    fn send_next_round(&mut self, log: &mut Consumer) -> Result<()> {
        let Some(batch) = log.read(&self.refused, 0, self.round_events)? else {
            // The remaining events were lost to damage.
            self.refused = Positions::new();
            return Ok(());
        };
        self.refused.remove_below(batch.end_position());
        self.round_events = (batch.len() * 2).min(ROUND_EVENTS_MAX);
        self.write(&batch, log);
        Ok(())
    }

    fn handle_failures(&mut self, mut failed: Vec<FailedRecord>, log: &mut Consumer) -> Result<()> {
        failed.sort_unstable_by_key(|record| record.position);
        let positions: Positions = failed.iter().map(|record| record.position).collect();
        let (now, mut must_bisect) = (now(log), false);
        self.acknowledger.reject_among(&positions, log, |event| {
            let index = failed.partition_point(|record| record.position < event.position());
            let FailedRecord { topic, code, .. } = &failed[index];
            let reason = || format!("Kafka refuses a record for the topic {topic}: {code}");
            match fault(*code, event, &self.mapping) {
                RefusalCause::Event => return Some(reason()),
                RefusalCause::Batch if self.is_alone => return Some(reason()),
                RefusalCause::Batch | RefusalCause::OtherRecord => must_bisect = true,
                RefusalCause::Cluster if self.backoff.left(now).is_zero() => {
                    self.cluster_error = Some(reason());
                    self.backoff.fail(now);
                }
                RefusalCause::Cluster => {}
            }
            self.refused.insert(event.position());
            None
        })?;
        if must_bisect {
            // `send_next_round` has set this to twice the last round, in case that round succeeded.
            // A quarter of it is therefore half of the last round.
            self.round_events = (self.round_events / 4).max(1);
        }
        Ok(())
    }
}

/// Whose fault it is that a record was refused.
enum RefusalCause {
    Event,
    /// The fault of some record in its batch, perhaps this one.
    Batch,
    OtherRecord,
    /// The cluster's or the configuration's, so the event waits until that is repaired.
    Cluster,
}

fn fault(code: Code, event: &Event<'_>, mapping: &RecordMapping) -> RefusalCause {
    match code {
        Code::MessageSizeTooLarge
        | Code::MessageBatchTooLarge
        | Code::InvalidRecord
        | Code::InvalidTimestamp => RefusalCause::Batch,
        Code::InvalidDifferentRecord => RefusalCause::OtherRecord,
        Code::UnknownTopic
        | Code::UnknownTopicOrPartition
        | Code::InvalidTopic
        | Code::TopicAuthorizationFailed
            if mapping.chooses_topic(event) =>
        {
            RefusalCause::Event
        }
        Code::UnknownPartition if mapping.chooses_partition(event) => RefusalCause::Event,
        _ => RefusalCause::Cluster,
    }
}

fn now(log: &Consumer) -> Duration {
    log.channel().clock().elapsed()
}
