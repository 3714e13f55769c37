//! An offset in a file, with hashes of the bytes before it that show whether those are still there.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::FileContent;

/// The size of each of the two samples: one at the file's start, and one just before the offset.
pub(crate) const SAMPLE_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileCursor {
    pub offset: u64,
    /// The hashes of the first line, the first sample and the last sample.
    pub hashes: [u64; 3],
}

/// The bytes whose hashes a [`FileCursor`] holds.
#[derive(Default)]
pub(super) struct Samples {
    pub first: Vec<u8>,
    last: Vec<u8>,
}

impl Samples {
    pub(super) fn before(file: &dyn FileContent, offset: u64) -> io::Result<Self> {
        let bytes = offset.min(SAMPLE_BYTES as u64);
        let first = file.bytes_at(0, bytes as usize)?;
        Ok(Self { first, last: file.bytes_at(offset - bytes, bytes as usize)? })
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.first.extend(bytes.iter().take(SAMPLE_BYTES - self.first.len()));
        self.last.extend(&bytes[bytes.len().saturating_sub(SAMPLE_BYTES)..]);
        self.last.drain(..self.last.len().saturating_sub(SAMPLE_BYTES));
    }

    pub(super) fn cursor(&self, offset: u64) -> FileCursor {
        let line = self.first.split(|byte| *byte == b'\n').next().unwrap_or_default();
        FileCursor { offset, hashes: [line, &self.first, &self.last].map(xxh3_64) }
    }
}

impl Default for FileCursor {
    fn default() -> Self {
        Samples::default().cursor(0)
    }
}

impl FileCursor {
    pub(crate) fn at(file: &dyn FileContent, offset: u64) -> io::Result<Self> {
        Ok(Samples::before(file, offset)?.cursor(offset))
    }

    /// Whether `file` has the same samples before this offset.
    pub(crate) fn is_in(&self, file: &dyn FileContent) -> io::Result<bool> {
        Ok(Self::at(file, self.offset)? == *self)
    }

    /// Whether so much was read that another file cannot have the same samples by coincidence.
    pub(crate) fn is_distinctive(&self) -> bool {
        self.offset >= SAMPLE_BYTES as u64
    }

    /// Whether both cursors have the same first sample.
    pub(crate) fn starts_with(&self, start: &Self) -> bool {
        self.hashes[..2] == start.hashes[..2]
    }

    /// Whether `earlier` may be a cursor in the same text, at a lower offset.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        let shared = if earlier.is_distinctive() { 2 } else { 1 };
        earlier.offset < self.offset && earlier.hashes[..shared] == self.hashes[..shared]
    }
}
