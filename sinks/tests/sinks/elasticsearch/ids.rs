//! Targets that refuse ids, with the replies of Elasticsearch's source and of OpenSearch Serverless.

use logweir_sinks::Sink;
use logweir_sinks::elasticsearch::{ElasticsearchSink, Verdict};
use serde_json::{Value, json};

use super::rig::IndexRig;
use super::server::{CREATED, Item, Reply, UNMAPPABLE, each};

fn serverless() -> Value {
    let reason = "Document ID is not supported in create/index operation request";
    json!({"type": "illegal_argument_exception", "reason": reason})
}

fn time_series(error_type: &str) -> Value {
    let reason =
        "_id must be unset or set to [a] but was [b] because [.ds-events-1] is in time_series mode";
    let cause = json!({"type": "illegal_argument_exception", "reason": reason});
    json!({"type": error_type, "reason": "failed to parse", "caused_by": cause})
}

/// Gives this error for each action of a request that has an id.
fn refusing_ids(error: Value) -> IndexRig {
    let mut rig = IndexRig::new(move |_, items: &[Item]| {
        if items.iter().all(|item| item.head.get("_id").is_none()) {
            return each(
                items,
                |item| if item.source.contains("\"n\"") { CREATED } else { UNMAPPABLE },
            );
        }
        let refused = vec![json!({"create": {"status": 400, "error": error}}); items.len()];
        Reply::Whole(200, json!({ "items": refused }).to_string())
    });
    rig.options.action = "create".into();
    rig
}

#[test]
fn events_wait_with_advice_until_ids_are_turned_off() {
    for error in
        [serverless(), time_series(UNMAPPABLE.1), time_series("document_parsing_exception")]
    {
        let mut rig = refusing_ids(error);
        rig.options.on_error.insert(UNMAPPABLE.1.into(), Verdict::Ignore);
        rig.put(0..3);
        assert!(rig.until_trouble().contains("set `send_ids = false`"));
        rig.restart();
        rig.options.send_ids = false;
        rig.drain();
        assert_eq!((rig.server.applied_numbers(), rig.reasons()), (vec![0, 1, 2], vec![]));
    }
}

#[test]
fn a_check_gives_the_same_advice() {
    let reason = "Error extracting routing: source didn't contain any routing fields";
    for error in [serverless(), json!({"type": "illegal_argument_exception", "reason": reason})] {
        let mut rig = refusing_ids(error);
        let check = |rig: &IndexRig| ElasticsearchSink::new(rig.options.clone()).unwrap().check();
        assert!(check(&rig).unwrap_err().to_string().contains("set `send_ids = false`"));
        rig.options.send_ids = false;
        check(&rig).unwrap();
    }
}

#[test]
fn a_value_that_quotes_those_words_is_only_a_bad_value() {
    let reason = "For input string: \"_id must be unset because it is in time_series mode\"";
    let mut rig = refusing_ids(json!({"type": UNMAPPABLE.1, "reason": reason}));
    rig.put(0..1);
    rig.drain();
    assert_eq!(rig.dead_positions(), [0]);
}
