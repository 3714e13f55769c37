//! Events that cannot be delivered, kept whole as JSON lines beside the log.
//!
//! They are published like any file, so an event leaves the log only once its dead letter is durable.

mod letter;
mod writer;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use logweir_wal::{Consumer, Disk, Event, Intent, Positions};

pub use self::letter::Letter;
pub use self::writer::DeadLetterWriter;
use crate::publish::{Publisher, Staged};
use crate::template::{absolute_text, folder_name};
use crate::{Due, Result, TallyHandle};

const FILE_BYTES: usize = 8 << 20;
/// Soon enough to be noticed, yet a steady trickle makes no flood of files.
const DELAY: Duration = Duration::from_secs(5);
const PREFIX: &str = "dead";
const SUFFIX: &str = ".jsonl";

/// The folder that holds a sink's dead letters.
pub fn folder(log_dir: &Path, sink: &str) -> PathBuf {
    log_dir.join("dead-letters").join(folder_name(sink))
}

/// Whether this is the name of a published file of dead letters.
pub fn is_file_name(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX) && !name.contains('/')
}

/// The published files in such a folder, oldest first.
pub fn files(disk: &dyn Disk, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = match disk.list(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        names => names?,
    };
    names.sort();
    Ok(names.iter().filter(|name| is_file_name(name)).map(|name| folder.join(name)).collect())
}

/// Reports and counts a file that has been published.
pub(crate) fn announce(file: &Intent, first_reason: &str, tally: &TallyHandle, log: &Consumer) {
    let (sink, path, count) = (log.name(), &file.name, file.positions.len());
    let events = if count == 1 { "1 event".into() } else { format!("{count} events") };
    let which = if count == 1 { "because" } else { "the first because" };
    tracing::warn!(
        "sink {sink}: {events} went to the dead letters in {path}, {which} {first_reason}"
    );
    tally.edit().dead_letters += count;
}

/// The dead letters that wait for their file.
#[derive(Default)]
pub(crate) struct DeadLetters {
    lines: Vec<u8>,
    pub positions: Positions,
    pub first_reason: String,
    due_at: Option<Duration>,
}

impl DeadLetters {
    pub(crate) fn add(&mut self, event: &Event<'_>, reason: &str, now: Duration) {
        if self.due_at.is_none() {
            (self.due_at, self.first_reason) = (Some(now + DELAY), reason.into());
        }
        Letter::new(event, reason).write(&mut self.lines).expect("writing to a Vec cannot fail");
        self.positions.insert(event.position());
    }

    pub(crate) fn is_full(&self) -> bool {
        self.lines.len() >= FILE_BYTES
    }

    /// How long until the file should be published. `None` if there is nothing to publish.
    pub(crate) fn due_in(&self, due: Due, now: Duration) -> Option<Duration> {
        let is_urgent = self.is_full() || due.covers(self.positions.first()?);
        self.due_at.map(|at| if is_urgent { Duration::ZERO } else { at.saturating_sub(now) })
    }

    /// Writes and syncs the file. The outer error is the log's.
    pub(crate) fn stage(
        &self,
        publisher: &mut Publisher,
        log: &mut Consumer,
    ) -> Result<Result<Staged>> {
        let stem = absolute_text(&folder(log.channel().dir(), log.name()).join(PREFIX))?;
        let path = publisher.new_path(&stem, SUFFIX, &self.positions, log);
        Ok(publisher.create(vec![path], log)?.remove(0).and_then(|mut file| {
            // Staging reports a failed write.
            let _ = file.write_all(&self.lines);
            publisher.stage(file)
        }))
    }
}
