//! Whether a destination still holds what was delivered to it.

use std::io::{self, ErrorKind};

use logweir_wal::Consumer;

use super::FileSink;
use super::catalog::TableFate;
use crate::common::error::Context;
use crate::publish::Publisher;
use crate::store::is_visible;
use crate::{Result, Store};

impl FileSink {
    /// Whether readers are known to find no file under the [`root`](Self::root), or with a catalog in
    /// any of the tables that `log` has committed to. It fails if the file system that held the root,
    /// as far as `log` knows, is not mounted.
    pub fn has_no_files(&self, log: &Consumer) -> Result<bool> {
        if self.settings.options.catalog.is_some() {
            let fates = self.review(log)?;
            return Ok(!fates.is_empty() && fates.iter().all(|(_, it)| *it == TableFate::Emptied));
        }
        let (publisher, root) = (self.publisher(log)?, self.settings.template.root());
        match has_file(&*publisher.store(&root)?, &root) {
            // A writer need not have permission to list.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            found => found.map(|found| !found).or_store("list", &root),
        }
    }

    /// A sentence for each table in the catalog that may have lost rows which `log` committed.
    pub fn lost_commits(&self, log: &Consumer) -> Result<Vec<String>> {
        let sentences = self.review(log)?.into_iter().filter_map(|(table, fate)| {
            let what_happened = match fate {
                TableFate::Kept => return None,
                TableFate::Emptied => "was dropped or emptied",
                TableFate::MadeAnew => "was dropped and made anew",
                TableFate::RolledBack => "was rolled back",
            };
            Some(format!("the table {table} {what_happened}"))
        });
        Ok(sentences.collect())
    }

    fn review(&self, log: &Consumer) -> Result<Vec<(String, TableFate)>> {
        let (publisher, clock) = (self.publisher(log)?, log.channel().clock().clone());
        let store = publisher.store(&self.settings.template.root())?;
        let catalog = self.settings.open_catalog(publisher.stores().clone(), clock, store, 0);
        catalog.map_or(Ok(Vec::new()), |catalog| catalog.review(&publisher, log))
    }

    fn publisher(&self, log: &Consumer) -> Result<Publisher> {
        let settings = &self.settings;
        let mut publisher = Publisher::recover(&settings.stores, 1, settings.in_use.clone(), log)?;
        publisher.follow_mount(&settings.template.root(), log);
        Ok(publisher)
    }
}

/// Stops at the first file, since a table may have millions.
fn has_file(store: &dyn Store, path: &str) -> io::Result<bool> {
    // Other tools mark folders on S3 with empty objects.
    let Some(names) = store.list(path)? else { return Ok(store.len(path)? > Some(0)) };
    for name in names.iter().filter(|name| !name.is_empty() && is_visible(name)) {
        if has_file(store, &format!("{path}/{name}"))? {
            return Ok(true);
        }
    }
    Ok(false)
}
