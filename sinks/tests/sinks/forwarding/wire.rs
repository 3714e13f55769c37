//! The bytes of Avro RPC.

use logweir_sinks::net::avro_rpc::*;
use logweir_wal::Transaction;
use proptest::collection::vec;
use proptest::prelude::*;

fn encoded(headers: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let (mut put, mut datum) = (Transaction::new(), Vec::new());
    put.push_with_headers(body, headers.iter().copied());
    FlumeEvent::encode(&put.events().next().unwrap(), &mut datum);
    datum
}

#[test]
fn a_datum_has_the_first_header_of_each_name_and_none_of_the_agents_own() {
    let headers = [("logweir-x", "1"), ("a", "é"), ("idempotency-key", "k"), ("a", "again")];
    assert_eq!(encoded(&headers, b"\xff"), b"\x02\x02a\x04\xc3\xa9\x00\x02\xff");

    let names = Vec::from_iter((0..100).map(|number| number.to_string()));
    let many = Vec::from_iter(names.iter().map(|name| (name.as_str(), "v")));
    let datum = encoded(&many.repeat(2), b"");
    assert_eq!(Vec::from_iter(FlumeEvent::decode(&datum).unwrap().headers()), many);
}

#[test]
fn a_map_may_come_in_sized_blocks_but_not_cut_off() {
    let datum = b"\x01\x08\x02a\x021\x02\x02b\x00\x00\x04hi";
    let event = FlumeEvent::decode(datum).unwrap();
    assert_eq!(
        (Vec::from_iter(event.headers()), event.body()),
        (vec![("a", "1"), ("b", "")], &b"hi"[..])
    );
    assert!((0..datum.len()).all(|length| FlumeEvent::decode(&datum[..length]).is_err()));
    assert!(FlumeEvent::decode(b"\x00\x00\x00").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn frames_survive_any_reads_and_large_ones_are_skipped(
        lengths in vec(prop_oneof![0..20_usize, 0..100_000_usize], 1..6),
        level in proptest::option::of(0..3_u32),
        read_bytes in prop_oneof![1..9_usize, 1..70_000_usize],
    ) {
        const BYTES_MAX: usize = 70_000;
        let (mut writer, mut wire, mut expected) = (FrameWriter::new(level), Vec::new(), Vec::new());
        for (serial, length) in (0..).zip(lengths) {
            let payload = Vec::from_iter((0..length).map(|index| (index % 251) as u8));
            writer.push(serial, |out| out.extend(&payload));
            wire.extend(writer.take().unwrap());
            expected.push(Frame { serial, payload: (length <= BYTES_MAX).then_some(payload) });
        }
        let (mut reader, mut frames) = (FrameReader::new(level.is_some(), BYTES_MAX), Vec::new());
        for mut input in wire.chunks(read_bytes) {
            loop {
                match reader.read(&mut input).unwrap() {
                    FrameStep::Frame(frame) => frames.push(frame),
                    FrameStep::Inflating => prop_assert!(reader.held_bytes() <= BYTES_MAX),
                    FrameStep::NeedsInput => break,
                }
            }
        }
        prop_assert!(frames == expected);
    }
}
