//! The Iceberg sink's options once they are checked.

use std::path::Path;
use std::sync::Arc;

use logweir_wal::Clock;

use super::IcebergOptions;
use super::catalog::rest::RestCatalog;
use super::catalog::{Catalog, FolderCatalog};
use super::partition_term::PartitionTerm;
use super::tables::IcebergTables;
use crate::common::without_links;
use crate::event::template::split_base;
use crate::sink::files::catalog::{CatalogSettings, CatalogTables};
use crate::store::{Stores, split_url};
use crate::table::Definition;
use crate::{Error, FileSinkOptions, Result, Store};

#[derive(Debug)]
pub(super) struct IcebergSettings {
    pub location: String,
    /// `None` for a folder. All runs share it, so that they share its tokens.
    rest: Option<Arc<RestCatalog>>,
    pub partition: Option<Vec<PartitionTerm>>,
    pub upkeep: Option<bool>,
    pub keep_snapshots: usize,
}

impl IcebergSettings {
    pub(super) fn new(options: &IcebergOptions) -> Result<Self> {
        let catalog = options.catalog.trim();
        let scheme = catalog.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        let (location, rest) = match scheme.as_deref() {
            Some("http" | "https") => {
                let rest = RestCatalog::new(catalog, &options.rest, &options.files.store_options)?;
                (rest.url(), Some(rest))
            }
            Some(scheme @ ("s3" | "s3a" | "thrift")) => {
                let problem = format!(
                    "`{scheme}://` cannot hold a catalog; give a local folder, a folder on HDFS, or the URL of a REST catalog"
                );
                return Err(Error::setting("catalog", problem));
            }
            _ => {
                options.rest.refuse_for_folder()?;
                (absolute_folder(catalog, &options.files.base_dir)?, None)
            }
        };
        let parse = |terms: &Vec<String>| {
            PartitionTerm::parse_all(terms).map_err(|problem| Error::setting("partition", problem))
        };
        let partition = options.partition.as_ref().map(parse).transpose()?;
        Ok(Self {
            location,
            rest,
            partition,
            upkeep: options.upkeep,
            keep_snapshots: options.keep_snapshots.max(1),
        })
    }

    pub(super) fn vended_store(&self) -> Option<Arc<dyn Store>> {
        self.rest.as_ref()?.vended_store()
    }
}

/// The folder in the one spelling that its tables record.
fn absolute_folder(catalog: &str, base_dir: &Path) -> Result<String> {
    if catalog.is_empty() {
        return Err(Error::setting(
            "catalog",
            "it is empty; give a folder such as `lake`, or a URL",
        ));
    }
    let (mut folder, rest) = split_base(catalog, base_dir).map_err(|error| match error {
        Error::Setting { problem, .. } => Error::setting("catalog", problem),
        error => error,
    })?;
    for name in rest.split('/').filter(|name| !["", "."].contains(name)) {
        folder = format!("{folder}/{name}");
    }
    if split_url(&folder).is_none() && folder.split('/').any(|name| name == "..") {
        folder = without_links(folder.as_ref()).to_string_lossy().into();
    }
    Ok(folder)
}

impl CatalogSettings for IcebergSettings {
    fn location(&self) -> &str {
        &self.location
    }

    fn folder(&self) -> Option<&str> {
        self.rest.is_none().then_some(&self.location)
    }

    fn open(
        &self,
        options: &FileSinkOptions,
        blank: &Definition,
        stores: Stores,
        clock: Arc<dyn Clock>,
        store: Arc<dyn Store>,
        mark: u64,
    ) -> Arc<dyn CatalogTables> {
        let catalog: Arc<dyn Catalog> = match &self.rest {
            Some(rest) => rest.clone(),
            None => Arc::new(FolderCatalog {
                root: self.location.clone(),
                store,
                clock: clock.clone(),
                mark: mark.into(),
            }),
        };
        Arc::new(IcebergTables::new(self, catalog, options, blank, stores, clock))
    }
}
