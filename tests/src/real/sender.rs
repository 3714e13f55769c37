//! Posts numbered events, and tells the checker what became of each request.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;

use super::fields::Fields;
use super::{Client, Reply};
use crate::Checker;

pub(super) const SENDERS_PER_SOURCE: usize = 4;
pub(super) const EVENTS_PER_REQUEST_MAX: u64 = 100;
/// Senders pause, to leave the agent some CPU. Crashes find bugs here, and volume does not.
const PAUSE_MICROS_MAX: u64 = 4000;

/// One client of one source. It outlives the agent.
pub(super) struct Sender<'a> {
    pub checker: &'a Mutex<Checker>,
    pub fields: &'a Fields,
    pub random: fastrand::Rng,
    /// Whether it sends an `Idempotency-Key`, and so may repeat a request that got no answer.
    pub has_keys: bool,
    /// The request to repeat.
    pub unanswered: Option<Range<u64>>,
}

enum RequestOutcome {
    Acknowledged,
    Failed(Reply),
    CutOff(io::Error),
}

impl Sender<'_> {
    /// Sends until `is_over` is set or the agent is gone, and sets `got_through` at each success.
    pub(super) fn keep_sending(
        &mut self,
        mut client: Client,
        is_over: &AtomicBool,
        was_acknowledged: &AtomicBool,
    ) {
        while !is_over.load(Ordering::SeqCst) {
            let count = self.random.u64(1..=EVENTS_PER_REQUEST_MAX);
            match self.send(&mut client, count, is_over).1 {
                RequestOutcome::Acknowledged => was_acknowledged.store(true, Ordering::SeqCst),
                RequestOutcome::Failed(_) => {}
                RequestOutcome::CutOff(_) => return,
            }
            std::thread::sleep(Duration::from_micros(self.random.u64(..PAUSE_MICROS_MAX)));
        }
    }

    /// Gets the request to repeat acknowledged, and then a fresh one, whose ids it returns.
    pub(super) fn finish(&mut self, client: &mut Client, patience: Duration) -> Result<Range<u64>> {
        let started = Instant::now();
        loop {
            let is_fresh = self.unanswered.is_none();
            // Of two events in a row, at most one is broken.
            match self.send(client, 2, &AtomicBool::new(false)) {
                (ids, RequestOutcome::Acknowledged) if is_fresh => return Ok(ids),
                (_, RequestOutcome::Acknowledged) => {}
                (_, RequestOutcome::Failed(Reply { status, body, .. })) => {
                    ensure!(
                        (status == 503 || status == 413 && !is_fresh)
                            && started.elapsed() < patience,
                        "no event gets through: status {status}, {}",
                        body.trim()
                    );
                    std::thread::sleep(Duration::from_millis(10));
                }
                (_, RequestOutcome::CutOff(cause)) => bail!("no event gets through: {cause}"),
            }
        }
    }

    fn send(
        &mut self,
        client: &mut Client,
        count: u64,
        is_over: &AtomicBool,
    ) -> (Range<u64>, RequestOutcome) {
        let repeated = self.unanswered.take();
        let ids = repeated.clone().unwrap_or_else(|| self.checker.lock().next_ids(count));
        let key = format!("events-{}", ids.start);
        let header = self.has_keys.then_some(("Idempotency-Key", key.as_str()));
        let outcome = match client.post(header.as_slice(), self.fields.lines(ids.clone())) {
            // A machine without power answers nothing, but a process on a dead disk still can.
            Ok(_) if is_over.load(Ordering::SeqCst) => {
                RequestOutcome::CutOff(ErrorKind::TimedOut.into())
            }
            Ok(reply) if reply.status / 100 == 2 => RequestOutcome::Acknowledged,
            Ok(reply) => RequestOutcome::Failed(reply),
            Err(error) => RequestOutcome::CutOff(error),
        };
        match &outcome {
            RequestOutcome::Acknowledged => self.checker.lock().acknowledged(ids.clone()),
            // A request that is too large will never pass.
            RequestOutcome::Failed(reply) if reply.status == 413 => {}
            RequestOutcome::Failed(reply) if stored_nothing(reply) => self.unanswered = repeated,
            RequestOutcome::Failed(_) | RequestOutcome::CutOff(_) => {
                if repeated.is_none() {
                    self.checker.lock().unanswered(ids.clone());
                }
                self.unanswered = self.has_keys.then(|| ids.clone());
            }
        }
        (ids, outcome)
    }
}

/// Any other failure may be a failed fsync, after which not even the agent knows what is stored.
fn stored_nothing(reply: &Reply) -> bool {
    reply.status / 100 == 4 || reply.body.contains("the log is full")
}
