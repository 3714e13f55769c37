//! Decides what a failed action leads to.
//!
//! Few errors say whose fault they are: a missing pipeline and a term that is too long have the
//! same status and type. Such errors are decided by [other actions' success](super::successes).

use std::fmt;
use std::sync::Arc;

use logweir_wal::Position;

use super::bulk::ActionInfo;
use super::reply::ServerError;
use super::{ElasticsearchOptions, Operation};
use crate::common::error::contain;

pub(super) const CONFLICT: &str = "version_conflict_engine_exception";

/// What to do about a failed action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Send the action again after a pause, and report the error if it lasts.
    Retry,
    /// Send the action again after a pause, and report the error at once, since someone has to act.
    Wait,
    /// Count the action as delivered.
    Ignore,
    /// Make the action's event a dead letter.
    DeadLetter,
    /// Deliver nothing more until the sink is made anew. The events stay in the log.
    Stop,
}

/// An action that the server refused.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// The position of the action's event.
    pub position: Position,
    /// The action's operation.
    pub operation: Operation,
    /// The action's one or two lines in the bulk request.
    pub lines: &'a [u8],
    /// The HTTP status.
    pub status: u16,
    /// The error's type, such as `mapper_parsing_exception`. It is `request_too_large` for a 413.
    pub error_type: &'a str,
    /// The server's description of the error.
    pub reason: &'a str,
    /// How often the action has been sent.
    pub attempts: u32,
    /// What would happen without a handler. Where the fault may be the cluster's, it is `Wait`
    /// until the success of other actions shows that it is not, and then `DeadLetter`.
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

/// The verdict of the user's handler, or without one `default_verdict`.
pub(super) fn verdict(
    (action, lines): (ActionInfo, &[u8]),
    error: &ServerError,
    attempts: u32,
    default_verdict: Verdict,
    options: &ElasticsearchOptions,
) -> Verdict {
    let failure = Failure {
        position: action.position,
        operation: action.operation,
        lines,
        status: error.status,
        error_type: &error.error_type,
        reason: &error.reason,
        attempts,
        default_verdict,
    };
    match &options.failure_handler {
        Some(FailureHandler(decide)) => contain(|| Ok(decide(&failure))).unwrap_or(Verdict::Wait),
        None => failure.default_verdict,
    }
}

/// Advice to add to an error's message.
pub(super) fn remedy(error: &ServerError) -> Option<&'static str> {
    if error.refuses_ids {
        return Some("this target refuses ids, so set `send_ids = false`");
    }
    let remedies = [
        ("only write ops with an op_type of create", "set action = \"create\""),
        ("type is missing", "set `document_type`"),
        (
            "Action/metadata line [1] contains an unknown parameter [_type]",
            "remove `document_type`",
        ),
        ("User: anonymous is not authorized", "set `aws`, so that requests are signed"),
        ("this action would add", "raise the cluster's shard limit, or remove indexes"),
    ];
    // Only the start is matched, since the server quotes the document further on.
    let reason = error.reason.trim_start_matches("Validation Failed: 1: ");
    let found = remedies.into_iter().find(|(words, _)| reason.starts_with(words));
    found.map(|(_, remedy)| remedy).or((error.status == 401).then_some("check the credentials"))
}

/// Whether the error is about the document itself: too large, malformed, unmappable or missing.
pub(super) fn is_about_document(error: &ServerError) -> bool {
    let kinds = [
        "parsing_exception",
        "parse_exception",
        "not_x_content_exception",
        "strict_dynamic_mapping_exception",
        "document_missing_exception",
    ];
    // A broken index template gives the same error type as an unmappable document.
    let is_about_template = error.reason.starts_with("Failed to parse mapping");
    let is_such_type = kinds.iter().any(|kind| error.error_type.ends_with(kind));
    error.error_type == "request_too_large"
        || (is_such_type && !error.is_whole_request && !is_about_template)
}

/// The verdict by `on_error` or by a built-in rule. `None` if it depends on other actions.
pub(super) fn by_rule(
    operation: Operation,
    error: &ServerError,
    options: &ElasticsearchOptions,
) -> Option<Verdict> {
    use Operation::{Delete, Update, Upsert};
    let configured = options.on_error.get(&error.error_type).copied();
    // This error has the same type as a malformed document's, and a rule that is meant for such
    // documents must not drop every event.
    if error.refuses_ids {
        return Some(configured.filter(|it| *it == Verdict::Stop).unwrap_or(Verdict::Wait));
    }
    configured.or(match (error.error_type.as_str(), operation, error.status) {
        // An update has no external version, so the conflict is with a concurrent writer.
        (CONFLICT, Update | Upsert, _) => Some(Verdict::Retry),
        (CONFLICT, ..) | ("index_not_found_exception", Delete, _) => Some(Verdict::Ignore),
        // A full disk, or no master. It may hit only some indexes, and is still no event's fault.
        ("cluster_block_exception", _, 429 | 503) | (.., 401) => Some(Verdict::Wait),
        (.., 408 | 429 | 502..) => Some(Verdict::Retry),
        _ => is_about_document(error).then_some(Verdict::DeadLetter),
    })
}
