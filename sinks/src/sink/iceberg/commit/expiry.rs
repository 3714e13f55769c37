//! Expires old snapshots, and deletes the files that only they had.
//!
//! The snapshots are recorded in the log first, since the table forgets where their files are. What
//! to delete is worked out only once a load shows them gone, and against the table as it is then.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::job::Job;
use super::record::ExpiringSnapshot;
use crate::Result;
use crate::sink::iceberg::catalog::{path_of, unix_millis};
use crate::sink::iceberg::spec::{Commit, MAIN, Snapshot, TableMetadata, Update};
use crate::sink::iceberg::table_files::{TableFiles, if_present};

/// A table that has piled up snapshots loses this many at each commit.
const SNAPSHOTS_AT_ONCE_MAX: usize = 500;

impl Job<'_> {
    /// Records the snapshots to remove now, and returns their ids.
    pub(super) fn prepare_expiry(&mut self, table: &TableMetadata) -> Vec<i64> {
        if !self.may_expire(table) {
            return Vec::new();
        }
        let kept = self.committer.keep_snapshots;
        let expired = expired(table, kept, unix_millis(&*self.committer.clock));
        // Expiry is a commit of its own, so it waits until it is worth one.
        if expired.len() < kept.div_ceil(10).min(SNAPSHOTS_AT_ONCE_MAX) {
            return Vec::new();
        }
        let recorded = HashSet::<i64>::from_iter(self.record.expiring.iter().map(|it| it.id));
        for snapshot in expired.iter().filter(|it| !recorded.contains(&it.snapshot_id)) {
            self.record.expiring.push(ExpiringSnapshot {
                id: snapshot.snapshot_id,
                parent_id: snapshot.parent_snapshot_id,

                is_append: snapshot.is_append(),
                manifest_list: snapshot.manifest_list.clone(),
                statistics_files: table.statistics_files(|id| id == snapshot.snapshot_id),
            });
        }
        expired.iter().map(|it| it.snapshot_id).collect()
    }

    fn may_expire(&self, table: &TableMetadata) -> bool {
        self.committer.does_upkeep(table) && table.property("gc.enabled") != Some(false)
    }

    pub(super) fn expire(
        &self,
        table: &TableMetadata,
        snapshot_ids: Vec<i64>,
    ) -> Result<Option<TableMetadata>> {
        let commit = Commit::on_main_of(table, vec![Update::RemoveSnapshots { snapshot_ids }]);
        self.committer.catalog.commit(&self.commit.table, &commit)
    }

    pub(super) fn delete_expired(&mut self, table: &TableMetadata) -> Result<()> {
        let (kept, gone): (Vec<_>, Vec<_>) =
            self.record.expiring.iter().cloned().partition(|it| table.snapshot(it.id).is_some());
        if !gone.is_empty() && self.may_expire(table) {
            // Otherwise power loss could bring the snapshots back without their files.
            self.committer.catalog.make_durable(&self.commit.table)?;
            let location = format!("{}/", path_of(table.location.trim_end_matches('/')));
            let is_inside = |path: &String| path.starts_with(&location) && !path.contains("/../");
            self.unwanted.extend(
                unreachable_files(table, &gone, &self.committer.files)?
                    .into_iter()
                    .filter(is_inside),
            );
        }
        self.record.expiring = kept;
        Ok(())
    }
}

/// The snapshots that are older than all that `main` keeps, and that no tag or branch has.
fn expired(table: &TableMetadata, mut count_min: usize, now_ms: i64) -> Vec<&Snapshot> {
    let main = table.refs.get(MAIN).cloned().unwrap_or_default();
    count_min = count_min.max(
        main.min_snapshots_to_keep
            .or(table.property("history.expire.min-snapshots-to-keep"))
            .unwrap_or(0),
    );
    let age_ms = main.max_snapshot_age_ms.or(table.property("history.expire.max-snapshot-age-ms"));
    let history = table.ancestry(table.main_id());
    let Some(oldest_kept) = history.get(count_min - 1) else { return Vec::new() };
    let mut referenced = HashSet::new();
    for (name, it) in &table.refs {
        referenced.insert(it.snapshot_id);
        if name != MAIN && it.kind == "branch" {
            referenced.extend(table.ancestry(Some(it.snapshot_id)).iter().map(|it| it.snapshot_id));
        }
    }
    let is_expired = |it: &&Snapshot| {
        it.sequence_number < oldest_kept.sequence_number
            && age_ms.is_none_or(|age_ms| it.timestamp_ms < now_ms.saturating_sub(age_ms))
            && !referenced.contains(&it.snapshot_id)
    };
    let mut expired = Vec::from_iter(table.snapshots.iter().filter(is_expired));
    expired.sort_by_key(|it| (it.sequence_number, it.timestamp_ms));
    expired.truncate(SNAPSHOTS_AT_ONCE_MAX);
    expired
}

/// The paths that only the `gone` snapshots lead to. Another writer may be deleting them too.
fn unreachable_files(
    table: &TableMetadata,
    gone: &[ExpiringSnapshot],
    files: &TableFiles,
) -> Result<BTreeSet<String>> {
    let (mut paths, mut dropped) = (BTreeSet::<String>::new(), BTreeSet::<String>::new());
    for snapshot in gone {
        paths.extend(
            snapshot
                .statistics_files
                .iter()
                .chain([&snapshot.manifest_list])
                .map(|uri| path_of(uri).into()),
        );
        let manifests = if_present(files.manifests(&snapshot.manifest_list))?;
        dropped.extend(manifests.into_iter().flatten().map(|it| path_of(&it.uri).into()));
    }
    for uri in
        table.snapshots.iter().map(|it| &it.manifest_list).chain(&table.statistics_files(|_| true))
    {
        paths.remove(path_of(uri));
    }
    if dropped.is_empty() {
        return Ok(paths);
    }
    let successor = sole_successor(table, gone);
    let mut reachable = BTreeSet::<String>::new();
    for snapshot in successor.map_or(&table.snapshots[..], std::slice::from_ref) {
        reachable.extend(
            files.manifests(&snapshot.manifest_list)?.iter().map(|it| path_of(&it.uri).into()),
        );
    }
    dropped.retain(|manifest| !reachable.contains(manifest));
    if successor.is_none() {
        let mut data = BTreeSet::new();
        for manifest in &dropped {
            if_present(files.live_files(manifest, |path| _ = data.insert(path.to_owned())))?;
        }
        for manifest in &reachable {
            if !data.is_empty() {
                files.live_files(manifest, |path| _ = data.remove(path))?;
            }
        }
        paths.append(&mut data);
    }
    paths.append(&mut dropped);
    Ok(paths)
}

/// The oldest snapshot, if history is one line in which only appends lead from the `gone` ones to it.
/// It then has all of their data files, and every manifest of theirs that any later snapshot has.
fn sole_successor<'a>(table: &'a TableMetadata, gone: &[ExpiringSnapshot]) -> Option<&'a Snapshot> {
    let history = table.ancestry(table.main_id());
    let oldest =
        *history.last().filter(|it| it.is_append() && history.len() == table.snapshots.len())?;
    let mut appends = HashMap::<_, _>::from_iter(
        gone.iter().filter(|it| it.is_append).map(|it| (it.id, it.parent_id)),
    );
    let mut next = oldest.parent_snapshot_id;
    let mut count = 0;
    while let Some(parent) = next.and_then(|id| appends.remove(&id)) {
        (next, count) = (parent, count + 1);
    }
    (count == gone.len()).then_some(oldest)
}
