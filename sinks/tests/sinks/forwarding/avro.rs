//! What the Avro sink makes of each answer.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logweir_sinks::Sink;
use logweir_sinks::avro::*;
use logweir_sinks::net::avro_rpc::*;
use logweir_sinks::{Goal, Step};
use logweir_wal::{Options, Transaction};

use super::{Forwarding, listen};
use crate::rig::Rig;

#[derive(Default)]
struct Record {
    connections: usize,
    requests: usize,
    refusals: usize,
    stored: Vec<u64>,
}

type Shared = Arc<Mutex<Record>>;

/// The script gets the record so far and a request's numbers. `None` hangs up.
fn server(
    script: impl Fn(&Record, &[u64]) -> Option<Reply> + Send + Sync + 'static,
) -> (AvroSinkOptions, Shared) {
    let shared = Shared::default();
    let record = shared.clone();
    let address = listen(move |stream| {
        record.lock().unwrap().connections += 1;
        let (mut stream, mut is_first) = (BufReader::new(stream), true);
        let (mut reader, mut writer) = (FrameReader::new(false, 1 << 24), FrameWriter::new(None));
        while let mut input @ [_, ..] = stream.fill_buf()? {
            let (available, step) = (input.len(), reader.read(&mut input).unwrap());
            let used = available - input.len();
            stream.consume(used);
            let FrameStep::Frame(Frame { serial, payload: Some(payload) }) = step else {
                continue;
            };
            let (mut events, mut reply) = (Transaction::new(), None);
            Request::read(&payload, is_first).unwrap().read_events(&mut events).unwrap();
            if !is_first {
                let bodies = events.events().map(|event| str::from_utf8(event.body()).unwrap());
                let numbers: Vec<u64> = bodies.map(|body| body.parse().unwrap()).collect();
                let mut record = record.lock().unwrap();
                record.requests += 1;
                reply = script(&record, &numbers);
                match reply {
                    None => break,
                    Some(Reply::Ok) => record.stored.extend(numbers),
                    Some(_) => record.refusals += 1,
                }
            }
            writer.push(serial, |out| Reply::write(reply.as_ref(), is_first, out));
            stream.get_mut().write_all(&writer.take()?)?;
            is_first = false;
        }
        Ok(())
    });
    (AvroSinkOptions::new(address.to_string()), shared)
}

fn ok_if(holds: bool) -> Option<Reply> {
    Some(if holds { Reply::Ok } else { Reply::Failed })
}

fn start(options: AvroSinkOptions) -> Forwarding {
    Forwarding::new(AvroSink::new(options).unwrap())
}

fn sorted(record: &Shared) -> Vec<u64> {
    let mut stored = record.lock().unwrap().stored.clone();
    stored.sort();
    stored
}

#[test]
fn batches_shrink_to_the_transaction_capacity_and_keep_their_order() {
    let (options, record) = server(|_, numbers| ok_if(numbers.len() <= 100));
    let mut rig = start(options);
    rig.put(0..20_000);
    rig.until_delivered();
    let record = record.lock().unwrap();
    assert_eq!(record.stored, Vec::from_iter(0..20_000));
    assert!(record.refusals < 10 && record.requests < 400, "{}", record.refusals);
}

#[test]
fn events_that_always_fail_become_dead_letters_and_block_no_others() {
    let bad = [0, 1, 2, 700];
    let (mut options, record) =
        server(move |_, numbers| ok_if(!numbers.iter().any(|n| bad.contains(n))));
    options.limits.events_max = 50;
    let mut rig = start(options);
    rig.put(0..8000);
    rig.until_delivered();
    assert_eq!(sorted(&record), Vec::from_iter((0..8000).filter(|n| !bad.contains(n))));
    let mut letters = rig.dead_letters();
    letters.sort();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.0)), bad);
    assert!(letters[0].1.contains("while it took others"), "{letters:?}");
}

#[test]
fn an_event_that_always_fails_does_not_pin_a_small_log() {
    let (options, record) = server(|_, numbers| ok_if(!numbers.contains(&0)));
    let mut log = Options::default();
    log.bytes_max = 64 << 10;
    log.segment_bytes = 8 << 10;
    let mut rig = Forwarding::on(Rig::with_log("unused", log), AvroSink::new(options).unwrap());
    rig.put(0..1);
    rig.until_trouble("answers FAILED");
    for end in (301..9000).step_by(300) {
        let mut put = Transaction::new();
        (end - 300..end).for_each(|number| put.push(number.to_string().as_bytes()));
        rig.until(|rig| rig.log.channel.try_commit(&mut put.clone()).is_ok());
        rig.until(|_| record.lock().unwrap().stored.len() == end - 1);
    }
    rig.until_delivered();
    assert!(matches!(rig.dead_letters()[..], [(0, _)]));
}

#[test]
fn a_full_channel_is_an_outage_and_makes_no_dead_letter() {
    let is_full = Arc::new(AtomicBool::new(true));
    let is_full_now = is_full.clone();
    let (options, record) = server(move |_, _| ok_if(!is_full_now.load(Relaxed)));
    let mut rig = start(options);
    rig.put(0..5000);
    rig.until(|_| record.lock().unwrap().refusals > 40);
    rig.until_trouble("answers FAILED");
    while rig.delivery.step(Goal::Drain).unwrap() == Step::Busy {}
    assert_eq!(rig.backlog(), 5000);

    is_full.store(false, Relaxed);
    rig.until_delivered();
    assert_eq!((sorted(&record), rig.dead_letters()), (Vec::from_iter(0..5000), vec![]));
    assert!(record.lock().unwrap().requests < 300, "the batches never grew again");
}

#[test]
fn a_channel_that_is_full_at_every_other_request_makes_no_dead_letter() {
    for period in 2..5 {
        let (mut options, record) = server(move |record, _| ok_if(record.requests % period != 0));
        (options.limits.events_max, options.limits.concurrency) = (1, Some(1));
        let mut rig = start(options);
        rig.put(0..150);
        rig.until_delivered();
        assert_eq!(sorted(&record), Vec::from_iter(0..150));
    }
}

#[test]
fn an_event_that_is_too_large_is_a_dead_letter_at_once() {
    let (options, record) = server(|_, numbers| {
        Some(if numbers.contains(&3) { Reply::TooLarge("9 is the most".into()) } else { Reply::Ok })
    });
    let mut rig = start(options);
    rig.put(0..6);
    while rig.delivery.step(Goal::Drain).unwrap() != Step::Done {}
    assert_eq!((sorted(&record), rig.backlog()), (vec![0, 1, 2, 4, 5], 0));
    assert!(matches!(&rig.dead_letters()[..], [(3, reason)] if reason.contains("9 is the most")));
}

#[test]
fn only_what_had_no_answer_is_sent_again_after_a_hang_up() {
    let (mut options, record) = server(|record, _| (record.requests != 5).then_some(Reply::Ok));
    (options.limits.events_max, options.limits.concurrency) = (10, Some(1));
    let mut rig = start(options);
    rig.put(0..100);
    rig.until_trouble("it closed the connection");
    assert_eq!(rig.backlog(), 60);
    rig.until_delivered();
    assert_eq!(record.lock().unwrap().stored, Vec::from_iter(0..100));
}

#[test]
fn silence_ends_at_the_deadline() {
    let (mut options, _) = server(|_, _| {
        loop {
            std::thread::park()
        }
    });
    options.limits.request_timeout = Duration::from_millis(50);
    let mut rig = start(options);
    rig.put(0..1);
    rig.until_trouble("`request_timeout`");

    let mute = listen(|mut stream| std::io::copy(&mut stream, &mut std::io::sink()).map(drop));
    let mut options = AvroSinkOptions::new(mute.to_string());
    options.limits.connect_timeout = Duration::from_millis(200);
    let error = AvroSink::new(options).unwrap().check().unwrap_err().to_string();
    assert!(error.contains("`connect_timeout`"), "{error}");
}

#[test]
fn an_old_connection_is_replaced_between_requests() {
    let (mut options, record) = server(|_, _| Some(Reply::Ok));
    (options.limits.events_max, options.reconnect_interval) = (10, Some(Duration::from_nanos(1)));
    let mut rig = start(options);
    rig.put(0..50);
    rig.until_delivered();
    let record = record.lock().unwrap();
    assert_eq!((record.connections, &record.stored), (5, &Vec::from_iter(0..50)));
}

#[test]
fn a_check_needs_a_batch_without_events_to_be_accepted() {
    let (options, record) = server(|record, _| ok_if(record.requests == 1));
    let sink = AvroSink::new(options).unwrap();
    sink.check().unwrap();
    assert!(sink.check().unwrap_err().to_string().contains("answers FAILED"));
    assert!(sorted(&record).is_empty());
}
