//! The encoder of every format that stores events as they are, one record after another.
//!
//! Records are buffered in pieces, which are compressed in parallel. Where a piece ends depends
//! only on the events and the flushes, so the bytes are the same on any number of cores.

use std::io::{self, Write};

use logweir_wal::Event;
use rayon::prelude::*;

use super::{Encoder, Rows};
use crate::BoxError;

const BLOCK_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 512 << 10;

/// The bytes between blocks, by which a reader that starts in the middle of a file finds a record.
pub(super) type SyncMarker = [u8; 16];

/// Whole records, not yet compressed.
#[derive(Default)]
pub(super) struct Piece {
    pub(super) records: Vec<u8>,
    pub(super) count: usize,
}

/// The parts in which text, Avro and SequenceFile differ.
pub(super) trait RecordFormat: Send + Sync + 'static {
    fn put_record(&self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), BoxError>;

    fn header(&self, marker: &SyncMarker) -> Vec<u8>;

    /// Compresses and frames a piece for the file.
    fn pack(&self, piece: Piece, marker: &SyncMarker) -> io::Result<Vec<u8>>;

    fn trailer(&self) -> &[u8] {
        &[]
    }
}

pub(super) fn encoder(format: impl RecordFormat) -> Box<dyn Encoder> {
    Box::new(RecordEncoder { format, pieces: Vec::new(), marker: None, written_bytes: 0 })
}

struct RecordEncoder<L> {
    format: L,
    pieces: Vec<Piece>,
    /// Set once the header is written.
    marker: Option<SyncMarker>,
    written_bytes: u64,
}

impl<L: RecordFormat> RecordEncoder<L> {
    fn buffered_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.records.len()).sum()
    }

    fn write(&mut self, bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
        self.written_bytes += bytes.len() as u64;
        out.write_all(bytes)
    }

    /// Writes the header, once, and returns the sync marker, which is a hash of the first records.
    /// A random marker would make runs unrepeatable, and a constant one would also turn up inside
    /// any event that holds another of our files.
    fn start(&mut self, out: &mut dyn Write) -> io::Result<SyncMarker> {
        if let Some(marker) = self.marker {
            return Ok(marker);
        }
        let first = self.pieces.first().map_or(&[][..], |piece| &piece.records);
        let marker = xxhash_rust::xxh3::xxh3_128(first).to_le_bytes();
        self.write(&self.format.header(&marker), out)?;
        Ok(*self.marker.insert(marker))
    }
}

impl<L: RecordFormat> Encoder for RecordEncoder<L> {
    fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), BoxError> {
        for event in parts.iter().flat_map(Rows::selected_events) {
            if self.pieces.last().is_none_or(|piece| piece.records.len() >= PIECE_BYTES) {
                if let Some(full) = self.pieces.last_mut() {
                    full.records.shrink_to_fit();
                }
                self.pieces.push(Piece::default());
            }
            let piece = self.pieces.last_mut().expect("there is an open piece");
            self.format.put_record(event, &mut piece.records)?;
            piece.count += 1;
        }
        Ok(())
    }

    fn is_block_full(&self) -> bool {
        self.buffered_bytes() >= BLOCK_BYTES
    }

    fn memory_bytes(&self) -> usize {
        let records = self.pieces.iter().map(|piece| piece.records.capacity());
        records.sum::<usize>() + self.pieces.capacity() * size_of::<Piece>()
    }

    fn file_bytes(&self) -> u64 {
        self.written_bytes + self.buffered_bytes() as u64
    }

    fn flush_block(&mut self, out: &mut dyn Write) -> Result<(), BoxError> {
        if self.pieces.is_empty() {
            return Ok(());
        }
        let marker = self.start(out)?;
        let pieces = std::mem::take(&mut self.pieces).into_par_iter();
        let packed = pieces.map(|piece| self.format.pack(piece, &marker));
        for bytes in packed.collect::<io::Result<Vec<_>>>()? {
            self.write(&bytes, out)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> Result<(), BoxError> {
        self.start(out)?;
        self.flush_block(out)?;
        Ok(out.write_all(self.format.trailer())?)
    }
}
