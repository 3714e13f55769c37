//! Taking, acknowledging, intents, and what consumers hold.

use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use logweir_wal::sim::Call;
use logweir_wal::{Error, Positions, Update};

use crate::fixture::*;

#[test]
fn exactly_the_unacknowledged_come_again_after_a_rollback_or_a_kill() {
    let folder = Folder::closed_with(10);
    let mut consumer = folder.open().consumer("sink").unwrap();
    assert_eq!(consumer.take(3).unwrap().positions(), Positions::from(0..3));
    consumer.acknowledge(&[0, 2, 5, 6, 9].into_iter().collect()).unwrap();
    assert_eq!(list(consumer.untaken().unwrap().iter()), [3, 4, 7, 8]);
    assert_eq!(take_all(&mut consumer), [3, 4, 7, 8]);

    consumer.rollback();
    assert_eq!(take_all(&mut consumer), [1, 3, 4, 7, 8]);
    assert_eq!((consumer.backlog(), consumer.acknowledged_count()), (5, 5));
    assert_eq!(pending(&folder.copy().open()), [1, 3, 4, 7, 8]);
}

#[test]
fn reading_by_position_takes_nothing() {
    let folder = Folder::closed_with(10);
    let mut consumer = folder.open().consumer("sink").unwrap();
    let (wanted, mut from, mut read) = ([1, 3, 8].into_iter().collect(), 0, Vec::new());
    while let Some(batch) = consumer.read(&wanted, from, 10).unwrap() {
        read.extend(batch.iter().map(|event| event.body().to_vec()));
        from = batch.end_position();
    }
    assert_eq!(read, [1, 3, 8].map(body));
    assert_eq!(take_all(&mut consumer), list(0..10));
}

#[test]
fn an_intent_holds_the_log_but_is_not_delivered_again() {
    let folder = Folder::closed_with(10);
    let channel = folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    let update = intend("file", 0..8);
    consumer.record(update.clone()).unwrap();
    consumer.rollback();
    assert_eq!(drain(&mut consumer), [8, 9]);
    assert_eq!(channel.status().kept, 0..10);

    let killed = folder.copy();
    let mut consumer = killed.open().consumer("sink").unwrap();
    assert_eq!(consumer.intents(), update.intend);
    assert!(take_all(&mut consumer).is_empty());
    consumer.record(fulfil("file")).unwrap();
    assert_eq!(consumer.channel().status().kept, 10..10);
}

#[test]
fn a_withdrawn_intent_comes_again_after_a_rollback() {
    let folder = Folder::closed_with(3);
    let mut consumer = folder.open().consumer("sink").unwrap();
    consumer.record(intend("file", [1])).unwrap();
    consumer.record(withdraw("file")).unwrap();
    assert_eq!(take_all(&mut consumer), [0, 2]);
    consumer.rollback();
    assert_eq!(take_all(&mut consumer), [0, 1, 2]);
}

#[test]
fn an_update_that_contradicts_the_log_changes_nothing() {
    let folder = Folder::closed_with(3);
    let mut consumer = folder.open().consumer("sink").unwrap();
    consumer.record(intend("file", [0])).unwrap();
    for wrong in [intend("file", [1]), intend("early", [3]), fulfil("other"), withdraw("other")] {
        let update = Update { acknowledge: (1..3).into(), state: Some([1].into()), ..wrong };
        assert!(matches!(consumer.record(update), Err(Error::Invalid(_))));
    }
    assert!(matches!(consumer.acknowledge(&(1..4).into()), Err(Error::Invalid(_))));
    assert_eq!((consumer.intents().len(), consumer.state().len()), (1, 0));
    assert_eq!(take_all(&mut consumer), [1, 2]);
}

#[test]
fn a_consumers_state_lasts_until_it_is_replaced() {
    let folder = Folder::closed_with(1);
    let mut consumer = folder.open().consumer("sink").unwrap();
    let larger_than_the_reserve = vec![7; 300 << 10];
    let state = Some(larger_than_the_reserve.clone().into());
    consumer.record(Update { state, ..Update::default() }).unwrap();
    drain(&mut consumer);
    let killed = folder.copy();
    assert!(*killed.open().consumer("sink").unwrap().state() == *larger_than_the_reserve);
}

#[test]
fn the_slowest_consumer_holds_the_log_until_it_is_removed() {
    let folder = Folder::closed_with(10);
    let channel = folder.open();
    channel.consumer("slow").unwrap().acknowledge(&(0..5).into()).unwrap();
    let mut fast = channel.consumer("fast").unwrap();
    assert_eq!(drain(&mut fast), list(4..10), "a new consumer starts at the oldest event kept");
    let status = channel.status();
    assert_eq!((status.kept, status.consumers["slow"].backlog), (4..10, 5));

    channel.remove_consumer("slow").unwrap();
    assert_eq!(channel.status().kept, 10..10);
}

#[test]
fn with_no_consumer_nothing_is_released() {
    let folder = Folder::closed_with(20);
    let channel = folder.open();
    drop(channel.consumer("brief").unwrap());
    channel.remove_consumer("brief").unwrap();
    put(&channel, 5);
    assert_eq!(pending(&channel), list(0..25));
}

#[test]
fn a_consumer_has_one_handle_and_dropping_it_rolls_back() {
    let folder = Folder::closed_with(2);
    let channel = folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    take_all(&mut consumer);
    assert!(matches!(channel.consumer("sink"), Err(Error::ConsumerInUse { .. })));
    assert!(matches!(channel.remove_consumer("sink"), Err(Error::ConsumerInUse { .. })));
    drop(consumer);
    assert_eq!(pending(&channel), [0, 1]);
}

#[test]
fn a_take_that_gives_up_takes_nothing() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    assert!(consumer.take_timeout(1, Duration::from_millis(2)).unwrap().is_none());
    assert!(block_on(poll_once(consumer.take_async(1))).is_none());
    thread::scope(|scope| {
        let taking = spawn_until_blocked(scope, || consumer.take(1));
        put(&channel, 1);
        assert_eq!(taking.join().unwrap().unwrap().end_position(), 1);
    });
}

#[test]
fn a_wake_up_before_the_wait_is_not_lost() {
    let folder = Folder::new();
    let mut consumer = folder.open().consumer("sink").unwrap();
    consumer.channel().wake_consumers();
    wait_for_wake_up(&mut consumer);
}

#[test]
fn a_rollback_does_not_overtake_a_cancelled_update() {
    let folder = Folder::closed_with(3);
    let mut consumer = folder.open().consumer("sink").unwrap();
    folder.disk.hold_next(Call::Sync, CHECKPOINT);
    let mut recording = Box::pin(consumer.record_async(intend("file", 0..2)));
    assert!(block_on(poll_once(&mut recording)).is_none());
    folder.disk.wait_until_held();
    drop(recording);

    thread::scope(|scope| {
        spawn_until_blocked(scope, || consumer.rollback());
        folder.disk.release();
    });
    assert_eq!(take_all(&mut consumer), [2]);
}
