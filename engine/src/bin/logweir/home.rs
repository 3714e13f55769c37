//! Makes `~` the home folder in every path argument. A shell leaves it alone in quotes and after `=`.

use std::any::TypeId;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command};
use logweir::sinks::common::local_path;

pub(crate) fn in_paths_of(command: Command) -> Command {
    let parser = || PathBufValueParser::new().map(|path| local_path(Path::new(""), path));
    let expanding =
        |argument: Arg| match argument.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            true => argument.value_parser(parser()),
            false => argument,
        };
    command.mut_args(expanding).mut_subcommands(in_paths_of)
}
