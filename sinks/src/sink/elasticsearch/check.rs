//! Checks an endpoint without writing a document.

use bytes::Bytes;
use reqwest::Method;
use serde_json::{Map, json};

use super::bulk::BulkRequest;
use super::endpoint::{Cluster, EndpointResponse};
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
pub(super) async fn login(cluster: &Cluster, endpoint: usize) -> Result<(), String> {
    let problem = match cluster.send_bulk(endpoint, Bytes::from_static(b"\n")).await {
        Ok(EndpointResponse { status: 200, body, .. }) => {
            let Err(problem) = BulkReply::parse(&body, &BulkRequest::default()) else {
                return Ok(());
            };
            problem
        }
        Ok(EndpointResponse { status, body, .. }) => match cluster.error(status, &body) {
            ServerError { status: 400, error_type, .. } if !error_type.is_empty() => return Ok(()),
            error => error.to_string(),
        },
        Err(failure) if failure.was_connected && !cluster.uses_tls(endpoint) => {
            format!("{}; if it uses TLS, write https://", failure.problem)
        }
        Err(failure) => failure.problem,
    };
    Err(cluster.explain(endpoint, problem))
}

/// Checks that an action like `sample` would now be delivered through the endpoint.
pub(super) async fn delivery(
    cluster: &Cluster,
    endpoint: usize,
    sample: &SampleAction,
) -> Result<(), String> {
    let index = &sample.index;
    let is_missing = async || {
        let response = cluster.request(endpoint, Method::HEAD, &[index], None).await;
        response.is_ok_and(|response| response.status == 404)
    };
    let was_missing = sample.is_index_real && is_missing().await;
    let mut outcome = send_probes(cluster, endpoint, sample).await;
    if was_missing && !is_missing().await {
        tracing::warn!(
            "the check created the index {index}, as the first event would have; if its template or alias is yet to be made, delete it"
        );
    }
    if outcome.is_ok() && sample.is_index_real {
        let indexes = [index.clone()].into();
        outcome = Translogs::default().make_durable(&indexes, cluster, endpoint).await;
    }
    outcome.map_err(|problem| cluster.explain(endpoint, problem))
}

async fn send_probes(
    cluster: &Cluster,
    endpoint: usize,
    sample: &SampleAction,
) -> Result<(), String> {
    let send = |pipeline| probe::send(cluster, endpoint, sample.operation, lines(sample, pipeline));
    // A processor may well refuse a made-up document, so this only asks whether the pipelines exist.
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
    // turn a parsable document into a valid one, so such a document is sent only with the condition.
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
