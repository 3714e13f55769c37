//! Files on S3, each reached with the keys that the catalog vends for its table, or else with the
//! sink's own options.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Once};

use parking_lot::Mutex;

use super::RestCatalog;
use super::grants::{AccessLease, Scope, TableAccess};
use crate::net::aws::KeyIssuer;
use crate::net::lease::Lease;
use crate::store::s3::{S3Store, is_table_bucket};
use crate::store::{Store, Upload, split_url};

#[derive(Debug)]
pub(super) struct VendedStore {
    catalog: Arc<RestCatalog>,
    own: S3Store,
    /// By table. A store outlasts each of its keys, and so do its open uploads.
    vended: Mutex<HashMap<(String, Scope), Arc<S3Store>>>,
    removal_warning: Once,
}

/// What a call found out about its path.
#[derive(Default)]
struct PathFacts {
    is_vended: bool,
    /// The path's table was dropped or moved, so there may never be keys for it again.
    is_abandoned: bool,
    /// The catalog vends keys, but the path is in no table that this process has loaded.
    is_stray: bool,
}

impl RestCatalog {
    fn current_access(&self, table: &str, lease: &AccessLease) -> Result<Arc<TableAccess>, String> {
        Lease::current(&mut lease.lock(), || {
            let loaded = self.fetch_table(table).map_err(|error| error.to_string())?;
            loaded.map(|(_, access)| access).unwrap_or_default().with_expiry()
        })
    }
}

impl VendedStore {
    pub(super) fn new(catalog: Arc<RestCatalog>) -> Self {
        let own = S3Store::new(catalog.s3.clone());
        Self { catalog, own, vended: Mutex::default(), removal_warning: Once::new() }
    }

    /// `path` is one of those in the `scope`.
    fn new_store(&self, table: &str, lease: &AccessLease, scope: &Scope, path: &str) -> S3Store {
        let (catalog, lease) = (self.catalog.clone(), lease.clone());
        let (table, path) = (table.to_owned(), path.to_owned());
        let issue = move || {
            let access = catalog.current_access(&table, &lease)?;
            let keys = access.grant_for(&path).map(|grant| grant.keys.clone());
            keys.ok_or_else(|| format!("it no longer vends any for the table {table}"))
        };
        let signer = self.catalog.client.signer.as_ref();
        let catalog_region = signer.and_then(|signer| signer.options.region.clone());
        // The sink's keys win, since the catalog may know the server by a name that is wrong here.
        self.own.variant(|s3| {
            s3.endpoint = s3.endpoint.take().or(scope.endpoint.clone());
            s3.path_style = s3.path_style.or(scope.path_style);
            s3.aws.region = s3.aws.region.take().or(scope.region.clone()).or(catalog_region);
            s3.aws.issuer = Some(KeyIssuer(Arc::new(issue)));
        })
    }

    fn call_noting<T>(
        &self,
        path: &str,
        facts: &mut PathFacts,
        call: impl FnOnce(&S3Store) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some((table, lease)) = self.catalog.grants.owner_of(path) else {
            // The log does not say which table an earlier run's unfinished file was for.
            facts.is_stray = !self.vended.lock().is_empty();
            return call(&self.own);
        };
        let access = self.catalog.current_access(&table, &lease).map_err(io::Error::other)?;
        facts.is_abandoned = !access.covers(path);
        let Some(grant) = access.grant_for(path) else {
            // The sink's own options may lead to another server, with a bucket of the same name.
            if facts.is_abandoned && self.vended.lock().keys().any(|(name, _)| *name == table) {
                return Err(io::Error::other(format!("the table {table} was dropped or moved")));
            }
            return call(&self.own);
        };
        facts.is_vended = true;
        let store = (self.vended.lock().entry((table.clone(), grant.scope.clone())))
            .or_insert_with(|| self.new_store(&table, &lease, &grant.scope, path).into())
            .clone();
        call(&store).inspect_err(|error| {
            // The keys may have been revoked, or our clock may be slow.
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists)
                && let Some(lease) = &mut *lease.lock()
            {
                lease.cut_short();
            }
        })
    }

    fn call<T>(&self, path: &str, call: impl FnOnce(&S3Store) -> io::Result<T>) -> io::Result<T> {
        self.call_noting(path, &mut PathFacts::default(), call)
    }

    /// A file of a dropped table counts as gone if it cannot be reached, or the sink would wait for it
    /// forever. That is safe, since only a commit delivers events, and a file alone does not.
    fn call_or_gone<T>(
        &self,
        path: &str,
        gone: io::Result<T>,
        call: impl FnOnce(&S3Store) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut facts = PathFacts::default();
        match self.call_noting(path, &mut facts, call) {
            Err(error) if facts.is_abandoned => {
                tracing::debug!(
                    "{path} is given up, since its table was dropped or moved: {error}"
                );
                gone
            }
            result => result,
        }
    }
}

impl Store for VendedStore {
    fn holds(&self, path: &str) -> bool {
        self.own.holds(path)
    }

    fn reach(&self, path: &str) -> io::Result<()> {
        self.call(path, |store| store.reach(path))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        self.call(path, |store| store.create(path))
    }

    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        self.call_or_gone(path, Ok(None), |store| store.len(path))
    }

    fn list(&self, folder: &str) -> io::Result<Option<Vec<String>>> {
        self.call(folder, |store| store.list(folder))
    }

    fn visible_files(&self, path: &str) -> io::Result<Vec<String>> {
        self.call(path, |store| store.visible_files(path))
    }

    fn read_tail(&self, path: &str, bytes: usize) -> io::Result<Option<Vec<u8>>> {
        self.call(path, |store| store.read_tail(path, bytes))
    }

    fn download(&self, path: &str, out: &mut dyn Write) -> io::Result<()> {
        self.call(path, |store| store.download(path, out))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.own.rename(from, to)
    }

    fn publish(&self, temporary: &str, receipt: &str, path: &str) -> io::Result<()> {
        let gone = Err(ErrorKind::NotFound.into());
        self.call_or_gone(path, gone, |store| store.publish(temporary, receipt, path))
    }

    fn put_new(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.call(path, |store| store.put_new(temporary, path, bytes))
    }

    /// Where the user cannot get the right to remove a file, it stays behind. No query reads it.
    fn remove(&self, path: &str) -> io::Result<()> {
        let mut facts = PathFacts::default();
        let Err(error) = self.call_noting(path, &mut facts, |store| store.remove(path)) else {
            return Ok(());
        };
        let is_managed = facts.is_vended || split_url(path).is_some_and(|it| is_table_bucket(it.0));
        let is_denied =
            matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported);
        if !(facts.is_abandoned || facts.is_stray || (is_managed && is_denied)) {
            return Err(error);
        }
        self.removal_warning.call_once(|| {
            tracing::warn!("cannot remove {path}, so it stays behind, as may others: {error}");
        });
        Ok(())
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.own.sync_folder(folder)
    }

    fn sync_ancestors(&self, folder: &str, synced: &mut HashSet<String>) -> io::Result<()> {
        self.own.sync_ancestors(folder, synced)
    }

    fn concurrency(&self) -> usize {
        self.own.concurrency()
    }
}
