//! Sorts a request's actions by their answers: done, dead letter, set aside or to send again.

use std::time::Instant;

use logweir_wal::Position;

use super::bulk::{ActionInfo, Bulk, BulkRequest};
use super::lanes::Lanes;
use super::refused::{Blame, RefusedActions};
use super::reply::{BulkReply, ServerError};
use super::{Verdict, policy};

#[derive(Default)]
pub(super) struct Triage {
    pub done: Vec<Position>,
    pub dead: Vec<(Position, String)>,
    /// The size of the actions in `done` and `dead`.
    pub finished_bytes: usize,
    /// The actions to send again before any others.
    pub again: Bulk,
    /// The most severe verdict on the actions in `again`, with its error.
    pub worst: Option<(Verdict, ServerError)>,
    /// The error of the first action that was set aside with no sign that it is at fault.
    pub unexplained: Option<ServerError>,
    /// Whether any action reached its index.
    pub has_success: bool,
}

impl Triage {
    /// `attempts` is how often the request has been sent. This also updates the lanes' successes,
    /// and sets actions aside in `refused`.
    pub(super) fn new(
        request: &BulkRequest,
        reply: BulkReply,
        sent_at: Instant,
        attempts: u32,
        refused: &mut RefusedActions,
        lanes: &Lanes,
    ) -> Self {
        let arrived = request.iter().enumerate().filter(|(number, _)| reply.has_arrived(*number));
        let coverage = lanes.successes.lock().record(arrived.map(|(_, it)| it), sent_at, lanes);
        let mut triage = Self { has_success: coverage.is_some(), ..Self::default() };

        // Successes come first, since they affect how the errors are weighed.
        let (mut errors, mut failed) = (reply.errors.into_iter().peekable(), Vec::new());
        let mut has_retry_succeeded = false;
        for (number, (action, lines)) in request.iter().enumerate() {
            if let Some((_, error)) = errors.next_if(|(failed, _)| *failed == number) {
                failed.push((action, lines, error));
            } else if reply.unclear.binary_search(&number).is_ok() {
                triage.again.push(action, lines);
            } else {
                has_retry_succeeded |= refused.finish(&action);
                triage.add_done(&action);
            }
        }
        if has_retry_succeeded {
            lanes.successes.lock().retry_succeeded_at = Some(Instant::now());
        }

        for (action, lines, error) in failed {
            let ruled = policy::by_rule(action.operation, &error, &lanes.options);
            let mut blame = None;
            if ruled.is_none() {
                blame = Some(refused.weigh(&action, &error, coverage, &mut lanes.successes.lock()));
            }
            let is_proven = blame == Some(Blame::Proven);
            let default =
                ruled.unwrap_or(if is_proven { Verdict::DeadLetter } else { Verdict::Wait });
            let attempts = attempts + refused.attempts(&action);
            match policy::verdict((action, lines), &error, attempts, default, &lanes.options) {
                Verdict::Ignore => {
                    refused.finish(&action);
                    triage.add_done(&action);
                }
                Verdict::DeadLetter => {
                    refused.finish(&action);
                    let proof = if is_proven { ", while it took other events" } else { "" };
                    triage
                        .dead
                        .push((action.position, format!("the server answered {error}{proof}")));
                    triage.finished_bytes += action.len;
                }
                Verdict::Wait if matches!(blame, Some(Blame::Unknown | Blame::Suspected)) => {
                    refused.set_aside(action, lines, attempts);
                    if blame == Some(Blame::Unknown) {
                        triage.unexplained.get_or_insert(error);
                    }
                }
                verdict => {
                    triage.again.push(action, lines);
                    let severity = |verdict| (verdict == Verdict::Stop, verdict == Verdict::Wait);
                    if triage.worst.as_ref().is_none_or(|it| severity(verdict) > severity(it.0)) {
                        triage.worst = Some((verdict, error));
                    }
                }
            }
        }
        triage
    }

    #[inline]
    fn add_done(&mut self, action: &ActionInfo) {
        self.done.push(action.position);
        self.finished_bytes += action.len;
    }
}
