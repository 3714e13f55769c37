//! Where the command's messages go, which of them, and in what form.
//!
//! The `log` crate gets no logger, so sled and hdfs-native stay silent: their failures reach us as
//! errors, and nobody has vetted their messages for secrets.

mod queue;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{IsTerminal, Write, stderr};
use std::panic::PanicHookInfo;

use clap::{Args, ValueEnum};
use logweir::sinks::BoxError;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::queue::Stderr;
pub(crate) use self::queue::flush;

#[derive(Args)]
pub(crate) struct Flags {
    /// The form of messages on standard error [default: $LOGWEIR_LOG_FORMAT, or else text]
    #[arg(long, global = true, value_name = "FORMAT", ignore_case = true, display_order = 900)]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Flags {
    pub(crate) fn install(&self, default_filter: &str) -> Result<(), BoxError> {
        on_panic(std::panic::take_hook());
        let lines = tracing_subscriber::fmt::layer().with_writer(Stderr).log_internal_errors(false);
        let lines = match self.format()? {
            Format::Text => lines.with_target(false).with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let filter = filter(variable("LOGWEIR_LOG").as_deref().unwrap_or(default_filter))?;
        Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
    }

    /// Says why the command has failed.
    pub(crate) fn report(&self, error: &BoxError) {
        if matches!(self.format(), Ok(Format::Json)) && tracing::enabled!(tracing::Level::ERROR) {
            tracing::error!("{error}");
        } else {
            let _ = Stderr.write_all(format!("logweir: {error}\n").as_bytes());
        }
    }

    fn format(&self) -> Result<Format, String> {
        match (self.log_format, variable("LOGWEIR_LOG_FORMAT")) {
            (Some(format), _) => Ok(format),
            (None, None) => Ok(Format::Text),
            (None, Some(name)) => Format::from_str(&name, true)
                .map_err(|_| format!("LOGWEIR_LOG_FORMAT is `{name}`; give `text` or `json`")),
        }
    }
}

/// From now on, messages and panics are queued and never block on standard error. Call [`flush`]
/// before the process ends.
pub(crate) fn stop_blocking() -> Result<(), BoxError> {
    queue::start().map_err(|error| format!("cannot start a thread for messages: {error}"))?;
    on_panic(|panic| {
        let (thread, backtrace) = (std::thread::current(), Backtrace::capture());
        let mut message = format!("thread '{}' {panic}\n", thread.name().unwrap_or("unnamed"));
        if backtrace.status() == BacktraceStatus::Captured {
            message += &backtrace.to_string();
        }
        let _ = Stderr.write_all(message.as_bytes());
        // The process may be about to end.
        flush();
    });
    Ok(())
}

/// A reader's panic on a damaged file comes back as an error that names the file, so it is not shown.
fn on_panic(show: impl Fn(&PanicHookInfo<'_>) + Send + Sync + 'static) {
    std::panic::set_hook(Box::new(move |panic| {
        if !logweir_orc::is_panic_contained() {
            show(panic);
        }
    }));
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A bare level applies to our own crates. Other crates log only warnings unless they are named, since
/// they would add a line for each retry and each connection.
fn filter(text: &str) -> Result<Targets, String> {
    let asked: Targets = text
        .parse()
        .map_err(|error| format!("LOGWEIR_LOG: {error}; give a level such as `debug`"))?;
    // A misspelt level parses as a crate's name, and must not hide errors.
    let level = asked.default_level().unwrap_or(LevelFilter::WARN);
    let ours = Targets::new().with_target("logweir", level);
    Ok(ours.with_default(level.min(LevelFilter::WARN)).with_targets(asked))
}
