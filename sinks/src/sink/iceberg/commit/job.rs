//! One table's way through a commit, in steps. The log is written between any two of them.

use std::io;

use logweir_wal::Consumer;
use xxhash_rust::xxh3::xxh3_64;

use super::Committer;
use super::marker::WriterMarkers;
use super::record::CommitRecord;
use crate::common::error::Context;
use crate::publish::{FileContent, IntendedFile};
use crate::sink::files::catalog::TableCommit;
use crate::sink::iceberg::data_file::StoredEntry;
use crate::sink::iceberg::spec::{Snapshot, TableMetadata};
use crate::{Error, Result, TableTally, TallyHandle};

/// After this many lost races in a row, the sink backs off as after any failure.
const CONFLICTS_MAX: usize = 16;
const TALLIED_TABLES_MAX: usize = 1000;

/// What one run of the sink remembers of a table from one job to the next.
#[derive(Default)]
pub(super) struct RunNotes {
    /// The snapshot of the latest attempt, once its files are written. While the catalog is down it is
    /// sent again, so that attempts do not pile up.
    pub sent: Option<Snapshot>,
    /// Whether the table has shown commits that the log does not know.
    pub is_doubted: bool,
}

pub(super) struct WaitingFile {
    pub file: IntendedFile,
    /// How an attempt names it.
    pub id: u64,
    pub entry: StoredEntry,
    /// Whether it has been seen to exist during this job.
    pub is_checked: bool,
    /// Set if its events must be written again, which waits until no attempt with it can land.
    pub rewrite: Option<Rewrite>,
}

#[derive(Clone, Copy)]
pub(super) struct Rewrite {
    pub reason: &'static str,
    pub deletion: Deletion,
}

/// When a file is deleted whose events are written again.
#[derive(Clone, Copy)]
pub(super) enum Deletion {
    Now,
    /// Once the table shows that no copy of the log has written to it.
    Later,
    /// Some table may be listing it.
    Never,
}

/// What the next step does. The record that it needs is in the log by then.
pub(super) enum Next {
    Load,
    /// Sends the last of the record's attempts, which is based on this metadata.
    Append(Box<TableMetadata>),
    Expire(Box<TableMetadata>, Vec<i64>),
    End,
}

pub(super) struct Job<'a> {
    pub committer: &'a Committer,
    pub commit: &'a mut TableCommit,
    pub waiting: Vec<WaitingFile>,
    pub record: CommitRecord,
    pub stored_record: CommitRecord,
    pub notes: RunNotes,
    /// The files to release with the next write to the log, and the paths to delete after it.
    pub released: Vec<IntendedFile>,
    pub unwanted: Vec<String>,
    pub markers: WriterMarkers,
    /// Differs for each job, so that no two attempts have the same snapshot id.
    pub mark: u64,
    pub opening_salt: u64,
    next: Next,
    conflicts: usize,
    has_tried_expiry: bool,
    tally: &'a TallyHandle,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        committer: &'a Committer,
        commit: &'a mut TableCommit,
        record: CommitRecord,
        notes: RunNotes,
        mark: u64,
        tally: &'a TallyHandle,
        log: &Consumer,
    ) -> Result<Self> {
        let mut waiting = Vec::new();
        for file in std::mem::take(&mut commit.waiting) {
            let FileContent::DataFile { entry, .. } = &file.note.content else { continue };
            let entry = crate::publish::decode(entry.get().as_bytes(), log)?;
            waiting.push(WaitingFile {
                id: xxh3_64(file.intent.name.as_bytes()),
                file,
                entry,
                is_checked: false,
                rewrite: None,
            });
        }
        Ok(Self {
            committer,
            commit,
            waiting,
            stored_record: record.clone(),
            record,
            notes,
            released: Vec::new(),
            unwanted: Vec::new(),
            markers: WriterMarkers((mark >> 32) as u32),
            mark,
            opening_salt: log.channel().opening_salt(),
            next: Next::Load,
            conflicts: 0,
            has_tried_expiry: false,
            tally,
        })
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.next, Next::End)
    }

    pub(super) fn step(mut self) -> Self {
        let next = std::mem::replace(&mut self.next, Next::End);
        match self.perform(next).and_then(|table| self.choose_next(table)) {
            Ok(next) => self.next = next,
            Err(error) => self.fail(error),
        }
        self
    }

    /// Returns the table as it is afterwards.
    fn perform(&mut self, next: Next) -> Result<Option<TableMetadata>> {
        let changed = match next {
            Next::Append(base) => {
                let changed = self.append(&base)?;
                if changed.is_none() {
                    self.conflicts += 1;
                    self.edit_tally(|tally| tally.conflicts += 1);
                }
                changed
            }
            Next::Expire(base, ids) => self.expire(&base, ids)?,
            Next::Load | Next::End => None,
        };
        changed.map_or_else(
            || self.committer.catalog.load(&self.commit.table),
            |table| Ok(Some(table)),
        )
    }

    fn choose_next(&mut self, table: Option<TableMetadata>) -> Result<Next> {
        self.reconcile(table.as_ref())?;
        let Some(table) = table else { return Ok(Next::End) };
        if !self.waiting.is_empty() {
            if self.conflicts >= CONFLICTS_MAX {
                let problem = format!(
                    "other writers were first {CONFLICTS_MAX} times in a row; raise their `commit_interval`"
                );
                return Err(io::Error::other(problem)).or_store("commit to", &self.commit.table);
            }
            self.prepare_attempt(&table)?;
            return Ok(Next::Append(table.into()));
        }
        self.delete_expired(&table)?;
        if std::mem::replace(&mut self.has_tried_expiry, true) {
            return Ok(Next::End);
        }
        let ids = self.prepare_expiry(&table);
        Ok(if ids.is_empty() { Next::End } else { Next::Expire(table.into(), ids) })
    }

    fn fail(&mut self, error: Error) {
        if self.waiting.is_empty() {
            // The events are delivered, so this must not hold up the sink. It is tried again later.
            tracing::warn!("old files of {} stay for now: {error}", self.commit.table);
            return;
        }
        if self.commit.is_outdated {
            // A table that takes no commit must not hold up events that now belong elsewhere.
            for file in &mut self.waiting {
                file.rewrite.get_or_insert(Rewrite {
                    reason: "the sink's settings have changed",
                    deletion: Deletion::Later,
                });
            }
            self.release_rewritten();
        }
        if !self.waiting.is_empty() {
            self.commit.failure = Some(error);
        }
    }

    pub(super) fn edit_tally(&self, edit: impl FnOnce(&mut TableTally)) {
        let tables = &mut self.tally.edit().tables;
        if tables.len() < TALLIED_TABLES_MAX || tables.contains_key(&self.commit.table) {
            edit(tables.entry(self.commit.table.clone()).or_default());
        }
    }

    /// Tells the operator of something that was done to the table, or to the log.
    pub(super) fn give_notice(&self, what_happened: &str) {
        let (notice, mut is_new) =
            (format!("the table {} {what_happened}", self.commit.table), true);
        self.edit_tally(|tally| {
            is_new = tally.notice.replace(notice.clone()).as_ref() != Some(&notice)
        });
        if is_new {
            tracing::warn!("{notice}");
        }
    }
}
