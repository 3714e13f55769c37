//! How a sink is put under the simulation.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use logweir::sinks::Sink;
use logweir::wal::{Consumer, Disk};

use super::{SimClock, SimDisk};
use crate::Findings;

/// A sink under test, and a way to see what it delivered. It lives for one scenario, outside the
/// process that crashes, so it can also hold a stand-in for a remote destination.
///
/// The sink gets the events of [`workload`](crate::workload). For a seed to replay, it must take
/// its time from the channel's clock and do its I/O on the calling thread.
pub trait Subject {
    /// The name of the sink's consumer.
    fn name(&self) -> &str;

    /// Called before each [`sink`](Self::sink), with what a [`SimStore`](super::SimStore) needs.
    fn attach(&mut self, process: &SimDisk, clock: &Arc<SimClock>) {
        let _ = (process, clock);
    }

    /// Makes the sink for a new process, whose view of the disk is `disk`. `seed` differs each
    /// time, and can be used to change the sink's settings between runs.
    fn sink(&mut self, disk: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink>;

    /// Called before each of the sink's steps, to [act between its calls](SimDisk::during_next_call).
    fn before_step(&mut self) {}

    /// What a reader finds now. [`Findings::read`] does this for a folder of ORC or text files.
    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings>;

    /// Whether the sink promises only to deliver at least once. By default a duplicate fails it.
    fn may_duplicate(&self) -> bool {
        false
    }

    /// Whether the latest sink must deliver all that it holds just because time passes. By default
    /// it may wait until it is told to drain.
    fn has_timers(&self) -> bool {
        false
    }

    /// Whether the sink's intents may stay open for a settling time, which a drain then waits out.
    fn settles(&self) -> bool {
        false
    }

    /// Called now and then between the sink's steps, to act as other programs would, such as a job
    /// that collects files.
    fn meddle(&mut self, disk: &SimDisk, log: &Consumer, seed: u64) -> io::Result<()> {
        let _ = (disk, log, seed);
        Ok(())
    }

    /// Called when the disk's faults end for good, to end those of the subject's own making.
    fn heal(&mut self) {}

    /// How often things have happened in the scenario, for [`Report::counts`](super::Report::counts).
    fn counts(&self) -> BTreeMap<&'static str, u64> {
        BTreeMap::new()
    }
}
