//! The HTTP source with Flume's handlers.

use logweir_crashtest::real::Client;
use serde_json::{Value, json};

use crate::lines::{site_with, stored};
use crate::site::post;

#[test]
fn flumes_json_gives_headers_and_bodies_or_its_status_codes() {
    let site = site_with("http", "handler = \"flume\"");
    let (mut agent, address) = site.start();
    let events = r#"[{"headers": {"a": "é", "n": 1.50, "gone": null, "logweir-only-for": "x"},
        "body": "one\n", "other": [1]}, {"body": true}, {}]"#;
    let reply = Client::connect(address).unwrap().post(&[], events).unwrap();
    assert_eq!((reply.status, reply.body.as_str()), (200, ""));
    for wrong in
        ["{}", "[1]", "[{\"body\": {}}]", "[{\"body\": \"a\"},", "[{\"headers\": []}]", "[] x"]
    {
        assert_eq!(post(address, &[], wrong), 400, "{wrong}");
    }
    assert_eq!(post(address, &[], ""), 500);
    assert_eq!(post(address, &[("Content-Type", "application/json; charset=latin1")], "[]"), 500);
    agent.stop().unwrap();
    let expected = json!([
        {"headers": {"a": "é", "n": "1.50"}, "body": "one\n"},
        {"headers": {}, "body": "true"},
        {"headers": {}, "body": ""},
    ]);
    assert_eq!(Value::from(stored(&site)), expected);
}

#[test]
fn a_body_is_stored_in_the_charset_of_its_request() {
    let site = site_with("http", "handler = \"flume\"");
    site.write(
        "agent.toml",
        std::fs::read_to_string(site.path("agent.toml")).unwrap().replace("avro", "text"),
    );
    let (mut agent, address) = site.start();
    let text = "\u{feff}[{\"body\": \"é\"}]";
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let utf32 = Vec::from_iter(text.chars().map(u32::from).flat_map(u32::to_be_bytes));
    assert_eq!(post(address, &[("Content-Type", "application/json; charset=UTF-16")], utf16), 200);
    assert_eq!(
        post(address, &[("Content-Type", "application/json;charset=\"utf-32\"")], utf32),
        200
    );
    agent.stop().unwrap();
    assert_eq!(
        std::fs::read(&site.files("out", ".txt")[0]).unwrap(),
        b"\xfe\xff\0\xe9\n\0\0\0\xe9\n"
    );
}

#[test]
fn a_key_stores_flumes_json_once_across_a_kill_and_cannot_be_forged_in_it() {
    let site = site_with("http", "handler = \"flume\"");
    let events = r#"[{"body": "a"}, {"headers": {"idempotency-key": "forged"}, "body": "b"}]"#;
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[("Idempotency-Key", "k")], events), 200);
    agent.kill().unwrap();
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[("Idempotency-Key", "k")], events), 200);
    assert_eq!(post(address, &[("Idempotency-Key", "k")], "[{}]"), 422);
    agent.stop().unwrap();
    let keys = Vec::from_iter(
        stored(&site).iter().map(|event| event["headers"]["idempotency-key"].clone()),
    );
    assert_eq!(keys, [json!("k"), Value::Null]);
}

#[test]
fn a_blob_is_one_event_with_its_parameters() {
    let site = site_with("http", "handler = \"blob\"\nrequired_parameters = [\"name\"]");
    let (mut agent, address) = site.start();
    let status = |target: &str| {
        let headers = [("Content-Type", "text/csv"), ("Idempotency-Key", "k")];
        let request = Client::encode_post(target, &headers, b"a\nb\n");
        Client::connect(address).unwrap().request(request).unwrap().status
    };
    let targets = ["/?other=1", "/x?name=a+b%2F&name=2&flag", "/?flag&name=a+b%2F", "/?name=c"];
    assert_eq!(targets.map(status), [400, 200, 200, 422]);
    agent.stop().unwrap();
    let [event] = &stored(&site)[..] else { panic!("not one event") };
    assert_eq!(event["body"], "a\nb\n");
    let headers = ["name", "flag", "Content-Type"].map(|name| event["headers"][name].clone());
    assert_eq!(headers, ["a b/", "", "text/csv"]);
}
