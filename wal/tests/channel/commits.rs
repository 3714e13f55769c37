//! Transactions, their progress, and the forms of a commit.

use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use logweir_wal::sim::Call;
use logweir_wal::{Channel, Error, Options, Transaction};

use crate::fixture::*;

#[test]
fn events_keep_their_bodies_headers_and_time_across_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Channel::open(dir.path(), Options::default()).unwrap();
    let headers = [("host", "wëb"), ("", ""), ("host", "second")];
    let mut put = Transaction::new();
    put.push_with_headers(b"\0\xff", headers);
    put.push(b"");
    put.set_received(-5);
    assert_eq!(open().commit(&mut put).unwrap(), 0..2);
    assert!(put.is_empty());

    let batch = open().consumer("sink").unwrap().take(10).unwrap();
    let [first, second] = batch.iter().collect::<Vec<_>>()[..] else { panic!("{batch:?}") };
    assert_eq!(first.body(), b"\0\xff");
    assert_eq!(first.headers().collect::<Vec<_>>(), headers);
    assert_eq!((first.header("host"), first.header("port")), (Some("wëb"), None));
    assert_eq!((second.len_bytes(), second.received_unix_nanos()), (0, -5));
}

#[test]
fn an_empty_transaction_writes_nothing() {
    let folder = Folder::new();
    assert_eq!(folder.open().commit(&mut Transaction::new()).unwrap(), 0..0);
    assert!(folder.segments().is_empty());
}

#[test]
fn progress_outlives_its_segment_a_kill_and_a_close() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut first = transaction(0..1);
    first.set_progress("kept", b"1");
    first.set_progress("forgotten", b"1");
    channel.commit(&mut first).unwrap();
    put(&channel, 20);
    drain(&mut channel.consumer("sink").unwrap());
    assert!(channel.status().kept.start > 0);

    let mut without_events = Transaction::new();
    without_events.set_progress("forgotten", b"");
    without_events.set_progress("late", b"2");
    assert_eq!(channel.commit(&mut without_events).unwrap(), 21..21);
    let killed = folder.copy();
    drop(channel);
    for channel in [killed.open(), folder.open()] {
        let progress = ["kept", "forgotten", "late"].map(|key| channel.progress(key));
        assert_eq!(progress, [Some(b"1".into()), None, Some(b"2".into())]);
    }
}

#[test]
fn a_transaction_larger_than_a_segment_gets_its_own() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 1);
    assert_eq!(channel.try_commit(&mut next(&channel, 50)).unwrap(), 1..51);
    put(&channel, 1);
    assert_eq!(pending(&folder.copy().open()), list(0..52));
}

#[test]
fn a_transaction_larger_than_the_log_is_handed_back() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut huge = transaction(0..200);
    assert!(matches!(channel.commit(&mut huge), Err(Error::TooLarge { .. })));
    assert_eq!(huge.len(), 200);
    put(&channel, 1);
    assert_eq!(pending(&channel), [0]);
}

#[test]
fn waiting_commits_share_a_sync_and_none_is_answered_or_seen_before_it() {
    let folder = Folder::new();
    let (channel, disk) = (folder.open(), &folder.disk);
    let mut consumer = channel.consumer("sink").unwrap();
    let mut transactions = [0..1, 1..2, 2..3, 3..4].map(transaction);
    let mut commits = transactions.iter_mut().map(|put| Box::pin(channel.commit_async(put)));

    disk.hold_next(Call::Sync, SEGMENT);
    let mut first = commits.next().unwrap();
    assert!(block_on(poll_once(&mut first)).is_none());
    disk.wait_until_held();
    let mut group: Vec<_> = commits.collect();
    assert!(group.iter_mut().all(|commit| block_on(poll_once(commit)).is_none()));
    assert!(take_all(&mut consumer).is_empty());

    disk.hold_next(Call::Sync, SEGMENT);
    disk.release();
    assert_eq!(block_on(first).unwrap(), 0..1);
    disk.wait_until_held();
    assert!(group.iter_mut().all(|commit| block_on(poll_once(commit)).is_none()));
    assert_eq!(take_all(&mut consumer), [0]);

    disk.release();
    let positions: Vec<_> = group.into_iter().map(|commit| block_on(commit).unwrap()).collect();
    assert_eq!(positions, [1..2, 2..3, 3..4]);
    assert_eq!(disk.count(Call::Sync, SEGMENT), 2);
}

#[test]
fn a_commit_cancelled_while_it_is_written_lands_whole() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut put = transaction(0..3);
    put.set_progress("offset", b"3");
    folder.disk.hold_next(Call::Sync, SEGMENT);
    assert!(block_on(poll_once(channel.commit_async(&mut put))).is_none());
    assert!(put.is_empty());

    folder.disk.wait_until_held();
    folder.disk.release();
    assert_eq!(channel.consumer("sink").unwrap().take(10).unwrap().len(), 3);
    assert_eq!(channel.progress("offset").unwrap(), b"3");
}

#[test]
fn a_commit_cancelled_while_it_waits_for_room_keeps_its_events() {
    let folder = Folder::new();
    let channel = folder.open();
    let end = fill(&channel);
    // The commit tries again now and then, and may be cancelled in the middle of a try.
    let mut kept = loop {
        let mut put = next(&channel, 1);
        let mut commit = Box::pin(channel.commit_async(&mut put));
        assert!(block_on(poll_once(&mut commit)).is_none());
        // Answers come in order, so after this one ours has its refusal.
        channel.try_commit(&mut next(&channel, 1)).unwrap_err();
        assert!(block_on(poll_once(&mut commit)).is_none());
        drop(commit);
        channel.try_commit(&mut next(&channel, 1)).unwrap_err();
        if !put.is_empty() {
            break put;
        }
    };
    drain(&mut channel.consumer("sink").unwrap());
    assert_eq!(channel.commit(&mut kept).unwrap(), end..end + 1);
}

#[test]
fn impatient_commits_hand_the_transaction_back_from_a_full_log() {
    let folder = Folder::new();
    let channel = folder.open();
    let end = fill(&channel);
    let (mut put, moment) = (next(&channel, 1), Duration::from_millis(5));
    let refusals = [
        channel.try_commit(&mut put),
        channel.commit_timeout(&mut put, moment),
        block_on(channel.commit_timeout_async(&mut put, Duration::ZERO)),
        block_on(channel.commit_timeout_async(&mut put, moment)),
    ];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Err(Error::Full { .. }))));

    let mut consumer = channel.consumer("sink").unwrap();
    drain(&mut consumer);
    put.push(&body(end + 1));
    channel.try_commit(&mut put).unwrap();
    assert_eq!(take_all(&mut consumer), [end, end + 1]);
}

#[test]
fn racing_senders_pass_through_a_small_log_once_each_and_in_order() {
    const EVENTS: u32 = 300;
    let folder = Folder::new();
    let channel = &folder.open();
    let mut consumer = channel.consumer("sink").unwrap();
    thread::scope(|scope| {
        for sender in 0..4 {
            scope.spawn(move || {
                let mut put = Transaction::new();
                for count in 0..EVENTS {
                    put.push([sender, count].map(u32::to_le_bytes).as_flattened());
                    match sender % 2 {
                        0 => channel.commit(&mut put).unwrap(),
                        _ => block_on(channel.commit_async(&mut put)).unwrap(),
                    };
                }
            });
        }
        let mut counts = [0; 4];
        while counts != [EVENTS; 4] {
            let batch = block_on(consumer.take_async(7)).unwrap();
            for event in batch.iter() {
                let count = &mut counts[usize::from(event.body()[0])];
                assert_eq!(event.body()[4..], count.to_le_bytes());
                *count += 1;
            }
            block_on(consumer.acknowledge_async(&batch.positions())).unwrap();
        }
    });
    assert_eq!(consumer.backlog(), 0);
}

#[test]
fn closing_ends_every_wait() {
    let folder = Folder::new();
    let channel = folder.open();
    fill(&channel);
    let mut consumer = channel.consumer("sink").unwrap();
    take_all(&mut consumer);
    thread::scope(|scope| {
        let taking = spawn_until_blocked(scope, || consumer.take(1).unwrap_err());
        let putting =
            spawn_until_blocked(scope, || channel.commit(&mut transaction(0..1)).unwrap_err());
        channel.close().unwrap();
        assert!(matches!(taking.join().unwrap(), Error::Closed));
        assert!(matches!(putting.join().unwrap(), Error::Closed));
    });
}
