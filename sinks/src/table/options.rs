//! The options of a sink's tables, and what else tables need to know about their sink.

use std::collections::BTreeMap;

use super::OnMismatch;
use crate::event::template::Template;
use crate::settings::Section;
use crate::settings::values::{self, choice};
use crate::{DecodeOptions, Format, Result, TimeOptions};

/// Which columns a sink's tables have, and what happens to values that do not fit them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TableOptions {
    /// An ORC type string for every table that is not in `schemas`. Default: inferred.
    pub schema: Option<String>,
    /// ORC type strings, by the name of the table's folder. Default: none.
    pub schemas: BTreeMap<String, String>,
    /// ORC type strings for some fields of the inferred tables, by their dotted names. The other
    /// fields are inferred. Default: none.
    pub types: BTreeMap<String, String>,
    /// What happens to a field that fits no column. Default: [`OnMismatch::Rescue`].
    pub on_mismatch: OnMismatch,
    /// The most columns that inference gives a table, nested ones included. Default: 1,000.
    pub columns_max: usize,
}

impl Default for TableOptions {
    fn default() -> Self {
        Self {
            schema: None,
            schemas: BTreeMap::new(),
            types: BTreeMap::new(),
            on_mismatch: OnMismatch::default(),
            columns_max: 1000,
        }
    }
}

impl TableOptions {
    /// Reads the keys for columns from a sink's table.
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        let mut options = Self::default();
        table.set("schema", &mut options.schema, values::text)?;
        if let Some(schemas) = table.table("schemas")? {
            options.schemas = schemas.entries()?.into_iter().collect();
        }
        if let Some(types) = table.table("types")? {
            options.types = types.dotted_entries()?.into_iter().collect();
        }
        table.set("on_mismatch", &mut options.on_mismatch, |text| {
            choice(text, &OnMismatch::NAMED)
        })?;
        table.set("max_columns", &mut options.columns_max, values::count::<usize>)?;
        Ok(options)
    }
}

/// All of a sink's settings that shape its tables.
pub(crate) struct TableSetup<'a> {
    pub tables: &'a TableOptions,
    pub decoding: &'a DecodeOptions,
    pub time: &'a TimeOptions,
    pub format: &'a dyn Format,
    /// The path, which names the tables and their partitions.
    pub template: &'a Template,
    /// The location of the tables' catalog, if they are in one.
    pub catalog: Option<&'a str>,
    /// Once the packed schemas take this much memory, inference adds no more columns.
    pub schemas_bytes_max: usize,
    /// The memory for the cache of parsed schemas.
    pub cache_bytes_max: usize,
}
