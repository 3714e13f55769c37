//! Writes one file, and has the DataNodes fsync each of its blocks.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use std::{mem, thread};

use bytes::Bytes;
use hdfs_native::{HdfsError, WriteOptions};

use super::cluster::HdfsConnection;
use super::writer::SharedWriter;
use crate::store::Upload;

/// A file up to this size is buffered until `finish`, which runs for several files in parallel.
const HELD_BYTES_MAX: usize = 128 << 10;
/// The most bytes in one call. Each call has its own deadline, so a slow network is no failure.
const WRITE_BYTES_MAX: usize = 1 << 20;
/// The pause between setting a pipeline up and its first `hsync`, which avoids a race. A DataNode
/// that cannot reach the next node refuses the pipeline and closes the connection, but hdfs-native
/// ignores the refusal. An `hsync` sent before the close hangs, and one sent after it fails at once.
const HANG_UP_TIME: Duration = Duration::from_millis(50);
/// While a dead node is expected, setting a pipeline up gets only this part of the usual timeout.
/// The setup waits for no disk, so a healthy node answers quickly.
const SETUP_TIMEOUT_DIVISOR: u32 = 5;

/// Times a call out without making other calls fail fast, as a missed deadline would.
async fn within<T>(
    time: Duration,
    call: impl Future<Output = hdfs_native::Result<T>>,
) -> hdfs_native::Result<T> {
    let silent = |_| HdfsError::DataTransferError("its pipeline does not answer".into());
    tokio::time::timeout(time, call).await.map_err(silent)?
}

pub(super) struct HdfsUpload {
    writer: SharedWriter,
    hdfs: HdfsConnection,
    path: String,
    block_bytes: usize,
    /// The replication to ask for at the end, if the file is written with less.
    full_replication: Option<u32>,
    held: Vec<u8>,
    sent_bytes: usize,
    synced_bytes: usize,
    has_pipeline: bool,
}

impl HdfsUpload {
    pub(super) fn create(hdfs: HdfsConnection, path: &str) -> io::Result<Self> {
        let (options, failures) = (&hdfs.cluster.options, hdfs.cluster.recent_failures());
        let layout = WriteOptions {
            block_size: failures.block_bytes.map(|bytes| bytes as u64).or(options.block_bytes),
            replication: options.replication,
            ..WriteOptions::default()
        };
        let writer = SharedWriter::new(hdfs.call(hdfs.client().create(path, layout))?);
        // The file exists now, but some kinds of error promise the caller that none was made.
        let hide_kind = |error: io::Error| io::Error::other(error.to_string());
        let status = hdfs.call(hdfs.client().get_file_info(path)).map_err(hide_kind)?;
        let block_bytes = status.blocksize.filter(|bytes| *bytes > 0);
        let block_bytes = block_bytes.ok_or_else(|| io::Error::other("it has no block size"))?;

        let full_replication = status
            .replication
            .filter(|full| *full > options.replicas_min && failures.wants_fewer_replicas);
        if full_replication.is_some() {
            hdfs.call(hdfs.client().set_replication(path, options.replicas_min))
                .map_err(hide_kind)?;
        }
        Ok(Self {
            writer,
            hdfs,
            path: path.into(),
            block_bytes: block_bytes as usize,
            full_replication,
            held: Vec::new(),
            sent_bytes: 0,
            synced_bytes: 0,
            has_pipeline: false,
        })
    }

    /// Sends the first bytes, and creates the file again until it gets a pipeline that syncs them.
    fn begin(&mut self, piece: &[u8]) -> io::Result<()> {
        let (cluster, started) = (self.hdfs.cluster.clone(), Instant::now());
        while let Err(error) = self.try_pipeline(piece) {
            if !self.count_failure(&error)
                || !cluster.recent_failures().may_retry()
                || started.elapsed() >= cluster.options.call_timeout
            {
                return Err(error);
            }
            let hdfs = cluster.clone().connect()?;
            hdfs.call(hdfs.client().delete(&self.path, false))?;
            *self = Self::create(hdfs, &self.path)?;
        }
        cluster.failures.lock().end_streak();
        self.hdfs.keep_alive(&self.writer);
        self.sent_bytes = piece.len();
        self.synced_bytes = piece.len();
        Ok(())
    }

    fn try_pipeline(&mut self, piece: &[u8]) -> io::Result<()> {
        self.has_pipeline = true;
        let failures = self.hdfs.cluster.recent_failures();
        let timeout = self.hdfs.cluster.server_timeout();
        let expects_dead_node = failures.any() && failures.may_retry();
        let mut piece = Bytes::copy_from_slice(piece);
        // This sets the pipeline up, and sends nothing yet.
        let set_up = self.writer.write(piece.split_to(1));
        let divisor = if expects_dead_node { SETUP_TIMEOUT_DIVISOR } else { 1 };
        self.hdfs.call(within(timeout / divisor, set_up))?;
        if expects_dead_node {
            thread::sleep(HANG_UP_TIME);
        }
        self.hdfs.call(within(timeout, async {
            self.writer.write(piece).await?;
            self.writer.hsync().await
        }))
    }

    fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if self.sent_bytes == 0 && !bytes.is_empty() {
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(self.block_bytes).min(HELD_BYTES_MAX));
            self.begin(piece)?;
        }
        self.counting_failure(|this| this.send_more(bytes))
    }

    fn send_more(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let block_room = self.block_bytes - self.sent_bytes % self.block_bytes;
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(block_room).min(WRITE_BYTES_MAX));
            self.hdfs.call(self.writer.write(Bytes::copy_from_slice(piece)))?;
            self.sent_bytes += piece.len();
            // The next byte closes this block, and then nothing can sync it.
            if piece.len() == block_room {
                self.sync()?;
            }
        }
        Ok(())
    }

    fn send_held(&mut self) -> io::Result<()> {
        let held = mem::take(&mut self.held);
        self.send(&held)
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.synced_bytes < self.sent_bytes {
            self.hdfs.call(self.writer.hsync())?;
            self.synced_bytes = self.sent_bytes;
        }
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.sync()?;
        self.hdfs.call(delay_polls(self.writer.close()))?;
        self.has_pipeline = false;
        if let Some(full) = self.full_replication {
            self.hdfs.call(self.hdfs.client().set_replication(&self.path, full))?;
        }
        Ok(())
    }

    fn counting_failure(
        &mut self,
        step: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        step(self).inspect_err(|error| _ = self.count_failure(error))
    }

    /// Records the error if a DataNode may have caused it, and says whether it did so.
    fn count_failure(&self, error: &io::Error) -> bool {
        let counts = matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::TimedOut);
        if counts {
            let full_bytes = self.synced_bytes - self.synced_bytes % self.block_bytes;
            self.hdfs.cluster.failures.lock().add(full_bytes, Instant::now());
        }
        counts
    }
}

/// Sleeps briefly each time `call` resumes, which avoids a race in `close`.
///
/// `close` ends the last block at the DataNodes, and at once asks the NameNode to complete the file.
/// If that request overtakes the DataNode's report of the block, the NameNode refuses, and
/// hdfs-native sleeps for half a second before it retries. The pause lets the report arrive first.
async fn delay_polls<T>(call: impl Future<Output = T>) -> T {
    let (mut call, mut has_waited) = (std::pin::pin!(call), false);
    std::future::poll_fn(|context| {
        // Each file has a thread of its own, so this holds up nothing else.
        if mem::replace(&mut has_waited, true) {
            thread::sleep(Duration::from_millis(4));
        }
        call.as_mut().poll(context)
    })
    .await
}

impl Upload for HdfsUpload {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.held.len() + bytes.len() <= HELD_BYTES_MAX {
            self.held.extend_from_slice(bytes);
            return Ok(());
        }
        self.send_held()?;
        self.send(bytes)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.send_held()?;
        self.counting_failure(Self::close)
    }
}

impl Drop for HdfsUpload {
    fn drop(&mut self) {
        if self.has_pipeline {
            self.hdfs.retire();
        }
    }
}
