//! `logweir log`: verifies, prints and repairs logs that no agent has open.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use indicatif::HumanBytes;
use logweir::Error;
use logweir::sinks::BoxError;
use logweir::sinks::dead_letters::Letter;
use logweir::wal::{Channel, Damage, Inspection, LocalDisk, Options, Position};

use crate::{Outcome, counted, exit_code};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check every event, and say what the next start will do; changes nothing
    #[command(after_help = "Example:\n  logweir log verify data")]
    Verify {
        /// A channel's folder, or a data folder
        dir: PathBuf,
    },
    /// Print the intact events as JSON lines; changes nothing
    #[command(
        after_help = "Example:\n  logweir log dump data/main --bodies | logweir load - --to rescued"
    )]
    Dump {
        /// A channel's folder, or a data folder
        dir: PathBuf,
        /// The first position to print
        #[arg(long, value_name = "POSITION", default_value_t = 0)]
        from: Position,
        /// The last position to print
        #[arg(long, value_name = "POSITION")]
        to: Option<Position>,
        /// Print only the bodies, as they are
        #[arg(long)]
        bodies: bool,
    },
    /// Set damaged bytes aside and give up on their events, so that the rest is delivered
    #[command(after_help = "Example:\n  logweir log repair data")]
    Repair {
        /// A channel's folder, or a data folder
        dir: PathBuf,
    },
}

pub(crate) fn run(command: Command) -> Outcome {
    let (Command::Verify { dir } | Command::Dump { dir, .. } | Command::Repair { dir }) = &command;
    let (mut out, mut is_sound) = (BufWriter::new(io::stdout().lock()), true);
    for log in logs_in(dir)? {
        is_sound &= match command {
            Command::Verify { .. } => verify(&log, &mut out)?,
            Command::Dump { from, to, bodies, .. } => {
                dump(&log, from, to.unwrap_or(Position::MAX), bodies, &mut out)?
            }
            Command::Repair { .. } => repair(&log, &mut out)?,
        };
    }
    out.flush().map_err(Error::Output)?;
    Ok(exit_code(is_sound))
}

fn logs_in(dir: &Path) -> Result<Vec<PathBuf>, BoxError> {
    let mut logs = Vec::new();
    for entry in walkdir::WalkDir::new(dir).max_depth(1).follow_links(true).sort_by_file_name() {
        logs.extend(Some(entry?.into_path()).filter(|path| Inspection::is_log(&LocalDisk, path)));
    }
    if logs.is_empty() {
        let remedy = "name a data folder, or a channel's folder in one";
        return Err(format!("{} holds no log; {remedy}", dir.display()).into());
    }
    Ok(logs)
}

fn describe(damage: &Damage) -> String {
    let (first, last) = (damage.positions.start, damage.positions.end - 1);
    let (events, path) = (counted(last + 1 - first, "event"), damage.path.display());
    format!("{events}, at positions {first} to {last}, cannot be read from {path}")
}

fn verify(log: &Path, out: &mut impl Write) -> Result<bool, BoxError> {
    let (inspection, mut intact) = (Inspection::new(log, Options::default())?, 0);
    let found = inspection.scan(0, |_| {
        intact += 1;
        ControlFlow::Continue(())
    })?;
    let status = inspection.status();
    let (events, bytes) = (counted(intact, "intact event"), HumanBytes(status.kept_bytes));
    let start = status.kept.start;
    let mut lines = vec![format!("{}: {events} in {bytes}, from position {start}", log.display())];
    for (name, consumer) in status.consumers.iter().filter(|(name, _)| !name.starts_with('.')) {
        let events = counted(consumer.backlog, "event");
        let files = counted(consumer.intents.len() as u64, "file");
        lines.push(format!("{name} has {events} to deliver, and {files} to finish publishing"));
    }
    if !status.lost.is_empty() {
        let events = counted(status.lost.len(), "event");
        lines.push(format!("{events} were lost to damage earlier, and reported then"));
    }
    if let Some((path, offset)) = inspection.torn_write() {
        lines.push(format!("a start will cut an unfinished write from {} at byte {offset}, which is normal after a crash", path.display()));
    }
    if inspection.lacks_checkpoint() {
        lines.push("both checkpoints are damaged; a start will deliver every event again, or halt if on_damage is \"stop\"".into());
    }
    for damage in &found {
        let fate = if damage.is_pending {
            "a start will report them as lost and deliver the rest, or halt there if on_damage is \"stop\""
        } else {
            "no sink waits for them"
        };
        lines.push(format!("{}; {fate}", describe(damage)));
    }
    let is_sound = !inspection.lacks_checkpoint() && !found.iter().any(|damage| damage.is_pending);
    let damaged = "DAMAGED: restore the folder from a copy, or run `logweir log repair`";
    let verdict = if is_sound { "OK: a start will lose nothing" } else { damaged };
    writeln!(out, "{}\n  {verdict}", lines.join("\n  ")).map_err(Error::Output)?;
    Ok(is_sound)
}

fn dump(
    log: &Path,
    from: Position,
    to: Position,
    bodies: bool,
    out: &mut impl Write,
) -> Result<bool, BoxError> {
    let mut written = Ok(());
    let mut found = Inspection::new(log, Options::default())?.scan(from, |event| {
        if event.position() <= to {
            written = if bodies {
                out.write_all(event.body()).and_then(|()| out.write_all(b"\n"))
            } else {
                Letter::new(&event, "").write(&mut *out)
            };
        }
        if written.is_ok() && event.position() < to {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    written.map_err(Error::Output)?;
    found.retain(|damage| damage.positions.start <= to);
    for damage in &found {
        writeln!(io::stderr(), "logweir: {}", describe(damage))?;
    }
    Ok(found.is_empty())
}

fn repair(log: &Path, out: &mut impl Write) -> Result<bool, BoxError> {
    // The channel itself reports each loss, and where the bytes are kept.
    let damages = Channel::repair(log, Options::default())?;
    let lost =
        counted(damages.iter().map(|it| it.positions.end - it.positions.start).sum(), "event");
    writeln!(out, "{}: gave up on {lost}; the log is ready to start", log.display())
        .map_err(Error::Output)?;
    Ok(true)
}
