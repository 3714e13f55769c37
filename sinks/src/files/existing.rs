//! Finds the tables that are at a destination already, and the columns of their files.

use std::io::ErrorKind::{InvalidData, PermissionDenied};

use super::options::Settings;
use super::tables::contradiction;
use crate::Result;
use crate::error::{Context, contain};
use crate::store::{Store, is_visible};
use crate::table::{FileSchema, other_format, other_partitioning};

const TAIL_BYTES: usize = 4 << 20;
/// Columns are only ever added, so a sample of the latest folders has them all.
const FOLDERS_MAX: usize = 1024;
const FILES_MAX: usize = 256;
const FILES_PER_FOLDER_MAX: usize = 32;

/// The names in a folder that readers do not skip, last first. `None` if it is no folder.
fn visible_names(store: &dyn Store, folder: &str) -> Result<Option<Vec<String>>> {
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

/// The folders of the tables that the template can make and that exist.
pub(super) fn tables(store: &dyn Store, settings: &Settings) -> Result<Vec<String>> {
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
/// none of them lies as the sink's would.
pub(super) fn schemas(
    store: &dyn Store,
    settings: &Settings,
    table: &str,
) -> Result<(Vec<FileSchema>, Option<String>)> {
    let (files, stranger) = files(store, settings, table)?;
    check_layout(settings, table, &files, stranger).map_err(contradiction(table))?;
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
    for path in files {
        let tail = match store.read_tail(&path, TAIL_BYTES) {
            // It is archived, say, or under a key that we may not use. Waiting would not help.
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
    // If every look is refused, the fault is not those files'. Columns that we settled without
    // them would still clash with theirs after the repair.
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

/// One file that agrees with the settings is enough, so that a table which is mixed already stays open.
fn check_layout(
    settings: &Settings,
    table: &str,
    files: &[String],
    stranger: Option<&str>,
) -> Result<(), String> {
    let folders_of = |path: &String| -> Vec<String> {
        let folders = path[table.len()..].rsplit_once('/').unwrap_or_default().0;
        folders.split('/').skip(1).map(Into::into).collect()
    };
    let template = &settings.template;
    // A folder whose only value is missing is left out under that setting.
    let needs_plain_folder =
        template.has_plain_folders() && template.missing_value.as_deref() != Some("");
    let agrees = |folders: Vec<String>| {
        let keys: Vec<_> = folders.iter().filter_map(|it| Some(it.split_once('=')?.0)).collect();
        keys == template.partition_keys() && (keys.len() < folders.len() || !needs_plain_folder)
    };
    match (files.first(), stranger) {
        (None, Some(format)) => Err(other_format(format, settings.options.format.extension())),
        (Some(file), _) if !files.iter().map(folders_of).any(agrees) => {
            Err(other_partitioning(&folders_of(file), &template.partitioning()))
        }
        _ => Ok(()),
    }
}

/// The extension of a file that plainly belongs to a table.
fn table_extension(name: &str) -> Option<&'static str> {
    let columnar = [".orc", ".parquet"].into_iter().find(|ending| name.ends_with(ending));
    let mut others = [".txt", ".avro", ".seq"].into_iter();
    columnar.or_else(|| others.find(|ending| name.starts_with("part-") && name.contains(ending)))
}

/// A sample of the table's files in the sink's format, and the extension of any in another.
fn files(
    store: &dyn Store,
    settings: &Settings,
    table: &str,
) -> Result<(Vec<String>, Option<&'static str>)> {
    let mut stranger = None;
    let is_ours = |name: &str| {
        let has = |ending: &str| !ending.is_empty() && name.ends_with(ending);
        has(&settings.suffix) || has(settings.options.format.extension())
    };
    let (mut files, mut pending) = (Vec::new(), vec![(table.to_owned(), 0)]);
    for _ in 0..FOLDERS_MAX {
        let Some((path, depth)) = pending.pop().filter(|_| files.len() < FILES_MAX) else { break };
        let Some(names) = visible_names(store, &path)? else { continue };
        // Hive gives its files no extension, and names them like 000000_0.
        let is_hives =
            |name: &str| name.starts_with("00") && name.contains('_') && !name.contains(['.', '=']);
        let (found, others): (Vec<_>, Vec<_>) = names
            .into_iter()
            .partition(|name| !name.contains('=') && (is_ours(name) || is_hives(name)));
        files.extend(found.iter().take(FILES_PER_FOLDER_MAX).map(|name| format!("{path}/{name}")));
        stranger = stranger.or_else(|| others.iter().find_map(|name| table_extension(name)));
        // Any other folder may well be another table.
        let is_partition =
            |name: &&String| name.contains('=') || settings.template.has_plain_folder_at(depth);
        pending.extend(
            others
                .iter()
                .rev()
                .filter(is_partition)
                .map(|name| (format!("{path}/{name}"), depth + 1)),
        );
    }
    Ok((files, stranger))
}
