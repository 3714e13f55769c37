//! The keys that the sources of lines share.

use logweir_sinks::settings::{Section, values};

use super::{LineEnd, LineOptions, LongLines, SenderHeaders};
use crate::Result;

/// Which sources' keys to read. The two groups name two of the same options differently.
#[derive(Clone, Copy)]
pub(crate) enum LineKeys {
    /// `tcp`, `udp`, `exec` and `stdin`, with `on_long_line` and `line_end`.
    Streams,
    /// `tail` and `spooldir`, with `long_lines` and `keep_cr`.
    Files,
}

const LONG_LINES: &[(&str, LongLines)] =
    &[("split", LongLines::Split), ("truncate", LongLines::Truncate), ("drop", LongLines::Drop)];
const LINE_ENDS: &[(&str, LineEnd)] =
    &[("crlf", LineEnd::CrLf), ("lf", LineEnd::Lf), ("any", LineEnd::Any)];

pub(crate) fn line_options(table: &mut Section<'_>, keys: LineKeys) -> Result<LineOptions> {
    let mut lines = LineOptions::default();
    let (bytes_min, long_lines_key) = match keys {
        LineKeys::Streams => {
            table.set("line_end", &mut lines.line_end, |text| values::choice(text, LINE_ENDS))?;
            (1, "on_long_line")
        }
        LineKeys::Files => {
            if table.value("keep_cr", values::boolean)? == Some(true) {
                lines.line_end = LineEnd::Lf;
            }
            (4, "long_lines")
        }
    };
    table.set("max_line_size", &mut lines.line_bytes_max, |text| {
        values::size_from::<usize>(text, bytes_min)
    })?;
    table.set(long_lines_key, &mut lines.long_lines, |text| values::choice(text, LONG_LINES))?;
    table.set("encoding", &mut lines.encoding, values::text)?;
    table.set("keep_blank_lines", &mut lines.keep_blank_lines, values::boolean)?;
    lines.checked_encoding()?;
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
