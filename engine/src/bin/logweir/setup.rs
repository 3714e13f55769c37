//! `logweir init` and `logweir completions`: the files that a new user starts with.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, Outcome, print};

const STARTER: &str = include_str!("starter.toml");

pub(crate) fn init(path: &Path) -> Outcome {
    if path == "-" {
        return print(STARTER);
    }
    let name = path.display();
    let written = File::create_new(path).and_then(|mut file| file.write_all(STARTER.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            format!("{name} exists, and is left as it is; name a new file, or `-` to print it")
        }
        _ => format!("cannot write {name}: {error}"),
    })?;
    print(format!("Wrote {name}. Start the agent with:\n  logweir run {name}\n"))
}

pub(crate) fn completions(shell: Shell) -> Outcome {
    // clap_complete panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "logweir", &mut script);
    print(script)
}
