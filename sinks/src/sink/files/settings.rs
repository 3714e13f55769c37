//! The file sink's options once they are checked, with what follows from them.

use std::sync::Arc;

use logweir_wal::Disk;
use parking_lot::Mutex;

use super::budget::Budget;
use super::catalog::CatalogTables;
use super::metastore::MetastoreTable;
use super::steady_time::SteadyTime;
use super::tally::TableRemedies;
use crate::event::event_time::EventTime;
use crate::event::template::Template;
use crate::publish::InUse;
use crate::store::{LocalStore, Stores};
use crate::table::{TableRegistry, TableRules, TableSetup};
use crate::{Decode, Error, FileNames, FileSinkOptions, Result, Roll, Store, TallyHandle};
use logweir_wal::Clock;

/// What all runs of one sink share.
pub(super) struct FileSettings {
    pub options: FileSinkOptions,
    pub template: Template,
    pub rules: Arc<TableRules>,
    /// Holds the declared schemas. Each run starts from a copy.
    pub registry: TableRegistry,
    pub budget: Budget,
    pub time: EventTime,
    pub suffix: String,
    pub in_use: InUse,
    /// A longer stem would leave the store no room for the rest of a file's name, or for a marker.
    pub stem_bytes_max: usize,
    pub stores: Stores,
    pub metastore: Option<Arc<MetastoreTable>>,
    pub tally: TallyHandle,
    pub remedies: TableRemedies,
    /// It is kept here so that a jump of the clock is remembered when a failure restarts the sink.
    pub steady_time: Mutex<SteadyTime>,
}

impl FileSettings {
    pub(super) fn new(options: FileSinkOptions) -> Result<Self> {
        options.time.check_one_origin()?;
        let mut time = EventTime::new(&options.time)?;
        let (path, zone) = (&options.path, time.reader.zone.clone());
        let mut template = match &options.catalog {
            Some(catalog) => {
                Template::for_tables(path, catalog.folder().unwrap_or_default(), zone)?
            }
            None => {
                Template::new(path, &options.file_prefix, &options.base_dir, zone, options.round)?
            }
        };
        template.missing_value.clone_from(&options.missing_value);
        if options.success_marker.is_some() {
            template.track_periods()?;
        }
        let suffix =
            options.file_suffix.as_deref().unwrap_or(options.format.extension()).to_owned();
        let stores = Stores::new(options.store.clone(), &options.store_options);
        let path_rules = stores.path_rules(&template.root())?;
        let mut in_use = InUse::default();
        // On S3 no reader sees an unfinished upload, and the store knows one by the default name.
        if !path_rules.hides_unfinished_files {
            in_use = InUse {
                prefix: options.in_use_prefix.clone(),
                suffix: options.in_use_suffix.clone(),
                is_contested: options.file_names != FileNames::Unique,
            };
        }
        let around_name = [in_use.prefix.as_str(), &in_use.suffix].concat();
        let name_bytes = options.file_names.bytes_max() + suffix.len() + around_name.len();
        let stem_bytes_max = path_rules.bytes_max.saturating_sub(name_bytes);

        let refuse = |key, problem| Err(Error::setting(key, problem));
        let needs_prefix = matches!(options.file_names, FileNames::Unique | FileNames::Flume);
        if needs_prefix && options.file_prefix.is_empty() {
            return refuse("file_prefix", "it is empty; start the names with a letter");
        }
        let is_too_long = around_name.len() + suffix.len() > 57;
        if around_name.is_empty() || around_name.contains(['/', '\0']) || is_too_long {
            let problem = "it keeps unfinished files apart from whole ones; give it or `in_use_prefix` a few characters, without a slash";
            return refuse("in_use_suffix", problem);
        }
        if !path_rules.allows_colon && template.has_colon() {
            let problem =
                "HDFS allows no `:` in a name; remove it from the path and the file prefix";
            return refuse("path", problem);
        }
        if template.stem_bytes_min() > stem_bytes_max {
            let problem = "with a file's name it is longer than its store allows; shorten it";
            return refuse("path", problem);
        }
        if suffix.contains(['/', '\0']) || suffix.len() > 40 {
            return refuse("file_suffix", "give at most 40 bytes, without a slash");
        }
        let Roll { size_bytes, body_bytes, count, .. } = options.roll;
        if [size_bytes, body_bytes, count].contains(&Some(0)) {
            return refuse("roll", "a file holds at least one event; give more than 0");
        }
        if options.open_files_max == 0 {
            return refuse("max_open_files", "give 1 or more");
        }
        if options.memory_bytes < 1 << 14 {
            return refuse("memory", "give at least 16KiB");
        }

        let budget = Budget(options.memory_bytes);
        let setup = TableSetup {
            tables: &options.tables,
            decoding: &options.decoding,
            time: &options.time,
            format: &*options.format,
            template: &template,
            catalog: options.catalog(),
            schemas_bytes_max: budget.schemas(),
            cache_bytes_max: budget.parsed_schemas(),
        };
        let rules = Arc::new(TableRules::new(&setup, time.reader.clone())?);
        let registry = TableRegistry::new(&setup, rules.clone())?;
        time.reads_header &= template.uses_time();
        Ok(Self {
            metastore: MetastoreTable::new(&options, &template)?.map(Arc::new),
            options,
            template,
            rules,
            registry,
            budget,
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

    pub(super) fn open_catalog(
        &self,
        stores: Stores,
        clock: Arc<dyn Clock>,
        store: Arc<dyn Store>,
        mark: u64,
    ) -> Option<Arc<dyn CatalogTables>> {
        Some(self.options.catalog.as_ref()?.open(
            &self.options,
            self.registry.blank(),
            stores,
            clock,
            store,
            mark,
        ))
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
        let kind = self.options.catalog().unwrap_or(self.options.format.extension());
        format!("{kind} {decode} {}", self.template.pattern())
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
            assert_eq!(FileSettings::new(options).unwrap().layout(), expected);
        }
    }
}
