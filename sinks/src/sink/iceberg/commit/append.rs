//! An attempt to append: its record, its manifests and its request.

use std::collections::{BTreeMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use super::job::{Job, WaitingFile};
use super::marker;
use super::merge::merge_small_manifests;
use super::record::Attempt;
use crate::Result;
use crate::common::error::Context;
use crate::sink::iceberg::catalog::{contradiction, unix_millis};
use crate::sink::iceberg::spec::{
    Commit, ManifestWriter, Snapshot, TableMetadata, Update, write_manifest_list,
};
use crate::sink::iceberg::table_files::uri_in;

impl Job<'_> {
    /// Makes the record's last attempt one that can land on `table`. If every waiting file must be
    /// written again, it is an empty append, which only stops the earlier attempts from landing.
    pub(super) fn prepare_attempt(&mut self, table: &TableMetadata) -> Result<()> {
        let usable = Vec::from_iter(self.waiting.iter().filter(|it| it.rewrite.is_none()));
        let usable_ids = HashSet::<u64>::from_iter(usable.iter().map(|it| it.id));
        if let (Some(last), Some(sent)) = (self.record.attempts.last(), &self.notes.sent)
            && last.snapshot_id == sent.snapshot_id
            && last.is_based_on(table)
            && last.files.iter().all(|id| usable_ids.contains(id))
            && self.committer.files.len(&sent.manifest_list)?.is_some()
        {
            return Ok(());
        }
        self.notes.sent = None;
        self.mark = xxh3_64([self.mark, self.opening_salt].map(u64::to_le_bytes).as_flattened());
        // A manifest has one partition spec, so any other files go into the next attempt.
        let files = usable.iter().filter(|it| it.entry.spec_id == usable[0].entry.spec_id);
        self.record.attempts.push(Attempt {
            snapshot_id: (self.mark >> 1) as i64,
            parent_id: table.main_id(),
            sequence_number: table.last_sequence_number.saturating_add(1),
            started_ms: unix_millis(&*self.committer.clock),
            folder: self.record.metadata_folder.clone(),
            files: files.map(|it| it.id).collect(),
        });
        Ok(())
    }

    /// Sends the record's last attempt. Returns the table after it, or `None` after a conflict.
    pub(super) fn append(&mut self, table: &TableMetadata) -> Result<Option<TableMetadata>> {
        let Some(attempt) = self.record.attempts.last() else { return Ok(None) };
        let mut snapshot =
            match self.notes.sent.clone().map_or_else(|| self.write_snapshot(table, attempt), Ok) {
                Ok(snapshot) => snapshot,
                Err(error) => {
                    // It was never sent, so it cannot land.
                    self.unwanted.extend(attempt.paths());
                    self.record.attempts.pop();
                    return Err(error);
                }
            };
        self.notes.sent = Some(snapshot.clone());
        let now_ms = unix_millis(&*self.committer.clock);
        let parent = attempt.parent_id.and_then(|id| table.snapshot(id));
        // A catalog refuses a history that runs backwards.
        snapshot.timestamp_ms = now_ms.max(parent.map_or(0, |it| it.timestamp_ms));

        let mut removals =
            Vec::from_iter(self.record.landed.iter().map(|it| self.markers.key(it.snapshot_id)));
        if self.committer.does_upkeep(table) {
            removals.extend(marker::surplus(table, now_ms));
        }
        removals.retain(|key| table.properties.contains_key(key));
        removals.sort();
        removals.dedup();
        let mut updates = Update::advance_main(table, snapshot);
        updates.push(Update::SetProperties {
            updates: [(self.markers.key(attempt.snapshot_id), now_ms.to_string())].into(),
        });
        if !removals.is_empty() {
            updates.push(Update::RemoveProperties { removals });
        }
        self.committer.catalog.commit(&self.commit.table, &Commit::on_main_of(table, updates))
    }

    /// Writes the attempt's manifests and manifest list, and makes them durable.
    fn write_snapshot(&self, table: &TableMetadata, attempt: &Attempt) -> Result<Snapshot> {
        let (files, ids) = (&self.committer.files, HashSet::<_>::from_iter(&attempt.files));
        let added = Vec::from_iter(self.waiting.iter().filter(|it| ids.contains(&it.id)));
        let snapshot = Snapshot {
            snapshot_id: attempt.snapshot_id,
            parent_snapshot_id: attempt.parent_id,
            sequence_number: attempt.sequence_number,
            timestamp_ms: attempt.started_ms,
            manifest_list: attempt.list_uri(),
            summary: summary(table.main().map_err(contradiction(&self.commit.table))?, &added),
            schema_id: Some(table.current_schema_id),
            rest: Default::default(),
        };
        let mut manifests = files.current_manifests(table)?;
        // Such a manifest only told its own snapshot which files that snapshot had removed.
        manifests.retain(|manifest| manifest.live_files() > 0);
        if self.committer.does_upkeep(table) {
            merge_small_manifests(
                &mut manifests,
                table,
                &snapshot,
                attempt.merged_manifest_uri(),
                files,
            )?;
        }
        if let Some(first) = added.first() {
            let uri = attempt.added_manifest_uri();
            let written = ManifestWriter::write(
                table,
                first.entry.spec_id,
                &snapshot,
                uri.clone(),
                |writer| {
                    added.iter().try_for_each(|it| {
                        writer.add(uri_in(table, &it.file.path), it.file.note.bytes, &it.entry.file)
                    })
                },
            );
            let (bytes, manifest) = written.or_store("write", &uri)?;
            files.write(&uri, &bytes)?;
            manifests.insert(0, manifest);
        }
        let list =
            write_manifest_list(&snapshot, manifests).or_store("write", &snapshot.manifest_list)?;
        files.write(&snapshot.manifest_list, &list)?;
        files.sync(&attempt.folder)?;
        Ok(snapshot)
    }
}

/// Engines plan queries by the totals. One that the parent lacks is unknown, and stays so.
fn summary(parent: Option<&Snapshot>, added: &[&WaitingFile]) -> BTreeMap<String, String> {
    let partitions = HashSet::<_>::from_iter(added.iter().map(|it| &it.entry.file.partition));
    let mut summary = BTreeMap::from([
        ("operation".into(), "append".into()),
        ("engine-name".into(), "logweir".into()),
        ("changed-partition-count".into(), partitions.len().to_string()),
    ]);
    for (name, count) in [
        ("data-files", added.len() as u64),
        ("records", added.iter().map(|it| it.entry.file.rows as u64).sum()),
        ("files-size", added.iter().map(|it| it.file.note.bytes).sum()),
        ("delete-files", 0),
        ("position-deletes", 0),
        ("equality-deletes", 0),
    ] {
        if count > 0 {
            summary.insert(format!("added-{name}"), count.to_string());
        }
        let key = format!("total-{name}");
        if let Some(before) = parent.map_or(Some(0_u64), |it| it.summary.get(&key)?.parse().ok()) {
            summary.insert(key, before.saturating_add(count).to_string());
        }
    }
    summary
}
