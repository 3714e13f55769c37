//! Actions that go the whole way of an event, and are turned back just before they are written.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::bulk::{Held, Item, Request};
use super::cluster::{Answer, Cluster};
use super::mapping::Sample;
use super::reply::{Refusal, Reply};
use super::translog::Translogs;
use super::{Operation, action, policy};

const NO_PIPELINE: &str = "_none";
/// It is cut off, so the server refuses it as soon as it reads it, and runs no processor on it.
const MALFORMED_DOCUMENT: &str = r#"{"logweir check""#;
/// No mapping takes a value for this field, which is the server's own.
const UNMAPPABLE_DOCUMENT: &str = r#"{"_field_names":"logweir check"}"#;

/// Sets a condition that no document meets, so that the best answer is a version conflict. Data
/// streams take no condition, and nor do the servers that need a `_type`.
fn add_false_condition(head: &mut Map<String, Value>) -> bool {
    let is_possible = head.contains_key("_id") && !head.contains_key("_type");
    if is_possible {
        head.retain(|key, _| !key.starts_with("version"));
        head.extend(["if_seq_no", "if_primary_term"].map(|key| (key.into(), i64::MAX.into())));
    }
    is_possible
}

/// A real action's lines in a form that writes nothing, if it has one.
pub(super) fn rehearsal((item, lines): &Held) -> Option<Vec<u8>> {
    let (head, source) = lines.split_at(memchr::memchr(b'\n', lines)? + 1);
    let (name, document) = match item.operation {
        Operation::Index => ("index", source.strip_suffix(b"\n")?),
        Operation::Upsert => {
            let (before, after) = action::UPSERT_WRAPPING;
            ("update", source.strip_prefix(before.as_bytes())?.strip_suffix(after.as_bytes())?)
        }
        Operation::Create | Operation::Update | Operation::Delete => return None,
    };
    let mut head = serde_json::from_slice::<Value>(head).ok()?.get_mut(name)?.take();
    add_false_condition(head.as_object_mut()?)
        .then(|| [json!({ "index": head }).to_string().as_bytes(), b"\n", document, b"\n"].concat())
}

pub(super) enum Outcome {
    /// It came as far as the index.
    Arrived,
    /// A pipeline dropped it.
    Dropped,
    Refused(Refusal),
}

/// Sends one action. The error is for an answer that says nothing about it.
pub(super) async fn send(
    cluster: &Cluster,
    endpoint: usize,
    operation: Operation,
    lines: Vec<u8>,
) -> Result<Outcome, String> {
    let item =
        Item { position: 0, number: 0, len: lines.len(), operation, key: None, unix_nanos: 0 };
    let request = Request { lines: lines.into(), items: vec![item] };
    let answer = cluster.send_bulk(endpoint, request.lines.clone()).await;
    let mut reply = match answer.map_err(|silence| silence.problem)? {
        Answer { status: 200, body } => Reply::parse(&body, &request)?,
        Answer { status, body } => return Ok(Outcome::Refused(cluster.refusal(status, &body))),
    };
    Ok(match reply.refusals.pop() {
        Some((_, refusal)) if refusal.error_type != policy::CONFLICT => Outcome::Refused(refusal),
        None if !reply.unapplied.is_empty() => Outcome::Dropped,
        _ => Outcome::Arrived,
    })
}

/// Tries what delivery would do through this endpoint now.
pub(super) async fn check(
    cluster: &Cluster,
    endpoint: usize,
    sample: &Sample,
) -> Result<(), String> {
    let index = &sample.index;
    let is_missing = async || {
        let answer = cluster.ask(endpoint, Method::HEAD, &[index], None).await;
        answer.is_ok_and(|answer| answer.status == 404)
    };
    let was_missing = sample.is_index_real && is_missing().await;
    let mut outcome = check_way(cluster, endpoint, sample).await;
    if was_missing && !is_missing().await {
        tracing::warn!(
            "the check created the index {index}, as the first event would have; if its template or alias is yet to be made, delete it"
        );
    }
    if outcome.is_ok() && sample.is_index_real {
        outcome = Translogs::default().secure(&[index.clone()].into(), cluster, endpoint).await;
    }
    outcome.map_err(|problem| cluster.blame(endpoint, problem))
}

async fn check_way(cluster: &Cluster, endpoint: usize, sample: &Sample) -> Result<(), String> {
    let refusal_through = async |pipeline| {
        let outcome = send(cluster, endpoint, sample.operation, lines(sample, pipeline)).await;
        outcome.map(|it| if let Outcome::Refused(refusal) = it { Some(refusal) } else { None })
    };
    // A processor may well refuse a made-up document, so this only asks whether the pipelines exist.
    let is_missing = |refusal: &Refusal| refusal.reason.starts_with("pipeline with id [");
    if let Some(refusal) = refusal_through(sample.pipeline.as_deref()).await?.filter(is_missing) {
        return Err(refusal.to_string());
    }
    let Some(mut refusal) = refusal_through(Some(NO_PIPELINE)).await? else { return Ok(()) };
    // Only a time series looks for its time and dimensions this early, and it refuses ids.
    let is_time_series = refusal.reason.starts_with("Error extracting ");
    refusal.is_of_id |= is_time_series && sample.has_id;
    let is_of_name = match &*refusal.error_type {
        "index_not_found_exception" if sample.operation == Operation::Delete => true,
        "index_not_found_exception" | "security_exception" => !sample.is_index_real,
        _ => refusal.reason.contains("require_alias"),
    };
    let is_expected = is_time_series || is_of_name || policy::is_of_document(&refusal);
    if is_expected && !refusal.is_of_id { Ok(()) } else { Err(refusal.to_string()) }
}

fn lines(sample: &Sample, pipeline: Option<&str>) -> Vec<u8> {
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
    let has_condition = sample.operation != Operation::Create && add_false_condition(&mut head);
    // Elasticsearch looks for a pipeline only once it has read the document. But a pipeline might
    // make a readable one fit for the index, so that takes the condition.
    let is_readable = has_condition && pipeline != Some(NO_PIPELINE);
    let document = if is_readable { UNMAPPABLE_DOCUMENT } else { MALFORMED_DOCUMENT };
    let (name, source) = match sample.operation {
        Operation::Index | Operation::Upsert => ("index", format!("{document}\n")),
        Operation::Create => ("create", format!("{document}\n")),
        Operation::Update => ("update", "{\"doc\":{}}\n".into()),
        Operation::Delete => ("delete", String::new()),
    };
    format!("{}\n{source}", json!({ name: head })).into()
}
