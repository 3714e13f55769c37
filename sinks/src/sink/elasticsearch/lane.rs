//! A lane sends one request at a time, and retries it until each of its actions is finished or set
//! aside. Between requests it retries the actions that are set aside, in rounds.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::bulk::BulkRequest;
use super::endpoint::EndpointResponse;
use super::lanes::Lanes;
use super::probe::{self, ProbeOutcome};
use super::refused::RefusedActions;
use super::reply::{BulkReply, ServerError};
use super::triage::Triage;
use super::{Operation, Verdict};
use crate::common::backoff::doubled;

/// A busy cluster applies backpressure by rejecting actions, so that is reported only if it lasts.
const QUIET_RETRIES_FOR: Duration = Duration::from_secs(10);
/// How long other events have to show whose fault a refusal is, before it is reported.
const QUIET_REFUSALS_FOR: Duration = Duration::from_millis(1500);
/// Some proxies hang up on a large request rather than answer 413.
const HANG_UPS_BEFORE_SPLIT: u32 = 3;
/// After this long a lane returns to its own endpoint. Otherwise a rolling restart of the cluster
/// would leave all lanes on one node.
const AWAY_FOR: Duration = Duration::from_secs(300);

/// What to do after one attempt at a request.
enum NextStep {
    Done,
    Split(BulkRequest),
    /// If `is_urgent`, the problem is reported at once.
    Retry {
        request: BulkRequest,
        problem: String,
        is_urgent: bool,
    },
}

pub(super) struct Lane {
    lanes: Arc<Lanes>,
    number: usize,
    endpoint: usize,
    moved_at: Instant,
    /// How often the current request has been sent.
    attempts: u32,
    /// How many of those attempts reached the server and got no response.
    hang_ups: u32,
    refused: RefusedActions,
    round_ended_at: Instant,
    /// How many rounds in a row made no headway.
    vain_rounds: u32,
    /// The times of the first and the latest refusal with `Blame::Unknown`.
    unexplained: Option<(Instant, Instant)>,
}

impl Lane {
    pub(super) fn new(lanes: Arc<Lanes>, number: usize) -> Self {
        Self {
            endpoint: number % lanes.endpoints.len(),
            lanes,
            number,
            moved_at: Instant::now(),
            attempts: 0,
            hang_ups: 0,
            refused: RefusedActions::default(),
            round_ended_at: Instant::now(),
            vain_rounds: 0,
            unexplained: None,
        }
    }

    pub(super) async fn run(mut self, mut requests: UnboundedReceiver<BulkRequest>) {
        loop {
            let received = match self.round_due_in() {
                Some(pause) => tokio::time::timeout(pause, requests.recv()).await.ok(),
                None => Some(requests.recv().await),
            };
            if let Some(request) = received {
                let Some(request) = request else { return };
                if self.refused.waiting_count() == 0 {
                    self.round_ended_at = Instant::now();
                    self.vain_rounds = 0;
                }
                if let Some(request) = self.refused.hold_followers(request) {
                    self.deliver(request).await;
                }
            }
            if self.round_due_in() == Some(Duration::ZERO) {
                self.run_round().await;
            }
        }
    }

    fn round_due_in(&self) -> Option<Duration> {
        // Even rounds that make headway are spaced out, so that a transient fault has time to end.
        let backoff = self.lanes.options.backoff;
        let pause = doubled(backoff.delay, self.vain_rounds.max(2), backoff.delay_max);
        (self.refused.waiting_count() > 0)
            .then(|| pause.saturating_sub(self.round_ended_at.elapsed()))
    }

    /// Retries the actions that are set aside. To spare a broken cluster, the round ends at the
    /// first request that makes no headway.
    async fn run_round(&mut self) {
        let (started, flush) = (Instant::now(), self.lanes.options.flush);
        // The fault may be in one node's settings.
        self.next_endpoint();
        self.send_probe().await;
        self.vain_rounds = self.vain_rounds.saturating_add(1);
        let mut left = self.refused.waiting_count();
        while let Some(request) = self.refused.take_waiting(left, &flush) {
            left -= request.actions.len();
            let headway = self.refused.headway;
            self.deliver(request).await;
            if self.refused.headway == headway {
                break;
            }
            self.vain_rounds = 0;
        }
        self.round_ended_at = Instant::now();
        let is_over = self.refused.waiting_count() == 0;
        if self.unexplained.take_if(|(_, latest)| is_over || *latest < started).is_some() {
            self.lanes.report(|reports| reports.refusal_by_lane[self.number] = None);
        }
    }

    /// Finds out whether the cluster would accept another action, if no new event has shown that.
    async fn send_probe(&mut self) {
        let lanes = self.lanes.clone();
        let chosen = self.refused.choose_probe(&lanes.successes.lock());
        let Some((action, has_succeeded)) = chosen.filter(|_| !lanes.is_stopped()) else { return };
        let Some(lines) = probe::lines_for(&action) else { return };
        for _ in 0..lanes.endpoints.len() {
            let (endpoint, sent_at) = (&lanes.endpoints[self.endpoint], Instant::now());
            let is_paused = endpoint.retry_after.lock().left(lanes.clock.elapsed()).is_some();
            let sent = probe::send(endpoint, Operation::Index, lines.clone());
            if !is_paused && let Ok(ProbeOutcome::Arrived) = lanes.track(sent).await {
                lanes.successes.lock().record_probe(&action, sent_at, &lanes);
                return;
            }
            self.next_endpoint();
        }
        if has_succeeded {
            lanes.successes.lock().invalidate();
        }
    }

    /// Sends a request, and then the actions that were held behind those in it.
    async fn deliver(&mut self, request: BulkRequest) {
        let (mut parts, flush) = (vec![request], self.lanes.options.flush);
        while let Some(request) = parts.pop().or_else(|| self.refused.take_released(&flush)) {
            let started = Instant::now();
            if let Some(request) = self.send_with_retries(request).await {
                parts.extend(request.halves());
            }
            // If the server refuses every request as a whole, the bisection must not flood it.
            if !parts.is_empty() && self.unexplained.is_some_and(|(_, latest)| latest > started) {
                tokio::time::sleep(self.lanes.options.backoff.delay).await;
            }
        }
    }

    /// Returns any actions that must be sent in two halves instead.
    async fn send_with_retries(&mut self, mut request: BulkRequest) -> Option<BulkRequest> {
        let lanes = self.lanes.clone();
        let (backoff, endpoints) = (lanes.options.backoff, lanes.endpoints.len());
        let (mut advanced_at, mut failures) = (Instant::now(), 0);
        self.attempts = 0;
        self.hang_ups = 0;
        if self.moved_at.elapsed() > AWAY_FOR {
            self.endpoint = self.number % endpoints;
        }
        while !lanes.is_stopped() {
            let (count, endpoint) = (request.actions.len(), self.endpoint);
            let (rest, problem, is_urgent) = match lanes.track(self.attempt(request)).await {
                NextStep::Done => break,
                NextStep::Split(request) => return Some(request),
                NextStep::Retry { request, problem, is_urgent } => (request, problem, is_urgent),
            };
            request = rest;
            if request.actions.len() < count {
                advanced_at = Instant::now();
                failures = 0;
            }
            failures += 1;
            // If endpoints fail, each is tried once before any pause or report.
            let tries = if self.endpoint == endpoint { 1 } else { endpoints as u32 };
            if failures % tries == 0 {
                if is_urgent || advanced_at.elapsed() > QUIET_RETRIES_FOR {
                    let trouble = lanes.endpoints[endpoint].explain(problem);
                    lanes.report(|reports| reports.trouble_by_lane[self.number] = Some(trouble));
                }
                let pause = doubled(backoff.delay, failures / tries - 1, backoff.delay_max);
                tokio::time::sleep(pause).await;
            }
        }
        lanes.report(|reports| reports.trouble_by_lane[self.number] = None);
        None
    }

    fn next_endpoint(&mut self) {
        self.endpoint = (self.endpoint + 1) % self.lanes.endpoints.len();
        self.moved_at = Instant::now();
    }

    fn retry_elsewhere(&mut self, request: BulkRequest, problem: String, urgent: bool) -> NextStep {
        self.next_endpoint();
        NextStep::Retry { request, problem, is_urgent: urgent }
    }

    async fn attempt(&mut self, request: BulkRequest) -> NextStep {
        let lanes = self.lanes.clone();
        let (can_split, bytes) = (request.actions.len() > 1, request.lines.len());
        let is_too_large = bytes >= lanes.too_large_bytes.load(Ordering::Relaxed);
        if can_split && (is_too_large || self.hang_ups >= HANG_UPS_BEFORE_SPLIT) {
            return NextStep::Split(request);
        }
        let endpoint = &lanes.endpoints[self.endpoint];
        let pause = endpoint.retry_after.lock().clone();
        if pause.left(lanes.clock.elapsed()).is_some() {
            return self.retry_elsewhere(request, pause.reason, pause.is_long);
        }
        self.attempts += 1;
        let sent_at = Instant::now();
        let EndpointResponse { status, body, retry_after } =
            match endpoint.send_bulk(request.lines.clone()).await {
                Ok(response) => response,
                Err(failure) => {
                    self.hang_ups += u32::from(failure.was_connected);
                    return self.retry_elsewhere(request, failure.problem, true);
                }
            };
        if status == 200 {
            return match self.read_reply(&body, &request).await {
                Ok(reply) => self.handle_reply(&request, reply, sent_at),
                Err(problem) => self.retry_elsewhere(request, problem, true),
            };
        }

        let error = endpoint.error(status, &body);
        if status == 413 {
            lanes.too_large_bytes.fetch_min(bytes, Ordering::Relaxed);
        }
        // One action may be the cause, so bisect until it is alone.
        if matches!(status, 400 | 413) && !error.error_type.is_empty() && !error.refuses_ids {
            if can_split {
                return NextStep::Split(request);
            }
            let reply = BulkReply { errors: vec![(0, error)], ..BulkReply::default() };
            return self.handle_reply(&request, reply, sent_at);
        }
        let problem = error.to_string();
        if let Some(pause) = retry_after {
            endpoint.retry_after.lock().extend(lanes.clock.elapsed(), pause, &problem);
        }
        self.retry_elsewhere(request, problem, status != 429)
    }

    async fn read_reply(&self, body: &[u8], request: &BulkRequest) -> Result<BulkReply, String> {
        let (reply, lanes) = (BulkReply::parse(body, request)?, &self.lanes);
        lanes.translogs.make_durable(&reply.indexes, &lanes.endpoints[self.endpoint]).await?;
        Ok(reply)
    }

    fn handle_reply(&mut self, request: &BulkRequest, reply: BulkReply, sent: Instant) -> NextStep {
        let must_split = !reply.unclear.is_empty();
        let triage =
            Triage::new(request, reply, sent, self.attempts, &mut self.refused, &self.lanes);
        if triage.has_success {
            // The next round can now tell whose fault the refusals are.
            self.vain_rounds = 0;
        }
        if let Some(error) = &triage.unexplained {
            self.report_if_lasting(error);
        }
        self.lanes.report(|reports| {
            reports.done.extend(triage.done);
            reports.dead.extend(triage.dead);
            reports.finished_bytes += triage.finished_bytes;
            if let Some((Verdict::Stop, error)) = &triage.worst {
                reports.stopped = Some(format!("the server answered {error}"));
            }
        });
        if must_split {
            return NextStep::Split(triage.again.seal());
        }
        let Some((verdict, error)) = triage.worst else { return NextStep::Done };
        let (request, problem) = (triage.again.seal(), error.to_string());
        NextStep::Retry { request, problem, is_urgent: verdict != Verdict::Retry }
    }

    fn report_if_lasting(&mut self, error: &ServerError) {
        let now = Instant::now();
        let since = self.unexplained.map_or(now, |(since, _)| since);
        self.unexplained = Some((since, now));
        if now - since > QUIET_REFUSALS_FOR {
            let problem = format!(
                "no comparable event gets through, so these wait unless `on_error` says otherwise: {error}"
            );
            let refusal = self.lanes.endpoints[self.endpoint].explain(problem);
            self.lanes.report(|reports| reports.refusal_by_lane[self.number] = Some(refusal));
        }
    }
}
