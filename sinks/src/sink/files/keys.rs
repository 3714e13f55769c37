//! The keys of a sink of type `files`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{FileSink, FileSinkOptions, MetastoreOptions, Roll, TableFolders};
use crate::common::local_path;
use crate::format::keys::FormatKeys;
use crate::settings::Section;
use crate::settings::values::{self, choice, or_off};
use crate::store::{self, split_url};
use crate::{DecodeOptions, FileNames, Result, Sink, SinkSettings, TableOptions, TimeOptions};

impl SinkSettings for FileSinkOptions {
    fn destination(&self) -> String {
        if let Some(catalog) = self.catalog() {
            return format!("table {} in {catalog}", self.path);
        }
        let base_dir = if split_url(&self.path).is_some() { Path::new("") } else { &self.base_dir };
        let suffix = self.file_suffix.as_deref().unwrap_or(self.format.extension());
        format!("{}/*{suffix}", local_path(base_dir, &self.path).display())
    }

    fn destination_key(&self) -> String {
        TableFolders::of(self).map(|folders| folders.table()).unwrap_or_default()
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(FileSink::new(self.clone())?))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let mut options = FileSinkOptions::new("").relative_to(table.base_dir());
    let path = table.value("path", values::text)?;
    let mut format = FormatKeys::read(table)?;
    table.set("file_prefix", &mut options.file_prefix, |text| Ok(text.to_owned()))?;
    let styles = [
        ("unique", FileNames::Unique),
        ("flume", FileNames::Flume),
        ("flume-roll", FileNames::FlumeRoll),
        ("flume-roll-time", FileNames::FlumeRollTime),
    ];
    table.set("file_names", &mut options.file_names, |text| choice(text, &styles))?;

    table.set("file_suffix", &mut options.file_suffix, |text| Ok(text.to_owned()))?;
    table.set("in_use_prefix", &mut options.in_use_prefix, |text| Ok(text.to_owned()))?;
    table.set("in_use_suffix", &mut options.in_use_suffix, |text| Ok(text.to_owned()))?;
    read_common(table, &mut options)?;
    table.set("round", &mut options.round, |text| or_off(text, values::duration))?;
    if let Some(mut roll_table) = table.table("roll")? {
        read_roll(&mut roll_table, &mut options.roll)?;
    }
    table.set("success_marker", &mut options.success_marker, |text| match text {
        "true" => Ok(Some(Duration::from_secs(600))),
        "false" | "off" => Ok(None),
        delay => values::duration(delay).map(Some),
    })?;
    options.metastore = MetastoreOptions::read(table)?;
    if options.metastore.is_some() {
        format.prefer_codec_for_hive();
    }

    table.finish()?;

    options.path = table.require("path", path, "\"out/dt=%Y-%m-%d\"")?;
    options.format = format.build()?;
    Ok(Arc::new(options))
}

/// Reads the keys that the `iceberg` sink has too.
pub(crate) fn read_common(table: &mut Section<'_>, options: &mut FileSinkOptions) -> Result<()> {
    table.set("missing_value", &mut options.missing_value, |text| Ok(text.to_owned()))?;
    options.store_options = store::keys::read(table)?;
    options.decoding = DecodeOptions::read(table)?;
    options.tables = TableOptions::read(table)?;
    options.time = TimeOptions::read(table)?;
    table.set("max_open_files", &mut options.open_files_max, values::count::<usize>)?;
    table.set("memory", &mut options.memory_bytes, |text| values::size_from::<usize>(text, 1 << 20))
}

fn read_roll(table: &mut Section<'_>, roll: &mut Roll) -> Result<()> {
    table.set("interval", &mut roll.interval, |text| or_off(text, values::duration))?;
    table.set("size", &mut roll.size_bytes, |text| or_off(text, values::size))?;
    table.set("body_size", &mut roll.body_bytes, |text| or_off(text, values::size))?;
    table.set("count", &mut roll.count, |text| or_off(text, values::count::<u64>))?;
    table.set("idle", &mut roll.idle, |text| or_off(text, values::duration))?;
    table.finish()
}
