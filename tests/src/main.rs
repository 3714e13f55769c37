//! The `logweir-crashtest` command.

use std::process::ExitCode;

use clap::Parser;
use logweir_crashtest::{real, sim};

/// Crashes logweir again and again, and checks that each acknowledged event lands exactly once.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  logweir-crashtest kill --kills 50")]
enum Command {
    /// Kill the real agent with SIGKILL at random moments
    #[command(after_help = "Example:\n  logweir-crashtest kill --config agent.toml --kills 200")]
    Kill(real::KillArguments),
    /// Cut the power of a file system in an image while the real agent writes to it (needs root)
    #[command(after_help = "Example:\n  sudo logweir-crashtest power-cut --fs xfs --cuts 20")]
    PowerCut(real::PowerCutArguments),
    /// Crash the real log and sinks on a simulated disk, replayably from a seed
    #[command(after_help = "Example:\n  logweir-crashtest sim --seed 1 --crashes 1000")]
    Sim(sim::Arguments),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Kill(arguments) => arguments.run(),
        Command::PowerCut(arguments) => arguments.run(),
        Command::Sim(arguments) => arguments.run(),
    }
}
