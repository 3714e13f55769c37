//! Turns a running pipeline's tallies into a status, and logs each cause of concern as it begins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use logweir_sinks::dead_letters::NoRoom;
use logweir_sinks::{DeliveryTally, DeliveryTallyHandle, Silence};
use logweir_wal::{Channel, CommitStatistics};
use parking_lot::Mutex;

use super::inventory::LetterInventory;
use super::trends::{DeadLetterStreak, Growth, SinkSample};
use super::{
    CatalogStatus, ChannelStatus, FileStatus, SinkInfo, SinkStatus, SourceStatus, Status, health,
    held_by, millis, with_short_names,
};
use crate::source::SourceTallyHandle;

/// A sink whose call has not returned for this long counts as failing. The built-in sinks have
/// shorter timeouts, so this catches a disk that hangs, and embedders' sinks.
const BUSY_TIME_MAX: Duration = Duration::from_secs(120);
/// A sink whose destination has answered nothing for this long counts as failing.
const SILENCE_MAX: Duration = Duration::from_secs(10);
/// How many bytes of a sink's new dead letters a snapshot reads. The monitor's thread reads the rest.
const READ_BYTES_MAX: u64 = 1 << 20;

/// What a snapshot is taken of.
#[derive(Debug, Clone, Default)]
pub(super) struct WatchedParts {
    pub started: i64,
    pub is_stopping: bool,
    pub reload_failure: Option<String>,
    pub config_arguments: Option<String>,
    pub channels: BTreeMap<String, Channel>,
    /// Sources and sinks are keyed by their own name and their channel's.
    pub sources: BTreeMap<(String, String), WatchedSource>,
    pub sinks: BTreeMap<(String, String), WatchedSink>,
}

#[derive(Debug, Clone)]
pub(super) struct WatchedSource {
    pub origin: String,
    pub tally: Arc<SourceTallyHandle>,
    pub drops: Arc<Mutex<Growth>>,
}

#[derive(Debug, Clone)]
pub(super) struct WatchedSink {
    pub info: SinkInfo,
    pub consumer: String,
    pub tally: DeliveryTallyHandle,
    pub silence: Option<Silence>,
    pub inventory: Arc<LetterInventory>,
    pub trends: Arc<Mutex<SinkTrends>>,
}

#[derive(Debug, Default)]
pub(super) struct SinkTrends {
    pub dead_streak: DeadLetterStreak,
    rescued: Growth,
    lost: Growth,
    /// For each table, a hash of its notice.
    notices: BTreeMap<String, Growth>,
}

/// The causes of concern at the previous snapshot and at this one, so that each is logged only when
/// it begins. A cause is a part, such as `sink lake`, and a short label.
#[derive(Debug, Default)]
pub(super) struct LoggedCauses {
    earlier: BTreeSet<(String, String)>,
    present: BTreeSet<(String, String)>,
}

impl LoggedCauses {
    /// Notes that a cause is present, and says whether it has just begun.
    fn begins(&mut self, part: &str, cause: &str) -> bool {
        let key = (part.to_owned(), cause.to_owned());
        let is_new = !self.earlier.contains(&key);
        self.present.insert(key) && is_new
    }

    /// Returns `sentence`, and logs it as a warning if its cause has just begun.
    fn attention(&mut self, part: &str, cause: &str, sentence: String) -> String {
        if self.begins(part, cause) {
            tracing::warn!("{part} needs attention: {sentence}");
        }
        sentence
    }
}

pub(super) fn take(parts: WatchedParts, logged: &mut LoggedCauses) -> Status {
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

fn source_status(name: &str, channel: &str, source: &WatchedSource) -> SourceStatus {
    let WatchedSource { origin, tally, .. } = source;
    SourceStatus {
        name: name.into(),
        channel: channel.into(),
        origin: origin.clone(),
        accepted: tally.accepted.load(Relaxed),
        intercepted: tally.intercepted.load(Relaxed),
        dropped: tally.dropped.load(Relaxed),
        unparsed: tally.unparsed.load(Relaxed),
        connections: tally.connections.load(Relaxed),
        lag: *tally.lag.lock(),
        trouble: tally.trouble.lock().clone(),
        attention: Vec::new(),
    }
}

fn channel_with_sinks(
    name: &str,
    channel: &Channel,
    parts: &WatchedParts,
    logged: &mut LoggedCauses,
) -> (ChannelStatus, Vec<SinkStatus>) {
    let sinks = parts.sinks.values().filter(|sink| sink.info.channel == name);
    // Read the tallies before the log's status, so that they count no event which the status lacks.
    let sinks: Vec<_> = sinks.map(|sink| (sink, sink.tally.get())).collect();
    let log = channel.status();
    let consumers = sinks.iter().map(|(sink, _)| (&*sink.info.name, &*sink.consumer));
    let mut summary = ChannelStatus {
        name: name.into(),
        held_by: held_by(&log, consumers),
        unwanted: sinks.iter().map(|(_, delivery)| delivery.unwanted).sum(),
        ..channel_status(channel, &log)
    };
    if sinks.iter().any(|(_, delivery)| delivery.is_all_unwanted) {
        let (part, sentence) = (format!("channel {name}"), health::ALL_UNWANTED.into());
        summary.attention.push(logged.attention(&part, "unwanted", sentence));
    }

    let mut summaries = Vec::new();
    for (sink, delivery) in sinks {
        let mut summary = sink_status(sink, delivery, channel, &log);
        // The sink itself reports a folder that cannot be used.
        let _ = sink.inventory.list();
        sink.inventory.read_within(READ_BYTES_MAX);
        sink.inventory.describe(log.consumers.get(&sink.consumer), &mut summary);
        summary.waiting_dead_letters.is_out_of_room =
            summary.trouble.as_deref().is_some_and(NoRoom::is_cause_of);

        let now = channel.clock().elapsed();
        find_hidden_trouble(sink, &log, now, &mut summary, logged);
        summary.attention = sink_attention(sink, &summary, now, logged);
        summaries.push(summary);
    }
    summary.trouble = channel.check().err().map(|error| error.to_string());
    if summary.trouble.is_none() && summary.full {
        summary.trouble = Some(health::log_full(&summary, &summaries));
    }
    (summary, summaries)
}

/// Finds the failures that raise no error: a silent destination, a hung call, or only dead letters.
fn find_hidden_trouble(
    sink: &WatchedSink,
    log: &logweir_wal::Status,
    now: Duration,
    summary: &mut SinkStatus,
    logged: &mut LoggedCauses,
) {
    let progress = SinkSample {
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
    let part = format!("sink {}", summary.name);
    if logged.begins(&part, cause) {
        tracing::error!("{part}: {sentence}");
    }
    summary.trouble = Some(sentence);
    summary.trouble_seconds = seconds;
}

fn sink_attention(
    sink: &WatchedSink,
    summary: &SinkStatus,
    now: Duration,
    logged: &mut LoggedCauses,
) -> Vec<String> {
    let mut causes = Vec::new();
    if let Some(sentence) = health::dead_letters_wait(summary) {
        causes.push(("dead letters".to_owned(), sentence));
    }
    for field in &summary.absent_fields {
        causes.push((format!("absent {field}"), health::field_absent(field)));
    }
    let mut trends = sink.trends.lock();
    if trends.rescued.is_recent(summary.rescued.values().sum(), now)
        && !sink.info.ignores_mismatches
    {
        causes.push(("rescued".into(), health::values_rescued(summary)));
    }
    if trends.lost.is_recent(summary.lost, now) {
        causes.push(("lost".into(), health::events_lost(summary)));
    }
    for table in summary.tables() {
        let Some(notice) = &table.notice else { continue };
        let hash = xxhash_rust::xxh3::xxh3_64(notice.as_bytes());
        if trends.notices.entry(table.name.clone()).or_default().is_recent(hash, now) {
            causes.push((format!("notice {hash}"), notice.clone()));
        }
    }
    drop(trends);
    let part = format!("sink {}", summary.name);
    causes.into_iter().map(|(cause, sentence)| logged.attention(&part, &cause, sentence)).collect()
}

fn channel_status(channel: &Channel, log: &logweir_wal::Status) -> ChannelStatus {
    let commits = channel.commit_statistics();
    let (mut commit_latency, mut total) = (Vec::new(), 0);
    for (bound, count) in CommitStatistics::BOUNDS.iter().zip(&commits.latency_counts) {
        total += count;
        commit_latency.push((bound.as_secs_f64(), total));
    }
    ChannelStatus {
        accepted: commits.events,
        accepted_bytes: commits.bytes,
        bytes: log.kept_bytes,
        max_bytes: channel.bytes_max(),
        full: commits.is_full,
        lost: log.lost.len(),
        commit_latency,
        commits: commits.latency_counts.iter().sum(),
        commit_seconds: commits.latency_sum.as_secs_f64(),
        ..ChannelStatus::default()
    }
}

fn sink_status(
    sink: &WatchedSink,
    delivery: DeliveryTally,
    channel: &Channel,
    log: &logweir_wal::Status,
) -> SinkStatus {
    let consumer = log.consumers.get(&sink.consumer);
    let waiting = match delivery.acknowledged {
        Some(acknowledged) => log.kept.end.saturating_sub(acknowledged),
        None => consumer.map_or(0, |consumer| consumer.backlog),
    };
    let DeliveryTally { delivered, filtered, for_others, dead_letters, lost, .. } = delivery;
    let seconds_since = |since: Option<Duration>| {
        since.map_or(0.0, |since| channel.clock().elapsed().saturating_sub(since).as_secs_f64())
    };
    let mut tally = delivery.sink_tally.map(|tally| tally.get()).unwrap_or_default();
    let mut absent_fields = delivery.absent_fields;
    absent_fields.append(&mut tally.absent_fields);
    let rolls = tally.rolls.into_iter().map(|(reason, count)| (reason.name().into(), count));
    let recent_files = tally.recent_files.into_iter().map(|file| FileStatus {
        path: file.path,
        events: file.events,
        bytes: file.bytes,
        time: millis(file.unix_nanos),
    });
    SinkStatus {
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
        trouble_seconds: seconds_since(delivery.trouble.as_ref().map(|trouble| trouble.since)),
        trouble: delivery.trouble.map(|trouble| trouble.message),
        standing_by: delivery.is_standing_by,
        unanswered_seconds: seconds_since(sink.silence.as_ref().and_then(Silence::since)),
        busy_seconds: seconds_since(delivery.busy_since),
        absent_fields: absent_fields.into_iter().collect(),
        outages: delivery.outages,
        last_error: delivery.last_error.map(|error| (error.message, millis(error.unix_nanos))),
        files: tally.files,
        file_bytes: tally.bytes,
        rolls: rolls.collect(),
        rescued: with_short_names(tally.mismatches),
        remedies: tally.remedies,
        recent_files: recent_files.collect(),
        // A sink that was added in code shows that it has a catalog only by its first commit.
        catalog: (sink.info.has_catalog || !tally.tables.is_empty())
            .then(|| CatalogStatus::of(tally.tables)),
        ..sink.info.empty_status()
    }
}
