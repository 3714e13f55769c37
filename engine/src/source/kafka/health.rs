//! Decides what the source reports as its trouble, from the client's errors and the partitions' state.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_sinks::net::kafka::Connection;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::member::Client;
use crate::SourceContext;

/// After a connection fails, the brokers are pinged this often, and get this long to answer.
const PING_INTERVAL: Duration = Duration::from_secs(3);

pub(super) struct SessionHealth<'a> {
    context: &'a SourceContext,
    client: &'a Client,
    /// Why some partitions are not being read. Reading the others does not clear this trouble.
    partition_problem: Option<String>,
    /// When to test whether any broker answers. One failed broker is no trouble while others work.
    ping_at: Option<Instant>,
}

impl<'a> SessionHealth<'a> {
    pub(super) fn new(context: &'a SourceContext, client: &'a Client) -> Self {
        Self { context, client, partition_problem: None, ping_at: None }
    }

    /// Fails if the client must be replaced. librdkafka recovers from most errors by itself.
    pub(super) fn handle_error(&mut self, error: KafkaError) -> Result<(), BoxError> {
        let reason = self.client.context().last_error.get().unwrap_or_else(|| error.to_string());
        let KafkaError::MessageConsumption(code) = error else { return Err(reason.into()) };
        match code {
            Code::AutoOffsetReset | Code::LogTruncation => {
                return Err(format!("a partition does not have its next offset ({reason})").into());
            }
            // The client would skip the records that it cannot decode.
            Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::Fatal => {
                return Err(reason.into());
            }
            Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve
            | Code::OperationTimedOut => _ = self.ping_at.get_or_insert_with(Instant::now),
            _ => self.context.report_trouble(reason),
        }
        Ok(())
    }

    /// Pings the brokers if a connection has failed. A ping blocks, so it waits until the source is idle.
    pub(super) fn ping_if_due(&mut self, connection: &Connection, is_idle: bool) {
        let shared = self.client.context();
        if shared.has_failed.swap(false, Ordering::Relaxed) {
            self.ping_at.get_or_insert_with(Instant::now);
        }
        if !is_idle || self.ping_at.is_none_or(|at| Instant::now() < at) {
            return;
        }
        if self.client.fetch_metadata(None, PING_INTERVAL).is_ok() {
            return self.note_success();
        }
        self.context.report_trouble(shared.last_error.explain_silence(connection));
        self.ping_at = Some(Instant::now() + PING_INTERVAL);
    }

    /// The brokers have answered, so only a partition's problem can remain.
    pub(super) fn note_success(&mut self) {
        self.ping_at = None;
        self.client.context().last_error.clear();
        self.report();
    }

    pub(super) fn set_partition_problem(&mut self, problem: Option<String>) {
        if problem != self.partition_problem {
            self.partition_problem = problem;
            self.report();
        }
    }

    fn report(&self) {
        match &self.partition_problem {
            Some(problem) => self.context.report_trouble(problem),
            None => self.context.clear_trouble(),
        }
    }
}
