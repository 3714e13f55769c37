//! Decides what a failed action leads to.
//!
//! Few refusals say whose fault they are: a missing pipeline and a term that is too long have the
//! same status and type. Those that do not are left to the [evidence](super::successes).

use std::fmt;
use std::sync::Arc;

use logweir_wal::Position;

use super::bulk::Item;
use super::reply::Refusal;
use super::{ElasticsearchOptions, Operation};
use crate::common::error::contain;

pub(super) const CONFLICT: &str = "version_conflict_engine_exception";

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

/// Gives the handler the last word.
pub(super) fn verdict(
    (item, lines): (Item, &[u8]),
    refusal: &Refusal,
    attempts: u32,
    default_verdict: Verdict,
    options: &ElasticsearchOptions,
) -> Verdict {
    let failure = Failure {
        position: item.position,
        operation: item.operation,
        lines,
        status: refusal.status,
        error_type: &refusal.error_type,
        reason: &refusal.reason,
        attempts,
        default_verdict,
    };
    match &options.failure_handler {
        Some(FailureHandler(decide)) => contain(|| Ok(decide(&failure))).unwrap_or(Verdict::Wait),
        None => failure.default_verdict,
    }
}

/// Advice for a message. It decides nothing.
pub(super) fn remedy(refusal: &Refusal) -> Option<&'static str> {
    if refusal.is_of_id {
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
    // Only the start counts. Further on the server quotes the document, which could say anything.
    let reason = refusal.reason.trim_start_matches("Validation Failed: 1: ");
    let found = remedies.into_iter().find(|(words, _)| reason.starts_with(words));
    found.map(|(_, remedy)| remedy).or((refusal.status == 401).then_some("check the credentials"))
}

/// Whether the server came as far as to read the document, or to look for it, and says so.
pub(super) fn is_of_document(refusal: &Refusal) -> bool {
    let kinds = [
        "parsing_exception",
        "parse_exception",
        "not_x_content_exception",
        "strict_dynamic_mapping_exception",
        "document_missing_exception",
    ];
    // A broken index template gets the type of a document that does not fit.
    let is_of_template = refusal.reason.starts_with("Failed to parse mapping");
    let is_such = kinds.iter().any(|kind| refusal.error_type.ends_with(kind));
    refusal.error_type == "request_too_large"
        || (is_such && !refusal.is_of_request && !is_of_template)
}

/// The verdict on a refusal that needs no evidence.
pub(super) fn settled(
    operation: Operation,
    refusal: &Refusal,
    options: &ElasticsearchOptions,
) -> Option<Verdict> {
    use Operation::{Delete, Update, Upsert};
    let configured = options.on_error.get(&refusal.error_type).copied();
    // It has the type of a malformed document, and a rule for those must not drop every event.
    if refusal.is_of_id {
        return Some(configured.filter(|it| *it == Verdict::Stop).unwrap_or(Verdict::Wait));
    }
    configured.or(match (refusal.error_type.as_str(), operation, refusal.status) {
        // An update has no version of ours: another writer came between its read and its write.
        (CONFLICT, Update | Upsert, _) => Some(Verdict::Retry),
        (CONFLICT, ..) | ("index_not_found_exception", Delete, _) => Some(Verdict::Ignore),
        // A full disk, or no master. It may hit only some indexes, and is still no event's fault.
        ("cluster_block_exception", _, 429 | 503) | (.., 401) => Some(Verdict::Wait),
        (.., 408 | 429 | 502..) => Some(Verdict::Retry),
        _ => is_of_document(refusal).then_some(Verdict::DeadLetter),
    })
}
