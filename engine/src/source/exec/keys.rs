//! The keys of a source of type `exec`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::settings::{Section, values};

use super::{ExecOptions, ExecSource};
use crate::source::shared::lines::keys::{LineKeys, line_options};
use crate::source::{SourceSettings, opener};
use crate::{Error, Result};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut options =
        ExecOptions { lines: line_options(table, LineKeys::Streams)?, ..Default::default() };
    let (mut command, shell) = (table.list("command")?, table.list("shell")?);
    let directory = table.value("directory", values::path(table.base_dir()))?;
    options.directory = Some(Path::new(".").join(directory.unwrap_or(table.base_dir().into())));
    let delay = table.value("restart_delay", values::duration)?.unwrap_or(Duration::from_secs(10));
    if table.value("restart", values::boolean)? == Some(true) {
        options.restart_after = Some(delay);
    }
    table.set("log_stderr", &mut options.log_stderr, values::boolean)?;
    table.finish()?;
    let program = command.first().filter(|program| !program.is_empty());
    table.require("command", program, r#"["vmstat", "1"]"#)?;
    if !table.is_list("command") {
        let shell = if shell.is_empty() { vec!["/bin/sh".into(), "-c".into()] } else { shell };
        command = [shell, command].concat();
    } else if !shell.is_empty() {
        return Err(Error::setting(
            "shell",
            "a list runs without a shell; make `command` a string",
        ));
    }
    // The arguments may hold secrets.
    let origin = format!("the output of {}", command[0]);
    Ok(opener(origin, move || ExecSource::new(&command, options.clone())))
}
