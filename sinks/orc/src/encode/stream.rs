//! A stream of bytes that is compressed as its blocks fill.

use super::Size;
use super::index::StreamPosition;
use crate::compression::{self, BLOCK_BYTES, Compression, MatchSearch};

/// The search is chosen again, from a sample, once in this many blocks.
const SAMPLE_INTERVAL: usize = 32;
/// A smaller block has too little to gain from sampling.
const SAMPLED_BLOCK_BYTES_MIN: usize = 16 * 1024;

pub(crate) struct Stream {
    compression: Compression,
    search: MatchSearch,
    /// Bytes not yet compressed. Its capacity never passes [`BLOCK_BYTES`].
    block: Vec<u8>,
    chunks: Vec<Vec<u8>>,
    /// The size of `chunks` before and after compression.
    sealed_input_bytes: usize,
    sealed_bytes: usize,
}

impl Stream {
    pub fn new(compression: Compression) -> Stream {
        Stream {
            compression,
            search: MatchSearch::default(),
            block: Vec::new(),
            chunks: Vec::new(),
            sealed_input_bytes: 0,
            sealed_bytes: 0,
        }
    }

    pub fn compression(&self) -> Compression {
        self.compression
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.block.capacity() - self.block.len() {
            self.block.extend_from_slice(bytes);
        } else {
            self.write_growing(bytes);
        }
    }

    #[cold]
    fn write_growing(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let free = BLOCK_BYTES - self.block.len();
            let fitting = bytes.len().min(if free == 0 { BLOCK_BYTES } else { free });
            let (head, tail) = bytes.split_at(fitting);
            self.room(fitting).extend_from_slice(head);
            bytes = tail;
        }
    }

    /// The open block, to which the caller may add up to `bytes` bytes.
    pub fn room(&mut self, bytes: usize) -> &mut Vec<u8> {
        if self.block.len() + bytes > BLOCK_BYTES {
            self.seal();
        }
        let capacity = (self.block.len() + bytes).next_power_of_two();
        self.block.reserve_exact(capacity - self.block.len());
        &mut self.block
    }

    fn seal(&mut self) {
        if self.compression.has_entropy_coding()
            && self.chunks.len().is_multiple_of(SAMPLE_INTERVAL)
            && self.block.len() >= SAMPLED_BLOCK_BYTES_MIN
        {
            self.search =
                MatchSearch::best_for(self.compression, &self.block[..self.block.len() / 8]);
        }
        let chunk = compression::chunk(self.compression, self.search, &self.block);
        self.sealed_input_bytes += self.block.len();
        self.sealed_bytes += chunk.len();
        self.chunks.push(chunk);
        self.block.clear();
    }

    /// Where the next byte will go.
    pub(super) fn mark(&self) -> StreamPosition {
        let (chunk, within) = (self.sealed_bytes as u64, self.block.len() as u64);
        StreamPosition { chunk, within, values: None, bits: None }
    }

    pub fn size(&self) -> Size {
        let open = self.block.len();
        let open_estimate = match (self.sealed_input_bytes, self.compression) {
            (0, Compression::None) => open,
            (0, _) => open / 2,
            (input, _) => (open as u64 * self.sealed_bytes as u64 / input as u64) as usize,
        };
        Size { memory: self.sealed_bytes, encoded: self.sealed_bytes + open_estimate }
            + Size::held_by(&self.block)
            + Size::held_by(&self.chunks)
    }

    /// Returns the chunks and leaves the stream as new.
    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        if !self.block.is_empty() {
            self.seal();
        }
        std::mem::replace(self, Stream::new(self.compression)).chunks
    }
}
