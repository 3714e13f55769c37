//! The file format of the `lzop` program.
//!
//! After the header, each block is its plain length, its stored length, any checksums, and the
//! bytes, which are stored plain unless compression shrinks them. A plain length of 0 ends it.

use std::io::{self, BufRead};

use super::hadoop::{BlockCodec, Blocks, put_block};
use crate::format::wire::{ReadExt, crc32, damaged};

pub(super) const MAGIC: [u8; 9] = *b"\x89LZO\0\r\n\x1a\n";
pub(super) const TRAILER: [u8; 4] = [0; 4];

/// The oldest version that has this header.
const VERSION_NEEDED: u16 = 0x0940;
/// The header's bytes from the version to the length of the name.
const FIXED_BYTES: usize = 25;

const PLAIN_ADLER32: u32 = 0x1;
const PACKED_ADLER32: u32 = 0x2;
const PLAIN_CRC32: u32 = 0x100;
const PACKED_CRC32: u32 = 0x200;
const HEADER_CRC32: u32 = 0x1000;
/// An extra field, several parts, or a filter.
const UNSUPPORTED: u32 = 0x40 | 0x400 | 0x800;

/// The header as Hadoop writes it: without flags, so without block checksums, and without a name.
/// It has no time either, so that the same events give the same bytes.
pub(super) fn header() -> Vec<u8> {
    let (version, library_version, method, level, mode) = (0x1010, 0x2050, 1, 5, 0o100644u32);
    let mut fields = [version, library_version, VERSION_NEEDED].map(u16::to_be_bytes).concat();
    fields.extend([method, level]);
    fields.extend([0, mode].map(u32::to_be_bytes).concat());
    fields.resize(FIXED_BYTES, 0);
    [&MAGIC[..], &fields, &adler2::adler32_slice(&fields).to_be_bytes()].concat()
}

pub(super) fn member(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut member = Vec::new();
    for chunk in plain.chunks(BlockCodec::Lzo.chunk_bytes()) {
        let packed = BlockCodec::Lzo.compress(chunk)?;
        put_block(&mut member, chunk, if packed.len() < chunk.len() { &packed } else { chunk });
    }
    Ok(member)
}

pub(super) fn reader<'a>(mut input: impl BufRead + 'a) -> io::Result<Blocks<'a>> {
    let mut flags = read_header(&mut input)?;
    let mut has_ended = false;
    Ok(Blocks::new(move || {
        while !has_ended {
            match input.u32()? {
                0 if input.is_at_end()? => has_ended = true,
                0 => flags = read_header(&mut input)?,
                length => return read_block(&mut input, length, flags).map(Some),
            }
        }
        Ok(None)
    }))
}

/// Returns the flags.
fn read_header(input: &mut impl BufRead) -> io::Result<u32> {
    if input.array()? != MAGIC {
        return Err(damaged("it does not start as an lzop file does"));
    }
    let mut fields = input.bytes_of(FIXED_BYTES as u64)?;
    let flags = (&fields[8..]).u32()?;
    if fields[..2] < VERSION_NEEDED.to_be_bytes()[..] || flags & UNSUPPORTED != 0 {
        return Err(io::Error::other("it uses a rare variant of lzop; unpack it with `lzop -d`"));
    }
    fields.extend(input.bytes_of(fields[FIXED_BYTES - 1].into())?);
    let checksum = if flags & HEADER_CRC32 == 0 { adler2::adler32_slice } else { crc32 };
    if input.u32()? != checksum(&fields) {
        return Err(damaged("its header fails its checksum"));
    }
    Ok(flags)
}

fn read_block(input: &mut impl BufRead, plain_bytes: u32, flags: u32) -> io::Result<Vec<u8>> {
    let stored_bytes = input.u32()?;
    let is_packed = stored_bytes < plain_bytes;
    let mut sum = |flag: u32| (flags & flag != 0).then(|| input.u32()).transpose();
    let (adler, crc) = (sum(PLAIN_ADLER32)?, sum(PLAIN_CRC32)?);
    if is_packed {
        // `lzop` adds these only to checksums of the plain bytes, which catch the same damage.
        sum(PACKED_ADLER32)?;
        sum(PACKED_CRC32)?;
    }
    let mut block = input.bytes_of(stored_bytes.into())?;
    if is_packed {
        block = BlockCodec::Lzo.decompress(&block, plain_bytes as usize)?;
    }
    if block.len() != plain_bytes as usize
        || adler.is_some_and(|adler| adler != adler2::adler32_slice(&block))
        || crc.is_some_and(|crc| crc != crc32(&block))
    {
        return Err(damaged("a block has the wrong length or checksum"));
    }
    Ok(block)
}
