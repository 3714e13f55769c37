//! hdfs-native's writer, shared with a task that keeps its pipeline open between two stripes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::file::FileWriter;
use hdfs_native::{HdfsError, Result};
use tokio::runtime::Handle;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

/// Holds `None` once a keepalive has failed.
pub(super) struct SharedWriter(Arc<Mutex<Option<FileWriter>>>);

impl SharedWriter {
    pub(super) fn new(file: FileWriter) -> Self {
        Self(Arc::new(Mutex::new(Some(file))))
    }

    /// Syncs the file this often until it is closed or dropped. `hsync` is the only call of
    /// hdfs-native that sends a packet without data.
    pub(super) fn keep_alive(&self, period: Duration, runtime: &Handle) {
        let shared = Arc::downgrade(&self.0);
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(period).await;
                let Some(shared) = shared.upgrade() else { return };
                let mut slot = shared.lock().await;
                let Some(mut file) = slot.take() else { return };
                *slot = file.hsync().await.ok().map(|()| file);
            }
        });
    }

    pub(super) async fn write(&self, bytes: Bytes) -> Result<()> {
        self.file().await?.write_bytes(bytes).await.map(drop)
    }

    pub(super) async fn hsync(&self) -> Result<()> {
        self.file().await?.hsync().await
    }

    pub(super) async fn close(&self) -> Result<()> {
        self.file().await?.close().await
    }

    async fn file(&self) -> Result<MappedMutexGuard<'_, FileWriter>> {
        let failed = |_| HdfsError::DataTransferError("its pipeline failed while idle".into());
        MutexGuard::try_map(self.0.lock().await, Option::as_mut).map_err(failed)
    }
}
