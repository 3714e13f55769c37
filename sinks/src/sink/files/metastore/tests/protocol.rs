use proptest::prelude::*;

use super::super::client::thrift::{Message, REPLY, Struct, Value};

const HEADER: &[u8] = b"\x80\x01\x00\x02\0\0\0\x01m\0\0\0\0";

fn read(body: &[u8]) -> std::io::Result<Message> {
    Message::read(&mut &[HEADER, body].concat()[..])
}

#[test]
fn values_of_every_type_come_back_byte_for_byte() {
    let body = [
        &b"\x02\0\x01\x01"[..],
        b"\x03\0\x02\xff",
        b"\x04\0\x03\x7f\xf8\0\0\0\0\0\x01",
        b"\x06\0\x04\x80\0",
        b"\x08\0\x05\xff\xff\xff\xff",
        b"\x0a\0\x06\x80\0\0\0\0\0\0\x07",
        b"\x0b\0\x07\0\0\0\x02\xff\0",
        b"\x0c\0\x08\x0b\0\x01\0\0\0\x01a\0",
        b"\x0d\0\x09\x0b\x0f\0\0\0\x01\0\0\0\x01k\x0a\0\0\0\0",
        b"\x0e\0\x0a\x03\0\0\0\x02\x01\x02",
        b"\0",
    ]
    .concat();
    let message = read(&body).unwrap();
    assert_eq!((message.kind, &*message.method), (REPLY, "m"));
    assert_eq!((message.body.child(8).text(1), &message.body.0[&5]), ("a", &Value::from(-1)));
    assert_eq!(message.encode(), [HEADER, &body].concat());
    for length in 0..body.len() {
        assert!(read(&body[..length]).is_err(), "{length}");
    }
}

#[test]
fn an_answer_that_is_too_large_or_too_deep_is_refused_before_it_is_read() {
    for (body, problem) in [
        (b"\x0b\0\0\x7f\xff\xff\xff".to_vec(), "more than 64 MiB"),
        (b"\x0f\0\0\x02\0\xff\xff\xff".to_vec(), "more than 64 MiB"),
        (b"\x0d\0\0\x02\x02\xff\xff\xff\xff".to_vec(), "more than 64 MiB"),
        (b"\x0c\0\0".repeat(100_000), "nested too deeply"),
        (b"\x63\0\0".to_vec(), "unknown type 99"),
    ] {
        let error = read(&body).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    let error = Message::read(&mut &b"HTTP/1.1 400"[..]).unwrap_err().to_string();
    assert!(error.contains("not in Thrift's binary protocol"), "{error}");
}

#[test]
fn a_property_is_replaced_or_removed_and_the_others_stay() {
    let fields = Struct::of(1, Value::properties([("a", "1"), ("b", "2"), ("c", "3")]));
    let fields = fields.with_property(1, "a", Some("4")).with_property(1, "b", None);
    assert_eq!(["a", "b", "c"].map(|key| fields.property(1, key)), [Some("4"), None, Some("3")]);
}

proptest! {
    #[test]
    fn whatever_can_be_read_can_be_written_and_read_again(
        body in prop::collection::vec(prop_oneof![3 => Just(0u8), 2 => 1u8..16], 0..64),
    ) {
        if let Ok(message) = read(&body) {
            prop_assert_eq!(Message::read(&mut &message.encode()[..]).unwrap(), message);
        }
    }
}
