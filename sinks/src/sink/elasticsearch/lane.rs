//! Sends requests one after the other, each until every action in it has an outcome or stands
//! aside as a suspect. Between requests, the suspects are tried again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use logweir_wal::{Clock, Position};
use parking_lot::{Condvar, Mutex};
use tokio::sync::mpsc::UnboundedReceiver;

use super::bulk::{Bulk, Request};
use super::check::{self, Outcome};
use super::cluster::{Answer, Cluster};
use super::refused::{Standing, Suspects};
use super::reply::{Refusal, Reply};
use super::successes::{Evidence, Reach};
use super::translog::Translogs;
use super::{ElasticsearchOptions, Operation, Verdict, policy};
use crate::common::backoff::doubled;

/// Rejections are how a busy cluster sets the pace, and no trouble unless they last.
const QUIET_RETRIES_FOR: Duration = Duration::from_secs(10);
/// The time that other events get to explain a refusal, before it is reported.
const QUIET_DOUBT_FOR: Duration = Duration::from_millis(1500);
/// Some proxies hang up on a large request rather than answer 413.
const SILENCES_BEFORE_SPLIT: u32 = 3;
/// A lane goes back to its own endpoint, or a rolling restart would leave them all on one node.
const AWAY_FOR: Duration = Duration::from_secs(300);

/// What the lanes and the sink's thread share.
pub(super) struct Lanes {
    pub options: Arc<ElasticsearchOptions>,
    pub cluster: Arc<Cluster>,
    pub clock: Arc<dyn Clock>,
    pub translogs: Translogs,
    pub evidence: Mutex<Evidence>,
    /// The size of the smallest request that got a 413.
    pub too_large_bytes: AtomicUsize,
    pub news: Mutex<News>,
    pub has_news: Condvar,
}

impl Lanes {
    async fn await_answer<T>(&self, exchange: impl Future<Output = T>) -> T {
        self.news.lock().unanswered += 1;
        let answer = exchange.await;
        let mut news = self.news.lock();
        news.unanswered -= 1;
        news.has_answer = true;
        answer
    }
}

#[derive(Default)]
pub(super) struct News {
    /// A position for each action that is done.
    pub done: Vec<Position>,
    pub dead: Vec<(Position, String)>,
    /// The size of the actions in those two.
    pub ended_bytes: usize,
    /// Why a lane sends nothing new.
    pub trouble_by_lane: Vec<Option<String>>,
    /// Why its suspects wait. It still wants new actions, since they may succeed.
    pub doubt_by_lane: Vec<Option<String>>,
    pub stopped: Option<String>,
    /// How many lanes await an answer, and whether any has had one.
    pub unanswered: usize,
    pub has_answer: bool,
}

impl News {
    pub(super) fn new(lane_count: usize) -> Self {
        let (trouble_by_lane, doubt_by_lane) = (vec![None; lane_count], vec![None; lane_count]);
        Self { trouble_by_lane, doubt_by_lane, ..Self::default() }
    }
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
    suspects: Suspects,
    /// When the last round of tries for the suspects ended, and how many in a row led nowhere.
    round_ended_at: Instant,
    vain_rounds: u32,
    /// The first and the latest refusal that nothing has explained.
    unexplained: Option<(Instant, Instant)>,
}

impl Lane {
    pub(super) fn new(lanes: Arc<Lanes>, number: usize) -> Self {
        Self {
            endpoint: number % lanes.cluster.endpoint_count(),
            lanes,
            number,
            moved_at: Instant::now(),
            attempts: 0,
            silences: 0,
            suspects: Suspects::default(),
            round_ended_at: Instant::now(),
            vain_rounds: 0,
            unexplained: None,
        }
    }

    pub(super) async fn run(mut self, mut requests: UnboundedReceiver<Request>) {
        loop {
            let received = match self.round_due_in() {
                Some(pause) => tokio::time::timeout(pause, requests.recv()).await.ok(),
                None => Some(requests.recv().await),
            };
            if let Some(request) = received {
                let Some(request) = request else { return };
                if self.suspects.waiting_count() == 0 {
                    (self.round_ended_at, self.vain_rounds) = (Instant::now(), 0);
                }
                if let Some(request) = self.suspects.keep_followers(request) {
                    self.deliver(request).await;
                }
            }
            if self.round_due_in() == Some(Duration::ZERO) {
                self.try_suspects().await;
            }
        }
    }

    fn round_due_in(&self) -> Option<Duration> {
        (self.suspects.waiting_count() > 0).then(|| {
            // Even rounds that make headway are spread out, so that they outlast a passing fault.
            let backoff = self.lanes.options.backoff;
            doubled(backoff.delay, self.vain_rounds.max(2), backoff.delay_max)
                .saturating_sub(self.round_ended_at.elapsed())
        })
    }

    /// One round. It ends at the first request that leads nowhere, to spare a broken cluster.
    async fn try_suspects(&mut self) {
        let (started, flush) = (Instant::now(), self.lanes.options.flush);
        // The fault may be in one node's settings.
        self.move_on();
        self.call_witness().await;
        self.vain_rounds = self.vain_rounds.saturating_add(1);
        let mut left = self.suspects.waiting_count();
        while let Some(request) = self.suspects.take_waiting(left, &flush) {
            left -= request.items.len();
            let headway = self.suspects.headway;
            self.deliver(request).await;
            if self.suspects.headway == headway {
                break;
            }
            self.vain_rounds = 0;
        }
        self.round_ended_at = Instant::now();
        let is_over = self.suspects.waiting_count() == 0;
        if self.unexplained.take_if(|(_, latest)| is_over || *latest < started).is_some() {
            self.set_doubt(None);
        }
    }

    /// Finds out whether the cluster would accept another action, where no new event has shown it.
    async fn call_witness(&mut self) {
        let lanes = self.lanes.clone();
        let witness = self.suspects.witness(&lanes.evidence.lock());
        let witness = witness.filter(|_| lanes.news.lock().stopped.is_none());
        let Some((witness, has_succeeded)) = witness else { return };
        let Some(lines) = check::rehearsal(&witness) else { return };
        for _ in 0..lanes.cluster.endpoint_count() {
            let sent_at = Instant::now();
            let sent = check::send(&lanes.cluster, self.endpoint, Operation::Index, lines.clone());
            match lanes.await_answer(sent).await {
                Ok(Outcome::Arrived) => {
                    let now = lanes.clock.unix_nanos();
                    lanes.evidence.lock().accept_rehearsal(&witness, sent_at, now);
                    return;
                }
                _ => self.move_on(),
            }
        }
        if has_succeeded {
            lanes.evidence.lock().refute();
        }
    }

    /// Sends a request, and then the actions that have waited for those in it.
    async fn deliver(&mut self, request: Request) {
        let (mut parts, flush) = (vec![request], self.lanes.options.flush);
        while let Some(request) = parts.pop().or_else(|| self.suspects.take_released(&flush)) {
            let started = Instant::now();
            parts.extend(self.finish(request).await.into_iter().flat_map(Request::halves));
            // If the server refuses every request as a whole, the halving must not flood it.
            if !parts.is_empty() && self.unexplained.is_some_and(|(_, latest)| latest > started) {
                tokio::time::sleep(self.lanes.options.backoff.delay).await;
            }
        }
    }

    /// Returns what must be sent in halves instead.
    async fn finish(&mut self, mut request: Request) -> Option<Request> {
        let lanes = self.lanes.clone();
        let (backoff, endpoints) = (lanes.options.backoff, lanes.cluster.endpoint_count());
        let (mut progressed_at, mut failures) = (Instant::now(), 0);
        (self.attempts, self.silences) = (0, 0);
        if self.moved_at.elapsed() > AWAY_FOR {
            self.endpoint = self.number % endpoints;
        }
        while self.lanes.news.lock().stopped.is_none() {
            let (count, endpoint) = (request.items.len(), self.endpoint);
            let (problem, is_grave);
            (request, problem, is_grave) = match lanes.await_answer(self.send(request)).await {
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

    fn set_doubt(&self, doubt: Option<String>) {
        self.lanes.news.lock().doubt_by_lane[self.number] = doubt;
        self.lanes.has_news.notify_one();
    }

    fn move_on(&mut self) {
        self.endpoint = (self.endpoint + 1) % self.lanes.cluster.endpoint_count();
        self.moved_at = Instant::now();
    }

    async fn send(&mut self, request: Request) -> Next {
        let lanes = self.lanes.clone();
        let (can_split, bytes) = (request.items.len() > 1, request.lines.len());
        let is_too_large = bytes >= lanes.too_large_bytes.load(Ordering::Relaxed);
        if can_split && (is_too_large || self.silences >= SILENCES_BEFORE_SPLIT) {
            return Next::Split(request);
        }
        self.attempts += 1;
        let sent_at = Instant::now();
        let (problem, is_grave) =
            match lanes.cluster.send_bulk(self.endpoint, request.lines.clone()).await {
                Err(silence) => {
                    self.silences += u32::from(silence.was_connected);
                    (silence.problem, true)
                }
                Ok(Answer { status: 200, body }) => match self.read_reply(&body, &request).await {
                    Ok(reply) => return self.judge(request, reply, sent_at),
                    Err(problem) => (problem, true),
                },
                Ok(Answer { status, body }) => {
                    let refusal = lanes.cluster.refusal(status, &body);
                    if status == 413 {
                        lanes.too_large_bytes.fetch_min(bytes, Ordering::Relaxed);
                    }
                    let may_be_an_action = matches!(status, 400 | 413)
                        && !refusal.error_type.is_empty()
                        && !refusal.is_of_id;
                    match (may_be_an_action, can_split) {
                        (true, true) => return Next::Split(request),
                        (true, false) => {
                            let reply = Reply { refusals: vec![(0, refusal)], ..Reply::default() };
                            return self.judge(request, reply, sent_at);
                        }
                        (false, _) => (refusal.to_string(), status != 429),
                    }
                }
            };
        self.move_on();
        Next::Again { request, problem, is_grave }
    }

    async fn read_reply(&self, body: &[u8], request: &Request) -> Result<Reply, String> {
        let reply = Reply::parse(body, request)?;
        self.lanes.translogs.secure(&reply.indexes, &self.lanes.cluster, self.endpoint).await?;
        Ok(reply)
    }

    /// Records what the request got through, and returns the reach of that.
    fn record_successes(
        &mut self,
        request: &Request,
        reply: &Reply,
        sent_at: Instant,
    ) -> Option<Reach> {
        let has_arrived = |number: &usize| match reply
            .refusals
            .binary_search_by_key(number, |(refused, _)| *refused)
        {
            Ok(at) => reply.refusals[at].1.error_type == policy::CONFLICT,
            Err(_) => [&reply.unapplied, &reply.unclear]
                .iter()
                .all(|it| it.binary_search(number).is_err()),
        };
        let arrived = request.iter().enumerate().filter(|(number, _)| has_arrived(number));
        let now = self.lanes.clock.unix_nanos();
        let reach =
            self.lanes.evidence.lock().accept(arrived.map(|(_, action)| action), sent_at, now)?;
        // Now a round can tell something.
        self.vain_rounds = 0;
        Some(reach)
    }

    fn report_if_lasting(&mut self, refusal: &Refusal) {
        let now = Instant::now();
        let since = self.unexplained.map_or(now, |(since, _)| since);
        self.unexplained = Some((since, now));
        if now - since > QUIET_DOUBT_FOR {
            let problem = format!(
                "no comparable event gets through, so these wait unless `on_error` says otherwise: {refusal}"
            );
            self.set_doubt(Some(self.lanes.cluster.blame(self.endpoint, problem)));
        }
    }

    fn judge(&mut self, request: Request, reply: Reply, sent_at: Instant) -> Next {
        let (lanes, peers) = (self.lanes.clone(), self.record_successes(&request, &reply, sent_at));
        let (mut done, mut dead, mut again) = (Vec::new(), Vec::new(), Bulk::default());
        let (mut worst, mut unexplained, mut aside_bytes) = (None, None, 0);
        let (mut refusals, mut refused) = (reply.refusals.into_iter().peekable(), Vec::new());
        let mut acquits = false;
        for (number, action @ (item, lines)) in request.iter().enumerate() {
            match refusals.next_if(|(refused, _)| *refused == number) {
                Some((_, refusal)) => refused.push((action, refusal)),
                None if reply.unclear.binary_search(&number).is_ok() => again.push(item, lines),
                None => {
                    acquits |= self.suspects.end(&item);
                    done.push(item.position);
                }
            }
        }
        if acquits {
            lanes.evidence.lock().acquitted_at = Some(Instant::now());
        }
        for (action @ (item, lines), refusal) in refused {
            let settled = policy::settled(item.operation, &refusal, &lanes.options);
            let charge =
                || self.suspects.charge(&item, &refusal, peers, &mut lanes.evidence.lock());
            let standing = settled.is_none().then(charge);
            let default = match standing {
                Some(Standing::Guilty) => Verdict::DeadLetter,
                _ => settled.unwrap_or(Verdict::Wait),
            };
            let attempts = self.attempts + self.suspects.attempts(&item);
            match policy::verdict(action, &refusal, attempts, default, &lanes.options) {
                Verdict::Ignore => {
                    self.suspects.end(&item);
                    done.push(item.position);
                }
                Verdict::DeadLetter => {
                    self.suspects.end(&item);
                    let proof = if standing == Some(Standing::Guilty) {
                        ", while it took other events"
                    } else {
                        ""
                    };
                    dead.push((item.position, format!("the server answered {refusal}{proof}")));
                }
                Verdict::Wait if standing.is_some() && default == Verdict::Wait => {
                    self.suspects.set_aside(item, lines, attempts);
                    aside_bytes += lines.len();
                    if standing == Some(Standing::Unexplained) {
                        unexplained.get_or_insert(refusal);
                    }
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
        if let Some(refusal) = unexplained {
            self.report_if_lasting(&refusal);
        }
        let mut news = self.lanes.news.lock();
        news.done.append(&mut done);
        news.dead.append(&mut dead);
        news.ended_bytes += request.lines.len() - again.lines.len() - aside_bytes;
        self.lanes.has_news.notify_one();
        if let Some((Some(1), refusal)) = &worst {
            news.stopped = Some(format!("the server answered {refusal}"));
        }
        match worst {
            _ if !reply.unclear.is_empty() => Next::Split(again.seal()),
            Some((rank, refusal)) => {
                let (problem, is_grave) = (refusal.to_string(), rank.is_some());
                Next::Again { request: again.seal(), problem, is_grave }
            }
            None => Next::Done,
        }
    }
}
