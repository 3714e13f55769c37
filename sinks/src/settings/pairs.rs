//! Reads `KEY=VALUE` settings from a command line as if they stood in a configuration.

use std::path::Path;

use super::section::{Document, Section};
use crate::{Error, Result};

pub(crate) fn refuse(problem: impl ToString) -> Error {
    Error::setting("store", problem)
}

/// Reads the settings of `--store`. `header` is the TOML that they stand under.
pub(crate) fn read<T>(
    header: &str,
    settings: &[String],
    read: impl FnOnce(&mut Section<'_>) -> Result<T>,
) -> Result<T> {
    read_flag("store", header, settings, read)
}

/// As [`read`], for another flag.
pub(crate) fn read_flag<T>(
    flag: &str,
    header: &str,
    settings: &[String],
    read: impl FnOnce(&mut Section<'_>) -> Result<T>,
) -> Result<T> {
    let refuse = |problem: &str| Error::setting(flag, problem);
    let mut text = format!("{header}\n");
    for setting in settings {
        let (key, value) = setting.split_once('=').ok_or_else(|| refuse("give KEY=VALUE"))?;
        // A JSON string is also a TOML string.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let key: Vec<_> = key.trim().splitn(2, '.').map(quoted).collect();
        text += &format!("{} = {}\n", key.join("."), quoted(value));
    }
    let outcome =
        Document::parse(&text, Path::new("")).and_then(|document| read(&mut document.top()));
    outcome.map_err(|error| match error {
        Error::Config { problem, .. } => refuse(&problem),
        other => other,
    })
}
