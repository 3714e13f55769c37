//! `logweir dead-letters`: lists and replays the events that sinks could not deliver.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use logweir::{Config, Error};

use crate::{Outcome, counted, exit_code, printable};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print each dead letter with its reason
    #[command(after_help = "Example:\n  logweir dead-letters list agent.toml")]
    List {
        #[command(flatten)]
        which: Which,
        /// Print them whole, as JSON lines
        #[arg(long)]
        json: bool,
    },
    /// Give dead letters to their sinks again, whether or not the agent is running
    #[command(after_help = "Example:\n  logweir dead-letters replay agent.toml --sink lake")]
    Replay(Which),
}

#[derive(Args)]
pub(crate) struct Which {
    /// The configuration file
    config: PathBuf,
    /// Only this sink's
    #[arg(long, value_name = "NAME")]
    sink: Option<String>,
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::List { which, json } => list(&which, json),
        Command::Replay(which) => replay(&which),
    }
}

fn list(which: &Which, json: bool) -> Outcome {
    let (mut out, mut count) = (BufWriter::new(io::stdout().lock()), 0);
    for file in Config::read(&which.config)?.dead_letter_files(which.sink.as_deref())? {
        let letters = file.read()?;
        count += letters.len() as u64;
        let mut print = || {
            if json {
                return letters.iter().try_for_each(|letter| letter.write(&mut out));
            }
            writeln!(out, "sink {}, in {}:", file.sink, file.path.display())?;
            letters.iter().try_for_each(|letter| {
                let start =
                    printable(&String::from_utf8_lossy(&letter.body[..letter.body.len().min(120)]));
                let more = if letter.body.len() > 120 { "..." } else { "" };
                writeln!(
                    out,
                    "  position {}, received {:.0}: {}\n    {start}{more}",
                    letter.position,
                    letter.received,
                    printable(&letter.reason)
                )
            })
        };
        print().map_err(Error::Output)?;
    }
    if !json {
        writeln!(out, "{}", counted(count, "dead letter")).map_err(Error::Output)?;
    }
    out.flush().map_err(Error::Output)?;
    Ok(exit_code(true))
}

fn replay(which: &Which) -> Outcome {
    let config = Config::read(&which.config)?;
    let replayed = tokio::runtime::Runtime::new()?
        .block_on(config.replay_dead_letters(which.sink.as_deref()))?;
    let letters = counted(replayed.events, "dead letter");
    let summary = match replayed.by_running_agent {
        true => format!(
            "The running agent took {letters} back. Any that fail again will be listed again."
        ),
        false => format!(
            "Replayed {letters}: {} failed again, and {} wait in the log.",
            replayed.failed_again, replayed.waiting
        ),
    };
    writeln!(io::stdout(), "{summary}").map_err(Error::Output)?;
    Ok(exit_code(replayed.failed_again + replayed.waiting == 0))
}
