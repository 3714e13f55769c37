//! Reads the answer to a bulk request. One that is not whole says nothing about any action.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::Operation;
use super::bulk::Item;
use crate::event_time::excerpt;

/// `status` must stay, or successful items would be left out and the others lose their places.
pub(super) const FILTER: &str =
    "items.*.status,items.*.result,items.*._index,items.*.error,error,status";

const REASON_CHARS_MAX: usize = 1000;

#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub status: u16,
    /// Empty if the answer is no error of the server's, but perhaps of a proxy's.
    pub error_type: String,
    pub reason: String,
    /// Whether the target takes no document that has an id.
    pub is_of_id: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    /// The refused actions, each by its number in the request.
    pub refusals: Vec<(usize, Refusal)>,
    /// Likewise, those that succeeded with no write, as when a pipeline drops a document.
    pub unapplied: Vec<usize>,
    /// The indexes behind any aliases and data streams that were written to.
    pub indexes: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    items: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow, alias = "create", alias = "update", alias = "delete")]
    index: Answer<'a>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    status: u16,
    #[serde(borrow, default)]
    _index: Cow<'a, str>,
    #[serde(borrow, default)]
    result: Cow<'a, str>,
    error: Option<Box<Value>>,
}

impl Reply {
    pub(super) fn parse(body: &[u8], items: &[Item]) -> Result<Self, String> {
        let Body { items: entries } = serde_json::from_slice(body)
            .map_err(|error| format!("its answer {} is no bulk reply: {error}", excerpt(body)))?;
        if entries.len() != items.len() {
            return Err(format!("it answered for {} of {} actions", entries.len(), items.len()));
        }
        let mut reply = Self::default();
        for (number, (Entry { index: answer }, item)) in entries.into_iter().zip(items).enumerate()
        {
            // A conflict may be with an earlier try of ours, which is no more durable.
            if matches!(answer.status, 200..300 | 404 | 409)
                && !reply.indexes.contains(&*answer._index)
            {
                reply.indexes.insert(answer._index.into());
            }
            match (answer.status, answer.error, item.operation) {
                (200..300, None, _) if answer.result == "noop" => reply.unapplied.push(number),
                (200..300, None, _) | (404, None, Operation::Delete) => {}
                (status, error, _) => {
                    reply.refusals.push((number, Refusal::new(status, &error.unwrap_or_default())))
                }
            }
        }
        reply.indexes.remove("");
        Ok(reply)
    }
}

impl Refusal {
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
            is_of_id: status == 400 && reasons.into_iter().any(refuses_ids),
        }
    }

    pub(super) fn of_request(status: u16, body: &[u8]) -> Self {
        let (error_type, reason) = match serde_json::from_slice::<Value>(body) {
            _ if status == 413 => {
                ("request_too_large", "it is larger than `http.max_content_length`".into())
            }
            Ok(json) if json.get("error").is_some() => return Self::new(status, &json["error"]),
            // This is how AWS's front door answers.
            Ok(json) if let Some(text) = json["message"].as_str().or(json["Message"].as_str()) => {
                return Self::new(status, &text.lines().next().into());
            }
            _ => ("", excerpt(body)),
        };
        Self { status, error_type: error_type.into(), reason, is_of_id: false }
    }
}

/// Only words tell this from a malformed document. A value that the server quotes is at neither end.
fn refuses_ids(reason: &str) -> bool {
    reason.starts_with("Document ID is not supported")
        || (reason.contains("_id must be unset") && reason.ends_with("is in time_series mode"))
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.error_type.is_empty() { "" } else { " " };
        write!(f, "{}{space}{}: {}", self.status, self.error_type, self.reason)?;
        super::policy::remedy(self).map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}
