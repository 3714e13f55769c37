//! The client, and the account of the records that it holds.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use logweir_wal::Position;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::record::Record;
use crate::BoxError;
use crate::net::kafka::LastClientError;

/// About what librdkafka needs for a record, besides its bytes.
const RECORD_OVERHEAD_BYTES: usize = 256;

/// What became of records.
#[derive(Default)]
pub(super) struct Reports {
    pub stored: Vec<Position>,
    pub failed: Vec<Failure>,
}

pub(super) struct Failure {
    pub position: Position,
    pub topic: String,
    pub code: Code,
}

impl Failure {
    fn new(position: usize, topic: &str, error: &KafkaError) -> Self {
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        Self { position: position as Position, topic: topic.into(), code }
    }
}

#[derive(Default)]
struct Inbox {
    reports: Mutex<Reports>,
    last_error: LastClientError,
    /// Counts all callbacks, since a poll does not say whether it served one.
    calls: AtomicU64,
}

impl ClientContext for Inbox {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.last_error.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.last_error.error(error, reason);
    }
}

impl ProducerContext for Inbox {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, position: usize) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let mut reports = self.reports.lock();
        match result {
            Ok(_) => reports.stored.push(position as Position),
            Err((error, record)) => {
                reports.failed.push(Failure::new(position, record.topic(), error));
            }
        }
    }
}

/// Each record that is sent gets exactly one report.
pub(super) struct Producer {
    client: BaseProducer<Inbox>,
    pub held_count: usize,
    /// Reports do not give all of a record's size, so each takes an equal share away.
    pub held_bytes: usize,
}

impl Producer {
    pub(super) fn new(config: &ClientConfig) -> KafkaResult<Self> {
        let client = config.create_with_context(Inbox::default())?;
        Ok(Self { client, held_count: 0, held_bytes: 0 })
    }

    pub(super) fn last_error(&self) -> &LastClientError {
        &self.client.context().last_error
    }

    /// The error says why the record can never be sent.
    pub(super) fn send(&mut self, record: Record<'_>, event_bytes: usize) -> Result<(), String> {
        if let Err((error, record)) = self.client.send(record) {
            let failure = Failure::new(record.delivery_opaque, record.topic, &error);
            if failure.code == Code::MessageSizeTooLarge {
                return Err(format!(
                    "its {event_bytes} bytes make a record over `max_record_size`"
                ));
            }
            self.client.context().reports.lock().failed.push(failure);
        }
        self.held_count += 1;
        self.held_bytes += event_bytes + RECORD_OVERHEAD_BYTES;
        Ok(())
    }

    /// The reports that have come. After an error, this producer is of no more use.
    pub(super) fn collect(&mut self) -> Result<Reports, BoxError> {
        let inbox = self.client.context();
        let mut calls = None;
        while calls.replace(inbox.calls.load(Ordering::Relaxed)) != calls {
            self.client.poll(Duration::ZERO);
        }
        if let Some((_, reason)) = self.client.client().fatal_error() {
            return Err(format!("the Kafka producer must start anew: {reason}").into());
        }
        let reports = mem::take(&mut *inbox.reports.lock());
        let left = self.held_count - reports.stored.len() - reports.failed.len();
        self.held_bytes = (self.held_bytes * left).checked_div(self.held_count).unwrap_or(0);
        self.held_count = left;
        Ok(reports)
    }
}
