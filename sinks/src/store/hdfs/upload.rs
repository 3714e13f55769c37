//! Writes one file, and has the DataNodes fsync each of its blocks.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use std::{mem, thread};

use bytes::Bytes;
use hdfs_native::{HdfsError, WriteOptions};

use super::cluster::Connection;
use super::writer::Writer;
use crate::store::Upload;

/// A file up to this size is sent as it finishes, which several files do at once.
const HELD_BYTES_MAX: usize = 128 << 10;
/// Each write has the whole deadline, so a slow network fails none.
const WRITE_BYTES_MAX: usize = 1 << 20;
/// hdfs-native ignores a DataNode's refusal of a pipeline, and an `hsync` hangs if it is sent
/// before that node has hung up.
const HANG_UP_TIME: Duration = Duration::from_millis(50);
/// Setting a pipeline up waits for no disk, so a frozen node shows in a part of the usual time.
const DRAW_HASTE: u32 = 5;

/// Unlike a missed deadline, this holds no other call back.
async fn within<T>(
    time: Duration,
    call: impl Future<Output = hdfs_native::Result<T>>,
) -> hdfs_native::Result<T> {
    let silent = |_| HdfsError::DataTransferError("its pipeline does not answer".into());
    tokio::time::timeout(time, call).await.map_err(silent)?
}

pub(super) struct HdfsUpload {
    writer: Writer,
    hdfs: Connection,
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
    pub(super) fn create(hdfs: Connection, path: &str) -> io::Result<Self> {
        let (options, failures) = (&hdfs.cluster.options, hdfs.cluster.recent_failures());
        let layout = WriteOptions {
            block_size: failures.block_bytes.map(|bytes| bytes as u64).or(options.block_bytes),
            replication: options.replication,
            ..WriteOptions::default()
        };
        let writer = Writer::new(hdfs.call(hdfs.client().create(path, layout))?);
        // From here on the file exists, which some kinds of error would deny.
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

    /// Sends the first bytes, and makes the file anew until it draws a pipeline that syncs them.
    fn begin(&mut self, piece: &[u8]) -> io::Result<()> {
        let (cluster, started) = (self.hdfs.cluster.clone(), Instant::now());
        while let Err(error) = self.try_pipeline(piece) {
            if !self.count_failure(&error)
                || !cluster.recent_failures().may_be_bad_luck()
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
        (self.sent_bytes, self.synced_bytes) = (piece.len(), piece.len());
        Ok(())
    }

    fn try_pipeline(&mut self, piece: &[u8]) -> io::Result<()> {
        self.has_pipeline = true;
        let (failures, patience) =
            (self.hdfs.cluster.recent_failures(), self.hdfs.cluster.patience());
        let is_draw = failures.any() && failures.may_be_bad_luck();
        let mut piece = Bytes::copy_from_slice(piece);
        // This sets the pipeline up, and sends nothing yet.
        let set_up = self.writer.write(piece.split_to(1));
        self.hdfs.call(within(if is_draw { patience / DRAW_HASTE } else { patience }, set_up))?;
        if is_draw {
            thread::sleep(HANG_UP_TIME);
        }
        self.hdfs.call(within(patience, async {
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
        self.hdfs.call(unhurried(self.writer.close()))?;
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

    /// Says whether a DataNode may be to blame.
    fn count_failure(&self, error: &io::Error) -> bool {
        let counts = matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::TimedOut);
        if counts {
            let full_bytes = self.synced_bytes - self.synced_bytes % self.block_bytes;
            self.hdfs.cluster.failures.lock().add(full_bytes, Instant::now());
        }
        counts
    }
}

/// Pauses before each step of a call. If `close` reaches the NameNode before the DataNode's report of
/// the last block does, hdfs-native sleeps for half a second.
async fn unhurried<T>(call: impl Future<Output = T>) -> T {
    let (mut call, mut has_waited) = (std::pin::pin!(call), false);
    std::future::poll_fn(|context| {
        // Each file has a thread of its own, so this holds up nothing else.
        if std::mem::replace(&mut has_waited, true) {
            std::thread::sleep(std::time::Duration::from_millis(4));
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
