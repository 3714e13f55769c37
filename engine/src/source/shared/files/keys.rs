//! The keys that `tail` and `spooldir` share.

use logweir_sinks::settings::Section;
use logweir_sinks::settings::values::{self, choice};

use super::{FileReadOptions, LongLines, Multiline, label_of_charset};
use crate::Result;

pub(crate) fn reading(table: &mut Section<'_>) -> Result<FileReadOptions> {
    let mut read = FileReadOptions::default();
    table.set("encoding", &mut read.encoding, values::text)?;
    if let Some(name) = table.value("charset", values::text)? {
        if read.encoding.is_some() {
            return Err(table
                .error("charset", "it is another name for `encoding`; give only that")
                .into());
        }
        read.encoding = Some(label_of_charset(&name)?);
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
            return Err(multiline.error("continues", "give either this or `start`").into());
        }
        read.multiline = Some(multiline.require("start", start.or(continues), r"'^\S'")?);
    }
    Ok(read)
}
