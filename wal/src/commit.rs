//! Group commit: transactions that arrive during one fsync share the next.
//!
//! A blocking caller that finds the log idle writes its own transaction, with no change of thread.
//! Whatever queues up behind it, and every async commit, is written by a pool thread.
//!
//! Callers that commit in a loop would split into two groups that take turns, each of half the
//! size. So the writer waits for the callers that it has just answered, for at most as long as the
//! last write took. If they do not come, it backs off exponentially from waiting.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use event_listener::{EventListener, Listener};

use crate::shared::Shared;
use crate::transaction::PendingFrame;
use crate::{Error, Position, Result, Transaction};

/// Nothing tells us when another program frees disk space, so commits under backpressure poll.
const ROOM_POLL_INTERVAL: Duration = Duration::from_millis(100);

const GROUP_WAIT_MAX: Duration = Duration::from_millis(1);
/// After `n` waits in a row have timed out, the next `2^n - 1` groups do not wait. This caps `n`.
const WAIT_TIMEOUTS_MAX: u32 = 8;

type CommitResult = Result<Range<Position>>;
/// The transaction goes back to its caller, emptied if it was written.
type CommitReply = (Transaction, CommitResult);

#[derive(Default)]
pub(crate) struct CommitQueue {
    frames: Vec<PendingFrame>,
    replies: Vec<oneshot::Sender<CommitReply>>,
    /// Whether some thread is responsible for writing what is queued.
    has_writer: bool,
    /// How many frames the next group should wait for, and for how long at most.
    expected: Option<(usize, Duration)>,
    wait_timeouts: u32,
    groups_without_wait: u32,
}

impl CommitQueue {
    fn expect(&mut self, frames: usize, write_time: Duration) {
        if frames > 1 && self.groups_without_wait == 0 {
            self.expected = Some((frames, write_time.min(GROUP_WAIT_MAX)));
        }
        self.groups_without_wait = self.groups_without_wait.saturating_sub(1);
    }

    fn lacks_frames(&self) -> bool {
        self.expected.is_some_and(|(count, _)| self.frames.len() < count)
    }
}

/// The time at which a wait ends.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NEVER: Self = Self(None);

    pub(crate) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(crate) fn remaining(self) -> Duration {
        self.0.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }
}

impl Shared {
    pub(crate) fn commit(
        self: &Arc<Self>,
        transaction: &mut Transaction,
        deadline: Deadline,
    ) -> CommitResult {
        loop {
            let reply = self.submit(transaction, true).recv();
            if let Some(result) = final_result(reply, transaction, deadline) {
                return result;
            }
            self.room.listen().wait_timeout(deadline.remaining().min(ROOM_POLL_INTERVAL));
        }
    }

    pub(crate) async fn commit_async(
        self: &Arc<Self>,
        transaction: &mut Transaction,
        deadline: Deadline,
    ) -> CommitResult {
        loop {
            let reply = self.submit(transaction, false).await;
            if let Some(result) = final_result(reply, transaction, deadline) {
                return result;
            }
            self.poll_for_room().await;
        }
    }

    /// Takes the transaction, queues it, and makes sure that some thread writes the queue. That is
    /// this thread if it `may_block` and the log is idle.
    fn submit(
        self: &Arc<Self>,
        transaction: &mut Transaction,
        may_block: bool,
    ) -> oneshot::Receiver<CommitReply> {
        let (transaction, (sender, receiver)) = (mem::take(transaction), oneshot::channel());
        if let Some(result) = self.decide_without_writing(&transaction) {
            let _ = sender.send((transaction, result));
            return receiver;
        }
        let now = self.options.clock.unix_nanos();
        let frame = transaction.into_frame(now, self.commit_id(now));
        let mut queue = self.queue.lock();
        queue.frames.push(frame);
        queue.replies.push(sender);
        if queue.expected.is_some_and(|(count, _)| queue.frames.len() == count) {
            self.group_complete.notify_one();
        }
        let mut needs_writer = !mem::replace(&mut queue.has_writer, true);
        drop(queue);

        if needs_writer && may_block {
            needs_writer = self.write_group();
        }
        if needs_writer {
            let shared = self.clone();
            blocking::unblock(move || while shared.write_group() {}).detach();
        }
        receiver
    }

    fn decide_without_writing(&self, transaction: &Transaction) -> Option<CommitResult> {
        let (bytes, bytes_max) = (transaction.len_bytes() as u64, self.options.frame_bytes_max());
        if bytes > bytes_max {
            return Some(Err(Error::TooLarge { what: "the transaction", bytes, bytes_max }));
        }
        if !transaction.is_empty() {
            return None;
        }
        let log = self.log.lock();
        Some(log.check_usable().map(|()| log.tip.position..log.tip.position))
    }

    /// Copies of a log share its identity and hand out the same positions. Their commit ids differ
    /// by the salt that each drew when it was opened, or by the time if they are snapshots of one
    /// running machine.
    ///
    /// Consecutive ids share their first bytes, which suits an index that is sorted by id.
    fn commit_id(&self, now_unix_nanos: i64) -> u128 {
        let moment = self.opening_salt.wrapping_add_signed(now_unix_nanos);
        u128::from(self.identity as u64) | u128::from(moment.swap_bytes()) << 64
    }

    /// Writes what is queued, and returns whether the caller must get another group written.
    fn write_group(&self) -> bool {
        let (mut frames, replies) = self.take_group();
        let (mut replies, started) = (replies.into_iter(), Instant::now());
        while !frames.is_empty() {
            let appended = match &mut *self.writer.lock() {
                Some(writer) => writer.append(self, &mut frames),
                None => Err(Error::Closed),
            };
            let count = match &appended {
                Ok(count) => *count,
                Err(_) => self.count_refused(&frames),
            };
            if appended.is_ok() && count == frames.len() {
                let mut queue = self.queue.lock();
                let callers = count + queue.frames.len();
                queue.expect(callers, started.elapsed());
            }
            for (frame, reply) in frames.drain(..count).zip(&mut replies) {
                let result = appended.clone().map(|_| frame.positions());
                let mut transaction = frame.into_transaction();
                if result.is_ok() {
                    transaction.clear();
                }
                // A cancelled commit no longer listens.
                let _ = reply.send((transaction, result));
            }
        }
        let mut queue = self.queue.lock();
        queue.has_writer = !queue.frames.is_empty() || queue.expected.is_some();
        queue.has_writer
    }

    fn take_group(&self) -> (Vec<PendingFrame>, Vec<oneshot::Sender<CommitReply>>) {
        let mut queue = self.queue.lock();
        if let Some((_, timeout)) = queue.expected {
            self.group_complete.wait_while_for(&mut queue, |queue| queue.lacks_frames(), timeout);
            let timeouts = if queue.lacks_frames() { queue.wait_timeouts + 1 } else { 0 };
            queue.wait_timeouts = timeouts.min(WAIT_TIMEOUTS_MAX);
            queue.groups_without_wait = (1 << queue.wait_timeouts) - 1;
            queue.expected = None;
        }
        (mem::take(&mut queue.frames), mem::take(&mut queue.replies))
    }

    /// How many frames fail together with the first. A later frame gets a try of its own if it
    /// needs a smaller segment or may overdraw, since the log may have room for it.
    fn count_refused(&self, frames: &[PendingFrame]) -> usize {
        let needs = |frame: &PendingFrame| self.options.file_bytes_for(frame.len_bytes());
        let is_alike = |frame: &&PendingFrame| {
            needs(frame) >= needs(&frames[0]) && (frames[0].may_overdraw() || !frame.may_overdraw())
        };
        frames.iter().take_while(is_alike).count()
    }

    /// We have no async runtime's timer, so one pool thread wakes all waiting async commits.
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

/// Puts the transaction back, and returns `None` if the commit should wait for room and retry.
fn final_result(
    reply: Result<CommitReply, oneshot::RecvError>,
    transaction: &mut Transaction,
    deadline: Deadline,
) -> Option<CommitResult> {
    let Ok((returned, result)) = reply else { return Some(Err(Error::Closed)) };
    *transaction = returned;
    match result {
        Err(Error::Full { .. }) if !deadline.remaining().is_zero() => None,
        result => Some(result),
    }
}
