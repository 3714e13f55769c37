//! The status of a configuration: from its agent if one runs, and from its logs if not.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use logweir_wal::{Error as LogError, Inspection};

use crate::error::Context;
use crate::status::inventory::Inventory;
use crate::status::{
    ChannelStatus, SinkStatus, SourceStatus, Status, health, held_by, millis, socket,
};
use crate::{Config, Error, Result};

/// With no agent to keep the count, this much of the dead letters is read to find it.
const DEAD_LETTER_BYTES_MAX: u64 = 1 << 30;
/// An agent opens its logs a moment before it answers.
const START_WAIT: Duration = Duration::from_secs(2);

impl Config {
    /// The [`status`](Self::status) of a configuration file. Of one that an agent is running, only
    /// `data_dir` must be readable: the caller may lack its secrets, or be editing it.
    pub async fn status_of(file: impl AsRef<Path>) -> Result<Status> {
        let error = match Self::read(&file) {
            Ok(config) => return config.status().await,
            Err(error) => error,
        };
        let entries = Self::read_data_dir(file.as_ref()).and_then(|dir| dir.read_dir().ok());
        for entry in entries.into_iter().flatten().flatten() {
            if let Ok(Some(status)) = socket::ask(&entry.path()).await {
                return Ok(status);
            }
        }
        Err(error)
    }

    /// Asks the agent that runs this configuration, or else reads its logs and changes nothing.
    pub async fn status(&self) -> Result<Status> {
        let started = Instant::now();
        loop {
            match self.ask_or_read().await {
                Err(Error::Log(LogError::Locked { .. })) if started.elapsed() < START_WAIT => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Err(Error::Log(LogError::Locked { dir })) => {
                    let problem = format!(
                        "{} is open in a process that does not answer here; it may be starting, or in another container",
                        dir.display()
                    );
                    return Err(Error::Unreachable(problem.into()));
                }
                status => return status,
            }
        }
    }

    async fn ask_or_read(&self) -> Result<Status> {
        for log_dir in self.channels().map(|(name, _)| self.log_dir(name)) {
            if let Some(status) =
                socket::ask(&log_dir).await.or_io("ask the agent that has", &log_dir)?
            {
                return Ok(status);
            }
        }
        let config = self.clone();
        super::blocking(move || config.read_logs()).await
    }

    fn read_logs(&self) -> Result<Status> {
        let mut status = Status { problems: vec!["no agent is running".into()], ..Status::new() };
        status.sources.extend(self.sources().iter().map(|source| SourceStatus {
            name: source.name.clone(),
            channel: source.channel.clone(),
            origin: source.settings.origin(),
            ..SourceStatus::default()
        }));
        for (name, options) in self.channels() {
            let dir = self.log_dir(name);
            // A folder that we may not read must not pass for one that is not there yet.
            let has_log = dir.try_exists().or_io("read", &dir)?
                && dir.read_dir().or_io("read", &dir)?.next().is_some();
            let sinks = self.sinks().iter().filter(|sink| sink.channel == *name);
            let consumers = self.consumers(name)?;
            let sinks = sinks.map(|sink| (sink, consumers[&sink.name].as_str()));
            // First, since it can take seconds, and no agent can start while the log is inspected.
            let mut inventories = Vec::new();
            for (_, consumer) in sinks.clone() {
                let inventory = Inventory::new(&dir, consumer);
                inventory.list().or_io("list", inventory.folder())?;
                inventory.read_ahead(DEAD_LETTER_BYTES_MAX / self.sinks().len() as u64);
                inventories.push(inventory);
            }
            let inspection = has_log.then(|| Inspection::new(&dir, options.clone())).transpose()?;
            let log = inspection.as_ref().map(Inspection::status);
            status.channels.push(ChannelStatus {
                name: name.clone(),
                bytes: log.as_ref().map_or(0, |log| log.kept_bytes),
                max_bytes: options.bytes_max,
                held_by: log.as_ref().and_then(|log| {
                    held_by(log, sinks.clone().map(|(sink, consumer)| (&*sink.name, consumer)))
                }),
                lost: log.as_ref().map_or(0, |log| log.lost.len()),
                ..ChannelStatus::default()
            });
            for ((sink, consumer), inventory) in sinks.zip(inventories) {
                let mut summary = SinkStatus {
                    name: sink.name.clone(),
                    channel: name.clone(),
                    destination: sink.settings.destination(),
                    group: sink.shared.group.clone(),
                    ..SinkStatus::default()
                };
                let known = log.as_ref().and_then(|log| log.consumers.get(consumer));
                inventory.describe(known, &mut summary);
                summary.attention.extend(health::dead_letters_wait(&summary));
                if let Some((inspection, log)) = inspection.as_ref().zip(log.as_ref()) {
                    // A new sink starts at the oldest event that another waits for.
                    let marks = log.consumers.values().map(|other| other.low_mark);
                    let oldest = marks.min().unwrap_or(log.kept.start);
                    let (from, waiting, bytes) = log.consumers.get(consumer).map_or(
                        (
                            oldest,
                            log.kept.end - oldest,
                            if oldest < log.kept.end { log.kept_bytes } else { 0 },
                        ),
                        |known| (known.low_mark, known.backlog, known.backlog_bytes),
                    );
                    (summary.accepted, summary.waiting, summary.waiting_bytes) =
                        (waiting, waiting, bytes);
                    inspection.scan(from, |event| {
                        summary.oldest_waiting = Some(millis(event.received_unix_nanos()));
                        ControlFlow::Break(())
                    })?;
                }
                status.sinks.push(summary);
            }
        }
        status.sinks.sort_by(|a, b| a.name.cmp(&b.name));
        health::list_attention(&mut status);
        Ok(status)
    }
}
