//! Measures how far the group's offsets are behind the ends of this member's partitions.
//!
//! The brokers are asked for both. The client's own idea of the ends stands still while reading is
//! paused for a full log, which is just when the lag matters most.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use logweir_sinks::BoxError;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::batch::{each, offsets_of};
use super::member::Client;
use crate::SourceContext;

const INTERVAL: Duration = Duration::from_secs(3);
/// It is short because the end of a session waits for a call that is under way.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps the source's gauge up to date while `read` runs. It does so on another thread, so that a
/// slow broker does not hold up reading.
pub(super) fn measure_during(
    client: &Client,
    context: &SourceContext,
    read: impl FnOnce() -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    thread::scope(|scope| {
        let (_ends_when_dropped, ended) = mpsc::channel::<()>();
        let keep_measuring = move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let lag = measure(client);
                *context.gauges.lag.lock() = lag;
            }
            *context.gauges.lag.lock() = None;
        };
        thread::Builder::new().name("logweir-lag".into()).spawn_scoped(scope, keep_measuring)?;
        read()
    })
}

/// `None` if the brokers do not say, or this member has no partitions.
fn measure(client: &Client) -> Option<u64> {
    let mut assigned = client.assignment().ok().filter(|assigned| assigned.count() > 0)?;
    let committed =
        client.committed_offsets(assigned.clone(), TIMEOUT).and_then(offsets_of).ok()?;
    assigned.set_all_offsets(Offset::End).ok()?;
    let ends = client.offsets_for_times(assigned, TIMEOUT).and_then(offsets_of).ok()?;
    let mut lag = 0;
    for (topic, partition, end) in each(&ends) {
        let next = committed.get(topic)?.get(&partition)?;
        lag += (end - next).max(0).cast_unsigned();
    }
    Some(lag)
}
