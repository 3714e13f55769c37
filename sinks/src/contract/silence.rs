//! How long a destination has left requests unanswered.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// Tells other threads since when a sink has been waiting for any answer from its destination.
///
/// A destination that hangs causes no error until a timeout ends, which can take minutes. This lets
/// a monitor say so sooner, while the sink goes on waiting as its timeouts tell it to.
#[derive(Debug, Clone, Default)]
pub struct Silence(Arc<Mutex<Option<Duration>>>);

impl Silence {
    /// When the wait began, by the channel's clock. `None` if the sink is not waiting.
    pub fn since(&self) -> Option<Duration> {
        *self.0.lock()
    }

    /// Call this before sending a request, and whenever one is still without an answer.
    pub fn await_answer(&self, now: Duration) {
        self.0.lock().get_or_insert(now);
    }

    /// Call this at any answer, and when the requests are given up.
    pub fn end(&self) {
        *self.0.lock() = None;
    }
}
