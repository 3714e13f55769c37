//! The Iceberg sink's options.

use std::sync::Arc;
use std::time::Duration;

use super::RestOptions;
use super::columns::with_iceberg_types;
use super::settings::IcebergSettings;
use crate::format::{Parquet, TimeUnit};
use crate::{Error, FileSinkOptions, Result};

/// The options of a sink for Iceberg tables. Convert them to [`FileSinkOptions`] with `try_into`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct IcebergOptions {
    /// A folder, local or on HDFS, or the `http://` or `https://` URL of a REST catalog.
    pub catalog: String,
    /// The table's name with its namespace, as a template: `logs.%{service}`.
    pub table: String,
    /// How to reach a REST catalog.
    pub rest: RestOptions,
    /// The partitioning of a new table, such as `day(ts)`, `bucket(16, id)` or `service`. Default:
    /// the day of the time field, if there is one.
    pub partition: Option<Vec<String>>,
    /// The longest time that an event waits for its commit. Default: 1 minute.
    pub commit_interval: Option<Duration>,
    /// Whether to merge manifests and expire snapshots. Default: only in tables that logweir has
    /// created, and not if the catalog does so itself.
    pub upkeep: Option<bool>,
    /// How many of the latest snapshots upkeep leaves. Default: 250.
    pub keep_snapshots: usize,
    /// How events become data files. Its `format` is that of a new table, by default Parquet. Its
    /// `path`, its `roll.interval` and its options for the names of files are not used.
    pub files: FileSinkOptions,
}

impl IcebergOptions {
    /// The defaults, for the tables named by `table` in `catalog`.
    pub fn new(catalog: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            catalog: catalog.into(),
            table: table.into(),
            rest: RestOptions::default(),
            partition: None,
            commit_interval: Some(Duration::from_secs(60)),
            upkeep: None,
            keep_snapshots: 250,
            files: FileSinkOptions {
                format: Arc::new(Parquet::default()),
                ..FileSinkOptions::new("")
            },
        }
    }
}

impl TryFrom<IcebergOptions> for FileSinkOptions {
    type Error = Error;

    /// Checks the options, without touching the catalog.
    fn try_from(options: IcebergOptions) -> Result<Self> {
        match (options.files.format.extension(), options.files.format.time_unit()) {
            (".orc", _) | (".parquet", TimeUnit::Micros) => {}
            (".parquet", _) => {
                return Err(Error::setting("timestamps", "Iceberg has no INT96; leave it out"));
            }
            _ => return Err(Error::setting("format", "a table's files are `parquet` or `orc`")),
        }
        let settings = IcebergSettings::new(&options)?;
        let Self { file_prefix, file_names, file_suffix, success_marker, .. } = Self::new("");
        let mut files = Self {
            path: options.table,
            file_prefix,
            file_names,
            file_suffix,
            success_marker,
            ..options.files
        };
        files.roll.interval = options.commit_interval;
        files.store = files.store.or_else(|| settings.vended_store());
        files.catalog = Some(Arc::new(settings));
        let tables = &mut files.tables;
        for ty in tables
            .schema
            .iter_mut()
            .chain(tables.schemas.values_mut())
            .chain(tables.types.values_mut())
        {
            // The file sink reports a type that does not parse.
            if let Ok(parsed) = ty.parse() {
                *ty = with_iceberg_types(parsed).to_string();
            }
        }
        Ok(files)
    }
}
