//! What the log keeps of a partition: its last record that was read.

use logweir_sinks::BoxError;
use logweir_sinks::net::kafka::raw;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::partitions::PartitionCursor;
use crate::SourceContext;

const VERSION: u8 = 2;
const VERSION_WITHOUT_EPOCH: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct LastRecord {
    pub cursor: PartitionCursor,
    /// Tells the record from the one at that offset in a recreated topic, or in another cluster.
    pub fingerprint: u64,
}

impl LastRecord {
    pub(super) fn of(record: &BorrowedMessage<'_>) -> Self {
        let time = record.timestamp().to_millis().unwrap_or(-1).cast_unsigned();
        let fingerprint = xxh3_64_with_seed(record.payload().unwrap_or_default(), time);
        Self {
            cursor: PartitionCursor { offset: record.offset(), epoch: raw::epoch_of(record) },
            fingerprint,
        }
    }

    /// Where reading goes on.
    pub(super) fn next(self) -> PartitionCursor {
        PartitionCursor { offset: self.cursor.offset.saturating_add(1), ..self.cursor }
    }

    /// The progress key. No topic has a `/` in its name.
    pub(super) fn key(context: &SourceContext, group: &str, topic: &str, partition: i32) -> String {
        format!("kafka/{}/{group}/{topic}/{partition}", context.name())
    }

    pub(super) fn encode(self) -> Vec<u8> {
        let (offset, epoch) = (self.cursor.offset, self.cursor.epoch.unwrap_or(-1));
        let fingerprint = self.fingerprint.to_le_bytes();
        [&[VERSION][..], &offset.to_le_bytes(), &fingerprint, &epoch.to_le_bytes()].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (version, rest) = bytes.split_first()?;
        let ([offset, fingerprint], rest) = rest.as_chunks() else { return None };
        let epoch = match (*version, rest) {
            (VERSION_WITHOUT_EPOCH, []) => -1,
            (VERSION, epoch) => i32::from_le_bytes(epoch.try_into().ok()?),
            _ => return None,
        };
        let cursor = PartitionCursor {
            offset: i64::from_le_bytes(*offset),
            epoch: (epoch >= 0).then_some(epoch),
        };
        Some(Self { cursor, fingerprint: u64::from_le_bytes(*fingerprint) })
    }

    pub(super) fn load(context: &SourceContext, key: &str) -> Result<Option<Self>, BoxError> {
        let unknown = || {
            format!("this release cannot read the log's {key}; run the release that wrote it")
                .into()
        };
        let decode = |bytes: Vec<u8>| Self::decode(&bytes).ok_or_else(unknown);
        context.channel.progress(key).map(decode).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_of_both_versions_are_read_and_no_others() {
        let last_read =
            |epoch| LastRecord { cursor: PartitionCursor { offset: 258, epoch }, fingerprint: 7 };
        let old = b"\x01\x02\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0";
        let new = b"\x02\x02\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x05\0\0\0";
        assert_eq!(LastRecord::decode(old), Some(last_read(None)));
        assert_eq!(LastRecord::decode(new), Some(last_read(Some(5))));
        assert_eq!(last_read(Some(5)).encode(), new);
        assert_eq!(LastRecord::decode(&last_read(None).encode()), Some(last_read(None)));
        for wrong in [&[][..], &new[..20], &[b"\x03", &new[1..]].concat()] {
            assert_eq!(LastRecord::decode(wrong), None);
        }
    }
}
