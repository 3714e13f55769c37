//! The keys of a source of type `tail`.

use std::sync::Arc;

use logweir_sinks::settings::Section;
use logweir_sinks::settings::values::{self, choice};

use super::{NamedFiles, TailGroup, TailOptions, TailSource};
use crate::Result;
use crate::source::shared::files::keys::read_options;
use crate::source::{AnySource, OwnFiles, SourceSettings};

impl SourceSettings for TailSource {
    fn origin(&self) -> String {
        self.patterns.to_string()
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(self.clone()))
    }

    fn would_read(&self, files: &OwnFiles) -> bool {
        self.patterns.match_any(files)
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut options = TailOptions::new(table.list("paths")?);
    options.base_dir = table.base_dir().into();
    options.groups = table.table_list("groups")?.into_iter().map(group).collect::<Result<_>>()?;
    options.exclude = table.list("exclude")?;
    table.set("start_at", &mut options.starts_at_end, |text| {
        choice(text, &[("beginning", false), ("end", true)])
    })?;
    options.flume_position_file = table.value("flume_position_file", values::text)?.map(Into::into);
    table.set("unfinished_line_timeout", &mut options.unfinished_line_timeout, |text| {
        values::or_off(text, values::duration)
    })?;
    table.set("rotated_timeout", &mut options.rotated_timeout, values::timeout)?;
    table.set("max_open_files", &mut options.open_files_max, values::positive::<usize>)?;
    options.read = read_options(table)?;
    table.finish()?;
    Ok(Arc::new(TailSource::new(options)?))
}

fn group(mut table: Section<'_>) -> Result<TailGroup> {
    let paths = table.list("paths")?;
    let (dir, pattern) = (table.value("dir", values::text)?, table.value("pattern", values::text)?);
    let headers = table.table("headers")?.map(|headers| headers.entries()).transpose()?;
    table.finish()?;
    let named = match (dir, pattern) {
        (None, None) if !paths.is_empty() => None,
        (dir, pattern) => Some(NamedFiles {
            dir: table.require("dir", dir, "\"/var/log/app\"")?.into(),
            pattern: table.require("pattern", pattern, r"'.*\.log'")?,
        }),
    };
    Ok(TailGroup { paths, named, headers: headers.unwrap_or_default() })
}
