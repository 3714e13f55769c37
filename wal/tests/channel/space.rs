//! Reuse of segments, the cap, and a disk that fills.

use std::io::ErrorKind;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use logweir_wal::sim::Call;
use logweir_wal::{Channel, Error};

use crate::fixture::*;

#[test]
fn old_frames_in_a_reused_segment_are_never_replayed() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    for position in 0..20 {
        put(&channel, 1);
        assert_eq!(pending(&folder.copy().open()), [position]);
        drain(&mut consumer);
    }
    assert!(folder.disk.count(Call::Rename, SEGMENT) > 0, "no segment was reused");
}

#[test]
fn a_held_batch_is_never_overwritten() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    put(&channel, FRAMES_PER_SEGMENT);
    let batch = consumer.take(10).unwrap();
    consumer.acknowledge(&batch.positions()).unwrap();
    for _ in 0..40 {
        put(&channel, 1);
        drain(&mut consumer);
    }
    assert!(batch.iter().map(|event| event.body()).eq((0..FRAMES_PER_SEGMENT).map(body)));
}

#[test]
fn a_drained_log_shrinks_to_three_segments_and_on_closing_to_none() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 50);
    drain(&mut channel.consumer("sink").unwrap());
    assert_eq!(folder.segment_bytes(), 3 * SEGMENT_BYTES);
    drop(channel);
    assert_eq!(folder.segment_bytes(), 0);
}

#[test]
fn a_commit_waits_at_the_cap_until_a_consumer_catches_up() {
    let folder = Folder::new();
    let channel = folder.open();
    let end = fill(&channel);
    assert_eq!(folder.segment_bytes(), BYTES_MAX);
    thread::scope(|scope| {
        let waiting = spawn_until_blocked(scope, || {
            channel.commit_timeout(&mut transaction(end..end + 1), TIMEOUT)
        });
        channel.consumer("sink").unwrap().acknowledge(&(0..FRAMES_PER_SEGMENT).into()).unwrap();
        assert_eq!(waiting.join().unwrap().unwrap(), end..end + 1);
    });
    assert_eq!(folder.segment_bytes(), BYTES_MAX);
}

#[test]
fn restarts_at_the_cap_do_not_grow_the_log() {
    let mut folder = Folder::new();
    let mut end = 0;
    for round in 0..6 {
        let channel = folder.open();
        end = fill(&channel);
        assert_eq!(folder.segment_bytes(), BYTES_MAX);
        if round % 2 == 0 {
            folder = folder.copy();
        }
    }
    assert_eq!(pending(&folder.open()), list(0..end));
}

#[test]
fn only_the_consumer_that_pins_a_filling_log_is_asked_to_finish() {
    let folder = Folder::new();
    let channel = folder.open();
    let [mut pinning, mut prompt, behind] =
        ["pinning", "prompt", "behind"].map(|name| channel.consumer(name).unwrap());
    put(&channel, 8 * FRAMES_PER_SEGMENT);
    take_all(&mut pinning);
    assert_eq!(pinning.finish_wanted_below(), None);

    put(&channel, 5 * FRAMES_PER_SEGMENT);
    drain(&mut prompt);
    assert_eq!((prompt.finish_wanted_below(), behind.finish_wanted_below()), (None, None));
    let wanted_below = pinning.finish_wanted_below().unwrap();
    pinning.acknowledge(&(0..wanted_below).into()).unwrap();
    assert_eq!(pinning.finish_wanted_below(), None);
}

/// Runs a consumer that acknowledges only on request, until a commit of `count` events is through.
fn commit_past_a_reluctant_consumer(channel: &Channel, count: u64) {
    let mut consumer = channel.consumer("sink").unwrap();
    let end = channel.status().kept.end + count;
    thread::scope(|scope| {
        scope.spawn(|| channel.commit_timeout(&mut next(channel, count), TIMEOUT).unwrap());
        while take_all(&mut consumer).last() != Some(&(end - 1)) {
            match consumer.finish_wanted_below() {
                Some(wanted_below) => consumer.acknowledge(&(0..wanted_below).into()).unwrap(),
                None => wait_for_wake_up(&mut consumer),
            }
        }
    });
}

#[test]
fn a_transaction_that_needs_the_whole_log_gets_it() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 9);
    commit_past_a_reluctant_consumer(&channel, 101);
    assert!(folder.segment_bytes() <= BYTES_MAX);
}

#[test]
fn a_lower_cap_and_another_segment_size_let_the_backlog_drain() {
    let mut folder = Folder::closed_with(60);
    folder.options.bytes_max = BYTES_MAX / 2;
    commit_past_a_reluctant_consumer(&folder.open(), 1);

    (folder.options.bytes_max, folder.options.segment_bytes) = (BYTES_MAX, 2 * SEGMENT_BYTES);
    let channel = folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    assert_eq!(drain(&mut consumer).last(), Some(&60));
    put(&channel, 30);
    assert_eq!(drain(&mut consumer), list(61..91));
}

#[test]
fn the_log_leaves_the_free_space_floor_alone() {
    let mut folder = Folder::new();
    folder.options.free_bytes_min = 2 * SEGMENT_BYTES;
    let channel = folder.open();
    put(&channel, 4 * FRAMES_PER_SEGMENT);
    folder.disk.set_free_bytes(|| 3 * SEGMENT_BYTES - 1);
    assert_eq!(fill(&channel), 4 * FRAMES_PER_SEGMENT);
    folder.disk.set_free_bytes(|| 3 * SEGMENT_BYTES);
    put(&channel, 1);
}

#[test]
fn spare_segments_are_given_up_when_the_disk_fills() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 8 * FRAMES_PER_SEGMENT);
    channel.consumer("sink").unwrap().acknowledge(&(0..2 * FRAMES_PER_SEGMENT).into()).unwrap();
    assert_eq!(folder.segments().len(), 8);
    folder.disk.set_free_bytes(|| 0);
    fill(&channel);
    assert_eq!(folder.segments().len(), 6);
}

#[test]
fn a_failed_allocation_is_waiting_and_asks_consumers_to_finish() {
    for kind in [ErrorKind::StorageFull, ErrorKind::QuotaExceeded] {
        let folder = Folder::new();
        let channel = folder.open();
        let mut consumer = channel.consumer("sink").unwrap();
        put(&channel, 5);
        folder.disk.fail_with(kind, &[Call::Allocate], "");
        assert_eq!((fill(&channel), folder.segments().len()), (8, 2));

        take_all(&mut consumer);
        let wanted_below = consumer.finish_wanted_below().unwrap();
        consumer.acknowledge(&(0..wanted_below).into()).unwrap();
        let end = fill(&channel);
        assert!(end > 8, "the released segment needs no allocation");

        let mut put = next(&channel, 1);
        let mut waiting = Box::pin(channel.commit_async(&mut put));
        assert!(block_on(poll_once(&mut waiting)).is_none());
        channel.try_commit(&mut next(&channel, 1)).unwrap_err();
        folder.disk.heal();
        assert_eq!(block_on(waiting).unwrap(), end..end + 1);
    }
}

#[test]
fn a_large_transaction_that_waits_does_not_fill_the_log_with_empty_space() {
    let folder = Folder::new();
    let channel = folder.open();
    for _ in 0..30 {
        put(&channel, 1);
        assert!(matches!(channel.try_commit(&mut next(&channel, 146)), Err(Error::Full { .. })));
    }
    assert_eq!(channel.status().kept_bytes, folder.segment_bytes());
    assert_eq!(pending(&folder.copy().open()), list(0..30));
}

#[test]
fn a_small_commit_is_not_refused_for_a_large_one_in_its_group() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut transactions = [0..1, 1..147, 1..2].map(transaction);
    let [mut first, mut large, mut small] = transactions
        .each_mut()
        .map(|put| Box::pin(channel.commit_timeout_async(put, Duration::ZERO)));
    folder.disk.hold_next(Call::Sync, SEGMENT);
    assert!(block_on(poll_once(&mut first)).is_none());
    folder.disk.wait_until_held();
    assert!(block_on(poll_once(&mut large)).is_none() && block_on(poll_once(&mut small)).is_none());
    folder.disk.release();
    assert!(matches!(block_on(large), Err(Error::Full { .. })));
    assert_eq!(block_on(small).unwrap(), 1..2);
}
