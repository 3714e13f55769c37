//! The pipeline's own tasks, which run until its sinks have stopped: admin servers, the status
//! socket and, for each channel, the replay of dead letters and the check of the log's files.

use std::time::Duration;

use logweir_wal::Channel;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout_at};

use super::replay;
use crate::status::socket;
use crate::{AdminServer, CancellationToken, Error, Monitor, Result};

const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) type Handles = JoinSet<Result<()>>;

/// A task that can be stopped by itself, while its result is joined with those of other tasks.
pub(super) struct Task {
    pub stop: CancellationToken,
    pub ended: CancellationToken,
    pub handle: AbortHandle,
}

impl Task {
    /// `run` must return once `stop` is cancelled.
    pub(super) fn spawn(
        handles: &mut Handles,
        stop: CancellationToken,
        run: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Self {
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        let handle = handles.spawn(async move {
            let _guard = guard;
            run.await
        });
        Self { stop, ended, handle }
    }

    pub(super) async fn ends_by(&self, deadline: Instant) -> bool {
        timeout_at(deadline, self.ended.cancelled()).await.is_ok()
    }
}

pub(super) struct Tasks {
    pub handles: Handles,
    /// The server of the `[admin]` table, which a reload can replace.
    pub configured_admin: Option<Task>,
    stop: CancellationToken,
    monitor: Monitor,
}

impl Tasks {
    pub(super) fn new(monitor: Monitor) -> Self {
        let stop = CancellationToken::new();
        Self { handles: Handles::new(), configured_admin: None, stop, monitor }
    }

    /// Runs a future that is safe to drop at any point, until the tasks stop.
    fn spawn(&mut self, run: impl Future<Output = ()> + Send + 'static) {
        let stop = self.stop.clone();
        self.handles.spawn(async move {
            stop.run_until_cancelled(run).await;
            Ok(())
        });
    }

    pub(super) fn add_channel(&mut self, channel: &Channel) {
        self.spawn(replay::serve_requests(channel.clone()));
        self.handles.spawn(check_files(channel.clone(), self.stop.clone()));
    }

    pub(super) fn serve_status(&mut self, channel: &Channel) {
        self.spawn(socket::serve(channel.dir().into(), self.monitor.clone()));
    }

    pub(super) fn serve_admin(&mut self, server: AdminServer) -> Task {
        let stop = self.stop.child_token();
        Task::spawn(&mut self.handles, stop.clone(), server.serve(self.monitor.clone(), stop))
    }

    /// Aborts the server if it has not finished its requests within `timeout`.
    pub(super) async fn stop_configured_admin(&mut self, timeout: Duration) {
        let Some(server) = self.configured_admin.take() else { return };
        server.stop.cancel();
        if !server.ends_by(Instant::now() + timeout).await {
            server.handle.abort();
        }
    }

    /// Aborts the tasks that have not ended within `timeout`.
    pub(super) async fn stop(&mut self, timeout: Duration) -> Result<()> {
        self.stop.cancel();
        let ended = tokio::time::timeout(timeout, join_all(&mut self.handles)).await;
        self.handles.shutdown().await;
        ended.unwrap_or(Ok(()))
    }
}

/// Notices when a log's files are removed, even while no events come. The log then fails its sinks,
/// and their error ends the pipeline.
async fn check_files(channel: Channel, stop: CancellationToken) -> Result<()> {
    while stop.run_until_cancelled(tokio::time::sleep(FILE_CHECK_INTERVAL)).await.is_some() {
        let channel = channel.clone();
        let _ = tokio::task::spawn_blocking(move || channel.check_files()).await;
    }
    Ok(())
}

/// Runs a call that may wait for the disk.
pub(super) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(|error| Error::Panicked(error.into()))?
}

pub(super) async fn join_next(handles: &mut Handles) -> Option<Result<()>> {
    Some(match handles.join_next().await? {
        Ok(ended) => ended,
        // The task was aborted because it did not stop in time.
        Err(error) if error.is_cancelled() => Ok(()),
        Err(error) => Err(Error::Panicked(error.into())),
    })
}

/// Waits for every task, or for the first that fails.
pub(super) async fn join_all(handles: &mut Handles) -> Result<()> {
    while let Some(ended) = join_next(handles).await {
        ended?;
    }
    Ok(())
}
