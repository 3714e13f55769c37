//! The status of an agent that is not running, read from its logs and its dead letters.

use std::ops::ControlFlow;
use std::path::PathBuf;

use logweir_wal::{Inspection, Options};

use super::inventory::LetterInventory;
use super::{ChannelStatus, SinkInfo, SinkStatus, SourceStatus, Status, health, held_by, millis};
use crate::Result;
use crate::error::Context;

/// At most this many bytes of dead letters are read in order to count them, for all sinks together.
const DEAD_LETTER_BYTES_MAX: u64 = 1 << 30;

pub(crate) struct OfflineChannel<'a> {
    pub name: &'a str,
    pub dir: PathBuf,
    pub options: &'a Options,
    /// Each sink, with the name of its consumer.
    pub sinks: Vec<(SinkInfo, String)>,
}

pub(crate) fn status(
    sources: Vec<SourceStatus>,
    channels: &[OfflineChannel<'_>],
) -> Result<Status> {
    let mut status =
        Status { sources, problems: vec!["no agent is running".into()], ..Status::new() };
    let sink_count: u64 = channels.iter().map(|channel| channel.sinks.len() as u64).sum();
    for OfflineChannel { name, dir, options, sinks } in channels {
        // A folder that we may not read is an error, unlike one that does not exist yet.
        let has_log = dir.try_exists().or_io("read", dir)?
            && dir.read_dir().or_io("read", dir)?.next().is_some();
        // Counting can take seconds, so it comes before the inspection, which locks agents out.
        let mut inventories = Vec::new();
        for (_, consumer) in sinks {
            let inventory = LetterInventory::new(dir, consumer);
            inventory.list().or_io("list", inventory.folder())?;
            inventory.read_at_least_one(DEAD_LETTER_BYTES_MAX / sink_count);
            inventories.push(inventory);
        }
        let mut channel = ChannelStatus {
            name: name.to_string(),
            max_bytes: options.bytes_max,
            ..ChannelStatus::default()
        };
        let mut inspected = None;
        if has_log {
            let inspection = Inspection::new(dir, (*options).clone())?;
            let log = inspection.status();
            channel.bytes = log.kept_bytes;
            channel.lost = log.lost.len();
            channel.held_by = held_by(&log, sinks.iter().map(|(it, name)| (&*it.name, &**name)));
            inspected = Some((inspection, log));
        }
        status.channels.push(channel);
        for ((info, consumer), inventory) in sinks.iter().zip(inventories) {
            let mut sink = info.empty_status();
            let known = inspected.as_ref().and_then(|(_, log)| log.consumers.get(consumer));
            inventory.describe(known, &mut sink);
            sink.attention.extend(health::dead_letters_wait(&sink));
            if let Some((inspection, log)) = &inspected {
                describe_backlog(inspection, log, consumer, &mut sink)?;
            }
            status.sinks.push(sink);
        }
    }
    status.sinks.sort_by(|a, b| a.name.cmp(&b.name));
    health::list_attention(&mut status);
    Ok(status)
}

fn describe_backlog(
    inspection: &Inspection,
    log: &logweir_wal::Status,
    consumer: &str,
    sink: &mut SinkStatus,
) -> Result<()> {
    let oldest = if let Some(known) = log.consumers.get(consumer) {
        sink.waiting = known.backlog;
        sink.waiting_bytes = known.backlog_bytes;
        known.low_mark
    } else {
        // A new sink starts at the oldest event that another sink waits for.
        let oldest = log.consumers.values().map(|it| it.low_mark).min().unwrap_or(log.kept.start);
        sink.waiting = log.kept.end - oldest;
        sink.waiting_bytes = if sink.waiting > 0 { log.kept_bytes } else { 0 };
        oldest
    };
    sink.accepted = sink.waiting;
    inspection.scan(oldest, |event| {
        sink.oldest_waiting = Some(millis(event.received_unix_nanos()));
        ControlFlow::Break(())
    })?;
    Ok(())
}
