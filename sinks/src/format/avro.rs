//! Avro containers of events: Flume's `AVRO_EVENT` serializer.
//!
//! The header is a signature, a map of metadata and a marker. Each block is a count of records,
//! a length, the compressed records and the marker. Numbers are zigzag varints.

use std::io::{self, BufRead, BufReader, Cursor, Write};

use flate2::bufread::DeflateDecoder;
use logweir_wal::Event;
use serde_json::Value;

use super::contents::end_with_body;
use super::records::{self, Piece, RecordFormat, SyncMarker};
use super::wire::{ReadExt, crc32, cut_off, damaged};
use super::{Codec, Encoder, Field, Format, codec, headers};
use crate::BoxError;

pub(super) const MAGIC: [u8; 4] = *b"Obj\x01";
const SCHEMA: &str = concat!(
    r#"{"type":"record","name":"Event","fields":["#,
    r#"{"name":"headers","type":{"type":"map","values":"string"}},"#,
    r#"{"name":"body","type":"bytes"}]}"#
);

/// Avro container files of Flume's record `Event`, which has `headers` and `body`. By default their
/// blocks are not compressed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Avro(pub AvroCodec);

/// How the blocks of an Avro file are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AvroCodec {
    /// No compression.
    #[default]
    Null,
    /// Deflate, without zlib's wrapper.
    Deflate,
    /// Snappy, with a CRC-32.
    Snappy,
    /// bzip2.
    Bzip2,
    /// Zstandard.
    Zstandard,
}

impl AvroCodec {
    /// Every codec.
    pub const ALL: [Self; 5] =
        [Self::Null, Self::Deflate, Self::Snappy, Self::Bzip2, Self::Zstandard];

    /// The name in Avro's specification.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Bzip2 => "bzip2",
            Self::Zstandard => "zstandard",
        }
    }

    fn compress(self, plain: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::Null => Ok(plain),
            Self::Deflate => {
                let encoder = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                codec::fill(encoder, &plain)?.finish()
            }
            Self::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(&plain)?;
                packed.extend(crc32(&plain).to_be_bytes());
                Ok(packed)
            }
            Self::Bzip2 => Codec::Bzip2.member(&plain),
            Self::Zstandard => Codec::Zstd.member(&plain),
        }
    }

    fn reader(self, packed: &[u8]) -> io::Result<Box<dyn BufRead + '_>> {
        match self {
            Self::Null => Ok(Box::new(packed)),
            Self::Deflate => Ok(Box::new(BufReader::new(DeflateDecoder::new(packed)))),
            Self::Snappy => {
                let (packed, crc) = packed.split_last_chunk().ok_or_else(cut_off)?;
                let plain = codec::unsnap(packed)?;
                if crc32(&plain).to_be_bytes() != *crc {
                    return Err(damaged("a block fails its checksum"));
                }
                Ok(Box::new(Cursor::new(plain)))
            }
            Self::Bzip2 => Codec::Bzip2.reader(packed),
            Self::Zstandard => Codec::Zstd.reader(packed),
        }
    }
}

impl Format for Avro {
    fn extension(&self) -> &str {
        ".avro"
    }

    fn is_columnar(&self) -> bool {
        false
    }

    fn encoder(&self, _: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        Ok(records::encoder(*self))
    }
}

impl RecordFormat for Avro {
    fn put_record(&self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        put_map(&headers::in_flume_order(event), out);
        put_bytes(event.body(), out);
        Ok(())
    }

    fn header(&self, marker: &SyncMarker) -> Vec<u8> {
        let mut header = MAGIC.to_vec();
        put_map(&[("avro.schema", SCHEMA), ("avro.codec", self.0.name())], &mut header);
        header.extend(marker);
        header
    }

    fn pack(&self, piece: Piece, marker: &SyncMarker) -> io::Result<Vec<u8>> {
        let mut block = Vec::new();
        put_count(piece.count, &mut block);
        put_bytes(&self.0.compress(piece.records)?, &mut block);
        block.extend(marker);
        Ok(block)
    }
}

#[inline]
pub(crate) fn put_count(count: usize, out: &mut Vec<u8>) {
    let mut zigzag = (count as u64) << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_count(bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn put_map(entries: &[(&str, &str)], out: &mut Vec<u8>) {
    if !entries.is_empty() {
        put_count(entries.len(), out);
    }
    for (key, value) in entries {
        put_bytes(key.as_bytes(), out);
        put_bytes(value.as_bytes(), out);
    }
    put_count(0, out);
}

/// Prints each event as a line of JSON.
pub(super) fn print(mut input: impl BufRead, out: &mut dyn Write) -> io::Result<()> {
    let codec = read_header(&mut input)?;
    let marker: SyncMarker = input.array()?;
    let mut line = Vec::new();
    while !input.is_at_end()? {
        let (count, packed) = (read_count(&mut input)?, read_bytes(&mut input)?);
        if input.array()? != marker {
            return Err(damaged("a block does not end with the file's marker"));
        }
        let mut records = codec.reader(&packed)?;
        for _ in 0..count {
            line.extend_from_slice(br#"{"headers":{"#);
            for (index, (name, value)) in read_map(&mut records)?.iter().enumerate() {
                let [name, value] = [name, value].map(|text| String::from_utf8_lossy(text));
                let comma = if index == 0 { "" } else { "," };
                write!(line, "{comma}{}:{}", Value::from(name), Value::from(value))?;
            }
            line.push(b'}');
            end_with_body(&mut line, &read_bytes(&mut records)?, out)?;
        }
        records.expect_end()?;
    }
    Ok(())
}

/// Reads the header, up to but not including its sync marker.
fn read_header(input: &mut impl BufRead) -> io::Result<AvroCodec> {
    if input.array()? != MAGIC {
        return Err(damaged("it does not start as an Avro file does"));
    }
    let metadata = read_map(input)?;
    let get = |key: &str| {
        metadata.iter().find(|(name, _)| name == key.as_bytes()).map(|(_, value)| &value[..])
    };
    let fields = |schema: &[u8]| {
        serde_json::from_slice(schema).ok().map(|schema: Value| schema["fields"].clone())
    };
    if get("avro.schema").and_then(fields) != fields(SCHEMA.as_bytes()) {
        return Err(io::Error::other("its Avro records are not events with headers and a body"));
    }
    let name = String::from_utf8_lossy(get("avro.codec").unwrap_or(b"null"));
    let codec = AvroCodec::ALL.into_iter().find(|codec| codec.name() == name);
    codec.ok_or_else(|| io::Error::other(format!("its Avro codec {name:?} is not supported")))
}

#[inline]
pub(crate) fn read_long(input: &mut impl BufRead) -> io::Result<i64> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = input.array()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(damaged("a number has more than 64 bits"))
}

pub(crate) fn read_count(input: &mut impl BufRead) -> io::Result<u64> {
    read_long(input)?.try_into().map_err(|_| damaged("a length is negative"))
}

pub(crate) fn read_bytes(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let length = read_count(input)?;
    input.bytes_of(length)
}

fn read_map(input: &mut impl BufRead) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut entries = Vec::new();
    loop {
        let count = read_long(input)?;
        if count == 0 {
            return Ok(entries);
        }
        if count < 0 {
            // The size of these entries follows, for readers that skip them.
            read_long(input)?;
        }
        for _ in 0..count.unsigned_abs() {
            entries.push((read_bytes(input)?, read_bytes(input)?));
        }
    }
}
