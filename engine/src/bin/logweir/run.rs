//! Runs an agent: its signals, its reloads, and what systemd is told.

use std::process::ExitCode;

use logweir::sinks::BoxError;
use logweir::{Config, Pipeline};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Outcome, stop_signal};

/// `load` reads the configuration, at the start and at each SIGHUP.
pub(crate) fn run(load: impl Fn() -> Result<Config, BoxError>) -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(async {
        // Before anything slow, since a SIGHUP that nobody listens for ends the process.
        let (mut hangups, mut stop) = (signal(SignalKind::hangup())?, Box::pin(stop_signal()?));
        let mut pipeline = load()?.builder()?.start().await?;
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
    let outcome = async { Ok::<_, BoxError>(pipeline.reload(&load()?).await?) }.await;
    // The pipeline never hears of a file that cannot be read.
    pipeline.monitor().report_reload(outcome.as_ref().err().map(ToString::to_string));
    match outcome {
        Ok(()) => tracing::info!("reloaded the configuration"),
        Err(error) => tracing::error!("cannot reload, so the old configuration goes on: {error}"),
    }
    tell_systemd(&[NotifyState::Ready]);
}

/// Does nothing unless systemd has asked for it.
fn tell_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
