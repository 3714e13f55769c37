//! Tries a sink's destination, without a log.

use std::collections::HashSet;
use std::io;

use logweir_wal::{Clock, SystemClock};

use super::FileSink;
use crate::common::error::Context;
use crate::{Result, Store};

/// Even a reader that does not skip hidden files finds no row in it.
const CONTENT: &[u8] = b"\n";

impl FileSink {
    /// Takes hidden files in the [`root`](Self::root), which it creates, through every step that
    /// delivery takes, and removes them. Delivery never has to delete what it has published, so a
    /// store that forbids only that passes, with a warning that names what is left.
    pub fn try_destination(&self) -> Result<()> {
        let (store, root) = (self.store(), self.root());
        let (store, now) = (&*store, SystemClock.unix_nanos());
        store.reach(&root).or_store("reach", &root)?;
        let trial = |kind: &str| Trial::new(store, &root, &format!(".logweir-check-{now}-{kind}"));

        // First, since a trial that fails later has to clean up in the same way.
        let abandoned = trial("abandoned");
        abandoned.with_staged(|_| store.len(&abandoned.temporary).or_store("look for", &root))?;

        let published = trial("published");
        published.with_staged(|receipt| published.tidily(|| published.publish(receipt)))?;

        if self.settings.options.success_marker.is_some() {
            let marker = trial("marker");
            let write = || store.create(&marker.path)?.finish();
            marker.tidily(|| write().or_store("write a marker in", &root))?;
        }
        if self.settings.options.format.is_columnar() {
            trial("schema").put_twice()?;
        }
        self.check_tables()
    }
}

struct Trial<'a> {
    store: &'a dyn Store,
    root: &'a str,
    temporary: String,
    path: String,
}

impl<'a> Trial<'a> {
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
            is_whole.then_some(()).ok_or_else(|| io::Error::other(problem))
        };
        read_back().or_store("read back a file in", root)
    }

    /// Writers share a table's schema through a write that must fail if its file exists.
    fn put_twice(&self) -> Result<()> {
        let put = || self.store.put_new(&self.temporary, &self.path, CONTENT);
        self.tidily(|| {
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

    /// Removes the final path afterwards. A call that has failed may still have made it.
    fn tidily(&self, make: impl FnOnce() -> Result<()>) -> Result<()> {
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
