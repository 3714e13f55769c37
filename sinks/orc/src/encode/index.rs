//! The row index of one column: where each row group starts, and its statistics.
//!
//! A position lists, for the presence stream and then for each data stream:
//!
//! ```text
//! offset of the chunk (if compressed) | bytes into it | values to skip (if run-length encoded)
//!                                     | bits to skip (if boolean)
//! ```

use orc_rust::proto;
use prost::Message;

use super::{EncodedColumn, Size, Stream};
use crate::Compression;
use crate::footer::total_bytes;
use crate::statistics::Statistics;

/// About how many bytes an index entry takes in the file.
const ENTRY_BYTES: usize = 24;

/// A position in each of a column's streams, in their order.
pub(super) type StreamPositions = Vec<StreamPosition>;

/// A position in one stream.
#[derive(Clone, Copy)]
pub(super) struct StreamPosition {
    pub chunk: u64,
    pub within: u64,
    pub values: Option<u16>,
    pub bits: Option<u8>,
}

impl StreamPosition {
    /// The start of the same stream.
    fn origin(self) -> StreamPosition {
        StreamPosition {
            chunk: 0,
            within: 0,
            values: self.values.and(Some(0)),
            bits: self.bits.and(Some(0)),
        }
    }

    fn write(self, stream_bytes: u64, compression: Compression, out: &mut Vec<u64>) {
        if compression == Compression::None {
            // Java cannot seek to the very end of a stream. Nothing is left to read from there,
            // so the last byte serves as well.
            out.push((self.chunk + self.within).min(stream_bytes.saturating_sub(1)));
        } else {
            out.extend([self.chunk, self.within]);
        }
        out.extend(self.values.map(u64::from));
        out.extend(self.bits.map(u64::from));
    }
}

/// A closed row group.
pub(super) struct RowGroup {
    pub statistics: Statistics,
    /// Empty while the stripe has no presence stream.
    pub present_end: StreamPositions,
    pub data_end: StreamPositions,
}

impl RowGroup {
    pub fn new(statistics: Statistics) -> RowGroup {
        RowGroup {
            statistics,
            present_end: StreamPositions::new(),
            data_end: StreamPositions::new(),
        }
    }

    pub fn size(&self) -> Size {
        Size { memory: self.statistics.memory_bytes(), encoded: ENTRY_BYTES }
            + Size::held_by(&self.present_end)
            + Size::held_by(&self.data_end)
    }
}

/// The chunks of the index stream, for a column whose data streams are complete.
pub(super) fn encode(
    column: &EncodedColumn,
    groups: &[RowGroup],
    compression: Compression,
) -> Vec<Vec<u8>> {
    let lengths: Vec<_> = column.streams.iter().map(|(_, chunks)| total_bytes(chunks)).collect();
    let mut index = proto::RowIndex::default();
    for (number, group) in groups.iter().enumerate() {
        let previous = &groups[number.saturating_sub(1)];
        let marks = previous.present_end.iter().chain(&previous.data_end);
        let mut positions = Vec::new();
        for (&mark, &length) in marks.zip(&lengths) {
            let start = if number == 0 { mark.origin() } else { mark };
            start.write(length, compression, &mut positions);
        }
        let statistics = Some(group.statistics.to_index_proto());
        index.entry.push(proto::RowIndexEntry { positions, statistics });
    }
    let mut stream = Stream::new(compression);
    stream.write(&index.encode_to_vec());
    stream.finish()
}
