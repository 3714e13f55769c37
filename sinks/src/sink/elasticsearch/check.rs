//! Checks an endpoint and its indexes without writing a document.

use bytes::Bytes;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::bulk::BulkRequest;
use super::endpoint::{Endpoint, EndpointResponse};
use super::mapping::SampleAction;
use super::probe::{self, ProbeOutcome};
use super::reply::{BulkReply, ServerError};
use super::translog::Translogs;
use super::{Operation, policy};

const NO_PIPELINE: &str = "_none";
/// This is cut off, so the server refuses it as soon as it parses it, and runs no processor on it.
const MALFORMED_DOCUMENT: &str = r#"{"logweir check""#;
/// This field is the server's own, so no mapping accepts a value for it.
const UNMAPPABLE_DOCUMENT: &str = r#"{"_field_names":"logweir check"}"#;

/// Checks that the endpoint is a cluster that accepts the credentials. It sends a bulk request
/// without actions, since a writer or a gateway may be allowed no other kind of request.
pub(super) async fn login(endpoint: &Endpoint) -> Result<(), String> {
    let problem = match endpoint.send_bulk(Bytes::from_static(b"\n")).await {
        Ok(EndpointResponse { status: 200, body, .. }) => {
            let Err(problem) = BulkReply::parse(&body, &BulkRequest::default()) else {
                return Ok(());
            };
            problem
        }
        Ok(EndpointResponse { status, body, .. }) => match endpoint.error(status, &body) {
            ServerError { status: 400, error_type, .. } if !error_type.is_empty() => return Ok(()),
            error => error.to_string(),
        },
        Err(failure) if failure.was_connected && !endpoint.uses_tls() => {
            format!("{}; if it uses TLS, write https://", failure.problem)
        }
        Err(failure) => failure.problem,
    };
    Err(endpoint.explain(problem))
}

/// Checks that an action like `sample` would now be delivered through the endpoint.
pub(super) async fn delivery(endpoint: &Endpoint, sample: &SampleAction) -> Result<(), String> {
    let index = &sample.index;
    let is_missing = async || {
        let response = endpoint.request(Method::HEAD, &[index], None).await;
        response.is_ok_and(|response| response.status == 404)
    };
    let was_missing = sample.is_index_real && is_missing().await;
    let mut outcome = send_probes(endpoint, sample).await;
    if was_missing && !is_missing().await {
        tracing::warn!(
            "the check created the index {index}, as the first event would have; if its template or alias is yet to be made, delete it"
        );
    }
    if outcome.is_ok() && sample.is_index_real {
        let indexes = [index.clone()].into();
        outcome = Translogs::default().make_durable(&indexes, endpoint).await;
    }
    outcome.map_err(|problem| endpoint.explain(problem))
}

async fn send_probes(endpoint: &Endpoint, sample: &SampleAction) -> Result<(), String> {
    let send = |pipeline| probe::send(endpoint, sample.operation, lines(sample, pipeline));
    // A processor may refuse a made-up document, so this only asks whether the pipelines exist.
    if let ProbeOutcome::Refused(error) = send(sample.pipeline.as_deref()).await?
        && error.reason.starts_with("pipeline with id [")
    {
        return Err(error.to_string());
    }
    let ProbeOutcome::Refused(mut error) = send(Some(NO_PIPELINE)).await? else { return Ok(()) };
    // Only a time series data stream extracts the time and dimensions this early. It refuses ids.
    let is_time_series = error.reason.starts_with("Error extracting ");
    error.refuses_ids |= is_time_series && sample.has_id;
    let is_about_name = match &*error.error_type {
        "index_not_found_exception" if sample.operation == Operation::Delete => true,
        "index_not_found_exception" | "security_exception" => !sample.is_index_real,
        _ => error.reason.contains("require_alias"),
    };
    let is_expected = is_time_series || is_about_name || policy::is_about_document(&error);
    if is_expected && !error.refuses_ids { Ok(()) } else { Err(error.to_string()) }
}

fn lines(sample: &SampleAction, pipeline: Option<&str>) -> Vec<u8> {
    let members = [
        ("_index", Some(&*sample.index)),
        ("_id", sample.has_id.then_some("logweir-check")),
        ("_type", sample.document_type.as_deref()),
        ("routing", sample.routing.as_deref()),
        ("pipeline", pipeline),
    ];
    let members = members.into_iter().filter_map(|(key, text)| Some((key.into(), text?.into())));
    let mut head = Map::from_iter(members);
    if !sample.is_index_real {
        // This keeps the server from creating an index of a made-up name.
        head.insert("require_alias".into(), true.into());
    }
    let has_condition =
        sample.operation != Operation::Create && probe::add_false_condition(&mut head);
    // Elasticsearch looks up a pipeline only after it has parsed the document. But a pipeline might
    // turn a parsable document into a valid one, so such a document needs the condition.
    let is_parsable = has_condition && pipeline != Some(NO_PIPELINE);
    let document = if is_parsable { UNMAPPABLE_DOCUMENT } else { MALFORMED_DOCUMENT };
    let (name, source) = match sample.operation {
        Operation::Index | Operation::Upsert => ("index", format!("{document}\n")),
        Operation::Create => ("create", format!("{document}\n")),
        Operation::Update => ("update", "{\"doc\":{}}\n".into()),
        Operation::Delete => ("delete", String::new()),
    };
    format!("{}\n{source}", json!({ name: head })).into()
}

/// Whether the indexes that match `name` are missing or empty. `None` if no JSON comes back.
pub(super) async fn is_empty(endpoint: &Endpoint, name: &str) -> Option<bool> {
    let ask = async |method, names: &[&str]| {
        let answer = endpoint.request(method, names, None).await.ok()?;
        serde_json::from_slice::<Value>(&answer.body).ok()
    };
    let is_zero = |answer: &Value| {
        answer["count"] == 0 && answer["_shards"]["successful"] == answer["_shards"]["total"]
    };
    let counted = ask(Method::GET, &[name, "_count"]).await?;
    if !is_zero(&counted) {
        return Some(counted["error"]["type"] == "index_not_found_exception");
    }
    // A count misses the documents that came since the last refresh.
    Some(
        ask(Method::POST, &[name, "_refresh"]).await?["_shards"]["failed"] == 0
            && is_zero(&ask(Method::GET, &[name, "_count"]).await?),
    )
}
