//! The disk's side: a write and a sync into blocks that were written before, and nothing else.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

use super::{Log, join};

const FILE_BYTES: usize = 64 << 20;
const PAGE: [u8; 4096] = [0; 4096];

/// A file that one thread writes round and round.
pub struct Bare(File);

impl Log for Bare {
    /// The record, and the offset for it.
    type Buffer = (Vec<u8>, usize);

    fn open(dir: &Path) -> Result<Self> {
        let file = File::create(dir.join("bare"))?;
        // One large write would get large pages in the cache, which small syncs then pay for.
        for offset in (0..FILE_BYTES).step_by(PAGE.len()) {
            file.write_all_at(&PAGE, offset as u64)?;
        }
        file.sync_all()?;
        Ok(Self(file))
    }

    fn commit(&self, events: &[Vec<u8>], (record, offset): &mut Self::Buffer) -> Result<()> {
        // The first record serves for all, so that not even a copy is on the clock.
        if record.is_empty() {
            join(events, record);
        }
        if *offset + record.len() > FILE_BYTES {
            *offset = 0;
        }
        self.0.write_all_at(record, *offset as u64)?;
        *offset += record.len();
        Ok(self.0.sync_data()?)
    }
}
