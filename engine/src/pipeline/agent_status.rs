//! The status of a configuration: from its agent if one is running, and from its logs if not.

use std::path::Path;
use std::time::{Duration, Instant};

use logweir_wal::Error as LogError;

use super::tasks::blocking;
use crate::error::Context;
use crate::status::offline::{self, OfflineChannel};
use crate::status::{SourceStatus, Status, socket};
use crate::{Config, Error, Result};

/// How long a starting agent may hold its logs before it answers on its socket.
const START_WAIT: Duration = Duration::from_secs(2);

impl Config {
    /// The [`status`](Self::status) of a configuration file. If an agent is running it, only the key
    /// `data_dir` must be valid, since the caller may lack the file's secrets or be editing it.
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

    /// Asks the agent that runs this configuration for its status. If none is running, this reads the
    /// logs, and changes nothing.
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
        for channel in self.channels.keys() {
            let dir = self.log_dir(channel);
            if let Some(status) = socket::ask(&dir).await.or_io("ask the agent that has", &dir)? {
                return Ok(status);
            }
        }
        let config = self.clone();
        blocking(move || config.read_logs()).await
    }

    fn read_logs(&self) -> Result<Status> {
        let sources = self.sources.iter().map(|source| SourceStatus {
            name: source.name.clone(),
            channel: source.channel.clone(),
            origin: source.settings.origin(),
            ..SourceStatus::default()
        });
        let mut channels = Vec::new();
        for (name, entry) in &self.channels {
            let sinks = self.consumers(name)?.into_iter();
            channels.push(OfflineChannel {
                name,
                dir: self.log_dir(name),
                options: &entry.options,
                sinks: sinks.map(|(sink, consumer)| (sink.info(), consumer)).collect(),
            });
        }
        offline::status(sources.collect(), &channels)
    }
}
