//! The formats that store events as they are.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logweir_sinks::BoxError;
use logweir_sinks::format::{
    Avro, AvroCodec, Codec, Format, Lines, Rows, SequenceFile, ValueClass,
};
use logweir_wal::{Channel, Event, Options, Transaction};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Dice, encode, print, seeded};

const RECEIVED_NANOS: i64 = 1_700_000_000_123_999_999;

pub(crate) fn every_format() -> Vec<Box<dyn Format>> {
    let mut formats: Vec<Box<dyn Format>> = Vec::new();
    for codec in Codec::ALL {
        let mut lines = Lines::default();
        lines.codec = codec;
        formats.push(Box::new(lines));
        if codec != Codec::Lzop {
            for value_class in [ValueClass::Writable, ValueClass::Text] {
                let mut format = SequenceFile::default();
                format.codec = codec;
                format.value_class = value_class;
                formats.push(Box::new(format));
            }
        }
    }
    formats.extend(AvroCodec::ALL.map(|codec| Box::new(Avro(codec)) as Box<dyn Format>));
    formats
}

pub(crate) fn file_of(format: &dyn Format, bodies: &[Vec<u8>], block_rows: usize) -> Vec<u8> {
    let events: Vec<_> = bodies.iter().map(|body| Event::detached(body, RECEIVED_NANOS)).collect();
    let selected: Vec<_> = (0..events.len() as u32).collect();
    let rows = Rows { columns: &[], events: &events, selected: &selected };
    encode(format, &[], rows, block_rows).unwrap()
}

/// A file of one event, whose body is `hello`. Only a log gives an event headers.
fn file_with(format: &dyn Format, headers: &[(&str, &str)]) -> Result<Vec<u8>, BoxError> {
    let dir = tempfile::tempdir()?;
    let channel = Channel::open(dir.path(), Options::default())?;
    let (mut consumer, mut put) = (channel.consumer("test")?, Transaction::new());
    put.push_with_headers(b"hello", headers.iter().copied());
    channel.commit(&mut put)?;
    let batch = consumer.take(1)?;
    let events: Vec<_> = batch.iter().collect();
    encode(format, &[], Rows { columns: &[], events: &events, selected: &[0] }, 1)
}

fn assert_round_trip(format: &dyn Format, bodies: &[Vec<u8>], block_rows: usize) {
    let printed = print(&file_of(format, bodies, block_rows)).unwrap();
    if format.extension().starts_with(".txt") {
        let lines: Vec<_> = bodies.iter().map(|body| [body, &b"\n"[..]].concat()).collect();
        return assert!(printed == lines.concat(), "{format:?}");
    }
    let body = |row: serde_json::Result<Value>| {
        let row = row.unwrap();
        assert!(row["timestamp"] == RECEIVED_NANOS / 1_000_000 || row["headers"] == json!({}));
        let decoded = || BASE64_STANDARD.decode(row["body_base64"].as_str().unwrap()).unwrap();
        row["body"].as_str().map_or_else(decoded, Into::into)
    };
    let rows = serde_json::Deserializer::from_slice(&printed).into_iter();
    assert!(rows.map(body).collect::<Vec<_>>() == bodies, "{format:?}");
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_bodies_come_back(
        bodies in vec(prop_oneof![vec(any::<u8>(), 0..300), vec(b'a'..b'c', 0..3000)], 0..20),
        block_rows in 2..12usize,
    ) {
        for format in every_format() {
            assert_round_trip(&*format, &bodies, block_rows);
        }
    }
}

#[test]
fn large_and_incompressible_bodies_come_back() {
    let bodies = [Dice(1).bytes(210_000), b"ab".repeat(170_000), Vec::new(), vec![0; 70_000]];
    for format in every_format() {
        assert_round_trip(&*format, &bodies, usize::MAX);
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_number_of_cores() {
    let bodies: Vec<_> = (0..3000).map(|id| format!("{id:0500}").into_bytes()).collect();
    let on = |cores| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(cores).build().unwrap();
        pool.install(|| file_of(&Avro(AvroCodec::Zstandard), &bodies, usize::MAX))
    };
    assert!(on(1) == on(5));
}

#[test]
fn memory_follows_the_block() {
    let body = [b'x'; 1000];
    let events = [Event::detached(&body, 0)];
    let mut encoder = Avro(AvroCodec::Snappy).encoder(&[]).unwrap();
    assert_eq!(encoder.memory_bytes(), 0);
    while !encoder.is_block_full() {
        encoder.append(&[Rows { columns: &[], events: &events, selected: &[0] }]).unwrap();
    }
    assert!((4 << 20..5 << 20).contains(&encoder.memory_bytes()));
    let mut file = Vec::new();
    encoder.flush_block(&mut file).unwrap();
    assert_eq!((encoder.memory_bytes(), encoder.file_bytes()), (0, file.len() as u64));
}

/// The expected orders are what `HashMap.toString` printed in OpenJDK 17.
#[test]
fn headers_come_before_text_as_java_prints_them() {
    let mut format = Lines::default();
    format.prepend_headers = true;
    format.append_newline = false;
    for (names, expected) in [
        ("", ""),
        ("timestamp host BB Aa größe 😀", "BB Aa größe host 😀 timestamp"),
        ("a b c d e f g h i j p q", "p a q b c d e f g h i j"),
        ("a b c d e f g h i j p q r", "a b c d e f g h i j p q r"),
    ] {
        let headers: Vec<_> = names.split_whitespace().map(|name| (name, "1")).collect();
        let entries: Vec<_> = expected.split_whitespace().map(|name| format!("{name}=1")).collect();
        let text = String::from_utf8(file_with(&format, &headers).unwrap()).unwrap();
        assert_eq!(text, format!("{{{}}} hello", entries.join(", ")));
    }
}

#[test]
fn avro_keeps_the_first_header_of_each_name() {
    let file = file_with(&Avro::default(), &[("b", "\"1\""), ("a", ""), ("b", "2")]).unwrap();
    let line = concat!(r#"{"headers":{"a":"","b":"\"1\""},"body":"hello"}"#, "\n");
    assert_eq!(print(&file).unwrap(), line.as_bytes());
}

#[test]
fn a_sequence_file_is_keyed_by_the_timestamp_header() {
    let file = file_with(&SequenceFile::default(), &[("timestamp", "-5")]).unwrap();
    assert_eq!(print(&file).unwrap(), b"{\"timestamp\":-5,\"body\":\"hello\"}\n");
    let refusal = file_with(&SequenceFile::default(), &[("timestamp", "noon")]).unwrap_err();
    assert!(refusal.to_string().contains("`timestamp`"));
}

#[test]
fn a_file_inside_an_event_has_another_marker() {
    let inner = file_of(&Avro::default(), &[b"hello".into()], 1);
    let outer = file_of(&Avro::default(), std::slice::from_ref(&inner), 1);
    assert_ne!(inner.last_chunk::<16>(), outer.last_chunk::<16>());
}
