//! Checks a sink's destination, without a log.

use std::collections::HashSet;
use std::io;

use logweir_wal::{Clock, SystemClock};

use super::settings::FileSettings;
use crate::common::error::Context;
use crate::{Result, Store};

/// Even a reader that does not skip hidden files finds no row in it.
const CONTENT: &[u8] = b"\n";

/// Creates the sink's root, takes hidden files there through every step of delivery, and removes
/// them. Delivery never deletes what it has published, so a store that forbids only that passes,
/// with a warning that names the file that is left.
pub(super) fn check_destination(settings: &FileSettings, store: &dyn Store) -> Result<()> {
    let (root, now) = (settings.template.root(), SystemClock.unix_nanos());
    store.reach(&root).or_store("reach", &root)?;
    let file = |kind: &str| CheckFile::new(store, &root, &format!(".logweir-check-{now}-{kind}"));

    // Removing a temporary file is checked first, since a later step that fails relies on it.
    let abandoned = file("abandoned");
    abandoned.with_staged(|_| store.len(&abandoned.temporary).or_store("look for", &root))?;

    let published = file("published");
    published.with_staged(|receipt| published.remove_after(|| published.publish(receipt)))?;

    if settings.options.success_marker.is_some() {
        let marker = file("marker");
        let write = || store.create(&marker.path)?.finish();
        marker.remove_after(|| write().or_store("write a marker in", &root))?;
    }
    if settings.options.format.is_columnar() {
        file("schema").put_twice()?;
    }
    Ok(())
}

struct CheckFile<'a> {
    store: &'a dyn Store,
    root: &'a str,
    temporary: String,
    path: String,
}

impl<'a> CheckFile<'a> {
    fn new(store: &'a dyn Store, root: &'a str, name: &str) -> Self {
        let folder = root.trim_end_matches('/');
        let (temporary, path) = (format!("{folder}/.{name}.tmp"), format!("{folder}/{name}"));
        Self { store, root, temporary, path }
    }

    /// Writes the temporary file, hands its receipt to `then`, and removes it if it is still there.
    fn with_staged<T>(&self, then: impl FnOnce(&str) -> Result<T>) -> Result<()> {
        let Self { store, root, temporary, .. } = self;
        let mut file = store.create(temporary).or_store("create a file in", root)?;
        let receipt = file.append(CONTENT).and_then(|()| file.stage());
        let tried = receipt.or_store("write a file in", root).and_then(|receipt| then(&receipt));
        let removed = store.remove(temporary).or_store("remove", temporary);
        if let (Err(_), Err(error)) = (&tried, &removed) {
            tracing::warn!("an unfinished file of the check may stay: {error}");
        }
        tried.and(removed)
    }

    fn publish(&self, receipt: &str) -> Result<()> {
        let Self { store, root, temporary, path } = self;
        store.sync_folder(root).or_store("sync", root)?;
        store.sync_ancestors(root, &mut HashSet::new()).or_store("sync the folders above", root)?;
        store.publish(temporary, receipt, path).or_store("publish a file in", root)?;
        store.sync_folder(root).or_store("sync", root)?;
        let read_back = || {
            let is_whole = store.len(path)? == Some(CONTENT.len() as u64)
                && store.read_tail(path, CONTENT.len())?.as_deref() == Some(CONTENT)
                && store.reads_back(path)?;
            let problem =
                "it is missing or differs from what was written; check the store's health";
            if is_whole { Ok(()) } else { Err(io::Error::other(problem)) }
        };
        read_back().or_store("read back a file in", root)
    }

    /// Writers share a table's schema through a write that must fail if its file exists.
    fn put_twice(&self) -> Result<()> {
        let put = || self.store.put_new(&self.temporary, &self.path, CONTENT);
        self.remove_after(|| {
            put().or_store("write a schema in", self.root)?;
            match put() {
                Ok(()) => tracing::warn!(
                    "the store of {} overwrites a file when told not to, so give each table there only one writer",
                    self.root
                ),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error).or_store("write a schema in", self.root),
            }
            Ok(())
        })
    }

    /// Calls `make`, and then removes the final path, which even a failed call may have made.
    fn remove_after(&self, make: impl FnOnce() -> Result<()>) -> Result<()> {
        let (made, path) = (make(), &self.path);
        if let Err(error) = self.store.remove(path) {
            let verb = match self.store.len(path) {
                Ok(None) => return made,
                Ok(Some(_)) => "stays",
                Err(_) => "may stay",
            };
            tracing::warn!(
                "the hidden file {path} {verb}, which queries skip and you can delete: {error}"
            );
        }
        made
    }
}
