//! The `logweir` command. It parses arguments, handles signals and prints; the library does the work.

mod cat;
mod catalog;
mod ddl;
mod dead_letters;
mod flags;
mod flume;
mod load;
mod log;
mod logging;
mod run;
mod schema;
mod setup;
mod status;

use std::any::TypeId;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use logweir::cli::counted;
use logweir::sinks::BoxError;
use logweir::sinks::common::local_path;
use logweir::{Config, Error};
use tokio::signal::unix::{SignalKind, signal};

type Outcome = Result<ExitCode, BoxError>;

/// Lands events as ORC and other files through a write-ahead log, and loses none on the way.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  logweir init\n  logweir run logweir.toml")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Load files of JSON or text into ORC or an Iceberg table, exactly once even if killed and repeated
    #[command(
        after_help = "Examples:\n  logweir load events.json.gz --to 'out/dt=%Y-%m-%d' --time-field ts\n  logweir load events.json --catalog lake --to logs.web --time-field ts"
    )]
    Load(Box<load::Arguments>),
    /// Write a commented configuration to start from; never overwrites
    #[command(after_help = "Example:\n  logweir init agent.toml")]
    Init {
        /// The file to create; - is standard output
        #[arg(default_value = "logweir.toml")]
        file: PathBuf,
    },
    /// Run the agent until SIGTERM or SIGINT, or until all of its sources have ended
    #[command(after_help = "Example:\n  logweir run agent.toml")]
    Run {
        /// The configuration file
        config: PathBuf,
    },
    /// Run an agent of a Flume configuration, given the flags of `flume-ng agent`
    #[command(after_help = "Example:\n  logweir agent -n a1 -f flume.conf")]
    Agent(Box<flume::AgentArguments>),
    /// Print a Flume configuration as one of logweir's
    #[command(after_help = "Example:\n  logweir convert flume.conf > agent.toml")]
    Convert(Box<flume::ConvertArguments>),
    /// Check a configuration file without running it
    #[command(after_help = "Example:\n  logweir check agent.toml")]
    Check {
        /// The configuration file
        config: PathBuf,
        /// Also try each destination, as delivery would use it
        #[arg(long)]
        connect: bool,
    },
    /// Say whether data is flowing and if not why; exits 3 if no agent runs, and 4 if it is unhealthy
    #[command(after_help = "Example:\n  logweir status agent.toml")]
    Status(Box<status::Arguments>),
    /// Print files, all files under folders, or Iceberg tables: text as it is, other formats as JSON lines
    #[command(
        after_help = "Examples:\n  logweir cat out | head\n  logweir cat logs.web --catalog lake\n  logweir cat old --events | logweir load - --to new --type price=double"
    )]
    Cat(Box<cat::Arguments>),
    /// Print the declared or inferred schema, with queries, or the DDL for Spark, Hive and Trino
    #[command(
        after_help = "Examples:\n  logweir schema out --ddl\n  logweir schema logs.web --catalog lake"
    )]
    Schema(Box<schema::Arguments>),
    /// Verify, print or repair a log that no agent has open
    #[command(subcommand, after_help = "Example:\n  logweir log verify data")]
    Log(log::Command),
    /// List, replay or discard the events that sinks could not deliver
    #[command(subcommand, after_help = "Example:\n  logweir dead-letters list agent.toml")]
    DeadLetters(dead_letters::Command),
    /// Print the script with which a shell completes logweir's commands and flags
    #[command(after_help = "Example:\n  source <(logweir completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let Cli { command, logging } =
        Cli::from_arg_matches(&parse_arguments()).unwrap_or_else(|error| error.exit());
    raise_descriptor_limit();
    let is_agent = matches!(command, Command::Run { .. } | Command::Agent(_));
    let mut installed = logging.install(if is_agent { "info" } else { "warn" });
    if is_agent {
        // Other commands write directly, so that messages stay in order with their output.
        installed = installed.and_then(|()| logging::stop_blocking());
    }
    let outcome = installed.and_then(|()| match command {
        Command::Load(arguments) => load::run(*arguments),
        Command::Run { config } => run::run(|| Ok(Config::read(&config)?)),
        Command::Agent(arguments) => flume::agent(*arguments),
        Command::Convert(arguments) => flume::convert(*arguments),
        Command::Check { config, connect } => check(&config, connect),
        Command::Status(arguments) => status::run(*arguments),
        Command::Cat(arguments) => cat::run(*arguments),
        Command::Schema(arguments) => schema::run(*arguments),
        Command::Log(command) => log::run(command),
        Command::DeadLetters(command) => dead_letters::run(command),
        Command::Init { file } => setup::init(&file),
        Command::Completions { shell } => setup::completions(shell),
    });
    let code = outcome.unwrap_or_else(|error| match error.downcast_ref() {
        // The reader has closed the pipe, as in `logweir cat out | head`.
        Some(Error::Output(cause)) if cause.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        _ => {
            logging.report(&error);
            ExitCode::FAILURE
        }
    });
    logging::flush();
    code
}

fn parse_arguments() -> ArgMatches {
    let typed = flume::with_two_dashes(std::env::args_os());
    expand_home(Cli::command()).get_matches_from(typed)
}

/// Makes `~` the home folder in every path argument. A shell leaves it alone in quotes and after `=`.
fn expand_home(command: clap::Command) -> clap::Command {
    let parser = || PathBufValueParser::new().map(|path| local_path(Path::new(""), path));
    let is_path = |it: &Arg| it.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let command = command.mut_args(|it| if is_path(&it) { it.value_parser(parser()) } else { it });
    command.mut_subcommands(expand_home)
}

/// The usual soft limit of 1024 would allow only 512 connections.
fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn print(text: impl AsRef<[u8]>) -> Outcome {
    std::io::stdout().write_all(text.as_ref()).map_err(Error::Output)?;
    Ok(ExitCode::SUCCESS)
}

fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Completes at the first SIGTERM or SIGINT. A further SIGINT ends the process, as a crash would.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping: publishing what is open");
        tokio::spawn(async move {
            // Wrappers such as `timeout` deliver one signal twice.
            let ignore_repeats = async { while interrupt.recv().await.is_some() {} };
            let _ = tokio::time::timeout(Duration::from_millis(500), ignore_repeats).await;
            interrupt.recv().await;
            std::process::exit(130);
        });
    })
}

fn check(file: &Path, connect: bool) -> Outcome {
    let config = Config::read(file)?;
    print(format!("{} is valid:\n  {}\n", file.display(), config.describe().join("\n  ")))?;
    if !connect {
        return Ok(ExitCode::SUCCESS);
    }
    let mut is_sound = true;
    for (part, checked) in config.check_connections() {
        is_sound &= checked.is_ok();
        match checked {
            Ok(shown) => writeln!(std::io::stdout(), "{part}: {shown}").map_err(Error::Output)?,
            Err(error) => drop(writeln!(std::io::stderr(), "logweir: {part}: {error}")),
        }
    }
    Ok(exit_code(is_sound))
}
