//! The options of a sink's tables, and what else tables need to know about their sink.

use std::collections::BTreeMap;

use super::OnMismatch;
use crate::event::template::Template;
use crate::{DecodeOptions, Format, TimeOptions};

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

/// All of a sink's settings that shape its tables.
pub(crate) struct TableSetup<'a> {
    pub tables: &'a TableOptions,
    pub decoding: &'a DecodeOptions,
    pub time: &'a TimeOptions,
    pub format: &'a dyn Format,
    /// The path, which names the tables and their partitions.
    pub template: &'a Template,
    /// Once the packed schemas take this much memory, inference adds no more columns.
    pub schemas_bytes_max: usize,
    /// The memory for the cache of parsed schemas.
    pub cache_bytes_max: usize,
}
