//! Decides what a failed action leads to.
//!
//! The status alone does not tell: a closed index and a malformed document are both a 400.

use std::fmt;
use std::sync::Arc;

use logweir_wal::Position;

use super::bulk::Item;
use super::reply::Refusal;
use super::{ElasticsearchOptions, Operation};
use crate::error::contain;

/// What to do about a failed action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Send it again after a pause, and report it if that goes on.
    Retry,
    /// Like `Retry`, but report it at once, since someone has to act.
    Wait,
    /// Count it as delivered.
    Ignore,
    /// Make its event a dead letter.
    DeadLetter,
    /// Deliver nothing more until the sink is made anew. The events stay in the log.
    Stop,
}

/// An action that the server refused.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// Its event's position.
    pub position: Position,
    /// What it was to do.
    pub operation: Operation,
    /// Its one or two lines of the request.
    pub lines: &'a [u8],
    /// The HTTP status.
    pub status: u16,
    /// Such as `mapper_parsing_exception`. It is `request_too_large` for a 413.
    pub error_type: &'a str,
    /// The server's words.
    pub reason: &'a str,
    /// How often it has been sent.
    pub attempts: u32,
    /// What would happen without a handler.
    pub default_verdict: Verdict,
}

/// Decides about each failed action. It should not block. A panic counts as [`Verdict::Wait`].
#[derive(Clone)]
pub struct FailureHandler(Arc<dyn Fn(&Failure<'_>) -> Verdict + Send + Sync>);

impl FailureHandler {
    /// Wraps a function.
    pub fn new(decide: impl Fn(&Failure<'_>) -> Verdict + Send + Sync + 'static) -> Self {
        Self(Arc::new(decide))
    }
}

impl fmt::Debug for FailureHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FailureHandler")
    }
}

pub(super) fn verdict(
    (item, lines): (Item, &[u8]),
    refusal: &Refusal,
    attempts: u32,
    options: &ElasticsearchOptions,
) -> Verdict {
    let configured = options.on_error.get(&refusal.error_type).copied();
    let failure = Failure {
        position: item.position,
        operation: item.operation,
        lines,
        status: refusal.status,
        error_type: &refusal.error_type,
        reason: &refusal.reason,
        attempts,
        default_verdict: configured.unwrap_or_else(|| built_in(item.operation, refusal, options)),
    };
    match &options.failure_handler {
        Some(FailureHandler(decide)) => contain(|| Ok(decide(&failure))).unwrap_or(Verdict::Wait),
        None => failure.default_verdict,
    }
}

/// For refusals that would meet every event, because a setting does not fit the cluster.
pub(super) fn remedy(refusal: &Refusal) -> Option<&'static str> {
    let remedies = [
        ("only write ops with an op_type of create", "set action = \"create\""),
        ("type is missing", "set `document_type`"),
        (
            "Action/metadata line [1] contains an unknown parameter [_type]",
            "remove `document_type`",
        ),
        ("this action would add", "raise the cluster's shard limit, or remove indexes"),
    ];
    // Only the start counts. Further on the server quotes the document, which could say anything.
    let reason = refusal.reason.trim_start_matches("Validation Failed: 1: ");
    let found = remedies.into_iter().find(|(words, _)| reason.starts_with(words));
    found.map(|(_, remedy)| remedy).or((refusal.status == 401).then_some("check the credentials"))
}

/// A pipeline that an event chose is that event's fault, but one that the sink names fails them all.
fn lacks_fixed_pipeline(refusal: &Refusal, options: &ElasticsearchOptions) -> bool {
    let name = refusal.reason.strip_prefix("pipeline with id [");
    let name = name.and_then(|rest| rest.strip_suffix("] does not exist"));
    name.is_some_and(|name| !name.contains('%') && options.pipeline.as_deref() == Some(name))
}

fn built_in(operation: Operation, refusal: &Refusal, options: &ElasticsearchOptions) -> Verdict {
    use Operation::{Delete, Update, Upsert};
    match (refusal.error_type.as_str(), operation, refusal.status) {
        // An update has no version of ours: another writer came between its read and its write.
        ("version_conflict_engine_exception", Update | Upsert, _) => Verdict::Retry,
        ("version_conflict_engine_exception", ..) | ("index_not_found_exception", Delete, _) => {
            Verdict::Ignore
        }
        (
            "cluster_block_exception"
            | "index_closed_exception"
            | "index_not_found_exception"
            | "index_create_block_exception"
            | "security_exception"
            | "validation_exception",
            ..,
        ) => Verdict::Wait,
        _ if lacks_fixed_pipeline(refusal, options) => Verdict::Wait,
        // These come with a 500, though it is the document that fails.
        (
            "fail_processor_exception" | "ingest_processor_exception" | "not_x_content_exception",
            ..,
        ) => Verdict::DeadLetter,
        (.., 408 | 429 | 500..) => Verdict::Retry,
        (.., 400 | 404 | 409 | 413) if remedy(refusal).is_none() => Verdict::DeadLetter,
        _ => Verdict::Wait,
    }
}
