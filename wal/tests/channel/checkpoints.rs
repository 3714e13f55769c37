//! What an update costs, and what the checkpoints hold after many of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use logweir_wal::sim::Call;
use logweir_wal::{Error, Positions, Transaction, Update};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fixture::*;

fn memo(key: impl ToString, value: &[u8]) -> Update {
    Update { memos: [(key.to_string(), value.into())].into(), ..Update::default() }
}

/// Every update used to write all consumers, their states and all progress again.
#[test]
fn an_update_writes_what_it_changed_however_large_the_state_is() {
    let mut folder = Folder::new();
    (folder.options.bytes_max, folder.options.segment_bytes) = (1 << 30, 1 << 24);
    let channel = folder.open();
    let mut put = transaction(0..100_000);
    (0..2000).for_each(|file| put.set_progress(&format!("tail/logs/{file}"), &[1; 100]));
    channel.commit(&mut put).unwrap();
    let mut consumers = Vec::from_iter((0..50).map(|n| channel.consumer(&n.to_string()).unwrap()));
    let scattered: Positions = (1..100_000).step_by(2).collect();
    for consumer in &mut consumers {
        consumer
            .record(Update { acknowledge: scattered.clone(), ..memo("a", &[7; 9000]) })
            .unwrap();
    }

    // The state now takes over a megabyte, and each file may be due to start over once.
    let before = folder.disk.written_bytes("");
    for position in 1..=1000 {
        consumers[position % 50].acknowledge(&(2 * position as u64..).take(1).collect()).unwrap();
    }
    let written = folder.disk.written_bytes("") - before;
    assert!(written < 4 << 20, "{written}");
    let restarted = folder.copy().open();
    assert_eq!(restarted.status().consumers, channel.status().consumers);
    assert_eq!(restarted.progress_under("tail/").len(), 2000);
}

#[test]
fn skipping_writes_nothing_until_another_update_or_a_release() {
    let folder = Folder::new();
    let channel = folder.open();
    let [mut sink, mut other] = ["sink", "other"].map(|name| channel.consumer(name).unwrap());
    put(&channel, 6);
    let syncs = folder.disk.count(Call::Sync, CHECKPOINT);
    sink.skip(&(0..2).into()).unwrap();
    assert_eq!((sink.backlog(), folder.disk.count(Call::Sync, CHECKPOINT)), (4, syncs));
    assert_eq!(pending(&folder.copy().open()), list(0..6));

    other.acknowledge(&(0..6).into()).unwrap();
    assert_eq!(pending(&folder.copy().open()), list(2..6));
    sink.skip(&(2..4).into()).unwrap();
    assert_eq!(channel.status().kept, 4..6);
    sink.skip(&(4..5).into()).unwrap();
    channel.store_skipped().unwrap();
    assert_eq!(pending(&folder.copy().open()), [5]);
    assert!(matches!(sink.skip(&(6..7).into()), Err(Error::Invalid(_))));
}

#[test]
fn what_an_update_without_space_carried_along_is_stored_by_the_next() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut sink = channel.consumer("sink").unwrap();
    let mut put = transaction(0..2);
    put.set_progress("read", b"2");
    channel.commit(&mut put).unwrap();
    sink.skip(&(0..1).into()).unwrap();
    folder.disk.fail_with(std::io::ErrorKind::StorageFull, &[Call::Allocate], "");
    assert!(matches!(sink.record(memo("large", &[1; 1 << 20])), Err(Error::Io { .. })));
    sink.record(memo("small", b"1")).unwrap();

    let killed = folder.copy();
    let restarted = killed.open();
    assert_eq!((pending(&restarted), restarted.progress("read")), (vec![1], Some(b"2".into())));
    let memos = restarted.consumer("sink").unwrap().memos_under("");
    assert_eq!(memos, [("small".into(), Arc::from(&b"1"[..]))]);
}

#[test]
fn an_overdraft_passes_the_cap_and_takes_only_half_of_the_reserved_space() {
    let folder = Folder::new();
    let channel = folder.open();
    let end = fill(&channel);
    let overdraw = || {
        let mut put: Transaction = next(&channel, 4);
        put.allow_overdraft();
        channel.try_commit(&mut put)
    };
    assert_eq!(overdraw().unwrap(), end..end + 4);
    assert!(matches!(channel.try_commit(&mut next(&channel, 4)), Err(Error::Full { .. })));
    folder.disk.set_free_bytes(|| BYTES_MAX / 4);
    assert!(matches!(overdraw(), Err(Error::Full { .. })));
    assert_eq!(pending(&channel), list(0..end + 4));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    /// The values are large enough for each file to start over several times.
    #[test]
    fn either_copy_alone_is_at_most_one_update_behind(
        updates in prop::collection::vec((0..6_u8, prop::sample::select(vec![0, 10, 5000, 40_000])), 30..60),
    ) {
        let folder = Folder::new();
        let mut sink = folder.open().consumer("sink").unwrap();
        let mut model = BTreeMap::<String, Arc<[u8]>>::new();
        for (number, (key, len)) in updates.into_iter().enumerate() {
            let (before, update) = (Vec::from_iter(model.clone()), memo(key, &vec![number as u8; len]));
            model.extend(update.memos.clone());
            model.retain(|_, value| !value.is_empty());
            sink.record(update).unwrap();

            let memos = |folder: Folder| folder.open().consumer("sink").unwrap().memos_under("");
            let now = Vec::from_iter(model.clone());
            prop_assert!(memos(folder.copy()) == now);
            let [a, b] = CHECKPOINTS.map(|name| {
                let killed = folder.copy();
                edit(&killed.path(name), Vec::clear);
                memos(killed)
            });
            prop_assert!((a == now && b == before) || (a == before && b == now));
        }
    }
}
