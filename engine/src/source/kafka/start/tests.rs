use super::Anomaly::{Deleted, Truncated, Unrecognized};
use super::*;
use StartAt::{Earliest, Latest};

const NO_EPOCH: i32 = -1;
/// The fingerprints of the partition's records, and of one that it does not have.
const OURS: u64 = 1;
const OTHER: u64 = 2;

fn cursor(offset: i64, epoch: i32) -> PartitionCursor {
    PartitionCursor { offset, epoch: (epoch != NO_EPOCH).then_some(epoch) }
}

/// The partition has the offsets 10 to 99. Epoch 2 wrote those below 60, and epoch 5 the others.
/// Offset 79 is a transaction's marker.
fn fetch_first(FetchAt(at): FetchAt) -> Option<RecordId> {
    let offset = match at.epoch {
        Some(..2 | 6..) => 10,
        Some(2..5) => at.offset.min(60),
        Some(5) | None => at.offset,
    };
    let offset = offset + i64::from(offset == 79);
    let epoch = if offset < 60 { 2 } else { 5 };
    (offset < 100).then_some(RecordId { cursor: cursor(offset, epoch), fingerprint: OURS })
}

/// `group` and `log` have the next offset and the epoch, and `log` also a fingerprint.
fn start(
    group: Option<(i64, i32)>,
    log: Option<(i64, i32, u64)>,
    start_at: StartAt,
) -> (i64, Option<Anomaly>) {
    let mut evidence = StartEvidence {
        oldest: cursor(10, 2),
        end: cursor(100, 5),
        group: group.map(|(offset, epoch)| cursor(offset, epoch)),
        last_read: log.map(|(next, epoch, fingerprint)| RecordId {
            cursor: cursor(next - 1, epoch),
            fingerprint,
        }),
        fetched: Vec::new(),
    };
    loop {
        match evidence.decide(start_at) {
            Err(wanted) => evidence.fetched.push(fetch_first(wanted)),
            Ok(PartitionStart { cursor, anomaly, .. }) => {
                let is_confirmed = cursor.epoch == Some(5) || cursor.offset <= 60;
                assert!(cursor.epoch.is_some() && is_confirmed, "{cursor:?} for {evidence:?}");
                return (cursor.offset, anomaly);
            }
        }
    }
}

#[test]
fn an_intact_partition_starts_at_the_later_offset() {
    assert_eq!(start(None, None, Earliest), (10, None));
    assert_eq!(start(None, None, Latest), (100, None));
    assert_eq!(start(Some((40, NO_EPOCH)), None, Latest), (40, None));
    assert_eq!(start(Some((40, 2)), Some((50, 2, OURS)), Earliest), (50, None));
    assert_eq!(start(None, Some((50, 2, OURS)), Latest), (50, None));
    assert_eq!(start(Some((70, 5)), Some((50, 2, OURS)), Earliest), (70, None));
    assert_eq!(start(Some((60, 2)), Some((60, 2, OURS)), Earliest), (60, None));
    assert_eq!(start(Some((80, 5)), Some((79, 5, OURS)), Earliest), (80, None));
    assert_eq!(start(Some((100, NO_EPOCH)), Some((100, NO_EPOCH, OURS)), Earliest), (100, None));
}

#[test]
fn deleted_offsets_count_only_if_they_were_unread() {
    assert_eq!(start(Some((3, 2)), Some((4, 2, OURS)), Latest), (10, Some(Deleted(4))));
    assert_eq!(start(Some((3, 2)), None, Latest), (10, Some(Deleted(3))));
    assert_eq!(start(Some((10, 2)), Some((9, 2, OURS)), Latest), (10, None));
}

#[test]
fn a_truncated_partition_starts_where_the_logs_diverge() {
    for next in [61, 62, 90, 100, 101, 150] {
        let expected = (60, Some(Truncated(next)));
        assert_eq!(start(Some((next, 2)), Some((next, 2, OTHER)), Latest), expected);
        assert_eq!(start(Some((next, NO_EPOCH)), Some((next, 2, OTHER)), Latest), expected);
        assert_eq!(start(Some((next, 3)), None, Latest), expected);
        assert_eq!(start(Some((next, 2)), Some((next + 9, 2, OTHER)), Latest), expected);
    }
    // Another agent has read further since the truncation.
    assert_eq!(start(Some((90, 5)), Some((90, 2, OTHER)), Earliest), (90, None));
    assert_eq!(start(Some((70, 5)), Some((90, 2, OTHER)), Earliest), (70, Some(Unrecognized)));
}

#[test]
fn without_a_sign_of_where_the_logs_diverge_nothing_is_skipped() {
    let from_oldest = (10, Some(Unrecognized));
    assert_eq!(start(Some((90, NO_EPOCH)), Some((90, NO_EPOCH, OTHER)), Latest), from_oldest);
    assert_eq!(start(Some((90, 5)), Some((90, 5, OTHER)), Latest), from_oldest);
    assert_eq!(start(Some((120, NO_EPOCH)), None, Latest), from_oldest);
    assert_eq!(start(Some((120, 5)), None, Latest), from_oldest);
    assert_eq!(start(Some((90, 9)), None, Latest), from_oldest);
    assert_eq!(start(None, Some((90, 2, OTHER)), Latest), from_oldest);
    assert_eq!(start(Some((40, NO_EPOCH)), Some((90, 9, OTHER)), Latest), (40, Some(Unrecognized)));
}
