//! When to renew a key or a token that expires.

use std::time::{Duration, SystemTime};

/// Renewal starts this long before the expiry. EC2 has an instance's next keys ready by then.
const RENEWAL_LEAD: Duration = Duration::from_secs(5 * 60);
/// The least time between two fetches, so that callers who waited for one share its result.
const FETCH_PAUSE_MIN: Duration = Duration::from_secs(1);

/// What a fetch gave and when that expires, or why it failed.
pub(crate) type Fetched<T> = Result<(T, Option<SystemTime>), String>;

/// The result of the latest fetch. Its times are wall-clock times, since a monotonic clock stops
/// while the machine sleeps.
pub(crate) struct Lease<T> {
    pub outcome: Result<T, String>,
    expiry: Option<SystemTime>,
    at: SystemTime,
}

impl<T> Lease<T> {
    /// A failure does not replace a value that is still valid.
    pub(crate) fn after(old: Option<Self>, fresh: Fetched<T>, at: SystemTime) -> Self {
        let is_valid = |old: &Self| old.outcome.is_ok() && old.expiry.is_some_and(|end| at < end);
        match (fresh, old.filter(is_valid)) {
            (Ok((value, expiry)), _) => Self { outcome: Ok(value), expiry, at },
            (Err(problem), Some(old)) => {
                tracing::debug!("the credentials are not renewed yet: {problem}");
                Self { at, ..old }
            }
            (Err(problem), None) => Self { outcome: Err(problem), expiry: Some(at), at },
        }
    }

    /// Whether to fetch again. Near the expiry, it waits half of the time that is left. That allows
    /// several retries, and does not flood a source whose keys are short-lived.
    pub(crate) fn is_due(&self, now: SystemTime) -> bool {
        let Some(expiry) = self.expiry else { return false };
        let left = expiry.duration_since(self.at).unwrap_or_default();
        let pause = left.saturating_sub(RENEWAL_LEAD).max(left / 2).max(FETCH_PAUSE_MIN);
        !now.duration_since(self.at).is_ok_and(|age| age < pause)
    }
}

#[cfg(feature = "iceberg")]
impl<T: Clone> Lease<T> {
    /// The value in `latest`, after a `fetch` if one is due.
    pub(crate) fn current(
        latest: &mut Option<Self>,
        fetch: impl FnOnce() -> Fetched<T>,
    ) -> Result<T, String> {
        if let Some(lease) = latest.as_ref().filter(|it| !it.is_due(SystemTime::now())) {
            return lease.outcome.clone();
        }
        let (fresh, at) = (fetch(), SystemTime::now());
        let lease = Self::after(latest.take(), fresh, at);
        latest.insert(lease).outcome.clone()
    }

    /// Takes the value for expired, since a server may have refused it.
    pub(crate) fn cut_short(&mut self) {
        self.expiry = Some(self.at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_renewed_ahead_of_time_and_kept_until_they_expire() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let first = Lease::after(None, Ok(("keys", Some(at(3600)))), at(0));
        assert!(!first.is_due(at(3299)) && first.is_due(at(3300)));

        let kept = Lease::after(Some(first), Err("down".into()), at(3300));
        assert!(kept.outcome.is_ok() && !kept.is_due(at(3449)) && kept.is_due(at(3450)));

        let expired = Lease::after(Some(kept), Err("down".into()), at(3600));
        assert!(expired.outcome.is_err() && !expired.is_due(at(3600)) && expired.is_due(at(3601)));
    }
}
