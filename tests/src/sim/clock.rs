//! Time that moves only when it is told to.

use std::time::Duration;

use logweir::wal::Clock;
use parking_lot::Mutex;

const START_UNIX_NANOS: i64 = 1_798_848_000_000_000_000;

/// A clock that stands still until it is moved. It starts at midnight on 2 January 2027, UTC.
#[derive(Debug, Default)]
pub struct SimClock(Mutex<Time>);

#[derive(Debug, Default)]
struct Time {
    elapsed: Duration,
    wall_offset_nanos: i64,
    stepped_forward: Duration,
}

impl SimClock {
    /// Advances both the monotonic and the wall time.
    pub fn advance(&self, by: Duration) {
        self.0.lock().elapsed += by;
    }

    /// Sets the wall time forward or back, as an operator or NTP would. Timers do not notice.
    pub fn step_wall(&self, nanos: i64) {
        let mut time = self.0.lock();
        time.wall_offset_nanos += nanos;
        time.stepped_forward += Duration::from_nanos(nanos.try_into().unwrap_or(0));
    }

    /// The time elapsed, plus every forward step of the wall time. After a restart, a sink cannot
    /// tell the two apart.
    pub(super) fn age(&self) -> Duration {
        let time = self.0.lock();
        time.elapsed + time.stepped_forward
    }
}

impl Clock for SimClock {
    fn unix_nanos(&self) -> i64 {
        let time = self.0.lock();
        START_UNIX_NANOS + time.elapsed.as_nanos() as i64 + time.wall_offset_nanos
    }

    fn elapsed(&self) -> Duration {
        self.0.lock().elapsed
    }
}
