//! Hadoop's SequenceFile, version 6, as Flume writes it: a time in milliseconds, and the body.
//!
//! Without a codec, a record is the length of its key and value, the length of its key, the key
//! and the value. With one, a block is a count and four compressed buffers: the keys' lengths,
//! the keys, the values' lengths and the values. A sync point, -1 and the marker, precedes each
//! block or run of records.

use std::io::{self, BufRead, Write};

use logweir_wal::Event;

use super::contents::end_with_body;
use super::records::{self, Piece, RecordFormat, SyncMarker};
use super::wire::{ReadExt, damaged};
use super::{Codec, Encoder, Field, Format};
use crate::BoxError;

pub(super) const MAGIC: [u8; 4] = *b"SEQ\x06";
const KEY_CLASS: &str = "org.apache.hadoop.io.LongWritable";
const KEY_BYTES: usize = 8;
const SYNC: u32 = u32::MAX;
/// Hadoop's lengths are signed 32-bit numbers, and a block must have room for its other records.
const BODY_BYTES_MAX: usize = 1 << 30;

/// Hadoop's SequenceFiles. A record's value is the event's body. Its key is the `timestamp` header,
/// or else the time received, in milliseconds.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct SequenceFile {
    /// How blocks are compressed. Default: [`Codec::None`]. [`Codec::Lzop`] is refused, since
    /// Hadoop cannot read it back from a SequenceFile.
    pub codec: Codec,
    /// The Java class of the values. Default: [`ValueClass::Writable`].
    pub value_class: ValueClass,
}

/// The Java class that holds a body in a [`SequenceFile`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueClass {
    /// `BytesWritable`, which Flume calls `Writable`.
    #[default]
    Writable,
    /// `Text`, which Hive's text tables read.
    Text,
}

impl ValueClass {
    fn java_name(self) -> &'static str {
        match self {
            Self::Writable => "org.apache.hadoop.io.BytesWritable",
            Self::Text => "org.apache.hadoop.io.Text",
        }
    }
}

fn java_name(codec: Codec) -> Option<&'static str> {
    Some(match codec {
        Codec::None | Codec::Lzop => return None,
        Codec::Gzip => "org.apache.hadoop.io.compress.GzipCodec",
        Codec::Deflate => "org.apache.hadoop.io.compress.DefaultCodec",
        Codec::Bzip2 => "org.apache.hadoop.io.compress.BZip2Codec",
        Codec::Snappy => "org.apache.hadoop.io.compress.SnappyCodec",
        Codec::Lz4 => "org.apache.hadoop.io.compress.Lz4Codec",
        Codec::Zstd => "org.apache.hadoop.io.compress.ZStandardCodec",
        Codec::Lzo => "com.hadoop.compression.lzo.LzoCodec",
    })
}

impl Format for SequenceFile {
    fn extension(&self) -> &str {
        ".seq"
    }

    fn is_columnar(&self) -> bool {
        false
    }

    fn encoder(&self, _: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        if self.codec == Codec::Lzop {
            return Err("Hadoop cannot read lzop inside a SequenceFile; use lzo".into());
        }
        Ok(records::encoder(*self))
    }
}

impl RecordFormat for SequenceFile {
    fn put_record(&self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        let millis: i64 = match event.header("timestamp") {
            Some(text) => text.parse().map_err(
                |_| "the header `timestamp` is a SequenceFile's key, so it must be a whole number",
            )?,
            None => event.received_unix_nanos().div_euclid(1_000_000),
        };
        let body = event.body();
        if body.len() > BODY_BYTES_MAX {
            return Err("the body is over 1 GiB, which is too much for a SequenceFile".into());
        }
        let start = out.len();
        out.extend([0; 4]);
        out.extend((KEY_BYTES as u32).to_be_bytes());
        out.extend(millis.to_be_bytes());
        match self.value_class {
            ValueClass::Writable => out.extend((body.len() as u32).to_be_bytes()),
            ValueClass::Text => put_count(body.len(), out),
        }
        out.extend_from_slice(body);
        let length = (out.len() - start - 8) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn header(&self, marker: &SyncMarker) -> Vec<u8> {
        let (mut header, codec) = (MAGIC.to_vec(), java_name(self.codec));
        put_bytes(KEY_CLASS.as_bytes(), &mut header);
        put_bytes(self.value_class.java_name().as_bytes(), &mut header);
        // Whether it is compressed, and whether in blocks.
        header.extend([u8::from(codec.is_some()); 2]);
        if let Some(codec) = codec {
            put_bytes(codec.as_bytes(), &mut header);
        }
        let metadata_count = 0u32;
        header.extend(metadata_count.to_be_bytes());
        header.extend(marker);
        header
    }

    fn pack(&self, piece: Piece, marker: &SyncMarker) -> io::Result<Vec<u8>> {
        let mut block = [&SYNC.to_be_bytes()[..], marker].concat();
        if self.codec == Codec::None {
            block.extend_from_slice(&piece.records);
            return Ok(block);
        }
        let [mut key_lengths, mut keys, mut value_lengths, mut values] = [const { Vec::new() }; 4];
        let mut rest = &piece.records[..];
        while !rest.is_empty() {
            let (length, key_length) = (rest.u32()? as usize, rest.u32()? as usize);
            put_count(key_length, &mut key_lengths);
            keys.extend_from_slice(&rest[..key_length]);
            put_count(length - key_length, &mut value_lengths);
            values.extend_from_slice(&rest[key_length..length]);
            rest = &rest[length..];
        }
        put_count(piece.count, &mut block);
        // Each copy is freed once the next is made, since one event can be very large.
        drop(piece);
        for buffer in [key_lengths, keys, value_lengths, values] {
            let packed = self.codec.member(&buffer)?;
            drop(buffer);
            put_bytes(&packed, &mut block);
        }
        Ok(block)
    }
}

/// Hadoop's `vint`: one byte below 128, or else a byte that says how many follow.
fn put_count(count: usize, out: &mut Vec<u8>) {
    if count < 0x80 {
        return out.push(count as u8);
    }
    let zero_bytes = (count as u64).leading_zeros() as usize / 8;
    out.push(0x88 + zero_bytes as u8);
    out.extend_from_slice(&(count as u64).to_be_bytes()[zero_bytes..]);
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_count(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Prints each record as a line of JSON.
pub(super) fn print(mut input: impl BufRead, out: &mut dyn Write) -> io::Result<()> {
    let SequenceFile { codec, value_class } = read_header(&mut input)?;
    let marker: SyncMarker = input.array()?;
    let mut line = Vec::new();
    let mut print_record = |key: &[u8], mut value: &[u8]| {
        let key = key.try_into().map_err(|_| damaged("a key has the wrong length"))?;
        let length = match value_class {
            ValueClass::Writable => value.u32()?.into(),
            ValueClass::Text => read_count(&mut value)?,
        };
        if length != value.len() as u64 {
            return Err(damaged("a value has the wrong length"));
        }
        write!(line, r#"{{"timestamp":{}"#, i64::from_be_bytes(key))?;
        end_with_body(&mut line, value, out)
    };
    while !input.is_at_end()? {
        match input.u32()? {
            SYNC if input.array()? != marker => return Err(damaged("a sync marker is wrong")),
            // Flume ends each batch with a sync point, so one may follow another.
            SYNC if codec == Codec::None || matches!(input.fill_buf()?, [] | [0xff, ..]) => {}
            SYNC => read_block(&mut input, codec, &mut print_record)?,
            length if codec == Codec::None => {
                let (key_length, record) = (input.u32()?, input.bytes_of(length.into())?);
                let (key, value) = record.split_at_checked(key_length as usize).unwrap_or_default();
                print_record(key, value)?;
            }
            _ => return Err(damaged("a block lacks its sync marker")),
        }
    }
    Ok(())
}

/// Reads the header, up to but not including its sync marker.
fn read_header(input: &mut impl BufRead) -> io::Result<SequenceFile> {
    if input.array()? != MAGIC {
        return Err(damaged("it does not start as a SequenceFile of version 6 does"));
    }
    let unsupported = |what: &str, name: &[u8]| {
        let name = name[..name.len().min(100)].escape_ascii();
        io::Error::other(format!("SequenceFiles with the {what} `{name}` are not supported"))
    };
    let (key, value) = (read_bytes(input)?, read_bytes(input)?);
    if key != KEY_CLASS.as_bytes() {
        return Err(unsupported("key class", &key));
    }
    let value_class = [ValueClass::Writable, ValueClass::Text]
        .into_iter()
        .find(|class| class.java_name().as_bytes() == value)
        .ok_or_else(|| unsupported("value class", &value))?;
    let codec = match input.array()? {
        [0, 0] => Codec::None,
        [1, 1] => {
            let name = read_bytes(input)?;
            let is_named = |codec: &Codec| java_name(*codec).map(str::as_bytes) == Some(&name);
            let alias =
                (name == b"org.apache.hadoop.io.compress.DeflateCodec").then_some(Codec::Deflate);
            let codec = Codec::ALL.into_iter().find(is_named).or(alias);
            codec.ok_or_else(|| unsupported("codec", &name))?
        }
        [1, 0] => return Err(unsupported("compression type", b"RECORD")),
        _ => return Err(damaged("its compression flags are wrong")),
    };
    for _ in 0..2 * u64::from(input.u32()?) {
        read_bytes(input)?;
    }
    Ok(SequenceFile { codec, value_class })
}

fn read_block(
    input: &mut impl BufRead,
    codec: Codec,
    visit: &mut impl FnMut(&[u8], &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let count = read_count(input)?;
    let mut buffer = || codec.reader(io::Cursor::new(read_bytes(input)?));
    let mut buffers = [buffer()?, buffer()?, buffer()?, buffer()?];
    let [key_lengths, keys, value_lengths, values] = &mut buffers;
    for _ in 0..count {
        let key = keys.bytes_of(read_count(key_lengths)?)?;
        visit(&key, &values.bytes_of(read_count(value_lengths)?)?)?;
    }
    buffers.iter_mut().try_for_each(ReadExt::expect_end)
}

fn read_count(input: &mut impl BufRead) -> io::Result<u64> {
    match input.array()? {
        [count @ ..0x80] => Ok(count.into()),
        [first @ 0x88..0x90] => {
            (first..0x90).try_fold(0, |count, _| Ok(count << 8 | u64::from(input.array::<1>()?[0])))
        }
        _ => Err(damaged("a length is negative")),
    }
}

fn read_bytes(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let length = read_count(input)?;
    input.bytes_of(length)
}
