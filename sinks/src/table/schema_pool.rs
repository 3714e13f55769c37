//! The packed schemas of the tables in use. Tables with equal schemas share one copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::shape::Members;
use super::{SchemaOrigin, packed};
use crate::format::TimeUnit;

/// About what the maps here take for one entry, without its key and its value.
const ENTRY_BYTES: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PackedSchema {
    pub packed: Arc<[u8]>,
    pub origin: SchemaOrigin,
    pub time_unit: TimeUnit,
}

#[derive(Clone)]
pub(super) struct TableEntry {
    pub schema: PackedSchema,
    /// Identifies the schema: tables have the same number only if their schemas are equal.
    pub number: u64,
    /// How many columns it has, nested ones included.
    pub width: usize,
    /// Changes whenever the columns do, but not when they become final.
    pub revision: u64,
    pub is_final: bool,
    /// The version of the table's definition that is known to be durable.
    pub durable_version: u64,
}

#[derive(Clone, Default)]
pub(super) struct SchemaPool {
    /// By absolute folder.
    tables: BTreeMap<String, TableEntry>,
    /// Each distinct schema's number, and how many tables have it.
    pool: HashMap<PackedSchema, (u64, usize)>,
    pub inferred_count: usize,
    pub bytes: usize,
    changes: u64,
}

impl SchemaPool {
    pub(super) fn declared_count(&self) -> usize {
        self.tables.len() - self.inferred_count
    }

    pub(super) fn declared_paths(&self) -> Vec<String> {
        let declared =
            self.tables.iter().filter(|(_, it)| it.schema.origin != SchemaOrigin::Inferred);
        declared.map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn get(&self, path: &str) -> Option<&TableEntry> {
        self.tables.get(path)
    }

    pub(super) fn get_mut(&mut self, path: &str) -> Option<&mut TableEntry> {
        self.tables.get_mut(path)
    }

    /// Gives a table a new schema, which is tentative.
    pub(super) fn set(
        &mut self,
        path: &str,
        (origin, time_unit): (SchemaOrigin, TimeUnit),
        members: &Members,
        rescued_at: Option<usize>,
    ) -> &mut TableEntry {
        self.changes += 1;
        let schema = PackedSchema { packed: packed::pack(members, rescued_at), origin, time_unit };
        let shared = self.pool.entry(schema);
        let schema = shared.key().clone();
        let (number, users) = shared.or_insert((self.changes, 0));
        if *users == 0 {
            self.bytes += ENTRY_BYTES + schema.packed.len();
        }
        *users += 1;
        let number = *number;
        let durable_version = self.remove(path).map_or(0, |earlier| earlier.durable_version);
        self.bytes += ENTRY_BYTES + path.len();
        self.inferred_count += usize::from(origin == SchemaOrigin::Inferred);
        let (width, revision) = (members.width(), self.changes);
        let entry =
            TableEntry { schema, number, width, revision, is_final: false, durable_version };
        self.tables.entry(path.into()).or_insert(entry)
    }

    pub(super) fn remove(&mut self, path: &str) -> Option<TableEntry> {
        let entry = self.tables.remove(path)?;
        self.bytes -= ENTRY_BYTES + path.len();
        self.inferred_count -= usize::from(entry.schema.origin == SchemaOrigin::Inferred);
        if let Some((_, users)) = self.pool.get_mut(&entry.schema) {
            *users -= 1;
            if *users == 0 {
                self.pool.remove(&entry.schema);
                self.bytes -= ENTRY_BYTES + entry.schema.packed.len();
            }
        }
        Some(entry)
    }
}
