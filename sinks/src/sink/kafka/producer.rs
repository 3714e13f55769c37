//! The librdkafka producer, with a count of the records in flight.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use logweir_wal::Position;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::record::KafkaRecord;
use crate::BoxError;
use crate::net::kafka::LastClientError;

/// About what librdkafka needs for a record, besides its bytes.
const RECORD_OVERHEAD_BYTES: usize = 256;

/// The delivery reports since the last poll.
#[derive(Default)]
pub(super) struct DeliveryReports {
    pub stored: Vec<Position>,
    pub failed: Vec<FailedRecord>,
}

pub(super) struct FailedRecord {
    pub position: Position,
    pub topic: String,
    pub code: Code,
}

impl FailedRecord {
    fn new(position: usize, topic: &str, error: &KafkaError) -> Self {
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        Self { position: position as Position, topic: topic.into(), code }
    }
}

#[derive(Default)]
struct ReportCollector {
    reports: Mutex<DeliveryReports>,
    last_error: LastClientError,
    /// Counts all callbacks, since `poll` does not say whether it ran one.
    calls: AtomicU64,
}

impl ClientContext for ReportCollector {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.last_error.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.last_error.error(error, reason);
    }
}

impl ProducerContext for ReportCollector {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, position: usize) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let mut reports = self.reports.lock();
        match result {
            Ok(_) => reports.stored.push(position as Position),
            Err((error, record)) => {
                reports.failed.push(FailedRecord::new(position, record.topic(), error));
            }
        }
    }
}

/// Each record that is sent gets exactly one report.
pub(super) struct Producer {
    client: BaseProducer<ReportCollector>,
    pub in_flight: usize,
    /// An estimate. A report does not give a record's whole size, so each subtracts the average.
    pub in_flight_bytes: usize,
}

impl Producer {
    pub(super) fn new(config: &ClientConfig) -> KafkaResult<Self> {
        let client = config.create_with_context(ReportCollector::default())?;
        Ok(Self { client, in_flight: 0, in_flight_bytes: 0 })
    }

    pub(super) fn last_error(&self) -> &LastClientError {
        &self.client.context().last_error
    }

    /// `len` is the event's size. The error says why the record can never be sent.
    pub(super) fn send(&mut self, record: KafkaRecord<'_>, len: usize) -> Result<(), String> {
        if let Err((error, record)) = self.client.send(record) {
            let failure = FailedRecord::new(record.delivery_opaque, record.topic, &error);
            if failure.code == Code::MessageSizeTooLarge {
                return Err(format!("its {len} bytes make a record over `max_record_size`"));
            }
            self.client.context().reports.lock().failed.push(failure);
        }
        self.in_flight += 1;
        self.in_flight_bytes += len + RECORD_OVERHEAD_BYTES;
        Ok(())
    }

    /// Returns the reports that have come. After an error, the producer must be replaced.
    pub(super) fn poll(&mut self) -> Result<DeliveryReports, BoxError> {
        let collector = self.client.context();
        loop {
            let calls = collector.calls.load(Ordering::Relaxed);
            self.client.poll(Duration::ZERO);
            if collector.calls.load(Ordering::Relaxed) == calls {
                break;
            }
        }
        if let Some((_, reason)) = self.client.client().fatal_error() {
            return Err(format!("the Kafka producer must start anew: {reason}").into());
        }
        let reports = mem::take(&mut *collector.reports.lock());
        let left = self.in_flight - reports.stored.len() - reports.failed.len();
        self.in_flight_bytes =
            (self.in_flight_bytes * left).checked_div(self.in_flight).unwrap_or(0);
        self.in_flight = left;
        Ok(reports)
    }
}
