//! The options of a Kafka sink.

use rdkafka::ClientConfig;
use rdkafka::types::RDKafkaType;

use crate::net::kafka::{self, Connection, CopyHeaders, ValueFormat};
use crate::sink::shared::require;
use crate::{Result, TimeOptions};

/// Well under a broker's default limit, which applies to a whole batch.
const BATCH_BYTES_MAX: usize = 512 << 10;

/// How batches of records are compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is Kafka's codec of that name")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// The options of a [`KafkaSink`](super::KafkaSink).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KafkaSinkOptions {
    /// The cluster, and how to log in to it.
    pub connection: Connection,
    /// The topic, as a template.
    pub topic: String,
    /// A header that overrides the topic. Default: none.
    pub topic_header: Option<String>,
    /// The record's key, as a template. Default: none.
    pub key: Option<String>,
    /// A header that overrides the key. Default: none.
    pub key_header: Option<String>,
    /// Whether an event from a Kafka source keeps its record's key, if neither `key` nor
    /// `key_header` is given. Default: true.
    pub keeps_keys: bool,
    /// The partition of every record. Default: the one that the Java client chooses for the key.
    pub partition: Option<i32>,
    /// A header that overrides the partition. Default: none.
    pub partition_header: Option<String>,
    /// A header with the record's time in milliseconds. Default: the time received is used.
    pub timestamp_header: Option<String>,
    /// The event's headers that the record gets. Default: none.
    pub copy_headers: CopyHeaders,
    /// What a record's value holds. Default: the event's body.
    pub format: ValueFormat,
    /// How the time of an event is found. Default: its `timestamp` header or else the time
    /// received, in UTC.
    pub time: TimeOptions,
    /// How batches of records are compressed. Default: LZ4.
    pub compression: Compression,
    /// The most bytes in a record. A larger event becomes a dead letter. Default: 1 MiB.
    pub record_bytes_max: usize,
    /// With this many bytes in flight, the sink takes no more events. Default: 32 MiB.
    pub memory_bytes: usize,
}

impl KafkaSinkOptions {
    /// The defaults, for this cluster and topic.
    pub fn new(connection: Connection, topic: impl Into<String>) -> Self {
        Self {
            connection,
            topic: topic.into(),
            topic_header: None,
            key: None,
            key_header: None,
            keeps_keys: true,
            partition: None,
            partition_header: None,
            timestamp_header: None,
            copy_headers: CopyHeaders::default(),
            format: ValueFormat::Body,
            time: TimeOptions::default(),
            compression: Compression::Lz4,
            record_bytes_max: 1 << 20,
            memory_bytes: 32 << 20,
        }
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        let is_in_range = (1000..=1_000_000_000).contains(&self.record_bytes_max);
        require(is_in_range, "max_record_size", "give a size from 1KB to 1GB")?;
        require(self.partition.unwrap_or(0) >= 0, "partition", "give a whole number, 0 or more")?;
        let defaults = [
            ("compression.type", &*format!("{:?}", self.compression).to_lowercase()),
            ("message.max.bytes", &self.record_bytes_max.to_string()),
            ("batch.size", &self.record_bytes_max.min(BATCH_BYTES_MAX).to_string()),
            // As in the Java client, so that a key has the same partition with either client.
            ("partitioner", "murmur2_random"),
            // The sink enforces `memory_bytes` itself.
            ("queue.buffering.max.messages", "0"),
            ("queue.buffering.max.kbytes", "2147483647"),
        ];
        let fixed = [
            ("enable.idempotence", "true"),
            ("acks", "all"),
            ("retries", "2147483647"),
            // A record that timed out may have been stored, so sending it again could duplicate it.
            ("message.timeout.ms", "0"),
            ("delivery.report.only.error", "false"),
        ];
        kafka::client_config(&self.connection, RDKafkaType::RD_KAFKA_PRODUCER, &defaults, &fixed)
    }
}
