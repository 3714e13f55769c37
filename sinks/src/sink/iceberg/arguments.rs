//! A catalog's settings as a command line gives them.

use super::{IcebergOptions, RestOptions};
use crate::settings::pairs;
use crate::store::{self, split_url, store_options};
use crate::{Error, Result};

/// A key whose name has one of these words may hold a secret.
const SECRET_WORDS: [&str; 3] = ["token", "secret", "headers"];

/// The options for `table` in `catalog`, with `KEY=VALUE` settings. For a folder those are the keys
/// of its store, and for a REST catalog the sink's keys for the catalog and for stores.
pub fn table_options(catalog: &str, table: &str, settings: &[String]) -> Result<IcebergOptions> {
    let mut options = IcebergOptions::new(catalog, table);
    if !["http://", "https://"].iter().any(|it| catalog.trim().to_lowercase().starts_with(it)) {
        options.files.store_options = store_options(catalog, settings)?;
        return Ok(options);
    }
    if split_url(catalog.trim()).is_some_and(|(address, _)| address.contains('@')) {
        let problem = "other users can see a command's arguments, so leave the user and the password out of the URL, and give a header as in --store 'headers.Authorization=${NAME}'";
        return Err(Error::setting("catalog", problem));
    }
    settings.iter().try_for_each(|setting| refuse_secret(setting))?;
    (options.rest, options.files.store_options) = pairs::read("", settings, |table| {
        let read = (RestOptions::read(table)?, store::keys::read(table)?);
        table.finish().map(|()| read)
    })?;
    Ok(options)
}

/// Every user of the machine can see a process's arguments.
fn refuse_secret(setting: &str) -> Result<()> {
    let Some((key, value)) = setting.split_once('=') else { return Ok(()) };
    let is_secret = SECRET_WORDS.iter().any(|word| key.contains(word));
    let is_variable = value.starts_with("${") && value.ends_with('}') && !value.contains(":-");
    if is_secret && !is_variable {
        return Err(pairs::refuse(format!(
            "other users can see a command's arguments, so put this secret in an environment variable, and give '{key}=${{NAME}}' in single quotes"
        )));
    }
    Ok(())
}
