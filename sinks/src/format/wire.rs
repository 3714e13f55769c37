//! Helpers for reading files that may be damaged, in which no stored length can be trusted.

use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind, Read};

pub(super) fn damaged(evidence: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the file is damaged: {evidence}"))
}

pub(super) fn cut_off() -> io::Error {
    damaged("its data ends early")
}

pub(super) fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub(super) trait ReadExt: BufRead + Sized {
    fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.fill_buf()?.is_empty())
    }

    /// Reading to the end also makes a decompressor verify its checksum.
    fn expect_end(&mut self) -> io::Result<()> {
        if self.is_at_end()? { Ok(()) } else { Err(damaged("a block outlasts its records")) }
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        match self.read_exact(&mut array) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(cut_off()),
            result => result.map(|()| array),
        }
    }

    /// Big-endian.
    fn u32(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Memory grows with the bytes that arrive, not with the length that is claimed.
    fn bytes_of(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
        let count = self.by_ref().take(length).read_to_end(&mut bytes)?;
        if count as u64 == length { Ok(bytes) } else { Err(cut_off()) }
    }
}

impl<R: BufRead> ReadExt for R {}
