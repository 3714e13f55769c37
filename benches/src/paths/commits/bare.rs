//! The disk's side: a write and a sync into blocks that were written before, and nothing else.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

use super::{Log, join};

const FILE_BYTES: usize = 64 << 20;
const PAGE_BYTES: usize = 4096;

/// A file that one thread writes as a ring buffer.
pub struct Bare(File);

impl Log for Bare {
    /// The record, and the offset for it.
    type Buffer = (Vec<u8>, usize);

    fn open(dir: &Path, commit_bytes: usize) -> Result<Self> {
        let file = File::create(dir.join("bare"))?;
        // The first writes decide the size of the cache's pages, which is best near a commit's.
        let zeros = vec![0; PAGE_BYTES.max(1 << commit_bytes.ilog2())];
        for offset in (0..FILE_BYTES).step_by(zeros.len()) {
            file.write_all_at(&zeros, offset as u64)?;
        }
        file.sync_all()?;
        Ok(Self(file))
    }

    fn commit(&self, events: &[Vec<u8>], (record, offset): &mut Self::Buffer) -> Result<()> {
        // The first record is reused for all commits, so that not even a copy is timed.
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
