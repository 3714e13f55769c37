//! Parses the reply to a bulk request. An incomplete reply says nothing about any action.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::bulk::BulkRequest;
use super::{Operation, policy};
use crate::common::error::excerpt;

/// The `filter_path` of bulk requests. Without `status`, the server would leave out the successful
/// items, and the others could not be matched to their actions.
pub(super) const FILTER: &str =
    "items.*.status,items.*.result,items.*._id,items.*._index,items.*.error,error,status";

const REASON_CHARS_MAX: usize = 1000;

/// Why the server refused an action or a whole request.
#[derive(Debug, Clone)]
pub(super) struct ServerError {
    pub status: u16,
    /// Empty if the response is not in the server's format, as when it comes from a proxy.
    pub error_type: String,
    pub reason: String,
    /// Whether the target refuses every document that has an id.
    pub refuses_ids: bool,
    /// Whether the whole request was refused, before any document was parsed.
    pub is_whole_request: bool,
}

/// Actions are given by their numbers in the request, in ascending order.
#[derive(Debug, Default)]
pub(super) struct BulkReply {
    /// The actions that were refused.
    pub errors: Vec<(usize, ServerError)>,
    /// The actions that succeeded without a write, as when a pipeline drops a document.
    pub unapplied: Vec<usize>,
    /// The actions that were either dropped or refused, where the reply does not show which.
    pub unclear: Vec<usize>,
    /// The indexes behind any aliases and data streams that were written to.
    pub indexes: BTreeSet<String>,
}

#[derive(Deserialize)]
struct ReplyBody<'a> {
    #[serde(borrow)]
    items: Vec<ReplyItem<'a>>,
}

#[derive(Deserialize)]
struct ReplyItem<'a> {
    #[serde(borrow, alias = "create", alias = "update", alias = "delete")]
    index: ItemResult<'a>,
}

#[derive(Deserialize)]
struct ItemResult<'a> {
    status: u16,
    #[serde(borrow, default)]
    _index: Cow<'a, str>,
    #[serde(borrow)]
    _id: Option<&'a RawValue>,
    #[serde(borrow, default)]
    result: Cow<'a, str>,
    error: Option<Box<Value>>,
}

/// The item for an action that was not written: its number in the reply, its id, and its error
/// unless it was dropped.
type Unwritten<'a> = (usize, Option<&'a RawValue>, Option<ServerError>);

fn id_in(lines: &[u8]) -> Option<String> {
    let head: Value = serde_json::Deserializer::from_slice(lines).into_iter().next()?.ok()?;
    Some(head.as_object()?.values().next()?["_id"].as_str()?.into())
}

impl BulkReply {
    pub(super) fn parse(body: &[u8], request: &BulkRequest) -> Result<Self, String> {
        let actions = &request.actions;
        let ReplyBody { items: entries } = serde_json::from_slice(body)
            .map_err(|error| format!("its answer {} is no bulk reply: {error}", excerpt(body)))?;
        if entries.len() != actions.len() {
            return Err(format!("it answered for {} of {} actions", entries.len(), actions.len()));
        }
        let (mut reply, mut unwritten) = (Self::default(), Vec::new());
        for (number, (ReplyItem { index: answer }, action)) in
            entries.into_iter().zip(actions).enumerate()
        {
            // A conflict may be with our own earlier attempt, whose write may need a flush too.
            if matches!(answer.status, 200..300 | 404 | 409)
                && !reply.indexes.contains(&*answer._index)
            {
                reply.indexes.insert(answer._index.into());
            }
            match (answer.status, answer.error, action.operation) {
                (200..300, None, _) if answer.result == "noop" => {
                    unwritten.push((number, answer._id, None))
                }
                (200..300, None, _) | (404, None, Operation::Delete) => {}
                (status, error, _) => {
                    let error = ServerError::new(status, &error.unwrap_or_default());
                    unwritten.push((number, answer._id, Some(error)));
                }
            }
        }
        reply.indexes.remove("");
        reply.match_by_id(unwritten, request);
        Ok(reply)
    }

    /// Whether an action reached its index. A version conflict shows that too.
    pub(super) fn has_arrived(&self, number: usize) -> bool {
        if let Ok(at) = self.errors.binary_search_by_key(&number, |(failed, _)| *failed) {
            return self.errors[at].1.error_type == policy::CONFLICT;
        }
        self.unapplied.binary_search(&number).is_err()
            && self.unclear.binary_search(&number).is_err()
    }

    /// OpenSearch reorders the items for actions that a pipeline drops or fails. If matched by
    /// order alone, a failed event could get the success of a dropped one, and be lost.
    fn match_by_id(&mut self, unwritten: Vec<Unwritten<'_>>, request: &BulkRequest) {
        let mut free: BTreeSet<_> = unwritten.iter().map(|(number, ..)| *number).collect();
        let mut numbers_by_id = HashMap::new();
        let may_differ = unwritten.len() > 1 && unwritten.iter().any(|(.., it)| it.is_some());
        if may_differ {
            let actions = request.iter().enumerate().filter(|(number, _)| free.contains(number));
            numbers_by_id.extend(actions.filter_map(|(at, (_, lines))| Some((id_in(lines)?, at))));
        }
        let (mut matched, mut unmatched) = (BTreeMap::new(), Vec::new());
        for (_, id, error) in unwritten {
            let id = id.filter(|_| may_differ).and_then(|id| serde_json::from_str(id.get()).ok());
            match id.and_then(|id: String| numbers_by_id.remove(&id)) {
                Some(number) => {
                    free.remove(&number);
                    matched.insert(number, error);
                }
                None => unmatched.push(error),
            }
        }
        if unmatched.iter().any(Option::is_some) && unmatched.iter().any(Option::is_none) {
            self.unclear.extend(free);
        } else {
            matched.extend(free.into_iter().zip(unmatched));
        }
        for (number, error) in matched {
            match error {
                Some(error) => self.errors.push((number, error)),
                None => self.unapplied.push(number),
            }
        }
    }
}

impl ServerError {
    fn new(status: u16, error: &Value) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.get("caused_by"));
        let reasons: Vec<_> =
            causes.filter_map(|cause| cause["reason"].as_str().or(cause.as_str())).collect();
        let mut reason = reasons.join(": ").trim_end_matches(';').to_owned();
        // For a closed index, the whole reason is "closed".
        if let Some(index) = error["index"].as_str().filter(|index| !reason.contains(index)) {
            reason += &format!(" (index {index})");
        }
        let on_one_line = reason.chars().map(|c| if c.is_control() { ' ' } else { c });
        let error_type = match error["type"].as_str().unwrap_or_default() {
            // Elasticsearch 6 has no type for this.
            "exception" if !error["header"]["processor_type"].is_null() => {
                "ingest_processor_exception"
            }
            error_type => error_type,
        };
        Self {
            status,
            error_type: error_type.into(),
            reason: on_one_line.take(REASON_CHARS_MAX).collect(),
            refuses_ids: status == 400 && reasons.into_iter().any(is_about_ids),
            is_whole_request: false,
        }
    }

    pub(super) fn of_request(status: u16, body: &[u8]) -> Self {
        let of_request =
            |error: &Value| Self { is_whole_request: true, ..Self::new(status, error) };
        let (error_type, reason) = match &serde_json::from_slice::<Value>(body) {
            _ if status == 413 => {
                ("request_too_large", "it is larger than `http.max_content_length`".into())
            }
            Ok(json) if json.get("error").is_some() => return of_request(&json["error"]),
            // The gateway of Amazon OpenSearch answers in this form.
            Ok(json) if let Some(text) = json["message"].as_str().or(json["Message"].as_str()) => {
                return of_request(&text.lines().next().into());
            }
            _ => ("", excerpt(body)),
        };
        Self {
            status,
            error_type: error_type.into(),
            reason,
            refuses_ids: false,
            is_whole_request: true,
        }
    }
}

/// Only the reason tells this error from that of a malformed document. It is matched at its start
/// or end, because the server quotes a document's values in the middle.
fn is_about_ids(reason: &str) -> bool {
    reason.starts_with("Document ID is not supported")
        || (reason.contains("_id must be unset") && reason.ends_with("is in time_series mode"))
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.error_type.is_empty() { "" } else { " " };
        write!(f, "{}{space}{}: {}", self.status, self.error_type, self.reason)?;
        policy::remedy(self).map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}
