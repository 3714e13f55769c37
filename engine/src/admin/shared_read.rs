//! A blocking read that any number of requests share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// When a read began, and what it gave.
type TimedValue<T> = (Instant, Arc<T>);

/// Runs one read at a time, off the runtime's threads. Each request gets the result of a read
/// that began after the request.
pub(super) struct SharedRead<T> {
    read: Arc<dyn Fn() -> T + Send + Sync>,
    /// The least time from the start of one read to that of the next.
    interval_min: Duration,
    latest: Arc<Mutex<Option<TimedValue<T>>>>,
}

impl<T: Send + Sync + 'static> SharedRead<T> {
    pub(super) fn new(
        interval_min: Duration,
        read: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        Self { read: Arc::new(read), interval_min, latest: Arc::default() }
    }

    /// `None` if the read times out.
    pub(super) async fn get(&self) -> Option<Arc<T>> {
        let asked = Instant::now();
        let get = async {
            let mut latest = self.latest.clone().lock_owned().await;
            match &*latest {
                Some((began, value)) if *began > asked => return Some(value.clone()),
                Some((began, _)) => sleep_until(*began + self.interval_min).await,
                None => {}
            }
            let (read, began) = (self.read.clone(), Instant::now());
            // The task owns the lock, so a disk that hangs blocks only one thread.
            let task = move || latest.insert((began, Arc::new(read()))).1.clone();
            tokio::task::spawn_blocking(task).await.ok()
        };
        timeout(READ_TIMEOUT, get).await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    #[tokio::test]
    async fn a_crowd_shares_its_reads_and_a_latecomer_gets_a_fresh_one() {
        let reads = AtomicU32::new(0);
        let shared = SharedRead::new(Duration::from_millis(5), move || reads.fetch_add(1, Relaxed));
        let shared = Arc::new(shared);
        let crowd: tokio::task::JoinSet<_> = std::iter::repeat_n(shared.clone(), 100)
            .map(|shared| async move { *shared.get().await.unwrap() })
            .collect();
        let last = crowd.join_all().await.into_iter().max().unwrap();
        assert!(last < 10, "{last}");
        assert_eq!(*shared.get().await.unwrap(), last + 1);
    }
}
