//! What one run took, and the figures that follow from it.

use std::fmt;
use std::time::{Duration, Instant};

use crate::metered::Usage;
use crate::report::{Figure, number};

/// One run of one side. What a row does not measure is zero.
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// How many events it handled.
    pub events: u64,
    /// Wall time.
    pub wall: Duration,
    /// User and system time.
    pub cpu: Duration,
    /// The peak of anonymous resident memory.
    pub heap_bytes: u64,
    /// The size of the files that it wrote.
    pub output_bytes: u64,
}

/// Throughput.
pub const RATE: Figure<Run> = Figure::more("events/s", |run| run.per_second(run.wall));
/// Wall time.
pub const SECONDS: Figure<Run> = Figure::less("seconds", |run| run.wall.as_secs_f64());
/// CPU time for a million events.
pub const CPU: Figure<Run> = Figure::less("CPU s per million", |run| 1e6 / run.per_second(run.cpu));
/// Events for each second of CPU time.
pub const CPU_RATE: Figure<Run> = Figure::more("events per CPU s", |run| run.per_second(run.cpu));
/// The peak of the heap.
pub const HEAP: Figure<Run> = Figure::less("heap, MiB", |run| mebibytes(run.heap_bytes));
/// The size of the output for each event.
pub const OUTPUT: Figure<Run> =
    Figure::less("output bytes an event", |run| run.output_bytes as f64 / run.events as f64);

impl Run {
    /// A run that lasted from `started` until a process exited.
    pub fn until_exit(events: u64, started: Instant, usage: &Usage) -> Self {
        let (wall, cpu, heap_bytes) = (usage.exited - started, usage.cpu, usage.heap_bytes_peak);
        Self { events, wall, cpu, heap_bytes, output_bytes: 0 }
    }

    /// A run of which only the time is known.
    pub fn timed(events: u64, wall: Duration) -> Self {
        Self { events, wall, ..Self::default() }
    }

    fn per_second(&self, time: Duration) -> f64 {
        self.events as f64 / time.as_secs_f64()
    }
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} events/s for {:.2?}", number(RATE.of(self)), self.wall)?;
        if !self.cpu.is_zero() {
            write!(f, ", {:.2?} of CPU", self.cpu)?;
        }
        Ok(())
    }
}
