//! Reads and writes the files that a table's metadata names by their URIs.

use std::collections::HashSet;
use std::io::{self, ErrorKind};

use super::catalog::path_of;
use super::spec::{ManifestFile, TableMetadata, read_live_files, read_manifest_list};
use crate::common::error::Context;
use crate::store::Stores;
use crate::{Error, Result};

pub(super) struct TableFiles(pub Stores);

impl TableFiles {
    pub(super) fn read(&self, uri: &str) -> Result<Vec<u8>> {
        let (path, mut bytes) = (path_of(uri), Vec::new());
        self.0
            .holding(path)
            .and_then(|store| store.download(path, &mut bytes))
            .or_store("read", path)?;
        Ok(bytes)
    }

    pub(super) fn len(&self, uri: &str) -> Result<Option<u64>> {
        let path = path_of(uri);
        self.0.holding(path).and_then(|store| store.len(path)).or_store("look for", path)
    }

    /// Writes a new file. No snapshot lists it yet, so it needs no temporary name.
    pub(super) fn write(&self, uri: &str, bytes: &[u8]) -> Result<()> {
        let path = path_of(uri);
        let write = || -> io::Result<()> {
            let mut file = self.0.holding(path)?.create(path)?;
            file.append(bytes)?;
            file.finish()
        };
        write().or_store("write", path)
    }

    /// Makes durable the names in a folder, and the folder's own.
    pub(super) fn sync(&self, folder_uri: &str) -> Result<()> {
        let folder = path_of(folder_uri);
        let store = self.0.holding(folder).or_store("sync", folder)?;
        store
            .sync_folder(folder)
            .and_then(|()| store.sync_ancestors(folder, &mut HashSet::new()))
            .or_store("sync", folder)
    }

    pub(super) fn manifests(&self, list_uri: &str) -> Result<Vec<ManifestFile>> {
        read_manifest_list(&self.read(list_uri)?).or_store("read", list_uri)
    }

    /// The manifests of the snapshot that queries read.
    pub(super) fn current_manifests(&self, table: &TableMetadata) -> Result<Vec<ManifestFile>> {
        let main = table.main().map_err(io::Error::other).or_store("read", &table.location)?;
        main.map_or(Ok(Vec::new()), |snapshot| self.manifests(&snapshot.manifest_list))
    }

    /// Passes on the path of each file that is live in a manifest.
    pub(super) fn live_files(&self, manifest_uri: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        read_live_files(&self.read(manifest_uri)?, |uri| visit(path_of(&uri)))
            .or_store("read", manifest_uri)
    }
}

/// Turns the error for a missing file into `None`.
pub(super) fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Store { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The URI of a table's folder for `data` or for `metadata`.
pub(super) fn folder_uri(table: &TableMetadata, kind: &str) -> String {
    let own = table
        .properties
        .get(&format!("write.{kind}.path"))
        .map(|uri| uri.trim_end_matches('/').into());
    own.unwrap_or_else(|| format!("{}/{kind}", table.location.trim_end_matches('/')))
}

/// The URI of a data file, spelled as the table's location is.
pub(super) fn uri_in(table: &TableMetadata, path: &str) -> String {
    let folder = folder_uri(table, "data");
    let scheme = folder.strip_suffix(path_of(&folder)).filter(|_| path.starts_with('/'));
    format!("{}{path}", scheme.unwrap_or_default())
}
