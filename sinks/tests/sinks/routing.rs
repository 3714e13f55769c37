//! Filters, and groups of sinks that share a channel's events.

use std::time::Duration;

use logweir_sinks::{
    Delivery, FileSink, FileSinkOptions, Filter, Goal, Group, ONLY_FOR_HEADER, Rule, Step,
};
use logweir_wal::{Options, SOURCE_HEADER};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::disk::Call;
use crate::rig::{Rig, numbered, work};

fn delivery(rig: &Rig, name: &str) -> Delivery {
    let mut options = FileSinkOptions::new(format!("out/{name}")).relative_to(rig.dir.path());
    options.roll.count = Some(7);
    Delivery::new(rig.channel.consumer(name).unwrap(), Box::new(FileSink::new(options).unwrap()))
}

fn group(rig: &Rig, priorities: &[i64]) -> Vec<Delivery> {
    let (group, names) = (Group::default(), ["first", "second", "third"]);
    let join = |(name, priority): (&str, &i64)| delivery(rig, name).in_group(&group, *priority);
    names.into_iter().zip(priorities).map(join).collect()
}

/// Lets each member work in turn, and says whether all are done.
fn turns(rig: &Rig, members: &mut [Delivery], goal: Goal, count: usize) -> bool {
    (0..count).any(|_| {
        rig.clock.advance(Duration::from_millis(150));
        let done = members.iter_mut().map(|member| work(member, goal) == Step::Done);
        done.filter(|is_done| !is_done).count() == 0
    })
}

fn drain(rig: &Rig, members: &mut [Delivery]) {
    let is_empty =
        |members: &[Delivery]| members.iter().all(|member| member.consumer().backlog() == 0);
    assert!((0..300).any(|_| turns(rig, members, Goal::Drain, 1) && is_empty(members)));
    assert!(rig.temporaries().is_empty());
}

fn texts(values: &[&str]) -> Vec<String> {
    values.iter().map(|value| (*value).into()).collect()
}

#[test]
fn a_filter_passes_what_meets_every_condition_of_any_rule() {
    let rig = Rig::new("unused");
    let filter = Filter::any_of([
        Rule::default().equals("p", texts(&["1"])).differs("header:zone", texts(&["b"])),
        Rule::default().from_sources(texts(&["web"])).matches("zone", "^c").unwrap(),
    ]);
    let other = Filter::any_of([Rule::default().equals("id", texts(&["0"]))]);
    let mut sink = delivery(&rig, "a").with_filter(filter).counting_unwanted(vec![other]);
    let headers: [&[_]; 7] = [
        &[],
        &[],
        &[(SOURCE_HEADER, "web"), ("zone", "cx")],
        &[("zone", "b")],
        &[(SOURCE_HEADER, "tail"), ("zone", "cx")],
        &[("zone", "a")],
        &[("zone", "c")],
    ];
    headers
        .iter()
        .zip(0..)
        .for_each(|(headers, id)| rig.put_with_headers(numbered(id, 2), headers));
    assert_eq!(work(&mut sink, Goal::Drain), Step::Done);
    assert_eq!((rig.ids_in("out"), sink.consumer().backlog()), (vec![1, 2, 5, 6], 0));
    let counts = sink.gauges().get();
    assert_eq!((counts.delivered, counts.filtered, counts.unwanted), (4, 3, 2));
}

#[test]
fn equals_take_turns() {
    let rig = Rig::new("unused");
    let mut members = group(&rig, &[0, 0]);
    for start in (0..100).step_by(10) {
        rig.put_numbered(start..start + 10, 1);
        turns(&rig, &mut members, Goal::KeepUp, 3);
    }
    drain(&rig, &mut members);
    rig.assert_once(0..100);
    assert_eq!([rig.ids_in("out/first").len(), rig.ids_in("out/second").len()], [50, 50]);
}

#[test]
fn a_standby_works_only_while_the_first_choice_fails() {
    let rig = Rig::new("unused");
    let mut members = group(&rig, &[1, 0]);
    rig.put_numbered(0..10, 1);
    turns(&rig, &mut members, Goal::KeepUp, 3);
    rig.disk.fail(&[Call::Write], "out/first");
    rig.put_numbered(10..21, 1);
    turns(&rig, &mut members, Goal::KeepUp, 10);
    assert!(members[0].trouble().is_some());
    assert_eq!(members[0].consumer().backlog(), 0, "a failing member must not hold the log");

    rig.disk.heal();
    turns(&rig, &mut members, Goal::KeepUp, 80);
    rig.put_numbered(21..28, 1);
    drain(&rig, &mut members);
    assert_eq!(rig.ids_in("out/second"), Vec::from_iter(7..21));
    assert!(members[0].trouble().is_none());
    rig.assert_once(0..28);
}

#[test]
fn a_standby_gives_up_its_open_file_when_the_log_fills() {
    let limits = Options { segment_bytes: 1 << 20, bytes_max: 4 << 20, ..Options::default() };
    let rig = Rig::with_log("unused", limits);
    let mut members = group(&rig, &[1, 0]);
    rig.disk.fail(&[Call::Write], "out/first");
    rig.put_numbered(0..10, 1);
    turns(&rig, &mut members, Goal::KeepUp, 10);
    rig.disk.heal();
    turns(&rig, &mut members, Goal::KeepUp, 30);
    assert_eq!(members[1].consumer().backlog(), 3, "the standby has an open file");

    for id in 10..40 {
        rig.put([format!(r#"{{"id":{id},"pad":"{}"}}"#, "x".repeat(200 << 10))]);
        turns(&rig, &mut members, Goal::KeepUp, 3);
    }
    drain(&rig, &mut members);
    rig.assert_once(0..40);
}

#[test]
fn a_failing_member_learns_all_that_the_others_delivered_before_they_go() {
    let rig = Rig::new("unused");
    let mut members = group(&rig, &[1, 0]);
    rig.disk.fail(&[Call::Write], "out/first");
    rig.put_numbered(0..10, 1);
    turns(&rig, &mut members, Goal::KeepUp, 10);
    assert!(!members[0].leave_group().unwrap());
    assert_eq!(work(&mut members[1], Goal::Finish), Step::Done);
    assert!(members.iter_mut().rev().all(|member| member.leave_group().unwrap()));
    assert_eq!(members[0].consumer().backlog(), 0);
    rig.assert_once(0..10);
}

/// A member that acknowledged it as another's would make the others think it delivered.
#[test]
fn a_letter_that_is_replayed_for_one_member_is_delivered_by_any() {
    let rig = Rig::new("unused");
    let mut members = group(&rig, &[1, 0]);
    rig.put_with_headers(numbered(0, 1), &[(ONLY_FOR_HEADER, "second")]);
    rig.put_with_headers(numbered(1, 1), &[(ONLY_FOR_HEADER, "stranger")]);
    drain(&rig, &mut members);
    rig.assert_once(0..1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn a_group_lands_each_event_once_through_failures_and_crashes(
        priorities in prop::collection::vec(0..2_i64, 2..=3),
        moves in prop::collection::vec((0..12_u8, 0..3_usize, 0..5_usize), 20..80),
    ) {
        let mut rig = Rig::new("unused");
        let (mut members, mut count) = (group(&rig, &priorities), 0);
        for (kind, member, variant) in moves {
            let member = member % priorities.len();
            match kind {
                0..3 => {
                    rig.put_numbered(count..count + 1 + 3 * variant as u64, 1);
                    count += 1 + 3 * variant as u64;
                }
                3 => {
                    let call = [Call::Create, Call::Write, Call::Sync, Call::Rename, Call::RenameReply][variant];
                    rig.disk.fail(&[call], &format!("out/{}", members[member].consumer().name()));
                }
                4 => rig.disk.heal(),
                5 => {
                    members.clear();
                    rig.restart();
                    members = group(&rig, &priorities);
                }
                _ => {
                    rig.clock.advance(Duration::from_millis(100 * variant as u64));
                    members[member].step(Goal::KeepUp).unwrap();
                }
            }
        }
        rig.disk.heal();
        drain(&rig, &mut members);
        rig.assert_once(0..count);
    }
}
