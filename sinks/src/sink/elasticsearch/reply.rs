//! Reads the answer to a bulk request. One that is not whole says nothing about any action.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Operation;
use super::bulk::Request;
use crate::event::event_time::excerpt;

/// `status` must stay, or successful items would be left out and the others lose their places.
pub(super) const FILTER: &str =
    "items.*.status,items.*.result,items.*._id,items.*._index,items.*.error,error,status";

const REASON_CHARS_MAX: usize = 1000;

#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub status: u16,
    /// Empty if the answer is no error of the server's, but perhaps of a proxy's.
    pub error_type: String,
    pub reason: String,
    /// Whether the target takes no document that has an id.
    pub is_of_id: bool,
    /// Whether it is the answer to a whole request, in which no document was looked at.
    pub is_of_request: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    /// The refused actions, each by its number in the request.
    pub refusals: Vec<(usize, Refusal)>,
    /// Likewise, those that succeeded with no write, as when a pipeline drops a document.
    pub unapplied: Vec<usize>,
    /// Likewise, those that were not written, and whose answers cannot be told apart.
    pub unclear: Vec<usize>,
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
    #[serde(borrow)]
    _id: Option<&'a RawValue>,
    #[serde(borrow, default)]
    result: Cow<'a, str>,
    error: Option<Box<Value>>,
}

/// The answer for an action that was not written: its place, its id, and its refusal unless it was
/// dropped.
type Unwritten<'a> = (usize, Option<&'a RawValue>, Option<Refusal>);

fn id_in(lines: &[u8]) -> Option<String> {
    let head: Value = serde_json::Deserializer::from_slice(lines).into_iter().next()?.ok()?;
    Some(head.as_object()?.values().next()?["_id"].as_str()?.into())
}

impl Reply {
    pub(super) fn parse(body: &[u8], request: &Request) -> Result<Self, String> {
        let items = &request.items;
        let Body { items: entries } = serde_json::from_slice(body)
            .map_err(|error| format!("its answer {} is no bulk reply: {error}", excerpt(body)))?;
        if entries.len() != items.len() {
            return Err(format!("it answered for {} of {} actions", entries.len(), items.len()));
        }
        let (mut reply, mut unwritten) = (Self::default(), Vec::new());
        for (number, (Entry { index: answer }, item)) in entries.into_iter().zip(items).enumerate()
        {
            // A conflict may be with an earlier try of ours, which is no more durable.
            if matches!(answer.status, 200..300 | 404 | 409)
                && !reply.indexes.contains(&*answer._index)
            {
                reply.indexes.insert(answer._index.into());
            }
            match (answer.status, answer.error, item.operation) {
                (200..300, None, _) if answer.result == "noop" => {
                    unwritten.push((number, answer._id, None))
                }
                (200..300, None, _) | (404, None, Operation::Delete) => {}
                (status, error, _) => {
                    let refusal = Refusal::new(status, &error.unwrap_or_default());
                    unwritten.push((number, answer._id, Some(refusal)));
                }
            }
        }
        reply.indexes.remove("");
        reply.place(unwritten, request);
        Ok(reply)
    }

    /// OpenSearch shuffles the answers for the actions that end in a pipeline. By its place alone,
    /// an event that failed could get the success of one that was dropped, and be lost.
    fn place(&mut self, unwritten: Vec<Unwritten<'_>>, request: &Request) {
        let mut free: BTreeSet<_> = unwritten.iter().map(|(number, ..)| *number).collect();
        let mut numbers_by_id = HashMap::new();
        let may_differ = unwritten.len() > 1 && unwritten.iter().any(|(.., it)| it.is_some());
        if may_differ {
            let actions = request.iter().enumerate().filter(|(number, _)| free.contains(number));
            numbers_by_id.extend(actions.filter_map(|(at, (_, lines))| Some((id_in(lines)?, at))));
        }
        let (mut placed, mut nameless) = (BTreeMap::new(), Vec::new());
        for (_, id, refusal) in unwritten {
            let id = id.filter(|_| may_differ).and_then(|id| serde_json::from_str(id.get()).ok());
            match id.and_then(|id: String| numbers_by_id.remove(&id)) {
                Some(number) => {
                    free.remove(&number);
                    placed.insert(number, refusal);
                }
                None => nameless.push(refusal),
            }
        }
        if nameless.iter().any(Option::is_some) && nameless.iter().any(Option::is_none) {
            self.unclear.extend(free);
        } else {
            placed.extend(free.into_iter().zip(nameless));
        }
        for (number, refusal) in placed {
            match refusal {
                Some(refusal) => self.refusals.push((number, refusal)),
                None => self.unapplied.push(number),
            }
        }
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
            is_of_request: false,
        }
    }

    pub(super) fn of_request(status: u16, body: &[u8]) -> Self {
        let of_request = |error: &Value| Self { is_of_request: true, ..Self::new(status, error) };
        let (error_type, reason) = match &serde_json::from_slice::<Value>(body) {
            _ if status == 413 => {
                ("request_too_large", "it is larger than `http.max_content_length`".into())
            }
            Ok(json) if json.get("error").is_some() => return of_request(&json["error"]),
            // This is how AWS's front door answers.
            Ok(json) if let Some(text) = json["message"].as_str().or(json["Message"].as_str()) => {
                return of_request(&text.lines().next().into());
            }
            _ => ("", excerpt(body)),
        };
        Self { status, error_type: error_type.into(), reason, is_of_id: false, is_of_request: true }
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
