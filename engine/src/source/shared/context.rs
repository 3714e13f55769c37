//! What a pipeline gives to a source: commits to its channel, the stop signal, and its tally.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use logweir_sinks::common::carried;
use logweir_sinks::common::throttle::Throttle;
use logweir_sinks::internal::ONLY_FOR_HEADER;
use logweir_wal::{Channel, Position, Transaction};
use parking_lot::Mutex;

use crate::source::CancellationToken;
use crate::source::shared::idempotency::{DIGEST_HEADER, IdempotencyKeys, KEY_HEADER};
use crate::{Incoming, Interceptor};

/// Headers that only the pipeline may set. With them, a sender could hide an event from its sinks.
const RESERVED_HEADERS: [&str; 4] =
    [ONLY_FOR_HEADER, KEY_HEADER, DIGEST_HEADER, logweir_wal::SOURCE_HEADER];

/// A running [`Source`](crate::Source)'s handle on its pipeline. It commits events, says when to stop,
/// and takes the source's reports for the status. Clones are cheap, and share all state.
#[derive(Clone)]
pub struct SourceContext {
    /// The channel that the source feeds. Prefer [`commit`](Self::commit) to committing on it directly,
    /// which bypasses the source's interceptors and counts.
    pub channel: Channel,
    /// Cancelled when the source should stop, at a shutdown or a reload.
    pub stop: CancellationToken,
    pub(crate) idempotency_keys: Arc<IdempotencyKeys>,
    pub(crate) interceptors: Arc<[Arc<dyn Interceptor>]>,
    pub(crate) tally: Arc<SourceTallyHandle>,
}

/// The live counts and condition of one source, which it shares with the status.
#[derive(Debug, Default)]
pub(crate) struct SourceTallyHandle {
    pub name: Arc<str>,
    pub accepted: AtomicU64,
    pub intercepted: AtomicU64,
    pub dropped: AtomicU64,
    pub unparsed: AtomicU64,
    pub connections: Arc<AtomicU64>,
    pub trouble: Mutex<Option<String>>,
    /// For Kafka, how many records the source has yet to read, if that is known.
    pub lag: Mutex<Option<u64>>,
    trouble_throttle: Throttle,
    drop_throttle: Throttle,
    refusal_throttle: Throttle,
    /// The cause of the latest drop, unless that was logged.
    unlogged_drop: Mutex<Option<String>>,
    /// `Some` while a source runs that must not be aborted. See [`SourceContext::forbid_abort`].
    overdue: Mutex<Option<CancellationToken>>,
}

impl SourceTallyHandle {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Tells the source that the stop timeout has passed. Returns false if it may be aborted instead.
    pub(crate) fn signal_overdue(&self) -> bool {
        self.overdue.lock().as_ref().map(CancellationToken::cancel).is_some()
    }

    /// Call it once the source has stopped, so that its last drops are logged too.
    pub(crate) fn note_stopped(&self) {
        *self.overdue.lock() = None;
        self.log_drops();
    }

    fn log_drops(&self) {
        if let Some(cause) = self.unlogged_drop.lock().take() {
            let total = self.dropped.load(Ordering::Relaxed);
            tracing::warn!("source {}: {cause}; it has dropped {total} in all", self.name);
        }
    }
}

impl SourceContext {
    /// The source's name. All sources of a channel share one set of progress keys, so name yours
    /// `KIND/NAME` or `KIND/NAME/...`. Such keys follow a source that is renamed or changes its
    /// channel.
    pub fn name(&self) -> &str {
        &self.tally.name
    }

    /// For a source that holds events which it cannot read again. At the stop timeout, the pipeline
    /// then cancels [`overdue`](Self::overdue) and keeps waiting, instead of aborting the source.
    pub(crate) fn forbid_abort(&self) {
        *self.tally.overdue.lock() = Some(CancellationToken::new());
    }

    /// Cancelled at the stop timeout. The source must then store what it holds and return at once.
    pub(crate) fn overdue(&self) -> CancellationToken {
        self.tally.overdue.lock().clone().unwrap_or_default()
    }

    /// Runs the source's interceptors, and commits the events that they keep. It waits while the log is
    /// full, and returns the events' positions once they are fsynced. If the future is dropped, the
    /// transaction is stored whole or not at all, as with [`Channel::commit_async`].
    pub async fn commit(
        &self,
        transaction: &mut Transaction,
    ) -> logweir_wal::Result<Range<Position>> {
        self.commit_timeout(transaction, Duration::MAX).await
    }

    /// Like [`commit`](Self::commit), but fails with [`Full`](logweir_wal::Error::Full) if the log
    /// stays full for `timeout`. The interceptors have then already changed the events, so refuse or
    /// drop the transaction instead of committing it again.
    pub async fn commit_timeout(
        &self,
        transaction: &mut Transaction,
        timeout: Duration,
    ) -> logweir_wal::Result<Range<Position>> {
        self.intercept(transaction, &[]);
        self.commit_again(transaction, timeout).await
    }

    /// Commits a transaction whose events have already been intercepted, as in a retry after `Full`.
    pub(crate) async fn commit_again(
        &self,
        transaction: &mut Transaction,
        timeout: Duration,
    ) -> logweir_wal::Result<Range<Position>> {
        // Sinks may filter by source.
        transaction.set_source(self.tally.name.clone());
        let positions = self.channel.commit_timeout_async(transaction, timeout).await?;
        self.tally.accepted.fetch_add(positions.end - positions.start, Ordering::Relaxed);
        Ok(positions)
    }

    /// Whether [`intercept`](Self::intercept) changes events that have no headers.
    pub(crate) fn rewrites_events(&self) -> bool {
        !self.interceptors.is_empty()
    }

    /// Runs the interceptors and strips reserved headers. The first kept event gets `first_headers`.
    pub(crate) fn intercept(&self, transaction: &mut Transaction, first_headers: &[(&str, &str)]) {
        self.rewrite(transaction, first_headers, false);
    }

    /// Intercepts events that were Kafka records. Their [`carried`] headers bypass the interceptors.
    #[cfg(feature = "kafka")]
    pub(crate) fn intercept_records(&self, transaction: &mut Transaction) {
        self.rewrite(transaction, &[], true);
    }

    fn rewrite(
        &self,
        transaction: &mut Transaction,
        mut first_headers: &[(&str, &str)],
        may_carry: bool,
    ) {
        let is_reserved =
            |name: &str| RESERVED_HEADERS.contains(&name) || carried::is_carried(name);
        let is_carried = |name: &str| may_carry && carried::is_carried(name);
        let has_reserved = |event: logweir_wal::Event<'_>| {
            event.source().is_some()
                || event.headers().any(|(name, _)| is_reserved(name) && !is_carried(name))
        };
        if first_headers.is_empty()
            && !self.rewrites_events()
            && !transaction.events().any(has_reserved)
        {
            return;
        }
        let original = transaction.take_events();
        let mut incoming =
            Incoming { unix_nanos: self.channel.clock().unix_nanos(), ..Incoming::default() };
        for event in original.events() {
            incoming.body = event.body().into();
            incoming.headers.clear();
            for (name, value) in carried::others(&event) {
                incoming.headers.push(name, value);
            }
            if self.interceptors.iter().all(|interceptor| interceptor.intercept(&mut incoming)) {
                let own = incoming.headers.iter().filter(|(name, _)| !is_reserved(name));
                let first = std::mem::take(&mut first_headers).iter().copied();
                let kept = may_carry.then(|| event.headers()).into_iter().flatten();
                let kept = kept.filter(|(name, _)| is_carried(name));
                transaction.push_with_headers(&incoming.body, first.chain(own).chain(kept));
            }
        }
        let removed = original.len() - transaction.len();
        self.tally.intercepted.fetch_add(removed as u64, Ordering::Relaxed);
    }

    /// Reports why the source cannot read for now. The status shows the problem until
    /// [`clear_trouble`](Self::clear_trouble), and it is logged at most every five minutes.
    pub fn report_trouble(&self, problem: impl Display) {
        if self.tally.trouble_throttle.allows() {
            tracing::error!("source {}: {problem}; it keeps trying", self.name());
        }
        *self.tally.trouble.lock() = Some(problem.to_string());
    }

    /// Reports why the source is about to end early. The other sources go on.
    pub(crate) fn report_failed_end(&self, problem: String) {
        tracing::error!("source {}: {problem}; the source has ended", self.name());
        *self.tally.trouble.lock() = Some(problem);
    }

    /// Withdraws the problem given to [`report_trouble`](Self::report_trouble), if there is one.
    pub fn clear_trouble(&self) {
        if self.tally.trouble.lock().take().is_some() {
            tracing::debug!("source {} reads again", self.name());
        }
    }

    /// Logs why a sender or its request is refused, at most every five minutes.
    pub(crate) fn warn_of_sender(&self, sender: std::net::SocketAddr, cause: impl Display) {
        if self.tally.refusal_throttle.allows() {
            tracing::warn!("source {}: {sender} is refused: {cause}", self.name());
        }
    }

    /// Counts syslog messages whose time and host could not be read. Only the first is logged, since
    /// some senders never give them.
    pub(crate) fn count_unparsed(&self, events: u64) {
        if self.tally.unparsed.fetch_add(events, Ordering::Relaxed) == 0 {
            tracing::warn!(
                "source {}: a message has no time and host that can be read; such messages are kept, and counted as unparsed; if they have them in another form, set `pattern`",
                self.name()
            );
        }
    }

    /// Counts events that never reach the log, and whose sender cannot be told so. The `cause` is
    /// logged at most every five minutes, and when the source stops.
    pub fn count_dropped(&self, events: u64, cause: impl Display) {
        self.tally.dropped.fetch_add(events, Ordering::Relaxed);
        *self.tally.unlogged_drop.lock() = Some(cause.to_string());
        if self.tally.drop_throttle.allows() {
            self.tally.log_drops();
        }
    }
}
