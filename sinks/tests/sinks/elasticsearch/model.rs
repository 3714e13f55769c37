//! Random refusals, lost replies and restarts, checked against what the events mean.

use std::collections::BTreeMap;

use logweir_sinks::Goal;
use logweir_sinks::elasticsearch::{Action, Mapper, Operation};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::rig::IndexRig;
use super::server::{BLOCKED, CREATED, REJECTED, Reply, Script, UNMAPPABLE};
use crate::rig::seconds;

/// The ids that an event writes to.
type Ids = Vec<u8>;

fn moody(seed: u64) -> impl Script {
    move |number, items| {
        let die = |at: usize| xxh3_64_with_seed(format!("{number} {at}").as_bytes(), seed) % 16;
        let answer = |at| match die(at) {
            0 => UNMAPPABLE,
            1..5 => REJECTED,
            5..8 => BLOCKED,
            _ => CREATED,
        };
        let answers = (0..items.len()).map(answer).collect();
        match die(items.len()) {
            0 => Reply::HangUp,
            1 | 2 => Reply::CutOff(answers),
            3 => Reply::Whole(429, String::new()),
            _ => Reply::Items(answers),
        }
    }
}

fn to_each_id() -> Mapper {
    Mapper::new(|event, actions| {
        let json: Value = serde_json::from_slice(event.body())?;
        json["ids"].as_array().unwrap().iter().try_for_each(|id| {
            let action = Action::new(Operation::Index, "events").document(event.body());
            actions.push(action.id(&id.to_string()))
        })
    })
}

/// No id is older than any event that has left the log other than as a dead letter. The rig must
/// not have stepped since its restart.
fn check(rig: &mut IndexRig, events: &[Ids]) {
    let (applied, dead) = (rig.server.applied(), rig.dead_positions());
    let latest: BTreeMap<_, _> = applied.iter().map(|item| (item.id(), item.n())).collect();
    let untaken = rig.delivery().consumer().untaken().unwrap();
    for (ids, n) in events.iter().zip(0..) {
        for id in ids.iter().filter(|_| !untaken.contains(n) && !dead.contains(&n)) {
            let id = id.to_string();
            let is_applied = applied.iter().any(|item| item.id() == id && item.n() == n);
            assert!(is_applied, "event {n} was acknowledged early");
            assert!(latest[&*id] >= n, "event {n} was overtaken on id {id}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        max_shrink_iters: 50,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_id_ends_at_its_last_event_and_nothing_is_acknowledged_early(
        seed: u64,
        concurrency in 1..4_usize,
        actions in 1..8_usize,
        ids_max in 1..4_usize,
        rounds in vec((vec(vec(0..5_u8, 1..4), 1..12), 0..12, any::<bool>()), 1..5),
    ) {
        let (mut rig, mut events) = (IndexRig::new(moody(seed)), Vec::<Ids>::new());
        (rig.options.concurrency, rig.options.flush.actions) = (concurrency, actions);
        rig.options.mapper = Some(to_each_id());
        for (new_events, steps, letters_fall_due) in rounds {
            let first = events.len();
            events.extend(new_events.into_iter().map(|ids| ids[..ids.len().min(ids_max)].to_vec()));
            let body = |n: usize| json!({"n": n, "ids": events[n]}).to_string();
            rig.log.put((first..events.len()).map(body));
            for _ in 0..steps {
                rig.log.clock.advance(seconds(letters_fall_due.into()));
                rig.step(Goal::KeepUp);
            }
            rig.restart();
            check(&mut rig, &events);
        }
        rig.drain();
        rig.restart();
        check(&mut rig, &events);
    }
}
