//! Commits events with progress, and checks that each recovery finds exactly what was committed.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use fastrand::Rng;
use logweir::wal::{Channel, Error, Position, Transaction};
use parking_lot::Mutex;

use super::SimDisk;
use crate::{Checker, workload};

const PROGRESS_KEYS: [&str; 3] = ["first", "second", "third"];

type CommitResult = Result<Range<Position>, Error>;

/// One transaction.
struct PlannedCommit {
    ids: Range<u64>,
    key: usize,
    /// `None` forgets the key.
    progress: Option<Vec<u8>>,
    source: Arc<str>,
}

impl PlannedCommit {
    fn transaction(&self) -> Transaction {
        let mut transaction = Transaction::new();
        for id in self.ids.clone() {
            transaction.push(workload::event(id).as_bytes());
        }
        transaction.set_source(self.source.clone());
        let progress = self.progress.as_deref().unwrap_or_default();
        transaction.set_progress(PROGRESS_KEYS[self.key], progress);
        transaction
    }
}

/// Where the log ends.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct LogEnd {
    position: Position,
    progress: [Option<Vec<u8>>; PROGRESS_KEYS.len()],
}

impl LogEnd {
    fn append(&mut self, put: &PlannedCommit) {
        self.position += put.ids.end - put.ids.start;
        self.progress[put.key].clone_from(&put.progress);
    }
}

#[derive(Default)]
pub(super) struct Source {
    pub checker: Checker,
    pub name: Arc<str>,
    pub end: LogEnd,
    /// Transactions that met [`Error::Failed`], in order. The next start shows which are stored.
    in_doubt: Vec<PlannedCommit>,
    puts_made: u32,
}

impl Source {
    /// Commits transactions with these numbers of events, and says whether all were accepted. Any
    /// after the first arrive during its write, and so form one group.
    pub(super) fn commit(
        &mut self,
        channel: &Channel,
        disk: &SimDisk,
        sizes: &[u64],
        random: &mut Rng,
    ) -> Result<bool, String> {
        let puts: Vec<_> = sizes.iter().map(|size| self.put(*size, random)).collect();
        let followers = puts[1..].iter().map(|put| QueuedCommit::new(channel, put.transaction()));
        let followers = Arc::new(Mutex::new(followers.collect::<Vec<_>>()));
        let arriving = followers.clone();
        disk.during_next_call(Some(Box::new(move || {
            for follower in arriving.lock().iter_mut() {
                follower.poll(Waker::noop());
            }
        })));
        let mut outcomes = vec![channel.try_commit(&mut puts[0].transaction())];
        disk.during_next_call(None);
        // A pool thread writes the group. We do nothing meanwhile, so the order of calls is fixed.
        outcomes.extend(followers.lock().drain(..).map(QueuedCommit::wait));

        let all_accepted = outcomes.iter().all(Result::is_ok);
        for (put, outcome) in puts.into_iter().zip(outcomes) {
            match outcome {
                Ok(positions) if positions.start == self.end.position => self.accept(put),
                Ok(positions) => {
                    let end = self.end.position;
                    return Err(format!("a commit got {positions:?} in a log that ends at {end}"));
                }
                Err(Error::Failed { .. }) => self.in_doubt.push(put),
                Err(Error::Full { .. } | Error::Io { .. } | Error::TooLarge { .. }) => {}
                Err(error) => return Err(format!("a commit failed: {error}")),
            }
        }
        Ok(all_accepted)
    }

    fn put(&mut self, events: u64, random: &mut Rng) -> PlannedCommit {
        self.puts_made += 1;
        // Skip ahead to a broken event, or dead letters would be rare. Skipped ids count as
        // refused.
        if random.u8(..16) == 0 {
            while !workload::is_broken(self.checker.next_ids(1).end) {}
        }
        PlannedCommit {
            ids: self.checker.next_ids(events),
            key: random.usize(..PROGRESS_KEYS.len()),
            progress: (random.u8(..16) > 0).then(|| self.puts_made.to_le_bytes().into()),
            source: self.name.clone(),
        }
    }

    fn accept(&mut self, put: PlannedCommit) {
        self.end.append(&put);
        self.checker.acknowledged(put.ids);
    }

    /// Checks a log that was just opened. A source would not send again what its progress counts,
    /// so from here on that is as good as acknowledged, and the rest must never appear.
    pub(super) fn resume(&mut self, channel: &Channel) -> Result<(), String> {
        let found = LogEnd {
            position: channel.status().kept.end,
            progress: PROGRESS_KEYS.map(|key| channel.progress(key)),
        };
        let (acknowledged, mut in_doubt) = (self.end.clone(), std::mem::take(&mut self.in_doubt));
        in_doubt.reverse();
        while self.end != found {
            let put = in_doubt.pop().ok_or_else(|| {
                format!(
                    "the log's events and progress are not those of its commits: it has {found:?} after acknowledging {acknowledged:?}"
                )
            })?;
            self.accept(put);
        }
        Ok(())
    }
}

/// A commit that joins the queue when it is first polled.
struct QueuedCommit {
    commit: Pin<Box<dyn Future<Output = CommitResult> + Send>>,
    outcome: Option<CommitResult>,
}

impl QueuedCommit {
    fn new(channel: &Channel, mut transaction: Transaction) -> Self {
        let channel = channel.clone();
        let commit =
            async move { channel.commit_timeout_async(&mut transaction, Default::default()).await };
        Self { commit: Box::pin(commit), outcome: None }
    }

    fn poll(&mut self, waker: &Waker) {
        if self.outcome.is_none()
            && let Poll::Ready(outcome) = self.commit.as_mut().poll(&mut Context::from_waker(waker))
        {
            self.outcome = Some(outcome);
        }
    }

    fn wait(mut self) -> CommitResult {
        let waker = Arc::new(Unpark(thread::current())).into();
        loop {
            self.poll(&waker);
            match self.outcome.take() {
                Some(outcome) => return outcome,
                None => thread::park(),
            }
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[cfg(test)]
mod tests {
    use logweir::wal::Options;

    use super::*;

    #[test]
    fn transactions_that_arrive_during_a_write_share_the_next_sync() {
        let disk = SimDisk::new(0);
        let mut options = Options::default();
        options.disk = Arc::new(disk.clone());
        let channel = Channel::open("/log", options).unwrap();
        disk.start_trace();
        let accepted = Source::default().commit(&channel, &disk, &[1; 5], &mut Rng::with_seed(0));
        assert_eq!(accepted, Ok(true));
        assert_eq!(disk.take_trace().iter().filter(|call| call.contains(" Sync /")).count(), 2);
    }
}
