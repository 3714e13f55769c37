//! `logweir status`: whether data is flowing, and if not, why.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{PathBuf, absolute};
use std::process::ExitCode;

use bytesize::ByteSize;
use clap::Args;
use indicatif::HumanCount;
use logweir::cli::{printable, quote_arguments};
use logweir::status::{CatalogStatus, ChannelStatus, DeadLetterExcerpt, SinkStatus, SourceStatus};
use logweir::{Config, Error, Status};
use serde::Serialize;

use crate::flume::LaunchFlags;
use crate::{Outcome, counted};

/// The exit codes, as for the `status` action of an init script.
const NOT_RUNNING: u8 = 3;
const UNHEALTHY: u8 = 4;
/// How many of a sink's files, tables, fields and reasons for dead letters are printed.
const SHOWN_MAX: usize = 3;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The configuration file. It is taken for Flume's with -n, or if it ends in .conf or .properties
    config: PathBuf,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "For a Flume file, as given to `logweir agent`")]
    flume: LaunchFlags,
}

#[derive(Serialize)]
struct StatusReport {
    #[serde(flatten)]
    status: Status,
    recent_dead_letters: Vec<DeadLetterExcerpt>,
}

pub(crate) fn run(Arguments { config: file, json, flume }: Arguments) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = match flume.config_if_flume(&file)? {
        Some(config) => runtime.block_on(config.status())?,
        None => {
            let mut status = runtime.block_on(Config::status_of(&file))?;
            status.config_arguments.get_or_insert(quote_arguments(&[absolute(&file)?]));
            status
        }
    };
    let recent_dead_letters = if json { status.recent_dead_letters() } else { Vec::new() };
    let report = StatusReport { status, recent_dead_letters };
    let text = if json {
        serde_json::to_string_pretty(&report)?
    } else {
        Vec::from_iter(report.lines().iter().map(|line| printable(line))).join("\n")
    };
    match writeln!(io::stdout(), "{text}") {
        // `logweir status | head -1` must not turn bad health into success.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Output(error).into()),
        _ if report.status.started.is_none() => Ok(NOT_RUNNING.into()),
        _ if !report.status.is_healthy() => Ok(UNHEALTHY.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl StatusReport {
    fn lines(&self) -> Vec<String> {
        let status = &self.status;
        let verdict = if !status.is_healthy() {
            "UNHEALTHY"
        } else if status.needs_attention() {
            "Needs attention"
        } else {
            "Healthy"
        };
        let mut lines = vec![match status.started {
            None => "Not running. This is what its logs hold.".into(),
            Some(started) => {
                let (version, age) = (&status.version, self.since(started));
                format!("{verdict}. logweir {version} has run for {age}.")
            }
        }];
        let problems = status.problems.iter().filter(|_| self.is_running());
        lines.extend(problems.map(|problem| format!("  ! {problem}")));
        lines.extend(status.attention.iter().map(|cause| format!("  * {cause}")));
        let sources = status.sources.iter().map(|source| self.source(source));
        let channels = status.channels.iter().map(|channel| self.channel(channel));
        let sinks = status.sinks.iter().map(|sink| self.sink(sink));
        for (title, rows) in sources.chain(channels).chain(sinks) {
            lines.extend([String::new(), title]);
            let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
            lines.extend(rows.map(|(label, text)| format!("  {label:<13} {text}")));
        }
        if status.sinks.iter().any(|sink| sink.waiting_dead_letters.count > 0) {
            let config = status.config_arguments.as_deref().unwrap_or("CONFIG");
            lines.extend([String::new(), "dead letters".into()]);
            for (label, action) in
                [("to see them", "list"), ("after a fix", "replay"), ("to give up", "discard")]
            {
                lines.push(format!("  {label:<13} logweir dead-letters {action} {config}"));
            }
        }
        lines
    }

    fn source(&self, source: &SourceStatus) -> Paragraph {
        let counts = self.counts(&[
            (source.accepted, "accepted"),
            (source.intercepted, "dropped by interceptors"),
            (source.dropped, "missed"),
            (source.unparsed, "unparsed"),
        ]);
        let rows = vec![
            ("failing", source.trouble.clone().unwrap_or_default()),
            ("events", counts),
            ("lag", source.lag.map(|lag| counted(lag, "record")).unwrap_or_default()),
            ("connections", unless_zero(source.connections, HumanCount(source.connections))),
        ];
        (format!("source {}: {} -> {}", source.name, source.origin, source.channel), rows)
    }

    fn channel(&self, channel: &ChannelStatus) -> Paragraph {
        let holder = channel.held_by.as_ref().map(|sink| format!(", held by the sink {sink}"));
        let (size, cap) = (ByteSize(channel.bytes), ByteSize(channel.max_bytes));
        let mean = channel.commit_seconds * 1000.0 / channel.commits as f64;
        let commits = format!("{}, in {mean:.1} ms on average", HumanCount(channel.commits));
        let counts = [(channel.accepted, "accepted"), (channel.unwanted, "wanted by no sink")];
        let rows = vec![
            ("failing", channel.trouble.clone().unwrap_or_default()),
            ("log", format!("{size} of {cap}{}", holder.unwrap_or_default())),
            ("events", self.counts(&counts)),
            ("commits", unless_zero(channel.commits, commits)),
            ("lost", unless_zero(channel.lost, counted(channel.lost, "event"))),
        ];
        (format!("channel {}", channel.name), rows)
    }

    fn sink(&self, sink: &SinkStatus) -> Paragraph {
        let mut rows = Vec::from_iter(match (&sink.trouble, &sink.last_error) {
            (Some(cause), _) => {
                Some(("failing", format!("for {}: {cause}", span(sink.trouble_seconds as i64))))
            }
            (None, Some((cause, time))) => {
                Some(("last error", format!("{} ago: {cause}", self.since(*time))))
            }
            (None, None) => None,
        });
        rows.push(("group", self.place_in_group(sink)));
        let oldest =
            sink.oldest_waiting.map(|time| format!(", the oldest for {}", self.since(time)));
        let (events, bytes) = (counted(sink.waiting, "event"), ByteSize(sink.waiting_bytes));
        rows.push(match sink.waiting {
            0 => ("waiting", "nothing".into()),
            _ => ("waiting", format!("{events}, {bytes}{}", oldest.unwrap_or_default())),
        });
        let outcomes = self.counts(&[
            (sink.delivered, "delivered"),
            (sink.waiting, "waiting"),
            (sink.filtered, "filtered"),
            (sink.for_others, "for other sinks"),
            (sink.dead_letters, "dead"),
            (sink.lost, "lost"),
        ]);
        if self.is_running() {
            let outcomes = outcomes.replace(", ", " + ");
            rows.push(("events", format!("{} accepted = {outcomes}", HumanCount(sink.accepted))));
        }
        rows.push(("rescued", tallied(sink.most_rescued(SHOWN_MAX))));
        rows.push(("rolls", tallied(sink.rolls.clone())));
        let files = format!("{}, {}", HumanCount(sink.files), ByteSize(sink.file_bytes));
        rows.push(("files", unless_zero(sink.files, files)));
        rows.extend(sink.recent_files.iter().take(SHOWN_MAX).map(|file| {
            let (age, events) = (self.since(file.time), counted(file.events, "event"));
            ("", format!("{age} ago, {events}: {}", file.path))
        }));
        rows.extend(sink.catalog.iter().flat_map(|catalog| self.commits(catalog)));
        rows.extend(dead_letters(sink));
        (format!("sink {}: {} -> {}", sink.name, sink.channel, sink.destination), rows)
    }

    fn commits(&self, catalog: &CatalogStatus) -> Vec<(&'static str, String)> {
        let tables = counted(catalog.table_count, "table");
        let (commits, conflicts) =
            (HumanCount(catalog.commits), counted(catalog.conflicts, "conflict"));
        let mut rows = vec![match catalog.last_commit {
            None => ("commits", "none yet".into()),
            Some(_) => ("commits", format!("{commits} to {tables}, after {conflicts}")),
        }];
        for table in catalog.tables.iter().take(SHOWN_MAX) {
            let mut text = format!("{}: {}", table.name, counted(table.events, "event"));
            if let Some((time, snapshot)) = table.last_commit.zip(table.snapshot.as_ref()) {
                text += &format!(", the latest {} ago in snapshot {snapshot}", self.since(time));
            }
            rows.push(("", text));
            rows.extend(table.notice.iter().map(|notice| ("", format!("  {notice}"))));
        }
        rows
    }

    fn place_in_group(&self, sink: &SinkStatus) -> String {
        let Some(group) = &sink.group else { return String::new() };
        let delivering = self.status.delivering_for(sink);
        if !self.is_running() {
            group.clone()
        } else if delivering.contains(&sink.name.as_str()) {
            format!("{group}, for which it delivers now")
        } else if delivering.is_empty() {
            format!("{group}, for which no sink delivers now")
        } else {
            let role = if sink.standing_by { "; this sink stands by" } else { "" };
            format!("{group}, which now delivers through {}{role}", delivering.join(" and "))
        }
    }

    fn is_running(&self) -> bool {
        self.status.started.is_some()
    }

    /// The first count, and any other that is not 0. An agent that is not running has none.
    fn counts(&self, counts: &[(u64, &str)]) -> String {
        let mut shown = Vec::new();
        for (index, (count, what)) in counts.iter().enumerate() {
            if self.is_running() && (index == 0 || *count > 0) {
                shown.push(format!("{} {what}", HumanCount(*count)));
            }
        }
        shown.join(", ")
    }

    fn since(&self, time: i64) -> String {
        span((self.status.time - time) / 1000)
    }
}

/// A title, and labelled rows of which the empty ones are left out.
type Paragraph = (String, Vec<(&'static str, String)>);

fn dead_letters(sink: &SinkStatus) -> Vec<(&'static str, String)> {
    let letters = &sink.waiting_dead_letters;
    if letters.count == 0 {
        return Vec::new();
    }
    let at_least = if letters.is_count_partial { "at least " } else { "" };
    let (count, bytes) = (HumanCount(letters.count), ByteSize(letters.bytes));
    let summary = format!("{at_least}{count} waiting, {bytes}, in {}", letters.folder.display());
    let (mut rows, mut others) = (vec![("dead letters", summary)], letters.count);
    for reason in letters.reasons.iter().take(SHOWN_MAX) {
        let DeadLetterExcerpt { reason: cause, body, .. } = &reason.example;
        rows.push(("", format!("{} because {cause}", HumanCount(reason.count))));
        rows.push(("", format!("  such as {body:.80}")));
        others = others.saturating_sub(reason.count);
    }
    if others > 0 {
        rows.push(("", format!("and {} more", HumanCount(others))));
    }
    rows
}

fn unless_zero(count: u64, text: impl Display) -> String {
    if count > 0 { text.to_string() } else { String::new() }
}

pub(crate) fn tallied(counts: impl IntoIterator<Item = (impl Display, u64)>) -> String {
    let counts = counts.into_iter().map(|(name, count)| format!("{name} ({})", HumanCount(count)));
    Vec::from_iter(counts).join(", ")
}

fn span(seconds: i64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(seconds.max(0)))
}
