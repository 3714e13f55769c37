//! The keys of a source of type `exec`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::settings::{Section, values};

use super::{ExecOptions, ExecSource};
use crate::Result;
use crate::source::shared::lines::keys::{LineKeys, line_options};
use crate::source::{SourceSettings, opener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut options =
        ExecOptions { lines: line_options(table, LineKeys::Streams)?, ..Default::default() };
    let (mut command, shell) = (table.list("command")?, table.list("shell")?);
    let directory = table.value("directory", values::path(table.base_dir()))?;
    options.directory = Some(Path::new(".").join(directory.unwrap_or(table.base_dir().into())));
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
            return Err(table
                .error("shell", "a list runs without a shell; make `command` a string")
                .into());
        }
        (false, true) => command = [vec!["/bin/sh".into(), "-c".into()], command].concat(),
        (false, false) => command = [shell, command].concat(),
    }
    // The arguments may hold secrets.
    let origin = format!("the output of {}", command[0]);
    Ok(opener(origin, move || ExecSource::new(&command, options.clone())))
}
