//! Picks some of a table's files, and checks their format and partitioning against the sink's.

use std::collections::HashSet;

use super::existing::visible_names;
use super::settings::FileSettings;
use super::tables::contradiction;
use crate::table::{fixed_words, other_format, other_partitioning, partitions_agree};
use crate::{Result, Store};

/// Columns are only ever added, so each writer's latest files have them all.
const FOLDERS_MAX: usize = 1024;
const FILES_MAX: usize = 256;
const FILES_PER_FOLDER: usize = 32;
const COLUMNAR_EXTENSIONS: [&str; 2] = [".orc", ".parquet"];

/// A sample of the table's files, from the folders that sort last. One file that agrees with the
/// settings is enough, so that a table which is mixed already stays open.
pub(super) fn files(
    store: &dyn Store,
    settings: &FileSettings,
    table: &str,
) -> Result<Vec<String>> {
    let (partitioning, format) = (settings.template.partitioning(), &settings.options.format);
    let is_ours = |name: &str| {
        let has = |ending: &str| !ending.is_empty() && name.ends_with(ending);
        // Hive gives its files no extension, and names them like 000000_0.
        let is_hives = name.starts_with("00") && name.contains('_') && !name.contains('.');
        !name.contains('=') && (has(&settings.suffix) || has(format.extension()) || is_hives)
    };
    let (mut files, mut foreign_extension, mut pending) =
        (Vec::new(), None, vec![(table.to_owned(), 0)]);
    for _ in 0..FOLDERS_MAX {
        let Some((path, depth)) = pending.pop().filter(|_| files.len() < FILES_MAX) else { break };
        let Some(names) = visible_names(store, &path)? else { continue };
        let (found, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| is_ours(name));
        files.extend(latest(&found).map(|name| format!("{path}/{name}")));
        foreign_extension =
            foreign_extension.or_else(|| others.iter().find_map(|name| table_extension(name)));
        let partitions = others.iter().rev().filter(|it| is_partition(it, partitioning.get(depth)));
        pending.extend(partitions.map(|name| (format!("{path}/{name}"), depth + 1)));
    }

    let folders_of = |path: &String| -> Vec<String> {
        let folders = path[table.len()..].rsplit_once('/').unwrap_or_default().0;
        folders.split('/').skip(1).map(Into::into).collect()
    };
    let problem = match (files.first(), foreign_extension) {
        (None, Some(extension)) => other_format(extension, format.extension()),
        (Some(file), _) if !files.iter().any(|it| could_make(settings, &folders_of(it))) => {
            other_partitioning(&folders_of(file), &partitioning)
        }
        _ => return Ok(files),
    };
    Err(contradiction(table)(problem))
}

/// For a format without columns: fails if the table's last folder holds only files that have them.
/// It lists one folder at each level, since such a sink may have very many tables.
pub(super) fn check_has_no_columns(
    store: &dyn Store,
    settings: &FileSettings,
    table: &str,
) -> Result<()> {
    let mut path = table.to_owned();
    for folder in settings.template.partitioning() {
        let names = visible_names(store, &path)?.unwrap_or_default();
        let Some(last) = names.iter().find(|name| is_partition(name, Some(&folder))) else { break };
        path = format!("{path}/{last}");
    }
    let extension = |name: &String| {
        COLUMNAR_EXTENSIONS.into_iter().find(|it| name.ends_with(it) && settings.suffix != *it)
    };
    let names = visible_names(store, &path)?.unwrap_or_default();
    match names.iter().map(extension).collect::<Option<Vec<_>>>().as_deref() {
        Some([extension, ..]) => {
            Err(contradiction(table)(other_format(extension, settings.options.format.extension())))
        }
        _ => Ok(()),
    }
}

/// Whether a name may be a partition, given the template's folder at its depth. Any other folder may
/// well be another table.
fn is_partition(name: &str, template: Option<&String>) -> bool {
    match template {
        _ if name.contains('=') => true,
        Some(fixed) if !fixed.contains('%') => name == fixed,
        Some(plain) if !plain.contains('=') => fixed_words(plain).all(|word| name.contains(word)),
        _ => false,
    }
}

/// Of names sorted latest first: the first few, and the first of each writer. Names sort by their
/// positions in the writers' logs, so the busiest writer would otherwise hide the others.
fn latest(names: &[String]) -> impl Iterator<Item = &String> {
    let mut writers = HashSet::new();
    let is_wanted = move |(index, name): &(usize, &String)| {
        let writer = name.rsplit_once('-').and_then(|(_, id)| id.get(..8)).map(String::from);
        writers.insert(writer) || *index < FILES_PER_FOLDER
    };
    names.iter().enumerate().filter(is_wanted).map(|(_, name)| name).take(FILES_MAX)
}

/// The extension of a file that plainly belongs to a table.
fn table_extension(name: &str) -> Option<&'static str> {
    let columnar = COLUMNAR_EXTENSIONS.into_iter().find(|ending| name.ends_with(ending));
    let mut others = [".txt", ".avro", ".seq"].into_iter();
    columnar.or_else(|| others.find(|ending| name.starts_with("part-") && name.contains(ending)))
}

/// Whether the sink's template could have made these folders below a table.
fn could_make(settings: &FileSettings, folders: &[String]) -> bool {
    let template = &settings.template;
    let fits = |value: &str, spelling: &str| {
        digits_of_time(spelling).is_none_or(|digits| digits == as_zeros(value))
    };
    // If `missing_value` is empty, a folder whose only value is missing is left out.
    let needs_plain_folder =
        template.has_plain_folders() && template.missing_value.as_deref() != Some("");
    partitions_agree(folders, &template.partitioning(), fits)
        && (!needs_plain_folder || folders.iter().any(|folder| !folder.contains('=')))
}

/// What a spelling such as `%Y-%m` gives, with zeros for digits. `None` if it has no time escape, or
/// any escape of another width.
fn digits_of_time(spelling: &str) -> Option<String> {
    let (start, escapes) = spelling.split_once('%')?;
    let mut digits = as_zeros(start);
    for piece in escapes.split('%') {
        let (escape, rest) = piece.split_at_checked(1)?;
        digits += match escape {
            "Y" => "0000",
            "j" => "000",
            "y" | "m" | "d" | "H" | "I" | "M" | "S" => "00",
            _ => return None,
        };
        digits += &as_zeros(rest);
    }
    Some(digits)
}

fn as_zeros(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "0")
}
