//! Decides when the published files of a catalog's tables are committed.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use logweir_wal::Consumer;

use super::catalog::TableCommit;
use super::context::RunContext;
use crate::publish::{FileContent, IntendedFile};
use crate::{Due, Result};

/// A table with this many files is committed at once, since the log holds their metrics in memory.
const FILES_MAX: usize = 1024;
/// How soon an untidy table is looked at again, if it gets no files.
const TIDYING_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
struct WaitingTable {
    /// Empty if the table is only untidy.
    files: Vec<IntendedFile>,
    due_at: Duration,
    /// Whether its commit has failed, so that it waits for the retry.
    has_failed: bool,
}

#[derive(Default)]
pub(super) struct Commits {
    tables: BTreeMap<String, WaitingTable>,
    /// When the commit of each file that is still being published is due, by its first position.
    deadlines: HashMap<u64, Duration>,
}

impl Commits {
    /// Whatever an earlier run has left is due at once.
    pub(super) fn recover(cx: &RunContext, log: &Consumer) -> Result<Self> {
        let (mut commits, publisher) = (Self::default(), &cx.outbox.publisher);
        if let Some(catalog) = &cx.decoder.catalog {
            for table in catalog.untidy_tables(publisher, log)? {
                commits.tables.insert(table, WaitingTable::default());
            }
        }
        for file in publisher.uncommitted_files(log)? {
            commits.add(file);
        }
        Ok(commits)
    }

    pub(super) fn expect(&mut self, first_position: u64, due_at: Duration) {
        self.deadlines.insert(first_position, due_at);
    }

    /// Keeps a published data file, and returns any other. One from an earlier run is due at once.
    pub(super) fn add(&mut self, file: IntendedFile) -> Option<IntendedFile> {
        let first = file.intent.positions.first().unwrap_or(0);
        let due_at = self.deadlines.remove(&first).unwrap_or_default();
        if let (FileContent::DataFile { table, .. }, None) = (&file.note.content, &file.loss) {
            let new = WaitingTable { files: Vec::new(), due_at, has_failed: false };
            let table = self.tables.entry(table.clone()).or_insert(new);
            table.files.push(file);
            table.due_at = if table.files.len() < FILES_MAX {
                table.due_at.min(due_at)
            } else {
                Duration::ZERO
            };
            return None;
        }
        Some(file)
    }

    pub(super) fn retry_failed(&mut self) {
        for table in self.tables.values_mut() {
            table.has_failed = false;
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.tables.values().filter(|table| !table.has_failed).map(|table| table.due_at).min()
    }

    /// Commits the tables that are due, and returns the files that this has released.
    pub(super) fn commit_due(
        &mut self,
        due: Due,
        RunContext { settings, decoder, outbox }: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<Vec<IntendedFile>> {
        let Some(catalog) = &decoder.catalog else { return Ok(Vec::new()) };
        let now = outbox.now();
        let is_covered =
            |file: &IntendedFile| due.covers(file.intent.positions.first().unwrap_or(0));
        let is_due = |_: &String, table: &mut WaitingTable| {
            !table.has_failed
                && (table.due_at <= now
                    || due == Due::All
                    || (due != Due::Timers && table.files.iter().any(is_covered)))
        };
        let mut commits = Vec::new();
        for (table, WaitingTable { files, .. }) in self.tables.extract_if(.., is_due) {
            let current = settings.layout();
            let is_outdated = files.iter().all(|file| {
                matches!(&file.note.content, FileContent::DataFile { layout, .. } if *layout != current)
            });
            commits.push(TableCommit {
                table,
                waiting: files,
                is_outdated,
                released: Vec::new(),
                failure: None,
                is_untidy: false,
            });
        }
        if !commits.is_empty() {
            catalog.commit(&mut commits, &mut outbox.publisher, &settings.tally, log)?;
        }
        let mut files = Vec::new();
        for TableCommit { table, waiting, released, failure, is_untidy, .. } in commits {
            files.extend(released);
            if let Some(error) = failure {
                outbox.retry.fail(error);
                self.tables
                    .insert(table, WaitingTable { files: waiting, due_at: now, has_failed: true });
            } else if is_untidy {
                let due_at = now + TIDYING_PAUSE;
                self.tables.insert(table, WaitingTable { due_at, ..WaitingTable::default() });
            }
        }
        Ok(files)
    }
}
