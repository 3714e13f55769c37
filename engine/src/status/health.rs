//! The sentences that say why an agent is unhealthy or needs attention.
//!
//! Each names its cause and the remedy. They can quote events, so the admin server protects them.

use bytesize::ByteSize;
use jiff::SignedDuration;

use super::words::{counted, printable, waiting};
use super::{ChannelStatus, SinkStatus, SourceStatus, Status};

const REPLAY_OR_DISCARD: &str = "replay or discard them with `logweir dead-letters`";

pub(super) const ALL_UNWANTED: &str = "no event has passed any sink's filter, so all of them are dropped; check the filters against an event";

pub(super) fn dead_letters_wait(sink: &SinkStatus) -> Option<String> {
    let letters = &sink.waiting_dead_letters;
    if letters.count == 0 {
        return None;
    }
    let at_least = if letters.is_count_partial { "at least " } else { "" };
    let cause = letters.reasons.first().map_or(String::new(), |commonest| {
        let which = if commonest.count == letters.count { "" } else { "most often " };
        format!(", {which}because {}", printable(&commonest.example.reason))
    });
    let count = waiting(letters.count, "dead letter");
    Some(format!("{at_least}{count}{cause}; {REPLAY_OR_DISCARD}"))
}

pub(super) fn values_rescued(sink: &SinkStatus) -> String {
    let values = counted(sink.rescued.values().sum(), "value");
    let field = sink.most_rescued(1).first().map_or(String::new(), |(name, _)| printable(name));
    let which = if sink.rescued.len() > 1 { "most often " } else { "" };
    let remedy = match &sink.remedies[..] {
        [] => "correct the sender or the schema".into(),
        remedies => printable(&remedies.join("; ")),
    };
    format!(
        "it has rescued {values} that fitted no column, {which}in the field `{field}`; {remedy}"
    )
}

pub(super) fn field_absent(field: &str) -> String {
    format!("no event has had the field `{field}`; check its spelling in the filter or the path")
}

pub(super) fn events_lost(sink: &SinkStatus) -> String {
    format!(
        "it has lost {} to damage of the log; check the disk, and see the agent's messages for the positions",
        counted(sink.lost, "event")
    )
}

pub(super) fn input_dropped(source: &SourceStatus) -> String {
    format!(
        "it has dropped {} without a way to tell the sender; the agent's messages give the cause",
        counted(source.dropped, "event")
    )
}

pub(super) fn destination_silent(sink: &SinkStatus) -> String {
    format!("{} does not answer, so it may hang or be overloaded", sink.destination)
}

pub(super) fn everything_dead(commonest_reason: Option<String>) -> String {
    let cause =
        commonest_reason.map(|reason| format!(", most often because {}", printable(&reason)));
    format!("it makes dead letters of everything{}", cause.unwrap_or_default())
}

/// Says why senders wait. `sinks` are the sinks of this channel.
pub(super) fn log_full(channel: &ChannelStatus, sinks: &[SinkStatus]) -> String {
    let mut text = "its log or its disk is full, so senders wait".to_owned();
    if let Some(holder) = &channel.held_by {
        text += &format!(" for the sink {holder}");
    }
    let letters = || sinks.iter().map(|sink| &sink.waiting_dead_letters);
    let bytes: u64 = letters().map(|letters| letters.bytes).sum();
    // A segment is at most an eighth of the cap, so a full log that is smaller lacks disk space.
    let lacks_disk = channel.bytes < channel.max_bytes - channel.max_bytes / 8;
    let are_to_blame = letters().any(|letters| letters.is_out_of_room)
        || (lacks_disk && bytes > channel.bytes / 4);
    if are_to_blame && let Some(largest) = letters().max_by_key(|letters| letters.bytes) {
        text += &format!(
            "; dead letters take {} of the disk, above all in {}, so {REPLAY_OR_DISCARD}, or free some disk space",
            ByteSize(bytes),
            largest.folder.display()
        );
    }
    text
}

/// Fills in `problems` from the troubles of all parts.
pub(super) fn list_problems(status: &mut Status) {
    let mut problems = Vec::new();
    for SourceStatus { name, trouble, .. } in &status.sources {
        problems.extend(trouble.iter().map(|trouble| format!("source {name}: {trouble}")));
    }
    for ChannelStatus { name, trouble, .. } in &status.channels {
        problems.extend(trouble.iter().map(|trouble| format!("channel {name}: {trouble}")));
    }
    for sink in &status.sinks {
        let Some(trouble) = &sink.trouble else { continue };
        let mut text = format!("sink {}: {trouble}", sink.name);
        if sink.waiting > 0 {
            text += &format!("; {}", waiting(sink.waiting, "event"));
            if let Some(age) = status.backlog_age_seconds(sink) {
                text += &format!(", the oldest for {:#}", SignedDuration::from_secs(age as i64));
            }
        }
        let others = status.delivering_for(sink);
        if !others.is_empty() {
            text += &format!("; its group now delivers through {}", others.join(" and "));
        }
        problems.push(text);
    }
    status.problems = problems;
}

/// Fills in `attention` from all parts.
pub(super) fn list_attention(status: &mut Status) {
    let mut attention = Vec::new();
    if let Some(failure) = &status.reload_failure {
        attention.push(format!(
            "the latest reload failed, so the old configuration still runs: {failure}"
        ));
    }
    let sources = status.sources.iter().map(|part| ("source", &part.name, &part.attention));
    let channels = status.channels.iter().map(|part| ("channel", &part.name, &part.attention));
    let sinks = status.sinks.iter().map(|part| ("sink", &part.name, &part.attention));
    for (kind, name, causes) in sources.chain(channels).chain(sinks) {
        attention.extend(causes.iter().map(|cause| format!("{kind} {name}: {cause}")));
    }
    status.attention = attention;
}
