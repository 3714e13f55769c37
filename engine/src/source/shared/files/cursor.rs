//! An offset in a file, with enough of what lies before it to tell whether that is still there.

use std::fs::File;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::FileContent;

/// How much is compared at a file's start, and again before the offset.
pub(crate) const SAMPLE_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileCursor {
    pub offset: u64,
    /// Of the first line, the first sample and the last sample.
    pub hashes: [u64; 3],
}

/// The bytes that a [`FileCursor`] is made of.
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

    /// Whether the file holds what was read up to here.
    pub(crate) fn is_in(&self, file: &dyn FileContent) -> io::Result<bool> {
        Ok(Self::at(file, self.offset)? == *self)
    }

    /// Whether so much was read that a file which holds the same is no coincidence.
    pub(crate) fn is_distinctive(&self) -> bool {
        self.offset >= SAMPLE_BYTES as u64
    }

    /// Whether the first samples are the same.
    pub(crate) fn starts_with(&self, start: &Self) -> bool {
        self.hashes[..2] == start.hashes[..2]
    }

    /// Whether `earlier` could be on the way here.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        let shared = if earlier.is_distinctive() { 2 } else { 1 };
        earlier.offset < self.offset && earlier.hashes[..shared] == self.hashes[..shared]
    }
}

/// Whether `whole` starts with all of `part`, going by samples.
pub(crate) fn is_start_of(part: &File, whole: &File) -> io::Result<bool> {
    FileCursor::at(part, part.metadata()?.len())?.is_in(whole)
}
