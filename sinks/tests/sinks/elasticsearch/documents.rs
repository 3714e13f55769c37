//! The actions that events become, by templates and by a user's function.

use logweir_sinks::elasticsearch::{Action, DocumentShape, ElasticsearchSink, Mapper, Operation};
use serde_json::{Value, json};

use super::rig::IndexRig;
use super::server::{CREATED, Item, Reply, UNMAPPABLE, each};

fn land(rig: &mut IndexRig, bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Item> {
    rig.log.put(bodies);
    rig.drain();
    rig.server.applied()
}

#[track_caller]
fn assert_reasons(rig: &IndexRig, expected: &[&str]) {
    let reasons = rig.reasons();
    let fit = reasons.iter().zip(expected).all(|(reason, words)| reason.contains(words));
    assert!(fit && reasons.len() == expected.len(), "{reasons:#?}");
}

fn orders() -> IndexRig {
    let mut rig = IndexRig::accepting();
    rig.options.index = "Orders-%Y-%m".into();
    rig.options.time.field = Some("created".into());
    rig.options.id = Some("%{id}".into());
    rig.options.version = Some("%{updated}".into());
    rig
}

#[test]
fn an_object_passes_as_it_is_but_for_line_feeds_and_a_byte_order_mark() {
    let bodies = [
        r#"{"b": 1.10, "a":"\u00e9\n", "c":123456789012345678901234567890}"#,
        "{\n\"a\":\r\n1}\n",
        "\u{feff}{\"a\":1}",
    ];
    let items = land(&mut IndexRig::accepting(), bodies);
    let sources: Vec<_> = items.iter().map(|item| &item.source).collect();
    assert_eq!(sources, [bodies[0], "{ \"a\":\r 1}", "{\"a\":1}"]);
}

#[test]
fn any_other_body_is_wrapped() {
    let mut rig = IndexRig::accepting();
    rig.log.put_with_headers("disk full", &[("host", "web1")]);
    let texts = ["", "[1]", "{\"a\":\"raw\nfeed\"}", "{}\n{\"delete\":{\"_id\":\"1\"}}"];
    rig.log.put(texts);
    let items = land(&mut rig, [b"{\"a\":\"\xff\"}"]);
    let documents: Vec<Value> = items.iter().map(|item| item.source.parse().unwrap()).collect();
    assert_eq!(
        documents[0],
        json!({"@timestamp": "2024-03-05T07:08:09Z", "message": "disk full", "headers": {"host": "web1"}})
    );
    assert_eq!(Vec::from_iter(documents[1..5].iter().map(|json| json["message"].clone())), texts);
    assert_eq!(documents[5]["message_base64"], "eyJhIjoi/yJ9");
}

#[test]
fn templates_fill_the_action() {
    let mut rig = orders();
    rig.options.time.zone = "Asia/Tokyo".into();
    rig.options.routing = Some("r%{id}".into());
    rig.options.pipeline = Some("clean".into());
    rig.options.document_type = Some("order".into());
    let body = r#"{"id":7,"created":"2024-01-31T20:00:00Z","updated":"1970-01-01T00:00:01.5Z"}"#;
    assert_eq!(
        land(&mut rig, [body])[0].head,
        json!({"_index": "orders-2024-02", "_id": "7", "_type": "order", "routing": "r7",
            "pipeline": "clean", "version_type": "external_gte", "version": 1_500_000})
    );
}

#[test]
fn the_time_received_can_replace_the_timestamp_header() {
    for (use_received_time, index) in [(false, "y2001"), (true, "y2024")] {
        let mut rig = IndexRig::accepting();
        rig.options.index = "y%Y".into();
        rig.options.time.zone = "local".into();
        rig.options.time.use_received_time = use_received_time;
        rig.log.put_with_headers("{}", &[("timestamp", "1000000000000")]);
        rig.drain();
        assert_eq!(rig.server.applied()[0].head["_index"], index);
    }
}

#[test]
fn a_field_chooses_the_action() {
    let mut rig = IndexRig::accepting();
    (rig.options.action, rig.options.id) = ("%{op}".into(), Some("%{op}".into()));
    rig.options.actions.insert("d".into(), Operation::Delete);
    let bodies = ["create", "UPDATE", "upsert", "d", "x"].map(|op| json!({"op": op}).to_string());
    let items = land(&mut rig, bodies);
    assert_eq!(
        Vec::from_iter(items.iter().map(|item| (&*item.operation, &*item.source))),
        [
            ("create", r#"{"op":"create"}"#),
            ("update", r#"{"doc":{"op":"UPDATE"}}"#),
            ("update", r#"{"doc_as_upsert":true,"doc":{"op":"upsert"}}"#),
            ("delete", ""),
        ]
    );
    assert_reasons(&rig, &["give it a meaning in `actions`"]);
}

#[test]
fn a_missing_or_unusable_id_version_or_time_makes_a_dead_letter() {
    let cases = [
        ("id", Value::Null, "the `id` needs `id`"),
        ("id", json!(""), "the `id` needs `id`"),
        ("id", json!("é".repeat(257)), "1 to 512 bytes"),
        ("updated", Value::Null, "the `version` needs `updated`"),
        ("updated", json!(-1), "neither a whole number"),
        ("updated", json!(1_700_000_000.5), "neither a whole number"),
        ("updated", json!("1969-01-01T00:00:00Z"), "neither a whole number"),
        ("updated", json!(u64::MAX), "63 bits"),
        ("created", Value::Null, "`created` is missing"),
        ("created", json!("soon"), "`created` holds \"soon\""),
    ];
    let good = json!({"id": 1, "created": "2024-01-01", "updated": 0});
    let spoiled = cases.iter().map(|(field, value, _)| {
        let mut event = good.clone();
        event[field] = value.clone();
        event.to_string()
    });
    let mut rig = orders();
    assert_eq!(land(&mut rig, spoiled.chain([good.to_string()])).len(), 1);
    assert_reasons(&rig, &cases.map(|(.., reason)| reason));
}

#[test]
fn a_value_stays_text_and_names_no_special_index() {
    let mut rig = IndexRig::accepting();
    (rig.options.index, rig.options.id) = ("%{index}".into(), Some("%{id}".into()));
    let id = "\"}}\n{\"delete\":{\"_id\":\"\\\0%{id}";
    let long = "x".repeat(256);
    let indexes = ["ÉTÉ", ".security", "..", "*", "a,b", "<a{now}>", "_all", "a:b", "a\nb", &long];
    let items = land(&mut rig, indexes.map(|index| json!({"index": index, "id": id}).to_string()));
    assert_eq!((items.len(), &items[0].head), (1, &json!({"_index": "été", "_id": id})));
    assert_eq!(rig.dead_positions(), Vec::from_iter(1..10));
}

#[test]
fn templates_that_would_fail_every_event_are_refused() {
    for (index, id) in
        [("", None), ("a b", None), ("logs-%c", None), ("a", Some("")), ("a", Some("x"))]
    {
        let mut options = IndexRig::accepting().options;
        (options.index, options.id) = (index.into(), id.map(Into::into));
        let problem = ElasticsearchSink::new(options).err().unwrap().to_string();
        assert!(
            problem.contains(if id.is_some() { "name a field" } else { "no name" }),
            "{problem}"
        );
    }
}

#[test]
fn a_replay_has_the_same_index_and_id_and_a_new_log_has_other_ids() {
    let heads = [(); 2].map(|()| {
        let mut rig = IndexRig::new(|_, _| Reply::CutOff(vec![CREATED]));
        rig.options.index = "events-%Y-%m-%d".into();
        rig.put(0..1);
        rig.until_trouble();
        rig.restart();
        rig.log.clock.step_wall(86_400);
        rig.until_trouble();
        let items = rig.server.applied();
        assert!(items.len() > 1 && items.iter().all(|item| item.head == items[0].head));
        items[0].head.clone()
    });
    assert_ne!(heads[0]["_id"], heads[1]["_id"]);
}

/// Makes an action for each word of the body, into the index of that name.
fn by_words() -> Mapper {
    Mapper::new(|event, actions| {
        for index in str::from_utf8(event.body())?.split_whitespace() {
            assert_ne!(index, "!", "out of order");
            let document = if index == "?" { "[]" } else { "{\n}" };
            actions.push(Action::new(Operation::Index, index).document(document.as_bytes()))?;
        }
        Ok(())
    })
}

#[test]
fn a_mapper_makes_any_number_of_actions_and_none_if_it_fails() {
    let mut rig = IndexRig::accepting();
    rig.options.mapper = Some(by_words());
    let items = land(&mut rig, ["", "a", "x ?", "b b c", "x !", "x *"]);
    assert_eq!(Vec::from_iter(items.iter().map(|item| &item.head["_index"])), ["a", "b", "b", "c"]);
    assert_ne!(items[1].id(), items[2].id());
    assert_eq!(items[3].source, "{ }");
    assert_reasons(&rig, &["not an object", "out of order", "no name for an index"]);
}

#[test]
fn an_event_is_one_dead_letter_if_any_of_its_actions_is_refused() {
    let mut rig = IndexRig::new(|_, items| {
        each(items, |item| if item.head["_index"] == "x" { UNMAPPABLE } else { CREATED })
    });
    (rig.options.mapper, rig.options.flush.actions) = (Some(by_words()), 1);
    assert_eq!(land(&mut rig, ["x a x", "a a", "a x"]).len(), 4);
    assert_eq!(rig.dead_positions(), [0, 2]);
}

fn as_flume_would(shape: DocumentShape) -> Vec<Value> {
    let mut rig = IndexRig::accepting();
    rig.options.document = shape;
    let headers = [("timestamp", "1500"), ("host", "web1"), ("type", " "), ("body", "{\"a\":1}")];
    rig.log.put_with_headers("{broken", &headers);
    rig.log
        .put_with_headers("{\"n\":\n1}", &[("source", "s"), ("@source", "t"), ("logweir-x", "")]);
    land(&mut rig, [b"\xff"]).iter().map(|item| item.source.parse().unwrap()).collect()
}

#[test]
fn flumes_logstash_shape_lifts_headers_and_embeds_objects() {
    let fields = json!({"timestamp": "1500", "host": "web1", "type": " ", "body": {"a": 1}});
    let time = "1970-01-01T00:00:01.500Z";
    assert_eq!(
        as_flume_would(DocumentShape::FlumeLogstash),
        [
            json!({"@message": "{broken", "@timestamp": time, "@source_host": "web1", "@fields": fields}),
            json!({"@message": {"n": 1}, "@fields": {"source": "s", "@source": "t"}}),
            json!({"@message": "\u{fffd}", "@message_base64": "/w==", "@fields": {}}),
        ]
    );
}

#[test]
fn flumes_dynamic_shape_puts_headers_beside_the_body() {
    assert_eq!(
        as_flume_would(DocumentShape::FlumeDynamic),
        [
            json!({"body": "{broken", "timestamp": "1500", "host": "web1", "type": " ", "_body": {"a": 1}}),
            json!({"body": {"n": 1}, "source": "s", "@source": "t"}),
            json!({"body": "\u{fffd}", "body_base64": "/w=="}),
        ]
    );
}
