//! The handle through which transactions are committed and consumers are made.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, Range};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::commit::Deadline;
use crate::log::KeptSegment;
use crate::progress::Progress;
use crate::shared::Shared;
use crate::state::Change;
use crate::{
    Batch, Clock, CommitStatistics, Consumer, Disk, Error, Options, Position, Rerouting, Result,
    Routing, Status, Transaction, recovery,
};

/// An open log. Clones share it, and it closes when the last clone and consumer are dropped.
#[derive(Clone)]
pub struct Channel(Arc<OpenChannel>);

/// Closes the log on drop. `Shared` cannot, since background commits hold it too.
struct OpenChannel(Arc<Shared>);

impl Channel {
    /// Opens the log in `dir`, recovering from any crash, or creates one that only its owner can
    /// read. Takes about the same time whatever the backlog.
    pub fn open(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        Ok(Self(Arc::new(OpenChannel(Arc::new(recovery::open(dir.as_ref(), options)?)))))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// Makes a transaction durable and returns its events' positions. Waits while the log is full.
    ///
    /// Success empties the transaction, and an error leaves it as it was. After
    /// [`Error::Failed`] or [`Error::Vanished`] it may or may not be in the log; after any other
    /// error it is not.
    pub fn commit(&self, transaction: &mut Transaction) -> Result<Range<Position>> {
        self.shared().commit(transaction, Deadline::NEVER)
    }

    /// Like [`commit`](Self::commit), but returns [`Error::Full`] rather than wait for room.
    pub fn try_commit(&self, transaction: &mut Transaction) -> Result<Range<Position>> {
        self.commit_timeout(transaction, Duration::ZERO)
    }

    /// Like [`commit`](Self::commit), but returns [`Error::Full`] after waiting `timeout` for room.
    /// A write that has begun is always waited for, so the outcome is certain.
    pub fn commit_timeout(
        &self,
        transaction: &mut Transaction,
        timeout: Duration,
    ) -> Result<Range<Position>> {
        self.shared().commit(transaction, Deadline::after(timeout))
    }

    /// Like [`commit`](Self::commit), without blocking the thread.
    ///
    /// If the future is dropped, look at the transaction. If it still holds its events, nothing was
    /// committed. If it is empty, the log has the events and will commit all of them or none.
    /// Progress that the transaction carries shows afterwards which happened.
    pub async fn commit_async(&self, transaction: &mut Transaction) -> Result<Range<Position>> {
        self.shared().commit_async(transaction, Deadline::NEVER).await
    }

    /// Like [`commit_timeout`](Self::commit_timeout), without blocking the thread. It may wait up
    /// to 100 ms longer than `timeout`; with a zero timeout it does not wait for room at all.
    pub async fn commit_timeout_async(
        &self,
        transaction: &mut Transaction,
        timeout: Duration,
    ) -> Result<Range<Position>> {
        self.shared().commit_async(transaction, Deadline::after(timeout)).await
    }

    /// The largest [`Transaction::len_bytes`] that a commit accepts.
    pub fn transaction_bytes_max(&self) -> usize {
        self.shared().options.frame_bytes_max() as usize
    }

    /// The last committed value of a [`Transaction::set_progress`] key.
    pub fn progress(&self, key: &str) -> Option<Vec<u8>> {
        let (state, log) = (self.shared().state(), self.shared().log.lock());
        let value = log.new_progress.0.get(key).or(state.progress.0.get(key));
        value.filter(|value| !value.is_empty()).cloned()
    }

    /// Every progress key that starts with `prefix`, with its last committed value.
    pub fn progress_under(&self, prefix: &str) -> Vec<(String, Vec<u8>)> {
        let (state, log) = (self.shared().state(), self.shared().log.lock());
        let mut progress = Progress(under(&state.progress.0, prefix).collect());
        progress.apply(Progress(under(&log.new_progress.0, prefix).collect()));
        progress.0.into_iter().collect()
    }

    /// The routings that apply to any unacknowledged event, and the latest routing, oldest first.
    /// Calls return the same allocation for as long as nothing changes.
    pub fn routings(&self) -> Arc<[Routing]> {
        self.shared().state().routings.clone()
    }

    /// Changes the routings, adds consumers and edits progress, all or nothing.
    ///
    /// `decide` gets the position of the next event. No event is committed until the change is
    /// durable, so no other routing ever applies to the events from that position on.
    pub fn reroute(&self, decide: impl FnOnce(Position) -> Rerouting) -> Result<()> {
        let shared = self.shared();
        let _no_commits = shared.writer.lock();
        let end_position = shared.log.lock().checked_end()?;
        let Rerouting { routings, consumers, progress } = decide(end_position);
        shared.update(|state| {
            let mut changes = vec![Change::Progress(Progress(progress))];
            for (name, from) in consumers {
                // Other consumers may have moved on since `decide` looked.
                let from = from.max(state.low_mark());
                if !state.cursors.contains_key(&name) {
                    changes.push(Change::Start(name, from));
                }
            }
            changes.push(Change::Routings(routings.into()));
            changes
        })?;
        self.wake_consumers();
        Ok(())
    }

    /// Makes [skipped](Consumer::skip) events durable, with one write for all consumers.
    pub fn store_skipped(&self) -> Result<()> {
        let has_skipped = !self.shared().skipped.lock().is_empty();
        if has_skipped { self.shared().store_pending() } else { Ok(()) }
    }

    /// Returns the consumer of this name. A new one starts at the oldest event kept, and from then
    /// on the log keeps everything that it has not acknowledged.
    pub fn consumer(&self, name: &str) -> Result<Consumer> {
        Consumer::open(self.clone(), name)
    }

    /// Removes a consumer with its backlog, intents and state, so that the log keeps no event for
    /// it.
    pub fn remove_consumer(&self, name: &str) -> Result<()> {
        self.consumer(name)?.remove()
    }

    /// Ends the current or next [`Consumer::wait`] of every consumer.
    pub fn wake_consumers(&self) {
        self.shared().log.lock().wake_up_count += 1;
        self.shared().consumer_wake_up.notify(usize::MAX);
    }

    /// A snapshot of what the log holds, and of each consumer's backlog.
    pub fn status(&self) -> Status {
        let state = self.shared().state();
        let log = self.shared().log.lock();
        let in_use =
            |kept: &KeptSegment| (kept.segment.name.first_position, kept.readable_bytes as u64);
        let segments: Vec<_> = log.segments.iter().map(in_use).collect();
        Status::new(&state, log.tip.position, log.kept_bytes(), &segments)
    }

    /// The counts and latencies of commits since the channel was opened.
    pub fn commit_statistics(&self) -> CommitStatistics {
        self.shared().log.lock().statistics.clone()
    }

    /// How many events were ever lost to damage.
    pub fn lost_count(&self) -> u64 {
        self.shared().state().lost.len()
    }

    /// When an event was received, in nanoseconds since 1970, if the log holds it intact.
    pub fn received_at(&self, position: Position) -> Option<i64> {
        let (lock, view) = (self.shared().lock.upgrade()?, self.shared().view(position).ok()?);
        let batch = Batch::gather(view, lock, std::iter::once(position..position + 1), 1).ok()?;
        batch.iter().next().map(|event| event.received_unix_nanos())
    }

    /// The cap on the log's size, as in [`Options::bytes_max`].
    pub fn bytes_max(&self) -> u64 {
        self.shared().options.bytes_max
    }

    /// The disk space that the log leaves free, as in [`Options::free_bytes_min`].
    pub fn free_bytes_min(&self) -> u64 {
        self.shared().options.free_bytes_min
    }

    /// Returns the error with which the channel refuses events, once it has failed or closed, or
    /// one of its files has vanished.
    pub fn check(&self) -> Result<()> {
        self.shared().log.lock().check_usable()
    }

    /// Like [`check`](Self::check), after looking whether all of the log's files are still there. A
    /// commit looks only for the segment that it writes, and for all files when it starts a new
    /// one.
    pub fn check_files(&self) -> Result<()> {
        self.check().and_then(|()| self.shared().check_files())
    }

    /// A random number that tells this log from every other, even an earlier one in the same
    /// folder. A copy of the log has the same identity, so name an event by its
    /// [`commit_id`](crate::Event::commit_id).
    pub fn identity(&self) -> u128 {
        self.shared().identity
    }

    /// A random number that was drawn when the log was opened, and so differs between its copies.
    pub fn opening_salt(&self) -> u64 {
        self.shared().opening_salt
    }

    /// The log's directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.shared().dir
    }

    /// The disk that the channel was opened with.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.shared().options.disk
    }

    /// The clock that the channel was opened with.
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.shared().options.clock
    }

    /// Closes the channel for all of its handles and frees unused disk space. Every waiting or
    /// later call gets [`Error::Closed`]. Nothing is lost if a process ends without closing.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }
}

/// The entries whose keys start with `prefix`.
pub(crate) fn under<'a, T: Clone>(
    map: &'a BTreeMap<String, T>,
    prefix: &'a str,
) -> impl Iterator<Item = (String, T)> {
    let entries = map.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    let entries = entries.take_while(move |(key, _)| key.starts_with(prefix));
    entries.map(|(key, value)| (key.clone(), value.clone()))
}

impl OpenChannel {
    fn close(&self) -> Result<()> {
        let shared = &self.0;
        let mut guard = shared.writer.lock();
        let Some(mut writer) = guard.take() else { return Ok(()) };
        // The writer holds the lock, so it must outlast the last checkpoint.
        let closed = writer.close(shared);
        shared.set_fatal_error(Error::Closed);
        *shared.checkpoints.lock() = None;
        closed
    }
}

impl Drop for OpenChannel {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::debug!("the log was not closed cleanly: {error}");
        }
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.dir()).finish()
    }
}
