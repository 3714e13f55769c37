//! The lines of standard input.

use std::io::{self, BufRead};

use logweir_sinks::BoxError;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;

use super::lines::{Lines, read_pipe};
use crate::{CancellationToken, LineOptions, Result, Source, SourceContext};

const BUFFER_BYTES: usize = 1 << 20;

/// Makes an event of each line of the process's standard input, and ends with it.
#[derive(Debug)]
pub struct StdinSource(Lines);

impl StdinSource {
    /// Checks the options. Nothing is read until the pipeline runs.
    pub fn new(options: &LineOptions) -> Result<Self> {
        Lines::new(options).map(Self)
    }
}

impl Source for StdinSource {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        let ((pipe, mut feed), (report, mut outcome)) =
            (tokio::io::duplex(BUFFER_BYTES), oneshot::channel());
        let stop = context.stop.clone();
        // Not in the blocking pool, where a silent terminal would keep the runtime from shutting down.
        std::thread::Builder::new().name("logweir-stdin".into()).spawn(move || {
            let _ = report.send(copy_stdin(&mut feed, &stop));
        })?;
        read_pipe(pipe, &self.0, &context, &context.stop).await?;
        match outcome.try_recv() {
            Ok(Err(error)) => Err(format!("cannot read standard input: {error}").into()),
            _ => Ok(()),
        }
    }
}

/// After `stop` it goes on only to the end of a line.
fn copy_stdin(feed: &mut DuplexStream, stop: &CancellationToken) -> io::Result<()> {
    let mut stdin = io::BufReader::with_capacity(BUFFER_BYTES / 4, io::stdin());
    loop {
        let bytes = match stdin.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            filled => filled?,
        };
        let last_feed = stop.is_cancelled().then(|| memchr::memrchr(b'\n', bytes)).flatten();
        let len = last_feed.map_or(bytes.len(), |at| at + 1);
        let is_read = futures_lite::future::block_on(feed.write_all(&bytes[..len])).is_ok();
        if len == 0 || last_feed.is_some() || !is_read {
            return Ok(());
        }
        stdin.consume(len);
    }
}
