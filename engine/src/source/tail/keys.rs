//! The keys of a source of type `tail`, and those that `spooldir` shares with it.

use std::path::Path;
use std::sync::Arc;

use super::section::Section;
use super::sources::SourceSettings;
use super::values::{self, choice};
use crate::source::{AnySource, OwnFiles, label_of_charset};
use crate::{FileReadOptions, LongLines, Multiline, Result, TailGroup, TailOptions, TailSource};

impl SourceSettings for TailSource {
    fn origin(&self) -> String {
        TailSource::origin(self)
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(self.clone()))
    }

    fn would_read(&self, files: &OwnFiles) -> bool {
        TailSource::would_read(self, files)
    }
}

pub(super) fn read(table: &mut Section<'_>, base_dir: &Path) -> Result<Arc<dyn SourceSettings>> {
    let mut options = TailOptions::new(table.list("paths")?);
    options.base_dir = base_dir.into();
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
    options.read = reading(table)?;
    table.finish()?;
    Ok(Arc::new(TailSource::new(options).map_err(|error| table.locate(error))?))
}

fn group(mut table: Section<'_>) -> Result<TailGroup> {
    let paths = table.list("paths")?;
    let (dir, pattern) = (table.value("dir", values::text)?, table.value("pattern", values::text)?);
    let headers = table.table("headers")?.map(|headers| headers.entries()).transpose()?;
    table.finish()?;
    let named = match (dir, pattern) {
        (None, None) if !paths.is_empty() => None,
        (dir, pattern) => Some((
            table.require("dir", dir, "\"/var/log/app\"")?.into(),
            table.require("pattern", pattern, r"'.*\.log'")?,
        )),
    };
    Ok(TailGroup { paths, named, headers: headers.unwrap_or_default() })
}

pub(super) fn reading(table: &mut Section<'_>) -> Result<FileReadOptions> {
    let mut read = FileReadOptions::default();
    table.set("encoding", &mut read.encoding, values::text)?;
    if let Some(name) = table.value("charset", values::text)? {
        if read.encoding.is_some() {
            return Err(table.error("charset", "it is another name for `encoding`; give only that"));
        }
        read.encoding = Some(label_of_charset(&name).map_err(|error| table.locate(error))?);
    }
    table.set("file_header", &mut read.file_header, values::text)?;
    table.set("basename_header", &mut read.basename_header, values::text)?;
    table.set("offset_header", &mut read.offset_header, values::text)?;
    table.set("poll_interval", &mut read.poll_interval, values::timeout)?;
    table.set("max_line_size", &mut read.line_bytes_max, |text| {
        values::size_from::<usize>(text, 4)
    })?;
    table.set("max_line_chars", &mut read.line_chars_max, |text| {
        values::or_off(text, values::count::<usize>)
    })?;
    table.set("long_lines", &mut read.long_lines, |text| {
        use LongLines::{Drop, Split, Truncate};
        choice(text, &[("split", Split), ("truncate", Truncate), ("drop", Drop)])
    })?;
    table.set("keep_blank_lines", &mut read.keeps_blank_lines, values::boolean)?;
    table.set("keep_cr", &mut read.keeps_cr, values::boolean)?;
    if let Some(mut multiline) = table.table("multiline")? {
        let start = multiline.value("start", values::text)?.map(Multiline::Start);
        let continues = multiline.value("continues", values::text)?.map(Multiline::Continues);
        multiline.set("timeout", &mut read.multiline_timeout, values::timeout)?;
        multiline.finish()?;
        if start.is_some() && continues.is_some() {
            return Err(multiline.error("continues", "give either this or `start`"));
        }
        read.multiline = Some(multiline.require("start", start.or(continues), r"'^\S'")?);
    }
    Ok(read)
}
