//! Finds the tables that are at a destination already, and the columns of their files.

use std::io::ErrorKind::{InvalidData, PermissionDenied};

use super::rounds::RoundDecoder;
use super::sample;
use super::settings::FileSettings;
use crate::Error;
use crate::Result;
use crate::common::error::{Context, contain};
use crate::store::{Store, is_visible};
use crate::table::FileSchema;
use regex::Regex;

const TAIL_BYTES: usize = 4 << 20;

/// The names in a folder that readers do not skip, last first. `None` if it is no folder.
pub(super) fn visible_names(store: &dyn Store, folder: &str) -> Result<Option<Vec<String>>> {
    let names = match store.list(folder) {
        // A folder that may only be written to must not hold up the sink.
        Err(error) if error.kind() == PermissionDenied => None,
        names => names.or_store("list", folder)?,
    };
    Ok(names.map(|mut names| {
        names.retain(|name| is_visible(name));
        names.sort_by(|a, b| b.cmp(a));
        names
    }))
}

/// The tables that the template can make and that exist. A table without escapes need not exist.
pub(super) fn tables(decoder: &RoundDecoder, settings: &FileSettings) -> Result<Vec<String>> {
    let Some(catalog) = &decoder.catalog else { return table_folders(&*decoder.store, settings) };
    let name = settings.template.pattern();
    let literal_start = name.split('%').next().unwrap_or_default();
    match literal_start.rsplit_once('.') {
        _ if !settings.template.makes_many_tables() => Ok(vec![name.clone()]),
        Some((namespace, _)) => {
            let regex = Regex::new(&settings.template.table_name_regex())
                .map_err(|error| Error::setting("table", error))?;
            Ok(catalog.names(namespace)?.into_iter().filter(|name| regex.is_match(name)).collect())
        }
        _ => Ok(Vec::new()),
    }
}

fn table_folders(store: &dyn Store, settings: &FileSettings) -> Result<Vec<String>> {
    let (base, names) = settings.template.table_names();
    let mut folders = vec![base.to_owned()];
    for name in names {
        let mut children = Vec::new();
        for folder in &folders {
            let found = match name {
                Some(literal) => vec![literal.into()],
                None => visible_names(store, folder)?.unwrap_or_default(),
            };
            children.extend(found.iter().rev().map(|name| format!("{folder}/{name}")));
        }
        folders = children;
    }
    Ok(folders)
}

/// The schemas of a sample of a table's files, and a warning about any that cannot be read. Fails if
/// none of the files has the sink's format and partitioning.
pub(super) fn schemas(
    store: &dyn Store,
    settings: &FileSettings,
    table: &str,
) -> Result<(Vec<FileSchema>, Option<String>)> {
    let format = &settings.options.format;
    let read = |tail: Vec<u8>| {
        contain(|| {
            Ok(FileSchema {
                fields: format.read_fields(&tail)?,
                time_unit: format.read_time_unit(&tail),
            })
        })
    };
    let (mut schemas, mut unreadable, mut has_refusals) = (Vec::new(), Vec::new(), false);
    let mut damaged = Vec::new();
    for path in sample::files(store, settings, table)? {
        let tail = match store.read_tail(&path, TAIL_BYTES) {
            // It is archived, say, or encrypted with a key that we may not use. Waiting would not
            // help.
            Err(error) if matches!(error.kind(), PermissionDenied | InvalidData) => {
                has_refusals = true;
                Err(error.into())
            }
            Err(error) if store.reads_back(&path).is_ok_and(|is_whole| !is_whole) => {
                damaged.push((path, error));
                continue;
            }
            tail => Ok(tail.or_store("read", &path)?),
        };
        let Some(tail) = tail.transpose() else { continue };
        match tail.and_then(read) {
            Ok(schema) if schemas.contains(&schema) => {}
            Ok(schema) => schemas.push(schema),
            Err(error) => unreadable.push((path, error)),
        }
    }
    // Unless some other file could be read, the DataNodes may only be down.
    for (path, error) in damaged {
        if schemas.is_empty() {
            return Err(error).or_store("read", &path);
        }
        unreadable.push((path, error.into()));
    }
    // If every read in the table is refused, the permissions are at fault and not those files.
    // Columns made final without them would clash with theirs once the permissions are repaired.
    if has_refusals {
        store.len(&format!("{table}/_SUCCESS")).or_store("read the files in", table)?;
    }
    let warning = unreadable.split_first().map(|((path, error), others)| {
        let more = match others.len() {
            0 => String::new(),
            count => format!(" (nor are those of {count} more in {table})"),
        };
        format!("the columns of {path} are not adopted{more}, since it cannot be read: {error}")
    });
    Ok((schemas, warning))
}
