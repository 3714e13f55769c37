//! Files that have their final names, and wait out their store's settling time.

use std::collections::BTreeMap;
use std::time::Duration;

use logweir_wal::Consumer;

use super::memos::{PublishMemos, SETTLING_KEYS};
use crate::Result;
use crate::store::Stores;

/// Files are confirmed in batches, since each batch costs a write to the log.
const CONFIRMATION_PAUSE_MIN: Duration = Duration::from_millis(250);

/// Its times are those of the monotonic clock. Only the memos use the wall clock, to tell a later
/// run how long a file has waited already.
pub(super) struct SettlingFiles {
    /// When each file has settled, by the name of its intent.
    ends: BTreeMap<String, Duration>,
    next_confirmation: Option<Duration>,
}

impl SettlingFiles {
    pub(super) fn recover(
        stores: &Stores,
        memos: &mut PublishMemos,
        log: &Consumer,
    ) -> Result<Self> {
        let (clock, mut ends) = (log.channel().clock(), BTreeMap::new());
        let now = clock.unix_nanos();
        for (path, since) in memos.all_under::<i64>(SETTLING_KEYS, log)? {
            // If the clock was set back, a sink that keeps restarting would otherwise wait for ever.
            if since > now {
                memos.set(&format!("{SETTLING_KEYS}{path}"), &now);
            }
            let waited = Duration::from_nanos(now.saturating_sub(since).try_into().unwrap_or(0));
            let wait = stores.holding(&path).map_or(Duration::ZERO, |store| store.settling_time());
            ends.insert(path, clock.elapsed().saturating_add(wait.saturating_sub(waited)));
        }
        Ok(Self { next_confirmation: ends.values().min().copied(), ends })
    }

    pub(super) fn add(
        &mut self,
        name: &str,
        wait: Duration,
        memos: &mut PublishMemos,
        log: &Consumer,
    ) {
        let clock = log.channel().clock();
        self.ends.insert(name.into(), clock.elapsed().saturating_add(wait));
        memos.set(&format!("{SETTLING_KEYS}{name}"), &clock.unix_nanos());
    }

    pub(super) fn remove(&mut self, name: &str, memos: &mut PublishMemos) {
        if self.ends.remove(name).is_some() {
            memos.forget(&format!("{SETTLING_KEYS}{name}"));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.ends.contains_key(name)
    }

    pub(super) fn has_any_under(&self, folder: &str) -> bool {
        let prefix = format!("{folder}/");
        self.ends.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix))
    }

    /// Whether a batch of confirmations is due, and this file belongs in it.
    pub(super) fn is_due(&self, name: &str, now: Duration) -> bool {
        self.next_confirmation.is_some_and(|at| at <= now) && self.ends[name] <= now
    }

    pub(super) fn next_confirmation(&self) -> Option<Duration> {
        self.next_confirmation
    }

    /// Plans the next batch, after a pass over the intents that took from `began` until `now`.
    pub(super) fn schedule(&mut self, began: Duration, now: Duration, has_failed: bool) {
        if self.next_confirmation.is_none_or(|at| at <= began) {
            // After a failure the backoff sets the pace. With a pause here too, a retry might find
            // nothing due, and pass for a success.
            let pause = if has_failed { Duration::ZERO } else { CONFIRMATION_PAUSE_MIN };
            self.next_confirmation = self.ends.values().min().map(|at| (now + pause).max(*at));
        }
    }
}
