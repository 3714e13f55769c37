//! A status as the JSON counters of Flume's HTTP monitoring, in which every value is a string.
//!
//! Monitors read these by name, so a counter without a counterpart in logweir is given as 0.

use std::collections::BTreeMap;

use crate::status::{ChannelStatus, SinkStatus, SourceStatus, Status};

/// Stands in for the size of an event until one has been seen.
const USUAL_EVENT_BYTES: u64 = 500;

type Counters = BTreeMap<&'static str, String>;

pub(super) fn counters(status: &Status) -> BTreeMap<String, Counters> {
    let sources = status.sources.iter().map(|part| ("SOURCE", &part.name, source(part)));
    let channels =
        status.channels.iter().map(|part| ("CHANNEL", &part.name, channel(part, status)));
    let sinks = status.sinks.iter().map(|part| ("SINK", &part.name, sink(part)));
    let entry = |(kind, name, mut counters): (&str, &String, Counters)| {
        counters.extend(strings([("StartTime", status.started.unwrap_or(0)), ("StopTime", 0)]));
        counters.insert("Type", kind.into());
        (format!("{kind}.{name}"), counters)
    };
    sources.chain(channels).chain(sinks).map(entry).collect()
}

fn strings<const N: usize>(counts: [(&'static str, impl ToString); N]) -> Counters {
    counts.into_iter().map(|(name, count)| (name, count.to_string())).collect()
}

fn source(source: &SourceStatus) -> Counters {
    // Flume's sources count an event before their interceptors can drop it.
    let accepted = source.accepted + source.intercepted;
    strings([
        ("EventReceivedCount", accepted + source.dropped),
        ("EventAcceptedCount", accepted),
        ("OpenConnectionCount", source.connections),
        ("EventReadFail", source.trouble.is_some().into()),
        ("GenericProcessingFail", source.dropped),
        ("ChannelWriteFail", 0),
        ("AppendReceivedCount", 0),
        ("AppendAcceptedCount", 0),
        ("AppendBatchReceivedCount", 0),
        ("AppendBatchAcceptedCount", 0),
    ])
}

/// A Flume channel is one queue, so its counters come from the sink that is furthest behind.
fn channel(channel: &ChannelStatus, status: &Status) -> Counters {
    let sinks = status.sinks.iter().filter(|sink| sink.channel == channel.name);
    let (size, bytes, taken) = sinks
        .max_by_key(|sink| sink.waiting)
        .map_or((0, 0, 0), |sink| (sink.waiting, sink.waiting_bytes, sink.accepted - sink.waiting));
    let event_bytes = (bytes.checked_div(size))
        .or(channel.accepted_bytes.checked_div(channel.accepted))
        .unwrap_or(USUAL_EVENT_BYTES);
    let capacity = (channel.max_bytes / event_bytes.max(1)).max(size).max(1);
    let percentage = if channel.full { 100.0 } else { size as f64 * 100.0 / capacity as f64 };
    let mut counters = strings([
        ("ChannelSize", size),
        ("ChannelCapacity", capacity),
        ("EventPutAttemptCount", channel.accepted),
        ("EventPutSuccessCount", channel.accepted),
        ("EventTakeAttemptCount", taken),
        ("EventTakeSuccessCount", taken),
        ("Unhealthy", channel.trouble.is_some().into()),
        ("Closed", 0),
        ("EventPutErrorCount", 0),
        ("EventTakeErrorCount", 0),
        ("CheckpointWriteErrorCount", 0),
        ("CheckpointBackupWriteErrorCount", 0),
    ]);
    counters
        .extend([("ChannelFillPercentage", format!("{percentage:.4}")), ("Open", "true".into())]);
    counters
}

fn sink(sink: &SinkStatus) -> Counters {
    strings([
        ("EventDrainAttemptCount", sink.delivered + sink.dead_letters),
        ("EventDrainSuccessCount", sink.delivered),
        ("ConnectionCreatedCount", sink.files),
        ("ConnectionClosedCount", sink.files),
        ("ConnectionFailedCount", sink.outages),
        ("EventWriteFail", sink.outages + sink.dead_letters),
        ("ChannelReadFail", sink.lost),
        ("BatchCompleteCount", 0),
        ("BatchUnderflowCount", 0),
        ("BatchEmptyCount", 0),
    ])
}
