//! The file sink's options.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::Event;

use super::MetastoreOptions;
use super::catalog::CatalogSettings;
use crate::format::Orc;
use crate::publish::InUse;
use crate::store::StoreOptions;
use crate::{DecodeOptions, FileNames, Format, Store, TableOptions, TimeOptions};

/// The options of [`FileSink::new`](crate::FileSink::new).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileSinkOptions {
    /// The folder, as a template: `out/dt=%Y-%m-%d/service=%{service}`. It may start with
    /// `hdfs://host` or `s3://bucket`.
    pub path: String,
    /// The folder in which a relative `path` starts. Default: the current directory.
    pub base_dir: PathBuf,
    /// The start of each file's name, as a template. Default: `part`.
    pub file_prefix: String,
    /// The part of a file's name between its prefix and its suffix. Default: [`FileNames::Unique`].
    pub file_names: FileNames,
    /// The end of each file's name. Default: the format's extension.
    pub file_suffix: Option<String>,
    /// The prefix of a file's name until it is published, except on S3. Default: `.`.
    pub in_use_prefix: String,
    /// The suffix of a file's name until it is published, except on S3. Default: `.tmp`.
    pub in_use_suffix: String,
    /// What a missing or empty value becomes in a path. Default: `__HIVE_DEFAULT_PARTITION__`.
    pub missing_value: Option<String>,
    /// The format of the files. Default: ORC with zstd.
    pub format: Arc<dyn Format>,
    /// The options of the built-in stores, HDFS and S3.
    pub store_options: StoreOptions,
    /// A store of your own, for the paths that it [holds](Store::holds). It takes precedence over the
    /// built-in stores. Default: none.
    pub store: Option<Arc<dyn Store>>,
    /// How bodies become fields. Default: each is a JSON object.
    pub decoding: DecodeOptions,
    /// The columns of the tables. Default: they are inferred.
    pub tables: TableOptions,
    /// The bytes of backlog that inference reads before it makes a column final. Default: 256 MiB.
    pub look_ahead_bytes: u64,
    /// Events that inference should see although they are not in the log yet. Default: none.
    pub preview: Option<Arc<dyn Preview>>,
    /// How the time of an event is found. Default: its `timestamp` header or else the time
    /// received, in UTC.
    pub time: TimeOptions,
    /// Rounds the time of escapes down to a multiple of this, within its minute, hour or day.
    /// Default: no rounding.
    pub round: Option<Duration>,
    /// When a file is published. Default: after 5 minutes, or at 256 MiB.
    pub roll: Roll,
    /// Writes `_SUCCESS` into a time partition this long after both its end and its latest event.
    /// Default: no markers.
    pub success_marker: Option<Duration>,
    /// The table in a Hive Metastore that the sink creates, and keeps up to date. Default: none.
    pub metastore: Option<MetastoreOptions>,
    /// How often to probe the destination while files are open, so that its failure is reported
    /// before they roll. Default: 10 seconds.
    pub watch_interval: Option<Duration>,
    /// The most files that stay open, besides one that is being published. Default: 256.
    pub open_files_max: usize,
    /// The memory that unpublished files, schemas and decoding share. An event that would need more
    /// than three quarters of it has its large values rescued, or is a dead letter. Default: 256 MiB.
    ///
    /// The least is 16 KiB, with which a test can make a few events spill. The key `memory` asks for
    /// 1 MiB, since a smaller number there has most likely lost its unit.
    pub memory_bytes: usize,
    /// With a catalog, `path` is the name of a table in it.
    pub(crate) catalog: Option<Arc<dyn CatalogSettings>>,
}

impl FileSinkOptions {
    /// The defaults, for files under `path`.
    pub fn new(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            base_dir: PathBuf::new(),
            file_prefix: "part".into(),
            file_names: FileNames::default(),
            file_suffix: None,
            format: Arc::new(Orc::default()),
            in_use_prefix: InUse::default().prefix,
            in_use_suffix: InUse::default().suffix,
            store_options: StoreOptions::default(),
            missing_value: None,
            store: None,
            decoding: DecodeOptions::default(),
            tables: TableOptions::default(),
            look_ahead_bytes: 256 << 20,
            preview: None,
            time: TimeOptions::default(),
            round: None,
            roll: Roll::default(),
            success_marker: None,
            metastore: None,
            watch_interval: Some(Duration::from_secs(10)),
            open_files_max: 256,
            memory_bytes: 256 << 20,
            catalog: None,
        }
    }

    /// The folder or the URL of the catalog, if these options are for tables in one.
    pub fn catalog(&self) -> Option<&str> {
        self.catalog.as_ref().map(|catalog| catalog.location())
    }

    /// Sets [`base_dir`](Self::base_dir).
    pub fn relative_to(self, base_dir: impl Into<PathBuf>) -> Self {
        Self { base_dir: base_dir.into(), ..self }
    }
}

/// A file is published as soon as it reaches any of these limits. `None` turns a limit off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roll {
    /// The time since the file's first event was taken. Default: 5 minutes.
    pub interval: Option<Duration>,
    /// The file's size in bytes, which is estimated until it is written. Default: 256 MiB.
    pub size_bytes: Option<u64>,
    /// The total size in bytes of the bodies of the file's events. Default: off.
    pub body_bytes: Option<u64>,
    /// The file's number of events. Default: off.
    pub count: Option<u64>,
    /// The time since the file's latest event was taken. Default: off.
    pub idle: Option<Duration>,
}

impl Default for Roll {
    fn default() -> Self {
        Self {
            interval: Some(Duration::from_secs(300)),
            size_bytes: Some(256 << 20),
            body_bytes: None,
            count: None,
            idle: None,
        }
    }
}

/// Shows schema inference events that will be put into the log later.
pub trait Preview: Debug + Send + Sync {
    /// Calls `show` with all of the events, a few megabytes at a time.
    fn preview(&self, show: &mut dyn FnMut(&[Event<'_>]));

    /// Whether all of the events have been put into the log. Until then no marker is written.
    fn is_all_in_log(&self) -> bool {
        false
    }
}
