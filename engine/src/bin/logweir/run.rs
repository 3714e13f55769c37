//! Runs an agent: its signals, its reloads, and what systemd is told.

use std::ffi::OsString;
use std::path::{PathBuf, absolute};
use std::process::ExitCode;

use logweir::sinks::BoxError;
use logweir::{Config, Pipeline};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Outcome, parse_arguments, stop_signal};

/// `load` reads the configuration, at the start and at each SIGHUP.
pub(crate) fn run(load: impl Fn() -> Result<Config, BoxError>) -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(async {
        // Install the handlers before anything slow, since an unhandled SIGHUP ends the process.
        let (mut hangups, mut stop) = (signal(SignalKind::hangup())?, Box::pin(stop_signal()?));
        let config = load()?;
        let mut pipeline = config.builder()?.start().await?;
        if let Some(arguments) = config_arguments(&config) {
            pipeline.monitor().report_config_arguments(&arguments);
        }
        tell_systemd(&[NotifyState::Ready]);
        let outcome = loop {
            tokio::select! {
                () = &mut stop => break Ok(()),
                _ = hangups.recv() => reload(&mut pipeline, &load).await,
                ended = pipeline.sources_ended() => break match ended {
                    Ok(()) => tokio::select! {
                        () = &mut stop => Ok(()),
                        drained = pipeline.drain() => drained,
                    },
                    failure => failure,
                },
            }
        };
        tell_systemd(&[NotifyState::Stopping]);
        outcome.and(pipeline.stop().await)?;
        Ok(ExitCode::SUCCESS)
    })
}

async fn reload(pipeline: &mut Pipeline, load: impl Fn() -> Result<Config, BoxError>) {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        tell_systemd(&[NotifyState::Reloading, now]);
    }
    let outcome = match load() {
        Ok(config) => pipeline.reload(&config).await.map_err(BoxError::from),
        Err(error) => Err(error),
    };
    // Reported here, since the pipeline does not see a file that cannot be read.
    pipeline.monitor().report_reload(outcome.as_ref().err().map(ToString::to_string));
    match outcome {
        Ok(()) => tracing::info!("reloaded the configuration"),
        Err(error) => tracing::error!("cannot reload, so the old configuration goes on: {error}"),
    }
    tell_systemd(&[NotifyState::Ready]);
}

/// The arguments that name this agent's configuration to `status` and `dead-letters`, from any
/// folder. Those commands take one file, so there are none for a Flume agent that has several.
fn config_arguments(config: &Config) -> Option<Vec<OsString>> {
    let matches = parse_arguments();
    let (command, flags) = matches.subcommand()?;
    if command == "run" {
        return Some(vec![absolute(flags.try_get_one::<PathBuf>("config").ok()??).ok()?.into()]);
    }
    let files = Vec::from_iter(flags.try_get_many::<PathBuf>("conf_file").ok()??);
    let [file] = files[..] else { return None };
    let mut arguments = vec![absolute(file).ok()?.into()];
    if let Some(name) = flags.try_get_one::<String>("name").ok()? {
        arguments.extend(["-n".into(), name.into()]);
    }
    // Java's system properties are left out, since they can hold passwords.
    arguments.extend(["--data-dir".into(), absolute(config.data_dir()).ok()?.into()]);
    Some(arguments)
}

/// Does nothing unless systemd has asked for it.
fn tell_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
