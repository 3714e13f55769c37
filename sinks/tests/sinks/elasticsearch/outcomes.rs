//! What each answer of the server leads to.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use logweir_sinks::Goal;
use logweir_sinks::elasticsearch::{FailureHandler, Verdict};
use logweir_wal::sim::Call;

use super::rig::{IndexRig, side_by_side};
use super::server::{Answer, CONFLICT, CREATED, REJECTED, Reply, UNMAPPABLE, bulk_reply, each};

/// Answers event 1 in this way once, and accepts all else.
fn refusing_once(answer: Answer) -> IndexRig {
    let rig = IndexRig::new(move |number, items| {
        let answers =
            (0..items.len()).map(|at| if (number, at) == (0, 1) { answer } else { CREATED });
        Reply::Items(answers.collect())
    });
    rig.log.put((0..3).map(|n| format!(r#"{{"n":{n}}}"#)));
    rig
}

/// Gives this reply to each request, until the flag is set.
fn broken(reply: Reply) -> (IndexRig, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flag = is_mended.clone();
    let rig = IndexRig::new(move |_, items| match flag.load(SeqCst) {
        true => each(items, |_| CREATED),
        false => reply.clone(),
    });
    (rig, is_mended)
}

/// Drains a rig from `refusing_once`, and tells what became of the refused action.
fn outcome(mut rig: IndexRig) -> Verdict {
    rig.drain();
    let sizes: Vec<_> = rig.server.record().requests.iter().map(|(_, items)| items.len()).collect();
    match (&sizes[..], &rig.dead_positions()[..]) {
        ([3, 1], []) => Verdict::Retry,
        ([3], []) => Verdict::Ignore,
        ([3], [1]) => Verdict::DeadLetter,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_item_has_the_outcome_that_the_docs_give() {
    let cases = [
        ("index", REJECTED, Verdict::Retry),
        ("index", (408, "timeout_exception"), Verdict::Retry),
        ("index", (503, "unavailable_shards_exception"), Verdict::Retry),
        ("index", CONFLICT, Verdict::Ignore),
        ("create", CONFLICT, Verdict::Ignore),
        ("update", CONFLICT, Verdict::Retry),
        ("upsert", CONFLICT, Verdict::Retry),
        ("delete", (404, ""), Verdict::Ignore),
        ("delete", (404, "index_not_found_exception"), Verdict::Ignore),
        ("index", UNMAPPABLE, Verdict::DeadLetter),
        ("index", (400, "document_parsing_exception"), Verdict::DeadLetter),
        ("index", (400, "strict_dynamic_mapping_exception"), Verdict::DeadLetter),
        ("update", (404, "document_missing_exception"), Verdict::DeadLetter),
    ];
    for (action, answer, expected) in cases {
        let mut rig = refusing_once(answer);
        (rig.options.action, rig.options.id) = (action.into(), Some("%{n}".into()));
        assert_eq!(outcome(rig), expected, "{action} {answer:?}");
    }
}

#[test]
fn only_the_rejected_items_are_sent_again() {
    let mut rig = IndexRig::new(|number, items| {
        each(items, |item| if item.n() > 2 * number as u64 { REJECTED } else { CREATED })
    });
    rig.put(0..4);
    rig.drain();
    assert_eq!(rig.server.requests(), [vec![0, 1, 2, 3], vec![1, 2, 3], vec![3]]);
}

#[test]
fn a_dead_letter_has_the_servers_reason() {
    let mut rig = refusing_once((400, "mapper_parsing_exception: Duplicate field 'a'"));
    rig.drain();
    let reason = "the server answered 400 mapper_parsing_exception: Duplicate field 'a'";
    assert_eq!(rig.reasons(), [reason]);
    assert_eq!(rig.server.applied_numbers(), [0, 2]);
}

#[test]
fn the_sink_reports_and_keeps_everything_until_the_server_answers_properly() {
    let item = |answer| Reply::Items(vec![answer]);
    let whole = |status, body: &str| Reply::Whole(status, body.into());
    let cases = [
        (whole(401, ""), "check the credentials"),
        (whole(403, r#"{"error":{"type":"cluster_block_exception"}}"#), "cluster_block"),
        (whole(400, r#"{"error":{"type":"illegal_argument_exception"}}"#), "illegal_argument"),
        (whole(502, "<html>"), "502"),
        (item((500, "some_new_exception")), "some_new_exception"),
        (whole(400, "a proxy's page"), "a proxy's page"),
        (item((403, "security_exception")), "security_exception"),
        (item((403, "cluster_block_exception")), "cluster_block"),
        (item((429, "cluster_block_exception")), "cluster_block"),
        (item((400, "index_closed_exception")), "index_closed"),
        (item((404, "index_not_found_exception")), "index_not_found"),
        (item((400, "validation_exception: this action would add [2] shards")), "shard limit"),
        (
            item((400, "illegal_argument_exception: only write ops with an op_type of create")),
            "set action",
        ),
        (Reply::HangUp, "cannot deliver"),
        (Reply::CutOff(vec![CREATED]), "cannot deliver"),
        (whole(200, "<html>"), "no bulk reply"),
        (whole(200, "{}"), "no bulk reply"),
        (whole(200, bulk_reply(&[CREATED]).trim_end_matches("]}")), "no bulk reply"),
        (whole(200, &bulk_reply(&[])), "0 of 1"),
        (whole(200, &bulk_reply(&[CREATED; 2])), "2 of 1"),
    ];
    side_by_side(cases, |(reply, expected)| {
        let (mut rig, is_mended) = broken(reply);
        rig.put(0..1);
        let trouble = rig.until_trouble();
        assert!(trouble.contains(expected), "{trouble}");
        rig.until_requests(3);
        assert_eq!(rig.backlog(), 1, "{trouble}");
        is_mended.store(true, SeqCst);
        rig.drain();
        assert_eq!((rig.trouble(), rig.reasons()), (String::new(), vec![]), "{trouble}");
        assert!(!rig.server.applied().is_empty(), "{trouble}");
    });
}

#[test]
fn a_request_that_is_refused_whole_is_halved_down_to_the_one_action() {
    let malformed = r#"{"error":{"type":"x_content_parse_exception"}}"#;
    let vague = r#"{"error":{"type":"illegal_argument_exception"}}"#;
    let cases = [(413, "", "too_large"), (400, malformed, "x_content"), (400, vague, "illegal")];
    for (status, body, reason) in cases {
        let mut rig = IndexRig::new(move |_, items| match items.iter().any(|item| item.n() == 5) {
            true => Reply::Whole(status, body.into()),
            false => each(items, |_| CREATED),
        });
        rig.put(0..8);
        rig.drain();
        assert_eq!(rig.server.applied_numbers(), [0, 1, 2, 3, 4, 6, 7]);
        assert_eq!(rig.dead_positions(), [5]);
        assert!(rig.reasons()[0].contains(reason), "{:?}", rig.reasons());
    }
}

#[test]
fn on_error_and_a_handler_each_replace_an_outcome() {
    for verdict in [Verdict::Retry, Verdict::Ignore, Verdict::DeadLetter] {
        for answer in [REJECTED, UNMAPPABLE] {
            let (mut configured, mut handled) = (refusing_once(answer), refusing_once(answer));
            configured.options.on_error.insert(answer.1.into(), verdict);
            handled.options.on_error.insert(answer.1.into(), Verdict::Stop);
            handled.options.failure_handler = Some(FailureHandler::new(move |_| verdict));
            assert_eq!([outcome(configured), outcome(handled)], [verdict; 2]);
        }
    }
}

#[test]
fn a_handler_sees_each_try_and_can_give_up() {
    let (mut rig, _) = broken(Reply::Items(vec![REJECTED]));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    rig.options.failure_handler = Some(FailureHandler::new(move |failure| {
        let has_lines = failure.lines.ends_with(b"{\"n\":0,\"key\":\"k\"}\n");
        record.lock().unwrap().push((failure.attempts, failure.status, has_lines));
        if failure.attempts == 3 { Verdict::DeadLetter } else { failure.default_verdict }
    }));
    rig.put(0..1);
    rig.drain();
    assert_eq!(*seen.lock().unwrap(), [1, 2, 3].map(|attempts| (attempts, 429, true)));
    assert_eq!(rig.dead_positions(), [0]);
}

#[test]
fn a_handler_that_panics_makes_the_sink_wait() {
    let (mut rig, is_mended) = broken(Reply::Items(vec![UNMAPPABLE]));
    rig.options.failure_handler = Some(FailureHandler::new(|_| panic!("out of order")));
    rig.put(0..1);
    assert!(rig.until_trouble().contains(UNMAPPABLE.1));
    is_mended.store(true, SeqCst);
    rig.drain();
    assert_eq!((rig.server.applied_numbers(), rig.reasons()), (vec![0], vec![]));
}

#[test]
fn a_stopped_sink_delivers_nothing_until_a_restart() {
    let mut rig = refusing_once(UNMAPPABLE);
    rig.options.failure_handler = Some(FailureHandler::new(|_| Verdict::Stop));
    rig.until(|rig| rig.delivery().trouble().is_some_and(|trouble| trouble.is_final));
    rig.put(3..4);
    (0..20).for_each(|_| _ = rig.step(Goal::KeepUp));
    assert_eq!((rig.server.requests().len(), rig.backlog()), (1, 2));
    rig.restart();
    rig.drain();
    assert_eq!(rig.server.applied_numbers(), [0, 2, 1, 3]);
}

#[test]
fn a_refused_event_stays_in_the_log_while_its_letter_cannot_be_stored() {
    for call in [Call::Create, Call::Write, Call::Sync, Call::Rename] {
        for restarts in [false, true] {
            let mut rig = IndexRig::new(|_, items| {
                each(items, |item| if item.n() == 1 { UNMAPPABLE } else { CREATED })
            });
            rig.log.disk.fail(&[call], "/dead-letters/");
            rig.put(0..3);
            rig.until(|rig| {
                rig.step(Goal::Drain);
                rig.trouble().contains("dead-letters")
            });
            assert_eq!(rig.backlog(), 1, "{call:?}");
            if restarts {
                rig.restart();
            }
            rig.log.disk.heal();
            rig.log.clock.advance(crate::rig::seconds(10));
            rig.drain();
            assert_eq!((rig.dead_positions(), rig.server.applied_numbers()), (vec![1], vec![0, 2]));
        }
    }
}

/// The later event was acknowledged first, so after a crash the refused one came back alone and won.
#[test]
fn an_event_whose_letter_is_lost_in_a_crash_overtakes_no_later_one() {
    let mut rig = IndexRig::new(|number, items| {
        each(items, |_| if number == 0 { UNMAPPABLE } else { CREATED })
    });
    rig.options.id = Some("%{key}".into());
    rig.log.disk.fail(&[Call::Create], "/dead-letters/");
    rig.put(0..3);
    rig.until_requests(3);
    (0..3).for_each(|_| _ = rig.step(Goal::KeepUp));
    rig.restart();
    rig.log.disk.heal();
    rig.drain();
    assert_eq!(rig.server.applied_numbers().last(), Some(&2));
}
