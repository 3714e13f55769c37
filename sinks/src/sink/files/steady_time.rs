//! A time of day that does not leap ahead when the wall clock does.
//!
//! A `_SUCCESS` marker cannot be taken back, and a clock that jumps may well jump back. So after a
//! jump the time goes on by the monotonic clock, until the wall clock has kept its new time for a
//! day. A marker can then be late, which is harmless, but not early.

use std::time::Duration;

use logweir_wal::Consumer;

/// After this long, an hourly or a daily partition that was open at the jump is really over.
const TRUST_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A smaller difference may be a delay between the readings of the two clocks.
const JUMP_NANOS_MIN: u64 = 5_000_000_000;

pub(super) fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

#[derive(Default)]
pub(super) struct SteadyTime {
    /// How far the wall clock is believed to be ahead of the monotonic one. It starts unset.
    offset_nanos: Option<i64>,
    /// The offset since a jump that is not trusted yet, and when it was first seen.
    jump: Option<(i64, Duration)>,
}

impl SteadyTime {
    /// The time in nanoseconds since 1970. It is never later than the wall clock.
    pub(super) fn unix_nanos(&mut self, log: &Consumer) -> i64 {
        let (clock, sink) = (log.channel().clock(), log.label());
        let (wall, elapsed) = (clock.unix_nanos(), clock.elapsed());
        let offset = wall.saturating_sub(nanos(elapsed));
        let is_near = |other: i64| offset.abs_diff(other) < JUMP_NANOS_MIN;
        let believed = self.offset_nanos.unwrap_or(offset);
        let jumped_at = self.jump.filter(|(seen, _)| is_near(*seen)).map(|(_, at)| at);
        if is_near(believed) || jumped_at.is_some_and(|at| elapsed - at >= TRUST_AFTER) {
            self.offset_nanos = Some(offset);
            self.jump = None;
            return wall;
        }
        if jumped_at.is_none() {
            self.jump = Some((offset, elapsed));
            if offset > believed {
                tracing::warn!(
                    "sink {sink}: the clock jumped {} seconds ahead, so for a day `_SUCCESS` markers go by the time before the jump; if the new time is right, restart the agent to have them sooner",
                    offset.abs_diff(believed) / 1_000_000_000
                );
            }
        }
        wall.min(believed.saturating_add(nanos(elapsed)))
    }
}
