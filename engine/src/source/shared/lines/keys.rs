//! The keys that the sources of lines share.

use logweir_sinks::settings::{Section, values};

use super::{LineEnd, LineOptions, Lines, SenderHeaders};
use crate::Result;

pub(crate) fn lines(table: &mut Section<'_>) -> Result<LineOptions> {
    let mut lines = LineOptions::default();
    table.set("max_line_size", &mut lines.line_bytes_max, |text| {
        values::size_from::<usize>(text, 1)
    })?;
    table.set("on_long_line", &mut lines.drop_long_lines, |text| {
        values::choice(text, &[("split", false), ("drop", true)])
    })?;
    table.set("encoding", &mut lines.encoding, values::text)?;
    table.set("line_end", &mut lines.line_end, |text| {
        values::choice(text, &[("crlf", LineEnd::CrLf), ("lf", LineEnd::Lf), ("any", LineEnd::Any)])
    })?;
    table.set("keep_blank_lines", &mut lines.keep_blank_lines, values::boolean)?;
    Lines::new(&lines)?;
    Ok(lines)
}

pub(crate) fn sender_headers(table: &mut Section<'_>) -> Result<SenderHeaders> {
    Ok(SenderHeaders {
        ip: table.value("sender_ip_header", values::text)?,
        address: table.value("sender_address_header", values::text)?,
        name: table.value("sender_name_header", values::text)?,
        port: table.value("port_header", values::text)?,
    })
}
