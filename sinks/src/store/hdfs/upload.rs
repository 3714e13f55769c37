//! Writes one file, and has the DataNodes fsync each of its blocks.

use std::io::{self, ErrorKind};
use std::mem;

use bytes::Bytes;
use hdfs_native::WriteOptions;
use hdfs_native::file::FileWriter;

use super::cluster::Connection;
use crate::store::{HdfsOptions, Upload};

/// A file up to this size is sent as it finishes, which several files do at once.
const HELD_BYTES_MAX: usize = 128 << 10;
/// Each write has the whole deadline, so a slow network fails none.
const WRITE_BYTES_MAX: usize = 1 << 20;

pub(super) struct HdfsUpload {
    writer: FileWriter,
    hdfs: Connection,
    path: String,
    block_bytes: usize,
    /// The replication to ask for at the end, if the file is written with less.
    full_replication: Option<u32>,
    held: Vec<u8>,
    sent_bytes: usize,
    has_pipeline: bool,
}

impl HdfsUpload {
    pub(super) fn create(hdfs: Connection, path: &str, options: &HdfsOptions) -> io::Result<Self> {
        let layout = WriteOptions {
            block_size: options.block_bytes,
            replication: options.replication,
            ..WriteOptions::default()
        };
        let writer = hdfs.call(hdfs.client().create(path, layout))?;
        // From here on the file exists, which some kinds of error would deny.
        let hide_kind = |error: io::Error| io::Error::other(error.to_string());
        let status = hdfs.call(hdfs.client().get_file_info(path)).map_err(hide_kind)?;
        let block_bytes = status.blocksize.filter(|bytes| *bytes > 0);
        let block_bytes = block_bytes.ok_or_else(|| io::Error::other("it has no block size"))?;

        let full_replication = status
            .replication
            .filter(|full| *full > options.replicas_min && hdfs.cluster.pipelines_keep_failing());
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
            has_pipeline: false,
        })
    }

    fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let block_room = self.block_bytes - self.sent_bytes % self.block_bytes;
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(block_room).min(WRITE_BYTES_MAX));
            self.has_pipeline = true;
            self.hdfs.call(self.writer.write_bytes(Bytes::copy_from_slice(piece)))?;
            self.sent_bytes += piece.len();
            // The next byte closes this block, and then nothing can sync it.
            if piece.len() == block_room {
                self.hdfs.call(self.writer.hsync())?;
            }
        }
        Ok(())
    }

    fn send_held(&mut self) -> io::Result<()> {
        let held = mem::take(&mut self.held);
        self.send(&held)
    }

    fn close(&mut self) -> io::Result<()> {
        self.send_held()?;
        if !self.sent_bytes.is_multiple_of(self.block_bytes) {
            self.hdfs.call(self.writer.hsync())?;
        }
        self.hdfs.call(self.writer.close())?;
        self.has_pipeline = false;
        match self.full_replication {
            Some(full) => {
                self.hdfs.call(self.hdfs.client().set_replication(&self.path, full)).map(drop)
            }
            None => {
                self.hdfs.cluster.count_write(false);
                Ok(())
            }
        }
    }

    fn count_failure(&self, error: &io::Error) {
        if matches!(error.kind(), ErrorKind::Other | ErrorKind::TimedOut) {
            self.hdfs.cluster.count_write(true);
        }
    }
}

impl Upload for HdfsUpload {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.held.len() + bytes.len() <= HELD_BYTES_MAX {
            self.held.extend_from_slice(bytes);
            return Ok(());
        }
        let sent = self.send_held().and_then(|()| self.send(bytes));
        sent.inspect_err(|error| self.count_failure(error))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.close().inspect_err(|error| self.count_failure(error))
    }
}

impl Drop for HdfsUpload {
    fn drop(&mut self) {
        if self.has_pipeline {
            self.hdfs.retire();
        }
    }
}
