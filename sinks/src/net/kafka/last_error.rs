//! The latest error of a librdkafka client, which explains why the brokers do not answer.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::Connection;

/// A client context that keeps the latest error instead of logging each one. A lasting failure is
/// then reported once, and not at every retry.
#[derive(Debug, Default)]
pub struct LastClientError(Mutex<Option<String>>);

impl LastClientError {
    /// The error's text, if there has been one since [`clear`](Self::clear).
    pub fn get(&self) -> Option<String> {
        self.0.lock().clone()
    }

    /// Polls a client that nothing else polls, since errors reach its context only that way.
    pub fn poll(client: &BaseConsumer<Self>) -> &Self {
        for _ in 0..100 {
            let _ = client.poll(Duration::ZERO);
        }
        client.context()
    }

    /// Call this when the brokers answer again.
    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    /// Whether a log line of this facility says that a connection failed. Once a client has reached
    /// the cluster, it may log such a failure without raising an error.
    pub fn is_connection_failure(facility: &str) -> bool {
        facility == "FAIL"
    }

    /// A message that the brokers do not answer, with the cause if it is known.
    pub fn explain_silence(&self, connection: &Connection) -> String {
        let cause = self.get().map(|cause| format!(" ({cause})")).unwrap_or_default();
        let advice = if cause.contains("No worthy mechs") {
            "; install Cyrus SASL's GSSAPI module, which Debian calls libsasl2-modules-gssapi-mit"
        } else {
            ""
        };
        format!("Kafka at {} does not answer{cause}{advice}", connection.brokers.join(", "))
    }

    /// Drops the thread's name and the timings, so that a repeated error has the same text.
    fn set(&self, reason: &str) {
        let reason = reason
            .strip_prefix("[thrd:")
            .and_then(|it| it.split_once("]: "))
            .map_or(reason, |(_, rest)| rest);
        *self.0.lock() = reason.split(" (after ").next().map(Into::into);
    }
}

impl ClientContext for LastClientError {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
        if Self::is_connection_failure(facility) {
            self.set(message);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // "All brokers down" comes after the errors that give the cause, and must not replace them.
        if self.get().is_none() || error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            self.set(reason);
        }
    }
}

impl ConsumerContext for LastClientError {}
