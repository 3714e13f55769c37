//! Lets `logweir status` ask a running agent, whether or not that has an admin server.
//!
//! The socket is in Linux's abstract namespace, under a name made from the log's folder. So a crash
//! leaves no file behind, and a full disk does not matter. Each side checks the other's user.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use logweir_sinks::BoxError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use super::Status;
use crate::{Source, SourceContext};

const PATIENCE: Duration = Duration::from_secs(10);

fn address(log_dir: &Path) -> io::Result<String> {
    let folder = log_dir.metadata()?;
    Ok(format!("\0logweir-status/{}/{}", folder.dev(), folder.ino()))
}

/// The folder is for its owner only, and so is what its agent says.
fn check_peer(stream: &UnixStream, log_dir: &Path) -> io::Result<()> {
    let trusted = [0, log_dir.metadata()?.uid(), rustix::process::geteuid().as_raw()];
    let is_trusted = trusted.contains(&stream.peer_cred()?.uid());
    is_trusted.then_some(()).ok_or(io::ErrorKind::PermissionDenied.into())
}

/// Answers each connection with the status as JSON.
pub(crate) struct Server;

impl Source for Server {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        let log_dir = context.channel.dir();
        let serve = async {
            let listener = UnixListener::bind(address(log_dir)?)?;
            loop {
                let answer = async {
                    let (mut stream, _) = listener.accept().await?;
                    check_peer(&stream, log_dir)?;
                    let monitor = context.monitor.clone();
                    let json = serde_json::to_vec(
                        &tokio::task::spawn_blocking(move || monitor.status()).await?,
                    )?;
                    timeout(PATIENCE, stream.write_all(&json)).await?
                };
                if answer.await.is_err() {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        };
        if let Some(io::Result::<()>::Err(error)) = context.stop.run_until_cancelled(serve).await {
            tracing::warn!("`logweir status` will not reach this agent: {error}");
        }
        Ok(())
    }
}

/// `None` if no agent listens for this log.
pub(crate) async fn ask(log_dir: &Path) -> io::Result<Option<Status>> {
    let connected = async { UnixStream::connect(address(log_dir)?).await };
    let Ok(mut stream) = connected.await else { return Ok(None) };
    check_peer(&stream, log_dir)?;
    let mut json = Vec::new();
    let silent = |_| {
        let cause = "it has not answered for 10 seconds, so it may be frozen or its disk may hang; look at its process with `ps`, and restart it if that lasts";
        io::Error::new(io::ErrorKind::TimedOut, cause)
    };
    timeout(PATIENCE, stream.read_to_end(&mut json)).await.map_err(silent)??;
    if json.is_empty() {
        return Err(io::Error::other("it answers only its own user and root"));
    }
    Ok(Some(serde_json::from_slice(&json)?))
}
