//! The keys of a sink of type `iceberg`.

use std::sync::Arc;

use super::{IcebergOptions, RestOptions};
use crate::format::keys::FormatKeys;
use crate::settings::Section;
use crate::settings::values::{self, or_off};
use crate::sink::files::keys::read_common;
use crate::{FileSinkOptions, Result, SinkSettings};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let mut options = IcebergOptions::new("", "");
    options.files.base_dir = table.base_dir().into();
    let catalog = table.value("catalog", values::text)?;
    let name = table.value("table", values::text)?;
    let format = FormatKeys::read(table)?;
    let partition = table.list("partition")?;
    options.partition = table.has("partition").then_some(partition);
    table.set("commit_interval", &mut options.commit_interval, values::timeout)?;
    table
        .set("file_size", &mut options.files.roll.size_bytes, |text| or_off(text, values::size))?;
    table.set("upkeep", &mut options.upkeep, values::boolean)?;
    table.set("keep_snapshots", &mut options.keep_snapshots, values::positive::<usize>)?;
    options.rest = RestOptions::read(table)?;
    read_common(table, &mut options.files)?;
    table.finish()?;

    options.catalog = table.require("catalog", catalog, "\"lake\"")?;
    options.table = table.require("table", name, "\"logs.web\"")?;
    options.files.format = format.or_format("parquet").build()?;
    Ok(Arc::new(FileSinkOptions::try_from(options)?))
}
