//! The progress that the log stores for a partition: the [`RecordId`] of the last record read.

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
pub(super) struct RecordId {
    pub cursor: PartitionCursor,
    /// Distinguishes the record from one at the same offset in a recreated topic or another cluster.
    pub fingerprint: u64,
}

impl RecordId {
    pub(super) fn of(record: &BorrowedMessage<'_>) -> Self {
        let time = record.timestamp().to_millis().unwrap_or(-1).cast_unsigned();
        let fingerprint = xxh3_64_with_seed(record.payload().unwrap_or_default(), time);
        Self {
            cursor: PartitionCursor { offset: record.offset(), epoch: raw::epoch_of(record) },
            fingerprint,
        }
    }

    /// Where reading continues after this record.
    pub(super) fn next(self) -> PartitionCursor {
        PartitionCursor { offset: self.cursor.offset.saturating_add(1), ..self.cursor }
    }

    /// The partition's progress key. It is unambiguous, since a topic's name cannot contain a `/`.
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
        let Some(bytes) = context.channel.progress(key) else { return Ok(None) };
        let unknown =
            || format!("this release cannot read the log's {key}; run the release that wrote it");
        Ok(Some(Self::decode(&bytes).ok_or_else(unknown)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_of_both_versions_is_read_and_no_other() {
        let last_read =
            |epoch| RecordId { cursor: PartitionCursor { offset: 258, epoch }, fingerprint: 7 };
        let old = b"\x01\x02\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0";
        let new = b"\x02\x02\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x05\0\0\0";
        assert_eq!(RecordId::decode(old), Some(last_read(None)));
        assert_eq!(RecordId::decode(new), Some(last_read(Some(5))));
        assert_eq!(last_read(Some(5)).encode(), new);
        assert_eq!(RecordId::decode(&last_read(None).encode()), Some(last_read(None)));
        for wrong in [&[][..], &new[..20], &[b"\x03", &new[1..]].concat()] {
            assert_eq!(RecordId::decode(wrong), None);
        }
    }
}
