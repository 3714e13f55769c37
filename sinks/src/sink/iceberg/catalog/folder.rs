//! A catalog that is only a folder, with the layout of Iceberg's Hadoop catalog.
//!
//! Version N of the table `logs.web` is `logs/web/metadata/vN.metadata.json`, and the highest is in
//! force. A commit creates the next one atomically, and fails if another writer was first.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use logweir_wal::Clock;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::{Catalog, contradiction, path_of, unix_millis};
use crate::Result;
use crate::common::error::Context;
use crate::sink::iceberg::spec::{Commit, NewTable, TableMetadata};
use crate::store::{Store, split_url};

/// The number of the latest version, for readers that do not list the folder.
const HINT: &str = "version-hint.text";
/// A listing is out of date only if other writers have committed since, so few reads fail in a row.
const READS_MAX: usize = 8;

pub(crate) struct FolderCatalog {
    pub root: String,
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    /// Its high half identifies the writer. Its low half differs between runs, and rises with each use.
    pub mark: AtomicU64,
}

/// What a table's metadata folder holds.
#[derive(Default)]
struct Listing {
    /// The name of each version's file.
    versions: BTreeMap<u64, String>,
    names: Vec<String>,
}

impl Listing {
    fn latest(&self) -> u64 {
        self.versions.keys().next_back().copied().unwrap_or(0)
    }
}

impl FolderCatalog {
    fn table_folder(&self, table: &str) -> String {
        format!("{}/{}", self.root, table.replace('.', "/"))
    }

    fn uri_of(&self, path: &str) -> String {
        if split_url(path).is_some() { path.into() } else { format!("file:{path}") }
    }

    fn metadata_folder(&self, table: &str) -> String {
        self.table_folder(table) + "/metadata"
    }

    fn listing(&self, folder: &str) -> Result<Listing> {
        let names = self.store.list(folder).or_store("list", folder)?.unwrap_or_default();
        let version = |name: &String| {
            let number = name.strip_prefix('v')?.strip_suffix(".metadata.json")?;
            Some((number.trim_end_matches(".gz").parse().ok()?, name.clone()))
        };
        Ok(Listing { versions: names.iter().filter_map(version).collect(), names })
    }

    fn read_latest(&self, table: &str) -> Result<(Listing, Option<TableMetadata>)> {
        let folder = self.metadata_folder(table);
        for _ in 0..READS_MAX {
            let listing = self.listing(&folder)?;
            let Some(name) = listing.versions.values().next_back() else {
                if listing
                    .names
                    .iter()
                    .any(|name| !name.starts_with('.') && name.ends_with(".metadata.json"))
                {
                    return Err(contradiction(table)(format!(
                        "{folder} belongs to another catalog; give that catalog's URL as `catalog`"
                    )));
                }
                return Ok((listing, None));
            };
            let path = format!("{folder}/{name}");
            let Some(mut json) = self.store.read_tail(&path, usize::MAX).or_store("read", &path)?
            else {
                continue;
            };
            if name.contains(".gz") {
                let packed = std::mem::take(&mut json);
                flate2::read::GzDecoder::new(&packed[..])
                    .read_to_end(&mut json)
                    .or_store("read", &path)?;
            }
            let metadata = TableMetadata::parse(&json)
                .map_err(|problem| format!("{problem} ({path})"))
                .map_err(contradiction(table))?;
            self.check_location(table, &metadata)?;
            return Ok((listing, Some(metadata)));
        }
        Err(io::Error::other("its latest version keeps vanishing")).or_store("read", &folder)
    }

    /// A table names its files by absolute paths, so upkeep in a copy would delete the original's.
    fn check_location(&self, table: &str, metadata: &TableMetadata) -> Result<()> {
        let (stated, actual) = (path_of(&metadata.location), self.table_folder(table));
        let without_host = |path| Path::new(split_url(path).map_or(path, |(_, rest)| rest));
        let resolved = |path| Path::new(path).canonicalize().ok();
        let is_same = split_url(stated).is_some() == split_url(&actual).is_some()
            && without_host(stated) == without_host(&actual);
        if is_same || resolved(stated).is_some_and(|path| Some(path) == resolved(&actual)) {
            return Ok(());
        }
        Err(contradiction(table)(format!(
            "it was made in {stated} and is now in {actual}, but an Iceberg table cannot be moved or copied as files; put it back, or use another table"
        )))
    }

    fn next_mark(&self) -> u64 {
        self.mark.fetch_add(1, Ordering::Relaxed)
    }

    /// Writes the version after those in `before`. Returns whether it is now in force.
    fn put_version(
        &self,
        folder: &str,
        before: &Listing,
        metadata: &TableMetadata,
    ) -> Result<bool> {
        let (version, mut json) =
            (before.latest() + 1, serde_json::to_vec(metadata).expect("metadata is plain data"));
        // Writers exclude each other only if they spell the name alike.
        let is_packed = metadata
            .property::<String>("write.metadata.compression-codec")
            .is_some_and(|it| it == "gzip");
        let path =
            format!("{folder}/v{version}{}.metadata.json", if is_packed { ".gz" } else { "" });
        if is_packed {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            json = encoder
                .write_all(&json)
                .and_then(|()| encoder.finish())
                .or_store("write", &path)?;
        }
        match self.store.put_new(
            &format!("{folder}/.v{version}-{:016x}.tmp", self.next_mark()),
            &path,
            &json,
        ) {
            // The winner may also have removed our temporary file.
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) =>
            {
                return Ok(false);
            }
            put => put.or_store("write", &path)?,
        }
        // With a later version, only a load can tell whether that builds on ours. If we were very
        // slow, our number may have been free because that version had come and gone.
        let after = self.listing(folder)?;
        if after.latest() == version && version > 1 && !after.versions.contains_key(&(version - 1))
        {
            // The table was dropped meanwhile. Ours would bring it back, or hide its successor.
            self.store
                .remove(&path)
                .and_then(|()| self.store.sync_folder(folder))
                .or_store("remove", &path)?;
            return Ok(false);
        }
        Ok(after.latest() == version)
    }

    /// Removes the versions that the table no longer wants, lowest first.
    fn remove_versions(&self, folder: &str, listing: &Listing, kept: usize) -> io::Result<()> {
        // After a crash the hint may lag, and readers fail if its version is gone.
        let hinted = self.read_hint(folder)?.unwrap_or(u64::MAX);
        let unwanted =
            listing.versions.range(..hinted).take(listing.versions.len().saturating_sub(kept));
        unwanted
            .into_iter()
            .try_for_each(|(_, name)| self.remove_with_checksum(folder, name, listing))
    }

    /// Hadoop keeps a checksum beside a local file, and would apply it to a later file of that name.
    fn remove_with_checksum(&self, folder: &str, name: &str, listing: &Listing) -> io::Result<()> {
        let checksum = format!(".{name}.crc");
        if listing.names.contains(&checksum) {
            self.store.remove(&format!("{folder}/{checksum}"))?;
        }
        self.store.remove(&format!("{folder}/{name}"))
    }

    /// Removes our own, and those of other writers that have lost their race.
    fn remove_temporaries(&self, folder: &str, listing: &Listing) -> io::Result<()> {
        let writer = format!("{:08x}", self.mark.load(Ordering::Relaxed) >> 32);
        let is_useless = |name: &str| {
            let (version, mark) = name.strip_prefix(".v")?.strip_suffix(".tmp")?.split_once('-')?;
            Some(mark.starts_with(&writer) || version.parse::<u64>().ok()? <= listing.latest())
        };
        let names = Vec::from_iter(listing.names.iter().filter(|it| is_useless(it) == Some(true)));
        for name in &names {
            match self.store.remove(&format!("{folder}/{name}")) {
                // It is another user's. It is hidden and small, so it does no harm.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                removed => removed?,
            }
        }
        if names.is_empty() { Ok(()) } else { self.store.sync_folder(folder) }
    }

    fn read_hint(&self, folder: &str) -> io::Result<Option<u64>> {
        let hint = self.store.read_tail(&format!("{folder}/{HINT}"), 32)?;
        Ok(hint.and_then(|hint| String::from_utf8(hint).ok()?.parse().ok()))
    }

    /// Returns whether the hint was right already.
    fn update_hint(&self, folder: &str, listing: &Listing) -> io::Result<bool> {
        let (path, version) = (format!("{folder}/{HINT}"), listing.latest().to_string());
        if self.read_hint(folder).is_ok_and(|hint| hint == Some(listing.latest())) {
            return Ok(true);
        }
        if listing.names.contains(&format!(".{HINT}.crc")) {
            self.remove_with_checksum(folder, HINT, listing)?;
        }
        let temporary = format!("{folder}/.v{version}-{:016x}.tmp", self.next_mark());
        match self.store.put_over(&temporary, &path, version.as_bytes()) {
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) =>
            {
                Ok(false)
            }
            put => put.map(|()| false),
        }
    }
}

impl Catalog for FolderCatalog {
    fn load(&self, table: &str) -> Result<Option<TableMetadata>> {
        Ok(self.read_latest(table)?.1)
    }

    fn create(&self, table: &str, new: &NewTable) -> Result<Option<TableMetadata>> {
        let seed = format!("{table} {} {}", self.next_mark(), self.clock.unix_nanos());
        let uuid =
            uuid::Builder::from_random_bytes(xxh3_128(seed.as_bytes()).to_le_bytes()).into_uuid();
        let location = self.uri_of(&self.table_folder(table));
        let metadata =
            TableMetadata::of_new(new, uuid.to_string(), location, unix_millis(&*self.clock));
        Ok(self
            .put_version(&self.metadata_folder(table), &Listing::default(), &metadata)?
            .then_some(metadata))
    }

    fn commit(&self, table: &str, commit: &Commit) -> Result<Option<TableMetadata>> {
        let (folder, (listing, Some(base))) =
            (self.metadata_folder(table), self.read_latest(table)?)
        else {
            return Ok(None);
        };
        let file = self.uri_of(&format!("{folder}/{}", listing.versions[&listing.latest()]));
        let entry = json!({ "metadata-file": file, "timestamp-ms": base.last_updated_ms });
        let Some(mut metadata) = base.after(commit, unix_millis(&*self.clock)) else {
            return Ok(None);
        };
        let kept =
            metadata.property("write.metadata.previous-versions-max").unwrap_or(100_usize).max(1);
        metadata.edit_list("metadata-log", |log| {
            log.push(entry);
            log.drain(..log.len().saturating_sub(kept));
        });
        // Otherwise power loss could keep this version and drop the manifests that it names.
        self.store.sync_folder(&folder).or_store("sync", &folder)?;
        if !self.put_version(&folder, &listing, &metadata)? {
            return Ok(None);
        }
        if metadata.property("write.metadata.delete-after-commit.enabled") == Some(true)
            && let Err(error) = self.remove_versions(&folder, &listing, kept)
        {
            tracing::debug!("an old version stays in {folder}: {error}");
        }
        Ok(Some(metadata))
    }

    fn list(&self, namespace: &str) -> Result<Vec<String>> {
        let (folder, mut tables) = (self.table_folder(namespace), Vec::new());
        for name in self.store.list(&folder).or_store("list", &folder)?.unwrap_or_default() {
            let table = format!("{namespace}.{name}");
            if !name.contains('.') && self.listing(&self.metadata_folder(&table))?.latest() > 0 {
                tables.push(table);
            }
        }
        tables.sort();
        Ok(tables)
    }

    fn probe(&self) -> Result<()> {
        self.store.reach(&self.root).or_store("reach", &self.root)
    }

    /// It also brings the hint up to date, and removes what a killed writer has left.
    fn make_durable(&self, table: &str) -> Result<()> {
        let folder = self.metadata_folder(table);
        self.store
            .sync_ancestors(&folder, &mut HashSet::new())
            .or_store("sync the folders above", &folder)?;
        // A slower writer may overwrite our hint with an older one, so each looks again afterwards.
        for _ in 0..READS_MAX {
            let listing = self.listing(&folder)?;
            // The hint must not name a version that power loss could still drop.
            self.store.sync_folder(&folder).or_store("sync", &folder)?;
            if listing.latest() == 0
                || self
                    .update_hint(&folder, &listing)
                    .or_store("write the version hint in", &folder)?
            {
                return self.remove_temporaries(&folder, &listing).or_store("tidy", &folder);
            }
        }
        Ok(())
    }

    fn default_location(&self, table: &str) -> Option<String> {
        Some(self.uri_of(&self.table_folder(table)))
    }
}
