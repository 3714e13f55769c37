//! `logweir schema`: prints tables' columns, as ORC type strings or as DDL, and how to query them.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use logweir::cli::visible_files;
use logweir::orc::Type;
use logweir::sinks::internal::FormatKeys;
use logweir::sinks::{BoxError, FileSink, FileSinkOptions, TableSchema};
use logweir::{Config, Error, Load};

use crate::flags::{SinkFlags, name_flag};
use crate::{Outcome, catalog, ddl, exit_code};

#[derive(Args)]
pub(crate) struct Arguments {
    /// A configuration file (.toml), a table's folder, input files as for load, or with --catalog a table such as logs.web
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print the statements that create the table in a catalog, or bring it up to date
    #[arg(long, value_name = "ENGINE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "spark", conflicts_with = "catalog")]
    ddl: Option<Dialect>,
    /// The table's name in the DDL [default: its folder's]
    #[arg(long, requires = "ddl")]
    name: Option<String>,
    /// For a configuration: only this sink's tables
    #[arg(long, value_name = "NAME")]
    sink: Option<String>,
    /// For input files: where load would put them
    #[arg(long, value_name = "PATH")]
    to: Option<String>,
    #[command(flatten)]
    flags: SinkFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    /// Spark and Hive, which --ddl alone also means
    #[value(alias = "hive")]
    Spark,
    /// Trino's Hive connector
    Trino,
}

/// Each table, with the options of a sink that writes it.
type Tables = Vec<(TableSchema, FileSinkOptions)>;

pub(crate) fn run(arguments: Arguments) -> Outcome {
    let mut is_published = true;
    if let ([folder], None) = (&arguments.paths[..], &arguments.flags.catalog) {
        catalog::refuse_folder(folder)?;
    }
    let mut found = match &arguments.paths[..] {
        names if let (Some(catalog), None) = (&arguments.flags.catalog, &arguments.to) => {
            let find = |name| catalog::existing_tables(catalog, name, &arguments.flags.store);
            names.iter().map(|name| find(name.as_path())).collect::<Result<Vec<_>, _>>()?.concat()
        }
        [folder] if folder.is_dir() && !holds_inputs(folder) => {
            tables_of(options_for_folder(folder)?)?
        }
        [config] if config.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) => {
            let sinks = Config::read(config)?.sink_options(arguments.sink.as_deref())?;
            sinks.into_iter().map(tables_of).collect::<Result<Vec<_>, _>>()?.concat()
        }
        _ if arguments.ddl.is_some() && arguments.to.is_none() => {
            return Err("the DDL names the table's folder; add --to (an engine is chosen with an equals sign, as in --ddl=trino)".into());
        }
        _ => {
            is_published = false;
            // No table can exist under this path, so no schema is adopted.
            let path = arguments.to.unwrap_or("/dev/null/events".into());
            let encoding = arguments.flags.encoding.clone();
            let sink = arguments.flags.into_options(path).map_err(name_flag)?;
            let mut load = Load::new(arguments.paths, sink.clone());
            load.encoding = encoding;
            let tables = load.dry_run().map_err(name_flag)?.tables;
            tables.into_iter().map(|table| (table, sink.clone())).collect()
        }
    };
    let is_in_catalog = |(_, sink): &(_, FileSinkOptions)| sink.catalog().is_some();
    if arguments.ddl.is_some() && found.iter().any(is_in_catalog) {
        found.retain(|table| !is_in_catalog(table));
        if found.is_empty() {
            return Err(
                "an Iceberg table needs no DDL; leave out --ddl to see how to query it".into()
            );
        }
    }
    if found.is_empty() {
        return Err("no table has columns yet; give a sample of the events, as in `logweir schema events.json`".into());
    }
    if found.len() > 1 && arguments.name.is_some() {
        let count = found.len();
        return Err(format!("--name fits one table, and there are {count}; leave it out").into());
    }
    let names = match arguments.name {
        Some(name) => vec![name],
        None => ddl::table_names(found.iter().map(|(table, _)| table)),
    };
    match arguments.ddl {
        Some(dialect) => print_ddl(&found, &names, dialect),
        None => print_columns(&found, is_published.then(|| &*names[0])),
    }
    .map_err(Error::Output)?;
    Ok(exit_code(true))
}

fn print_ddl(found: &Tables, names: &[String], dialect: Dialect) -> io::Result<()> {
    let ddl = match dialect {
        Dialect::Spark => ddl::ddl,
        Dialect::Trino => ddl::trino_ddl,
    };
    for ((table, sink), name) in found.iter().zip(names) {
        let statements = ddl(table, &*sink.format, name);
        writeln!(io::stdout(), "{statements}")?;
        // If the DDL is piped into an engine, nobody would see its comments.
        if !io::stdout().is_terminal() {
            for note in statements.lines().map_while(|line| line.strip_prefix("-- ")) {
                writeln!(io::stderr(), "{name}: {note}")?;
            }
        }
    }
    Ok(())
}

/// With `first_name`, also prints the first table's queries. They go to standard error, so that
/// scripts read only the types.
fn print_columns(found: &Tables, first_name: Option<&str>) -> io::Result<()> {
    for (table, _) in found {
        let folder = if found.len() > 1 { format!("{}\t", table.folder) } else { String::new() };
        writeln!(io::stdout(), "{folder}{}", Type::Struct(table.fields.clone()))?;
    }
    if let (Some((table, sink)), Some(name)) = (found.first(), first_name) {
        let queries = match sink.catalog() {
            Some(catalog) => ddl::iceberg_queries(catalog, &table.folder),
            None => ddl::queries(table, &*sink.format, name),
        };
        writeln!(io::stderr(), "\nTo query all columns of {}:\n\n{queries}", table.folder)?;
    }
    Ok(())
}

fn tables_of(options: FileSinkOptions) -> Result<Tables, BoxError> {
    let tables = FileSink::new(options.clone())?.tables()?;
    Ok(tables.into_iter().map(|table| (table, options.clone())).collect())
}

/// Whether a folder's files are something to load, and not a table of ORC or Parquet.
fn holds_inputs(folder: &Path) -> bool {
    let Some(file) = visible_files(folder).flatten().next() else { return false };
    let mut start = [0; 4];
    let _ = File::open(file.path()).and_then(|mut file| file.read_exact(&mut start));
    // A CSV file may well start with `ORCID`.
    !(start == *b"PAR1" || (start.starts_with(b"ORC") && &start != b"ORCI"))
}

/// The options of a sink that would have written the first file under `folder`.
fn options_for_folder(folder: &Path) -> Result<FileSinkOptions, BoxError> {
    let no_files = || format!("{} holds no files", folder.display());
    let file = visible_files(folder).next().ok_or_else(no_files)??.into_path();
    let mut template = String::from(".");
    for name in file.parent().unwrap_or(folder).strip_prefix(folder)? {
        let name = name.to_string_lossy();
        template += &match name.split_once('=') {
            Some((key, _)) => format!("/{}=%{{header:value}}", key.replace('%', "%%")),
            None if name.starts_with(|c: char| c.is_ascii_digit()) => "/%Y".into(),
            None => "/%{header:table}".into(),
        };
    }
    let mut options = FileSinkOptions::new(template).relative_to(folder.canonicalize()?);
    // This leaves `_rescued` out unless the files have it.
    options.tables.on_mismatch = logweir::sinks::OnMismatch::Ignore;
    if file.extension().is_some_and(|extension| extension == "parquet") {
        options.format = FormatKeys::default().add("format", "parquet").build()?;
    }
    Ok(options)
}
