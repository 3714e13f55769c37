//! Compares a table with the log's record of it, and decides what becomes of each waiting file.
//!
//! | The table | The outcome |
//! |---|---|
//! | Has the marker or the snapshot of an attempt | That attempt's files are committed |
//! | Has the marker of our last commit, and no later one | No attempt has landed so far |
//! | Has neither, so a copy of the log has written to it | The files that it lists are committed, and those of earlier runs are written again |
//! | Is gone, or has another UUID | Every file is written again |
//! | Was rolled back past our last commit | Nothing is sent again |

use std::collections::{BTreeSet, HashSet};
use std::mem;

use super::job::{Deletion, Job, Rewrite, WaitingFile};
use super::marker;
use super::record::{Attempt, CommitRecord};
use crate::publish::IntendedFile;
use crate::sink::iceberg::spec::TableMetadata;
use crate::sink::iceberg::table_files::folder_uri;
use crate::{Error, Result};

impl Job<'_> {
    pub(super) fn reconcile(&mut self, table: Option<&TableMetadata>) -> Result<()> {
        let uuid = table.map_or("", |table| &table.table_uuid);
        let is_of_other_table =
            |it: &&mut WaitingFile| table.is_none() || it.entry.table_uuid != uuid;
        for file in self.waiting.iter_mut().filter(is_of_other_table) {
            // The table may only have been renamed, and list whatever was sent to it.
            let is_unsent =
                file.entry.opening_salt == self.opening_salt && !self.record.has_tried(file.id);
            let deletion = if is_unsent { Deletion::Now } else { Deletion::Never };
            file.rewrite.get_or_insert(Rewrite {
                reason: "it was dropped or made anew, or `catalog` has changed",
                deletion,
            });
        }
        if self.record.table_uuid != uuid {
            if self.record.landed.is_some() && self.record.catalog == self.committer.location {
                self.give_notice("was dropped or made anew, so it lacks the events that were committed before; those that still wait go to the new table");
            }
            let given_up = mem::take(&mut self.record.given_up);
            self.record = CommitRecord { table_uuid: uuid.into(), given_up, ..Default::default() };
            self.notes = Default::default();
        }
        self.record.catalog.clone_from(&self.committer.location);
        self.record.given_up.retain(|_, written_for| written_for == uuid);
        if let Some(table) = table {
            self.record.metadata_folder = folder_uri(table, "metadata");
            self.resolve_attempts(table)?;
            self.check_files(table)?;
        }
        self.release_rewritten();
        Ok(())
    }

    fn resolve_attempts(&mut self, table: &TableMetadata) -> Result<()> {
        // What we have loaded may be undone by power loss until it is made durable.
        if self.record.is_untidy() {
            self.committer.catalog.make_durable(&self.commit.table)?;
        }
        if self.record.landed.as_ref().is_some_and(|landed| was_rolled_back(table, landed)) {
            self.give_notice("was rolled back, and the events of the commits that were undone are not sent again; to get them back, set the table's current snapshot to the later one");
        }
        let has_landed = |it: &Attempt| {
            self.markers.is_set(table, it.snapshot_id) || table.snapshot(it.snapshot_id).is_some()
        };
        if let Some(index) = self.record.attempts.iter().position(has_landed) {
            let mut attempt = self.record.attempts.remove(index);
            let files = HashSet::<u64>::from_iter(mem::take(&mut attempt.files));
            self.release_committed(|file| files.contains(&file.id));
            let now = self.committer.clock.unix_nanos();
            self.edit_tally(|tally| {
                tally.commits += 1;
                (tally.snapshot_id, tally.committed_unix_nanos) =
                    (Some(attempt.snapshot_id), Some(now));
            });
            self.record.landed = Some(attempt);
        }

        let lacks_last_marker = match &self.record.landed {
            Some(landed) => !self.markers.is_set(table, landed.snapshot_id),
            None => self.markers.is_any_set(table),
        };
        let is_in_doubt = lacks_last_marker
            || self.record.attempts.iter().any(|it| marker::may_be_removed(table, it.started_ms));
        if is_in_doubt {
            self.give_notice("does not have this sink's last commit on record, so the log was copied or restored, `catalog` was changed and changed back, or a property `logweir.commit.*` was removed; no event is skipped, but those that both copies of a log hold may now be in the table twice");
            self.notes.is_doubted = true;
        }
        let is_inherited =
            |it: &WaitingFile| it.entry.opening_salt != self.opening_salt && it.rewrite.is_none();
        if !self.waiting.is_empty()
            && (is_in_doubt || (self.notes.is_doubted && self.waiting.iter().any(is_inherited)))
        {
            self.search_table(table)?;
        }
        if !self.notes.is_doubted && !self.record.given_up.is_empty() {
            // An earlier run may have had doubts that this one knows nothing of.
            self.unwanted.extend(self.unlisted(table, self.record.given_up.keys())?);
        }
        self.record.given_up.clear();
        for attempt in self.record.attempts.extract_if(.., |it| !it.can_land(table)) {
            // In doubt, it may have landed long ago, and its manifest still be in use.
            if !is_in_doubt {
                self.unwanted.extend(attempt.paths());
            }
        }
        Ok(())
    }

    /// Decides by the table's manifests, since its markers prove nothing.
    fn search_table(&mut self, table: &TableMetadata) -> Result<()> {
        let unlisted = self.unlisted(table, self.waiting.iter().map(|it| &it.file.path))?;
        self.committer.catalog.make_durable(&self.commit.table)?;
        self.release_committed(|it| !unlisted.contains(&it.file.path));
        // Such a file may have been committed and compacted, and then expiry will delete it.
        for file in self.waiting.iter_mut().filter(|it| it.entry.opening_salt != self.opening_salt)
        {
            file.rewrite = Some(Rewrite {
                reason: "it is unknown whether a copy of the log has committed them",
                deletion: Deletion::Never,
            });
        }
        Ok(())
    }

    /// Those of `paths` that a query of the table does not read.
    fn unlisted<'p>(
        &self,
        table: &TableMetadata,
        paths: impl Iterator<Item = &'p String>,
    ) -> Result<BTreeSet<String>> {
        let mut unlisted = BTreeSet::from_iter(paths.cloned());
        for manifest in self.committer.files.current_manifests(table)? {
            self.committer.files.live_files(&manifest.uri, |path| _ = unlisted.remove(path))?;
        }
        Ok(unlisted)
    }

    /// During a long outage, someone's clean-up may have taken our files for orphans.
    fn check_files(&mut self, table: &TableMetadata) -> Result<()> {
        for waiting in self.waiting.iter_mut().filter(|it| !it.is_checked && it.rewrite.is_none()) {
            let IntendedFile { path, note, .. } = &waiting.file;
            if self.committer.files.len(path)? != Some(note.bytes) {
                waiting.rewrite = Some(Rewrite {
                    reason: "their file was removed before its commit",
                    deletion: Deletion::Now,
                });
            } else if table.bind(waiting.entry.spec_id).is_err() {
                waiting.rewrite = Some(Rewrite {
                    reason: "it no longer has their partitioning",
                    deletion: Deletion::Now,
                });
            }
            waiting.is_checked = true;
        }
        Ok(())
    }

    fn release_committed(&mut self, is_committed: impl Fn(&WaitingFile) -> bool) {
        let committed = Vec::from_iter(self.waiting.extract_if(.., |it| is_committed(it)));
        self.edit_tally(|tally| {
            tally.events += committed.iter().map(|it| it.entry.file.rows as u64).sum::<u64>()
        });
        self.released.extend(committed.into_iter().map(|it| it.file));
    }

    pub(super) fn release_rewritten(&mut self) {
        let is_free = |it: &mut WaitingFile| it.rewrite.is_some() && !self.record.has_tried(it.id);
        let free = Vec::from_iter(self.waiting.extract_if(.., is_free));
        for WaitingFile { file, entry, rewrite, .. } in free {
            let Some(Rewrite { reason, deletion }) = rewrite else { continue };
            match deletion {
                Deletion::Now => self.unwanted.push(file.path.clone()),
                Deletion::Later => {
                    _ = self.record.given_up.insert(file.path.clone(), entry.table_uuid)
                }
                Deletion::Never => {}
            }
            let loss = Error::Rewritten {
                table: self.commit.table.clone(),
                count: file.intent.positions.len(),
                reason: reason.into(),
            };
            self.released.push(IntendedFile { loss: Some(loss), ..file });
        }
    }
}

/// Whether the history of `main` reaches back past our commit, and does not include it.
pub(super) fn was_rolled_back(table: &TableMetadata, landed: &Attempt) -> bool {
    let history = table.ancestry(table.main_id());
    let reaches_back = history.last().is_none_or(|first| {
        first.sequence_number < landed.sequence_number
            || (first.parent_snapshot_id.is_none() && table.snapshot(landed.snapshot_id).is_some())
    });
    reaches_back && history.iter().all(|snapshot| snapshot.snapshot_id != landed.snapshot_id)
}
