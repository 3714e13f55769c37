//! Bounds the memory and the time that a listener's senders can take.
//!
//! - The first 64 KiB of each lease are not counted, so small messages never wait.
//! - One lease at a time may exceed the budget, so half-read messages cannot deadlock.
//! - A slow sender is disconnected if it holds memory that others are waiting for.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep};

use super::ListenerOptions;

const FREE_BYTES: usize = 64 << 10;
const PERMIT_BYTES: usize = 1 << 10;
/// How long a sender may keep others waiting, plus a second for each MiB that it holds.
const SLOW_SENDER_TIMEOUT: Duration = Duration::from_secs(10);

/// The memory and the idle timeout that the connections of one listener share.
#[derive(Debug)]
pub(crate) struct ListenerBudget {
    pub idle_max: Option<Duration>,
    memory: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
    /// Each waiting lease holds a receiver, so the channel is closed while none waits.
    waiters: watch::Sender<()>,
}

impl ListenerBudget {
    pub(crate) fn new(options: &ListenerOptions) -> Arc<Self> {
        Arc::new(Self {
            idle_max: options.idle_max,
            memory: Arc::new(Semaphore::new(options.in_flight_bytes_max / PERMIT_BYTES)),
            overdraft: Arc::new(Semaphore::new(1)),
            waiters: watch::Sender::new(()),
        })
    }

    /// An empty lease. A connection must have only one at a time.
    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        Lease {
            budget: self.clone(),
            memory: None,
            overdraft: None,
            bytes: 0,
            waited: Duration::ZERO,
        }
    }
}

/// One connection's part of a [`ListenerBudget`], which is returned on drop.
pub(crate) struct Lease {
    budget: Arc<ListenerBudget>,
    memory: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
    bytes: usize,
    /// How long the connection has waited for its sender while it held counted memory.
    waited: Duration,
}

impl Lease {
    /// Makes the lease cover `bytes` in all. Growing may wait; shrinking does not.
    pub(crate) async fn hold(&mut self, bytes: usize) {
        self.bytes = bytes;
        let wanted = bytes.saturating_sub(FREE_BYTES).div_ceil(PERMIT_BYTES);
        let held = self.memory.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if wanted <= held {
            drop(self.memory.as_mut().and_then(|memory| memory.split(held - wanted)));
            self.overdraft = None;
        } else if self.overdraft.is_none() {
            let lacking = u32::try_from(wanted - held).unwrap_or(u32::MAX);
            let memory = self.budget.memory.clone();
            let more = match memory.clone().try_acquire_many_owned(lacking) {
                Ok(more) => more,
                Err(_) => {
                    let _waiting = self.budget.waiters.subscribe();
                    tokio::select! {
                        Ok(more) = memory.acquire_many_owned(lacking) => more,
                        overdraft = self.budget.overdraft.clone().acquire_owned() => {
                            self.overdraft = overdraft.ok();
                            return;
                        }
                    }
                }
            };
            match &mut self.memory {
                Some(memory) => memory.merge(more),
                None => self.memory = Some(more),
            }
        }
    }

    /// Returns all memory and restarts the slow-sender timeout. Call it once a message is committed.
    pub(crate) fn release(&mut self) {
        *self = self.budget.lease();
    }

    /// Awaits input. It fails with `TimedOut` if the sender is idle, and with `QuotaExceeded` if it
    /// keeps others waiting for too long.
    pub(crate) async fn receive<T>(&mut self, input: impl Future<Output = T>) -> io::Result<T> {
        let holds_memory = self.bytes > FREE_BYTES;
        let started = Instant::now();
        let allowed = SLOW_SENDER_TIMEOUT + Duration::from_secs((self.bytes >> 20) as u64);
        let too_slow = async {
            sleep(allowed.saturating_sub(self.waited)).await;
            while self.budget.waiters.is_closed() {
                sleep(Duration::from_millis(250)).await;
            }
        };
        let idle = async { sleep(self.budget.idle_max.unwrap_or(Duration::MAX)).await };
        let received = tokio::select! {
            biased;
            input = input => Ok(input),
            () = idle => Err(io::Error::new(io::ErrorKind::TimedOut, "the sender was silent for `idle_timeout`")),
            () = too_slow, if holds_memory => Err(io::Error::new(
                io::ErrorKind::QuotaExceeded,
                "the sender was too slow while others waited for `max_in_flight`",
            )),
        };
        if holds_memory {
            self.waited += started.elapsed();
        }
        received
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::poll_once;

    use super::*;

    const MIB: usize = 1 << 20;

    fn budget() -> Arc<ListenerBudget> {
        ListenerBudget::new(&ListenerOptions { in_flight_bytes_max: MIB, ..Default::default() })
    }

    #[tokio::test]
    async fn only_one_lease_overdraws_and_small_ones_never_wait() {
        let budget = budget();
        let [mut first, mut second, mut third] = [(); 3].map(|()| budget.lease());
        assert!(poll_once(first.hold(MIB)).await.is_some());
        assert!(poll_once(second.hold(9 * MIB)).await.is_some());
        assert!(poll_once(third.hold(MIB)).await.is_none());
        assert!(poll_once(third.hold(FREE_BYTES)).await.is_some());
        first.hold(0).await;
        assert!(poll_once(third.hold(MIB)).await.is_some());
        assert!(poll_once(third.hold(2 * MIB)).await.is_none());
        drop(second);
        assert!(poll_once(third.hold(2 * MIB)).await.is_some());
    }

    #[tokio::test]
    async fn a_slow_sender_is_cut_off_only_while_another_waits() {
        let budget = budget();
        let (mut slow, mut other) = (budget.lease(), budget.lease());
        slow.hold(2 * MIB).await;
        slow.waited = 2 * SLOW_SENDER_TIMEOUT;
        assert!(slow.receive(sleep(Duration::from_millis(20))).await.is_ok());
        let mut waiting = std::pin::pin!(other.hold(2 * MIB));
        assert!(poll_once(&mut waiting).await.is_none());
        let error = slow.receive(std::future::pending::<()>()).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::QuotaExceeded);
        drop(slow);
        waiting.await;
    }
}
