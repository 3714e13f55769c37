//! Filters, groups of sinks that share a channel's events, and changes to either.

use std::time::Duration;

use logweir_sinks::internal::ONLY_FOR_HEADER;
use logweir_sinks::null::NullSink;
use logweir_sinks::{
    Delivery, FileSink, FileSinkOptions, Filter, Goal, Route, Router, Routes, Rule, Step,
};
use logweir_wal::sim::Call;
use logweir_wal::{Options, Transaction};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, numbered, work};

fn routes<const N: usize>(sinks: [(&str, Route); N]) -> Routes {
    let mut routes = Routes::default();
    routes.sinks.extend(sinks.map(|(name, route)| (name.into(), route)));
    routes
}

fn member(priority: i64) -> Route {
    let mut route = Route::default();
    (route.group, route.priority) = (Some("g".into()), priority);
    route
}

fn filtered(rules: impl IntoIterator<Item = Rule>) -> Route {
    let mut route = Route::default();
    route.filter = Some(Filter::any_of(rules));
    route
}

/// Passes the events of one of two partitions.
fn only(partition: &str) -> Route {
    filtered([Rule::default().equals("p", texts(&[partition]))])
}

/// Applies the routes, and makes a file sink for each in order of name.
fn start(rig: &Rig, routes: &Routes) -> Vec<Delivery> {
    let router = Router::new(rig.channel.clone());
    router.check(routes).unwrap();
    let consumers = router.apply(routes).unwrap();
    router.leaving().unwrap().iter().for_each(|consumer| router.release(consumer).unwrap());
    consumers
        .iter()
        .map(|(name, consumer)| delivery(rig, name, consumer).routed_by(&router))
        .collect()
}

fn delivery(rig: &Rig, name: &str, consumer: &str) -> Delivery {
    let mut options = FileSinkOptions::new(format!("out/{name}")).relative_to(rig.dir.path());
    options.roll.count = Some(7);
    let sink = Box::new(FileSink::new(options).unwrap());
    Delivery::new(rig.channel.consumer(consumer).unwrap(), sink)
}

fn group(rig: &Rig, priorities: &[i64]) -> Vec<Delivery> {
    let (mut routes, names) = (Routes::default(), ["first", "second", "third"]);
    routes
        .sinks
        .extend(names.map(String::from).into_iter().zip(priorities.iter().copied().map(member)));
    start(rig, &routes)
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
    let rules = [
        Rule::default().equals("p", texts(&["1"])).differs("header:zone", texts(&["b"])),
        Rule::default().from_sources(texts(&["web"])).matches("zone", "^c").unwrap(),
    ];
    let other = filtered([Rule::default().equals("id", texts(&["0"]))]);
    let mut sink = start(&rig, &routes([("a", filtered(rules)), ("b", other)])).remove(0);
    let events = [
        (None, None),
        (None, None),
        (Some("web"), Some("cx")),
        (None, Some("b")),
        (Some("tail"), Some("cx")),
        (None, Some("a")),
        (None, Some("c")),
    ];
    for ((source, zone), id) in events.into_iter().zip(0..) {
        let mut put = Transaction::new();
        put.push_with_headers(numbered(id, 2).as_bytes(), zone.map(|zone| ("zone", zone)));
        source.into_iter().for_each(|source| put.set_source(source));
        rig.channel.commit(&mut put).unwrap();
    }
    assert_eq!(work(&mut sink, Goal::Drain), Step::Done);
    assert_eq!((rig.ids_in("out"), sink.consumer().backlog()), (vec![1, 2, 5, 6], 0));
    let counts = sink.tally().get();
    assert_eq!((counts.delivered, counts.filtered, counts.unwanted), (4, 3, 2));
    assert!(counts.absent_fields.is_empty() && !counts.is_all_unwanted);
}

#[test]
fn a_misspelt_field_is_named_until_an_event_has_it() {
    let rig = Rig::new("unused");
    let rules = [
        Rule::default().equals("levle", texts(&["error"])).equals("optional", texts(&[""])),
        Rule::default().equals("levle", texts(&["fatal"])),
    ];
    let mut sink = start(&rig, &routes([("a", filtered(rules))])).remove(0);
    let mut counts_after = |body: &str| {
        rig.put([body]);
        work(&mut sink, Goal::KeepUp);
        let counts = sink.tally().get();
        (Vec::from_iter(counts.absent_fields), counts.is_all_unwanted)
    };
    assert_eq!(counts_after(r#"{"level":"error"}"#), (texts(&["levle"]), true));
    assert_eq!(counts_after(r#"{"levle":"info"}"#), (vec![], true));
    assert_eq!(counts_after(r#"{"levle":"error"}"#), (vec![], false));
    assert_eq!(counts_after(r#"{"level":"error"}"#), (vec![], false));
}

/// Each sink applied the new filter from wherever it had got to, so events fell between the two.
#[test]
fn events_keep_the_filters_under_which_they_were_accepted() {
    let mut rig = Rig::new("unused");
    let mut sinks = start(&rig, &routes([("a", only("0")), ("b", only("1"))]));
    rig.put_numbered(0..10, 2);
    work(&mut sinks[0], Goal::Drain);
    // The second start comes before any new event, and must not reach back either.
    for swapped in [[("a", only("x")), ("b", only("y"))], [("a", only("1")), ("b", only("0"))]] {
        sinks.clear();
        rig.restart();
        sinks = start(&rig, &routes(swapped));
    }
    rig.put_numbered(10..14, 2);
    drain(&rig, &mut sinks);
    assert_eq!(rig.ids_in("out/a"), [0, 2, 4, 6, 8, 11, 13]);
    assert_eq!(rig.ids_in("out/b"), [1, 3, 5, 7, 9, 10, 12]);
    rig.channel.store_skipped().unwrap();
    assert_eq!(rig.channel.routings().len(), 1);
}

/// What one had filtered out passed for delivered among the others.
#[test]
fn sinks_with_different_filters_become_a_group_and_part_again() {
    let rig = Rig::new("unused");
    let apart = routes([("a", only("0")), ("b", only("1"))]);
    for (routes, ids) in [(&apart, 0..4), (&routes([("a", member(0)), ("b", member(1))]), 4..8)] {
        let mut sinks = start(&rig, routes);
        rig.put_numbered(ids, 2);
        turns(&rig, &mut sinks, Goal::KeepUp, 3);
    }
    let mut sinks = start(&rig, &apart);
    rig.put_numbered(8..10, 2);
    drain(&rig, &mut sinks);
    assert_eq!(rig.ids_in("out/a"), [0, 2, 8]);
    assert_eq!(rig.ids_in("out/b"), [1, 3, 4, 5, 6, 7, 9]);
}

#[test]
fn a_standby_that_is_added_takes_over_the_backlog_of_a_failing_sink() {
    let rig = Rig::new("unused");
    let mut sinks = start(&rig, &routes([("a", only("0"))]));
    rig.put_numbered(0..16, 2);
    turns(&rig, &mut sinks, Goal::KeepUp, 3);
    rig.disk.fail(&[Call::Create], "out/a");
    sinks.clear();
    sinks = start(&rig, &routes([("a", member(1)), ("b", member(0))]));
    rig.put_numbered(16..18, 2);
    drain(&rig, &mut sinks);
    assert_eq!(rig.ids_in("out/a"), [0, 2, 4, 6, 8, 10, 12]);
    assert_eq!(rig.ids_in("out/b"), [14, 16, 17]);
}

#[test]
fn a_new_sink_starts_at_the_oldest_event_that_waits_unless_it_replaces_one() {
    let rig = Rig::new("unused");
    let with_destinations = |mut routes: Routes| {
        routes.destinations.extend(["old", "heir"].map(|name| (name.into(), "there".into())));
        routes
    };
    let mut sinks = start(
        &rig,
        &with_destinations(routes([("old", Route::default()), ("slow", Route::default())])),
    );
    rig.put_numbered(0..10, 1);
    work(&mut sinks[0], Goal::Drain);
    work(&mut sinks[1], Goal::KeepUp);
    sinks.clear();
    start(&rig, &routes([("slow", Route::default())]));
    rig.put_numbered(10..11, 1);
    let all = ["heir", "new", "slow"].map(|name| (name, Route::default()));
    sinks = start(&rig, &with_destinations(routes(all)));
    drain(&rig, &mut sinks);
    assert_eq!((rig.ids_in("out/new"), rig.ids_in("out/heir")), (vec![7, 8, 9, 10], vec![10]));
}

#[test]
fn sinks_swap_names_once_and_a_renaming_can_be_forgotten_or_undone() {
    let rig = Rig::new("unused");
    let router = Router::new(rig.channel.clone());
    let from = |earlier: &str| {
        let mut route = Route::default();
        route.renamed_from = Some(earlier.into());
        route
    };
    let plain = Route::default;
    let steps = [
        (routes([("a", plain()), ("b", plain())]), ["a", "b"]),
        (routes([("a", from("b")), ("b", from("a"))]), ["b", "a"]),
        (routes([("a", from("b")), ("b", from("a"))]), ["b", "a"]),
        (routes([("a", plain()), ("b", plain())]), ["b", "a"]),
        (routes([("b", plain()), ("c", from("a"))]), ["a", "b"]),
        (routes([("a", plain()), ("b", plain())]), ["b", "a"]),
    ];
    for (routes, expected) in steps {
        rig.put_numbered(0..1, 1);
        router.check(&routes).unwrap();
        let foreseen = Router::consumers_in(&**rig.channel.disk(), rig.channel.dir(), &routes);
        let consumers = router.apply(&routes).unwrap();
        assert_eq!(Vec::from_iter(consumers.values()), expected, "{routes:?}");
        assert_eq!(foreseen.unwrap(), consumers);
    }
}

#[test]
fn filters_overlap_unless_their_conditions_exclude_each_other() {
    let rule = Rule::default;
    let is = |values: &[&str]| rule().equals("level", texts(values));
    let is_not = |values: &[&str]| rule().differs("level", texts(values));
    let like = |pattern| rule().matches("level", pattern).unwrap();
    let from = |source| rule().from_sources(texts(&[source]));
    for (a, b, expected) in [
        (is(&["error", "fatal"]), is_not(&["error", "fatal"]), false),
        (is(&["error", "warn"]), is_not(&["error"]), true),
        (is(&["error"]), is(&["warn"]), false),
        (is(&["error"]), rule().equals("host", texts(&["a"])), true),
        (is_not(&["error"]), is_not(&["warn"]), true),
        (is(&["error"]), like("^err"), true),
        (is(&["warn"]), like("^err"), false),
        (like("^err"), like("^err"), true),
        (like("^err"), like("^warn"), false),
        (like("err"), is_not(&["debug"]), true),
        (like("err"), is_not(&["error"]), false),
        (from("web"), from("tail"), false),
        (from("web"), is(&["error"]), true),
    ] {
        let [a, b] = [a, b].map(|rule| Filter::any_of([rule]));
        assert_eq!([a.overlaps(&b), b.overlaps(&a)], [expected; 2], "{a:?} {b:?}");
    }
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
    assert!(members[1].tally().get().is_standing_by);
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
    let mut limits = Options::default();
    limits.segment_bytes = 1 << 20;
    limits.bytes_max = 4 << 20;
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
fn a_failing_member_has_all_that_the_others_delivered_acknowledged_at_once() {
    let rig = Rig::new("unused");
    let mut members = group(&rig, &[1, 0]);
    rig.disk.fail(&[Call::Write], "out/first");
    rig.put_numbered(0..10, 1);
    turns(&rig, &mut members, Goal::KeepUp, 10);
    assert_eq!(work(&mut members[1], Goal::Finish), Step::Done);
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

#[test]
fn a_sink_that_keeps_nothing_finishes_the_files_of_its_earlier_type() {
    let mut rig = Rig::new("out");
    rig.put_numbered(0..3, 1);
    rig.disk.fail(&[Call::Rename], "/out/part");
    assert!(!rig.try_drain());
    let name = rig.delivery().consumer().name().to_owned();
    rig.disk.heal();
    rig.restart();
    let log = rig.channel.consumer(&name).unwrap();
    assert_eq!(log.intents().len(), 1);
    work(&mut Delivery::new(log, Box::new(NullSink::default())), Goal::Drain);
    rig.assert_once(0..3);
    assert_eq!(rig.channel.status().consumers[&name].backlog, 0);
}
