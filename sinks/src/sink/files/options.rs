//! The file sink's settings, as given and as checked.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Disk, Event};
use parking_lot::Mutex;

use super::steady_time::SteadyTime;
use super::tally::TableRemedies;
use super::{Budget, TallyHandle};
use crate::event::decode::{Decode, DecodeOptions};
use crate::event::event_time::EventTime;
use crate::event::template::Template;
use crate::format::Orc;
use crate::publish::{FileNames, InUse};
use crate::store::{LocalStore, StoreOptions, Stores};
use crate::table::{Catalog, Rules, TableOptions, TableSetup};
use crate::{Error, Format, Result, Store, TimeOptions};

/// Settings for [`FileSink::new`](crate::FileSink::new).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileSinkOptions {
    /// The folder, as a template: `out/dt=%Y-%m-%d/service=%{service}`. It may start with
    /// `hdfs://host` or `s3://bucket`.
    pub path: String,
    /// Where a relative path starts. Default: the current directory.
    pub base_dir: PathBuf,
    /// The start of each file's name, as a template. Default: `part`.
    pub file_prefix: String,
    /// What follows it. Default: [`FileNames::Unique`].
    pub file_names: FileNames,
    /// The end of each file's name. Default: the format's extension.
    pub file_suffix: Option<String>,
    /// What stands before a file's name until it is published, except on S3. Default: `.`.
    pub in_use_prefix: String,
    /// What stands after it until then. Default: `.tmp`.
    pub in_use_suffix: String,
    /// What a missing or empty value is in a path. Default: `__HIVE_DEFAULT_PARTITION__`.
    pub missing_value: Option<String>,
    /// Default: ORC with zstd.
    pub format: Arc<dyn Format>,
    /// Settings for HDFS and S3.
    pub store_options: StoreOptions,
    /// A store of your own, which is asked before the built-in ones. Default: none.
    pub store: Option<Arc<dyn Store>>,
    /// How bodies become fields. Default: each is a JSON object.
    pub decoding: DecodeOptions,
    /// The columns of the tables. Default: they are inferred.
    pub tables: TableOptions,
    /// How much of the log's backlog inference reads before it settles a column. Default: 256 MiB.
    pub look_ahead_bytes: u64,
    /// Events that inference should see although they are not in the log yet. Default: none.
    pub preview: Option<Arc<dyn Preview>>,
    /// How the time of an event is found. Default: its `timestamp` header or else the time
    /// received, in UTC.
    pub time: TimeOptions,
    /// Rounds the time of escapes down, within its minute, hour or day. Default: no rounding.
    pub round: Option<Duration>,
    /// When a file is published.
    pub roll: Roll,
    /// Writes `_SUCCESS` into a time partition this long after both its end and its latest event.
    /// Default: no markers.
    pub success_marker: Option<Duration>,
    /// How often to look at the destination while files are open, so that its failure is reported
    /// before they roll. Default: 10 seconds.
    pub watch_interval: Option<Duration>,
    /// The most files that stay open, besides one that is being published. Default: 256.
    pub open_files_max: usize,
    /// The memory that unpublished files, schemas and decoding share. An event that would need more
    /// than three quarters of it has its large values rescued, or is a dead letter. Default: 256 MiB.
    pub memory_bytes: usize,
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
            watch_interval: Some(Duration::from_secs(10)),
            open_files_max: 256,
            memory_bytes: 256 << 20,
        }
    }

    /// Sets [`base_dir`](Self::base_dir).
    pub fn relative_to(self, base_dir: impl Into<PathBuf>) -> Self {
        Self { base_dir: base_dir.into(), ..self }
    }
}

/// A file is published as soon as any of these is reached. `None` turns one off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roll {
    /// The time since its first event was taken. Default: 5 minutes.
    pub interval: Option<Duration>,
    /// Its size, which is estimated until it is written. Default: 256 MiB.
    pub size_bytes: Option<u64>,
    /// The total size of its events' bodies. Default: off.
    pub body_bytes: Option<u64>,
    /// Its number of events. Default: off.
    pub count: Option<u64>,
    /// The time since its latest event was taken. Default: off.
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
    /// Calls `show` with all of them, a few megabytes at a time.
    fn preview(&self, show: &mut dyn FnMut(&[Event<'_>]));

    /// Whether all of them have been put into the log. Until then no partition is complete.
    fn is_all_in_log(&self) -> bool {
        false
    }
}

pub(super) struct Settings {
    pub options: FileSinkOptions,
    pub template: Template,
    pub rules: Arc<Rules>,
    /// Holds the declared schemas. Each run starts from a copy.
    pub catalog: Catalog,
    pub time: EventTime,
    pub suffix: String,
    pub in_use: InUse,
    /// A longer stem would leave the store no room for the rest of a file's name, or for a marker.
    pub stem_bytes_max: usize,
    pub stores: Stores,
    pub tally: TallyHandle,
    pub remedies: TableRemedies,
    /// It is kept here so that a run which starts over after a failure still knows of a jump.
    pub steady_time: Mutex<SteadyTime>,
}

impl Settings {
    pub(super) fn new(options: FileSinkOptions) -> Result<Self> {
        options.time.check_one_origin()?;
        let mut time = EventTime::new(&options.time)?;
        let mut template = Template::new(
            &options.path,
            &options.file_prefix,
            &options.base_dir,
            time.reader.zone.clone(),
            options.round,
        )?;
        template.missing_value.clone_from(&options.missing_value);
        if options.success_marker.is_some() {
            template.track_periods()?;
        }
        let suffix =
            options.file_suffix.as_deref().unwrap_or(options.format.extension()).to_owned();
        let (root, stores) =
            (template.root(), Stores::new(options.store.clone(), &options.store_options));
        let path_rules = stores.path_rules(&root)?;
        let in_use = match path_rules.hides_unfinished_files {
            // No reader sees an unfinished upload, and the store knows one by this name.
            true => InUse::default(),
            false => InUse {
                prefix: options.in_use_prefix.clone(),
                suffix: options.in_use_suffix.clone(),
                is_contested: options.file_names != FileNames::Unique,
            },
        };
        let around_name = [in_use.prefix.as_str(), &in_use.suffix].concat();
        let stem_bytes_max = path_rules
            .bytes_max
            .saturating_sub(options.file_names.bytes_max() + suffix.len() + around_name.len());
        let Roll { size_bytes, count, .. } = options.roll;
        let problems = [
            (
                options.file_prefix.is_empty()
                    && matches!(options.file_names, FileNames::Unique | FileNames::Flume),
                "file_prefix",
                "it is empty; start the names with a letter",
            ),
            (
                around_name.is_empty()
                    || around_name.contains(['/', '\0'])
                    || around_name.len() + suffix.len() > 57,
                "in_use_suffix",
                "it keeps unfinished files apart from whole ones; give it or `in_use_prefix` a few characters, without a slash",
            ),
            (
                !path_rules.allows_colon && template.has_colon(),
                "path",
                "HDFS allows no `:` in a name; remove it from the path and the file prefix",
            ),
            (
                template.stem_bytes_min() > stem_bytes_max,
                "path",
                "with a file's name it is longer than its store allows; shorten it",
            ),
            (
                suffix.contains(['/', '\0']) || suffix.len() > 40,
                "file_suffix",
                "give at most 40 bytes, without a slash",
            ),
            (
                [size_bytes, count, options.roll.body_bytes].contains(&Some(0)),
                "roll",
                "a file holds at least one event; give more than 0",
            ),
            (options.open_files_max == 0, "max_open_files", "give 1 or more"),
            (options.memory_bytes < 1 << 14, "memory", "give at least 16KiB"),
        ];
        if let Some((_, key, problem)) = problems.into_iter().find(|(applies, ..)| *applies) {
            return Err(Error::setting(key, problem));
        }
        let budget = Budget(options.memory_bytes);
        let setup = TableSetup {
            tables: &options.tables,
            decoding: &options.decoding,
            time: &options.time,
            format: &*options.format,
            template: &template,
            schemas_bytes_max: budget.schemas(),
            cache_bytes_max: budget.parsed_schemas(),
        };
        let rules = Arc::new(Rules::new(&setup, time.reader.clone())?);
        let catalog = Catalog::new(&setup, rules.clone())?;
        time.reads_header &= template.uses_time();
        Ok(Self {
            options,
            template,
            rules,
            catalog,
            time,
            suffix,
            in_use,
            stem_bytes_max,
            stores,
            tally: TallyHandle::default(),
            remedies: TableRemedies::default(),
            steady_time: Mutex::default(),
        })
    }

    pub(super) fn budget(&self) -> Budget {
        Budget(self.options.memory_bytes)
    }

    /// The store that holds the destination.
    pub(super) fn store(&self, disk: Arc<dyn Disk>) -> Arc<dyn Store> {
        let remote = self.stores.holding(&self.template.root()).cloned();
        remote.unwrap_or(Arc::new(LocalStore(disk)))
    }

    /// Equal for two settings whose files can replace each other. Intents store this text, and a
    /// later release compares it, so its spelling must never change.
    pub(super) fn layout(&self) -> String {
        let decode = match self.options.decoding.decode {
            Decode::Json => "Json",
            Decode::Text => "Text",
            Decode::Regex => "Regex",
            Decode::Delimited => "Delimited",
        };
        format!("{} {decode} {}", self.options.format.extension(), self.template.pattern())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_layout_is_spelled_as_released() {
        for (decode, expected) in [
            (Decode::Json, ".orc Json dt=%Y"),
            (Decode::Text, ".orc Text dt=%Y"),
            (Decode::Regex, ".orc Regex dt=%Y"),
            (Decode::Delimited, ".orc Delimited dt=%Y"),
        ] {
            let mut options = FileSinkOptions::new("out/dt=%Y");
            options.decoding.decode = decode;
            options.decoding.pattern = (decode == Decode::Regex).then(|| "(?<a>.)".into());
            if decode == Decode::Delimited {
                options.decoding.fields = vec!["a".into()];
            }
            assert_eq!(Settings::new(options).unwrap().layout(), expected);
        }
    }
}
