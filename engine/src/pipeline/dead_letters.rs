//! What [`Config::dead_letter_files`], [`Config::replay_dead_letters`] and
//! [`Config::discard_dead_letters`] return.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use logweir_sinks::dead_letters::{self, LetterReader};
use logweir_wal::{Disk, Error as LogError, LocalDisk};

use super::replay;
use super::tasks::blocking;
use crate::error::Context;
use crate::{Config, Error, Result};

/// How long a running agent may take to replay one file, or to notice the request.
const REPLAY_TIMEOUT: Duration = Duration::from_secs(30);
/// How often, and how far apart, a discard asks whether the agent has confirmed its latest files.
const CONFIRMATION_TRIES: u32 = 20;
const CONFIRMATION_PAUSE: Duration = Duration::from_millis(100);

/// One file of dead letters.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterFile {
    /// The sink that could not deliver the events, under the name by which its log knows it.
    pub sink: String,
    /// The file's path.
    pub path: PathBuf,
    log_dir: PathBuf,
}

impl DeadLetterFile {
    /// Opens the file, to read its letters one at a time.
    pub fn open(&self) -> Result<LetterReader<BufReader<File>>> {
        replay::open_letters(&self.path).or_io("read", &self.path)
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

/// What a discard did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Discarded {
    /// How many dead letters are gone.
    pub events: u64,
    /// The size of the removed files, in bytes.
    pub bytes: u64,
    /// Files that were kept because the log has not recorded their publication yet. If they were
    /// removed, an agent would write their letters again.
    pub unconfirmed_files: Vec<PathBuf>,
}

/// What a replay did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replayed {
    /// How many dead letters went back into the log.
    pub events: u64,
    /// Whether a running agent took the letters. It delivers them later, so the other counts are 0.
    pub by_running_agent: bool,
    /// How many events became dead letters again.
    pub failed_again: u64,
    /// How many events still wait in the log for their sinks.
    pub waiting: u64,
}

impl Config {
    /// The files of dead letters, oldest first, of one sink or of all. An agent may be running.
    pub fn dead_letter_files(&self, only_sink: Option<&str>) -> Result<Vec<DeadLetterFile>> {
        self.check_has_sink(only_sink)?;
        let mut files = Vec::new();
        for channel in self.channels.keys() {
            let log_dir = self.log_dir(channel);
            for (sink, consumer) in self.consumers(channel)? {
                if only_sink.is_some_and(|name| name != sink.name) {
                    continue;
                }
                let folder = dead_letters::folder(&log_dir, &consumer);
                for path in dead_letters::files(&LocalDisk, &folder).or_io("list", &folder)? {
                    let (sink, log_dir) = (consumer.clone(), log_dir.clone());
                    files.push(DeadLetterFile { sink, path, log_dir });
                }
            }
        }
        Ok(files)
    }

    /// Gives dead letters to their sinks again, and removes their files. If no agent is running,
    /// this runs the sinks until they have delivered. It is safe to kill and to repeat.
    pub async fn replay_dead_letters(&self, only_sink: Option<&str>) -> Result<Replayed> {
        let files = self.dead_letter_files(only_sink)?;
        let mut replayed = Replayed { events: count(&files)?, ..Replayed::default() };
        if files.is_empty() {
            return Ok(replayed);
        }
        let mut requests = BTreeMap::<&Path, Vec<_>>::new();
        for file in &files {
            requests.entry(&file.log_dir).or_default().push((file.sink.clone(), file.name()));
        }
        for (log_dir, names) in requests {
            replay::request(&LocalDisk, log_dir, names)?;
        }

        let pipeline = match self.builder_of_sinks()?.stop_timeout(Duration::MAX).start().await {
            Err(Error::Log(LogError::Locked { .. })) => {
                wait_until_replayed(&files).await?;
                return Ok(Replayed { by_running_agent: true, ..replayed });
            }
            started => started?,
        };
        let channels: Vec<_> = pipeline.channels().cloned().collect();
        let waited = wait_until_replayed(&files).await;
        pipeline.stop().await.and(waited)?;
        for (name, consumer) in channels.iter().flat_map(|channel| channel.status().consumers) {
            if files.iter().any(|file| file.sink == name) {
                replayed.waiting += consumer.backlog;
            }
        }
        Ok(Replayed { failed_again: count(&self.dead_letter_files(only_sink)?)?, ..replayed })
    }

    /// Removes the dead letters of one sink or of all, for good. An agent may be running. It then
    /// stops any replay of these files, and can write the letters that had no room on the disk.
    pub async fn discard_dead_letters(&self, only_sink: Option<&str>) -> Result<Discarded> {
        // List the files before reading the intents: a listed file without one never gets one again.
        let mut files = self.dead_letter_files(only_sink)?;
        let mut discarded = Discarded::default();
        for _ in 0..CONFIRMATION_TRIES {
            if files.is_empty() {
                break;
            }
            let status = self.status().await?;
            let letters = status.sinks.iter().map(|sink| &sink.waiting_dead_letters);
            let unconfirmed: BTreeSet<_> = letters.flat_map(|it| &it.unconfirmed_files).collect();
            let confirmed: Vec<_> =
                files.extract_if(.., |file| !unconfirmed.contains(&file.name())).collect();
            discarded = blocking(move || remove(&confirmed, discarded)).await?;
            if files.is_empty() || status.started.is_none() {
                break;
            }
            tokio::time::sleep(CONFIRMATION_PAUSE).await;
        }
        discarded.unconfirmed_files = files.into_iter().map(|file| file.path).collect();
        Ok(discarded)
    }
}

/// Adds what it removes to `discarded`. It writes nothing, so it also works on a full disk.
fn remove(files: &[DeadLetterFile], mut discarded: Discarded) -> Result<Discarded> {
    for DeadLetterFile { path, .. } in files {
        // A file that cannot be read can be discarded all the same.
        let (mut events, bytes) = (0, LocalDisk.len(path).unwrap_or(0));
        if let Ok(mut reader) = replay::open_letters(path) {
            while reader.skip_letter().unwrap_or(false) {
                events += 1;
            }
        }
        match LocalDisk.remove(path) {
            // A replay removed it first.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            removed => removed.or_io("remove", path)?,
        }
        discarded.events += events;
        discarded.bytes += bytes;
    }
    for folder in BTreeSet::from_iter(files.iter().filter_map(|file| file.path.parent())) {
        LocalDisk.sync_dir(folder).or_io("sync", folder)?;
    }
    Ok(discarded)
}

fn count(files: &[DeadLetterFile]) -> Result<u64> {
    files.iter().map(|file| replay::count_letters(&file.path)).sum()
}

async fn wait_until_replayed(files: &[DeadLetterFile]) -> Result<()> {
    for file in files {
        let deadline = tokio::time::Instant::now() + REPLAY_TIMEOUT;
        while replay::is_requested(&LocalDisk, &file.log_dir)
            && file.path.exists()
            && tokio::time::Instant::now() < deadline
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if file.path.exists() {
            let problem = format!(
                "{} was not replayed yet; the agent's messages say why, and repeating this command is safe",
                file.path.display()
            );
            return Err(Error::Unreachable(problem.into()));
        }
    }
    Ok(())
}
