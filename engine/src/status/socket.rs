//! Lets `logweir status` ask a running agent, whether or not that has an admin server.
//!
//! The socket is in Linux's abstract namespace, under a name made from the log's folder. So a crash
//! leaves no file behind, and a full disk does not matter. Each side checks the other's user.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use super::{Monitor, Status};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

fn address(log_dir: &Path) -> io::Result<String> {
    let folder = log_dir.metadata()?;
    Ok(format!("\0logweir-status/{}/{}", folder.dev(), folder.ino()))
}

/// Only the owner of a log's folder and root may read the log, so the same holds for the status.
fn check_peer(stream: &UnixStream, log_dir: &Path) -> io::Result<()> {
    let trusted = [0, log_dir.metadata()?.uid(), rustix::process::geteuid().as_raw()];
    if !trusted.contains(&stream.peer_cred()?.uid()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(())
}

/// Answers each connection with the status as JSON. It returns only if the socket cannot be bound.
pub(crate) async fn serve(log_dir: PathBuf, monitor: Monitor) {
    let listener = match address(&log_dir).and_then(UnixListener::bind) {
        Ok(listener) => listener,
        Err(error) => return tracing::warn!("`logweir status` will not reach this agent: {error}"),
    };
    loop {
        if answer(&listener, &log_dir, monitor.clone()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

async fn answer(listener: &UnixListener, log_dir: &Path, monitor: Monitor) -> io::Result<()> {
    let (mut stream, _) = listener.accept().await?;
    check_peer(&stream, log_dir)?;
    let json = serde_json::to_vec(&tokio::task::spawn_blocking(move || monitor.status()).await?)?;
    timeout(ANSWER_TIMEOUT, stream.write_all(&json)).await?
}

/// Asks the agent that has this log open for its status. `None` if no agent listens.
pub(crate) async fn ask(log_dir: &Path) -> io::Result<Option<Status>> {
    let connected = async { UnixStream::connect(address(log_dir)?).await };
    let Ok(mut stream) = connected.await else { return Ok(None) };
    check_peer(&stream, log_dir)?;
    let mut json = Vec::new();
    let silent = |_| {
        let cause = "it has not answered for 10 seconds, so it may be frozen or its disk may hang; look at its process with `ps`, and restart it if that lasts";
        io::Error::new(io::ErrorKind::TimedOut, cause)
    };
    timeout(ANSWER_TIMEOUT, stream.read_to_end(&mut json)).await.map_err(silent)??;
    if json.is_empty() {
        return Err(io::Error::other("it answers only its own user and root"));
    }
    Ok(Some(serde_json::from_slice(&json)?))
}
