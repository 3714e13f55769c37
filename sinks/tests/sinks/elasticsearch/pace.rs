//! When requests are sent, and how many.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use logweir_sinks::elasticsearch::ElasticsearchSink;
use logweir_sinks::{Goal, Step};

use super::rig::IndexRig;
use super::server::{CREATED, Item, REJECTED, Reply, Server, each};
use crate::rig::seconds;

const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn a_request_is_sent_when_it_is_full_and_the_rest_after_the_interval() {
    // An action here has about 80 bytes.
    for (actions, bytes) in [(3, 1 << 20), (usize::MAX, 200)] {
        let mut rig = IndexRig::accepting();
        let flush = &mut rig.options.flush;
        (flush.actions, flush.bytes, flush.interval) = (actions, bytes, DAY);
        for start in [0, 3] {
            rig.put(start..start + 3);
            rig.until(|rig| rig.backlog() == 0);
        }
        rig.put(6..7);
        (0..10).for_each(|_| _ = rig.step(Goal::KeepUp));
        assert_eq!(rig.server.requests(), [[0, 1, 2], [3, 4, 5]]);
        rig.log.clock.advance(DAY);
        rig.until(|rig| rig.backlog() == 0);
        assert_eq!(rig.step(Goal::KeepUp), Step::Idle(Duration::MAX));
    }
}

#[test]
fn as_many_requests_are_in_flight_as_allowed_and_none_is_acknowledged() {
    let gate = Arc::new(RwLock::new(()));
    let (shut, passage) = (gate.write().unwrap(), gate.clone());
    let mut rig = IndexRig::new(move |_, items| {
        drop(passage.read());
        each(items, |_| CREATED)
    });
    (rig.options.concurrency, rig.options.flush.actions) = (3, 2);
    rig.put(0..20);
    rig.until_requests(3);
    (0..20).for_each(|_| _ = rig.step(Goal::KeepUp));
    assert_eq!((rig.server.requests().len(), rig.backlog()), (3, 20));
    drop(shut);
    rig.drain();
    assert_eq!(rig.server.applied().len(), 20);
}

#[test]
fn a_request_that_times_out_is_sent_again_with_the_same_ids() {
    let gate = Arc::new(RwLock::new(()));
    let (_shut, passage) = (gate.write().unwrap(), gate.clone());
    let mut rig = IndexRig::new(move |number, items| {
        drop((number == 0).then(|| passage.read()));
        each(items, |_| CREATED)
    });
    rig.options.request_timeout = Duration::from_millis(200);
    rig.put(0..1);
    rig.drain();
    let requests = &rig.server.record().requests;
    assert_eq!(requests[0].1[0].id(), requests[1].1[0].id());
}

#[test]
fn a_hot_id_is_in_no_request_twice_and_keeps_its_order_through_rejections() {
    let mut rig = IndexRig::new(|number, items| {
        each(items, |_| if number % 3 == 0 { REJECTED } else { CREATED })
    });
    (rig.options.concurrency, rig.options.id) = (4, Some("%{key}".into()));
    rig.put(0..50);
    rig.drain();
    assert!(rig.server.requests().iter().all(|request| request.len() == 1));
    assert_eq!(rig.server.applied_numbers(), Vec::from_iter(0..50));
}

/// Only the shortest pauses are checked, which a slow machine cannot break. Doubling ones would
/// not get through 40 tries.
#[test]
fn pauses_double_or_stay_the_same() {
    for (delay_max, rejections, factor) in [(DAY, 6, 2_u32), (Duration::from_millis(2), 40, 1)] {
        let mut rig = IndexRig::new(move |number, items| {
            each(items, |_| if number < rejections { REJECTED } else { CREATED })
        });
        let delay = Duration::from_millis(2);
        (rig.options.backoff.delay, rig.options.backoff.delay_max) = (delay, delay_max);
        rig.put(0..1);
        rig.drain();
        for (pair, earlier) in rig.server.record().requests.windows(2).zip(0..) {
            assert!(pair[1].0 - pair[0].0 >= delay * factor.pow(earlier));
        }
    }
}

#[test]
fn an_endpoint_gets_no_request_until_its_retry_after_is_over() {
    let mut rig = IndexRig::new(|number, items| match number {
        0 => Reply::RetryAfter(60),
        _ => each(items, |_| CREATED),
    });
    rig.put(0..1);
    assert!(rig.until_trouble().contains("the sink waits 60s for its `Retry-After`"));
    rig.put(1..2);
    // Each step takes at least as long as the backoff, and adds 20 milliseconds to the log's clock.
    for _ in 0..50 {
        rig.step(Goal::KeepUp);
    }
    assert_eq!(rig.server.requests(), [[0]]);
    rig.log.clock.advance(seconds(60));
    rig.drain();
    assert_eq!(rig.server.applied_numbers(), [0, 1]);
}

#[test]
fn retry_after_from_one_endpoint_does_not_hold_up_another() {
    let mut rig = IndexRig::new(|_, _| Reply::RetryAfter(300));
    let other = Server::start(|_, items: &[Item]| each(items, |_| CREATED));
    rig.options.endpoints.push(other.new_endpoint().into());
    rig.put(0..3);
    rig.drain();
    assert_eq!((rig.server.requests().len(), other.applied_numbers()), (1, vec![0, 1, 2]));
    assert!(rig.log.channel.clock().elapsed() < seconds(300));
}

#[test]
fn pauses_of_nothing_are_refused() {
    let mut options = IndexRig::accepting().options;
    options.backoff.delay_max = Duration::ZERO;
    assert!(ElasticsearchSink::new(options).err().unwrap().to_string().contains("max_delay"));
}

#[test]
fn a_sink_whose_server_is_down_stops_taking_events() {
    let mut rig = IndexRig::new(|_, _| Reply::HangUp);
    rig.options.flush.bytes = 1000;
    rig.put(0..100);
    rig.until_trouble();
    rig.put(100..200);
    assert!(matches!(rig.step(Goal::KeepUp), Step::Paused(pause) if !pause.is_zero()));
    assert_eq!(rig.delivery().consumer().untaken().unwrap().len(), 100);
}

/// Each interval made a request of its own, and those were then sent one by one.
#[test]
fn what_trickles_in_during_an_outage_is_sent_together() {
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    let mut rig = IndexRig::new(move |_, items| match flag.load(SeqCst) {
        true => each(items, |_| CREATED),
        false => Reply::HangUp,
    });
    rig.put(0..1);
    rig.until_trouble();
    for n in 1..10 {
        rig.put(n..n + 1);
        rig.log.clock.advance(seconds(1));
        rig.step(Goal::KeepUp);
    }
    assert!(matches!(rig.step(Goal::KeepUp), Step::Idle(pause) if !pause.is_zero()));
    is_up.store(true, SeqCst);
    rig.until(|rig| rig.backlog() == 0);
    assert_eq!(rig.server.requests().last(), Some(&Vec::from_iter(1..10)));
}
