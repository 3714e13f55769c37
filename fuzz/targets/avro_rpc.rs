//! Avro RPC: where reads end makes no difference, memory is bounded, and events round-trip.

#![no_main]

use logweir::sinks::net::avro_rpc::{FlumeEvent, Frame, FrameReader, FrameStep, Reply, Request};
use logweir::wal::Transaction;

const BYTES_MAX: usize = 4096;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = frames(input, false, usize::MAX);
    assert_eq!(frames(input, false, 1 + input.len() % 7), whole);
    // An inflater may hold back what precedes an error, so those results can differ.
    let inflated = frames(input, true, 1 + input.len() % 64).0;

    let payloads = whole.0.iter().chain(&inflated).filter_map(|frame| frame.payload.as_deref());
    for payload in payloads.chain([input]) {
        let _ = (Reply::read(payload), Request::check_handshake(payload));
        let _ = FlumeEvent::decode(payload).map(|event| event.headers().count());
        for request in [true, false].into_iter().flat_map(|first| Request::read(payload, first)) {
            let mut events = Transaction::new();
            let _ = request.read_events(&mut events);
            assert!(events.len() * 2 <= payload.len());
            check_round_trip(&events);
        }
    }
});

/// The frames, and whether an error follows them.
fn frames(input: &[u8], is_deflated: bool, read_bytes: usize) -> (Vec<Frame>, bool) {
    let (mut reader, mut frames) = (FrameReader::new(is_deflated, BYTES_MAX), Vec::new());
    for mut read in input.chunks(read_bytes) {
        loop {
            assert!(reader.held_bytes() <= BYTES_MAX);
            match reader.read(&mut read) {
                Ok(FrameStep::Frame(frame)) => frames.push(frame),
                Ok(FrameStep::Inflating) => {}
                Ok(FrameStep::NeedsInput) => break assert!(read.is_empty()),
                Err(_) => return (frames, true),
            }
        }
    }
    (frames, false)
}

fn check_round_trip(events: &Transaction) {
    for event in events.events() {
        let mut datum = Vec::new();
        FlumeEvent::encode(&event, &mut datum);
        let decoded = FlumeEvent::decode(&datum).unwrap();
        assert_eq!(decoded.body(), event.body());
        assert!(decoded.headers().all(|(name, value)| event.header(name) == Some(value)));
        for (name, _) in event.headers() {
            let is_own = name.starts_with("logweir-") || name.starts_with("idempotency-");
            let count = decoded.headers().filter(|(sent, _)| *sent == name).count();
            assert_eq!(count, usize::from(!is_own));
        }
    }
}
