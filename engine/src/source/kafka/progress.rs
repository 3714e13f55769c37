//! What the log keeps of a partition: its last record that was read.

use logweir_sinks::BoxError;
use logweir_sinks::net::kafka::raw;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::partitions::Place;
use crate::SourceContext;

const VERSION: u8 = 2;
const VERSION_WITHOUT_EPOCH: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark {
    pub place: Place,
    /// Tells the record from the one at that offset in a recreated topic, or in another cluster.
    pub fingerprint: u64,
}

impl Mark {
    pub(super) fn of(record: &BorrowedMessage<'_>) -> Self {
        let time = record.timestamp().to_millis().unwrap_or(-1).cast_unsigned();
        let fingerprint = xxh3_64_with_seed(record.payload().unwrap_or_default(), time);
        Self { place: Place { offset: record.offset(), epoch: raw::epoch_of(record) }, fingerprint }
    }

    /// Where reading goes on.
    pub(super) fn next(self) -> Place {
        Place { offset: self.place.offset.saturating_add(1), ..self.place }
    }

    /// The progress key. No topic has a `/` in its name.
    pub(super) fn key(context: &SourceContext, group: &str, topic: &str, partition: i32) -> String {
        format!("kafka/{}/{group}/{topic}/{partition}", context.name())
    }

    pub(super) fn encode(self) -> Vec<u8> {
        let (offset, epoch) = (self.place.offset, self.place.epoch.unwrap_or(-1));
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
        let place =
            Place { offset: i64::from_le_bytes(*offset), epoch: (epoch >= 0).then_some(epoch) };
        Some(Self { place, fingerprint: u64::from_le_bytes(*fingerprint) })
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
        let mark = |epoch| Mark { place: Place { offset: 258, epoch }, fingerprint: 7 };
        let old = b"\x01\x02\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0";
        let new = b"\x02\x02\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x05\0\0\0";
        assert_eq!(Mark::decode(old), Some(mark(None)));
        assert_eq!(Mark::decode(new), Some(mark(Some(5))));
        assert_eq!(mark(Some(5)).encode(), new);
        assert_eq!(Mark::decode(&mark(None).encode()), Some(mark(None)));
        for wrong in [&[][..], &new[..20], &[b"\x03", &new[1..]].concat()] {
            assert_eq!(Mark::decode(wrong), None);
        }
    }
}
