//! The keys of a source of type `spooldir`.

use std::sync::Arc;

use logweir_sinks::settings::Section;
use logweir_sinks::settings::values::{self, choice};

use super::{SpoolOptions, SpoolOrder, SpoolSource, WhenDone};
use crate::Result;
use crate::source::shared::files::keys::read_options;
use crate::source::{AnySource, BadBytes, OwnFiles, SourceSettings};

impl SourceSettings for SpoolSource {
    fn origin(&self) -> String {
        self.folder.options.dir.display().to_string()
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(self.clone()))
    }

    fn would_read(&self, files: &OwnFiles) -> bool {
        self.folder.would_list(files)
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let dir = table.value("dir", values::path(table.base_dir()))?;
    let mut options = SpoolOptions::new(dir.clone().unwrap_or_default());
    table.set("recursive", &mut options.is_recursive, values::boolean)?;
    table.set("include", &mut options.include, values::text)?;
    table.set("ignore", &mut options.ignore, values::text)?;
    table.set("order", &mut options.order, |text| {
        use SpoolOrder::{Oldest, Random, Youngest};
        choice(text, &[("oldest", Oldest), ("youngest", Youngest), ("random", Random)])
    })?;
    table.set("when_done", &mut options.when_done, |text| {
        use WhenDone::{Delete, Keep, Rename};
        choice(text, &[("rename", Rename), ("delete", Delete), ("keep", Keep)])
    })?;
    table.set("suffix", &mut options.suffix, values::text)?;
    table.set("settle_time", &mut options.settle_time, values::duration)?;
    table.set("on_bad_bytes", &mut options.bad_bytes, |text| {
        use BadBytes::{Ignore, Keep, Replace};
        choice(text, &[("replace", Replace), ("ignore", Ignore), ("keep", Keep)])
    })?;
    options.read = read_options(table)?;
    table.finish()?;
    table.require("dir", dir, "\"incoming\"")?;
    Ok(Arc::new(SpoolSource::new(options)?))
}
