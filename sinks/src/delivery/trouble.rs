//! The state of a failing sink: its error, its backoff, and when the error is logged.

use std::time::Duration;

use logweir_wal::Consumer;

use super::{DeliveryTallyHandle, TimedError};
use crate::common::backoff::Backoff;
use crate::common::error::root_cause;
use crate::common::throttle::Throttle;
use crate::{BoxError, Error};

/// While a sink keeps failing, a new cause is logged no sooner than this after the last message.
const NEW_CAUSE_INTERVAL: Duration = Duration::from_secs(60);

/// A failure of a sink that keeps events waiting.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trouble {
    /// The message of the latest error.
    pub message: String,
    /// How long the sink had been failing at the latest error.
    pub lasted: Duration,
    /// Whether the sink has stopped trying.
    pub is_final: bool,
    /// When the sink began to fail, by the channel's clock.
    pub since: Duration,
}

/// The default is the state of a healthy sink.
#[derive(Default)]
pub(super) struct FailureState {
    pub trouble: Option<Trouble>,
    pub backoff: Backoff,
    /// How many events the sink had delivered at its last error. It is healthy once that grows.
    pub delivered_count: Option<u64>,
    /// Its subjects are root causes, since a whole message may name another file at each try.
    throttle: Throttle<String>,
}

impl FailureState {
    pub(super) fn report(&mut self, error: &BoxError, log: &Consumer, tally: &DeliveryTallyHandle) {
        let (clock, message) = (log.channel().clock(), error.to_string());
        let now = clock.elapsed();
        let is_final = matches!(error.downcast_ref(), Some(Error::Stopped { .. }));
        tally.edit().outages += u64::from(self.trouble.is_none());
        let unix_nanos = clock.unix_nanos();
        tally.edit().last_error = Some(TimedError { message: message.clone(), unix_nanos });

        let earlier = self.trouble.take().filter(|trouble| trouble.is_final == is_final);
        if earlier.is_none() {
            self.throttle = Throttle::with_gap(NEW_CAUSE_INTERVAL);
        }
        if self.throttle.allows_at(root_cause(&**error).to_string(), now) {
            let next = if is_final { "" } else { ", and it keeps trying" };
            let kept = match error.downcast_ref() {
                Some(Error::Metastore { .. }) => "the log remembers what is left to register",
                _ => "the events stay in the log",
            };
            tracing::error!("sink {}: {message}; {kept}{next}", log.label());
        }
        let since = earlier.map_or(now, |trouble| trouble.since);
        self.trouble = Some(Trouble { message, lasted: now - since, is_final, since });
    }
}
