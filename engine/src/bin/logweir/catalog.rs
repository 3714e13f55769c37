//! Finds the Iceberg tables that commands are given.

use std::path::Path;

use logweir::Error;
use logweir::sinks::{BoxError, FileSink, FileSinkOptions, OnMismatch, TableSchema};
use walkdir::WalkDir;

use crate::flags::{StoreFlags, name_flag};

/// The tables that a name or a template stands for, each with the options that name only that table.
pub(crate) fn existing_tables(
    catalog: &str,
    name: &Path,
    store: &StoreFlags,
) -> Result<Vec<(TableSchema, FileSinkOptions)>, BoxError> {
    let name = name.to_string_lossy();
    let open = || {
        let mut options = store.table_options((catalog, &name), None, |_| Ok(()))?;
        // This leaves `_rescued` out unless the table has it.
        options.tables.on_mismatch = OnMismatch::Ignore;
        Ok((FileSink::new(options.clone())?, options))
    };
    let (sink, options) = open().map_err(|error| match error {
        Error::Setting { key, problem } if key == "table" => Error::setting(&name, problem),
        error => name_flag(error),
    })?;
    let tables = sink.tables()?;
    if tables.is_empty() && name.split('.').next().is_some_and(|first| first.contains('%')) {
        return Err(format!("{name}: name one namespace, as in `logs.%{{name}}`").into());
    }
    if tables.is_empty() {
        return Err(format!("there is no table {name} in {}; check both names", sink.root()).into());
    }
    let with_options = |table: TableSchema| {
        let mut options = options.clone();
        options.path.clone_from(&table.folder);
        (table, options)
    };
    Ok(tables.into_iter().map(with_options).collect())
}

/// Fails if `path` is a local Iceberg table or a folder of them. Such a table's folder also holds
/// metadata, and files that are not committed yet or no longer count.
pub(crate) fn refuse_folder(path: &Path) -> Result<(), BoxError> {
    let entries = WalkDir::new(path).max_depth(2).into_iter();
    let mut folders =
        entries.filter_entry(|it| it.depth() == 0 || it.file_type().is_dir()).flatten();
    folders.try_for_each(|folder| refuse_table(folder.path()))
}

/// Fails if the fixed part of a path template is a local Iceberg table, whose queries would not see
/// the files.
pub(crate) fn refuse_destination(template: &str) -> Result<(), BoxError> {
    let fixed = Path::new(template).ancestors().find(|it| !it.to_string_lossy().contains('%'));
    fixed.map_or(Ok(()), refuse_table)
}

fn refuse_table(folder: &Path) -> Result<(), BoxError> {
    if !is_table(folder) {
        return Ok(());
    }
    Err(format!(
        "{} is an Iceberg table, whose catalog says which files count; name it as in `logs.web --catalog lake`",
        folder.display()
    )
    .into())
}

fn is_table(folder: &Path) -> bool {
    let mut files = folder.join("metadata").read_dir().into_iter().flatten().flatten();
    folder.join("data").is_dir()
        && files.any(|file| file.file_name().to_string_lossy().ends_with(".metadata.json"))
}
