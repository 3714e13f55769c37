//! All the tables of one sink, and which of their schemas are settled.

mod learning;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use logweir_orc::Field;
use parking_lot::Mutex;

use super::infer::Learner;
use super::schemas::{Memos, Schema, Schemas};
use super::shape::Members;
use super::{Origin, RESCUED, Rules, Table, packed};
use crate::files::Budget;
use crate::{Decode, Error, FileSinkOptions, Result};

/// A table is never forgotten, so their number has to end somewhere.
const TABLES_MAX: usize = 10_000;
const TEXT_SCHEMA: &str = "struct<time:timestamp,body:string,headers:map<string,string>>";

/// The inferred schemas that were used lately, in their parsed form and by their numbers.
#[derive(Default)]
struct Cache {
    tables: HashMap<u64, Arc<Table>>,
    bytes: usize,
}

pub(crate) struct Catalog {
    rules: Arc<Rules>,
    budget: Budget,
    /// What a table is that has neither a schema by name nor any learned yet.
    default: Arc<Table>,
    by_name: BTreeMap<String, Arc<Table>>,
    inferred: Schemas,
    cache: Mutex<Cache>,
    pub width_max: usize,
}

impl Clone for Catalog {
    fn clone(&self) -> Self {
        Self {
            rules: self.rules.clone(),
            default: self.default.clone(),
            by_name: self.by_name.clone(),
            inferred: self.inferred.clone(),
            cache: Mutex::default(),
            ..*self
        }
    }
}

impl Catalog {
    pub(crate) fn new(options: &FileSinkOptions, rules: Arc<Rules>) -> Result<Self> {
        let empty = |origin| {
            Arc::new(Table::new(
                origin,
                Members::default(),
                None,
                rules.time_unit,
                rules.on_mismatch,
            ))
        };
        let declares = options.schema.is_some() || !options.schemas.is_empty();
        let refusal = |problem| {
            Err(Error::setting(
                if options.schema.is_some() { "schema" } else { "schemas" },
                problem,
            ))
        };
        let default = match (options.format.is_columnar(), options.decode, &options.schema) {
            (false, ..) if declares => {
                return refusal(
                    "this format stores events as they are; remove the schema, or use ORC",
                );
            }
            (false, ..) => empty(Origin::NoColumns),
            (true, Decode::Text, _) if declares => {
                return refusal(
                    "text always has the columns time, body and headers; remove the schema, or decode JSON",
                );
            }
            (true, Decode::Text, _) => rules.declare("path", TEXT_SCHEMA, Origin::Text)?,
            (true, _, Some(schema)) => rules.declare("schema", schema, Origin::Declared)?,
            (true, _, None) => empty(Origin::Inferred),
        };
        let declare = |(name, schema): (&String, &String)| {
            Ok((name.clone(), rules.declare(&format!("schemas.{name}"), schema, Origin::Declared)?))
        };
        let by_name: BTreeMap<_, _> = options.schemas.iter().map(declare).collect::<Result<_>>()?;
        let width_max = by_name.values().map(|table| table.width).fold(default.width, usize::max);
        Ok(Self {
            rules,
            budget: Budget(options.memory_bytes),
            default,
            by_name,
            inferred: Schemas::default(),
            cache: Mutex::default(),
            width_max,
        })
    }

    /// Takes up the schemas and the tables that the log has on record, or says why it cannot.
    pub(crate) fn restore(
        &mut self,
        schemas: BTreeMap<String, Arc<[u8]>>,
        tables: BTreeMap<String, Arc<[u8]>>,
    ) -> Result<(), String> {
        self.inferred = Schemas::restore(schemas, tables)?;
        // The settings may have changed, and with them a column's name or the need for `_rescued`.
        for path in self.inferred.paths() {
            let Some(schema) = self.inferred.get(&path) else { continue };
            let table = self.parse(schema);
            self.width_max = self.width_max.max(table.width);
            let has_clash =
                table.members.list.iter().any(|member| self.rules.is_partition_key(&member.name));
            if has_clash || table.rescued_index(self.rules.on_mismatch) != table.rescued_at {
                let mut members = table.members.clone();
                self.rules.conform(&mut members)?;
                self.set_tentative(&path, &members, table.rescued_at);
            }
        }
        Ok(())
    }

    /// What the inferred schemas take while they are not in use.
    pub(crate) fn memory_bytes(&self) -> usize {
        self.inferred.memory_bytes()
    }

    pub(crate) fn clear_cache(&mut self) {
        *self.cache.get_mut() = Cache::default();
    }

    /// Whether the schemas have used up their share of memory, so that no table gets more columns.
    fn is_full(&self) -> bool {
        self.memory_bytes() >= self.budget.schemas()
    }

    /// How many columns inference may give a table just now.
    pub(crate) fn columns_max(&self) -> usize {
        if self.is_full() { 0 } else { self.rules.columns_max }
    }

    /// The table's schema, unless that is inferred.
    fn fixed(&self, path: &str) -> Option<&Arc<Table>> {
        let mut endings = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        let by_default = Some(&self.default).filter(|table| table.origin != Origin::Inferred);
        endings.find_map(|name| self.by_name.get(name)).or(by_default)
    }

    /// The table in the folder `path`.
    pub(crate) fn table(&self, path: &str) -> Arc<Table> {
        match (self.fixed(path), self.inferred.get(path)) {
            (Some(table), _) => table.clone(),
            (None, Some(schema)) => self.parse(schema),
            (None, None) => self.default.clone(),
        }
    }

    /// How many columns the table has. It is cheaper than [`table`](Self::table).
    pub(crate) fn width(&self, path: &str) -> usize {
        match self.fixed(path) {
            Some(table) => table.width,
            None => self.inferred.get(path).map_or(0, |schema| schema.width),
        }
    }

    /// A number that changes whenever the table's columns do.
    pub(crate) fn revision(&self, path: &str) -> u64 {
        self.inferred.revision(path)
    }

    fn parse(&self, schema: &Schema) -> Arc<Table> {
        if let Some(table) = self.cache.lock().tables.get(&schema.number) {
            return table.clone();
        }
        let (members, rescued_at) =
            packed::unpack(&schema.packed).expect("a schema is checked when it is restored");
        let table = Arc::new(Table::new(
            Origin::Inferred,
            members,
            rescued_at,
            self.rules.time_unit,
            self.rules.on_mismatch,
        ));
        let mut cache = self.cache.lock();
        if cache.bytes + table.memory_bytes > self.budget.parsed_schemas() {
            *cache = Cache::default();
        }
        cache.bytes += table.memory_bytes;
        cache.tables.insert(schema.number, table.clone());
        table
    }

    /// Whether the table is inferred, and nothing is known of it yet.
    pub(crate) fn is_new(&self, path: &str) -> bool {
        self.fixed(path).is_none() && self.inferred.get(path).is_none()
    }

    /// Starts a new table from the columns of the files that it has already, which may be none.
    pub(crate) fn adopt(&mut self, path: &str, mut fields: Vec<Field>) {
        let rescued_at = fields.iter().position(|field| field.name.eq_ignore_ascii_case(RESCUED));
        rescued_at.map(|index| fields.remove(index));
        let (mut members, learner) = (Members::given(&fields), Learner::new(&self.rules, 0));
        learner.adopt(&mut members, 0);
        learner.rename_partition_keys(&mut members);
        self.set_tentative(path, &members, rescued_at);
    }

    fn set_tentative(&mut self, path: &str, members: &Members, rescued_at: Option<usize>) {
        self.width_max = self.width_max.max(members.width());
        self.inferred.set_tentative(path, members, rescued_at);
    }

    /// Says why no event can go to this table, if that is so.
    pub(crate) fn refusal(&self, path: &str) -> Option<String> {
        let is_one_too_many = self.inferred.table_count() >= TABLES_MAX && self.is_new(path);
        is_one_too_many.then(|| format!("the sink has inferred {TABLES_MAX} tables already; write the varying folder as `key=%{{name}}`, so that it is a partition"))
    }

    pub(crate) fn is_settled(&self, path: &str) -> bool {
        self.fixed(path).is_some() || self.inferred.is_settled(path)
    }

    /// Fixes a table's columns as they stand. The result must be stored before any file uses them.
    pub(crate) fn settle(&mut self, path: &str) -> Memos {
        let table = self.table(path);
        let mut members = table.members.clone();
        members.settle();
        self.inferred.settle(path, &members, table.rescued_index(self.rules.on_mismatch))
    }
}
