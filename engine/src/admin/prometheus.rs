//! A status as Prometheus metrics. The number of values that a label can have is bounded.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::status::{CatalogStatus, ChannelStatus, SinkStatus, SourceStatus, Status, TableStatus};

/// Senders choose the names of fields, so only a sink's most frequent ones become labels.
const FIELDS_MAX: usize = 20;

type Labels<'a> = Vec<(&'static str, &'a str)>;
/// A name, a type, a description, and how to get the value from a part.
type Metric<Part> = (&'static str, MetricType, &'static str, fn(&Part) -> u64);

#[rustfmt::skip]
const AGENT: &[Metric<Status>] = &[
    ("healthy", Gauge, "1 if there is no problem.", |s| s.is_healthy().into()),
    ("needs_attention", Gauge, "1 if something needs attention.", |s| s.needs_attention().into()),
    ("reload_failed", Gauge, "1 if the old configuration runs after a failed reload.",
        |s| s.reload_failure.is_some().into()),
    ("ready", Gauge, "1 if it takes events.", |s| s.ready.into()),
    ("start_time_seconds", Gauge, "When the counts began.", |s| s.started.unwrap_or(0) as u64 / 1000),
];

#[rustfmt::skip]
const SOURCES: &[Metric<SourceStatus>] = &[
    ("source_accepted_events", Counter, "Events committed.", |s| s.accepted),
    ("source_intercepted_events", Counter, "Events that interceptors dropped.", |s| s.intercepted),
    ("source_dropped_events", Counter, "Events missed, whose sender cannot be told.", |s| s.dropped),
    ("source_unparsed_events", Counter, "Syslog messages kept, whose head cannot be read.", |s| s.unparsed),
    ("source_connections", Gauge, "Open connections.", |s| s.connections),
    ("source_failing", Gauge, "1 if it cannot read.", |s| s.trouble.is_some().into()),
];

#[rustfmt::skip]
const CHANNELS: &[Metric<ChannelStatus>] = &[
    ("channel_accepted_events", Counter, "Events committed.", |c| c.accepted),
    ("channel_accepted_bytes", Counter, "Their size in the log.", |c| c.accepted_bytes),
    ("channel_unwanted_events", Counter, "Events that passed no sink's filter.", |c| c.unwanted),
    ("channel_lost_events", Counter, "Events ever lost to damage.", |c| c.lost),
    ("channel_log_bytes", Gauge, "The size of the log.", |c| c.bytes),
    ("channel_log_max_bytes", Gauge, "The cap on the log.", |c| c.max_bytes),
    ("channel_full", Gauge, "1 if senders wait for room.", |c| c.full.into()),
];

#[rustfmt::skip]
const SINKS: &[Metric<SinkStatus>] = &[
    ("sink_accepted_events", Counter, "Events that waited at its start, or came since.", |s| s.accepted),
    ("sink_delivered_events", Counter, "Events safe at the destination.", |s| s.delivered),
    ("sink_filtered_events", Counter, "Events that its filter refused.", |s| s.filtered),
    ("sink_for_others_events", Counter, "Events that another sink took in its place.", |s| s.for_others),
    ("sink_dead_letter_events", Counter, "Events that became dead letters.", |s| s.dead_letters),
    ("sink_lost_events", Counter, "Events lost to damage of the log.", |s| s.lost),
    ("sink_waiting_events", Gauge, "Events in the log for it.", |s| s.waiting),
    ("sink_waiting_bytes", Gauge, "About how large they are.", |s| s.waiting_bytes),
    ("sink_failing", Gauge, "1 if it cannot deliver.", |s| s.trouble.is_some().into()),
    ("sink_needs_attention", Gauge, "1 if it needs attention.", |s| (!s.attention.is_empty()).into()),
    ("sink_standing_by", Gauge, "1 if a higher priority in its group is at work.", |s| s.standing_by.into()),
    ("sink_outages", Counter, "Times that it began to fail.", |s| s.outages),
    ("sink_last_error_time_seconds", Gauge, "When its latest error was, or 0.",
        |s| s.last_error.as_ref().map_or(0, |(_, time)| *time as u64 / 1000)),
    ("sink_files", Counter, "Files published.", |s| s.files),
    ("sink_file_bytes", Counter, "Their size.", |s| s.file_bytes),
    ("sink_rescued_values", Counter, "Values that fitted no column.", |s| s.rescued.values().sum()),
    ("sink_waiting_dead_letters", Gauge, "Dead letters that await a replay.", |s| s.waiting_dead_letters.count),
    ("sink_waiting_dead_letter_bytes", Gauge, "The size of their files.", |s| s.waiting_dead_letters.bytes),
    ("sink_dead_letter_files", Gauge, "Files of dead letters that await a replay.", |s| s.dead_letter_file_count),
];

#[rustfmt::skip]
const CATALOGS: &[Metric<CatalogStatus>] = &[
    ("sink_commits", Counter, "Commits to Iceberg tables.", |c| c.commits),
    ("sink_commit_conflicts", Counter, "Commits tried again, as another writer was first.", |c| c.conflicts),
    ("sink_last_commit_time_seconds", Gauge, "When its latest commit was, or 0.",
        |c| c.last_commit.unwrap_or(0) as u64 / 1000),
];

#[rustfmt::skip]
const TABLES: &[Metric<TableStatus>] = &[
    ("sink_table_events", Counter, "Events committed, by table.", |t| t.events),
    ("sink_table_commits", Counter, "Commits, by table.", |t| t.commits),
    ("sink_table_last_commit_time_seconds", Gauge, "When a table's latest commit was, or 0.",
        |t| t.last_commit.unwrap_or(0) as u64 / 1000),
];

pub(super) fn text(status: Arc<Status>, names_fields: bool) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("logweir"), String::new());
    registry.register_collector(Box::new(Snapshot { status, names_fields }));
    prometheus_text::encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

#[derive(Debug)]
struct Snapshot {
    status: Arc<Status>,
    names_fields: bool,
}

impl Collector for Snapshot {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut out, status) = (Output(encoder), &*self.status);
        let version = [(vec![("version", &*status.version)], 1.0)];
        out.family("build_info", Gauge, "The version.", version)?;
        out.table(AGENT, std::slice::from_ref(status), |_| Vec::new())?;
        out.table(SOURCES, &status.sources, source_labels)?;
        let lags = status.sources.iter().filter_map(|s| Some((source_labels(s), s.lag? as f64)));
        out.family("source_lag_records", Gauge, "Records in Kafka that it has not read.", lags)?;
        out.table(CHANNELS, &status.channels, |channel| vec![("channel", &channel.name)])?;
        out.commit_latency(&status.channels)?;
        out.table(SINKS, &status.sinks, sink_labels)?;

        let sinks = || status.sinks.iter();
        let age = |sink| (sink_labels(sink), status.backlog_age_seconds(sink).unwrap_or(0.0));
        let help = "The age of its oldest waiting event, or 0.";
        out.family("sink_oldest_waiting_seconds", Gauge, help, sinks().map(age))?;
        let holds = |sink| (sink_labels(sink), f64::from(status.holds_log(sink)));
        out.family("sink_holds_log", Gauge, "1 if the log keeps most for it.", sinks().map(holds))?;
        let rolls = sinks().flat_map(|sink| {
            sink.rolls.iter().map(move |(reason, count)| labelled(sink, "reason", reason, *count))
        });
        out.family("sink_rolls", Counter, "Files ended, by reason.", rolls)?;
        for (name, kind, help, value) in CATALOGS {
            let of = |sink: &SinkStatus| sink.catalog.as_ref().map(|it| value(it) as f64);
            let series = sinks().filter_map(|sink| Some((sink_labels(sink), of(sink)?)));
            out.family(name, *kind, help, series)?;
        }
        // A table's name can quote an event, as a field's does.
        for (name, kind, help, value) in TABLES {
            let series = sinks().filter(|_| self.names_fields).flat_map(|sink| {
                sink.tables().iter().map(move |it| labelled(sink, "table", &it.name, value(it)))
            });
            out.family(name, *kind, help, series)?;
        }
        let fields = sinks().filter(|_| self.names_fields).flat_map(|sink| {
            let fields = sink.most_rescued(FIELDS_MAX).into_iter();
            fields.map(move |(field, count)| labelled(sink, "field", field, count))
        });
        out.family("sink_rescued_field_values", Counter, "Rescued values, by field.", fields)
    }
}

fn source_labels(source: &SourceStatus) -> Labels<'_> {
    vec![("source", &source.name), ("channel", &source.channel)]
}

fn sink_labels(sink: &SinkStatus) -> Labels<'_> {
    vec![("sink", &sink.name), ("channel", &sink.channel)]
}

fn labelled<'a>(
    sink: &'a SinkStatus,
    label: &'static str,
    value: &'a str,
    count: u64,
) -> (Labels<'a>, f64) {
    ([sink_labels(sink), vec![(label, value)]].concat(), count as f64)
}

struct Output<'a>(DescriptorEncoder<'a>);

impl Output<'_> {
    fn table<Part>(
        &mut self,
        metrics: &[Metric<Part>],
        parts: &[Part],
        labels: impl Fn(&Part) -> Labels<'_>,
    ) -> fmt::Result {
        for (name, kind, help, value) in metrics {
            let series = parts.iter().map(|part| (labels(part), value(part) as f64));
            self.family(name, *kind, help, series)?;
        }
        Ok(())
    }

    fn family<'a>(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in series {
            let mut one = family.encode_family(&labels)?;
            match kind {
                Counter => one.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                _ => one.encode_gauge(&value)?,
            }
        }
        Ok(())
    }

    fn commit_latency(&mut self, channels: &[ChannelStatus]) -> fmt::Result {
        let help = "The time until a commit is fsynced, without any wait for room.";
        let mut family =
            self.0.encode_descriptor("channel_commit_seconds", help, None, Histogram)?;
        for ChannelStatus { name, commit_latency, commit_seconds, commits, .. } in channels {
            // The status has cumulative counts, and the encoder takes each bucket's own.
            let (mut buckets, mut below) = (Vec::new(), 0);
            for &(bound, up_to) in commit_latency {
                buckets.push((bound, up_to - below));
                below = up_to;
            }
            let labels = [("channel", &**name)];
            let mut one = family.encode_family(&labels)?;
            one.encode_histogram::<NoLabelSet>(*commit_seconds, *commits, &buckets, None)?;
        }
        Ok(())
    }
}
