//! `logweir dead-letters`: lists, replays and discards the events that sinks could not deliver.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Subcommand};
use indicatif::HumanCount;
use logweir::cli::printable;
use logweir::dead_letters::DeadLetterFile;
use logweir::sinks::BoxError;
use logweir::sinks::dead_letters::LetterStart;
use logweir::{Config, Error};

use crate::flume::LaunchFlags;
use crate::{Outcome, counted, exit_code};

/// How much of a body is printed without `--json`.
const BODY_BYTES_SHOWN: usize = 120;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print each dead letter with its reason
    #[command(after_help = "Example:\n  logweir dead-letters list agent.toml")]
    List {
        /// Print them whole, as JSON lines
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Give dead letters to their sinks again, whether or not the agent is running
    #[command(after_help = "Example:\n  logweir dead-letters replay agent.toml --sink lake")]
    Replay(Selection),
    /// Remove dead letters for good, whether or not the agent is running
    #[command(after_help = "Example:\n  logweir dead-letters discard agent.toml --sink lake")]
    Discard(Selection),
}

#[derive(Args)]
pub(crate) struct Selection {
    /// The configuration file. It is taken for Flume's with -n, or if it ends in .conf or .properties
    config: PathBuf,
    /// Only this sink's
    #[arg(long, value_name = "NAME")]
    sink: Option<String>,
    #[command(flatten, next_help_heading = "For a Flume file, as given to `logweir agent`")]
    flume: LaunchFlags,
}

impl Selection {
    fn read_config(&self) -> Result<Config, BoxError> {
        let of_flume = self.flume.config_if_flume(&self.config)?;
        Ok(of_flume.map_or_else(|| Config::read(&self.config), Ok)?)
    }
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::List { selection, json } => list(&selection, json),
        Command::Replay(selection) => replay(&selection),
        Command::Discard(selection) => discard(&selection),
    }
}

fn list(selection: &Selection, json: bool) -> Outcome {
    let (mut out, mut count) = (BufWriter::new(io::stdout().lock()), 0);
    for file in selection.read_config()?.dead_letter_files(selection.sink.as_deref())? {
        count += match print_file(&file, json, &mut out) {
            // A replay or a discard has removed it meanwhile.
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => 0,
            printed => printed?,
        };
    }
    if !json {
        writeln!(out, "{}", counted(count, "dead letter")).map_err(Error::Output)?;
    }
    out.flush().map_err(Error::Output)?;
    Ok(exit_code(true))
}

/// Returns the number of letters.
fn print_file(file: &DeadLetterFile, json: bool, out: &mut impl Write) -> Result<u64, Error> {
    let unreadable = |cause| Error::Io { action: "read", path: file.path.clone(), cause };
    let (mut reader, mut count) = (file.open()?, 0);
    if json {
        while let Some(letter) = reader.next_letter().map_err(unreadable)? {
            letter.write(&mut *out).map_err(Error::Output)?;
            count += 1;
        }
        return Ok(count);
    }
    let heading = format!("sink {}, in {}:", file.sink, file.path.display());
    writeln!(out, "{}", printable(&heading)).map_err(Error::Output)?;
    while let Some(LetterStart { letter, .. }) = reader.next_start().map_err(unreadable)? {
        let shown = &letter.body[..letter.body.len().min(BODY_BYTES_SHOWN)];
        let more = if letter.body.len() > shown.len() { "..." } else { "" };
        let reason = printable(&letter.reason);
        let body = printable(&String::from_utf8_lossy(shown));
        let (position, received) = (letter.position, letter.received);
        writeln!(out, "  position {position}, received {received:.0}: {reason}\n    {body}{more}")
            .map_err(Error::Output)?;
        count += 1;
    }
    Ok(count)
}

fn discard(selection: &Selection) -> Outcome {
    let config = selection.read_config()?;
    let discarded = tokio::runtime::Runtime::new()?
        .block_on(config.discard_dead_letters(selection.sink.as_deref()))?;
    let (letters, bytes) = (counted(discarded.events, "dead letter"), ByteSize(discarded.bytes));
    writeln!(io::stdout(), "Discarded {letters}, which took {bytes}.").map_err(Error::Output)?;
    if let Some(first) = discarded.unconfirmed_files.first() {
        let files = counted(discarded.unconfirmed_files.len() as u64, "file");
        let first = first.display();
        return Err(format!("kept {files} that the agent has not finished publishing, such as {first}; let it run, and then repeat this command").into());
    }
    Ok(exit_code(true))
}

fn replay(selection: &Selection) -> Outcome {
    let config = selection.read_config()?;
    let replayed = tokio::runtime::Runtime::new()?
        .block_on(config.replay_dead_letters(selection.sink.as_deref()))?;
    let letters = counted(replayed.events, "dead letter");
    let summary = if replayed.by_running_agent {
        format!("The running agent took {letters} back. Any that fail again will be listed again.")
    } else {
        let (failed, waiting) = (HumanCount(replayed.failed_again), HumanCount(replayed.waiting));
        let wait = if replayed.waiting == 1 { "waits" } else { "wait" };
        format!("Replayed {letters}: {failed} failed again, and {waiting} {wait} in the log.")
    };
    writeln!(io::stdout(), "{summary}").map_err(Error::Output)?;
    Ok(exit_code(replayed.failed_again + replayed.waiting == 0))
}
