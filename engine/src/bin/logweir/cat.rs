//! `logweir cat`: prints files, folders and Iceberg tables.

use std::path::{Path, PathBuf};

use clap::Args;
use logweir::cli;
use logweir::sinks::store::split_url;

use crate::flags::StoreFlags;
use crate::{Outcome, catalog, exit_code};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Files or folders: local, hdfs:// or s3://; with --catalog, tables such as logs.web
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// For Iceberg tables: a folder, local or on HDFS, or the URL of a REST catalog
    #[arg(long, value_name = "CATALOG")]
    catalog: Option<String>,
    /// Print each row as the event that it was, rescued values included, for `load` to take
    #[arg(long)]
    events: bool,
    /// Leave out the fields that key=value folders stand for
    #[arg(long, conflicts_with = "catalog")]
    no_partitions: bool,
    #[command(flatten)]
    store: StoreFlags,
}

pub(crate) fn run(
    Arguments { paths, catalog, events, no_partitions, store }: Arguments,
) -> Outcome {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    for path in paths.iter().map(PathBuf::as_path) {
        match (&catalog, url_in(path)) {
            (Some(catalog), _) => {
                for (_, options) in catalog::existing_tables(catalog, path, &store)? {
                    cli::cat_table(options, events, &mut out)?;
                }
            }
            (None, Some(url)) => {
                let store = store.options_for(url)?.open(url)?;
                cli::cat_remote(&*store, url, events, !no_partitions, &mut out)?;
            }
            (None, None) => {
                catalog::refuse_folder(path)?;
                let cat = if events { cli::cat_events } else { logweir::cat };
                cat(path, !no_partitions, &mut out)?;
            }
        }
    }
    Ok(exit_code(true))
}

fn url_in(path: &Path) -> Option<&str> {
    path.to_str().filter(|path| split_url(path).is_some())
}
