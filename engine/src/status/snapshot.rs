//! Turns a running pipeline's gauges into a status, and logs each cause of concern as it begins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use logweir_sinks::dead_letters::NoRoom;
use logweir_sinks::{DeliveryTally, DeliveryTallyHandle, Silence};
use logweir_wal::{Channel, CommitStatistics};
use parking_lot::Mutex;

use super::inventory::Inventory;
use super::trends::{DeadStreak, Growth, Progress};
use super::{
    ChannelStatus, FileStatus, SinkStatus, SourceStatus, Status, health, held_by, millis,
    with_short_names,
};
use crate::source::SourceTallyHandle;

/// A sink whose call has not returned for this long counts as failing. Each built-in one has a
/// shorter deadline, so this is for a disk that hangs, and for sinks of the user's.
const BUSY_TIME_MAX: Duration = Duration::from_secs(120);
/// So does one whose destination has answered nothing for this long.
const SILENCE_MAX: Duration = Duration::from_secs(10);
/// How much of a sink's new dead letters a snapshot reads. The monitor's thread reads the rest.
const READ_BYTES_MAX: u64 = 1 << 20;

/// What a snapshot is taken of.
#[derive(Debug, Clone, Default)]
pub(super) struct Parts {
    pub started: i64,
    pub is_stopping: bool,
    pub reload_failure: Option<String>,
    pub config_arguments: Option<String>,
    pub sinks_ignoring_mismatches: BTreeSet<String>,
    pub channels: BTreeMap<String, Channel>,
    /// Each by its name and its channel's.
    pub sources: BTreeMap<(String, String), Source>,
    pub sinks: BTreeMap<(String, String), Sink>,
}

#[derive(Debug, Clone)]
pub(super) struct Source {
    pub origin: String,
    pub gauges: Arc<SourceTallyHandle>,
    pub drops: Arc<Mutex<Growth>>,
}

#[derive(Debug, Clone)]
pub(super) struct Sink {
    pub consumer: String,
    pub destination: String,
    pub group: Option<String>,
    pub tally: DeliveryTallyHandle,
    pub silence: Option<Silence>,
    pub inventory: Arc<Inventory>,
    pub trends: Arc<Mutex<SinkTrends>>,
}

#[derive(Debug, Default)]
pub(super) struct SinkTrends {
    pub dead_streak: DeadStreak,
    rescued: Growth,
    lost: Growth,
}

/// The causes that were logged and have not ended, each as its part and a name for the cause.
#[derive(Debug, Default)]
pub(super) struct Logged {
    earlier: BTreeSet<(String, String)>,
    present: BTreeSet<(String, String)>,
}

impl Logged {
    /// Notes that a cause is present, and says whether it has just begun.
    fn begins(&mut self, part: &str, cause: &str) -> bool {
        let key = (part.to_owned(), cause.to_owned());
        let is_new = !self.earlier.contains(&key);
        self.present.insert(key) && is_new
    }

    /// Passes a sentence on, and logs it if its cause has just begun.
    fn attention(&mut self, part: &str, cause: &str, sentence: String) -> String {
        if self.begins(part, cause) {
            tracing::warn!("{part} needs attention: {sentence}");
        }
        sentence
    }

    /// Likewise for a problem that the part does not log by itself.
    fn problem(&mut self, part: &str, cause: &str, sentence: String) -> String {
        if self.begins(part, cause) {
            tracing::error!("{part}: {sentence}");
        }
        sentence
    }
}

pub(super) fn take(parts: Parts, logged: &mut Logged) -> Status {
    logged.earlier = std::mem::take(&mut logged.present);
    let mut status = Status {
        started: Some(parts.started),
        ready: !parts.is_stopping,
        reload_failure: parts.reload_failure.clone(),
        config_arguments: parts.config_arguments.clone(),
        ..Status::new()
    };
    for ((name, channel), source) in &parts.sources {
        let mut summary = source_status(name, channel, source);
        if let Some(channel) = parts.channels.get(channel)
            && source.drops.lock().is_recent(summary.dropped, channel.clock().elapsed())
        {
            let sentence = health::input_dropped(&summary);
            summary.attention.push(logged.attention(&format!("source {name}"), "drops", sentence));
        }
        status.sources.push(summary);
    }
    for (name, channel) in &parts.channels {
        let (summary, sinks) = channel_with_sinks(name, channel, &parts, logged);
        status.ready &= summary.trouble.is_none();
        status.channels.push(summary);
        status.sinks.extend(sinks);
    }
    status.sinks.sort_by(|a, b| a.name.cmp(&b.name));
    health::list_problems(&mut status);
    health::list_attention(&mut status);
    status
}

fn source_status(
    name: &str,
    channel: &str,
    Source { origin, gauges, .. }: &Source,
) -> SourceStatus {
    SourceStatus {
        name: name.into(),
        channel: channel.into(),
        origin: origin.clone(),
        accepted: gauges.accepted.load(Relaxed),
        intercepted: gauges.intercepted.load(Relaxed),
        dropped: gauges.dropped.load(Relaxed),
        unparsed: gauges.unparsed.load(Relaxed),
        connections: gauges.connections.load(Relaxed),
        lag: *gauges.lag.lock(),
        trouble: gauges.trouble.lock().clone(),
        attention: Vec::new(),
    }
}

fn channel_with_sinks(
    name: &str,
    channel: &Channel,
    parts: &Parts,
    logged: &mut Logged,
) -> (ChannelStatus, Vec<SinkStatus>) {
    let sinks = parts.sinks.iter().filter(|((_, of), _)| of == name);
    // Before the log's status, so that they cover no event which that lacks.
    let sinks: Vec<_> = sinks.map(|((name, _), sink)| (name, sink, sink.tally.get())).collect();
    let log = channel.status();
    let consumers = sinks.iter().map(|(name, sink, _)| (name.as_str(), sink.consumer.as_str()));
    let mut summary = ChannelStatus {
        name: name.into(),
        held_by: held_by(&log, consumers),
        unwanted: sinks.iter().map(|(.., counts)| counts.unwanted).sum(),
        ..channel_status(channel, &log)
    };
    if sinks.iter().any(|(.., counts)| counts.is_all_unwanted) {
        let (part, sentence) = (format!("channel {name}"), health::ALL_UNWANTED.into());
        summary.attention.push(logged.attention(&part, "unwanted", sentence));
    }

    let mut summaries = Vec::new();
    for (sink_name, sink, counts) in sinks {
        let mut summary = SinkStatus {
            name: sink_name.clone(),
            channel: name.into(),
            ..sink_status(sink, counts, channel, &log)
        };
        // The sink itself reports a folder that cannot be used.
        let _ = sink.inventory.list();
        sink.inventory.read_within(READ_BYTES_MAX);
        sink.inventory.describe(log.consumers.get(&sink.consumer), &mut summary);
        summary.waiting_dead_letters.is_out_of_room =
            summary.trouble.as_deref().is_some_and(NoRoom::is_cause_of);

        let now = channel.clock().elapsed();
        find_hidden_trouble(sink, &log, now, &mut summary, logged);
        let rescues = !parts.sinks_ignoring_mismatches.contains(sink_name);
        summary.attention = sink_attention(sink, &summary, rescues, now, logged);
        summaries.push(summary);
    }
    summary.trouble = channel.check().err().map(|error| error.to_string());
    if summary.trouble.is_none() && summary.full {
        summary.trouble = Some(health::log_full(&summary, &summaries));
    }
    (summary, summaries)
}

/// Finds the failures that give a sink no error.
fn find_hidden_trouble(
    sink: &Sink,
    log: &logweir_wal::Status,
    now: Duration,
    summary: &mut SinkStatus,
    logged: &mut Logged,
) {
    let progress = Progress {
        delivered: summary.delivered,
        dead_letters: summary.dead_letters,
        waiting: summary.waiting,
        low_mark: log.consumers.get(&sink.consumer).map_or(0, |consumer| consumer.low_mark),
        log_end: log.kept.end,
        has_waiting_letters: summary.waiting_dead_letters.count > 0,
        unbroken_end: sink.inventory.unbroken_end(),
    };
    let dead_streak = sink.trends.lock().dead_streak.observe(now, progress);
    if summary.trouble.is_some() {
        return;
    }
    let (cause, sentence, seconds) = if summary.unanswered_seconds > SILENCE_MAX.as_secs_f64() {
        ("silence", health::destination_silent(summary), summary.unanswered_seconds)
    } else if summary.busy_seconds > BUSY_TIME_MAX.as_secs_f64() {
        ("hang", "a call to its destination does not return".into(), summary.busy_seconds)
    } else if let Some((lasted, letters)) = dead_streak {
        let sentence = health::everything_dead(sink.inventory.commonest_reason(letters));
        ("everything dead", sentence, lasted.as_secs_f64())
    } else {
        return;
    };
    summary.trouble = Some(logged.problem(&format!("sink {}", summary.name), cause, sentence));
    summary.trouble_seconds = seconds;
}

fn sink_attention(
    sink: &Sink,
    summary: &SinkStatus,
    rescues: bool,
    now: Duration,
    logged: &mut Logged,
) -> Vec<String> {
    let mut causes = Vec::new();
    if let Some(sentence) = health::dead_letters_wait(summary) {
        causes.push(("dead letters".to_owned(), sentence));
    }
    for field in &summary.absent_fields {
        causes.push((format!("absent {field}"), health::field_absent(field)));
    }
    let mut trends = sink.trends.lock();
    if trends.rescued.is_recent(summary.rescued.values().sum(), now) && rescues {
        causes.push(("rescued".into(), health::values_rescued(summary)));
    }
    if trends.lost.is_recent(summary.lost, now) {
        causes.push(("lost".into(), health::events_lost(summary)));
    }
    drop(trends);
    let part = format!("sink {}", summary.name);
    causes.into_iter().map(|(cause, sentence)| logged.attention(&part, &cause, sentence)).collect()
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
    counts: DeliveryTally,
    channel: &Channel,
    log: &logweir_wal::Status,
) -> SinkStatus {
    let consumer = log.consumers.get(&sink.consumer);
    let waiting = match counts.acknowledged {
        Some(acknowledged) => log.kept.end.saturating_sub(acknowledged),
        None => consumer.map_or(0, |consumer| consumer.backlog),
    };
    let DeliveryTally { delivered, filtered, for_others, dead_letters, lost, .. } = counts;
    let seconds_since = |since: Option<Duration>| {
        since.map_or(0.0, |since| channel.clock().elapsed().saturating_sub(since).as_secs_f64())
    };
    let mut tally = counts.sink_tally.map(|tally| tally.get()).unwrap_or_default();
    let mut absent_fields = counts.absent_fields;
    absent_fields.append(&mut tally.absent_fields);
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
        trouble_seconds: seconds_since(counts.trouble.as_ref().map(|trouble| trouble.since)),
        trouble: counts.trouble.map(|trouble| trouble.message),
        standing_by: counts.is_standing_by,
        unanswered_seconds: seconds_since(sink.silence.as_ref().and_then(Silence::since)),
        busy_seconds: seconds_since(counts.busy_since),
        absent_fields: absent_fields.into_iter().collect(),
        outages: counts.outages,
        last_error: counts.last_error.map(|error| (error.message, millis(error.unix_nanos))),
        files: tally.files,
        file_bytes: tally.bytes,
        rolls: tally
            .rolls
            .into_iter()
            .map(|(reason, count)| (reason.name().into(), count))
            .collect(),
        rescued: with_short_names(tally.mismatches),
        remedies: tally.remedies,
        recent_files: recent_files
            .map(|file| FileStatus {
                path: file.path,
                events: file.events,
                bytes: file.bytes,
                time: millis(file.unix_nanos),
            })
            .collect(),
        ..SinkStatus::default()
    }
}
