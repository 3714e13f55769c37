//! raft-engine, as a peer of the channel.

use std::path::Path;

use anyhow::Result;
use raft_engine::{Config, Engine, LogBatch, ReadableSize};

use crate::paths::commits::{Log, join};

impl Log for Engine {
    type Buffer = LogBatch;

    fn open(dir: &Path, _commit_bytes: usize) -> Result<Self> {
        Ok(Engine::open(Config {
            dir: dir.display().to_string(),
            batch_compression_threshold: ReadableSize(0),
            // With these, it writes into recycled files from the start.
            target_file_size: ReadableSize::mb(32),
            purge_threshold: ReadableSize::mb(96),
            prefill_for_recycle: true,
            prefill_limit: Some(ReadableSize::mb(192)),
            ..Config::default()
        })?)
    }

    fn commit(&self, events: &[Vec<u8>], batch: &mut LogBatch) -> Result<()> {
        // A value under one key is synced like an entry, and spares it protobuf and an index.
        let mut value = Vec::new();
        join(events, &mut value);
        batch.put(1, b"events".into(), value)?;
        self.write(batch, true)?;
        Ok(())
    }

    fn release(&self) -> Result<()> {
        self.purge_expired_files()?;
        Ok(())
    }
}
