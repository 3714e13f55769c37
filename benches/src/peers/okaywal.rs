//! okaywal, as a peer of the channel.

use std::path::Path;

use anyhow::Result;
use okaywal::{Configuration, LogVoid, WriteAheadLog};

use crate::paths::commits::{Log, join};

/// Its own thread recycles each file that is full.
impl Log for WriteAheadLog {
    type Buffer = Vec<u8>;

    fn open(dir: &Path, _commit_bytes: usize) -> Result<Self> {
        // The default files of 1 MiB would rotate with almost every large commit.
        let configuration = Configuration::default_for(dir)
            .preallocate_bytes(64 << 20)
            .checkpoint_after_bytes(60 << 20)
            .buffer_bytes(1 << 20);
        Ok(configuration.open(LogVoid)?)
    }

    fn commit(&self, events: &[Vec<u8>], buffer: &mut Vec<u8>) -> Result<()> {
        // One chunk, made before the entry takes the log's lock, spares it a checksum an event.
        join(events, buffer);
        let mut entry = self.begin_entry()?;
        entry.write_chunk(buffer)?;
        entry.commit()?;
        Ok(())
    }

    fn close(self, _events: u64) -> Result<()> {
        Ok(self.shutdown()?)
    }
}
