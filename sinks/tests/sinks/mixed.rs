//! Failures, restarts, tight limits and changing schemas, all at once and in any order.

use logweir_sinks::OnMismatch;
use logweir_wal::sim::Call::{self, *};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, numbered, seconds};

#[derive(Debug, Clone)]
enum Action {
    Put { count: u64, partitions: u64 },
    PutField { key: u8, value: &'static str },
    PutGarbage,
    Wait(u64),
    Fail(Call, &'static str),
    Heal,
    Restart { path: &'static str },
}

fn action() -> impl Strategy<Value = Action> {
    let calls = select(&[Create, Write, Sync, SyncDir, Len, Rename, RenameReply, Remove][..]);
    let values = select(&["1", "1.5", "9007199254740993", r#""x""#, "[]", r#"{"a":[1]}"#][..]);
    prop_oneof![
        6 => (1..300_u64, 1..8_u64).prop_map(|(count, partitions)| Action::Put { count, partitions }),
        4 => (0..3_u8, values).prop_map(|(key, value)| Action::PutField { key, value }),
        1 => Just(Action::PutGarbage),
        3 => select(&[1, 10, 300][..]).prop_map(Action::Wait),
        2 => (calls, select(&["/out/", "/p=1", "/dead-letters/"][..]))
            .prop_map(|(call, part)| Action::Fail(call, part)),
        2 => Just(Action::Heal),
        1 => select(&["out/p=%{p}", "out/%{p}"][..]).prop_map(|path| Action::Restart { path }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_event_ends_in_exactly_one_file_or_dead_letter(
        actions in prop::collection::vec(action(), 1..30),
        count in prop::option::of(20..200_u64),
        size_bytes in prop::option::of(2000..20_000_u64),
        stripe_bytes in select(&[500, 5000, 1 << 20][..]),
        memory_bytes in select(&[16 << 10, 128 << 10, 64 << 20][..]),
        open_files_max in 1..5_usize,
        on_mismatch in select(&[OnMismatch::Rescue, OnMismatch::DeadLetter, OnMismatch::Ignore][..]),
    ) {
        let mut rig = Rig::new("out/p=%{p}");
        rig.set_stripe_bytes(stripe_bytes);
        (rig.options.roll.count, rig.options.roll.size_bytes) = (count, size_bytes);
        (rig.options.memory_bytes, rig.options.open_files_max) = (memory_bytes, open_files_max);
        rig.options.tables.on_mismatch = on_mismatch;
        for action in actions {
            // An event's id is its position, which is all that a dead letter is sure to have.
            let next = rig.channel.status().kept.end;
            match action {
                Action::Put { count, partitions } => {
                    rig.put((next..next + count).map(|id| numbered(id, partitions)));
                }
                Action::PutField { key, value } => {
                    rig.put([format!(r#"{{"id":{next},"p":1,"k{key}":{value}}}"#)]);
                }
                Action::PutGarbage => rig.put(["garbage"]),
                Action::Wait(time) => rig.clock.advance(seconds(time)),
                Action::Fail(call, part) => rig.disk.fail(&[call], part),
                Action::Heal => rig.disk.heal(),
                Action::Restart { path } => {
                    rig.restart();
                    rig.options.path = path.into();
                }
            }
            rig.keep_up();
        }
        rig.disk.heal();
        rig.drain();

        let mut ids = rig.ids_in("out");
        ids.extend(rig.dead_letters().iter().map(|letter| letter["position"].as_u64().unwrap()));
        ids.sort();
        prop_assert!(ids.into_iter().eq(0..rig.channel.status().kept.end));
        prop_assert!(rig.disk.open_max("/.part-") <= open_files_max + 1, "{} open", rig.disk.open_max("/.part-"));
        prop_assert!(rig.row_counts().iter().all(|rows| (1..=count.unwrap_or(u64::MAX)).contains(rows)));
    }
}
