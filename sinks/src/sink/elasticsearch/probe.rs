//! Probes: actions that take the same path through the cluster as an event, but are made so that
//! the server refuses them just before it would write them.

use serde_json::{Map, Value, json};

use super::bulk::{ActionInfo, BulkRequest, OwnedAction};
use super::endpoint::Endpoint;
use super::reply::{BulkReply, ServerError};
use super::{Operation, action, policy};

/// Adds a condition that no document meets, so that the best answer is a version conflict. Returns
/// false if the action cannot have one: it has no id, or is for an old server that needs a `_type`.
/// Data streams take no condition either, so do not call this for a `create`.
pub(super) fn add_false_condition(head: &mut Map<String, Value>) -> bool {
    let is_possible = head.contains_key("_id") && !head.contains_key("_type");
    if is_possible {
        head.retain(|key, _| !key.starts_with("version"));
        head.extend(["if_seq_no", "if_primary_term"].map(|key| (key.into(), i64::MAX.into())));
    }
    is_possible
}

/// The lines of a probe made from a real action, if that is possible.
pub(super) fn lines_for((real, lines): &OwnedAction) -> Option<Vec<u8>> {
    let (head, source) = lines.split_at(memchr::memchr(b'\n', lines)? + 1);
    let (name, document) = match real.operation {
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

pub(super) enum ProbeOutcome {
    /// The probe reached the index.
    Arrived,
    /// An ingest pipeline dropped it.
    Dropped,
    Refused(ServerError),
}

/// Sends one probe. The error is for a response that says nothing about the probe.
pub(super) async fn send(
    endpoint: &Endpoint,
    operation: Operation,
    lines: Vec<u8>,
) -> Result<ProbeOutcome, String> {
    let len = lines.len();
    let action =
        ActionInfo { position: 0, number: 0, len, operation, id_hash: None, unix_nanos: 0 };
    let request = BulkRequest { lines: lines.into(), actions: vec![action] };
    let response = endpoint.send_bulk(request.lines.clone()).await?;
    if response.status != 200 {
        return Ok(ProbeOutcome::Refused(endpoint.error(response.status, &response.body)));
    }
    let mut reply = BulkReply::parse(&response.body, &request)?;
    Ok(match reply.errors.pop() {
        Some((_, error)) if error.error_type != policy::CONFLICT => ProbeOutcome::Refused(error),
        None if !reply.unapplied.is_empty() => ProbeOutcome::Dropped,
        _ => ProbeOutcome::Arrived,
    })
}
