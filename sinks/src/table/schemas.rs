//! Inferred schemas in their packed form. Tables with equal schemas share one copy.
//!
//! The log has a memo for each settled schema, and one for each table that gives its schema's
//! number. So settling a table stores only that table, however many others there are.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;

use super::packed;
use super::shape::Members;

/// The start of the key of a memo that holds a packed schema. Its number follows.
pub(crate) const SCHEMA_KEYS: &str = "schema/";
/// The start of the key of a memo that holds the number of a table's schema. Its folder follows.
pub(crate) const TABLE_KEYS: &str = "table/";

/// About what the maps here and in the log take for one entry, without its key and its value.
const ENTRY_BYTES: usize = 256;

/// Changes to memos. An empty value forgets a key.
pub(crate) type Memos = Vec<(String, Arc<[u8]>)>;

#[derive(Clone)]
pub(super) struct Schema {
    /// Differs between all schemas that are in use.
    pub number: u64,
    pub packed: Arc<[u8]>,
    /// How many columns it has, nested ones included.
    pub width: usize,
}

#[derive(Clone, Default)]
struct Versions {
    /// What the log has on record.
    settled: Option<Schema>,
    /// What has been learned since then.
    tentative: Option<Schema>,
    /// Counts the changes to the columns. Settling is not one.
    revision: u64,
}

/// Distinct schemas by their bytes, each with the number of tables that have it.
#[derive(Clone, Default)]
struct Pool {
    schemas: HashMap<Arc<[u8]>, (Schema, usize)>,
    bytes: usize,
}

impl Pool {
    /// Returns the shared copy, which is `schema` itself if the pool had none like it.
    fn add(&mut self, schema: Schema) -> Schema {
        let (shared, users) = self.schemas.entry(schema.packed.clone()).or_insert((schema, 0));
        if *users == 0 {
            self.bytes += ENTRY_BYTES + shared.packed.len();
        }
        *users += 1;
        shared.clone()
    }

    /// Says whether that was the schema's last user.
    fn release(&mut self, schema: &Schema) -> bool {
        let Some((_, users)) = self.schemas.get_mut(&schema.packed) else { return false };
        *users -= 1;
        if *users > 0 {
            return false;
        }
        self.schemas.remove(&schema.packed);
        self.bytes -= ENTRY_BYTES + schema.packed.len();
        true
    }
}

#[derive(Clone, Default)]
pub(super) struct Schemas {
    /// By absolute folder.
    tables: BTreeMap<String, Versions>,
    tables_bytes: usize,
    settled: Pool,
    tentative: Pool,
    next_number: u64,
}

impl Schemas {
    /// Reads the memos under [`SCHEMA_KEYS`] and [`TABLE_KEYS`], or says what is wrong with them.
    pub(super) fn restore(
        schemas: BTreeMap<String, Arc<[u8]>>,
        tables: BTreeMap<String, Arc<[u8]>>,
    ) -> Result<Self, String> {
        let mut restored = Self::default();
        let mut by_name = HashMap::default();
        for (name, packed) in schemas {
            let problem = |cause: &dyn std::fmt::Display| format!("schema {name}: {cause}");
            let number: u64 = name.parse().map_err(|error| problem(&error))?;
            let (members, _) = packed::unpack(&packed).map_err(|error| problem(&error))?;
            restored.next_number = restored.next_number.max(number.saturating_add(1));
            by_name.insert(name.into_bytes(), Schema { number, packed, width: members.width() });
        }
        for (path, name) in tables {
            let missing = || format!("the schema of {path} is missing");
            let schema = restored.settled.add(by_name.get(&*name).ok_or_else(missing)?.clone());
            restored.versions_mut(&path).settled = Some(schema);
        }
        Ok(restored)
    }

    pub(super) fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub(super) fn paths(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    /// What the schemas take here and in the log's memory together.
    pub(super) fn memory_bytes(&self) -> usize {
        self.tables_bytes + self.settled.bytes + self.tentative.bytes
    }

    /// A table's schema as it stands.
    pub(super) fn get(&self, path: &str) -> Option<&Schema> {
        let versions = self.tables.get(path)?;
        versions.tentative.as_ref().or(versions.settled.as_ref())
    }

    pub(super) fn revision(&self, path: &str) -> u64 {
        self.tables.get(path).map_or(0, |versions| versions.revision)
    }

    pub(super) fn is_settled(&self, path: &str) -> bool {
        self.tables.get(path).is_some_and(|versions| versions.tentative.is_none())
    }

    pub(super) fn set_tentative(
        &mut self,
        path: &str,
        members: &Members,
        rescued_at: Option<usize>,
    ) {
        let schema = self.number(members, rescued_at);
        let schema = self.tentative.add(schema);
        let versions = self.versions_mut(path);
        versions.revision += 1;
        if let Some(earlier) = versions.tentative.replace(schema) {
            self.tentative.release(&earlier);
        }
    }

    /// Returns the changes that bring the log up to date.
    pub(super) fn settle(
        &mut self,
        path: &str,
        members: &Members,
        rescued_at: Option<usize>,
    ) -> Memos {
        let key = |schema: &Schema| format!("{SCHEMA_KEYS}{}", schema.number);
        let new = self.number(members, rescued_at);
        let schema = self.settled.add(new.clone());
        let mut memos =
            vec![(format!("{TABLE_KEYS}{path}"), schema.number.to_string().as_bytes().into())];
        if schema.number == new.number {
            memos.push((key(&new), new.packed));
        }
        let now =
            Versions { settled: Some(schema), tentative: None, revision: self.revision(path) };
        let earlier = std::mem::replace(self.versions_mut(path), now);
        if let Some(tentative) = earlier.tentative {
            self.tentative.release(&tentative);
        }
        if let Some(settled) = earlier.settled
            && self.settled.release(&settled)
        {
            memos.push((key(&settled), Arc::default()));
        }
        memos
    }

    fn number(&mut self, members: &Members, rescued_at: Option<usize>) -> Schema {
        let number = self.next_number;
        self.next_number = number.wrapping_add(1);
        Schema { number, packed: packed::pack(members, rescued_at), width: members.width() }
    }

    fn versions_mut(&mut self, path: &str) -> &mut Versions {
        self.tables.entry(path.into()).or_insert_with(|| {
            // The log has the path too.
            self.tables_bytes += ENTRY_BYTES + 2 * path.len();
            Versions::default()
        })
    }
}

/// A settled schema as the first version of the format stored it, in JSON.
#[derive(Deserialize)]
pub(crate) struct FirstVersionSchema {
    columns: Members,
    rescued_at: Option<usize>,
}

impl FirstVersionSchema {
    /// The memos for these tables, which are given by their folders.
    pub(crate) fn migrate(tables: BTreeMap<String, Self>) -> Memos {
        let (mut schemas, mut memos) = (Schemas::default(), Memos::new());
        for (path, Self { columns, rescued_at }) in tables {
            memos.extend(schemas.settle(&path, &columns, rescued_at));
        }
        memos
    }
}
