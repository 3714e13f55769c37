//! Gathers a running pipeline's status from its parts, without holding any of them up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::SignedDuration;
use logweir_sinks::{Counts, Gauges, dead_letters};
use logweir_wal::{Channel, CommitStatistics};
use parking_lot::Mutex;

use super::{
    ChannelStatus, FileStatus, SinkStatus, SourceStatus, Status, held_by, millis, with_short_names,
};
use crate::builder::SinkPart;
use crate::source::SourceGauges;

/// A sink whose call has not returned for this long counts as failing. Each built-in one has a
/// shorter deadline, so this is for a disk that hangs, and for sinks of the user's.
const BUSY_TIME_MAX: Duration = Duration::from_secs(120);

/// Reads a running pipeline's [`Status`]. It outlasts reloads.
#[derive(Debug, Clone)]
pub struct Monitor(Arc<Mutex<Parts>>);

#[derive(Debug, Clone, Default)]
struct Parts {
    started: i64,
    is_stopping: bool,
    reload_failure: Option<String>,
    channels: BTreeMap<String, Channel>,
    /// Each by its name and its channel's.
    sources: BTreeMap<(String, String), (String, Arc<SourceGauges>)>,
    sinks: BTreeMap<(String, String), Sink>,
}

#[derive(Debug, Clone)]
struct Sink {
    consumer: String,
    destination: String,
    group: Option<String>,
    gauges: Gauges,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Parts { started: Status::new().time, ..Parts::default() }.into()))
    }

    pub(crate) fn add_channel(&self, name: &str, channel: Channel) {
        self.0.lock().channels.insert(name.into(), channel);
    }

    /// A source that takes another's place carries on its counts.
    pub(crate) fn add_source(
        &self,
        name: &str,
        channel: &str,
        origin: &str,
        is_hidden: bool,
    ) -> Arc<SourceGauges> {
        let sources = &mut self.0.lock().sources;
        let earlier = sources.extract_if(.., |(other, _), _| other == name && !is_hidden).last();
        let gauges =
            earlier.map_or_else(|| SourceGauges::new(name).into(), |(_, (_, gauges))| gauges);
        *gauges.trouble.lock() = None;
        if !is_hidden {
            sources.insert((name.into(), channel.into()), (origin.into(), gauges.clone()));
        }
        gauges
    }

    /// Likewise.
    pub(crate) fn add_sink(&self, part: &SinkPart, consumer: &str) -> Gauges {
        let (sinks, key) = (&mut self.0.lock().sinks, (part.name.clone(), part.channel.clone()));
        let earlier = sinks.remove(&key).filter(|earlier| earlier.consumer == consumer);
        let gauges = earlier.map(|earlier| earlier.gauges).unwrap_or_default();
        let (destination, group) = (part.description.clone(), part.inner.1.group.clone());
        sinks.insert(
            key,
            Sink { consumer: consumer.into(), destination, group, gauges: gauges.clone() },
        );
        gauges
    }

    pub(crate) fn forget(&self, sources: &BTreeSet<String>, sinks: &BTreeSet<String>) {
        let parts = &mut *self.0.lock();
        parts.sources.retain(|(name, _), _| !sources.contains(name));
        parts.sinks.retain(|(name, _), _| !sinks.contains(name));
    }

    /// Records why a reload failed, so that the status says that the old configuration still runs.
    /// `None` means that a reload succeeded, and clears that.
    pub fn report_reload(&self, failure: Option<String>) {
        self.0.lock().reload_failure = failure;
    }

    pub(crate) fn note_stopping(&self) {
        self.0.lock().is_stopping = true;
    }

    /// Or a monitor that someone keeps would keep the logs locked.
    pub(crate) fn forget_channels(&self) {
        let mut parts = self.0.lock();
        (parts.channels, parts.is_stopping) = (BTreeMap::new(), true);
    }

    /// Takes a snapshot. It reads a little of each log, so it can block for a moment.
    pub fn status(&self) -> Status {
        let parts = self.0.lock().clone();
        let mut status =
            Status { started: Some(parts.started), ready: !parts.is_stopping, ..Status::new() };
        status.reload_failure = parts.reload_failure;
        for ((name, channel), (origin, gauges)) in parts.sources {
            let trouble = gauges.trouble.lock().clone();
            status
                .problems
                .extend(trouble.as_ref().map(|trouble| format!("source {name}: {trouble}")));
            status.sources.push(SourceStatus {
                name,
                channel,
                origin,
                accepted: gauges.accepted.load(Relaxed),
                intercepted: gauges.intercepted.load(Relaxed),
                dropped: gauges.dropped.load(Relaxed),
                connections: gauges.connections.load(Relaxed),
                lag: *gauges.lag.lock(),
                trouble,
            });
        }
        for (name, channel) in &parts.channels {
            let sinks = parts.sinks.iter().filter(|((_, of), _)| of == name);
            // Before the log's status, so that they cover no event which that lacks.
            let sinks: Vec<_> =
                sinks.map(|((name, _), sink)| (name, sink, sink.gauges.get())).collect();
            let log = channel.status();
            let mut summary = ChannelStatus {
                name: name.clone(),
                held_by: held_by(
                    &log,
                    sinks.iter().map(|(name, sink, _)| (name.as_str(), sink.consumer.as_str())),
                ),
                unwanted: sinks.iter().map(|(.., counts)| counts.unwanted).sum(),
                ..channel_status(channel, &log)
            };
            summary.trouble = channel.check().err().map(|error| error.to_string()).or_else(|| {
                let holder = summary
                    .held_by
                    .as_ref()
                    .map_or(String::new(), |sink| format!(" for the sink {sink}"));
                summary
                    .full
                    .then(|| format!("its log or its disk is full, so senders wait{holder}"))
            });
            let refusal = summary.trouble.as_ref();
            status.ready &= refusal.is_none();
            status.problems.extend(refusal.map(|refusal| format!("channel {name}: {refusal}")));
            status.channels.push(summary);
            status.sinks.extend(sinks.into_iter().map(|(sink_name, sink, counts)| SinkStatus {
                name: sink_name.clone(),
                channel: name.clone(),
                ..sink_status(sink, counts, channel, &log)
            }));
        }
        status.sinks.sort_by(|a, b| a.name.cmp(&b.name));
        let failing = status.sinks.iter().filter_map(|sink| {
            let (name, trouble, waiting) = (&sink.name, sink.trouble.as_ref()?, sink.waiting);
            let age =
                status.backlog_age_seconds(sink).map(|age| SignedDuration::from_secs(age as i64));
            let age = age.map(|age| format!(", the oldest for {age:#}"));
            Some(format!(
                "sink {name}: {trouble}; {waiting} events wait{}",
                age.unwrap_or_default()
            ))
        });
        status.problems.extend(failing.collect::<Vec<_>>());
        status
    }
}

fn channel_status(channel: &Channel, log: &logweir_wal::Status) -> ChannelStatus {
    let commits = channel.commit_statistics();
    let up_to = commits.latency_counts.iter().scan(0, |sum, count| {
        *sum += count;
        Some(*sum)
    });
    ChannelStatus {
        accepted: commits.events,
        accepted_bytes: commits.bytes,
        bytes: log.kept_bytes,
        max_bytes: channel.bytes_max(),
        full: commits.is_full,
        lost: log.lost.len(),
        commit_latency: CommitStatistics::BOUNDS
            .iter()
            .map(Duration::as_secs_f64)
            .zip(up_to)
            .collect(),
        commits: commits.latency_counts.iter().sum(),
        commit_seconds: commits.latency_sum.as_secs_f64(),
        ..ChannelStatus::default()
    }
}

fn sink_status(
    sink: &Sink,
    counts: Counts,
    channel: &Channel,
    log: &logweir_wal::Status,
) -> SinkStatus {
    let consumer = log.consumers.get(&sink.consumer);
    let waiting = match counts.acknowledged {
        Some(acknowledged) => log.kept.end.saturating_sub(acknowledged),
        None => consumer.map_or(0, |consumer| consumer.backlog),
    };
    let Counts { delivered, filtered, for_others, dead_letters, lost, .. } = counts;
    let age = |since| channel.clock().elapsed().saturating_sub(since);
    let hang = (counts.busy_since.map(age))
        .filter(|time| *time > BUSY_TIME_MAX)
        .map(|time| ("a call to its destination does not return".into(), time));
    let trouble = counts.trouble.map(|trouble| (trouble.message, age(trouble.since))).or(hang);
    let tally = counts.tally.map(|tally| tally.get()).unwrap_or_default();
    let folder = dead_letters::folder(channel.dir(), &sink.consumer);
    let dead_letter_files = dead_letters::files(&**channel.disk(), &folder).unwrap_or_default();
    let recent_files = tally.recent_files.into_iter();
    SinkStatus {
        destination: sink.destination.clone(),
        group: sink.group.clone(),
        accepted: delivered + waiting + filtered + for_others + dead_letters + lost,
        delivered,
        waiting,
        filtered,
        for_others,
        dead_letters,
        lost,
        waiting_bytes: consumer.map_or(0, |consumer| consumer.backlog_bytes),
        oldest_waiting: consumer
            .and_then(|consumer| channel.received_at(consumer.low_mark))
            .map(millis),
        trouble_seconds: trouble.as_ref().map_or(0.0, |(_, lasted)| lasted.as_secs_f64()),
        trouble: trouble.map(|(message, _)| message),
        outages: counts.outages,
        last_error: counts.last_error.map(|(message, time)| (message, millis(time))),
        files: tally.files,
        file_bytes: tally.bytes,
        rolls: tally
            .rolls
            .into_iter()
            .map(|(reason, count)| (reason.name().into(), count))
            .collect(),
        rescued: with_short_names(tally.mismatches),
        recent_files: recent_files
            .map(|file| FileStatus {
                path: file.path,
                events: file.events,
                bytes: file.bytes,
                time: millis(file.unix_nanos),
            })
            .collect(),
        ..SinkStatus::with_dead_letter_files(&dead_letter_files)
    }
}
