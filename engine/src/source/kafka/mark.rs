//! What the log keeps of a partition: its last record that was read.

use logweir_sinks::BoxError;
use rdkafka::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::SourceContext;

const VERSION: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark {
    pub offset: i64,
    /// Tells the record from the one at that offset in a recreated topic, or in another cluster.
    fingerprint: u64,
}

impl Mark {
    pub(super) fn of(record: &impl Message) -> Self {
        let time = record.timestamp().to_millis().unwrap_or(-1).cast_unsigned();
        let fingerprint = xxh3_64_with_seed(record.payload().unwrap_or_default(), time);
        Self { offset: record.offset(), fingerprint }
    }

    pub(super) fn next_offset(self) -> i64 {
        self.offset.saturating_add(1)
    }

    /// The progress key. No topic has a `/` in its name.
    pub(super) fn key(context: &SourceContext, group: &str, topic: &str, partition: i32) -> String {
        format!("kafka/{}/{group}/{topic}/{partition}", context.name())
    }

    pub(super) fn encode(self) -> Vec<u8> {
        [&[VERSION][..], &self.offset.to_le_bytes(), &self.fingerprint.to_le_bytes()].concat()
    }

    pub(super) fn load(context: &SourceContext, key: &str) -> Result<Option<Self>, BoxError> {
        let decode = |bytes: Vec<u8>| {
            let ([offset, fingerprint], []) = bytes.strip_prefix(&[VERSION])?.as_chunks() else {
                return None;
            };
            let offset = i64::from_le_bytes(*offset);
            Some(Self { offset, fingerprint: u64::from_le_bytes(*fingerprint) })
        };
        let unknown = || {
            format!("this release cannot read the log's {key}; run the release that wrote it")
                .into()
        };
        context.channel.progress(key).map(|bytes| decode(bytes).ok_or_else(unknown)).transpose()
    }
}
