//! Hadoop's `BlockCompressorStream`, which frames the algorithms that have no stream of their own.
//!
//! A block is its plain length, then one or more chunks: a packed length and the packed bytes.
//! Lengths take four bytes, big-endian. There is no signature and no checksum.

use std::io::{self, BufRead, Cursor, Read};

use crate::format::wire::{ReadExt, damaged};

/// No algorithm here expands its input by more than this factor when it decompresses.
const EXPANSION_MAX: usize = 256;

/// An algorithm that works on whole buffers.
#[derive(Clone, Copy)]
pub(super) enum BlockCodec {
    Snappy,
    Lz4,
    Lzo,
}

impl BlockCodec {
    /// The plain size of a chunk. Even if compression makes it larger, it must fit the buffer of
    /// Hadoop's decompressor, which by default has 256 KiB, but only 64 KiB for LZO.
    pub(super) fn chunk_bytes(self) -> usize {
        match self {
            BlockCodec::Snappy | BlockCodec::Lz4 => 192 << 10,
            BlockCodec::Lzo => 56 << 10,
        }
    }

    pub(super) fn compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            BlockCodec::Snappy => Ok(snap::raw::Encoder::new().compress_vec(plain)?),
            BlockCodec::Lz4 => Ok(lz4_flex::block::compress(plain)),
            BlockCodec::Lzo => Ok(super::lzo::compress(plain)),
        }
    }

    /// `bytes_max` comes from the file, so no more is allocated than `packed` could expand to.
    pub(super) fn decompress(self, packed: &[u8], bytes_max: usize) -> io::Result<Vec<u8>> {
        let mut plain = vec![0; bytes_max.min(packed.len().saturating_mul(EXPANSION_MAX))];
        let length = match self {
            BlockCodec::Snappy => {
                snap::raw::Decoder::new().decompress(packed, &mut plain).map_err(damaged)
            }
            BlockCodec::Lz4 => {
                lz4_flex::block::decompress_into(packed, &mut plain).map_err(damaged)
            }
            BlockCodec::Lzo => lzokay::decompress::decompress(packed, &mut plain).map_err(damaged),
        }?;
        plain.truncate(length);
        Ok(plain)
    }

    /// Whether this algorithm can decompress the first chunk in `start`.
    pub(super) fn starts(self, start: &[u8]) -> bool {
        Blocks::hadoop(self, start).read(&mut [0]).is_ok_and(|count| count > 0)
    }
}

pub(super) fn member(raw: BlockCodec, plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut member = Vec::new();
    for chunk in plain.chunks(raw.chunk_bytes()) {
        put_block(&mut member, chunk, &raw.compress(chunk)?);
    }
    Ok(member)
}

pub(super) fn put_block(out: &mut Vec<u8>, plain: &[u8], packed: &[u8]) {
    out.extend((plain.len() as u32).to_be_bytes());
    out.extend((packed.len() as u32).to_be_bytes());
    out.extend_from_slice(packed);
}

type NextBlock<'a> = Box<dyn FnMut() -> io::Result<Option<Vec<u8>>> + 'a>;

/// Joins the blocks that a function decompresses one at a time.
pub(super) struct Blocks<'a> {
    next: NextBlock<'a>,
    plain: Cursor<Vec<u8>>,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(next: impl FnMut() -> io::Result<Option<Vec<u8>>> + 'a) -> Self {
        Self { next: Box::new(next), plain: Cursor::default() }
    }

    pub(super) fn hadoop(raw: BlockCodec, mut input: impl BufRead + 'a) -> Self {
        let mut bytes_left = 0;
        Self::new(move || {
            while bytes_left == 0 {
                if input.is_at_end()? {
                    return Ok(None);
                }
                bytes_left = input.u32()? as usize;
            }
            let length = input.u32()?;
            let plain = raw.decompress(&input.bytes_of(length.into())?, bytes_left)?;
            bytes_left -= plain.len();
            Ok(Some(plain))
        })
    }
}

impl Read for Blocks<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.plain.is_at_end()? {
            let Some(block) = (self.next)()? else { return Ok(0) };
            self.plain = Cursor::new(block);
        }
        self.plain.read(out)
    }
}
