//! The keys that `tail` and `spooldir` share.

use logweir_sinks::settings::{Section, values};

use super::options::{FileReadOptions, Multiline, label_of_charset};
use crate::Result;
use crate::source::shared::lines::keys::{LineKeys, line_options};

pub(crate) fn read_options(table: &mut Section<'_>) -> Result<FileReadOptions> {
    let lines = line_options(table, LineKeys::Files)?;
    let mut read = FileReadOptions { lines, ..Default::default() };
    if let Some(name) = table.value("charset", values::text)? {
        if read.lines.encoding.is_some() {
            let problem = "it is another name for `encoding`; give only that";
            return Err(table.error("charset", problem).into());
        }
        read.lines.encoding = Some(label_of_charset(&name)?);
    }
    table.set("file_header", &mut read.file_header, values::text)?;
    table.set("basename_header", &mut read.basename_header, values::text)?;
    table.set("offset_header", &mut read.offset_header, values::text)?;
    table.set("poll_interval", &mut read.poll_interval, values::timeout)?;
    table.set("max_line_chars", &mut read.line_chars_max, |text| {
        values::or_off(text, values::count::<usize>)
    })?;
    if let Some(mut multiline) = table.table("multiline")? {
        let start = multiline.value("start", values::text)?.map(Multiline::Start);
        let continues = multiline.value("continues", values::text)?.map(Multiline::Continues);
        multiline.set("timeout", &mut read.multiline_timeout, values::timeout)?;
        multiline.finish()?;
        if start.is_some() && continues.is_some() {
            return Err(multiline.error("continues", "give either this or `start`").into());
        }
        read.multiline = Some(multiline.require("start", start.or(continues), r"'^\S'")?);
    }
    Ok(read)
}
