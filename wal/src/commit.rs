//! Group commit: transactions that arrive during one sync share the next.
//!
//! A blocking caller that finds the log idle writes its own transaction, with no change of thread.
//! Whatever queues up behind it, and every async commit, is written by a pool thread.
//!
//! Callers that commit again at once would settle into two halves that take turns. So the writer
//! waits for those that it has just answered, though never longer than a sync takes.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use event_listener::{EventListener, Listener};

use crate::shared::Shared;
use crate::transaction::Staged;
use crate::{Error, Position, Result, Transaction};

/// Nothing tells us when another program frees disk space, so waiting commits look this often.
const ROOM_POLL_INTERVAL: Duration = Duration::from_millis(100);

const GATHER_TIME_MAX: Duration = Duration::from_millis(1);
/// After waiting in vain, the writer skips that for up to 2 to this power groups.
const GATHER_FAILURES_MAX: u32 = 8;

type Outcome = Result<Range<Position>>;
type Reply = (Staged, Outcome);

#[derive(Default)]
pub(crate) struct Queue {
    frames: Vec<Staged>,
    replies: Vec<oneshot::Sender<Reply>>,
    /// Whether some thread has taken on writing what is queued.
    writing: bool,
    /// How many frames the next group is worth waiting for, and for how long.
    expected: Option<(usize, Duration)>,
    gather_failures: u32,
    groups_without_gathering: u32,
}

impl Queue {
    fn expect(&mut self, frames: usize, write_time: Duration) {
        if frames > 1 && self.groups_without_gathering == 0 {
            self.expected = Some((frames, write_time.min(GATHER_TIME_MAX)));
        }
        self.groups_without_gathering = self.groups_without_gathering.saturating_sub(1);
    }

    fn lacks_frames(&self) -> bool {
        self.expected.is_some_and(|(count, _)| self.frames.len() < count)
    }
}

/// How long a commit waits for room in a full log.
#[derive(Clone, Copy)]
pub(crate) struct Patience(Option<Instant>);

impl Patience {
    pub(crate) const ENDLESS: Self = Self(None);

    pub(crate) fn of(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(crate) fn left(self) -> Duration {
        self.0.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    fn waits_after(self, outcome: &Outcome) -> bool {
        matches!(outcome, Err(Error::Full { .. })) && !self.left().is_zero()
    }
}

impl Shared {
    pub(crate) fn commit(
        self: &Arc<Self>,
        transaction: &mut Transaction,
        patience: Patience,
    ) -> Outcome {
        if let Some(outcome) = self.decide_without_writing(transaction) {
            return outcome;
        }
        loop {
            let (reply, must_write) = self.enqueue(transaction);
            if must_write && self.write_group() {
                self.write_in_background();
            }
            let outcome = hand_back(reply.recv(), transaction);
            if !patience.waits_after(&outcome) {
                return outcome;
            }
            self.room.listen().wait_timeout(patience.left().min(ROOM_POLL_INTERVAL));
        }
    }

    pub(crate) async fn commit_async(
        self: &Arc<Self>,
        transaction: &mut Transaction,
        patience: Patience,
    ) -> Outcome {
        if let Some(outcome) = self.decide_without_writing(transaction) {
            return outcome;
        }
        loop {
            let (reply, must_write) = self.enqueue(transaction);
            if must_write {
                self.write_in_background();
            }
            let outcome = hand_back(reply.await, transaction);
            if !patience.waits_after(&outcome) {
                return outcome;
            }
            self.poll_for_room().await;
        }
    }

    fn decide_without_writing(&self, transaction: &Transaction) -> Option<Outcome> {
        let (bytes, bytes_max) = (transaction.len_bytes() as u64, self.options.frame_bytes_max());
        if bytes > bytes_max {
            return Some(Err(Error::TooLarge { what: "the transaction", bytes, bytes_max }));
        }
        transaction.is_empty().then(|| {
            let log = self.log.lock();
            log.check_whole().map(|()| log.tip.position..log.tip.position)
        })
    }

    /// Also says whether it falls to the caller to get the queue written.
    fn enqueue(&self, transaction: &mut Transaction) -> (oneshot::Receiver<Reply>, bool) {
        let now = self.options.clock.unix_nanos();
        let frame = mem::take(transaction).stage(now, self.commit_id(now));
        let (sender, receiver) = oneshot::channel();
        let mut queue = self.queue.lock();
        queue.frames.push(frame);
        queue.replies.push(sender);
        if queue.expected.is_some_and(|(count, _)| queue.frames.len() == count) {
            self.gathered.notify_one();
        }
        (receiver, !mem::replace(&mut queue.writing, true))
    }

    /// Copies of a log share its identity and hand out the same positions. They differ in the random
    /// number that each drew when it was opened, or else, as snapshots of a running machine, in time.
    ///
    /// Ids that follow each other share their first bytes, which suits an index that is sorted by them.
    fn commit_id(&self, now_unix_nanos: i64) -> u128 {
        let moment = self.opening_salt.wrapping_add_signed(now_unix_nanos);
        u128::from(self.identity as u64) | u128::from(moment.swap_bytes()) << 64
    }

    fn write_in_background(self: &Arc<Self>) {
        let shared = self.clone();
        blocking::unblock(move || while shared.write_group() {}).detach();
    }

    /// Writes what is queued, and says whether the caller must get another group written.
    fn write_group(&self) -> bool {
        let (mut frames, replies) = self.gather();
        let (mut replies, started) = (replies.into_iter(), Instant::now());
        while !frames.is_empty() {
            let appended = match &mut *self.writer.lock() {
                Some(writer) => writer.append(self, &mut frames),
                None => Err(Error::Closed),
            };
            let count =
                appended.as_ref().map_or_else(|_| self.count_refused(&frames), |count| *count);
            if appended.is_ok() && count == frames.len() {
                let mut queue = self.queue.lock();
                let callers = count + queue.frames.len();
                queue.expect(callers, started.elapsed());
            }
            for (frame, reply) in frames.drain(..count).zip(&mut replies) {
                let outcome = appended.clone().map(|_| frame.positions());
                // A cancelled commit no longer listens.
                let _ = reply.send((frame, outcome));
            }
        }
        let mut queue = self.queue.lock();
        queue.writing = !queue.frames.is_empty() || queue.expected.is_some();
        queue.writing
    }

    fn gather(&self) -> (Vec<Staged>, Vec<oneshot::Sender<Reply>>) {
        let mut queue = self.queue.lock();
        if let Some((_, patience)) = queue.expected {
            self.gathered.wait_while_for(&mut queue, |queue| queue.lacks_frames(), patience);
            queue.gather_failures = match queue.lacks_frames() {
                true => GATHER_FAILURES_MAX.min(queue.gather_failures + 1),
                false => 0,
            };
            (queue.expected, queue.groups_without_gathering) =
                (None, (1 << queue.gather_failures) - 1);
        }
        (mem::take(&mut queue.frames), mem::take(&mut queue.replies))
    }

    /// A refusal of the first frame says nothing about one that needs a smaller segment, or that
    /// may overdraw.
    fn count_refused(&self, frames: &[Staged]) -> usize {
        let needs = |frame: &Staged| self.options.file_bytes_for(frame.len_bytes());
        let is_alike = |frame: &&Staged| {
            needs(frame) >= needs(&frames[0]) && (frames[0].may_overdraw() || !frame.may_overdraw())
        };
        frames.iter().take_while(is_alike).count()
    }

    /// We have no runtime's timer, so one pool thread wakes all waiting async commits.
    fn poll_for_room(self: &Arc<Self>) -> EventListener {
        let listener = self.room.listen();
        if !self.polling_for_room.swap(true, Ordering::SeqCst) {
            let shared = self.clone();
            let poll = blocking::unblock(move || {
                std::thread::sleep(ROOM_POLL_INTERVAL);
                shared.polling_for_room.store(false, Ordering::SeqCst);
                shared.room.notify(usize::MAX);
            });
            poll.detach();
        }
        listener
    }
}

/// Gives the transaction back to its owner, emptied if it committed.
fn hand_back(reply: Result<Reply, oneshot::RecvError>, transaction: &mut Transaction) -> Outcome {
    let (frame, outcome) = reply.map_err(|_| Error::Closed)?;
    *transaction = frame.unstage();
    if outcome.is_ok() {
        transaction.clear();
    }
    outcome
}
