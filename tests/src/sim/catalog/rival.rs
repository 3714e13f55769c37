//! Another writer on the sink's tables, which does what Spark's procedures do. Each act is atomic.
//!
//! The files that it appends are empty, so they are told apart from those with events.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use fastrand::Rng;
use serde_json::{Value, json};

use super::metadata::{self, find_snapshot, integer, items, text};
use super::tables::{Loaded, Tables, at};
use crate::iceberg::manifests::{self, Entry, Manifest, Status};
use crate::iceberg::{Damage, Table, current_schema, list, location, main_id};
use crate::sim::pick;
use crate::workload;

/// It is in the name of each of its files.
pub(super) const MARK: &str = "/rival-";
pub(super) const MERGE_PROPERTY: &str = "commit.manifest.min-count-to-merge";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Act {
    Append,
    Compact,
    RewriteManifests,
    /// Appends in a snapshot that no branch has yet.
    Stage,
    /// Moves `main` to a snapshot of its own that is staged or undone. That takes no sequence number.
    Publish,
    /// Rolls back its own snapshot, if that is the latest.
    Undo,
    Expire,
    /// Tags a snapshot, or removes the tag.
    Tag,
    AddColumn,
    /// Has manifests merged and old versions removed soon enough for a short scenario.
    Configure,
}

impl Act {
    pub(super) fn random(random: &mut Rng) -> Self {
        use Act::*;
        let often = pick(random, [Append, Compact, RewriteManifests, Expire, Stage, Publish]);
        pick(random, [often, often, often, often, often, Undo, Tag, AddColumn])
    }
}

#[derive(Debug)]
pub(super) struct Rival {
    random: Rng,
    /// By a table's UUID, the files that it has appended and that a query must find.
    appended: BTreeMap<String, BTreeSet<String>>,
    pub snapshots_added: u64,
    pub snapshots_expired: u64,
}

/// A commit that is being prepared.
struct Change<'a> {
    base: &'a Value,
    /// Numbers its snapshot and its files.
    id: i64,
    files: Vec<(String, Vec<u8>)>,
    updates: Vec<Value>,
}

impl Rival {
    pub(super) fn new(random: Rng) -> Self {
        Self { random, appended: BTreeMap::new(), snapshots_added: 0, snapshots_expired: 0 }
    }

    /// Fails if the table has lost one of the rival's appends.
    pub(super) fn check(&self, metadata: &Value, table: &Table) -> Result<(), Damage> {
        let (expected, found) = (self.appended.get(text(&metadata["table-uuid"])), appends(table));
        match expected.into_iter().flatten().find(|uri| !found.contains(*uri)) {
            Some(uri) => Err((uri.into(), "another writer appended it, and it is lost".into())),
            None => Ok(()),
        }
    }

    /// Says whether it has changed the table.
    pub(super) fn act(
        &mut self,
        act: Act,
        tables: &mut Tables,
        loaded: &Loaded,
    ) -> Result<bool, Damage> {
        let (base, id) = (&loaded.metadata, self.random.i64(1..));
        let before = tables.read(base)?;
        self.check(base, &before)?;
        let mut change = Change { base, id, files: Vec::new(), updates: Vec::new() };
        match act {
            Act::Append | Act::Stage => {
                let file = change.add_data_file(&[]);
                let kept = before.manifests.iter().map(|(manifest, _)| manifest.clone());
                change.add_snapshot("append", kept.collect(), &[file]);
                if act == Act::Append {
                    change.set_ref("main", &id.into());
                }
            }
            Act::Compact | Act::RewriteManifests => {
                self.rewrite(act, &mut change, tables, &before)?
            }
            Act::Publish | Act::Undo => change.move_main(act),
            Act::Expire => change.expire(self.random.usize(1..4)),
            Act::Tag => change.toggle_tag(&mut self.random),
            Act::AddColumn => change.add_column(),
            Act::Configure => change.configure(&mut self.random),
        }
        if change.updates.is_empty() {
            return Ok(false);
        }
        let changed = metadata::commit(base, &json!({ "updates": change.updates }));
        let changed = changed.expect("the rival's commits are valid");
        match tables.commit(loaded, &changed, change.files) {
            Err(error) if error.kind() == ErrorKind::StorageFull => return Ok(false),
            committed => committed.map_err(at(&loaded.key))?,
        }
        let after = tables.read(&changed)?;
        for path in before.files.difference(&after.files) {
            tables.disk.take_away(path.as_ref()).map_err(at(path))?;
        }
        self.appended.insert(text(&base["table-uuid"]).into(), appends(&after));
        let [had, has] = [base, &changed].map(|it| list(&it["snapshots"]).len() as u64);
        self.snapshots_added += has.saturating_sub(had);
        self.snapshots_expired += had.saturating_sub(has);
        Ok(true)
    }

    /// Replaces some manifests with one. A compaction also replaces their data files with one.
    fn rewrite(
        &mut self,
        act: Act,
        change: &mut Change<'_>,
        tables: &mut Tables,
        table: &Table,
    ) -> Result<(), Damage> {
        let (mut kept, mut entries, mut ids) = (Vec::new(), Vec::new(), Vec::new());
        for (manifest, old) in &table.manifests {
            if self.random.u8(..3) == 0 {
                kept.push(manifest.clone());
                continue;
            }
            for entry in old.iter().filter(|entry| entry.is_live()) {
                let mut status = Status::Existing;
                if act == Act::Compact && entry.rows > 0 {
                    ids.extend(&tables.reader.data_file(&tables.disk, entry)?.ids);
                    status = Status::Deleted;
                }
                entries.push(Entry { status, ..entry.clone() });
            }
        }
        if !ids.is_empty() {
            entries.push(change.add_data_file(&ids));
        }
        if !entries.is_empty() {
            change.add_snapshot("replace", kept, &entries);
            change.set_ref("main", &change.id.into());
        }
        Ok(())
    }
}

fn appends(table: &Table) -> BTreeSet<String> {
    table.live_files().filter(|file| file.rows == 0).map(|file| file.uri.clone()).collect()
}

impl Change<'_> {
    /// Returns the file's URI and size.
    fn add_file(&mut self, folder: &str, suffix: &str, bytes: Vec<u8>) -> (String, i64) {
        let path = format!("{}/{folder}{MARK}{:x}{suffix}", location(self.base), self.id);
        let added = (format!("file:{path}"), bytes.len() as i64);
        self.files.push((path, bytes));
        added
    }

    fn add_data_file(&mut self, ids: &[u64]) -> Entry {
        let lines: String = ids.iter().map(|id| workload::lines(*id..id + 1)).collect();
        let (uri, bytes) = self.add_file("data", ".json", lines.into());
        Entry { status: Status::Added, uri, bytes, rows: ids.len() as i64 }
    }

    fn add_snapshot(&mut self, operation: &str, mut manifests: Vec<Manifest>, entries: &[Entry]) {
        let (base, snapshot_id) = (self.base, self.id);
        let sequence_number = integer(&base["last-sequence-number"]) + 1;
        let (uri, bytes) =
            self.add_file("metadata", "-m0.avro", manifests::write_manifest(entries));
        let manifest = Manifest {
            uri,
            bytes,
            spec_id: integer(&base["default-spec-id"]),
            snapshot_id,
            sequence_number,
            min_sequence_number: sequence_number,
            counts: manifests::count(entries),
        };
        manifests.insert(0, manifest);
        let snapshot = json!({
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": main_id(base),
            "sequence-number": sequence_number,
            "timestamp-ms": base["last-updated-ms"],
            "manifest-list": self.add_file("metadata", ".avro", manifests::write_list(&manifests)).0,
            "summary": { "operation": operation },
        });
        self.updates.push(json!({ "action": "add-snapshot", "snapshot": snapshot }));
    }

    fn set_ref(&mut self, name: &str, id: &Value) {
        let kind = if name == "main" { "branch" } else { "tag" };
        self.updates.push(
            json!({ "action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": id }),
        );
    }

    fn move_main(&mut self, act: Act) {
        let (from, to) = match act {
            Act::Publish => ("parent-snapshot-id", "snapshot-id"),
            _ => ("snapshot-id", "parent-snapshot-id"),
        };
        let (base, is_own) = (self.base, |it: &Value| text(&it["manifest-list"]).contains(MARK));
        let own =
            list(&base["snapshots"]).iter().rfind(|it| is_own(it) && it[from] == *main_id(base));
        if let Some(target) = own.and_then(|snapshot| find_snapshot(base, &snapshot[to])) {
            self.set_ref("main", &target["snapshot-id"]);
        }
    }

    fn expire(&mut self, kept: usize) {
        let (snapshots, refs) = (list(&self.base["snapshots"]), &self.base["refs"]);
        let old = snapshots.iter().rev().skip(kept).map(|snapshot| &snapshot["snapshot-id"]);
        let has_no_ref =
            |id: &&Value| ["main", "audit"].iter().all(|it| refs[it]["snapshot-id"] != **id);
        let ids = Vec::from_iter(old.filter(has_no_ref));
        if !ids.is_empty() {
            self.updates.push(json!({ "action": "remove-snapshots", "snapshot-ids": ids }));
        }
    }

    fn toggle_tag(&mut self, random: &mut Rng) {
        if !self.base["refs"]["audit"].is_null() {
            self.updates.push(json!({ "action": "remove-snapshot-ref", "ref-name": "audit" }));
        } else if let Some(snapshot) = random.choice(list(&self.base["snapshots"])) {
            self.set_ref("audit", &snapshot["snapshot-id"]);
        }
    }

    fn configure(&mut self, random: &mut Rng) {
        let updates = json!({
            MERGE_PROPERTY: random.u8(2..4).to_string(),
            "write.metadata.previous-versions-max": random.u8(1..4).to_string(),
        });
        self.updates.push(json!({ "action": "set-properties", "updates": updates }));
    }

    fn add_column(&mut self) {
        let (mut schema, id) =
            (current_schema(self.base).clone(), integer(&self.base["last-column-id"]) + 1);
        let column =
            json!({ "id": id, "name": format!("rival_{id}"), "required": false, "type": "long" });
        items(&mut schema, "fields").push(column);
        self.updates.push(json!({ "action": "add-schema", "schema": schema }));
        self.updates.push(json!({ "action": "set-current-schema", "schema-id": -1 }));
    }
}
