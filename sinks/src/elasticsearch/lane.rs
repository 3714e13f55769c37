//! Sends requests one after the other, each until every action in it has an outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use logweir_wal::Position;
use parking_lot::{Condvar, Mutex};
use tokio::sync::mpsc::UnboundedReceiver;

use super::bulk::{Bulk, Request};
use super::cluster::{Answer, Cluster};
use super::reply::{Refusal, Reply};
use super::translog::Translogs;
use super::{ElasticsearchOptions, Verdict, policy};
use crate::backoff::doubled;

/// Rejections are how a busy cluster sets the pace, and no trouble unless they last.
const QUIET_RETRIES_FOR: Duration = Duration::from_secs(10);
/// Some proxies hang up on a large request rather than answer 413.
const SILENCES_BEFORE_SPLIT: u32 = 3;
/// A lane goes back to its own endpoint, or a rolling restart would leave them all on one node.
const AWAY_FOR: Duration = Duration::from_secs(300);

/// What the lanes and the sink's thread share.
pub(super) struct Lanes {
    pub options: Arc<ElasticsearchOptions>,
    pub cluster: Arc<Cluster>,
    pub translogs: Translogs,
    /// The size of the smallest request that got a 413.
    pub too_large_bytes: AtomicUsize,
    pub news: Mutex<News>,
    pub has_news: Condvar,
}

#[derive(Default)]
pub(super) struct News {
    /// A position for each action that is done.
    pub done: Vec<Position>,
    pub dead: Vec<(Position, String)>,
    /// The size of the actions in those two.
    pub ended_bytes: usize,
    pub trouble_by_lane: Vec<Option<String>>,
    pub stopped: Option<String>,
    /// How many lanes await an answer, and whether any has had one.
    pub unanswered: usize,
    pub has_answer: bool,
}

enum Next {
    Done,
    Split(Request),
    /// `problem` is reported at once if it is `grave`.
    Again {
        request: Request,
        problem: String,
        is_grave: bool,
    },
}

pub(super) struct Lane {
    lanes: Arc<Lanes>,
    number: usize,
    endpoint: usize,
    moved_at: Instant,
    /// How often the actions in hand have been sent.
    attempts: u32,
    silences: u32,
}

impl Lane {
    pub(super) fn new(lanes: Arc<Lanes>, number: usize) -> Self {
        let endpoint = number % lanes.cluster.endpoint_count();
        Self { lanes, number, endpoint, moved_at: Instant::now(), attempts: 0, silences: 0 }
    }

    pub(super) async fn run(mut self, mut requests: UnboundedReceiver<Request>) {
        let mut halves = Vec::new();
        loop {
            let next = if halves.is_empty() { requests.recv().await } else { halves.pop() };
            let Some(request) = next else { return };
            halves.extend(self.finish(request).await.into_iter().flat_map(Request::halves));
        }
    }

    /// Returns what must be sent in halves instead.
    async fn finish(&mut self, mut request: Request) -> Option<Request> {
        let (backoff, endpoints) =
            (self.lanes.options.backoff, self.lanes.cluster.endpoint_count());
        let (mut progressed_at, mut failures) = (Instant::now(), 0);
        (self.attempts, self.silences) = (0, 0);
        if self.moved_at.elapsed() > AWAY_FOR {
            self.endpoint = self.number % endpoints;
        }
        while self.lanes.news.lock().stopped.is_none() {
            let (count, endpoint) = (request.items.len(), self.endpoint);
            let (problem, is_grave);
            (request, problem, is_grave) = match self.attempt(request).await {
                Next::Done => break,
                Next::Split(request) => return Some(request),
                Next::Again { request, problem, is_grave } => (request, problem, is_grave),
            };
            if request.items.len() < count {
                (progressed_at, failures) = (Instant::now(), 0);
            }
            failures += 1;
            // Each endpoint gets its turn before any pause or report.
            let turns = if self.endpoint == endpoint { 1 } else { endpoints as u32 };
            if failures % turns == 0 {
                if is_grave || progressed_at.elapsed() > QUIET_RETRIES_FOR {
                    self.set_trouble(Some(self.lanes.cluster.blame(endpoint, problem)));
                }
                tokio::time::sleep(doubled(backoff.delay, failures / turns - 1, backoff.delay_max))
                    .await;
            }
        }
        self.set_trouble(None);
        None
    }

    fn set_trouble(&self, trouble: Option<String>) {
        self.lanes.news.lock().trouble_by_lane[self.number] = trouble;
        self.lanes.has_news.notify_one();
    }

    async fn attempt(&mut self, request: Request) -> Next {
        self.lanes.news.lock().unanswered += 1;
        let next = self.send(request).await;
        let mut news = self.lanes.news.lock();
        news.unanswered -= 1;
        news.has_answer = true;
        next
    }

    async fn send(&mut self, request: Request) -> Next {
        let lanes = self.lanes.clone();
        let (can_split, bytes) = (request.items.len() > 1, request.lines.len());
        let is_too_large = bytes >= lanes.too_large_bytes.load(Ordering::Relaxed);
        if can_split && (is_too_large || self.silences >= SILENCES_BEFORE_SPLIT) {
            return Next::Split(request);
        }
        self.attempts += 1;
        let (problem, is_grave) =
            match lanes.cluster.send_bulk(self.endpoint, request.lines.clone()).await {
                Err(silence) => {
                    self.silences += u32::from(silence.was_connected);
                    (silence.problem, true)
                }
                Ok(Answer { status: 200, body }) => match self.read_reply(&body, &request).await {
                    Ok(reply) => return self.judge(request, reply.refusals),
                    Err(problem) => (problem, true),
                },
                Ok(Answer { status, body }) => {
                    let refusal = Refusal::of_request(status, &body);
                    if status == 413 {
                        lanes.too_large_bytes.fetch_min(bytes, Ordering::Relaxed);
                    }
                    let may_be_an_action = matches!(status, 400 | 413)
                        && !refusal.error_type.is_empty()
                        && policy::remedy(&refusal).is_none();
                    match (may_be_an_action, can_split) {
                        (true, true) => return Next::Split(request),
                        (true, false) => return self.judge(request, vec![(0, refusal)]),
                        (false, _) => (refusal.to_string(), status != 429),
                    }
                }
            };
        self.endpoint = (self.endpoint + 1) % lanes.cluster.endpoint_count();
        self.moved_at = Instant::now();
        Next::Again { request, problem, is_grave }
    }

    async fn read_reply(&self, body: &[u8], request: &Request) -> Result<Reply, String> {
        let reply = Reply::parse(body, &request.items)?;
        self.lanes.translogs.secure(&reply.indexes, &self.lanes.cluster, self.endpoint).await?;
        Ok(reply)
    }

    fn judge(&self, request: Request, refusals: Vec<(usize, Refusal)>) -> Next {
        let (mut done, mut dead, mut again) = (Vec::new(), Vec::new(), Bulk::default());
        let (mut worst, mut refusals) = (None, refusals.into_iter().peekable());
        for (number, action @ (item, lines)) in request.iter().enumerate() {
            let Some((_, refusal)) = refusals.next_if(|(refused, _)| *refused == number) else {
                done.push(item.position);
                continue;
            };
            match policy::verdict(action, &refusal, self.attempts, &self.lanes.options) {
                Verdict::Ignore => done.push(item.position),
                Verdict::DeadLetter => {
                    dead.push((item.position, format!("the server answered {refusal}")))
                }
                verdict => {
                    again.push(item, lines);
                    let rank =
                        [Verdict::Wait, Verdict::Stop].iter().position(|grave| *grave == verdict);
                    if worst.as_ref().is_none_or(|(worst, _)| rank > *worst) {
                        worst = Some((rank, refusal));
                    }
                }
            }
        }
        let mut news = self.lanes.news.lock();
        news.done.append(&mut done);
        news.dead.append(&mut dead);
        news.ended_bytes += request.lines.len() - again.lines.len();
        self.lanes.has_news.notify_one();
        let Some((rank, refusal)) = worst else { return Next::Done };
        if rank == Some(1) {
            news.stopped = Some(format!("the server answered {refusal}"));
        }
        Next::Again {
            request: again.seal(),
            problem: refusal.to_string(),
            is_grave: rank.is_some(),
        }
    }
}
