//! Run-length encoding for bytes, and for booleans packed eight to a byte.
//!
//! A control byte of 0 to 127 repeats the next byte 3 to 130 times. One of -1 to -128 is followed
//! by that many literal bytes.

use super::Size;
use super::index::StreamPosition;
use super::stream::Stream;
use crate::Compression;

const LITERALS_MAX: usize = 128;
const REPEAT_MIN: usize = 3;
const REPEAT_MAX: usize = 130;
const PENDING_MAX: usize = 8 * LITERALS_MAX;

pub(super) struct ByteEncoder {
    pending: Vec<u8>,
    stream: Stream,
}

impl ByteEncoder {
    pub fn new(compression: Compression) -> ByteEncoder {
        ByteEncoder { pending: Vec::new(), stream: Stream::new(compression) }
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.pending.push(byte);
        if self.pending.len() == PENDING_MAX {
            self.encode_pending();
        }
    }

    fn encode_pending(&mut self) {
        let mut rest = &self.pending[..];
        while let Some(&first) = rest.first() {
            let repeats = rest.iter().take(REPEAT_MAX).take_while(|&&byte| byte == first).count();
            if repeats >= REPEAT_MIN {
                self.stream.write(&[(repeats - REPEAT_MIN) as u8, first]);
                rest = &rest[repeats..];
                continue;
            }
            let mut triples = rest.windows(REPEAT_MIN).take(LITERALS_MAX);
            let next_repeat =
                triples.position(|three| three[0] == three[1] && three[1] == three[2]);
            let literals = next_repeat.unwrap_or(rest.len().min(LITERALS_MAX));
            self.stream.write(&[(literals as u8).wrapping_neg()]);
            self.stream.write(&rest[..literals]);
            rest = &rest[literals..];
        }
        self.pending.clear();
    }

    pub fn mark(&self) -> StreamPosition {
        StreamPosition { values: Some(self.pending.len() as u16), ..self.stream.mark() }
    }

    pub fn size(&self) -> Size {
        self.stream.size()
            + Size { memory: self.pending.capacity(), encoded: self.pending.len() / 2 }
    }

    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        self.encode_pending();
        self.pending = Vec::new();
        self.stream.finish()
    }
}

/// Packs booleans with the first in a byte's highest bit.
pub(super) struct BooleanEncoder {
    bits: u8,
    bit_count: u8,
    bytes: ByteEncoder,
}

impl BooleanEncoder {
    pub fn new(compression: Compression) -> BooleanEncoder {
        BooleanEncoder { bits: 0, bit_count: 0, bytes: ByteEncoder::new(compression) }
    }

    #[inline]
    pub fn push(&mut self, value: bool) {
        self.bits = self.bits << 1 | u8::from(value);
        self.bit_count += 1;
        if self.bit_count == 8 {
            self.bytes.push(self.bits);
            self.bit_count = 0;
        }
    }

    pub fn push_repeated(&mut self, value: bool, mut count: u64) {
        while count > 0 {
            if self.bit_count == 0 && count >= 8 {
                self.bytes.push(if value { 0xff } else { 0 });
                count -= 8;
            } else {
                self.push(value);
                count -= 1;
            }
        }
    }

    pub fn mark(&self) -> StreamPosition {
        StreamPosition { bits: Some(self.bit_count), ..self.bytes.mark() }
    }

    pub fn size(&self) -> Size {
        self.bytes.size()
    }

    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        while self.bit_count != 0 {
            self.push(false);
        }
        self.bytes.finish()
    }
}
