//! Whose fault a refusal is: the event's, or the cluster's.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use logweir_sinks::Goal;
use logweir_sinks::elasticsearch::{FailureHandler, Verdict};
use logweir_wal::Clock;

use super::rig::{IndexRig, side_by_side};
use super::server::{Answer, BLOCKED, CREATED, DROPPED, Item, REJECTED, Reply, each};

const VAGUE: Answer = (400, "illegal_argument_exception");
const DAY_MILLIS: i64 = 86_400_000;

/// Answers in this way, until the flag is set. From then on it accepts everything.
fn answering(
    answer: impl Fn(&Item) -> Answer + Send + Sync + 'static,
) -> (IndexRig, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flag = is_mended.clone();
    let rig = IndexRig::new(move |_, items| match flag.load(SeqCst) {
        true => each(items, |_| CREATED),
        false => each(items, &answer),
    });
    (rig, is_mended)
}

fn refusing(answer: Answer, is_bad: impl Fn(u64) -> bool + Send + Sync + 'static) -> IndexRig {
    answering(move |item| if is_bad(item.n()) { answer } else { CREATED }).0
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort();
    numbers
}

/// Expects that the sink waits, and that nothing is a dead letter once the cluster is mended.
#[track_caller]
fn waits_until_mended(mut rig: IndexRig, is_mended: &AtomicBool) -> IndexRig {
    rig.until_trouble();
    is_mended.store(true, SeqCst);
    rig.drain();
    assert_eq!((rig.trouble(), rig.reasons()), (String::new(), vec![]));
    rig
}

/// Names indexes by day, and puts an event for each of these days from today.
fn put_by_day(rig: &mut IndexRig, days: &[i64]) {
    (rig.options.index, rig.options.time.field) = ("day-%Y-%m-%d".into(), Some("at".into()));
    let now = rig.log.clock.unix_nanos() / 1_000_000;
    let event = |(n, day)| format!(r#"{{"n":{n},"at":{}}}"#, now + day * DAY_MILLIS);
    rig.log.put(days.iter().enumerate().map(event));
}

#[test]
fn an_event_that_fails_while_others_succeed_is_a_dead_letter_wherever_it_stands() {
    let answers = [BLOCKED, VAGUE, (400, "index_closed_exception"), (403, "security_exception")];
    for answer in answers {
        for (bad, actions, concurrency) in [(0, 1, 1), (4, 3, 1), (9, 3, 1), (9, 3, 4), (9, 10, 1)]
        {
            let mut rig = refusing(answer, move |n| n == bad);
            (rig.options.flush.actions, rig.options.concurrency) = (actions, concurrency);
            rig.put(0..10);
            rig.drain();
            assert_eq!(rig.dead_positions(), [bad]);
            assert!(rig.reasons()[0].contains(answer.1));
            let others = Vec::from_iter((0..10).filter(|n| *n != bad));
            assert_eq!(sorted(rig.server.applied_numbers()), others);
        }
    }
}

#[test]
fn a_500_holds_nothing_up_and_gets_time_to_pass() {
    let answer = |item: &Item| if item.n() == 0 { (500, "node_closed_exception") } else { CREATED };
    side_by_side([true, false], |passes| {
        let (mut rig, is_mended) = answering(answer);
        (rig.options.flush.actions, rig.options.backoff.delay_max) = (1, crate::rig::seconds(1));
        rig.put(0..10);
        rig.until(|rig| rig.server.requests().iter().filter(|it| **it == [0]).count() > 6);
        rig.until(|rig| rig.backlog() <= 1);
        is_mended.store(passes, SeqCst);
        rig.drain();
        assert_eq!(rig.dead_positions().is_empty(), passes);
    });
}

#[test]
fn a_run_of_bad_events_that_is_longer_than_a_request_is_passed() {
    for action in ["index", "create"] {
        let mut rig = refusing(BLOCKED, |n| n < 100);
        (rig.options.action, rig.options.flush.actions) = (action.into(), 7);
        rig.put(0..101);
        rig.drain();
        assert_eq!(sorted(rig.dead_positions()), Vec::from_iter(0..100));
        assert_eq!(rig.server.applied_numbers(), [100]);
    }
}

#[test]
fn a_lone_event_waits_until_another_succeeds_even_after_a_restart() {
    let mut rig = refusing(VAGUE, |n| n == 0);
    rig.put(0..1);
    rig.until_requests(3);
    rig.restart();
    assert!(rig.until_trouble().contains("`on_error`"));
    assert_eq!((rig.backlog(), rig.reasons()), (1, vec![]));
    rig.put(1..2);
    rig.until(|rig| rig.trouble().is_empty());
    rig.drain();
    assert_eq!(rig.dead_positions(), [0]);
}

#[test]
fn on_a_quiet_stream_an_earlier_event_is_a_probe_and_not_written_again() {
    for (action, version) in [("index", None), ("index", Some("%{n}")), ("upsert", None)] {
        let mut rig = refusing(VAGUE, |n| n == 1);
        (rig.options.action, rig.options.id) = (action.into(), Some("%{n}".into()));
        rig.options.version = version.map(Into::into);
        for n in 0..2 {
            rig.put(n..n + 1);
            rig.drain();
        }
        assert_eq!((rig.dead_positions(), rig.server.applied_numbers()), (vec![1], vec![0]));
        let probe = rig.server.record().requests[2].1[0].clone();
        assert!(probe.is_probe() && probe.head.get("version").is_none());
        assert_eq!((&*probe.operation, &*probe.source), ("index", r#"{"n":0,"key":"k"}"#));
    }
}

/// As at the shard limit, where the old index still answers and no new one can be made.
#[test]
fn probes_alone_make_few_dead_letters() {
    let start = || {
        let (mut rig, is_mended) = answering(|item| if item.n() == 0 { CREATED } else { VAGUE });
        rig.put(0..1);
        rig.drain();
        (rig, is_mended)
    };
    let (rig, is_mended) = start();
    rig.put(1..100);
    waits_until_mended(rig, &is_mended);

    let (mut rig, _) = start();
    for n in 1..=10 {
        rig.put(n..n + 1);
        rig.drain();
    }
    rig.put(11..12);
    rig.until_trouble();
    assert_eq!((rig.reasons().len(), rig.backlog()), (10, 1));
}

#[test]
fn bad_actions_on_one_id_take_one_request_each_after_the_first() {
    let mut rig = refusing(VAGUE, |n| n < 50);
    (rig.options.action, rig.options.id) = ("update".into(), Some("%{key}".into()));
    rig.log.put([r#"{"n":0,"key":"k"}"#, r#"{"n":50,"key":"other"}"#].map(String::from));
    rig.put(1..50);
    rig.drain();
    assert_eq!((rig.reasons().len(), rig.server.applied_numbers()), (50, vec![50]));
    assert!(rig.server.requests().len() < 100, "{:?}", rig.server.requests());
}

#[test]
fn deletes_wait_for_their_privilege_while_other_actions_succeed() {
    let forbidden = (403, "security_exception");
    let (mut rig, is_mended) =
        answering(move |item| if item.operation == "delete" { forbidden } else { CREATED });
    (rig.options.action, rig.options.id) = ("%{op}".into(), Some("%{n}".into()));
    rig.log.put((0..6).map(|n| format!(r#"{{"n":{n},"op":"{}"}}"#, ["delete", "index"][n % 2])));
    waits_until_mended(rig, &is_mended);
}

#[test]
fn a_parse_error_that_is_not_about_a_document_makes_all_wait() {
    let no_body = r#"{"error":{"type":"parse_exception","reason":"request body is required"}}"#;
    let template = (400, "mapper_parsing_exception: Failed to parse mapping [_doc]: no analyzer");
    side_by_side([true, false], |is_whole| {
        let is_mended = Arc::new(AtomicBool::new(false));
        let flag = is_mended.clone();
        let rig = IndexRig::new(move |_, items| match flag.load(SeqCst) {
            true => each(items, |_| CREATED),
            false if is_whole => Reply::Whole(400, no_body.into()),
            false => each(items, |_| template),
        });
        rig.put(0..4);
        waits_until_mended(rig, &is_mended);
    });
}

/// `create` has no probe.
#[test]
fn the_last_request_of_a_load_is_judged_by_itself_if_nothing_else_can_be_tried() {
    let mut rig = refusing(VAGUE, |n| n == 1);
    rig.options.action = "create".into();
    rig.put(0..3);
    rig.drain();
    assert_eq!(rig.dead_positions(), [1]);
}

#[test]
fn a_fault_that_begins_between_requests_or_within_one_is_not_blamed_on_events() {
    // The action, the events, and how many actions the cluster takes before it breaks.
    let cases = [("index", 8, 4), ("index", 4, 2), ("create", 8, 4), ("create", 8, 2)];
    side_by_side(cases, |(action, count, taken)| {
        let answers = Mutex::new(std::iter::repeat_n(CREATED, taken));
        let (mut rig, is_mended) =
            answering(move |_| answers.lock().unwrap().next().unwrap_or(VAGUE));
        (rig.options.action, rig.options.flush.actions) = (action.into(), 4);
        rig.put(0..count);
        let rig = waits_until_mended(rig, &is_mended);
        assert_eq!(sorted(rig.server.applied_numbers()), Vec::from_iter(0..count));
    });
}

#[test]
fn a_repair_between_any_two_requests_makes_no_dead_letter() {
    for mended_at in 1..12 {
        let mut rig = IndexRig::new(move |number, items| {
            each(items, |_| if number < mended_at { BLOCKED } else { CREATED })
        });
        (rig.options.flush.actions, rig.options.concurrency) = (2, 2);
        rig.put(0..16);
        rig.drain();
        assert_eq!(sorted(rig.server.applied_numbers()), Vec::from_iter(0..16));
    }
}

#[test]
fn late_events_and_those_from_the_future_are_dead_letters_while_the_current_index_works() {
    let mut rig = refusing(BLOCKED, |n| n != 2);
    put_by_day(&mut rig, &[-30, 400, 0, -1, 0]);
    rig.drain();
    assert_eq!(sorted(rig.dead_positions()), [0, 1, 3, 4]);
}

#[test]
fn successes_that_prove_nothing_leave_the_others_waiting() {
    type Prepare = fn(&mut IndexRig);
    let deletes: Prepare = |rig| {
        (rig.options.action, rig.options.id) = ("%{op}".into(), Some("%{n}".into()));
        let event = |n: usize| format!(r#"{{"n":{n},"op":"{}"}}"#, ["index", "delete"][n % 2]);
        rig.log.put((0..6).map(event));
    };
    let cases: [(Prepare, Answer); 4] = [
        (|rig| put_by_day(rig, &[0, -1, 0, 1, 0, 400]), CREATED),
        // A backfill, whose newest index is the current one.
        (|rig| put_by_day(rig, &[-5, -6, -5, -7]), CREATED),
        (|rig| rig.put(0..6), DROPPED),
        (deletes, CREATED),
    ];
    side_by_side(cases, |(prepare, success)| {
        let is_odd = |item: &Item| item.operation == "delete" || item.n() % 2 == 1;
        let (mut rig, is_mended) = answering(move |it| if is_odd(it) { success } else { BLOCKED });
        rig.options.flush.actions = 2;
        prepare(&mut rig);
        waits_until_mended(rig, &is_mended);
    });
}

#[test]
fn a_busy_cluster_a_missing_shard_and_a_full_disk_are_never_an_events_fault() {
    for answer in [REJECTED, (503, "unavailable_shards_exception"), (429, BLOCKED.1)] {
        let (mut rig, is_mended) = answering(move |it| if it.n() == 0 { answer } else { CREATED });
        (rig.options.flush.actions, rig.options.concurrency) = (2, 2);
        rig.put(0..40);
        rig.until_requests(50);
        is_mended.store(true, SeqCst);
        rig.drain();
        assert_eq!(rig.server.applied().len(), 40);
    }
}

#[test]
fn later_actions_on_a_refused_id_wait_behind_it() {
    let (mut rig, is_mended) = answering(|item| if item.n() == 0 { BLOCKED } else { CREATED });
    put_by_day(&mut rig, &[0]);
    // For an earlier day, so they are no evidence.
    let at = rig.log.clock.unix_nanos() / 1_000_000 - DAY_MILLIS;
    rig.log.put((1..7).map(|n| format!(r#"{{"n":{n},"at":{at}}}"#)));
    rig.options.id = Some("%Y".into());
    rig.until_requests(10);
    assert_eq!(rig.server.applied_numbers(), [0; 0]);
    let rig = waits_until_mended(rig, &is_mended);
    assert_eq!(rig.server.applied_numbers(), Vec::from_iter(0..7));
}

#[test]
fn a_bad_event_does_not_stop_a_stream_that_has_only_one_id() {
    let mut rig = refusing(VAGUE, |n| n == 0 || n == 3);
    rig.options.id = Some("%{key}".into());
    rig.put(0..6);
    rig.drain();
    assert_eq!(
        (rig.dead_positions(), rig.server.applied_numbers()),
        (vec![0, 3], vec![1, 2, 4, 5])
    );
}

#[test]
fn on_error_needs_no_evidence_and_heeds_none() {
    let mut rig = refusing(BLOCKED, |_| true);
    rig.options.on_error.insert(BLOCKED.1.into(), Verdict::DeadLetter);
    rig.put(0..3);
    rig.drain();
    assert_eq!(rig.dead_positions(), [0, 1, 2]);

    let (mut rig, is_mended) = answering(|item| if item.n() == 0 { BLOCKED } else { CREATED });
    rig.options.on_error.insert(BLOCKED.1.into(), Verdict::Wait);
    rig.put(0..3);
    rig.until_requests(20);
    waits_until_mended(rig, &is_mended);
}

#[test]
fn a_handler_sees_the_default_change_with_the_evidence() {
    let mut rig = refusing(BLOCKED, |n| n == 0);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    rig.options.failure_handler = Some(FailureHandler::new(move |failure| {
        record.lock().unwrap().push((failure.attempts, failure.default_verdict));
        failure.default_verdict
    }));
    rig.put(0..2);
    rig.drain();
    let (wait, dead) = (Verdict::Wait, Verdict::DeadLetter);
    assert_eq!(*seen.lock().unwrap(), [(1, wait), (2, wait), (3, wait), (4, dead)]);
}

#[test]
fn refused_actions_take_no_more_memory_than_other_actions() {
    let mut rig = refusing(BLOCKED, |_| true);
    rig.options.flush.bytes = 1000;
    rig.put(0..100);
    rig.until_trouble();
    rig.put(100..200);
    (0..5).for_each(|_| _ = rig.step(Goal::KeepUp));
    assert_eq!(rig.delivery().consumer().untaken().unwrap().len(), 100);
}
