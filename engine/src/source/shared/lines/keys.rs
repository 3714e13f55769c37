//! The keys of the sources `tcp`, `udp`, `exec`, `stdin` and `sequence`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::section::Section;
use super::sources::SourceSettings;
use super::{listener, values};
use crate::source::{AnySource, Lines};
use crate::{
    ExecOptions, ExecSource, LineEnd, LineOptions, Result, SenderHeaders, SequenceSource, Source,
    StdinSource, TcpOptions, TcpSource, UdpOptions, UdpSource,
};

/// Settings that are no more than a description and a way to open the source.
struct Opener<Open> {
    origin: String,
    open: Open,
}

impl<Open> std::fmt::Debug for Opener<Open> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.origin)
    }
}

impl<S: Source, Open: Fn() -> Result<S> + Send + Sync> SourceSettings for Opener<Open> {
    fn origin(&self) -> String {
        self.origin.clone()
    }

    fn open(&self) -> Result<AnySource> {
        (self.open)().map(AnySource::new)
    }
}

pub(super) fn settings<S: Source>(
    origin: impl Into<String>,
    open: impl Fn() -> Result<S> + Send + Sync + 'static,
) -> Arc<dyn SourceSettings> {
    Arc::new(Opener { origin: origin.into(), open })
}

fn lines(table: &mut Section<'_>) -> Result<LineOptions> {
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
    Lines::new(&lines).map_err(|error| table.locate(error))?;
    Ok(lines)
}

pub(super) fn sender_headers(table: &mut Section<'_>) -> Result<SenderHeaders> {
    Ok(SenderHeaders {
        ip: table.value("sender_ip_header", values::text)?,
        address: table.value("sender_address_header", values::text)?,
        name: table.value("sender_name_header", values::text)?,
        port: table.value("port_header", values::text)?,
    })
}

/// Reads `listen` as the table's last key.
pub(super) fn finish_with_addresses(table: &mut Section<'_>) -> Result<Vec<String>> {
    let listed = table.list("listen")?;
    table.finish()?;
    table.require("listen", listed.first(), "\"127.0.0.1:5140\"")?;
    let addresses = listed.iter().map(|text| values::address(text));
    addresses.collect::<Result<_, _>>().map_err(|problem| table.error("listen", problem))
}

pub(super) fn tcp(table: &mut Section<'_>, base_dir: &Path) -> Result<Arc<dyn SourceSettings>> {
    let mut options = TcpOptions {
        lines: lines(table)?,
        sender_headers: sender_headers(table)?,
        ..Default::default()
    };
    table.set("acknowledge", &mut options.acknowledge, values::boolean)?;
    listener::read(table, base_dir, &mut options.listener)?;
    let addresses = finish_with_addresses(table)?;
    let origin = format!("lines on TCP {}", addresses.join(", "));
    Ok(settings(origin, move || TcpSource::bind(&addresses, options.clone())))
}

pub(super) fn udp(table: &mut Section<'_>, _: &Path) -> Result<Arc<dyn SourceSettings>> {
    let mut options = UdpOptions {
        lines: lines(table)?,
        sender_headers: sender_headers(table)?,
        ..Default::default()
    };
    table.set("first_line_only", &mut options.first_line_only, values::boolean)?;
    let addresses = finish_with_addresses(table)?;
    let origin = format!("lines on UDP {}", addresses.join(", "));
    Ok(settings(origin, move || UdpSource::bind(&addresses, options.clone())))
}

pub(super) fn exec(table: &mut Section<'_>, base_dir: &Path) -> Result<Arc<dyn SourceSettings>> {
    let mut options = ExecOptions { lines: lines(table)?, ..Default::default() };
    let (mut command, shell) = (table.list("command")?, table.list("shell")?);
    let directory = table.value("directory", values::path(base_dir))?;
    options.directory = Some(Path::new(".").join(directory.unwrap_or(base_dir.into())));
    let delay = table.value("restart_delay", values::duration)?.unwrap_or(Duration::from_secs(10));
    options.restart_after =
        (table.value("restart", values::boolean)? == Some(true)).then_some(delay);
    table.set("log_stderr", &mut options.log_stderr, values::boolean)?;
    table.finish()?;
    table.require(
        "command",
        command.first().filter(|first| !first.is_empty()),
        "[\"vmstat\", \"1\"]",
    )?;
    match (table.is_list("command"), shell.is_empty()) {
        (true, true) => {}
        (true, false) => {
            return Err(
                table.error("shell", "a list runs without a shell; make `command` a string")
            );
        }
        (false, true) => command = [vec!["/bin/sh".into(), "-c".into()], command].concat(),
        (false, false) => command = [shell, command].concat(),
    }
    // The arguments may hold secrets.
    let origin = format!("the output of {}", command[0]);
    Ok(settings(origin, move || ExecSource::new(&command, options.clone())))
}

pub(super) fn stdin(table: &mut Section<'_>, _: &Path) -> Result<Arc<dyn SourceSettings>> {
    let options = lines(table)?;
    table.finish()?;
    Ok(settings("standard input", move || StdinSource::new(&options)))
}

pub(super) fn sequence(table: &mut Section<'_>, _: &Path) -> Result<Arc<dyn SourceSettings>> {
    let mut sequence = SequenceSource::default();
    table.set("count", &mut sequence.count, values::count::<u64>)?;
    table.set("batch_size", &mut sequence.batch_events, values::positive::<u32>)?;
    table.finish()?;
    Ok(settings("a sequence of numbers", move || Ok(sequence.clone())))
}
