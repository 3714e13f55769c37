//! The partitions that a table's folders stand for.

use percent_encoding::percent_decode_str;

use super::MetastoreTable;
use crate::event::template::{MISSING, partition_name};
use crate::sink::files::existing::visible_names;
use crate::{Result, Store};

#[derive(Debug, PartialEq)]
pub(super) struct PartitionFolder {
    /// The absolute folder.
    pub path: String,
    pub values: Vec<String>,
    /// The metastore's name for the partition. A folder may spell the same values otherwise.
    pub name: String,
}

impl PartitionFolder {
    /// `None` if the folder is not one of the table's partitions.
    pub(super) fn of(path: &str, table: &MetastoreTable) -> Option<Self> {
        let below = path.strip_prefix(&table.folder)?.strip_prefix('/')?;
        if below.split('/').count() != table.keys.len() {
            return None;
        }
        let values = below.split('/').zip(&table.keys).map(|(name, key)| value_of(name, key));
        let values = values.collect::<Option<Vec<_>>>()?;
        let names = table.keys.iter().zip(&values).map(|(key, value)| partition_name(key, value));
        Some(Self { path: path.into(), name: Vec::from_iter(names).join("/"), values })
    }

    /// Every partition of the table that has a published file.
    pub(super) fn list(table: &MetastoreTable, store: &dyn Store) -> Result<Vec<Self>> {
        let mut folders = vec![table.folder.clone()];
        for key in &table.keys {
            for parent in std::mem::take(&mut folders) {
                let names = visible_names(store, &parent)?.unwrap_or_default();
                let names = names.iter().filter(|name| value_of(name, key).is_some());
                folders.extend(names.map(|name| format!("{parent}/{name}")));
            }
        }
        let mut partitions = Vec::new();
        for partition in folders.iter().filter_map(|folder| Self::of(folder, table)) {
            if partition.has_files(store)? {
                partitions.push(partition);
            }
        }
        Ok(partitions)
    }

    pub(super) fn has_files(&self, store: &dyn Store) -> Result<bool> {
        Ok(visible_names(store, &self.path)?.is_some_and(|names| !names.is_empty()))
    }
}

fn value_of(name: &str, key: &str) -> Option<String> {
    let (_, value) = name.split_once('=').filter(|(it, _)| it.eq_ignore_ascii_case(key))?;
    let value = if value.is_empty() { MISSING } else { value };
    Some(percent_decode_str(value).decode_utf8_lossy().into())
}
