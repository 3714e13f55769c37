//! Whether a destination holds any file at all.

use std::io::{self, ErrorKind};

use logweir_wal::Consumer;

use super::FileSink;
use super::existing;
use crate::common::error::Context;
use crate::publish::Publisher;
use crate::store::is_visible;
use crate::{Result, Store};

impl FileSink {
    /// Whether readers are known to find no file under the [`root`](Self::root). It fails if the
    /// file system that held the root, as far as `log` knows, is not mounted.
    pub fn has_no_files(&self, log: &Consumer) -> Result<bool> {
        let (settings, root) = (&self.settings, self.settings.template.root());
        let mut publisher = Publisher::recover(&settings.stores, 1, settings.in_use.clone(), log)?;
        publisher.follow_mount(&root, log);
        if let Some(catalog) = settings.open_catalog(
            publisher.stores().clone(),
            log.channel().clock().clone(),
            publisher.store(&root)?,
            0,
        ) {
            let tables = existing::tables(&self.decoder(), settings)?;
            // Tables cannot be listed if the name of their namespace varies.
            let is_listed = settings
                .template
                .pattern()
                .split('%')
                .skip(1)
                .all(|it| !it.rsplit('}').next().unwrap_or(it).contains('.'));
            return tables
                .iter()
                .try_fold(is_listed, |is_empty, it| Ok(is_empty && catalog.is_empty(it)?));
        }
        match has_file(&*publisher.store(&root)?, &root) {
            // A writer need not have permission to list.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            found => found.map(|found| !found).or_store("list", &root),
        }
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
