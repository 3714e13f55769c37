//! An offset in a file, with enough of what lies before it to tell whether that is still there.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64;

/// How much is compared at a file's start, and again before the offset.
const SAMPLE_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub offset: u64,
    /// Of the first line, the first sample and the last sample.
    pub hashes: [u64; 3],
}

/// The bytes that a [`Place`] is made of.
#[derive(Default)]
pub(super) struct Samples {
    pub first: Vec<u8>,
    last: Vec<u8>,
}

impl Samples {
    pub(super) fn before(file: &File, offset: u64) -> io::Result<Self> {
        let bytes = offset.min(SAMPLE_BYTES as u64);
        let first = read_at(file, 0, bytes as usize)?;
        Ok(Self { first, last: read_at(file, offset - bytes, bytes as usize)? })
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.first.extend(bytes.iter().take(SAMPLE_BYTES - self.first.len()));
        self.last.extend(&bytes[bytes.len().saturating_sub(SAMPLE_BYTES)..]);
        self.last.drain(..self.last.len().saturating_sub(SAMPLE_BYTES));
    }

    pub(super) fn place(&self, offset: u64) -> Place {
        let line = self.first.split(|byte| *byte == b'\n').next().unwrap_or_default();
        Place { offset, hashes: [line, &self.first, &self.last].map(xxh3_64) }
    }
}

impl Default for Place {
    fn default() -> Self {
        Samples::default().place(0)
    }
}

impl Place {
    pub(crate) fn at(file: &File, offset: u64) -> io::Result<Self> {
        Ok(Samples::before(file, offset)?.place(offset))
    }

    /// Whether the file holds what was read up to here.
    pub(crate) fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(Self::at(file, self.offset)? == *self)
    }

    /// Whether so much was read that a file which holds the same is no coincidence.
    pub(crate) fn is_telling(&self) -> bool {
        self.offset >= SAMPLE_BYTES as u64
    }

    /// Whether `earlier` could be on the way here.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        let shared = if earlier.is_telling() { 2 } else { 1 };
        earlier.offset < self.offset && earlier.hashes[..shared] == self.hashes[..shared]
    }
}

/// Whether `whole` starts with all of `part`, going by samples.
pub(crate) fn is_start_of(part: &File, whole: &File) -> io::Result<bool> {
    Place::at(part, part.metadata()?.len())?.is_in(whole)
}

/// Fewer bytes come back only at the file's end.
pub(crate) fn read_at(file: &File, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0; bytes];
    let filled = fill_at(file, offset, &mut buffer)?;
    buffer.truncate(filled);
    Ok(buffer)
}

pub(super) fn fill_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(bytes) => filled += bytes,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
